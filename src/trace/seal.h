/* Sealing a trace gives the compiler a finished graph, and what must be kept with its program. */
#ifndef GYRE_TRACE_SEAL_H
#define GYRE_TRACE_SEAL_H

#include "ir/ir.h"
#include "trace/keeper.h"
#include "trace/settings.h"

typedef struct sealed_trace {
    const ir_graph *graph; /* it ends with the outputs and a commit */
    keeper *keeper;
    feed_vec feeds;             /* they last as long as the keeper */
    assumption_vec assumptions; /* and so do these */
} sealed_trace;

/* Ends the graph for as long as it takes to compile it. After success, `trace_unseal` must come
   before any other use of the trace. */
bool trace_seal(gy_trace *t, gy_value outputs, sealed_trace *out, error *e);
void trace_unseal(gy_trace *t);

#endif
