/* Walks over nests of objects. Leaves always come in one order: depth first, and within a dict by
   key. */
#include "trace/tree.h"

#include <stdio.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/keeper.h"
#include "trace/object.h"
#include "trace/tracer.h"

static void collect(gy_trace *t, object *o, object_vec *leaves) {
    if (!object_is_nest(o)) VEC_PUSH(trace_temporary(t), *leaves, o);
    for (int i = 0; i < o->count; i++) collect(t, o->items[i].value, leaves);
}

object_vec tree_leaves(gy_trace *t, object *nest) {
    object_vec leaves = {0};
    collect(t, nest, &leaves);
    if (trace_failed(t)) leaves.count = 0;
    return leaves;
}

object *tree_fill(gy_trace *t, object *like, object *const *leaves) {
    if (trace_failed(t)) return &t->poison;
    if (!object_is_nest(like)) return *leaves;
    if (!like->leaf_count) return like;
    item *items = ARENA_NEW(trace_temporary(t), item, like->count);
    for (int i = 0; items && i < like->count; i++) {
        items[i] = (item){like->items[i].key, tree_fill(t, like->items[i].value, leaves)};
        leaves += like->items[i].value->leaf_count;
    }
    return object_nest(t, like->kind, items, like->count);
}

static const char *path_join(gy_trace *t, const char *path, const char *last) {
    size_t size = strlen(path) + strlen(last) + 2;
    char *joined = ARENA_NEW(trace_temporary(t), char, size);
    if (!joined) return "";
    (void)snprintf(joined, size, "%s%s%s", path, *path ? "/" : "", last);
    return keeper_string(t->keeper, joined, strlen(joined));
}

static const char *path_to_item(gy_trace *t, const char *path, const object *nest, int position) {
    char number[16];
    (void)snprintf(number, sizeof number, "%d", position);
    return path_join(t, path, nest->kind == GY_KIND_DICT ? nest->items[position].key : number);
}

const char *tree_path(gy_trace *t, const object *nest, int64_t leaf) {
    const char *path = "";
    while (object_is_nest(nest) && leaf < nest->leaf_count) {
        int i = 0;
        while (leaf >= nest->items[i].value->leaf_count) leaf -= nest->items[i++].value->leaf_count;
        path = path_to_item(t, path, nest, i);
        nest = nest->items[i].value;
    }
    return path;
}

object *tree_alias(gy_trace *t, object *nest, const op_def *op) {
    object_vec leaves = tree_leaves(t, nest);
    FOR_EACH (object *, leaf, leaves) {
        object copy = **leaf;
        if (!copy.parts[0] || !dtype_is_float(copy.parts[0]->type.dtype)) continue;
        copy.parts[0] = ir_alias(t->g, op, copy.parts[0]);
        *leaf = object_leaf(t, copy);
    }
    return tree_fill(t, nest, leaves.at);
}

static void add_field(gy_trace *t, fields *f, const char *path, ir_value *x) {
    if (VEC_PUSH(trace_temporary(t), f->paths, path)) VEC_PUSH(trace_temporary(t), f->values, x);
}

static void collect_fields(gy_trace *t, const object *o, const char *path, fields *f) {
    for (int i = 0; i < o->count && !trace_failed(t); i++)
        collect_fields(t, o->items[i].value, path_to_item(t, path, o, i), f);
    if (o->kind == GY_KIND_TENSOR) add_field(t, f, path, o->parts[TENSOR]);
    if (o->kind == GY_KIND_SLICES) {
        add_field(t, f, path_join(t, path, "values"), o->parts[SLICES_VALUES]);
        add_field(t, f, path_join(t, path, "indices"), o->parts[SLICES_INDICES]);
    }
    if (o->kind == GY_KIND_ARRAY || o->kind == GY_KIND_VARIABLE)
        ir_fail(t->g, "\"%s\" is %s, but only tensors and slices can go to the host", path,
                object_name(o).text);
}

fields tree_fields(gy_trace *t, object *nest) {
    fields f = {0};
    collect_fields(t, nest, "", &f);
    if (trace_failed(t)) f.paths.count = f.values.count = 0;
    return f;
}
