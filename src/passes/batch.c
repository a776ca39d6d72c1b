#include "passes/batch.h"

static bool varies(const ir_control *loop, const ir_value *x) { return x->region == loop->regions; }

/* Whether a gather or a product would become one long one, and not many short ones. */
static bool stays_one(const ir_control *loop, const ir_node *node) {
    if (node->op->kind == KIND_GATHER)
        return node->attrs.axis == 0 && !varies(loop, node->operands[0]);
    return node->results->type.rank == 2 && !varies(loop, node->operands[1]);
}

bool can_batch(const ir_control *loop, const ir_node *node) {
    const op_def *op = node->op;
    if (!op->batch || !loop_can_stack(loop, node->results)) return false;
    bool any_varies = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (!loop_can_stack(loop, node->operands[i])) return false;
        any_varies = any_varies || varies(loop, node->operands[i]);
    }
    /* A gather's check takes the trips along, and still names the one that failed. */
    bool indexes = op->kind == KIND_GATHER || op->kind == KIND_PRODUCT;
    return any_varies && (indexes ? stays_one(loop, node) : !op_can_fail(node));
}

ir_value *batch_node(rewriter *r, const ir_control *loop, const ir_node *node, ir_dim trips,
                     batch_fn all_trips_of) {
    ir_value **in = ARENA_NEW(r->scratch, ir_value *, node->operand_count);
    if (!in) return &r->g->poison;
    for (int i = 0; i < node->operand_count; i++) {
        ir_value *x = node->operands[i];
        in[i] = varies(loop, x) ? all_trips_of(r, x) : rewritten(r, x);
    }
    r->g->origin = node->origin;
    ir_type type = type_insert(rewritten_type(r, &node->results->type), 0, trips);
    /* cppcheck-suppress returnDanglingLifetime ; the type is only read */
    return node->op->batch(r->g, node, &type, in);
}

bool is_loop_input(const ir_control *loop, const ir_value *x) {
    return x == loop->index || (varies(loop, x) && x->port && x->port->kind == PORT_SCAN);
}

ir_value *batch_input(rewriter *r, const ir_control *loop, const ir_value *x, ir_dim trips) {
    if (!is_loop_input(loop, x)) return NULL;
    if (x == loop->index) return ir_iota(r->g, trips);
    return ir_slice(r->g, rewritten(r, x->port->init), 0, ir_int(r->g, 0), trips);
}

bool is_tiny(const ir_value *x) {
    return dtype_is_float(x->type.dtype) && type_is_static(&x->type) && type_count(&x->type) <= 8;
}

int64_t rough_count(const ir_type *type) { return rough_bytes(type) / gy_dtype_size(type->dtype); }

int64_t rough_bytes(const ir_type *type) {
    int64_t bytes = gy_dtype_size(type->dtype);
    for (int i = 0; i < type->rank; i++)
        bytes = size_mul(bytes, type->dims[i].of ? 1 : type->dims[i].n);
    return bytes;
}

/* What moves out takes memory for every trip. That is allowed if it is little, or in proportion to
   what the loop scans and stacks anyway; so a long loop that needs no memory still needs none. */
static bool can_afford(const ir_control *loop, int64_t bytes) {
    enum { LITTLE = 8 << 20, PROPORTION = 6 };

    int64_t held = 0;
    bool fixed = loop->limit && loop->limit->data;
    FOR_EACH (ir_port *, entry, loop->ports) {
        const ir_port *port = *entry;
        const ir_type *type = &port_inner_value(port)->type;
        if (port->kind != PORT_CARRY) held = size_add(held, rough_bytes(type));
        fixed = fixed && type_is_static(type);
    }
    return bytes <= size_mul(held, PROPORTION) ||
           (fixed && size_mul(bytes, *(const int64_t *)loop->limit->data) <= LITTLE);
}

void balance_add(balance *b, const ir_node *moved) {
    if (op_is_view(moved->op)) return;
    b->count++;
    if (op_is_elementwise(moved->op) && is_tiny(moved->results))
        b->saved += moved->op->cost * type_count(&moved->results->type);
    else
        b->has_large_work = true;
}

verdict judge(const ir_control *loop, balance b) {
    if (loop->first_step) return (verdict){0, "each step must stand alone"};
    if (loop->mapping) return (verdict){0, "it is a vmap"};
    if (!b.count || (!b.has_large_work && b.saved < size_mul(b.paid, 5) / 2))
        return (verdict){0, "no op gains by it"};
    if (loop->lean) return (verdict){0, "its gradient has a memory budget"};
    return can_afford(loop, b.bytes) ? (verdict){b.count, NULL}
                                     : (verdict){0, "that would take too much memory"};
}
