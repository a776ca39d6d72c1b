/* TensorArrays. All their elements are tame. */
#include "random/operations.h"

enum { MOST_SLOTS = 6 };

TRACE(trace_array) {
    form f = in->p->values[s->out.at[0]].form;
    gy_shape element = shape_now(in, without_axis(f, 0));
    gy_value array = gy_array(in->t, in->p->dtype, size_now(in, f.dims[0]),
                              GY_OPTIONS(gy_array_options, .dynamic_size = f.kind == GROWING_ARRAY,
                                         .element_shape = &element));
    return s->in.count ? gy_array_unstack(array, x[0]) : array;
}

TRACE(trace_write) { return gy_array_write(x[0], x[1], x[2]); }
TRACE(trace_scatter) { return gy_array_scatter(x[0], x[1], x[2]); }
TRACE(trace_read) { return gy_array_read(x[0], gy_mod(x[1], gy_array_size(x[0]))); }
TRACE(trace_gather) { return gy_array_gather(x[0], x[1]); }
TRACE(trace_stack) { return gy_array_stack(x[0]); }
TRACE(trace_concat) { return gy_array_concat(x[0]); }

static const operation creation = {"array", trace_array}, writing = {"array_write", trace_write},
                       scatter = {"array_scatter", trace_scatter},
                       reading = {"array_read", trace_read},
                       gather = {"array_gather", trace_gather},
                       stack = {"array_stack", trace_stack},
                       concat = {"array_concat", trace_concat};

int new_array(generator *g, form f) {
    statement s = {&creation};
    if (chance(g, 50)) push(&s.in, tamed(g, obtain(g, as_kind(f, REAL))));
    return produce(g, s, f, TAME);
}

int emit_write(generator *g, int array) {
    form f = form_of(g, array), element = as_kind(without_axis(f, 0), REAL);
    form places = chance(g, 20) ? FORM(INDEX, between(g, 0, 3)) : scalar_form(INDEX);
    int x =
        fitted(g, pick_unused(g), places.rank ? with_axis(element, 0, places.dims[0]) : element);
    x = tamed(g, x);
    int at = index_below(g, places, f.kind == GROWING_ARRAY ? MOST_SLOTS : f.dims[0], 0);
    return produce(g, (statement){places.rank ? &scatter : &writing, VALUES(array, at, x)}, f,
                   TAME);
}

int obtain_array(generator *g) {
    kind k = chance(g, 60) ? ARRAY : GROWING_ARRAY;
    int array = pick(g, k);
    if (array == NO_VALUE) array = pick(g, k == ARRAY ? GROWING_ARRAY : ARRAY);
    if (array != NO_VALUE && chance(g, 90)) return array;
    form element = form_of(g, pick(g, REAL));
    if (element.rank == MAX_RANK || !is_affordable(g, with_axis(element, 0, MOST_SLOTS)))
        element = scalar_form(REAL);
    dim slots = chance(g, 30) ? ~(INPUT_SYMBOLS - 1) : between(g, 1, 4);
    return emit_write(g, new_array(g, as_kind(with_axis(element, 0, slots), k)));
}

void stack_array(generator *g, int array) {
    form f = as_kind(form_of(g, array), REAL);
    if (form_of(g, array).kind == GROWING_ARRAY)
        f.dims[0] = new_symbol(g, least(g, f.dims[0]), MOST_SLOTS);
    produce(g, (statement){&stack, VALUES(array)}, f, TAME);
}

static void add_write(generator *g) { emit_write(g, obtain_array(g)); }

static void add_read(generator *g) {
    int array = obtain_array(g), way = below(g, 6);
    form f = as_kind(form_of(g, array), REAL);
    range slots = range_of(g->p, f.dims[0]);
    if (form_of(g, array).kind == GROWING_ARRAY) slots.most = MOST_SLOTS;
    if (way == 0) {
        int count = between(g, 0, 3), at = index_below(g, FORM(INDEX, count), f.dims[0], 0);
        produce(g, (statement){&gather, VALUES(array, at)}, with_dim(f, 0, count), TAME);
    } else if (way == 1 && f.rank > 1) {
        dim rows =
            new_symbol(g, slots.least * least(g, f.dims[1]), slots.most * most(g, f.dims[1]));
        produce(g, (statement){&concat, VALUES(array)}, with_dim(without_axis(f, 0), 0, rows),
                TAME);
    } else if (way <= 3) {
        stack_array(g, array);
    } else {
        int at = obtain(g, scalar_form(INDEX));
        produce(g, (statement){&reading, VALUES(array, at)}, without_axis(f, 0), TAME);
    }
}

const move array_moves[] = {{add_write, 2}, {add_read, 3}, {0}};
