/* Lowers what passes between a program and its host: inputs, outputs, host calls and the commit. */
#include <limits.h>

#include "plan/lower.h"
#include "plan/nests.h"

/* The node's first results are the open sizes, which the tensors' types name. */
static void lower_source(planner *p, const ir_node *node) {
    const host_source *source = node->attrs.payload;
    const ir_value *tensors = node->results + node->result_count - source->count;
    call_work *w = call_new(p, node, source->count + node->operand_count);
    if (!w) return;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        w->in[source->count + i] = call_tensor_at(p, &x->type, dense_place_of(p, x));
    }
    for (int i = 0; i < source->count; i++)
        w->in[i] = call_tensor_at(p, &tensors[i].type,
                                  (place){&p->foreign, {.base = slot_new_address(p)}});
    emit(p, (step){source->exchange ? STEP_EXCHANGE : STEP_RECEIVE, .call = w,
                   .result = p->plan->inputs.count});
    if (node->op == &op_input) VEC_PUSH(&p->plan->arena, p->plan->inputs, source);

    int zero = slot_int(p, 0);
    for (int i = 0; i < source->count; i++) {
        const ir_value *x = &tensors[i];
        place at = place_dense(p, &p->foreign, w->in[i].base, 0, &x->type);
        if (in_slot(x))
            emit_transfer(p, STEP_LOAD, &x->type, slot_of(p, x), at, zero, zero);
        else
            settle(p, x, at);
    }
}

static void lower_send(planner *p, const ir_node *node) {
    call_work *w = call_new(p, node, node->operand_count);
    if (!w) return;
    int64_t bytes = queued_call_bytes(w->count);
    for (int i = 0; i < w->count; i++) {
        const ir_value *x = node->operands[i];
        w->in[i] = call_tensor_at(p, &x->type, dense_place_of(p, x));
        bytes = size_add(bytes, size_aligned(bound_of_bytes(p, &x->type)));
    }
    bytes = size_mul(bytes, bound_of_runs(p));
    p->plan->queue_bound =
        size_add(p->plan->queue_bound, bound_needed(p, bytes < INT64_MAX / 2 ? bytes : INT64_MAX));
    emit(p, (step){STEP_SEND, .call = w});
}

/* Results outlast the call, so they must be in the run's own memory. */
static void lower_output(planner *p, const ir_node *node) {
    call_work *w = call_new(p, node, node->operand_count);
    if (!w) return;
    for (int i = 0; i < w->count; i++) {
        const ir_value *x = node->operands[i];
        place from = place_of(p, x), at = from;
        bool own = at.storage->kind == STORAGE_ARENA || at.storage->kind == STORAGE_BUFFER;
        if (!in_slot(x) && !(own && place_is_dense(p, at, &x->type))) at = place_new(p, &x->type);
        emit_copy(p, &x->type, at, from);
        w->in[i] = call_tensor_at(p, &x->type, at);
        at.storage->end = INT_MAX;
        int64_t bytes = in_slot(x) ? (int64_t)sizeof(slot) : at.storage->bytes;
        p->plan->output_bound = size_max(p->plan->output_bound, bytes);
    }
    p->plan->outputs = node->attrs.payload;
    emit(p, (step){STEP_OUTPUT, .call = w});
}

/* Replicas vote after the last look at the cancel flag, so that none of them stops alone. */
void lower_decision(planner *p, const ir_node *commit) {
    const commit_targets *targets = commit->attrs.payload;
    emit(p, (step){STEP_DECIDE});
    call_work *vote = targets->vote ? call_new(p, commit, 0) : NULL;
    if (vote) emit(p, (step){STEP_EXCHANGE, .call = vote});
}

/* An operand is in its variable already, or else in none that is written: see `lower_load`. */
static void lower_commit(planner *p, const ir_node *node) {
    const commit_targets *targets = node->attrs.payload;
    int zero = slot_int(p, 0);
    for (int i = 0; i < targets->count; i++) {
        const ir_value *x = node->operands[i];
        place to = place_of_variable(p, targets->vars[i]);
        if (planner_failed(p)) return;
        p->plan->variables.at[to.storage->variable].is_written = true;
        if (in_slot(x))
            emit_transfer(p, STEP_STORE, &x->type, slot_of(p, x), to, zero, zero);
        else
            emit_copy(p, &x->type, to, place_of(p, x));
    }
    emit(p, (step){STEP_COMMITTED});
}

bool lower_effect(planner *p, const ir_node *node) {
    if (node->op->flags & OP_ARRIVES)
        lower_source(p, node);
    else if (node->op == &op_host_call || node->op == &op_result)
        lower_send(p, node);
    else if (node->op == &op_output)
        lower_output(p, node);
    else if (node->op == &op_commit)
        lower_commit(p, node);
    else
        return false;
    return true;
}
