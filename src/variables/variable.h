/* A variable's insides. */
#ifndef GYRE_VARIABLES_VARIABLE_H
#define GYRE_VARIABLES_VARIABLE_H

#include "base/error.h"
#include "gyre/variable.h"

typedef enum variable_role {
    ROLE_UNKNOWN, /* the user or a checkpoint made it, and nothing has asked for it by name */
    ROLE_WEIGHT,  /* a layer's */
    ROLE_STATE,   /* a count of steps, the random counter, or an optimizer's slot */
} variable_role;

struct gy_var {
    gy_context *context;
    gy_tensor tensor;
    size_t bytes;
    uint64_t version; /* rises with each write, so that what is derived from it can be kept */
    bool frozen;
    bool unclaimed; /* a checkpoint made it, so the next declaration says whether it is frozen */
    bool declared_frozen; /* by some declaration, so that later ones need not freeze it again */
    unsigned first_kinds; /* the `non_finite_kinds` of the values that it was made with */
    bool is_kept_state;   /* of an RNN, so that a second run of a program has its own */
    uint64_t kept_by; /* for "started": the `read_log_key` of a weight of the cell that keeps it */
    double low, high;
    unsigned long last_change; /* the context's `setting_changes` after the latest of this one */

    /* The context's lock guards these; roster.h says how a variable lives and ends. */
    int64_t references;
    struct gy_weights *owner; /* NULL if no name leads to it */
    variable_role role;
    bool is_temporary;
    bool is_guess;             /* a restore that named no model put it into one that had not run */
    const gy_var *serves;      /* for a slot: the weight, with which it ends */
    const gy_var *optimizer;   /* for a temporary optimizer's state: its step count, likewise */
    const gy_var *counted_in;  /* for a weight: the step count of the latest update traced */
    const void *counter_of;    /* for a step count: the dial of the latest optimizer traced */
    struct gy_var *next_ended; /* while it is being freed */

    char name[];
};

typedef struct declaration {
    const char *name;
    gy_tensor type;
    const gy_var_options *options;
    bool reuse; /* one that exists with that type and shape is accepted */
    variable_role role;
    const gy_var *serves; /* for a slot */
    gy_var *optimizer;    /* for an optimizer's state: the step count that it was made with */
} declaration;

/* The variable that the name means on this thread, which is made if there is none. */
gy_var *variable_declare(gy_context *context, declaration d, error *e);

/* For a restore that makes variables: has later models start from `x` too, as they would if the
   variable were still loose. */
bool variable_offer_start(gy_var *var, gy_tensor x, error *e);

/* A variable that is not on the roster. Its maker has its one reference. */
gy_var *variable_new(gy_context *context, const char *name, gy_tensor type,
                     const gy_var_options *options, error *e);
void variable_free(gy_var *var);

/* A step is traced again after the user thaws a variable, and this does not freeze it again. */
void variable_redeclare(gy_var *var, bool frozen);
void variable_copy_settings(gy_var *var, const gy_var *source);

/* Whether it has that type, that shape and those bytes. */
bool variable_holds(const gy_var *var, gy_tensor x);

bool variable_check_declaration(const char *name, gy_tensor type, error *e);
bool variable_check_type(const gy_var *var, gy_tensor given, error *e);

static inline bool variable_is_trainable(const gy_var *var) {
    return !var->frozen && (var->tensor.dtype == GY_F32 || var->tensor.dtype == GY_F64);
}

/* Fills a new variable as its options say. */
bool variable_initialize(gy_var *var, const gy_var_options *options, error *e);

#endif
