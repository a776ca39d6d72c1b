/* Keeps the padding of a ragged batch out of gradients.

   A cell also runs on the finished rows, and may well compute NaN there. Their cotangents are zero,
   but zero times NaN is NaN, and the gradient of a weight sums over all rows. So starting from each
   `padded` node, this follows the batch's axis backwards and finds the values of which only the
   active rows matter. Their cotangents may hold anything in the other rows. The rows are zeroed
   where they would start to matter: before a rule sums over them, and on the way to any other
   value.

   It asks only how each op treats its axes, so it works alike in loops, in branches and eagerly. */
#include "grad/reverse.h"

enum { MOST_STEPS_BACK = 1000 };

typedef struct note {
    const idle_rows *rows;
    bool exact; /* its cotangent must be zero in those rows all the same */
} note;

typedef struct search {
    activity *a;
    arena *scratch;
    const ir_value *user; /* whose sources are being visited */
    value_vec queue;
} search;

static note *note_of(const activity *a, const ir_value *x) {
    return map_get(&a->padding, (uint64_t)x->id);
}

const idle_rows *idle_rows_of(const activity *a, const ir_value *x) {
    const note *n = note_of(a, x);
    return n ? n->rows : NULL;
}

static bool lists(const idle_rows *rows, const ir_value *active, int axis) {
    while (rows && (rows->active != active || rows->axis != axis)) rows = rows->next;
    return rows != NULL;
}

static const idle_rows *prepend(arena *scratch, const idle_rows *rows, idle_rows first) {
    first.next = rows;
    const idle_rows *longer = arena_copy(scratch, &first, sizeof first);
    return longer ? longer : rows;
}

/* The rows of y, as they lie along that axis of its source x. Where two open sizes have been
   checked to be equal, the source knows their count by the other one. */
static idle_rows rows_behind(const ir_value *y, idle_rows rows, const ir_value *x, int axis) {
    if (axis >= 0 && ir_is(y, &op_refine) && dim_same(y->type.dims[rows.axis], rows.count))
        rows.count = x->type.dims[axis];
    rows.axis = axis;
    return rows;
}

/* The axis of an operand that becomes the result's rows; -1 if there is none. */
static int operand_axis(const ir_node *node, int operand, const idle_rows *rows) {
    const ir_type *type = &node->operands[operand]->type;
    for (int axis = 0; axis < type->rank; axis++) {
        axis_use use = op_axis(node, operand, axis);
        bool keeps_whole_rows = dim_divides(rows->count, type->dims[axis]) ||
                                dim_divides(rows->active->type.dims[0], type->dims[axis]);
        bool follows = use.way == AXIS_KEPT || (use.way == AXIS_REGROUPED && keeps_whole_rows);
        if (follows && use.axis == rows->axis) return axis;
    }
    return -1;
}

/* The same between any two values, looking at no more than `budget` operands on the way. */
static int axis_behind(const ir_value *y, idle_rows rows, const ir_value *x, int *budget) {
    if (y == x) return rows.axis;
    for (int i = 0; y->id > x->id && i < y->node->operand_count && --*budget > 0; i++) {
        idle_rows earlier = rows_behind(y, rows, ir_operand(y, i), operand_axis(y->node, i, &rows));
        int axis = earlier.axis < 0 ? -1 : axis_behind(ir_operand(y, i), earlier, x, budget);
        if (axis >= 0) return axis;
    }
    return -1;
}

/* The axis of x, a source of y's gradient, that goes with y's rows. A list's axes are those of its
   elements. The user's own rule is taken to keep the rows that the computation itself keeps. */
static int source_axis(const ir_value *y, const ir_value *x, int operand, const idle_rows *rows) {
    const ir_node *node = y->node;
    if (x->type.depth) return rows->axis;
    if (y->type.depth)
        return rows->axis < x->type.rank &&
                       dim_same(x->type.dims[rows->axis], rows->active->type.dims[0])
                   ? rows->axis
                   : -1;
    if (operand < 0) return rows->axis + x->type.rank - y->type.rank;
    if (node->op != &op_custom_gradient) return operand_axis(node, operand, rows);
    return node->result_count > 1
               ? -1
               : axis_behind(node->operands[0], *rows, x, &(int){MOST_STEPS_BACK});
}

/* ---- Finding them. A value's idle rows are those that are idle for all of its users. */

/* A loop's parameter is also the result of the trip before, in which other rows were active. */
static bool can_see(const ir_value *x, const ir_value *active) {
    if (x->port && x->region == active->region && x == x->port->param) return false;
    return !active->region || region_holds(active->region, x->region);
}

