/* Nearly every node enters a graph through `ir_emit`. On its way in, a node may be folded to a
   constant, simplified, found to exist already, or placed in an outer region. */
#include <string.h>

#include "ir/control.h"
#include "ir/eager.h"

/* Folding stops at this size. A larger constant is not worth its memory, nor the time that the
   reference kernels take. */
enum { FOLD_BYTES = 256 };

static bool is_pure(const ir_node *node) {
    return node->result_count == 1 && !(node->op->flags & (OP_EFFECT | OP_ALIAS));
}

/* Whether the result is an integer or bool scalar, such as a size, an index or a predicate. These
   have no gradient, so it is always safe to merge two equal ones. */
static bool is_counting(const ir_node *node) {
    const ir_type *type = &node->results->type;
    return type_is_scalar(type) && !dtype_is_float(type->dtype);
}

static ir_value *fold(ir_graph *g, const ir_node *node) {
    const ir_type *type = &node->results->type;
    if (type->depth || !type_is_static(type) || type_bytes(type) > FOLD_BYTES) return NULL;
    /* A broadcast constant says more to the passes than its elements would. */
    if (op_is_view(node->op) && type->rank && !node->operands[0]->type.rank) return NULL;
    if (!node->op->eval && !op_is_elementwise(node->op)) return NULL;
    for (int i = 0; i < node->operand_count; i++)
        if (!node->operands[i]->data || node->operands[i]->type.depth) return NULL;

    /* If the evaluation fails, the node is kept. It then fails when it runs, which it may never
       do. */
    error e;
    error_clear(&e);
    void *out = memory_new(g->arena.allocator, FOLD_BYTES, &g->error);
    ir_value *y = out && ir_evaluate(g, node, out, &e) ? ir_constant(g, type, out) : NULL;
    memory_free(g->arena.allocator, out);
    return y;
}

static uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

/* A word at a time, since every pass hashes every node. */
static uint64_t hash_node(const ir_node *node) {
    const ir_type *type = &node->results->type;
    uint64_t attrs[sizeof node->attrs / sizeof(uint64_t)];
    memcpy(attrs, &node->attrs, sizeof attrs);
    uint64_t hash = mixed((uintptr_t)node->op, type->dtype);
    for (size_t i = 0; i < sizeof attrs / sizeof *attrs; i++) hash = mixed(hash, attrs[i]);
    for (int i = 0; i < node->operand_count; i++) hash = mixed(hash, (uintptr_t)node->operands[i]);
    for (int i = 0; i < type->rank; i++)
        hash = mixed(mixed(hash, (uint64_t)type->dims[i].n), (uintptr_t)type->dims[i].of);
    return hash;
}

static bool same_node(const ir_node *a, const ir_node *b) {
    if (a->op != b->op || a->operand_count != b->operand_count) return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    return memcmp(&a->attrs, &b->attrs, sizeof a->attrs) == 0 &&
           type_same(&a->results->type, &b->results->type);
}

/* Whether all that stands in `outer` comes before what is now appended to `region`. */
static bool sees_all_of(const ir_region *region, const ir_region *outer) {
    while (region && region != outer && !region->closed) region = region->outer;
    return region == outer;
}

static bool needs(const ir_node *node, const ir_region *region) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->region == region) return true;
    return ir_type_is_local(&node->results->type, region);
}

/* Whether the node may be hoisted out of the region. Work leaves a branch only if it costs next to
   nothing. An op that can fail leaves only a loop that is sure to make a trip. */
static bool may_leave(const ir_graph *g, const ir_node *node, const ir_region *region) {
    if (!region->outer || region->closed || needs(node, region)) return false;
    const ir_control *c = region->owner->control;
    if (c->mapping && node->results->type.depth)
        return false; /* each row needs a list of its own */
    if (op_can_fail(node)) return g->hoist && loop_always_runs(c) && !c->first_step;
    if (is_counting(node) && op_is_elementwise(node->op)) return true;
    return g->hoist && (control_is_loop(c) || op_is_view(node->op));
}

/* The check gets the float operands too, to tell an infinity that the op made from one that it
   passed on. */
static void check_finite(ir_graph *g, const ir_node *draft, ir_value *y) {
    const op_def *op = draft->op;
    bool computes = op->vjp && !op_is_free(op) && !y->type.depth;
    if (!computes || !dtype_is_float(y->type.dtype)) return;
    size_t size = (size_t)(1 + draft->operand_count) * sizeof(ir_value *);
    ir_value **in = memory_new(g->arena.allocator, size, &g->error);
    if (!in) return;
    bool is_local = op->kind == KIND_MAP || op->kind == KIND_FOLD;
    ir_attrs attrs = {.payload = op->name, .flag = is_local};
    int count = 1;
    in[0] = y;
    for (int i = 0; i < draft->operand_count; i++) {
        ir_value *x = draft->operands[i];
        if (x->type.depth)
            attrs.n = true;
        else if (dtype_is_float(x->type.dtype))
            in[count++] = x;
    }
    ir_emit(g, &op_check_finite, &attrs, NULL, in, count);
    memory_free(g->arena.allocator, in);
}

static ir_value *append(ir_graph *g, const ir_node *draft, ir_region *region) {
    ir_region *current = g->region;
    g->region = region;
    ir_node *node = ir_node_new(g, draft->op, &draft->attrs, draft->operands, draft->operand_count,
                                draft->result_count);
    g->region = current;
    if (!node) return &g->poison;
    if (node->result_count) node->results->type = draft->results->type;
    ir_node_finish(g, node);
    if (ir_failed(g)) return &g->poison;
    if (g->check_numerics && node->result_count) check_finite(g, draft, node->results);
    return node->result_count ? node->results : NULL;
}

static ir_value *admit(ir_graph *g, const ir_node *draft) {
    if (g->eager || !is_pure(draft)) return append(g, draft, g->region);

    bool counting = is_counting(draft);
    ir_value *y = g->fold || counting ? fold(g, draft) : NULL;
    if (!y && g->simplify) y = g->simplify(g, draft);
    if (y) return y;

    bool share = g->share || counting;
    uint64_t key = share ? hash_node(draft) : 0;
    const ir_node *old = share ? map_get(&g->shared, key) : NULL;
    if (old && same_node(old, draft) && sees_all_of(g->region, old->region)) return old->results;

    ir_region *region = g->region;
    while (may_leave(g, draft, region)) region = region->outer;
    y = append(g, draft, region);
    if (share && !ir_failed(g)) map_put(&g->shared, &g->arena, key, y->node);
    return y;
}

ir_value *ir_emit(ir_graph *g, const op_def *op, const ir_attrs *attrs, const ir_type *type,
                  ir_value *const *operands, int count) {
    if (ir_failed(g)) return &g->poison;
    ir_value result = {.type = type ? *type : type_scalar(GY_F32)};
    ir_node draft = {.op = op,
                     .attrs = attrs ? *attrs : (ir_attrs){0},
                     .operands = (ir_value **)operands,
                     .operand_count = count,
                     .results = &result,
                     .result_count = type != NULL};
    /* cppcheck-suppress returnDanglingLifetime ; the draft is only read */
    return admit(g, &draft);
}
