/* The data of both programs: stretches of a wave, and the sample that follows each. */
#ifndef WAVES_H
#define WAVES_H

#include <math.h>
#include <stdint.h>

enum { ROWS = 4, LENGTH = 12 };

typedef struct waves {
    float speed; /* in radians a sample */
    uint32_t random;
    float past[ROWS][LENGTH], next[ROWS];
} waves;

static inline float waves_uniform(waves *w) {
    w->random = w->random * 1664525 + 1013904223;
    return (float)(w->random >> 8) / (1 << 24);
}

static inline void waves_draw(waves *w) {
    for (int row = 0; row < ROWS; row++) {
        float phase = 6.2832F * waves_uniform(w), height = 0.5F + waves_uniform(w) / 2;
        for (int i = 0; i < LENGTH; i++)
            w->past[row][i] = height * sinf(phase + w->speed * (float)i);
        w->next[row] = height * sinf(phase + w->speed * LENGTH);
    }
}

#endif
