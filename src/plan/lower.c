/* Turns tasks into instructions, and drives the planning. */
#include <limits.h>

#include "ir/uses.h"
#include "plan/planner.h"
#include "variables/variable.h"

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
    for (int i = 0; i < type->rank; i++) tensor.dims[i] = reg_of_dim(p, type->dims[i]);
    return tensor;
}

/* Checks what needs it. The operands from `first_dense` on are made dense, and noted as `part`; of
   the others, the check sees only the shapes. */
static void prepare(planner *p, const ir_node *node, int first_dense) {
    const place nowhere = {&p->foreign, {0}};
    for (int i = first_dense; i < node->operand_count; i++)
        fact_of(p, node->operands[i])->part = dense_place_of(p, node->operands[i]);
    call_work *w = op_can_fail(node) ? call_new(p, node, node->operand_count) : NULL;
    if (!w) return;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        w->in[i] = call_tensor_at(p, &x->type, i < first_dense ? nowhere : fact_of(p, x)->part);
    }
    if (node->result_count) w->out = call_tensor_at(p, &node->results->type, nowhere);
    emit(p, (instruction){I_CHECK, .work = w});
}

static void count_list_write(planner *p, const ir_node *node) {
    int64_t runs = bound_needed(p, bound_of_live_writes(p, node));
    if (node->op == &op_list_sum) p->list_sums = size_add(p->list_sums, runs);
    int64_t bytes =
        node->op == &op_list_set ? bound_needed(p, bound_of_bytes(p, &node->operands[2]->type)) : 0;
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
    emit(p, (instruction){I_EVAL, y->type.depth ? reg_of(p, y) : 0, .work = w});
}

/* ---- Reading and writing at one position, which is a nest on part of a tensor */

static bool has_one_position(const ir_node *node) {
    if (node->op->kind != KIND_GATHER && node->op->kind != KIND_SCATTER) return false;
    const ir_type *positions = &node->operands[1]->type;
    return type_is_static(positions) && type_count(positions) == 1;
}

static void lower_part(planner *p, const ir_node *node) {
    if (!p->task->late) prepare(p, node, 1);
    const ir_value *x = node->operands[0], *index = node->operands[1], *y = node->results;
    int axis = node->attrs.axis, zero = reg_int(p, 0);
    int start = in_register(index) ? reg_of(p, index) : reg_new(p, &(ir_type){.dtype = GY_I64});
    if (!in_register(index))
        emit_transfer(p, I_LOAD_1, &index->type, start, fact_of(p, index)->part, zero, zero);
    bool is_slice = node->op == &op_update_slice, reads = node->op->kind == KIND_GATHER;
    ir_type part = is_slice ? node->operands[2]->type : type_with(x->type, axis, dim_fixed(1));

    writer writes = {WRITES_DENSE, node->operands, node->operand_count, 0, !reads};
    place result = destination_over(p, y, &writes, reads ? NULL : x);
    if (!reads) emit_copy(p, &y->type, result, place_of(p, x));
    place within = place_advance(p, reads ? place_of(p, x) : result, &x->type, axis, start);
    place apart = reads ? result : fact_of(p, node->operands[2])->part;
    apart = place_dense(p, apart.storage, apart.at.base, apart.at.offset, &part);
    if (in_register(y))
        emit_transfer(p, I_LOAD_1, &y->type, reg_of(p, y), within, zero, zero);
    else if (reads)
        emit_copy(p, &part, apart, within);
    else if (is_slice && !node->attrs.flag)
        emit_copy(p, &part, within, apart);
    else
        emit_addition(p, &part, within, apart);
}

/* ---- Ops with kernels of their own */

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

static gemm_work *gemm_new(planner *p, const ir_type *type, ir_dim k) {
    gemm_work *w = ARENA_NEW(&p->plan->arena, gemm_work, 1);
    if (!w) return NULL;
    w->kernels = kernels_for(p->options.isa, type->dtype);
    w->rank = type->rank;
    for (int i = 0; i < type->rank; i++) w->dims[i] = reg_of_dim(p, type->dims[i]);
    w->k = reg_of_dim(p, k);
    w->element_size = (int)gy_dtype_size(type->dtype);
    p->plan->multiplies = true;
    return w;
}

static void lower_matmul(planner *p, const ir_node *node) {
    const ir_value *a = node->operands[0], *b = node->operands[1], *y = node->results;
    int last = y->type.rank - 1;
    gemm_work *w = gemm_new(p, &y->type, a->type.dims[last]);
    if (!w) return;
    w->packed = ir_is(b, &op_pack);
    w->has_addend = node->operand_count == 3;
    w->a = touch(p, place_of(p, a));
    w->b = touch(p, place_of(p, b));
    const ir_value *lengths = fact_of(p, y)->lengths;
    if (lengths) {
        w->padding = fact_of(p, y)->padding;
        w->lengths = touch(p, dense_place_of(p, lengths));
        w->length_count = reg_of_dim(p, lengths->type.dims[0]);
    }
    writer writes = {WRITES_ROWS, node->operands, node->operand_count, 2, 3};
    if (w->has_addend) {
        place addend = place_of(p, node->operands[2]);
        if (!reg_is(p, addend.at.strides[last], 1) && !dim_is(y->type.dims[last], 1))
            addend = dense_place_of(p, node->operands[2]);
        w->addend = touch(p, addend);
    }
    w->c = touch(p, destination_over(p, y, &writes, w->has_addend ? node->operands[2] : NULL));
    int tiles = lengths ? 0 : tiling_for(p, node->operands, 1, last > 1 ? last - 1 : 1);
    emit(p, (instruction){I_GEMM, .a = tiles, .work = w});
}

