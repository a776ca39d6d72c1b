/* The model that `training_step` trains. It means nothing, but every part of it has a gradient. */
#include "support/model.h"

enum { WORDS = 10, UNITS = 4 };

static gy_var *weights(gy_trace *t, const char *name, int64_t rows) {
    return gy_parameter(t, name, GY_F32, GY_SHAPE(rows, UNITS),
                        GY_OPTIONS(gy_var_options, .initializer = GY_INIT_UNIFORM));
}

FN(is_large) { return gy_greater(gy_reduce_max(in, NULL), gy_scalar(t, 0.5)); }

FN(mix) { return gy_tanh(gy_matmul(in, gy_read(t, weights(t, "mix", UNITS)))); }

FN(settle) {
    return gy_while(t, is_large, mix, in, NULL,
                    GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 3)));
}

FN(add_noise) { return gy_mul(in, gy_random_uniform(t, GY_F32, gy_shape_of(in))); }

FN(cell) {
    gy_value carry = gy_at(in, 0), ids = gy_at(in, 1);
    gy_value h = gy_add(gy_at(carry, 0), gy_gather(gy_read(t, weights(t, "table", WORDS)), 0, ids));
    h = gy_cond(t, is_positive(gy_mod(total(ids), gy_int(t, 2))), settle, add_noise, h, NULL);
    gy_value log = gy_array_write(gy_at(carry, 1), gy_trip(t), total(gy_square(h)));
    return GY_TUPLE(t, GY_TUPLE(t, h, log), gy_logsumexp(h, GY_AXES(1)));
}

gy_value training_step(gy_trace *t, gy_value in, void *user) {
    (void)user;
    gy_var *vars[] = {weights(t, "table", WORDS), weights(t, "mix", UNITS)};
    gy_value ids = gy_at(in, 0), h = gy_zeros(t, GY_F32, GY_SHAPE(gy_dim(ids, 1), UNITS));
    gy_value log = gy_array(t, GY_F32, gy_dim(ids, 0),
                            GY_OPTIONS(gy_array_options, .element_shape = &GY_SCALAR));
    gy_value scanned = gy_scan(t, cell, GY_TUPLE(t, h, log), ids, NULL, NULL);
    gy_value loss =
        gy_add(total(gy_at(scanned, 1)), total(gy_array_stack(gy_at(gy_at(scanned, 0), 1))));
    gy_value gradients = gy_grad(loss, GY_TUPLE(t, gy_ref(t, vars[0]), gy_ref(t, vars[1])),
                                 GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON));
    for (int i = 0; i < LENGTH(vars); i++)
        gy_update(t, vars[i], gy_mul(gy_at(gradients, i), gy_scalar(t, -0.001)));
    return loss;
}

gy_tensor training_ids(int64_t length, int64_t batch, uint64_t seed) {
    gy_tensor digits = random_tensor(GY_U8, GY_SHAPE(length, batch), seed);
    gy_tensor ids = zero_tensor(GY_I64, digits.shape);
    for (int64_t i = 0; i < length * batch; i++) set_element(ids, i, element_at(digits, i));
    return ids;
}
