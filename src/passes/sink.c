/* Sinks work that no later trip needs to after the loop. A carry that is only added to becomes a
   sum over the trips, so a weight's gradient is one product of two stacks; and a stack of products
   becomes the product of a stack. The loop's own copy of such work is left for pruning. */
#include "passes/batch.h"

/* Chains are followed by recursion. Where one is longer, its value is stacked or summed as it is.
 */
enum { MAX_DEPTH = 64 };

typedef struct note {
    bool needed;        /* by a later trip, or by an effect */
    bool sinks;         /* is computed after the loop */
    bool after_product; /* depends on a product that sinks */
    bool is_sum;        /* a carry's parameter that is only added to */
    bool summable;      /* a product of two values that vary, or a linear function of one */
    int depth;
    ir_value *all_trips, *sum;
} note;

typedef struct sinker {
    note *notes; /* by value id */
    const int *uses;
    const ir_control *loop; /* the one whose sunk work is being built, and its copy */
    ir_control *copy;
} sinker;

static note *note_of(const sinker *s, const ir_value *x) { return &s->notes[x->id]; }

/* ---- Choosing */

static bool varies(const sinker *s, const ir_value *x) { return x->region == s->loop->regions; }

/* Whether the node adds operand 2 to the same part of operand 0 on every trip. */
static bool adds_to_part(const ir_value *x) {
    return ir_is(x, &op_update_slice) && x->node->attrs.flag && !op_can_fail(x->node) &&
           ir_operand(x, 1)->region != x->region &&
           !ir_type_is_local(&ir_operand(x, 2)->type, x->region);
}

/* The operand of an addition that leads, by more of them, to `param`; -1 if there is none. */
static int way_to(const sinker *s, const ir_value *x, const ir_value *param, int depth) {
    if (depth == MAX_DEPTH || x->region != param->region || s->uses[x->id] != 1) return -1;
    int ways = ir_is(x, &op_add) ? 2 : ir_is(x, &op_sub) || adds_to_part(x) ? 1 : 0;
    for (int i = 0; i < ways; i++)
        if (ir_operand(x, i) == param || way_to(s, ir_operand(x, i), param, depth + 1) >= 0)
            return i;
    return -1;
}

static bool is_sum(const sinker *s, const ir_port *port) {
    const ir_value *param = port->param;
    return port->kind == PORT_CARRY && dtype_is_float(param->type.dtype) && !loop_varying(param) &&
           s->uses[param->id] == 1 && way_to(s, port->yields[0], param, 0) >= 0;
}

static void need(void *user, const ir_value *x) {
    const sinker *s = user;
    if (x && x->region == s->loop->regions) note_of(s, x)->needed = true;
}

static void find_needed(sinker *s) {
    const ir_region *body = s->loop->regions;
    need(s, s->loop->again);
    FOR_EACH (ir_port *, port, s->loop->ports) {
        if ((*port)->kind != PORT_CARRY) continue;
        note_of(s, (*port)->param)->is_sum = is_sum(s, *port);
        if (!note_of(s, (*port)->param)->is_sum) need(s, (*port)->yields[0]);
    }
    for (int at = body->nodes.count - 1; at >= 0; at--) {
        const ir_node *node = body->nodes.at[at];
        bool stays =
            node->result_count != 1 || op_can_fail(node) || note_of(s, node->results)->needed;
        if (stays) ir_each_use(node, need, s);
        if (stays && node->result_count == 1) need(s, node->results);
    }
}

static bool is_contraction(const sinker *s, const ir_value *x) {
    if (x->node->op->kind != KIND_PRODUCT || x->type.rank != 2 || note_of(s, x)->needed)
        return false;
    for (int i = 0; i < 2; i++)
        if (ir_operand(x, i)->region != x->region || !loop_can_stack(s->loop, ir_operand(x, i)))
            return false;
    return true;
}

/* Whether the operand is a term of the sum. The others are factors, conditions or positions. */
static bool is_summed(const sinker *s, const ir_node *node, int operand) {
    const ir_value *x = node->operands[operand];
    if (node->op->flags & OP_BILINEAR) return operand == !varies(s, node->operands[0]);
    return op_is_linear_in(node->op, operand) && dtype_is_float(x->type.dtype);
}

/* Whether summing over the trips commutes with the node. */
static bool is_linear(const sinker *s, const ir_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!loop_can_stack(s->loop, node->operands[i]) ||
            (!is_summed(s, node, i) && varies(s, node->operands[i])))
            return false;
    return node->op->linear && !note_of(s, node->results)->needed &&
           loop_can_stack(s->loop, node->results);
}

/* The gradient of whatever a cell does to a weight, such as a transpose or a mask, is linear in the
   gradient of the result. So it can wait for the one product that sums that over the trips. */
