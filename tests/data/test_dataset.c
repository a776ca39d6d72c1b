/* Sources, specs, memory and misuse. */
#include "support/allocator.h"
#include "support/datasets.h"

static gy_dataset *numbers(int64_t length) {
    return numbers_in_memory(shared_context(), length, false);
}
static gy_dataset *ragged(int64_t length) {
    return numbers_in_memory(shared_context(), length, true);
}

static void count_release(void *user) { ++*(int *)user; }

TEST(arrays_give_their_rows) {
    gy_dataset *d;
    gy_dataset_from_arrays(shared_context(),
                           FIELDS({"x", TENSOR(GY_F32, GY_SHAPE(2, 2), 1, 2, 3, 4)}, {"none"},
                                  {"y/0", VECTOR(GY_U8, 5, 6)}, {"y/1", {GY_F64, GY_SHAPE(2, 0)}}),
                           NULL, NULL, &d);
    assert_string_equal(dataset_spec_text(d), "x:f32[2] y/0:u8[] y/1:f64[0]");
    gy_dataset_shuffle(d, GY_OPTIONS(gy_shuffle_options, .buffer = 1));
    gy_dataset_batch(d, 2, NULL);
    assert_string_equal(dataset_text(d), "[[1 2] [3 4]],[5 6],[[] []]");
}

TEST(ragged_arrays_share_their_offsets) {
    gy_dataset *d;
    gy_dataset_from_ragged(shared_context(),
                           FIELDS({"words", MATRIX(4, 2, 0, 0, 1, 2, 3, 4, 5, 6)},
                                  {"tags", VECTOR(GY_BOOL, 0, 1, 0, 1)}),
                           VECTOR(GY_I32, 1, 3, 3, 4), NULL, NULL, &d);
    gy_dataset_padded_batch(d, 3, LIST(gy_pad_rule, {"words", "n", 0.5}, {"tags", .fill = 1}),
                            NULL);
    assert_string_equal(dataset_spec_text(d), "words:f64[3,?<=2,2] tags:bool[3,?<=2] n:i32[3]");
    assert_string_equal(
        dataset_text(d),
        "[[[1 2] [3 4]] [[0.5 0.5] [0.5 0.5]] [[5 6] [0.5 0.5]]],[[1 0] [1 1] [1 1]],[2 0 1]");
}

static const char *batch_spec(gy_dataset *d, int64_t size, bool drop_remainder) {
    gy_dataset_batch(d, size, GY_OPTIONS(gy_batch_options, .drop_remainder = drop_remainder));
    const char *text = dataset_spec_text(d);
    gy_dataset_free(d);
    return text;
}

TEST(the_batch_size_is_fixed_where_it_cannot_vary) {
    assert_string_equal(batch_spec(numbers(10), 4, false), ":i64[?<=4]");
    assert_string_equal(batch_spec(numbers(10), 4, true), ":i64[4]");
    assert_string_equal(batch_spec(numbers(12), 4, false), ":i64[4]");
    assert_string_equal(batch_spec(numbers(3), 1000, false), ":i64[?<=3]");
    gy_dataset *d = numbers(10);
    gy_dataset_shuffle(d, NULL);
    gy_dataset_repeat(d, GY_ENDLESS);
    assert_int_equal(gy_dataset_length(d), GY_ENDLESS);
    assert_string_equal(batch_spec(d, 4, false), ":i64[4]");
}

static const char *next_data(gy_iterator *it) {
    const gy_field *fields;
    assert_int_equal(gy_iterator_next(it, &fields, NULL), GY_OK);
    return fields->tensor.data;
}

TEST(batches_and_windows_of_arrays_are_views) {
    gy_tensor x = zero_tensor(GY_U8, GY_SHAPE(10, 3));
    gy_dataset *rows, *d;
    gy_dataset_from_arrays(shared_context(), FIELDS({"x", x}), NULL, NULL, &rows);
    gy_dataset_skip(rows, 1);
    gy_dataset_zip(shared_context(), LIST(gy_zip_part, {"a", rows}, {"b", rows}), &d);
    gy_dataset_repeat(d, GY_ENDLESS);
    gy_dataset_batch(d, 3, NULL);
    gy_dataset_window(rows, 4, 2);
    gy_iterator *batches = iterate(d), *windows = iterate(rows);
    for (int i = 0; i < 7; i++)
        assert_ptr_equal(next_data(batches), (char *)x.data + 3 * (1 + i % 3 * 3));
    for (int i = 0; i < 3; i++)
        assert_ptr_equal(next_data(windows), (char *)x.data + 3 * (1 + 2 * i));
    gy_iterator_free(batches);
    gy_iterator_free(windows);
}

