/* What each transform gives, over a source that is indexed and over one that is read in order. */
#include "support/datasets.h"

/* The state of each test: whether its sources are callbacks. */
static gy_dataset *source(void **fixture, int64_t length, bool ragged) {
    if (!*fixture) return numbers_in_memory(shared_context(), length, ragged);
    probe *p = lasting_memory(sizeof *p);
    p->length = length;
    p->ragged = ragged;
    return numbers_by_callback(shared_context(), p);
}

#define NUMBERS(length) source(fixture, length, false)
#define RAGGED(length) source(fixture, length, true)

/* Applies one transform to a source, and checks all that it gives. */
#define assert_transform(source, expected, transform, ...)                                         \
    do {                                                                                           \
        gy_dataset *transformed = source;                                                          \
        transform(transformed, __VA_ARGS__);                                                       \
        assert_string_equal(dataset_text(transformed), expected);                                  \
    } while (0)

#define DROP GY_OPTIONS(gy_batch_options, .drop_remainder = true)

TEST(take_and_skip) {
    assert_transform(NUMBERS(5), "0 1", gy_dataset_take, 2);
    assert_transform(NUMBERS(5), "", gy_dataset_take, 0);
    assert_transform(NUMBERS(3), "0 1 2", gy_dataset_take, 9);
    assert_transform(NUMBERS(5), "2 3 4", gy_dataset_skip, 2);
    assert_transform(NUMBERS(5), "", gy_dataset_skip, 5);
    assert_transform(NUMBERS(5), "", gy_dataset_skip, INT64_MAX);
}

TEST(shards_hold_each_element_once) {
    assert_transform(NUMBERS(5), "0 2 4", gy_dataset_shard, 2, 0);
    assert_transform(NUMBERS(5), "1 3", gy_dataset_shard, 2, 1);
    assert_transform(NUMBERS(5), "4", gy_dataset_shard, 8, 4);
    assert_transform(NUMBERS(5), "", gy_dataset_shard, 8, 5);
}

TEST(repeat) {
    assert_transform(NUMBERS(3), "0 1 2 0 1 2", gy_dataset_repeat, 2);
    assert_transform(NUMBERS(3), "", gy_dataset_repeat, 0);
    assert_transform(NUMBERS(0), "", gy_dataset_repeat, GY_ENDLESS);

    gy_dataset *d = NUMBERS(3);
    gy_dataset_repeat(d, GY_ENDLESS);
    gy_dataset_skip(d, 1);
    gy_dataset_batch(d, 2, NULL);
    assert_transform(d, "[1 2] [0 1] [2 0] [1 2]", gy_dataset_take, 4);
}

TEST(batch) {
    assert_transform(NUMBERS(10), "[0 1 2 3] [4 5 6 7] [8 9]", gy_dataset_batch, 4, NULL);
    assert_transform(NUMBERS(10), "[0 1 2 3] [4 5 6 7]", gy_dataset_batch, 4, DROP);
    assert_transform(NUMBERS(2), "[0 1]", gy_dataset_batch, INT64_MAX, NULL);
    assert_transform(NUMBERS(2), "", gy_dataset_batch, 3, DROP);
    assert_transform(NUMBERS(0), "", gy_dataset_batch, 3, NULL);

    gy_dataset *d = NUMBERS(3);
    gy_dataset_batch(d, 2, NULL);
    assert_transform(d, "[0 1] [2] [0 1] [2]", gy_dataset_repeat, 2);
}

TEST(window) {
    assert_transform(NUMBERS(5), "[0 1 2] [1 2 3] [2 3 4]", gy_dataset_window, 3, 1);
    assert_transform(NUMBERS(8), "[0 1 2] [2 3 4] [4 5 6]", gy_dataset_window, 3, 2);
    assert_transform(NUMBERS(5), "[0 1] [2 3]", gy_dataset_window, 2, 2);
    assert_transform(NUMBERS(9), "[0 1] [3 4] [6 7]", gy_dataset_window, 2, 3);
    assert_transform(NUMBERS(2), "", gy_dataset_window, 3, 1);

    gy_dataset *d = NUMBERS(4);
    gy_dataset_window(d, 2, 1);
    assert_transform(d, "[[0 1] [1 2]] [[2 3]]", gy_dataset_batch, 2, NULL);
}

TEST(zip_ends_with_the_shortest) {
    gy_dataset *a = NUMBERS(5), *b = numbers_in_memory(shared_context(), 3, true), *d;
    gy_dataset_skip(a, 1);
    gy_dataset_zip(shared_context(), LIST(gy_zip_part, {"y", a}, {"", b}, {"more/0", b}), &d);
    gy_dataset_free(a);
    gy_dataset_free(b);
    assert_string_equal(dataset_spec_text(d), "y:i64[] x:i64[?<=4] more/0/x:i64[?<=4]");
    assert_string_equal(dataset_text(d), "1,[0],[0] 2,[1 1 1 1],[1 1 1 1] 3,[2 2],[2 2]");
}

