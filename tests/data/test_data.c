/* The call that turns inputs, targets and weights into an iterator. */
#include "support/allocator.h"
#include "support/datasets.h"

#define MEMBER(name, count, type, ...)                                                             \
    .name = (const type[]){__VA_ARGS__}, .count = GY_COUNT(type, __VA_ARGS__)
#define X(...) MEMBER(x, x_count, gy_field, __VA_ARGS__)
#define Y(...) MEMBER(y, y_count, gy_field, __VA_ARGS__)
#define WEIGHTS(...) MEMBER(sample_weights, sample_weight_count, gy_field, __VA_ARGS__)
#define CLASSES(...) MEMBER(class_weights, class_weight_count, gy_field, __VA_ARGS__)
#define MODES(...) MEMBER(weight_modes, weight_mode_count, gy_weight_mode, __VA_ARGS__)
#define INPUTS(...) MEMBER(inputs, input_count, gy_spec, __VA_ARGS__)
#define OUTPUTS(...) MEMBER(outputs, output_count, gy_spec, __VA_ARGS__)
#define DATA(...) GY_OPTIONS(gy_data, __VA_ARGS__)
#define OPTIONS(...) GY_OPTIONS(gy_data_options, __VA_ARGS__)

#define TEN X({"", REALS(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)})
#define TWO X({"", REALS(0, 1)})
#define WHOLE OPTIONS(.batch_size = 2)

typedef struct batches {
    const char *spec, *text;
    int64_t steps;
} batches;

static gy_iterator *convert(const gy_data *data, const gy_data_options *options, int64_t *steps) {
    gy_iterator *it;
    if (gy_data_iterator(shared_context(), data, options, &it, steps) != GY_OK)
        fail_msg("%s", gy_context_message(shared_context()));
    return it;
}

static batches read_all(const gy_data *data, const gy_data_options *options) {
    batches b;
    gy_iterator *it = convert(data, options, &b.steps);
    b.spec = spec_text(it);
    b.text = read_text(it, 100);
    gy_iterator_free(it);
    return b;
}

static void assert_invalid(const gy_data *data, const gy_data_options *options,
                           const char *message) {
    gy_iterator *it;
    assert_refused(gy_data_iterator(shared_context(), data, options, &it, NULL), GY_INVALID,
                   message);
    assert_null(it);
}

TEST(by_default_one_epoch_in_order_with_the_short_batch) {
    batches b = read_all(DATA(TEN), OPTIONS(.batch_size = 4));
    assert_string_equal(b.text, "[0 1 2 3] [4 5 6 7] [8 9]");
    assert_int_equal(b.steps, 3);
    assert_invalid(DATA(TEN), NULL, "give batch_size or steps_per_epoch");
    assert_invalid(DATA(TEN), OPTIONS(.batch_size = -1), "batch_size is -1");
    assert_invalid(DATA(TEN), OPTIONS(.batch_size = 1, .epochs = -1), "epochs is -1");
}

TEST(steps_alone_give_batches) {
    batches b = read_all(DATA(TEN), OPTIONS(.steps_per_epoch = 3));
    assert_string_equal(b.text, "[0 1 2 3] [4 5 6 7] [8 9]");
    assert_int_equal(b.steps, 3);
}

TEST(explicit_steps_do_not_rewind_the_stream) {
    batches b = read_all(DATA(TEN), OPTIONS(.batch_size = 6, .steps_per_epoch = 1, .epochs = 2));
    assert_string_equal(b.text, "[0 1 2 3 4 5] [6 7 8 9] [0 1 2 3 4 5] [6 7 8 9]");
    assert_int_equal(b.steps, 1);
}

