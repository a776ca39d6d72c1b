/* random_programs [FIRST_SEED [COUNT [EVERY]]]: checks a program for each seed, and prints those
 that fail, shrunk. A seed that is a multiple of EVERY is also checked as exported code.
 Each is checked in a process of its own, so that a crash too can be shrunk; in gdb, use `set
 follow-fork-mode child`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "random/check.h"

enum { DEFAULT_COUNT = 300, MOST_FAILURES = 10, MOST_SHRUNK = 3, SECONDS_TO_HANG = 300 };

static uint64_t export_every = 60; /* 0 for never */

/* The program, or if that is NULL the seed's. */
static verdict check_apart(const program *p, uint64_t seed) {
    int ends[2];
    (void)fflush(stdout);
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0) {
        perror("random_programs");
        exit(EXIT_FAILURE);
    }
    verdict v;
    if (child == 0) {
        alarm(SECONDS_TO_HANG);
        v = check_program(p ? p : generate_program(seed), export_every && seed % export_every == 0);
        _exit(write(ends[1], &v, sizeof v) != sizeof v);
    }
    close(ends[1]);
    int status = 0;
    bool answered = read(ends[0], &v, sizeof v) == sizeof v;
    close(ends[0]);
    if (waitpid(child, &status, 0) == child && status == 0 && answered) return v;
    v = (verdict){CRASH};
    (void)snprintf(v.message, sizeof v.message, "%s",
                   WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exits with an error");
    return v;
}

/* ---- Shrinking: a change stays if the same kind of fault does */

static bool still_fails(const program *p, verdict *v) {
    verdict now = check_apart(p, p->seed);
    if (now.fault == v->fault) *v = now;
    return now.fault == v->fault;
}

static bool may_bypass(const program *p, const statement *s) {
    if (!s->in.count || s->out.count != 1) return false;
    form f = p->values[s->out.at[0]].form;
    return f.kind != INDEX && same_form(f, p->values[s->in.at[0]].form);
}

static bool simplify(const program *p, statement *s, presence simpler, verdict *v) {
    presence before = s->presence;
    if (before >= simpler) return false;
    s->presence = simpler;
    if (!still_fails(p, v)) s->presence = before;
    return s->presence == simpler;
}

static bool shrink_from(const program *p, statement *s, verdict *v) {
    if (!s) return false;
    bool changed = shrink_from(p, s->next, v);
    if (simplify(p, s, MUTED, v) || (may_bypass(p, s) && simplify(p, s, BYPASSED, v))) return true;
    for (int i = 0; s->presence == PRESENT && i < MAX_BLOCKS && s->blocks[i]; i++)
        changed |= shrink_from(p, s->blocks[i]->first, v);
    return changed;
}

static void shrink(program *p, verdict *v) {
    bool had_gradient = p->has_gradient;
    p->has_gradient = false;
    if (had_gradient && !still_fails(p, v)) p->has_gradient = true;
    do {
        values *outputs = &p->top.results;
        for (int i = outputs->count - 1; i >= 0; i--) {
            values before = *outputs;
            outputs->at[i] = outputs->at[--outputs->count];
            if (!still_fails(p, v)) *outputs = before;
        }
    } while (shrink_from(p, p->top.first, v));
}

static void report(uint64_t seed, verdict v, bool in_full) {
    printf("seed %" PRIu64 " FAILS: %s\n", seed, v.message);
    if (!in_full) return;
    program *p = generate_program(seed);
    shrink(p, &v);
    print_program(p);
    printf("shrunk, it fails so: %s\n\n", v.message);
}

static bool parse(const char *text, uint64_t *number) {
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

int main(int argc, char **argv) {
    uint64_t first = 0, count = DEFAULT_COUNT, done = 0;
    if (argc > 4 || (argc > 3 && !parse(argv[3], &export_every)) ||
        (argc > 1 && !parse(argv[1], &first)) || (argc > 2 && !parse(argv[2], &count))) {
        (void)fputs("usage: random_programs [FIRST_SEED [COUNT [EVERY]]]\n", stderr);
        return 2;
    }
    int failures = 0, unsteady = 0, probes = 0, skipped = 0, exported = 0;
    for (; done < count && failures < MOST_FAILURES; done++) {
        verdict v = check_apart(NULL, first + done);
        if (v.fault) report(first + done, v, failures++ < MOST_SHRUNK);
        if (v.unsteady) printf("seed %" PRIu64 " is too unsteady to compare\n", first + done);
        unsteady += v.unsteady;
        exported += v.exported;
        probes += v.probes;
        skipped += v.skipped_probes;
    }
    printf("%" PRIu64
           " programs: %d failed, %d unsteady, %d exported; %d gradient probes, %d skipped\n",
           done, failures, unsteady, exported, probes, skipped);
    bool too_many_skipped = skipped * 20 > probes || (uint64_t)unsteady > 1 + done / 1000;
    if (too_many_skipped) puts("FAILS: over 5% of probes, or 0.1% of programs, went unchecked");
    return failures || too_many_skipped;
}
