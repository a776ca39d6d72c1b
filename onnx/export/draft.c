/* Implements drafts. */
#include "export/draft.h"

#include <string.h>

/* Google's protobuf reads messages 100 deep. Each inner graph takes three of those levels, and the
   shape of its input another five. */
enum { MOST_DEPTH = 31 };

void ox_begin(ox_draft *d, ledger *l) { *d = (ox_draft){l, .graph = &d->top, .poison = {d}}; }

onnx_type ox_element_type(gy_dtype dtype) {
    static const onnx_type types[] = {
        [GY_F32] = ONNX_FLOAT, [GY_F64] = ONNX_DOUBLE, [GY_I32] = ONNX_INT32,
        [GY_I64] = ONNX_INT64, [GY_U8] = ONNX_UINT8,   [GY_BOOL] = ONNX_BOOL};
    return types[dtype];
}

/* ---- Tensors */

ox_tensor *ox_tensor_new(ox_draft *d, gy_dtype dtype) {
    ox_tensor *x = ox_failed(d) ? NULL : LEDGER_NEW(d->ledger, ox_tensor, 1);
    if (!x) return &d->poison;
    *x = (ox_tensor){d, dtype};
    return x;
}

ox_tensor *ox_declare(ox_tensor *x, gy_shape shape) {
    x->has_shape = true;
    x->shape = shape;
    return x;
}

ox_tensor *ox_borrowed(ox_draft *d, gy_tensor x) {
    ox_tensor *constant = ox_tensor_new(d, x.dtype);
    if (ox_failed(d) || !LIST_PUSH(d->ledger, d->constants, constant)) return &d->poison;
    constant->data = x.data ? x.data : "";
    constant->is_settled = true;
    return ox_declare(constant, x.shape);
}

/* FNV-1a. */
static size_t bucket_of(const uint8_t *bytes, size_t size) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < size; i++) hash = (hash ^ bytes[i]) * 16777619U;
    return hash % OX_BUCKETS;
}

static bool holds(const ox_tensor *constant, gy_tensor x, size_t size) {
    return constant->dtype == x.dtype && constant->shape.rank == x.shape.rank &&
           !memcmp(constant->shape.dims, x.shape.dims, (size_t)x.shape.rank * sizeof(int64_t)) &&
           (!size || !memcmp(constant->data, x.data, size));
}

ox_tensor *ox_constant(ox_draft *d, gy_tensor x) {
    size_t size = (size_t)(gy_shape_count(x.shape) * gy_dtype_size(x.dtype));
    ox_tensor **bucket = &d->shared[bucket_of(x.data, size)];
    for (ox_tensor *old = *bucket; old; old = old->alike)
        if (holds(old, x, size)) return old;
    x.data = ledger_copy(d->ledger, x.data, size);
    ox_tensor *constant = ox_borrowed(d, x);
    if (ox_failed(d)) return constant;
    constant->alike = *bucket;
    return *bucket = constant;
}

ox_tensor *ox_int(ox_draft *d, int64_t n) {
    return ox_constant(d, (gy_tensor){GY_I64, GY_SCALAR, &n});
}

ox_tensor *ox_number(ox_draft *d, gy_dtype dtype, double x) {
    switch (dtype) {
    case GY_F32: return ox_constant(d, (gy_tensor){dtype, GY_SCALAR, &(float){(float)x}});
    case GY_F64: return ox_constant(d, (gy_tensor){dtype, GY_SCALAR, &x});
    case GY_I32: return ox_constant(d, (gy_tensor){dtype, GY_SCALAR, &(int32_t){(int32_t)x}});
    case GY_I64: return ox_int(d, (int64_t)x);
    default: return ox_constant(d, (gy_tensor){dtype, GY_SCALAR, &(uint8_t){(uint8_t)x}});
    }
}

bool ox_is_number(const ox_tensor *x, double *number) {
    if (!x->data || x->is_state || x->shape.rank) return false;
    switch (x->dtype) {
    case GY_F32: *number = *(const float *)x->data; break;
    case GY_F64: *number = *(const double *)x->data; break;
    case GY_I32: *number = *(const int32_t *)x->data; break;
    case GY_I64: *number = (double)*(const int64_t *)x->data; break;
    default: *number = *(const uint8_t *)x->data;
    }
    return true;
}

bool ox_is_int(const ox_tensor *x, int64_t *n) {
    if (x->dtype != GY_I64 || !ox_is_number(x, &(double){0})) return false;
    *n = *(const int64_t *)x->data;
    return true;
}

/* ---- Nodes */

void ox_append(ox_draft *d, ox_node node) {
    ledger *l = d->ledger;
    if (ox_failed(d)) return;
    bool is_settled = strcmp(node.op, "Loop") != 0;
    for (int64_t i = 0; is_settled && i < node.input_count; i++)
        is_settled = node.inputs[i]->is_settled;
    for (int64_t i = 0; i < node.output_count; i++) {
        node.outputs[i]->home = d->graph;
        node.outputs[i]->is_settled = is_settled;
    }
    node.inputs = ledger_copy(l, node.inputs, (size_t)node.input_count * sizeof *node.inputs);
    node.outputs = ledger_copy(l, node.outputs, (size_t)node.output_count * sizeof *node.outputs);
    if (node.attributes)
        node.attributes =
            ledger_copy(l, node.attributes, (OX_MOST_ATTRIBUTES + 1) * sizeof *node.attributes);
    LIST_PUSH(l, d->graph->nodes, node);
}

ox_tensor *ox_emit(const char *op, gy_dtype dtype, const ox_attribute *attributes,
                   ox_tensor **inputs, int64_t count) {
    ox_tensor *y = ox_tensor_new(inputs[0]->draft, dtype);
    ox_append(y->draft, (ox_node){op, NULL, inputs, &y, count, 1, attributes});
    return y;
}

/* ---- Graphs */

ox_graph *ox_enter(ox_draft *d) {
    if (d->graph->depth == MOST_DEPTH)
        ledger_fail(d->ledger, GY_INVALID,
                    "loops and branches are nested too deeply: readers of ONNX stop at %d levels",
                    MOST_DEPTH);
    ox_graph *g = ox_failed(d) ? NULL : LEDGER_NEW(d->ledger, ox_graph, 1);
    if (!g) return NULL;
    *g = (ox_graph){d->graph, d->graph->depth + 1};
    return d->graph = g;
}

void ox_leave(ox_draft *d, ox_graph *g) {
    if (g) d->graph = g->outer;
}

bool ox_is_visible(const ox_tensor *x) {
    const ox_graph *g = x->draft->graph;
    while (g && g != x->home) g = g->outer;
    return g == x->home;
}

ox_tensor *ox_input(ox_draft *d, gy_dtype dtype) {
    ox_tensor *x = ox_tensor_new(d, dtype);
    LIST_PUSH(d->ledger, d->graph->inputs, x);
    return x;
}

/* A graph can give only what its own nodes compute, and each of those once. */
ox_tensor *ox_output(ox_tensor *x) {
    ox_draft *d = x->draft;
    if (x->home != d->graph || x->is_output) x = OX_NODE("Identity", x->dtype, NULL, x);
    x->is_output = true;
    LIST_PUSH(d->ledger, d->graph->outputs, x);
    return x;
}
