/* Finds loops whose rows are independent: every tensor that the body computes has the rows as its
   first axis, and row i of each depends only on row i of the others. Each thread can then run the
   whole loop on a share of the rows, in the same memory and with no barrier between trips; and
   rows that have come to their end can be left out. */
#include "plan/planner.h"

/* In additions; below it, waking a thread costs more than it saves. */
enum { WORTHWHILE = 1 << 18 };

typedef struct row_check {
    planner *p;
    const ir_control *loop;
    ir_dim rows;
    int64_t work;
} row_check;

static bool has_rows(const row_check *c, const ir_value *x) {
    return x->type.rank && dim_same(x->type.dims[0], c->rows) &&
           !ir_type_is_local(&x->type, c->loop->regions);
}

/* Other values are the same for every thread, and may be read in any way. */
static bool is_split(const row_check *c, const ir_value *x) {
    return x->region == c->loop->regions && fact_of(c->p, x)->split;
}

static bool view_keeps_rows(const row_check *c, const ir_node *node) {
    const ir_value *x = node->operands[0];
    if (!has_rows(c, x) || !has_rows(c, node->results)) return false;
    if (node->op == &op_transpose) return node->attrs.order[0] == 0;
    if (node->op == &op_broadcast) return x->type.rank == node->results->type.rank;
    return node->op == &op_reshape || node->op == &op_refine || node->attrs.axis > 0;
}

static bool op_keeps_rows(const row_check *c, const ir_node *node) {
    const op_def *op = node->op;
    const kernel_set *fast = kernels_for(c->p->options.isa, node->results->type.dtype);
    if (op == &op_matmul)
        return fast && (node->results->type.rank > 2 || !is_split(c, node->operands[1]));
    bool along_axis = op == &op_concat || (fast && fast->find_reduce(op->name));
    return op_is_elementwise(op) || op == &op_random || (along_axis && node->attrs.axis > 0);
}

static bool node_keeps_rows(row_check *c, const ir_node *node) {
    if (node->result_count != 1 || node->op->flags & OP_EFFECT || op_can_fail(node)) return false;
    const ir_value *y = node->results;
    if (in_register(y) && op_is_elementwise(node->op)) return true;
    if (node->op->flags & OP_VIEW) {
        const ir_value *x = node->operands[0];
        bool may_copy = !in_register(x) && !in_register(y) &&
                        (node->op == &op_reshape || node->op == &op_refine);
        fact_of(c->p, y)->split = is_split(c, x) || may_copy;
        return !is_split(c, y) || view_keeps_rows(c, node);
    }
    int64_t work =
        node->op == &op_matmul ? guess_size(node->operands[1]->type.dims[y->type.rank - 2]) / 2 : 1;
    for (int i = 0; i < y->type.rank; i++) work = size_mul(work, guess_size(y->type.dims[i]));
    c->work = size_add(c->work, work);
    fact_of(c->p, y)->split = true;
    return has_rows(c, y) && op_keeps_rows(c, node);
}

static const char *why_entangled(row_check *c) {
    if (c->loop->enter || c->loop->first_step) return "it may stop early";
    FOR_EACH (ir_port *, entry, c->loop->ports) {
        const ir_port *port = *entry;
        const ir_value *y = port->yields[0];
        if (!y || (port->param && type_is_scalar(&y->type))) continue;
        if (dim_is(c->rows, 0)) c->rows = y->type.dims[0];
        if (!has_rows(c, y) || (port->param && !has_rows(c, port->param)))
            return "what it carries and stacks has no rows in common";
        if (port->param) fact_of(c->p, port->param)->split = true;
    }
    /* Where rows are skipped, it is not enough that an axis has the size of the batch: every value
       must come from the batch's own rows, in order. */
    FOR_EACH (ir_port *, port, c->loop->ports)
        if (c->loop->lengths && (*port)->kind == PORT_SCAN)
            fact_of(c->p, (*port)->param)->split = has_rows(c, (*port)->param);
    FOR_EACH_NODE (node, c->loop->regions)
        if (!node_keeps_rows(c, node)) return "an op in it mixes rows, branches, loops or can fail";
    return NULL;
}

const char *why_not_split(planner *p, const ir_control *loop, ir_dim *rows) {
    row_check c = {p, loop, dim_fixed(0), 0};
    if (!p->options.split) return "there is one thread, or the pass is off";
    const char *why = why_entangled(&c);
    if (why) return why;
    if (guess_size(c.rows) < 2 * ROWS_PER_THREAD) return "it has too few rows";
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
        if (why_entangled(&(row_check){p, loop, loop->lengths->type.dims[0], 0}))
            map_put(&p->entangled, p->scratch, (uint64_t)loop->family, p);
    }
}

bool skips_rows(const planner *p, const ir_control *loop) {
    return p->options.ragged && loop->lengths && !dim_is(loop->lengths->type.dims[0], 0) &&
           !map_get(&p->entangled, (uint64_t)loop->family);
}
