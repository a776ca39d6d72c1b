/* Tells a mean that is written as a sum and a division from a sum that is merely scaled.

   A program finds this replica's rows in a shape, where a single context's finds them all. If that
   size is only known at run time, its mark shows wherever it goes. But a fixed size is a plain
   number to the program, so `sum / rows` shows only in the number itself. Where a number may well
   be either, the loss is refused. */
#include <math.h>

#include "trace/marker.h"

typedef enum reading { BY_CONSTANT, BY_ROWS, BY_EITHER } reading;

static ir_value *tensor_of(gy_value x) {
    const object *o = handle_peek(x);
    return o ? o->parts[TENSOR] : NULL;
}

static bool is_count(const marker *m, double n) {
    FOR_EACH (const int64_t, count, m->counts)
        if ((double)*count == n) return true;
    return false;
}

static void note_count(marker *m, int64_t n) {
    if (!is_count(m, (double)n)) VEC_PUSH(&m->g->arena, m->counts, n);
}

void note_counts(marker *m, const ir_type *type, int64_t factor) {
    if (m->rows.of || m->rows.n == 0 || !type_is_static(type)) return;
    int64_t leading = factor;
    note_count(m, size_mul(m->rows.n, factor));
    for (int axis = 0; axis < type->rank; axis++) {
        leading = size_mul(leading, type->dims[axis].n);
        if (leading % size_mul(m->rows.n, factor) == 0) note_count(m, leading);
    }
}

/* Whether it has at most two digits, as the factors that people write have. */
static bool is_round(double x) {
    double digits = x * pow(10, 1 - floor(log10(x)));
    return fabs(digits - round(digits)) < 1e-7 * digits;
}

/* The tolerance lets an epsilon be added to the rows. */
static double nearest_whole(double x) { return fabs(x - round(x)) < 1e-3 ? round(x) : NAN; }

/* One of Gyre's summed losses is known to be the whole sum, so users have every reason to divide it
   by the global batch size, or by any other constant. */
static reading read_divisor(const marker *m, double divisor, bool is_total) {
    double n = nearest_whole(divisor), rows = (double)m->rows.n;
    if (n == rows) return BY_ROWS;
    if (!(n > 2)) return BY_CONSTANT;
    if (n == (double)m->company.all_rows)
        return is_count(m, n) && !is_total ? BY_EITHER : BY_CONSTANT;
    if (is_count(m, n)) return BY_ROWS;
    return !is_total && (fmod(n, rows) == 0 || n == rows - 1) ? BY_EITHER : BY_CONSTANT;
}

/* A half is taken to go with a square, even if there are two rows. */
static reading read_factor(const marker *m, double factor, bool is_total) {
    double n = nearest_whole(1 / factor);
    if (isnan(n))
        return !is_round(factor) && is_round(factor * (double)m->rows.n) ? BY_ROWS : BY_CONSTANT;
    if (n <= 2 || !is_count(m, n)) return BY_CONSTANT;
    reading r = read_divisor(m, n, is_total);
    return r == BY_ROWS && is_round(factor) ? BY_EITHER : r;
}

static reading read_number(const marker *m, ir_mark sum, double number, bool divides) {
    bool is_total = sum.spread <= SPREAD_OWN;
    return divides ? read_divisor(m, number, is_total) : read_factor(m, number, is_total);
}

/* Layers scale their rows by all kinds of numbers, so none is refused. */
static bool makes_shares(const marker *m, const ir_type *type, double divisor) {
    double n = nearest_whole(divisor);
    bool counts_elements = type_is_static(type) && (double)type_count(type) == n;
    return n > 2 && (counts_elements || (is_count(m, n) && n != (double)m->company.all_rows));
}

static reading read_scale(marker *m, ir_value *x, ir_value *by, bool divides) {
    if (mark_of(by).spread == (divides ? SPREAD_COUNT : SPREAD_PER_ROW)) return BY_ROWS;
    ir_mark in = mark_of(x);
    double number = fabs(number_behind(by)), divisor = divides ? number : 1 / number;
    if (m->rows.of || !(number > 0)) return BY_CONSTANT;
    if (grows(in)) return read_number(m, in, number, divides);
    if (has_rows(in)) return makes_shares(m, &x->type, divisor) ? BY_ROWS : BY_CONSTANT;

    double rows = (double)m->rows.n;
    if (x->type.rank || rows <= 2) return BY_CONSTANT;
    m->has_multiplied |= !divides && (number == rows || 2 * number == rows);
    return in.spread == SPREAD_OWN && divisor == rows ? BY_ROWS : BY_CONSTANT;
}

/* What is whole already, or will be made so, should have been divided by all the rows. */
static gy_value over_all_rows(const marker *m, gy_value quotient) {
    gy_trace *t = gy_trace_of(quotient);
    gy_value share = remarked(m->company.share(t), (ir_mark){SPREAD_OWN});
    gy_value y = gy_mul(spread_whole_now(quotient), gy_cast(share, gy_dtype_of(quotient)));
    return remarked(y, (ir_mark){spread_of(y)});
}

/* A term that was multiplied by the rows, as `rows * log(sigma)` is, adds up like a sum. */
static gy_value as_mean(const marker *m, gy_value quotient, ir_mark in) {
    if (has_rows(in))
        return remarked(quotient, (ir_mark){SPREAD_SHARES, mark_of(tensor_of(quotient)).axis});
    bool adds_up = in.spread == SPREAD_PART || (in.spread == SPREAD_OWN && !grows(in)) ||
                   (in.spread == SPREAD_OF_PARTS && m->has_multiplied);
    if (adds_up) return remarked(quotient, (ir_mark){SPREAD_MEAN});
    return grows(in) || in.spread == SPREAD_OF_PARTS ? over_all_rows(m, quotient) : quotient;
}

gy_value mark_scaling(gy_value result, gy_value x, gy_value by, bool divides) {
    if (!tensor_of(result) || !tensor_of(x) || !tensor_of(by) ||
        !dtype_is_float(gy_dtype_of(result)))
        return result;
    marker *m = gy_trace_of(result)->g->observer;
    ir_mark in = mark_of(tensor_of(x));
    if (!m->knows_batch) {
        bool is_mean = in.spread == SPREAD_UNSURE && divides && number_behind(tensor_of(by)) > 0;
        return is_mean ? remarked(result, (ir_mark){SPREAD_OWN}) : result;
    }
    switch (read_scale(m, tensor_of(x), tensor_of(by), divides)) {
    case BY_ROWS: return as_mean(m, result, in);
    case BY_EITHER: return remarked(result, (ir_mark){SPREAD_AMBIGUOUS});
    default: return result;
    }
}
