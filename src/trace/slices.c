/* Implements IndexedSlices as values. Slices are an object with three parts: the values, their row
   indices and, optionally, the number of rows of the dense tensor. */
#include "trace/slices.h"

#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/object.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

static gy_value slices_result(const call *c, ir_value *values, ir_value *indices, ir_value *rows) {
    object slices = {.kind = GY_KIND_SLICES, .parts = {values, indices, rows}};
    return handle_new(c->t, object_leaf(c->t, slices));
}

gy_value gy_slices(gy_value values, gy_value indices, gy_value rows) {
    call c;
    if (!call_objects(&c, "slices", VALUES(values, indices, rows))) return c.failure;
    ir_value *x = as_tensor(c.t, c.objects[0]), *at = as_tensor(c.t, c.objects[1]), *count = NULL;
    if (at->type.rank != 1 || (at->type.dtype != GY_I32 && at->type.dtype != GY_I64))
        ir_fail(c.g, "the indices must be a vector of i32 or i64, not %s",
                type_name(&at->type).text);
    if (!x->type.rank || dims_conflict(x->type.dims[0], at->type.dims[0]))
        ir_fail(c.g, "the values %s must have a row for each of the indices %s",
                type_name(&x->type).text, type_name(&at->type).text);
    if (c.objects[2]->kind != GY_KIND_NONE)
        count = ir_dim_value(c.g, as_size(c.t, gy_dim_from(rows, GY_ANY)));
    c.g->origin.subject = "slices";
    x = ir_refine(c.g, x, type_with(x->type, 0, at->type.dims[0]));
    return slices_result(&c, x, at, count);
}

static bool begin_slices(call *c, const char *name, const gy_value *xs, int count) {
    if (!call_objects(c, name, xs, count)) return false;
    if (is_kind(c->t, c->objects[0], GY_KIND_SLICES)) return true;
    c->failure = handle_new(c->t, NULL);
    return false;
}

static gy_value part_of(const char *name, gy_value slices, int part) {
    call c;
    if (!begin_slices(&c, name, &slices, 1)) return c.failure;
    ir_value *x = c.objects[0]->parts[part];
    c.weak = part == SLICES_ROWS;
    if (x && part == SLICES_ROWS) size_token(c.t, ir_dim_of(x)); /* so that it is known as a size */
    return x ? call_result(&c, x) : GY_NONE;
}

gy_value gy_slices_values(gy_value slices) {
    return part_of("slices_values", slices, SLICES_VALUES);
}
gy_value gy_slices_indices(gy_value slices) {
    return part_of("slices_indices", slices, SLICES_INDICES);
}
gy_value gy_slices_rows(gy_value slices) { return part_of("slices_rows", slices, SLICES_ROWS); }

gy_value gy_to_dense(gy_value x) {
    call c;
    if (!call_tensors(&c, "to_dense", &x, 1)) return c.failure;
    return handle_new(c.t, object_tensor(c.t, c.in[0], c.weak));
}

gy_value slices_add(gy_value a, gy_value b) {
    call c;
    if (!begin_slices(&c, "add", VALUES(a, b))) return c.failure;
    ir_value *const *x = c.objects[0]->parts, *const *y = c.objects[1]->parts;
    ir_value *rows = x[SLICES_ROWS] ? x[SLICES_ROWS] : y[SLICES_ROWS];
    if (y[SLICES_ROWS] && rows != y[SLICES_ROWS])
        ir_check(c.g, ir_equal(c.g, rows, y[SLICES_ROWS]), GY_INVALID,
                 located(c.t, "add: the slices differ in their number of rows"));
    gy_dtype wider =
        x[SLICES_INDICES]->type.dtype == GY_I64 ? GY_I64 : y[SLICES_INDICES]->type.dtype;
    ir_value *indices[] = {ir_cast(c.g, x[SLICES_INDICES], wider),
                           ir_cast(c.g, y[SLICES_INDICES], wider)};
    ir_value *values = ir_concat(c.g, (ir_value *[]){x[SLICES_VALUES], y[SLICES_VALUES]}, 2, 0);
    return slices_result(&c, values, ir_concat(c.g, indices, 2, 0), rows);
}

/* Sorts the indices, numbers the runs of equal ones, and adds each row into its run's. */
gy_value gy_slices_merge(gy_value slices) {
    call c;
    if (!begin_slices(&c, "slices_merge", &slices, 1)) return c.failure;
    ir_graph *g = c.g;
    ir_value *values = c.objects[0]->parts[SLICES_VALUES],
             *indices = c.objects[0]->parts[SLICES_INDICES];
    ir_value *order = ir_argsort(g, indices, 0, false), *zero = ir_int(g, 0), *one = ir_int(g, 1);
    ir_value *sorted = ir_gather(g, indices, 0, 0, order),
             *places = ir_iota(g, indices->type.dims[0]);
    ir_value *previous = ir_gather(g, sorted, 0, 0, ir_maximum(g, ir_sub(g, places, one), zero));
    ir_value *begins = ir_maximum(g, ir_less(g, previous, sorted), ir_equal(g, places, zero));
    ir_value *counted = ir_cast(g, begins, GY_I64), *run = ir_sub(g, ir_cumsum(g, counted, 0), one);

    /* The minimum changes nothing, but lets `gy_run_reserve` find a bound. */
    ir_value *runs =
        ir_minimum(g, ir_reduce_all(g, &op_sum, counted), ir_dim_value(g, indices->type.dims[0]));
    ir_dim count = dim_from(g, runs, INT64_MAX);
    ir_value *firsts = ir_where(g, begins, sorted, ir_like(g, sorted, 0));
    indices = ir_scatter_add(g, ir_zeros(g, type_with(indices->type, 0, count)), 0, 0, run, firsts);
    ir_value *sums = ir_zeros(g, type_with(values->type, 0, count));
    sums = ir_scatter_add(g, sums, 0, 0, run, ir_gather(g, values, 0, 0, order));
    return slices_result(&c, sums, indices, c.objects[0]->parts[SLICES_ROWS]);
}
