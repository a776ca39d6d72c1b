/* The rules for axes and for batching that many ops have in common. */
#include "ops/ops.h"

axis_use keeps_axes(const ir_node *node, int operand, int axis) {
    (void)node, (void)operand;
    return (axis_use){AXIS_KEPT, axis};
}

axis_use moves_own_axis(const ir_node *node, int operand, int axis) {
    (void)operand;
    return (axis_use){axis == node->attrs.axis ? AXIS_MOVED : AXIS_KEPT, axis};
}

axis_use mixes_own_axis(const ir_node *node, int operand, int axis) {
    (void)operand;
    return (axis_use){axis == node->attrs.axis ? AXIS_MIXED : AXIS_KEPT, axis};
}

axis_use folds_own_axes(const ir_node *node, int operand, int axis) {
    (void)operand;
    bool own = axis >= node->attrs.axis && axis < node->attrs.axis + node->attrs.span;
    return (axis_use){own ? AXIS_FOLDED : AXIS_KEPT, axis};
}

ir_value *batched_operand(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in,
                          int i) {
    if (in[i]->type.rank > node->operands[i]->type.rank) return in[i];
    return ir_broadcast(g, in[i], type_insert(in[i]->type, 0, type->dims[0]));
}

ir_value *batch_map(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in) {
    for (int i = 0; i < node->operand_count; i++) in[i] = batched_operand(g, node, type, in, i);
    return ir_emit(g, node->op, &node->attrs, type, in, node->operand_count);
}

ir_value *batch_along_axis(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in) {
    ir_node moved = *node;
    moved.attrs.axis++;
    return batch_map(g, &moved, type, in);
}
