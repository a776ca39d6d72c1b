/* Elementwise kernels against the C library. test_kernels_accuracy.c has the tight bounds. */
#include <float.h>

#include "support/kernel_sets.h"

static double add(double a, double b) { return a + b; }
static double subtract(double a, double b) { return a - b; }
static double from_peak(double a, double b) { return a == INFINITY ? 0 : a - b; }
static double multiply(double a, double b) { return a * b; }
static double divide(double a, double b) { return a / b; }
static double maximum(double a, double b) { return isnan(a) || a > b ? a : b; }
static double minimum(double a, double b) { return isnan(a) || a < b ? a : b; }
static double less(double a, double b) { return a < b; }
static double less_equal(double a, double b) { return a <= b; }
static double equal(double a, double b) { return a == b; }
static double negate(double a) { return -a; }
static double same(double a) { return a; }
static double sigmoid(double a) { return a < -700 ? exp(a) : 1 / (1 + exp(-a)); }

/* `types` has a letter for out, a, b and c: real, bool, u8, or - for none. An op with neither twin
   is `where`. `ulps` allows for the twin's own error in f64. */
typedef struct op {
    const char *name, *types;
    double (*unary)(double);
    double (*binary)(double, double);
    double ulps;
} op;

static const op ops[] = {
    {"add", "rrr-", .binary = add},
    {"sub", "rrr-", .binary = subtract},
    {"sub_peak", "rrr-", .binary = from_peak},
    {"mul", "rrr-", .binary = multiply},
    {"div", "rrr-", .binary = divide},
    {"maximum", "rrr-", .binary = maximum},
    {"minimum", "rrr-", .binary = minimum},
    {"pow", "rrr-", .binary = pow, .ulps = 2},
    {"atan2", "rrr-", .binary = atan2, .ulps = 2},
    {"neg", "rr--", negate},
    {"abs", "rr--", fabs},
    {"sqrt", "rr--", sqrt},
    {"floor", "rr--", floor},
    {"exp", "rr--", exp, .ulps = 2},
    {"expm1", "rr--", expm1, .ulps = 2},
    {"log", "rr--", log, .ulps = 2},
    {"log1p", "rr--", log1p, .ulps = 2},
    {"sin", "rr--", sin, .ulps = 2},
    {"cos", "rr--", cos, .ulps = 2},
    {"tanh", "rr--", tanh, .ulps = 3},
    {"sigmoid", "rr--", sigmoid, .ulps = 3},
    {"erf", "rr--", erf, .ulps = 2},
    {"less", "brr-", .binary = less},
    {"less_equal", "brr-", .binary = less_equal},
    {"equal", "brr-", .binary = equal},
    {"where", "rbrr"},
    {"from_u8", "ru--", same},
};

enum { OPS = LENGTH(ops), SPECIALS = 32, LONGEST = SPECIALS * SPECIALS };

static double special(const tested_set *set, int64_t i) {
    bool wide = set->size == 8;
    double least = wide ? DBL_MIN : FLT_MIN, most = wide ? DBL_MAX : FLT_MAX;
    const double sizes[SPECIALS / 2] = {0, least / 8, least, 1e-20, 1e-5, 0.5,  1,        2,
                                        3, 20,        88.5,  100,   720,  most, INFINITY, NAN};
    return i % 2 ? -sizes[i / 2] : sizes[i / 2];
}

static int64_t size_of(const tested_set *set, char type) { return type == 'r' ? set->size : 1; }

static double unit_in_last_place(const tested_set *set, double x) {
    double least = set->size == 8 ? DBL_MIN : FLT_MIN;
    return ldexp(set->epsilon, ilogb(fmax(fabs(x), least)));
}

static double rounded(const tested_set *set, double x) { return set->size == 4 ? (float)x : x; }

static bool is_within(const tested_set *set, double got, double exact, double ulps) {
    double nearest = rounded(set, exact);
    if (isnan(nearest)) return isnan(got);
    if (got == nearest) return true;
    return isfinite(nearest) && ulps > 0 &&
           fabs(got - exact) <= ulps * unit_in_last_place(set, exact);
}

static void check_element(const tested_set *set, const op *o, const double x[3], double got) {
    double exact = o->unary ? o->unary(x[0]) : o->binary ? o->binary(x[0], x[1]) : x[x[0] ? 1 : 2];
    bool either_zero = o->binary == maximum || o->binary == minimum;
    bool sign_is_right = isnan(exact) || either_zero || !signbit(got) == !signbit(exact);
    if (!is_within(set, got, exact, o->ulps) || !sign_is_right)
        fail_msg("%s: %s(%a, %a) is %a, not %a", set->name, o->name, x[0], x[1], got, exact);
}

/* Runs an op on n inputs, writing over operand `alias` unless that is 0, and reads the results. */
static void run(const tested_set *set, const op *o, fenced arrays[4], int64_t n,
                double (*inputs)[3], int alias, bool at_end, double *results) {
    void *at[4] = {NULL};
    for (int i = 0; i < 4 && o->types[i] != '-'; i++) {
        int64_t size = size_of(set, o->types[i]);
        at[i] = fenced_place(&arrays[i], n * size, at_end);
        for (int64_t j = 0; i > 0 && j < n; j++) element_set(at[i], size, j, inputs[j][i - 1]);
    }
    set->kernels->find_map(o->name)(n, at[alias], at[1], at[2], at[3]);
    fenced_check(&arrays[alias]);
    for (int64_t j = 0; j < n; j++)
        results[j] = element_get(at[alias], size_of(set, o->types[0]), j);
}

