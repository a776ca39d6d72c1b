/* Exports a program, builds it with strict warnings, and calls it much as a run is called. */
#ifndef GYRE_TESTS_EXPORTED_H
#define GYRE_TESTS_EXPORTED_H

#include "support/runner.h"

typedef struct exported_program exported_program;

/* NULL if the export is refused, or would need more than 64 MB. Fails the test if the compiler,
   which CC may name, has anything to say. The result is lasting. */
exported_program *export_and_load(const gy_program *program);

/* The inputs are in the order of their declarations. The state is the exported one, which is copied
   to the context's variables after the call. The outcome's variables are left to the caller. */
outcome exported_call(exported_program *x, gy_context *context, const gy_tensor *inputs);

#endif
