/* Checks a solver's arguments, and converts between the user's nests and flat vectors. */
#include "solvers/problem.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

#include "gyre/binding.h"
#include "nn/parts.h"
#include "solvers/shorthands.h"
#include "trace/steps.h"
#include "trace/tracer.h"

static bool is_sound(const problem *p) { return gy_trace_status(p->t) == GY_OK; }

/* Sets the problem's type to that of the nest's first tensor of typed floats, if there is one. */
static bool takes_type_of(problem *p, gy_value nest) {
    gy_value leaves = gy_flatten(p->t, nest);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        gy_value leaf = gy_at(leaves, i);
        if (gy_kind_of(leaf) != GY_KIND_TENSOR || gy_is_literal(leaf)) continue;
        if (!dtype_is_float(gy_dtype_of(leaf))) continue;
        p->dtype = gy_dtype_of(leaf);
        return true;
    }
    return false;
}

/* What the callbacks of `nn_map` below work with. Each uses only some of the fields. */
typedef struct walk {
    const problem *p;
    const char *what;
    gy_value values;
    gy_value offset;
    bool is_option; /* any numeric type will do, and None stands for `usual` */
    bool gives_literals;
    double usual;
} walk;

static gy_value typed(const walk *w, gy_value leaf) {
    const problem *p = w->p;
    if (!nn_check_tensor(p->t, p->op, w->what, leaf, NN_ANY, 0)) return nn_poison(p->t);
    if (w->is_option || gy_is_literal(leaf) || gy_dtype_of(leaf) == p->dtype)
        return gy_cast(gy_to_dense(leaf), p->dtype);
    return nn_fail(p->t, p->op, "%s must hold %s throughout, not %s", w->what,
                   gy_dtype_name(p->dtype), gy_dtype_name(gy_dtype_of(leaf)));
}

static gy_value as_vector(gy_value leaf, int64_t position, void *user) {
    (void)position;
    return gy_reshape(typed(user, leaf), GY_SHAPE(GY_ANY));
}

static gy_value joined(const problem *p, const char *what, gy_value nest) {
    gy_value leaves = gy_flatten(p->t, nest);
    int64_t count = 0;
    gy_value *parts = trace_scratch(p->t, gy_length(leaves), sizeof *parts);
    for (int64_t i = 0; parts && i < gy_length(leaves); i++)
        if (!nn_is_none(gy_at(leaves, i))) parts[count++] = gy_at(leaves, i);
    if (!count) return nn_fail(p->t, p->op, "%s must hold a tensor", what);
    return gy_concat(gy_tuple(p->t, parts, count), 0);
}

gy_value problem_flat(const problem *p, const char *what, gy_value nest) {
    return joined(p, what, nn_map(p->t, nest, as_vector, &(walk){p, what}));
}

bool problem_begin(problem *p, const char *what, gy_value probe, gy_value hint) {
    if (!p->f) nn_fail(p->t, p->op, "the function is NULL");
    p->dtype = GY_F64;
    bool is_typed = takes_type_of(p, p->like);
    p->start = problem_flat(p, what, p->like);
    if (!is_sound(p)) return false;
    p->checks = gy_trace_set_check_numerics(p->t, false);
    if (!is_typed) {
        p->literal = !takes_type_of(p, problem_call(p, probe)) && !takes_type_of(p, hint);
        p->start = gy_cast(p->start, p->dtype);
    }
    p->epsilon = p->dtype == GY_F32 ? FLT_EPSILON : DBL_EPSILON;
    p->n = gy_dim(p->start, 0);
    if (!p->n) nn_fail(p->t, p->op, "%s has no elements", what);
    if (!is_sound(p)) problem_end(p);
    return is_sound(p);
}

void problem_end(const problem *p) { gy_trace_set_check_numerics(p->t, p->checks); }

gy_value problem_call(const problem *p, gy_value argument) {
    return trace_call(p->t, p->f, argument, p->user);
}

bool problem_is_nested(const problem *p) { return p->t->plain_calls > 0; }

gy_value problem_number(const problem *p, double number) {
    return gy_cast(gy_scalar(p->t, number), p->dtype);
}

static gy_value next_part(gy_value like, int64_t position, void *user) {
    (void)position;
    walk *w = user;
    gy_trace *t = w->p->t;
    gy_shape own = gy_shape_of(like), shape = gy_shape_of(w->values);
    if (!is_sound(w->p)) return nn_poison(t);
    if (--shape.rank + own.rank > GY_MAX_RANK)
        return nn_fail(t, w->p->op, "the result would have more than %d axes", GY_MAX_RANK);
    gy_value count = gy_int(t, 1);
    for (int64_t i = 0; i < own.rank; i++) {
        shape.dims[shape.rank++] = own.dims[i];
        count = gy_mul(count, gy_dim_value(t, own.dims[i]));
    }
    gy_value part = w->values;
    if (gy_kind_of(w->p->like) != GY_KIND_TENSOR)
        part = gy_slice(part, -1, gy_dim_from(w->offset, GY_ANY),
                        gy_dim(gy_reshape(like, GY_SHAPE(GY_ANY)), 0));
    w->offset = gy_add(w->offset, count);
    part = gy_reshape(part, shape);
    return w->gives_literals ? gy_literal(part) : part;
}

