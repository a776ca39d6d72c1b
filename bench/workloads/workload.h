/* A workload is a training job that the peers run too. peers/workloads.py defines its data and
   initial weights, and peers/peer_jax.py is the shortest statement of its model. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "support.h"

typedef struct workload {
    const char *name;
    gy_iterator *(*load)(gy_context *context); /* makes the weights, and returns the batches */
    gy_value (*loss)(gy_trace *t, gy_value batch);
    gy_method method;
    double rate;
    int64_t round_steps; /* in each timed round */
} workload;

extern const workload tiny_workload, mlp_workload, lstm_workload, cell_workload, online_workload,
    tagger_workload, ode_workload, filter_workload;

/* ---- Weights, all f32 */

void add_filled(gy_context *context, const char *name, int64_t size, double value);

/* Within `scale` of 0. */
void add_uniform(gy_context *context, const char *name, uint64_t seed, gy_shape shape, float scale);

/* Within gain / sqrt(rows) of 0. */
void add_matrix(gy_context *context, const char *name, uint64_t seed, int64_t rows, int64_t columns,
                float gain);

gy_value weight(gy_trace *t, const char *name);

/* x @ matrix + bias */
gy_value affine(gy_trace *t, gy_value x, const char *matrix, const char *bias);

/* ---- LSTMs, whose state is (h, c) */

typedef struct lstm_weights {
    const char *wx, *wh, *b;
} lstm_weights;

/* The weights take `seed` and the one after it. */
void add_lstm(gy_context *context, const lstm_weights *names, uint64_t seed, int64_t inputs,
              int64_t units);

/* Borrows `names`. */
gy_cell lstm_cell(lstm_weights *names);

/* From the gates i, f, g and o side by side in z: moves `*c` on, and returns the output gate. */
gy_value lstm_gates(gy_value z, gy_value *c);

/* ---- Data */

/* A path that is good until the next call. */
const char *path_in(const char *folder, const char *name);

/* The text of a file, plain or gzipped, in the folder that GYRE_DATA names. For `free`. */
char *read_data(const char *name);

#endif
