/* Computes a map a piece at a time, where a piece is a vector's worth of one row. Pieces wait until
   there are enough to go through the ops as a bundle. */
#ifndef GYRE_CPU_EMITTER_SWEEP_H
#define GYRE_CPU_EMITTER_SWEEP_H

#include "backend/cpu/emitter/translate.h"

typedef struct sweep {
    translator *t;
    const nest *n;
    int size, lanes;                              /* of the widest vector */
    int together;                                 /* the pieces in a bundle */
    int axis;                                     /* that is being walked */
    ref strides[GY_MAX_RANK][NEST_MOST_ACCESSES]; /* in bytes */
    int count;
    struct piece {
        int lanes, count; /* the lanes beyond `count` repeat the last element */
        walk places;
    } pieces[MOST_IN_BUNDLE];
    bundle values[NEST_MOST_TERMS];
} sweep;

/* The one size of all the nest's numbers, if it can run on vectors; else 0. With `may_call`, an op
   on floats needs no primitives for that. */
int lane_size(const nest *n, bool may_call);

/* Whether it has an op like exp, beside which loads and stores hardly count. */
bool is_costly(const nest *n);

/* Whether an access is the same all along a row. */
bool is_level(const translator *t, const nest *n, const term *access);

/* Whether every access, or every one to bools, is level or has adjacent elements along a row. */
bool lies_in_rows(const translator *t, const nest *n, bool only_bools);

/* With a `size` of 0, each piece is a scalar. The caller fills in the strides. */
void sweep_init(sweep *s, translator *t, const nest *n, int size);

walk sweep_advance(const sweep *s, const walk *from, int64_t elements); /* along a row */

void sweep_add(sweep *s, const walk *places, int count);

/* Computes and stores the pieces that wait. It is also a stepper's `pause`. */
void sweep_flush(void *user);

/* The two halves of that. There is a bundle of results for each store. */
void sweep_compute(sweep *s);
const bundle *sweep_results(const sweep *s);
void sweep_store(const sweep *s, const walk *places, const bundle *values, int piece, int count);

#endif
