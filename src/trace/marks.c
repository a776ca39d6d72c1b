/* Marks each new value with its spread (see spread.h), which follows from the marks of its operands
   and from its op's row. */
#include "trace/marks.h"

#include <math.h>

#include "ops/ops.h"
#include "trace/marker.h"
#include "trace/object.h"
#include "trace/tracer.h"
#include "trace/tree.h"

enum { SOME_AXIS = -1 };

static const ir_mark same = {SPREAD_SAME}, zero = {SPREAD_ZERO}, own = {SPREAD_OWN},
                     per_row = {SPREAD_PER_ROW}, of_count = {SPREAD_OF_COUNT},
                     averaged = {SPREAD_MEAN}, of_parts = {SPREAD_OF_PARTS},
                     leading_rows = {SPREAD_ROWS, 0}, part = {SPREAD_PART}, mixed = {SPREAD_MIXED},
                     unsure = {SPREAD_UNSURE};

static ir_mark stronger(ir_mark a, ir_mark b) {
    uint8_t most = (uint8_t)size_max(a.spread, b.spread);
    if (most > SPREAD_ROWS) return (ir_mark){most};
    if (most < SPREAD_ROWS) return (ir_mark){most, (int8_t)(a.axis | b.axis)};
    bool is_vaguer = has_rows(b) && a.axis == SOME_AXIS;
    return (ir_mark){most, has_rows(a) && !is_vaguer ? a.axis : b.axis};
}

/* A number that is known while tracing, or else NaN. Eager values all have data, but have not all
   kept their operands, so this stops at the first value with data. */
static double number_behind(const ir_value *x) {
    while (!x->data && !x->port && !is_count(x->mark) && x->node->operand_count == 1 &&
           (op_is_free(x->node->op) || x->node->op == &op_casts[x->type.dtype]))
        x = ir_operand(x, 0);
    bool is_one_number = !x->type.depth && (!x->type.rank || ir_is(x, &op_broadcast));
    bool is_known = x->data && x->mark.spread <= SPREAD_SAME && type_count(&x->type) > 0;
    return is_known && is_one_number ? number_get(x->type.dtype, x->data, 0) : NAN;
}

/* ---- Loops and branches */

/* The mark of a value that may be either a or b. A zero counts as a part of any sum. */
static ir_mark either(ir_value *a, ir_value *b) {
    ir_mark x = mark_of(a), y = mark_of(b), m = stronger(x, y);
    ir_value *other = x.spread == SPREAD_PART ? b : a;
    spread rest = mark_of(other).spread;
    bool is_part = rest == SPREAD_PART || rest == SPREAD_ZERO || number_behind(other) == 0;
    return m.spread == SPREAD_PART && !is_part ? of_parts : m;
}

static ir_mark with_axis_moved(ir_mark m, int by) {
    if (!has_rows(m) || m.axis == SOME_AXIS) return m;
    return m.axis + by < 0 ? own : (ir_mark){m.spread, (int8_t)(m.axis + by)};
}

/* A body is traced before its yields are known, so a carry's parameter may always differ. */
static ir_mark mark_of_port(const ir_value *x) {
    const ir_port *port = x->port;
    const ir_control *c = x->node->control;
    switch (port->kind) {
    case PORT_SCAN: return with_axis_moved(mark_of(port->init), -1);
    case PORT_STACK: return stronger(with_axis_moved(mark_of(port->yields[0]), 1), own);
    case PORT_CARRY:
        if (x == port->result) return stronger(either(port->param, port->yields[0]), own);
        return number_behind(port->init) == 0 ? zero : stronger(mark_of(port->init), own);
    default: break;
    }
    ir_mark m = mark_of(c->selector).spread == SPREAD_SAME ? same : own;
    for (int i = 0; i < c->region_count; i++)
        m = stronger(m, either(port->yields[i], port->yields[i ? i - 1 : 0]));
    return m;
}

ir_mark mark_of(ir_value *x) {
    if (x->mark.spread == SPREAD_UNMARKED && x->port) x->mark = mark_of_port(x);
    return x->mark.spread == SPREAD_UNMARKED ? same : x->mark;
}

static bool scans_rows(gy_trace *t, object *xs) {
    if (!t->g->observer || trace_failed(t)) return false;
    object_vec leaves = tree_leaves(t, xs);
    FOR_EACH (object *, leaf, leaves) {
        ir_value *x = (*leaf)->parts[TENSOR];
        if (x && has_rows(mark_of(x)) && mark_of(x).axis == 0) return true;
    }
    return false;
}

static void mark_leaves(gy_trace *t, object *nest, ir_mark mark) {
    object_vec leaves = tree_leaves(t, nest);
    FOR_EACH (object *, leaf, leaves)
        if ((*leaf)->parts[TENSOR]) (*leaf)->parts[TENSOR]->mark = mark;
}

