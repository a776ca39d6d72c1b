/* The types of values. A rank is always known while tracing. A size is either a constant or an i64
   scalar that is computed at run time.

   Such a scalar is optimised like any other value. A node checks that two run-time sizes agree
   where they must, and a broadcast is always a node of its own. */
#ifndef GYRE_IR_TYPE_H
#define GYRE_IR_TYPE_H

#include "base/memory.h"
#include "base/types.h"

enum { DTYPE_COUNT = GY_BOOL + 1 };

typedef struct ir_value ir_value;

/* A size. If `of` is set, the size is that scalar, which is never a constant; otherwise it is `n`.
   Two sizes are known to be equal only if `dim_same` holds. */
typedef struct ir_dim {
    ir_value *of;
    int64_t n;
} ir_dim;

/* A tensor or, with a depth, a list (of lists...) of tensors. A list has rank 0: its elements keep
   their own shapes. */
typedef struct ir_type {
    gy_dtype dtype;
    int rank, depth;
    ir_dim dims[GY_MAX_RANK];
} ir_type;

static inline ir_dim dim_fixed(int64_t n) { return (ir_dim){NULL, n}; }
static inline bool dim_same(ir_dim a, ir_dim b) { return a.of == b.of && a.n == b.n; }
static inline bool dim_is(ir_dim d, int64_t n) { return !d.of && d.n == n; }

/* Whether the two are known to differ. */
static inline bool dims_conflict(ir_dim a, ir_dim b) { return !a.of && !b.of && a.n != b.n; }

static inline ir_type type_scalar(gy_dtype dtype) { return (ir_type){.dtype = dtype}; }
static inline bool type_is_scalar(const ir_type *t) { return !t->rank && !t->depth; }

ir_type type_from_shape(gy_dtype dtype, gy_shape shape);
ir_type type_list_of(const ir_type *element);

/* `t` with one axis changed, added or dropped. Adding needs room for it. */
ir_type type_with(ir_type t, int axis, ir_dim dim);
ir_type type_insert(ir_type t, int axis, ir_dim dim);
ir_type type_remove(ir_type t, int axis);

bool type_same_shape(const ir_type *a, const ir_type *b);
bool type_same(const ir_type *a, const ir_type *b);

/* Whether the ranks, or two fixed sizes, differ. */
bool types_conflict(const ir_type *a, const ir_type *b);

bool type_is_static(const ir_type *t);

/* Run-time sizes come out as GY_ANY. */
gy_shape type_shape(const ir_type *t);

/* The number of elements and of bytes of a type without run-time sizes. Both saturate instead of
   overflowing. A list takes the bytes of one pointer. */
int64_t type_count(const ir_type *t);
int64_t type_bytes(const ir_type *t);

/* For messages: "f32[3,?]" and "[3,?]". The text lasts to the end of the full expression. */
typedef struct type_text {
    char text[24 * GY_MAX_RANK];
} type_text;

type_text type_name(const ir_type *t);
type_text shape_name(gy_shape shape);

#endif
