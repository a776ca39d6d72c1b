/* Integers and bools, and the ops that index by them. */
#include "random/operations.h"

/* ---- Making indices */

TRACE(trace_integer) { return gy_int(in->t, s->n); }
TRACE(trace_trip) { return gy_trip(in->t); }
TRACE(trace_size) { return gy_dim_value(in->t, gy_dim(x[0], s->axis)); }
TRACE(trace_successor) { return gy_add(x[0], gy_int(in->t, 1)); }
TRACE(trace_sum) { return gy_add(x[0], x[1]); }
TRACE(trace_range) { return gy_range(in->t, GY_I64, 0, result_shape(in, s).dims[0]); }

TRACE(trace_digits) {
    gy_value moved = gy_abs(gy_sub(x[0], gy_scalar(in->t, s->x)));
    return decided(in, gy_cast(gy_mul(moved, gy_scalar(in->t, 5)), GY_I64));
}

/* The limit is the dim in `axis`, plus n. */
TRACE(trace_wrap) {
    return gy_mod(x[0], gy_add(gy_dim_value(in->t, size_now(in, s->axis)), gy_int(in->t, s->n)));
}

static const operation integer = {"integer", trace_integer}, trip = {"trip", trace_trip},
                       size = {"size", trace_size}, successor = {"successor", trace_successor},
                       sum = {"sum", trace_sum}, counting = {"range", trace_range},
                       digits = {"digits", trace_digits}, wrap = {"wrap", trace_wrap};

int emit_integer(generator *g, int n) {
    return produce(g, (statement){&integer, .n = n}, scalar_form(INDEX), n);
}

int emit_trip(generator *g) {
    return produce(g, (statement){&trip}, scalar_form(INDEX), g->scope.loop_trips - 1);
}

int emit_successor(generator *g, int index) {
    return produce(g, (statement){&successor, VALUES(index)}, form_of(g, index),
                   size_of(g, index) + 1);
}

int new_index(generator *g, form f) {
    if (!f.rank && g->scope.loop_trips && chance(g, 50)) return emit_trip(g);
    if (!f.rank && chance(g, 20)) return emit_integer(g, below(g, 5));
    if (f.rank == 1 && chance(g, 15))
        return produce(g, (statement){&counting}, f, most(g, f.dims[0]) - 1);
    if (is_known(f, INPUT_SYMBOLS) && chance(g, 65)) return new_input(g, f, 5);
    int x = tamed(g, obtain(g, as_kind(f, REAL)));
    return produce(g, (statement){&digits, VALUES(x), .x = within(g, 1)}, f, INFINITY);
}

int index_below(generator *g, form f, dim limit, int extra) {
    int x = obtain(g, f);
    if (size_of(g, x) < least(g, limit) + extra) return x;
    return produce(g, (statement){&wrap, VALUES(x), .axis = limit, .n = extra}, f,
                   most(g, limit) + extra - 1);
}

TRACE(trace_remainder) { return gy_sub(gy_dim_value(in->t, size_now(in, s->axis)), x[0]); }

int emit_remainder(generator *g, int index, dim whole) {
    static const operation rest = {"remainder", trace_remainder};
    return produce(g, (statement){&rest, VALUES(index), .axis = whole}, form_of(g, index),
                   most(g, whole));
}

static void add_integer_work(generator *g) {
    int x = pick(g, REAL), axis = random_axis(g, form_of(g, x));
    int a = axis < 0 ? obtain(g, scalar_form(INDEX))
                     : produce(g, (statement){&size, VALUES(x), .axis = axis}, scalar_form(INDEX),
                               most(g, form_of(g, x).dims[axis]));
    int b = pick(g, INDEX);
    produce(g, (statement){&sum, VALUES(b, a)}, form_of(g, b), size_of(g, a) + size_of(g, b));
}

TRACE(trace_to_real) { return gy_cast(x[0], in->p->dtype); }

static void add_to_real(generator *g) {
    static const operation to_real = {"to_real", trace_to_real};
    int x = pick(g, REAL);
    form f = chance(g, 50) ? form_of(g, x) : scalar_form(REAL);
    int whole =
        chance(g, 50) ? index_below(g, as_kind(f, INDEX), 3, 0) : obtain(g, as_kind(f, TRUTH));
    emit_mix(g, x, produce(g, (statement){&to_real, VALUES(whole)}, f, 2));
}

/* ---- Making bools */

TRACE(trace_above) { return decided(in, gy_greater(x[0], gy_scalar(in->t, s->x))); }
TRACE(trace_odd) { return gy_equal(gy_mod(x[0], gy_int(in->t, 2)), gy_int(in->t, 1)); }
TRACE(trace_less) { return gy_less(x[0], x[1]); }
TRACE(trace_and) { return gy_and(x[0], x[1]); }

