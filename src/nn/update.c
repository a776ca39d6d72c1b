/* Implements the optimizers' update rules. Each is written once, over the rows that an update
   touches: all of a variable, or only those that its sparse gradient names. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "gyre/binding.h"
#include "gyre/grad.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/slices.h"
#include "nn/arguments.h"
#include "nn/optimizer.h"
#include "nn/parts.h"
#include "replicas/alike.h"
#include "replicas/combine.h"
#include "trace/scaled_squares.h"
#include "trace/steps.h"

static const char op[] = "apply_gradients";

typedef struct update {
    gy_trace *t;
    const gy_optimizer *optimizer;
    /* f64 scalars, since 1 - beta^step has few good digits in f32. */
    gy_value rate, mean_correction, root_correction;
    gy_value finite; /* whether the gradients are, if the optimizer skips those that are not */
    gy_var *var;
    gy_value rows; /* None for all */
} update;

static gy_value read_rows(const update *u, gy_var *var) {
    gy_value all = gy_read(u->t, var);
    return nn_is_none(u->rows) ? all : gy_gather(all, 0, u->rows);
}

static gy_value unless_skipped(const update *u, gy_value x, gy_value otherwise) {
    return nn_is_none(u->finite) ? x : gy_where(u->finite, x, otherwise);
}

static void add_to_rows(const update *u, gy_var *var, gy_value change) {
    change = unless_skipped(u, change, gy_int(u->t, 0));
    if (!nn_is_none(u->rows))
        change = gy_slices(change, u->rows, gy_int(u->t, u->var->tensor.shape.dims[0]));
    gy_update(u->t, var, change);
}

static gy_value scaled(gy_value x, gy_value factor) {
    return gy_mul(x, gy_cast(factor, gy_dtype_of(x)));
}

/* A slot's name does not depend on the scopes that are open, so this is no `gy_parameter`. */
static gy_var *find_slot(const update *u, const char *name, double initial) {
    const gy_optimizer *optimizer = u->optimizer;
    size_t size = strlen(optimizer->name) + strlen(u->var->name) + strlen(name) + sizeof "//";
    char *path = trace_scratch(u->t, 1, size);
    if (!path) return NULL;
    (void)snprintf(path, size, "%s/%s/%s", optimizer->name, u->var->name, name);
    error e = {0};
    const gy_var_options *start = GY_OPTIONS(gy_var_options, .scale = initial, .frozen = true);
    gy_var *slot = variable_declare(
        optimizer->context,
        (declaration){path, u->var->tensor, start, true, ROLE_STATE, u->var, optimizer->step}, &e);
    if (!slot) trace_raise(u->t, &e);
    return slot;
}

/* Adds to a slot whose rows were `old`, and returns them as they are now. */
static gy_value advance(const update *u, gy_var *slot, gy_value old, gy_value change) {
    add_to_rows(u, slot, change);
    return nn_is_none(u->rows) ? gy_read(u->t, slot) : gy_add(old, change);
}

/* slot = beta slot + (1 - beta) x. It is not written with x - slot, which could overflow. */
static gy_value moving_mean(const update *u, const char *name, double beta, gy_value x) {
    gy_var *slot = find_slot(u, name, 0);
    gy_value old = read_rows(u, slot);
    gy_value share = nn_times(x, 1 - beta);
    return advance(u, slot, old, gy_add(share, nn_times(old, beta - 1)));
}

/* slot = kept slot + x^2, which stays exact even where that does not fit in the slot's type. */
static gy_value add_square(const update *u, gy_var *slot, double kept, gy_value x) {
    gy_value old = read_rows(u, slot);
    gy_value squares = squares_add(kept == 1 ? old : gy_add(nn_times(old, kept - 1), old), x);
    if (nn_is_none(u->rows)) return gy_assign(u->t, slot, unless_skipped(u, squares, old));
    /* The old and the new squares may be stored in different units, and then their difference means
       nothing. So the old ones are taken out first. */
    add_to_rows(u, slot, gy_neg(old));
    add_to_rows(u, slot, squares);
    return squares;
}

static gy_value mean_square(const update *u, gy_value g) {
    double beta = u->optimizer->beta2;
    return add_square(u, find_slot(u, "v", 0), beta, nn_times(g, sqrt(1 - beta)));
}

static gy_value with_momentum(const update *u, gy_value g) {
    const gy_optimizer_options *o = &u->optimizer->options;
    if (o->momentum == 0) return g;
    gy_var *slot = find_slot(u, "velocity", 0);
    gy_value old = read_rows(u, slot);
    gy_value velocity = advance(u, slot, old, gy_sub(g, nn_times(old, 1 - o->momentum)));
    return o->nesterov ? gy_add(g, nn_times(velocity, o->momentum)) : velocity;
}

