/* TensorArrays: their rules, their gradients, and what a write costs. */
#include "support/functions.h"

static gy_value new_array(gy_trace *t, int64_t slots, const gy_array_options *options) {
    return gy_array(t, GY_F64, slots, options);
}

static gy_value put(gy_value array, int64_t index, gy_value element) {
    return gy_array_write(array, gy_int(gy_trace_of(array), index), element);
}

static gy_value get(gy_value array, int64_t index) {
    return gy_array_read(array, gy_int(gy_trace_of(array), index));
}

FN(versions) {
    gy_value x = gy_at(in, 0), y = gy_at(in, 1);
    gy_value old = put(gy_array(t, gy_dtype_of(x), 3, NULL), 1, x), new = put(old, 1, y);
    return GY_TUPLE(t, get(old, 1), get(old, 1), get(new, 0), gy_array_stack(new),
                    gy_array_size(new));
}

TEST(a_write_leaves_the_old_array_valid_and_unwritten_slots_zero) {
    for (gy_dtype d = GY_F32; d <= GY_BOOL; d++) {
        gy_tensor x = VECTOR(d, 1, 0);
        assert_gives(
            TRIAL(versions, TENSORS(x, VECTOR(d, 0, 4))),
            TENSORS(x, x, VECTOR(d, 0, 0), TENSOR(d, GY_SHAPE(3, 2), 0, 0, 0, 4, 0, 0), INDEX(3)));
    }
    assert_derivatives(TRIAL(versions, TENSORS(REALS(1, 2), REALS(3, 4))), 2);
}

/* Writes 7 at the first index, and reads at the second. */
FN(write_then_read) {
    gy_value array = gy_array_write(new_array(t, 2, user), gy_at(in, 0), gy_scalar(t, 7));
    return GY_TUPLE(t, gy_array_read(array, gy_at(in, 1)), gy_array_stack(array),
                    gy_array_size(array));
}

TEST(only_a_dynamic_array_grows) {
    gy_array_options *dynamic = GY_OPTIONS(gy_array_options, .dynamic_size = true);
    assert_gives(TRIAL(write_then_read, TENSORS(INDEX(3), SCALAR(GY_I32, 2)), dynamic),
                 TENSORS(REAL(0), REALS(0, 0, 0, 7), INDEX(4)));
    assert_gives(TRIAL(write_then_read, TENSORS(SCALAR(GY_U8, 0), INDEX(0)), dynamic),
                 TENSORS(REAL(7), REALS(7, 0), INDEX(2)));
    assert_fails(TRIAL(write_then_read, TENSORS(INDEX(2), INDEX(0))), GY_OUT_OF_RANGE, "write",
                 "2");
    for (int i = 0; i < 2; i++) {
        void *options = i ? dynamic : NULL;
        assert_fails(TRIAL(write_then_read, TENSORS(INDEX(-1), INDEX(0)), options), GY_OUT_OF_RANGE,
                     "write", "-1");
        assert_fails(TRIAL(write_then_read, TENSORS(INDEX(0), INDEX(-1)), options), GY_OUT_OF_RANGE,
                     "read", "-1");
        assert_fails(TRIAL(write_then_read, TENSORS(INDEX(0), INDEX(2)), options), GY_OUT_OF_RANGE,
                     "read", "2");
    }
    assert_fails(TRIAL(write_then_read, TENSORS(REAL(0), INDEX(0))), GY_INVALID, "write", "f64");
    assert_fails(TRIAL(write_then_read, TENSORS(INDEX(0), INDICES(0, 1))), GY_INVALID, "read",
                 "scalar");
}

static gy_value filled(gy_trace *t, gy_value in, const gy_array_options *options) {
    gy_value array = new_array(t, gy_length(in), options);
    for (int64_t i = 0; i < gy_length(in); i++) array = put(array, i, gy_at(in, i));
    return array;
}

FN(stack_inputs) { return gy_array_stack(filled(t, in, user)); }

FN(concat_inputs) { return gy_square(gy_array_concat(filled(t, in, user))); }

FN(read_second) { return get(filled(t, in, user), 1); }

TEST(writes_must_fit_the_type_and_shape) {
    tensors ragged = TENSORS(REALS(1, 2), REALS(3, 4, 5));
    gy_array_options *free_shape = GY_OPTIONS(gy_array_options, .infer_shape = GY_OFF);
    gy_array_options *pairs =
        GY_OPTIONS(gy_array_options, .element_shape = &GY_SHAPE(2), .infer_shape = GY_OFF);
    assert_fails(TRIAL(stack_inputs, TENSORS(VECTOR(GY_F32, 1))), GY_INVALID, "write", "f32",
                 "f64");
    assert_fails(TRIAL(read_second, ragged), GY_INVALID, "write", "2", "3");
    assert_fails(TRIAL(read_second, ragged, pairs), GY_INVALID, "write", "2", "3");
    assert_fails(TRIAL(read_second, TENSORS(REALS(1), REAL(1)), free_shape), GY_INVALID, "write");
    assert_gives(TRIAL(read_second, ragged, free_shape), TENSORS(REALS(3, 4, 5)));
    assert_fails(TRIAL(stack_inputs, ragged, free_shape), GY_INVALID, "2", "3");
}

