/* The optimisations. Each pass copies a graph into a new one, differently; folding, sharing,
   hoisting and algebra then apply to every node that it makes.

   passes.c has their order, in two halves. The first is the same on any machine, so its graph
   serves for export and for comparing replicas. The second fits the graph to a back end. */
#ifndef GYRE_PASSES_PASSES_H
#define GYRE_PASSES_PASSES_H

#include "ir/rewrite.h"
#include "ir/uses.h"
#include "ops/ops.h"

/* What can be left out, as bits. The plan and the CPU look at some of them too. */
enum {
    PASS_FOLD = 1 << 0,
    PASS_SHARE = 1 << 1,
    PASS_HOIST = 1 << 2,
    PASS_ALGEBRA = 1 << 3,
    PASS_LIFT = 1 << 4,
    PASS_SINK = 1 << 5,
    PASS_RECOMPUTE = 1 << 6,
    PASS_EPILOGUE = 1 << 7,
    PASS_PACK = 1 << 8,
    PASS_CONTRACT = 1 << 9,
    PASS_SELECT = 1 << 10,
    PASS_UNROLL = 1 << 11,
    PASS_FUSE = 1 << 12,
    PASS_REUSE = 1 << 13,
    PASS_SPLIT = 1 << 14,
    PASS_RAGGED = 1 << 15,
    PASS_EMIT = 1 << 16,
    PASS_TABLES = 1 << 17,
    PASS_VMAP = 1 << 18,
    PASS_ALL = (1 << 19) - 1,
};

/* From a list such as "fuse,hoist", or "all", or NULL. */
bool passes_parse(const char *spelled, unsigned *passes, error *e);

/* A new graph, which shares only scopes and payloads with the traced one; NULL on failure. */
ir_graph *passes_run(const ir_graph *traced, unsigned passes, error *e);

/* A copy of an optimised graph that suits the machine: its work is in parts, and
   its weights are packed. NULL on failure. */
ir_graph *passes_fit(const ir_graph *optimised, unsigned passes, ir_machine machine, error *e);

/* ---- For the passes themselves. Each copies `old` into `g`. */

void pass_prune(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_unify(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_follow_maps(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_follow_products(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_separate(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_tables(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_history(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_lift(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_sink(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_ragged(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_recompute(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_epilogue(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_pack(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_select(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_unroll(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_vmap(ir_graph *g, const ir_graph *old, arena *scratch);
void pass_contract(ir_graph *g, const ir_graph *old, arena *scratch);

void pass_split(ir_graph *g, const ir_graph *old, arena *scratch);

/* A graph's `simplify`. */
ir_value *simplify_algebra(ir_graph *g, const ir_node *node);

#endif
