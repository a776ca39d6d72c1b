/* A binding is the value that a variable has in one scope of a trace. */
#ifndef GYRE_TRACE_BINDINGS_H
#define GYRE_TRACE_BINDINGS_H

#include "gyre/variable.h"
#include "ir/ir.h"

struct scope;

/* A variable's data and its gradient go different ways: see bindings.c. */
typedef struct binding {
    gy_var *var;
    ir_value *entry, *current; /* the data, as the scope began and now */
    ir_value *anchor;          /* what stands for the variable in a gradient */
    ir_value *read;            /* `current` as the user gets it; NULL until it is asked for */
    bool assigned;
    void *home;       /* in an eager trace, the memory that it was loaded from */
    uint64_t version; /* of the variable when it was loaded */
} binding;

typedef VEC(binding *) binding_vec;

/* Checks the variable, and notes that the trace uses it. False if the trace has failed. */
bool trace_use_variable(gy_trace *t, gy_var *var);

/* The variable's binding in the current scope, made on first use; NULL if the trace has failed. */
binding *binding_of(gy_trace *t, gy_var *var);
void binding_assign(gy_trace *t, gy_var *var, ir_value *x);
void bindings_clear(gy_trace *t, struct scope *s);

/* Copies of the current scope's assigned bindings, which last as long as the outer scope's
   temporaries. In an eager trace, `bindings_pass_out` makes the assignments there instead. */
binding_vec bindings_assigned(gy_trace *t);
void bindings_pass_out(gy_trace *t);

/* In the body of a vmap, the first gives how many draws the row has made, or NULL for none, and
   keeps them from being passed out. After the vmap, the second adds those of all its rows. */
ir_value *bindings_take_draws(gy_trace *t);
void bindings_add_draws(gy_trace *t, ir_value *count);

/* The value that the user gets from a binding of the current scope. Its gradient goes to the
   variable. */
ir_value *binding_read(gy_trace *t, binding *b);

#endif
