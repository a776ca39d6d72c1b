/* Shuffles: each pass is a new, uniform permutation that depends only on the seeds. */
#include "support/datasets.h"

static gy_iterator *shuffled(uint64_t seed, int64_t length, const gy_shuffle_options *options) {
    gy_context *context = seeded_context(seed, NULL);
    gy_dataset *d = numbers_in_memory(context, length, false);
    gy_context_free(context);
    gy_dataset_shuffle(d, options);
    gy_dataset_repeat(d, GY_ENDLESS);
    return iterate(d);
}

static int64_t next_number(gy_iterator *it) {
    const gy_field *fields;
    assert_int_equal(gy_iterator_next(it, &fields, NULL), GY_OK);
    return *(const int64_t *)fields->tensor.data;
}

static const char *opening(gy_iterator *it) {
    const char *text = read_text(it, 60);
    gy_iterator_free(it);
    return text;
}

TEST(each_epoch_holds_each_record_once_in_a_new_order) {
    gy_iterator *it = shuffled(5, 20, NULL);
    int64_t epochs[3][20];
    for (int epoch = 0; epoch < 3; epoch++) {
        int seen = 0;
        for (int i = 0; i < 20; i++) seen |= 1 << (epochs[epoch][i] = next_number(it));
        assert_int_equal(seen, (1 << 20) - 1);
    }
    for (int epoch = 0; epoch < 3; epoch++)
        assert_memory_not_equal(epochs[epoch], epochs[(epoch + 1) % 3], sizeof epochs[0]);
    gy_iterator_free(it);
}

TEST(only_the_seeds_decide) {
    const char *first = opening(shuffled(5, 20, NULL));
    assert_string_equal(opening(shuffled(5, 20, NULL)), first);
    assert_string_not_equal(opening(shuffled(6, 20, NULL)), first);
    assert_string_not_equal(opening(shuffled(5, 20, GY_OPTIONS(gy_shuffle_options, .seed = 1))),
                            first);
}

TEST(the_order_can_be_kept_between_passes) {
    gy_iterator *it = shuffled(5, 9, GY_OPTIONS(gy_shuffle_options, .same_order = true));
    const char *first = read_text(it, 9);
    assert_string_not_equal(first, "0 1 2 3 4 5 6 7 8");
    assert_string_equal(read_text(it, 9), first);
    gy_iterator_free(it);
}

TEST(all_permutations_are_equally_likely) {
    enum { EXPECTED = 1000, ORDERS = 24 };
    gy_iterator *it = shuffled(5, 4, NULL);
    int counts[256] = {0};
    for (int pass = 0; pass < EXPECTED * ORDERS; pass++) {
        int64_t code = 0;
        for (int i = 0; i < 4; i++) code = 4 * code + next_number(it);
        counts[code]++;
    }
    double chi_squared = 0;
    int orders = 0;
    for (int code = 0; code < 256; code++) {
        orders += counts[code] > 0;
        if (counts[code] > 0) chi_squared += pow(counts[code] - EXPECTED, 2) / EXPECTED;
    }
    assert_int_equal(orders, ORDERS);
    assert_true(chi_squared < 49.7); /* the 99.9th percentile, with 23 degrees of freedom */
    gy_iterator_free(it);
}

TEST(a_buffer_permutes_each_run_in_its_own_way) {
    gy_iterator *it = shuffled(5, 25, GY_OPTIONS(gy_shuffle_options, .buffer = 10));
    int64_t places[25];
    int seen = 0;
    for (int i = 0; i < 25; i++) {
        int64_t number = next_number(it);
        assert_int_equal(number / 10, i / 10);
        places[i] = number % 10;
        seen |= 1 << number;
    }
    assert_int_equal(seen, (1 << 25) - 1);
    assert_memory_not_equal(places, places + 10, 10 * sizeof places[0]);
    gy_iterator_free(it);
}

TEST(rewinding_to_a_pass_picks_its_order) {
    gy_dataset *d = numbers_in_memory(shared_context(), 20, false);
    gy_dataset_shuffle(d, NULL);
    gy_iterator *single = iterate(d), *repeated = shuffled(1, 20, NULL);
    for (int pass = 0; pass < 3; pass++) {
        assert_int_equal(gy_iterator_rewind(single, pass), GY_OK);
        assert_string_equal(read_text(single, 99), read_text(repeated, 20));
    }
    assert_refused(gy_iterator_rewind(single, -1), GY_INVALID, "negative");
    gy_iterator_free(single);
    gy_iterator_free(repeated);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_epoch_holds_each_record_once_in_a_new_order),
        cmocka_unit_test(only_the_seeds_decide),
        cmocka_unit_test(the_order_can_be_kept_between_passes),
        cmocka_unit_test(all_permutations_are_equally_likely),
        cmocka_unit_test(a_buffer_permutes_each_run_in_its_own_way),
        cmocka_unit_test(rewinding_to_a_pass_picks_its_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
