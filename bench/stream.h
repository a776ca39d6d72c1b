/* A streaming LSTM with one input and one output, written by hand. */
#ifndef BENCH_STREAM_H
#define BENCH_STREAM_H

enum { UNITS = 16, GATES = 4 * UNITS };

typedef struct plain_lstm {
    float kernel[GATES], recurrent_kernel[UNITS][GATES], bias[GATES], out_kernel[UNITS], out_bias;
    float h[UNITS], c[UNITS];
} plain_lstm;

void plain_lstm_run(plain_lstm *restrict m, int count, const float *x, float *restrict y);

#endif
