/* Builds the work on packed rows, and the gathers and scatters between that and padded tensors. A
   node that is packed gets a padded copy too, which pruning drops unless something reads it. */
#include "passes/ragged/packer.h"

/* ---- Tables */

static ir_dim new_dim(rewriter *r, ir_dim old) {
    return old.of ? ir_dim_of(rewritten(r, old.of)) : old;
}

ir_value *table_of(packer *p, layout *l, packed_table which) {
    rewriter *r = p->rows.r;
    ir_value *lengths = rewritten(r, l->lengths);
    ir_dim trips = new_dim(r, l->trips),
           size = which == PACKED_ORDER ? lengths->type.dims[0] : l->count;
    if (which == PACKED_STARTS)
        size = dim_add(r->g, dim_mul(r->g, ir_dim_of(l->groups), trips), dim_fixed(1));
    return ir_packed_table(r->g, which, size, lengths, ir_dim_value(r->g, trips), l->groups);
}

/* A loop's groups are for the cores, of which each needs a few on a GPU to hold the weights. */
void build_layout(packer *p, layout *l) {
    enum { FEWEST_ROWS = 4, CORES_OF_A_TEAM = 8 };
    if (l->starts) return;
    rewriter *r = p->rows.r;
    ir_graph *g = r->g;
    ir_dim rows = rewritten(r, l->lengths)->type.dims[0];
    bool is_gpu = machine_is_gpu(g->machine);
    ir_value *most = ir_floor_div(g, ir_dim_value(g, rows), ir_int(g, is_gpu ? 1 : FEWEST_ROWS)),
             *one = ir_int(g, 1);
    int64_t groups =
        is_gpu ? size_max(g->machine.cores / CORES_OF_A_TEAM, size_min(g->machine.cores, 2))
               : g->machine.cores;
    l->groups = l->has_loop && groups > 1
                    ? ir_minimum(g, ir_maximum(g, most, one), ir_int(g, groups))
                    : one;
    l->starts = table_of(p, l, PACKED_STARTS);
    ir_value *last = ir_sub(g, ir_dim_value(g, l->starts->type.dims[0]), one);
    ir_value *count =
        ir_reshape(g, ir_part(g, l->starts, 0, last, dim_fixed(1)), type_scalar(GY_I64));
    /* The minimum changes nothing, but gives the count a bound. */
    l->count =
        ir_dim_of(ir_minimum(g, count, ir_dim_value(g, dim_mul(g, rows, new_dim(r, l->trips)))));
}

/* ---- Packing and unpacking */

static ir_type packed_type(ir_type type, framing f) {
    type.dims[0] = f.layout->count;
    if (!f.is_flat) type.dims[1] = dim_fixed(1);
    return type;
}

static ir_type flat_type(ir_graph *g, ir_type type, framing f) {
    return f.is_flat ? type : type_with(type_remove(type, 1), 0, dim_product(g, &type, 0, 2));
}

/* Of the packed rows, among those of the flat tensor. */
static ir_value *positions_in(packer *p, framing f) {
    rewriter *r = p->rows.r;
    ir_value *trips = table_of(p, f.layout, PACKED_TRIPS),
             *rows = table_of(p, f.layout, PACKED_ROWS);
    ir_dim inner =
        f.is_batch_major ? new_dim(r, f.trips) : rewritten(r, f.layout->lengths)->type.dims[0];
    return ir_add(r->g, ir_mul(r->g, f.is_batch_major ? rows : trips, ir_dim_value(r->g, inner)),
                  f.is_batch_major ? trips : rows);
}

static ir_value *gathered(packer *p, ir_value *x, framing f) {
    ir_graph *g = p->rows.r->g;
    ir_value *rows = ir_take(g, ir_reshape(g, x, flat_type(g, x->type, f)), 0, positions_in(p, f));
    return ir_reshape(g, rows, packed_type(x->type, f));
}

void settle_packed(packer *p, const ir_value *x, framing f, ir_value *rows) {
    rewriter *r = p->rows.r;
    ir_graph *g = r->g;
    ir_type type = rewritten_type(r, &x->type), flat = flat_type(g, type, f);
    padding_of(p, x)->own = f;
    padding_of(p, x)->packed = ir_reshape(g, rows, packed_type(type, f));
    if (flat.dtype == GY_BOOL) flat.dtype = GY_U8; /* which can be added */
    rows = ir_cast(g, ir_reshape(g, rows, type_with(flat, 0, f.layout->count)), flat.dtype);
    ir_value *all = IR_EMIT(g, &op_scatter_add, ATTRS(.flag = true), &flat, ir_zeros(g, flat),
                            positions_in(p, f), rows);
    rewrite_as(r, x, ir_reshape(g, ir_cast(g, all, type.dtype), type));
}

/* ---- Nodes */

static ir_value *build_packed(packer *p, const ir_node *node, framing f, int depth);