static gy_value split(const problem *p, gy_value flat, bool literal) {
    walk w = {p, .values = flat, .offset = gy_int(p->t, 0), .gives_literals = literal};
    return nn_map(p->t, p->like, next_part, &w);
}

gy_value problem_nest(const problem *p, gy_value flat) { return split(p, flat, false); }
gy_value problem_result(const problem *p, gy_value flat) { return split(p, flat, p->literal); }

/* False only if the shapes are known not to fit while tracing. */
static bool fits(gy_shape from, gy_shape to, bool may_stretch) {
    for (int64_t i = 1; i <= to.rank; i++) {
        int64_t has = i <= from.rank ? from.dims[from.rank - i] : 1, needs = to.dims[to.rank - i];
        if (has >= 0 && needs >= 0 && has != needs && !(has == 1 && may_stretch)) return false;
    }
    return from.rank <= to.rank;
}

static gy_value matching_part(gy_value like, int64_t position, void *user) {
    const walk *w = user;
    const problem *p = w->p;
    gy_value leaf = gy_kind_of(w->values) == GY_KIND_TUPLE ? gy_at(w->values, position) : w->values;
    bool may_stretch = w->is_option || gy_is_literal(leaf);
    leaf = w->is_option && nn_is_none(leaf) ? problem_number(p, w->usual) : typed(w, leaf);
    gy_shape shape = gy_shape_of(like);
    if (!fits(gy_shape_of(leaf), shape, may_stretch))
        return nn_fail(p->t, p->op, "%s has shape %s where the unknowns have %s", w->what,
                       nn_describe(gy_shape_of(leaf)).text, nn_describe(shape).text);
    return gy_reshape(gy_broadcast(leaf, shape), GY_SHAPE(GY_ANY));
}

/* The leaves of a nest as a tuple, after checking that it nests like the unknowns. */
static gy_value matching_leaves(const problem *p, const char *what, gy_value nest) {
    gy_value leaves = gy_flatten(p->t, nest);
    int64_t count = gy_length(gy_flatten(p->t, p->like));
    if (gy_length(leaves) != count)
        return nn_fail(p->t, p->op, "%s must nest like the unknowns, but has %lld leaves for %lld",
                       what, (long long)gy_length(leaves), (long long)count);
    for (int64_t i = 0; i < count; i++)
        if (strcmp(gy_path(nest, i), gy_path(p->like, i)) != 0)
            return nn_fail(p->t, p->op, "%s has the path \"%s\" where the unknowns have \"%s\"",
                           what, gy_path(nest, i), gy_path(p->like, i));
    return leaves;
}

static gy_value matched(walk w) {
    gy_value flat = joined(w.p, w.what, nn_map(w.p->t, w.p->like, matching_part, &w));
    return gy_ensure_shape(flat, GY_SHAPE(w.p->n));
}

gy_value problem_flat_like(const problem *p, const char *what, gy_value nest) {
    return matched((walk){p, what, matching_leaves(p, what, nest)});
}

gy_value problem_spread(const problem *p, const char *what, gy_value option, double usual) {
    bool is_lone = nn_is_none(option) || gy_kind_of(option) == GY_KIND_TENSOR;
    gy_value values = is_lone ? option : matching_leaves(p, what, option);
    return matched((walk){p, what, values, .is_option = true, .usual = usual});
}

gy_value problem_scalar(const problem *p, const char *what, gy_value option, double usual,
                        gy_dtype dtype) {
    if (nn_is_none(option)) option = gy_scalar(p->t, usual);
    nn_check_tensor(p->t, p->op, what, option, NN_ANY, 0);
    return gy_stop_gradient(gy_cast(nn_expect_shape(p->op, what, option, GY_SCALAR), dtype));
}

gy_value problem_limit(const problem *p, const char *what, gy_value option, int64_t usual) {
    if (nn_is_none(option)) return gy_int(p->t, usual);
    if (!nn_check_tensor(p->t, p->op, what, option, NN_INTEGERS, 0)) return nn_poison(p->t);
    gy_value limit = gy_cast(nn_expect_shape(p->op, what, option, GY_SCALAR), GY_I64);
    char message[80];
    (void)snprintf(message, sizeof message, "%s: %s cannot be negative", p->op, what);
    gy_check(gy_greater_equal(limit, gy_int(p->t, 0)), message);
    return limit;
}
