/* Implements the public ops that go by the order of values: finding extremes, sorting and
 * searching. */
#include <inttypes.h>

#include "gyre/layers.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "ops/ops.h"
#include "trace/axis_call.h"
#include "trace/literals.h"
#include "trace/marker.h"

/* The same elements in the opposite order, except that NaN stays NaN. For an integer that is
   -x - 1, which unlike -x never wraps onto itself. */
static ir_value *opposite(ir_graph *g, ir_value *x) {
    if (x->type.dtype == GY_BOOL) return ir_not(g, x);
    return dtype_is_float(x->type.dtype) ? ir_neg(g, x) : ir_sub(g, ir_neg(g, x), ir_like(g, x, 1));
}

static gy_value find_extreme(const char *name, gy_value x, int64_t axis, bool least) {
    call c;
    if (!begin_axis(&c, name, &x, 1, &axis)) return c.failure;
    c.weak = false;
    ir_value *at = ir_argmax(c.g, least ? opposite(c.g, c.in[0]) : c.in[0], (int)axis);
    return call_result(&c, ir_failed(c.g) ? at : ir_squeeze(c.g, at, (int)axis));
}

gy_value gy_argmax(gy_value x, int64_t axis) { return find_extreme("argmax", x, axis, false); }
gy_value gy_argmin(gy_value x, int64_t axis) { return find_extreme("argmin", x, axis, true); }

gy_value gy_argsort(gy_value x, int64_t axis, bool descending) {
    call c;
    if (!begin_axis(&c, "argsort", &x, 1, &axis)) return c.failure;
    c.weak = false;
    return call_result(&c, ir_argsort(c.g, c.in[0], (int)axis, descending));
}

gy_value gy_top_k(gy_value x, int64_t k) {
    call c;
    int64_t axis = -1;
    if (!begin_axis(&c, "top_k", &x, 1, &axis)) return c.failure;
    ir_dim size = c.in[0]->type.dims[axis];
    if (k == GY_ANY || (!size.of && k > size.n))
        ir_fail(c.g, "cannot take %" PRId64 " from the last axis of %s", k,
                type_name(&c.in[0]->type).text);
    if (ir_failed(c.g)) return call_result(&c, c.in[0]);
    c.weak = false;
    gy_value order =
        call_result(&c, ir_argsort_start(c.g, c.in[0], (int)axis, true, size_max(k, 0)));
    gy_value positions = gy_slice(order, -1, 0, k);
    return GY_TUPLE(c.t, gy_gather_along(x, -1, positions), positions);
}

gy_value gy_sort(gy_value x, int64_t axis, bool descending) {
    call c;
    if (!begin_axis(&c, "sort", &x, 1, &axis)) return c.failure;
    int last = c.in[0]->type.rank - 1;
    ir_value *lanes = ir_move_axis(c.g, c.in[0], (int)axis, last);
    if (ir_failed(c.g)) return call_result(&c, lanes);
    lanes = ir_gather(c.g, lanes, last, last, ir_argsort(c.g, lanes, last, descending));
    ir_value *y = ir_move_axis(c.g, lanes, last, (int)axis);
    return call_result(&c, mark_mixing(c.g, y, c.in[0], 1U << axis));
}

/* ---- A binary search for all the values at once, which finds each answer bit by bit */

typedef struct search {
    ir_value *sorted, *values;
    ir_value *n, *bits; /* the number of entries, and of the bits in that number */
    bool right;
} search;

/* a < b, with NaN after every number. */
static ir_value *comes_before(ir_graph *g, ir_value *a, ir_value *b) {
    return ir_minimum(g, ir_equal(g, a, a), ir_not(g, ir_less_equal(g, b, a)));
}

/* `passed` entries are known to lie before each value. This tries to pass as many more as the
   trip's bit is worth, or all that are left. */
static ir_value *try_bit(ir_graph *g, ir_value *trip, ir_value *passed, void *user) {
    const search *s = user;
    ir_value *one = ir_int(g, 1), *bit = ir_sub(g, ir_sub(g, s->bits, one), trip);
    ir_value *stride = ir_binary(g, &op_whole_pow, ir_int(g, 2), bit);
    ir_value *further = ir_minimum(g, ir_add(g, passed, stride), s->n);
    ir_value *entry = ir_take(g, s->sorted, 0, ir_sub(g, further, one));
    return s->right ? ir_where(g, comes_before(g, s->values, entry), passed, further)
                    : ir_where(g, comes_before(g, entry, s->values), further, passed);
}

static ir_value *bit_length(ir_graph *g, ir_dim n) {
    int64_t powers[63], count = 0;
    for (int i = 0; i < 63; i++) {
        powers[i] = INT64_C(1) << i;
        count += powers[i] <= n.n;
    }
    if (!n.of) return ir_int(g, count);
    ir_value *all = ir_constant(g, &(ir_type){GY_I64, 1, .dims = {dim_fixed(63)}}, powers);
    return ir_reduce_all(g, &op_sum, ir_cast(g, ir_less_equal(g, all, n.of), GY_I64));
}

gy_value gy_searchsorted(gy_value sorted, gy_value values, bool right) {
    call c;
    if (!call_tensors(&c, "searchsorted", VALUES(sorted, values))) return c.failure;
    call_promote(&c, 0, 2);
    c.weak = false;
    ir_graph *g = c.g;
    ir_type table = c.in[0]->type, answers = c.in[1]->type;
    if (table.rank != 1) ir_fail(g, "it searches a vector, not %s", type_name(&table).text);
    if (table.dtype != answers.dtype)
        ir_fail(g, "the types of %s and %s differ; convert one with cast", type_name(&table).text,
                type_name(&answers).text);
    ir_dim n = table.dims[0];
    search s = {c.in[0], c.in[1], ir_dim_value(g, n), bit_length(g, n), right};
    ir_dim trips = ir_dim_of(s.bits);
    answers.dtype = GY_I64;
    ir_value *passed = mark_like(g, ir_zeros(g, answers), c.in[1]);
    if (trips.of) return call_result(&c, ir_repeat(g, trips, passed, try_bit, &s));

    /* Written out, the trips can be fused. */
    for (int64_t i = 0; i < trips.n; i++) passed = try_bit(g, ir_int(g, i), passed, &s);
    return call_result(&c, passed);
}
