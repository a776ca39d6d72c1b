/* What the minimal build does differently: maths by libm, and errors for what it lacks. It needs no
   test library, so that it can run wherever that build does. `minimal FILE.gz` */
#define _POSIX_C_SOURCE 200809L
#include <gyre/gyre.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 19 }; /* whole vectors, and a part of one */

static int failures;

static void expect(bool holds, const char *what, gy_context *context) {
    if (!holds) printf("wrong: %s (%s)\n", what, gy_context_message(context));
    failures += !holds;
}

static void expect_refusal(gy_status status, const char *what, gy_context *context) {
    const char *message = gy_context_message(context);
    expect(status == GY_IO_ERROR && strstr(message, "minimal build") && strstr(message, what), what,
           context);
}

static gy_status compile(gy_context *context, gy_dtype dtype, gy_program **out) {
    gy_trace *t = NULL;
    gy_status status = gy_trace_new(context, NULL, &t);
    if (status != GY_OK) return status;
    gy_value x = gy_cast(gy_input(t, "x", GY_F64, GY_SHAPE(COUNT), NULL), dtype);
    gy_value y = gy_add(gy_pow(gy_log1p(x), gy_sin(x)), gy_atan2(gy_erf(x), gy_exp(x)));
    status =
        gy_compile(t, gy_cast(y, GY_F64), GY_OPTIONS(gy_compile_options, .native = GY_ON), out);
    gy_trace_free(t);
    return status;
}

static void check_maths(gy_context *context, gy_dtype dtype, double tolerance) {
    double x[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (i + 1) / 8.0;
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_tensor y;
    bool right = compile(context, dtype, &program) == GY_OK && gy_run_new(program, &run) == GY_OK &&
                 gy_run_bind(run, "x", (gy_tensor){GY_F64, GY_SHAPE(COUNT), x}) == GY_OK &&
                 gy_run_call(run) == GY_OK && gy_run_output(run, "", &y) == GY_OK;
    for (int i = 0; right && i < COUNT; i++) {
        double truth = pow(log1p(x[i]), sin(x[i])) + atan2(erf(x[i]), exp(x[i]));
        right = fabs(((const double *)y.data)[i] - truth) < tolerance;
    }
    expect(right, gy_dtype_name(dtype), context);
    gy_run_free(run);
    gy_program_free(program);
}

static gy_status do_nothing(gy_context *replica, void *user) {
    (void)replica, (void)user;
    return GY_OK;
}

int main(int argc, char **argv) {
    gy_context *context = NULL;
    if (argc != 2 || gy_context_new(NULL, &context) != GY_OK) return 2;
    check_maths(context, GY_F32, 1e-6);
    check_maths(context, GY_F64, 1e-14);

    gy_file *file = NULL;
    expect_refusal(gy_file_read(context, argv[1], NULL, &file), "compressed", context);
    expect(gy_replicate(context, do_nothing, NULL, NULL) == GY_OK, "replicas", context);
    expect(setenv("PMI_SIZE", "2", 1) == 0, "setenv", context);
    expect_refusal(gy_replicate(context, do_nothing, NULL, NULL), "MPI", context);
    gy_context_free(context);
    return failures > 0;
}
