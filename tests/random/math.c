/* Elementwise work, reductions and products, on reals. Every function is finite everywhere. */
#include "random/operations.h"

static gy_value literal(gy_value like, double x) { return gy_scalar(gy_trace_of(like), x); }
static gy_value above_one(gy_value x) { return gy_add(gy_square(x), literal(x, 1)); }

/* ---- Constants and functions of one operand */

TRACE(trace_constant) { return pattern(in, result_shape(in, s), s->x); }

TRACE(trace_fill) {
    return gy_broadcast(gy_cast(gy_scalar(in->t, s->x), in->p->dtype), result_shape(in, s));
}

int emit_constant(generator *g, form f) {
    static const operation constant = {"constant", trace_constant}, fill = {"fill", trace_fill};
    if (chance(g, 50)) return produce(g, (statement){&fill, .x = between(g, -1, 1)}, f, 1);
    return produce(g, (statement){&constant, .x = within(g, 3)}, f, 1);
}

static gy_value soft_log(gy_value x) { return gy_log(above_one(x)); }
static gy_value soft_sqrt(gy_value x) { return gy_sqrt(above_one(x)); }
static gy_value soft_rsqrt(gy_value x) { return gy_rsqrt(above_one(x)); }
static gy_value soft_pow(gy_value x) { return gy_pow(above_one(x), literal(x, -0.75)); }
static gy_value bell(gy_value x) { return gy_exp(gy_neg(gy_square(x))); }
static gy_value complement(gy_value x) { return gy_sub(literal(x, 1), gy_sigmoid(x)); }

TRACE(trace_unary) { return s->op->unary(x[0]); }

/* The kink is moved to s->x, where no value lies by design. */
TRACE(trace_kinked) {
    gy_value moved = gy_sub(x[0], gy_scalar(in->t, s->x));
    decided(in, gy_greater(moved, gy_scalar(in->t, 0)));
    return s->op->unary(moved);
}

enum { SQUASHING = 8 }; /* the first of these stay within 1 */
static const operation functions[] = {
    {"tanh", trace_unary, gy_tanh},
    {"sin", trace_unary, gy_sin},
    {"sigmoid", trace_unary, gy_sigmoid},
    {"erf", trace_unary, gy_erf},
    {"soft_rsqrt", trace_unary, soft_rsqrt},
    {"soft_pow", trace_unary, soft_pow},
    {"bell", trace_unary, bell},
    {"complement", trace_unary, complement},
    {"neg", trace_unary, gy_neg},
    {"softplus", trace_unary, gy_softplus},
    {"soft_log", trace_unary, soft_log},
    {"soft_sqrt", trace_unary, soft_sqrt},
    {"relu", trace_kinked, gy_relu},
    {"abs", trace_kinked, gy_abs},
};

int emit_function(generator *g, int x) {
    int which = below(g, chance(g, 30) ? 3 : LENGTH(functions));
    return produce(g, (statement){&functions[which], VALUES(x), .x = within(g, 0.3)}, form_of(g, x),
                   which < SQUASHING ? 1 : size_of(g, x) + 0.4);
}

int tamed(generator *g, int x) {
    if (size_of(g, x) <= TAME || form_of(g, x).kind != REAL) return x;
    if (size_of(g, x) <= 3 * TAME && chance(g, 30)) return emit_scale(g, x, 1.5 / size_of(g, x));
    return produce(g, (statement){&functions[0], VALUES(x)}, form_of(g, x), 1);
}

TRACE(trace_scale) { return gy_mul(x[0], gy_scalar(in->t, s->x)); }

int emit_scale(generator *g, int x, double factor) {
    static const operation scale = {"scale", trace_scale};
    return produce(g, (statement){&scale, VALUES(x), .x = factor}, form_of(g, x),
                   size_of(g, x) * fabs(factor));
}

static void add_function(generator *g) { emit_function(g, pick(g, REAL)); }

static void add_scale(generator *g) {
    int x = pick(g, REAL);
    emit_scale(g, x, chance(g, 30) ? between(g, -1, 1) : within(g, 1.2));
}

/* ---- Functions of several */

static gy_value soft_div(gy_value a, gy_value b) { return gy_div(a, above_one(b)); }

TRACE(trace_binary) { return s->op->binary(x[0], x[1]); }

TRACE(trace_extreme) {
    gy_value moved = gy_add(x[1], gy_scalar(in->t, s->x));
    decided(in, gy_greater(x[0], moved));
    return s->op->binary(x[0], moved);
}

static const operation add = {"add", trace_binary, .binary = gy_add},
                       sub = {"sub", trace_binary, .binary = gy_sub},
                       mul = {"mul", trace_binary, .binary = gy_mul},
                       quotient = {"soft_div", trace_binary, .binary = soft_div},
                       maximum = {"maximum", trace_extreme, .binary = gy_maximum},
                       minimum = {"minimum", trace_extreme, .binary = gy_minimum};

