/* Loops. The operands are n carries, then what is scanned, and last any limit. Block 0 is the body,
   which gives the carries and then what is stacked; block 1 is the condition, if there is one. */
#include <stdio.h>

#include "random/operations.h"

/* ---- Tracing */

static gy_value ask(gy_trace *t, gy_value state, void *user) {
    const closure *c = user;
    gy_value arguments[MAX_LIST] = {0};
    unpack(state, arguments);
    (void)t;
    return gy_at(trace_block(c->in, c->s->blocks[1], arguments), 0);
}

static gy_value while_body(gy_trace *t, gy_value state, void *user) {
    const closure *c = user;
    gy_value arguments[MAX_LIST] = {0};
    unpack(state, arguments);
    (void)t;
    return trace_block(c->in, c->s->blocks[0], arguments);
}

static gy_value limit_of(const statement *s, const gy_value *x) {
    return s->limited ? x[s->in.count - 1] : GY_NONE;
}

TRACE(trace_while) {
    gy_invariant invariants[MAX_LIST];
    char paths[MAX_LIST][16];
    int count = 0;
    for (int i = 0; i < s->n; i++) {
        if (!in->p->values[s->out.at[i]].binds) continue;
        (void)snprintf(paths[i], sizeof paths[i], "%d", i);
        invariants[count] = (gy_invariant){paths[i], gy_shape_of(x[i])};
        invariants[count++].shape.dims[s->axis] = GY_ANY;
    }
    return gy_while(in->t, ask, while_body, gy_tuple(in->t, x, s->n), &(closure){in, s},
                    GY_OPTIONS(gy_while_options, .maximum_iterations = limit_of(s, x),
                               .invariants = invariants, .invariant_count = count,
                               .gradient_memory = s->memory));
}

/* Serves as a map's if there are no carries, and as a fold's if nothing is stacked. */
static gy_value scan_body(gy_trace *t, gy_value argument, void *user) {
    const closure *c = user;
    const block *body = c->s->blocks[0];
    int carries = c->s->n, count = body->results.count;
    gy_value x[MAX_LIST] = {0};
    if (carries) unpack(gy_at(argument, 0), x);
    unpack(carries ? gy_at(argument, 1) : argument, x + carries);
    unpack(trace_block(c->in, body, x), x);
    for (int i = carries; i < count; i++)
        x[i] = gy_ensure_shape(x[i], shape_now(c->in, c->in->p->values[body->results.at[i]].form));
    gy_value carry = gy_tuple(t, x, carries), y = gy_tuple(t, x + carries, count - carries);
    return !carries ? y : count == carries ? carry : GY_TUPLE(t, carry, y);
}

TRACE(trace_scan) {
    gy_value carry = gy_tuple(in->t, x, s->n);
    gy_value xs = gy_tuple(in->t, x + s->n, s->in.count - s->n - s->limited);
    const gy_scan_options *options =
        GY_OPTIONS(gy_scan_options, .reverse = s->reverse, .length = limit_of(s, x),
                   .condition = s->blocks[1] ? ask : NULL, .gradient_memory = s->memory);
    closure c = {in, s};
    if (!s->n) return gy_map(in->t, scan_body, xs, &c, options);
    if (s->out.count == s->n) return gy_fold(in->t, scan_body, carry, xs, &c, options);
    return gy_flatten(in->t, gy_scan(in->t, scan_body, carry, xs, &c, options));
}

/* ---- Generating */

typedef enum role {
    FREE,
    COUNTER, /* adds 1 */
    TOTAL,   /* is only added to */
    GROWING, /* gains an entry along the loop's `axis` */
} role;

typedef struct loop {
    statement s;
    role roles[MAX_LIST];
    int trips;   /* at most */
    dim entries; /* of what is scanned */
    int end;     /* of a counter */
} loop;

