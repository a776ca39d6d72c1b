#include "plan/lower.h"

#include "ir/uses.h"
#include "passes/late.h"
#include "plan/nests.h"

/* ---- Ops that run their reference kernels */

call_work *call_new(planner *p, const ir_node *node, int count) {
    call_work *w = arena_new(&p->plan->arena, 1, sizeof *w + (size_t)count * sizeof(call_tensor));
    if (!w) return NULL;
    w->node = node;
    w->count = count;
    if (count > p->plan->most_tensors) p->plan->most_tensors = count;
    return w;
}

call_tensor call_tensor_at(planner *p, const ir_type *type, place at) {
    strided a = touch(p, at);
    call_tensor tensor = {type->dtype, type->rank, {0}, a.base, a.offset};
    for (int i = 0; i < type->rank; i++) tensor.dims[i] = slot_of_dim(p, type->dims[i]);
    return tensor;
}

/* Makes the node's check, if it needs one. That sees the elements of the operands from `first` up
   to `end`, and only the shapes of the others. */
static void lower_check(planner *p, const ir_node *node, int first, int end) {
    const place nowhere = {&p->foreign, {0}};
    call_work *w = op_can_fail(node) ? call_new(p, node, node->operand_count) : NULL;
    if (!w) return;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        w->in[i] =
            call_tensor_at(p, &x->type, i < first || i >= end ? nowhere : dense_place_of(p, x));
    }
    if (node->result_count) w->out = call_tensor_at(p, &node->results->type, nowhere);
    emit(p, (step){STEP_CHECK, .call = w});
}

/* Does all that can fail of a node that is not fused. Its operands from `first` on are made dense,
   and noted as `part`. */
static void prepare(planner *p, const ir_node *node, int first) {
    for (int i = first; i < node->operand_count; i++)
        fact_of(p, node->operands[i])->part = dense_place_of(p, node->operands[i]);
    lower_check(p, node, first, node->operand_count);
}

static void count_list_write(planner *p, const ir_node *node) {
    int64_t runs = bound_needed(p, bound_of_live_writes(p, node));
    if (node->op == &op_list_sum || node->op == &op_list_select)
        p->list_sums = size_add(p->list_sums, runs);
    int64_t bytes =
        node->op == &op_list_set ? bound_needed(p, bound_of_bytes(p, &node->operands[2]->type)) : 0;
    p->plan->has_lists_in_rows = p->plan->has_lists_in_rows || p->is_in_rows;
    p->largest_element = size_max(p->largest_element, bytes);
    p->plan->list_bound = size_add(p->plan->list_bound, size_mul(runs, list_write_cost(bytes)));
}

static void lower_call(planner *p, const ir_node *node) {
    int in_place = (node->op->flags & OP_IN_PLACE) != 0;
    if (!p->task->late) prepare(p, node, in_place);
    call_work *w = node->op->eval ? call_new(p, node, node->operand_count) : NULL;
    if (!w) return;
    const ir_value *y = node->results;
    writer writes = {WRITES_DENSE, node->operands, node->operand_count, 0, in_place};
    place at = destination_over(p, y, &writes, in_place ? node->operands[0] : NULL);
    if (in_place) emit_copy(p, &y->type, at, place_of(p, node->operands[0]));
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        w->in[i] = call_tensor_at(p, &x->type, i < in_place ? at : fact_of(p, x)->part);
    }
    w->out = call_tensor_at(p, &y->type, at);
    if (y->type.depth && node->op != &op_list_get) count_list_write(p, node);
    emit(p, (step){STEP_CALL, .call = w, .result = y->type.depth ? slot_of(p, y) : 0});
}

/* ---- Reading and writing at one position, which is a nest on part of a tensor */

static void prepare_change(planner *p, const ir_node *node) {
    bool is_indexed = node->op->kind == KIND_GATHER || node->op->kind == KIND_SCATTER;
    if (is_fusable(node) || (is_indexed && node->op != &op_scatter_add))
        lower_check(p, node, 1, 2);
    else
        prepare(p, node, 1);
}

static void lower_part(planner *p, const ir_node *node) {
    if (!p->task->late) prepare_change(p, node);
    const ir_value *x = node->operands[0], *index = node->operands[1], *y = node->results;
    int axis = node->attrs.axis, zero = slot_int(p, 0);
    int start = in_slot(index) ? slot_of(p, index) : slot_new(p, &(ir_type){.dtype = GY_I64});
    if (!in_slot(index))
        emit_transfer(p, STEP_LOAD, &index->type, start, place_of(p, index), zero, zero);
    bool is_slice = node->op == &op_update_slice, reads = node->op->kind == KIND_GATHER;
    ir_type part = is_slice ? node->operands[2]->type : type_with(x->type, axis, dim_fixed(1));

    writer writes = {WRITES_DENSE, node->operands, node->operand_count, 0, !reads};
    place result = destination_over(p, y, &writes, reads ? NULL : x);
    if (!reads) emit_copy(p, &y->type, result, place_of(p, x));
    place within = place_advance(p, reads ? place_of(p, x) : result, &x->type, axis, start);
    place apart = reads      ? result
                  : is_slice ? place_of(p, node->operands[2])
                             : fact_of(p, node->operands[2])->part;
    if (!is_slice) apart = place_dense(p, apart.storage, apart.at.base, apart.at.offset, &part);
    if (in_slot(y))
        emit_transfer(p, STEP_LOAD, &y->type, slot_of(p, y), within, zero, zero);
    else if (reads)
        emit_copy(p, &part, apart, within);
    else if (is_slice && !node->attrs.flag)
        emit_copy(p, &part, within, apart);
    else
        emit_addition(p, &part, within, apart);
}

