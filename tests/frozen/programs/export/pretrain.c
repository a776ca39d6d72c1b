/* Trains a small GRU to continue slow waves, and exports its training step, with the weights and
   the optimizer's state, as PATH.c and PATH.h. fine_tune.c goes on from there. */
#include <gyre/gyre.h>
#include <stdio.h>

#include "waves.h"

enum { UNITS = 16, STEPS = 300 };

static gy_value train_step(gy_trace *t, const gy_optimizer *adam) {
    gy_value past = gy_input(t, "past", GY_F32, GY_SHAPE(ROWS, LENGTH, 1), NULL);
    gy_value next = gy_input(t, "next", GY_F32, GY_SHAPE(ROWS, 1), NULL);
    gy_value h =
        gy_at(gy_dynamic_rnn(t, gy_gru_cell(t, "gru", UNITS, NULL), past, GY_NONE, NULL), 1);
    gy_value guess = gy_dense(h, "output", 1, NULL), loss = gy_mean_squared_error(guess, next);
    gy_minimize(adam, loss);
    return GY_DICT(t, {"loss", loss}, {"guess", guess});
}

static gy_status pretrain(gy_program *step) {
    waves slow = {.speed = 0.3F};
    gy_run *run = NULL;
    gy_status status = gy_run_new(step, &run);
    if (status == GY_OK)
        status =
            gy_run_bind(run, "past", (gy_tensor){GY_F32, GY_SHAPE(ROWS, LENGTH, 1), slow.past});
    if (status == GY_OK)
        status = gy_run_bind(run, "next", (gy_tensor){GY_F32, GY_SHAPE(ROWS, 1), slow.next});
    for (int i = 0; i < STEPS && status == GY_OK; i++) {
        waves_draw(&slow);
        status = gy_run_call(run);
    }
    gy_run_free(run);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) return (void)fputs("usage: export-pretrain PATH\n", stderr), 2;
    gy_context *context = NULL;
    gy_optimizer *adam = NULL;
    gy_trace *t = NULL;
    gy_program *step = NULL;
    gy_status status = gy_context_new(NULL, &context);
    if (status == GY_OK) status = gy_optimizer_new(context, "adam", GY_ADAM, 0.01, NULL, &adam);
    if (status == GY_OK) status = gy_trace_new(context, NULL, &t);
    if (status == GY_OK) status = gy_compile(t, train_step(t, adam), NULL, &step);
    if (status == GY_OK) status = pretrain(step);
    if (status == GY_OK) status = gy_program_export(step, argv[1]);
    if (status != GY_OK) (void)fprintf(stderr, "%s\n", gy_context_message(context));

    gy_program_free(step);
    gy_trace_free(t);
    gy_optimizer_free(adam);
    gy_context_free(context);
    return status != GY_OK;
}