static bool follows_keras(const update *u) {
    return u->optimizer->options.formulas == GY_FORMULAS_KERAS;
}

/* What is added to a root of squares. A root below `least` belongs to a square that has vanished,
   and with a smaller epsilon such a gradient would take a huge step. */
static gy_value root_padding(const update *u, gy_value epsilon) {
    gy_dtype dtype = u->var->tensor.dtype;
    gy_value least = gy_scalar(u->t, dtype == GY_F32 ? 0x1p-63 : 0x1p-511);
    return gy_cast(gy_maximum(epsilon, least), dtype);
}

static gy_value over_root(const update *u, gy_value g, gy_value squares) {
    double epsilon = u->optimizer->epsilon;
    gy_value padding = root_padding(u, gy_scalar(u->t, follows_keras(u) ? sqrt(epsilon) : epsilon));
    return gy_div(g, follows_keras(u) ? squares_root(squares_add(squares, padding))
                                      : gy_add(squares_root(squares), padding));
}

/* The direction of the update for the gradient g, before momentum, weight decay and the rate. */
static gy_value direction(const update *u, gy_value g) {
    const gy_optimizer *optimizer = u->optimizer;
    switch (optimizer->method) {
    case GY_ADAM:
    case GY_LAZY_ADAM: {
        gy_value m = moving_mean(u, "m", optimizer->beta1, g);
        gy_value root = squares_root(mean_square(u, g));
        /* Both corrections come after the division, where they cannot overflow. */
        gy_value epsilon = gy_scalar(u->t, optimizer->epsilon);
        if (!follows_keras(u)) epsilon = gy_div(epsilon, u->root_correction);
        return scaled(gy_div(m, gy_add(root, root_padding(u, epsilon))),
                      gy_div(u->mean_correction, u->root_correction));
    }
    case GY_RMSPROP: return over_root(u, g, mean_square(u, g));
    case GY_ADAGRAD: {
        gy_var *slot = find_slot(u, "accumulator", optimizer->options.initial_accumulator);
        return over_root(u, g, add_square(u, slot, 1, g));
    }
    default: return g;
    }
}

/* What is added to the rows. */
static gy_value change_of(const update *u, gy_value g, bool with_decay) {
    gy_value d = direction(u, g), descent = gy_neg(u->rate);
    d = with_momentum(u, follows_keras(u) ? scaled(d, descent) : d);
    if (with_decay) {
        gy_value decay = nn_times(read_rows(u, u->var), u->optimizer->options.weight_decay);
        d = gy_add(d, follows_keras(u) ? scaled(decay, descent) : decay);
    }
    return follows_keras(u) ? d : scaled(d, descent);
}

static gy_value expect_gradient(gy_trace *t, const gy_var *var, gy_value g) {
    if (!nn_check_tensor(t, op, "each gradient", g, NN_FLOATS, 0)) return nn_poison(t);
    bool sparse = gy_kind_of(g) == GY_KIND_SLICES;
    gy_shape shape = gy_shape_of(sparse ? gy_slices_values(g) : g);
    if (sparse) shape.dims[0] = GY_ANY;
    if (gy_dtype_of(g) != var->tensor.dtype || !nn_shapes_agree(shape, var->tensor.shape))
        return nn_fail(t, op, "the gradient of \"%s\" is %s %s, but the variable is %s %s",
                       var->name, gy_dtype_name(gy_dtype_of(g)), nn_describe(shape).text,
                       gy_dtype_name(var->tensor.dtype), nn_describe(var->tensor.shape).text);
    if (!sparse) return gy_ensure_shape(g, var->tensor.shape);
    return gy_slices(gy_slices_values(g), gy_slices_indices(g),
                     gy_int(t, var->tensor.shape.dims[0]));
}

static bool decays(const update *u) {
    const gy_optimizer_options *o = &u->optimizer->options;
    return o->weight_decay > 0 && (!o->decay_matrices_only || u->var->tensor.shape.rank >= 2);
}

static bool is_plain_descent(const update *u) {
    return u->optimizer->method == GY_SGD && u->optimizer->options.momentum == 0;
}

/* Whether a sparse gradient changes only the rows that it names. */
static bool keeps_to_rows(const update *u) {
    gy_method method = u->optimizer->method;
    return method == GY_LAZY_ADAM ||
           ((is_plain_descent(u) || method == GY_ADAGRAD) && !(decays(u) && follows_keras(u)));
}

/* The sparse gradient of a small table has more rows than the table. Where the update is the same
   either way, those are added up first. */
