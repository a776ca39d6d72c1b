/* An assumption is a setting that a program takes for granted. Whether a variable is frozen, and
   what its bounds are, decide which nodes a trace makes. So the trace notes each such setting that
   it looks at, and its programs are out of date for as long as one of them is different.

   A program checks them again only when the context's counter of changes has moved. A learning rate
   changes too often to be such a setting, so it is a dial (variables/dial.h). */
#ifndef GYRE_TRACE_SETTINGS_H
#define GYRE_TRACE_SETTINGS_H

#include "base/memory.h"
#include "variables/variable.h"

typedef enum setting { SETTING_FROZEN, SETTING_BOUNDS } setting;

typedef struct assumption {
    const gy_var *var;
    setting about;
    bool frozen;
    uint64_t bounds;       /* their digest */
    bool changed_in_trace; /* the setting was changed after the trace began, and before it looked */
} assumption;

typedef VEC(assumption) assumption_vec;

/* False if one does not hold, and then `e` gets GY_OUT_OF_DATE. It takes no lock. */
bool assumptions_hold(const assumption_vec *assumptions, error *e);

/* Notes that what is being traced depends on the setting. */
void trace_assume(gy_trace *t, const gy_var *var, setting about);

/* The assumptions of a program that is compiled now. They last as long as the trace's keeper. */
assumption_vec trace_assumptions(gy_trace *t);

#endif
