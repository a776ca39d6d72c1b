/* A model as the importer keeps it: the file's messages, and beside them graphs in which each name
   has become the number of a slot. No two values of a model share a slot, whatever their scope. */
#ifndef GYRE_ONNX_IMPORT_MODEL_H
#define GYRE_ONNX_IMPORT_MODEL_H

#include <stdatomic.h>

#include "gyre/onnx.h"
#include "wire.h"

/* The slot of an operand that is left out. */
enum { NO_SLOT = 0 };

/* A tensor of the file: an initializer, or the value of an attribute. */
typedef struct stored {
    Onnx__TensorProto *proto;
    gy_field field;           /* its name, and its elements in Gyre's type */
    int slot;                 /* NO_SLOT for an attribute of any op but Constant */
    gy_var *var;              /* if it is being trained */
    const struct port *input; /* if it is the default of an input of the model */
} stored;

typedef struct attribute {
    const Onnx__AttributeProto *proto;
    struct graph *graph;
    stored *tensor;
} attribute;

/* A node of a graph. It has either an op, or a function of the model that it calls. */
typedef struct step {
    const Onnx__NodeProto *proto;
    const struct op *op;
    const struct function *function;
    int64_t version; /* of the operator set */
    int *inputs, *outputs;
    attribute *attributes;
} step;

typedef struct graph {
    step *steps;
    stored **initializers;
    int *inputs, *outputs;
    int64_t step_count, initializer_count, input_count, output_count;
    int64_t cost;  /* its steps, with those of all the graphs and calls inside */
    int64_t depth; /* of those graphs and calls */
} graph;

typedef struct function {
    const Onnx__FunctionProto *proto;
    graph *body;
    LIST(attribute) defaults;
    bool is_being_linked;
} function;

typedef struct port {
    gy_onnx_port described;
    onnx_type type;
} port;

struct gy_onnx {
    atomic_int references; /* eager traces borrow its tensors */
    gy_context *context;
    ledger ledger;
    Onnx__ModelProto *proto;
    graph *graph;
    int slot_count;
    bool has_control_flow;
    port *inputs, *outputs; /* as many as the graph has */
    LIST(stored *) weights;
};

/* protobuf-c gives NULL for a string that is not set. */
static inline const char *text_of(const char *text) { return text ? text : ""; }

#endif