TEST(borrowed_memory_is_released_once_by_its_last_user) {
    gy_context *context = seeded_context(0, NULL);
    int released = 0;
    gy_dataset *d;
    gy_dataset_from_arrays(context, FIELDS({"", REALS(1, 2)}), &released, count_release, &d);
    gy_context_free(context);
    gy_iterator *it = iterate(d);
    assert_string_equal(read_text(it, 2), "1 2");
    assert_int_equal(released, 0);
    gy_iterator_free(it);
    assert_int_equal(released, 1);

    assert_int_equal(
        gy_dataset_from_arrays(shared_context(), NULL, 0, &released, count_release, &d),
        GY_INVALID);
    assert_int_equal(gy_dataset_from_arrays(NULL, NULL, 0, &released, count_release, &d),
                     GY_INVALID);
    assert_int_equal(
        gy_dataset_from_arrays(shared_context(), NULL, 0, &released, count_release, NULL),
        GY_INVALID);
    assert_int_equal(released, 4);
}

/* Gives the tensor at `user`, with the pass and the index in its first two elements. */
static gy_status give_tensor(void *user, void **state, int64_t pass, int64_t index,
                             gy_tensor *out) {
    (void)state;
    *out = *(gy_tensor *)user;
    if (!out->data) return out->shape.rank ? GY_OK : GY_END_OF_DATA;
    set_element(*out, 0, (double)pass);
    set_element(*out, 1, (double)index);
    return GY_OK;
}

static gy_dataset *tensors_by_callback(gy_tensor *x, int64_t length) {
    gy_dataset *d;
    gy_dataset_from_callback(
        shared_context(), LIST(gy_spec, {"x", GY_F64, GY_SHAPE(GY_ANY), GY_SHAPE(3)}), give_tensor,
        x, NULL, GY_OPTIONS(gy_callback_options, .length = length), &d);
    return d;
}

TEST(a_callback_with_a_length_is_asked_only_for_what_is_kept) {
    gy_tensor x = REALS(0, 0);
    gy_dataset *d = tensors_by_callback(&x, INT64_C(1) << 50);
    gy_dataset_shard(d, INT64_C(1) << 49, 7);
    gy_dataset_repeat(d, 2);
    assert_string_equal(dataset_text(d), "[0 7] [0 5.6295e+14] [1 7] [1 5.6295e+14]");
}

TEST(a_callback_is_held_to_its_word) {
    gy_tensor x;
    gy_iterator *it = iterate(tensors_by_callback(&x, 5));
    x = VECTOR(GY_F32, 0, 0);
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_INVALID,
                   "\"x\" is f32[2], but was declared as f64[?]");
    x = REALS(0, 0, 0, 0);
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_INVALID, "f64[4]", "at most [3]",
                   "element 0 of pass 0");
    x = (gy_tensor){GY_F64, GY_SHAPE(2)};
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_INVALID, "\"x\" has no data");
    x = (gy_tensor){0};
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_INVALID, "ended short of its length, 5");
    x = REALS(0, 0);
    assert_string_equal(read_text(it, 2), "[0 0] [0 1]");
    gy_iterator_free(it);
}

static gy_status from_arrays(const gy_field *arrays, int64_t count) {
    gy_dataset *d = (gy_dataset *)&d;
    gy_status status = gy_dataset_from_arrays(shared_context(), arrays, count, NULL, NULL, &d);
    assert_null(d);
    return status;
}

static gy_status from_offsets(gy_tensor offsets) {
    gy_dataset *d;
    return gy_dataset_from_ragged(shared_context(), FIELDS({"x", REALS(1, 2, 3)}), offsets, NULL,
                                  NULL, &d);
}

