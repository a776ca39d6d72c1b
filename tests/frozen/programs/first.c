#include <gyre/gyre.h>
#include <stdio.h>

static gy_value is_small(gy_trace *t, gy_value x, void *rate) { return gy_less(x, gy_scalar(t, 100)); }
static gy_value grow(gy_trace *t, gy_value x, void *rate) { return gy_mul(x, gy_read(t, rate)); }

int main(void) {
    gy_context *context; gy_var *rate; gy_optimizer *sgd; gy_trace *t; gy_program *step; gy_run *run;
    gy_context_new(NULL, &context);
    gy_var_create(context, "rate", GY_F64, GY_SCALAR, GY_OPTIONS(gy_var_options, .scale = 2), &rate);
    gy_optimizer_new(context, "sgd", GY_SGD, 2e-6, NULL, &sgd);

    gy_trace_new(context, NULL, &t);
    gy_value x = gy_while(t, is_small, grow, gy_scalar(t, 1), rate, NULL);
    gy_minimize(sgd, gy_square(gy_sub(x, gy_scalar(t, 110))));

    gy_status status = gy_compile(t, x, NULL, &step); /* reports any error in the trace */
    if (status == GY_OK) status = gy_run_new(step, &run);
    for (int i = 0; i < 50 && status == GY_OK; i++) status = gy_run_call(run);
    if (status != GY_OK) return fprintf(stderr, "%s\n", gy_context_message(context)) > 0;
    printf("rate %.4f\n", *(double *)gy_var_get(rate).data); /* the seventh root of 110 */

    gy_run_free(run); gy_program_free(step); gy_trace_free(t);
    gy_optimizer_free(sgd); gy_context_free(context);
}
