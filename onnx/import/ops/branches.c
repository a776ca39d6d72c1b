/* If. Where the condition is known, only its branch is traced. Exporters rely on that: their other
   branch may not fit these sizes, or may give another rank. If such a condition is known only at
   run time, the branch that cannot be traced becomes a check, which fails with the reason. */
#include "import/node.h"

enum { THEN, ELSE };

typedef struct branching {
    const node *n;
    const graph *graphs[2];
    lesson *lesson;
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
    translate_graph(n, g);
    for (int64_t i = 0; i < n->output_count; i++) *output_value(n, i) = n->slots[g->outputs[i]];
    return GY_NONE;
}

static gy_value trace_branch(const branching *b, int branch) {
    const node *n = b->n;
    take_branch(n, b->graphs[branch]);
    object_to(b, branch, "given inputs of these shapes");
    gy_value *results = NODE_NEW(n, gy_value, n->output_count);
    for (int64_t i = 0; i < n->output_count && !has_failed(n); i++)
        results[i] = handle_of(n, output_value(n, i));
    return gy_tuple(n->t, results, n->output_count);
}

static gy_value trace_then(gy_trace *t, gy_value none, void *b) {
    return (void)t, (void)none, trace_branch(b, THEN);
}
static gy_value trace_else(gy_trace *t, gy_value none, void *b) {
    return (void)t, (void)none, trace_branch(b, ELSE);
}

static gy_value trace_both(branching *b, gy_value condition) {
    const node *n = b->n;
    gy_value results = gy_cond(n->t, condition, trace_then, trace_else, GY_NONE, b);
    object_to(b, ELSE,
              "since Gyre lacks branches that differ in rank; fix the inputs or sizes that choose");
    for (int64_t i = 0; i < n->output_count; i++)
        *output_value(n, i) = traced_value(gy_at(results, i), output_value(n, i)->type);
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
