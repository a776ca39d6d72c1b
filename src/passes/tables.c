/* Rows that are looked up in a small table repeat, as the embeddings of letters do. A product of
   such rows is then better taken of the table itself, and so are the two products of its gradient.
 */
#include "passes/passes.h"

enum { MOST_VIEWS = 6 };

static int last_axis(const ir_value *x) { return x->type.rank - 1; }

/* Whether so many rows are known to be several times those of the table. */
static bool outnumber(ir_dim rows, const ir_type *table) {
    enum { LEAST_TIMES = 3 };
    return table->rank == 2 && type_is_static(table) && !rows.of &&
           rows.n / LEAST_TIMES >= size_max(table->dims[0].n, 1);
}

/* What x shows, if it is a view that keeps the last axis as it is; and so on. */
static const ir_value *behind_views(const ir_value *x, const ir_region *region) {
    for (int i = 0; i < MOST_VIEWS && op_is_view(x->node->op) && x->region == region; i++) {
        const ir_value *shown = ir_operand(x, 0);
        axis_use use =
            shown->type.rank ? op_axis(x->node, 0, last_axis(shown)) : (axis_use){AXIS_MIXED};
        if (use.way != AXIS_KEPT || use.axis != last_axis(x) || op_can_fail(x->node)) break;
        x = shown;
    }
    return x;
}

/* The same views of another tensor, whose last axis may have another size. */
static ir_value *shown_like(rewriter *r, const ir_value *x, const ir_value *source,
                            ir_value *other) {
    if (x == source) return other;
    ir_value *in[2] = {shown_like(r, ir_operand(x, 0), source, other)};
    if (ir_failed(r->g)) return in[0];
    if (x->node->operand_count > 1) in[1] = rewritten(r, ir_operand(x, 1));
    ir_type type =
        type_with(rewritten_type(r, &x->type), last_axis(x), in[0]->type.dims[last_axis(in[0])]);
    type.dtype = other->type.dtype;
    return ir_emit(r->g, x->node->op, &x->node->attrs, &type, in, x->node->operand_count);
}

/* The gather whose rows the matrix has, if they repeat; else NULL. */
static const ir_value *lookup_behind(const ir_value *rows, const ir_region *region) {
    const ir_value *x = behind_views(rows, region);
    bool is_lookup =
        x->node->op->kind == KIND_GATHER && x->node->attrs.axis == 0 && x->region == region;
    return is_lookup && outnumber(rows->type.dims[0], &ir_operand(x, 0)->type) ? x : NULL;
}

/* table[i] W = (table W)[i] */
static ir_value *look_up_product(rewriter *r, const ir_node *node, const ir_value *lookup) {
    ir_value *table =
        ir_matmul(r->g, rewritten(r, ir_operand(lookup, 0)), rewritten(r, node->operands[1]));
    ir_type type =
        type_with(rewritten_type(r, &lookup->type), last_axis(lookup), table->type.dims[1]);
    r->g->origin = lookup->node->origin;
    ir_value *rows = IR_EMIT(r->g, &op_gather, &lookup->node->attrs, &type, table,
                             rewritten(r, ir_operand(lookup, 1)));
    return shown_like(r, node->operands[0], lookup, rows);
}

static ir_value *sums_by_position(ir_graph *g, ir_dim count, ir_value *positions, ir_value *rows) {
    return ir_scatter_add(g, ir_zeros(g, type_with(rows->type, 0, count)), 0, 0, positions, rows);
}

/* With zeros in the rows that no position names, whatever they held. */
static ir_value *used_rows(ir_graph *g, ir_value *table, ir_value *positions) {
    ir_value *zero = ir_like(g, table, 0);
    ir_value *ones =
        ir_broadcast(g, ir_like(g, table, 1), type_insert(positions->type, 1, dim_fixed(1)));
    ir_value *counts = sums_by_position(g, table->type.dims[0], positions, ones);
    return ir_where(g, ir_less(g, zero, counts), table, zero);
}

