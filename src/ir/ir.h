/* The IR: typed SSA in nested regions, which capture outer values just by using them.

   A graph is also its own builder. Nodes are only ever appended, to the region `region`. The first
   error sticks; from then on every builder returns `poison`, so callers check once.

   An eager graph evaluates each node as it is made and keeps no regions. Its nodes count their
   references, and hold on to their operands only if a gradient can pass through. */
#ifndef GYRE_IR_IR_H
#define GYRE_IR_IR_H

#include "base/list.h"
#include "base/map.h"
#include "ir/type.h"

typedef struct op_def op_def;
typedef struct ir_node ir_node;
typedef struct ir_region ir_region;
typedef struct ir_port ir_port;
typedef struct ir_control ir_control;
typedef struct ir_graph ir_graph;

/* What the graph's observer has noted about a value. Replicas use it: see trace/spread.h. */
typedef struct ir_mark {
    uint8_t spread;
    int8_t axis;
} ir_mark;

struct ir_value {
    ir_type type;
    ir_node *node;     /* that defines it; for a loop's parameters, the loop */
    ir_region *region; /* NULL for a constant, which is visible everywhere */
    ir_port *port;     /* if it is the parameter or the result of one */
    void *data;        /* of a constant or an eager value; for a list, a `list *` */
    int64_t id;        /* counts the graph's values from 0 */
    int64_t stamp;     /* the graph's stamp when it was made */
    ir_mark mark;

    /* An eager value shares the buffer that `data` points into. A view may leave its elements out
       of order there: see `eager_tensor`. */
    bool is_strided;
    struct shared_buffer *buffer;
};

/* What an op needs besides its operands. It has no padding, so that it compares as bytes. */
typedef struct ir_attrs {
    int64_t n;
    const void *payload;
    uint8_t order[GY_MAX_RANK];
    int32_t axis;
    int16_t span, flag;
} ir_attrs;

/* On a GPU, a core is a block of many threads, and all the cores share any one op by themselves. So
   only loops are worth splitting there, and caches do not matter. */
typedef struct ir_machine {
    int cores;
    int kept_bytes; /* of a loop's weights, that a GPU's core does well to hold; 0 for a CPU */
} ir_machine;

static inline bool machine_is_gpu(ir_machine m) { return m.kept_bytes > 0; }

/* Where a node came from, for error messages. */
typedef struct ir_origin {
    const char *subject; /* the user's call, or NULL if a message speaks for itself */
    const char *scope;   /* the user's, or "" */
} ir_origin;

/* A node also depends on the run-time sizes in its result's type, although they are not listed
   among its operands. */
struct ir_node {
    const op_def *op;
    ir_attrs attrs;
    ir_value **operands, *results;
    int operand_count, result_count;
    ir_control *control; /* of a loop or a case, which have ports instead of the above */
    ir_region *region;
    ir_origin origin;
    int64_t id; /* rises along each region */

    int64_t references; /* eager only, like `next` */
    ir_node *next;
    uint64_t apart_from; /* see `ir_depends_on` */
    bool keeps_operands; /* even if no gradient can pass through */
};

struct ir_region {
    ir_region *outer;
    ir_node *owner; /* NULL for the top one */
    int depth;
    bool closed; /* its owner stands in `outer` already, and may be followed by other nodes */
    VEC(ir_node *) nodes;
};

