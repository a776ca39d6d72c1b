/* Ragged batches that are large enough for the compiler to skip their padding. Eager mode, which
   computes all of it, is the truth. */
#include <string.h>

#include "support/functions.h"

enum { ROWS = 19, STEPS = 9, UNITS = 72 };

typedef struct model {
    gy_value u, w, gain;
    bool mixes_rows;
} model;

/* Its gradient divides by a saved value, so a skipped row that was read would give NaN. */
FN(normalised_cell) {
    const model *m = user;
    gy_value z = gy_add(gy_matmul(gy_at(in, 0), m->w), gy_matmul(gy_at(in, 1), m->u));
    gy_value size = gy_add(gy_reduce_mean(gy_square(z), GY_KEEP_AXES(1)), gy_scalar(t, 0.5));
    if (m->mixes_rows) z = gy_sub(z, gy_reduce_mean(z, GY_AXES(0)));
    gy_value h = gy_tanh(gy_mul(gy_div(z, gy_sqrt(size)), m->gain));
    return GY_TUPLE(t, gy_div(gy_matmul(h, m->w), size), h);
}

FN(network) {
    model m = {gy_ensure_shape(gy_at(in, 2), GY_SHAPE(UNITS, UNITS)),
               gy_ensure_shape(gy_at(in, 3), GY_SHAPE(UNITS, UNITS)),
               gy_ensure_shape(gy_at(in, 4), GY_SHAPE(UNITS)), user != NULL};
    gy_value x = gy_ensure_shape(gy_at(in, 0), GY_SHAPE(GY_ANY, GY_ANY, UNITS));
    gy_value first = gy_broadcast(m.gain, GY_SHAPE(gy_dim(x, 0), UNITS));
    return gy_dynamic_rnn(t, (gy_cell){normalised_cell, NULL, &m}, x, first,
                          GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 1)));
}

static trial ragged(bool mixes_rows, int threads) {
    gy_tensor *inputs = lasting_memory(5 * sizeof *inputs);
    inputs[0] = random_tensor(GY_F64, GY_SHAPE(ROWS, STEPS, UNITS), 1);
    inputs[1] = random_tensor(GY_I32, GY_SHAPE(ROWS), 2); /* half of them are 0 or below */
    inputs[2] = random_tensor(GY_F64, GY_SHAPE(UNITS, UNITS), 3);
    inputs[3] = random_tensor(GY_F64, GY_SHAPE(UNITS, UNITS), 4);
    inputs[4] = random_tensor(GY_F64, GY_SHAPE(UNITS), 5);
    return TRIAL(network, {inputs, 5}, mixes_rows ? inputs : NULL, EAGER | FIXED | OPEN,
                 .tolerance = 1e-8, .threads = threads);
}

TEST(finished_rows_are_skipped_without_a_trace) {
    for (int threads = 1; threads <= 3; threads += 2) {
        assert_modes_agree(ragged(false, threads));
        assert_modes_agree(gradient_of(ragged(false, threads)));
    }
    assert_modes_agree(gradient_of(gradient_of(ragged(false, 2))));
}

TEST(a_cell_that_mixes_rows_sees_the_finished_ones) {
    assert_modes_agree(gradient_of(ragged(true, 2)));
}

FN(plain_cell) {
    const model *m = user;
    gy_value projected = gy_matmul(gy_at(in, 0), m->w);
    gy_value z = gy_add(projected, gy_matmul(gy_at(in, 1), m->u));
    /* Each row's state keeps to itself, but it reads every row of the product that is lifted. */
    if (m->mixes_rows) z = gy_add(z, gy_reverse(projected, 0));
    gy_value h = gy_tanh(z);
    return GY_TUPLE(t, h, h);
}

FN(both_ways) {
    model m = {gy_ensure_shape(gy_at(in, 2), GY_SHAPE(UNITS, UNITS)),
               gy_ensure_shape(gy_at(in, 3), GY_SHAPE(UNITS, UNITS)), .mixes_rows = user != NULL};
    gy_value x = gy_ensure_shape(gy_at(in, 0), GY_SHAPE(GY_ANY, GY_ANY, UNITS));
    gy_value first = gy_zeros(t, GY_F64, GY_SHAPE(gy_dim(x, 0), UNITS));
    gy_cell cell = {plain_cell, NULL, &m};
    return gy_bidirectional_dynamic_rnn(t, cell, cell, x, first, first,
                                        GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 1)));
}

