/* The error of each inlined function, in units in the last place, against the C library's function
   of the next wider type. */
#include <float.h>

#include "support/kernel_sets.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static long double sigmoidl(long double x) { return 1 / (1 + expl(-x)); }

typedef struct function {
    const char *name;
    double (*for_f32)(double);
    long double (*for_f64)(long double);
    double ulps;
} function;

static const function functions[] = {
    {"exp", exp, expl, 1.1},    {"expm1", expm1, expm1l, 2.3},
    {"log", log, logl, 1},      {"log1p", log1p, log1pl, 1.6},
    {"tanh", tanh, tanhl, 2.6}, {"sigmoid", sigmoid, sigmoidl, 2.6},
    {"sin", sin, sinl, 2},      {"cos", cos, cosl, 2},
    {"erf", erf, erfl, 2.5},
};

enum { COUNT = 1 << 13 };

typedef union reals {
    float f32[COUNT];
    double f64[COUNT];
} reals;

static double least_normal(const tested_set *set) { return set->size == 8 ? DBL_MIN : FLT_MIN; }

static long double rounded(const tested_set *set, long double x) {
    return set->size == 8 ? (double)x : (float)x;
}

/* A NaN, an infinity or a sign that is wrong counts as an infinite error. */
static double ulps_between(const tested_set *set, double got, long double exact, bool flushes) {
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(exact)) return INFINITY;
    if (got == rounded(set, exact)) return 0;
    long double least = least_normal(set), size = fabsl(exact);
    if (flushes && got == 0) return (double)(fmaxl(size - least, 0) / least / set->epsilon);
    return (double)(fabsl(got - exact) / ldexpl(set->epsilon, ilogbl(fmaxl(size, least))));
}

static void run(const tested_set *set, const char *name, bool flushes, reals *out, const reals *a,
                const reals *b) {
    cpu_float_mode mode = cpu_get_float_mode();
    if (flushes) cpu_set_float_mode(cpu_flushing_denormals(mode));
    set->kernels->find_map(name)(COUNT, out, a, b, NULL);
    cpu_set_float_mode(mode);
}

static bool is_denormal(const tested_set *set, double x) {
    return x != 0 && fabs(x) < least_normal(set);
}

static long double exactly(const tested_set *set, const function *f, double x) {
    return set->size == 8 ? f->for_f64(x) : f->for_f32(x);
}

/* Where denormals are flushed, a denormal argument may count as itself or as zero. */
static void check_function(const tested_set *set, const function *f, const reals *arguments) {
    static reals kept, flushed;
    run(set, f->name, false, &kept, arguments, NULL);
    run(set, f->name, true, &flushed, arguments, NULL);
    for (int i = 0; i < COUNT; i++) {
        double x = element_get(arguments, set->size, i);
        long double exact = exactly(set, f, x);
        for (int flushes = 0; flushes < 2; flushes++) {
            double got = element_get(flushes ? &flushed : &kept, set->size, i);
            double ulps = ulps_between(set, got, exact, flushes);
            if (flushes && is_denormal(set, x))
                ulps = fmin(ulps, ulps_between(set, got, exactly(set, f, copysign(0, x)), true));
            if (!(ulps <= f->ulps))
                fail_msg("%s%s: %s(%a) is %a, which is out by %g ULP", set->name,
                         flushes ? ", flushing" : "", f->name, x, got, ulps);
        }
    }
}

/* Gives the i-th argument. */
typedef double sampler(const tested_set *set, int i, uint64_t *seed);

static void sample(const tested_set *set, sampler *next, uint64_t seed, reals *out) {
    for (int i = 0; i < COUNT; i++) element_set(out, set->size, i, next(set, i, &seed));
}

static void check_functions(const tested_set *set, sampler *next) {
    static reals arguments;
    sample(set, next, 1, &arguments);
    for (size_t f = 0; f < LENGTH(functions); f++) check_function(set, &functions[f], &arguments);
}

/* The division fills the low bits, which a small uniform number lacks. */
static double next_fraction(uint64_t *seed) { return next_uniform(seed) / 1.001; }

static double of_any_size(const tested_set *set, int i, uint64_t *seed) {
    int reach = set->size == 8 ? 1074 : 149;
    return ldexp(next_fraction(seed), i % (2 * reach) - reach);
}

static double of_moderate_size(const tested_set *set, int i, uint64_t *seed) {
    return (void)set, ldexp(next_fraction(seed), i % 8 - 2);
}

/* From where exp underflows to where it overflows. */
static double in_even_steps(const tested_set *set, int i, uint64_t *seed) {
    return (2 * i + next_uniform(seed) - COUNT) / COUNT * (set->size == 8 ? 750 : 105);
}

static double near_a_zero_of_sin_or_cos(const tested_set *set, int i, uint64_t *seed) {
    int turn = i / 2;
    double quarters = i % 2 ? turn : round(ldexp(next_uniform(seed), turn % 44));
    return (double)rounded(set, quarters * acosl(0));
}

