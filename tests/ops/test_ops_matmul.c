/* Matrix products, against three nested loops. */
#include "support/harness.h"

FN(product) { return gy_matmul(gy_at(in, 0), gy_at(in, 1)); }

typedef struct sizes {
    int64_t m, k, n;
    bool flip_a, flip_b;
} sizes;

FN(flipped_product) {
    const sizes *s = user;
    gy_value a = gy_at(in, 0), b = gy_at(in, 1);
    return gy_matmul(s->flip_a ? gy_transpose(a, NULL) : a, s->flip_b ? gy_transpose(b, NULL) : b);
}

static tensors operands(gy_dtype dtype, sizes s, gy_tensor out[2]) {
    out[0] = random_tensor(dtype, s.flip_a ? GY_SHAPE(s.k, s.m) : GY_SHAPE(s.m, s.k), 1);
    out[1] = random_tensor(dtype, s.flip_b ? GY_SHAPE(s.n, s.k) : GY_SHAPE(s.k, s.n), 2);
    return (tensors){out, 2};
}

static void check_product(gy_dtype dtype, sizes s, int threads) {
    gy_tensor x[2], c = zero_tensor(dtype, GY_SHAPE(s.m, s.n));
    tensors inputs = operands(dtype, s, x);
    for (int64_t i = 0; i < s.m; i++)
        for (int64_t j = 0; j < s.n; j++) {
            double sum = 0;
            for (int64_t k = 0; k < s.k; k++)
                sum += element_at(x[0], s.flip_a ? k * s.m + i : i * s.k + k) *
                       element_at(x[1], s.flip_b ? j * s.k + k : k * s.n + j);
            set_element(c, i * s.n + j, sum);
        }
    assert_gives(TRIAL(flipped_product, inputs, &s, .threads = threads), TENSORS(c));
}

TEST(empty_odd_and_transposed_operands_match) {
    const sizes cases[] = {{1, 1, 1}, {0, 3, 2},   {2, 0, 3},  {2, 3, 0},
                           {3, 4, 5}, {1, 33, 70}, {7, 17, 1}, {13, 29, 67}};
    for (gy_dtype dtype = GY_F32; dtype <= GY_U8; dtype++)
        for (int i = 0; i < 4 * LENGTH(cases); i++) {
            sizes s = cases[i / 4];
            check_product(dtype, (sizes){s.m, s.k, s.n, i & 1, i & 2}, 1);
        }
    check_product(GY_F32, (sizes){97, 64, 203}, 2);
}

TEST(transposed_operands_have_derivatives) {
    for (int i = 0; i < 4; i++) {
        sizes s = {2, 3, 4, i & 1, i & 2};
        gy_tensor x[2];
        assert_derivatives(TRIAL(flipped_product, operands(GY_F64, s, x), &s), 2);
    }
}

TEST(vectors_and_batches_follow_numpy) {
    gy_tensor v = REALS(1, 10), m = MATRIX(2, 2, 1, 2, 3, 4);
    gy_tensor batch = TENSOR(GY_F64, GY_SHAPE(2, 2, 2), 1, 0, 0, 1, 0, 2, 1, 0);
    gy_tensor rows = TENSOR(GY_F64, GY_SHAPE(3, 1, 1, 2), 1, 2, 3, 4, 5, 6);
    const gy_tensor cases[][3] = {
        {v, v, REAL(101)},
        {v, m, REALS(31, 42)},
        {m, v, REALS(21, 43)},
        {v, batch, MATRIX(2, 2, 1, 10, 10, 2)},
        {batch, v, MATRIX(2, 2, 1, 10, 20, 1)},
        {batch, m, TENSOR(GY_F64, batch.shape, 1, 2, 3, 4, 6, 8, 1, 2)},
        {m, batch, TENSOR(GY_F64, batch.shape, 1, 2, 3, 4, 2, 2, 4, 6)},
        {batch, batch, TENSOR(GY_F64, batch.shape, 1, 0, 0, 1, 2, 0, 0, 2)},
        {rows, batch, TENSOR(GY_F64, GY_SHAPE(3, 2, 1, 2), 1, 2, 2, 2, 3, 4, 4, 6, 5, 6, 6, 10)},
        {zero_tensor(GY_F64, GY_SHAPE(0, 3, 2)), m, zero_tensor(GY_F64, GY_SHAPE(0, 3, 2))},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        trial c = TRIAL(product, {cases[i], 2}, .broadcasts = true);
        assert_gives(c, TENSORS(cases[i][2]));
        assert_derivatives(c, 2);
    }
}

TEST(zero_times_infinity_is_not_skipped) {
    assert_gives(TRIAL(product, TENSORS(MATRIX(1, 2, 0, 1), MATRIX(2, 2, INFINITY, 1, 1, 1))),
                 TENSORS(MATRIX(1, 2, NAN, 1)));
}

FN(layers) {
    gy_value x = gy_at(in, 0), w = gy_at(in, 1), bias = gy_at(in, 2), xw = gy_matmul(x, w);
    gy_value h = gy_tanh(gy_add(xw, bias));
    gy_value reversed = gy_matmul(gy_reverse(h, 1), gy_reverse(w, 0));
    gy_value part = gy_matmul(gy_slice(h, 1, 1, 2), gy_slice(w, 0, 0, 2));
    return GY_TUPLE(t, xw, gy_add(h, gy_matmul(h, w)), gy_add(reversed, part));
}

TEST(products_with_addends_and_views_agree_with_eager) {
    tensors inputs = TENSORS(random_tensor(GY_F64, GY_SHAPE(2, 3), 1),
                             random_tensor(GY_F64, GY_SHAPE(3, 3), 2), REALS(0.1, 0.2, 0.3));
    assert_modes_agree(TRIAL(layers, inputs));
    assert_derivatives(TRIAL(layers, inputs), 2);
}

TEST(mismatches_name_the_shapes) {
    tensors inner =
        TENSORS(zero_tensor(GY_F32, GY_SHAPE(32, 10)), zero_tensor(GY_F32, GY_SHAPE(12, 4)));
    assert_fails(TRIAL(product, inner), GY_INVALID, "matmul", "10", "12");
    assert_fails(TRIAL(product, inner, .modes = EAGER | ANY_FIXED), GY_INVALID, "[32,10]",
                 "[12,4]");
    tensors batches =
        TENSORS(zero_tensor(GY_F32, GY_SHAPE(5, 2, 2)), zero_tensor(GY_F32, GY_SHAPE(7, 2, 2)));
    assert_fails(TRIAL(product, batches), GY_INVALID, "matmul", "5", "7");
    assert_fails(TRIAL(product, TENSORS(REAL(1), REALS(1))), GY_INVALID, "matmul");
    assert_fails(TRIAL(product, TENSORS(REALS(1), VECTOR(GY_F32, 1))), GY_INVALID, "f64", "f32");
    gy_tensor flags = VECTOR(GY_BOOL, 1);
    assert_gives(TRIAL(product, TENSORS(flags, REALS(2))), TENSORS(REAL(2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_odd_and_transposed_operands_match),
        cmocka_unit_test(transposed_operands_have_derivatives),
        cmocka_unit_test(vectors_and_batches_follow_numpy),
        cmocka_unit_test(zero_times_infinity_is_not_skipped),
        cmocka_unit_test(products_with_addends_and_views_agree_with_eager),
        cmocka_unit_test(mismatches_name_the_shapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