TEST(batches_keep_their_nests) {
    gy_tensor a = REALS(1, 2), b = TENSOR(GY_I32, GY_SHAPE(2, 1), 3, 4);
    assert_string_equal(read_all(DATA(TWO), WHOLE).spec, "0:f64[2]");
    assert_string_equal(read_all(DATA(TWO, Y({""})), WHOLE).spec, "0:f64[2]");
    assert_string_equal(read_all(DATA(X({"a/0", a}, {"a/1", b}), Y({"", a})), WHOLE).spec,
                        "0/a/0:f64[2] 0/a/1:i32[2,1] 1:f64[2]");
    assert_string_equal(read_all(DATA(TWO, Y({"p", b}), WEIGHTS({"p", a})), WHOLE).spec,
                        "0:f64[2] 1/p:i32[2,1] 2/p:f64[2]");
}

TEST(all_arrays_have_one_leading_size) {
    assert_invalid(DATA(X({"a", REALS(1, 2)}, {"b", REALS(1)})), WHOLE,
                   "\"x/b\" has 1 rows, but the first array of x has 2");
    assert_invalid(DATA(TWO, Y({"", REALS(1, 2, 3)})), WHOLE, "\"y\" has 3 rows");
    assert_invalid(DATA(X({"", REAL(1)})), WHOLE, "\"x\" has no rows");
    assert_invalid(DATA(Y({"", REALS(1)})), WHOLE, "x has no array");
    assert_invalid(NULL, WHOLE, "x has no array");
    assert_invalid(DATA(TWO, Y({"a", {GY_F32, GY_SHAPE(2)}})), WHOLE, "y: \"a\" has no data");
}

TEST(shuffling_permutes_all_rows_of_all_leaves_before_batching) {
    enum { ROWS = 25001, BATCH = 5000 };
    gy_tensor x = zero_tensor(GY_I32, GY_SHAPE(ROWS)), w = zero_tensor(GY_F32, GY_SHAPE(ROWS));
    for (int i = 0; i < ROWS; i++) set_element(x, i, i), set_element(w, i, i);
    gy_iterator *it = convert(DATA(X({"", x}), Y({"", x}), WEIGHTS({"", w})),
                              OPTIONS(.batch_size = BATCH, .epochs = 2, .shuffle = true), NULL);
    int *batch_of = lasting_memory(ROWS * sizeof(int)), stayed = 0, late_rows_first = 0;
    for (int step = 1; step <= 12; step++) {
        const gy_field *batch;
        assert_int_equal(gy_iterator_next(it, &batch, NULL), GY_OK);
        assert_int_equal(batch->tensor.shape.dims[0], step % 6 ? BATCH : 1);
        for (int i = 0; i < batch->tensor.shape.dims[0]; i++) {
            int row = (int)element_at(batch[0].tensor, i);
            assert_true(element_at(batch[1].tensor, i) == row &&
                        element_at(batch[2].tensor, i) == row);
            assert_true(step <= 6 ? batch_of[row] == 0 : batch_of[row] >= 1 && batch_of[row] <= 6);
            stayed += step > 6 && batch_of[row] == step - 6;
            late_rows_first += step == 1 && row >= 20000;
            batch_of[row] = step;
        }
    }
    /* Each is a fifth by chance, give or take five deviations. */
    assert_in_range(stayed, 5000 - 320, 5000 + 320);
    assert_in_range(late_rows_first, 1000 - 130, 1000 + 130);
    gy_iterator_free(it);
}

TEST(a_none_target_leaves_the_others) {
    batches b = read_all(DATA(TWO, Y({"0"}, {"1", REALS(5, 6)})), WHOLE);
    assert_string_equal(b.spec, "0:f64[2] 1/1:f64[2]");
    b = read_all(DATA(TWO, Y({"1", REALS(5, 6)}), WEIGHTS({"0", REALS(1, 2)}, {"1", REALS(3, 4)})),
                 WHOLE);
    assert_string_equal(b.text, "[0 1],[5 6],[3 4]");
}

TEST(a_none_weight_is_one) {
    gy_tensor y = INDICES(5, 6), w = VECTOR(GY_F32, 2, 3);
    const char *expected = "[0 1],[5 6],[5 6],[1 1],[2 3]";
    assert_string_equal(
        read_all(DATA(TWO, Y({"0", y}, {"1", y}), WEIGHTS({"0"}, {"1", w})), WHOLE).text, expected);
    assert_string_equal(read_all(DATA(TWO, Y({"b", y}, {"a", y}), WEIGHTS({"1", w})), WHOLE).text,
                        expected);
    assert_string_equal(read_all(DATA(TWO, Y({"b", y}, {"a", y}), WEIGHTS({"a", w})), WHOLE).text,
                        expected);
    assert_string_equal(read_all(DATA(TWO, Y({"", y}), WEIGHTS({"0"})), WHOLE).text, "[0 1],[5 6]");
}

