/* Makes graphs, nodes and constants, and records a graph's first error. */
#include <inttypes.h>
#include <string.h>

#include "ir/eager.h"

ir_graph *ir_graph_new(const gy_allocator *allocator, bool eager, error *e) {
    ir_graph *g = memory_zeroed(allocator, sizeof *g, e);
    if (!g) return NULL;
    static const ir_node nowhere = {.op = &op_constant};
    g->arena = (arena){.allocator = allocator, .error = &g->error};
    g->region = &g->top;
    g->poison.node = (ir_node *)&nowhere;
    g->origin.subject = "compile";
    g->origin.scope = "";
    g->eager = eager;
    if (!eager || (g->lists = list_pool_new(allocator, e)) != NULL) return g;
    ir_graph_free(g);
    return NULL;
}

void ir_graph_free(ir_graph *g) {
    if (!g) return;
    ir_drain(g, NULL);
    if (g->lists) list_pool_free(g->lists);
    arena_free(&g->arena);
    memory_free(g->arena.allocator, g);
}

void error_name_scope(error *e, const char *scope) {
    if (*scope) error_append(e, ", in scope \"%s\"", scope);
}

void error_name_trip(error *e, bool is_step, int64_t number) {
    error_append(e, ", at %s %" PRId64, is_step ? "step" : "trip", number);
}

static void name_trips(error *e, const ir_trip *trip) {
    if (!trip) return;
    name_trips(e, trip->outer);
    error_name_trip(e, trip->is_step, trip->number);
}

static PRINTF_LIKE(3, 0) void fail(ir_graph *g, gy_status status, const char *format,
                                   va_list args) {
    if (ir_failed(g)) return;
    error_setv(&g->error, status, format, args);
    if (g->origin.subject) error_prepend(&g->error, g->origin.subject);
    error_name_scope(&g->error, g->origin.scope);
    name_trips(&g->error, g->trip);
}

ir_value *ir_fail(ir_graph *g, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail(g, GY_INVALID, format, args);
    va_end(args);
    return &g->poison;
}

ir_value *ir_fail_with(ir_graph *g, gy_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail(g, status, format, args);
    va_end(args);
    return &g->poison;
}

static void value_init(ir_graph *g, ir_value *x, ir_node *node, ir_region *region) {
    *x = (ir_value){.node = node, .region = region, .id = g->value_count++, .stamp = g->stamp};
}

ir_value *ir_value_new(ir_graph *g, const ir_type *type, ir_node *node, ir_region *region) {
    ir_value *x = ir_failed(g) ? NULL : ARENA_NEW(&g->arena, ir_value, 1);
    if (!x) return &g->poison;
    value_init(g, x, node, region);
    x->type = *type;
    return x;
}

ir_node *ir_node_new(ir_graph *g, const op_def *op, const ir_attrs *attrs,
                     ir_value *const *operands, int count, int result_count) {
    if (ir_failed(g)) return NULL;
    size_t size = sizeof(ir_node) + (size_t)result_count * sizeof(ir_value) +
                  (size_t)count * sizeof(ir_value *);
    ir_node *node =
        g->eager ? eager_allocate(g, size, result_count) : arena_new(&g->arena, 1, size);
    if (!node) return NULL;
    node->op = op;
    if (attrs) node->attrs = *attrs;
    node->results = (ir_value *)(node + 1);
    node->result_count = result_count;
    node->operands = (ir_value **)(node->results + result_count);
    node->operand_count = count;
    node->region = g->eager || op == &op_constant ? NULL : g->region;
    node->origin = g->origin;
    for (int i = 0; i < count; i++) node->operands[i] = operands[i];
    for (int i = 0; i < result_count; i++) value_init(g, &node->results[i], node, node->region);
    return node;
}

void ir_node_finish(ir_graph *g, ir_node *node) {
    node->id = g->node_count++;
    if (g->observe) g->observe(g->observer, node);
    if (g->eager) eager_finish(g, node, NULL);
    if (!g->eager) VEC_PUSH(&g->arena, node->region->nodes, node);
}

ir_value *ir_constant(ir_graph *g, const ir_type *type, const void *data) {
    if (ir_failed(g)) return &g->poison;
    size_t bytes = (size_t)type_bytes(type);

    /* While tracing, each float is a value of its own: it may be asked for its gradient. */
    bool shared = !g->eager && !type->rank && (g->share || !dtype_is_float(type->dtype));
    const int sort[] = {type->dtype, type->depth};
    uint64_t key = shared ? hash_bytes(hash_bytes(0, sort, sizeof sort), data, bytes) : 0;
    const ir_node *old = shared ? map_get(&g->shared, key) : NULL;
    if (old && old->op == &op_constant && type_same(type, &old->results->type) &&
        memcmp(old->results->data, data, bytes) == 0)
        return old->results;

    ir_node *node = ir_node_new(g, &op_constant, NULL, NULL, 0, 1);
    if (!node) return &g->poison;
    node->results->type = *type;
    if (g->eager) eager_finish(g, node, data);
    if (!g->eager) node->results->data = arena_copy(&g->arena, data, bytes);
    if (shared) map_put(&g->shared, &g->arena, key, node);
    return ir_failed(g) ? &g->poison : node->results;
}

ir_value *ir_int(ir_graph *g, int64_t n) { return ir_constant(g, &(ir_type){.dtype = GY_I64}, &n); }

ir_value *ir_number(ir_graph *g, gy_dtype dtype, double x) {
    union {
        float f32;
        double f64;
        int32_t i32;
        int64_t i64;
    } element = {0};
    number_set(dtype, &element, 0, x);
    return ir_constant(g, &(ir_type){.dtype = dtype}, &element);
}

ir_value *ir_empty_list(ir_graph *g, const ir_type *type) {
    const list *empty = NULL;
    return ir_constant(g, type, &empty);
}

/* A negative constant comes only from folding in front of a check that will fail. */
ir_dim ir_dim_of(ir_value *n) {
    return n->data ? dim_fixed(size_max(*(const int64_t *)n->data, 0)) : (ir_dim){.of = n};
}

ir_value *ir_dim_value(ir_graph *g, ir_dim dim) { return dim.of ? dim.of : ir_int(g, dim.n); }

bool region_holds(const ir_region *region, const ir_region *inner) {
    while (inner && inner->depth > region->depth) inner = inner->outer;
    return inner == region;
}

bool ir_is_local(const ir_value *x, const ir_region *region) {
    return x->region && region_holds(region, x->region);
}

bool ir_type_is_local(const ir_type *type, const ir_region *region) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].of && ir_is_local(type->dims[i].of, region)) return true;
    return false;
}