void mark_trip(gy_trace *t, object *xs, object *x) {
    if (scans_rows(t, xs)) mark_leaves(t, x, own);
}

/* A number that is carried from zero through all the rows is taken to be their sum. */
void mark_loop(gy_trace *t, object *xs, object *first, object *last, object *ys) {
    if (!scans_rows(t, xs)) return;
    mark_leaves(t, ys, leading_rows);
    object_vec before = tree_leaves(t, first), after = tree_leaves(t, last);
    for (int i = 0; i < before.count && i < after.count; i++) {
        ir_value *start = before.at[i]->parts[TENSOR], *end = after.at[i]->parts[TENSOR];
        if (start && end && dtype_is_float(end->type.dtype) && number_behind(start) == 0 &&
            mark_of(end).spread == SPREAD_OWN)
            end->mark = part;
    }
}

/* ---- Ops */

/* The sizes do not tell where a single row goes when it is merged with the next axis, or parted
   from it again, as a product does with its leading axes. */
static bool regroups_only_row(const marker *m, const ir_node *node, ir_mark in, axis_use use) {
    if (node->op != &op_reshape || in.axis != 0 || !dim_is(m->rows, 1)) return false;
    return dim_is(node->operands[0]->type.dims[0], 1) ? use.way == AXIS_MIXED
                                                      : dim_is(node->results->type.dims[0], 1);
}

static ir_mark rows_after(const marker *m, const ir_node *node, int operand, ir_mark in) {
    const ir_type *type = &node->results->type;
    const op_def *op = node->op;
    ir_mark out = {SPREAD_ROWS, SOME_AXIS};
    if (type_is_scalar(type)) return own;
    if (in.axis == SOME_AXIS || type->depth) return out;
    axis_use use = op_axis(node, operand, in.axis);
    if (regroups_only_row(m, node, in, use)) return leading_rows;
    bool picks_one_row = use.way == AXIS_MOVED ? dim_is(type->dims[use.axis], 1)
                                               : use.way == AXIS_MIXED && op->kind == KIND_GATHER &&
                                                     !node->operands[1]->type.rank;
    if (use.way == AXIS_FOLDED || picks_one_row) return own;
    if (use.way != AXIS_MIXED) out.axis = (int8_t)use.axis;
    return out;
}

static bool adds_up(spread s) { return s == SPREAD_PART || s == SPREAD_ZERO || s == SPREAD_COUNT; }

/* Whether the op gives a part of a sum if it gets one as operand i: it is linear, scales by nothing
   but what all replicas have alike, and adds nothing that each would then count. */
static bool keeps_part(const ir_node *node, int i) {
    const op_def *op = node->op;
    bool scales = op->flags & OP_BILINEAR;
    for (int k = 0; k < node->operand_count; k++) {
        spread other = mark_of(node->operands[k]).spread;
        bool is_term = !scales && op_is_linear_in(op, k);
        if (k != i && (is_term ? !adds_up(other) : other != SPREAD_SAME)) return false;
    }
    return op_is_linear_in(op, i);
}

static bool has_operand(const ir_node *node, bool (*is_such)(ir_mark m)) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_such(mark_of(node->operands[i]))) return true;
    return false;
}

/* Whether averaging its result over the replicas is the same as averaging operand i. */
static bool keeps_mean(const ir_node *node, int i) {
    bool is_product = node->op->flags & OP_BILINEAR && i < 2;
    return op_is_linear_in(node->op, i) && !has_operand(node, is_count) &&
           !(is_product && mark_of(node->operands[1 - i]).spread == SPREAD_MEAN);
}

static bool is_times(const ir_node *node, int i, spread factor) {
    return node->op == &op_mul && mark_of(node->operands[1 - i]).spread == factor;
}

/* Where the survey could not tell, the very number of the rows, or of the sum's terms, is taken to
   stand for them. */
static bool is_over_rows(const marker *m, const ir_node *node, int i) {
    bool divides = node->op == &op_div && i == 0;
    if (!divides && node->op != &op_mul) return false;
    ir_value *by = node->operands[1 - i];
    if (mark_of(by).spread == (divides ? SPREAD_COUNT : SPREAD_PER_ROW)) return true;
    double divisor = divides ? number_behind(by) : 1 / number_behind(by);
    return m->is_unsure && (fabs(divisor / (double)m->rows.n - 1) < 1e-6 ||
                            (m->terms > 1 && fabs(divisor / (double)m->terms - 1) < 1e-6));
}

/* Whether the op only keeps a count, its operand i, away from zero. */
static bool is_guard(const ir_node *node, int i) {
    if (node->op != &op_maximum && node->op != &op_add) return false;
    double number = number_behind(node->operands[1 - i]);
    return number >= 0 && number <= (node->op == &op_maximum ? 1 : 1e-6);
}

