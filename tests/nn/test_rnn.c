/* The rules of the drivers, with cells simple enough to work out by hand. */
#include "support/layers.h"

/* h' = w h + u x, with (w, u) as its user data. */
FN(linear_cell) {
    const gy_value *weights = user;
    gy_value h = gy_add(gy_mul(weights[0], gy_at(in, 1)), gy_mul(weights[1], gy_at(in, 0)));
    return GY_TUPLE(t, h, h);
}

typedef enum driver { BATCH_MAJOR, TIME_MAJOR, UNROLLED, DRIVERS } driver;
enum { STEPS = 4 };

/* (outputs, state) from inputs of [B, STEPS], by any driver. */
static gy_value drive(gy_trace *t, driver d, gy_cell cell, gy_value x, gy_value state,
                      gy_value lengths) {
    const gy_rnn_options *o =
        GY_OPTIONS(gy_rnn_options, .lengths = lengths, .time_major = d == TIME_MAJOR);
    if (d == BATCH_MAJOR) return gy_dynamic_rnn(t, cell, x, state, o);
    if (d == TIME_MAJOR) {
        gy_value result = gy_dynamic_rnn(t, cell, gy_transpose(x, NULL), state, o);
        return GY_TUPLE(t, gy_transpose(gy_at(result, 0), NULL), gy_at(result, 1));
    }
    gy_value steps[STEPS];
    for (int i = 0; i < STEPS; i++) steps[i] = gy_gather(x, 1, gy_int(t, i));
    gy_value result = gy_static_rnn(t, cell, gy_tuple(t, steps, STEPS), state, o);
    return GY_TUPLE(t, gy_stack(gy_at(result, 0), 1), gy_at(result, 1));
}

static gy_value optional(gy_value in, int64_t position) {
    return position < gy_length(in) ? gy_at(in, position) : GY_NONE;
}

/* Of (w, u, x, h0, lengths). */
FN(linear) {
    gy_cell cell = {linear_cell, NULL, (gy_value[]){gy_at(in, 0), gy_at(in, 1)}};
    return drive(t, *(driver *)user, cell, gy_at(in, 2), gy_at(in, 3), optional(in, 4));
}

FN(sum_and_gradient) {
    gy_value sum = gy_reduce_sum(gy_at(linear(t, in, user), 0), NULL);
    return GY_TUPLE(t, sum,
                    gy_grad(sum, in, GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON)));
}

TEST(nan_in_the_padding_reaches_nothing) {
    for (driver d = 0; d < DRIVERS; d++) {
        tensors one = TENSORS(REAL(2), REAL(1), MATRIX(1, 4, 1, 3, NAN, NAN), REALS(1), INDICES(2));
        assert_gives(TRIAL(linear, one, &d), TENSORS(MATRIX(1, 4, 3, 9, 0, 0), REALS(9)));
        assert_gives(TRIAL(sum_and_gradient, one, &d),
                     TENSORS(REAL(12), REAL(6), REAL(6), MATRIX(1, 4, 3, 1, 0, 0), REALS(6)));

        /* The second row makes the loop run over the padding of the first. */
        tensors two = TENSORS(REAL(2), REAL(1), MATRIX(2, 4, 1, 3, NAN, NAN, 1, 1, 1, 1),
                              REALS(1, 1), VECTOR(GY_I32, 2, 4));
        assert_gives(TRIAL(sum_and_gradient, two, &d),
                     TENSORS(REAL(68), REAL(78), REAL(32), MATRIX(2, 4, 3, 1, 0, 0, 15, 7, 3, 1),
                             REALS(6, 30)));
        assert_derivatives(TRIAL(linear, two, &d), 2);
        assert_reservable(TRIAL(linear, two, &d));
    }
}

