/* Decides which variable a name means on this thread, by the rules in gyre/weights.h. */
#ifndef GYRE_VARIABLES_NAMING_H
#define GYRE_VARIABLES_NAMING_H

#include <string.h>

#include "variables/weights.h"

#define HOW_TO_CHOOSE                                                                              \
    "say which model is meant by entering its weights (`with model.weights:`, or "                 \
    "gy_weights_enter)"

/* Whether the name lies under that of the optimizer whose step count is `step`. */
static inline bool is_state_of(const gy_var *step, const char *name) {
    return strncmp(name, step->name, strlen(step->name) - strlen("step")) == 0;
}

/* The caller of these holds the context's lock. */

/* Sets `is_hidden` in each model. Returns a variable whose name is too unsure to use, or NULL. */
const gy_var *naming_rank_models(gy_context *context, const gy_weights *preferred);

/* NULL if the name means nothing. With an `e`, a meaning that is unsure is an error. */
gy_var *naming_find(gy_context *context, weights_visit v, const char *name, error *e);

/* Fills the roster's `shown`. With an `e`, it fails if any name is unsure. */
bool naming_show(gy_context *context, weights_visit v, error *e);

#endif
