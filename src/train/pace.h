/* Chooses how many steps to run in a loop, so that it takes a given time. */
#ifndef GYRE_TRAIN_PACE_H
#define GYRE_TRAIN_PACE_H

#include "train/status.h"

enum { PACE_SAMPLES = 20 };

/* Ready when zeroed. */
typedef struct pace {
    double estimate; /* in steps, and not rounded, so that small corrections add up */
    int64_t samples; /* ever taken; the latest ones are below, in a ring */
    double seconds[PACE_SAMPLES], seconds_per_step[PACE_SAMPLES];
} pace;

/* Notes one loop. It is ignored unless both numbers are positive. */
void pace_note(pace *p, double seconds, int64_t steps);

/* The steps for the next loop, at least 1. `budget` is in seconds, and positive. */
int64_t pace_steps(pace *p, double budget);

/* Seconds on a clock that never jumps. */
double pace_now(void);

/* Until that clock reads `time`. Fails if the flag is set meanwhile. */
bool pace_sleep_until(double time, const atomic_bool *cancel, error *e);

#endif
