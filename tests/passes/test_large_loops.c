/* Loops large enough for the compiler to move work out of them and share their rows among threads.
   None of that may show in a result or an error. */
#include "support/functions.h"

enum { WORDS = 11, UNITS = 48 };

/* Each makes rows or trips depend on each other in a way that a pass has to notice. */
typedef enum twist {
    NO_TWIST,
    BATCH_MEAN,
    FLIPPED_ROWS,
    ROW_NUMBERS,
    DRAWS,
    CHANGING_WEIGHTS,
    BRANCH,
    TWISTS
} twist;

typedef struct model {
    twist twist;
    gy_scan_options options;
    gy_value table, u, w;
} model;

FN(damped) { return gy_sin(in); }

static gy_value twisted(gy_trace *t, twist kind, gy_value h) {
    switch (kind) {
    case BATCH_MEAN: return gy_sub(h, gy_reduce_mean(h, GY_AXES(0)));
    case FLIPPED_ROWS: return gy_reverse(h, 0);
    case ROW_NUMBERS:
        return gy_mul(h, gy_expand_dims(gy_cos(gy_range(t, GY_F64, 0, gy_dim(h, 0))), 1));
    case DRAWS: return gy_mul(h, gy_random_uniform(t, GY_F64, gy_shape_of(h)));
    case BRANCH: return gy_cond(t, is_positive(total(h)), damped, identity, h, NULL);
    default: return h;
    }
}

/* The carry is the state, the recurrent weights and a running loss. */
FN(cell) {
    const model *m = user;
    gy_value carry = gy_at(in, 0), u = m->twist == CHANGING_WEIGHTS ? gy_at(carry, 1) : m->u;
    gy_value x = gy_matmul(gy_gather(m->table, 0, gy_at(in, 1)), m->w);
    gy_value h = twisted(
        t, m->twist, gy_tanh(gy_mul(gy_add(x, gy_matmul(gy_at(carry, 0), u)), gy_scalar(t, 0.1))));
    gy_value loss = gy_add(gy_at(carry, 2), gy_reduce_sum(gy_square(h), NULL));
    return GY_TUPLE(t, GY_TUPLE(t, h, gy_mul(u, gy_scalar(t, 0.99)), loss),
                    gy_logsumexp(gy_matmul(h, m->w), GY_AXES(1)));
}

FN(network) {
    model m = *(model *)user;
    gy_value ids = gy_at(in, 0), h = gy_zeros(t, GY_F64, GY_SHAPE(gy_dim(ids, 1), UNITS));
    m.table = gy_ensure_shape(gy_at(in, 1), GY_SHAPE(WORDS, UNITS));
    m.u = gy_ensure_shape(gy_at(in, 2), GY_SHAPE(UNITS, UNITS));
    m.w = gy_ensure_shape(gy_at(in, 3), GY_SHAPE(UNITS, UNITS));
    m.options.size = sizeof m.options;
    return gy_scan(t, cell, GY_TUPLE(t, h, m.u, gy_scalar(t, 0)), ids, &m, &m.options);
}

static trial on_threads(model *m, gy_tensor ids, int threads) {
    gy_tensor *inputs = lasting_memory(4 * sizeof *inputs);
    inputs[0] = ids;
    for (int i = 1; i < 4; i++)
        inputs[i] = random_tensor(GY_F64, GY_SHAPE(i == 1 ? WORDS : UNITS, UNITS), (uint64_t)i);
    return TRIAL(network, {inputs, 4}, m, FIXED_PLAIN | FIXED | RESERVED, .tolerance = 1e-9,
                 .threads = threads);
}

static gy_tensor some_ids(int64_t trips, int64_t rows) {
    return random_tensor(GY_U8, GY_SHAPE(trips, rows), 7);
}

TEST(rows_that_depend_on_each_other_are_not_split) {
    for (twist kind = NO_TWIST; kind < TWISTS; kind++) {
        trial c = on_threads(&(model){kind}, some_ids(12, 23), 3);
        assert_modes_agree(c);
        assert_modes_agree(gradient_of(c));
    }
}

FN(before_trip_nine) { return gy_less(gy_trip(t), gy_int(t, 9)); }

TEST(any_number_of_trips_and_rows_agrees_in_either_direction) {
    const int sizes[][2] = {{0, 9}, {5, 0}, {1, 40}, {700, 1}, {131, 17}};
    for (int i = 0; i < 2 * LENGTH(sizes); i++) {
        model m = {.options.reverse = i % 2};
        assert_modes_agree(
            gradient_of(on_threads(&m, some_ids(sizes[i / 2][0], sizes[i / 2][1]), 2)));
    }
    assert_modes_agree(gradient_of(gradient_of(on_threads(&(model){0}, some_ids(12, 9), 2))));
}

TEST(a_bad_index_fails_in_its_own_trip_or_not_at_all) {
    gy_tensor ids = some_ids(14, 23);
    set_element(ids, 11 * 23 + 22, 200);
    assert_fails(on_threads(&(model){0}, ids, 2), GY_OUT_OF_RANGE, "gather", "200", "trip 11");
    model stops_before = {.options.condition = before_trip_nine};
    assert_modes_agree(gradient_of(on_threads(&stops_before, ids, 2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_that_depend_on_each_other_are_not_split),
        cmocka_unit_test(any_number_of_trips_and_rows_agrees_in_either_direction),
        cmocka_unit_test(a_bad_index_fails_in_its_own_trip_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