static gy_value compacted(const update *u, gy_value g) {
    bool must_stay = u->optimizer->method == GY_LAZY_ADAM || (keeps_to_rows(u) && decays(u));
    if (gy_kind_of(g) != GY_KIND_SLICES || must_stay) return g;
    bool is_larger = gy_shape_of(gy_slices_values(g)).dims[0] > u->var->tensor.shape.dims[0];
    return is_larger ? gy_to_dense(expect_gradient(u->t, u->var, g)) : g;
}

static void update_variable(update *u, gy_value g) {
    u->rows = GY_NONE;
    if (gy_kind_of(g) == GY_KIND_SLICES && keeps_to_rows(u)) {
        if (!is_plain_descent(u) || decays(u))
            g = gy_slices_merge(g); /* a bare sum needs no merging */
        u->rows = gy_slices_indices(g);
        g = gy_slices_values(g);
    }
    add_to_rows(u, u->var, change_of(u, gy_to_dense(g), decays(u)));
}

static gy_value unbiased_share(gy_trace *t, double beta, gy_value step) {
    return gy_sub(gy_scalar(t, 1), gy_pow(gy_scalar(t, beta), gy_cast(step, GY_F64)));
}

static gy_value unless_frozen(const update *u, gy_value g) {
    return gy_is_frozen(u->t, u->var) ? GY_NONE : g;
}

/* The dict with what `change` makes of each variable's gradient. */
static gy_value each_changed(update u, gy_value gradients,
                             gy_value (*change)(const update *, gy_value)) {
    int64_t count = gy_length(gradients);
    gy_entry *entries = trace_scratch(u.t, count, sizeof *entries);
    for (int64_t i = 0; entries && i < count; i++) {
        entries[i] = (gy_entry){gy_key(gradients, i), gy_at(gradients, i)};
        u.var = trace_variable_called(u.t, entries[i].key);
        if (u.var) entries[i].value = change(&u, entries[i].value);
    }
    return gy_dict(u.t, entries, count);
}

static bool is_living(gy_context *context, const void *rate) {
    const dial *d = context->dials;
    while (d && d != rate) d = d->next;
    return d != NULL;
}

/* An optimizer may take another's name to carry on with its state. But two living ones that train
   different variables have one name by accident, and each would count the other's steps. */
static void check_sharing(gy_trace *t, const gy_optimizer *optimizer, gy_var *count,
                          gy_value gradients) {
    bool carries_on = false, updates = false;
    for (int64_t i = 0; count && i < gy_length(gradients); i++) {
        gy_var *var = trace_variable_called(t, gy_key(gradients, i));
        if (!var || nn_is_none(gy_at(gradients, i))) continue;
        updates = true;
        carries_on |= var->counted_in == count;
        var->counted_in = count;
    }
    if (!updates) return;
    pthread_mutex_lock(&optimizer->context->lock);
    bool clashes = !carries_on && count->counter_of != optimizer->rate &&
                   is_living(optimizer->context, count->counter_of);
    if (!clashes) count->counter_of = optimizer->rate;
    pthread_mutex_unlock(&optimizer->context->lock);
    for (int64_t i = 0; clashes && i < gy_length(gradients); i++) {
        gy_var *var = trace_variable_called(t, gy_key(gradients, i));
        if (var) var->counted_in = NULL;
    }
    if (clashes)
        nn_fail(t, op,
                "another optimizer called \"%s\" trains other variables, and both would count "
                "their steps together; give each its own name",
                optimizer->name);
}

/* Returns whether the gradients are finite, or None if the step simply fails where they are not.
   Where an update is skipped, any state or moving average that the same batch went into is spoiled
   too, so its assignment is undone. */
static gy_value check_finite(const gy_optimizer *optimizer, gy_value gradients) {
    if (!optimizer->options.skip_nonfinite) {
        trace_check_gradients(gradients);
        return GY_NONE;
    }
    gy_value finite = gy_bool(gy_trace_of(gradients), true);
    for (int64_t i = 0; i < gy_length(gradients); i++) {
        gy_value g = gy_at(gradients, i);
        if (gy_kind_of(g) == GY_KIND_SLICES) g = gy_slices_values(g);
        if (gy_kind_of(g) == GY_KIND_TENSOR)
            finite = gy_and(finite, gy_reduce_min(gy_is_finite(g), NULL));
    }
    trace_undo_unless(finite);
    return finite;
}

