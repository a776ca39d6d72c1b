/* Weights for a real-time thread: one thread teaches a GRU to imitate a distorting amplifier, while
   another plays through it, and gets better as it plays.

   The player never waits for the learner. It keeps the state of its own stream, and each block uses
   one whole set of weights: the newest that has been published. */
#include <gyre/gyre.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 32, UNITS = 8, EDITIONS = 60, STEPS_IN_AN_EDITION = 25, MEASURED_BLOCKS = 50 };

/* ---- The amplifier, and the model of it */

typedef struct amplifier {
    uint32_t noise;
    float last;
} amplifier;

static void record(amplifier *a, float *dry, float *wet) {
    for (int i = 0; i < BLOCK; i++) {
        a->noise = a->noise * 1664525 + 1013904223;
        dry[i] = (float)(a->noise >> 8) / (1 << 23) - 1;
        wet[i] = a->last = 0.5F * tanhf(3 * dry[i]) + 0.4F * a->last;
    }
}

static gy_value imitate(gy_trace *t) {
    gy_value dry = gy_input(t, "dry", GY_F32, GY_SHAPE(1, BLOCK), NULL);
    gy_value result = gy_dynamic_rnn(t, gy_gru_cell(t, "gru", UNITS, NULL), dry, GY_NONE,
                                     GY_OPTIONS(gy_rnn_options, .keep_state = "stream"));
    return gy_squeeze(gy_dense(gy_at(result, 0), "out", 1, NULL), -1);
}

/* With an optimizer, the run makes a step of training. */
static gy_status open_run(gy_context *context, const gy_optimizer *adam, gy_run **run) {
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_status status = gy_trace_new(context, NULL, &t);
    if (status != GY_OK) return status;
    gy_value guess = imitate(t);
    if (adam)
        gy_minimize(adam, gy_mean_squared_error(
                              guess, gy_input(t, "wet", GY_F32, GY_SHAPE(1, BLOCK), NULL)));
    status = gy_compile(t, guess, NULL, &program);
    if (status == GY_OK) status = gy_run_new(program, run);
    gy_program_free(program);
    gy_trace_free(t);
    return status;
}

static gy_status bind_block(gy_run *run, const char *name, float *samples) {
    return gy_run_bind(run, name, (gy_tensor){GY_F32, GY_SHAPE(1, BLOCK), samples});
}

/* ---- The learner's thread */

typedef struct learner {
    gy_run *run;
    gy_publisher *publisher;
    _Atomic gy_status status;
} learner;

static void *learn(void *user) {
    learner *l = user;
    amplifier a = {.noise = 1};
    float dry[BLOCK], wet[BLOCK];
    gy_status status = bind_block(l->run, "dry", dry);
    if (status == GY_OK) status = bind_block(l->run, "wet", wet);
    for (int step = 1; step <= EDITIONS * STEPS_IN_AN_EDITION && status == GY_OK; step++) {
        record(&a, dry, wet);
        status = gy_run_call(l->run);
        if (status == GY_OK && step % STEPS_IN_AN_EDITION == 0) status = gy_publish(l->publisher);
    }
    l->status = status;
    return NULL;
}

/* ---- The player's thread */

/* Plays some blocks, and gives how far the error lies below the signal, in decibels. */
static gy_status play(gy_run *player, amplifier *a, double *decibels) {
    float dry[BLOCK], wet[BLOCK];
    double signal = 0, error = 0;
    gy_status status = bind_block(player, "dry", dry);
    for (int block = 0; block < MEASURED_BLOCKS && status == GY_OK; block++) {
        gy_tensor guess;
        record(a, dry, wet);
        status = gy_run_call(player);
        if (status == GY_OK) status = gy_run_output(player, "", &guess);
        for (int i = 0; status == GY_OK && i < BLOCK; i++) {
            signal += wet[i] * wet[i];
            error += pow(((const float *)guess.data)[i] - wet[i], 2);
        }
    }
    *decibels = 10 * log10(signal / error);
    return status;
}

int main(void) {
    gy_context *context = NULL;
    gy_optimizer *adam = NULL;
    gy_run *player = NULL;
    learner l = {0};
    gy_status status = gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context);
    if (status == GY_OK) status = gy_optimizer_new(context, "adam", GY_ADAM, 1e-2, NULL, &adam);
    if (status == GY_OK) status = open_run(context, adam, &l.run);
    if (status == GY_OK) status = open_run(context, NULL, &player);
    if (status == GY_OK) status = gy_run_reserve(player);
    if (status == GY_OK) status = gy_publisher_new(player, NULL, &l.publisher);

    amplifier a = {.noise = 2};
    double first = 0, last = 0;
    pthread_t thread;
    if (status == GY_OK) status = play(player, &a, &first);
    if (status == GY_OK && pthread_create(&thread, NULL, learn, &l) == 0) {
        while (status == GY_OK && l.status == GY_OK && gy_run_edition(player) < EDITIONS)
            status = play(player, &a, &last);
        pthread_join(thread, NULL);
        if (status == GY_OK) status = l.status == GY_OK ? play(player, &a, &last) : l.status;
    }

    if (status == GY_OK)
        printf("the error was %.1f dB below the signal at first, and is now %.1f\n", first, last);
    else
        (void)fprintf(stderr, "%s\n", gy_context_message(context));
    gy_publisher_free(l.publisher);
    gy_run_free(player);
    gy_run_free(l.run);
    gy_optimizer_free(adam);
    gy_context_free(context);
    return status == GY_OK && first < 10 && last > 20 ? EXIT_SUCCESS : EXIT_FAILURE;
}
