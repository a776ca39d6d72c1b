/* How a team does each CHECK and CALL. */
#ifndef GYRE_CUDA_CALL_FORMS_H
#define GYRE_CUDA_CALL_FORMS_H

#include "plan/plan.h"

typedef enum call_form {
    BY_EVERYONE, /* each thread does all of it, and so all know the outcome without a barrier */
    BY_LEADER,   /* it touches lists, which only the leader holds */
    BY_ELEMENT,  /* in a form of its own, from runtime/ */
    BY_ROW, /* the reference kernel runs on each entry of the leading axes that it keeps apart */
} call_form;

static inline bool call_has_lists(const ir_node *node) {
    bool found = node->result_count && node->results->type.depth;
    for (int i = 0; i < node->operand_count; i++) found = found || node->operands[i]->type.depth;
    return found;
}

/* A fold whose result goes to memory. Folds of floats are nests. */
static inline bool is_shared_fold(const call_work *w) {
    return w->node->op->kind == KIND_FOLD && w->out.base != SLOT_SELF;
}

static inline call_form call_form_of(const step *s) {
    const call_work *w = s->call;
    const op_def *op = w->node->op;
    if (call_has_lists(w->node)) return BY_LEADER;
    if (s->kind == STEP_CHECK)
        return op == &op_check_gradients || (op->flags & OP_INDEXES && w->in[1].rank) ? BY_ELEMENT
                                                                                      : BY_EVERYONE;
    if (op == &op_random || op == &op_random_rows || op == &op_iota || op == &op_argsort ||
        (op == &op_cumsum && w->out.base != SLOT_SELF) || is_shared_fold(w) ||
        (op == &op_packed_table && w->node->attrs.flag != PACKED_ORDER))
        return BY_ELEMENT;
    return w->out.base == SLOT_SELF ? BY_EVERYONE : BY_ROW;
}

/* Whether a profile times the step. The time of any other counts for the one before it. */
static inline bool has_lap(const step *s) { return is_tensor_work(s) || s->kind >= STEP_RECEIVE; }

/* Of a RECEIVE or an EXCHANGE; NULL for the vote before a commit. */
static inline const host_source *source_asked(const step *s) {
    return s->call->node->op == &op_commit ? NULL : s->call->node->attrs.payload;
}

/* Whether a RECEIVE copies its tensors out of pinned memory. */
static inline bool is_fetched(const step *s) {
    source_kind kind = source_asked(s)->kind;
    return kind != SOURCE_INPUT && kind != SOURCE_HAS_BATCH;
}

/* Whether the step's own text ends with a barrier of its team. */
static inline bool ends_with_barrier(const step *s) {
    switch (s->kind) {
    case STEP_CHECK: return call_form_of(s) != BY_EVERYONE;
    case STEP_CALL: return call_form_of(s) == BY_LEADER;
    case STEP_RECEIVE: return is_fetched(s);
    case STEP_EXCHANGE: return source_asked(s) != NULL;
    default: return s->kind == STEP_ROWS || s->kind == STEP_DECIDE;
    }
}

#endif
