/* Finds the trip and row axes of masks and loops, and follows them through single nodes. */
#include "passes/ragged/packer.h"

/* ---- Layouts */

static bool is_longest(ir_value *x, const ir_value *lengths) {
    if (ir_is(x, &op_maximum) && ir_is_filled(ir_operand(x, 1), 0)) x = ir_operand(x, 0);
    if (ir_is(x, &op_reshape)) x = ir_operand(x, 0);
    return ir_is(x, &op_reduce_max) && ir_operand(x, 0) == lengths;
}

/* A driver makes only as many trips as the longest row needs, which leaves the same rows there. */
static ir_dim untrimmed(ir_dim trips, const ir_value *lengths) {
    const ir_value *n = trips.of && ir_is(trips.of, &op_as_size) ? ir_operand(trips.of, 0) : NULL;
    bool is_trimmed = n && ir_is(n, &op_minimum) && is_longest(ir_operand(n, 0), lengths);
    return is_trimmed ? ir_dim_of(ir_operand(n, 1)) : trips;
}

static framing framing_in(packer *p, const ir_region *region, ir_value *lengths, ir_dim trips) {
    enum { MOST_SEARCHED = 16 };
    layout wanted = {region, lengths, untrimmed(trips, lengths)};
    for (int i = p->layouts.count - 1; i >= 0 && i >= p->layouts.count - MOST_SEARCHED; i--) {
        layout *l = p->layouts.at[i];
        if (l->region == region && l->lengths == lengths && dim_same(l->trips, wanted.trips))
            return (framing){l, trips};
    }
    layout *l = arena_copy(p->rows.r->scratch, &wanted, sizeof wanted);
    return (framing){l && VEC_PUSH(p->rows.r->scratch, p->layouts, l) ? l : NULL, trips};
}

framing framing_of_loop(packer *p, const ir_control *loop) {
    framing f = framing_in(p, loop->node->region, loop->lengths, ir_dim_of(loop->limit));
    if (f.layout) f.layout->has_loop = true;
    return f;
}

/* ---- Masks */

/* The vector that x shows along that axis, repeated along all others; or NULL. */
static ir_value *vector_along(ir_value *x, int axis) {
    while (x->type.rank > 1) {
        const ir_node *node = x->node;
        int source = op_is_view(node->op) ? source_axis(node, 0, axis) : WHOLE;
        if (source == WHOLE || !dim_same(node->operands[0]->type.dims[source], x->type.dims[axis]))
            return NULL;
        x = node->operands[0];
        axis = source;
    }
    return x;
}

bool is_trip_mask(const ir_control *loop, const ir_value *x) {
    return ir_is(x, &op_less) && ir_unbroadcast(ir_operand(x, 0)) == loop->index &&
           ir_operand(x, 1) == loop->lengths;
}

static bool counts_from_zero(const ir_value *x) {
    for (int64_t i = 0; x->data && i < x->type.dims[0].n; i++)
        if (((const int64_t *)x->data)[i] != i) return false;
    return x->data || ir_is(x, &op_iota);
}

static framing framing_of_comparison(packer *p, const ir_value *x) {
    for (int rows = 0; x->type.rank == 2 && ir_operand(x, 0)->type.dtype == GY_I64 && rows < 2;
         rows++) {
        ir_value *trips = vector_along(ir_operand(x, 0), !rows),
                 *lengths = vector_along(ir_operand(x, 1), rows);
        if (!trips || !lengths || !counts_from_zero(trips)) continue;
        framing f = framing_in(p, x->region, lengths, x->type.dims[!rows]);
        f.is_batch_major = rows == 0;
        return f;
    }
    return (framing){0};
}