static bool is_combined(ir_mark m) { return is_from(m, FROM_USER); }

/* A program that combines the replicas' values itself means its own rows by a count. */
static ir_mark count_after(const ir_node *node, int i, ir_mark in) {
    const op_def *op = node->op;
    if (has_operand(node, is_combined)) return own;
    if (in.spread == SPREAD_OF_COUNT || node->results->type.dtype == GY_BOOL) return of_count;
    if (op == &op_div && i == 1) {
        bool inverts = in.spread == SPREAD_COUNT && !is_count(mark_of(node->operands[0]));
        return inverts ? per_row : of_count;
    }
    if (op == &op_as_size || (in.spread == SPREAD_COUNT && is_guard(node, i))) return in;
    if (op == &op_casts[node->results->type.dtype])
        return dtype_is_float(node->results->type.dtype) ||
                       !dtype_is_float(node->operands[0]->type.dtype)
                   ? in
                   : of_count;
    bool scales = op == &op_mul || op == &op_size_mul || op == &op_div;
    for (int k = 0; k < node->operand_count; k++) {
        ir_mark other = mark_of(node->operands[k]);
        if (k != i && (scales ? is_count(other) : other.spread != in.spread)) return of_count;
    }
    return scales || op_is_linear_in(op, i) ? in : of_count;
}

static ir_mark mark_after(const marker *m, const ir_node *node, int i) {
    ir_mark in = mark_of(node->operands[i]);
    bool is_float = dtype_is_float(node->results->type.dtype);
    switch ((spread)in.spread) {
    case SPREAD_SAME: return is_from(in, FROM_TOTAL) && is_over_rows(m, node, i) ? per_row : in;
    case SPREAD_ROWS: return rows_after(m, node, i, in);
    case SPREAD_ZERO: return keeps_part(node, i) ? in : own;
    case SPREAD_COUNT:
    case SPREAD_PER_ROW:
    case SPREAD_OF_COUNT: return count_after(node, i, in);
    case SPREAD_OWN: /* the rows times another size count the elements */
        return is_times(node, i, SPREAD_COUNT) && !is_float ? same : in;
    case SPREAD_MEAN:
        return is_times(node, i, SPREAD_COUNT) ? part : keeps_mean(node, i) ? in : of_parts;
    case SPREAD_PART:
        return is_over_rows(m, node, i) ? averaged : keeps_part(node, i) ? in : of_parts;
    case SPREAD_MIXED: return is_float ? in : own;
    default: return in;
    }
}

static bool is_statistic(ir_mark m) { return m.spread == SPREAD_MEAN || is_from(m, FROM_WHOLE); }

/* Gyre's own losses guard their divisors with 0 and 1, and a plain mean divides by its own count.
 */
static bool scales_statistic(const marker *m, const ir_node *node) {
    if (!has_operand(node, is_statistic)) return false;
    for (int i = 0; i < node->operand_count; i++) {
        ir_value *x = node->operands[i];
        double number = number_behind(x);
        bool is_neutral = m->rows.n > 2 && (number == 0 || number == 1);
        bool is_divisor = node->op == &op_div && mark_of(x).spread == SPREAD_OWN;
        if (!is_statistic(mark_of(x)) && !is_neutral && !is_divisor) return true;
    }
    return false;
}

static int8_t sources_of(const marker *m, const ir_node *node) {
    int sources = scales_statistic(m, node) ? FROM_SCALING : 0;
    for (int i = 0; i < node->operand_count; i++)
        if (!has_rows(mark_of(node->operands[i]))) sources |= mark_of(node->operands[i]).axis;
    return (int8_t)sources;
}

static void mark_results(void *observer, ir_node *node) {
    const marker *m = observer;
    const op_def *op = node->op;
    bool is_own_source = op == &op_source && !source_is_collective(node->attrs.payload);
    bool computes = !(op->flags & (OP_ALIAS | OP_EFFECT));
    for (int r = 0; r < node->result_count; r++) {
        ir_mark out = op == &op_random || is_own_source ? own : same;
        if (op->flags & OP_ALIAS) out = mark_of(node->operands[r]);
        for (int i = 0; computes && i < node->operand_count; i++)
            out = stronger(out, mark_after(m, node, i));
        if (computes && !has_rows(out)) out.axis = sources_of(m, node);
        if (op == &op_stop_gradient && out.spread == SPREAD_MIXED) out = own;
        node->results[r].mark = out;
        node->keeps_operands |= out.spread == SPREAD_OF_PARTS || out.spread == SPREAD_OF_COUNT;
    }
}

ir_value *marked(ir_graph *g, ir_value *x, ir_mark mark) {
    ir_value *y = IR_EMIT(g, &op_identity, NULL, &x->type, x);
    if (!ir_failed(g)) y->mark = mark;
    return y;
}

