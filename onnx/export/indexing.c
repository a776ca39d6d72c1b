/* Translates gathers and scatters. The first `span` axes of their indices are those of the table.
   ONNX has no such op for a scatter, so both see the table as [batch, outer, entries, inner], and
   give each element an index of its own. */
#include "export/translator.h"

/* ONNX counts a negative index from the end, where Gyre fails. And runtimes may skip their own
   check if the rows are empty. */
static void check_indices(const ox_site *s) {
    ox_tensor *size = ox_size(s->t, s->node->operands[0], s->node->axis);
    ox_tensor *is_beyond = OX_NODE("LessOrEqual", GY_BOOL, NULL, size, s->y);
    ox_check(s, ox_or(ox_below(s->y, 0), is_beyond), "an index is out of range");
}

/* The table and the indices with those four axes, and the latter's shape. */
typedef struct boxed {
    ox_tensor *table, *indices, *shape;
} boxed;

static boxed box(const ox_site *s) {
    ox_translator *t = s->t;
    ox_draft *d = t->draft;
    const gy_graph_value *table = s->node->operands[0], *indices = s->node->operands[1];
    int64_t axis = s->node->axis, span = s->node->span;
    ox_tensor *batch = ox_size_product(t, table, 0, span), *one = ox_int(d, 1);
    ox_tensor *outer = ox_size_product(t, table, span, axis);
    ox_tensor *inner = ox_size_product(t, table, axis + 1, table->shape.rank);
    ox_tensor *count = ox_size_product(t, indices, span, indices->shape.rank);
    boxed b = {.shape = OX_VECTOR(d, batch, outer, count, inner)};
    b.table = ox_reshape(s->x, OX_VECTOR(d, batch, outer, ox_size(t, table, axis), inner));
    b.indices = ox_expand(ox_reshape(s->y, OX_VECTOR(d, batch, one, count, one)), b.shape);
    return b;
}

static ox_tensor *gather(const ox_site *s) {
    check_indices(s);
    if (!s->node->span) return ox_gather(s->x, s->node->axis, s->y);
    boxed b = box(s);
    return ox_reshape(ox_gather_elements(b.table, 2, b.indices), ox_sizes(s->t, s->result));
}

/* ScatterND would need fewer indices, but a runtime may add its rows in parallel, even those that
   go to the same place. */
static ox_tensor *scatter_add(const ox_site *s) {
    check_indices(s);
    boxed b = box(s);
    ox_tensor *sum =
        OX_NODE("ScatterElements", s->x->dtype, OX_WITH({"axis", 2}, {"reduction", .text = "add"}),
                b.table, b.indices, ox_reshape(s->z, b.shape));
    return ox_reshape(sum, ox_sizes(s->t, s->result));
}

static ox_tensor *iota(const ox_site *s) { return ox_iota(ox_size(s->t, s->result, 0)); }

const ox_row ox_indexing[] = {
    {"gather", gather}, {"scatter_add", scatter_add}, {"iota", iota}, {NULL}};
