/* The primitives, and the builders that hold their type rules. A builder refuses wrong operands
   through `ir_fail`, and where only the run can tell, emits a node that checks. */
#ifndef GYRE_OPS_OPS_H
#define GYRE_OPS_OPS_H

#include "gyre/context.h"
#include "ir/control.h"
#include "ops/ports.h"

/* ---- Rules that many rows share (rules.c) */

/* Each axis of each operand is the same axis of the result. */
axis_use keeps_axes(const ir_node *node, int operand, int axis);

/* The same but for attrs.axis, or for attrs.span axes from there on. */
axis_use moves_own_axis(const ir_node *node, int operand, int axis);
axis_use mixes_own_axis(const ir_node *node, int operand, int axis);
axis_use folds_own_axes(const ir_node *node, int operand, int axis);

/* Operand i for `op_batch`, with the new axis whether or not it had it. */
ir_value *batched_operand(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in,
                          int i);

/* These give every operand the new axis. The second also moves attrs.axis behind it. */
ir_value *batch_map(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in);
ir_value *batch_along_axis(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in);

#define FOLDS .kind = KIND_FOLD, .axis = folds_own_axes, .batch = batch_along_axis

/* ---- Elementwise (elementwise.c, cast.c, squares.c, fused.c, log_gamma.c) */

/* Those that are public as they are. Each has a row, op_NAME, and gets a function, gy_NAME. */
/* clang-format off */
#define EACH_PLAIN_OP(UNARY, BINARY)                                                               \
    UNARY(abs) UNARY(floor) UNARY(round) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log)            \
    UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(sigmoid) UNARY(erf)                       \
    BINARY(maximum) BINARY(minimum) BINARY(atan2) BINARY(equal) BINARY(less) BINARY(less_equal)
/* clang-format on */

#define DECLARE_ROW(name) extern const op_def op_##name;
EACH_PLAIN_OP(DECLARE_ROW, DECLARE_ROW)
#undef DECLARE_ROW

extern const op_def op_add, op_sub, op_mul, op_div, op_floor_div, op_mod, op_neg, op_pow,
    op_whole_pow, op_where;

/* a - b, where b is the largest of a's row. A peak of infinity is at no distance from itself. */
extern const op_def op_sub_peak;

/* a + b^2 and the square root of a, for a sum of squares `a`. Neither has a gradient. */
extern const op_def op_add_square, op_root_of_squares;

extern const op_def op_lgamma;

/* Derivative number b of the digamma function at a. It has no gradient by b. */
extern const op_def op_polygamma;

/* a b + c, a b - c and c - a b, each rounded once. Only a pass makes them. */
extern const op_def op_fma, op_fms, op_fnma;

extern const op_def op_casts[DTYPE_COUNT]; /* by the result's type */

/* These broadcast their operands. On bools, minimum is "and" and maximum is "or". */
ir_value *ir_unary(ir_graph *g, const op_def *op, ir_value *x);
ir_value *ir_binary(ir_graph *g, const op_def *op, ir_value *a, ir_value *b);
ir_value *ir_where(ir_graph *g, ir_value *condition, ir_value *a, ir_value *b);
ir_value *ir_cast(ir_graph *g, ir_value *x, gy_dtype dtype);

/* A scalar of x's type. */
static inline ir_value *ir_like(ir_graph *g, const ir_value *x, double number) {
    return ir_number(g, x->type.dtype, number);
}

#define BINARY_BUILDER(name, op)                                                                   \
    static inline ir_value *ir_##name(ir_graph *g, ir_value *a, ir_value *b) {                     \
        return ir_binary(g, &(op), a, b);                                                          \
    }
BINARY_BUILDER(add, op_add)
BINARY_BUILDER(sub, op_sub)
BINARY_BUILDER(mul, op_mul)
BINARY_BUILDER(div, op_div)
BINARY_BUILDER(floor_div, op_floor_div)
BINARY_BUILDER(mod, op_mod)
BINARY_BUILDER(maximum, op_maximum)
BINARY_BUILDER(minimum, op_minimum)
BINARY_BUILDER(equal, op_equal)
BINARY_BUILDER(less, op_less)
BINARY_BUILDER(less_equal, op_less_equal)
#undef BINARY_BUILDER

