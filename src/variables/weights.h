/* A set of weights is a name space for variables: each model has one. A thread visits a set while
   it runs the model or has entered it, and its innermost visit decides what names mean.

   Since the context records each thread's current set, layers, optimizers and checkpoints need no
   argument for it. */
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
    int references; /* 0 if the newest model was freed, and its weights are kept */

    /* The rest is for models. */
    gy_weights *older;
    uint64_t made, used; /* by the context's clock */
    bool has_run;
    bool is_hidden; /* another model has one of its names, and comes first */
    /* A restore that may have been meant for a later model has changed it since it last ran. */
    bool is_overwritten;
    bool is_complete; /* it was restored before it ran, so its layers must find their weights */
    bool is_loaded; /* that restore was for inference, and so captured variables must find theirs */
    uint64_t joins; /* how many guests its steps have used */
    gy_var *optimizer; /* the step count of the latest optimizer that it was fitted with */
};

/* A thread's stay in a set. */
typedef struct weights_visit {
    gy_weights *weights;
    bool is_strict; /* a name that the set lacks is not looked for in other models */
    bool runs; /* the variables that the thread's traces use join the set, and so its checkpoints */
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

/* The set for a trainer or an evaluator to keep: the model's set that this thread is strictly in,
   or else a new set of pins. */
gy_weights *weights_for_stepper(gy_context *context, error *e);

/* The caller fills in the first three fields, and keeps the visit in place until it ends. */
void visit_begin(weights_visit *v);
void visit_end(weights_visit *v);

/* These go around a model's fit, evaluate or predict. The first fails if a restore that was meant
   for this model may have gone to another. */
bool weights_begin_run(gy_weights *w, weights_visit *v, error *e);
void weights_end_run(weights_visit *v, bool succeeded);

/* Notes that the model trains with the optimizer whose step count this is, and marks the state of
   the previous optimizer as resting. */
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
