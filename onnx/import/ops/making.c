/* Ops that make tensors: constants, ranges, windows and random draws. */
#include <math.h>

#include "import/node.h"

static gy_value constant(node *n) {
    const attribute *a = n->step->proto->n_attribute == 1
                             ? find_attribute(n, text_of(n->step->attributes->proto->name))
                             : NULL;
    if (!a) return fail_node(n, "it needs exactly one value");
    const Onnx__AttributeProto *p = a->proto;
    static const int64_t nothing; /* an empty list is NULL, which would mean unknown */
    value *y = output_value(n, 0);
    if (a->tensor)
        *y = stored_value(n, a->tensor);
    else if (p->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT)
        *y = known_value(ONNX_FLOAT, GY_SCALAR, &p->f);
    else if (p->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT)
        *y = known_value(ONNX_INT64, GY_SCALAR, &p->i);
    else if (p->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS)
        *y = known_value(ONNX_FLOAT, GY_SHAPE((int64_t)p->n_floats),
                         p->n_floats ? (void *)p->floats : &nothing);
    else if (p->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS)
        *y = known_value(ONNX_INT64, GY_SHAPE((int64_t)p->n_ints), p->n_ints ? p->ints : &nothing);
    else
        fail_node(n, "its value must be a tensor or numbers");
    return GY_NONE;
}

static gy_value constant_of_shape(node *n) {
    gy_shape shape = shape_from_list(n, list_of(n, "shape", 0));
    const attribute *a = find_attribute(n, "value");
    if (!a) return gy_zeros(n->t, GY_F32, shape);
    if (!a->tensor) return fail_node(n, "its value must be a tensor");
    value fill = stored_value(n, a->tensor);
    n->type = fill.type;
    if (gy_shape_count(fill.shape) == 1) fill.shape = GY_SCALAR;
    return gy_broadcast(scalar_of(n, &fill), shape);
}

static bool is_number(const value *v, double number) {
    return v->data && gy_shape_count(v->shape) == 1 && number_in(v, 0) == number;
}

/* The plain case keeps the very size that it is given. `stash_type` asks for f32 or more, as here.
 */
static gy_value range(node *n) {
    gy_dtype dtype = operand_dtype(n, 0);
    gy_value start = scalar_operand(n, 0), limit = scalar_operand(n, 1),
             delta = scalar_operand(n, 2);
    const value *end = operand_value(n, 1);
    if (is_number(operand_value(n, 0), 0) && is_number(operand_value(n, 2), 1) && end->entries &&
        end->entries->size)
        return gy_range(n->t, dtype, 0, end->entries->size);
    gy_value count;
    if (holds_floats(dtype)) {
        gy_value span = gy_sub(gy_cast(limit, GY_F64), gy_cast(start, GY_F64));
        count = gy_cast(gy_ceil(gy_div(span, gy_cast(delta, GY_F64))), GY_I64);
    } else {
        count = gy_neg(gy_floor_div(gy_sub(gy_cast(start, GY_I64), gy_cast(limit, GY_I64)),
                                    gy_cast(delta, GY_I64)));
    }
    return gy_add(gy_mul(gy_range(n->t, dtype, 0, size_from(at_least(count, 0))), delta), start);
}

static gy_value eye_like(node *n) {
    check_rank(n, 0, 2, 2);
    n->type = type_attribute(n, "dtype", operand_value(n, 0)->type);
    gy_shape shape = operand_shape(n, 0);
    gy_value diagonals =
        gy_sub(positions_before(n->t, shape.dims[1], 0), positions_before(n->t, shape.dims[0], 1));
    return gy_equal(diagonals, gy_int(n->t, int_attribute(n, "k", 0)));
}

/* a0 - a1 cos(x) + a2 cos(2 x), as x goes once around. */
static gy_value cosine_window(node *n, double a0, double a1, double a2) {
    n->type = type_attribute(n, "output_datatype", ONNX_FLOAT);
    gy_value size = scalar_operand(n, 0),
             period = plus(size, int_attribute(n, "periodic", 1) ? 0 : -1);
    gy_value x = gy_div(times(gy_range(n->t, GY_F64, 0, size_from(size)), 2 * acos(-1)),
                        gy_cast(period, GY_F64));
    return gy_add(gy_sub(gy_scalar(n->t, a0), times(gy_cos(x), a1)),
                  times(gy_cos(times(x, 2)), a2));
}

static gy_value hann_window(node *n) { return cosine_window(n, 0.5, 0.5, 0); }
static gy_value blackman_window(node *n) { return cosine_window(n, 0.42, 0.5, 0.08); }