static inline ir_value *ir_neg(ir_graph *g, ir_value *x) { return ir_unary(g, &op_neg, x); }
static inline ir_value *ir_not(ir_graph *g, ir_value *x) {
    return ir_equal(g, x, ir_like(g, x, 0));
}
ir_value *ir_sign(ir_graph *g, ir_value *x);
ir_value *ir_is_finite(ir_graph *g, ir_value *x);

/* ---- Sizes (size.c) */

/* The first two saturate. The last refuses what is negative or above attrs.n. */
extern const op_def op_size_add, op_size_mul, op_as_size;

ir_dim dim_add(ir_graph *g, ir_dim a, ir_dim b);
ir_dim dim_mul(ir_graph *g, ir_dim a, ir_dim b);
ir_dim dim_product(ir_graph *g, const ir_type *type, int from, int to);

/* An i64 scalar as a size of at most `bound`. */
ir_dim dim_from(ir_graph *g, ir_value *n, int64_t bound);

/* The one to keep of two sizes that must be equal: a constant, else the outer or older. */
ir_dim dim_preferred(ir_dim a, ir_dim b);

/* Whether the types are known to have as many elements. */
bool same_count(const ir_type *a, const ir_type *b);

/* Whether `whole` is known to be a multiple of `part`. */
bool dim_divides(ir_dim part, ir_dim whole);

/* The size that gives `part` as many elements as `whole`. */
ir_dim dim_quotient(ir_graph *g, const ir_type *whole, const ir_type *part);

/* ---- Views (view.c) */

extern const op_def op_reshape, op_refine, op_broadcast, op_transpose, op_reverse, op_slice;

/* Its operand, to be shared among cores in attrs.order[i] pieces along each axis i. */
extern const op_def op_partition;

/* These three take only the shape from `type`. Refining checks that x has that shape. */
ir_value *ir_reshape(ir_graph *g, ir_value *x, ir_type type);
ir_value *ir_refine(ir_graph *g, ir_value *x, ir_type type);
ir_value *ir_broadcast(ir_graph *g, ir_value *x, ir_type type);

/* Makes `shape` what it and `other` broadcast to; false if they do not. */
bool broadcast_shapes(ir_type *shape, const ir_type *other);

ir_value *ir_expand(ir_graph *g, ir_value *x, int axis);
ir_value *ir_squeeze(ir_graph *g, ir_value *x, int axis);
ir_value *ir_transpose(ir_graph *g, ir_value *x, const uint8_t *order);
ir_value *ir_move_axis(ir_graph *g, ir_value *x, int from, int to);
ir_value *ir_reverse(ir_graph *g, ir_value *x, int axis);
ir_value *ir_slice(ir_graph *g, ir_value *x, int axis, ir_value *start, ir_dim count);
ir_value *ir_part(ir_graph *g, ir_value *x, int axis, ir_value *start,
                  ir_dim count);                                  /* unchecked */
ir_value *ir_entry_at(ir_graph *g, ir_value *x, ir_value *index); /* x[index] */

/* The `check` and `is_safe` of slicing `part` from operand 0, with operand 1 as the start. */
bool check_range(const op_call *c, const gy_shape *part);
bool range_is_safe(const ir_node *node, const ir_type *part);

/* Of a tensor or a list. */
ir_value *ir_zeros(ir_graph *g, ir_type type);

/* The tensor that x is a broadcast of, or x. */
ir_value *ir_unbroadcast(ir_value *x);

/* Whether every element is known to be that number. */
bool ir_is_filled(ir_value *x, double number);

/* ---- Joining and indexing (index.c) */

extern const op_def op_concat, op_update_slice, op_gather, op_scatter_add, op_iota;

/* Like `op_scatter_add`, but it replaces. It skips a negative position, and checks no other. */
extern const op_def op_put;

ir_value *ir_concat(ir_graph *g, ir_value *const *parts, int count, int axis);
ir_value *ir_update_slice(ir_graph *g, ir_value *x, int axis, ir_value *start, ir_value *update,
                          bool add);

/* The first `batch` axes of the i64 indices are those of x, and `batch` is at most `axis`. */
ir_value *ir_gather(ir_graph *g, ir_value *x, int axis, int batch, ir_value *indices);
ir_value *ir_scatter_add(ir_graph *g, ir_value *x, int axis, int batch, ir_value *indices,
                         ir_value *updates);

