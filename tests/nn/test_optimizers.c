/* Optimizers against their formulas in plain C, on dense and sparse gradients; clipping; rates. */
#include "support/layers.h"

enum { ROWS = 4, STEPS = 4, PICKS = 3 };
static const double start[ROWS] = {0.5, -1, 2, 0.25}, rate = 0.1;

/* Row 3 is picked only once, and row 1 twice in one step. */
static const int64_t picks[STEPS][PICKS] = {{1, 3, 1}, {0, 1, 2}, {2, 2, 2}, {0, 1, 0}};

typedef struct setting {
    gy_method method;
    gy_optimizer_options options;
    bool sparse, doubled; /* picking each row twice gives more rows than the table has */
} setting;

static gy_optimizer *optimizer_for(gy_trace *t, gy_method method, gy_optimizer_options options) {
    gy_optimizer *optimizer;
    options.size = sizeof options;
    if (gy_optimizer_new(gy_trace_context(t), "opt", method, rate, &options, &optimizer) != GY_OK)
        gy_fail(t, gy_context_message(gy_trace_context(t)));
    return optimizer;
}

static gy_value weights(gy_trace *t) {
    return gy_read(
        t, gy_parameter(t, "w", GY_F64, GY_SHAPE(ROWS), GY_OPTIONS(gy_var_options, .data = start)));
}

/* Minimises the sum of the squares of the picked rows. */
FN(one_step) {
    const setting *s = user;
    gy_value rows = gy_kind_of(in) == GY_KIND_TUPLE ? gy_at(in, 0) : in;
    if (s->doubled) rows = gy_concat(GY_TUPLE(t, rows, rows), 0);
    gy_value picked = s->sparse ? gy_gather(weights(t), 0, rows)
                                : gy_matmul(gy_one_hot(rows, ROWS, GY_F64), weights(t));
    gy_optimizer *optimizer = optimizer_for(t, s->method, s->options);
    gy_value sum = gy_reduce_sum(gy_square(picked), NULL);
    gy_minimize(optimizer, gy_div(sum, gy_scalar(t, 1 + s->doubled)));
    gy_optimizer_free(optimizer);
    return weights(t);
}

FN(all_steps) { return gy_map(t, one_step, gy_at(in, 0), user, NULL); }

typedef struct row {
    double w, m, v, velocity;
} row;

static void plain_update(const setting *s, row *r, double g, int step) {
    const gy_optimizer_options *o = &s->options;
    double b1 = o->beta1 ? *o->beta1 : 0.9, epsilon = o->epsilon > 0 ? o->epsilon : 1e-8, d = g;
    double b2 = o->beta2 ? *o->beta2 : s->method == GY_RMSPROP ? 0.9 : 0.999;
    r->m = b1 * r->m + (1 - b1) * g;
    r->v = s->method == GY_ADAGRAD ? r->v + g * g : b2 * r->v + (1 - b2) * g * g;
    bool keras = o->formulas == GY_FORMULAS_KERAS;
    double share = 1 - pow(b2, step);
    if (s->method == GY_ADAM || s->method == GY_LAZY_ADAM)
        d = r->m / (1 - pow(b1, step)) / (sqrt(r->v / share) + epsilon / (keras ? sqrt(share) : 1));
    else if (s->method != GY_SGD)
        d = g / (keras ? sqrt(r->v + epsilon) : sqrt(r->v) + epsilon);
    r->velocity = o->momentum * r->velocity + d;
    d = o->nesterov ? d + o->momentum * r->velocity : r->velocity;
    r->w -= rate * (d + (o->decay_matrices_only ? 0 : o->weight_decay) * r->w);
}

static gy_tensor plain_history(const setting *s) {
    const gy_optimizer_options *o = &s->options;
    bool lazy = s->sparse && o->momentum == 0 && s->method != GY_ADAM && s->method != GY_RMSPROP;
    if (o->formulas == GY_FORMULAS_KERAS && o->weight_decay > 0 && s->method != GY_LAZY_ADAM)
        lazy = false;
    gy_tensor history = zero_tensor(GY_F64, GY_SHAPE(STEPS, ROWS));
    row rows[ROWS];
    for (int i = 0; i < ROWS; i++) rows[i] = (row){.w = start[i], .v = o->initial_accumulator};
    for (int step = 0; step < STEPS; step++) {
        double g[ROWS] = {0}, norm = 0;
        for (int k = 0; k < PICKS; k++) g[picks[step][k]] += 2 * rows[picks[step][k]].w;
        for (int i = 0; i < ROWS; i++) {
            if (o->clip_value > 0) g[i] = fmax(-o->clip_value, fmin(g[i], o->clip_value));
            norm = hypot(norm, g[i]);
        }
        double scale = o->clip_norm > 0 ? fmin(1, o->clip_norm / norm) : 1;
        for (int i = 0; i < ROWS; i++) {
            if (g[i] != 0 || !lazy) plain_update(s, &rows[i], g[i] * scale, step + 1);
            reals(history)[step * ROWS + i] = rows[i].w;
        }
    }
    return history;
}