TEST(a_tuple_of_one_weight_is_unwrapped) {
    gy_tensor y = REALS(5, 6), w = INDICES(2, 3);
    batches b = read_all(DATA(TWO, Y({"", y}), WEIGHTS({"0", w})), WHOLE);
    assert_string_equal(b.spec, "0:f64[2] 1:f64[2] 2:f64[2]");
    assert_string_equal(b.text, "[0 1],[5 6],[2 3]");
    b = read_all(DATA(TWO, Y({"a", y}, {"b", y}), WEIGHTS({"0/b", w})), WHOLE);
    assert_string_equal(b.text, "[0 1],[5 6],[5 6],[1 1],[2 3]");
}

TEST(weights_must_match_the_outputs) {
    gy_tensor y = REALS(5, 6);
    assert_invalid(DATA(TWO, WEIGHTS({"", y})), WHOLE, "there are sample_weights, but no y");
    assert_invalid(DATA(TWO, Y({"a", y}), WEIGHTS({"b", y})), WHOLE,
                   "\"b\", which is not an output");
    assert_invalid(DATA(TWO, Y({"a", y}, {"b", y}), WEIGHTS({"", y})), WHOLE,
                   "sample_weights is 1, but that of the outputs is 2");
    assert_invalid(DATA(TWO, Y({"", y}), WEIGHTS({"", REALS(1, 2, 3)})), WHOLE,
                   "are [3], but outside temporal mode must be [2]");
    assert_invalid(DATA(TWO, Y({"", y}), WEIGHTS({"", REALS(1, NAN)})), WHOLE,
                   "row 1 of \"y\" has the weight nan");
}

TEST(temporal_weights) {
    gy_tensor y = zero_tensor(GY_U8, GY_SHAPE(2, 3, 1)), w = MATRIX(2, 3, 1, 2, 3, 4, 5, 6),
              flat = REALS(7, 8);
    assert_string_equal(read_all(DATA(TWO, Y({"", y}), WEIGHTS({"", w}), MODES(GY_WEIGHT_TEMPORAL)),
                                 OPTIONS(.batch_size = 1))
                            .text,
                        "[0],[[[0] [0] [0]]],[[1 2 3]] [1],[[[0] [0] [0]]],[[4 5 6]]");
    assert_string_equal(read_all(DATA(TWO, Y({"a", w}, {"b", flat}), WEIGHTS({"a", w}, {"b", flat}),
                                      MODES(GY_WEIGHT_TEMPORAL, GY_WEIGHT_SAMPLES)),
                                 WHOLE)
                            .spec,
                        "0:f64[2] 1/a:f64[2,3] 1/b:f64[2] 2/a:f64[2,3] 2/b:f64[2]");
    assert_invalid(DATA(TWO, Y({"", y}), WEIGHTS({"", w})), WHOLE,
                   "outside temporal mode must be [2]");
    assert_invalid(DATA(TWO, Y({"", y}), WEIGHTS({"", flat}), MODES(GY_WEIGHT_TEMPORAL)), WHOLE,
                   "in temporal mode must be [2,3]");
    assert_invalid(
        DATA(TWO, Y({"", y}), WEIGHTS({"", MATRIX(2, 1, 1, 1)}), MODES(GY_WEIGHT_TEMPORAL)), WHOLE,
        "must be [2,3]");
    assert_invalid(DATA(TWO, Y({"", flat}), WEIGHTS({"", w}), MODES(GY_WEIGHT_TEMPORAL)), WHOLE,
                   "no time axis");
    assert_invalid(DATA(TWO, Y({"", y}), MODES(7)), WHOLE, "the weight mode 7 is unknown");
    assert_invalid(DATA(TWO, Y({"", y}), MODES(GY_WEIGHT_SAMPLES, GY_WEIGHT_SAMPLES)), WHOLE,
                   "weight modes is 2");
}

