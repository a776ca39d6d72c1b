/* A dial is a number that the host turns between steps, such as a learning rate. Programs load it
   like a variable, so turning it needs no compiling. But it is a setting and not state: it is not
   among the context's variables, and so no checkpoint has to hold it. */
#ifndef GYRE_VARIABLES_DIAL_H
#define GYRE_VARIABLES_DIAL_H

#include "variables/variable.h"

typedef struct dial {
    struct dial *next; /* in the context's list, which its lock guards, as it does `references` */
    int64_t references;
    gy_var *var;  /* a frozen f64 scalar */
    double first; /* the value that it was made with */
    bool turned;  /* by the user, whose choice no checkpoint overrides */
} dial;

/* Whoever holds a reference must also keep the context alive. Names need not be unique. */
dial *dial_new(gy_context *context, const char *name, double value, error *e);
dial *dial_retain(dial *d);
void dial_release(void *user); /* a dial, in the form of a gy_release_fn */

static inline double dial_value(const dial *d) { return *(const double *)d->var->tensor.data; }

static inline void dial_set(dial *d, double value) {
    *(double *)d->var->tensor.data = value;
    d->var->version++;
    mirror_note_visit(d->var);
}

#endif
