/* Every op has one row, an `op_def`, which holds all that the library knows of it: how to compute
   it, its gradient, and how its operands reach its result. The rows themselves are in src/ops,
   beside their builders. */
#ifndef GYRE_IR_OP_H
#define GYRE_IR_OP_H

#include "ir/ir.h"

/* One evaluation. Tensors are dense, and the result's shape and memory are settled beforehand.
   The data of a list is a `list *`; a list result is a new reference. */
typedef struct op_call {
    const ir_node *node;
    const gy_tensor *in;
    gy_tensor out;
    list_pool *lists;
    error *error;
} op_call;

/* Where a view finds its elements in its operand's memory, counted in elements. */
typedef struct op_layout {
    int64_t offset, strides[GY_MAX_RANK];
} op_layout;

op_layout dense_layout(const gy_shape *shape);

/* What part of an operand's cotangent a rule has returned. The rest of it is zero. */
typedef struct op_piece {
    enum {
        PIECE_WHOLE,
        PIECE_ROWS,    /* gathered along axis 0; only these reach the user as they are */
        PIECE_ENTRIES, /* gathered along a later axis */
        PIECE_SLICE,
    } kind;
    int axis;
    ir_value *at; /* the vector of positions, or the slice's start */
    ir_value *value;
} op_piece;

/* One use of a gradient rule. The rule may be building in another region than its node's, so it
   reaches the node's values and sizes only through the functions below. */
typedef struct vjp {
    ir_graph *g;
    const ir_node *node;
    ir_value *dy;
    op_piece piece; /* The rule sets this if it returns only a piece. It leaves `value` alone. */
    ir_value *(*primal)(void *frame, ir_value *x);
    void *frame;
} vjp;

ir_value *vjp_in(vjp *v, int operand);
ir_value *vjp_out(vjp *v);
ir_type vjp_type(vjp *v, int operand);

/* The pattern in which an op reads its operands. */
typedef enum op_kind {
    KIND_OPAQUE,  /* none of those below */
    KIND_MAP,     /* elementwise, on operands that all have the result's shape */
    KIND_VIEW,    /* rearranges operand 0, which a plan does without copying */
    KIND_JOIN,    /* puts its operands end to end along attrs.axis */
    KIND_FOLD,    /* reduces attrs.span axes from attrs.axis on, and keeps them with size 1 */
    KIND_GATHER,  /* reads operand 0 at the positions in operand 1 */
    KIND_SCATTER, /* is operand 0, with operand 2 written or added at the positions in operand 1 */
    KIND_PRODUCT,
} op_kind;

enum {
    OP_ALIAS = 1,      /* result i is operand i; the gradient goes to operand attrs.n */
    OP_BILINEAR = 2,   /* is linear in each of two operands while the other is fixed, not in both */
    OP_IN_PLACE = 4,   /* `eval` finds a copy of operand 0 in its result, and changes it */
    OP_EFFECT = 8,     /* is never dropped, shared or moved */
    OP_PREDICATE = 16, /* an elementwise op that gives bools */
    OP_SELECT = 32, /* an elementwise op whose first operand is a bool, whatever the others are */
    OP_COUNTS = 64, /* each element depends on its place, counted from an optional second operand */
    OP_ARRIVES = 128, /* an effect whose results come from the host: open sizes, and then tensors */
    OP_LOOKS = 256,   /* an effect that changes nothing, and so may be dropped if it is not read */
    OP_REPEATS = 512, /* a view that shows each element any number of times */
    OP_PERMUTES = 1024, /* a view that only regroups or reorders the axes */
    OP_INDEXES = 2048,  /* its check is of the positions in operand 1, and tells of no other size */
};

/* How one axis of an operand reaches the result. */
typedef struct axis_use {
    enum axis_way {
        AXIS_MIXED,     /* in any way, and then `axis` means nothing */
        AXIS_KEPT,      /* entry i of the result's axis reads only entry i */
        AXIS_MOVED,     /* it reads only one entry, which is a start plus or minus i */
        AXIS_REGROUPED, /* it runs over the same elements in order, in entries of another length */
        AXIS_FOLDED,    /* all entries are combined, and `axis` means nothing */
    } way;
    int axis; /* of the result */
} axis_use;

/* Whether any share of the operand's axis makes the same share of the result's. */
static inline bool axis_passes(axis_use use) {
    return use.way == AXIS_KEPT || use.way == AXIS_REGROUPED;
}

/* Builds the node with one more, leading, axis; `type` is that of the new result. Each of `in` has
   the new axis too, or else is the same for all of its entries. */
typedef ir_value *(*op_batch)(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in);

/* out[i] = f(a[i], b[i], c[i]), where `out` may be an operand. */
typedef void (*op_map)(int64_t n, void *out, const void *a, const void *b, const void *c);

