/* A type that Gyre holds in a wider one keeps its own values: each result is rounded or wrapped. */
#include "import/element_types.h"

#include <math.h>
#include <string.h>

#include "gyre/gyre.h"

static const element_type types[] = {
    {"undefined"},
    {"float", 4, GY_F32},
    {"uint8", 1, GY_U8},
    {"int8", 1, GY_I32, INT8_MIN, INT8_MAX},
    {"uint16", 2, GY_I32, 0, UINT16_MAX},
    {"int16", 2, GY_I32, INT16_MIN, INT16_MAX},
    {"int32", 4, GY_I32},
    {"int64", 8, GY_I64},
    {"string"},
    {"bool", 1, GY_BOOL},
    {"float16", 2, GY_F32},
    {"double", 8, GY_F64},
    {"uint32", 4, GY_I64, 0, UINT32_MAX},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", 2, GY_F32},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

const element_type *element_type_of(int64_t type) {
    static const element_type unknown = {"unknown"};
    return type >= 0 && type < (int64_t)(sizeof types / sizeof *types) ? &types[type] : &unknown;
}

onnx_type type_like(gy_dtype dtype) {
    static const onnx_type same[] = {
        [GY_F32] = ONNX_FLOAT, [GY_F64] = ONNX_DOUBLE, [GY_I32] = ONNX_INT32,
        [GY_I64] = ONNX_INT64, [GY_U8] = ONNX_UINT8,   [GY_BOOL] = ONNX_BOOL};
    return same[dtype];
}

/* Rounds away the last `dropped` bits, by Veltkamp's splitting. The product is exact, so it makes
   no difference if the compiler fuses it with the sum. */
static gy_value shortened(gy_value x, int dropped) {
    gy_value lifted = gy_add(gy_mul(x, gy_scalar(gy_trace_of(x), ldexp(1, dropped))), x);
    return gy_sub(lifted, gy_sub(lifted, x));
}

static gy_value rounded_to_half(gy_value x, onnx_type type) {
    gy_trace *t = gy_trace_of(x);
    int digits = gy_dtype_of(x) == GY_F64 ? 53 : 24;
    gy_value size = gy_abs(x), y;
    if (type == ONNX_FLOAT16) {
        gy_value least = gy_scalar(t, 0x1p-24);
        y = gy_where(gy_less(size, gy_scalar(t, 0x1p-14)),
                     gy_mul(gy_round(gy_div(x, least)), least), shortened(x, digits - 11));
    } else { /* large numbers are scaled down, or the splitting would overflow */
        gy_value unit =
            gy_where(gy_less(size, gy_scalar(t, 1)), gy_scalar(t, 1), gy_scalar(t, 0x1p20));
        y = gy_mul(shortened(gy_div(x, unit), digits - 8), unit);
    }
    gy_value overflow = gy_scalar(t, type == ONNX_FLOAT16 ? 0x1.ffep15 : 0x1.ffp127);
    y = gy_where(gy_less(size, overflow), y, gy_mul(x, gy_scalar(t, INFINITY)));
    return gy_straight_through(y, x);
}

gy_value convert(gy_value x, onnx_type type) {
    const element_type *e = element_type_of(type);
    if (type == ONNX_FLOAT16 || type == ONNX_BFLOAT16)
        x = rounded_to_half(gy_cast(x, gy_dtype_of(x) == GY_F64 ? GY_F64 : GY_F32), type);
    if (e->highest) {
        gy_trace *t = gy_trace_of(x);
        gy_value lowest = gy_int(t, e->lowest), count = gy_int(t, e->highest - e->lowest + 1);
        x = gy_add(gy_mod(gy_sub(gy_cast(x, GY_I64), lowest), count), lowest);
    }
    return gy_cast(x, e->dtype);
}

float float_from_half(uint16_t bits, onnx_type type) {
    float x;
    if (type == ONNX_BFLOAT16)
        return *(float *)memcpy(&x, &(uint32_t){(uint32_t)bits << 16}, sizeof x);
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31)
        x = fraction ? NAN : INFINITY;
    else
        x = exponent ? ldexpf((float)(1024 + fraction), exponent - 25)
                     : ldexpf((float)fraction, -24);
    return bits >> 15 ? -x : x;
}

uint16_t half_from_float(float x, onnx_type type) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if (isnan(x)) return 0x7fff;
    if (type == ONNX_BFLOAT16) return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    int sign = (int)(bits >> 16 & 0x8000);
    if (fabsf(x) >= 0x1.ffep15F) return (uint16_t)(sign | 0x7c00);
    /* The leading 1 of the significand, and any carry from rounding, add to the exponent's bits. */
    int exponent = fabsf(x) < 0x1p-14F ? -14 : ilogbf(x);
    return (uint16_t)(sign |
                      (((exponent + 14) << 10) + (int)rintf(ldexpf(fabsf(x), 10 - exponent))));
}