TEST(lengths_are_clamped) {
    gy_tensor w = REAL(2), u = REAL(1), h = REALS(1, 2, 3);
    gy_tensor x = MATRIX(3, 4, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
    for (driver d = 0; d < DRIVERS; d++) {
        assert_gives(
            TRIAL(linear, TENSORS(w, u, x, h), &d),
            TENSORS(MATRIX(3, 4, 3, 7, 15, 31, 5, 11, 23, 47, 7, 15, 31, 63), REALS(31, 47, 63)));
        assert_gives(TRIAL(linear, TENSORS(w, u, x, h, INDICES(9, -0x1p63, 1)), &d),
                     TENSORS(MATRIX(3, 4, 3, 7, 15, 31, 0, 0, 0, 0, 7, 0, 0, 0), REALS(31, 2, 7)));
        trial none = TRIAL(linear, TENSORS(w, u, x, h, INDICES(0, 0, -1)), &d);
        assert_gives(none, TENSORS(zero_tensor(GY_F64, x.shape), h));
        assert_derivatives(none, 1);
    }
}

TEST(empty_batches_and_sequences) {
    for (driver d = 0; d < UNROLLED; d++)
        for (int64_t rows = 0; rows < 2; rows++)
            for (int64_t count = 4; count <= 5; count++) {
                gy_tensor x = zero_tensor(GY_F64, GY_SHAPE(rows, 1 - rows)),
                          h = random_reals(GY_SHAPE(rows), 1);
                tensors in = TENSORS(REAL(2), REAL(1), x, h, zero_tensor(GY_I64, GY_SHAPE(rows)));
                in.count = count;
                assert_gives(TRIAL(linear, in, &d), TENSORS(x, h));
            }
}

/* The state has a leaf of each kind: rows, a scalar, an array and None. */
FN(recording_cell) {
    gy_value state = gy_at(in, 1), count = gy_get(state, "count");
    gy_value sum = gy_add(gy_get(state, "sum"), gy_add(gy_at(in, 0), gy_scalar(t, 10)));
    return GY_TUPLE(t, sum,
                    GY_DICT(t, {"sum", sum}, {"count", gy_add(count, gy_int(t, 1))},
                            {"log", gy_array_write(gy_get(state, "log"), count, sum)},
                            {"absent", GY_NONE}));
}

FN(recording) {
    gy_value log =
        gy_array(t, GY_F64, STEPS, GY_OPTIONS(gy_array_options, .element_shape = &GY_SHAPE(2)));
    gy_value state = GY_DICT(t, {"sum", BLANK(t, 2)}, {"count", gy_zeros(t, GY_I64, GY_SCALAR)},
                             {"log", log}, {"absent", GY_NONE});
    gy_cell cell = {recording_cell, NULL, NULL};
    state = gy_at(drive(t, *(driver *)user, cell, gy_at(in, 0), state, gy_at(in, 1)), 1);
    return GY_TUPLE(t, gy_get(state, "count"), gy_get(state, "sum"),
                    gy_array_stack(gy_get(state, "log")));
}

TEST(scalars_and_arrays_change_on_each_of_the_trips_that_run) {
    gy_tensor x = MATRIX(2, 4, 1, 2, 3, 4, 5, 6, 7, 8);
    for (driver d = 0; d < DRIVERS; d++) {
        assert_gives(TRIAL(recording, TENSORS(x, INDICES(1, 3)), &d),
                     TENSORS(INDEX(3), REALS(11, 48), MATRIX(4, 2, 11, 15, 21, 31, 21, 48, 0, 0)));
        assert_gives(TRIAL(recording, TENSORS(x, INDICES(0, 0)), &d),
                     TENSORS(INDEX(0), REALS(0, 0), zero_tensor(GY_F64, GY_SHAPE(4, 2))));
    }
}

/* Looks tokens up, and has no state. */
FN(nest_cell) {
    gy_value input = gy_at(in, 0), tokens = gy_get(input, "tokens");
    gy_value found = gy_gather(gy_constant(t, REALS(10, 20, 30)), 0, tokens);
    gy_value scaled = gy_mul(gy_get(input, "x"), gy_expand_dims(found, 1));
    return GY_TUPLE(t, GY_TUPLE(t, scaled, GY_NONE, gy_less(tokens, gy_int(t, 2))), GY_NONE);
}

FN(over_nests) {
    gy_value inputs =
        GY_DICT(t, {"tokens", gy_at(in, 0)}, {"x", gy_at(in, 1)}, {"absent", GY_NONE});
    return gy_dynamic_rnn(t, (gy_cell){nest_cell, NULL, NULL}, inputs, GY_NONE,
                          GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 2)));
}

