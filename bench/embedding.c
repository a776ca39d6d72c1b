/* An SGD step on an embedding of 1,000,000 rows against one of 10,000. The gradient is sparse, so
   all that the larger table should add is cache misses. Tokens are drawn evenly from the whole
   table, which is the worst case for those.

   Usage: gyre-bench-embedding */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"

enum { TEXTS = 1 << 17, TOKENS = 16, BATCH = 32, UNITS = 64, HIDDEN = 128, CLASSES = 10 };
enum { ROUNDS = 5, ROUND_STEPS = TEXTS / BATCH };

typedef struct model {
    int64_t rows;
    gy_context *context;
    gy_optimizer *sgd;
    gy_trainer *trainer;
    double times[ROUNDS];
} model;

/* A classifier of bags of words. */
static gy_value step(gy_trace *t, gy_value batch, void *user) {
    (void)t;
    const model *m = user;
    gy_value words = gy_embedding(gy_get(batch, "x"), "words", m->rows, UNITS, NULL);
    gy_value h = gy_relu(gy_dense(gy_reduce_mean(words, GY_AXES(1)), "hidden", HIDDEN, NULL));
    gy_value loss = gy_cross_entropy(gy_dense(h, "out", CLASSES, NULL), gy_get(batch, "y"), NULL);
    gy_minimize(m->sgd, loss);
    return loss;
}

static gy_tensor random_indices(uint64_t seed, gy_shape shape, int64_t limit) {
    int64_t count = gy_shape_count(shape);
    float *draws = uniform(seed, count);
    int32_t *indices = allocate(count, sizeof *indices);
    for (int64_t i = 0; i < count; i++) indices[i] = (int32_t)((draws[i] + 1.0) / 2 * limit);
    free(draws);
    return (gy_tensor){GY_I32, shape, indices};
}

static void prepare(model *m) {
    gy_context *context = m->context = open_context(NULL);
    gy_tensor x = random_indices(1, GY_SHAPE(TEXTS, TOKENS), m->rows);
    gy_tensor y = random_indices(2, GY_SHAPE(TEXTS), CLASSES);
    gy_iterator *batches = CYCLE_ARRAYS(context, BATCH, {"x", x}, {"y", y});
    require(context, gy_optimizer_new(context, "sgd", GY_SGD, 0.1, NULL, &m->sgd));
    require(context, gy_trainer_new(context, batches, step, m, NULL, &m->trainer));
    gy_iterator_free(batches);
    require(context, gy_trainer_train(m->trainer, ROUND_STEPS));
}

int main(int argc, char **argv) {
    if (argc > 1) die("usage: %s", argv[0]);
    model models[] = {{10000}, {1000000}};
    for (model *m = models; m < models + 2; m++) prepare(m);

    for (int round = 0; round < ROUNDS; round++) {
        for (model *m = models; m < models + 2; m++) {
            double start = seconds();
            require(m->context, gy_trainer_train(m->trainer, ROUND_STEPS));
            m->times[round] = (seconds() - start) / ROUND_STEPS;
        }
    }

    for (model *m = models; m < models + 2; m++) {
        double time = median(m->times, ROUNDS);
        printf("{\"rows\": %" PRId64 ", \"us_per_step\": %.2f, \"time_ratio\": %.3f}\n", m->rows,
               time * 1e6, time / median(models[0].times, ROUNDS));
        gy_trainer_free(m->trainer);
        gy_optimizer_free(m->sgd);
        gy_context_free(m->context);
    }
    return 0;
}
