/* A model captures a variable if its steps use it without asking for it by name. It does not know
   which it captures until it has run. So what a file of weights has for them waits among the
   model's own variables, and goes to each when the model first uses it. */
#ifndef GYRE_VARIABLES_CAPTURED_H
#define GYRE_VARIABLES_CAPTURED_H

#include "variables/weights.h"

/* Tells the model that weights are about to be loaded into it. */
void captured_begin_load(gy_weights *w);

/* Called when the model's forward function has used these variables. Fails if the model was loaded
   before it ran, and they do not agree with the file. */
bool captured_check(gy_weights *w, gy_var *const *used, int count, bool is_eager, error *e);

/* The caller of the rest holds the context's lock. */

/* Notes that a trace uses the variable during this visit to a set. */
bool captured_note_use(const weights_visit *v, gy_var *var, error *e);

/* Whether it is a loaded value that the model has not yet used, or handed on. */
static inline bool is_waiting(const gy_var *var) {
    return var->is_loaded && var->role == ROLE_UNKNOWN;
}

/* The name of a temporary variable differs from one model to the next. These are the names that a
   file of weights may have for it, the most exact first. Each may be NULL. */
typedef struct aliases {
    const char *by_place; /* "captured/N", for the loose variable that the model uses Nth */
    const char *own;
    const char *original; /* "w" for its copy "w_1" */
    char text[32];
} aliases;

void captured_aliases(const gy_weights *w, const gy_var *var, aliases *out);

/* The variable, temporary or not, that "captured/N" stands for; or NULL. */
gy_var *captured_find(const gy_weights *w, const char *by_place);

#endif
