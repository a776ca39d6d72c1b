/* Conversions between element types: one row for each type of result. */
#include "ops/kernel.h"

#if EXPORTABLE
/* C leaves the conversion of a float that does not fit undefined. */
static int64_t saturate_to(double x, int64_t low, int64_t high) {
    if (isnan(x)) return 0;
    return x <= (double)low ? low : x >= (double)high ? high : (int64_t)x;
}
#endif

#define TO_FLOATS(T) MAP(to_f32, T, f32, a) MAP(to_f64, T, f64, a) MAP(to_bool, T, u8, a != 0)
EACH_TYPE(TO_FLOATS)

#define TO_INTEGER(To, low, high)                                                                  \
    MAP(to_##To, f32, To, saturate_to(a, low, high))                                               \
    MAP(to_##To, f64, To, saturate_to(a, low, high))                                               \
    MAP(to_##To, i32, To, a) MAP(to_##To, i64, To, a) MAP(to_##To, u8, To, a)
TO_INTEGER(i32, INT32_MIN, INT32_MAX)
TO_INTEGER(i64, INT64_MIN, INT64_MAX)
TO_INTEGER(u8, 0, UINT8_MAX)

static ir_value *cast_vjp(vjp *v, int operand) {
    return ir_cast(v->g, v->dy, v->node->operands[operand]->type.dtype);
}

const op_def op_casts[DTYPE_COUNT] = {
    [GY_F32] = {"cast", MAPS(ALL_TYPES, to_f32, CHEAP), .linear = FIRST, .vjp = cast_vjp},
    [GY_F64] = {"cast", MAPS(ALL_TYPES, to_f64, CHEAP), .linear = FIRST, .vjp = cast_vjp},
    [GY_I32] = {"cast", MAPS(ALL_TYPES, to_i32, CHEAP)},
    [GY_I64] = {"cast", MAPS(ALL_TYPES, to_i64, CHEAP)},
    [GY_U8] = {"cast", MAPS(ALL_TYPES, to_u8, CHEAP)},
    [GY_BOOL] = {"cast", MAPS(ALL_TYPES, to_bool, CHEAP)},
};

ir_value *ir_cast(ir_graph *g, ir_value *x, gy_dtype dtype) {
    if (x->type.dtype == dtype) return x;
    ir_type type = x->type;
    type.dtype = dtype;
    return IR_EMIT(g, &op_casts[dtype], NULL, &type, x);
}
