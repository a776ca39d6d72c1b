/* A step that fails makes none of its host calls, since metrics, summaries and the user's callbacks
   count on that. But a call that was put in for debugging is wanted most just then. So the step's
   message shows what its last calls were given, each on a line of its own. */
#ifndef GYRE_TRACE_UNMADE_CALLS_H
#define GYRE_TRACE_UNMADE_CALLS_H

#include "base/error.h"
#include "gyre/trace.h"

/* Set `left` to the number of calls, and zero the rest. It needs no other memory. */
typedef struct unmade_calls {
    int64_t left, dropped;
    char lines[1280];
} unmade_calls;

/* Takes each call, in order. `name` is "host_call", after the user's place if there is one. */
void unmade_calls_add(unmade_calls *u, const char *name, const gy_field *fields, int count);

/* Appends to the message as many of the last lines as fit. A cancel or the end of the data is no
   fault to be looked for, and its message stays as it is. */
void unmade_calls_show(unmade_calls *u, error *e);

/* `gy_host_call` for the library's own purposes, which no message shows. */
void trace_own_host_call(gy_trace *t, gy_host_fn fn, gy_value nest, void *user);

#endif