TEST(concat_joins_elements_of_any_length) {
    gy_array_options *free_shape = GY_OPTIONS(gy_array_options, .infer_shape = GY_OFF);
    gy_tensor row = MATRIX(1, 2, 1, 2), none = zero_tensor(GY_F64, GY_SHAPE(0, 2));
    trial c = TRIAL(concat_inputs, TENSORS(row, none, MATRIX(2, 2, 3, 4, 5, 6)), free_shape);
    assert_gives(c, TENSORS(MATRIX(3, 2, 1, 4, 9, 16, 25, 36)));
    assert_derivatives(c, 2);
    assert_gives(TRIAL(concat_inputs, TENSORS(row, row)), TENSORS(MATRIX(2, 2, 1, 4, 1, 4)));
    assert_fails(TRIAL(concat_inputs, TENSORS(row, MATRIX(1, 3, 1, 2, 3)), free_shape), GY_INVALID,
                 "2", "3");
    assert_fails(TRIAL(concat_inputs, TENSORS(REAL(1))), GY_INVALID, "concat");
}

FN(stack_unwritten) { return gy_array_stack(new_array(t, gy_dim_from(gy_at(in, 0), 9), user)); }

FN(read_unwritten) { return get(new_array(t, 1, user), 0); }

TEST(unwritten_slots_need_a_shape) {
    gy_array_options *pairs = GY_OPTIONS(gy_array_options, .element_shape = &GY_SHAPE(2));
    gy_array_options *open = GY_OPTIONS(gy_array_options, .element_shape = &GY_SHAPE(GY_ANY));
    for (int n = 0; n < 3; n++)
        assert_gives(TRIAL(stack_unwritten, TENSORS(INDEX(n)), pairs),
                     TENSORS(zero_tensor(GY_F64, GY_SHAPE(n, 2))));
    assert_gives(TRIAL(read_unwritten, .user = pairs), TENSORS(REALS(0, 0)));
    assert_fails(TRIAL(read_unwritten), GY_INVALID, "read", "shape");
    assert_fails(TRIAL(read_unwritten, .user = open), GY_INVALID, "shape");
    assert_fails(TRIAL(stack_unwritten, TENSORS(INDEX(2))), GY_INVALID, "stack", "shape");
    assert_fails(TRIAL(stack_unwritten, TENSORS(INDEX(2)), open), GY_INVALID, "shape");
}

/* Unstacks x, scatters y to the first indices, and gathers the second. */
FN(in_bulk) {
    gy_value array = gy_array_unstack(new_array(t, 3, user), gy_at(in, 0));
    array = gy_array_scatter(array, gy_at(in, 2), gy_at(in, 1));
    return gy_square(gy_array_gather(array, gy_at(in, 3)));
}

TEST(whole_tensors_go_in_and_out) {
    gy_array_options *dynamic = GY_OPTIONS(gy_array_options, .dynamic_size = true);
    gy_tensor x = MATRIX(2, 2, 1, 2, 3, 4), y = MATRIX(2, 2, 5, 6, 7, 8);
    trial c = TRIAL(in_bulk, TENSORS(x, y, VECTOR(GY_I32, 2, 0), INDICES(0, 1, 2, 1)));
    assert_gives(c, TENSORS(MATRIX(4, 2, 49, 64, 9, 16, 25, 36, 9, 16)));
    assert_derivatives(c, 2);

    c = TRIAL(in_bulk, TENSORS(x, y, INDICES(4, 4), INDICES(4, 3)), dynamic);
    assert_gives(c, TENSORS(MATRIX(2, 2, 49, 64, 0, 0)));
    assert_derivatives(c, 1);
    c.user = NULL;
    assert_fails(c, GY_OUT_OF_RANGE, "4");
    assert_fails(TRIAL(in_bulk, TENSORS(x, y, INDICES(0, 1), INDICES(3))), GY_OUT_OF_RANGE, "3");
    assert_fails(TRIAL(in_bulk, TENSORS(x, y, INDICES(0), INDICES(0))), GY_INVALID, "1", "2");
    c = TRIAL(in_bulk, TENSORS(REALS(1, 2, 3, 4), REALS(5), INDICES(0), INDICES(3)), dynamic);
    assert_gives(c, TENSORS(REALS(16)));
    c.user = NULL;
    assert_fails(c, GY_OUT_OF_RANGE, "3");
}

