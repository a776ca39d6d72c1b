/* The JSON reader and writer, against the grammar of RFC 8259 and the compiler's own numbers. */
#include <float.h>
#include <stdlib.h>

#include "io/json.h"
#include "support/allocator.h"
#include "support/testing.h"

/* From a copy without a NUL after it, so that a sanitizer sees any read past the end. */
static const json *parse(arena *a, const char *source, size_t size) {
    char *copy = malloc(size ? size : 1);
    size_t stop;
    const json *root = json_parse(memcpy(copy, source, size), size, a, &stop);
    assert_true(stop <= size);
    free(copy);
    return root;
}

static const char sample[] = " {\"a\" : [1, -2.5E+1, true, false, null, {}, []],\r\n\t\"\\u00e9\":"
                             "\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0041\\u20AC\\ud83d\\ude00ü\"}";

TEST(every_kind_of_value_is_read) {
    arena a = {&default_allocator, &(error){0}};
    const json *root = parse(&a, sample, strlen(sample)), *item = json_member(root, "a")->first;
    const json items[] = {{JSON_NUMBER, .number = 1},
                          {JSON_NUMBER, .number = -25},
                          {JSON_BOOL, .number = 1},
                          {JSON_BOOL},
                          {JSON_NULL},
                          {JSON_OBJECT},
                          {JSON_ARRAY}};
    for (int i = 0; i < LENGTH(items); i++, item = item->next)
        assert_true(item->kind == items[i].kind && item->number == items[i].number && !item->first);
    assert_null(item);
    assert_string_equal(json_member(root, "é")->string, "\"\\/\b\f\n\r\tA€😀ü");
    assert_null(json_member(root, "b"));
    assert_null(json_member(json_member(root, "a"), "a"));
    arena_free(&a);
}

TEST(anything_else_is_refused) {
    static const char *const cases[] = {"[1,]",
                                        "[,1]",
                                        "[1 2]",
                                        "[1}",
                                        "{1:2}",
                                        "{\"a\"}",
                                        "{\"a\":1,}",
                                        "1 1",
                                        "01",
                                        "+1",
                                        "-",
                                        "1.",
                                        ".5",
                                        "1e",
                                        "0x1",
                                        "NaN",
                                        "nul",
                                        "'a'",
                                        "\"\n\"",
                                        "\"\\x\"",
                                        "\"\\u12\"",
                                        "\"\\u0000\"",
                                        "\"\\ud83d\"",
                                        "\"\\ude00\\ude00\"",
                                        "\"\\ud83d\\u0041\""};
    arena a = {&default_allocator, &(error){0}};
    for (int i = 0; i < LENGTH(cases); i++) assert_null(parse(&a, cases[i], strlen(cases[i])));
    for (size_t size = 0; size < strlen(sample); size++) assert_null(parse(&a, sample, size));

    char run[130];
    for (size_t depth = 64; depth <= 65; depth++) {
        memset(run, '[', depth), memset(run + depth, ']', depth);
        assert_true((parse(&a, run, 2 * depth) != NULL) == (depth == 64));
        assert_true((parse(&a, memset(run, '1', depth), depth - 1) != NULL) == (depth == 64));
    }
    assert_int_equal(a.error->status, GY_OK);
    arena_free(&a);
}

static double number_in(const char *source) { return json_parse_number(source, strlen(source)); }

TEST(numbers_are_exact) {
    assert_true(number_in(" 0.1\n") == 0.1 && number_in("-12.50e-3") == -12.50e-3);
    assert_true(number_in("1e-99999999999999999999") == 0);
    assert_true(isnan(number_in("1e999")) && isnan(number_in("1,5")) && isnan(number_in("")));
    const double values[] = {0, 1.0 / 3, -1e22, 0.1 + 0.2, DBL_MAX, DBL_TRUE_MIN};
    for (int i = 0; i < LENGTH(values); i++)
        assert_true(number_in(json_print_number(values[i]).text) == values[i]);
}

static gy_status parse_sample(const gy_allocator *allocator, void *user) {
    (void)user;
    arena a = {allocator, &(error){0}};
    bool parsed = parse(&a, sample, strlen(sample)) != NULL;
    assert_true(parsed == (a.error->status == GY_OK));
    arena_free(&a);
    return a.error->status;
}

TEST(running_out_of_memory_is_a_status) { refuse_each_allocation(parse_sample, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_value_is_read),
        cmocka_unit_test(anything_else_is_refused),
        cmocka_unit_test(numbers_are_exact),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