void gy_apply_gradients(const gy_optimizer *optimizer, gy_value gradients) {
    gy_trace *t = gy_trace_of(gradients);
    if (gy_kind_of(gradients) != GY_KIND_DICT)
        nn_fail(t, op, "the gradients must be a dict, with the names of variables as its keys");
    if (!optimizer_check(t, op, optimizer)) return;
    const gy_optimizer_options *o = &optimizer->options;
    trace_note_update(t, op);
    update u = {t, optimizer};
    gradients = each_changed(u, gradients, unless_frozen);

    gy_scope_enter(t, optimizer->name);
    gradients = combine_gradients(gradients, optimizer_hash(optimizer), optimizer->rate);
    gradients = each_changed(u, gradients, compacted);
    u.finite = check_finite(optimizer, gradients);
    if (o->clip_value > 0) gradients = gy_clip_values(gradients, gy_scalar(t, o->clip_value));
    if (o->clip_norm > 0) gradients = gy_clip_global_norm(gradients, gy_scalar(t, o->clip_norm));
    gy_scope_leave(t);

    /* The user's schedule runs in the user's scope, where it finds the user's parameters. */
    u.rate = gy_learning_rate(t, optimizer);
    gy_scope_enter(t, optimizer->name);
    gy_var *count = optimizer_step(t, optimizer);
    check_sharing(t, optimizer, count, gradients);
    alike_check_updated(gradients, count);
    gy_value step = gy_assign(
        t, count, gy_add(gy_read(t, count), unless_skipped(&u, gy_int(t, 1), gy_int(t, 0))));
    if (optimizer->method == GY_ADAM || optimizer->method == GY_LAZY_ADAM) {
        u.mean_correction = gy_div(gy_scalar(t, 1), unbiased_share(t, optimizer->beta1, step));
        u.root_correction = gy_rsqrt(unbiased_share(t, optimizer->beta2, step));
    }
    for (int64_t i = 0; i < gy_length(gradients); i++) {
        const char *name = gy_key(gradients, i);
        gy_value g = gy_at(gradients, i);
        u.var = trace_variable_called(t, name);
        if (!u.var)
            nn_fail(t, op, "there is no variable \"%s\"", name);
        else if (!nn_is_none(g))
            update_variable(&u, expect_gradient(t, u.var, g));
    }
    gy_scope_leave(t);
}

/* `chosen` is a dict like that of `gy_trainable`. */
static void minimize(const gy_optimizer *optimizer, gy_value loss, gy_value chosen,
                     const char *if_unconnected) {
    gy_trace *t = gy_trace_of(loss);
    if (!optimizer_check(t, "minimize", optimizer)) return;
    trace_note_update(t, "minimize");
    gy_value gradients = gy_grad(combine_loss(loss), chosen,
                                 GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_OFF));
    /* An eager trace cannot tell a cut path from one that this step happened not to take. */
    bool connected = gy_trace_is_eager(t);
    for (int64_t i = 0; i < gy_length(gradients); i++)
        connected |= !nn_is_none(gy_at(gradients, i));
    if (!connected) nn_fail(t, "minimize", "the loss depends on %s", if_unconnected);
    gy_apply_gradients(optimizer, gradients);
}

void gy_minimize(const gy_optimizer *optimizer, gy_value loss) {
    minimize(optimizer, loss, gy_trainable(gy_trace_of(loss)), "no trainable variable");
}

void gy_minimize_over(const gy_optimizer *optimizer, gy_value loss, gy_value variables) {
    /* If the two are not of one trace, this fails that of the variables, as flattening them fails
       that of the loss. */
    gy_value both = GY_TUPLE(gy_trace_of(variables), loss, variables);
    gy_trace *t = gy_trace_of(loss) ? gy_trace_of(loss) : gy_trace_of(both);
    if (!nn_check_tensor(t, "minimize", "the loss", loss, NN_FLOATS, 0)) return;
    gy_value leaves = gy_flatten(t, variables);
    int64_t count = gy_length(leaves), kept = 0;
    gy_entry *entries = trace_scratch(t, count, sizeof *entries);
    bool has_any = false;
    for (int64_t i = 0; entries && i < count; i++) {
        gy_value leaf = gy_at(leaves, i);
        if (nn_is_none(leaf)) continue;
        has_any = true;
        gy_var *var = gy_kind_of(leaf) == GY_KIND_VARIABLE ? gy_var_of(leaf) : NULL;
        if (!var) nn_fail(t, "minimize", "the chosen variables must come from gy_ref");
        if (!var || gy_is_frozen(t, var) || !variable_is_trainable(var)) continue;
        int64_t at = 0;
        while (at < kept && entries[at].key != var->name) at++;
        if (at == kept) entries[kept++] = (gy_entry){var->name, leaf};
    }
    if (!has_any) nn_fail(t, "minimize", "no variable is chosen");
    minimize(optimizer, loss, gy_dict(t, entries, kept),
             "none of the chosen variables that can be trained");
}
