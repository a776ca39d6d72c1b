/* Local identities. Each keeps the node's type, and its value up to rounding and the sign of zero;
   none hides a NaN, or a check that could fail. */
#include <math.h>
#include <stdlib.h>

#include "passes/passes.h"

static ir_value *emit_like(ir_graph *g, const ir_node *node, const ir_type *type,
                           ir_value **operands) {
    return ir_emit(g, node->op, &node->attrs, type, operands, node->operand_count);
}

/* f(broadcast(a), broadcast(b)) = broadcast(f(a, b)) */
static ir_value *compute_small(ir_graph *g, const ir_node *node) {
    ir_type small = type_scalar(node->results->type.dtype);
    ir_value *operands[3];
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = ir_unbroadcast(node->operands[i]);
        if (operands[i] == node->operands[i]) return NULL;
        broadcast_shapes(&small, &operands[i]->type);
    }
    if (type_same_shape(&small, &node->results->type)) return NULL;
    for (int i = 0; i < node->operand_count; i++) operands[i] = ir_broadcast(g, operands[i], small);
    return ir_broadcast(g, emit_like(g, node, &small, operands), node->results->type);
}

/* A tensor of one element is cheaper to compute as a scalar. */
static ir_value *compute_scalar(ir_graph *g, const ir_node *node) {
    ir_type type = type_scalar(node->results->type.dtype);
    ir_value *operands[3];
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = ir_reshape(g, ir_unbroadcast(node->operands[i]), type);
    return ir_broadcast(g, emit_like(g, node, &type, operands), node->results->type);
}

/* a + (zeros with a part added) = a with that part added */
static ir_value *add_in_place(ir_graph *g, ir_value *a, const ir_value *b) {
    bool adds = ir_is(b, &op_scatter_add) || (ir_is(b, &op_update_slice) && b->node->attrs.flag);
    if (!adds || !ir_is_filled(ir_operand(b, 0), 0) || b->region != g->region) return NULL;
    return emit_like(g, b->node, &b->type, (ir_value *[]){a, ir_operand(b, 1), ir_operand(b, 2)});
}

static ir_value *simplify_add(ir_graph *g, ir_value *a, ir_value *b) {
    return ir_is(b, &op_neg) ? ir_sub(g, a, ir_operand(b, 0)) : add_in_place(g, a, b);
}

/* Of a constant that is broadcast. */
static double number_in(ir_value *x) {
    return number_get(x->type.dtype, ir_unbroadcast(x)->data, 0);
}

/* Each multiplication rounds, so beyond these the library's power is more exact. */
static bool is_few_halves(ir_value *x) {
    enum { MOST = 16 };
    for (int halves = -MOST; halves <= MOST; halves++)
        if (ir_is_filled(x, halves / 2.0)) return true;
    return false;
}

/* Multiplying by its reciprocal gives the same as dividing by it, and sooner. */
static bool is_power_of_two(ir_value *x) {
    int exponent;
    return ir_unbroadcast(x)->data && type_count(&ir_unbroadcast(x)->type) == 1 &&
           fabs(frexp(number_in(x), &exponent)) == 0.5 && abs(exponent) < 100;
}

static ir_value *power(ir_graph *g, ir_value *x, int n) {
    if (n < 0) return power(g, ir_div(g, ir_like(g, x, 1), x), -n);
    if (n < 2) return n ? x : ir_broadcast(g, ir_like(g, x, 1), x->type);
    ir_value *half = power(g, x, n / 2), *even = ir_mul(g, half, half);
    return n % 2 ? ir_mul(g, even, x) : even;
}

/* Where `sqrt` gives -0 for -0 and NaN for -infinity, `pow` gives 0 and infinity. */
static ir_value *power_in_halves(ir_graph *g, ir_value *x, int halves) {
    if (halves % 2 == 0) return power(g, x, halves / 2);
    if (halves < 0) return ir_div(g, ir_like(g, x, 1), power_in_halves(g, x, -halves));
    ir_value *usual = ir_mul(g, power(g, x, halves / 2), ir_unary(g, &op_sqrt, x));
    return ir_where(g, ir_equal(g, x, ir_like(g, x, -INFINITY)), ir_like(g, x, INFINITY),
                    ir_unary(g, &op_abs, usual));
}

