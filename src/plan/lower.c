/* Turns tasks into instructions, and drives the planning. */
#include <limits.h>

#include "base/variable.h"
#include "ir/uses.h"
#include "plan/planner.h"

/* ---- Scalars */

static opcode scalar_opcode(const ir_node *node) {
    const op_def *const arithmetic[] = {&op_add, &op_sub, &op_mul, &op_div};
    gy_dtype dtype = node->results->type.dtype;
    for (int i = 0; i < 4; i++)
        if (node->op == arithmetic[i] && (dtype_is_float(dtype) || dtype == GY_I64))
            return (opcode)((dtype == GY_F32   ? I_ADD_F32
                             : dtype == GY_F64 ? I_ADD_F64
                                               : I_ADD) +
                            i);
    return node->op == &op_size_mul ? I_SIZE_MUL : I_SCALAR;
}

/* Only a float goes straight to its carry: an integer may still be in use as a size. */
static void lower_scalar(planner *p, const ir_node *node) {
    const ir_value *y = node->results;
    const wish *w = &fact_of(p, y)->wish;
    if (w->kind == WISH_CARRY && dtype_is_float(y->type.dtype) &&
        fact_of(p, w->as)->last_use <= p->now)
        fact_of(p, y)->reg = reg_of(p, w->as);
    int in[3];
    for (int i = 0; i < 3; i++) in[i] = reg_of(p, node->operands[i < node->operand_count ? i : 0]);
    emit(p,
         (instruction){
             scalar_opcode(node), reg_of(p, y), in[0], in[1], in[2], {.kernel = op_map_of(node)}});
}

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

static void lower_reduce(planner *p, const ir_node *node, reduce_kernel kernel) {
    reduce_work *w = ARENA_NEW(&p->plan->arena, reduce_work, 1);
    if (!w) return;
    const ir_type *type = &node->operands[0]->type;
    int from = node->attrs.axis, to = from + node->attrs.span;
    w->kernel = kernel;
    w->element_size = (int)gy_dtype_size(type->dtype);
    w->outer = reg_product(p, type, 0, from);
    w->n = reg_product(p, type, from, to);
    w->inner = reg_product(p, type, to, type->rank);
    w->in = touch(p, dense_place_of(p, node->operands[0]));
    w->out =
        touch(p, destination(p, node->results, &(writer){WRITES_DENSE, node->operands, 1, 0, 0}));
    emit(p, (instruction){I_REDUCE, .a = tiling_for(p, node->operands, 1, from), .work = w});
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
    int guard = -1, handover = var && p->options.native ? emit(p, (instruction){I_INTERPRET}) : -1;
    if (var) {
        s->start = 0;
        s->end = INT_MAX;
        int version = reg_new(p, &(ir_type){.dtype = GY_I64});
        if (!planner_failed(p)) p->plan->registers.at[version].i = -1;
        guard = emit(p, (instruction){I_IF_CHANGED, version, reg_address(p, var, NULL, NULL)});
    }
    emit(p, (instruction){I_PACK, .work = w});
    if (var) land(p, guard);
    if (handover >= 0) end_interpreting(p, handover);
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
    const kernel_set *fast =
        node->result_count ? kernels_for(p->options.isa, node->results->type.dtype) : NULL;
    reduce_kernel reduce = fast ? fast->find_reduce(op->name) : NULL;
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
    else if (op == &op_matmul && fast)
        lower_matmul(p, node);
    else if (reduce)
        lower_reduce(p, node, reduce);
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
        if (t->kind == TASK_DECIDE)
            emit(p, (instruction){I_DECIDE, .work = t->node->attrs.payload});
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
