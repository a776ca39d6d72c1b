/* Gradients within a program. The program's own gradient is then a second derivative. */
#include "random/operations.h"

/* Nothing is known of a gradient's size, so whatever multiplies it squashes it first. */
#define UNTAMED (4 * TAME)

static gy_value gradient_by(interpreter *in, const statement *s, gy_value y, gy_value wrt) {
    gy_grad_options options = {sizeof options, .unconnected_zeros = true};
    if (s->axis) options.cotangent = pattern(in, gy_shape_of(y), s->x);
    return gy_grad(s->axis ? y : weighted_sum(in, y, s->x), wrt, &options);
}

TRACE(trace_gradient) { return gy_to_dense(gradient_by(in, s, x[0], x[1])); }

TRACE(trace_variable_gradient) {
    return gy_to_dense(gradient_by(in, s, x[0], gy_ref(in->t, in->variables[s->n])));
}

/* A sparse gradient stays so. */
TRACE(trace_descend) {
    gy_var *var = in->variables[s->n];
    gy_value slope = gradient_by(in, s, x[0], gy_ref(in->t, var));
    gy_update(in->t, var, gy_mul(slope, gy_scalar(in->t, -0.02)));
    return GY_NONE;
}

/* Adds some work, and returns a statement whose first operand depends on that and on x. */
static statement differentiation(generator *g, const operation *op, int x) {
    add_moves(g, between(g, 1, 3));
    int y = pick_unused(g);
    y = emit_function(g, emit_mix(g, y, fitted(g, x, form_of(g, y))));
    statement s = {op, VALUES(y), .axis = chance(g, 30)};
    s.x = within(g, 3);
    return s;
}

/* An input belongs to no block, and reads of a variable may or may not be one value. */
static bool is_own_value(const generator *g, int x) {
    for (const statement *s = g->scope.block->first; s; s = s->next)
        for (int i = 0; i < s->out.count; i++)
            if (s->out.at[i] == x) return s->in.count > 0;
    const values *parameters = &g->scope.block->parameters;
    return parameters->count && x <= parameters->at[parameters->count - 1];
}

/* Only by a value of this block, from which no capture can have been computed. */
static void add_gradient(generator *g) {
    static const operation gradient = {"gradient", trace_gradient};
    int own = g->visible_count - g->scope.first_visible;
    int x = own ? g->visible[g->scope.first_visible + below(g, own)] : NO_VALUE;
    if (x == NO_VALUE || form_of(g, x).kind != REAL || !is_own_value(g, x))
        x = emit_function(g, pick(g, REAL));
    for (int order = chance(g, 20) ? 2 : 1; order > 0; order--) {
        statement s = differentiation(g, &gradient, x);
        push(&s.in, x);
        produce(g, s, form_of(g, x), UNTAMED);
    }
}

/* The variable is a new one, for the same reason. */
static void add_training(generator *g) {
    static const operation descend = {"descend", trace_descend},
                           gradient = {"variable_gradient", trace_variable_gradient};
    form f = FORM(REAL, between(g, 2, 5));
    if (chance(g, 70)) f = with_axis(f, 1, between(g, 1, 4));
    int variable = new_variable(g, f, TAME), w = emit_read(g, variable), x = w;
    if (chance(g, 40)) {
        g->visible_count--;
        x = emit_gather(g, w, 0, index_below(g, FORM(INDEX, random_dim(g)), f.dims[0], 0));
    }
    source *own = &g->p->sources[variable];
    own->is_in_training = true;
    statement s = differentiation(g, g->p->stops_gradient ? &descend : &gradient, x);
    own->is_in_training = false;
    own->has_inner_update = g->p->stops_gradient && g->scope.depth > 0;
    s.n = variable;
    if (g->p->stops_gradient)
        append(g, s);
    else
        emit_add(g, w, emit_scale(g, produce(g, s, f, UNTAMED), -0.05));
}

static gy_value sine_rule(gy_trace *t, gy_value argument, void *user) {
    (void)t, (void)user;
    return gy_mul(gy_cos(gy_at(argument, 0)), gy_at(argument, 2));
}

TRACE(trace_custom_sine) {
    if (in->p->transform == FORWARD_MODE) return gy_sin(x[0]); /* that refuses custom gradients */
    return gy_custom_gradient(x[0], gy_sin(x[0]), sine_rule, NULL, NULL);
}

TRACE(trace_stop) { return gy_stop_gradient(x[0]); }

static void add_rule(generator *g) {
    static const operation sine = {"custom_sine", trace_custom_sine},
                           stop = {"stop_gradient", trace_stop};
    int x = pick(g, REAL);
    bool stops = g->p->stops_gradient && chance(g, 60);
    produce(g, (statement){stops ? &stop : &sine, VALUES(x)}, form_of(g, x),
            stops ? size_of(g, x) : 1);
}

const move gradient_moves[] = {{add_gradient, 4}, {add_training, 2}, {add_rule, 1, true}, {0}};
