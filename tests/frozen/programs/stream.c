/* Learning on a stream, inside an application: a GRU cancels the echo of a distorting loudspeaker,
   and trains on each block of audio as it arrives.

   The run is reserved beforehand, so the audio callback never allocates. A block with a NaN in it
   is refused, and leaves the weights, the optimizer and the GRU's state as they were. */
#include <gyre/gyre.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_BLOCK = 64, UNITS = 16, BLOCKS = 3000, DAMAGED_BLOCK = 2000, MEASURED = 200 };

/* ---- The canceller */

typedef struct canceller {
    gy_context *context;
    gy_run *run;
    long allocations;
} canceller;

static void *allocate(void *user, size_t size, size_t alignment) {
    ((canceller *)user)->allocations++;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void deallocate(void *user, void *memory) {
    (void)user;
    free(memory);
}

/* One block: gives what the microphone heard, less the echo of what was played. */
static gy_value trace_block(gy_trace *t, const gy_optimizer *adam) {
    gy_value played = gy_input(t, "played", GY_F32, GY_SHAPE(1, GY_ANY),
                               GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(1, LONGEST_BLOCK)));
    gy_value heard = gy_input(t, "heard", GY_F32, gy_shape_of(played), NULL);

    gy_value result = gy_dynamic_rnn(t, gy_gru_cell(t, "gru", UNITS, NULL), played, GY_NONE,
                                     GY_OPTIONS(gy_rnn_options, .keep_state = "room"));
    gy_value echo = gy_squeeze(gy_dense(gy_at(result, 0), "echo", 1, NULL), -1);
    gy_value loss = gy_mean_squared_error(echo, heard);
    gy_check(gy_is_finite(loss), "the block is damaged");
    gy_minimize(adam, loss);
    return gy_sub(heard, echo);
}

static gy_status canceller_open(canceller *c) {
    gy_optimizer *adam = NULL;
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_allocator counting = {allocate, deallocate, c};
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = &counting), &c->context);
    if (status == GY_OK) status = gy_optimizer_new(c->context, "adam", GY_ADAM, 5e-3, NULL, &adam);
    if (status == GY_OK) status = gy_trace_new(c->context, NULL, &t);
    if (status == GY_OK) status = gy_compile(t, trace_block(t, adam), NULL, &program);
    if (status == GY_OK) status = gy_run_new(program, &c->run);
    if (status == GY_OK) status = gy_run_reserve(c->run);

    /* The run keeps what it needs. */
    gy_program_free(program);
    gy_trace_free(t);
    gy_optimizer_free(adam);
    return status;
}

/* The audio callback. It takes the echo out of `heard`, in place. */
static gy_status canceller_process(canceller *c, float *played, float *heard, int count) {
    gy_shape shape = GY_SHAPE(1, count);
    gy_tensor rest;
    gy_status status = gy_run_bind(c->run, "played", (gy_tensor){GY_F32, shape, played});
    if (status == GY_OK) status = gy_run_bind(c->run, "heard", (gy_tensor){GY_F32, shape, heard});
    if (status == GY_OK) status = gy_run_call(c->run);
    if (status == GY_OK) status = gy_run_output(c->run, "", &rest);
    if (status == GY_OK) memcpy(heard, rest.data, (size_t)count * sizeof *heard);
    return status;
}

/* ---- A simulated room */

typedef struct room {
    uint32_t noise;
    float ringing[2];
} room;

/* Noise, through a loudspeaker that saturates, into a room that rings. */
static void record(room *r, float *played, float *heard, int count) {
    for (int i = 0; i < count; i++) {
        r->noise = r->noise * 1664525 + 1013904223;
        played[i] = (float)(r->noise >> 8) / (1 << 23) - 1;
        heard[i] = 0.4F * tanhf(2 * played[i]) + 0.9F * r->ringing[0] - 0.5F * r->ringing[1];
        r->ringing[1] = r->ringing[0];
        r->ringing[0] = heard[i];
    }
}

static double energy(const float *samples, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += samples[i] * samples[i];
    return sum;
}

int main(void) {
    canceller c = {0};
    gy_status status = canceller_open(&c);
    c.allocations = 0;

    room r = {0};
    double before = 0, after = 0;
    int refused = 0;
    for (int block = 0; block < BLOCKS && status == GY_OK; block++) {
        float played[LONGEST_BLOCK], heard[LONGEST_BLOCK];
        int count = LONGEST_BLOCK - block % 32;
        bool is_measured = block >= BLOCKS - MEASURED;
        record(&r, played, heard, count);
        if (block == DAMAGED_BLOCK) heard[0] = NAN;

        if (is_measured) before += energy(heard, count);
        status = canceller_process(&c, played, heard, count);
        if (is_measured) after += energy(heard, count);
        if (status == GY_CHECK_FAILED) {
            printf("block %d: %s\n", block, gy_run_message(c.run));
            refused++;
            status = GY_OK;
        }
    }

    double decibels = 10 * log10(before / after);
    if (status == GY_OK)
        printf("the echo is %.1f dB down, after %ld allocations\n", decibels, c.allocations);
    else
        (void)fprintf(stderr, "%s\n", gy_context_message(c.context));
    bool worked = status == GY_OK && decibels > 25 && refused == 1 && c.allocations == 0;
    gy_run_free(c.run);
    gy_context_free(c.context);
    return worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
