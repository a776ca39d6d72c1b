/* The backward sweep over plain nodes. */
#include "grad/reverse.h"

static void reverse_op(frame *f, const ir_node *node) {
    /* An alias hands its cotangent on as it is, so that rows stay rows. */
    if (node->op->flags & OP_ALIAS && !idle_rows_of(f->activity, node->results)) {
        credit_all(f, node->operands[node->attrs.n], cotangent_of(f, node->results));
        return;
    }
    ir_value *dy = cotangent_past_padding(f, node);
    for (int k = 0; k < node->operand_count && !ir_failed(f->g); k++) {
        /* What an op changes in place comes last, so that its rule can change dy in place. */
        int i = node->op->flags & OP_IN_PLACE ? node->operand_count - 1 - k : k;
        if (is_active(f->activity, node->operands[i]) && passes_gradient_to(node, i))
            credit_piece(f, node->operands[i], vjp_past_padding(f, node, i, dy));
    }
}

static void reverse_custom(frame *f, const ir_node *node) {
    const custom_rule *rule = node->attrs.payload;
    int inputs = rule->input_count, outputs = node->result_count;
    ir_value **x = ARENA_NEW(f->scratch, ir_value *, 2 * (inputs + outputs));
    if (!x) return;
    ir_value **dx = x + inputs, **y = dx + inputs, **dy = y + outputs;
    for (int i = 0; i < inputs; i++) x[i] = primal(f, node->operands[outputs + i]);
    for (int i = 0; i < outputs; i++) {
        y[i] = primal(f, &node->results[i]);
        dy[i] = dense_cotangent(f, &node->results[i]);
    }
    if (!ir_failed(f->g)) rule->backward(rule, x, y, dy, dx);
    for (int i = 0; i < inputs; i++) {
        dx[i] = gradient_past_padding(f, node->results, outputs + i, dx[i]);
        credit(f, node->operands[outputs + i], dx[i]);
    }
}

static bool has_cotangent(const frame *f, const ir_node *node) {
    for (int i = 0; i < node->result_count; i++)
        if (cotangent_of(f, &node->results[i])) return true;
    if (node->control)
        FOR_EACH (ir_port *, port, node->control->ports)
            if (cotangent_of(f, (*port)->result)) return true;
    return false;
}

static void reverse_any_loop(frame *f, ir_control *loop) {
    if (loop->gradient_memory)
        reverse_loop_within_budget(f, loop);
    else if (loop->mapping && is_worth_replaying(loop))
        reverse_map_by_replay(f, loop);
    else
        reverse_loop(f, loop);
}

static void reverse_node(frame *f, const ir_node *node) {
    if (ir_failed(f->g) || !has_cotangent(f, node)) return;
    ir_origin origin = f->g->origin;
    f->g->origin.scope = node->origin.scope;
    if (node->op == &op_case) reverse_case(f, node->control);
    if (node->op == &op_loop) reverse_any_loop(f, node->control);
    if (node->op == &op_custom_gradient) reverse_custom(f, node);
    if (node->op->vjp) reverse_op(f, node);
    f->g->origin = origin;
}

/* By position, because saving a value may append to the region. */
void reverse_region(frame *f) {
    for (int i = f->forward->nodes.count - 1; i >= 0; i--) reverse_node(f, f->forward->nodes.at[i]);
}

bool reverse_request(frame *top, ir_graph *g, const grad_request *request, arena *scratch) {
    activity *a = ARENA_NEW(scratch, activity, 1);
    *top = (frame){.g = g, .scratch = scratch, .activity = a, .backward = g->region};
    if (!a || ir_failed(g) || !activity_find(a, g, request, scratch)) return false;
    for (int i = 0; i < request->outputs.count; i++)
        credit(top, request->outputs.at[i], request->seeds.at[i]);
    FOR_EACH (const ir_node *, node, a->nodes) reverse_node(top, *node);
    return !ir_failed(g);
}

gradient *ir_gradients(ir_graph *g, const grad_request *request, arena *scratch) {
    frame top;
    gradient *found = ARENA_NEW(scratch, gradient, request->wrt.count);
    if (!found || !reverse_request(&top, g, request, scratch)) return NULL;
    for (int i = 0; i < request->wrt.count; i++) {
        const cotangent *c = cotangent_of(&top, request->wrt.at[i]);
        op_piece rows = c && cotangent_is_rows(c) ? cotangent_rows(&top, c) : (op_piece){0};
        found[i] = (gradient){rows.value, rows.at};
        if (c && !rows.value) found[i].values = dense_cotangent(&top, c->of);
    }
    return ir_failed(g) ? NULL : found;
}

ir_value **ir_dense_gradients(ir_graph *g, const grad_request *request, arena *scratch) {
    frame top;
    ir_value **found = ARENA_NEW(scratch, ir_value *, request->wrt.count);
    if (!reverse_request(&top, g, request, scratch)) return NULL;
    for (int i = 0; i < request->wrt.count; i++)
        found[i] = dense_cotangent(&top, request->wrt.at[i]);
    return ir_failed(g) ? NULL : found;
}
