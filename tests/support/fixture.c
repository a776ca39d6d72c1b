#include "support/fixture.h"

void assert_ends_at(const char *file, int line, const gy_context *context, gy_status actual,
                    gy_status expected, const char *const *phrases) {
    if (actual != expected)
        fail_at(file, line, "the status is %d, not %d: %s", actual, expected,
                actual == GY_OK ? "" : gy_context_message(context));
    if (phrases) assert_mentions_at(file, line, gy_context_message(context), phrases);
}

gy_context *small_context(const gy_allocator *allocator) {
    gy_context *context;
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    assert_done(context, status);
    return context;
}

gy_var *variable_of(gy_context *context, const char *name, gy_tensor value) {
    gy_var *var;
    assert_done(context, gy_var_create(context, name, value.dtype, value.shape,
                                       GY_OPTIONS(gy_var_options, .data = value.data), &var));
    return var;
}

double value_of(gy_context *context, const char *name) {
    const gy_var *var = gy_var_find(context, name);
    if (!var) fail_at(__FILE__, __LINE__, "there is no variable \"%s\"", name);
    return element_at(gy_var_get(var), 0);
}

void assert_same_variables(gy_context *a, gy_context *b, double tolerance) {
    for (int64_t i = 0; gy_var_at(a, i) || gy_var_at(b, i); i++) {
        const gy_var *first = gy_var_at(a, i), *second = gy_var_at(b, i);
        assert_string_equal(gy_var_name(first), gy_var_name(second));
        gy_tensor x = gy_var_get(first), y = gy_var_get(second);
        const char *difference = tensor_difference(x, y, tolerance);
        if (difference) fail_at(__FILE__, __LINE__, "%s: %s", gy_var_name(first), difference);
        if (tolerance == 0)
            assert_memory_equal(x.data, y.data, gy_shape_count(x.shape) * gy_dtype_size(x.dtype));
    }
}

gy_iterator *iterator_over(gy_context *context, gy_tensor rows, int64_t batch_size,
                           int64_t passes) {
    gy_dataset *dataset;
    gy_iterator *iterator;
    gy_dataset_from_arrays(context, &(gy_field){"", rows}, 1, NULL, NULL, &dataset);
    if (batch_size) gy_dataset_batch(dataset, batch_size, NULL);
    gy_dataset_repeat(dataset, passes);
    assert_done(context, gy_iterator_new(dataset, &iterator));
    gy_dataset_free(dataset);
    return iterator;
}

gy_tensor counting_to(int64_t count) {
    gy_tensor x = zero_tensor(GY_F64, GY_SHAPE(count));
    for (int64_t i = 0; i < count; i++) set_element(x, i, (double)(i + 1));
    return x;
}
