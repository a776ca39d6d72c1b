/* Elementwise ops, for every type that they take, against the C library on one element at a time.
 */
#include "support/harness.h"

enum {
    FLOATS = 1 << GY_F32 | 1 << GY_F64,
    NUMBERS = FLOATS | 1 << GY_I32 | 1 << GY_I64 | 1 << GY_U8,
    BOOLS = 1 << GY_BOOL,
    ALL_TYPES = NUMBERS | BOOLS,
};

enum { GIVES_BOOL = 1, POSITIVE = 2, DIVIDES = 4 };

static double negate(double x) { return -x; }
static double square(double x) { return x * x; }
static double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
static double relu(double x) { return x < 0 ? 0 : x; }
static double inverse_root(double x) { return 1 / sqrt(x); }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double softplus(double x) { return log1p(exp(x)); }
static double finite_number(double x) { return isfinite(x); }
static double is_zero(double x) { return x == 0; }

static double add(double a, double b) { return a + b; }
static double subtract(double a, double b) { return a - b; }
static double multiply(double a, double b) { return a * b; }
static double divide(double a, double b) { return a / b; }
static double quotient(double a, double b) { return floor(a / b); }
static double modulo(double a, double b) { return a - b * floor(a / b); }
static double larger(double a, double b) { return isnan(a) || a > b ? a : b; }
static double smaller(double a, double b) { return isnan(a) || a < b ? a : b; }
static double equal(double a, double b) { return a == b; }
static double unequal(double a, double b) { return a != b; }
static double less(double a, double b) { return a < b; }
static double at_most(double a, double b) { return a <= b; }
static double greater(double a, double b) { return a > b; }
static double at_least(double a, double b) { return a >= b; }

typedef struct op {
    const char *name;
    int types, traits;
    gy_value (*unary)(gy_value);
    double (*plain_unary)(double);
    gy_value (*binary)(gy_value, gy_value);
    double (*plain_binary)(double, double);
} op;

