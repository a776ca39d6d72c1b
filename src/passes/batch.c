#include "passes/batch.h"

static bool varies(const ir_control *loop, const ir_value *x) { return x->region == loop->regions; }

static bool works_along_axis(const op_def *op) {
    return op == &op_slice || op == &op_reverse || op == &op_concat || op == &op_sum ||
           op == &op_reduce_max || op == &op_reduce_min || op == &op_cumsum;
}

bool keeps_first_axis(const ir_node *node) {
    const op_def *op = node->op;
    const ir_type *from = &node->operands[0]->type, *to = &node->results->type;
    if (op == &op_transpose) return node->attrs.order[0] == 0;
    if (op == &op_broadcast) return !from->rank || from->rank == to->rank;
    if (op == &op_reshape) return !from->rank || (to->rank && dim_same(from->dims[0], to->dims[0]));
    return !works_along_axis(op) || node->attrs.axis > 0;
}

bool can_batch(const ir_control *loop, const ir_node *node) {
    const op_def *op = node->op;
    if (node->result_count != 1 || !loop_can_stack(loop, node->results)) return false;
    bool any_varies = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (!loop_can_stack(loop, node->operands[i])) return false;
        any_varies = any_varies || varies(loop, node->operands[i]);
    }
    if (!any_varies) return false;
    /* Skipped rows leave zeros in the stacks, from which these could make NaN. */
    bool partial =
        op_is_elementwise(op) && (!op->map[GY_I64] || op == &op_mod || op == &op_floor_div);
    if (loop->lengths && partial) return false;
    if (op == &op_gather) return node->attrs.axis == 0 && !varies(loop, node->operands[0]);
    if (op == &op_matmul) return node->results->type.rank == 2 && !varies(loop, node->operands[1]);
    return !op_can_fail(node) && (op_is_elementwise(op) || works_along_axis(op) ||
                                  op == &op_reshape || op == &op_broadcast || op == &op_transpose);
}

ir_value *batch_node(rewriter *r, const ir_control *loop, const ir_node *node, ir_dim trips,
                     batch_fn all_trips_of) {
    ir_graph *g = r->g;
    const op_def *op = node->op;
    ir_value **in = ARENA_NEW(r->scratch, ir_value *, node->operand_count);
    if (!in) return &g->poison;
    for (int i = 0; i < node->operand_count; i++) {
        ir_value *x = node->operands[i];
        in[i] = varies(loop, x) ? all_trips_of(r, x) : rewritten(r, x);
        if (!varies(loop, x) && (op_is_elementwise(op) || op == &op_concat))
            in[i] = ir_broadcast(g, in[i], type_insert(in[i]->type, 0, trips));
    }
    g->origin = node->origin;
    if (op == &op_matmul) return ir_matmul(g, in[0], in[1]);

    ir_type type = type_insert(rewritten_type(r, &node->results->type), 0, trips);
    ir_attrs attrs = node->attrs;
    attrs.axis += works_along_axis(op);
    if (op == &op_gather) attrs.n++;
    for (int i = 0; op == &op_transpose && i < type.rank; i++)
        attrs.order[i] = i ? node->attrs.order[i - 1] + 1 : 0;
    while (op == &op_broadcast && in[0]->type.rank < type.rank && !ir_failed(g))
        in[0] = ir_expand(g, in[0], 1);
    return ir_emit(g, op, &attrs, &type, in, node->operand_count);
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
        const ir_type *type = &(port->param ? port->param : port->yields[0])->type;
        if (port->kind != PORT_CARRY) held = size_add(held, rough_bytes(type));
        fixed = fixed && type_is_static(type);
    }
    return bytes <= size_mul(held, PROPORTION) ||
           (fixed && size_mul(bytes, *(const int64_t *)loop->limit->data) <= LITTLE);
}

verdict judge(const ir_control *loop, int count, int64_t bytes) {
    if (loop->first_step) return (verdict){0, "each step must stand alone"};
    if (!count) return (verdict){0, "no op gains by it"};
    if (loop->lean) return (verdict){0, "its gradient has a memory budget"};
    return can_afford(loop, bytes) ? (verdict){count, NULL}
                                   : (verdict){0, "that would take too much memory"};
}
