/* Reductions against plain loops. */

#include "support/kernel_sets.h"

typedef enum kind { SUM, MAX, MIN, KINDS } kind;

static const char *const names[KINDS] = {"sum", "reduce_max", "reduce_min"};
static const double identities[KINDS] = {0, -INFINITY, INFINITY};

static double combine(kind k, double a, double b) {
    if (k == SUM) return a + b;
    return isnan(a) || (k == MAX ? a > b : a < b) ? a : b;
}

typedef struct extent {
    int64_t outer, n, inner;
} extent;

/* Terms are small whole numbers, so any order of summing is exact. They have one sign, so that a
   stray 0 would be the extreme. `odd_one` replaces the term at `position`, unless that is -1. */
static void check(const tested_set *set, kind k, extent e, int64_t position, double odd_one) {
    int64_t size = set->size, count = e.outer * e.n * e.inner, results = e.outer * e.inner;
    fenced input = fenced_new((size_t)(count * size)),
           output = fenced_new((size_t)(results * size));
    bool at_end = (e.n + e.inner) % 3 > 0;
    void *x = fenced_place(&input, count * size, at_end);
    void *out = fenced_place(&output, results * size, at_end);
    uint64_t seed = (uint64_t)count;
    for (int64_t i = 0; i < count; i++) {
        double term = (double)(int)(200 + 199 * next_uniform(&seed)) * (k == MAX ? -1 : 1);
        element_set(x, size, i, i == position ? odd_one : term);
    }

    set->kernels->find_reduce(names[k])(e.outer, e.n, e.inner, out, x);
    fenced_check(&output);
    for (int64_t r = 0; r < results; r++) {
        double exact = identities[k], got = element_get(out, size, r);
        int64_t first = r / e.inner * e.n * e.inner + r % e.inner;
        for (int64_t p = 0; p < e.n; p++)
            exact = combine(k, exact, element_get(x, size, first + p * e.inner));
        if (isnan(exact) ? !isnan(got) : got != exact)
            fail_msg("%s: %s of [%d,%d,%d] is %g at %d, not %g", set->name, names[k], (int)e.outer,
                     (int)e.n, (int)e.inner, got, (int)r, exact);
    }
    fenced_free(&input);
    fenced_free(&output);
}

static void all_extents_match_the_twin(void **state) {
    const extent others[] = {{0, 5, 3},    {3, 5, 0},    {2, 0, 19},  {2, 128, 1},   {2, 513, 1},
                             {2, 2049, 1}, {1, 9001, 1}, {2, 33, 65}, {1, 130, 259}, {2, 700, 3}};
    for (kind k = 0; k < KINDS; k++) {
        for (int64_t n = 0; n <= 150; n += n < 35 ? 1 : 5)
            check(*state, k, (extent){3, n, 1}, -1, 0);
        for (int64_t inner = 2; inner <= 83; inner += inner < 18 ? 1 : 13)
            check(*state, k, (extent){2, 1 + inner % 5, inner}, -1, 0);
        for (int i = 0; i < LENGTH(others); i++) check(*state, k, others[i], -1, 0);
    }
}

static void nan_and_infinity_win_from_any_position(void **state) {
    for (kind k = 0; k < KINDS; k++)
        for (int64_t position = 0; position < 147; position += 2) {
            check(*state, k, (extent){1, 147, 1}, position, NAN);
            check(*state, k, (extent){1, 49, 3}, position, NAN);
            check(*state, k, (extent){1, 147, 1}, position, k == MIN ? -INFINITY : INFINITY);
        }
}

/* One running total of these terms would be out by thousands of ULPs. */
static void long_sums_stay_accurate(void **state) {
    const tested_set *set = *state;
    enum { COUNT = 600000 };
    fenced input = fenced_new(COUNT * sizeof(double)), output = fenced_new(2 * sizeof(double));
    void *x = fenced_place(&input, COUNT * set->size, true);
    void *out = fenced_place(&output, 2 * set->size, true);
    for (int64_t i = 0; i < COUNT; i++) element_set(x, set->size, i, 0.1);
    for (int64_t inner = 1; inner <= 2; inner++) {
        int64_t n = COUNT / inner;
        set->kernels->find_reduce("sum")(1, n, inner, out, x);
        double exact = (double)n * element_get(x, set->size, 0);
        assert_true(fabs(element_get(out, set->size, 0) - exact) <= 8 * set->epsilon * exact);
    }
    fenced_free(&input);
    fenced_free(&output);
}

static void other_ops_have_no_kernel(void **state) {
    const tested_set *set = *state;
    assert_null(set->kernels->find_reduce("argmax"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_extents_match_the_twin),
        cmocka_unit_test(nan_and_infinity_win_from_any_position),
        cmocka_unit_test(long_sums_stay_accurate),
        cmocka_unit_test(other_ops_have_no_kernel),
    };
    return run_on_each_set(tests, LENGTH(tests));
}
