/* Tensors that come from the host: inputs, batches, the last step's result and exchanges. A
   compiled trace records them as nodes, and an eager one asks its ports at once. */
#include <string.h>

#include "ir/eager.h"
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/keeper.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/sizes.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/tree.h"

/* An eager trace has done with a source at once. */
static host_source *source_new(gy_trace *t, source_kind kind, const host_tensor *tensors,
                               int count) {
    size_t size = sizeof(host_source) + (size_t)count * sizeof(host_tensor);
    host_source *source = arena_new(t->g->eager ? trace_temporary(t) : &t->keeper->arena, 1, size);
    if (!source) return NULL;
    source->kind = kind;
    source->count = count;
    for (int i = 0; i < count; i++) {
        host_tensor *spec = &source->tensors[i];
        *spec = tensors[i];
        for (int axis = 0; axis < GY_MAX_RANK; axis++)
            if (spec->shape.dims[axis] < 0) spec->shape.dims[axis] = GY_ANY;
    }
    return source;
}

/* A size that the user gave as a token is an open one here, which is then checked against it. */
static object_vec emit_source(gy_trace *t, const op_def *op, const host_source *source,
                              const host_tensor *tensors, const fields *operands) {
    ir_graph *g = t->g;
    int sizes = 0;
    for (int i = 0; source && i < source->count; i++) {
        unsigned open;
        int rank = as_type(t, tensors[i].dtype, tensors[i].shape, &open).rank;
        for (int axis = 0; axis < rank; axis++) sizes += tensors[i].shape.dims[axis] < 0;
    }
    object_vec results = {0};
    ir_node *node = source ? ir_node_new(g, op, ATTRS(.payload = source), operands->values.at,
                                         operands->values.count, sizes + source->count)
                           : NULL;
    if (!node) return results;
    ir_node_finish(g, node);
    ir_value *size = node->results;
    for (int i = 0; i < source->count; i++) {
        unsigned open;
        ir_type wanted = as_type(t, tensors[i].dtype, tensors[i].shape, &open);
        ir_value *x = &node->results[sizes + i];
        x->type = wanted;
        for (int axis = 0; axis < wanted.rank; axis++) {
            if (tensors[i].shape.dims[axis] >= 0) continue;
            size->type = type_scalar(GY_I64);
            x->type.dims[axis] = ir_dim_of(size++);
            if (open >> axis & 1) wanted.dims[axis] = x->type.dims[axis];
        }
        ir_value *checked = ir_refine(g, x, wanted);
        object *o = object_tensor(t, checked, false);
        VEC_PUSH(trace_temporary(t), results, o);
    }
    return results;
}

gy_value gy_input(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                  const gy_input_options *options) {
    call c;
    gy_input_options o;
    if (!call_on(&c, "input", t) || !call_options(&c, &o, sizeof o, options))
        return handle_new(t, NULL);
    name = name ? keeper_string(t->keeper, name, strlen(name)) : NULL;
    if (c.g->eager) ir_fail(c.g, "an eager trace has no inputs; use a constant");
    if (t->scope->outer) ir_fail(c.g, "an input cannot be declared inside a loop or a branch");
    if (!name)
        ir_fail(c.g, "an input needs a name");
    else if (map_get(&t->inputs, (uintptr_t)name))
        ir_fail(c.g, "there is an input \"%s\" already", name);
    if (o.bounds.rank && o.bounds.rank != shape.rank)
        ir_fail(c.g, "the bounds must have the shape's rank");
    host_tensor spec = {dtype, shape, o.bounds};
    host_source *source = ir_failed(c.g) ? NULL : source_new(t, SOURCE_INPUT, &spec, 1);
    if (source && map_put(&t->inputs, &c.g->arena, (uintptr_t)name, source)) source->name = name;
    object_vec results = emit_source(t, &op_input, source, &spec, &(fields){0});
    return handle_new(t, results.count ? results.at[0] : NULL);
}

static object_vec perform_source(gy_trace *t, const host_source *source, const fields *operands) {
    object_vec results = {0};
    int count = source->count;
    gy_tensor *tensors = ARENA_NEW(trace_temporary(t), gy_tensor, count + operands->values.count);
    for (int i = 0; !trace_failed(t) && i < operands->values.count; i++)
        tensors[count + i] = eager_tensor(t->g, operands->values.at[i]);
    if (trace_failed(t)) return results;
    error e;
    error_clear(&e);
    t->ports.exchange = t->context->replica;
    if (!t->g->rehearsing && !ports_receive(&t->ports, source, tensors, &e)) {
        error_set(&e, GY_END_OF_DATA, "the data has ended");
        trace_raise(t, &e);
    }
    for (int i = 0; i < count && !trace_failed(t); i++) {
        const host_tensor *spec = &source->tensors[i];
        unsigned open;
        ir_type type =
            as_type(t, spec->dtype, t->g->rehearsing ? spec->shape : tensors[i].shape, &open);
        ir_value *x =
            t->g->rehearsing ? ir_zeros(t->g, type) : ir_constant(t->g, &type, tensors[i].data);
        object *o = object_tensor(t, x, false);
        VEC_PUSH(trace_temporary(t), results, o);
    }
    return results;
}

static gy_value add_source(gy_trace *t, const host_source *source, const host_tensor *tensors,
                           const fields *operands) {
    if (!source) return handle_new(t, NULL);
    object_vec results = t->g->eager ? perform_source(t, source, operands)
                                     : emit_source(t, &op_source, source, tensors, operands);
    return handle_new(t, object_tuple(t, results.at, results.count));
}

bool trace_add_feed(gy_trace *t, feed *from) {
    return !trace_failed(t) && ports_find_feed(&t->ports, from) < 0 &&
           VEC_PUSH(&t->keeper->arena, t->ports.feeds, from);
}

gy_value trace_receive(gy_trace *t, source_kind kind, feed *from, const host_tensor *tensors,
                       int count) {
    call c;
    if (!call_on(&c, "source", t)) return c.failure;
    host_source *source = source_new(t, kind, tensors, count);
    if (source) source->feed = ports_find_feed(&t->ports, from);
    if (source && kind == SOURCE_STEP_BATCH) t->batch_feed = from;
    /* An eager trace copies each batch, so one place does for all. */
    if (source && kind == SOURCE_BATCH && !c.g->eager) source->place = t->places++;
    return add_source(t, source, tensors, &(fields){0});
}

void trace_leave_batch(gy_trace *t) {
    if (t) t->batch_feed = NULL;
}

gy_value trace_exchange(gy_trace *t, source_kind kind, exchange_fn fn, void *site,
                        gy_value operands, const host_tensor *results, int count) {
    call c;
    if (!call_on(&c, "exchange", t)) return c.failure;
    t->exchanges = true;
    fields f = tree_fields(t, handle_object(t, operands));
    host_source *source = source_new(t, kind, results, count);
    if (source) source->exchange = fn;
    if (source) source->site = site;
    return add_source(t, source, results, &f);
}

gy_value trace_partition(gy_value x, gy_shape parts) {
    call c;
    if (!call_tensors(&c, "partition", &x, 1)) return c.failure;
    if (c.g->eager || !c.in[0]->type.rank) return x;
    ir_attrs attrs = {0};
    for (int i = 0; i < c.in[0]->type.rank; i++)
        attrs.order[i] = (uint8_t)(i < parts.rank ? size_max(parts.dims[i], 1) : 1);
    return call_result(&c, IR_EMIT(c.g, &op_partition, &attrs, &c.in[0]->type, c.in[0]));
}
