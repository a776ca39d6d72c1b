/* Finds loops whose rows are independent: every tensor that the body computes has the rows as its
   first axis, and row i of each depends only on row i of the others. Each thread can then run the
   whole loop on a share of the rows, in the same memory and with no barrier between trips; and
   rows that have come to their end can be left out. */
#include "batch/axes.h"
#include "plan/planner.h"

/* In additions; below it, waking a thread costs more than it saves. */
enum { WORTHWHILE = 1 << 18 };

/* The same for an average op of a trip. Threads start each op by itself, which takes about this
   long, where one thread runs ops of fixed sizes as a single piece of machine code. */
enum { WORTHWHILE_OP = 512 };

typedef struct row_check {
    planner *p;
    const ir_control *loop;
    axis_classes classes;
    const axis_class *batch; /* if rows are to be skipped, the only class that will do */
    ir_dim rows;
    int64_t work, op_count;
} row_check;

/* Threads may as well share several classes at once, if these have one size. */
static bool has_rows(const row_check *c, const ir_value *x) {
    if (in_register(x)) return false;
    const axis_class *first = axis_class_of(&c->classes, x, 0);
    return axis_class_is_independent(first) && (!c->batch || first == c->batch) &&
           dim_same(x->type.dims[0], c->rows) && !ir_type_is_local(&x->type, c->loop->regions);
}

/* Other values are the same for every thread, and may be read in any way. */
static bool is_split(const row_check *c, const ir_value *x) {
    return x->region == c->loop->regions && fact_of(c->p, x)->split;
}

/* Whether the machine can do the node for some of its rows. Reference kernels do all or none. */
static bool runs_on_share(const ir_node *node) {
    const op_def *op = node->op;
    switch (op->kind) {
    case KIND_MAP:
    case KIND_VIEW: return true;
    case KIND_JOIN: return node->attrs.axis > 0;
    case KIND_FOLD: return node->attrs.axis > 0 && fold_combiner(node);
    case KIND_PRODUCT: return dtype_is_float(node->results->type.dtype);
    default: return op == &op_random;
    }
}

static int64_t work_of(const ir_node *node) {
    const ir_type *type = &node->results->type;
    int64_t work = !op_is_view(node->op);
    if (node->op->kind == KIND_PRODUCT)
        work = guess_size(node->operands[1]->type.dims[type->rank - 2]) / 2;
    for (int i = 0; i < type->rank; i++) work = size_mul(work, guess_size(type->dims[i]));
    return work;
}

static bool node_keeps_rows(row_check *c, const ir_node *node) {
    if (node->result_count != 1 || node->op->flags & OP_EFFECT || op_can_fail(node)) return false;
    const ir_value *y = node->results;
    if (in_register(y) && op_is_elementwise(node->op)) return true;
    if (op_is_view(node->op) && !is_split(c, node->operands[0]) && !view_may_copy(node))
        return true;
    for (int i = 0; i < node->operand_count; i++) {
        axis_use use = is_split(c, node->operands[i]) ? op_axis(node, i, 0) : (axis_use){AXIS_KEPT};
        if (use.way != AXIS_KEPT || use.axis != 0) return false;
    }
    c->work = size_add(c->work, work_of(node));
    c->op_count += !op_is_view(node->op);
    fact_of(c->p, y)->split = true;
    return has_rows(c, y) && runs_on_share(node);
}

/* A stack of the family's has nothing in its finished rows, and so must be read by those rows. */
static bool scan_keeps_rows(const row_check *c, const ir_port *port) {
    const ir_control *source = port->init->node->control;
    bool by_rows = c->batch && has_rows(c, port->param);
    fact_of(c->p, port->param)->split = by_rows;
    return by_rows || !c->batch || in_register(port->param) ||
           (axis_in_class(&c->classes, port->param, c->batch) < 0 &&
            !(source && source->family == c->loop->family));
}

static bool port_keeps_rows(row_check *c, const ir_port *port) {
    const ir_value *y = port->yields[0];
    if (port->kind == PORT_SCAN) return scan_keeps_rows(c, port);
    if (port->param && type_is_scalar(&y->type)) return true;
    if (dim_is(c->rows, 0) && y->type.rank) c->rows = y->type.dims[0];
    if (port->param) fact_of(c->p, port->param)->split = true;
    return has_rows(c, y) && (!port->param || has_rows(c, port->param));
}

static const char *why_entangled(row_check *c, bool skipping) {
    const ir_control *loop = c->loop;
    if (loop->enter || loop->first_step) return "it may stop early";
    if (!axes_find(&c->classes, loop, c->p->scratch)) return "memory ran out";
    c->batch = skipping ? axes_rows(&c->classes) : NULL;
    if (skipping && !c->batch) return "it carries no rows";
    FOR_EACH_NODE (node, loop->regions)
        if (node->result_count == 1) fact_of(c->p, node->results)->split = false;
    bool in_common = true;
    FOR_EACH (ir_port *, port, loop->ports) in_common = port_keeps_rows(c, *port) && in_common;
    FOR_EACH_NODE (node, loop->regions)
        if (!node_keeps_rows(c, node)) return "an op in it mixes rows, branches, loops or can fail";
    return in_common ? NULL : "what it carries and stacks has no rows in common";
}

const char *why_not_split(planner *p, const ir_control *loop, ir_dim *rows) {
    row_check c = {p, loop};
    if (!p->options.split) return "there is one thread, or the pass is off";
    const char *why = why_entangled(&c, skips_rows(p, loop));
    if (why) return why;
    if (guess_size(c.rows) < 2 * ROWS_PER_THREAD) return "it has too few rows";
    if (!c.rows.of && !skips_rows(p, loop) && c.work < c.op_count * WORTHWHILE_OP)
        return "its ops are too small";
    *rows = c.rows;
    return size_mul(c.work, guess_size(ir_dim_of(loop->limit))) >= WORTHWHILE
               ? NULL
               : "it has too little work";
}

void survey_families(planner *p, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *loop = node->control;
        for (int i = 0; loop && i < loop->region_count; i++) survey_families(p, &loop->regions[i]);
        if (!loop || !loop->lengths) continue;
        if (why_entangled(&(row_check){p, loop, .rows = loop->lengths->type.dims[0]}, true))
            map_put(&p->entangled, p->scratch, (uint64_t)loop->family, p);
    }
}

bool skips_rows(const planner *p, const ir_control *loop) {
    return p->options.ragged && loop->lengths && !dim_is(loop->lengths->type.dims[0], 0) &&
           !map_get(&p->entangled, (uint64_t)loop->family);
}
