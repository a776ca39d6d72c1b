/* A draft is an ONNX model that is being built: tensors, and the nodes that compute them, in nested
   graphs. A node finds its draft through its operands, so calls nest like a formula.

   The first failure sticks to the ledger. From then on every builder returns the draft's `poison`,
   so callers check once. Nodes that nothing needs are dropped when the draft is encoded, so it
   costs little to build a value that may go unused. */
#ifndef GYRE_ONNX_EXPORT_DRAFT_H
#define GYRE_ONNX_EXPORT_DRAFT_H

#include "wire.h"

typedef struct ox_draft ox_draft;
typedef struct ox_graph ox_graph;

typedef struct ox_tensor {
    ox_draft *draft;
    gy_dtype dtype;
    const char *name;     /* that it asks for; NULL if any will do */
    const ox_graph *home; /* of the node that computes it; NULL for a constant or an input */
    const void *data;     /* of a constant, or the default of an input */
    bool is_state;        /* it is such an input, so nothing may be concluded from its data */
    bool is_settled;      /* a runtime may work it out from the constants, as it loads the model */
    bool is_output, is_needed;

    /* Only constants, inputs and outputs state their shape. An open size may have a name. */
    bool has_shape;
    gy_shape shape;
    const char *const *size_names;

    struct ox_tensor *as_vector; /* the same scalar with one axis, if that has been made */
    struct ox_tensor *narrow;    /* what it is a cast of, if that lost nothing */
    struct ox_tensor *alike;     /* the next shared constant with the same hash */
} ox_tensor;

typedef LIST(ox_tensor *) ox_tensors;

/* Its kind is that of the last of these fields that is set. */
typedef struct ox_attribute {
    const char *name;
    int64_t number;
    gy_shape numbers; /* of rank 1 or more */
    const char *text;
    ox_graph *graph;
} ox_attribute;

enum { OX_MOST_ATTRIBUTES = 3 };

typedef struct ox_node {
    const char *op;
    const char *label;  /* shows in a runtime's messages; may be NULL */
    ox_tensor **inputs; /* NULL for an optional one that is left out */
    ox_tensor **outputs;
    int64_t input_count, output_count;
    const ox_attribute *attributes; /* up to one without a name; may be NULL */
} ox_node;

struct ox_graph {
    ox_graph *outer;
    int depth;
    bool is_branch;
    LIST(ox_node) nodes;
    ox_tensors inputs, outputs;
    ox_tensor *checked; /* an i64 zero that needs all the graph's checks; NULL if it has none */
};

enum { OX_BUCKETS = 1024 };

struct ox_draft {
    ledger *ledger;
    ox_graph top, *graph; /* new nodes go into the latter */
    ox_tensors constants; /* all graphs see them */
    ox_tensor *shared[OX_BUCKETS];
    ox_tensor poison;
};

/* The draft must stay at its address. */
void ox_begin(ox_draft *d, ledger *l);

static inline bool ox_failed(const ox_draft *d) { return d->ledger->status != GY_OK; }

onnx_type ox_element_type(gy_dtype dtype);

/* ---- Tensors */

/* One that is yet to be made an input, or the output of a node. */
ox_tensor *ox_tensor_new(ox_draft *d, gy_dtype dtype);

/* A constant that borrows the data, and a copy of a small one that is shared with its equals. */
ox_tensor *ox_borrowed(ox_draft *d, gy_tensor x);
ox_tensor *ox_constant(ox_draft *d, gy_tensor x);

/* Scalar constants. The type must be able to hold the number. */
ox_tensor *ox_number(ox_draft *d, gy_dtype dtype, double x);
ox_tensor *ox_int(ox_draft *d, int64_t n);

static inline ox_tensor *ox_like(const ox_tensor *x, double number) {
    return ox_number(x->draft, x->dtype, number);
}

/* A constant vector of i64. */
#define OX_INTS(d, ...)                                                                            \
    ox_constant(d, (gy_tensor){GY_I64, GY_SHAPE(GY_COUNT(int64_t, __VA_ARGS__)),                   \
                               (int64_t[]){__VA_ARGS__}})

/* Whether x is a scalar constant, of any type or of i64, and if so its value. */
bool ox_is_number(const ox_tensor *x, double *number);
bool ox_is_int(const ox_tensor *x, int64_t *n);

/* ---- Nodes */

/* Appends a copy of the node to the current graph. */
void ox_append(ox_draft *d, ox_node node);

/* The same for a node with one output of that type, which this returns. */
ox_tensor *ox_emit(const char *op, gy_dtype dtype, const ox_attribute *attributes,
                   ox_tensor **inputs, int64_t count);

#define OX_WITH(...) ((const ox_attribute[OX_MOST_ATTRIBUTES + 1]){__VA_ARGS__})

#define OX_NODE(op, dtype, attributes, ...)                                                        \
    ox_emit(op, dtype, attributes, (ox_tensor *[]){__VA_ARGS__}, GY_COUNT(ox_tensor *, __VA_ARGS__))

/* ---- Graphs */

/* Nodes go into a new, inner graph until it is left. NULL on failure, which leaving accepts. */
ox_graph *ox_enter(ox_draft *d);
void ox_leave(ox_draft *d, ox_graph *g);

/* Whether the graph that is being built can use x. */
bool ox_is_visible(const ox_tensor *x);

/* These add to the current graph. The output is x, or a copy of it where ONNX needs one. */
ox_tensor *ox_input(ox_draft *d, gy_dtype dtype);
ox_tensor *ox_output(ox_tensor *x);

/* States x's shape, in which GY_ANY is an open size. Returns x. */
ox_tensor *ox_declare(ox_tensor *x, gy_shape shape);

#endif
