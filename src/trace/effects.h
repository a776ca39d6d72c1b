/* Ends the steps of a trace, by committing them or by abandoning them. */
#ifndef GYRE_TRACE_EFFECTS_H
#define GYRE_TRACE_EFFECTS_H

#include "gyre/trace.h"

/* Ends a step in the current scope. An eager trace performs it. */
void step_commit(gy_trace *t);

/* Drops an eager trace's unmade host calls. */
void step_abandon(gy_trace *t);

#endif
