/* Views, and cutting and joining. */
#include "random/operations.h"

static int emit_view(generator *g, statement s, form f) {
    return produce(g, s, f, size_of(g, s.in.at[0]));
}

TRACE(trace_reverse) { return gy_reverse(x[0], s->axis); }
TRACE(trace_expand) { return gy_expand_dims(x[0], s->axis); }
TRACE(trace_broadcast) { return gy_broadcast(x[0], result_shape(in, s)); }
TRACE(trace_reshape) { return gy_reshape(x[0], result_shape(in, s)); }
TRACE(trace_slice) { return gy_slice(x[0], s->axis, s->n, result_shape(in, s).dims[s->axis]); }
TRACE(trace_concat) { return gy_concat(gy_tuple(in->t, x, s->in.count), s->axis); }
TRACE(trace_stack) { return gy_stack(gy_tuple(in->t, x, s->in.count), s->axis); }
TRACE(trace_tile) { return gy_tile(x[0], s->axis, s->n); }

TRACE(trace_pad) {
    return gy_pad(x[0], s->axis, s->n / 2, s->n - s->n / 2, gy_scalar(in->t, s->x));
}

TRACE(trace_swap) {
    gy_axes order = {.count = gy_shape_of(x[0]).rank};
    for (int i = 0; i < order.count; i++)
        order.axes[i] = i == s->axis ? s->n : i == s->n ? s->axis : i;
    return gy_transpose(x[0], &order);
}

/* Joins the axis with the next. */
TRACE(trace_merge) {
    gy_shape shape = gy_shape_of(x[0]);
    int64_t *at = &shape.dims[s->axis];
    *at = gy_dim_from(gy_mul(gy_dim_value(in->t, at[0]), gy_dim_value(in->t, at[1])), GY_ANY);
    memmove(at + 1, at + 2, (size_t)(--shape.rank - s->axis - 1) * sizeof *at);
    return gy_reshape(x[0], shape);
}

TRACE(trace_window) {
    return gy_slice(x[0], s->axis, gy_dim_from(x[1], GY_ANY), result_shape(in, s).dims[s->axis]);
}

TRACE(trace_head) { return gy_slice(x[0], s->axis, 0, gy_dim_from(x[1], s->n)); }
TRACE(trace_tail) { return gy_slice(x[0], s->axis, gy_dim_from(x[1], s->n), GY_ANY); }
TRACE(trace_update_slice) {
    return gy_update_slice(x[0], s->axis, gy_dim_from(x[2], GY_ANY), x[1]);
}

static const operation reverse = {"reverse", trace_reverse}, expand = {"expand_dims", trace_expand},
                       broadcast = {"broadcast", trace_broadcast},
                       reshape = {"reshape", trace_reshape}, slice = {"slice", trace_slice},
                       concat = {"concat", trace_concat}, stack = {"stack", trace_stack},
                       tile = {"tile", trace_tile}, pad = {"pad", trace_pad},
                       swap = {"swap_axes", trace_swap}, merge = {"merge_axes", trace_merge},
                       window = {"window", trace_window}, head = {"head", trace_head},
                       tail = {"tail", trace_tail},
                       update_slice = {"update_slice", trace_update_slice};

/* Fixed if the range leaves no choice. */
static dim dim_between(generator *g, int at_least, int at_most) {
    return at_least == at_most ? at_least : new_symbol(g, at_least, at_most);
}

int emit_reverse(generator *g, int x, int axis) {
    return emit_view(g, (statement){&reverse, VALUES(x), .axis = axis}, form_of(g, x));
}

int emit_slice(generator *g, int x, int axis, int start, int count) {
    return emit_view(g, (statement){&slice, VALUES(x), .axis = axis, .n = start},
                     with_dim(form_of(g, x), axis, count));
}

int emit_concat(generator *g, int a, int b, int axis, dim joined) {
    return produce(g, (statement){&concat, VALUES(a, b), .axis = axis},
                   with_dim(form_of(g, a), axis, joined), fmax(size_of(g, a), size_of(g, b)));
}

