/* Follows what a step does, to find out whether it is in training mode. */
#ifndef GYRE_TRACE_TRAINING_H
#define GYRE_TRACE_TRAINING_H

#include "trace/object.h"

/* What a step has done that bears on its training mode: see training.c. */
typedef struct training_step {
    bool guessed, updates;
    const gy_var *doubted; /* one that a gradient was taken by after the guess */
    map differentiated;    /* the trainable variables that any gradient was taken by */
    arena arena;
} training_step;

void training_note_gradient(gy_trace *t, object_vec wrt);
void training_note_assignment(gy_trace *t, const gy_var *var);

/* As a step ends, fails the trace if its mode is in doubt. */
void training_check(gy_trace *t);

/* Forgets what the step has done. */
void training_reset(gy_trace *t);

#endif