static bool is_summable(const sinker *s, const ir_node *node) {
    bool follows = false;
    for (int i = 0; i < node->operand_count; i++)
        follows =
            follows || (varies(s, node->operands[i]) && note_of(s, node->operands[i])->summable);
    return is_contraction(s, node->results) || (follows && is_linear(s, node));
}

static bool drops_entries(const ir_node *view) {
    const ir_type *from = &view->operands[0]->type, *to = &view->results->type;
    return view->attrs.axis < from->rank && op_axis(view, 0, view->attrs.axis).way == AXIS_MOVED &&
           !type_same_shape(from, to);
}

/* A view of what is at hand for all trips costs nothing, but a slice is better stacked than the
   whole. */
static verdict find_sinking(const sinker *s) {
    balance b = {0};
    FOR_EACH (ir_port *, port, s->loop->ports) {
        if (!(*port)->param || !note_of(s, (*port)->param)->is_sum) continue;
        b.count++;
        b.has_large_work = b.has_large_work || !is_tiny((*port)->param);
    }
    FOR_EACH_NODE (node, s->loop->regions) {
        if (node->result_count != 1) continue;
        note *n = note_of(s, node->results);
        n->summable = is_summable(s, node);
        if (n->summable && !is_contraction(s, node->results)) continue;
        bool at_hand = true, is_view = op_is_view(node->op);
        bool is_product = node->op->kind == KIND_PRODUCT;
        int64_t stacked = 0;
        for (int i = 0; i < node->operand_count; i++) {
            const ir_value *x = node->operands[i];
            if (x->region != node->region) continue;
            n->after_product = n->after_product || note_of(s, x)->after_product;
            n->depth = (int)size_max(n->depth, note_of(s, x)->depth + 1);
            bool free = is_loop_input(s->loop, x) || note_of(s, x)->sinks;
            at_hand = at_hand && free;
            stacked = size_add(stacked, free ? 0 : rough_bytes(&x->type));
        }
        bool fills_vectors = is_tiny(node->results) && !node->op->expand; /* a solve would not */
        bool gains = is_view ? at_hand || !drops_entries(node)
                             : !n->needed && (is_product || n->after_product || fills_vectors);
        n->sinks = gains && n->depth < MAX_DEPTH && !op_can_fail(node) && can_batch(s->loop, node);
        n->after_product = n->sinks && (n->after_product || is_product);
        if (!n->sinks) n->depth = 0;
        if (n->needed || !(n->sinks || is_contraction(s, node->results))) continue;
        b.bytes = size_add(b.bytes, stacked);
        b.paid = size_add(b.paid, stacked / gy_dtype_size(node->results->type.dtype));
        balance_add(&b, node);
    }
    return judge(s->loop, b);
}

/* ---- Building, after the loop's copy */

static ir_value *all_trips_of(rewriter *r, ir_value *x) {
    const sinker *s = r->user;
    note *n = note_of(s, x);
    ir_dim trips = ir_dim_of(s->copy->count);
    if (!n->all_trips) n->all_trips = batch_input(r, s->loop, x, trips);
    if (!n->all_trips)
        n->all_trips = n->sinks ? batch_node(r, s->loop, x->node, trips, all_trips_of)
                                : loop_stack(r->g, s->copy, rewritten(r, x));
    return n->all_trips;
}

static ir_value *as_rows(ir_graph *g, ir_value *x) {
    return ir_reshape(
        g, x, (ir_type){.rank = 2, .dims = {dim_product(g, &x->type, 0, 2), x->type.dims[2]}});
}

static ir_value *contract(rewriter *r, const ir_value *product) {
    ir_value *a = as_rows(r->g, ir_swap_last(r->g, all_trips_of(r, ir_operand(product, 0))));
    return ir_matmul(r->g, ir_swap_last(r->g, a),
                     as_rows(r->g, all_trips_of(r, ir_operand(product, 1))));
}

static ir_value *sum_in_loop(rewriter *r, ir_value *x) {
    ir_graph *g = r->g;
    ir_control *copy = ((const sinker *)r->user)->copy;
    ir_value *zeros = ir_zeros(g, x->type);
    control_move_before(copy, zeros->node);
    ir_value *sum = loop_carry(g, copy, zeros, 0);
    g->region = copy->regions;
    sum = loop_yield(g, sum, ir_add(g, sum, x));
    g->region = copy->node->region;
    return sum;
}

static ir_value *sum_over_trips(rewriter *r, ir_value *x, int depth);

/* A sum over the batch is put off too, so that in the loop each row keeps to itself. */
static bool sums_first(const sinker *s, const ir_node *node) {
    const note *n = note_of(s, node->results);
    bool over_batch = node->op->kind == KIND_FOLD && node->attrs.axis == 0;
    bool gains = n->summable || over_batch || (node->op == &op_add && !n->sinks) ||
                 node->op->flags & OP_PERMUTES;
    return gains && is_linear(s, node);
}

