/* Walks blocks, and keeps the handle of each value and the size of each symbol. A block that is
   traced again simply overwrites its own. */
#include "random/operations.h"

int64_t size_now(const interpreter *in, dim d) { return d < 0 ? in->sizes[~d] : d; }

gy_shape shape_now(const interpreter *in, form f) {
    gy_shape shape = {f.rank};
    for (int i = 0; i < f.rank; i++) shape.dims[i] = size_now(in, f.dims[i]);
    return shape;
}

gy_shape result_shape(const interpreter *in, const statement *s) {
    return shape_now(in, in->p->values[s->out.at[0]].form);
}

gy_dtype dtype_of(const program *p, kind k) {
    return k == INDEX ? GY_I64 : k == TRUTH ? GY_BOOL : p->dtype;
}

int unpack(gy_value tuple, gy_value *items) {
    int count = gy_kind_of(tuple) == GY_KIND_TUPLE ? (int)gy_length(tuple) : 0;
    for (int i = 0; i < count; i++) items[i] = gy_at(tuple, i);
    return count;
}

gy_value decided(interpreter *in, gy_value x) {
    gy_tensor data;
    if (!in->eager || gy_fetch(x, &data) != GY_OK) return x;
    for (int64_t i = 0, count = gy_shape_count(data.shape); i < count; i++) {
        in->path += (uint64_t)element_at(data, i);
        in->path = next_random(&in->path);
    }
    return x;
}

gy_value pattern(interpreter *in, gy_shape shape, double phase) {
    gy_dtype dtype = in->p->dtype;
    gy_value angle = gy_cast(gy_scalar(in->t, phase), dtype);
    for (int i = 0; i < shape.rank; i++) {
        gy_value steps = gy_range(in->t, dtype, 0, shape.dims[i]);
        angle = gy_add(gy_expand_dims(angle, -1), gy_mul(steps, gy_scalar(in->t, 0.75 + i)));
    }
    return gy_cos(angle);
}

gy_value weighted_sum(interpreter *in, gy_value x, double phase) {
    return gy_reduce_sum(gy_mul(x, pattern(in, gy_shape_of(x), phase)), NULL);
}

void define(interpreter *in, int id, gy_value x) {
    const value *v = &in->p->values[id];
    for (int i = 0; v->form.kind < ARRAY && i < v->form.rank; i++) {
        if (v->binds >> i & 1) in->sizes[~v->form.dims[i]] = gy_dim(x, i);
        if (v->form.dims[i] != 1 || gy_dim(x, i) == 1) continue;
        gy_shape shape = gy_shape_of(x); /* only a 1 that the trace knows of will broadcast */
        shape.dims[i] = 1;
        x = gy_ensure_shape(x, shape);
    }
    in->values[id] = x;
}

static gy_value stand_in(interpreter *in, int id) {
    const value *v = &in->p->values[id];
    for (int i = 0; i < v->form.rank; i++)
        if (v->binds >> i & 1) in->sizes[~v->form.dims[i]] = range_of(in->p, v->form.dims[i]).least;
    gy_shape shape = shape_now(in, v->form);
    if (v->form.kind == REAL) return pattern(in, shape, id);
    if (v->form.kind < ARRAY) return gy_zeros(in->t, dtype_of(in->p, v->form.kind), shape);
    gy_shape element = shape_now(in, without_axis(v->form, 0));
    return gy_array(in->t, in->p->dtype, shape.dims[0],
                    GY_OPTIONS(gy_array_options, .element_shape = &element,
                               .dynamic_size = v->form.kind == GROWING_ARRAY));
}

static void trace_statement(interpreter *in, const statement *s) {
    if (in->skips_assignments && !s->out.count && !s->blocks[0]) return;
    gy_value x[MAX_LIST] = {0};
    for (int i = 0; i < s->in.count; i++) x[i] = in->values[s->in.at[i]];
    gy_value result = s->presence == PRESENT ? s->op->trace(in, s, x) : x[0];
    bool is_tuple = gy_kind_of(result) == GY_KIND_TUPLE;
    for (int i = 0; i < s->out.count; i++)
        define(in, s->out.at[i],
               s->presence == MUTED ? stand_in(in, s->out.at[i])
               : is_tuple           ? gy_at(result, i)
                                    : result);
}

gy_value trace_block(interpreter *in, const block *b, const gy_value *arguments) {
    for (int i = 0; i < b->parameters.count; i++) define(in, b->parameters.at[i], arguments[i]);
    for (const statement *s = b->first; s; s = s->next) trace_statement(in, s);
    gy_value results[MAX_LIST];
    for (int i = 0; i < b->results.count; i++) results[i] = in->values[b->results.at[i]];
    return gy_tuple(in->t, results, b->results.count);
}

gy_value sources_of(interpreter *in) {
    const program *p = in->p;
    gy_value leaves[MAX_SOURCES];
    for (int i = 0; i < p->source_count; i++)
        leaves[i] = p->sources[i].has_inner_update ? GY_NONE
                    : p->sources[i].is_variable    ? gy_ref(in->t, in->variables[i])
                                                   : in->values[p->sources[i].value];
    return gy_tuple(in->t, leaves, p->source_count);
}

gy_value gradients_of(interpreter *in, gy_value loss) {
    const program *p = in->p;
    gy_value leaves[MAX_SOURCES];
    gy_value found =
        gy_grad(loss, sources_of(in), GY_OPTIONS(gy_grad_options, .unconnected_zeros = true));
    for (int i = 0; i < p->source_count; i++) {
        leaves[i] = gy_at(found, i);
        if (gy_kind_of(leaves[i]) == GY_KIND_SLICES) leaves[i] = gy_to_dense(leaves[i]);
    }
    return gy_tuple(in->t, leaves, p->source_count);
}

gy_value trace_as_written(interpreter *in, bool with_gradient) {
    const program *p = in->p;
    gy_value none[MAX_LIST] = {0}, results = trace_block(in, &p->top, none);
    gy_value loss = gy_zeros(in->t, p->dtype, GY_SCALAR);
    for (int i = 0; p->has_gradient && i < p->top.results.count; i++) {
        int id = p->top.results.at[i];
        if (p->values[id].form.kind == REAL)
            loss = gy_add(loss, weighted_sum(in, in->values[id], id));
    }
    return GY_TUPLE(in->t, loss, results, with_gradient ? gradients_of(in, loss) : GY_NONE);
}
