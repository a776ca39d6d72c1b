/* Native mode: a plan is emitted as C, built by the system's compiler, and loaded. */
#ifndef GYRE_CPU_NATIVE_H
#define GYRE_CPU_NATIVE_H

#include "emit/runtime/native.h"
#include "io/output.h"
#include "plan/plan.h"

/* Empty when zeroed. */
typedef struct native_code {
    void *library;
    const native_module *module;
} native_code;

/* Gives the plan's maps their fused kernels, so it must not be run after `native_unload`. */
bool native_load(native_code *code, plan *p, cpu_isa isa, error *e);
void native_unload(native_code *code);

/* ---- compiler.c */

enum { MAX_COMPILER_WORDS = 64 };

typedef struct compiler {
    const char *words[MAX_COMPILER_WORDS]; /* the program's path, and its flags */
    int count;
    const char *identity; /* one line, which changes whenever its output might */
} compiler;

/* $CC, which may have flags, or else the first of cc, gcc and clang. Failures go to the arena. */
bool compiler_find(compiler *c, cpu_isa isa, arena *a);

/* Makes a shared library. What the compiler prints goes to the file `log`, which the caller owns.
 */
bool compiler_run(const compiler *c, const char *source_path, const char *library_path, int log,
                  error *e);

#endif
