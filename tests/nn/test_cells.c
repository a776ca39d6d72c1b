/* The library's cells against their formulas in plain C, and the cells that wrap others. */
#include "support/layers.h"

enum { ROWS = 3, STEPS = 3, D = 2, H = 3 };
typedef enum kind { SIMPLE, LSTM, NORM_LSTM, GRU, GRU_BEFORE, KINDS } kind;
static const int gates[KINDS] = {1, 4, 4, 3, 3};
static const int lengths[ROWS] = {2, 0, 3};

/* The inputs of a trial. EXTRA is a GRU's recurrent bias, or the scale of the normalised h U. */
enum { X, LENGTHS, H0, W, U, BIAS, EXTRA };

static gy_cell make_cell(gy_trace *t, kind k, const char *name, int64_t units) {
    gy_cell (*const makers[])(gy_trace *, const char *, int64_t, const gy_cell_options *) = {
        gy_simple_cell, gy_lstm_cell, gy_layer_norm_lstm_cell, gy_gru_cell, gy_gru_cell};
    return makers[k](t, name, units, GY_OPTIONS(gy_cell_options, .reset_before = k == GRU_BEFORE));
}

static bool has_memory(kind k) { return k == LSTM || k == NORM_LSTM; }

FN(bound_cell) {
    kind k = *(kind *)user;
    int64_t width = (int64_t)gates[k] * H;
    bind_weight(t, "cell/kernel", gy_at(in, W), GY_SHAPE(D, width));
    bind_weight(t, "cell/recurrent_kernel", gy_at(in, U), GY_SHAPE(H, width));
    bind_weight(t, "cell/bias", gy_at(in, BIAS), GY_SHAPE(width));
    bind_weight(t, k == GRU ? "cell/recurrent_bias" : "cell/recurrent_norm/scale", gy_at(in, EXTRA),
                GY_SHAPE(width));
    gy_value h = gy_at(in, H0);
    return gy_dynamic_rnn(t, make_cell(t, k, "cell", H), with_features(gy_at(in, X), D),
                          has_memory(k) ? GY_TUPLE(t, h, gy_neg(h)) : h,
                          GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, LENGTHS)));
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static void multiply(const double *x, gy_tensor matrix, double *y) {
    int64_t width = matrix.shape.dims[1];
    for (int64_t j = 0; j < width; j++) {
        y[j] = 0;
        for (int64_t i = 0; i < matrix.shape.dims[0]; i++)
            y[j] += x[i] * reals(matrix)[i * width + j];
    }
}

static void normalise(double *x, int n) {
    double mean = 0, variance = 0;
    for (int i = 0; i < n; i++) mean += x[i] / n;
    for (int i = 0; i < n; i++) variance += (x[i] - mean) * (x[i] - mean) / n;
    for (int i = 0; i < n; i++) x[i] = (x[i] - mean) / sqrt(variance + 1e-5);
}

static void plain_lstm(const double *a, bool norm, double *h, double *c) {
    for (int j = 0; j < H; j++)
        h[j] = c[j] = sigmoid(a[H + j]) * c[j] + sigmoid(a[j]) * tanh(a[2 * H + j]);
    if (norm) normalise(h, H);
    for (int j = 0; j < H; j++) h[j] = sigmoid(a[3 * H + j]) * tanh(h[j]);
}

static void plain_gru(const double *a, const double *u, const gy_tensor *reset_kernel, double *h) {
    double r[H], reset[H], product[3 * H];
    for (int j = 0; j < H; j++) reset[j] = (r[j] = sigmoid(a[H + j] + u[H + j])) * h[j];
    if (reset_kernel) multiply(reset, *reset_kernel, product);
    for (int j = 0; j < H; j++) {
        double z = sigmoid(a[j] + u[j]);
        double n = tanh(a[2 * H + j] + (reset_kernel ? product[2 * H + j] : r[j] * u[2 * H + j]));
        h[j] = z * h[j] + (1 - z) * n;
    }
}

