/* Has a producer follow a view into its reader. A view of a map is that map of views, which can
   share a nest with whatever reads it. A slice of a product is a smaller product, which need not be
   made at all, or not in the loop. */
#include "passes/passes.h"

enum { MOST_DEPTH = 16 };

typedef struct note {
    int slices; /* the uses that are slices of fixed sizes, all along `axis` */
    int axis;
    int64_t entries; /* that those take together */
    bool feeds_map, is_stacked;
    bool has_spare_slice; /* one that only a stack reads */
} note;

typedef struct follower {
    op_kind kind; /* of the producers that follow */
    const int *uses;
    note *notes; /* by value id */
} follower;

static bool is_fixed_slice(const ir_node *node) {
    return node->op == &op_slice && !op_can_fail(node) && node->operands[1]->data &&
           !node->operands[0]->type.dims[node->attrs.axis].of &&
           node->operands[0]->region == node->region;
}

static void survey(const follower *f, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        for (int i = 0; c && i < c->ports.count; i++)
            if (c->ports.at[i]->kind == PORT_STACK)
                f->notes[c->ports.at[i]->yields[0]->id].is_stacked = true;
        for (int i = 0; c && i < c->region_count; i++) survey(f, &c->regions[i]);
        for (int i = 0; op_is_elementwise(node->op) && i < node->operand_count; i++)
            f->notes[node->operands[i]->id].feeds_map = true;
        note *whole = is_fixed_slice(node) ? &f->notes[node->operands[0]->id] : NULL;
        if (!whole || (whole->slices && whole->axis != node->attrs.axis)) continue;
        whole->slices++;
        whole->axis = node->attrs.axis;
        whole->entries += node->results->type.dims[node->attrs.axis].n;
        whole->has_spare_slice =
            whole->has_spare_slice ||
            (f->notes[node->results->id].is_stacked && f->uses[node->results->id] == 1);
    }
}

/* ---- Maps */

static bool is_lone_map(const follower *f, const ir_value *x, const ir_region *region) {
    return op_is_elementwise(x->node->op) && x->region == region && f->uses[x->id] == 1;
}

/* The tensors that the map and those behind it read, but for broadcasts. */
static int count_sources(const follower *f, const ir_node *map_node, int depth) {
    int count = 0;
    for (int i = 0; i < map_node->operand_count; i++) {
        const ir_value *x = map_node->operands[i];
        count += depth < MOST_DEPTH && is_lone_map(f, x, map_node->region)
                     ? count_sources(f, x->node, depth + 1)
                     : !op_repeats(x->node->op);
    }
    return count;
}

static ir_value *viewed(rewriter *r, const ir_node *view, ir_value *x) {
    ir_type type = rewritten_type(r, &view->results->type);
    type.dtype = x->type.dtype;
    ir_value *in[] = {x, view->operand_count > 1 ? rewritten(r, view->operands[1]) : NULL};
    return ir_emit(r->g, view->op, &view->attrs, &type, in, view->operand_count);
}

static ir_value *map_of_views(rewriter *r, const ir_node *view, const ir_node *map_node,
                              int depth) {
    ir_value *in[3];
    for (int i = 0; i < map_node->operand_count; i++) {
        ir_value *x = map_node->operands[i];
        in[i] = depth < MOST_DEPTH && is_lone_map(r->user, x, view->region)
                    ? map_of_views(r, view, x->node, depth + 1)
                    : viewed(r, view, rewritten(r, x));
    }
    ir_type type = rewritten_type(r, &view->results->type);
    type.dtype = map_node->results->type.dtype;
    r->g->origin = map_node->origin;
    return ir_emit(r->g, map_node->op, NULL, &type, in, map_node->operand_count);
}

static bool changes_only_ones(const ir_node *reshape) {
    const ir_type *from = &reshape->operands[0]->type;
    for (int axis = 0; axis < from->rank; axis++)
        if (!dim_is(from->dims[axis], 1) && op_axis(reshape, 0, axis).way != AXIS_KEPT)
            return false;
    return reshape->results->type.rank > 0 && !op_can_fail(reshape);
}

/* No element may be computed twice, short rows are not cut further, and no more tensors may be read
   against their grain than before. */
static bool map_follows(const follower *f, const ir_node *view) {
    enum { SHORT_ROW = 8 };
    const ir_value *x = view->operands[0], *y = view->results;
    const note *whole = &f->notes[x->id];
    if (is_fixed_slice(view))
        return whole->slices == f->uses[x->id] && whole->entries <= x->type.dims[whole->axis].n &&
               (whole->axis < x->type.rank - 1 || whole->slices == 1 ||
                whole->entries >= (int64_t)SHORT_ROW * whole->slices);
    if (f->uses[x->id] != 1 || f->uses[y->id] != 1 || !f->notes[y->id].feeds_map) return false;
    return view->op == &op_reshape ? changes_only_ones(view)
                                   : view->op == &op_transpose && count_sources(f, x->node, 0) <= 1;
}

/* ---- Products */

static bool product_follows(const follower *f, const ir_node *view) {
    const ir_value *x = view->operands[0];
    const note *whole = &f->notes[x->id];
    if (!is_fixed_slice(view) || x->type.rank != 2 || whole->slices != f->uses[x->id]) return false;
    int64_t all = x->type.dims[whole->axis].n;
    return whole->entries < all || (whole->entries == all && whole->has_spare_slice);
}

static ir_value *product_of_slices(rewriter *r, const ir_node *slice) {
    const ir_node *product = slice->operands[0]->node;
    int axis = slice->attrs.axis;
    ir_value *in[] = {rewritten(r, product->operands[0]), rewritten(r, product->operands[1])};
    in[axis] = ir_slice(r->g, in[axis], axis, rewritten(r, slice->operands[1]),
                        slice->results->type.dims[axis]);
    r->g->origin = product->origin;
    return ir_matmul(r->g, in[0], in[1]);
}

/* ---- The passes */

static bool replace(rewriter *r, const ir_node *node) {
    const follower *f = r->user;
    const ir_value *x = op_is_view(node->op) ? node->operands[0] : NULL;
    if (!x || x->region != node->region || x->node->op->kind != f->kind ||
        !(f->kind == KIND_MAP ? map_follows : product_follows)(f, node))
        return false;
    rewrite_as(r, node->results,
               f->kind == KIND_MAP ? map_of_views(r, node, x->node, 0)
                                   : product_of_slices(r, node));
    return true;
}

static void follow(op_kind kind, ir_graph *g, const ir_graph *old, arena *scratch) {
    follower f = {kind, ir_count_uses(old, scratch), ARENA_NEW(scratch, note, old->value_count)};
    if (!ir_failed(g)) survey(&f, &old->top);
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = &f}, &old->top);
}

void pass_follow_maps(ir_graph *g, const ir_graph *old, arena *scratch) {
    follow(KIND_MAP, g, old, scratch);
}
void pass_follow_products(ir_graph *g, const ir_graph *old, arena *scratch) {
    follow(KIND_PRODUCT, g, old, scratch);
}
