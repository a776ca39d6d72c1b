/* Walks a program's graph twice: to name all that cannot be translated, and then to translate. */
#include "export/translator.h"

#include <string.h>

/* ---- Values */

bool ox_is_made_by(const gy_graph_value *x, const char *op) {
    return x->node && strcmp(x->node->op, op) == 0;
}

void ox_define_bundle(ox_translator *t, const gy_graph_value *x, ox_tensor *const *bundle) {
    ox_form_of(t, x)->bundle =
        ledger_copy(t->draft->ledger, bundle, (size_t)ox_bundle_size(x) * sizeof *bundle);
}

void ox_define(ox_translator *t, const gy_graph_value *x, ox_tensor *tensor) {
    ox_define_bundle(t, x, &tensor);
}

/* Constants have no node, and are translated when they are first used. */
ox_tensor *ox_value(ox_translator *t, const gy_graph_value *x) {
    if (!x) return NULL;
    const ox_form *form = ox_form_of(t, x);
    if (x->data && !form->bundle) {
        gy_tensor constant = {x->dtype, x->shape, (void *)x->data};
        ox_define(t, x, (x->shape.rank ? ox_borrowed : ox_constant)(t->draft, constant));
    }
    return form->bundle ? form->bundle[0] : &t->draft->poison;
}

ox_bundle ox_bundle_of(ox_translator *t, const gy_graph_value *x) {
    if (!x->depth) return (ox_bundle){1, {ox_value(t, x)}};
    ox_tensor **known = ox_form_of(t, x)->bundle;
    if (!known) return ox_empty_list(t->draft, x);
    ox_bundle bundle = {ox_bundle_size(x)};
    memcpy(bundle.at, known, (size_t)bundle.count * sizeof *known);
    return bundle;
}

ox_tensor *ox_size(ox_translator *t, const gy_graph_value *x, int64_t axis) {
    return x->sizes[axis] ? ox_value(t, x->sizes[axis]) : ox_int(t->draft, x->shape.dims[axis]);
}

ox_tensor *ox_size_product(ox_translator *t, const gy_graph_value *x, int64_t from, int64_t to) {
    ox_tensor *product = ox_int(t->draft, 1);
    for (int64_t axis = from; axis < to; axis++) product = ox_mul(product, ox_size(t, x, axis));
    return product;
}

ox_tensor *ox_sizes(ox_translator *t, const gy_graph_value *x) {
    ox_tensor *sizes[GY_MAX_RANK];
    for (int64_t axis = 0; axis < x->shape.rank; axis++) sizes[axis] = ox_size(t, x, axis);
    return ox_vector(t->draft, sizes, x->shape.rank);
}

void ox_check(const ox_site *s, ox_tensor *fault, const char *message) {
    if (!s->node->can_fail) return;
    const char *subject = s->node->subject;
    ox_forbid(fault,
              subject ? ledger_format(s->t->draft->ledger, "%s: %s", subject, message) : message);
}

/* ---- Rows */

static const ox_row *row_in(const ox_row *table, const char *op) {
    while (table->name && strcmp(table->name, op) != 0) table++;
    return table->name ? table : NULL;
}

static const ox_row *elementwise_row(const char *op) {
    const ox_row *row = row_in(ox_maps, op);
    return row ? row : row_in(ox_special_functions, op);
}

static const ox_row *row_of(const char *op) {
    static const ox_row *const tables[] = {ox_views, ox_indexing, ox_folds,   ox_matrices,
                                           ox_draws, ox_lists,    ox_control, ox_effects};
    const ox_row *row = elementwise_row(op);
    for (size_t i = 0; !row && i < sizeof tables / sizeof *tables; i++) row = row_in(tables[i], op);
    return row;
}

/* ---- Refusing */

typedef LIST(const char *) phrases;