static const char *weights_of(const gy_data *data) {
    return strrchr(read_all(data, WHOLE).text, ',') + 1;
}

TEST(class_weights) {
    gy_field classes = {"", REALS(10, 20, 30)};
    assert_string_equal(weights_of(DATA(TWO, Y({"", INDICES(2, 0)}), CLASSES(classes))), "[30 10]");
    assert_string_equal(weights_of(DATA(TWO, Y({"", MATRIX(2, 1, 1, 2)}), CLASSES(classes))),
                        "[20 30]");
    assert_string_equal(
        weights_of(DATA(TWO, Y({"", MATRIX(2, 3, 0, .7, .3, .5, 0, .5)}), CLASSES(classes))),
        "[20 10]");
    assert_string_equal(weights_of(DATA(TWO, Y({"", INDICES(2, 0)}), CLASSES(classes),
                                        WEIGHTS({"", REALS(0.5, 3)}))),
                        "[15 30]");
    assert_string_equal(weights_of(DATA(TWO, Y({"", MATRIX(2, 2, 0, 1, 2, 2)}), CLASSES(classes),
                                        MODES(GY_WEIGHT_TEMPORAL))),
                        "[[10 20] [30 30]]");

    assert_invalid(DATA(TWO, Y({"", INDICES(0, 3)}), CLASSES(classes)), WHOLE,
                   "row 1 of \"y\" is of class 3, which has no weight");
    assert_invalid(DATA(TWO, Y({"", REALS(-1, 0)}), CLASSES(classes)), WHOLE, "class -1");
    assert_invalid(DATA(TWO, Y({"", REALS(0.5, 0)}), CLASSES(classes)), WHOLE, "class 0.5");
    assert_invalid(DATA(TWO, Y({"", INDICES(0, 1)}), CLASSES({"", REALS(1, NAN)})), WHOLE,
                   "class 1");
    assert_invalid(DATA(TWO, Y({"", zero_tensor(GY_F32, GY_SHAPE(2, 2, 3))}), CLASSES(classes)),
                   WHOLE, "or else temporal mode");
    assert_invalid(DATA(TWO, Y({"", INDICES(0, 1)}), CLASSES({"", REAL(1)})), WHOLE,
                   "not a vector");
}

TEST(dicts_match_by_name_and_tuples_by_position) {
    gy_tensor a = REALS(1, 2), b = MATRIX(2, 2, 3, 4, 5, 6);
    const gy_data_options *model =
        OPTIONS(.batch_size = 2,
                INPUTS({"b", GY_F64, GY_SHAPE(GY_ANY, GY_ANY)}, {"a", GY_F64, GY_SHAPE(GY_ANY)}));
    batches named = read_all(DATA(X({"a", a}, {"extra", REALS(9)}, {"b", b})), model);
    assert_string_equal(named.spec, "0/b:f64[2,2] 0/a:f64[2]");
    batches listed = read_all(DATA(X({"1", a}, {"0", b})), model);
    assert_string_equal(listed.spec, named.spec);
    assert_string_equal(listed.text, "[[3 4] [5 6]],[1 2]");

    assert_invalid(DATA(X({"a", a}, {"c", b})), model,
                   "x has no array for \"b\"; it has: \"a\" \"c\"");
    assert_invalid(DATA(X({"a", a}, {"b"})), model, "x has no array for \"b\"");
    assert_invalid(DATA(X({"", a})), model, "arrays in x is 1, but that of those expected is 2");
    assert_invalid(DATA(X({"0", b}, {"1", a}, {"2", a})), model, "arrays in x is 3");
}

