/* What the translation of an op has to work with: its node's operands and attributes, and sizes.
   Like Gyre's ops, these fail the trace on bad input, and then return something harmless. */
#ifndef GYRE_ONNX_IMPORT_NODE_H
#define GYRE_ONNX_IMPORT_NODE_H

#include "import/translation.h"

/* Returns poison. */
gy_value fail_node(const node *n, const char *format, ...) FORMATS(2, 3);

/* Zeroed memory that lasts through the translation, or NULL after failing. */
void *node_memory(const node *n, int64_t count, size_t size);
#define NODE_NEW(n, type, count) ((type *)node_memory(n, count, sizeof(type)))

/* ---- Operands and outputs. An operand past the last one is absent. */

value *operand_value(const node *n, int64_t i);
value *output_value(const node *n, int64_t i);

static inline bool has_operand(const node *n, int64_t i) {
    return operand_value(n, i)->kind != ABSENT;
}
static inline gy_shape operand_shape(const node *n, int64_t i) {
    return operand_value(n, i)->shape;
}
static inline int64_t operand_rank(const node *n, int64_t i) {
    return operand_value(n, i)->shape.rank;
}
static inline gy_dtype operand_dtype(const node *n, int64_t i) {
    return dtype_of(operand_value(n, i));
}

/* Its handle, which is None if it is absent. */
gy_value operand(const node *n, int64_t i);

/* The same for a tensor of one element, as a scalar. */
gy_value scalar_operand(const node *n, int64_t i);
gy_value scalar_of(const node *n, value *v);

/* Fails unless the operand has from `least` to `most` axes. */
bool check_rank(const node *n, int64_t i, int64_t least, int64_t most);

/* Whether the first operand comes straight from that op. If so, `maker` becomes its node. */
bool comes_from(const node *n, const char *name, node *maker);

/* Whether the model has a name for the output. */
bool is_wanted(const node *n, int64_t i);

/* The value with its elements, if they can be had: in an eager trace they always can. */
value with_data(const node *n, value *v);

/* ---- Attributes. Each gives `usual` if the node does not have it. */

const attribute *find_attribute(const node *n, const char *name);
int64_t int_attribute(const node *n, const char *name, int64_t usual);
double float_attribute(const node *n, const char *name, double usual);
const char *text_attribute(const node *n, const char *name, const char *usual);

/* A text of the file, with an end. */
const char *text_from_bytes(const node *n, ProtobufCBinaryData bytes);

/* The position of its text among words with blanks between them. The first is the usual one. */
int choice_attribute(const node *n, const char *name, const char *words);

/* An element type that Gyre has. */
onnx_type type_attribute(const node *n, const char *name, onnx_type usual);

/* NULL after failing, as it does unless the graph has that many inputs. */
const graph *graph_attribute(const node *n, const char *name, int64_t input_count);

/* ---- Lists of integers. Many were attributes in early opsets, and are operands in later ones. */

enum { NO_OPERAND = INT32_MAX };

typedef struct integer_list {
    bool is_given;
    int64_t count;
    value value;
} integer_list;

typedef struct integer {
    bool is_known;
    int64_t number;  /* if it is known; or a token if it is sure to be a size; or else 0 */
    gy_value traced; /* i64 */
} integer;

/* The attribute of that name, or else operand i. */
integer_list list_of(const node *n, const char *name, int64_t i);

/* The same, but its elements must be known while tracing. */
integer_list known_list(const node *n, const char *name, int64_t i);

/* Past the end, these give `usual`. */
integer list_at(const node *n, integer_list *list, int64_t position, int64_t usual);
int64_t known_at(const integer_list *list, int64_t position, int64_t usual);

/* Fails if the list is given, and has another length. */
bool check_length(const node *n, const integer_list *list, const char *name, int64_t count);

/* ---- Axes and sizes. A size is a number or a token. */

/* Counted from the front. */
int64_t axis_among(const node *n, int64_t axis, int64_t rank);

/* The attribute "axis", for the first operand. */
int64_t axis_attribute(const node *n, int64_t usual);

/* Distinct axes, in the list's order; or all of them, if it is not given. */
gy_axes axes_among(const node *n, const integer_list *list, int64_t rank);

/* Those from `first` up to `end`, to be kept. */
gy_axes axes_between(int64_t first, int64_t end);

/* Those of a Reduce op. */
gy_axes reduced_axes(const node *n);

static inline int64_t size_from(gy_value count) { return gy_dim_from(count, GY_ANY); }
int64_t size_of_integer(const node *n, integer i);

/* A shape whose sizes are those of the list. */
gy_shape shape_from_list(const node *n, integer_list list);

/* The product of the sizes from `first` up to `end`. */
int64_t size_product(const node *n, gy_shape shape, int64_t first, int64_t end);

/* Fails now if both are known, and else at run time. */
void check_same_size(const node *n, int64_t a, int64_t b, const char *message);

void append_size(const node *n, gy_shape *shape, int64_t size);

/* ---- Shorthands */

static inline int64_t least_of(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most_of(int64_t a, int64_t b) { return a > b ? a : b; }

/* Literals in the trace of x. */
static inline gy_value real_beside(gy_value x, double c) { return gy_scalar(gy_trace_of(x), c); }
static inline gy_value int_beside(gy_value x, int64_t c) { return gy_int(gy_trace_of(x), c); }

static inline gy_value plus(gy_value x, int64_t c) { return gy_add(x, int_beside(x, c)); }
static inline gy_value times(gy_value x, double c) {
    return c == 1 ? x : gy_mul(x, real_beside(x, c));
}
static inline gy_value at_least(gy_value x, int64_t c) { return gy_maximum(x, int_beside(x, c)); }
static inline gy_value is_negative(gy_value x) { return gy_less(x, int_beside(x, 0)); }

/* The last step of a p-norm. At 0 its gradient is 0, as in PyTorch, and not infinite. */
gy_value root_of_sum(gy_value sum, int64_t p);

/* The size of an axis, as an integer. */
static inline gy_value length_along(gy_value x, int64_t axis) {
    return gy_dim_value(gy_trace_of(x), gy_dim(x, axis));
}

/* The positions 0, 1, ... as i64, along an axis that has `after` others behind it. */
gy_value positions_before(gy_trace *t, int64_t count, int64_t after);

/* A vector with an entry for each channel of an [N, C, ...] of that rank, ready to broadcast. */
gy_value along_channels(gy_value vector, int64_t rank);

#endif
