/* Checks and keeps the bounds of variables. `gy_update` applies them. */
#include "variables/element_bounds.h"

#include <math.h>
#include <string.h>

#include "base/context.h"
#include "base/map.h"
#include "gyre/binding.h"
#include "variables/variable.h"

void element_bounds_free(element_bounds *bounds, const gy_allocator *allocator) {
    memory_free(allocator, bounds->each[0].data);
    memory_free(allocator, bounds->each[1].data);
}

bool element_bounds_set(element_bounds *bounds, element_bounds given, const gy_allocator *allocator,
                        error *e) {
    /* A variable that was never bounded has the digest 0, and so has one that no longer is. */
    bool is_open = given.low == -INFINITY && given.high == INFINITY, copied = true;
    given.digest =
        is_open ? 0 : hash_bytes(0, (double[]){given.low, given.high}, sizeof(double[2]));
    for (gy_tensor *x = given.each; x < given.each + 2; x++) {
        const void *data = x->data;
        if (!data) continue;
        size_t bytes = (size_t)(gy_shape_count(x->shape) * gy_dtype_size(x->dtype));
        x->data = memory_new(allocator, bytes, e);
        copied = copied && x->data;
        if (x->data) memcpy(x->data, data, bytes);
        given.digest =
            hash_bytes(given.digest, &x->shape, (size_t)(1 + x->shape.rank) * sizeof(int64_t));
        given.digest = hash_bytes(given.digest, data, bytes);
    }
    element_bounds_free(copied ? bounds : &given, allocator);
    if (copied) *bounds = given;
    return copied;
}

static bool check_floats(const gy_var *var, error *e) {
    return var->tensor.dtype == GY_F32 || var->tensor.dtype == GY_F64 ||
           error_set(e, GY_INVALID, "variable \"%s\" is %s, and only floats have bounds", var->name,
                     gy_dtype_name(var->tensor.dtype));
}

static bool check_order(const gy_var *var, double low, double high, error *e) {
    return low <= high ||
           error_set(e, GY_INVALID, "variable \"%s\": no number lies between the bounds %g and %g",
                     var->name, low, high);
}

static bool check_broadcasts(const gy_var *var, gy_tensor x, error *e) {
    const gy_shape *own = &var->tensor.shape;
    bool fits = x.dtype == var->tensor.dtype && x.shape.rank >= 0 && x.shape.rank <= own->rank;
    for (int64_t back = 1; fits && back <= x.shape.rank; back++) {
        int64_t size = x.shape.dims[x.shape.rank - back];
        fits = size == 1 || size == own->dims[own->rank - back];
    }
    if (!fits && !variable_check_type(var, x, e))
        error_append(e, ", and its bounds must have its type and broadcast to its shape");
    if (fits && var->bytes && (!x.data || (uintptr_t)x.data % (size_t)gy_dtype_size(x.dtype)))
        error_set(e, GY_INVALID, "variable \"%s\": the data of a bound is NULL or misaligned",
                  var->name);
    return e->status == GY_OK;
}

/* The element of x that broadcasting puts at a position of a tensor of that shape. */
static double element_at(const gy_tensor *x, const gy_shape *shape, int64_t position) {
    int64_t at = 0, stride = 1;
    for (int64_t back = 1; back <= x->shape.rank; back++) {
        int64_t size = x->shape.dims[x->shape.rank - back];
        at += position % size * stride;
        stride *= size;
        position /= shape->dims[shape->rank - back];
    }
    return x->dtype == GY_F32 ? ((const float *)x->data)[at] : ((const double *)x->data)[at];
}

static gy_status bound(gy_var *var, element_bounds given, error *e) {
    if (e->status == GY_OK && element_bounds_set(&var->bounds, given, &var->context->allocator, e))
        variable_note_change(var);
    return context_report(var->context, e);
}

gy_status gy_var_bound(gy_var *var, double low, double high) {
    if (!var) return GY_INVALID;
    error e = {0};
    if (check_floats(var, &e)) check_order(var, low, high, &e);
    return bound(var, (element_bounds){low, high}, &e);
}

gy_status gy_var_bound_each(gy_var *var, gy_tensor low, gy_tensor high) {
    if (!var) return GY_INVALID;
    error e = {0};
    const gy_shape *shape = &var->tensor.shape;
    bool fine =
        check_floats(var, &e) && check_broadcasts(var, low, &e) && check_broadcasts(var, high, &e);
    for (int64_t i = 0, count = gy_shape_count(*shape); fine && i < count; i++)
        fine = check_order(var, element_at(&low, shape, i), element_at(&high, shape, i), &e);
    if (!var->bytes) low.data = high.data = NULL;
    return bound(var, (element_bounds){-INFINITY, INFINITY, {low, high}}, &e);
}

gy_tensor gy_var_bounds(const gy_var *var, bool upper) {
    if (!var) return gy_var_get(NULL);
    const element_bounds *b = &var->bounds;
    if (b->each[upper].data) return b->each[upper];
    return (gy_tensor){GY_F64, GY_SCALAR, (void *)(upper ? &b->high : &b->low)};
}