#define UNARY(name, plain, types, traits)                                                          \
    { #name, types, traits, gy_##name, plain, NULL, NULL }
#define BINARY(name, plain, types, traits)                                                         \
    { #name, types, traits, NULL, NULL, gy_##name, plain }

static op ops[] = {
    UNARY(neg, negate, NUMBERS, 0),
    UNARY(square, square, NUMBERS, 0),
    UNARY(sign, sign, NUMBERS, 0),
    UNARY(abs, fabs, NUMBERS, 0),
    UNARY(relu, relu, NUMBERS, 0),
    UNARY(floor, floor, FLOATS, 0),
    UNARY(ceil, ceil, FLOATS, 0),
    UNARY(round, nearbyint, FLOATS, 0),
    UNARY(sqrt, sqrt, FLOATS, POSITIVE),
    UNARY(rsqrt, inverse_root, FLOATS, POSITIVE),
    UNARY(exp, exp, FLOATS, 0),
    UNARY(expm1, expm1, FLOATS, 0),
    UNARY(log, log, FLOATS, POSITIVE),
    UNARY(log1p, log1p, FLOATS, POSITIVE),
    UNARY(sin, sin, FLOATS, 0),
    UNARY(cos, cos, FLOATS, 0),
    UNARY(tan, tan, FLOATS, 0),
    UNARY(tanh, tanh, FLOATS, 0),
    UNARY(sigmoid, sigmoid, FLOATS, 0),
    UNARY(softplus, softplus, FLOATS, 0),
    UNARY(erf, erf, FLOATS, 0),
    UNARY(is_finite, finite_number, FLOATS, GIVES_BOOL),
    UNARY(not, is_zero, BOOLS, GIVES_BOOL),
    BINARY(add, add, NUMBERS, 0),
    BINARY(sub, subtract, NUMBERS, 0),
    BINARY(mul, multiply, NUMBERS, 0),
    BINARY(div, divide, FLOATS, POSITIVE),
    BINARY(floor_div, quotient, NUMBERS, DIVIDES),
    BINARY(mod, modulo, NUMBERS, DIVIDES),
    BINARY(maximum, larger, ALL_TYPES, 0),
    BINARY(minimum, smaller, ALL_TYPES, 0),
    BINARY(pow, pow, FLOATS, POSITIVE),
    BINARY(atan2, atan2, FLOATS, 0),
    BINARY(equal, equal, ALL_TYPES, GIVES_BOOL),
    BINARY(not_equal, unequal, ALL_TYPES, GIVES_BOOL),
    BINARY(less, less, NUMBERS, GIVES_BOOL),
    BINARY(less_equal, at_most, NUMBERS, GIVES_BOOL),
    BINARY(greater, greater, NUMBERS, GIVES_BOOL),
    BINARY(greater_equal, at_least, NUMBERS, GIVES_BOOL),
    BINARY(and, multiply, BOOLS, GIVES_BOOL),
    BINARY(or, larger, BOOLS, GIVES_BOOL),
};

FN(apply) {
    const op *o = user;
    return o->unary ? o->unary(gy_at(in, 0)) : o->binary(gy_at(in, 0), gy_at(in, 1));
}

static op *find(const char *name) {
    op *o = ops;
    while (strcmp(o->name, name) != 0) o++;
    return o;
}

static gy_tensor operand(const op *o, gy_dtype dtype, gy_shape shape, uint64_t seed) {
    gy_tensor x = random_tensor(dtype, shape, seed);
    for (int64_t i = 0; i < gy_shape_count(shape); i++) {
        if (o->traits & POSITIVE) set_element(x, i, element_at(x, i) + 1.5);
        if (o->traits & DIVIDES && element_at(x, i) == 0) set_element(x, i, 3);
    }
    return x;
}

static double broadcast_element(gy_tensor x, gy_shape shape, int64_t i) {
    int64_t offset = 0, stride = 1;
    for (int64_t back = 1; back <= x.shape.rank; back++) {
        int64_t size = x.shape.dims[x.shape.rank - back], full = shape.dims[shape.rank - back];
        offset += i % full % size * stride;
        stride *= size;
        i /= full;
    }
    return element_at(x, offset);
}

static void check_values(op *o, gy_tensor a, gy_tensor b, gy_shape shape) {
    gy_tensor y = zero_tensor(o->traits & GIVES_BOOL ? GY_BOOL : a.dtype, shape);
    for (int64_t i = 0; i < gy_shape_count(shape); i++) {
        double x = broadcast_element(a, shape, i);
        set_element(y, i,
                    o->unary ? o->plain_unary(x)
                             : o->plain_binary(x, broadcast_element(b, shape, i)));
    }
    assert_gives(TRIAL(apply, TENSORS(a, b), o, .broadcasts = true, .label = o->name), TENSORS(y));
}

TEST(values_match_for_every_type_and_broadcast) {
    /* Left, right and result. Unary ops take those where left and result are alike. */
    const gy_shape shapes[][3] = {
        {GY_SHAPE(67), GY_SHAPE(67), GY_SHAPE(67)},
        {GY_SCALAR, GY_SCALAR, GY_SCALAR},
        {GY_SHAPE(0, 3), GY_SHAPE(3), GY_SHAPE(0, 3)},
        {GY_SCALAR, GY_SHAPE(3, 5), GY_SHAPE(3, 5)},
        {GY_SHAPE(2, 1, 3), GY_SHAPE(4, 1), GY_SHAPE(2, 4, 3)},
    };
    for (op *o = ops; o < ops + LENGTH(ops); o++)
        for (gy_dtype dtype = GY_F32; dtype <= GY_BOOL; dtype++)
            for (int s = 0; o->types >> dtype & 1 && s < (o->unary ? 3 : LENGTH(shapes)); s++)
                check_values(o, operand(o, dtype, shapes[s][0], 1),
                             operand(o, dtype, shapes[s][1], 2), shapes[s][2]);
}

TEST(zeros_infinities_and_nans_match) {
    for (op *o = ops; o < ops + LENGTH(ops); o++)
        for (gy_dtype dtype = GY_F32; dtype <= GY_F64; dtype++) {
            if (!(o->types & FLOATS) || o->traits & DIVIDES) continue;
            gy_tensor row = VECTOR(dtype, 0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2, 30, -30, 100,
                                   -100, INFINITY, -INFINITY, NAN);
            gy_tensor column = {dtype, GY_SHAPE(16, 1), row.data};
            check_values(o, row, column, o->unary ? row.shape : GY_SHAPE(16, 16));
        }
}

TEST(first_and_second_derivatives_match_differences) {
    for (op *o = ops; o < ops + LENGTH(ops); o++) {
        if (o->traits & GIVES_BOOL) continue;
        gy_tensor a = operand(o, GY_F64, GY_SHAPE(2, 1), 3), b = operand(o, GY_F64, GY_SHAPE(3), 4);
        assert_derivatives(TRIAL(apply, TENSORS(a, b), o, .broadcasts = true, .label = o->name), 2);
    }
}

TEST(f32_gradients_are_those_of_f64) {
    for (op *o = ops; o < ops + LENGTH(ops); o++) {
        if (o->traits & GIVES_BOOL) continue;
        gy_shape shape = GY_SHAPE(19);
        trial c = TRIAL(apply, TENSORS(operand(o, GY_F64, shape, 3), operand(o, GY_F64, shape, 4)),
                        o, .modes = EAGER, .label = o->name);
        const gy_field *exact = assert_modes_agree(gradient_of(c)).outputs;
        c.inputs = TENSORS(operand(o, GY_F32, shape, 3), operand(o, GY_F32, shape, 4));
        c.modes = EVERY_MODE;
        assert_gives(gradient_of(c), TENSORS(tensor_of(GY_F32, shape, exact[0].tensor.data, 19),
                                             tensor_of(GY_F32, shape, exact[1].tensor.data, 19)));
    }
}

FN(of_sum) {
    const op *o = user;
    return gy_grad(gy_reduce_sum(apply(t, in, user), NULL), o->unary ? gy_at(in, 0) : in, NULL);
}

TEST(gradients_at_kinks_and_far_out_are_as_stated) {
    gy_tensor x = REALS(-1, 0, 1), zeros = REALS(0, 0, 0), far = REALS(-800, 0, 800);
    assert_gives(TRIAL(of_sum, TENSORS(x), find("abs")), TENSORS(REALS(-1, 0, 1)));
    assert_gives(TRIAL(of_sum, TENSORS(x), find("relu")), TENSORS(REALS(0, 0, 1)));
    assert_gives(TRIAL(of_sum, TENSORS(x, zeros), find("maximum")),
                 TENSORS(REALS(0, 0.5, 1), REALS(1, 0.5, 0)));
    assert_gives(TRIAL(of_sum, TENSORS(x, zeros), find("minimum")),
                 TENSORS(REALS(1, 0.5, 0), REALS(0, 0.5, 1)));
    assert_gives(TRIAL(of_sum, TENSORS(far), find("softplus")), TENSORS(REALS(0, 0.5, 1)));
    assert_gives(TRIAL(of_sum, TENSORS(far), find("sigmoid")), TENSORS(REALS(0, 0.25, 0)));
    assert_gives(TRIAL(of_sum, TENSORS(far), find("tanh")), TENSORS(REALS(0, 1, 0)));
    assert_gives(TRIAL(of_sum, TENSORS(REALS(0, 0, -3), REALS(2, 1, 2)), find("pow")),
                 TENSORS(REALS(0, 1, -6), REALS(0, 0, 0)));
}

FN(integer_powers) {
    gy_value x = gy_at(in, 0);
    return GY_TUPLE(t, gy_pow(x, gy_scalar(t, 3)), gy_pow(x, gy_int(t, 2)),
                    gy_pow(x, gy_int(t, 0)));
}

TEST(powers_of_negative_numbers_have_derivatives) {
    assert_derivatives(TRIAL(integer_powers, TENSORS(REALS(-2, 0, 1.5))), 2);
}

FN(near_zero) {
    gy_value x = gy_at(in, 0);
    return GY_TUPLE(t, gy_div(gy_expm1(x), x), gy_div(gy_log1p(x), x), gy_div(gy_tanh(x), x),
                    gy_div(gy_softplus(gy_log(x)), x), gy_div(gy_sigmoid(gy_log(x)), x));
}

TEST(small_results_keep_their_relative_accuracy) {
    for (gy_dtype dtype = GY_F32; dtype <= GY_F64; dtype++) {
        gy_tensor one = VECTOR(dtype, 1, 1);
        assert_gives(TRIAL(near_zero, TENSORS(VECTOR(dtype, 1e-14, 1e-25))),
                     TENSORS(one, one, one, one, one));
    }
    assert_gives(TRIAL(apply, TENSORS(REALS(1000, -1000)), find("softplus")),
                 TENSORS(REALS(1000, 0)));
}

FN(overflowing) {
    gy_value low = gy_at(in, 0), high = gy_at(in, 1), minus_one = gy_int(t, -1);
    return GY_TUPLE(t, gy_sub(high, minus_one), gy_add(low, minus_one), gy_neg(low), gy_abs(low),
                    gy_floor_div(low, minus_one), gy_mod(low, minus_one), gy_square(high));
}

TEST(integers_wrap) {
    for (gy_dtype dtype = GY_I32; dtype <= GY_I64; dtype++) {
        double limit = dtype == GY_I32 ? 0x1p31 : 0x1p63;
        gy_tensor low = SCALAR(dtype, -limit), high = SCALAR(dtype, limit - 1);
        assert_gives(TRIAL(overflowing, TENSORS(low, high)),
                     TENSORS(low, high, low, low, low, SCALAR(dtype, 0), SCALAR(dtype, 1)));
    }
}

TEST(large_integers_stay_exact) {
    gy_tensor even = INDEX(0x1p60), odd = {GY_I64, GY_SCALAR, &(int64_t){(INT64_C(1) << 60) + 1}};
    assert_gives(TRIAL(apply, TENSORS(odd, even), find("sub")), TENSORS(INDEX(1)));
    assert_gives(TRIAL(apply, TENSORS(even, odd), find("maximum")), TENSORS(odd));
    assert_gives(TRIAL(apply, TENSORS(even, odd), find("less")), TENSORS(SCALAR(GY_BOOL, 1)));
    assert_gives(TRIAL(apply, TENSORS(odd, INDEX(2)), find("mod")), TENSORS(INDEX(1)));
}

TEST(an_integer_divisor_of_zero_is_an_error) {
    for (gy_dtype dtype = GY_I32; dtype <= GY_U8; dtype++) {
        tensors inputs = TENSORS(VECTOR(dtype, 4, 4), VECTOR(dtype, 2, 0));
        assert_fails(TRIAL(apply, inputs, find("floor_div")), GY_INVALID, "floor_div", "zero");
        assert_fails(TRIAL(apply, inputs, find("mod")), GY_INVALID, "mod", "zero");
    }
}

TEST(integers_have_quotients_and_powers) {
    for (gy_dtype d = GY_I32; d <= GY_U8; d++) {
        tensors inputs = TENSORS(VECTOR(d, 3, 0, 1, 2), VECTOR(d, 4, 0, 0, 1));
        assert_gives(TRIAL(apply, inputs, find("div")),
                     TENSORS(VECTOR(d == GY_U8 ? GY_F32 : GY_F64, 0.75, NAN, INFINITY, 2)));
        assert_gives(TRIAL(apply, inputs, find("pow")), TENSORS(VECTOR(d, 81, 1, 1, 2)));
    }
    tensors signs = TENSORS(VECTOR(GY_I32, -2, -1, 2, 2), VECTOR(GY_I32, 3, INT32_MAX, 31, 32));
    assert_gives(TRIAL(apply, signs, find("pow")), TENSORS(VECTOR(GY_I32, -8, -1, INT32_MIN, 0)));
    assert_fails(TRIAL(apply, TENSORS(INDEX(2), INDEX(-1)), find("pow")), GY_INVALID, "negative");
    assert_gives(TRIAL(apply, TENSORS(REALS(1, INFINITY), REAL(0.1)), find("floor_div")),
                 TENSORS(REALS(9, NAN)));
}

TEST(a_wrong_type_is_named) {
    for (op *o = ops; o < ops + LENGTH(ops); o++) {
        gy_dtype wrong =
            o->types == NUMBERS || o == find("div") || o == find("pow") ? GY_BOOL : GY_I32;
        gy_tensor x = VECTOR(wrong, 1, 1), f32 = VECTOR(GY_F32, 1, 1);
        bool takes_all = o->types == ALL_TYPES || o == find("mul");
        if (!takes_all && !(o->traits & GIVES_BOOL && o->types & FLOATS))
            assert_fails(TRIAL(apply, TENSORS(x, x), o, EAGER | FIXED, .label = o->name),
                         GY_INVALID, o->name, gy_dtype_name(wrong));
        if (o->binary && o->types & FLOATS)
            assert_fails(TRIAL(apply, TENSORS(f32, REALS(1, 1)), o, EAGER | FIXED), GY_INVALID,
                         o->name, "f32", "f64");
    }
}

FN(silu) { return gy_silu(gy_at(in, 0)); }

/* Under UBSan, this also shows that its limits of 1000 are not converted to the refused type. */
TEST(a_gate_refuses_bytes) {
    assert_fails(TRIAL(silu, TENSORS(VECTOR(GY_U8, 1))), GY_INVALID, "silu", "u8");
}

TEST(sizes_that_meet_must_be_equal) {
    tensors unequal_sizes = TENSORS(REALS(1, 2), REALS(1, 2, 3));
    assert_fails(TRIAL(apply, unequal_sizes, find("add")), GY_INVALID, "add", "2", "3");
    assert_fails(TRIAL(apply, TENSORS(REALS(1), REALS(1, 2, 3)), find("mul"), ANY_OPEN), GY_INVALID,
                 "mul", "1", "3");
}

FN(clip) { return gy_clip(gy_at(in, 0), gy_at(in, 1), gy_at(in, 2)); }

FN(clip_gradient) { return gy_grad(gy_reduce_sum(clip(t, in, user), NULL), in, NULL); }

TEST(clip_passes_the_gradient_on_the_closed_range) {
    for (gy_dtype d = GY_F32; d <= GY_U8; d++)
        assert_gives(TRIAL(clip, TENSORS(VECTOR(d, 0, 1, 2, 3, 4), SCALAR(d, 1), SCALAR(d, 3))),
                     TENSORS(VECTOR(d, 1, 1, 2, 3, 3)));
    assert_gives(
        TRIAL(clip, TENSORS(REALS(NAN, 2, 2, 2), REALS(1, NAN, 1, 3), REALS(3, 3, NAN, 1))),
        TENSORS(REALS(NAN, NAN, NAN, 1)));
    assert_gives(TRIAL(clip_gradient, TENSORS(REALS(0, 1, 2, 3, 4, 5), REAL(1), REAL(3))),
                 TENSORS(REALS(0, 1, 1, 1, 0, 0), REAL(1), REAL(2)));
    assert_derivatives(TRIAL(clip, TENSORS(REALS(0, 2, 4), REALS(1, 1, 1), REAL(3))), 2);
}

FN(where) { return gy_where(gy_at(in, 0), gy_at(in, 1), gy_at(in, 2)); }

FN(root_of_where) { return gy_sqrt(where(t, in, user)); }

TEST(where_selects_and_passes_exact_zeros) {
    gy_tensor rows = TENSOR(GY_BOOL, GY_SHAPE(2, 1), 1, 0), no = SCALAR(GY_BOOL, 0);
    for (gy_dtype d = GY_F32; d <= GY_BOOL; d++)
        assert_gives(
            TRIAL(where, TENSORS(rows, VECTOR(d, 0, 5, 0), SCALAR(d, 7)), .broadcasts = true),
            TENSORS(TENSOR(d, GY_SHAPE(2, 3), 0, 5, 0, 7, 7, 7)));
    assert_derivatives(TRIAL(where, TENSORS(rows, REALS(1, 2, 3), REAL(4)), .broadcasts = true), 2);
    assert_gives(gradient_of(TRIAL(root_of_where, TENSORS(no, REAL(NAN), REAL(0)))),
                 TENSORS(REAL(0), REAL(INFINITY)));
    assert_fails(TRIAL(where, TENSORS(REAL(1), REAL(2), REAL(3))), GY_INVALID, "where", "bool");
}

FN(cast) { return gy_cast(gy_at(in, 0), *(gy_dtype *)user); }

TEST(casts_truncate_and_saturate) {
    for (gy_dtype from = GY_F32; from <= GY_BOOL; from++)
        for (gy_dtype to = GY_F32; to <= GY_BOOL; to++)
            assert_gives(TRIAL(cast, TENSORS(VECTOR(from, 0, 1, 200)), &to),
                         TENSORS(VECTOR(to, 0, 1, from == GY_BOOL ? 1 : 200)));
    for (gy_dtype from = GY_F32; from <= GY_F64; from++) {
        tensors x = TENSORS(VECTOR(from, 1.9, -1.9, 0.5, 1e30, -INFINITY, NAN));
        assert_gives(TRIAL(cast, x, &(gy_dtype){GY_I32}),
                     TENSORS(VECTOR(GY_I32, 1, -1, 0, INT32_MAX, INT32_MIN, 0)));
        assert_gives(TRIAL(cast, x, &(gy_dtype){GY_I64}),
                     TENSORS(INDICES(1, -1, 0, 0x1p63, -0x1p63, 0)));
        assert_gives(TRIAL(cast, x, &(gy_dtype){GY_U8}),
                     TENSORS(VECTOR(GY_U8, 1, 0, 0, 255, 0, 0)));
    }
    assert_gives(TRIAL(cast, TENSORS(REALS(0.5, -0.0, -3)), &(gy_dtype){GY_BOOL}),
                 TENSORS(VECTOR(GY_BOOL, 1, 0, 1)));
    assert_gives(TRIAL(cast, TENSORS(INDICES(0x1p32 + 5, -1)), &(gy_dtype){GY_I32}),
                 TENSORS(VECTOR(GY_I32, 5, -1)));
    assert_gives(gradient_of(TRIAL(cast, TENSORS(REAL(2)), &(gy_dtype){GY_F32})), TENSORS(REAL(1)));
    assert_fails(TRIAL(cast, TENSORS(REAL(2)), &(gy_dtype){42}), GY_INVALID, "cast");
}

FN(long_chain) {
    gy_value x = gy_at(in, 0), gate = gy_sigmoid(gy_add(x, gy_at(in, 1)));
    gy_value y = gy_where(gy_less(x, gy_at(in, 2)), gy_mul(gate, gy_tanh(x)), gy_neg(gate));
    return GY_TUPLE(t, gate, y, gy_reduce_max(y, GY_AXES(1)), gy_transpose(gy_exp(y), NULL));
}

TEST(a_chain_over_many_tiles_and_threads_agrees_with_eager) {
    tensors inputs = TENSORS(random_tensor(GY_F32, GY_SHAPE(131, 517), 1),
                             random_tensor(GY_F32, GY_SHAPE(517), 2),
                             random_tensor(GY_F32, GY_SHAPE(131, 1), 3));
    assert_modes_agree(TRIAL(long_chain, inputs, .broadcasts = true, .threads = 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_match_for_every_type_and_broadcast),
        cmocka_unit_test(zeros_infinities_and_nans_match),
        cmocka_unit_test(first_and_second_derivatives_match_differences),
        cmocka_unit_test(f32_gradients_are_those_of_f64),
        cmocka_unit_test(gradients_at_kinks_and_far_out_are_as_stated),
        cmocka_unit_test(powers_of_negative_numbers_have_derivatives),
        cmocka_unit_test(small_results_keep_their_relative_accuracy),
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(large_integers_stay_exact),
        cmocka_unit_test(an_integer_divisor_of_zero_is_an_error),
        cmocka_unit_test(integers_have_quotients_and_powers),
        cmocka_unit_test(a_wrong_type_is_named),
        cmocka_unit_test(sizes_that_meet_must_be_equal),
        cmocka_unit_test(clip_passes_the_gradient_on_the_closed_range),
        cmocka_unit_test(where_selects_and_passes_exact_zeros),
        cmocka_unit_test(casts_truncate_and_saturate),
        cmocka_unit_test(a_chain_over_many_tiles_and_threads_agrees_with_eager),
        cmocka_unit_test(a_gate_refuses_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