/* Fresh memory holds NaN, so a row of padding that was read without being written would show. */
TEST(products_outside_the_loop_go_by_the_lengths) {
    enum { MIXED, ALL_FULL, ALL_EMPTY, ALL_SHORT, ONE_LONG, PATTERNS };
    for (int pattern = 0; pattern < PATTERNS; pattern++) {
        trial c = ragged(pattern == ONE_LONG, pattern % 2 ? 3 : 2);
        c.fn = both_ways;
        int32_t *lengths = c.inputs.at[1].data;
        for (int i = 0; i < ROWS; i++)
            lengths[i] = (int32_t[]){i * 7 % (STEPS + 1), STEPS, 0, 2, i ? 1 : STEPS}[pattern];
        assert_modes_agree(c);
        assert_modes_agree(gradient_of(c));
    }
}

/* Cells over a batch that has as many rows as they have units, so that no axis can be told from
   its size. Each treats its weights, or its input, in another way. */
enum { SQUARE = 64 };
typedef enum manner {
    PLAIN,
    TURNED,
    ON_THE_LEFT,
    SLICED,
    JOINED,
    NORMED,
    DROPPED,
    MIXED_INPUT,
    CENTRED_OUTPUT,
    MIXED_OUTPUT,
    MANNERS
} manner;

typedef struct square {
    manner manner;
    gy_value w;
} square;

static gy_value weigh(gy_trace *t, const square *s, gy_value h) {
    gy_value w = s->w, halves = gy_split(w, 1, 2);
    switch (s->manner) {
    case TURNED: return gy_matmul(h, gy_transpose(w, NULL));
    case ON_THE_LEFT: return gy_transpose(gy_matmul(w, gy_transpose(h, NULL)), NULL);
    case SLICED:
        return gy_concat(
            GY_TUPLE(t, gy_matmul(h, gy_at(halves, 1)), gy_matmul(h, gy_at(halves, 1))), 1);
    case JOINED:
        return gy_matmul(h, gy_concat(GY_TUPLE(t, gy_at(halves, 1), gy_neg(gy_at(halves, 0))), 1));
    case NORMED:
        return gy_matmul(h, gy_div(w, gy_sqrt(gy_reduce_sum(gy_square(w), GY_KEEP_AXES(0)))));
    default: return gy_matmul(h, w);
    }
}

FN(square_cell) {
    const square *s = user;
    gy_value x = gy_at(in, 0);
    if (s->manner == MIXED_INPUT) x = gy_matmul(gy_transpose(gy_mul(x, x), NULL), s->w);
    if (s->manner == DROPPED) x = gy_mul(x, gy_random_uniform(t, GY_F64, gy_shape_of(x)));
    gy_value h = gy_tanh(gy_add(x, gy_mul(weigh(t, s, gy_at(in, 1)), gy_scalar(t, 0.2))));
    gy_value y = s->manner < CENTRED_OUTPUT ? h : gy_matmul(h, s->w);
    if (s->manner == CENTRED_OUTPUT) y = gy_sub(y, gy_reduce_sum(y, GY_KEEP_AXES(0)));
    if (s->manner == MIXED_OUTPUT) y = gy_matmul(gy_transpose(y, NULL), s->w);
    return GY_TUPLE(t, y, h);
}

FN(square_network) {
    square s = {*(const manner *)user, gy_at(in, 2)};
    return gy_dynamic_rnn(t, (gy_cell){square_cell, NULL, &s}, gy_at(in, 0), gy_at(in, 2),
                          GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 1)));
}

static trial square_trial(manner how, int longest) {
    gy_tensor *inputs = lasting_memory(3 * sizeof *inputs);
    manner *kept = lasting_memory(sizeof *kept);
    *kept = how;
    inputs[0] = random_tensor(GY_F64, GY_SHAPE(SQUARE, 3, SQUARE), 1);
    inputs[1] = random_tensor(GY_I32, GY_SHAPE(SQUARE), 2);
    inputs[2] = random_tensor(GY_F64, GY_SHAPE(SQUARE, SQUARE), 3);
    for (int i = 0; i < SQUARE; i++) ((int32_t *)inputs[1].data)[i] = i * 7 % (longest + 1);
    return TRIAL(square_network, {inputs, 3}, kept, EAGER | FIXED, .tolerance = 1e-8, .threads = 2);
}

TEST(an_axis_with_the_size_of_the_batch_is_not_taken_for_it) {
    for (manner how = PLAIN; how < MANNERS; how++) {
        assert_modes_agree(square_trial(how, 3));
        assert_modes_agree(gradient_of(square_trial(how, 3)));
        assert_modes_agree(gradient_of(gradient_of(square_trial(how, 3))));
    }
}