TEST(inputs_and_outputs_are_nests_of_any_type) {
    gy_shape shape = GY_SHAPE(2, 2, 2);
    gy_tensor tokens = TENSOR(GY_I32, GY_SHAPE(2, 2), 1, -99, 2, 0);
    assert_gives(
        TRIAL(over_nests,
              TENSORS(tokens, TENSOR(GY_F64, shape, 1, 2, NAN, NAN, 3, 4, 5, 6), INDICES(1, 2))),
        TENSORS(TENSOR(GY_F64, shape, 20, 40, 0, 0, 90, 120, 50, 60),
                TENSOR(GY_BOOL, GY_SHAPE(2, 2), 1, 0, 0, 1)));
    trial uneven =
        TRIAL(over_nests, TENSORS(tokens, zero_tensor(GY_F64, GY_SHAPE(2, 3, 2)), INDICES(1, 2)));
    assert_fails(uneven, GY_INVALID, "[2,3,2]");
}

/* Of (x, h0, lengths). The forward cell doubles its state, and the backward one triples it. */
FN(bidirectional) {
    bool time_major = *(driver *)user == TIME_MAJOR;
    gy_cell forward = {linear_cell, NULL, (gy_value[]){gy_scalar(t, 2), gy_scalar(t, 1)}};
    gy_cell backward = {linear_cell, NULL, (gy_value[]){gy_scalar(t, 3), gy_scalar(t, 1)}};
    gy_value x = time_major ? gy_transpose(gy_at(in, 0), NULL) : gy_at(in, 0), h = gy_at(in, 1);
    gy_value result = gy_bidirectional_dynamic_rnn(
        t, forward, backward, x, h, gy_neg(h),
        GY_OPTIONS(gy_rnn_options, .lengths = optional(in, 2), .time_major = time_major));
    if (!time_major) return result;
    gy_value outputs = gy_at(result, 0);
    return GY_TUPLE(t, gy_transpose(gy_at(outputs, 0), NULL), gy_transpose(gy_at(outputs, 1), NULL),
                    gy_at(result, 1));
}

TEST(the_backward_cell_starts_at_each_rows_end) {
    gy_tensor x = MATRIX(3, 3, 1, 2, NAN, 4, 5, 6, NAN, NAN, NAN), h = REALS(0, 1, 7);
    for (driver d = 0; d < UNROLLED; d++) {
        trial ragged = TRIAL(bidirectional, TENSORS(x, h, INDICES(2, 3, 0)), &d);
        assert_gives(ragged, TENSORS(MATRIX(3, 3, 1, 4, 0, 6, 17, 40, 0, 0, 0),
                                     MATRIX(3, 3, 7, 2, 0, 46, 14, 3, 0, 0, 0), REALS(4, 40, 7),
                                     REALS(7, 46, -7)));
        assert_derivatives(ragged, 1);
        assert_reservable(ragged);
        assert_gives(
            TRIAL(bidirectional, TENSORS(MATRIX(1, 3, 4, 5, 6), REALS(1)), &d),
            TENSORS(MATRIX(1, 3, 6, 17, 40), MATRIX(1, 3, 46, 14, 3), REALS(40), REALS(46)));
        assert_fails(TRIAL(bidirectional, TENSORS(x, h, INDICES(2, 4, 0)), &d), GY_CHECK_FAILED,
                     "exceeds");
        assert_fails(TRIAL(bidirectional, TENSORS(x, h, INDICES(2, 3, -1)), &d), GY_CHECK_FAILED,
                     "negative");
    }
}

