/* The rules of raw_rnn. */
#include "support/layers.h"

/* The state is (h, trips), and h' = 2 h + x. */
FN(doubling_cell) {
    gy_value state = gy_at(in, 1);
    gy_value h = gy_add(gy_mul(gy_scalar(t, 2), gy_at(state, 0)), gy_at(in, 0));
    return GY_TUPLE(t, h, GY_TUPLE(t, h, gy_add(gy_at(state, 1), gy_int(t, 1))));
}

FN(doubling_zeros) { return GY_TUPLE(t, gy_zeros_like(in), gy_zeros(t, GY_I64, GY_SCALAR)); }

static const gy_cell doubling = {doubling_cell, doubling_zeros, NULL};

typedef struct script {
    gy_value x, ends;
    enum { DEFAULTS, EXPLICIT, WRONG_TEMPLATE } style;
    int64_t limit; /* 0 for none */
} script;

/* A row is flagged only at the one time that equals its end. */
FN(loop) {
    const script *s = user;
    gy_value time = gy_at(in, 0), output = gy_at(in, 1), flags = gy_equal(time, s->ends);
    if (s->style == DEFAULTS) return GY_TUPLE(t, flags, s->x, GY_NONE, GY_NONE, GY_NONE);
    if (gy_kind_of(output) == GY_KIND_NONE) {
        if (gy_kind_of(gy_at(in, 2)) != GY_KIND_NONE || gy_kind_of(gy_at(in, 3)) != GY_KIND_NONE)
            return gy_fail(t, "the first call must get Nones");
        gy_value template = gy_zeros(t, GY_F64, s->style == EXPLICIT ? GY_SCALAR : GY_SHAPE(2));
        return GY_TUPLE(t, flags, s->x, GY_TUPLE(t, s->x, gy_constant(t, INDEX(100))),
                        GY_DICT(t, {"negated", template}), gy_zeros_like(s->x));
    }
    gy_value input = gy_mul(s->x, gy_cast(time, GY_F64));
    return GY_TUPLE(t, flags, input, gy_at(in, 2), GY_DICT(t, {"negated", gy_neg(output)}),
                    gy_add(gy_at(in, 3), output));
}

FN(decode) {
    script s = *(script *)user;
    s.x = gy_at(in, 0);
    s.ends = gy_at(in, 1);
    gy_value limit = s.limit ? gy_int(t, s.limit) : GY_NONE;
    return gy_raw_rnn(t, doubling, loop, &s,
                      GY_OPTIONS(gy_raw_rnn_options, .maximum_iterations = limit));
}

TEST(the_finishing_step_counts_and_finishing_is_permanent) {
    trial c =
        TRIAL(decode, TENSORS(REALS(1, 2, 3), INDICES(3, 1, 0)), &(script){.style = DEFAULTS});
    assert_gives(c, TENSORS(MATRIX(3, 3, 1, 2, 0, 3, 0, 0, 7, 0, 0), REALS(7, 2, 0), INDEX(3)));
    assert_derivatives(c, 1);
}

TEST(the_input_and_the_loop_state_are_not_masked) {
    /* The second row's cell goes on to give 2 * 6 + 2 and 2 * 6 + 4. */
    trial c = TRIAL(decode, TENSORS(REALS(1, 2), INDICES(3, 1)), &(script){.style = EXPLICIT});
    assert_gives(
        c, TENSORS(MATRIX(3, 2, -3, -6, -7, 0, -16, 0), REALS(16, 6), INDEX(103), REALS(26, 36)));
    assert_derivatives(c, 1);
    assert_string_equal(assert_modes_agree(c).outputs[0].path, "0/negated");
}

TEST(there_may_be_no_trips_or_many) {
    gy_tensor nothing = zero_tensor(GY_F64, GY_SHAPE(0, 1));
    assert_gives(TRIAL(decode, TENSORS(REALS(1), INDICES(0)), &(script){.style = DEFAULTS}),
                 TENSORS(nothing, REALS(0), INDEX(0)));
    assert_gives(TRIAL(decode, TENSORS(REALS(0), INDICES(3000)), &(script){.style = DEFAULTS}),
                 TENSORS(zero_tensor(GY_F64, GY_SHAPE(3000, 1)), REALS(0), INDEX(3000)));
    tensors endless = TENSORS(REALS(1), INDICES(-1));
    assert_gives(TRIAL(decode, endless, &(script){.limit = 2}),
                 TENSORS(MATRIX(2, 1, 1, 3), REALS(3), INDEX(2)));
    assert_gives(TRIAL(decode, endless, &(script){.limit = -1}),
                 TENSORS(nothing, REALS(0), INDEX(0)));
}

FN(sets_the_loop_state_once) {
    bool first = gy_kind_of(gy_at(in, 1)) == GY_KIND_NONE;
    gy_value flags = gy_broadcast(gy_equal(gy_at(in, 0), gy_int(t, 2)), GY_SHAPE(1));
    return GY_TUPLE(t, flags, BLANK(t, 1), GY_NONE, GY_NONE,
                    first ? gy_constant(t, REAL(7)) : GY_NONE);
}

FN(last_loop_state) {
    return gy_at(gy_raw_rnn(t, doubling, sets_the_loop_state_once, NULL, NULL), 2);
}

TEST(none_keeps_the_loop_state) {
    assert_gives(TRIAL(last_loop_state, NO_INPUTS), TENSORS(REAL(7)));
}

FN(returns_its_argument) { return in; }
FN(finishes_with_floats) {
    return GY_TUPLE(t, BLANK(t, 1), BLANK(t, 1), GY_NONE, GY_NONE, GY_NONE);
}

TEST(bad_results_are_named) {
    assert_fails(TRIAL(decode, TENSORS(REALS(1), INDICES(1)), &(script){.style = WRONG_TEMPLATE}),
                 GY_INVALID, "raw_rnn", "emit");
    assert_refused(gy_raw_rnn(t, doubling, NULL, NULL, NULL), "raw_rnn", "NULL");
    assert_refused(gy_raw_rnn(t, doubling, returns_its_argument, NULL, NULL), "tuple of 5", "4");
    assert_refused(gy_raw_rnn(t, doubling, finishes_with_floats, NULL, NULL), "finished", "bools");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_finishing_step_counts_and_finishing_is_permanent),
        cmocka_unit_test(the_input_and_the_loop_state_are_not_masked),
        cmocka_unit_test(there_may_be_no_trips_or_many),
        cmocka_unit_test(none_keeps_the_loop_state),
        cmocka_unit_test(bad_results_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
