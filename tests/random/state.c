/* Variables and random draws. A statement names a variable by its number among the sources. */
#include "random/operations.h"

TRACE(trace_read) { return gy_read(in->t, in->variables[s->n]); }
TRACE(trace_assign) { return gy_assign(in->t, in->variables[s->n], x[0]); }

TRACE(trace_update) {
    gy_update(in->t, in->variables[s->n], x[0]);
    return GY_NONE;
}

TRACE(trace_update_rows) {
    gy_var *var = in->variables[s->n];
    gy_update(in->t, var, gy_slices(x[0], x[1], gy_int(in->t, gy_var_get(var).shape.dims[0])));
    return GY_NONE;
}

static const operation reading = {"read", trace_read}, assign = {"assign", trace_assign},
                       update = {"update", trace_update},
                       update_rows = {"update_rows", trace_update_rows};

static value variable_value(const generator *g, int variable) {
    return g->p->values[g->p->sources[variable].value];
}

int emit_read(generator *g, int variable) {
    value v = variable_value(g, variable);
    return produce(g, (statement){&reading, .n = variable}, v.form,
                   v.form.kind == INDEX ? INFINITY : v.size);
}

void emit_assign(generator *g, int variable, int x) {
    double room = variable_value(g, variable).size;
    if (form_of(g, x).kind == REAL && size_of(g, x) > room) {
        x = tamed(g, x);
        if (size_of(g, x) > room) x = emit_scale(g, x, room / size_of(g, x));
    }
    append(g, (statement){&assign, VALUES(x), .n = variable});
}

int new_weights(generator *g, dim inputs, dim outputs) {
    view before = g->scope.view;
    if (before == ROW_VALUES) g->scope.view = SHARED_VALUES;
    bool transposed = chance(g, 20);
    form f = transposed ? FORM(REAL, outputs, inputs) : FORM(REAL, inputs, outputs);
    double size = 1.3 / sqrt(fmax(1, most(g, inputs)));
    int x = is_known(f, 0) && chance(g, 60) ? emit_read(g, new_variable(g, f, size))
                                            : new_input(g, f, size);
    if (transposed) x = emit_swap(g, x, 0, 1);
    g->scope.view = before;
    return x;
}

static int obtain_variable(generator *g) {
    int chosen = -1, seen = 0;
    for (int i = 0; i < g->p->source_count; i++)
        if (g->p->sources[i].is_variable && below(g, ++seen) == 0) chosen = i;
    if (chosen >= 0 && chance(g, 80)) return chosen;
    form f = form_of(g, pick(g, REAL));
    for (int i = 0; i < f.rank; i++) f.dims[i] = most(g, f.dims[i]);
    return chance(g, 12) ? new_variable(g, scalar_form(INDEX), 5) : new_variable(g, f, TAME);
}

static void add_read(generator *g) { emit_read(g, obtain_variable(g)); }

/* No gradient passes through an assignment, so finite differences would disagree with it. */
static bool may_assign(const generator *g, int variable) {
    return g->p->stops_gradient || !g->p->has_gradient ||
           variable_value(g, variable).form.kind != REAL;
}

static void add_assignment(generator *g) {
    int variable = obtain_variable(g);
    form f = variable_value(g, variable).form;
    if (!may_assign(g, variable)) return;
    int old = chance(g, 70) ? emit_read(g, variable) : obtain(g, f);
    emit_assign(g, variable, f.kind == INDEX ? emit_successor(g, old) : obtain_result(g, f));
    if (chance(g, 50)) emit_read(g, variable);
}

static void add_exchange(generator *g) {
    int a = obtain_variable(g);
    value v = variable_value(g, a);
    if (!may_assign(g, a)) return;
    int b = new_variable(g, v.form, v.size), x = emit_read(g, a), y = emit_read(g, b);
    emit_assign(g, a, y);
    emit_assign(g, b, x);
}

static void add_update(generator *g) {
    if (!g->p->stops_gradient) return;
    int variable = obtain_variable(g);
    value v = variable_value(g, variable);
    source *own = &g->p->sources[variable];
    if (v.form.kind != REAL || own->is_in_training) return;
    own->has_inner_update |= g->scope.depth > 0;
    bool sparse = v.form.rank && v.form.dims[0] && chance(g, 50);
    form f = sparse ? with_dim(v.form, 0, between(g, 0, 3)) : v.form;
    statement s = {sparse ? &update_rows : &update, .n = variable};
    push(&s.in, emit_scale(g, tamed(g, obtain(g, f)), v.size / 16));
    if (sparse) push(&s.in, index_below(g, FORM(INDEX, f.dims[0]), v.form.dims[0], 0));
    append(g, s);
}

TRACE(trace_uniform) { return gy_random_uniform(in->t, in->p->dtype, result_shape(in, s)); }
TRACE(trace_normal) { return gy_random_normal(in->t, in->p->dtype, result_shape(in, s)); }

static void add_draw(generator *g) {
    static const operation uniform = {"uniform", trace_uniform}, normal = {"normal", trace_normal};
    int x = pick(g, REAL);
    bool is_normal = chance(g, 30);
    int noise =
        produce(g, (statement){is_normal ? &normal : &uniform}, form_of(g, x), 1 + is_normal);
    if (chance(g, 85)) emit_mix(g, x, noise);
}

const move state_moves[] = {
    {add_read, 3},   {add_assignment, 6}, {add_exchange, 1},
    {add_update, 6}, {add_draw, 3, true}, {0},
};
