/* ONNX's element types, and the types of Gyre that hold them. */
#ifndef GYRE_ONNX_IMPORT_ELEMENT_TYPES_H
#define GYRE_ONNX_IMPORT_ELEMENT_TYPES_H

#include "gyre/trace.h"
#include "wire.h"

typedef struct element_type {
    const char *name;
    int bytes; /* in a file; 0 if Gyre lacks the type */
    gy_dtype dtype;
    int64_t lowest, highest; /* of an integer type that is held in a wider one */
} element_type;

/* It takes any number. */
const element_type *element_type_of(int64_t type);

/* The type that is the same as this one. */
onnx_type type_like(gy_dtype dtype);

static inline bool holds_floats(gy_dtype dtype) { return dtype == GY_F32 || dtype == GY_F64; }

/* Converts x to the type: a 16-bit float is rounded, and a narrow integer wraps. */
gy_value convert(gy_value x, onnx_type type);

/* Between floats and the bits of ONNX_FLOAT16 or ONNX_BFLOAT16. */
float float_from_half(uint16_t bits, onnx_type type);
uint16_t half_from_float(float x, onnx_type type);

#endif