int emit_swap(generator *g, int x, int a, int b) {
    form f = form_of(g, x);
    return emit_view(g, (statement){&swap, VALUES(x), .axis = a, .n = b},
                     with_dim(with_dim(f, a, f.dims[b]), b, f.dims[a]));
}

static int emit_expand(generator *g, int x, int axis) {
    return emit_view(g, (statement){&expand, VALUES(x), .axis = axis},
                     with_axis(form_of(g, x), axis, 1));
}

/* Gives the axis the size `to`, or 1. */
static int resized(generator *g, int x, int axis, dim to) {
    form f = form_of(g, x);
    dim from = f.dims[axis];
    if (from == to || from == 1) return x;
    if (to >= 0 && to <= least(g, from) && chance(g, 70))
        return emit_slice(g, x, axis, between(g, 0, least(g, from) - to), to);
    if (!is_affordable(g, with_dim(f, axis, to))) return emit_sum(g, x, axis, true);
    if (axis == f.rank - 1 && is_known(FORM(REAL, from, to), INPUT_SYMBOLS) && chance(g, 50))
        return emit_matmul(g, x, new_weights(g, from, to));
    if (least(g, from) && is_known(FORM(INDEX, to), INPUT_SYMBOLS) && chance(g, 50))
        return emit_gather(g, x, axis, index_below(g, FORM(INDEX, to), from, 0));
    return emit_sum(g, x, axis, true);
}

int fitted(generator *g, int x, form f) {
    int first = g->scope.view == ROW_VALUES;
    while (form_of(g, x).rank > f.rank) x = emit_sum(g, x, random_axis(g, form_of(g, x)), false);
    while (form_of(g, x).rank < f.rank)
        x = emit_expand(g, x, between(g, first, form_of(g, x).rank));
    for (int i = first; i < f.rank; i++) {
        for (int k = i + 1; k < f.rank && form_of(g, x).dims[i] != f.dims[i]; k++)
            if (form_of(g, x).dims[k] == f.dims[i]) x = emit_swap(g, x, i, k);
        x = resized(g, x, i, f.dims[i]);
    }
    return same_form(form_of(g, x), f) ? x : emit_view(g, (statement){&broadcast, VALUES(x)}, f);
}

/* ---- Moves, each along an axis of a real */

static void add_reverse(generator *g, int x, form f, int axis) {
    (void)f;
    emit_reverse(g, x, axis);
}

static void add_swap(generator *g, int x, form f, int axis) {
    int other = random_axis(g, f);
    emit_swap(g, x, axis,
              other == axis && g->scope.view != ROW_VALUES ? (axis + 1) % f.rank : other);
}

static void add_repeat(generator *g, int x, form f, int axis) {
    if (f.rank == MAX_RANK) return;
    form larger = with_axis(f, axis, random_dim(g));
    if (is_affordable(g, larger))
        emit_view(g, (statement){&broadcast, VALUES(emit_expand(g, x, axis))}, larger);
}

static void add_reshape(generator *g, int x, form f, int axis) {
    dim d = f.dims[axis];
    int factor = between(g, 1, 3);
    if (axis + 1 < f.rank && chance(g, 70)) {
        dim next = f.dims[axis + 1];
        form merged = without_axis(f, axis + 1);
        if (chance(g, 30)) {
            emit_view(g, (statement){&reshape, VALUES(x)},
                      with_dim(with_dim(f, axis, next), axis + 1, d));
            return;
        }
        merged.dims[axis] =
            dim_between(g, least(g, d) * least(g, next), most(g, d) * most(g, next));
        emit_view(g, (statement){&merge, VALUES(x), .axis = axis}, merged);
    } else if (d >= 0 && d % factor == 0 && f.rank < MAX_RANK) {
        emit_view(g, (statement){&reshape, VALUES(x)},
                  with_axis(with_dim(f, axis, d / factor), axis, factor));
    }
}