/* table[i]' d = table' (the sums of d by i) */
static ir_value *product_with_sums(rewriter *r, const ir_node *node, const ir_value *rows,
                                   const ir_value *lookup) {
    ir_graph *g = r->g;
    ir_value *table = rewritten(r, ir_operand(lookup, 0)),
             *own = rewritten(r, ir_operand(lookup, 1));
    ir_value *positions =
        ir_squeeze(g, shown_like(r, rows, lookup, ir_expand(g, own, own->type.rank)), 1);
    ir_value *used = ir_swap_last(g, used_rows(g, table, positions));
    return ir_matmul(
        g, used,
        sums_by_position(g, table->type.dims[0], positions, rewritten(r, node->operands[1])));
}

static ir_value *simpler_product(rewriter *r, const ir_node *node) {
    const ir_value *a = node->operands[0], *lookup = lookup_behind(a, node->region);
    if (lookup) return look_up_product(r, node, lookup);
    lookup = ir_is(a, &op_transpose) ? lookup_behind(ir_operand(a, 0), node->region) : NULL;
    return lookup ? product_with_sums(r, node, ir_operand(a, 0), lookup) : NULL;
}

/* The reverse of `shown_like`, for a column. NULL unless the views only rearrange the rows. */
static ir_value *column_behind(rewriter *r, const ir_value *x, const ir_value *source,
                               ir_value *column) {
    for (; x != source; x = ir_operand(x, 0)) {
        const ir_value *shown = ir_operand(x, 0);
        uint8_t back[GY_MAX_RANK] = {0};
        if (ir_is(x, &op_reshape)) {
            ir_type type = rewritten_type(r, &shown->type);
            column = ir_reshape(r->g, column, type_with(type, last_axis(shown), dim_fixed(1)));
        } else if (ir_is(x, &op_transpose)) {
            for (int i = 0; i < x->type.rank; i++) back[x->node->attrs.order[i]] = (uint8_t)i;
            column = ir_transpose(r->g, column, back);
        } else {
            return NULL;
        }
    }
    return column;
}

/* The sums of (d W) by i = (the sums of d by i) W. The rows of the product may have been shown in
   another order, as they are for a batch-major input. */
static ir_value *simpler_scatter(rewriter *r, const ir_node *node) {
    const int *uses = r->user;
    ir_graph *g = r->g;
    const ir_value *updates = node->operands[2], *product = behind_views(updates, node->region);
    if (node->attrs.axis || updates->type.rank != 2 || node->operands[1]->type.rank != 1 ||
        !outnumber(updates->type.dims[0], &node->results->type) ||
        product->node->op->kind != KIND_PRODUCT || product->type.rank != 2 ||
        uses[product->id] != 1 || uses[updates->id] != 1)
        return NULL;
    ir_value *positions =
        column_behind(r, updates, product, ir_expand(g, rewritten(r, node->operands[1]), 1));
    if (!positions) return NULL;
    positions = ir_squeeze(g, positions, 1);
    ir_value *sums = sums_by_position(g, node->results->type.dims[0], positions,
                                      rewritten(r, ir_operand(product, 0)));
    ir_value *rows = ir_matmul(g, sums, rewritten(r, ir_operand(product, 1)));
    return ir_add(g, rewritten(r, node->operands[0]), used_rows(g, rows, positions));
}

static bool replace(rewriter *r, const ir_node *node) {
    if (node->result_count != 1 || node->results->type.rank != 2 ||
        !dtype_is_float(node->results->type.dtype))
        return false;
    ir_value *y = node->op->kind == KIND_PRODUCT ? simpler_product(r, node)
                  : node->op == &op_scatter_add  ? simpler_scatter(r, node)
                                                 : NULL;
    if (y) rewrite_as(r, node->results, y);
    return y != NULL;
}

void pass_tables(ir_graph *g, const ir_graph *old, arena *scratch) {
    int *uses = ir_count_uses(old, scratch);
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = uses}, &old->top);
}