static gy_tensor picks_from(int step, gy_shape shape) {
    return copy_tensor((gy_tensor){GY_I64, shape, (void *)picks[step]});
}

/* In one loop, and as one call a step. */
static void check(gy_method method, gy_optimizer_options options) {
    for (int sparse = 0; sparse < 3; sparse++) {
        setting s = {method, options, sparse > 0, sparse == 2};
        gy_tensor history = plain_history(&s);
        assert_gives(TRIAL(all_steps, TENSORS(picks_from(0, GY_SHAPE(STEPS, PICKS))), &s),
                     TENSORS(history));
        FOR_EACH_MODE (mode, EAGER | OPEN) {
            runner *r =
                runner_new(TRIAL(one_step, TENSORS(picks_from(0, GY_SHAPE(PICKS))), &s), mode);
            for (int step = 0; step < STEPS; step++)
                assert_call_gives(r, TENSORS(picks_from(step, GY_SHAPE(PICKS))),
                                  TENSORS({GY_F64, GY_SHAPE(ROWS), &reals(history)[step * ROWS]}));
            runner_free(r);
        }
    }
}

#define CHECK(method, ...) check(method, (gy_optimizer_options){__VA_ARGS__})

TEST(each_method_follows_its_formula) {
    for (gy_method method = GY_SGD; method <= GY_ADAGRAD; method++) {
        CHECK(method, 0);
        CHECK(method, .weight_decay = 0.3);
        CHECK(method, .clip_value = 3, .clip_norm = 3.2);
        CHECK(method, .formulas = GY_FORMULAS_KERAS, .weight_decay = 0.3,
              .epsilon = method == GY_SGD ? 0 : 0.1);
    }
    CHECK(GY_SGD, .momentum = 0.8);
    CHECK(GY_SGD, .momentum = 0.8, .nesterov = true);
    CHECK(GY_SGD, .momentum = 0.8, .nesterov = true, .formulas = GY_FORMULAS_KERAS);
    CHECK(GY_ADAM, .beta1 = &(double){0}, .beta2 = &(double){0.5}, .epsilon = 0.1);
    CHECK(GY_ADAM, .weight_decay = 0.3, .decay_matrices_only = true);
    CHECK(GY_RMSPROP, .momentum = 0.5, .beta2 = &(double){0.99});
    CHECK(GY_ADAGRAD, .initial_accumulator = 0.1);
}

FN(scoped_step) {
    gy_scope_enter(t, "net");
    gy_read(t,
            gy_parameter(t, "unused", GY_F64, GY_SCALAR, GY_OPTIONS(gy_var_options, .scale = 1)));
    gy_var *frozen =
        gy_parameter(t, "frozen", GY_F32, GY_SCALAR, GY_OPTIONS(gy_var_options, .frozen = true));
    gy_var *bounded = gy_parameter(t, "bounded", GY_F32, GY_SCALAR, NULL);
    if (bounded) gy_var_bound(bounded, -0.01, 1);
    gy_optimizer *optimizer = optimizer_for(t, GY_ADAM, (gy_optimizer_options){.weight_decay = 1});
    gy_minimize(optimizer, gy_add(gy_read(t, frozen), gy_read(t, bounded)));
    gy_optimizer_free(optimizer);
    gy_scope_leave(t);
    return gy_int(t, gy_length(gy_trainable(t)));
}

FN(two_scoped_steps) {
    return gy_map(t, scoped_step, GY_NONE, NULL,
                  GY_OPTIONS(gy_scan_options, .length = gy_int(t, 2)));
}

TEST(in_a_loop_too_an_unconnected_variable_is_left_alone) {
    outcome o = assert_modes_agree(TRIAL(two_scoped_steps, NO_INPUTS));
    assert_int_equal(o.variable_count, 7);
    assert_tensor(variable_named(o, "opt/step"), INDEX(2), 0);
    assert_tensor(variable_named(o, "net/unused"), REAL(1), 0);
}

