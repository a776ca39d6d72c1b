/* Dense layers, embeddings, normalisation, dropout, attention and top-k. */
#include "support/layers.h"

FN(dense) {
    bind_weight(t, "net/hidden/kernel", gy_at(in, 1), GY_SHAPE(2, 3));
    bind_weight(t, "net/hidden/bias", gy_at(in, 2), GY_SHAPE(3));
    gy_scope_enter(t, "net");
    gy_value y = gy_dense(with_features(gy_at(in, 0), 2), "hidden", 3, NULL);
    gy_scope_leave(t);
    return y;
}

TEST(dense_takes_any_leading_axes) {
    gy_tensor w = MATRIX(2, 3, 1, 2, 3, 4, 5, 6), b = REALS(10, 20, 30);
    assert_gives(TRIAL(dense, TENSORS(REALS(1, -1), w, b)), TENSORS(REALS(7, 17, 27)));
    gy_tensor x = TENSOR(GY_F64, GY_SHAPE(2, 1, 2), 1, 0, 0, 2);
    assert_gives(TRIAL(dense, TENSORS(x, w, b)),
                 TENSORS(TENSOR(GY_F64, GY_SHAPE(2, 1, 3), 11, 22, 33, 18, 30, 42)));
    assert_gives(TRIAL(dense, TENSORS(zero_tensor(GY_F64, GY_SHAPE(0, 2)), w, b)),
                 TENSORS(zero_tensor(GY_F64, GY_SHAPE(0, 3))));
    assert_derivatives(TRIAL(dense, TENSORS(x, w, b)), 1);
}

FN(three_layers) {
    gy_value x = with_features(gy_at(in, 0), 2);
    const gy_var_options *twos = GY_OPTIONS(gy_var_options, .scale = 2);
    const gy_dense_options *bare = GY_OPTIONS(gy_dense_options, .kernel = twos, .no_bias = true);
    gy_dense(x, "usual", 100, NULL);
    return gy_dense(gy_dense(x, "shared", 2, bare), "shared", 2, bare);
}

TEST(a_name_makes_weights_once) {
    outcome o = assert_modes_agree(TRIAL(three_layers, TENSORS(VECTOR(GY_F32, 1, 2))));
    assert_tensor(o.outputs[0].tensor, VECTOR(GY_F32, 24, 24), 0);
    assert_int_equal(o.variable_count, 4); /* with the random counter */
    assert_tensor(variable_named(o, "usual/bias"), zero_tensor(GY_F32, GY_SHAPE(100)), 0);
    double largest = 0;
    for (int i = 0; i < 200; i++)
        largest = fmax(largest, fabs(element_at(variable_named(o, "usual/kernel"), i)));
    assert_true(largest <= sqrt(6.0 / 102) && largest > 0.9 * sqrt(6.0 / 102));
}

FN(embedding) {
    const gy_var_options *table = GY_OPTIONS(gy_var_options, .data = (double[]){1, 2, 3, 4, 5, 6});
    gy_value y = gy_embedding(gy_at(in, 0), "words", 3, 2,
                              GY_OPTIONS(gy_embedding_options, .dtype = GY_F64, .table = table));
    gy_value g = gy_get(gy_grad(gy_reduce_sum(y, NULL), gy_trainable(t), NULL), "words/table");
    return GY_TUPLE(t, y, gy_slices_indices(gy_slices_merge(g)), g);
}

TEST(an_embedding_has_a_sparse_gradient) {
    assert_gives(
        TRIAL(embedding, TENSORS(INDICES(2, 0, 2))),
        TENSORS(MATRIX(3, 2, 5, 6, 1, 2, 5, 6), INDICES(0, 2), MATRIX(3, 2, 1, 1, 0, 0, 2, 2)));
    assert_fails(TRIAL(embedding, TENSORS(INDICES(3))), GY_OUT_OF_RANGE, "words");
}

FN(layer_norm) {
    bind_weight(t, "norm/scale", gy_at(in, 1), GY_SHAPE(3));
    bind_weight(t, "norm/bias", gy_at(in, 2), GY_SHAPE(3));
    return gy_layer_norm(with_features(gy_at(in, 0), 3), "norm",
                         GY_OPTIONS(gy_layer_norm_options, .epsilon = 3));
}