static void plain_step(kind k, tensors in, const double *x, double *h, double *c) {
    double a[4 * H] = {0}, u[4 * H] = {0};
    multiply(x, in.at[W], a);
    multiply(h, in.at[U], u);
    if (k == NORM_LSTM) normalise(a, 4 * H);
    if (k == NORM_LSTM) normalise(u, 4 * H);
    for (int j = 0; j < gates[k] * H; j++) {
        if (k == NORM_LSTM) u[j] *= reals(in.at[EXTRA])[j];
        if (k == GRU) u[j] += reals(in.at[EXTRA])[j];
        a[j] += reals(in.at[BIAS])[j] + (k < GRU ? u[j] : 0);
    }
    for (int j = 0; k == SIMPLE && j < H; j++) h[j] = tanh(a[j]);
    if (has_memory(k)) plain_lstm(a, k == NORM_LSTM, h, c);
    if (k >= GRU) plain_gru(a, u, k == GRU_BEFORE ? &in.at[U] : NULL, h);
}

TEST(each_cell_follows_its_formula) {
    for (kind k = 0; k < KINDS; k++) {
        int64_t width = (int64_t)gates[k] * H;
        tensors in =
            TENSORS(random_reals(GY_SHAPE(ROWS, STEPS, D), 1),
                    {GY_I32, GY_SHAPE(ROWS), (void *)lengths}, random_reals(GY_SHAPE(ROWS, H), 2),
                    random_reals(GY_SHAPE(D, width), 3), random_reals(GY_SHAPE(H, width), 4),
                    random_reals(GY_SHAPE(width), 5), random_reals(GY_SHAPE(width), 6));
        gy_tensor y = zero_tensor(GY_F64, GY_SHAPE(ROWS, STEPS, H));
        gy_tensor h = copy_tensor(in.at[H0]), c = copy_tensor(h);
        for (int i = 0; i < ROWS * H; i++) reals(c)[i] *= -1;
        for (int64_t i = 0; i < (int64_t)ROWS * STEPS; i++) {
            double *x = &reals(in.at[X])[i * D], *row = &reals(h)[i / STEPS * H];
            if (i % STEPS >= lengths[i / STEPS]) {
                x[0] = NAN;
                continue;
            }
            plain_step(k, in, x, row, &reals(c)[i / STEPS * H]);
            memcpy(&reals(y)[i * H], row, H * sizeof *row);
        }
        assert_gives(TRIAL(bound_cell, in, &k), has_memory(k) ? TENSORS(y, h, c) : TENSORS(y, h));
        assert_derivatives(TRIAL(bound_cell, in, &k), 1);
    }
}

FN(fresh_cells) {
    gy_value x = gy_at(in, 0);
    const gy_var_options *twos = GY_OPTIONS(gy_var_options, .scale = 2);
    const gy_cell_options *plain =
        GY_OPTIONS(gy_cell_options, .kernel = twos, .recurrent_kernel = twos, .bias = twos,
                   .activation = gy_relu);
    gy_scope_enter(t, "encoder");
    gy_bidirectional_dynamic_rnn(t, gy_gru_cell(t, "fw", 2, NULL), gy_lstm_cell(t, "bw", 2, NULL),
                                 x, GY_NONE, GY_NONE, NULL);
    gy_scope_leave(t);
    return gy_at(gy_dynamic_rnn(t, gy_simple_cell(t, "relu", 1, plain), x, GY_NONE, NULL), 0);
}

TEST(names_initial_values_and_inputs_without_features) {
    outcome o =
        assert_modes_agree(TRIAL(fresh_cells, TENSORS(TENSOR(GY_F32, GY_SHAPE(1, 3), 1, 2, -20))));
    assert_tensor(o.outputs[0].tensor, TENSOR(GY_F32, GY_SHAPE(1, 3, 1), 4, 14, 0), 0);
    assert_tensor(variable_named(o, "encoder/bw/bias"), VECTOR(GY_F32, 0, 0, 1, 1, 0, 0, 0, 0), 0);
    assert_tensor(variable_named(o, "encoder/fw/recurrent_bias"), zero_tensor(GY_F32, GY_SHAPE(6)),
                  0);
    assert_int_equal(variable_named(o, "encoder/bw/kernel").shape.dims[0], 1);
    gy_tensor u = variable_named(o, "encoder/bw/recurrent_kernel");
    double square = 0, across = 0;
    for (int j = 0; j < 8; j++) {
        square += element_at(u, j) * element_at(u, j);
        across += element_at(u, j) * element_at(u, 8 + j);
    }
    assert_close(square, 1, 1e-6);
    assert_close(across, 0, 1e-6);
}