int new_truth(generator *g, form f) {
    static const operation above = {"above", trace_above}, odd = {"odd", trace_odd};
    if (chance(g, 30))
        return produce(g, (statement){&odd, VALUES(obtain(g, as_kind(f, INDEX)))}, f, 1);
    int x = obtain(g, as_kind(f, REAL));
    return produce(g, (statement){&above, VALUES(x), .x = within(g, 0.5) - 0.125}, f, 1);
}

/* a is a scalar. */
int emit_less(generator *g, int a, int b) {
    static const operation less = {"less", trace_less};
    return produce(g, (statement){&less, VALUES(a, b)}, as_kind(form_of(g, b), TRUTH), 1);
}

int emit_and(generator *g, int a, int b) {
    static const operation both = {"and", trace_and};
    return produce(g, (statement){&both, VALUES(a, b)}, form_of(g, a), 1);
}

/* ---- Indexing */

TRACE(trace_gather) { return gy_gather(x[0], s->axis, s->n ? gy_cast(x[1], GY_I32) : x[1]); }
TRACE(trace_gather_along) { return gy_gather_along(x[0], s->axis, x[1]); }
TRACE(trace_scatter_add) { return gy_scatter_add(x[0], s->axis, x[1], x[2]); }
TRACE(trace_one_hot) { return gy_one_hot(x[0], result_shape(in, s).dims[s->axis], in->p->dtype); }

TRACE(trace_argmax) {
    return decided(in, gy_argmax(gy_add(x[0], pattern(in, gy_shape_of(x[0]), 0.1)), s->axis));
}

static form gathered(form f, int axis, form indices) {
    f = without_axis(f, axis);
    for (int i = 0; i < indices.rank; i++) f = with_axis(f, axis + i, indices.dims[i]);
    return f;
}

int emit_gather(generator *g, int x, int axis, int indices) {
    static const operation gather = {"gather", trace_gather};
    return produce(g, (statement){&gather, VALUES(x, indices), .axis = axis, .n = chance(g, 20)},
                   gathered(form_of(g, x), axis, form_of(g, indices)), size_of(g, x));
}

static void add_indexing(generator *g) {
    static const operation along = {"gather_along", trace_gather_along},
                           scatter_add = {"scatter_add", trace_scatter_add},
                           argmax = {"argmax", trace_argmax}, one_hot = {"one_hot", trace_one_hot};
    int x = pick(g, REAL), axis = random_axis(g, form_of(g, x)), way = below(g, 8);
    form f = form_of(g, x), places = scalar_form(INDEX);
    if (axis < 0 || !least(g, f.dims[axis])) return;
    if (way == 0) {
        int at = produce(g, (statement){&argmax, VALUES(x), .axis = axis},
                         as_kind(without_axis(f, axis), INDEX), most(g, f.dims[axis]) - 1);
        if (axis == f.rank - 1) produce(g, (statement){&one_hot, VALUES(at), .axis = axis}, f, 1);
    } else if (way == 1) {
        f = with_dim(f, axis, between(g, 1, 2));
        int at = index_below(g, as_kind(f, INDEX), form_of(g, x).dims[axis], 0);
        produce(g, (statement){&along, VALUES(x, at), .axis = axis}, f, size_of(g, x));
    } else {
        while (places.rank < 2 && f.rank + places.rank <= MAX_RANK && chance(g, 55))
            places = with_axis(places, 0, random_dim(g));
        if (!is_affordable(g, gathered(f, axis, places))) return;
        int at = index_below(g, places, f.dims[axis], 0);
        if (way > 3) {
            emit_gather(g, x, axis, at);
            return;
        }
        int updates = tamed(g, obtain(g, gathered(f, axis, places)));
        produce(g, (statement){&scatter_add, VALUES(x, at, updates), .axis = axis}, f,
                size_of(g, x) + 3 * size_of(g, updates));
    }
}

/* Rows of a table, whose gradient is sparse. */
static void add_embedding(generator *g) {
    int rows = between(g, 2, 7);
    dim count = g->scope.view == ROW_VALUES ? g->scope.rows : random_dim(g);
    int table = new_weights(g, rows, between(g, 1, 4));
    emit_gather(g, table, 0, index_below(g, FORM(INDEX, count), rows, 0));
}

const move index_moves[] = {
    {add_integer_work, 1}, {add_to_real, 2}, {add_indexing, 7, true}, {add_embedding, 2, true}, {0},
};