TEST(layer_norm_matches_its_formula) {
    gy_tensor scale = REALS(1, 2, 3), bias = REALS(0, 1, 2);
    gy_tensor x = MATRIX(2, 3, 1e9 - 3, 1e9, 1e9 + 3, 7, 7, 7); /* variances 6 and 0 */
    assert_gives(TRIAL(layer_norm, TENSORS(x, scale, bias), .tolerance = 1e-6),
                 TENSORS(MATRIX(2, 3, -1, 1, 5, 0, 1, 2)));
    assert_derivatives(TRIAL(layer_norm, TENSORS(random_reals(GY_SHAPE(2, 3), 1), scale, bias)), 2);
}

FN(batch_norm) {
    gy_value mask = gy_length(in) > 1 ? gy_at(in, 1) : GY_NONE;
    gy_value y = gy_batch_norm(
        with_features(gy_at(in, 0), 2), "norm",
        GY_OPTIONS(gy_batch_norm_options, .epsilon = 3, .update_rate = 0.25, .mask = mask));
    if (gy_length(gy_trainable(t)) != 2) return gy_fail(t, "the statistics must be frozen");
    return y;
}

TEST(batch_norm_follows_the_mode_and_the_mask) {
    gy_tensor x = MATRIX(2, 2, 1, 8, 3, 8);
    outcome o = assert_modes_agree(TRIAL(batch_norm, TENSORS(x), .training = true));
    assert_tensor(o.outputs[0].tensor, MATRIX(2, 2, -0.5, 0, 0.5, 0), ROUNDING);
    assert_tensor(variable_named(o, "norm/mean"), REALS(0.5, 2), ROUNDING);
    assert_tensor(variable_named(o, "norm/variance"), REALS(1, 0.75), ROUNDING);

    o = assert_modes_agree(TRIAL(batch_norm, TENSORS(x)));
    assert_tensor(o.outputs[0].tensor, MATRIX(2, 2, 0.5, 4, 1.5, 4), ROUNDING);
    assert_tensor(variable_named(o, "norm/mean"), REALS(0, 0), 0);

    gy_shape shape = GY_SHAPE(2, 2, 2);
    gy_tensor padded = TENSOR(GY_F64, shape, 1, 8, NAN, NAN, 3, 8, NAN, NAN);
    trial masked = TRIAL(batch_norm, TENSORS(padded, TENSOR(GY_BOOL, GY_SHAPE(2, 2), 1, 0, 1, 0)),
                         .training = true);
    o = assert_modes_agree(masked);
    assert_tensor(o.outputs[0].tensor, TENSOR(GY_F64, shape, -0.5, 0, 0, 0, 0.5, 0, 0, 0),
                  ROUNDING);
    assert_tensor(variable_named(o, "norm/mean"), REALS(0.5, 2), ROUNDING);
    assert_derivatives(masked, 2);

    o = assert_modes_agree(
        TRIAL(batch_norm, TENSORS(padded, VECTOR(GY_BOOL, 0, 0)), .training = true));
    assert_tensor(variable_named(o, "norm/variance"), REALS(1, 1), 0);
}

FN(dropout) {
    gy_value ones = gy_add(gy_zeros_like(gy_at(in, 0)), gy_scalar(t, 1));
    return gy_dropout(ones, 0.75, GY_OPTIONS(gy_dropout_options, .shared = user));
}

TEST(dropout_keeps_the_mean) {
    enum { N = 4000 };
    tensors in = TENSORS(zero_tensor(GY_F64, GY_SHAPE(2, N)));
    const double *y =
        reals(assert_modes_agree(TRIAL(dropout, in, .training = true)).outputs->tensor);
    int kept = 0, both = 0;
    for (int i = 0; i < N; i++) {
        assert_true(y[i] == 0 || y[i] == 4);
        kept += y[i] > 0;
        both += y[i] > 0 && y[N + i] > 0;
    }
    assert_in_range(kept, 890, 1110); /* four deviations */
    assert_in_range(both, 188, 312);

    y = reals(
        assert_modes_agree(TRIAL(dropout, in, GY_AXES(-2), .training = true)).outputs->tensor);
    assert_memory_equal(y, y + N, N * sizeof *y);
    assert_memory_not_equal(y, y + 100, 100 * sizeof *y);
    assert_gives(TRIAL(dropout, TENSORS(REALS(0, 0, 0))), TENSORS(REALS(1, 1, 1)));
}

enum { ROWS = 2, QUERIES = 3, KEYS = 4, FEATURES = 4, VALUES = 6 };

FN(attention) {
    gy_attention_options o = *(gy_attention_options *)user;
    for (int64_t i = 3; i < gy_length(in); i++)
        *(gy_dtype_of(gy_at(in, i)) == GY_BOOL ? &o.mask : &o.lengths) = gy_at(in, i);
    return gy_attention(with_features(gy_at(in, 0), FEATURES),
                        with_features(gy_at(in, 1), FEATURES), with_features(gy_at(in, 2), VALUES),
                        &o);
}