static gy_cell deep_cell(gy_trace *t) {
    gy_cell cells[] = {make_cell(t, LSTM, "first", H),
                       gy_residual_cell(t, make_cell(t, GRU, "second", H))};
    return gy_stacked_cell(t, cells, 2);
}

FN(stacked) {
    const gy_rnn_options *o =
        GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 1), .keep_state = user);
    return gy_dynamic_rnn(t, deep_cell(t), gy_ensure_shape(gy_at(in, 0), GY_SHAPE(2, GY_ANY, D)),
                          GY_NONE, o);
}

FN(layer_by_layer) {
    const gy_rnn_options *o = GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 1));
    gy_value first = gy_dynamic_rnn(t, make_cell(t, LSTM, "first", H),
                                    with_features(gy_at(in, 0), D), GY_NONE, o);
    gy_value second =
        gy_dynamic_rnn(t, make_cell(t, GRU, "second", H), gy_at(first, 0), GY_NONE, o);
    return GY_TUPLE(t, gy_add(gy_at(first, 0), gy_at(second, 0)), gy_at(first, 1),
                    gy_at(second, 1));
}

static tensors outputs_of(outcome o) {
    gy_tensor *all = lasting_memory((size_t)o.output_count * sizeof *all);
    for (int64_t i = 0; i < o.output_count; i++) all[i] = o.outputs[i].tensor;
    return (tensors){all, o.output_count};
}

TEST(a_stack_equals_its_layers_and_streams_sample_by_sample) {
    gy_tensor x = random_reals(GY_SHAPE(2, STEPS, D), 1);
    tensors in = TENSORS(x, INDICES(3, 2));
    tensors whole = outputs_of(assert_modes_agree(TRIAL(layer_by_layer, in)));
    assert_gives(TRIAL(stacked, in), whole);
    assert_derivatives(TRIAL(stacked, in), 2);

    gy_tensor sample = zero_tensor(GY_F64, GY_SHAPE(2, 1, D));
    FOR_EACH_MODE (mode, EVERY_MODE) {
        runner *r = runner_new(TRIAL(stacked, TENSORS(sample, INDICES(1, 1)), "kept"), mode);
        for (int step = 0; step < STEPS; step++) {
            for (int i = 0; i < 2 * D; i++)
                reals(sample)[i] = reals(x)[(i / D * STEPS + step) * D + i % D];
            outcome o = runner_call(r, TENSORS(sample, INDICES(1, step < 2)));
            assert_string_equal(o.message, "");
            for (int i = 0; i < 2 * H; i++)
                assert_close(reals(o.outputs[0].tensor)[i],
                             reals(whole.at[0])[(i / H * STEPS + step) * H + i % H], 1e-12);
        }
        assert_tensor(gy_var_get(gy_var_find(r->context, "kept/state/0/1")), whole.at[2], ROUNDING);
        runner_free(r);
    }
}

enum { WIDE = 400 };

/* Outputs its input and its old state, and sets the state to ones. */
FN(probe_cell) {
    gy_value ones = gy_add(gy_zeros_like(gy_at(in, 0)), gy_scalar(t, 1));
    return GY_TUPLE(t, in, GY_TUPLE(t, ones, ones));
}

FN(dropped) {
    gy_value row = gy_add(BLANK(t, 1, WIDE), gy_scalar(t, 1));
    gy_cell cell = gy_dropout_cell(t, (gy_cell){probe_cell, NULL, NULL}, user);
    gy_value result = gy_dynamic_rnn(t, cell, gy_broadcast(row, GY_SHAPE(1, 3, WIDE)),
                                     GY_TUPLE(t, row, row), NULL);
    return GY_TUPLE(t, gy_at(result, 0), gy_dropout(row, 0.5, NULL));
}