static gy_value hamming_window(node *n) {
    double alpha = n->step->version < 29 ? 25.0 / 46 : 0.54;
    return cosine_window(n, float_attribute(n, "alpha", alpha),
                         float_attribute(n, "beta", 1 - alpha), 0);
}

/* The centres of `count` pixels that span -1 to 1, or else pixels whose outer centres lie there. */
static gy_value pixel_centres(const node *n, int64_t count) {
    bool aligns = int_attribute(n, "align_corners", 0);
    gy_value length = gy_cast(gy_dim_value(n->t, count), operand_dtype(n, 0));
    gy_value doubled = plus(times(gy_range(n->t, operand_dtype(n, 0), 0, count), 2), !aligns);
    return plus(gy_div(doubled, aligns ? at_least(plus(length, -1), 1) : length), -1);
}

/* Each point (x, y, 1) or (x, y, z, 1) is multiplied by its image's matrix, one term at a time. */
static gy_value affine_grid(node *n) {
    gy_shape size = shape_from_list(n, list_of(n, "size", 1));
    int64_t rank = size.rank - 2;
    if (rank != 2 && rank != 3) return fail_node(n, "its size must have 4 or 5 entries");
    gy_value matrices = gy_ensure_shape(operand(n, 0), GY_SHAPE(size.dims[0], rank, rank + 1));
    for (int64_t i = 0; i < rank; i++) matrices = gy_expand_dims(matrices, 1);
    gy_value grid = gy_gather(matrices, -1, gy_int(n->t, rank));
    for (int64_t i = 0; i < rank; i++) {
        gy_value centres = pixel_centres(n, size.dims[size.rank - 1 - i]);
        for (int64_t j = 0; j <= i; j++) centres = gy_expand_dims(centres, -1);
        grid = gy_add(grid, gy_mul(centres, gy_gather(matrices, -1, gy_int(n->t, i))));
    }
    return grid;
}

/* The ops whose names end in Like take their shape and their usual type from an operand. */
static gy_value draw(node *n, gy_value (*from)(gy_trace *t, gy_dtype dtype, gy_shape shape)) {
    bool is_like = has_operand(n, 0);
    n->type = type_attribute(n, "dtype", is_like ? operand_value(n, 0)->type : ONNX_FLOAT);
    gy_shape shape =
        is_like ? operand_shape(n, 0) : shape_from_list(n, list_of(n, "shape", NO_OPERAND));
    return from(n->t, n->type == ONNX_DOUBLE ? GY_F64 : GY_F32, shape);
}

static gy_value random_normal(node *n) {
    gy_value scaled = times(draw(n, gy_random_normal), float_attribute(n, "scale", 1));
    return gy_add(scaled, gy_scalar(n->t, float_attribute(n, "mean", 0)));
}

static gy_value random_uniform(node *n) {
    double low = float_attribute(n, "low", 0), high = float_attribute(n, "high", 1);
    return gy_add(times(draw(n, gy_random_uniform), high - low), gy_scalar(n->t, low));
}

static gy_value bernoulli(node *n) {
    gy_value uniform = draw(n, gy_random_uniform);
    return gy_less(uniform, gy_cast(operand(n, 0), gy_dtype_of(uniform)));
}

/* No op here takes a `seed`, since Gyre has one random stream, which the context seeds. */
const op making_ops[] = {
    {"Constant", constant, 0, 0, "value value_float value_floats value_int value_ints", RAW},
    {"ConstantOfShape", constant_of_shape, 1, 1, "value", OWN_TYPE},
    {"Range", range, 3, 3, "stash_type"},
    {"EyeLike", eye_like, 1, 1, "dtype k", OWN_TYPE},
    {"HannWindow", hann_window, 1, 1, "output_datatype periodic", OWN_TYPE},
    {"HammingWindow", hamming_window, 1, 1, "output_datatype periodic alpha beta", OWN_TYPE},
    {"BlackmanWindow", blackman_window, 1, 1, "output_datatype periodic", OWN_TYPE},
    {"AffineGrid", affine_grid, 2, 2, "align_corners"},
    {"RandomNormal", random_normal, 0, 0, "dtype mean scale shape", DRAWS | OWN_TYPE},
    {"RandomNormalLike", random_normal, 1, 1, "dtype mean scale", DRAWS | OWN_TYPE},
    {"RandomUniform", random_uniform, 0, 0, "dtype low high shape", DRAWS | OWN_TYPE},
    {"RandomUniformLike", random_uniform, 1, 1, "dtype low high", DRAWS | OWN_TYPE},
    {"Bernoulli", bernoulli, 1, 1, "dtype", DRAWS | OWN_TYPE},
    {0},
};
