/* Types, shapes, and a context's options, messages and lifetime. */
#include <stdlib.h>

#include "base/context.h"
#include "support/allocator.h"
#include "support/testing.h"

TEST(types_have_names_and_sizes) {
    const char *names[] = {"f32", "f64", "i32", "i64", "u8", "bool", "?"};
    const int sizes[] = {4, 8, 4, 8, 1, 1, 0};
    for (int i = 0; i < LENGTH(names); i++) {
        assert_string_equal(gy_dtype_name((gy_dtype)i), names[i]);
        assert_int_equal(gy_dtype_size((gy_dtype)i), sizes[i]);
    }
    assert_int_equal(gy_dtype_size((gy_dtype)-1), 0);
}

TEST(shapes_count_their_elements) {
    const int64_t huge = INT64_C(1) << 40;
    assert_int_equal(gy_shape_count(GY_SCALAR), 1);
    assert_int_equal(gy_shape_count(GY_SHAPE(2, 3, 4)), 24);
    assert_int_equal(gy_shape_count(GY_SHAPE(huge, huge, 0)), 0);
    assert_int_equal(gy_shape_count(GY_SHAPE(huge, huge)), -1);
    assert_int_equal(gy_shape_count(GY_SHAPE(0, GY_ANY)), -1);
    assert_int_equal(gy_shape_count((gy_shape){GY_MAX_RANK + 1}), -1);
}

TEST(defaults_follow_the_machine) {
    unsetenv("GYRE_ISA");
    gy_context *context;
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    assert_int_equal(gy_context_threads(context), cpu_count());
    assert_string_equal(gy_context_message(context), "");
    assert_true(cpu_supports(context->isa));
    for (int isa = (int)context->isa + 1; isa < ISA_COUNT; isa++)
        assert_false(cpu_supports((cpu_isa)isa));
    gy_context_free(context);
    gy_context_free(NULL);
}

static void assert_refused(const gy_context_options *options, const char *phrase) {
    gy_context *context;
    gy_var *var;
    assert_int_equal(gy_context_new(options, &context), GY_INVALID);
    assert_mentions(gy_context_message(context), phrase);
    assert_int_equal(gy_var_create(context, "w", GY_F32, GY_SCALAR, NULL, &var), GY_INVALID);
    gy_context_free(context);
}

TEST(bad_options_are_named) {
    assert_refused(GY_OPTIONS(gy_context_options, .threads = -1), "threads is -1");
    assert_refused(GY_OPTIONS(gy_context_options, .threads = INT64_MAX), "threads");
    assert_refused(GY_OPTIONS(gy_context_options, .device = "tpu"), "\"tpu\"");
    assert_refused(GY_OPTIONS(gy_context_options, .instruction_set = "mmx"), "\"mmx\"");
    assert_refused(GY_OPTIONS(gy_context_options, .allocator = &(gy_allocator){0}), "allocator");
    assert_refused(&(gy_context_options){.threads = 1}, "size");
    const char *foreign = cpu_supports(ISA_NEON) ? "avx2" : "neon";
    assert_refused(GY_OPTIONS(gy_context_options, .instruction_set = foreign), "lacks");
}

TEST(options_may_be_older_or_newer) {
    gy_context *context;
    gy_context_options old = {.size = offsetof(gy_context_options, seed), .threads = 3, .seed = 9};
    assert_int_equal(gy_context_new(&old, &context), GY_OK);
    assert_int_equal(gy_context_threads(context), 3);
    assert_int_equal(context->seed, 0);
    gy_context_free(context);

    static struct {
        gy_context_options known;
        int64_t added;
    } newer = {{.size = sizeof newer}, 0};
    assert_int_equal(gy_context_new(&newer.known, &context), GY_OK);
    gy_context_free(context);
    newer.added = 1;
    assert_refused(&newer.known, "newer version");
}

TEST(the_environment_picks_kernels_unless_an_option_does) {
    gy_context *context;
    setenv("GYRE_ISA", "portable", 1);
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    assert_string_equal(gy_context_instruction_set(context), "portable");
    gy_context_free(context);

    setenv("GYRE_ISA", "mmx", 1);
    assert_refused(NULL, "GYRE_ISA");
    assert_int_equal(
        gy_context_new(GY_OPTIONS(gy_context_options, .instruction_set = "portable"), &context),
        GY_OK);
    gy_context_free(context);
    unsetenv("GYRE_ISA");
}

TEST(the_message_is_that_of_the_latest_failure) {
    gy_context *context;
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    assert_int_equal(context_fail(context, GY_IO_ERROR, "first"), GY_IO_ERROR);
    assert_int_equal(context_fail(context, GY_INVALID, "number %d", 2), GY_INVALID);
    assert_int_equal(context_report(context, &(error){0}), GY_OK);
    assert_string_equal(gy_context_message(context), "number 2");
    gy_context_free(context);
}

TEST(the_last_reference_frees_everything) {
    counting_allocator a;
    counting_allocator_init(&a);
    gy_context *context;
    assert_int_equal(
        gy_context_new(GY_OPTIONS(gy_context_options, .allocator = &a.allocator), &context), GY_OK);
    gy_context_free(context_retain(context));
    assert_non_null(gy_var_find(context, "random/counter"));
    gy_context_free(context);
    assert_int_equal(a.live_blocks, 0);
}

static gy_status make_context(const gy_allocator *allocator, void *user) {
    (void)user;
    gy_context *context;
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .allocator = allocator, .threads = 2), &context);
    assert_true((status == GY_OK) == (context != NULL));
    if (status != GY_OK) assert_mentions(gy_context_message(context), "out of memory");
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_gives_no_context) { refuse_each_allocation(make_context, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_have_names_and_sizes),
        cmocka_unit_test(shapes_count_their_elements),
        cmocka_unit_test(defaults_follow_the_machine),
        cmocka_unit_test(bad_options_are_named),
        cmocka_unit_test(options_may_be_older_or_newer),
        cmocka_unit_test(the_environment_picks_kernels_unless_an_option_does),
        cmocka_unit_test(the_message_is_that_of_the_latest_failure),
        cmocka_unit_test(the_last_reference_frees_everything),
        cmocka_unit_test(running_out_of_memory_gives_no_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