/* A view costs nothing, so it is taken of the packed rows whoever else reads it. */
static ir_value *packed_within(packer *p, ir_value *x, framing f, int depth) {
    enum { MOST_VIEWS = 8 };
    rewriter *r = p->rows.r;
    const padding_note *n = padding_of(p, x);
    build_layout(p, f.layout);
    if (n->packed && same_framing(n->own, f)) return n->packed;
    if (x->type.dtype == GY_BOOL && same_framing(framing_of_mask(p, x), f))
        return ir_broadcast(r->g, ir_number(r->g, GY_BOOL, 1),
                            packed_type(rewritten_type(r, &x->type), f));
    bool is_free = op_is_view(x->node->op) ||
                   (x->node->op->kind == KIND_JOIN && x->node->attrs.axis == f.is_batch_major);
    framing ignored;
    if (is_free && depth < MOST_VIEWS && framing_of_operand(x->node, 0, f, &ignored))
        return build_packed(p, x->node, f, depth + 1);
    return gathered(p, rewritten(r, x), f);
}

ir_value *packed(packer *p, ir_value *x, framing f) { return packed_within(p, x, f, 0); }

/* The positions of a gather or a scatter are checked in the padding too, so that a program does not
   fail at some sizes and work at others. */
static ir_value *packed_positions(packer *p, const ir_node *node, framing f) {
    rewriter *r = p->rows.r;
    if (!op_can_fail(node)) return packed(p, node->operands[1], f);
    build_layout(p, f.layout);
    ir_dim size = new_dim(r, node->operands[0]->type.dims[node->attrs.axis]);
    return gathered(p, ir_checked_positions(r->g, rewritten(r, node->operands[1]), size, 0), f);
}

static ir_value *build_packed(packer *p, const ir_node *node, framing f, int depth) {
    rewriter *r = p->rows.r;
    ir_value **in = ARENA_NEW(r->scratch, ir_value *, node->operand_count);
    if (!in) return &r->g->poison;
    build_layout(p, f.layout);
    framing first = {0};
    for (int i = node->operand_count - 1; i >= 0; i--) {
        framing_of_operand(node, i, f, &first);
        bool indexes = i == 1 && (node->op->kind == KIND_GATHER || node->op->kind == KIND_SCATTER);
        in[i] = !first.layout ? rewritten(r, node->operands[i])
                : indexes     ? packed_positions(p, node, first)
                              : packed_within(p, node->operands[i], first, depth);
    }
    ir_type type = packed_type(rewritten_type(r, &node->results->type), f);
    ir_attrs attrs = node->attrs;
    if (node->op == &op_transpose && first.is_batch_major != f.is_batch_major) {
        attrs.order[0] = 0;
        attrs.order[1] = 1;
        return ir_transpose(r->g, in[0], attrs.order);
    }
    if (first.layout && (node->op == &op_reshape || !dim_same(first.trips, f.trips)))
        return ir_reshape(r->g, in[0], type);
    return ir_emit(r->g, node->op, &attrs, &type, in, node->operand_count);
}

static ir_value *build_summed(packer *p, const ir_node *node, framing f) {
    rewriter *r = p->rows.r;
    ir_type type = rewritten_type(r, &node->results->type);
    if (node->op->kind == KIND_SCATTER) {
        ir_value *positions = packed_positions(p, node, f);
        return IR_EMIT(r->g, node->op, &node->attrs, &type, rewritten(r, node->operands[0]),
                       positions, packed(p, node->operands[2], f));
    }
    ir_value *first = packed(p, summed_operand(node, 0), f);
    if (node->op->kind == KIND_PRODUCT)
        return ir_matmul(r->g, ir_swap_last(r->g, first), packed(p, node->operands[1], f));
    return IR_EMIT(r->g, node->op, &node->attrs, &type, first);
}

static bool replace(rewriter *r, const ir_node *node) {
    packer *p = r->user;
    if (node->control && skips_rows(p, node->control)) {
        build_ragged_loop(p, node->control);
        return true;
    }
    padding_note *n = node->result_count == 1 ? padding_of(p, node->results) : NULL;
    if (!n || n->way == PADDED) return false;
    if (n->way == SUMMED) {
        rewrite_as(r, node->results, build_summed(p, node, n->own));
        return true;
    }
    if (op_is_view(node->op)) return false; /* see `packed_within` */
    n->packed = build_packed(p, node, n->own, 0);
    bool is_zero = same_framing(n->zero, n->own);
    if (is_zero) settle_packed(p, node->results, n->own, n->packed);
    return is_zero;
}

void pass_ragged(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewriter r = {g, scratch, .replace = replace};
    packer p = {{&r, .uses = ir_count_uses(old, scratch),
                 .notes = ARENA_NEW(scratch, note, old->value_count)},
                ARENA_NEW(scratch, padding_note, old->value_count)};
    r.user = &p;
    if (!ir_failed(g)) survey_padding(&p, &old->top);
    rewrite_region(&r, &old->top);
}