/* After no trips the sum is zero, even if a factor is not finite. */
static ir_value *apply_to_sums(rewriter *r, const ir_node *node, int depth) {
    const sinker *s = r->user;
    ir_graph *g = r->g;
    ir_value **in = ARENA_NEW(r->scratch, ir_value *, node->operand_count);
    if (!in) return &g->poison;
    bool scales = false;
    for (int i = 0; i < node->operand_count; i++) {
        ir_value *x = node->operands[i];
        in[i] = is_summed(s, node, i) ? sum_over_trips(r, x, depth + 1) : rewritten(r, x);
        scales = scales || (!is_summed(s, node, i) && dtype_is_float(x->type.dtype));
    }
    ir_type type = rewritten_type(r, &node->results->type);
    ir_value *y = ir_emit(g, node->op, &node->attrs, &type, in, node->operand_count);
    if (!scales || loop_always_runs(s->loop)) return y;
    return ir_where(g, ir_less(g, ir_int(g, 0), s->copy->count), y, ir_zeros(g, type));
}

static ir_value *build_sum(rewriter *r, ir_value *x, int depth) {
    enum { SHORT_ROW_BYTES = 2048 };
    const sinker *s = r->user;
    ir_graph *g = r->g;
    if (is_contraction(s, x)) return contract(r, x);
    const ir_node *node = x->node;
    const note *n = note_of(s, x);
    if (!node->control && depth < MAX_DEPTH && sums_first(s, node))
        return apply_to_sums(r, node, depth);
    bool is_short = type_is_static(&x->type) && type_bytes(&x->type) <= SHORT_ROW_BYTES;
    bool at_hand =
        (n->sinks && !n->needed) || is_loop_input(s->loop, x) || (n->all_trips && is_short);
    if (!at_hand || !loop_can_stack(s->loop, x)) return sum_in_loop(r, rewritten(r, x));
    return ir_squeeze(g, ir_reduce(g, &op_sum, all_trips_of(r, x), 1), 0);
}

static ir_value *sum_over_trips(rewriter *r, ir_value *x, int depth) {
    const sinker *s = r->user;
    if (!varies(s, x))
        return ir_is_filled(x, 0) ? rewritten(r, x) : sum_in_loop(r, rewritten(r, x));
    note *n = note_of(s, x);
    return n->sum ? n->sum : (n->sum = build_sum(r, x, depth));
}

static ir_value *final_sum(rewriter *r, const ir_port *port) {
    ir_value *sum = rewritten(r, port->init);
    for (const ir_value *x = port->yields[0]; x != port->param;) {
        int way = way_to(r->user, x, port->param, 0);
        r->g->origin = x->node->origin;
        if (adds_to_part(x))
            sum = ir_update_slice(r->g, sum, x->node->attrs.axis, rewritten(r, ir_operand(x, 1)),
                                  sum_over_trips(r, ir_operand(x, 2), 0), true);
        else
            sum = ir_binary(r->g, x->node->op, sum, sum_over_trips(r, ir_operand(x, 1 - way), 0));
        x = ir_operand(x, way);
    }
    return sum;
}

static bool replace(rewriter *r, const ir_node *node) {
    sinker *s = r->user;
    const ir_control *loop = node->control;
    if (!ir_is_loop(node)) return false;
    s->loop = loop;
    find_needed(s);
    verdict v = find_sinking(s);
    ir_control *copy = rewrite_loop(r, loop);
    if (copy) copy->sunk = v;
    if (!copy || !v.count) return true;
    s->loop = loop;
    s->copy = copy;
    FOR_EACH_NODE (inner, loop->regions) /* first, so that other sums can use their stacks */
        for (int i = 0; inner->result_count == 1 && is_contraction(s, inner->results) && i < 2; i++)
            all_trips_of(r, inner->operands[i]);
    FOR_EACH (ir_port *, entry, loop->ports) {
        const ir_port *port = *entry;
        if (port->kind == PORT_CARRY && note_of(s, port->param)->is_sum)
            rewrite_as(r, port->result, final_sum(r, port));
        ir_value *y = port->kind == PORT_STACK ? port->yields[0] : NULL;
        if (y && y->region == loop->regions && !note_of(s, y)->needed)
            rewrite_as(r, port->result, all_trips_of(r, y));
    }
    return true;
}

void pass_sink(ir_graph *g, const ir_graph *old, arena *scratch) {
    sinker s = {ARENA_NEW(scratch, note, old->value_count), ir_count_uses(old, scratch), NULL,
                NULL};
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = &s}, &old->top);
}
