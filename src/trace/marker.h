/* What the files that mark a replica's values have in common. */
#ifndef GYRE_TRACE_MARKER_H
#define GYRE_TRACE_MARKER_H

#include "trace/spread.h"
#include "trace/tracer.h"

/* The graph's observer. */
typedef struct marker {
    ir_graph *g;
    bool knows_batch;
    spread_company company;
    ir_dim rows;         /* of this replica's part of a batch */
    bool has_multiplied; /* some scalar has been multiplied by what may be that number */
    VEC(int64_t) counts; /* if that is fixed: the multiples of it that a mean might divide by */
} marker;

static inline bool has_rows(ir_mark m) {
    return m.spread == SPREAD_ROWS || m.spread == SPREAD_SHARES;
}

/* A value without rows has no axis to note, so its mark tells there whether it grows with the rows,
   as a sum over them does, and a ratio of two sums does not. */
enum { GROWS = 1 };

static inline bool grows(ir_mark m) { return !has_rows(m) && m.axis == GROWS; }

/* ---- spread.c */

/* A number that is known while tracing, or else NaN. */
double number_behind(const ir_value *x);

/* The same tensor, as a value of its own with that mark. */
gy_value remarked(gy_value tensor, ir_mark mark);

/* Returns y, which has only its shape from x, with the rows of x if the trace marks any. */
ir_value *mark_like(ir_graph *g, ir_value *y, ir_value *x);

/* ---- scaling.c and whole.c, only for a trace that is marking its values */

/* Notes how many terms a mean over some axes of this type would have, times `factor`. */
void note_counts(marker *m, const ir_type *type, int64_t factor);

/* The result of x times or divided by `by`, as a mean if that number stands for the rows. */
gy_value mark_scaling(gy_value result, gy_value x, gy_value by, bool divides);

/* x, or its value over the whole batch if it is a statistic of rows and `other` has rows. */
gy_value whole_beside(gy_value x, gy_value other);

#endif
