/* Elementwise ops as primitives. Each gives the bits that the op's kernel gives. */
#ifndef GYRE_CPU_EMITTER_PRIMITIVES_H
#define GYRE_CPU_EMITTER_PRIMITIVES_H

#include "backend/cpu/emitter/body.h"
#include "backend/cpu/tiling.h"

/* Values that go through the same ops side by side, so that one's wait is the others' turn. */
enum { MOST_IN_BUNDLE = 4 };

typedef struct bundle {
    body *body;
    int count;
    ref at[MOST_IN_BUNDLE];
} bundle;

/* A scalar that is no float is an integer, extended as a load would. Bools in a vector are a mask,
   with lanes as wide as `size`. */
static inline form form_for(gy_dtype dtype, int lanes, int size) {
    if (lanes > 1) return (form){(uint8_t)size, (uint8_t)lanes};
    return (form){(uint8_t)gy_dtype_size(dtype), dtype_is_float(dtype)};
}

/* ---- primitives.c */

/* Whether the op has primitives for vectors whose lanes have that size. Scalars take any op, and
   vectors any from floats to the same floats, by calling its kernel. */
bool works_on_lanes(typed_op op, int size);

bundle apply(cpu_isa isa, typed_op op, const bundle *in);
ref apply_one(body *b, cpu_isa isa, typed_op op, ref x, ref y, ref z);

/* Of the first `count` lanes. A load repeats the last in any others. */
ref load_elements(body *b, address at, gy_dtype dtype, form f, ref stride, int count);
void store_elements(body *b, address at, gy_dtype dtype, ref value, ref stride, int count);

/* ---- formula_f32.c and formula_f64.c */

/* A value of a formula. It fits in two registers, which keeps the formulas' own code short. */
typedef struct recorded {
    const bundle *values; /* NULL for a constant, which is `bits` in any form */
    uint64_t bits;
} recorded;

typedef struct formula {
    const op_def *op;
    recorded (*usual)(recorded x, recorded y);
    recorded (*is_unusual)(recorded x, recorded y); /* if not NULL: where to ask the kernel */
} formula;

/* Each ends with an empty row. */
extern const formula f32_formulas[], f64_formulas[];

/* A primitive on each value of up to three operands, of which one is no constant. `n` is that of
   the node. */
recorded each_of(primitive op, int64_t n, const recorded *in, int count);

#endif
