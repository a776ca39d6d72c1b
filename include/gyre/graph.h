/* A read-only view of a program's IR, for a library that writes it in another format.

   This is the graph after the optimisations that suit any machine, and before it is fitted to one.
   It is typed SSA in nested regions, which capture outer values just by using them. The set of ops
   and the meaning of their attributes are those of src/ops, and may change with any release. So a
   reader must refuse an op that it does not know, and be built with the library that it reads. */
#ifndef GYRE_GRAPH_H
#define GYRE_GRAPH_H

#include "gyre/program.h"
#include "gyre/variable.h"

typedef struct gy_graph_value {
    gy_dtype dtype;
    int64_t depth; /* 0 for a tensor, 1 for a list of tensors, 2 for a list of those */
    gy_shape shape;
    const struct gy_graph_value *sizes[GY_MAX_RANK]; /* the i64 scalar behind each GY_ANY */
    const struct gy_graph_node *node; /* that defines it; NULL for a constant or an empty list */
    const void *data;                 /* of a constant tensor */
    int64_t uses;
} gy_graph_value;

/* How a value passes in or out of a loop or a case. */
typedef enum gy_port_kind {
    GY_PORT_CARRY = 0, /* param = init; then param = yield after each trip; result = param */
    GY_PORT_SCAN = 1,  /* param = init[index] */
    GY_PORT_STACK = 2, /* result[index] = yield */
    GY_PORT_MERGE = 3  /* result = the yield of the branch that ran */
} gy_port_kind;

typedef struct gy_graph_port {
    gy_port_kind kind;
    const gy_graph_value *init, *param, *result; /* NULL where the kind has none */
    const gy_graph_value *const *yields;         /* one for each region */
} gy_graph_port;

typedef struct gy_graph_region {
    const struct gy_graph_node *nodes;
    int64_t node_count;
} gy_graph_region;

typedef struct gy_graph_node {
    const char *op;
    const char *subject; /* the user's call that made it, or NULL */
    const gy_graph_value *const *operands, *const *results;
    int64_t operand_count, result_count;
    int64_t n, axis, span, flag, order[GY_MAX_RANK]; /* the attributes */
    bool can_fail;                                   /* unless its types prove otherwise */

    /* The name of an "input", the message of a "check", or the paths of an "output". */
    const char *const *labels;
    /* The variable of a "load", or those that a "commit" stores its operands in. */
    const gy_var *const *variables;

    /* Only a "loop" and a "case" have these. */
    const gy_graph_region *regions;
    const gy_graph_port *ports;
    int64_t region_count, port_count;

    /* Of a case. True runs region 0, and an i64 that names no region runs the last. */
    const gy_graph_value *selector;

    /* A loop makes trips while it is below its limit and its condition holds, and may lack either.
       The condition is `enter` before the loop, and `again` after each trip. */
    const gy_graph_value *limit, *enter, *again;
    const gy_graph_value *index, *count; /* the trip's position, and the number of trips made */
    bool reverse;
} gy_graph_node;

typedef struct gy_graph {
    gy_context *context;
    int64_t replica; /* which, like the context's seed, goes into each random draw */
    gy_graph_region top;
    const gy_graph_value *values; /* every value lies in this array */
    int64_t value_count;
} gy_graph;

/* It reports a failure with `gy_context_fail`. */
typedef gy_status (*gy_graph_fn)(const gy_graph *graph, void *user);

/* Calls `read` with the program's graph, which lasts for that call, and returns its status. Like a
   call of the program, this fails if the program is out of date. */
GY_API gy_status gy_program_inspect(const gy_program *program, gy_graph_fn read, void *user);

#endif