TEST(weights_that_no_trip_used_get_no_nan) {
    trial c = square_trial(NORMED, 0);
    memset(c.inputs.at[2].data, 0, sizeof(double[SQUARE][SQUARE]));
    assert_modes_agree(gradient_of(c));
}

FN(counting_cell) {
    gy_value state = gy_at(in, 1), h = gy_tanh(gy_add(gy_at(in, 0), gy_at(state, 0)));
    gy_value total = gy_reduce_sum(gy_reduce_sum(h, GY_AXES(1)), NULL);
    gy_var *tally = gy_parameter(t, "tally", GY_F64, GY_SCALAR, NULL);
    if (user) gy_assign(t, tally, gy_add(gy_read(t, tally), total));
    return GY_TUPLE(t, h, GY_TUPLE(t, h, user ? GY_NONE : gy_add(gy_at(state, 1), total)));
}

FN(counting_network) {
    gy_value none_yet = user ? GY_NONE : gy_zeros(t, GY_F64, GY_SCALAR);
    return gy_dynamic_rnn(t, (gy_cell){counting_cell, NULL, user}, gy_at(in, 0),
                          GY_TUPLE(t, gy_at(in, 2), none_yet),
                          GY_OPTIONS(gy_rnn_options, .lengths = gy_at(in, 1)));
}

TEST(a_number_in_the_state_or_in_a_variable_counts_the_finished_rows) {
    trial c = square_trial(PLAIN, 3);
    c.fn = counting_network;
    assert_modes_agree(c);
    c.user = NULL;
    assert_modes_agree(c);
    assert_modes_agree(gradient_of(c));
}

/* The text of the profile, after one call of the network's gradient. */
static const char *profile_of(trial c, bool wanted) {
    gy_context *context;
    gy_trace *t;
    gy_program *program;
    gy_run *run;
    assert_int_equal(
        gy_context_new(GY_OPTIONS(gy_context_options, .threads = 2, .profile = wanted), &context),
        GY_OK);
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    gy_value in[5];
    for (int i = 0; i < c.inputs.count; i++) in[i] = gy_constant(t, c.inputs.at[i]);
    gy_scope_enter(t, "encoder");
    gy_value y = gy_reduce_sum(gy_at(c.fn(t, gy_tuple(t, in, c.inputs.count), c.user), 0), NULL);
    assert_int_equal(gy_compile(t, gy_grad(y, in[2], NULL),
                                GY_OPTIONS(gy_compile_options, .skip_passes = ""), &program),
                     GY_OK);
    assert_int_equal(gy_run_new(program, &run), GY_OK);
    assert_int_equal(gy_run_call(run), GY_OK);

    int64_t length = gy_context_print_profile(context, NULL, 0);
    char *text = lasting_memory((size_t)length + 1);
    assert_int_equal(gy_context_print_profile(context, text, length + 1), length);
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_context_free(context);
    return text;
}

TEST(the_profile_says_what_became_of_each_loop) {
    const char *const independent[] = {"GFLOP/s",          "matmul f64[?,72] of [?,72]",
                                       "in \"encoder\"",   "lifted 3 ops",
                                       "is split by rows", "skips finished rows"};
    const char *text = profile_of(ragged(false, 2), true);
    for (int i = 0; i < LENGTH(independent); i++) assert_non_null(strstr(text, independent[i]));
    assert_null(strstr(text, "cannot skip"));

    text = profile_of(ragged(true, 2), true);
    assert_non_null(strstr(text, "is not split: an op in it mixes rows"));
    assert_non_null(strstr(text, "cannot skip"));
    assert_string_equal(profile_of(ragged(false, 2), false), "");

    for (manner how = PLAIN; how < MANNERS; how++) {
        text = profile_of(square_trial(how, 3), true);
        if ((strstr(text, "cannot skip") || strstr(text, "is not split")) != (how >= MIXED_INPUT))
            fail_msg("manner %d:\n%s", how, text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finished_rows_are_skipped_without_a_trace),
        cmocka_unit_test(a_cell_that_mixes_rows_sees_the_finished_ones),
        cmocka_unit_test(products_outside_the_loop_go_by_the_lengths),
        cmocka_unit_test(an_axis_with_the_size_of_the_batch_is_not_taken_for_it),
        cmocka_unit_test(weights_that_no_trip_used_get_no_nan),
        cmocka_unit_test(a_number_in_the_state_or_in_a_variable_counts_the_finished_rows),
        cmocka_unit_test(the_profile_says_what_became_of_each_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