TEST(the_state_is_in_frozen_variables_with_fixed_names) {
    outcome o = assert_modes_agree(TRIAL(scoped_step, NO_INPUTS));
    assert_tensor(o.outputs[0].tensor, INDEX(2), 0);
    assert_int_equal(o.variable_count, 7);
    assert_tensor(variable_named(o, "opt/step"), INDEX(1), 0);
    assert_tensor(variable_named(o, "opt/net/bounded/m"), SCALAR(GY_F32, 0.1), ROUNDING);
    assert_tensor(variable_named(o, "opt/net/bounded/v"), SCALAR(GY_F32, 0.001), ROUNDING);
    assert_tensor(variable_named(o, "net/bounded"), SCALAR(GY_F32, -0.01), 0);
    assert_tensor(variable_named(o, "net/frozen"), SCALAR(GY_F32, 0), 0);
    assert_tensor(variable_named(o, "net/unused"), REAL(1), 0);
}

FN(clip_table_gradient) {
    gy_value table = gy_at(in, 0);
    gy_value loss = gy_reduce_sum(gy_mul(gy_gather(table, 0, gy_at(in, 1)), gy_at(in, 2)), NULL);
    gy_value g = gy_grad(loss, table, NULL);
    gy_value by_norm = gy_clip_global_norm(g, gy_scalar(t, 1)),
             by_value = gy_clip_values(g, gy_scalar(t, 2.5));
    if (gy_kind_of(by_norm) != GY_KIND_SLICES || gy_kind_of(by_value) != GY_KIND_SLICES)
        return gy_fail(t, "clipping made the gradient dense");
    return GY_TUPLE(t, g, gy_global_norm(g), by_norm, by_value);
}

TEST(clipping_merges_repeated_rows_and_stays_sparse) {
    assert_gives(
        TRIAL(clip_table_gradient, TENSORS(REALS(1, 1, 1, 1), INDICES(2, 2, 0), REALS(1, 2, 4))),
        TENSORS(REALS(4, 0, 3, 0), REAL(5), REALS(0.8, 0, 0.6, 0), REALS(2.5, 0, 2.5, 0)));
}

FN(clip_nest) {
    gy_value nest = GY_DICT(t, {"a", gy_at(in, 0)}, {"b", GY_NONE}, {"c", gy_at(in, 1)});
    return GY_TUPLE(t, gy_global_norm(nest), gy_clip_global_norm(nest, gy_at(in, 2)));
}

TEST(the_global_norm_spans_types) {
    gy_tensor a = VECTOR(GY_F32, 1, 2), c = REAL(-2);
    assert_gives(TRIAL(clip_nest, TENSORS(a, c, REAL(1.5))),
                 TENSORS(REAL(3), VECTOR(GY_F32, 0.5, 1), REAL(-1)));
    assert_gives(TRIAL(clip_nest, TENSORS(a, c, REAL(INFINITY))), TENSORS(REAL(3), a, c));
    assert_gives(TRIAL(clip_nest, TENSORS(REAL(0), REAL(0), REAL(1))),
                 TENSORS(REAL(0), REAL(0), REAL(0)));
    assert_fails(TRIAL(clip_nest, TENSORS(a, c, REAL(0))), GY_CHECK_FAILED, "positive");
}

/* Gives the rate over the base rate, as reported and as applied. */
FN(rated_step) {
    gy_optimizer *optimizer = user;
    gy_var *w = gy_parameter(t, "w", GY_F64, GY_SCALAR, NULL);
    gy_value reported = gy_learning_rate(t, optimizer), before = gy_read(t, w);
    gy_minimize(optimizer, before);
    return GY_TUPLE(t, gy_div(reported, gy_scalar(t, rate)),
                    gy_div(gy_sub(before, gy_read(t, w)), gy_scalar(t, rate)));
}

FN(six_rates) {
    gy_optimizer *optimizer = optimizer_for(t, GY_SGD, *(gy_optimizer_options *)user);
    gy_value rates = gy_map(t, rated_step, GY_NONE, optimizer,
                            GY_OPTIONS(gy_scan_options, .length = gy_int(t, 6)));
    gy_optimizer_free(optimizer);
    return rates;
}

FN(from_step_three) { return gy_greater_equal(in, gy_scalar(t, 3)); }

#define assert_rates(factors, ...)                                                                 \
    assert_gives(TRIAL(six_rates, NO_INPUTS, &(gy_optimizer_options){__VA_ARGS__}),                \
                 TENSORS(factors, factors))

