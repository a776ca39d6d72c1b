/* Finds the values of a map's body that differ between its rows, and whether the pass can deal with
   all that is done to them. If it cannot, the map stays the loop that it is.

   Inside a loop whose rows stop at different times, a carry that starts alike and changes alike is
   the same for all the rows that are still active. So counters and time steps stay scalars there,
   and only the loop's results vary. */
#include "passes/vmap/batcher.h"

typedef struct surveyor {
    map_survey *v;
    bool has_changed;
    bool asks_shapes, adds_lists, saves_padding; /* of lists that vary */
} surveyor;

bool is_padded(const map_survey *v, const ir_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (varies(v, type->dims[i].of)) return true;
    return false;
}

static void mark(surveyor *s, const ir_value *x, bool does_vary) {
    if (!x || x->data || !does_vary || varies(s->v, x)) return;
    if (!ir_is_local(x, s->v->loop->regions)) {
        s->v->why_not = "it changes an array from outside";
        return;
    }
    s->v->varies[x->id] = s->has_changed = true;
}

/* A list cannot gain rows on the way, so all that flows into one with rows must have them too. */
static void flow(surveyor *s, const ir_value *from, const ir_value *to) {
    mark(s, to, varies(s->v, from));
    if (from && to && from->type.depth && to->type.depth) mark(s, from, varies(s->v, to));
}

/* A row's result depends on its own size, unless the padding just passes through. */
static bool reads_padding(const map_survey *v, const ir_node *node, int operand) {
    const ir_type *type = &node->operands[operand]->type;
    for (int axis = 0; axis < type->rank; axis++)
        if (varies(v, type->dims[axis].of) && !axis_passes(op_axis(node, operand, axis)))
            return true;
    return false;
}

static void spread_op(surveyor *s, const ir_node *node) {
    const ir_value *y = node->result_count ? node->results : NULL;
    for (int i = 0; y && i < node->operand_count; i++) {
        flow(s, node->operands[i], y);
        if (node->operands[i]->type.depth) mark(s, node->operands[i], varies(s->v, y));
        mark(s, y, reads_padding(s->v, node, i));
        mark(s, y,
             is_padded(s->v, &node->operands[i]->type) && (y->type.depth || op_can_fail(node)));
    }
    bool only_fills =
        y && !op_can_fail(node) && !(node->op->flags & OP_INDEXES) && node->op->kind != KIND_JOIN;
    if (y) mark(s, y, is_padded(s->v, &y->type) && !only_fills);
}

static void spread_loop(surveyor *s, const ir_control *loop) {
    bool parts_ways = has_own_trips(s->v, loop);
    if (loop->enter) mark(s, loop->count, parts_ways);
    FOR_EACH (ir_port *, entry, loop->ports) {
        const ir_port *port = *entry;
        flow(s, port->init, port->param);
        flow(s, port->yields[0], port->param ? port->param : port->result);
        if (port->kind != PORT_CARRY) continue;
        mark(s, port->param, parts_ways && loop->reverse); /* its rows start at different times */
        mark(s, port->result, parts_ways);
        flow(s, port->param, port->result);
    }
}

static void spread(surveyor *s, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        if (!c) spread_op(s, node);
        if (ir_is_loop(node)) spread_loop(s, c);
        for (int i = 0; c && i < c->region_count; i++) spread(s, &c->regions[i]);
        if (ir_is_loop(node)) spread_loop(s, c);
        for (int i = 0; c && c->selector && i < c->ports.count; i++) {
            const ir_port *port = c->ports.at[i];
            mark(s, port->result, varies(s->v, c->selector));
            for (int k = 0; k < c->region_count; k++) flow(s, port->yields[k], port->result);
        }
    }
}

/* ---- What cannot be done */

/* Rows need an axis, and some ops one more beside it. */
static void judge_value(surveyor *s, const ir_value *x) {
    if (x && x->type.rank > GY_MAX_RANK - 2) s->v->why_not = "a tensor in it has too many axes";
    if (x && x->type.depth && !x->data && !ir_is_local(x, s->v->loop->regions))
        s->v->why_not = "it uses an array from outside";
}

