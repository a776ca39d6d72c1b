/* Marks the constants and the shapes that a replica's step makes, where they come from its number
   of rows (see spread.h). A size that is known only at run time has a mark of its own. A fixed size
   looks like any other number, so for those this asks the survey (see survey.h). */
#include <math.h>

#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/scope.h"
#include "trace/tracer.h"

/* An array is judged by this many elements, since an eager step may make a huge one every time. */
enum { SAMPLE_SIZE = 256 };

/* Asks the survey about the next number that the step makes. A number's place is its position
   within each enclosing scope, so all trips of an eager loop give the same places, like the one
   trace of a compiled loop's body. */
static row_finding consult(gy_trace *t, marker *m, double number) {
    if (!m->company.survey) return (row_finding){DEPENDS_NOT};
    t->scope->numbers++;
    uint64_t place = 0;
    for (const scope *s = t->scope; s; s = s == m->step ? NULL : s->outer)
        place = hash_bytes(place, &s->numbers, sizeof s->numbers);
    row_finding found = survey_consult(m->company.survey, (sighting){place, number});
    m->is_unsure |= found.how == DEPENDS_PERHAPS;
    return found;
}

ir_value *mark_sizes(gy_trace *t, ir_value *x) {
    marker *m = t->g->observer;
    if (!m || trace_failed(t)) return x;
    int found = -1;
    for (int axis = x->type.rank - 1; axis >= 0; axis--) {
        ir_dim size = x->type.dims[axis];
        if (size.of ? mark_of(size.of).spread == SPREAD_COUNT
                    : consult(t, m, (double)size.n).how == DEPENDS_IN_PROPORTION)
            found = axis;
    }
    if (found < 0 || mark_of(x).spread > SPREAD_OWN) return x;
    if (dtype_is_float(x->type.dtype)) x = whole_count(t, x);
    return marked(t->g, x, (ir_mark){SPREAD_ROWS, (int8_t)found});
}

/* The one number by which the survey knows x: for an array of floats, its element of greatest
   magnitude. It is NaN for a bool or any other array, since those never stand for a count. */
static double sample_of(const ir_value *x, bool *is_uniform) {
    bool counts = x->type.rank ? dtype_is_float(x->type.dtype) : x->type.dtype != GY_BOOL;
    int64_t count = counts && !x->is_strided ? size_min(type_count(&x->type), SAMPLE_SIZE) : 0;
    double most = count ? number_get(x->type.dtype, x->data, 0) : NAN;
    *is_uniform = true;
    for (int64_t i = 1; i < count; i++) {
        double element = number_get(x->type.dtype, x->data, i);
        *is_uniform &= element == most;
        if (fabs(element) > fabs(most)) most = element;
    }
    return most;
}

static ir_value *mark_number(gy_trace *t, marker *m, ir_value *x) {
    bool is_uniform;
    row_finding found = consult(t, m, sample_of(x, &is_uniform));
    if (found.how == DEPENDS_IN_PROPORTION) return marked(t->g, x, (ir_mark){SPREAD_COUNT});
    if (found.how == DEPENDS_INVERSELY) return marked(t->g, x, (ir_mark){SPREAD_PER_ROW});
    double *whole =
        found.how == DEPENDS_OTHERWISE && is_uniform ? ARENA_NEW(&t->g->arena, double, 1) : NULL;
    if (!whole) return x;
    *whole = found.whole;
    x = marked(t->g, x, (ir_mark){SPREAD_OF_COUNT});
    map_put(&m->wholes, &t->g->arena, (uint64_t)x->id, whole);
    return x;
}

ir_value *mark_size(gy_trace *t, ir_value *size) {
    marker *m = t->g->observer;
    return m && !trace_failed(t) && size->data ? mark_number(t, m, size) : size;
}

/* A constant that equals the number of rows, or its inverse, calls for a survey even if the loss is
   a plain mean. */
ir_value *mark_constant(gy_trace *t, ir_value *x) {
    marker *m = t->g->observer;
    if (!m || trace_failed(t)) return x;
    bool is_uniform;
    double rows = (double)m->rows.n, number = fabs(sample_of(x, &is_uniform));
    m->has_doubts |= rows > 2 && is_uniform && (number == rows || fabs(number * rows - 1) < 1e-6);
    return mark_sizes(t, mark_number(t, m, x));
}