int pick_portable(generator *g) {
    if (g->scope.view != ROW_VALUES) {
        if (chance(g, 12)) return obtain_array(g);
        if (chance(g, 10)) return obtain(g, scalar_form(chance(g, 70) ? INDEX : TRUTH));
    }
    return tamed(g, pick(g, REAL));
}

void append_control(generator *g, statement s) {
    append(g, s);
    for (int i = 0; i < s.out.count; i++)
        if (form_of(g, s.out.at[i]).kind >= ARRAY && chance(g, 70)) stack_array(g, s.out.at[i]);
}

static void add_carry(loop *l, int x, role r) {
    l->roles[l->s.n++] = r;
    push(&l->s.in, x);
}

static void add_carries(generator *g, loop *l, int count) {
    for (; count > 0; count--) {
        int last = l->s.n - 1;
        bool twin = last >= 0 && l->roles[last] == FREE && chance(g, 35);
        int x = twin ? tamed(g, obtain(g, form_of(g, l->s.in.at[last]))) : pick_portable(g);
        add_carry(l, x, form_of(g, x).kind == REAL && chance(g, 20) ? TOTAL : FREE);
    }
}

/* A value for a carry in the body, in the condition or after the loop. */
static int carried(generator *g, const loop *l, int i, int (*make)(generator *, form, double)) {
    form f = form_of(g, l->s.in.at[i]);
    if (l->roles[i] == GROWING) {
        range r = range_of(g->p, f.dims[l->s.axis]);
        f.dims[l->s.axis] = new_symbol(g, r.least, r.most + l->trips);
    }
    return make(g, f,
                f.kind == INDEX        ? INFINITY
                : l->roles[i] == TOTAL ? TAME * (1 + l->trips)
                                       : TAME);
}

static scope open_body(generator *g, const loop *l) {
    scope outer = open_block(g, l->trips);
    for (int i = 0; i < l->s.n; i++) {
        carried(g, l, i, add_parameter);
        if (l->roles[i] == TOTAL && chance(g, 75)) g->visible_count--;
    }
    for (int i = l->s.n; i < l->s.in.count - l->s.limited; i++)
        add_parameter(g, without_axis(form_of(g, l->s.in.at[i]), 0), size_of(g, l->s.in.at[i]));
    return outer;
}

static int next_carry(generator *g, const loop *l, int i) {
    int x = g->scope.block->parameters.at[i];
    form f = form_of(g, x);
    switch (l->roles[i]) {
    case COUNTER: return emit_successor(g, x);
    case TOTAL: return emit_add(g, x, obtain_result(g, f));
    case GROWING: {
        range r = range_of(g->p, f.dims[l->s.axis]);
        int entry = obtain_result(g, with_dim(f, l->s.axis, 1));
        return emit_concat(g, x, entry, l->s.axis, new_symbol(g, r.least + 1, r.most + 1));
    }
    default: return obtain_result(g, f);
    }
}

/* Its shape is the same on every trip. */
static int next_stacked(generator *g, const loop *l) {
    int y = chance(g, 60) ? pick_unused(g) : pick(g, REAL);
    form f = form_of(g, y);
    if (f.rank == MAX_RANK) f = without_axis(f, MAX_RANK - 1);
    for (int i = 0; i < f.rank; i++)
        if (~f.dims[i] >= g->scope.first_symbol) f.dims[i] = 2;
    while (f.rank > 1 && !is_affordable(g, with_axis(f, 0, l->trips)))
        f = without_axis(f, f.rank - 1);
    return fitted(g, y, f);
}

static void close_body(generator *g, loop *l, scope outer, int stacked) {
    values *results = &g->scope.block->results;
    while (results->count < l->s.n) push(results, next_carry(g, l, results->count));
    for (; stacked > 0; stacked--) push(results, next_stacked(g, l));
    l->s.blocks[0] = close_block(g, outer);
}

