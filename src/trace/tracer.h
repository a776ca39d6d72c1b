/* Defines a trace. It builds one IR graph, and keeps what the graph does not know of: the user's
   handles (handle.h), the nests behind them (object.h), the scopes that own both (scope.h), and the
   variables that each scope has touched (bindings.h). */
#ifndef GYRE_TRACE_TRACER_H
#define GYRE_TRACE_TRACER_H

#include "gyre/gyre.h"
#include "trace/keeper.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/settings.h"
#include "trace/steps.h"
#include "trace/training.h"
#include "variables/draws.h"

struct gy_trace {
    gy_context *context;
    keeper *keeper;
    ir_graph *g;
    gy_switch training;
    training_step step;
    void *attachment, *layer_search;
    const atomic_bool *cancel;
    const char *place; /* from `gy_trace_locate` */

    uint32_t slot, generation;
    struct handle *handles;
    uint32_t handle_count, handle_capacity;
    object none, poison, *fresh;

    scope top, *scope;
    int64_t stamps;
    int plain_calls;         /* in progress, by `trace_call` */
    VEC(const char *) names; /* the user's scopes, as whole paths */
    map sizes, inputs, used, kept;
    VEC(gy_var *) used_variables;
    map assumption_by_key;
    VEC(assumption *) assumptions;
    unsigned long changes_before; /* the context's `setting_changes` as the trace began */
    host_ports ports;
    int places;             /* at which batches have been taken */
    draw_lease draws;       /* of an eager step */
    struct read_log *reads; /* may be NULL */
    exchange_fn vote;       /* of the step in progress */
    const feed *batch_feed; /* whose batch the next host calls are about; may be NULL */
    bool exchanges, has_committed;
    struct pending_call *calls, *last_call;
    struct rule *rules;
};

static inline bool trace_failed(const gy_trace *t) { return !t || ir_failed(t->g); }
static inline arena *trace_temporary(gy_trace *t) { return &t->scope->temporary; }

#endif
