/* Sets of weights, and which of them each thread is in. */
#ifndef GYRE_VARIABLES_WEIGHTS_H
#define GYRE_VARIABLES_WEIGHTS_H

#include <pthread.h>

#include "variables/roster.h"

typedef enum weights_kind {
    WEIGHTS_LOOSE,  /* the context's own variables */
    WEIGHTS_STARTS, /* copies of the loose ones that a model took, for later models to start from */
    WEIGHTS_MODEL,
    WEIGHTS_PINS, /* what names meant when a trainer first used them, so that they stay the same */
} weights_kind;

/* The context's lock guards all of it. */
struct gy_weights {
    gy_context *context;
    weights_kind kind;
    int references; /* 0 for the newest model's, if they have outlasted it */

    /* The rest is for models. */
    gy_weights *older;
    uint64_t made, used; /* by the context's clock */
    bool has_run;
    bool is_hidden;      /* another model has one of its names, and comes first */
    bool is_overwritten; /* since it last ran, by a restore that may have been for a later model */
    bool is_complete;    /* it was restored before it ran, so its layers must find their weights */
    gy_var *optimizer;   /* the step count of the latest that it was fitted with */
};

/* A thread's stay in a set. */
typedef struct weights_visit {
    gy_weights *weights;
    bool is_strict; /* a name that the set lacks is not looked for in other models */
    bool runs;      /* what the thread's traces use joins the set, and so its checkpoints */
    pthread_t thread;
    struct weights_visit *next;
} weights_visit;

/* All the sets of a context. */
typedef struct weight_sets {
    gy_weights loose, starts;
    gy_weights *newest; /* the head of the list of models */
    uint64_t clock;
    weights_visit *visits; /* the latest first */
} weight_sets;

void weight_sets_init(gy_context *context);
void weight_sets_free(gy_context *context);

/* The model's set that this thread is strictly in, or else new pins. It is for a stepper to keep.
 */
gy_weights *weights_for_stepper(gy_context *context, error *e);

/* The caller fills in the first three fields, and keeps the visit in place until it ends. */
void visit_begin(weights_visit *v);
void visit_end(weights_visit *v);

/* Around a model's call. The first fails if a restore may have missed the model. */
bool weights_begin_run(gy_weights *w, weights_visit *v, error *e);
void weights_end_run(weights_visit *v, bool succeeded);

/* Keeps the state of the optimizer with this step count, and lets the previous one's rest. */
void weights_train_with(gy_weights *w, gy_var *step);

/* Notes that a trace of this thread uses the variable. */
bool weights_note_use(gy_var *var, error *e);

/* The caller of these holds the context's lock. */

/* This thread's innermost visit; without one, its `weights` are NULL. */
weights_visit visit_here(const gy_context *context);

/* The newest model, if it has not run and no other has been used since it was made. */
gy_weights *weights_awaited(const gy_context *context);

/* Frees the newest model's weights if they have outlasted it. */
void weights_drop_outlasting(gy_context *context);

#endif
