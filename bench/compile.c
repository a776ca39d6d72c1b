/* How the time to trace, differentiate and compile grows: with the ops of an unrolled recurrence,
   alone or as the body of a loop, and with the trips of the same recurrence as a loop. Each ratio
   is to the first line of its kind, per op or in all, so both should stay near 1. The gradient's
   ops are timed but not counted.

   Usage: gyre-bench-compile [MOST_OPS] */
#include <inttypes.h>
#include <stdio.h>

#include "support.h"

enum { BATCH = 4, UNITS = 16, OPS_PER_LINK = 4, ROUNDS = 3 };

typedef struct recurrence {
    gy_value w, b;
} recurrence;

static gy_value link_of(const recurrence *r, gy_value h, gy_value x) {
    return gy_tanh(gy_add(gy_add(gy_matmul(h, r->w), r->b), x));
}

static gy_value unrolled(gy_trace *t, recurrence *r, gy_value h, int64_t ops) {
    gy_value x = gy_input(t, "x", GY_F32, gy_shape_of(h), NULL);
    for (int64_t i = 0; i < ops / OPS_PER_LINK; i++) h = link_of(r, h, x);
    return h;
}

static gy_value trip(gy_trace *t, gy_value argument, void *user) {
    (void)t;
    return link_of(user, gy_at(argument, 0), gy_at(argument, 1));
}

static gy_value looped(gy_trace *t, recurrence *r, gy_value h, int64_t trips) {
    gy_value xs = gy_input(t, "xs", GY_F32, GY_SHAPE(trips, BATCH, UNITS), NULL);
    return gy_fold(t, trip, h, xs, r, NULL);
}

typedef struct body {
    recurrence *r;
    int64_t ops;
} body;

static gy_value long_trip(gy_trace *t, gy_value argument, void *user) {
    (void)t;
    const body *b = user;
    gy_value h = gy_at(argument, 0);
    for (int64_t i = 0; i < b->ops / OPS_PER_LINK; i++) h = link_of(b->r, h, gy_at(argument, 1));
    return h;
}

static gy_value in_a_body(gy_trace *t, recurrence *r, gy_value h, int64_t ops) {
    gy_value xs = gy_input(t, "xs", GY_F32, GY_SHAPE(3, BATCH, UNITS), NULL);
    return gy_fold(t, long_trip, h, xs, &(body){r, ops}, NULL);
}

typedef gy_value (*form)(gy_trace *t, recurrence *r, gy_value h, int64_t size);

static double time_once(gy_context *context, form build, int64_t size) {
    double start = seconds();
    gy_trace *t;
    require(context, gy_trace_new(context, NULL, &t));
    recurrence r = {gy_read(t, gy_parameter(t, "w", GY_F32, GY_SHAPE(UNITS, UNITS), NULL)),
                    gy_read(t, gy_parameter(t, "b", GY_F32, GY_SHAPE(UNITS), NULL))};
    gy_value h = build(t, &r, gy_input(t, "h", GY_F32, GY_SHAPE(BATCH, UNITS), NULL), size);
    gy_value gradients = gy_grad(gy_reduce_sum(h, NULL), gy_trainable(t), NULL);
    gy_program *program;
    require(context, gy_compile(t, gradients, NULL, &program));
    double time = seconds() - start;
    gy_program_free(program);
    gy_trace_free(t);
    return time;
}

static double time_of(gy_context *context, form build, int64_t size) {
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) times[round] = time_once(context, build, size);
    return median(times, ROUNDS);
}

static void report_ops(gy_context *context, const char *key, form build, int64_t most_ops) {
    double first = 0;
    for (int64_t ops = 1000; ops <= most_ops; ops *= 10) {
        double time = time_of(context, build, ops), per_op = time / (double)ops;
        if (first == 0) first = per_op;
        printf("{\"%s\": %" PRId64 ", \"ms\": %.3f, \"time_per_op_ratio\": %.3f}\n", key, ops,
               time * 1e3, per_op / first);
    }
}

int main(int argc, char **argv) {
    if (argc > 2) die("usage: gyre-bench-compile [MOST_OPS]");
    int64_t most_ops = argc == 2 ? parse_count(argv[1]) : 100000;
    gy_context *context = open_context(NULL);
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);

    double first = 0;
    for (int64_t trips = 100; trips <= 1000000; trips *= 100) {
        double time = time_of(context, looped, trips);
        if (first == 0) first = time;
        printf("{\"trips\": %" PRId64 ", \"ms\": %.3f, \"time_ratio\": %.3f}\n", trips, time * 1e3,
               time / first);
    }

    report_ops(context, "ops", unrolled, most_ops);
    report_ops(context, "ops_in_a_loop", in_a_body, most_ops);
    gy_context_free(context);
    return 0;
}
