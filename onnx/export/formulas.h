/* ONNX's own ops as C functions, and the few idioms that many translations share. These have ONNX's
   meanings, not Gyre's: they broadcast, and a slice is clamped. A size or a position is an i64
   scalar, and arithmetic on constant ones gives a constant. */
#ifndef GYRE_ONNX_EXPORT_FORMULAS_H
#define GYRE_ONNX_EXPORT_FORMULAS_H

#include "export/draft.h"

static inline bool ox_is_float(const ox_tensor *x) {
    return x->dtype == GY_F32 || x->dtype == GY_F64;
}

/* ---- Elementwise */

static inline ox_tensor *ox_unary(const char *op, ox_tensor *x) {
    return OX_NODE(op, x->dtype, NULL, x);
}

static inline ox_tensor *ox_binary(const char *op, ox_tensor *a, ox_tensor *b) {
    return OX_NODE(op, a->dtype, NULL, a, b);
}

ox_tensor *ox_add(ox_tensor *a, ox_tensor *b);
ox_tensor *ox_mul(ox_tensor *a, ox_tensor *b);

/* clang-format off */
static inline ox_tensor *ox_sub(ox_tensor *a, ox_tensor *b) { return ox_binary("Sub", a, b); }
static inline ox_tensor *ox_div(ox_tensor *a, ox_tensor *b) { return ox_binary("Div", a, b); }
static inline ox_tensor *ox_and(ox_tensor *a, ox_tensor *b) { return ox_binary("And", a, b); }
static inline ox_tensor *ox_or(ox_tensor *a, ox_tensor *b) { return ox_binary("Or", a, b); }
static inline ox_tensor *ox_not(ox_tensor *x) { return ox_unary("Not", x); }
static inline ox_tensor *ox_abs(ox_tensor *x) { return ox_unary("Abs", x); }
static inline ox_tensor *ox_log(ox_tensor *x) { return ox_unary("Log", x); }

static inline ox_tensor *ox_plus(ox_tensor *x, double n) { return ox_add(x, ox_like(x, n)); }
static inline ox_tensor *ox_times(ox_tensor *x, double n) { return ox_mul(x, ox_like(x, n)); }
static inline ox_tensor *ox_over(ox_tensor *x, double n) { return ox_div(x, ox_like(x, n)); }
/* clang-format on */

static inline ox_tensor *ox_equal(ox_tensor *a, ox_tensor *b) {
    return OX_NODE("Equal", GY_BOOL, NULL, a, b);
}

static inline ox_tensor *ox_less(ox_tensor *a, ox_tensor *b) {
    return OX_NODE("Less", GY_BOOL, NULL, a, b);
}

static inline ox_tensor *ox_is(ox_tensor *x, double n) { return ox_equal(x, ox_like(x, n)); }
static inline ox_tensor *ox_below(ox_tensor *x, double n) { return ox_less(x, ox_like(x, n)); }
static inline ox_tensor *ox_above(ox_tensor *x, double n) { return ox_less(ox_like(x, n), x); }
static inline ox_tensor *ox_is_nan(ox_tensor *x) { return OX_NODE("IsNaN", GY_BOOL, NULL, x); }

ox_tensor *ox_where(ox_tensor *condition, ox_tensor *a, ox_tensor *b);
ox_tensor *ox_cast(ox_tensor *x, gy_dtype dtype);

/* x, or an i32 if it is a u8 or a bool, for which runtimes lack many ops. */
ox_tensor *ox_widened(ox_tensor *x);

/* ---- Shapes */

/* The vector of those i64 scalars. */
ox_tensor *ox_vector(ox_draft *d, ox_tensor *const *entries, int64_t count);

#define OX_VECTOR(d, ...)                                                                          \
    ox_vector(d, (ox_tensor *[]){__VA_ARGS__}, GY_COUNT(ox_tensor *, __VA_ARGS__))

static inline ox_tensor *ox_shape(ox_tensor *x) { return OX_NODE("Shape", GY_I64, NULL, x); }
static inline ox_tensor *ox_count(ox_tensor *x) { return OX_NODE("Size", GY_I64, NULL, x); }

ox_tensor *ox_reshape(ox_tensor *x, ox_tensor *shape);
ox_tensor *ox_flatten(ox_tensor *x);
ox_tensor *ox_unsqueeze(ox_tensor *x, int64_t axis);
ox_tensor *ox_transpose(ox_tensor *x, gy_shape order);
ox_tensor *ox_expand(ox_tensor *x, ox_tensor *shape);

/* Vectors of that length. */
ox_tensor *ox_filled(ox_tensor *scalar, ox_tensor *count);
ox_tensor *ox_iota(ox_tensor *count);

/* ---- Along an axis */

/* `start` and `end` may be NULL, for the axis's own. */
ox_tensor *ox_slice(ox_tensor *x, int64_t axis, ox_tensor *start, ox_tensor *end);
ox_tensor *ox_reverse(ox_tensor *x, int64_t axis);
ox_tensor *ox_gather(ox_tensor *x, int64_t axis, ox_tensor *indices);

/* The indices have the result's shape. */
ox_tensor *ox_gather_elements(ox_tensor *x, int64_t axis, ox_tensor *indices);

#define OX_CONCAT(axis, first, ...)                                                                \
    ox_concat(axis, (ox_tensor *[]){first, __VA_ARGS__}, 1 + GY_COUNT(ox_tensor *, __VA_ARGS__))

ox_tensor *ox_concat(int64_t axis, ox_tensor **parts, int64_t count);

/* Reduces `span` axes from `axis` on, and keeps them. */
ox_tensor *ox_reduce(const char *op, ox_tensor *x, int64_t axis, int64_t span);

/* The sum of all elements, as a scalar. */
ox_tensor *ox_total(ox_tensor *x);

/* The first position of the largest entry. It keeps the axis. */
ox_tensor *ox_argmax(ox_tensor *x, int64_t axis);

/* ---- Checks */

/* Fails a run in which any element of the bool tensor `fault` is true. Runtimes show the message as
   the name of the node that failed. It must outlive the draft. */
void ox_forbid(ox_tensor *fault, const char *message);

/* Counts the checks that `checked` stands for, which may be NULL, among the current graph's. */
void ox_note_checks(ox_tensor *checked);

#endif
