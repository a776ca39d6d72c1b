/* Translates a program's graph into a draft, node by node. Each op has a row in the table of its
   family, and an op without a row is refused. */
#ifndef GYRE_ONNX_EXPORT_TRANSLATOR_H
#define GYRE_ONNX_EXPORT_TRANSLATOR_H

#include "export/subgraphs.h"
#include "gyre/graph.h"

/* ONNX has no nested or sparse lists, so a value becomes a bundle of tensors: one for a tensor, and
   for a list twice as many with each level. See lists.c. */
enum { OX_MOST_LIST_DEPTH = 6 };

typedef struct ox_bundle {
    int count;
    ox_tensor *at[2 << OX_MOST_LIST_DEPTH];
} ox_bundle;

/* What a value of the program has become. */
typedef struct ox_form {
    ox_tensor **bundle;    /* NULL until it is translated */
    const char *size_name; /* if it is a size of an input */
    bool is_deferred;      /* its loop makes this write to a list after the last trip */
} ox_form;

typedef struct ox_state {
    const gy_var *var;
    ox_tensor *value;
} ox_state;

typedef struct ox_translator {
    ox_draft *draft;
    const gy_graph *graph;
    ox_form *forms; /* in the order of the graph's values */
    const gy_graph_node *output, *commit;
    LIST(ox_state) variables;
} ox_translator;

/* A node that is being translated. */
typedef struct ox_site {
    ox_translator *t;
    const gy_graph_node *node;
    const char *op;               /* its row's `onnx` */
    const gy_graph_value *result; /* the last one, or NULL */
    ox_tensor *x, *y, *z;         /* its first operands, where they are tensors */
} ox_site;

typedef struct ox_row {
    const char *name;
    /* Returns the result, or NULL if there is none or it has defined the results itself. */
    ox_tensor *(*translate)(const ox_site *s);
    const char *onnx; /* the op that it becomes, for a function that serves several rows */
} ox_row;

/* Each table ends with a row that has no name. The ops of the first two are elementwise, and get
   their operands as they were before a broadcast. */
extern const ox_row ox_maps[], ox_special_functions[];
extern const ox_row ox_views[], ox_indexing[], ox_folds[], ox_matrices[], ox_draws[], ox_lists[],
    ox_control[], ox_effects[];

/* Fills the draft, or fails its ledger. */
void ox_translate(ox_draft *d, const gy_graph *graph);

void ox_translate_region(ox_translator *t, const gy_graph_region *region);

/* ---- Values */

static inline ox_form *ox_form_of(const ox_translator *t, const gy_graph_value *x) {
    return &t->forms[x - t->graph->values];
}

static inline int ox_bundle_size(const gy_graph_value *x) { return x->depth ? 2 << x->depth : 1; }

bool ox_is_made_by(const gy_graph_value *x, const char *op);

ox_bundle ox_bundle_of(ox_translator *t, const gy_graph_value *x);
void ox_define_bundle(ox_translator *t, const gy_graph_value *x, ox_tensor *const *bundle);

/* The same for a tensor. NULL gives NULL. */
ox_tensor *ox_value(ox_translator *t, const gy_graph_value *x);
void ox_define(ox_translator *t, const gy_graph_value *x, ox_tensor *tensor);

/* From x's type: one size, the product of those from `from` up to `to`, and all as a vector. */
ox_tensor *ox_size(ox_translator *t, const gy_graph_value *x, int64_t axis);
ox_tensor *ox_size_product(ox_translator *t, const gy_graph_value *x, int64_t from, int64_t to);
ox_tensor *ox_sizes(ox_translator *t, const gy_graph_value *x);

/* Like `ox_forbid`, unless the node is known not to fail. The message gains the user's call. */
void ox_check(const ox_site *s, ox_tensor *fault, const char *message);

/* ---- What one family asks of another */

/* Makes the model's outputs, once all nodes are translated (effects.c). */
void ox_finish(ox_translator *t);

/* A list with no elements (lists.c). */
ox_bundle ox_empty_list(ox_draft *d, const gy_graph_value *like);

/* The list that writing each entry of `elements` to its slot leaves, where `element` has their type
   (lists.c). */
ox_bundle ox_list_of(ox_translator *t, ox_tensor *slots, ox_tensor *elements,
                     const gy_graph_value *element);

#endif
