/* A small LSTM that keeps its state from call to call, as an audio effect would, against the same
   in plain C. A time is the least of many turns, and includes binding the input and copying the
   result.
 */
#include "stream.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

enum { SAMPLES = 4096, TURNS = 100 };

static gy_run *prepare(gy_context *context, int64_t block) {
    gy_trace *t;
    require(context, gy_trace_new(context, NULL, &t));
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(1, block, 1), NULL);
    gy_value ends = gy_dynamic_rnn(t, gy_lstm_cell(t, "lstm", UNITS, NULL), x, GY_NONE,
                                   GY_OPTIONS(gy_rnn_options, .keep_state = "state"));
    gy_program *program;
    gy_run *run;
    require(context, gy_compile(t, gy_dense(gy_at(ends, 0), "out", 1, NULL), NULL, &program));
    require(context, gy_run_new(program, &run));
    require(context, gy_run_reserve(run));
    gy_program_free(program);
    gy_trace_free(t);
    return run;
}

static void run_blocks(gy_context *context, gy_run *run, int64_t block, float *x, float *y) {
    for (int64_t i = 0; i < SAMPLES; i += block) {
        gy_tensor out = {0};
        if (gy_run_bind(run, "x", (gy_tensor){GY_F32, GY_SHAPE(1, block, 1), x + i}) ||
            gy_run_call(run) || gy_run_output(run, "", &out))
            die("%s", gy_context_message(context));
        memcpy(y + i, out.data, (size_t)block * sizeof *y);
    }
}

static void copy_weight(gy_context *context, const char *name, void *to, size_t bytes) {
    memcpy(to, gy_var_get(gy_var_find(context, name)).data, bytes);
}

static void compare(int64_t block, float *x) {
    static float ours[SAMPLES], theirs[SAMPLES];
    gy_context *context = open_context(GY_OPTIONS(gy_context_options, .threads = 1));
    gy_run *run = prepare(context, block);
    plain_lstm plain = {0};
    copy_weight(context, "lstm/kernel", plain.kernel, sizeof plain.kernel);
    copy_weight(context, "lstm/recurrent_kernel", plain.recurrent_kernel,
                sizeof plain.recurrent_kernel);
    copy_weight(context, "lstm/bias", plain.bias, sizeof plain.bias);
    copy_weight(context, "out/kernel", plain.out_kernel, sizeof plain.out_kernel);
    copy_weight(context, "out/bias", &plain.out_bias, sizeof plain.out_bias);

    double library = INFINITY, by_hand = INFINITY;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = seconds();
        run_blocks(context, run, block, x, ours);
        double middle = seconds();
        plain_lstm_run(&plain, SAMPLES, x, theirs);
        library = fmin(library, middle - start);
        by_hand = fmin(by_hand, seconds() - middle);
    }
    for (int i = 0; i < SAMPLES; i++)
        if (!(fabsf(ours[i] - theirs[i]) < 1e-4F)) die("the two differ at sample %d", i);
    printf("{\"block\": %d, \"ns_per_sample\": %.0f, \"time_ratio\": %.2f}\n", (int)block,
           library / SAMPLES * 1e9, library / by_hand);
    gy_run_free(run);
    gy_context_free(context);
}

int main(void) {
    float *x = uniform(1, SAMPLES);
    compare(64, x);
    compare(1, x);
    free(x);
    return 0;
}
