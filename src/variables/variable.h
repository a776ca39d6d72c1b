/* Defines a variable. Its memory, type and shape never change, so programs can keep its address.
   mirror.h says how to read it, since a GPU may have newer values. */
#ifndef GYRE_VARIABLES_VARIABLE_H
#define GYRE_VARIABLES_VARIABLE_H

#include "base/error.h"
#include "gyre/variable.h"
#include "variables/element_bounds.h"
#include "variables/mirror.h"

typedef enum variable_role {
    ROLE_UNKNOWN, /* the user or a checkpoint made it, and nothing has asked for it by name */
    ROLE_WEIGHT,  /* a weight of a layer */
    ROLE_STATE,   /* a count of steps, the random counter, or an optimizer's slot */
} variable_role;

struct gy_var {
    gy_context *context;
    gy_tensor tensor;
    size_t bytes;
    uint64_t version; /* rises with each write, so that what is derived from it can be kept */
    mirror mirror;
    bool frozen;
    bool unclaimed; /* a checkpoint made it, so the next declaration says whether it is frozen */
    bool declared_frozen; /* by some declaration, so that later ones need not freeze it again */
    unsigned first_kinds; /* the `non_finite_kinds` of the values that it was made with */
    bool is_dial;
    bool is_kept_state; /* of an RNN, so that a second run of a program has its own */
    /* For the "started" flag of an RNN's kept state: the `read_log_key` of a weight of the cell
       that keeps it. */
    uint64_t kept_by;
    element_bounds bounds;
    /* the context's `setting_changes` just after this variable's latest change */
    unsigned long last_change;

    /* The context's lock guards these; roster.h says how a variable lives and ends. */
    int64_t references;
    struct gy_weights *owner; /* NULL if no name leads to it */
    variable_role role;
    bool is_temporary;
    bool is_guess;     /* a restore that named no model put it into one that had not run */
    bool is_loaded;    /* it was loaded into a model, which has not used it since */
    bool is_essential; /* a model's forward function has used it, here or before it was saved */
    uint64_t version_at_load; /* when a model was last loaded; 0 if the variable is newer */
    /* for an optimizer's slot: the weight that it belongs to, and is freed with */
    const gy_var *serves;
    /* For a temporary optimizer's state: the optimizer's step count, which it is freed with. */
    const gy_var *optimizer;
    /* For a weight: the step count of the optimizer whose update of it was traced last. */
    const gy_var *counted_in;
    /* For a step count: the learning rate's dial of the optimizer that was traced last with it. */
    const void *counter_of;
    struct gy_var *next_ended; /* while it is being freed */

    char name[];
};

typedef struct declaration {
    const char *name;
    gy_tensor type;
    const gy_var_options *options;
    bool reuse; /* accept a variable that exists with this type and shape */
    variable_role role;
    const gy_var *serves; /* for a slot */
    gy_var *optimizer;    /* for an optimizer's state: the step count that it was made with */
} declaration;

/* The variable that the name means on this thread, which is made if there is none. */
gy_var *variable_declare(gy_context *context, declaration d, error *e);

/* Makes later models start from `x` too, as they would if the variable were still loose. A restore
   that makes variables calls this. */
bool variable_offer_start(gy_var *var, gy_tensor x, error *e);

/* A variable that is not on the roster. Its maker has its one reference. */
gy_var *variable_new(gy_context *context, const char *name, gy_tensor type,
                     const gy_var_options *options, error *e);
void variable_free(gy_var *var);

/* Applies the `frozen` option of a repeated declaration. Only the first declaration that asks for
   it freezes the variable. So when the user thaws it and the step is traced again, it stays
   thawed. */
void variable_redeclare(gy_var *var, bool frozen);
bool variable_copy_settings(gy_var *var, const gy_var *source, error *e);

/* Tells the programs of the context that the variable was frozen, thawed or bounded. */
void variable_note_change(gy_var *var);

/* Whether it has that type, that shape and those bytes. */
bool variable_holds(const gy_var *var, gy_tensor x, error *e);

bool variable_check_declaration(const char *name, gy_tensor type, error *e);
bool variable_check_type(const gy_var *var, gy_tensor given, error *e);

static inline bool variable_is_trainable(const gy_var *var) {
    return !var->frozen && (var->tensor.dtype == GY_F32 || var->tensor.dtype == GY_F64);
}

/* Fills a new variable as its options say. */
bool variable_initialize(gy_var *var, const gy_var_options *options, error *e);

#endif
