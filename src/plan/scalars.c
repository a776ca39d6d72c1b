/* Scalar work. The commonest ops have opcodes of their own, and the rest call a kernel. */
#include "plan/planner.h"

static const typed_op arithmetic[] = {
    [I_ADD_F32] = {&op_add, GY_F32, GY_F32, 2}, [I_SUB_F32] = {&op_sub, GY_F32, GY_F32, 2},
    [I_MUL_F32] = {&op_mul, GY_F32, GY_F32, 2}, [I_DIV_F32] = {&op_div, GY_F32, GY_F32, 2},
    [I_ADD_F64] = {&op_add, GY_F64, GY_F64, 2}, [I_SUB_F64] = {&op_sub, GY_F64, GY_F64, 2},
    [I_MUL_F64] = {&op_mul, GY_F64, GY_F64, 2}, [I_DIV_F64] = {&op_div, GY_F64, GY_F64, 2},
    [I_ADD] = {&op_add, GY_I64, GY_I64, 2},     [I_SUB] = {&op_sub, GY_I64, GY_I64, 2},
    [I_MUL] = {&op_mul, GY_I64, GY_I64, 2},     [I_SIZE_MUL] = {&op_size_mul, GY_I64, GY_I64, 2},
};

static typed_op typed_op_of_node(const ir_node *node) {
    int count = node->operand_count;
    return (typed_op){node->op, node->operands[count - 1]->type.dtype, node->results->type.dtype,
                      count};
}

static opcode opcode_for(typed_op op) {
    for (opcode code = I_ADD_F32; code < I_SCALAR; code++)
        if (arithmetic[code].op == op.op && arithmetic[code].from == op.from) return code;
    return I_SCALAR;
}

typed_op scalar_op_of(const plan *p, const instruction *i) {
    return i->op == I_SCALAR ? typed_op_of_node(p->origins.at[i - p->code.at]) : arithmetic[i->op];
}

op_map kernel_for(cpu_isa isa, typed_op op) {
    bool widens = op.op == &op_casts[op.to] && (op.from == GY_BOOL || op.from == GY_U8);
    const kernel_set *set = kernels_for(isa, widens ? op.to : op.from);
    op_map fast = set ? set->find_map(widens ? "from_u8" : op.op->name) : NULL;
    return fast ? fast : op.op->map[op.from];
}

/* Only a float goes straight to its carry: an integer may still be in use as a size. */
void lower_scalar(planner *p, const ir_node *node) {
    const ir_value *y = node->results;
    const wish *w = &fact_of(p, y)->wish;
    if (w->kind == WISH_CARRY && dtype_is_float(y->type.dtype) &&
        fact_of(p, w->as)->last_use <= p->now)
        fact_of(p, y)->reg = reg_of(p, w->as);
    int in[3];
    for (int i = 0; i < 3; i++) in[i] = reg_of(p, node->operands[i < node->operand_count ? i : 0]);
    typed_op op = typed_op_of_node(node);
    emit(p, (instruction){opcode_for(op),
                          reg_of(p, y),
                          in[0],
                          in[1],
                          in[2],
                          {.kernel = kernel_for(p->options.isa, op)}});
}
