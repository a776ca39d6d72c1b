/* Finding the system's C compiler, and running it without a shell. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cpu/native.h"
#include "emit/source.h"
#include "io/file.h"

extern char **environ;

static const char common_flags[] =
    "-std=c11 -O3 -w -fPIC -shared -ffp-contract=fast -fno-math-errno "
    "-fno-trapping-math -fno-strict-aliasing";

/* These are all that the code assumes of the CPU. */
static const char *const isa_flags[ISA_COUNT] = {[ISA_PORTABLE] = "",
                                                 [ISA_NEON] = "",
                                                 [ISA_AVX2] = "-mavx2 -mfma",
                                                 [ISA_AVX512] =
                                                     "-mavx512f -mfma -mprefer-vector-width=512"};

enum { LATER_WORDS = 5 }; /* that `compiler_run` adds */

static void add_words(compiler *c, arena *a, const char *text) {
    for (int length; *(text += strspn(text, " \t")); text += length) {
        length = (int)strcspn(text, " \t");
        if (c->count == MAX_COMPILER_WORDS - LATER_WORDS)
            error_set(a->error, GY_INVALID, "CC has too many words");
        else
            c->words[c->count++] = spell(a, "%.*s", length, text);
    }
}

static bool is_program(const char *path, struct stat *about) {
    return stat(path, about) == 0 && S_ISREG(about->st_mode) && access(path, X_OK) == 0;
}

/* NULL if there is none. A relative folder in PATH is not trusted. */
static const char *locate(arena *a, const char *name, struct stat *about) {
    if (strchr(name, '/')) return is_program(name, about) ? name : NULL;
    const char *folders = getenv("PATH");
    if (!folders) folders = "/usr/bin:/bin";
    for (int length; *(folders += strspn(folders, ":")); folders += length) {
        length = (int)strcspn(folders, ":");
        const char *path = spell(a, "%.*s/%s", length, folders, name);
        if (*path == '/' && is_program(path, about)) return path;
    }
    return NULL;
}

bool compiler_find(compiler *c, cpu_isa isa, arena *a) {
    static const char *const usual[] = {"cc", "gcc", "clang"};
    const char *chosen = getenv("CC"), *path = NULL;
    struct stat about = {0};
    *c = (compiler){0};
    if (chosen) add_words(c, a, chosen);
    if (c->count) path = locate(a, c->words[0], &about);
    for (int i = 0; !c->count && !path && i < 3; i++) path = locate(a, usual[i], &about);
    if (!path && c->count)
        return error_set(a->error, GY_IO_ERROR, "there is no C compiler \"%s\", which CC names",
                         c->words[0]);
    if (!path)
        return error_set(a->error, GY_IO_ERROR,
                         "there is no C compiler: install gcc or clang, name one in CC, or leave "
                         "native mode off");
    c->words[0] = path;
    c->count += !c->count;
    add_words(c, a, common_flags);
    add_words(c, a, isa_flags[isa]);

    c->identity = spell(a, "%lld %lld", (long long)about.st_size, (long long)about.st_mtime);
    for (int i = 0; i < c->count; i++)
        c->identity = spell(a, "%s %s", c->identity, spell_escaped(a, c->words[i]));
    return a->error->status == GY_OK;
}

/* Returns 0 or an errno. The calling thread may have blocked signals that should stop a compiler.
 */
static int start(const char **words, int log, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    int fault = posix_spawn_file_actions_init(&files);
    if (fault) return fault;
    if (!(fault = posix_spawnattr_init(&attributes))) {
        fault = posix_spawnattr_setsigmask(&attributes, &none);
        if (!fault) fault = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
        if (!fault) fault = posix_spawn_file_actions_adddup2(&files, log, STDOUT_FILENO);
        if (!fault) fault = posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
        if (!fault)
            fault =
                posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        if (!fault)
            fault =
                posix_spawn(child, words[0], &files, &attributes, (char *const *)words, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return fault;
}

bool compiler_run(const compiler *c, const char *source_path, const char *library_path, int log,
                  error *e) {
    compiler all = *c;
    const char *const later[LATER_WORDS] = {"-o", library_path, source_path, "-lm", NULL};
    memcpy(all.words + all.count, later, sizeof later);
    pid_t child = 0;
    if ((errno = start(all.words, log, &child))) return file_fail(e, all.words[0], "start");

    /* If the application ignores SIGCHLD there is no status, and loading will tell. */
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
        return error_set(e, GY_CANCELLED, "cancelled");
    return (WIFEXITED(status) && WEXITSTATUS(status) == 0) ||
           error_set(e, GY_IO_ERROR, "%s failed", all.words[0]);
}
