/* Computes a nest a piece at a time, where a piece is a vector's worth of one row. Pieces wait
   until there are enough to go through the ops as a bundle. */
#ifndef GYRE_CPU_EMITTER_PIECES_H
#define GYRE_CPU_EMITTER_PIECES_H

#include "backend/cpu/emitter/translate.h"

typedef struct sweep_axis {
    extent size;
    ref strides[NEST_MOST_ACCESSES]; /* in bytes */
} sweep_axis;

/* How a nest's folds come by their terms. The order is that of kernels/simd/reductions.c. */
typedef enum fold_way {
    FOLD_NONE,
    FOLD_DOWN,    /* each lane has a result, and each piece goes down the fold's axis in order */
    FOLD_LANES,   /* a short row is folded lane by lane */
    FOLD_VECTORS, /* a longer one by groups of vectors, and then across the lanes */
} fold_way;

typedef struct sweep {
    translator *t;
    const nest *n;
    int size, lanes; /* of the widest vector; with a size of 0, each piece is a scalar */
    int together;    /* the pieces in a bundle */
    int rank;        /* of the axes that are walked. Vectors run along the last: it is the row */
    sweep_axis axes[GY_MAX_RANK], down;
    fold_way folds;
    int axis; /* that is being walked */

    int count;
    struct piece {
        int lanes, count; /* the lanes beyond `count` repeat the last element */
        int64_t column;   /* it matters only to a fold along the row */
        walk places;
    } pieces[MOST_IN_BUNDLE];
    bundle values[NEST_MOST_TERMS];

    /* Of each fold along the row, by its number among the stores. 0 stands for nothing so far. */
    ref totals[NEST_MOST_ACCESSES], group[FOLD_GROUP][NEST_MOST_ACCESSES];
} sweep;

static inline const sweep_axis *row_of(const sweep *s) { return &s->axes[s->rank - 1]; }

/* Whether it has an op like exp, beside which loads and stores hardly count. */
static inline bool is_costly(const nest *n) { return n->cost - nest_op_count(n) >= COSTLY - 1; }

static inline int64_t nodes_per_piece(const nest *n) {
    enum { NODES_PER_COST = 3 };
    return nest_access_count(n) + nest_op_count(n) + NODES_PER_COST * (n->cost - nest_op_count(n));
}

/* ---- vectorize.c */

/* Chooses the vectors and their axis. False if the VM's kernels would be faster. */
bool sweep_init(sweep *s, translator *t, const nest *n, const walk *places);

/* ---- pieces.c */

walk sweep_advance(const sweep *s, const walk *from, int64_t elements); /* along a row */

void sweep_add(sweep *s, const walk *places, int count, int64_t column);

/* Computes and stores the pieces that wait. It is also a stepper's `pause`. */
void sweep_flush(void *user);

/* Computes them, and makes the stores and scatters. There is then a bundle for each term. */
void sweep_pieces(sweep *s);

static inline const bundle *sweep_result(const sweep *s, int store) {
    return &s->values[s->n->count - s->n->store_count + store];
}

/* ---- folds.c */

ref fold_identity(const sweep *s, const term *fold, int lanes);

/* In place of `sweep_pieces`, for the ways of folding. */
void fold_down(sweep *s);
void fold_along(sweep *s);

#endif
