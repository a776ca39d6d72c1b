/* Copies nodes through the graph's builder, which may fold, share and hoist them. A carry that
   never changes is dropped on the way, and a graph that folds keeps only the chosen branch of a
   case whose selector is constant. */
#include "ir/rewrite.h"

void rewrite_as(rewriter *r, const ir_value *x, ir_value *copy) {
    map_put(&r->copies, r->scratch, (uint64_t)x->id, copy);
}

ir_value *rewritten(rewriter *r, ir_value *x) {
    if (!x) return NULL;
    ir_value *copy = map_get(&r->copies, (uint64_t)x->id);
    if (copy) return copy;
    if (r->capture) return r->capture(r, x);
    if (!x->data) return ir_fail(r->g, "internal error: a value is used before its definition");
    copy = ir_constant(r->g, &x->type, x->data);
    rewrite_as(r, x, copy);
    return copy;
}

ir_type rewritten_type(rewriter *r, const ir_type *type) {
    ir_type copy = *type;
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].of) copy.dims[i] = ir_dim_of(rewritten(r, type->dims[i].of));
    return copy;
}

static bool keeps(rewriter *r, const ir_port *port) { return !r->keeps || r->keeps(r, port); }

static ir_value *passed(rewriter *r, const ir_port *port, ir_value *x, bool is_yield) {
    return r->pass ? r->pass(r, port, x, is_yield) : rewritten(r, x);
}

static bool never_changes(const ir_port *port) {
    return port->kind == PORT_CARRY && !loop_varying(port->param) &&
           (port->yields[0] == port->param || port->yields[0] == port->init);
}

static ir_control *rewrite_parts_open(rewriter *r, const ir_parts *old, ir_value *limit) {
    ir_parts parts = {rewritten(r, old->count), old->most, old->unit, rewritten(r, old->work)};
    ir_control *copy = parts_open(r->g, parts, limit);
    if (!copy) return NULL;
    rewrite_as(r, old->first, copy->parts.first);
    rewrite_as(r, old->size, copy->parts.size);
    return copy;
}

static ir_control *copy_loop_header(rewriter *r, const ir_control *loop) {
    ir_value *limit = rewritten(r, loop->limit), *first_step = rewritten(r, loop->first_step);
    ir_value *lengths = rewritten(r, loop->lengths);
    if (limit) limit = ir_dim_value(r->g, ir_dim_of(limit));
    ir_control *copy = control_is_parts(loop)
                           ? rewrite_parts_open(r, &loop->parts, limit)
                           : loop_open(r->g, limit, rewritten(r, loop->enter), loop->reverse);
    if (!copy) return NULL;
    copy->first_step = first_step;
    copy->gradient_memory = loop->gradient_memory;
    copy->lean = loop->lean;
    copy->mapping = loop->mapping;
    copy->mapped = loop->mapped;
    copy->lengths = lengths;
    copy->family = loop->family;
    copy->lifted = loop->lifted;
    copy->sunk = loop->sunk;
    copy->split = loop->split;
    copy->skips_rows = loop->skips_rows;
    rewrite_as(r, loop->index, copy->index);
    if (loop->enter) rewrite_as(r, loop->count, copy->count);
    return copy;
}

ir_control *rewrite_loop_open(rewriter *r, const ir_control *loop) {
    ir_control *copy = copy_loop_header(r, loop);
    for (int i = 0; copy && i < loop->ports.count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (!port->param || !keeps(r, port)) continue;
        r->g->region = copy->node->region;
        ir_value *param = passed(r, port, port->init, false);
        r->g->region = copy->regions;
        if (port->kind == PORT_SCAN) {
            param = loop_scan(r->g, copy, param);
        } else if (!never_changes(port)) {
            ir_type type =
                loop_varying(port->param) ? rewritten_type(r, &port->param->type) : param->type;
            param = loop_carry_as(r->g, copy, param, &type);
            if (param->port) param->port->has_rows = port->has_rows;
        }
        rewrite_as(r, port->param, param);
    }
    return copy;
}