TEST(bad_sources) {
    gy_tensor x = REALS(1, 2), odd = {GY_F64, GY_SHAPE(1), (char *)x.data + 1};
    assert_refused(from_arrays(FIELDS({"a", x}, {"b", REALS(1)})), GY_INVALID,
                   "\"b\" has 1 rows, but \"a\" has 2");
    assert_refused(from_arrays(FIELDS({"a", REAL(1)})), GY_INVALID, "\"a\" is a scalar");
    assert_refused(from_arrays(FIELDS({"a", x}, {"a", x})), GY_INVALID,
                   "two leaves have the path \"a\"");
    assert_refused(from_arrays(FIELDS({"a/b", x}, {"a", x})), GY_INVALID,
                   "\"a/b\" and \"a\" clash");
    assert_refused(from_arrays(FIELDS({"a//b", x})), GY_INVALID, "empty part");
    assert_refused(from_arrays(FIELDS({NULL, x})), GY_INVALID, "a path is NULL");
    assert_refused(from_arrays(FIELDS({"a"})), GY_INVALID, "must hold a tensor");
    assert_refused(from_arrays(FIELDS({"a", odd})), GY_INVALID, "not aligned");
    assert_refused(from_arrays(FIELDS({"a", {9, x.shape, x.data}})), GY_INVALID, "unknown type 9");
    assert_refused(from_arrays(FIELDS({"a", {GY_F32, {9}, x.data}})), GY_INVALID, "rank 9");
    assert_refused(from_arrays(FIELDS({"a", {GY_F32, {1, {-2}}, x.data}})), GY_INVALID,
                   "impossible shape");
    assert_refused(from_arrays(NULL, 1), GY_INVALID, "`arrays` is NULL");

    assert_refused(from_offsets(INDICES(0, 2, 1)), GY_OUT_OF_RANGE,
                   "offset 2 is 1, outside 2 to 3");
    assert_refused(from_offsets(INDICES(0, 4)), GY_OUT_OF_RANGE, "offset 1 is 4");
    assert_refused(from_offsets(INDICES(-1, 2)), GY_OUT_OF_RANGE, "offset 0 is -1");
    assert_refused(from_offsets(REALS(0, 1)), GY_INVALID, "offsets are f64[2]");
}

#define assert_transform_refused(source, message, transform, ...)                                  \
    do {                                                                                           \
        gy_dataset *refused = source;                                                              \
        assert_refused(transform(refused, __VA_ARGS__), GY_INVALID, message);                      \
        gy_dataset_free(refused);                                                                  \
    } while (0)

TEST(bad_transforms) {
    assert_transform_refused(numbers(3), "dataset_batch: size is 0", gy_dataset_batch, 0, NULL);
    assert_transform_refused(numbers(3), "dataset_window: shift is 0", gy_dataset_window, 1, 0);
    assert_transform_refused(numbers(3), "dataset_take: count is -1", gy_dataset_take, -1);
    assert_transform_refused(numbers(3), "dataset_repeat: passes is -1", gy_dataset_repeat, -1);
    assert_transform_refused(numbers(3), "no shard 2 among 2", gy_dataset_shard, 2, 2);
    assert_transform_refused(numbers(3), "dataset_prefetch: count is 0", gy_dataset_prefetch, 0);
    assert_transform_refused(numbers(3), "is a scalar", gy_dataset_bucket, "",
                             LIST(gy_bucket, {1, 1}), NULL, 0, NULL);
    assert_transform_refused(ragged(3), "bucket 1 is out of order", gy_dataset_bucket, "x",
                             LIST(gy_bucket, {2, 1}, {2, 1}), NULL, 0, NULL);
    assert_transform_refused(ragged(3), "no leaf has the path \"y\"; there are: \"x\"",
                             gy_dataset_padded_batch, 2, LIST(gy_pad_rule, {"y"}), NULL);
    assert_transform_refused(ragged(3), "i64, and cannot be filled with 0.5",
                             gy_dataset_padded_batch, 2, LIST(gy_pad_rule, {"x", .fill = 0.5}),
                             NULL);
    assert_transform_refused(ragged(3), "\"x\" has two rules", gy_dataset_padded_batch, 2,
                             LIST(gy_pad_rule, {"x"}, {"x"}), NULL);
    assert_transform_refused(ragged(3), "two leaves have the path", gy_dataset_padded_batch, 2,
                             LIST(gy_pad_rule, {"x", "x"}), NULL);

    gy_dataset *d = numbers(3);
    gy_dataset_repeat(d, GY_ENDLESS);
    assert_transform_refused(d, "never ends", gy_dataset_shuffle, NULL);
    d = numbers(3);
    for (int i = 0; i < GY_MAX_RANK; i++) gy_dataset_batch(d, 1, NULL);
    assert_transform_refused(d, "more than 8 axes", gy_dataset_batch, 1, NULL);
    d = numbers(3);
    for (int i = 1; i < 1024; i++) assert_int_equal(gy_dataset_take(d, 3), GY_OK);
    assert_transform_refused(d, "at most 1024 stages", gy_dataset_take, 3);
}