TEST(shapes_must_be_as_expected) {
    const gy_data_options *column =
        OPTIONS(.batch_size = 2, OUTPUTS({"out", GY_F64, GY_SHAPE(GY_ANY, 1)}));
    batches b = read_all(DATA(TWO, Y({"", REALS(5, 6)}), WEIGHTS({"out", REALS(2, 3)})), column);
    assert_string_equal(b.spec, "0:f64[2] 1/out:f64[2,1] 2/out:f64[2]");
    assert_string_equal(b.text, "[0 1],[[5] [6]],[2 3]");
    assert_string_equal(read_all(DATA(TWO), column).spec, "0:f64[2]");
    assert_invalid(DATA(TWO, Y({"", MATRIX(2, 2, 1, 2, 3, 4)})), column,
                   "\"y/out\" is f64[2,2], but f64[?,1] is expected");
    assert_invalid(DATA(TWO, Y({"", zero_tensor(GY_F64, GY_SHAPE(2, 1, 1))})), column,
                   "is f64[2,1,1]");
    assert_invalid(DATA(TWO, Y({"", INDICES(5, 6)})), column, "is i64[2]");
}

TEST(a_ready_iterator_passes_through) {
    gy_iterator *ready = iterate(numbers_in_memory(shared_context(), 3, false));
    int64_t steps;
    gy_iterator *it = convert(DATA(.iterator = ready), OPTIONS(.steps_per_epoch = 7), &steps);
    assert_ptr_equal(it, ready);
    assert_int_equal(steps, 7);
    gy_iterator_free(it);
    assert_int_equal(read_all(DATA(.iterator = ready), NULL).steps, 0);
    assert_invalid(DATA(.iterator = ready, Y({"", REALS(1)})), NULL, "none may come with it");
    assert_invalid(DATA(.iterator = ready, WEIGHTS({"", REALS(1)})), NULL, "none may come with it");
    assert_invalid(DATA(.iterator = ready), OPTIONS(.batch_size = 2), "is for arrays");
    gy_iterator_free(ready);
}

static void count_release(void *user) { ++*(int *)user; }

static gy_status read_weighted(const gy_allocator *allocator, void *user) {
    gy_context *context = seeded_context(0, allocator);
    if (!context) return GY_OUT_OF_MEMORY;
    gy_tensor y = *(gy_tensor *)user;
    int released = 0;
    gy_iterator *it;
    gy_status status = gy_data_iterator(
        context,
        DATA(X({"0", y}), Y({"a", y}, {"b", y}), WEIGHTS({"0/a", y}), CLASSES({"1", y}),
             .user = &released, .release = count_release),
        OPTIONS(.batch_size = 2, .shuffle = true, INPUTS({"x", GY_F64, GY_SHAPE(GY_ANY, 1)})), &it,
        NULL);
    assert_int_equal(released, status != GY_OK);
    if (status == GY_OK) status = gy_iterator_next(it, NULL, NULL);
    gy_iterator_free(it);
    gy_context_free(context);
    assert_int_equal(released, 1);
    return status;
}

TEST(the_arrays_are_released_once_whichever_allocation_fails) {
    gy_tensor y = REALS(0, 1, 1);
    refuse_each_allocation(read_weighted, &y);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_default_one_epoch_in_order_with_the_short_batch),
        cmocka_unit_test(steps_alone_give_batches),
        cmocka_unit_test(explicit_steps_do_not_rewind_the_stream),
        cmocka_unit_test(batches_keep_their_nests),
        cmocka_unit_test(all_arrays_have_one_leading_size),
        cmocka_unit_test(shuffling_permutes_all_rows_of_all_leaves_before_batching),
        cmocka_unit_test(a_none_target_leaves_the_others),
        cmocka_unit_test(a_none_weight_is_one),
        cmocka_unit_test(a_tuple_of_one_weight_is_unwrapped),
        cmocka_unit_test(weights_must_match_the_outputs),
        cmocka_unit_test(temporal_weights),
        cmocka_unit_test(class_weights),
        cmocka_unit_test(dicts_match_by_name_and_tuples_by_position),
        cmocka_unit_test(shapes_must_be_as_expected),
        cmocka_unit_test(a_ready_iterator_passes_through),
        cmocka_unit_test(the_arrays_are_released_once_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
