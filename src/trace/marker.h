/* The state and the helpers that are shared by the files which mark a replica's values: marks.c,
   spread.c, counts.c, whole.c and peaks.c. Read spread.h first. */
#ifndef GYRE_TRACE_MARKER_H
#define GYRE_TRACE_MARKER_H

#include "ir/op.h"
#include "trace/scope.h"
#include "trace/spread.h"

/* The graph's observer while values are being marked. */
typedef struct marker {
    ir_graph *g;
    bool knows_batch;
    spread_company company;
    ir_dim rows;       /* the number of rows in this replica's part of a batch */
    int64_t terms;     /* how many terms the latest sum over those rows had, if that is fixed */
    const scope *step; /* the step's scope, within which the places of numbers are counted */
    map wholes;        /* by a constant's id, the double that it would be for the whole batch */
    bool has_doubts;   /* the step's meaning may turn on which numbers depend on the rows */
    bool is_unsure;    /* the survey could not tell that of some number */
    /* the rows have been scaled by their count, taken as that of the whole batch */
    bool scales_rows;
} marker;

static inline bool has_rows(ir_mark m) { return m.spread == SPREAD_ROWS; }

static inline bool is_count(ir_mark m) {
    return m.spread >= SPREAD_COUNT && m.spread <= SPREAD_OF_COUNT;
}

/* A value without rows has no axis to note, so the `axis` of its mark holds these flags instead.
   They say what the value was computed from. */
enum {
    FROM_WHOLE = 1,   /* a statistic of the whole batch */
    FROM_TOTAL = 2,   /* one of Gyre's summed losses, which is such a statistic */
    FROM_SCALING = 4, /* a statistic and a number, which may stand for the rows */
    FROM_USER = 8,    /* a sum or a mean over the replicas that the program took itself */
    FROM_COUNT = 16,  /* the number of rows, as that of the whole batch */
};

static inline bool is_from(ir_mark m, int sources) { return !has_rows(m) && m.axis & sources; }

/* Whether it is yet to be computed again from the statistics of the whole batch. */
static inline bool is_partial(ir_mark m) {
    return m.spread == SPREAD_PART || m.spread == SPREAD_OF_PARTS;
}

/* Whether the batch is cut at all, and its rows are a plain number that no survey has followed. */
static inline bool lacks_survey(const marker *m) {
    return m->knows_batch && m->company.is_cut && !m->rows.of && m->rows.n && !m->company.survey;
}

/* ---- marks.c */

/* Has the graph mark each value from now on. Returns its marker, or NULL on failure. */
marker *start_marking(ir_graph *g);

/* The same tensor, as a value of its own with that mark. */
ir_value *marked(ir_graph *g, ir_value *x, ir_mark mark);

/* Returns y, which has only its shape from x, with the rows of x if the trace marks any. */
ir_value *mark_like(ir_graph *g, ir_value *y, ir_value *x);

/* Whether reducing x along the axes whose bits are set takes several rows together. */
bool folds_rows(const ir_graph *g, ir_value *x, unsigned axes);

/* Returns y, which was computed from x along those axes in a way that cannot be made whole. */
ir_value *mark_mixing(ir_graph *g, ir_value *y, ir_value *x, unsigned axes);

/* Returns y, the result of an elementwise op, as mixed if it is a table of all pairs of rows. */
ir_value *mark_pairs(ir_graph *g, ir_value *y, ir_value *a, ir_value *b);

/* ---- whole.c, only for a trace that is marking its values */

/* x, or if it comes from the number of this replica's rows, what all the rows would give. */
ir_value *whole_count(gy_trace *t, ir_value *x);

/* x, or its value over the whole batch if `other`, which it is about to meet, calls for that. */
gy_value whole_beside(gy_value x, gy_value other, bool divides);

/* ---- peaks.c. Each of these reduces over the rows of all replicas. It returns None if that is not
   needed, or not possible here, and the caller then reduces as usual. */

gy_value whole_extreme(gy_value x, unsigned axes, bool keeps_axes, bool is_least);
gy_value whole_logsumexp(gy_value x, unsigned axes, bool keeps_axes);
gy_value whole_log_softmax(gy_value x, unsigned axes);

#endif
