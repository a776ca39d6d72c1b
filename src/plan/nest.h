/* A nest is a box of indices with a straight-line body. Every map, copy, reduction, gather and
   scatter is one, and fusing them only makes the body longer. */
#ifndef GYRE_PLAN_NEST_H
#define GYRE_PLAN_NEST_H

#include "ir/op.h"

/* Elements from the address in slot `base` plus `offset` bytes on. The strides are slots
   too, and count elements. */
typedef struct strided {
    int base;
    int64_t offset;
    int strides[GY_MAX_RANK];
} strided;

typedef enum term_kind {
    TERM_POSITION, /* loads an i64, which serves only to shift other accesses */
    TERM_LOAD,
    TERM_APPLY,
    TERM_STORE,
    TERM_FOLD,    /* combines the values along the nest's fold axis by `op`, and stores that */
    TERM_SCATTER, /* combines each value with what is there, in the order of the indices */
} term_kind;

typedef struct term {
    term_kind kind;
    gy_dtype dtype; /* of what it gives or stores */
    const op_def *op;
    int in[3], in_count; /* earlier terms */
    strided at;          /* of all but an op */

    /* Unless this slot is 0, the access lies that many elements further on for each unit of
       the position that term number `shift` loads. The positions have been checked. */
    int shift_stride, shift;
} term;

/* Each op counts as an access while a nest is formed, since its result may have to be stored. */
enum { NEST_MOST_ACCESSES = 48, NEST_MOST_OPS = NEST_MOST_ACCESSES };
enum { NEST_MOST_TERMS = NEST_MOST_OPS + NEST_MOST_ACCESSES };

/* The longest folds that can be part of any nest: along its last axis, and along another. */
enum { NEST_LONGEST_ROW = 1024, NEST_LONGEST_GPU_ROW = 1 << 16, NEST_LONGEST_COLUMN = 128 };

/* The positions and loads come first, then the ops, and then the terms that write, with the folds
   last. A store may replace the very elements that a load reads at the same index, but nothing that
   is written overlaps another access in any other way. So the indices may run in any order.

   There are at least two axes, after merging those that every access allows. A fold of an open or
   great length is a nest by itself: a dense load and a dense fold, on three axes. */
typedef struct nest {
    int rank, dims[GY_MAX_RANK];
    int fold_axis; /* or -1 */
    bool is_long_fold;
    int count, load_count, store_count;
    int cost; /* of an index, where an addition is 1 */
    term *terms;
} nest;

static inline const term *nest_stores(const nest *n) {
    return n->terms + n->count - n->store_count;
}

static inline int nest_op_count(const nest *n) { return n->count - n->load_count - n->store_count; }

static inline bool nest_is_copy(const nest *n) {
    return n->count == 2 && n->terms[1].kind == TERM_STORE;
}

static inline bool nest_has(const nest *n, term_kind kind) {
    for (int i = 0; i < n->count; i++)
        if (n->terms[i].kind == kind) return true;
    return false;
}

/* The terms that read and then those that write, counted together. */
static inline int nest_access_count(const nest *n) { return n->load_count + n->store_count; }

static inline const term *nest_access(const nest *n, int i) {
    return i < n->load_count ? &n->terms[i] : nest_stores(n) + (i - n->load_count);
}

/* An elementwise op, with the types of its last operand and of its result. */
typedef struct typed_op {
    const op_def *op;
    gy_dtype from, to;
    int in_count;
} typed_op;

/* Of an op, or of the one that a fold or a scatter combines by. */
static inline typed_op typed_op_of(const nest *n, const term *t) {
    return (typed_op){t->op, n->terms[t->in[t->in_count - 1]].dtype, t->dtype,
                      t->kind == TERM_APPLY ? t->in_count : 2};
}

/* Only a select has an operand of another type than its last. */
static inline gy_dtype operand_type(typed_op op, int operand) {
    return op.op->flags & OP_SELECT && operand == 0 ? GY_BOOL : op.from;
}

#endif