#define FOR_EACH_NODE(node, region)                                                                \
    for (ir_node **node##_at = (region)->nodes.at, *node;                                          \
         node##_at && node##_at < (region)->nodes.at + (region)->nodes.count &&                    \
         (node = *node##_at) != NULL;                                                              \
         node##_at++)

/* An eager loop in progress, for messages. */
typedef struct ir_trip {
    const struct ir_trip *outer;
    int64_t number;
    bool is_step;
} ir_trip;

struct ir_graph {
    error error;
    arena arena;
    ir_region top, *region;
    int64_t value_count, node_count;
    ir_value poison;

    ir_origin origin; /* of what is being built */
    int64_t stamp;    /* lets a tracer tell in which callback a value was made */
    bool check_numerics;
    bool keep_denormals; /* in what is evaluated while building */

    /* Whether nodes are folded, shared and hoisted as they are made. The passes turn these on.
       Integer scalars are treated so in any case, so that equal sizes are mostly the same value. */
    bool fold, share, hoist;
    ir_machine machine;                                      /* that the passes may count on */
    ir_value *(*simplify)(ir_graph *g, const ir_node *node); /* NULL to leave the node as it is */
    map shared;

    /* Unless it is NULL, this sees each node as it is finished. */
    void (*observe)(void *observer, ir_node *node);
    void *observer;

    bool eager;
    const gy_context *context; /* lends an eager graph its fast kernels; NULL for the plain ones */
    bool rehearsing;           /* for types only: a node that fails gives zeros */
    list_pool *lists;
    ir_node *fresh; /* the newest of the eager nodes that the graph holds a reference to */
    const ir_trip *trip;
};

/* The allocator must outlive the graph. */
ir_graph *ir_graph_new(const gy_allocator *allocator, bool eager, error *e);
void ir_graph_free(ir_graph *g);

static inline bool ir_failed(const ir_graph *g) { return g->error.status != GY_OK; }

/* These fail the graph, and return poison. The message is given the user's call, the scope and, in
   an eager loop, the trip. */
ir_value *ir_fail(ir_graph *g, const char *format, ...) PRINTF_LIKE(2, 3);
ir_value *ir_fail_with(ir_graph *g, gy_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* These append the scope or the trip to a message. Errors at run time use them too. */
void error_name_scope(error *e, const char *scope);
void error_name_trip(error *e, bool is_step, int64_t number);

/* Makes a constant from a copy of the data. The type must have no run-time sizes. */
ir_value *ir_constant(ir_graph *g, const ir_type *type, const void *data);
ir_value *ir_int(ir_graph *g, int64_t n);
ir_value *ir_number(ir_graph *g, gy_dtype dtype, double x);
ir_value *ir_empty_list(ir_graph *g, const ir_type *type);

/* These convert between a size and an i64 scalar, which must not be negative. */
ir_dim ir_dim_of(ir_value *n);
ir_value *ir_dim_value(ir_graph *g, ir_dim dim);

/* Adds a node with one result of that type, and returns the result, or an older value that equals
   it. If `type` is NULL, the node has no result and this returns NULL. `attrs` may be NULL. */
ir_value *ir_emit(ir_graph *g, const op_def *op, const ir_attrs *attrs, const ir_type *type,
                  ir_value *const *operands, int count);

#define ATTRS(...) (&(ir_attrs){__VA_ARGS__})

#define IR_EMIT(g, op, attrs, type, ...)                                                           \
    ir_emit(g, op, attrs, type, (ir_value *[]){__VA_ARGS__}, (int)GY_COUNT(ir_value *, __VA_ARGS__))

/* For a node of several results: make it, set their types, and finish it. NULL on failure. */
ir_node *ir_node_new(ir_graph *g, const op_def *op, const ir_attrs *attrs,
                     ir_value *const *operands, int count, int result_count);
void ir_node_finish(ir_graph *g, ir_node *node);

/* A value without a node of its own. Poison on failure. */
ir_value *ir_value_new(ir_graph *g, const ir_type *type, ir_node *node, ir_region *region);

/* Whether `inner` is `region` or lies in it. */
bool region_holds(const ir_region *region, const ir_region *inner);

/* Whether the value, or any size of the type, is defined in the region or deeper. */
bool ir_is_local(const ir_value *x, const ir_region *region);
bool ir_type_is_local(const ir_type *type, const ir_region *region);

static inline bool ir_is(const ir_value *x, const op_def *op) { return x->node->op == op; }
static inline ir_value *ir_operand(const ir_value *x, int i) { return x->node->operands[i]; }

/* The value as a tensor. It must have data, and must not be strided. */
static inline gy_tensor ir_tensor(const ir_value *x) {
    return (gy_tensor){x->type.dtype, type_shape(&x->type), x->data};
}

#endif