static bool is_committed(const planner *p, const gy_var *var, int after, int until) {
    FOR_EACH (const task *, commit, p->commits) {
        const commit_targets *targets = (*commit)->node->attrs.payload;
        for (int i = 0;
             (*commit)->position > after && (*commit)->position <= until && i < targets->count; i++)
            if (targets->vars[i] == var) return true;
    }
    return false;
}

/* A variable that the program never writes stays packed from call to call. */
static void lower_pack(planner *p, const ir_node *node) {
    const ir_value *b = node->operands[0];
    gemm_work *w = gemm_new(p, &b->type, b->type.dims[0]);
    if (!w) return;
    ir_type padded = b->type;
    bool fixed = type_is_static(&padded);
    padded.dims[1] = dim_fixed(PACK_COLUMNS);
    int64_t bound = size_add(bound_of_bytes(p, &b->type), bound_of_bytes(p, &padded));
    storage *s = storage_new(p, fixed, bound);
    if (!fixed)
        storage_allocate(p, s, I_ALLOCATE,
                         reg_apply(p, I_ADD, reg_bytes(p, &b->type), reg_bytes(p, &padded)), bound);
    place at = place_dense(p, s, s->base, 0, &b->type);
    settle(p, node->results, at);
    w->b = touch(p, place_of(p, b));
    w->c = touch(p, at);

    gy_var *var = fixed ? variable_behind(b) : NULL;
    if (is_committed(p, var, 0, INT_MAX)) var = NULL;
    int guard = -1;
    if (var) {
        s->start = 0;
        s->end = INT_MAX;
        int version = reg_new(p, &(ir_type){.dtype = GY_I64});
        if (!planner_failed(p)) p->plan->registers.at[version].i = -1;
        guard = emit(p, (instruction){I_IF_CHANGED, version, reg_address(p, var, NULL, NULL)});
    }
    emit(p, (instruction){I_PACK, .work = w});
    if (var) land(p, guard);
}

/* A load is the variable's own memory, unless it is still needed when a commit overwrites that. */
static void lower_load(planner *p, const ir_node *node) {
    gy_var *var = (gy_var *)node->attrs.payload;
    const ir_value *y = node->results;
    place own = place_of_variable(p, var), at = own;
    int zero = reg_int(p, 0);
    if (in_register(y)) {
        emit_transfer(p, I_LOAD_1, &y->type, reg_of(p, y), own, zero, zero);
        return;
    }
    if (is_committed(p, var, p->now, fact_of(p, y)->last_use)) at = place_new(p, &y->type);
    emit_copy(p, &y->type, at, own);
    settle(p, y, at);
}

static void lower_node(planner *p, const ir_node *node) {
    const op_def *op = node->op;
    if (op_is_view(op)) {
        prepare(p, node, 1);
        lower_view(p, node);
        if (op == &op_partition && node->attrs.order[0] > 1) p->batch_cut = node->results;
    } else if (op == &op_loop)
        lower_loop(p, p->task);
    else if (op == &op_case)
        lower_case(p, p->task);
    else if (op == &op_load)
        lower_load(p, node);
    else if (op == &op_concat)
        lower_concat(p, node);
    else if (op == &op_pack)
        lower_pack(p, node);
    else if (op == &op_matmul && dtype_is_float(node->results->type.dtype))
        lower_matmul(p, node);
    else if (fold_combiner(node))
        lower_fold(p, node);
    else if (has_one_position(node))
        lower_part(p, node);
    else if (op_is_elementwise(op))
        lower_scalar(p, node);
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
        if (t->kind == TASK_PREPARE) prepare(p, t->node, 1);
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
                 .foreign = {.kind = STORAGE_FOREIGN}};
    out->graph = g;
    p.facts = ARENA_NEW(&scratch, fact, g->value_count);
    p.uses = ir_count_uses(g, &scratch);
    block top = {0};
    reg_new_address(&p); /* REG_SELF */
    if (!planner_failed(&p)) survey_families(&p, &g->top);
    if (!planner_failed(&p)) survey_padding(&p, &g->top);
    if (!planner_failed(&p) && schedule(&p, &top, &g->top)) {
        find_lifetimes(&p, &top);
        lower_block(&p, &top);
        emit(&p, (instruction){I_END});
    }
    if (!planner_failed(&p)) assign_memory(&p);

    /* A sum may copy a path for each element; and registers still hold the last step's lists. */
    int64_t sums = size_mul(p.list_sums, list_write_cost(p.largest_element));
    out->list_bound = size_mul(size_add(out->list_bound, sums), p.list_sums ? 4 : 2);
    bool ok = !planner_failed(&p);
    arena_free(&scratch);
    return ok;
}