/* slot[i + 1] = sin(slot[i]) slot[i / 2] + x */
FN(extend) {
    gy_value i = gy_trip(t), early = gy_array_read(in, gy_floor_div(i, gy_int(t, 2)));
    gy_value next = gy_add(gy_mul(gy_sin(gy_array_read(in, i)), early), captured(t, in, user));
    return gy_array_write(in, gy_add(i, gy_int(t, 1)), next);
}

FN(history) {
    gy_value x = gy_at(in, 1);
    gy_value array = put(new_array(t, 0, GY_OPTIONS(gy_array_options, .dynamic_size = true)), 0, x);
    return gy_array_stack(repeat(t, gy_at(in, 0), extend, array, &x));
}

TEST(a_loop_reads_and_writes_the_array_that_it_carries) {
    double slots[12] = {0.6};
    for (int i = 0; i < 11; i++) slots[i + 1] = sin(slots[i]) * slots[i / 2] + 0.6;
    for (int n = 0; n < 12; n = 3 * n + 1) {
        trial c = TRIAL(history, TENSORS(INDEX(n), REALS(0.6)));
        assert_gives(c, TENSORS(tensor_of(GY_F64, GY_SHAPE(n + 1, 1), slots, n + 1)));
        assert_derivatives(c, 3);
    }
}

FN(append) { return gy_array_write(in, gy_array_size(in), gy_square(captured(t, in, user))); }

FN(append_if_positive) {
    gy_value x = gy_at(in, 1);
    return gy_cond(t, is_positive(total(x)), append, identity, gy_at(in, 0), &x);
}

FN(filter) {
    gy_value array = new_array(t, 0, GY_OPTIONS(gy_array_options, .dynamic_size = true));
    return gy_array_stack(gy_fold(t, append_if_positive, array, gy_at(in, 0), NULL, NULL));
}

TEST(a_first_write_in_a_branch_in_a_loop_fixes_the_shape) {
    trial c = TRIAL(filter, TENSORS(MATRIX(4, 2, -1, 0, 1, 2, -5, 1, 3, 4)));
    assert_gives(c, TENSORS(MATRIX(2, 2, 1, 4, 9, 16)));
    assert_derivatives(c, 2);
}

FN(multiply_by_slot) {
    return gy_mul(in, gy_array_read(captured(t, in, user), gy_mod(gy_trip(t), gy_int(t, 2))));
}

FN(captured_array) {
    gy_value array = filled(t, in, NULL);
    return repeat(t, gy_int(t, 3), multiply_by_slot, gy_at(in, 0), &array);
}

TEST(reads_of_a_captured_array_add_their_gradients) {
    trial c = TRIAL(captured_array, TENSORS(REAL(2), REAL(5)));
    assert_gives(c, TENSORS(REAL(40)));
    assert_gives(gradient_of(c), TENSORS(REAL(60), REAL(8)));
    assert_derivatives(c, 3);
}

FN(write_trip) {
    return gy_array_write(in, gy_trip(t), gy_range(t, GY_F64, 1, gy_dim_from(gy_trip(t), 9)));
}

FN(triangle) {
    gy_value array = new_array(t, 4, GY_OPTIONS(gy_array_options, .infer_shape = GY_OFF));
    return gy_array_concat(repeat(t, gy_int(t, 4), write_trip, array, NULL));
}

TEST(a_loop_may_write_elements_of_growing_size) {
    assert_gives(TRIAL(triangle), TENSORS(REALS(1, 1, 2, 1, 2, 3)));
}

static int64_t peak_of_history(int mode, int trips) {
    trial c = gradient_of(TRIAL(history, TENSORS(INDEX(trips), zero_tensor(GY_F64, GY_SHAPE(64)))));
    runner *r = runner_new(c, mode);
    assert_int_equal(runner_call(r, c.inputs).status, GY_OK);
    runner_free(r);
    return r->memory.peak_bytes;
}

/* A copy of the array for each write would take sixteen times the memory. */
TEST(memory_grows_in_step_with_the_writes_in_the_gradient_too) {
    FOR_EACH_MODE (mode, EAGER | FIXED | OPEN_PLAIN)
        assert_true(peak_of_history(mode, 1000) < 5 * peak_of_history(mode, 250));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_leaves_the_old_array_valid_and_unwritten_slots_zero),
        cmocka_unit_test(only_a_dynamic_array_grows),
        cmocka_unit_test(writes_must_fit_the_type_and_shape),
        cmocka_unit_test(concat_joins_elements_of_any_length),
        cmocka_unit_test(unwritten_slots_need_a_shape),
        cmocka_unit_test(whole_tensors_go_in_and_out),
        cmocka_unit_test(a_loop_reads_and_writes_the_array_that_it_carries),
        cmocka_unit_test(a_first_write_in_a_branch_in_a_loop_fixes_the_shape),
        cmocka_unit_test(reads_of_a_captured_array_add_their_gradients),
        cmocka_unit_test(a_loop_may_write_elements_of_growing_size),
        cmocka_unit_test(memory_grows_in_step_with_the_writes_in_the_gradient_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