static void make_inputs(const tested_set *set, const op *o, bool specials, double (*inputs)[3]) {
    uint64_t seed = 1;
    for (int64_t j = 0; j < LONGEST; j++)
        for (int i = 0; i < 3; i++) {
            double u = next_uniform(&seed), x = ldexp(u, (int)(8 * next_uniform(&seed)));
            if (specials) x = special(set, i == 1 ? j / SPECIALS : j % SPECIALS);
            if (o->types[i + 1] == 'b') x = u > 0;
            if (o->types[i + 1] == 'u') x = floor(128 * (u + 1));
            inputs[j][i] = rounded(set, x);
        }
}

/* A short array, from any offset, gives the very bits that those elements got in a long one. */
static void check_windows(const tested_set *set, const op *o, fenced arrays[4], double (*inputs)[3],
                          const double *whole) {
    for (int64_t n = 0; n <= 50; n++)
        for (int alias = 0; alias < 4; alias++) {
            if (o->types[alias] != o->types[0]) continue;
            double results[50];
            int64_t first = 19 * n + alias;
            run(set, o, arrays, n, inputs + first, alias, (n + alias) % 3 > 0, results);
            for (int64_t j = 0; j < n; j++)
                if (!is_within(set, results[j], whole[first + j], 0))
                    fail_msg("%s: %s differs at %d of %d", set->name, o->name, (int)j, (int)n);
        }
}

static void check_all_ops(const tested_set *set, bool specials) {
    fenced arrays[4];
    for (int i = 0; i < 4; i++) arrays[i] = fenced_new(LONGEST * sizeof(double));
    for (const op *o = ops; o < ops + OPS; o++) {
        double inputs[LONGEST][3], whole[LONGEST];
        make_inputs(set, o, specials, inputs);
        run(set, o, arrays, LONGEST, inputs, 0, true, whole);
        for (int64_t j = 0; j < LONGEST; j++) check_element(set, o, inputs[j], whole[j]);
        check_windows(set, o, arrays, inputs, whole);
        set->kernels->find_map(o->name)(0, NULL, NULL, NULL, NULL);
    }
    for (int i = 0; i < 4; i++) fenced_free(&arrays[i]);
}

static void ordinary_numbers_match_the_twin(void **state) { check_all_ops(*state, false); }
static void special_numbers_match_the_twin(void **state) { check_all_ops(*state, true); }

/* (1 + h)(1 - h) is 1 - h^2, which a separate multiplication would round to 1. */
static void multiply_adds_round_once(void **state) {
    const tested_set *set = *state;
    const double h = set->size == 4 ? 0x1p-13 : 0x1p-28, rest = set->kernels->lanes > 1 ? h * h : 0;
    const struct {
        const char *name;
        double c, expected;
    } forms[] = {{"fma", -1, -rest}, {"fms", 1, -rest}, {"fnma", 1, rest}};
    enum { MOST = 40 };
    double arrays[4][MOST];
    for (size_t f = 0; f < LENGTH(forms); f++)
        for (int64_t n = 1; n <= MOST; n++) {
            const double values[] = {7, 1 + h, 1 - h, forms[f].c};
            for (int i = 0; i < 4; i++)
                for (int64_t j = 0; j < n; j++) element_set(arrays[i], set->size, j, values[i]);
            set->kernels->find_map(forms[f].name)(n, arrays[0], arrays[1], arrays[2], arrays[3]);
            for (int64_t j = 0; j < n; j++)
                assert_true(element_get(arrays[0], set->size, j) == forms[f].expected);
        }
}

static void other_ops_have_no_kernel(void **state) {
    const tested_set *set = *state;
    assert_null(set->kernels->find_map("matmul"));
    assert_null(set->kernels->find_map(""));
}

/* Runs flush denormals by default, which must not spoil a result that is itself normal. */
static void exponentials_survive_flushing(void **state) {
    const tested_set *set = *state;
    const double x[] = {-87.3, -80, -2e-38, 2e-38, 80, 88.72};
    enum { COUNT = LENGTH(x) };
    for (const op *o = ops; o < ops + OPS; o++) {
        if (o->unary != exp && o->unary != tanh && o->unary != sigmoid) continue;
        fenced array = fenced_new(sizeof x);
        void *y = fenced_place(&array, COUNT * set->size, true);
        for (int i = 0; i < COUNT; i++) element_set(y, set->size, i, x[i]);
        cpu_float_mode mode = cpu_get_float_mode();
        cpu_set_float_mode(cpu_flushing_denormals(mode));
        set->kernels->find_map(o->name)(COUNT, y, y, NULL, NULL);
        cpu_set_float_mode(mode);
        for (int i = 0; i < COUNT; i++)
            check_element(set, o, (double[3]){rounded(set, x[i])}, element_get(y, set->size, i));
        fenced_free(&array);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_numbers_match_the_twin),
        cmocka_unit_test(special_numbers_match_the_twin),
        cmocka_unit_test(multiply_adds_round_once),
        cmocka_unit_test(other_ops_have_no_kernel),
        cmocka_unit_test(exponentials_survive_flushing),
    };
    return run_on_each_set(tests, LENGTH(tests));
}