struct op_def {
    const char *name;
    unsigned flags;
    op_kind kind;
    int cost;        /* of one element of a map, where an addition is 1 */
    unsigned linear; /* a bit for each operand that the op is linear in, with the others fixed */

    /* Of a fold that may be done in pieces: the map that combines two results. */
    const op_def *combines;

    axis_use (*axis)(const ir_node *node, int operand, int axis); /* NULL if it mixes them all */
    op_batch batch;                                               /* may be NULL */

    /* An elementwise op has these, by the type of its last operand, instead of `eval`. All its
       operands have the result's shape. */
    op_map map[DTYPE_COUNT];
    const char *form[DTYPE_COUNT]; /* the same as C expressions in a, b and c */

    /* Builds the same from scalar ops, given the copies of at most three operands. NULL, as either
       the function or its result, leaves the node as it is. */
    ir_value *(*expand)(ir_graph *g, const ir_node *node, ir_value **in);

    /* Refuses operands that `eval` must not see. For a view, only scalars have data. */
    bool (*check)(const op_call *c);

    /* Whether the node's types prove that `check` passes. */
    bool (*is_safe)(const ir_node *node);

    /* The reference kernel. Only ops on lists fail here, for they allocate. */
    bool (*eval)(const op_call *c);

    /* Of a view: turns the layout of operand 0 into that of the result. False if no strides
       describe the result, which cannot happen to a dense operand. */
    bool (*rearrange)(const op_call *c, op_layout *l);

    /* The names of the `check` and `eval` functions, by which exported C calls them. OP_CHECK and
       OP_EVAL set them. */
    const char *check_name, *eval_name;

    /* The cotangent of a float operand; NULL stands for zero. */
    ir_value *(*vjp)(vjp *v, int operand);

    /* The names in a payload, one by one, for the printer; NULL past the last. */
    const char *(*label)(const void *payload, int i);

    /* Frees the payload of an eager node. */
    void (*dispose)(const void *payload);
};

/* For the row of an op whose check or kernel a plan may call. It must be EXPORTABLE. */
#define OP_CHECK(function) .check = (function), .check_name = #function
#define OP_EVAL(function) .eval = (function), .eval_name = #function

/* The ops that the IR itself makes. */
extern const op_def op_constant, op_loop, op_case, op_check_finite;

/* For `cost`. */
enum { CHEAP = 1, DIVISION = 3, COSTLY = 8 };

/* For `linear`. */
enum { FIRST = 1, SECOND = 2, THIRD = 4, EVERY_OPERAND = INT32_MAX };

static inline bool op_is_elementwise(const op_def *op) { return op->kind == KIND_MAP; }
static inline bool op_repeats(const op_def *op) { return op->flags & OP_REPEATS; }
static inline bool op_is_view(const op_def *op) { return op->kind == KIND_VIEW; }

/* Whether the result only shows elements that exist already. */
static inline bool op_is_free(const op_def *op) { return op_is_view(op) || op->flags & OP_ALIAS; }

static inline bool op_is_linear_in(const op_def *op, int operand) {
    return op->linear == EVERY_OPERAND || (operand < 3 && op->linear >> operand & 1);
}

static inline axis_use op_axis(const ir_node *node, int operand, int axis) {
    return node->op->axis ? node->op->axis(node, operand, axis) : (axis_use){AXIS_MIXED};
}

static inline op_map op_map_of(const ir_node *node) {
    return node->op->map[node->operands[node->operand_count - 1]->type.dtype];
}

/* Of a node with one result: the tensor that has an element for each piece of its work. */
static inline const ir_value *op_box(const ir_node *node) {
    op_kind kind = node->op->kind;
    return kind == KIND_FOLD      ? node->operands[0]
           : kind == KIND_SCATTER ? node->operands[2]
                                  : node->results;
}

bool op_can_fail(const ir_node *node);

/* Checks and evaluates any op that has a kernel. */
bool op_run(const op_call *c);

/* The product of the sizes from axis `from` up to `to`. */
int64_t shape_product(const gy_shape *shape, int64_t from, int64_t to);

#if EXPORTABLE
static inline int64_t tensor_count(const gy_tensor *x) {
    return shape_product(&x->shape, 0, x->shape.rank);
}

static inline int64_t tensor_bytes(const gy_tensor *x) {
    return size_mul(tensor_count(x), gy_dtype_size(x->dtype));
}

static inline int64_t tensor_int(const gy_tensor *x) { return *(const int64_t *)x->data; }
#endif

/* Element i of any tensor; and the reverse, for a number that the type can hold. */
double number_get(gy_dtype dtype, const void *data, int64_t i);
void number_set(gy_dtype dtype, void *data, int64_t i, double x);

#endif
