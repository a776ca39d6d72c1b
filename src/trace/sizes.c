/* Converts between the IR's sizes and the int64_t sizes that the user sees. A run-time size reaches
   the user as a token: a number far below any that could be meant as a size, which holds its
   trace's generation and its value's id. */
#include "trace/sizes.h"

#include <inttypes.h>

#include "ops/ops.h"
#include "trace/call.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/tracer.h"

enum { ID_BITS = 36, GENERATION_MASK = (1 << 24) - 1 };
#define TOKEN_BASE (INT64_C(1) << 61)

bool size_is_token(int64_t size) { return size <= -TOKEN_BASE && size > -2 * TOKEN_BASE; }

static int64_t token_of(const gy_trace *t, const ir_value *size) {
    return -(TOKEN_BASE | (int64_t)(t->generation & GENERATION_MASK) << ID_BITS | size->id);
}

int64_t size_token(gy_trace *t, ir_dim dim) {
    if (trace_failed(t)) return 0;
    if (!dim.of) return dim.n;
    int64_t token = token_of(t, dim.of);
    return map_put(&t->sizes, &t->g->arena, (uint64_t)token, dim.of) ? token : 0;
}

ir_dim as_size(gy_trace *t, int64_t size) {
    if (size >= 0) return dim_fixed(size);
    ir_value *n = map_get(&t->sizes, (uint64_t)size);
    if (n && region_holds(n->region, t->g->region)) return ir_dim_of(n);
    if (!size_is_token(size)) ir_fail(t->g, "a size or an offset cannot be %" PRId64, size);
    ir_fail(t->g,
            "a run-time size belongs to another trace, or escaped the body or branch that made it");
    return dim_fixed(0);
}

ir_type as_type(gy_trace *t, gy_dtype dtype, gy_shape shape, unsigned *open) {
    ir_type type = {.dtype = as_dtype(t, dtype)};
    if (open) *open = 0;
    if (shape.rank < 0 || shape.rank > GY_MAX_RANK)
        ir_fail(t->g, "a shape has 0 to %d axes, not %" PRId64, GY_MAX_RANK, shape.rank);
    else
        type.rank = (int)shape.rank;
    for (int i = 0; i < type.rank; i++) {
        if (open && shape.dims[i] == GY_ANY)
            *open |= 1U << i;
        else
            type.dims[i] = as_size(t, shape.dims[i]);
    }
    return type;
}

/* The type of the dense tensor that a value stands for. */
static ir_type described_type(gy_trace *t, const object *o) {
    if (o->kind == GY_KIND_VARIABLE)
        return type_from_shape(o->var->tensor.dtype, o->var->tensor.shape);
    if (o->kind == GY_KIND_SLICES && o->parts[SLICES_ROWS])
        return type_with(o->parts[SLICES_VALUES]->type, 0, ir_dim_of(o->parts[SLICES_ROWS]));
    return as_tensor(t, o)->type;
}

gy_dtype gy_dtype_of(gy_value x) {
    call c;
    if (!call_objects(&c, "dtype_of", &x, 1)) return GY_F32;
    const ir_value *part = c.objects[0]->parts[0];
    if (c.objects[0]->kind == GY_KIND_VARIABLE) return c.objects[0]->var->tensor.dtype;
    return (part ? part : as_tensor(c.t, c.objects[0]))->type.dtype;
}

gy_shape gy_shape_of(gy_value x) {
    call c;
    if (!call_objects(&c, "shape_of", &x, 1)) return GY_SCALAR;
    ir_type type = described_type(c.t, c.objects[0]);
    gy_shape shape = {.rank = type.rank};
    for (int i = 0; i < type.rank; i++) shape.dims[i] = size_token(c.t, type.dims[i]);
    return shape;
}

int64_t gy_dim(gy_value x, int64_t axis) {
    call c;
    if (!call_objects(&c, "dim", &x, 1)) return 0;
    ir_type type = described_type(c.t, c.objects[0]);
    return size_token(c.t, type.dims[as_axis(c.t, axis, type.rank)]);
}

gy_value gy_dim_value(gy_trace *t, int64_t dim) {
    call c;
    if (!call_on(&c, "dim_value", t)) return c.failure;
    c.weak = true;
    return call_result(&c, mark_size(t, ir_dim_value(c.g, as_size(t, dim))));
}

int64_t gy_dim_from(gy_value n, int64_t bound) {
    call c;
    if (!call_objects(&c, "dim_from", &n, 1)) return 0;
    if (bound < GY_ANY) ir_fail(c.g, "a bound is a plain number or GY_ANY");
    ir_value *size = as_integer(c.t, c.objects[0], "a size");
    if (bound == GY_ANY && map_get(&c.t->sizes, (uint64_t)token_of(c.t, size)) == size)
        return token_of(c.t, size);
    return size_token(c.t, dim_from(c.g, size, bound == GY_ANY ? INT64_MAX : bound));
}

ir_type as_host_type(gy_trace *t, const gy_tensor *x) {
    ir_type type = as_type(t, x->dtype, x->shape, NULL);
    if (!type_is_static(&type)) ir_fail(t->g, "a constant cannot have a run-time size");
    if (!x->data && type_count(&type)) ir_fail(t->g, "the data is NULL");
    return type;
}