/* What users call an op, where that is not its name. */
static const char *known_as(const char *op) {
    static const char *const names[][2] = {
        {"source", "an iterator or a replica's collective"},
        {"host_call", "a host call or a summary"},
        {"draw_integers", "random_integers"},
        {"draw_truncated_normal", "random_truncated_normal"},
        {"draw_gamma", "random_gamma"},
        {"gamma_slope", "random_gamma"},
        {"draw_poisson", "random_poisson"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(names[i][0], op) == 0) return names[i][1];
    return op;
}

static void add_once(ledger *l, phrases *found, const char *phrase) {
    for (int64_t i = 0; i < found->count; i++)
        if (strcmp(found->at[i], phrase) == 0) return;
    LIST_PUSH(l, *found, phrase);
}

static void find_refused(ledger *l, const gy_graph_region *region, phrases *found) {
    for (int64_t i = 0; i < region->node_count; i++) {
        const gy_graph_node *node = &region->nodes[i];
        if (!row_of(node->op)) add_once(l, found, known_as(node->op));
        for (int64_t k = 0; k < node->region_count; k++) find_refused(l, &node->regions[k], found);
    }
}

static void refuse_what_is_missing(ledger *l, const gy_graph *graph) {
    phrases found = {0};
    find_refused(l, &graph->top, &found);
    for (int64_t i = 0; i < graph->value_count; i++)
        if (graph->values[i].depth > OX_MOST_LIST_DEPTH)
            add_once(l, &found, "the gradient of so many nested loops whose sizes vary");
    const char *text = found.count ? found.at[0] : NULL;
    for (int64_t i = 1; text && i < found.count; i++)
        text = ledger_format(l, "%s; %s", text, found.at[i]);
    if (text) ledger_fail(l, GY_INVALID, "these cannot be written as ONNX: %s", text);
}

/* ---- Translating */

/* ONNX's elementwise ops broadcast by themselves, which saves writing a bias out for each row. This
   gives x as it was before any broadcast, and sets the bit of each axis, counted from the last, in
   which that has x's size. */
static const gy_graph_value *unbroadcast(const gy_graph_value *x, unsigned *whole) {
    const gy_graph_value *source = x;
    while (ox_is_made_by(source, "broadcast")) source = source->node->operands[0];
    const gy_shape *small = &source->shape, *large = &x->shape;
    for (int64_t i = 0; i < small->rank; i++)
        if (small->dims[small->rank - 1 - i] == large->dims[large->rank - 1 - i]) *whole |= 1U << i;
    return source;
}

static void translate_node(ox_translator *t, const gy_graph_node *node) {
    const ox_row *row = row_of(node->op);
    bool is_elementwise = elementwise_row(node->op) != NULL;
    ox_tensor *in[3] = {NULL};
    unsigned whole = 0;
    for (int64_t i = 0; i < node->operand_count && i < 3; i++) {
        const gy_graph_value *x = node->operands[i];
        if (!x->depth) in[i] = ox_value(t, is_elementwise ? unbroadcast(x, &whole) : x);
    }
    const gy_graph_value *result =
        node->result_count ? node->results[node->result_count - 1] : NULL;
    ox_tensor *y = row->translate(&(ox_site){t, node, row->onnx, result, in[0], in[1], in[2]});
    if (!y || !result) return;
    if (is_elementwise && whole != (1U << result->shape.rank) - 1)
        y = ox_expand(y, ox_sizes(t, result));
    ox_define(t, result, y);
}

void ox_translate_region(ox_translator *t, const gy_graph_region *region) {
    for (int64_t i = 0; i < region->node_count && !ox_failed(t->draft); i++)
        translate_node(t, &region->nodes[i]);
}

/* Every program has one "output" and one "commit", at its top. */
static const gy_graph_node *find_node(const gy_graph_region *top, const char *op) {
    const gy_graph_node *node = &top->nodes[top->node_count - 1];
    while (strcmp(node->op, op) != 0) node--;
    return node;
}

void ox_translate(ox_draft *d, const gy_graph *graph) {
    ox_translator t = {d, graph, LEDGER_NEW(d->ledger, ox_form, graph->value_count),
                       find_node(&graph->top, "output"), find_node(&graph->top, "commit")};
    refuse_what_is_missing(d->ledger, graph);
    ox_translate_region(&t, &graph->top);
    if (!ox_failed(d)) ox_finish(&t);
}