TEST(schedules_advance_inside_a_loop) {
    assert_rates(REALS(0.25, 0.5, 0.75, 1, 1, 1), .warmup_steps = 4);
    assert_rates(REALS(1, 0.75, 0.25, 0, 0, 0), .decay = GY_DECAY_COSINE, .decay_steps = 3);
    assert_rates(REALS(0.5, 1, 1, 0.6, 0.2, 0.2), .warmup_steps = 2, .decay = GY_DECAY_LINEAR,
                 .decay_steps = 2, .decay_to = 0.2);
    assert_rates(REALS(1, 0.5, 0.25, 0.125, 0.0625, 0.03125), .decay = GY_DECAY_EXPONENTIAL,
                 .decay_steps = 2, .decay_to = 0.25);
    assert_rates(REALS(0, 0, 0, 0.5, 0.25, 0.25), .decay = GY_DECAY_STAIRCASE, .decay_steps = 2,
                 .decay_to = 0.5, .schedule = from_step_three);
}

static void count_release(void *user) { ++*(int *)user; }

#define assert_settings_refused(method, phrase, ...)                                               \
    assert_refused(optimizer_for(t, method, (gy_optimizer_options){__VA_ARGS__}), "optimizer_new", \
                   phrase)

TEST(bad_settings_are_named_and_the_callback_released) {
    assert_settings_refused(GY_SGD, "momentum must lie in [0, 1)", .momentum = 1);
    assert_settings_refused(GY_ADAM, "beta2", .beta2 = &(double){NAN});
    assert_settings_refused(GY_ADAM, "only SGD and RMSProp", .momentum = 0.9);
    assert_settings_refused(GY_SGD, "decay_steps", .decay = GY_DECAY_COSINE);
    assert_settings_refused((gy_method)9, "method", 0);
    int released = 0;
    assert_settings_refused(GY_SGD, "clip_norm", .clip_norm = -1, .user = &released,
                            .release = count_release);
    assert_int_equal(released, 2);

    gy_trace *t = lone_trace(true);
    gy_optimizer *outliving = optimizer_for(
        t, GY_SGD, (gy_optimizer_options){.user = &released, .release = count_release});
    gy_trace *other = lone_trace(true);
    gy_minimize(outliving, gy_reduce_sum(weights(other), NULL));
    assert_trace_failed(other, GY_INVALID, "another context");
    gy_trace_free(t);
    gy_optimizer_free(outliving);
    assert_int_equal(released, 3);
}

static void apply(gy_trace *t, const char *name, gy_value gradient) {
    gy_optimizer *optimizer = optimizer_for(t, GY_SGD, (gy_optimizer_options){0});
    weights(t);
    if (name)
        gy_apply_gradients(optimizer, GY_DICT(t, {name, gradient}));
    else
        gy_minimize(optimizer, gradient);
    gy_optimizer_free(optimizer);
}

FN(constant_loss) {
    apply(t, NULL, gy_zeros(t, GY_F64, GY_SCALAR));
    return weights(t);
}

TEST(a_loss_without_variables_is_refused_only_when_compiling) {
    assert_fails(TRIAL(constant_loss, NO_INPUTS, .modes = COMPILED), GY_INVALID,
                 "no trainable variable");
    assert_gives(TRIAL(constant_loss, NO_INPUTS, .modes = EAGER), TENSORS(REALS(0.5, -1, 2, 0.25)));
}

TEST(bad_gradients_are_named) {
    assert_refused(apply(t, "v", BLANK(t, ROWS)), "no variable \"v\"");
    assert_refused(apply(t, "w", BLANK(t, 1)), "\"w\"", "[1]", "[4]");
    assert_refused(apply(t, "w", gy_zeros(t, GY_F32, GY_SHAPE(ROWS))), "\"w\"", "f32", "f64");
    assert_refused(gy_minimize(NULL, gy_scalar(t, 1)), "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_method_follows_its_formula),
        cmocka_unit_test(in_a_loop_too_an_unconnected_variable_is_left_alone),
        cmocka_unit_test(the_state_is_in_frozen_variables_with_fixed_names),
        cmocka_unit_test(clipping_merges_repeated_rows_and_stays_sparse),
        cmocka_unit_test(the_global_norm_spans_types),
        cmocka_unit_test(schedules_advance_inside_a_loop),
        cmocka_unit_test(bad_settings_are_named_and_the_callback_released),
        cmocka_unit_test(a_loss_without_variables_is_refused_only_when_compiling),
        cmocka_unit_test(bad_gradients_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
