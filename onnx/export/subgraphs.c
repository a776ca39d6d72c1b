/* Implements Loop and If. Every loop is a Loop, since onnxruntime's Scan fails on zero trips. */
#include "export/subgraphs.h"

ox_loop ox_loop_open(ox_draft *d, ox_tensor *limit, ox_tensor *enter) {
    ox_loop l = {d};
    /* Without a condition, runtimes disagree on whether the body's own counts. */
    if (!enter) enter = ox_number(d, GY_BOOL, true);
    LIST_PUSH(d->ledger, l.inputs, limit);
    LIST_PUSH(d->ledger, l.inputs, enter);
    l.body = ox_enter(d);
    l.trip = ox_declare(ox_input(d, GY_I64), GY_SCALAR);
    l.condition = ox_declare(ox_input(d, GY_BOOL), GY_SCALAR);
    return l;
}

ox_tensor *ox_loop_carry(ox_loop *l, ox_tensor *first) {
    LIST_PUSH(l->draft->ledger, l->inputs, first);
    return ox_input(l->draft, first->dtype);
}

ox_tensor *ox_loop_yield(ox_loop *l, ox_tensor *next, const gy_shape *shape) {
    ox_tensor *result = ox_tensor_new(l->draft, next->dtype);
    LIST_PUSH(l->draft->ledger, l->carried, (ox_exit){next, result, shape});
    return result;
}

ox_tensor *ox_loop_stack(ox_loop *l, ox_tensor *x, const gy_shape *shape) {
    ox_tensor *result = ox_tensor_new(l->draft, x->dtype);
    LIST_PUSH(l->draft->ledger, l->stacked, (ox_exit){x, result, shape});
    return result;
}

static void leave_body(const ox_exit *exits, int64_t count, ox_tensors *results) {
    for (int64_t i = 0; i < count; i++) {
        ox_tensor *output = ox_output(exits[i].inner);
        if (exits[i].shape) ox_declare(output, *exits[i].shape);
        LIST_PUSH(output->draft->ledger, *results, exits[i].result);
    }
}

void ox_loop_close(ox_loop *l, ox_tensor *again) {
    ox_draft *d = l->draft;
    ox_tensor *checked = l->body ? l->body->checked : NULL;
    if (checked) checked = ox_loop_yield(l, ox_add(ox_loop_carry(l, ox_int(d, 0)), checked), NULL);
    ox_declare(ox_output(again ? again : l->condition), GY_SCALAR);
    ox_tensors results = {0};
    leave_body(l->carried.at, l->carried.count, &results);
    leave_body(l->stacked.at, l->stacked.count, &results);
    ox_leave(d, l->body);
    ox_append(d, (ox_node){"Loop", NULL, l->inputs.at, results.at, l->inputs.count, results.count,
                           OX_WITH({"body", .graph = l->body})});
    ox_note_checks(checked);
}

/* No runtime looks through a loop, even one of no trips. */
ox_tensor *ox_hidden(ox_tensor *x) {
    ox_loop l = ox_loop_open(x->draft, ox_int(x->draft, 0), NULL);
    ox_tensor *same = ox_loop_yield(&l, ox_loop_carry(&l, x), NULL);
    ox_loop_close(&l, NULL);
    return same;
}

/* onnxruntime inlines an If whose condition it can work out, as it can one that reads a weight. If
   it does so twice over, the graphs within lose their outer values. */
ox_tensors ox_if(ox_tensor *condition, ox_side_fn build, void *user) {
    ox_draft *d = condition->draft;
    if (condition->is_settled && d->graph->is_branch) condition = ox_hidden(condition);
    ox_graph *sides[2];
    for (int i = 0; i < 2; i++) {
        if (!(sides[i] = ox_enter(d))) return (ox_tensors){0};
        sides[i]->is_branch = true;
        build(user, i == 0);
        ox_leave(d, sides[i]);
    }
    bool checks = sides[0]->checked || sides[1]->checked;
    for (int i = 0; checks && i < 2; i++) {
        d->graph = sides[i];
        ox_output(sides[i]->checked ? sides[i]->checked : ox_int(d, 0));
        ox_leave(d, sides[i]);
    }
    ox_tensors results = {0};
    for (int64_t i = 0; i < sides[0]->outputs.count; i++)
        LIST_PUSH(d->ledger, results, ox_tensor_new(d, sides[0]->outputs.at[i]->dtype));
    ox_append(d, (ox_node){"If", NULL, &condition, results.at, 1, results.count,
                           OX_WITH({"then_branch", .graph = sides[0]},
                                   {"else_branch", .graph = sides[1]})});
    if (ox_failed(d)) return (ox_tensors){0};
    if (checks && results.count) ox_note_checks(results.at[--results.count]);
    return results;
}
