/* A nest is a box of indices with a straight-line body. Every map, copy and reduction is one. */
#ifndef GYRE_PLAN_NEST_H
#define GYRE_PLAN_NEST_H

#include "ir/op.h"

/* Elements from the address in register `base` plus `offset` bytes on. The strides are registers
   too, and count elements. */
typedef struct strided {
    int base;
    int64_t offset;
    int strides[GY_MAX_RANK];
} strided;

typedef struct term {
    enum { TERM_LOAD, TERM_APPLY, TERM_STORE } kind;
    gy_dtype dtype; /* of what it gives or stores */

    /* What is applied. A store that has one combines all that falls on an element with it, in the
       order that the reduction kernels fix. */
    const op_def *op;
    int in[3], in_count; /* earlier terms */
    strided at;          /* of a load or a store */
} term;

enum { NEST_MOST_OPS = 64, NEST_MOST_ACCESSES = 48 };
enum { NEST_MOST_TERMS = NEST_MOST_OPS + NEST_MOST_ACCESSES };

/* The loads come first and the stores last. A store may replace the very elements that a load
   reads at the same index, but overlaps it in no other way, so the indices may run in any order.

   A map has at least two axes, after merging those that every access allows. A fold has three, of
   which it reduces the middle one, and is a dense load and a dense store. */
typedef struct nest {
    int rank, dims[GY_MAX_RANK];
    int count, load_count, store_count;
    int cost; /* of an index, where an addition is 1 */
    term *terms;
    struct nest_code *code; /* how the CPU runs it */
} nest;

static inline const term *nest_stores(const nest *n) {
    return n->terms + n->count - n->store_count;
}

static inline int nest_op_count(const nest *n) { return n->count - n->load_count - n->store_count; }
static inline bool nest_is_fold(const nest *n) { return nest_stores(n)->op != NULL; }
static inline bool nest_is_copy(const nest *n) { return n->count == 2 && !nest_is_fold(n); }

/* The loads and then the stores, counted together. */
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

static inline typed_op typed_op_of(const nest *n, const term *t) {
    return (typed_op){t->op, n->terms[t->in[t->in_count - 1]].dtype, t->dtype, t->in_count};
}

/* Only a select has an operand of another type than its last. */
static inline gy_dtype operand_type(typed_op op, int operand) {
    return op.op->flags & OP_SELECT && operand == 0 ? GY_BOOL : op.from;
}

#endif
