
/* ---- A fold of an open or great length, along the middle axis of x [outer, n, inner]. Sums are
   taken in f64, which keeps long ones right. */

/* Combines the terms from `first` up to `end` of one output, among its lanes. */
DEVICE double TYPED(fold_terms)(lanes own, combination how, const REAL *x, int64_t first,
                                int64_t end, int64_t inner) {
    double so_far = start_of(how);
    PARTLY_UNROLLED for (int64_t i = first + own.own; i < end; i += own.count) {
        so_far = combined_f64(how, so_far, x[i * inner]);
    }
    return combine_lanes_f64(own, how, so_far);
}

/* Where outputs are few, several blocks share the terms of each, and leave their results in
   `partials`. That has room for one for each thread of the team. */
DEVICE void TYPED(fold_by)(const team *t, combination how, REAL *y, const REAL *x, int64_t outer,
                           int64_t n, int64_t inner, double *partials) {
    int64_t outputs = outer * inner;
    lanes own = lanes_for(outputs, n, 1, inner == 1, 4);
    int64_t groups = pieces_of(outputs, own.outputs),
            shares = size_min(t->blocks / groups, n / (16 * own.count));
    if (shares < 4) {
        own = lanes_for(outputs, n, t->blocks, inner == 1, 4);
        groups = pieces_of(outputs, own.outputs);
        shares = 1;
    }
    int64_t each = pieces_of(n, shares);
    for (int64_t job = t->block; job < groups * shares; job += t->blocks) {
        int64_t share = job / groups, at = (job - share * groups) * own.outputs + own.output,
                end = at < outputs ? size_min(n, (share + 1) * each) : 0;
        const REAL *terms = end ? x + at / inner * (n - 1) * inner + at : x;
        double whole = TYPED(fold_terms)(own, how, terms, share * each, end, inner);
        if (at >= outputs || own.own) continue;
        if (shares == 1) y[at] = (REAL)whole;
        if (shares > 1) partials[share * outputs + at] = whole;
    }
    if (shares == 1) return;
    barrier(t);
    for (int64_t at = t->rank; at < outputs; at += t->size) {
        double whole = start_of(how);
        PARTLY_UNROLLED for (int64_t i = 0; i < shares; i++) {
            whole = combined_f64(how, whole, partials[i * outputs + at]);
        }
        y[at] = (REAL)whole;
    }
    barrier(t);
}

APART void TYPED(long_sum)(team t, REAL *y, const REAL *x, int64_t outer, int64_t n, int64_t inner,
                           double *partials) {
    TYPED(fold_by)(&t, BY_SUM, y, x, outer, n, inner, partials);
}

APART void TYPED(long_extreme)(team t, combination how, REAL *y, const REAL *x, int64_t outer,
                               int64_t n, int64_t inner, double *partials) {
    TYPED(fold_by)(&t, how, y, x, outer, n, inner, partials);
}