static void add_condition(generator *g, loop *l) {
    scope outer = open_block(g, l->trips + 1);
    for (int i = 0; i < l->s.n; i++) carried(g, l, i, add_parameter);
    if (chance(g, 15)) add_moves(g, 1);
    bool counts = l->roles[0] == COUNTER;
    int go = counts ? emit_less(g, g->scope.block->parameters.at[0], l->end)
                    : obtain(g, scalar_form(TRUTH));
    if (counts && chance(g, 25)) go = emit_and(g, go, obtain(g, scalar_form(TRUTH)));
    push(&g->scope.block->results, go);
    l->s.blocks[1] = close_block(g, outer);
}

static void finish(generator *g, loop *l) {
    static const int budgets[] = {1, 200, 2000, 50000};
    if (chance(g, l->trips > 6 ? 50 : 15)) l->s.memory = budgets[below(g, LENGTH(budgets))];
    const values *results = &l->s.blocks[0]->results;
    for (int i = 0; i < l->s.n; i++) push(&l->s.out, carried(g, l, i, new_value));
    bool stops_early = l->s.limited || l->s.blocks[1];
    dim trips = results->count > l->s.n && stops_early ? new_symbol(g, 0, l->trips) : l->entries;
    for (int i = l->s.n; i < results->count; i++)
        push(&l->s.out, new_value(g, with_axis(form_of(g, results->at[i]), 0, trips),
                                  size_of(g, results->at[i])));
    append_control(g, l->s);
}

/* The long ones make lists grow, and gradients recompute in several stages. */
static int random_trips(generator *g) {
    return g->scope.trips == 1 && chance(g, 10) ? between(g, 9, 24) : between(g, 1, 5);
}

/* A number of trips, up to `limit`. */
static int obtain_count(generator *g, dim limit) {
    if (chance(g, 45)) return emit_integer(g, least(g, limit));
    int count = index_below(g, scalar_form(INDEX), limit, 1);
    return chance(g, 50) ? count : emit_remainder(g, count, limit);
}

static void set_limit(loop *l, int limit) {
    l->s.limited = true;
    push(&l->s.in, limit);
}

static void add_while(generator *g) {
    static const operation op = {"while", trace_while};
    loop l = {{&op}, .trips = random_trips(g)};
    if (!may_nest(g, l.trips)) return;
    bool counts = chance(g, 65);
    l.end = obtain_count(g, l.trips);
    if (counts) add_carry(&l, emit_integer(g, 0), COUNTER);
    add_carries(g, &l, between(g, 1, 3));
    form f = form_of(g, l.s.in.at[l.s.n - 1]);
    l.s.axis = random_axis(g, f);
    if (f.kind == REAL && l.s.axis >= 0 && chance(g, 25) &&
        is_affordable(g, with_dim(f, l.s.axis, most(g, f.dims[l.s.axis]) + l.trips)))
        l.roles[l.s.n - 1] = GROWING;
    if (!counts || chance(g, 30)) set_limit(&l, counts ? obtain_count(g, l.trips) : l.end);
    scope outer = open_body(g, &l);
    add_moves(g, between(g, 1, 5));
    close_body(g, &l, outer, 0);
    add_condition(g, &l);
    finish(g, &l);
}

static const operation scan = {"scan", trace_scan};

static void add_scan(generator *g) {
    int xs = pick(g, REAL);
    if (!form_of(g, xs).rank || !may_nest(g, most(g, form_of(g, xs).dims[0]))) {
        form f = form_of(g, xs).rank ? without_axis(form_of(g, xs), 0) : form_of(g, xs);
        xs = obtain(g, with_axis(f, 0, chance(g, 50) ? ~0 : random_trips(g)));
    }
    loop l = {{&scan}, .entries = form_of(g, xs).dims[0]};
    l.trips = (int)fmax(1, most(g, l.entries));
    if (!may_nest(g, l.trips)) return;
    add_carries(g, &l, between(g, 0, 3));
    bool counts_only = l.s.n && chance(g, 10), stops = l.s.n && chance(g, 15);
    if (!counts_only) push(&l.s.in, xs);
    if (chance(g, 30)) push(&l.s.in, obtain(g, FORM(chance(g, 50) ? INDEX : REAL, l.entries)));
    if (counts_only || chance(g, 20)) set_limit(&l, obtain_count(g, l.entries));
    l.s.reverse = !stops && chance(g, 30);
    scope outer = open_body(g, &l);
    add_moves(g, between(g, 1, 5));
    close_body(g, &l, outer, between(g, !l.s.n, 2));
    if (stops) add_condition(g, &l);
    finish(g, &l);
}

