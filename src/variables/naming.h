/* Decides which variable a name means on this thread, by the rules in gyre/weights.h. */
#ifndef GYRE_VARIABLES_NAMING_H
#define GYRE_VARIABLES_NAMING_H

#include <string.h>

#include "variables/weights.h"

#define HOW_TO_CHOOSE                                                                              \
    "say which model is meant by entering its weights (`with model.weights:`, or "                 \
    "gy_weights_enter)"

/* Whether the name lies under that of the optimizer that counts its steps in `count`. */
static inline bool is_state_of(const gy_var *count, const char *name) {
    return strncmp(name, count->name, strlen(count->name) - strlen("step")) == 0;
}

/* An optimizer without a name is "adam_3" only because others were made before it, which another
   process may not do. This gives "adam/w/m" for its "adam_3/w/m"; NULL if memory runs out. */
const char *naming_without_number(const gy_var *count, const char *name, arena *a);

/* The caller of these holds the context's lock. */

/* Sets `is_hidden` in each model. Returns a variable whose name is too unsure to use, or NULL. */
const gy_var *naming_rank_models(gy_context *context, const gy_weights *preferred);

/* The count of steps of the model's optimizer; without a model, of the one that was used last. */
const gy_var *naming_optimizer(const gy_context *context, const gy_weights *model);

/* NULL if the name means nothing. With an `e`, a meaning that is unsure is an error. */
gy_var *naming_find(gy_context *context, weights_visit v, const char *name, error *e);

/* Fills the roster's `shown`. With an `e`, it fails if any name is unsure. */
bool naming_show(gy_context *context, weights_visit v, error *e);

#endif
