/* Copies nodes so that they work on a part of the rows: each axis that has those becomes shorter.
 */
#include "passes/split/splitter.h"

/* An axis may have several entries for each row. */
static ir_dim entries_per_row(const part_copier *c, ir_dim all) {
    return dim_quotient(c->inner.g, &(ir_type){.rank = 1, .dims = {all}},
                        &(ir_type){.rank = 1, .dims = {c->rows}});
}

ir_value *start_in(const part_copier *c, ir_dim all) {
    ir_graph *g = c->inner.g;
    return ir_dim_value(g, dim_mul(g, ir_dim_of(c->first), entries_per_row(c, all)));
}

static ir_dim size_in(const part_copier *c, ir_dim all) {
    return dim_mul(c->inner.g, c->size, entries_per_row(c, all));
}

static ir_value *part_of(const part_copier *c, ir_value *whole, int axis) {
    ir_graph *g = c->inner.g;
    if (ir_failed(g)) return whole;
    ir_dim all = whole->type.dims[axis], size = size_in(c, all);
    if (op_repeats(whole->node->op) && source_axis(whole->node, 0, axis) == WHOLE)
        return ir_broadcast(g, ir_operand(whole, 0), type_with(whole->type, axis, size));
    return ir_part(g, c->order ? ir_take(g, whole, axis, c->order) : whole, axis, start_in(c, all),
                   size);
}

static ir_value *read_by(part_copier *c, ir_value *x, int axis) {
    ir_value *copy = rewritten(&c->inner, x);
    return axis == WHOLE || axis_of(c->s, x) != WHOLE ? copy : part_of(c, copy, axis);
}

static ir_value *capture(rewriter *r, ir_value *x) {
    return rewritten(((part_copier *)r->user)->s->r, x);
}

static ir_value *pass(rewriter *r, const ir_port *port, ir_value *x, bool is_yield) {
    part_copier *c = r->user;
    return read_by(c, x, axis_passed(c->s, port, is_yield));
}

/* How many elements of the whole come before the part, if the rows are its first axis. */
static ir_value *elements_before(const part_copier *c, const ir_type *whole) {
    ir_graph *g = c->inner.g;
    ir_dim start = ir_dim_of(start_in(c, whole->dims[0]));
    return ir_dim_value(g, dim_mul(g, start, dim_product(g, whole, 1, whole->rank)));
}

/* What cannot be computed by parts is computed whole, and then cut. */
static bool replace(rewriter *r, const ir_node *node) {
    part_copier *c = r->user;
    int axis = node->result_count == 1 ? axis_of(c->s, node->results) : WHOLE;
    ir_value **in =
        axis == WHOLE ? NULL : ARENA_NEW(r->scratch, ir_value *, node->operand_count + 1);
    if (!in) return false;
    int count = node->operand_count;
    for (int i = 0; i < count; i++) in[i] = read_by(c, node->operands[i], axis_read(c->s, node, i));
    ir_type type = rewritten_type(r, &node->results->type);
    bool is_fold = is_partial(c->s, node), counts = node->op->flags & OP_COUNTS;
    bool takes_part = !is_fold && can_take_part(node, axis) && !(counts && c->order);
    if (is_fold && count == 3) count--; /* a product's addend is added to the whole */
    if (takes_part && counts) in[count++] = elements_before(c, &type);
    if (takes_part) type.dims[axis] = size_in(c, type.dims[axis]);
    ir_value *y = ir_emit(r->g, node->op, &node->attrs, &type, in, count);
    rewrite_as(r, node->results, takes_part || is_fold ? y : part_of(c, y, axis));
    return true;
}

void copier_init(part_copier *c, splitter *s, ir_dim rows, ir_value *first, ir_dim size) {
    rewriter inner = {s->r->g,      s->r->scratch, .replace = replace, .capture = capture,
                      .pass = pass, .user = c};
    *c = (part_copier){s, inner, rows, size, first};
}

ir_value *from_first_part(ir_graph *g, ir_control *parts, ir_value *x) {
    if (ir_failed(g)) return x;
    ir_value *zero = ir_int(g, 0);
    ir_dim count = ir_dim_of(ir_cast(g, ir_equal(g, parts->parts.first, zero), GY_I64));
    return loop_part(g, parts, ir_part(g, ir_expand(g, x, 0), 0, zero, count), 0, zero,
                     dim_fixed(1));
}