/* How many more axes the entries of a gather or a scatter have than its table. */
static inline int axes_gained(const ir_node *node) {
    return node->operands[1]->type.rank - node->attrs.span - 1;
}

/* The same as a gather, for positions that are known to be in range. */
ir_value *ir_take(ir_graph *g, ir_value *x, int axis, ir_value *positions);

/* The same i64 positions, which fail as a gather's would. So many of their axes count trips. */
ir_value *ir_checked_positions(ir_graph *g, ir_value *positions, ir_dim size, int64_t trip_axes);

/* The i64 vector 0, 1, ... */
ir_value *ir_iota(ir_graph *g, ir_dim count);

/* ---- Ragged batches (packed_rows.c) */

#if EXPORTABLE
typedef enum packed_table {
    PACKED_ORDER,  /* the batch's rows, group by group */
    PACKED_STARTS, /* the first packed row of each trip of each group, and then their count */
    PACKED_TRIPS,  /* the trip of each packed row, */
    PACKED_ROWS,   /* and its row in the batch */
} packed_table;
#endif

extern const op_def op_packed_table;

ir_value *ir_packed_table(ir_graph *g, packed_table which, ir_dim size, ir_value *lengths,
                          ir_value *trips, ir_value *groups);

/* ---- Along axes (reduce.c, order.c) */

extern const op_def op_argmax, op_argsort;

extern const op_def op_sum, op_reduce_max, op_reduce_min, op_cumsum;

/* Reduces the axes whose bits are set in `axes`, and keeps them. */
ir_value *ir_reduce(ir_graph *g, const op_def *op, ir_value *x, unsigned axes);
ir_value *ir_reduce_all(ir_graph *g, const op_def *op, ir_value *x);
ir_value *ir_cumsum(ir_graph *g, ir_value *x, int axis);

/* y[0] = b[0] and y[i] = a[i] y[i - 1] + b[i] along the axis, for floats or i64s of one shape. */
ir_value *ir_recurrence(ir_graph *g, ir_value *a, ir_value *b, int axis);

ir_value *ir_argmax(ir_graph *g, ir_value *x, int axis); /* keeps the axis */
ir_value *ir_argsort(ir_graph *g, ir_value *x, int axis, bool descending);

/* The same, for a reader of only the first `few` positions. The others are merely in range. */
ir_value *ir_argsort_start(ir_graph *g, ir_value *x, int axis, bool descending, int64_t few);

#if EXPORTABLE
/* The operand as [outer][n][inner] around the node's axes. */
typedef struct fold_box {
    int64_t outer, n, inner;
} fold_box;
#endif

fold_box lanes_of(const op_call *c);

/* ---- Draws that have parameters (distributions.c)

   Each turns uniform f64 draws into others, element by element, and refuses parameters that are out
   of range. All operands have one shape, and are f64 but for the i64 bounds of integers. */

ir_value *ir_draw_integers(ir_graph *g, ir_value *u, ir_value *v, ir_value *low, ir_value *high);
ir_value *ir_draw_truncated_normal(ir_graph *g, ir_value *u, ir_value *low, ir_value *high);
ir_value *ir_draw_gamma(ir_graph *g, ir_value *u, ir_value *concentration);
ir_value *ir_draw_poisson(ir_graph *g, ir_value *u, ir_value *rate); /* i64 */

/* ---- Products (matmul.c) */

/* Both operands have the same leading axes. Only passes add a third operand, which is added to the
   product, and only they make `op_pack`, whose result is good for nothing but a right operand. */
extern const op_def op_matmul, op_pack;

/* Of tensors with two axes or more, whose leading axes broadcast. */
ir_value *ir_matmul(ir_graph *g, ir_value *a, ir_value *b);
ir_value *ir_swap_last(ir_graph *g, ir_value *x);

/* ---- Lists (list_ops.c) */

extern const op_def op_list_set, op_list_get, op_list_size, op_list_sum, op_list_select;

/* With `uniform`, x must have the shape of the elements that are there. */
ir_value *ir_list_set(ir_graph *g, ir_value *l, ir_value *index, ir_value *x, bool uniform);
ir_value *ir_list_clear(ir_graph *g, ir_value *l, ir_value *index);

/* Sets a slot, or clears it if x is NULL, with a promise for `gy_run_reserve`: the innermost
   `loops` loops keep only the newest version of the list, and at most `most` of these writes are in
   it. */