static ir_value *simplify_elementwise(ir_graph *g, const ir_node *node) {
    const op_def *op = node->op;
    ir_value *const *x = node->operands;
    gy_dtype dtype = node->results->type.dtype;
    for (int i = 0; op == &op_add && i < 2; i++) {
        if (ir_is_filled(x[1 - i], 0)) return x[i];
        ir_value *y = simplify_add(g, x[i], x[1 - i]);
        if (y) return y;
    }
    if (op == &op_sub && ir_is_filled(x[1], 0)) return x[0];
    if (op == &op_sub && ir_is(x[1], &op_neg)) return ir_add(g, x[0], ir_operand(x[1], 0));
    if ((op == &op_mul || op == &op_div) && ir_is_filled(x[1], 1)) return x[0];
    if (op == &op_mul && ir_is_filled(x[0], 1)) return x[1];
    if (op == &op_neg && ir_is(x[0], &op_neg)) return ir_operand(x[0], 0);
    if (op == &op_where && (x[1] == x[2] || ir_is_filled(x[0], 1))) return x[1];
    if (op == &op_where && ir_is_filled(x[0], 0)) return x[2];
    if (op == &op_where && ir_is(x[1], op) && ir_operand(x[1], 0) == x[0])
        return ir_where(g, x[0], ir_operand(x[1], 1), x[2]);
    for (int i = 0; op == &op_minimum && dtype == GY_BOOL && i < 2; i++)
        if (ir_is_filled(x[i], 0)) return x[i];
    if (op == &op_pow && is_few_halves(x[1]))
        return power_in_halves(g, x[0], (int)(2 * number_in(x[1])));
    if (op == &op_div && is_power_of_two(x[1]))
        return ir_mul(g, x[0], ir_like(g, x[0], 1 / number_in(x[1])));

    /* A choice between two literals need not be made in 64 bits. */
    if (op == &op_casts[dtype] && ir_is(x[0], &op_where) &&
        ir_unbroadcast(ir_operand(x[0], 1))->data && ir_unbroadcast(ir_operand(x[0], 2))->data) {
        ir_value *if_true = ir_cast(g, ir_operand(x[0], 1), dtype);
        return ir_where(g, ir_operand(x[0], 0), if_true, ir_cast(g, ir_operand(x[0], 2), dtype));
    }
    const ir_type *type = &node->results->type;
    bool lone = type->rank && type_is_static(type) && type_count(type) == 1;
    return lone ? compute_scalar(g, node) : compute_small(g, node);
}

static ir_value *part_of_concat(const ir_node *slice) {
    const ir_node *concat = slice->operands[0]->node;
    if (concat->op != &op_concat || concat->attrs.axis != slice->attrs.axis ||
        !slice->operands[1]->data)
        return NULL;
    int64_t start = *(const int64_t *)slice->operands[1]->data;
    for (int i = 0; i < concat->operand_count && start >= 0; i++) {
        ir_value *part = concat->operands[i];
        if (start == 0 && type_same(&part->type, &slice->results->type)) return part;
        if (part->type.dims[concat->attrs.axis].of) return NULL;
        start -= part->type.dims[concat->attrs.axis].n;
    }
    return NULL;
}

static ir_value *simplify_view(ir_graph *g, const ir_node *node) {
    const op_def *op = node->op;
    ir_value *x = node->operands[0];
    const ir_type *type = &node->results->type;
    if (op == &op_partition) return NULL;
    if (op != &op_transpose && op != &op_reverse && type_same(&x->type, type)) return x;
    if (op == &op_broadcast) return ir_is(x, op) ? ir_broadcast(g, ir_operand(x, 0), *type) : NULL;
    if (ir_unbroadcast(x) != x && !ir_unbroadcast(x)->type.rank)
        return ir_broadcast(g, ir_unbroadcast(x), *type);
    if (op == &op_reshape && ir_is(x, op) && !op_can_fail(x->node))
        return ir_reshape(g, ir_operand(x, 0), *type);
    if (op == &op_reverse && ir_is(x, op) && x->node->attrs.axis == node->attrs.axis)
        return ir_operand(x, 0);
    if (op == &op_transpose && ir_is(x, op)) {
        uint8_t order[GY_MAX_RANK] = {0};
        for (int i = 0; i < type->rank; i++) order[i] = x->node->attrs.order[node->attrs.order[i]];
        return ir_transpose(g, ir_operand(x, 0), order);
    }
    return op == &op_slice ? part_of_concat(node) : NULL;
}