FN(reversed) {
    const int64_t *axes = user;
    return gy_reverse_sequence(gy_at(in, 0), gy_at(in, 1), axes[0], axes[1]);
}

TEST(reverse_sequence_works_on_any_two_axes) {
    gy_tensor x = random_reals(GY_SHAPE(3, 4, 5), 1);
    const int64_t strides[] = {20, 5, 1};
    for (int64_t batch = 0; batch < 3; batch++)
        for (int64_t time = 0; time < 3; time++) {
            if (batch == time) continue;
            gy_tensor lengths = INDICES(2, (double)x.shape.dims[time], 0, 1, 3), y = copy_tensor(x);
            lengths.shape.dims[0] = x.shape.dims[batch];
            for (int64_t i = 0; i < 60; i++) {
                int64_t n = (int64_t)element_at(lengths, i / strides[batch] % x.shape.dims[batch]);
                int64_t at = i / strides[time] % x.shape.dims[time];
                if (at < n) reals(y)[i] = reals(x)[i + (n - 1 - 2 * at) * strides[time]];
            }
            trial c = TRIAL(reversed, TENSORS(x, lengths), (int64_t[]){batch, time - 3});
            assert_gives(c, TENSORS(y));
            assert_derivatives(c, 1);
        }
}

/* Of (x, reset). Gives the outputs, and their gradient by w, which is 2. */
FN(streaming) {
    gy_value w = gy_constant(t, REAL(2)), x = gy_ensure_shape(gy_at(in, 0), GY_SHAPE(2, GY_ANY));
    gy_cell cell = {linear_cell, NULL, (gy_value[]){w, gy_scalar(t, 1)}};
    gy_value state = gy_constant(t, REALS(1, -1));
    const gy_rnn_options *o =
        GY_OPTIONS(gy_rnn_options, .keep_state = "kept", .reset = optional(in, 1));
    gy_value y = gy_at(gy_dynamic_rnn(t, cell, x, state, o), 0);
    return GY_TUPLE(t, y, gy_grad(gy_reduce_sum(y, NULL), w, NULL));
}

FN(two_windows) { return GY_TUPLE(t, gy_at(streaming(t, in, user), 0), streaming(t, in, user)); }

TEST(a_kept_state_goes_on_and_can_be_reset) {
    gy_tensor x = MATRIX(2, 1, 1, 3), no = VECTOR(GY_BOOL, 0, 0), first = MATRIX(2, 1, 3, 1);
    FOR_EACH_MODE (mode, EVERY_MODE) {
        runner *r = runner_new(TRIAL(streaming, TENSORS(x, no)), mode);
        assert_call_gives(r, TENSORS(x, no), TENSORS(first, REAL(0)));
        assert_call_gives(r, TENSORS(x, no), TENSORS(MATRIX(2, 1, 7, 5), REAL(4)));
        assert_call_gives(r, TENSORS(x, VECTOR(GY_BOOL, 0, 1)),
                          TENSORS(MATRIX(2, 1, 15, 1), REAL(6)));
        assert_tensor(gy_var_get(gy_var_find(r->context, "kept/state")), REALS(15, 1), 0);
        assert_int_equal(gy_var_set(gy_var_find(r->context, "kept/started"), SCALAR(GY_BOOL, 0)),
                         GY_OK);
        assert_call_gives(r, TENSORS(x, no), TENSORS(first, REAL(0)));
        runner_free(r);

        r = runner_new(TRIAL(streaming, TENSORS(x, SCALAR(GY_BOOL, 1))), mode);
        for (int i = 0; i < 2; i++)
            assert_call_gives(r, TENSORS(x, SCALAR(GY_BOOL, 1)), TENSORS(first, REAL(0)));
        runner_free(r);
    }
    /* Within one step too, no gradient reaches the window before. */
    trial c = TRIAL(two_windows, TENSORS(x));
    assert_gives(c, TENSORS(first, MATRIX(2, 1, 7, 5), REAL(4)));
    assert_gives(gradient_of(c), TENSORS(MATRIX(2, 1, cos(0) + cos(2), cos(1) + cos(3))));
}