ir_value *ir_list_overwrite(ir_graph *g, ir_value *l, ir_value *index, ir_value *x, int64_t most,
                            int loops);

/* Zeros for an unwritten slot; an error for an element of another shape. */
ir_value *ir_list_get(ir_graph *g, ir_value *l, ir_value *index, ir_type type);

/* A size of that element, or if it is unwritten of the first that is, or else 0. */
ir_dim ir_list_size(ir_graph *g, ir_value *l, ir_value *index, int axis);
ir_value *ir_list_has_tensor(ir_graph *g, ir_value *l);

/* Elements 0 to count - 1 joined along their first axis; `type` gives their other sizes. */
ir_value *ir_list_concat(ir_graph *g, ir_value *l, ir_dim count, ir_type type);

/* `where`, slot by slot. The first `leading` axes of the bools are those of each tensor, and the
   rest are its last ones. */
ir_value *ir_list_select(ir_graph *g, ir_value *chosen, int leading, ir_value *a, ir_value *b);

/* a + b, for tensors or lists. */
ir_value *ir_accumulate(ir_graph *g, ir_value *a, ir_value *b);

/* ---- The world outside the graph (state.c) */

/* An entry marks where a value comes into a body or a branch. */
extern const op_def op_identity, op_entry, op_stop_gradient, op_custom_gradient;
extern const op_def op_random, op_check, op_input, op_source, op_load, op_commit, op_host_call,
    op_output;
extern const op_def op_result; /* offers its operands as the step's result: see ports.h */

ir_value *ir_alias(ir_graph *g, const op_def *op, ir_value *x);

/* A value whose gradient goes to `anchor` instead, as that of a variable's present value does. */
ir_value *ir_read(ir_graph *g, ir_value *value, ir_value *anchor);

/* x, with a promise that nothing depends on the entries along the axis for which the bool vector
   `active` is false. If the axis is longer than the vector, each bool stands for as many entries.
 */
extern const op_def op_padded;
ir_value *ir_padded(ir_graph *g, ir_value *x, ir_value *active, int axis);

/* Floats in [0, 1) that depend on the context's seed and replica, the stream and the i64 `draw`. */
ir_value *ir_random(ir_graph *g, ir_type type, const gy_context *context, int stream,
                    ir_value *draw);

/* The same for a tensor of draws, whose axes are the result's first. Only the pass `vmap` makes it.
 */
extern const op_def op_random_rows;

/* Fails the run unless all of `condition` is true. The message must outlive the graph. */
void ir_check(ir_graph *g, ir_value *condition, gy_status status, const char *message);

/* Fails it unless every element of each float tensor is finite. The payload names their variables.
 */
extern const op_def op_check_gradients;

/* Has its operand computed although nothing reads it, for the sake of that op's check. */
extern const op_def op_demand;

/* Fails it unless 0 <= index < size. */
void ir_check_index(ir_graph *g, ir_value *index, ir_value *size, const char *subject);

/* The variable that x is a load of, perhaps reshaped or transposed; or NULL. */
struct gy_var *variable_behind(const ir_value *x);
bool is_constant_behind(const ir_value *x);

/* The payloads. That of `op_load` is its variable. */

/* The operands of `op_custom_gradient` are the results' values and then `input_count` inputs. */
typedef struct custom_rule {
    /* Fills in `dx`, with NULL for zero. */
    void (*backward)(const struct custom_rule *rule, ir_value **x, ir_value **y, ir_value **dy,
                     ir_value **dx);
    void (*dispose)(const struct custom_rule *rule);
    int input_count;
} custom_rule;

/* ---- Counted loops that build the same in eager graphs (counted_loop.c) */

/* Replaces `state` with its next value, of the same type. */
typedef ir_value *(*repeat_fn)(ir_graph *g, ir_value *index, ir_value *state, void *user);

ir_value *ir_repeat(ir_graph *g, ir_dim count, ir_value *state, repeat_fn body, void *user);

/* Stacks what `body` gives for each index, which is of that type. Its `state` is NULL. */
ir_value *ir_tabulate(ir_graph *g, ir_dim count, ir_type type, repeat_fn body, void *user);

/* In an eager graph: joins what `body` gives along its first axis, or is empty like `type`. */
ir_value *ir_join_eagerly(ir_graph *g, int64_t count, ir_type type, repeat_fn body, void *user);

#endif