static void visit(void *user, ir_value *x, int operand) {
    search *s = user;
    note *n = note_of(s->a, x);
    const idle_rows *kept = NULL;
    if (ir_is(x, &op_padded))
        kept = prepend(
            s->scratch, kept,
            (idle_rows){ir_operand(x, 1), x->node->attrs.axis, ir_operand(x, 1)->type.dims[0]});
    for (const idle_rows *r = s->user ? idle_rows_of(s->a, s->user) : NULL; r; r = r->next) {
        int axis = source_axis(s->user, x, operand, r);
        if (axis >= 0 && can_see(x, r->active) && !lists(kept, r->active, axis) &&
            (!n || lists(n->rows, r->active, axis)))
            kept = prepend(s->scratch, kept, rows_behind(s->user, *r, x, axis));
    }
    bool changed = !n;
    for (const idle_rows *r = n ? n->rows : NULL; r; r = r->next)
        changed = changed || !lists(kept, r->active, r->axis);
    if (!n) n = ARENA_NEW(s->scratch, note, 1);
    if (!changed || !n || !map_put(&s->a->padding, s->scratch, (uint64_t)x->id, n)) return;
    /* Only an op's own rule goes through `vjp_past_padding`. */
    *n = (note){kept, .exact = !x->node->op->vjp};
    VEC_PUSH(s->scratch, s->queue, x);
}

void padding_find(activity *a, const grad_request *request, arena *scratch) {
    search s = {a, scratch};
    FOR_EACH (ir_value *, y, request->outputs) visit(&s, *y, -1);
    while (s.queue.count && scratch->error->status == GY_OK) {
        s.user = s.queue.at[--s.queue.count];
        activity_each_source(a, s.user, visit, &s);
    }
    FOR_EACH (ir_value *, x, request->wrt)
        if (note_of(a, *x)) note_of(a, *x)->exact = true;
}

/* ---- Zeroing them */

/* After a reshape that joins the batch to the next axis, each row is several entries. */
static ir_value *zero_rows(frame *f, ir_value *x, const idle_rows *rows, int axis) {
    ir_graph *g = f->g;
    if (x->type.depth) return x; /* what was put into a list had its rows zeroed then */
    ir_value *active = primal(f, rows->active), *chosen = active;
    if (ir_failed(g)) return &g->poison;
    ir_type type = type_with(active->type, 0, x->type.dims[axis]);
    if (!type_same(&type, &active->type)) {
        ir_type repeated = type_insert(active->type, 1, dim_quotient(g, &type, &active->type));
        chosen = ir_broadcast(g, ir_expand(g, active, 1), repeated);
    }
    while (type.rank < x->type.rank - axis) type = type_insert(type, 1, dim_fixed(1));
    return ir_where(g, ir_reshape(g, chosen, type), ir_padded(g, x, active, axis),
                    ir_like(g, x, 0));
}

/* One use of a rule, for one operand of a node that has idle rows. */
typedef struct guard {
    frame *f;
    const ir_node *node;
    int operand;
} guard;

/* Where the rule sums over the rows, it gets the forward values with zeros in the idle ones. */
static ir_value *guarded_primal(void *user, ir_value *x) {
    const guard *k = user;
    const ir_node *node = k->node;
    ir_value *seen = primal(k->f, x);
    if (!dtype_is_float(x->type.dtype)) return seen;
    for (const idle_rows *r = idle_rows_of(k->f->activity, node->results); r; r = r->next)
        for (int i = 0; i < node->operand_count && operand_axis(node, k->operand, r) < 0; i++) {
            int axis = operand_axis(node, i, r);
            if (axis < 0 || (x != node->operands[i] && x != node->results)) continue;
            seen = zero_rows(k->f, seen, r, x == node->results ? r->axis : axis);
            break;
        }
    return seen;
}

ir_value *cotangent_past_padding(frame *f, const ir_node *node) {
    ir_value *dy = dense_cotangent(f, node->results);
    for (const idle_rows *r = idle_rows_of(f->activity, node->results); r; r = r->next) {
        bool summed = false;
        for (int i = 0; i < node->operand_count; i++)
            summed = summed ||
                     (is_active(f->activity, node->operands[i]) && operand_axis(node, i, r) < 0);
        if (summed) dy = zero_rows(f, dy, r, r->axis);
    }
    return dy;
}

ir_value *gradient_past_padding(frame *f, const ir_value *y, int operand, ir_value *dx) {
    const ir_value *x = ir_operand(y, operand);
    const note *target = note_of(f->activity, x);
    for (const idle_rows *r = idle_rows_of(f->activity, y); r && dx; r = r->next) {
        int axis = source_axis(y, x, operand, r);
        if (axis >= 0 && (!target || target->exact || !lists(target->rows, r->active, axis)))
            dx = zero_rows(f, dx, r, axis);
    }
    return dx;
}

op_piece vjp_past_padding(frame *f, const ir_node *node, int operand, ir_value *dy) {
    guard k = {f, node, operand};
    vjp v = {.g = f->g, .node = node, .dy = dy, .primal = guarded_primal, .frame = &k};
    ir_value *dx = node->op->vjp(&v, operand);
    v.piece.value = gradient_past_padding(f, node->results, operand, dx);
    return v.piece;
}

/* A second derivative comes to x by way of the saved copy too, and must learn the same there. */
ir_value *with_padding_noted(frame *f, ir_value *x) {
    ir_graph *g = f->g;
    ir_value *noted = x;
    g->region = f->forward;
    for (const idle_rows *r = idle_rows_of(f->activity, x); r; r = r->next)
        if (r->active->region == x->region || r->active->id < x->id)
            noted = ir_padded(g, noted, r->active, r->axis);
    g->region = f->backward;
    return noted;
}