static bool may_see(tensors in, bool causal, int b, int q, int k) {
    if (causal && k > q + KEYS - QUERIES) return false;
    return in.count == 3 ||
           (element_at(in.at[3], q * KEYS + k) != 0 && k < element_at(in.at[4], b));
}

static void check_attention(tensors in, int heads, bool causal) {
    gy_tensor output = zero_tensor(GY_F64, GY_SHAPE(ROWS, QUERIES, VALUES));
    gy_tensor weights = zero_tensor(GY_F64, GY_SHAPE(ROWS, heads, QUERIES, KEYS));
    int d = FEATURES / heads, e = VALUES / heads;
    for (int i = 0; i < ROWS * heads * QUERIES; i++) {
        int b = i / QUERIES / heads, h = i / QUERIES % heads, q = i % QUERIES;
        double *w = &reals(weights)[i * KEYS], total = 0;
        for (int k = 0; k < KEYS; k++) {
            double score = 0;
            for (int f = h * d; f < (h + 1) * d; f++)
                score += reals(in.at[0])[(b * QUERIES + q) * FEATURES + f] *
                         reals(in.at[1])[(b * KEYS + k) * FEATURES + f];
            total += w[k] = may_see(in, causal, b, q, k) ? exp(score / sqrt(d)) : 0;
        }
        for (int k = 0; k < KEYS; k++) {
            if (w[k] == 0) continue;
            w[k] /= total;
            for (int f = h * e; f < (h + 1) * e; f++)
                reals(output)[(b * QUERIES + q) * VALUES + f] +=
                    w[k] * reals(in.at[2])[(b * KEYS + k) * VALUES + f];
        }
    }
    trial c = TRIAL(
        attention, in,
        GY_OPTIONS(gy_attention_options, .heads = heads, .causal = causal, .with_weights = true));
    assert_gives(c, TENSORS(output, weights));
    assert_derivatives(c, 1);
}

TEST(attention_matches_plain_loops) {
    gy_tensor q = random_reals(GY_SHAPE(ROWS, QUERIES, FEATURES), 1);
    gy_tensor k = random_reals(GY_SHAPE(ROWS, KEYS, FEATURES), 2);
    gy_tensor v = random_reals(GY_SHAPE(ROWS, KEYS, VALUES), 3);
    check_attention(TENSORS(q, k, v), 1, false);
    check_attention(TENSORS(q, k, v), 2, true);

    /* The second query sees nothing, and the last key of the first row is padding. */
    gy_tensor mask = TENSOR(GY_BOOL, GY_SHAPE(QUERIES, KEYS), 1, 1, 1, 0, 0, 0, 0, 0, 1, 0, 1, 1);
    reals(q)[FEATURES] = reals(k)[3 * FEATURES] = reals(v)[3 * VALUES] = NAN;
    check_attention(TENSORS(q, k, v, mask, INDICES(3, 4)), 2, false);
    check_attention(TENSORS(q, k, v, mask, INDICES(0, 2)), 1, true);
}

FN(top_two) { return gy_top_k(gy_at(in, 0), 2); }

/* Equal scores over one-hot values, so that the output is the weights. */
FN(attend_evenly) {
    gy_value keys = gy_zeros(t, GY_F64, GY_SHAPE(KEYS, 1));
    return gy_attention(with_features(gy_at(in, 0), 1), keys, gy_identity(t, GY_F64, KEYS),
                        GY_OPTIONS(gy_attention_options, .dropout = 0.5));
}

TEST(attention_drops_weights_only_in_training) {
    enum { N = 100 };
    tensors in = TENSORS(zero_tensor(GY_F64, GY_SHAPE(N, 1)));
    for (int training = 0; training < 2; training++) {
        const double *y = reals(
            assert_modes_agree(TRIAL(attend_evenly, in, .training = training)).outputs->tensor);
        int kept = 0;
        for (int i = 0; i < N * KEYS; i++) {
            if (y[i] != 0) assert_close(y[i], (1.0 + training) / KEYS, 1e-12);
            kept += y[i] != 0;
        }
        assert_in_range(kept, training ? 160 : N * KEYS,
                        training ? 240 : N * KEYS); /* four deviations */
    }
}

