/* A keeper holds what a trace shares with its programs, which may outlive it: the text and payloads
   that nodes point to, and the user's data behind them. Only the trace adds to it. */
#ifndef GYRE_TRACE_KEEPER_H
#define GYRE_TRACE_KEEPER_H

#include "base/context.h"
#include "base/map.h"
#include "trace/steps.h"

typedef struct keeper {
    atomic_int references;
    gy_context *context;
    arena arena;
    map strings;
    struct kept *kept;
} keeper;

/* Running out of memory is reported to `e`, now and when anything is added. */
keeper *keeper_new(gy_context *context, error *e);
keeper *keeper_retain(keeper *k);
void keeper_release(keeper *k);

/* A copy of the text that lasts as long as the keeper. Equal texts give the same pointer. It is ""
   on failure. */
const char *keeper_string(keeper *k, const char *text, size_t length);

/* Calls `release` at the end, or at once on failure. */
void keeper_hold(keeper *k, void *user, gy_release_fn release);

#endif