framing framing_of_mask(packer *p, const ir_value *x) {
    enum { MOST_VIEWS = 4 };
    const ir_node *views[MOST_VIEWS];
    int count = 0;
    for (; count < MOST_VIEWS && op_is_view(x->node->op); x = ir_operand(x, 0))
        views[count++] = x->node;
    const ir_control *loop = x->port && x->port->kind == PORT_STACK ? x->node->control : NULL;
    framing f = {0};
    if (loop && skips_rows(p, loop) && is_trip_mask(loop, x->port->yields[0]))
        f = framing_of_loop(p, loop);
    if (ir_is(x, &op_less)) f = framing_of_comparison(p, x);
    while (count-- && f.layout) f = framing_of_result(views[count], f);
    return f;
}

/* ---- Through a node */

static ir_dim rows_of(framing f) { return f.layout->lengths->type.dims[0]; }

static bool fits(const ir_type *type, framing f) {
    ir_type both = {.rank = 2, .dims = {f.trips, rows_of(f)}},
            first = {.rank = 1, .dims = {type->dims[0]}};
    if (f.is_flat) return type->rank >= 1 && same_count(&both, &first);
    return type->rank >= 2 && dim_same(type->dims[f.is_batch_major], f.trips) &&
           dim_same(type->dims[!f.is_batch_major], rows_of(f));
}

static bool swaps_first_two(const ir_node *node) {
    return node->op == &op_transpose && node->attrs.order[0] == 1 && node->attrs.order[1] == 0;
}

/* Whether the node only cuts off, or adds, trips that no row is long enough for. */
static bool changes_spare_trips(const ir_node *node, framing f) {
    int axis = f.is_batch_major;
    bool starts_at_zero = node->op->kind == KIND_JOIN ||
                          (node->op == &op_slice && ir_is_filled(node->operands[1], 0));
    if (f.is_flat || !starts_at_zero || node->attrs.axis != axis) return false;
    const ir_value *lengths = f.layout->lengths;
    return dim_same(untrimmed(node->operands[0]->type.dims[axis], lengths), f.layout->trips) &&
           dim_same(untrimmed(node->results->type.dims[axis], lengths), f.layout->trips);
}

/* These nodes move the two axes in a way that can be followed in either direction. Gives the
   framing of `other`, which is the node's result or its first operand. */
static framing across(const ir_node *node, framing f, const ir_value *other) {
    if (changes_spare_trips(node, f))
        f.trips = other->type.dims[f.is_batch_major];
    else if (swaps_first_two(node) && !f.is_flat)
        f.is_batch_major = !f.is_batch_major;
    else if (node->op != &op_reshape || op_can_fail(node))
        return (framing){0};
    else if (!fits(&other->type, f))
        f.is_flat = !f.is_flat;
    return fits(&other->type, f) ? f : (framing){0};
}

/* How many of the result's framed axes the operand has in the same places; or -1 if it has one
   elsewhere. */
static int axes_kept(const ir_node *node, int operand, framing f) {
    int kept = 0;
    for (int axis = 0; axis < 2 - f.is_flat; axis++) {
        int source = source_axis(node, operand, axis);
        if (source != WHOLE &&
            (source != axis ||
             !dim_same(node->operands[operand]->type.dims[axis], node->results->type.dims[axis])))
            return -1;
        kept += source != WHOLE;
    }
    return kept;
}

bool framing_of_operand(const ir_node *node, int operand, framing result, framing *out) {
    bool is_moved = across(node, result, node->operands[0]).layout;
    *out = is_moved && !operand ? across(node, result, node->operands[0]) : (framing){0};
    if (is_moved) return true;
    for (int axis = 0; axis < 2 - result.is_flat; axis++)
        if (!can_take_part(node, axis) || node->op->flags & OP_COUNTS) return false;
    int kept = axes_kept(node, operand, result);
    if (kept > 0) *out = result;
    return kept == 0 || kept == 2 - result.is_flat;
}

framing framing_of_result(const ir_node *node, framing operand) {
    framing moved = across(node, operand, node->results);
    return moved.layout || axes_kept(node, 0, operand) != 2 - operand.is_flat ||
                   !fits(&node->results->type, operand)
               ? moved
               : operand;
}