/* ---- Scalars, views and the like */

/* Only a float goes straight to its carry: an integer may still be in use as a size. */
static void lower_scalar(planner *p, const ir_node *node) {
    const ir_value *y = node->results;
    const wish *w = &fact_of(p, y)->wish;
    if (w->kind == WISH_CARRY && dtype_is_float(y->type.dtype) &&
        fact_of(p, w->as)->last_use <= p->now)
        fact_of(p, y)->slot = slot_of(p, w->as);
    int in[3] = {0}, count = node->operand_count;
    for (int i = 0; i < count; i++) in[i] = slot_of(p, node->operands[i]);
    typed_op op = {node->op, node->operands[count - 1]->type.dtype, y->type.dtype, count};
    emit_apply(p, op, slot_of(p, y), in);
}

static void lower_view(planner *p, const ir_node *node) {
    const ir_value *y = node->results;
    int zero = slot_int(p, 0);
    lower_check(p, node, 1, node->operand_count);
    if (in_slot(y)) {
        emit_transfer(p, STEP_LOAD, &y->type, slot_of(p, y), place_of(p, node->operands[0]), zero,
                      zero);
        return;
    }
    place shown = place_of_view(p, node), at = shown;
    if (fact_of(p, y)->root == y) { /* see `shown_by` */
        at = place_new(p, &y->type);
        emit_copy(p, &y->type, at, shown);
    }
    settle(p, y, at);
}

static void lower_concat(planner *p, const ir_node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        const wish *w = &fact_of(p, x)->wish;
        bool is_there = fact_of(p, x)->granted && w->kind == WISH_PART && w->as == node->results &&
                        w->part == i;
        if (is_there)
            touch(p, place_of(p, x));
        else
            emit_copy(p, &x->type, concat_part(p, node, i), place_of(p, x));
    }
}

/* A load is the variable's own memory, unless it is still needed when a commit overwrites that. */
static void lower_load(planner *p, const ir_node *node) {
    gy_var *var = (gy_var *)node->attrs.payload;
    const ir_value *y = node->results;
    place own = place_of_variable(p, var), at = own;
    int zero = slot_int(p, 0);
    if (in_slot(y)) {
        emit_transfer(p, STEP_LOAD, &y->type, slot_of(p, y), own, zero, zero);
        return;
    }
    if (is_committed(p, var, p->now, fact_of(p, y)->last_use)) at = place_new(p, &y->type);
    emit_copy(p, &y->type, at, own);
    settle(p, y, at);
}

static void lower_node(planner *p, const ir_node *node) {
    const op_def *op = node->op;
    if (node->control)
        lower_control(p, p->task);
    else if (is_fusable(node))
        lower_group(p, p->task);
    else if (op->kind == KIND_MAP)
        lower_scalar(p, node);
    else if (op->kind == KIND_VIEW)
        lower_view(p, node);
    else if (op->kind == KIND_JOIN)
        lower_concat(p, node);
    else if (op->kind == KIND_GATHER || op->kind == KIND_SCATTER)
        lower_part(p, node);
    else if (op->kind == KIND_PRODUCT && dtype_is_float(node->results->type.dtype))
        lower_product(p, node);
    else if (op == &op_pack)
        lower_pack(p, node);
    else if (op == &op_load)
        lower_load(p, node);
    else if (!lower_effect(p, node))
        lower_call(p, node);
}

void lower_block(planner *p, const block *b) {
    const task *owner = p->task;
    for (int i = 0; i < b->tasks.count && !planner_failed(p); i++) {
        const task *t = p->task = b->tasks.at[i];
        p->now = t->position;
        if (t->kind == TASK_GROUP) lower_group(p, t);
        if (t->kind == TASK_NODE) lower_node(p, t->node);
        if (t->kind == TASK_CHECK) lower_check(p, t->node, 1, 2);
        if (t->kind == TASK_PREPARE) prepare_change(p, t->node);
        if (t->kind == TASK_DECIDE) lower_decision(p, t->node);
    }
    p->task = owner;
    p->now = b->end;
}

bool plan_build(plan *out, const ir_graph *g, plan_options options) {
    arena scratch = {.allocator = out->arena.allocator, .error = out->arena.error};
    planner p = {.plan = out,
                 .options = options,
                 .scratch = &scratch,
                 .region = &g->top,
                 .end = &out->first,
                 .foreign = {.kind = STORAGE_FOREIGN}};
    out->graph = g;
    p.facts = ARENA_NEW(&scratch, fact, g->value_count);
    p.uses = ir_count_uses(g, &scratch);
    block top = {0};
    slot_new_address(&p); /* SLOT_SELF */
    if (p.uses)
        p.is_late = options.reuse ? find_late(g, p.uses, &scratch)
                                  : ARENA_NEW(&scratch, bool, g->value_count);
    if (!planner_failed(&p) && schedule(&p, &top, &g->top)) {
        find_lifetimes(&p, &top);
        lower_block(&p, &top);
    }
    if (!planner_failed(&p)) assign_memory(&p);

    /* A sum may copy a path for each element; and slots still hold the last step's lists. */
    int64_t sums = size_mul(p.list_sums, list_write_cost(p.largest_element));
    out->list_bound = size_mul(size_add(out->list_bound, sums), p.list_sums ? 4 : 2);
#ifdef GYRE_SANITIZE
    if (!planner_failed(&p)) plan_verify(out, &scratch);
#endif
    bool ok = !planner_failed(&p);
    arena_free(&scratch);
    return ok;
}