int emit_add(generator *g, int a, int b) {
    return produce(g, (statement){&add, VALUES(a, b)}, form_of(g, a),
                   size_of(g, a) + size_of(g, b));
}

/* b may also be something that broadcasts to a. */
int emit_mix(generator *g, int a, int b) {
    static const operation *const choices[] = {&add, &add, &add,      &add,     &sub,    &mul,
                                               &mul, &mul, &quotient, &maximum, &minimum};
    const operation *op = choices[below(g, LENGTH(choices))];
    a = tamed(g, a);
    b = tamed(g, b);
    statement s = {op, chance(g, 50) ? VALUES(a, b) : VALUES(b, a)};
    if (op->trace == trace_extreme) s.x = within(g, 0.3);
    double size = op == &mul ? size_of(g, a) * size_of(g, b) : size_of(g, a) + size_of(g, b);
    return produce(g, s, form_of(g, a), size);
}

/* Something that broadcasts to that form. */
static int obtain_partner(generator *g, form f) {
    form own = f;
    if (chance(g, 60)) return obtain(g, f);
    for (int i = 0; i < f.rank; i++)
        if (chance(g, 30)) own.dims[i] = 1;
    while (own.rank && chance(g, 35)) own = without_axis(own, 0);
    return own.rank == f.rank ? obtain(g, own) : obtain_shared(g, own);
}

static void add_mix(generator *g) {
    int a = pick(g, REAL);
    emit_mix(g, a, obtain_partner(g, form_of(g, a)));
}

/* The rare long one passes the limits of a fused group. */
static void add_chain(generator *g) {
    int x = pick(g, REAL);
    bool is_long =
        g->scope.trips == 1 && !g->p->is_large && g->p->value_count < 200 && chance(g, 6);
    for (int i = is_long ? between(g, 30, 70) : between(g, 2, 5); i > 0; i--)
        x = chance(g, 40) ? emit_function(g, x) : emit_mix(g, x, obtain_partner(g, form_of(g, x)));
}

TRACE(trace_where) { return gy_where(x[0], x[1], x[2]); }

int emit_where(generator *g, int condition, int a, int b) {
    static const operation where = {"where", trace_where};
    return produce(g, (statement){&where, VALUES(condition, a, b)}, form_of(g, a),
                   fmax(size_of(g, a), size_of(g, b)));
}

static void add_where(generator *g) {
    int a = pick(g, REAL), b = obtain_partner(g, form_of(g, a));
    emit_where(g, obtain(g, chance(g, 25) ? scalar_form(TRUTH) : as_kind(form_of(g, a), TRUTH)), a,
               b);
}

TRACE(trace_mask) { return gy_mul(x[1], gy_where(x[0], gy_scalar(in->t, 1), gy_scalar(in->t, 0))); }

static void add_mask(generator *g) {
    static const operation mask = {"mask", trace_mask};
    int x = pick(g, REAL), kept = obtain(g, as_kind(form_of(g, x), TRUTH));
    produce(g, (statement){&mask, VALUES(kept, x)}, form_of(g, x), size_of(g, x));
}

TRACE(trace_round_trip) {
    gy_value wide = gy_cast(x[0], GY_F64);
    return gy_cast(gy_sin(wide), in->p->dtype);
}

static void add_round_trip(generator *g) {
    static const operation round_trip = {"sin_in_f64", trace_round_trip};
    int x = pick(g, REAL);
    produce(g, (statement){&round_trip, VALUES(x)}, form_of(g, x), 1);
}

/* ---- Reductions: along the axes whose bits are in `axis`, which stay if `n` is set */

static gy_axes axes_of(const statement *s, bool keep) {
    gy_axes axes = {keep};
    for (int i = 0; i < MAX_RANK; i++)
        if (s->axis >> i & 1) axes.axes[axes.count++] = i;
    return axes;
}

TRACE(trace_reduce) {
    gy_axes axes = axes_of(s, s->n);
    return s->op->reduce(x[0], &axes);
}

/* The pattern parts elements that are equal but for rounding. */
TRACE(trace_reduce_extreme) {
    gy_axes axes = axes_of(s, s->n), kept = axes_of(s, true);
    gy_value parted = gy_add(x[0], pattern(in, gy_shape_of(x[0]), 0.1));
    if (in->eager) decided(in, gy_equal(parted, s->op->reduce(parted, &kept)));
    return s->op->reduce(parted, &axes);
}