/* The numbers at which a formula changes its course, and their neighbours, with either sign. */
static double near_an_edge(const tested_set *set, int i, uint64_t *seed) {
    double least = least_normal(set), most = set->size == 8 ? DBL_MAX : FLT_MAX;
    double tiniest = least * set->epsilon, root = sqrt(2), half_ln2 = log(2) / 2;
    const double edges[] = {0,
                            tiniest,
                            least,
                            sqrt(least),
                            set->epsilon,
                            half_ln2 / 2,
                            half_ln2,
                            1 - 1 / root,
                            root - 1,
                            0.5,
                            1 / root,
                            atan(1),
                            1,
                            root,
                            2,
                            4,
                            6,
                            10,
                            20,
                            40,
                            log(most),
                            -log(least),
                            -log(tiniest),
                            0x1p17,
                            0x1p40,
                            1 / set->epsilon,
                            most / 2,
                            most / root,
                            most,
                            INFINITY,
                            NAN};
    int turn = i / (int)LENGTH(edges);
    double steps = turn < 2 ? 0 : round(ldexp(next_uniform(seed), turn / 2 % 8));
    return (turn % 2 ? -1 : 1) * edges[i % (int)LENGTH(edges)] * (1 + steps * set->epsilon / 2);
}

static void every_exponent_is_right(void **state) { check_functions(*state, of_any_size); }
static void usual_numbers_are_right(void **state) { check_functions(*state, of_moderate_size); }
static void the_range_of_exp_is_right(void **state) { check_functions(*state, in_even_steps); }
static void edges_are_right(void **state) { check_functions(*state, near_an_edge); }

static void zeros_of_sin_and_cos_are_right(void **state) {
    check_functions(*state, near_a_zero_of_sin_or_cos);
}

typedef struct function_of_two {
    const char *name;
    double (*for_f32)(double, double);
    long double (*for_f64)(long double, long double);
    double ulps;
} function_of_two;

static void check_pairs(const tested_set *set, const function_of_two *f, const reals *as,
                        const reals *bs, bool flushes) {
    static reals results;
    run(set, f->name, flushes, &results, as, bs);
    for (int i = 0; i < COUNT; i++) {
        double a = element_get(as, set->size, i), b = element_get(bs, set->size, i);
        double got = element_get(&results, set->size, i);
        if (flushes && (is_denormal(set, a) || is_denormal(set, b))) continue;
        double ulps =
            ulps_between(set, got, set->size == 8 ? f->for_f64(a, b) : f->for_f32(a, b), flushes);
        if (!(ulps <= f->ulps))
            fail_msg("%s%s: %s(%a, %a) is %a, which is out by %g ULP", set->name,
                     flushes ? ", flushing" : "", f->name, a, b, got, ulps);
    }
}

/* First both operands change from point to point, and then the second only once in many. */
static void check_samplers(const tested_set *set, const function_of_two *f, sampler *first,
                           sampler *second) {
    static reals as, bs;
    uint64_t seed = 2;
    for (int slowness = 1; slowness <= 64; slowness *= 64) {
        sample(set, first, 1, &as);
        for (int i = 0; i < COUNT; i++)
            element_set(&bs, set->size, i, second(set, i / slowness, &seed));
        check_pairs(set, f, &as, &bs, false);
        check_pairs(set, f, &as, &bs, true);
    }
}

static void atan2_is_right(void **state) {
    sampler *const samplers[] = {of_any_size, of_moderate_size, near_an_edge};
    for (size_t s = 0; s < LENGTH(samplers); s++)
        check_samplers(*state, &(function_of_two){"atan2", atan2, atan2l, 2.5}, samplers[s],
                       samplers[s]);
}

/* The logarithm's series is at its worst near the square roots of 2 and of 1/2. */
static double around_one(const tested_set *set, int i, uint64_t *seed) {
    return (void)set, (void)i, 1.06 + 0.36 * next_uniform(seed);
}

static double a_large_exponent(const tested_set *set, int i, uint64_t *seed) {
    return (void)set, (i % 2 ? -1 : 1) * 66 * sqrt(fabs(next_uniform(seed)));
}

static void pow_is_right(void **state) {
    sampler *const bases[] = {of_any_size, of_moderate_size, near_an_edge, around_one};
    sampler *const exponents[] = {of_moderate_size, near_an_edge, a_large_exponent};
    for (size_t b = 0; b < LENGTH(bases); b++)
        for (size_t e = 0; e < LENGTH(exponents); e++)
            check_samplers(*state, &(function_of_two){"pow", pow, powl, 2}, bases[b], exponents[e]);
}

static void whole_powers_and_roots_are_exact(void **state) {
    const tested_set *set = *state;
    static reals bases, exponents, powers;
    for (int i = 0; i < COUNT; i++) {
        int root = 1 + i / 4 % 100;
        element_set(&bases, set->size, i, root * root);
        element_set(&exponents, set->size, i, i % 4 / 2.0);
    }
    run(set, "pow", true, &powers, &bases, &exponents);
    for (int i = 0; i < COUNT; i++)
        assert_true(element_get(&powers, set->size, i) == pow(1 + i / 4 % 100, i % 4));
}