/* Each is 0 or 2. Independent masks agree half the time: 200, with a deviation of 10. */
static void assert_masks(const double *a, const double *b, bool same) {
    int agree = 0, kept = 0;
    for (int i = 0; i < WIDE; i++) {
        assert_true(a[i] == 0 || a[i] == 2);
        agree += a[i] == b[i];
        kept += a[i] == 2;
    }
    assert_in_range(kept, 160, 240);
    assert_in_range(agree, same ? WIDE : 160, same ? WIDE : 240);
}

static const double *mask_at(outcome o, int leaf, int64_t step) {
    return reals(o.outputs[leaf].tensor) + step * WIDE;
}

TEST(dropout_masks_change_with_the_step_or_the_sequence) {
    enum { INPUT, OLD_H, OLD_C, LATER };
    for (int same = 0; same < 2; same++) {
        trial c = TRIAL(
            dropped, NO_INPUTS,
            GY_OPTIONS(gy_dropout_cell_options, .input = 0.5, .state = 0.5, .per_sequence = same),
            .training = true);
        outcome o = assert_modes_agree(c);
        assert_masks(mask_at(o, INPUT, 0), mask_at(o, INPUT, 2), same);
        assert_masks(mask_at(o, OLD_H, 1), mask_at(o, OLD_H, 2), same);
        assert_masks(mask_at(o, OLD_H, 1), mask_at(o, INPUT, 0), false);
        assert_masks(mask_at(o, LATER, 0), mask_at(o, INPUT, 0), false);
        for (int i = 0; i < WIDE; i++) assert_true(mask_at(o, OLD_C, 2)[i] == 1);

        runner *r = runner_new(c, FIXED);
        o = runner_call(r, NO_INPUTS);
        assert_masks(mask_at(o, INPUT, 0), mask_at(runner_call(r, NO_INPUTS), INPUT, 0), false);
        runner_free(r);

        c.user = GY_OPTIONS(gy_dropout_cell_options, .output = 0.5, .per_sequence = same);
        o = assert_modes_agree(c);
        assert_masks(mask_at(o, OLD_C, 0), mask_at(o, OLD_C, 1), same);
        assert_masks(mask_at(o, OLD_C, 0), mask_at(o, OLD_H, 0), false);
        c.training = false;
        o = assert_modes_agree(c);
        for (int i = 0; i < WIDE; i++) assert_true(mask_at(o, INPUT, 1)[i] == 1);
    }
}

typedef struct training {
    gy_optimizer *adam;
    gy_value x, lengths;
    int64_t gradient_memory;
} training;

FN(train_step) {
    const training *job = user;
    gy_cell cell = gy_dropout_cell(
        t, deep_cell(t), GY_OPTIONS(gy_dropout_cell_options, .input = 0.3, .per_sequence = true));
    cell = gy_dropout_cell(t, cell, GY_OPTIONS(gy_dropout_cell_options, .output = 0.2));
    const gy_rnn_options *o =
        GY_OPTIONS(gy_rnn_options, .lengths = job->lengths, .keep_state = "kept",
                   .gradient_memory = job->gradient_memory);
    gy_value y = gy_at(gy_dynamic_rnn(t, cell, job->x, GY_NONE, o), 0);
    gy_value loss = gy_mean_squared_error(y, gy_zeros_like(y));
    gy_minimize(job->adam, loss);
    return loss;
}

/* Of (steps, gradient_memory). */
FN(train) {
    const int64_t *settings = user;
    training job = {NULL, GY_NONE, gy_range(t, GY_I64, 11, 2), settings[1]};
    job.x = gy_sin(gy_reshape(gy_range(t, GY_F64, 0, (int64_t)2 * 12 * D), GY_SHAPE(2, 12, D)));
    if (gy_optimizer_new(gy_trace_context(t), "adam", GY_ADAM, 0.1, NULL, &job.adam) != GY_OK)
        return gy_fail(t, "no optimizer");
    gy_value losses = gy_map(t, train_step, GY_NONE, &job,
                             GY_OPTIONS(gy_scan_options, .length = gy_int(t, settings[0])));
    gy_optimizer_free(job.adam);
    return losses;
}