static const operation reductions[] = {
    {"reduce_sum", trace_reduce, .reduce = gy_reduce_sum},
    {"reduce_mean", trace_reduce, .reduce = gy_reduce_mean},
    {"logsumexp", trace_reduce, .reduce = gy_logsumexp},
    {"reduce_max", trace_reduce_extreme, .reduce = gy_reduce_max},
    {"reduce_min", trace_reduce_extreme, .reduce = gy_reduce_min},
};

/* Only a sum is finite for no elements, and it is too large for many. */
static int emit_reduce(generator *g, int x, int axes, bool keep, int choices) {
    form f = form_of(g, x);
    double fewest = 1, count = 1;
    for (int i = f.rank - 1; i >= 0; i--) {
        if (!(axes >> i & 1)) continue;
        fewest *= least(g, f.dims[i]);
        count *= most(g, f.dims[i]);
        f = keep ? with_dim(f, i, 1) : without_axis(f, i);
    }
    int which = fewest == 0 ? 0 : between(g, count > 16, choices - 1);
    double size = which == 0 ? size_of(g, x) * fmax(1, count) : size_of(g, x) + (which > 1);
    int y =
        produce(g, (statement){&reductions[which], VALUES(x), .axis = axes, .n = keep}, f, size);
    return which == 0 && count > 6 ? emit_scale(g, y, 2 / count) : y;
}

int emit_sum(generator *g, int x, int axis, bool keep) {
    return emit_reduce(g, x, 1 << axis, keep, 2);
}

static void add_reduction(generator *g) {
    int x = pick(g, REAL), axis = random_axis(g, form_of(g, x));
    if (axis < 0) return;
    int axes = 1 << axis;
    while (chance(g, 30)) axes |= 1 << random_axis(g, form_of(g, x));
    bool keep = chance(g, 50);
    int y = emit_reduce(g, x, axes, keep, LENGTH(reductions));
    if (keep && chance(g, 70)) emit_mix(g, x, y);
}

TRACE(trace_softmax) { return gy_softmax(x[0], s->axis); }
TRACE(trace_log_softmax) { return gy_log_softmax(x[0], s->axis); }
TRACE(trace_cumsum) { return gy_cumsum(x[0], s->axis); }

static void add_along_axis(generator *g) {
    static const operation ops[] = {
        {"softmax", trace_softmax}, {"log_softmax", trace_log_softmax}, {"cumsum", trace_cumsum}};
    int x = pick(g, REAL), axis = random_axis(g, form_of(g, x)), which = below(g, LENGTH(ops));
    if (axis < 0) return;
    double count = most(g, form_of(g, x).dims[axis]);
    const double sizes[] = {1, 2 * size_of(g, x) + log1p(count), size_of(g, x) * count};
    if (sizes[which] <= 16 * TAME)
        produce(g, (statement){&ops[which], VALUES(x), .axis = axis}, form_of(g, x), sizes[which]);
}

/* ---- Products */

/* Leading axes are those of a. */
int emit_matmul(generator *g, int a, int b) {
    static const operation matmul = {"matmul", trace_binary, .binary = gy_matmul};
    form left = form_of(g, a), right = form_of(g, b);
    int last = left.rank - 1;
    form f = right.rank == 1 ? without_axis(left, last)
                             : with_dim(left, last, right.dims[right.rank - 1]);
    double size = size_of(g, a) * size_of(g, b) * sqrt(most(g, left.dims[last]));
    int y = produce(g, (statement){&matmul, VALUES(a, b)}, f, size);
    return size > 4 * TAME ? emit_scale(g, y, TAME / size) : y;
}

static void add_product(generator *g) {
    int a = tamed(g, pick(g, REAL));
    form f = form_of(g, a);
    if (random_axis(g, f) < 0) return;
    dim inner = f.dims[f.rank - 1], columns = chance(g, 40) ? inner : random_dim(g);
    form right = FORM(REAL, inner, columns), result = with_dim(f, f.rank - 1, columns);
    if (!is_affordable(g, right) || !is_affordable(g, result)) return;
    int b;
    if (is_known(right, INPUT_SYMBOLS) && chance(g, 40))
        b = new_weights(g, inner, columns);
    else if (f.rank > 2 && chance(g, 40))
        b = obtain(g, with_dim(result, f.rank - 2, inner));
    else
        b = obtain_shared(g, chance(g, 15) ? FORM(REAL, inner) : right);
    int y = emit_matmul(g, a, b);
    if (chance(g, 50)) emit_add(g, y, obtain_partner(g, form_of(g, y)));
}

const move math_moves[] = {
    {add_function, 6, true},
    {add_scale, 2, true},
    {add_mix, 10, true},
    {add_chain, 4, true},
    {add_where, 3, true},
    {add_reduction, 6, true},
    {add_along_axis, 2, true},
    {add_product, 10, true},
    {add_round_trip, 1, true},
    {add_mask, 1, true},
    {0},
};
