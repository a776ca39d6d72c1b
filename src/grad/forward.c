/* Forward mode. It has no rules of its own. A linear op is applied to the tangents. A map's
   Jacobian is diagonal, so its reverse rule serves as it is. Any other op's reverse rule is linear
   in its cotangent, and is transposed by differentiating it.

   A loop or a case is copied, with a tangent port beside each port. Transposing a whole loop would
   work too, but would save every trip. What follows such a node is copied as well, so that nothing
   needs the original unless it has an effect. */
#include "grad/replay.h"
#include "grad/reverse.h"
#include "ir/uses.h"

typedef struct sweep {
    rewriter r;
    activity activity;
    map tangents;    /* by the original's id; a value that has none here has a tangent of zero */
    bool reads_copy; /* of the node at hand */
} sweep;

static ir_value *tangent_of(const sweep *s, const ir_value *x) {
    return map_get(&s->tangents, (uint64_t)x->id);
}

static ir_value *dense_tangent(sweep *s, ir_value *x) {
    ir_type type = rewritten(&s->r, x)->type;
    return tangent_of(s, x) ? ir_refine(s->r.g, tangent_of(s, x), type) : ir_zeros(s->r.g, type);
}

static void set_tangent(sweep *s, const ir_value *x, ir_value *tangent) {
    if (tangent) map_put(&s->tangents, s->r.scratch, (uint64_t)x->id, tangent);
}

/* ---- Ops */

static ir_value *plus(ir_graph *g, ir_value *a, ir_value *b) {
    return a && b ? ir_accumulate(g, a, b) : a ? a : b;
}

static ir_value *seen(void *user, ir_value *x) { return rewritten(&((sweep *)user)->r, x); }

static ir_value *apply_rule(sweep *s, const ir_node *node, int operand, ir_value *dy) {
    vjp v = {.g = s->r.g, .node = node, .dy = dy, .primal = seen, .frame = s};
    /* cppcheck-suppress returnDanglingLifetime ; the rule gives a value of the graph */
    return node->op->vjp(&v, operand);
}

/* The op, on the tangent of one operand, or if that is negative of all that it is linear in. */
static ir_value *apply_op(sweep *s, const ir_node *node, int operand) {
    ir_value **in = ARENA_NEW(s->r.scratch, ir_value *, node->operand_count);
    if (!in) return NULL;
    for (int i = 0; i < node->operand_count; i++) {
        bool is_term = operand < 0 ? op_is_linear_in(node->op, i) : i == operand;
        in[i] = is_term ? dense_tangent(s, node->operands[i]) : seen(s, node->operands[i]);
    }
    return ir_emit(s->r.g, node->op, &node->attrs, &seen(s, node->results)->type, in,
                   node->operand_count);
}

/* A tangent of zero stays zero where the slope is infinite, as that of a root is at 0. An eager
   trace has no tangent at all there, but a loop's first trip or a branch has to hold zeros. */
static ir_value *apply_map_rule(sweep *s, const ir_node *node, int operand) {
    ir_graph *g = s->r.g;
    ir_value *dx = dense_tangent(s, node->operands[operand]);
    if (node->op->cost == CHEAP) return apply_rule(s, node, operand, dx);
    bool checks = g->check_numerics;
    g->check_numerics = false;
    ir_value *dy = apply_rule(s, node, operand, dx), *zero = ir_like(g, dx, 0);
    ir_value *is_lost =
        dy ? ir_minimum(g, ir_equal(g, dx, zero), ir_not(g, ir_equal(g, dy, dy))) : NULL;
    g->check_numerics = checks;
    return dy ? ir_where(g, is_lost, zero, dy) : NULL;
}

static ir_value *transpose_rule(sweep *s, const ir_node *node, int operand) {
    ir_graph *g = s->r.g;
    ir_value *dummy = ir_alias(g, &op_identity, ir_zeros(g, seen(s, node->results)->type));
    ir_value *dx = apply_rule(s, node, operand, dummy);
    if (!dx) return NULL;
    ir_value *seed = ir_refine(g, tangent_of(s, node->operands[operand]), dx->type);
    grad_request request = {{&dx, 1}, {&seed, 1}, {&dummy, 1}, .first_id = dummy->id};
    ir_value **found = ir_dense_gradients(g, &request, s->r.scratch);
    return found ? *found : NULL;
}

static ir_value *tangent_of_op(sweep *s, const ir_node *node) {
    const op_def *op = node->op;
    ir_graph *g = s->r.g;
    if (op->flags & OP_ALIAS) {
        ir_value *same = tangent_of(s, node->operands[node->attrs.n]);
        return same && op == &op_padded ? apply_op(s, node, 0) : same;
    }
    ir_value *sum = NULL;
    bool has_linear_part = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (!tangent_of(s, node->operands[i])) continue;
        if (op->flags & OP_BILINEAR)
            sum = plus(g, sum, apply_op(s, node, i));
        else if (op_is_linear_in(op, i))
            has_linear_part = true;
        else if (op_is_elementwise(op))
            sum = plus(g, sum, apply_map_rule(s, node, i));
        else
            sum = plus(g, sum, transpose_rule(s, node, i));
    }
    return has_linear_part ? plus(g, apply_op(s, node, -1), sum) : sum;
}

static void forward_op(sweep *s, const ir_node *node) {
    for (int i = 0; i < node->result_count && !ir_failed(s->r.g); i++) {
        ir_value *y = &node->results[i];
        if (!is_active(&s->activity, y) || tangent_of(s, y)) continue;
        if (node->op == &op_custom_gradient)
            ir_fail(s->r.g, "forward mode cannot pass through a custom gradient, whose rule only "
                            "leads backwards; use grad or jacobian");
        else
            set_tangent(s, y, tangent_of_op(s, node));
    }
}