TEST(the_first_failure_sticks) {
    gy_dataset *d = numbers(3), *other;
    gy_iterator *it;
    gy_dataset_skip(d, -4);
    gy_dataset_batch(d, 0, NULL);
    assert_int_equal(gy_iterator_new(d, &it), GY_INVALID);
    assert_string_equal(gy_context_message(shared_context()),
                        "dataset_skip: count is -4, and must be at least 0");
    assert_refused(gy_dataset_copy(d, &other), GY_INVALID, "count is -4");
    assert_refused(gy_dataset_zip(shared_context(), LIST(gy_zip_part, {"a", d}), &other),
                   GY_INVALID, "count is -4");
    gy_dataset_free(d);

    assert_null(other);
    assert_int_equal(gy_dataset_batch(other, 2, NULL), GY_INVALID);
    assert_refused(gy_iterator_new(other, &it), GY_INVALID, "count is -4");
    assert_int_equal(gy_iterator_next(it, NULL, NULL), GY_INVALID);
}

/* Every stage that buffers, over both sorts of source. */
static gy_status open_pipeline(gy_context *context, probe *p, gy_iterator **out) {
    gy_dataset *words = numbers_in_memory(context, p->length, true),
               *ids = numbers_by_callback(context, p), *d = NULL;
    gy_dataset_shuffle(words, NULL);
    gy_dataset_window(ids, 2, 1);
    gy_dataset_shuffle(ids, GY_OPTIONS(gy_shuffle_options, .buffer = 3));
    gy_status status =
        words && ids ? gy_dataset_zip(context, LIST(gy_zip_part, {"", words}, {"ids", ids}), &d)
                     : GY_OUT_OF_MEMORY;
    gy_dataset_bucket(d, "x", LIST(gy_bucket, {2, 2}, {4, 3}), LIST(gy_pad_rule, {"x", "n"}), NULL);
    gy_dataset_repeat(d, GY_ENDLESS);
    if (status == GY_OK) status = gy_iterator_new(d, out);
    gy_dataset_free(words);
    gy_dataset_free(ids);
    gy_dataset_free(d);
    return status;
}

static gy_status read_pipeline(const gy_allocator *allocator, void *user) {
    gy_context *context = seeded_context(0, allocator);
    gy_iterator *it = NULL;
    gy_status status = context ? open_pipeline(context, user, &it) : GY_OUT_OF_MEMORY;
    for (int i = 0; i < 6 && status == GY_OK; i++) status = gy_iterator_next(it, NULL, NULL);
    gy_iterator_free(it);
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_is_a_status) { refuse_each_allocation(read_pipeline, &(probe){8}); }

TEST(a_warm_iterator_allocates_nothing) {
    counting_allocator counter;
    counting_allocator_init(&counter);
    gy_context *context = seeded_context(0, &counter.allocator);
    gy_iterator *it;
    probe p = {30};
    assert_int_equal(open_pipeline(context, &p, &it), GY_OK);
    read_text(it, 30);
    int64_t requests = counter.requests;
    read_text(it, 1000);
    assert_int_equal(counter.requests, requests);
    gy_iterator_free(it);
    gy_context_free(context);
    assert_int_equal(counter.live_blocks, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arrays_give_their_rows),
        cmocka_unit_test(ragged_arrays_share_their_offsets),
        cmocka_unit_test(the_batch_size_is_fixed_where_it_cannot_vary),
        cmocka_unit_test(batches_and_windows_of_arrays_are_views),
        cmocka_unit_test(borrowed_memory_is_released_once_by_its_last_user),
        cmocka_unit_test(a_callback_with_a_length_is_asked_only_for_what_is_kept),
        cmocka_unit_test(a_callback_is_held_to_its_word),
        cmocka_unit_test(bad_sources),
        cmocka_unit_test(bad_transforms),
        cmocka_unit_test(the_first_failure_sticks),
        cmocka_unit_test(running_out_of_memory_is_a_status),
        cmocka_unit_test(a_warm_iterator_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
