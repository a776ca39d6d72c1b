/* Variables on the host: making, finding, setting and initialising them. */
#include <stdio.h>

#include "base/memory.h"
#include "support/allocator.h"
#include "support/testing.h"
#include "variables/variable.h"

static gy_context *seeded(uint64_t seed) {
    gy_context *context;
    assert_int_equal(
        gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .seed = seed), &context),
        GY_OK);
    return context;
}

static gy_var *make(gy_context *context, const char *name, gy_dtype dtype, gy_shape shape,
                    gy_initializer initializer, double scale) {
    gy_var *var;
    const gy_var_options *options =
        GY_OPTIONS(gy_var_options, .initializer = initializer, .scale = scale);
    assert_int_equal(gy_var_create(context, name, dtype, shape, options, &var), GY_OK);
    return var;
}

TEST(variables_are_listed_by_name) {
    gy_context *context = seeded(0);
    char name[16];
    for (int i = 0; i < 50; i++) {
        (void)snprintf(name, sizeof name, "layer/%02d", i * 7 % 50);
        make(context, name, GY_F32, GY_SHAPE(i), GY_INIT_CONSTANT, 0);
    }
    for (int i = 0; i < 50; i++) {
        (void)snprintf(name, sizeof name, "layer/%02d", i);
        assert_string_equal(gy_var_name(gy_var_at(context, i)), name);
        assert_ptr_equal(gy_var_find(context, name), gy_var_at(context, i));
    }
    assert_string_equal(gy_var_name(gy_var_at(context, 50)), "random/counter");
    gy_tensor counter = gy_var_get(gy_var_at(context, 50));
    assert_true(counter.dtype == GY_I64 && counter.shape.rank == 0 && !*(int64_t *)counter.data);
    assert_null(gy_var_at(context, 51));
    assert_null(gy_var_at(context, -1));
    assert_null(gy_var_find(context, "layer"));
    gy_context_free(context);
}

TEST(bad_declarations_are_named_and_add_nothing) {
    const struct {
        const char *name;
        gy_dtype dtype;
        gy_shape shape;
        const gy_var_options *options;
        const char *phrase;
    } cases[] = {
        {NULL, GY_F32, {0}, NULL, "name"},
        {"", GY_F32, {0}, NULL, "name"},
        {"a//b", GY_F32, {0}, NULL, "empty"},
        {"a/", GY_F32, {0}, NULL, "empty"},
        {"random/counter", GY_I64, {0}, NULL, "exists"},
        {"w", (gy_dtype)9, {0}, NULL, "type 9"},
        {"w", GY_F32, {9}, NULL, "rank 9"},
        {"w", GY_F32, {2, {2, GY_ANY}}, NULL, "axis 1"},
        {"w", GY_I32, {0}, GY_OPTIONS(gy_var_options, .scale = 0.5), "i32 cannot hold 0.5"},
        {"w", GY_U8, {0}, GY_OPTIONS(gy_var_options, .scale = 256), "u8 cannot hold 256"},
        {"w", GY_I64, {0}, GY_OPTIONS(gy_var_options, .scale = NAN), "i64 cannot hold"},
        {"w", GY_BOOL, {0}, GY_OPTIONS(gy_var_options, .data = "\2"), "not 0 or 1"},
        {"w", GY_I32, {0}, GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL), "floats"},
        {"w", GY_F32, {0}, GY_OPTIONS(gy_var_options, .initializer = 77), "initializer 77"},
    };
    gy_context *context = seeded(0);
    gy_var *var;
    for (int i = 0; i < LENGTH(cases); i++) {
        assert_int_equal(gy_var_create(context, cases[i].name, cases[i].dtype, cases[i].shape,
                                       cases[i].options, &var),
                         GY_INVALID);
        assert_null(var);
        assert_mentions(gy_context_message(context), cases[i].phrase);
    }
    assert_int_equal(gy_var_create(context, "w", GY_F64, GY_SHAPE(INT64_MAX / 2), NULL, &var),
                     GY_OUT_OF_MEMORY);
    assert_null(gy_var_at(context, 1));
    gy_context_free(context);
}