/* Zeros with their start replaced are a concat, whose parts can be computed where they belong. */
static ir_value *simplify_update(ir_graph *g, const ir_node *node) {
    ir_value *x = node->operands[0], *part = node->operands[2];
    if (type_same(&part->type, &x->type)) return node->attrs.flag ? ir_add(g, x, part) : part;
    int axis = node->attrs.axis;
    ir_dim size = x->type.dims[axis], count = part->type.dims[axis];
    if (!count.of || node->attrs.span || !ir_is_filled(x, 0))
        return NULL; /* so it starts at 0, to be safe */
    ir_dim rest = dim_from(g, ir_sub(g, ir_dim_value(g, size), count.of), INT64_MAX);
    return IR_EMIT(g, &op_concat, ATTRS(.axis = axis), &x->type, part,
                   ir_zeros(g, type_with(x->type, axis, rest)));
}

static bool is_turned(const ir_value *x) {
    return ir_is(x, &op_transpose) && x->type.rank == 2 && x->node->attrs.order[0] == 1;
}

/* Turning a vector is a reshape, which keeps it dense. */
static ir_value *turn(ir_graph *g, ir_value *x) {
    ir_type type = type_with(type_with(x->type, 0, x->type.dims[1]), 1, x->type.dims[0]);
    return dim_is(type.dims[0], 1) || dim_is(type.dims[1], 1) ? ir_reshape(g, x, type)
                                                              : ir_swap_last(g, x);
}

/* Whether a map reads a turned matrix, and otherwise only broadcasts. */
static bool reads_turned(const ir_node *node) {
    bool any = false;
    for (int i = 0; i < node->operand_count; i++) {
        any = any || is_turned(node->operands[i]);
        if (!is_turned(node->operands[i]) && !ir_is(node->operands[i], &op_broadcast)) return false;
    }
    return any;
}

/* f(a', b') = f(a, b)', which keeps the batch on the first axis of what is computed. */
static ir_value *turn_map(ir_graph *g, const ir_node *node) {
    const ir_type *turned = &node->results->type;
    ir_type type = type_with(type_with(*turned, 0, turned->dims[1]), 1, turned->dims[0]);
    ir_value *operands[3];
    for (int i = 0; i < node->operand_count; i++) {
        ir_value *x = ir_operand(node->operands[i], 0);
        if (!is_turned(node->operands[i]) && x->type.rank)
            x = x->type.rank == 1 ? ir_expand(g, x, 1) : turn(g, x);
        operands[i] = ir_broadcast(g, x, type);
    }
    return ir_swap_last(g, emit_like(g, node, &type, operands));
}

/* W x = (x' W')' in a loop, where W does not change and x is a column or is turned already.
   Lifting, packing and splitting all look for the weights on the right. W' must get hoisted, or
   the new product would be turned back. */
static ir_value *simplify_product(ir_graph *g, const ir_node *node) {
    ir_value *w = node->operands[0], *x = node->operands[1];
    const ir_node *owner = g->region->owner;
    if (!g->hoist || !owner || g->region->closed || !ir_is_loop(owner) ||
        owner->control->first_step || control_is_parts(owner->control) ||
        node->operand_count != 2 || x->type.rank != 2 || w->region == g->region ||
        x->region != g->region || !(dim_is(x->type.dims[1], 1) || is_turned(x)))
        return NULL;
    ir_value *row = turn(g, x);
    return turn(g, ir_matmul(g, row, ir_swap_last(g, w)));
}

ir_value *simplify_algebra(ir_graph *g, const ir_node *node) {
    if (op_can_fail(node)) return NULL;
    if ((node->op == &op_add || node->op == &op_where) && reads_turned(node))
        return turn_map(g, node);
    if (op_is_elementwise(node->op)) return simplify_elementwise(g, node);
    if (op_is_view(node->op)) return simplify_view(g, node);
    if (node->op == &op_matmul) return simplify_product(g, node);
    if (node->op == &op_sum && ir_is(node->operands[0], &op_neg))
        return ir_neg(g,
                      emit_like(g, node, &node->results->type, node->operands[0]->node->operands));
    return node->op == &op_update_slice ? simplify_update(g, node) : NULL;
}
