/* The variables that a checkpoint is about, under the names that files have for them. */
#ifndef GYRE_TRAIN_SELECTION_H
#define GYRE_TRAIN_SELECTION_H

#include "gyre/checkpoint.h"
#include "io/safetensors.h"
#include "variables/weights.h"

typedef struct selected {
    const char *name;
    gy_var *var;        /* NULL for a tensor that is some other model's or optimizer's business */
    bool is_optional;   /* only a callback has used it, so an earlier file may lack it */
    bool continues_run; /* with `for_inference`: it is one of those that this leaves out */
} selected;

typedef struct selection {
    gy_context *context;
    const gy_checkpoint_options *options;
    VEC(selected) variables;      /* in order of name; each has a reference */
    gy_weights *model;            /* the one that this thread is in, or NULL */
    gy_weights *awaited;          /* outside any: as `weights_awaited` */
    const char *numbered, *plain; /* an optimizer's own name and its stored one, if they differ */
    bool is_new_model;            /* it has not run, so a restore has to make its variables */
} selection;

/* Inside a model's weights, those and the random counter; elsewhere, all that names mean. `file` is
   what is to be restored, or NULL. Call `selection_free` even after a failure. */
bool selection_take(selection *s, gy_context *context, const gy_checkpoint_options *options,
                    const safetensors *file, arena *a);
void selection_free(selection *s);

/* Whether it is about one model's weights alone, as for `gy_model_save` and `gy_model_load`. */
static inline bool is_models_weights(const selection *s) {
    return s->model && s->options->for_inference;
}

/* The key of the note that marks a tensor as optional; NULL without memory. */
const char *optional_key(const char *name, arena *a);

/* NULL if the name is not in it. */
const selected *selection_find(const selection *s, const char *name);

/* Whether the options let the name through. */
bool selection_has(const selection *s, const char *name);

/* The seed is the other half of the random stream, so it goes wherever the counter does. */
bool selection_has_stream(const selection *s);

/* Fails if `except_scope` leaves out nothing, of the variables or of `file`, which may be NULL. */
bool selection_check_exception(const selection *s, const safetensors *file, error *e);

/* Appends the likely reason why nothing was chosen. */
void selection_explain(const selection *s, error *e);

enum { NAMES_SHOWN = 4 };

bool is_under(const char *name, const char *scope);

/* The global step or the random counter. */
bool is_counter(const gy_context *context, const char *name);

/* One of those, or an optimizer's count of steps. */
static inline bool is_count(const gy_var *var) { return var->role == ROLE_STATE && !var->serves; }

#endif