static void judge_op(surveyor *s, const ir_node *node) {
    map_survey *v = s->v;
    bool any_varies = node->result_count && varies(v, node->results);
    bool has_padding = node->result_count && is_padded(v, &node->results->type);
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        judge_value(s, x);
        any_varies = any_varies || varies(v, x);
        has_padding = has_padding || is_padded(v, &x->type);
    }
    if (node->result_count) judge_value(s, node->results);
    if (node->op->flags & OP_EFFECT && node->op != &op_check && node->op != &op_demand)
        v->why_not = node->op->check ? "it checks numerics" : "it has an effect";
    if (has_padding && !handles_padding(v, node))
        v->why_not = "an op in it needs a size that differs between the rows";
    v->can_fail_alike = v->can_fail_alike || (op_can_fail(node) && !any_varies);
    if (!any_varies || !node->operand_count || !node->operands[0]->type.depth) return;
    const ir_value *index = node->operands[1];
    if (node->op != &op_list_select && !index->type.depth && varies(v, index))
        v->why_not = "its rows use different slots of an array";
    s->asks_shapes = s->asks_shapes || (node->op == &op_list_size && !node->attrs.flag);
    s->adds_lists = s->adds_lists || node->op == &op_list_sum;
    s->saves_padding = s->saves_padding || has_padding;
}

static void judge_control(surveyor *s, const ir_control *c) {
    map_survey *v = s->v;
    bool parts_ways = c->selector ? varies(v, c->selector) : has_own_trips(v, c);
    v->diverges = v->diverges || parts_ways;
    v->can_fail_alike = v->can_fail_alike || c->enter; /* it may never end */
    if (c->lean) v->why_not = "a gradient in it has a memory budget";
    FOR_EACH (ir_port *, entry, c->ports) {
        const ir_port *port = *entry;
        judge_value(s, port->init);
        judge_value(s, port->result);
        for (int i = 0; i < c->region_count; i++) judge_value(s, port->yields[i]);
        if (port->kind == PORT_CARRY && loop_varying(port->param) &&
            (parts_ways || is_padded(v, &port->param->type)))
            v->why_not = "the shape of a loop's state differs between the rows";
    }
}

static void judge(surveyor *s, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        if (c)
            judge_control(s, c);
        else
            judge_op(s, node);
        for (int i = 0; c && i < c->region_count; i++) judge(s, &c->regions[i]);
    }
}

/* The operand that x adds to, if that leads to the carry. */
static const ir_value *total_before(const ir_value *x, const ir_value *param, const int *uses,
                                    int depth) {
    enum { MOST_DEPTH = 256 };
    if (x->region != param->region || uses[x->id] != 1 || depth == MOST_DEPTH) return NULL;
    bool scatters = ir_is(x, &op_scatter_add) ? !x->node->attrs.span
                                              : ir_is(x, &op_update_slice) && x->node->attrs.flag;
    int ways = ir_is(x, &op_add) ? 2 : ir_is(x, &op_sub) || scatters;
    for (int i = 0; i < ways; i++)
        if (ir_operand(x, i) == param || total_before(ir_operand(x, i), param, uses, depth + 1))
            return ir_operand(x, i);
    return NULL;
}

static void find_totals(map_survey *v, const ir_port *port, const int *uses) {
    const ir_value *x = port->yields[0];
    for (; x && x != port->param; x = total_before(x, port->param, uses, 0))
        v->totals[x->id] = true;
    if (!x || uses[x->id] != 1 || loop_varying(x))
        v->why_not = "it collects something other than a sum";
    else
        v->totals[x->id] = true;
}

void survey_map(map_survey *v, const int *uses) {
    surveyor s = {v};
    const ir_control *loop = v->loop;
    mark(&s, loop->index, true);
    FOR_EACH (ir_port *, port, loop->ports) {
        if ((*port)->kind == PORT_SCAN) mark(&s, (*port)->param, true);
        if ((*port)->kind == PORT_CARRY) find_totals(v, *port, uses);
        judge_value(&s, port_inner_value(*port));
    }
    while (s.has_changed) {
        s.has_changed = false;
        spread(&s, loop->regions);
    }
    judge(&s, loop->regions);
    if ((s.asks_shapes && (v->diverges || s.saves_padding)) || (s.adds_lists && s.saves_padding))
        v->why_not = "the elements of an array in it may differ in shape";
}
