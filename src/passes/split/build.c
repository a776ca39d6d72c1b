/* Copies a group into a loop over parts, and puts its results together. */
#include "passes/split/splitter.h"

typedef struct builder {
    part_copier body;
    ir_control *loop;
} builder;

/* Every member gets a result for the whole. Pruning drops those that only the group reads. */
static ir_value *leave(builder *b, ir_value *y) {
    ir_value *part = rewritten(&b->body.inner, y);
    int axis = axis_of(b->body.s, y);
    if (is_partial(b->body.s, y->node)) return loop_stack(b->body.inner.g, b->loop, part);
    if (axis == WHOLE) return from_first_part(b->body.inner.g, b->loop, part);
    ir_dim all = rewritten_type(b->body.s->r, &y->type).dims[axis];
    return loop_part(b->body.inner.g, b->loop, part, axis, start_in(&b->body, all), all);
}

typedef struct outlet {
    const ir_node *node;
    ir_value *old, *whole; /* NULL for a view, which is simply taken again of the whole */
} outlet;

typedef VEC(outlet) outlet_vec;

/* If it is known beforehand where a result goes, it can be computed there. */
static void compute_starts(const builder *b, const ir_node *node) {
    const ir_control *c = node->control;
    for (int i = 0; i < (c ? c->ports.count : 1); i++) {
        const ir_value *y = c ? c->ports.at[i]->result : node->results;
        if (y && axis_of(b->body.s, y) != WHOLE && !is_partial(b->body.s, node))
            start_in(&b->body, rewritten_type(b->body.s->r, &y->type).dims[axis_of(b->body.s, y)]);
    }
}

static void add_outlets(builder *b, const ir_node *node, outlet_vec *outlets) {
    const ir_control *c = node->control;
    for (int i = 0; i < (c ? c->ports.count : 1); i++) {
        ir_value *y = c ? c->ports.at[i]->result : node->results;
        if (!y) continue;
        bool copies = node->op == &op_reshape && op_is_view(node->operands[0]->node->op);
        bool is_view = op_is_view(node->op) && !copies;
        VEC_PUSH(b->body.inner.scratch, *outlets, (outlet){node, y, is_view ? NULL : leave(b, y)});
    }
}

static void finish_outlet(const splitter *s, const outlet *o) {
    rewriter *r = s->r;
    ir_value *y = o->whole;
    r->g->origin = o->node->origin;
    if (!y) {
        rewrite_node(r, o->node);
        return;
    }
    bool is_product = is_partial(s, o->node) && o->node->op->kind == KIND_PRODUCT;
    if (is_partial(s, o->node)) y = ir_reduce(r->g, is_product ? &op_sum : o->node->op, y, 1);
    y = ir_reshape(r->g, y, rewritten_type(r, &o->old->type));
    if (is_product && o->node->operand_count == 3)
        y = ir_add(r->g, y, rewritten(r, o->node->operands[2]));
    rewrite_as(r, o->old, y);
}

static ir_value *count_parts(ir_graph *g, const ir_parts *parts) {
    ir_value *last = ir_maximum(g, ir_sub(g, parts->count, ir_int(g, 1)), ir_int(g, 0));
    return ir_add(g, ir_floor_div(g, last, ir_int(g, parts->most)), ir_int(g, 1));
}

void build_parts(splitter *s, const row_group *all, ir_parts parts) {
    ir_graph *g = s->r->g;
    builder b;
    g->origin = all->members.at[0]->origin;
    b.loop = parts_open(g, parts, all->has_partial ? count_parts(g, &parts) : NULL);
    if (ir_failed(g)) return;
    ir_dim rows = ir_dim_of(parts.count);
    bool is_even = !rows.of && !parts.unit && rows.n % parts.most == 0;
    copier_init(&b.body, s, rows, b.loop->parts.first,
                is_even ? dim_fixed(parts.most) : ir_dim_of(b.loop->parts.size));

    outlet_vec outlets = {0};
    FOR_EACH (const ir_node *, member, all->members) {
        const ir_node *node = *member;
        g->origin = node->origin;
        compute_starts(&b, node);
        ir_control *copy = node->control ? rewrite_loop(&b.body.inner, node->control) : NULL;
        if (copy) copy->split = (verdict){1};
        if (!node->control) b.body.inner.replace(&b.body.inner, node);
        if (!ir_failed(g)) add_outlets(&b, node, &outlets);
    }
    control_close(g, b.loop);
    FOR_EACH (outlet, o, outlets) finish_outlet(s, o);
}