TEST(top_k_prefers_the_earliest) {
    assert_gives(TRIAL(top_two, TENSORS(MATRIX(2, 4, 1, 5, 2, 5, 3, -1, 9, 0))),
                 TENSORS(MATRIX(2, 2, 5, 5, 9, 3), TENSOR(GY_I64, GY_SHAPE(2, 2), 1, 3, 2, 0)));
    assert_derivatives(TRIAL(top_two, TENSORS(REALS(1, 4, 2, 3))), 1);
}

FN(pool_over_time) {
    gy_value x = gy_at(in, 0), lengths = gy_at(in, 1);
    return GY_TUPLE(t, gy_sequence_mask(lengths, gy_dim(x, 1)), gy_sequence_max(x, lengths),
                    gy_sequence_mean(x, lengths));
}

TEST(pooling_over_time_skips_the_padding) {
    gy_tensor x = TENSOR(GY_F64, GY_SHAPE(3, 3, 1), -4, -2, NAN, NAN, NAN, NAN, 1, 5, 3);
    trial c = TRIAL(pool_over_time, TENSORS(x, VECTOR(GY_I32, 2, 0, 7)));
    assert_gives(c, TENSORS(TENSOR(GY_BOOL, GY_SHAPE(3, 3), 1, 1, 0, 0, 0, 0, 1, 1, 1),
                            MATRIX(3, 1, -2, 0, 5), MATRIX(3, 1, -3, 0, 3)));
    assert_derivatives(c, 1);
}

FN(open_features) { return gy_dense(gy_at(in, 0), "d", 1, NULL); }

TEST(bad_arguments_are_named) {
    assert_fails(TRIAL(open_features, TENSORS(REALS(1, 2)), .modes = OPEN), GY_INVALID, "dense",
                 "known while tracing");
    assert_refused(gy_dense(BLANK(t, 2), NULL, 3, NULL), "dense", "name");
    assert_refused(gy_dense(BLANK(t, 2), "d", 0, NULL), "dense", "units");
    assert_refused(gy_dense(gy_range(t, GY_I32, 0, 2), "d", 1, NULL), "dense", "floats", "i32");
    assert_refused(gy_dense(GY_TUPLE(t, BLANK(t, 2)), "d", 1, NULL), "dense", "a tuple");
    assert_refused(gy_dense(gy_dense(BLANK(t, 2), "d", 3, NULL), "d", 3, NULL), "d/kernel");
    assert_refused(gy_dense(BLANK(t, 2), "d", 1, &(gy_dense_options){0}), "dense", "size");
    assert_refused(gy_embedding(BLANK(t, 2), "e", 3, 3, NULL), "embedding", "integers");
    assert_refused(
        gy_layer_norm(BLANK(t, 2), "n", GY_OPTIONS(gy_layer_norm_options, .epsilon = -1)),
        "layer_norm", "epsilon");
    assert_refused(gy_batch_norm(BLANK(t, 2), "n", NULL), "batch_norm", "rank 2");
    assert_refused(gy_dropout(BLANK(t, 2), 1, NULL), "dropout", "[0, 1)");
    assert_refused(
        gy_dropout(BLANK(t, 2), 0.5, GY_OPTIONS(gy_dropout_options, .shared = GY_AXES(1))),
        "dropout", "no axis 1");
    assert_refused(gy_attention(BLANK(t, 1, 2), BLANK(t, 3, 2), BLANK(t, 4, 2), NULL), "attention",
                   "[4,2]");
    assert_refused(gy_attention(BLANK(t, 1, 2), BLANK(t, 3, 2), BLANK(t, 3, 3),
                                GY_OPTIONS(gy_attention_options, .heads = 2)),
                   "attention", "[3,3]", "2 heads");
    assert_refused(gy_top_k(BLANK(t, 2), 3), "top_k", "[2]");
    assert_refused(gy_sequence_max(BLANK(t, 2, 3), gy_range(t, GY_I64, 0, 3)), "sequence_max",
                   "[2]", "[3]");
    assert_int_equal(gy_kind_of(gy_dense(GY_NONE, "d", 1, NULL)), GY_KIND_POISON);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_takes_any_leading_axes),
        cmocka_unit_test(a_name_makes_weights_once),
        cmocka_unit_test(an_embedding_has_a_sparse_gradient),
        cmocka_unit_test(layer_norm_matches_its_formula),
        cmocka_unit_test(batch_norm_follows_the_mode_and_the_mask),
        cmocka_unit_test(dropout_keeps_the_mean),
        cmocka_unit_test(attention_matches_plain_loops),
        cmocka_unit_test(attention_drops_weights_only_in_training),
        cmocka_unit_test(top_k_prefers_the_earliest),
        cmocka_unit_test(pooling_over_time_skips_the_padding),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