TEST(padded_batch) {
    assert_transform(RAGGED(5), "[[0 0 0 0] [1 1 1 1]] [[2 2] [0 0]] [[4 4 4]]",
                     gy_dataset_padded_batch, 2, NULL, 0, NULL);
    assert_transform(RAGGED(4), "[[0 -1 -1 -1] [1 1 1 1] [2 2 -1 -1]],[1 4 2] [[]],[0]",
                     gy_dataset_padded_batch, 3, LIST(gy_pad_rule, {"x", "n", -1}), NULL);
    assert_transform(RAGGED(2), "[[0 9 9 9 9]] [[1 1 1 1 9]]", gy_dataset_padded_batch, 1,
                     LIST(gy_pad_rule, {"x", .fill = 9, .length = 5}), NULL);
}

TEST(padding_spans_every_axis) {
    gy_dataset *d = RAGGED(5);
    gy_dataset_skip(d, 2);
    gy_dataset_padded_batch(d, 2, LIST(gy_pad_rule, {"x", .fill = 7}), NULL);
    assert_transform(d, "[[[2 2 9] [7 7 9]] [[4 4 4] [9 9 9]]],[2 1]", gy_dataset_padded_batch, 2,
                     LIST(gy_pad_rule, {"x", "rows", 9}), NULL);
}

TEST(buckets) {
    /* The lengths are 1 4 2 0 3 1 4 2. */
    const gy_bucket sizes[] = {{2, 3}, {GY_ANY, 2}};
    const gy_pad_rule rule = {"x", "n"};
    assert_transform(RAGGED(8),
                     "[[0 0] [2 2] [0 0]],[1 2 0] [[1 1 1 1] [4 4 4 0]],[4 3] [[5 0] [7 7]],[1 2] "
                     "[[6 6 6 6]],[4]",
                     gy_dataset_bucket, "x", sizes, 2, &rule, 1, NULL);
    assert_transform(RAGGED(8), "[[0 0] [2 2] [0 0]] [[1 1 1 1] [4 4 4 0]]", gy_dataset_bucket, "x",
                     sizes, 2, NULL, 0, DROP);
}

static void assert_reading_fails(gy_dataset *d, gy_status status, const char *message) {
    gy_iterator *it = iterate(d);
    gy_status found;
    while ((found = gy_iterator_next(it, NULL, NULL)) == GY_OK) continue;
    assert_refused(found, status, message);
    assert_refused(gy_iterator_next(it, NULL, NULL), status, message);
    gy_iterator_free(it);
}

TEST(elements_that_do_not_fit) {
    gy_dataset *d = RAGGED(3);
    gy_dataset_batch(d, 2, NULL);
    assert_reading_fails(d, GY_INVALID, "dataset_batch: \"x\" differs in shape between elements");
    d = RAGGED(3);
    gy_dataset_padded_batch(d, 1, LIST(gy_pad_rule, {"x", .length = 3}), NULL);
    assert_reading_fails(d, GY_OUT_OF_RANGE, "\"x\" has length 4, and cannot be padded to 3");
    d = RAGGED(3);
    gy_dataset_bucket(d, "x", LIST(gy_bucket, {3, 1}), NULL, 0, NULL);
    assert_reading_fails(d, GY_OUT_OF_RANGE, "\"x\" has length 4, and no bucket takes more than 3");
}

TEST(a_copy_goes_its_own_way) {
    gy_dataset *d = NUMBERS(4), *copy;
    assert_int_equal(gy_dataset_copy(d, &copy), GY_OK);
    gy_iterator *before;
    assert_int_equal(gy_iterator_new(d, &before), GY_OK);
    assert_transform(d, "0", gy_dataset_take, 1);
    assert_transform(copy, "3", gy_dataset_skip, 3);
    assert_string_equal(read_text(before, 9), "0 1 2 3");
    gy_iterator_free(before);
}

#define BOTH_WAYS(test)                                                                            \
    cmocka_unit_test(test), { #test "_by_callback", test, .initial_state = &by_callback }

int main(void) {
    bool by_callback = true;
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(take_and_skip),
        BOTH_WAYS(shards_hold_each_element_once),
        BOTH_WAYS(repeat),
        BOTH_WAYS(batch),
        BOTH_WAYS(window),
        BOTH_WAYS(zip_ends_with_the_shortest),
        BOTH_WAYS(padded_batch),
        BOTH_WAYS(padding_spans_every_axis),
        BOTH_WAYS(buckets),
        BOTH_WAYS(elements_that_do_not_fit),
        BOTH_WAYS(a_copy_goes_its_own_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