FN(returns_one_value) { return gy_at(in, 0); }
FN(returns_a_pair_as_state) { return GY_TUPLE(t, gy_at(in, 0), in); }
FN(returns_a_scalar) { return GY_TUPLE(t, gy_scalar(t, 1), gy_at(in, 1)); }

static gy_value run(gy_trace *t, gy_fn step, gy_value x, gy_value lengths) {
    return gy_dynamic_rnn(t, (gy_cell){step, NULL, NULL}, x, BLANK(t, 2),
                          GY_OPTIONS(gy_rnn_options, .lengths = lengths));
}

TEST(bad_arguments_are_named) {
    gy_cell cell = {returns_one_value, NULL, NULL};
    assert_refused(run(t, NULL, BLANK(t, 2, 3), GY_NONE), "dynamic_rnn", "no step");
    assert_refused(run(t, cell.step, GY_NONE, GY_NONE), "dynamic_rnn", "no tensor");
    assert_refused(run(t, cell.step, BLANK(t, 2), GY_NONE), "dynamic_rnn", "rank 2");
    assert_refused(run(t, cell.step, BLANK(t, 2, 3), GY_NONE), "dynamic_rnn", "(output, state)");
    assert_refused(run(t, cell.step, BLANK(t, 2, 3), BLANK(t, 2)), "lengths", "integers");
    assert_refused(run(t, cell.step, BLANK(t, 2, 3), gy_range(t, GY_I32, 0, 3)), "lengths", "[2]",
                   "[3]");
    assert_refused(run(t, returns_a_scalar, BLANK(t, 2, 3), GY_NONE), "batch axis");
    assert_refused(run(t, returns_a_pair_as_state, BLANK(t, 2, 3), gy_range(t, GY_I32, 1, 2)),
                   "tuple");
    assert_refused(gy_static_rnn(t, cell, gy_tuple(t, NULL, 0), GY_NONE, NULL), "static_rnn",
                   "at least one");
    assert_refused(gy_dynamic_rnn(t, cell, BLANK(t, 2, 3), GY_NONE,
                                  GY_OPTIONS(gy_rnn_options, .reset = gy_bool(t, true))),
                   "keep_state");
    assert_refused(gy_bidirectional_dynamic_rnn(t, cell, cell, BLANK(t, 2, 3), GY_NONE, GY_NONE,
                                                GY_OPTIONS(gy_rnn_options, .keep_state = "kept")),
                   "kept state");
    assert_refused(gy_reverse_sequence(BLANK(t, 2, 3), GY_NONE, 1, -1), "two different axes");
    assert_refused(gy_reverse_sequence(BLANK(t, 2, 3), GY_NONE, 0, 2), "time axis 2", "[2,3]");
    assert_refused(gy_reverse_sequence(BLANK(t, 2, 3), gy_range(t, GY_I64, 0, 3), 0, 1), "lengths",
                   "[2]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nan_in_the_padding_reaches_nothing),
        cmocka_unit_test(lengths_are_clamped),
        cmocka_unit_test(empty_batches_and_sequences),
        cmocka_unit_test(scalars_and_arrays_change_on_each_of_the_trips_that_run),
        cmocka_unit_test(inputs_and_outputs_are_nests_of_any_type),
        cmocka_unit_test(the_backward_cell_starts_at_each_rows_end),
        cmocka_unit_test(reverse_sequence_works_on_any_two_axes),
        cmocka_unit_test(a_kept_state_goes_on_and_can_be_reset),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