/* ---- Loops and cases */

static void forward_loop(sweep *s, const ir_control *loop) {
    ir_graph *g = s->r.g;
    ir_control *copy = rewrite_loop_open(&s->r, loop);
    for (int i = 0; i < loop->ports.count && !ir_failed(g); i++) {
        const ir_port *port = loop->ports.at[i];
        if (!port->param || !is_active(&s->activity, port->param)) continue;
        g->region = copy->node->region;
        ir_value *first = dense_tangent(s, port->init);
        g->region = copy->regions;
        ir_value *param = port->kind == PORT_SCAN
                              ? loop_scan(g, copy, first)
                              : loop_carry_as(g, copy, first, &seen(s, port->param)->type);
        if (port->kind == PORT_CARRY && param->port) param->port->has_rows = port->has_rows;
        set_tangent(s, port->param, param);
    }
    rewrite_region(&s->r, loop->regions);
    for (int i = 0; i < loop->ports.count && !ir_failed(g); i++) {
        const ir_port *port = loop->ports.at[i];
        if (!port->result || !is_active(&s->activity, port->param ? port->param : port->result))
            continue;
        ir_value *y = dense_tangent(s, port->yields[0]);
        set_tangent(s, port->result,
                    port->param ? loop_yield(g, tangent_of(s, port->param), y)
                                : loop_stack(g, copy, y));
    }
    rewrite_loop_close(&s->r, loop, copy);
}

static void forward_case(sweep *s, const ir_control *c) {
    ir_graph *g = s->r.g;
    ir_control *copy = rewrite_case(&s->r, c);
    ir_value **yields = ARENA_NEW(s->r.scratch, ir_value *, c->region_count);
    for (int i = 0; i < c->ports.count && !ir_failed(g); i++) {
        const ir_port *port = c->ports.at[i];
        if (!is_active(&s->activity, port->result)) continue;
        for (int b = 0; b < c->region_count; b++) {
            case_enter(g, copy, b);
            yields[b] = dense_tangent(s, port->yields[b]);
        }
        g->region = copy->node->region;
        set_tangent(s, port->result, case_merge(g, copy, yields));
    }
}

/* ---- The sweep */

static bool copy_node(rewriter *r, const ir_node *node) {
    sweep *s = r->user;
    if (ir_is_loop(node))
        forward_loop(s, node->control);
    else if (node->control)
        forward_case(s, node->control);
    else if (!replay_leaves_out(r, node, "forward mode runs a loop or a branch again"))
        rewrite_node(r, node);
    forward_op(s, node);
    return true;
}

static ir_value *capture(rewriter *r, ir_value *x) {
    (void)r;
    return x;
}

static void see_use(void *user, const ir_value *x) {
    sweep *s = user;
    const ir_value *copy = map_get(&s->r.copies, (uint64_t)x->id);
    s->reads_copy = s->reads_copy || (copy && copy != x);
}

static bool needs_copy(sweep *s, const ir_node *node) {
    const ir_control *c = node->control;
    if (s->r.g->eager || node->op->flags & OP_EFFECT) return false;
    for (int i = 0; c && i < c->ports.count; i++)
        if (c->ports.at[i]->result && is_active(&s->activity, c->ports.at[i]->result)) return true;
    s->reads_copy = false;
    ir_each_use(node, see_use, s);
    return s->reads_copy;
}

static void visit(sweep *s, const ir_node *node) {
    ir_graph *g = s->r.g;
    ir_origin origin = g->origin;
    g->origin.scope = node->origin.scope;
    if (needs_copy(s, node))
        copy_node(&s->r, node);
    else
        forward_op(s, node);
    g->origin = origin;
}

/* An eager graph has no regions, and there only the active nodes matter. */
static void visit_all(sweep *s, const ir_region *region) {
    const activity *a = &s->activity;
    for (int i = a->nodes.count - 1; s->r.g->eager && i >= 0; i--) visit(s, a->nodes.at[i]);
    if (s->r.g->eager || !a->nodes.count) return;
    int end = region->nodes.count, first = end;
    while (first > 0 && region->nodes.at[first - 1]->id >= a->nodes.at[a->nodes.count - 1]->id)
        first--;
    for (int i = first; i < end && !ir_failed(s->r.g); i++) visit(s, region->nodes.at[i]);
}

ir_value **ir_tangents(ir_graph *g, grad_request *request, arena *scratch) {
    sweep s = {.r = {g, scratch, .replace = copy_node, .capture = capture, .user = &s}};
    ir_value **found = ARENA_NEW(scratch, ir_value *, request->outputs.count);
    if (ir_failed(g) || !activity_find(&s.activity, g, request, scratch)) return NULL;
    for (int i = 0; i < request->wrt.count; i++)
        set_tangent(&s, request->wrt.at[i],
                    plus(g, tangent_of(&s, request->wrt.at[i]), request->seeds.at[i]));
    visit_all(&s, request->home ? request->home : g->region);
    for (int i = 0; i < request->outputs.count && !ir_failed(g); i++) {
        ir_value **y = &request->outputs.at[i];
        if (dtype_is_float((*y)->type.dtype)) found[i] = dense_tangent(&s, *y);
        *y = seen(&s, *y);
    }
    return ir_failed(g) ? NULL : found;
}
