/* If. Where the condition is known, only its branch is traced. Exporters rely on that: their other
   branch may not fit these sizes, or may give another rank. If such a condition is known only at
   run time, the branch that cannot be traced becomes a check, which fails with the reason.

   For `break` and `continue`, PyTorch makes a branch give a scalar 0 in place of a tensor
   that nothing will read. Such a placeholder becomes zeros of the other branch's rank. A bool goes
   with it through later branches, so that any op that does read it fails. */
#include "import/node.h"

enum { THEN, ELSE };

typedef struct branching {
    const node *n;
    const graph *graphs[2];
    lesson *lesson;
    value *given[2];          /* what each branch gave, while both are traced */
    bool *may_be_placeholder; /* for each output */
} branching;

static void object_to(const branching *b, int branch, const char *why) {
    session *s = b->n->translation->session;
    if (!take_up_failure(b->n)) return;
    b->lesson->objection =
        ledger_format(&s->ledger, "its %s_branch cannot run, %s: %.600s",
                      branch == THEN ? "then" : "else", why, gy_trace_message(b->n->t));
    b->lesson->branch = branch;
    b->lesson->era = s->era;
}

static gy_value take_branch(const node *n, const graph *g) {
    translate_branch(n, g);
    for (int64_t i = 0; i < n->output_count; i++) *output_value(n, i) = n->slots[g->outputs[i]];
    return GY_NONE;
}

static bool is_scalar_zero(const value *v) {
    return v->kind == TENSOR && !v->shape.rank && v->data && number_in(v, 0) == 0;
}

static void fill_placeholders(const branching *b) {
    const node *n = b->n;
    const gy_shape *fillers = b->lesson->fillers;
    for (int64_t i = 0; fillers && i < n->output_count && !has_failed(n); i++) {
        value *y = output_value(n, i);
        if (!fillers[i].rank || !is_scalar_zero(y)) continue;
        *y = traced_value(gy_zeros(n->t, dtype_of(y), fillers[i]), y->type);
        y->is_placeholder = gy_bool(n->t, true);
    }
}

/* Whether it has found new ones, once the branches have proved not to fit each other. */
static bool learn_placeholders(const branching *b) {
    const node *n = b->n;
    session *s = n->translation->session;
    bool is_new = false;
    for (int64_t i = 0; b->given[THEN] && b->given[ELSE] && i < n->output_count; i++) {
        int zero = is_scalar_zero(&b->given[THEN][i]) ? THEN : ELSE;
        const value *other = &b->given[!zero][i];
        if (!is_scalar_zero(&b->given[zero][i]) || other->kind != TENSOR || !other->shape.rank)
            continue;
        if (!is_new && !take_up_failure(n)) return false;
        if (!b->lesson->fillers)
            b->lesson->fillers = LEDGER_NEW(&s->ledger, gy_shape, n->output_count);
        if (!b->lesson->fillers) return false;
        gy_shape *filler = &b->lesson->fillers[i];
        *filler = other->shape;
        for (int64_t axis = 0; axis < filler->rank; axis++)
            filler->dims[axis] = most_of(filler->dims[axis], 0);
        s->has_placeholders = is_new = true;
    }
    return is_new;
}

static bool may_be_placeholder(const value *v) {
    return gy_kind_of(v->is_placeholder) != GY_KIND_NONE;
}

/* Gives the outputs, and then if need be a bool for each: whether it is a placeholder. */
static gy_value trace_branch(branching *b, int branch) {
    const node *n = b->n;
    take_branch(n, b->graphs[branch]);
    object_to(b, branch, "given inputs of these shapes");
    fill_placeholders(b);
    int64_t count = n->output_count;
    gy_value *results = NODE_NEW(n, gy_value, 2 * count);
    value *given = NODE_NEW(n, value, count);
    for (int64_t i = 0; i < count && !has_failed(n); i++) {
        given[i] = *output_value(n, i);
        results[i] = handle_of(n, output_value(n, i));
        results[count + i] =
            may_be_placeholder(&given[i]) ? given[i].is_placeholder : gy_bool(n->t, false);
        b->may_be_placeholder[i] |= may_be_placeholder(&given[i]);
    }
    b->given[branch] = has_failed(n) ? NULL : given;
    return gy_tuple(n->t, results, n->translation->session->has_placeholders ? 2 * count : count);
}

static gy_value trace_then(gy_trace *t, gy_value none, void *b) {
    return (void)t, (void)none, trace_branch(b, THEN);
}
static gy_value trace_else(gy_trace *t, gy_value none, void *b) {
    return (void)t, (void)none, trace_branch(b, ELSE);
}

static gy_value trace_both(branching *b, gy_value condition) {
    const node *n = b->n;
    b->may_be_placeholder = NODE_NEW(n, bool, n->output_count);
    if (has_failed(n)) return GY_NONE;
    gy_value results = gy_cond(n->t, condition, trace_then, trace_else, GY_NONE, b);
    if (learn_placeholders(b)) return GY_NONE;
    object_to(b, ELSE,
              "since Gyre lacks branches that differ in rank; fix the inputs or sizes that choose");
    for (int64_t i = 0; i < n->output_count; i++) {
        value *y = output_value(n, i);
        *y = traced_value(gy_at(results, i), y->type);
        if (b->may_be_placeholder[i]) y->is_placeholder = gy_at(results, n->output_count + i);
    }
    return GY_NONE;
}

static gy_value branch(node *n) {
    branching b = {n,
                   {graph_attribute(n, "then_branch", 0), graph_attribute(n, "else_branch", 0)},
                   lesson_of(n)};
    value condition = with_data(n, operand_value(n, 0));
    if (has_failed(n)) return GY_NONE;
    if (b.graphs[THEN]->output_count != n->output_count ||
        b.graphs[ELSE]->output_count != n->output_count)
        return fail_node(n, "its branches must have as many outputs as it has");
    if (condition.kind != TENSOR || condition.type != ONNX_BOOL)
        return fail_node(n, "its condition must be a bool");
    if (condition.data && gy_shape_count(condition.shape) == 1)
        return take_branch(n, b.graphs[number_in(&condition, 0) != 0 ? THEN : ELSE]);

    gy_value holds = scalar_operand(n, 0);
    if (has_failed(n)) return GY_NONE;
    if (!b.lesson->objection || b.lesson->era != n->translation->session->era)
        return trace_both(&b, holds);
    gy_check(b.lesson->branch == THEN ? gy_not(holds) : holds, b.lesson->objection);
    return take_branch(n, b.graphs[b.lesson->branch == THEN ? ELSE : THEN]);
}

const op branch_ops[] = {
    {"If", branch, 1, 1, "then_branch else_branch", RAW},
    {0},
};