TEST(steps_in_one_loop_equal_one_call_each) {
    gy_tensor losses = assert_modes_agree(TRIAL(train, NO_INPUTS, (int64_t[]){4, 0},
                                                .training = true, .tolerance = 1e-9))
                           .outputs[0]
                           .tensor;
    runner *r = runner_new(
        TRIAL(train, NO_INPUTS, (int64_t[]){1, 0}, .training = true, .tolerance = 1e-9), FIXED);
    for (int i = 0; i < 4; i++) assert_call_gives(r, NO_INPUTS, TENSORS(REALS(reals(losses)[i])));
    runner_free(r);
    assert_gives(TRIAL(train, NO_INPUTS, (int64_t[]){4, 4000}, .training = true, .tolerance = 1e-9),
                 TENSORS(losses));
}

static gy_status train_eagerly(const gy_allocator *allocator, void *user) {
    (void)user;
    gy_context *context;
    gy_trace *t = NULL;
    training job = {0};
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (!status)
        status = gy_optimizer_new(context, "adam", GY_ADAM, 0.1,
                                  GY_OPTIONS(gy_optimizer_options, .clip_norm = 1), &job.adam);
    if (!status)
        status = gy_trace_new(context,
                              GY_OPTIONS(gy_trace_options, .eager = true, .training = true), &t);
    if (!status) {
        job.x = BLANK(t, 1, 1, D);
        job.lengths = gy_range(t, GY_I64, 1, 1);
        train_step(t, GY_NONE, &job);
        status = gy_trace_commit(t);
    }
    gy_trace_free(t);
    gy_optimizer_free(job.adam);
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_is_a_status) { refuse_each_allocation(train_eagerly, NULL); }

static gy_value run(gy_trace *t, gy_cell cell, gy_value state) {
    return gy_dynamic_rnn(t, cell, BLANK(t, 2, 4, D), state, NULL);
}

TEST(bad_arguments_are_named) {
    assert_refused(run(t, gy_lstm_cell(t, "", 3, NULL), GY_NONE), "lstm_cell", "name");
    assert_refused(run(t, gy_gru_cell(t, "c", -1, NULL), GY_NONE), "gru_cell", "units");
    assert_refused(run(t, gy_gru_cell(t, "c", INT64_MAX, NULL), GY_NONE), "gru_cell", "units");
    assert_refused(run(t, gy_lstm_cell(t, "c", 3, NULL), BLANK(t, 2, 3)), "lstm_cell", "(h, c)");
    assert_refused(run(t, gy_gru_cell(t, "c", 3, NULL), BLANK(t, 1, 3)), "gru_cell", "[2,3]",
                   "[1,3]");
    assert_refused(run(t, deep_cell(t), BLANK(t, 2, 3)), "stacked_cell", "tuple of 2");
    assert_refused(run(t, gy_stacked_cell(t, NULL, 2), GY_NONE), "stacked_cell");
    assert_refused(run(t, gy_residual_cell(t, gy_gru_cell(t, "c", 1, NULL)), GY_NONE),
                   "residual_cell", "[2,2]", "[2,1]");
    assert_refused(gy_lstm_cell(t, "c", 3, GY_OPTIONS(gy_cell_options, .reset_before = true)),
                   "GRU");
    assert_refused(
        gy_dropout_cell(t, deep_cell(t), GY_OPTIONS(gy_dropout_cell_options, .state = 1)),
        "dropout_cell", "state");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cell_follows_its_formula),
        cmocka_unit_test(names_initial_values_and_inputs_without_features),
        cmocka_unit_test(a_stack_equals_its_layers_and_streams_sample_by_sample),
        cmocka_unit_test(dropout_masks_change_with_the_step_or_the_sequence),
        cmocka_unit_test(steps_in_one_loop_equal_one_call_each),
        cmocka_unit_test(running_out_of_memory_is_a_status),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