void rewrite_loop_close(rewriter *r, const ir_control *loop, ir_control *copy) {
    for (int i = 0; i < loop->ports.count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (!port->result || !keeps(r, port)) continue;
        ir_value *y = passed(r, port, port->yields[0], true);
        if (port->kind == PORT_PART)
            y = loop_part(r->g, copy, y, port->axis, rewritten(r, port->start),
                          rewritten_type(r, &port->result->type).dims[port->axis]);
        if (port->kind == PORT_STACK) y = loop_stack(r->g, copy, y);
        if (port->kind == PORT_CARRY && !never_changes(port))
            y = loop_yield(r->g, rewritten(r, port->param), y);
        rewrite_as(r, port->result, y);
    }
    if (copy && copy->enter) copy->again = rewritten(r, loop->again);
    control_close(r->g, copy);
}

ir_control *rewrite_loop(rewriter *r, const ir_control *loop) {
    ir_control *copy = rewrite_loop_open(r, loop);
    rewrite_region(r, loop->regions);
    rewrite_loop_close(r, loop, copy);
    return ir_failed(r->g) ? NULL : copy;
}

static void inline_branch(rewriter *r, const ir_control *c, int branch) {
    rewrite_region(r, &c->regions[branch]);
    FOR_EACH (ir_port *, port, c->ports)
        if (keeps(r, *port))
            rewrite_as(r, (*port)->result, passed(r, *port, (*port)->yields[branch], true));
}

ir_control *rewrite_case(rewriter *r, const ir_control *c) {
    ir_value *selector = rewritten(r, c->selector);
    if (r->g->fold && selector->data) {
        inline_branch(r, c, case_choice(selector->type.dtype, selector->data, c->region_count));
        return NULL;
    }
    ir_control *copy = case_open(r->g, selector, c->region_count);
    for (int b = 0; b < c->region_count; b++) {
        case_enter(r->g, copy, b);
        rewrite_region(r, &c->regions[b]);
    }
    ir_value **yields = ARENA_NEW(r->scratch, ir_value *, c->region_count);
    for (int i = 0; yields && i < c->ports.count; i++) {
        const ir_port *port = c->ports.at[i];
        if (!keeps(r, port)) continue;
        for (int b = 0; b < c->region_count; b++) {
            case_enter(r->g, copy, b);
            yields[b] = passed(r, port, port->yields[b], true);
        }
        rewrite_as(r, port->result, case_merge(r->g, copy, yields));
    }
    control_close(r->g, copy);
    return copy;
}

static void rewrite_op(rewriter *r, const ir_node *node) {
    ir_value **operands = ARENA_NEW(r->scratch, ir_value *, node->operand_count);
    if (!operands) return;
    for (int i = 0; i < node->operand_count; i++) operands[i] = rewritten(r, node->operands[i]);
    if (node->result_count == 1) {
        ir_type type = rewritten_type(r, &node->results->type);
        rewrite_as(r, node->results,
                   ir_emit(r->g, node->op, &node->attrs, &type, operands, node->operand_count));
        return;
    }
    ir_node *copy = ir_node_new(r->g, node->op, &node->attrs, operands, node->operand_count,
                                node->result_count);
    for (int i = 0; copy && i < node->result_count; i++) {
        copy->results[i].type = rewritten_type(r, &node->results[i].type);
        rewrite_as(r, &node->results[i], &copy->results[i]);
    }
    if (copy) ir_node_finish(r->g, copy);
}

void rewrite_node(rewriter *r, const ir_node *node) {
    if (ir_failed(r->g)) return;
    ir_origin origin = r->g->origin;
    r->g->origin = node->origin;
    if (node->op == &op_loop) rewrite_loop(r, node->control);
    if (node->op == &op_case) rewrite_case(r, node->control);
    if (!node->control) rewrite_op(r, node);
    r->g->origin = origin;
}

void rewrite_region(rewriter *r, const ir_region *region) {
    ir_origin origin = r->g->origin;
    for (int i = 0, count = region->nodes.count; i < count && !ir_failed(r->g); i++) {
        const ir_node *node = region->nodes.at[i];
        r->g->origin = node->origin;
        if (!r->replace || !r->replace(r, node)) rewrite_node(r, node);
    }
    r->g->origin = origin;
}
