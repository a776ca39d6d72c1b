/* This file alone is compiled with -O3 -march=native -ffast-math. */
#include <math.h>

#include "stream.h"

static float logistic(float x) { return 1 / (1 + expf(-x)); }

void plain_lstm_run(plain_lstm *restrict m, int count, const float *x, float *restrict y) {
    for (int t = 0; t < count; t++) {
        float z[GATES];
        for (int j = 0; j < GATES; j++) z[j] = m->bias[j] + x[t] * m->kernel[j];
        for (int k = 0; k < UNITS; k++)
            for (int j = 0; j < GATES; j++) z[j] += m->h[k] * m->recurrent_kernel[k][j];
        for (int j = 0; j < UNITS; j++) {
            m->c[j] = logistic(z[UNITS + j]) * m->c[j] + logistic(z[j]) * tanhf(z[2 * UNITS + j]);
            m->h[j] = logistic(z[3 * UNITS + j]) * tanhf(m->c[j]);
        }
        y[t] = m->out_bias;
        for (int j = 0; j < UNITS; j++) y[t] += m->h[j] * m->out_kernel[j];
    }
}