/* ---- The functions that the portable set leaves to their ops */

static double modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static long double modulo_of_f64(long double a, long double b) {
    return modulo((double)a, (double)b);
}

static double a_multiple_of_a_tenth(const tested_set *set, int i, uint64_t *seed) {
    return (void)set, (void)i, round(30 * next_uniform(seed)) / 10;
}

/* The quotient is checked by what it leaves. */
static void remainders_are_exact(void **state) {
    const tested_set *set = *state;
    if (!set->kernels->find_map("mod")) skip();
    sampler *const samplers[] = {of_any_size, of_moderate_size, near_an_edge,
                                 a_multiple_of_a_tenth};
    const function_of_two mod = {"mod", modulo, modulo_of_f64, 0};
    static reals as, bs, quotients;
    for (size_t s = 0; s < LENGTH(samplers); s++) {
        sample(set, samplers[s], 1, &as), sample(set, samplers[s], 2, &bs);
        check_pairs(set, &mod, &as, &bs, false);
        run(set, "floor_div", false, &quotients, &as, &bs);
        for (int i = 0; i < COUNT; i++) {
            double a = element_get(&as, set->size, i), b = element_get(&bs, set->size, i);
            if (!(fabs(a / b) < 1e6 && fabs(b) > 1e-30 && fabs(b) < 1e30)) continue;
            assert_true(element_get(&quotients, set->size, i) == round((a - modulo(a, b)) / b));
        }
    }
}

static long double digamma(long double x) {
    long double sum = 0;
    for (int i = 0; i < 200; i++) sum -= 1 / (x + i);
    x += 200;
    return sum + logl(x) - 1 / (2 * x) -
           (1 - (1 - 10 / (21 * x * x)) / (10 * x * x)) / (12 * x * x);
}

static double up_to_twelve(const tested_set *set, int i, uint64_t *seed) {
    return (void)set, i % 8 ? 12 * next_uniform(seed) : i / 8 % 24 / 2.0;
}

static void lgamma_and_digamma_are_right(void **state) {
    const tested_set *set = *state;
    if (!set->kernels->find_map("lgamma")) skip();
    sampler *const samplers[] = {of_any_size, near_an_edge, up_to_twelve};
    static reals xs, orders, logs, slopes;
    for (size_t s = 0; s < LENGTH(samplers); s++) {
        sample(set, samplers[s], 1, &xs);
        run(set, "lgamma", false, &logs, &xs, NULL);
        run(set, "polygamma", false, &slopes, &xs, &orders);
        for (int i = 0; i < COUNT; i++) {
            double x = element_get(&xs, set->size, i), got = element_get(&slopes, set->size, i);
            if (x < least_normal(set)) continue;
            double ulps = ulps_between(set, element_get(&logs, set->size, i), lgammal(x), false);
            if (!(ulps <= 8)) fail_msg("%s: lgamma(%a) is out by %g ULP", set->name, x, ulps);
            long double slope = digamma(x);
            if (fabsl(got - slope) > 8 * set->epsilon * fmaxl(fabsl(slope), 1) ||
                isnan(got) != isnan(x))
                fail_msg("%s: digamma(%a) is %a", set->name, x, got);
        }
    }
}

/* Programs rely on these to the bit, as in sqrt(1 - cos(x)^2). */
static void landmarks_are_exact(void **state) {
    const tested_set *set = *state;
    const struct {
        const char *name;
        double x, y;
    } landmarks[] = {{"exp", 0, 1},   {"expm1", -50, -1},    {"log", 1, 0},
                     {"tanh", 50, 1}, {"sigmoid", 0, 0.5},   {"sigmoid", 50, 1},
                     {"cos", 0, 1},   {"cos", acos(-1), -1}, {"sin", acos(0), 1},
                     {"erf", 7, 1},   {"erf", INFINITY, 1}};
    static reals x;
    for (size_t i = 0; i < LENGTH(landmarks); i++) {
        element_set(&x, set->size, 0, landmarks[i].x);
        set->kernels->find_map(landmarks[i].name)(1, &x, &x, NULL, NULL);
        if (element_get(&x, set->size, 0) != landmarks[i].y)
            fail_msg("%s: %s(%g) is not %g", set->name, landmarks[i].name, landmarks[i].x,
                     landmarks[i].y);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_exponent_is_right),
        cmocka_unit_test(usual_numbers_are_right),
        cmocka_unit_test(the_range_of_exp_is_right),
        cmocka_unit_test(edges_are_right),
        cmocka_unit_test(zeros_of_sin_and_cos_are_right),
        cmocka_unit_test(atan2_is_right),
        cmocka_unit_test(pow_is_right),
        cmocka_unit_test(whole_powers_and_roots_are_exact),
        cmocka_unit_test(remainders_are_exact),
        cmocka_unit_test(lgamma_and_digamma_are_right),
        cmocka_unit_test(landmarks_are_exact),
    };
    return run_on_each_set(tests, LENGTH(tests));
}