/* x W + h U + b, cut into gates which are then mixed with h. */
static int emit_cell(generator *g, int x, int h) {
    dim width = form_of(g, h).dims[1];
    int gates = g->p->is_large ? between(g, 1, 2) : between(g, 1, 3);
    int from_x = emit_matmul(g, x, new_weights(g, form_of(g, x).dims[1], gates * width));
    int sum = emit_add(g, from_x, emit_matmul(g, h, new_weights(g, width, gates * width)));
    if (chance(g, 70)) sum = emit_add(g, sum, obtain_shared(g, FORM(REAL, gates * width)));
    if (gates == 1) return emit_function(g, sum);
    for (int i = 0; i < gates; i++)
        h = emit_mix(g, h, emit_function(g, emit_slice(g, sum, 1, i * width, width)));
    return h;
}

/* A scan over [T,B,D] with a [B,H] state, whose rows mostly stay apart. */
void add_recurrence(generator *g) {
    static const dim widths[] = {64, 72, 96, 101, 128};
    bool large = g->p->is_large;
    loop l = {{&scan}, .entries = chance(g, 70) ? ~0 : between(g, 1, 6)};
    l.trips = most(g, l.entries);
    if (!may_nest(g, l.trips)) return;
    dim rows = chance(g, 50) ? ~1 : between(g, least(g, ~1), most(g, ~1));
    dim width = large ? widths[below(g, LENGTH(widths))] : between(g, 1, 6);
    dim features = between(g, 1, large ? 24 : 4);
    form state = FORM(REAL, rows, width), inputs = FORM(REAL, l.entries, rows, features);
    for (int i = between(g, 1, 2); i > 0; i--) add_carry(&l, tamed(g, obtain(g, state)), FREE);
    if (chance(g, 25)) add_carry(&l, emit_constant(g, without_axis(state, 1)), TOTAL);
    if (chance(g, 20))
        push(&l.s.in, emit_swap(g, new_input(g, FORM(REAL, rows, l.entries, features), 1), 0, 1));
    else
        push(&l.s.in, chance(g, 70) ? new_input(g, inputs, 1) : tamed(g, obtain(g, inputs)));
    if (chance(g, 15)) set_limit(&l, obtain_count(g, l.entries));
    l.s.reverse = chance(g, 25);

    view before = g->scope.view;
    g->scope.view = ROW_VALUES;
    scope outer = open_body(g, &l);
    outer.view = before;
    g->scope.rows = rows;
    const values *parameters = &g->scope.block->parameters;
    int old = parameters->at[0], h = emit_cell(g, parameters->at[l.s.n], old);
    if (chance(g, 25)) g->scope.view = ALL_VALUES;
    add_moves(g, between(g, 0, 3));
    if (chance(g, 60)) h = emit_mix(g, h, fitted(g, pick_unused(g), state));
    h = tamed(g, h);
    if (chance(g, 25)) {
        int lengths = new_input(g, FORM(INDEX, rows, 1), 5);
        h = emit_where(g, emit_less(g, emit_trip(g), lengths), h, old);
    }
    push(&g->scope.block->results, h);
    close_body(g, &l, outer, between(g, 0, 2));
    finish(g, &l);
}

const move loop_moves[] = {{add_while, 9, true}, {add_scan, 12}, {add_recurrence, 3}, {0}};