TEST(a_variable_is_reused_only_with_its_own_type) {
    gy_context *context = seeded(0);
    gy_var *var = make(context, "w", GY_F32, GY_SHAPE(2, 3), GY_INIT_CONSTANT, 0);
    error e = {0};
    assert_ptr_equal(
        variable_declare(context, (declaration){"w", {GY_F32, GY_SHAPE(2, 3)}, .reuse = true}, &e),
        var);
    assert_null(
        variable_declare(context, (declaration){"w", {GY_F32, GY_SHAPE(3, 2)}, .reuse = true}, &e));
    assert_mentions(e.message, "\"w\"", "f32[2,3]", "f32[3,2]");
    gy_context_free(context);
}

TEST(setting_copies_in_place_or_changes_nothing) {
    gy_context *context = seeded(0);
    gy_var *var = make(context, "w", GY_I32, GY_SHAPE(2), GY_INIT_CONSTANT, -7);
    const int32_t *data = gy_var_get(var).data;
    int32_t fresh[] = {4, 5};
    uint64_t version = var->version;
    assert_int_equal(gy_var_set(var, (gy_tensor){GY_F32, GY_SHAPE(2), fresh}), GY_INVALID);
    assert_mentions(gy_context_message(context), "i32[2]", "f32[2]");
    assert_int_equal(gy_var_set(var, (gy_tensor){GY_I32, GY_SHAPE(2, 1), fresh}), GY_INVALID);
    assert_int_equal(gy_var_set(var, (gy_tensor){GY_I32, GY_SHAPE(2), NULL}), GY_INVALID);
    assert_true(data[0] == -7 && data[1] == -7 && var->version == version);
    assert_int_equal(gy_var_set(var, (gy_tensor){GY_I32, GY_SHAPE(2), fresh}), GY_OK);
    assert_true(data[0] == 4 && data[1] == 5 && var->version > version);
    assert_int_equal(gy_var_set(var, gy_var_get(var)), GY_OK);
    gy_context_free(context);
}

TEST(bounds_need_floats_and_an_interval) {
    gy_context *context = seeded(0);
    gy_var *var = make(context, "w", GY_F32, GY_SCALAR, GY_INIT_CONSTANT, 0);
    assert_true(var->bounds.low == -INFINITY && var->bounds.high == INFINITY);
    assert_int_equal(gy_var_bound(var, 0, INFINITY), GY_OK);
    assert_int_equal(gy_var_bound(var, 2, 1), GY_INVALID);
    assert_int_equal(gy_var_bound(var, NAN, 1), GY_INVALID);
    assert_true(var->bounds.low == 0 && var->bounds.high == INFINITY);
    assert_int_equal(gy_var_bound(gy_var_find(context, "random/counter"), 0, 1), GY_INVALID);
    assert_false(gy_var_is_frozen(var));
    gy_var_freeze(var, true);
    assert_true(gy_var_is_frozen(var));
    gy_context_free(context);
}

TEST(initializers_have_the_stated_moments) {
    /* The shape has 5 * 40 inputs and 5 * 200 outputs. */
    const struct {
        gy_initializer initializer;
        double scale, variance, kurtosis;
    } cases[] = {
        {GY_INIT_UNIFORM, 0, 1.0 / 3, 1.8},
        {GY_INIT_UNIFORM, 3, 3, 1.8},
        {GY_INIT_NORMAL, 0.5, 0.25, 3},
        {GY_INIT_HE_NORMAL, 0, 2.0 / 200, 3},
        {GY_INIT_GLOROT_UNIFORM, 2, 8.0 / 1200, 1.8},
    };
    for (int c = 0; c < LENGTH(cases); c++) {
        gy_context *context = seeded(1);
        gy_tensor w = gy_var_get(
            make(context, "w", GY_F64, GY_SHAPE(5, 40, 200), cases[c].initializer, cases[c].scale));
        double n = (double)gy_shape_count(w.shape), first = 0, second = 0, fourth = 0;
        for (int i = 0; i < n; i++) {
            double z = ((double *)w.data)[i] / sqrt(cases[c].variance);
            first += z / n;
            second += z * z / n;
            fourth += z * z * z * z / n;
        }
        assert_close(first, 0, 0.02);
        assert_close(second, 1, 0.03);
        assert_close(fourth, cases[c].kurtosis, 0.07);
        gy_context_free(context);
    }
}