ir_value *mark_like(ir_graph *g, ir_value *y, ir_value *x) {
    if (!g->observer || ir_failed(g) || !has_rows(mark_of(x))) return y;
    return marked(g, y, (ir_mark){SPREAD_ROWS, mark_of(x).axis});
}

/* This goes by the axes that the user named, since no node folds an axis of size 1. */
bool folds_rows(const ir_graph *g, ir_value *x, unsigned axes) {
    if (!g->observer || ir_failed(g)) return false;
    ir_mark m = mark_of(x);
    return has_rows(m) &&
           (m.axis == SOME_AXIS ? axes == (1U << x->type.rank) - 1 : axes >> m.axis & 1);
}

ir_value *mark_sum(ir_graph *g, ir_value *sum, ir_value *x, unsigned axes) {
    if (!folds_rows(g, x, axes)) return sum;
    marker *m = g->observer;
    m->terms =
        type_is_static(&x->type) ? type_count(&x->type) / size_max(type_count(&sum->type), 1) : 1;
    return marked(g, sum, part);
}

ir_value *mark_mean(ir_graph *g, ir_value *mean, ir_value *x, unsigned axes) {
    if (!g->observer || ir_failed(g)) return mean;
    ir_mark in = mark_of(x);
    if (!has_rows(in) || folds_rows(g, x, axes)) mean->mark = has_rows(in) ? averaged : in;
    return mean;
}

static ir_value *as_mixed(ir_graph *g, ir_value *y) {
    const marker *m = g->observer;
    return m->company.is_cut && dtype_is_float(y->type.dtype) ? marked(g, y, mixed) : y;
}

ir_value *mark_mixing(ir_graph *g, ir_value *y, ir_value *x, unsigned axes) {
    return folds_rows(g, x, axes) ? as_mixed(g, y) : y;
}

/* Counts from the end, as broadcasting does. It is 0 if that is unknown, as with only one row. */
static int rows_from_end(ir_value *x) {
    ir_mark m = mark_of(x);
    bool is_known = has_rows(m) && m.axis != SOME_AXIS && !dim_is(x->type.dims[m.axis], 1);
    return is_known ? x->type.rank - m.axis : 0;
}

ir_value *mark_pairs(ir_graph *g, ir_value *y, ir_value *a, ir_value *b) {
    if (!g->observer || ir_failed(g)) return y;
    int left = rows_from_end(a), right = rows_from_end(b);
    return left && right && left != right ? as_mixed(g, y) : y;
}

ir_value *mark_product(ir_graph *g, ir_value *product, ir_value *a, ir_value *b) {
    if (!g->observer || ir_failed(g)) return product;
    if (rows_from_end(a) == 2 && rows_from_end(b) == 1 && b->type.rank > 1)
        return as_mixed(g, product);
    unsigned last = 1U << (a->type.rank - 1), inner = 1U << size_max(b->type.rank - 2, 0);
    return folds_rows(g, a, last) || folds_rows(g, b, inner) ? marked(g, product, part) : product;
}

/* A gradient is linear in y, so that of a part is a part. That of any other function of parts is
   wrong for good, since the derivative was taken at this replica's values. */
static ir_mark mark_of_gradient(const marker *m, ir_mark y) {
    switch ((spread)y.spread) {
    case SPREAD_MIXED:
    case SPREAD_UNSURE:
    case SPREAD_COUNT:
    case SPREAD_PER_ROW: return y;
    case SPREAD_PART: return m->knows_batch ? y : own;
    case SPREAD_OF_COUNT:
    case SPREAD_OF_PARTS: return m->knows_batch ? unsure : own;
    default: break;
    }
    int settled = m->is_unsure ? 0 : FROM_SCALING;
    return (ir_mark){SPREAD_OWN, (int8_t)(is_from(y, FROM_WHOLE) ? y.axis & ~settled : 0)};
}

/* The gradient needs no survey only if the loss is a statistic of the batch that has not been
   scaled by any number since. */
ir_value *mark_gradient(ir_graph *g, ir_value *gradient, ir_value *y, ir_value *x) {
    if (!g->observer || ir_failed(g) || mark_of(x).spread != SPREAD_SAME) return gradient;
    marker *m = g->observer;
    ir_mark of_y = mark_of(y);
    m->has_doubts |= !is_statistic(of_y) || is_partial(of_y) || is_from(of_y, FROM_SCALING);
    return marked(g, gradient, mark_of_gradient(m, of_y));
}

marker *start_marking(ir_graph *g) {
    if (!g->observer) g->observer = ARENA_NEW(&g->arena, marker, 1);
    marker *m = g->observer;
    if (!m) return NULL;
    m->g = g;
    g->observe = mark_results;
    return m;
}
