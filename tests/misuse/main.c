/* test_misuse [PART OF A NAME]: calls each public function soundly, then with each fault that
   spoil.c knows, and then with each of its allocations refused; in an eager trace and in one that
   is compiled. What the call made or touched is then used and freed. No case may crash, hang, leak
   or hoard memory, and what is wrong must fail with a message.

   The cases run in a second process, which is started again after a crash. */
#define _DEFAULT_SOURCE /* for MAP_ANONYMOUS */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "misuse/excuses.h"
#include "misuse/spoil.h"
#include "misuse/world.h"
#include "support/folder.h"

enum { SECONDS_TO_HANG = 10, MOST_BYTES = 16 << 20 };

typedef enum phase { SOUND, SPOILED, STARVED, PHASES } phase;

/* Shared by both processes. */
static struct progress {
    int function, eager, phase, number;
    char name[256];
    int cases, failures;
} * at;

/* The case at hand. */
static struct attempt {
    bool exists, is_called, is_first_spoiled;
    fault fault;
    void **out;
    int links, trace_links; /* objects and handles among the arguments that are still sound */
} current;

/* Stands in for the system's, or the checkpoints here would wait long for a disk. */
int fsync(int fd) { return fd < 0 ? -1 : 0; }

static void complain(const char *what, const char *detail) {
    printf("%s%s: %s%.200s\n", at->name, at->eager ? " (eager)" : "", what, detail);
    (void)fflush(stdout);
    at->failures++;
}

static void name_case(const char *how) {
    (void)snprintf(at->name, sizeof at->name, "%s %s", functions[at->function].name, how);
}

static bool is_wanted(const char *how) {
    name_case(how);
    return !is_left_out(at->name);
}

static void count_link(const argument *a) {
    bool is_value = a->type->sort == VALUE && gy_trace_of(*(gy_value *)a->place);
    bool is_object = a->type->sort == OBJECT && *(void **)a->place;
    current.links += is_value || is_object;
    current.trace_links += is_value || (is_object && a->type->kind == A_TRACE);
}

bool call_begins(const argument *arguments) {
    current.exists = at->phase != SOUND || at->number == 0;
    if (at->phase == SPOILED) {
        current.fault = spoil(arguments, at->number, is_wanted);
        current.exists = current.fault.argument;
    }
    if (at->phase == SPOILED ? !current.fault.is_committed : !current.exists) return false;
    current.is_called = true;
    current.is_first_spoiled = current.fault.argument == arguments;
    for (const argument *a = arguments; a->name; a++) {
        if (a != current.fault.argument) count_link(a);
        bool makes_object = a->type->sort == POINTER && a->type->target->sort == OBJECT;
        if (makes_object && *(void **)a->place) current.out = *(void ***)a->place;
    }
    if (current.out && *current.out) current.out = NULL;
    if (current.out) *current.out = &current;
    world_take_message();
    if (at->phase == STARVED) {
        char how[32];
        (void)snprintf(how, sizeof how, "without allocation %d", at->number);
        name_case(how);
        now.memory.refuse = now.memory.requests + 1 + at->number;
    }
    return true;
}

static void judge(bool failed, bool can_fail, const char *message) {
    gravity g = current.fault.gravity;
    if (at->phase == STARVED) {
        bool refused = now.memory.requests >= now.memory.refuse;
        if (refused && can_fail && !is_allowed(at->name) && !failed) complain("succeeds", "");
        if (refused && failed && !strstr(message, "out of memory") && !is_allowed(at->name))
            complain("says ", message);
        return;
    }
    if (at->phase == SOUND && failed && !is_allowed(at->name)) complain("fails: ", message);
    if (!failed && can_fail && (g == WRONG || (g == FOREIGN && current.links)) &&
        !is_allowed(at->name))
        complain("is accepted", "");
    /* The first argument tells where a message goes. */
    if (failed && current.links && !current.is_first_spoiled && !*message)
        complain("fails without a message", "");
}

void call_ends(const type *returned, const void *result) {
    if (current.out && *current.out == &current) {
        *current.out = NULL;
        complain("leaves `*out` as it was", "");
    }
    gy_value value = returned->sort == VALUE ? *(const gy_value *)result : GY_NONE;
    bool failed = returned->sort == STATUS ? *(const gy_status *)result != GY_OK
                                           : gy_kind_of(value) == GY_KIND_POISON;
    bool trace_failed = world_trace_failed();
    /* Poison that has found no trace tells its cause to the first that it meets. */
    if (failed && returned->sort == VALUE && !trace_failed)
        gy_flatten(the(A_TRACE), value), world_trace_failed();
    judge(failed || trace_failed,
          returned->sort == STATUS || returned->sort == VALUE || current.trace_links,
          world_take_message());

    /* Refusing what the use allocates too takes a minute, or ten under a sanitizer. */
    if (at->phase == STARVED && !getenv("GYRE_REFUSE_ALL")) {
        current.exists = now.memory.requests >= now.memory.refuse;
        now.memory.refuse = 0;
    }
    world_use(value);
    if (now.memory.refuse) current.exists = now.memory.requests >= now.memory.refuse;
    now.memory.refuse = 0;
}

static void run_case(void) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {SECONDS_TO_HANG}}, NULL);
    current = (struct attempt){0};
    name_case("soundly");
    world_begin(at->eager);
    functions[at->function].call();
    world_end();
    empty_folder(".");
    if (now.memory.live_blocks) complain("leaks", "");
    if (now.memory.peak_bytes > MOST_BYTES) complain("hoards memory", "");
    if (now.releases_due && current.is_called && !may_skip_release(at->name))
        complain("does not call `release` exactly once", "");
    at->cases += current.exists;
}

static void run_cases(const char *part) {
    for (; functions[at->function].name; at->function++, at->eager = 0) {
        if (!strstr(functions[at->function].name, part)) continue;
        for (; at->eager < 2; at->eager += now.was_traced ? 1 : 2, at->phase = SOUND)
            for (; at->phase < PHASES; at->phase++, at->number = 0)
                for (run_case(); current.exists; run_case()) at->number++;
    }
}

int main(int argc, char **argv) {
    at = mmap(NULL, sizeof *at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED || chdir(temporary_folder()) != 0) return EXIT_FAILURE;
    write_file(ARRAY_FILE, "\0\0\x08\1\0\0\0\2ab", 10);
    for (;; at->number++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            run_cases(argc > 1 ? argv[1] : "");
            _exit(0);
        }
        if (child < 0 || waitpid(child, &status, 0) != child) return EXIT_FAILURE;
        if (status == 0) break;
        complain(WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF ? "hangs" : "crashes", "");
        if (at->phase == SOUND) at->function++, at->eager = 0, at->number = -1;
    }
    printf("%d cases: %d failed\n", at->cases, at->failures);
    return at->failures || !at->cases;
}
