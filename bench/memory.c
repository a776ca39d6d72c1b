/* What a loop's `gradient_memory` costs in time and saves in bytes: the gradient of a long GRU loop
   (batch 1, 256 units, a loss at every trip) within 16 MB, against the same without a budget.
   The bytes are all that the run takes from the allocator, beyond the weights and the program.

   Usage: gyre-bench-memory [TRIPS] */
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

enum { FEATURES = 8, UNITS = 256, BUDGET = 16000000, ROUNDS = 3 };

/* ---- An allocator that counts */

typedef struct meter {
    atomic_size_t live, peak;
} meter;

/* Lies just before each block. */
typedef struct label {
    void *start;
    size_t size;
} label;

static void *metered_allocate(void *user, size_t size, size_t alignment) {
    meter *m = user;
    size_t offset = alignment > sizeof(label) ? alignment : sizeof(label);
    void *start;
    if (size > SIZE_MAX - offset || posix_memalign(&start, offset, offset + size)) return NULL;
    label *block = (label *)((char *)start + offset);
    block[-1] = (label){start, size};
    size_t live = atomic_fetch_add(&m->live, size) + size, peak = atomic_load(&m->peak);
    while (live > peak && !atomic_compare_exchange_weak(&m->peak, &peak, live)) continue;
    return block;
}

static void metered_release(void *user, void *memory) {
    if (!memory) return;
    meter *m = user;
    label l = ((label *)memory)[-1];
    atomic_fetch_sub(&m->live, l.size);
    free(l.start);
}

/* ---- The loop */

static gy_value trip(gy_trace *t, gy_value argument, void *user) {
    const gy_cell *gru = user;
    gy_value carry = gy_at(argument, 0), x = gy_at(argument, 1);
    gy_value h = gy_at(gru->step(t, GY_TUPLE(t, x, gy_at(carry, 0)), gru->user), 1);
    return GY_TUPLE(t, h, gy_add(gy_at(carry, 1), gy_reduce_mean(gy_square(h), NULL)));
}

/* The program gives the norm of the gradient. */
static gy_program *compile_gradient(gy_context *context, gy_shape inputs, int64_t budget) {
    gy_trace *t;
    require(context, gy_trace_new(context, NULL, &t));
    gy_cell gru = gy_gru_cell(t, "gru", UNITS, NULL);
    gy_value xs = gy_input(t, "xs", GY_F32, inputs, NULL);
    gy_value carry = GY_TUPLE(t, gy_zeros(t, GY_F32, GY_SHAPE(1, UNITS)), gy_scalar(t, 0));
    carry =
        gy_fold(t, trip, carry, xs, &gru, GY_OPTIONS(gy_scan_options, .gradient_memory = budget));
    gy_value norm = gy_global_norm(gy_grad(gy_at(carry, 1), gy_trainable(t), NULL));

    gy_program *program;
    require(context, gy_compile(t, norm, NULL, &program));
    gy_trace_free(t);
    return program;
}

/* ---- Measuring */

typedef struct variant {
    meter meter;
    gy_context *context;
    gy_program *program;
    gy_run *run;
    size_t bytes_before; /* the weights and the program */
    double times[ROUNDS];
} variant;

static void prepare(variant *v, gy_tensor inputs, int64_t budget) {
    gy_allocator allocator = {metered_allocate, metered_release, &v->meter};
    v->context = open_context(GY_OPTIONS(gy_context_options, .allocator = &allocator));
    v->program = compile_gradient(v->context, inputs.shape, budget);
    v->meter.peak = v->bytes_before = v->meter.live;
    require(v->context, gy_run_new(v->program, &v->run));
    require(v->context, gy_run_bind(v->run, "xs", inputs));
    require(v->context, gy_run_call(v->run));
}

static double norm_of(const variant *v) { return gy_run_number(v->run, ""); }

int main(int argc, char **argv) {
    if (argc > 2) die("usage: gyre-bench-memory [TRIPS]");
    int64_t trips = argc == 2 ? parse_count(argv[1]) : 100000;
    gy_tensor inputs = {GY_F32, GY_SHAPE(trips, 1, FEATURES), uniform(1, trips * FEATURES)};
    variant variants[2] = {0}, *unlimited = &variants[0], *limited = &variants[1];
    prepare(unlimited, inputs, 0);
    prepare(limited, inputs, BUDGET);

    /* They take turns, so that a change in the machine's speed touches both. */
    for (int round = 0; round < ROUNDS; round++) {
        for (variant *v = variants; v < variants + 2; v++) {
            double start = seconds();
            require(v->context, gy_run_call(v->run));
            v->times[round] = seconds() - start;
        }
    }

    double norm = norm_of(unlimited);
    if (!(fabs(norm_of(limited) - norm) <= 1e-3 * norm))
        die("the gradient's norm is %g with the budget, but %g without", norm_of(limited), norm);
    for (variant *v = variants; v < variants + 2; v++) {
        double time = median(v->times, ROUNDS);
        printf("{\"trips\": %" PRId64 ", \"gradient_memory\": %d, \"peak_bytes\": %zu, "
               "\"gradient_norm\": %.7g, \"seconds\": %.4f, \"time_ratio\": %.3f}\n",
               trips, v == limited ? BUDGET : 0, v->meter.peak - v->bytes_before, norm_of(v), time,
               time / median(unlimited->times, ROUNDS));
        gy_run_free(v->run);
        gy_program_free(v->program);
        gy_context_free(v->context);
    }
    free(inputs.data);
    return 0;
}
