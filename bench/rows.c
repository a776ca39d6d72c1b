/* The row-wise cond against `where`, each with its gradient, for cheap and for dense branches. */
#include <stdio.h>

#include "support.h"

enum { ROWS = 256, UNITS = 128, CALLS = 100, ROUNDS = 9 };

static gy_value side(gy_value x, const char *name, const bool *dense) {
    return *dense ? gy_dense(x, name, UNITS, NULL) : x;
}

static gy_value if_true(gy_trace *t, gy_value x, void *dense) {
    (void)t;
    return gy_tanh(side(x, "true", dense));
}

static gy_value if_false(gy_trace *t, gy_value x, void *dense) {
    (void)t;
    return gy_square(side(x, "false", dense));
}

static gy_run *prepare(gy_context *context, bool by_rows, bool dense) {
    gy_trace *t;
    require(context, gy_trace_new(context, NULL, &t));
    const gy_var_options *normal = GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL);
    gy_value x = gy_read(t, gy_parameter(t, "x", GY_F32, GY_SHAPE(ROWS, UNITS), normal));
    gy_value chosen = gy_greater(gy_reduce_sum(x, GY_AXES(1)), gy_scalar(t, 0));
    gy_value y = by_rows ? gy_cond_rows(t, chosen, if_true, if_false, x, &dense)
                         : gy_where(gy_expand_dims(chosen, 1), if_true(t, x, &dense),
                                    if_false(t, x, &dense));
    gy_value loss = gy_reduce_sum(gy_square(y), NULL);
    gy_program *program;
    gy_run *run;
    require(context,
            gy_compile(t, GY_TUPLE(t, loss, gy_grad(loss, gy_trainable(t), NULL)), NULL, &program));
    require(context, gy_run_new(program, &run));
    gy_program_free(program);
    gy_trace_free(t);
    return run;
}

int main(void) {
    for (int dense = 0; dense < 2; dense++) {
        gy_context *context = open_context(GY_OPTIONS(gy_context_options, .threads = 1));
        gy_run *runs[] = {prepare(context, false, dense), prepare(context, true, dense)};
        double times[2][ROUNDS];
        for (int round = 0; round < 2 * ROUNDS; round++) {
            double start = seconds();
            for (int i = 0; i < CALLS; i++) require(context, gy_run_call(runs[round % 2]));
            times[round % 2][round / 2] = (seconds() - start) / CALLS;
        }
        double where = median(times[0], ROUNDS);
        printf("{\"branches\": \"%s\", \"where_us\": %.1f, \"time_ratio\": %.3f}\n",
               dense ? "dense" : "elementwise", where * 1e6, median(times[1], ROUNDS) / where);
        gy_run_free(runs[0]);
        gy_run_free(runs[1]);
        gy_context_free(context);
    }
    return 0;
}