static void add_slice(generator *g, int x, form f, int axis) {
    int room = least(g, f.dims[axis]), count = between(g, room && chance(g, 95), room);
    if (chance(g, 40)) {
        emit_slice(g, x, axis, between(g, 0, room - count), count);
        return;
    }
    int start = index_below(g, scalar_form(INDEX), f.dims[axis], 1 - count);
    emit_view(g, (statement){&window, VALUES(x, start), .axis = axis}, with_dim(f, axis, count));
}

static void add_cut(generator *g, int x, form f, int axis) {
    int at = index_below(g, scalar_form(INDEX), f.dims[axis], 1), bound = most(g, f.dims[axis]);
    statement s = {chance(g, 50) ? &head : &tail, VALUES(x, at), .axis = axis, .n = bound};
    emit_view(g, s, with_dim(f, axis, new_symbol(g, 0, bound)));
}

static void add_update_slice(generator *g, int x, form f, int axis) {
    int room = least(g, f.dims[axis]), count = between(g, room > 0, room);
    int part = chance(g, 20) ? emit_slice(g, x, axis, room - count, count)
                             : obtain(g, with_dim(f, axis, count));
    int start = index_below(g, scalar_form(INDEX), f.dims[axis], 1 - count);
    produce(g, (statement){&update_slice, VALUES(x, part, start), .axis = axis}, f,
            fmax(size_of(g, x), size_of(g, part)));
}

static void add_concat(generator *g, int x, form f, int axis) {
    statement s = {&concat, VALUES(x), .axis = axis};
    range joined = range_of(g->p, f.dims[axis]);
    double size = size_of(g, x);
    for (int i = between(g, 1, 2); i > 0; i--) {
        dim d = chance(g, 60) ? f.dims[axis] : random_dim(g);
        joined = (range){joined.least + least(g, d), joined.most + most(g, d)};
        if (!is_affordable(g, with_dim(f, axis, joined.most))) return;
        push(&s.in, obtain(g, with_dim(f, axis, d)));
        size = fmax(size, size_of(g, s.in.at[s.in.count - 1]));
    }
    produce(g, s, with_dim(f, axis, dim_between(g, joined.least, joined.most)), size);
}

static void add_stack(generator *g, int x, form f, int axis) {
    if (f.rank == MAX_RANK) return;
    axis += below(g, 2);
    if (!is_affordable(g, with_axis(f, axis, 2))) return;
    int other = obtain(g, f);
    produce(g, (statement){&stack, VALUES(other, x), .axis = axis}, with_axis(f, axis, 2),
            fmax(size_of(g, x), size_of(g, other)));
}

static void add_padding(generator *g, int x, form f, int axis) {
    range r = range_of(g->p, f.dims[axis]);
    bool tiles = chance(g, 40);
    int n = between(g, 1, 3);
    r = tiles ? (range){r.least * n, r.most * n} : (range){r.least + n, r.most + n};
    if (!is_affordable(g, with_dim(f, axis, r.most))) return;
    statement s = {tiles ? &tile : &pad, VALUES(x), .axis = axis, .n = n, .x = below(g, 2)};
    produce(g, s, with_dim(f, axis, dim_between(g, r.least, r.most)), fmax(1, size_of(g, x)));
}

static void add_rearrangement(generator *g) {
    static void (*const ways[])(generator *, int, form, int) = {
        add_reverse, add_swap, add_swap,         add_repeat, add_reshape, add_reshape, add_slice,
        add_slice,   add_cut,  add_update_slice, add_concat, add_concat,  add_stack,   add_padding};
    int x = pick(g, REAL), axis = random_axis(g, form_of(g, x));
    if (axis >= 0)
        ways[below(g, LENGTH(ways))](g, x, form_of(g, x), axis);
    else
        emit_expand(g, x, form_of(g, x).rank);
}

const move shape_moves[] = {{add_rearrangement, 24, true}, {0}};