TEST(orthogonal_matrices_are_orthonormal_the_short_way) {
    const int64_t sizes[][2] = {{1, 1}, {3, 20}, {20, 3}, {65, 65}, {0, 4}, {4, 0}};
    for (int c = 0; c < LENGTH(sizes); c++) {
        int64_t rows = sizes[c][0], columns = sizes[c][1];
        gy_context *context = seeded(0);
        gy_var *var = make(context, "w", GY_F64, GY_SHAPE(rows, columns), GY_INIT_ORTHOGONAL, 2);
        const double *w = gy_var_get(var).data;
        bool wide = rows < columns;
        int64_t across = wide ? columns : 1, along = wide ? 1 : columns;
        for (int64_t i = 0; i < size_min(rows, columns); i++)
            for (int64_t j = 0; j <= i; j++) {
                double dot = 0;
                for (int64_t k = 0; k < size_max(rows, columns); k++)
                    dot += w[i * across + k * along] * w[j * across + k * along];
                assert_close(dot, i == j ? 4 : 0, 1e-10);
            }
        gy_context_free(context);
    }
}

static double draw_after(const char *earlier, uint64_t seed, const char *name, gy_dtype dtype) {
    gy_context *context = seeded(seed);
    make(context, earlier, dtype, GY_SHAPE(3), GY_INIT_NORMAL, 0);
    void *data = gy_var_get(make(context, name, dtype, GY_SCALAR, GY_INIT_NORMAL, 0)).data;
    double value = dtype == GY_F32 ? *(float *)data : *(double *)data;
    gy_context_free(context);
    return value;
}

TEST(random_values_depend_on_the_seed_and_the_name_alone) {
    double w = draw_after("a", 5, "w", GY_F64);
    assert_close(draw_after("z", 5, "w", GY_F64), w, 0);
    assert_close(draw_after("a", 5, "w", GY_F32), (float)w, 0);
    assert_true(draw_after("a", 6, "w", GY_F64) != w);
    assert_true(draw_after("a", 5, "v", GY_F64) != w);
}

static gy_status make_many(const gy_allocator *allocator, void *user) {
    (void)user;
    gy_context *context;
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .allocator = allocator, .threads = 1), &context);
    for (char name[] = "a"; status == GY_OK && name[0] <= 'q'; name[0]++) {
        gy_var *var;
        status = gy_var_create(context, name, GY_F32, GY_SHAPE(2, 2),
                               GY_OPTIONS(gy_var_options, .initializer = GY_INIT_ORTHOGONAL), &var);
        assert_ptr_equal(gy_var_find(context, name), var);
    }
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_leaks_nothing) { refuse_each_allocation(make_many, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_listed_by_name),
        cmocka_unit_test(bad_declarations_are_named_and_add_nothing),
        cmocka_unit_test(a_variable_is_reused_only_with_its_own_type),
        cmocka_unit_test(setting_copies_in_place_or_changes_nothing),
        cmocka_unit_test(bounds_need_floats_and_an_interval),
        cmocka_unit_test(initializers_have_the_stated_moments),
        cmocka_unit_test(orthogonal_matrices_are_orthonormal_the_short_way),
        cmocka_unit_test(random_values_depend_on_the_seed_and_the_name_alone),
        cmocka_unit_test(running_out_of_memory_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
