/* Implements `gy_vmap`. It is traced and differentiated as the loop over rows that it means, so
   each row has exactly the values, errors and gradients that it would have alone. Only then does
   the pass `vmap` have it work on many rows at once. This file brings the mapped axes to the front
   and back.

   Batching while tracing would need a mask in every gradient rule, to keep a finished row's NaN out
   of a shared weight's gradient. The drawback of this way is that where saved values would differ
   in size between rows, the backward pass recomputes each row instead (grad/replay.h). */
#include <inttypes.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/loop.h"
#include "trace/tracer.h"
#include "trace/tree.h"

static bool is_below(const char *path, const char *start) {
    size_t length = strlen(start);
    return strncmp(path, start, length) == 0 && (!length || !path[length] || path[length] == '/');
}

/* The axis of each leaf. `what` names the entries, for messages. */
static int64_t *axes_of(gy_trace *t, const object *nest, const gy_mapped_axis *entries,
                        int64_t count, const char *what) {
    if (count < 0 || count > INT16_MAX || (count && !entries))
        ir_fail(t->g, "there cannot be %" PRId64 " %s%s", count, what, entries ? "" : " at NULL");
    int64_t *axes = ARENA_NEW(trace_temporary(t), int64_t, nest->leaf_count);
    size_t *longest = ARENA_NEW(trace_temporary(t), size_t, nest->leaf_count);
    const char **paths = ARENA_NEW(trace_temporary(t), const char *, count ? nest->leaf_count : 0);
    for (int64_t leaf = 0; count && leaf < nest->leaf_count && !trace_failed(t); leaf++)
        paths[leaf] = tree_path(t, nest, leaf);
    for (int64_t e = 0; e < count && !trace_failed(t); e++) {
        const char *start = entries[e].path ? entries[e].path : "";
        bool is_used = !*start;
        for (int64_t leaf = 0; leaf < nest->leaf_count; leaf++) {
            if (!is_below(paths[leaf], start)) continue;
            is_used = true;
            if (strlen(start) < longest[leaf]) continue;
            longest[leaf] = strlen(start);
            axes[leaf] = entries[e].axis;
        }
        if (!is_used)
            ir_fail(t->g, "%s has the path \"%.200s\", where there is nothing", what, start);
    }
    return trace_failed(t) ? NULL : axes;
}

/* The nest with its rows in front, and with None for each leaf that has no rows. */
static object *rows_first(gy_trace *t, object *nest, const int64_t *axes) {
    object_vec leaves = tree_leaves(t, nest);
    bool has_rows = false;
    for (int i = 0; i < leaves.count && !trace_failed(t); i++) {
        object **leaf = &leaves.at[i];
        if (axes[i] == GY_UNMAPPED) *leaf = &t->none;
        if ((*leaf)->kind == GY_KIND_NONE) continue;
        ir_value *x = as_tensor(t, *leaf);
        if (axes[i] < -x->type.rank || axes[i] >= x->type.rank)
            ir_fail(t->g, "%s, at path \"%s\", has no axis %" PRId64 " to map",
                    type_name(&x->type).text, tree_path(t, nest, i), axes[i]);
        x = ir_move_axis(t->g, x, as_axis(t, axes[i], x->type.rank), 0);
        *leaf = object_tensor(t, x, (*leaf)->weak);
        has_rows = true;
    }
    if (!has_rows) ir_fail(t->g, "no argument is mapped, so there are no rows");
    return tree_fill(t, nest, leaves.at);
}

/* The one value that all the rows have. */
static ir_value *common_row(gy_trace *t, ir_value *rows) {
    ir_graph *g = t->g;
    ir_check(g, ir_less(g, ir_int(g, 0), ir_dim_value(g, rows->type.dims[0])), GY_INVALID,
             located(t, "vmap: a result that has no axis in out_axes needs at least one row"));
    if (dim_is(rows->type.dims[0], 0)) return ir_zeros(g, type_remove(rows->type, 0));
    ir_value *first = ir_entry_at(g, rows, ir_int(g, 0));
    ir_value *both_nan =
        ir_not(g, ir_maximum(g, ir_equal(g, rows, rows), ir_equal(g, first, first)));
    ir_check(g, ir_maximum(g, ir_equal(g, rows, first), both_nan), GY_INVALID,
             located(t, "vmap: a result that has no axis in out_axes differs between the rows"));
    return first;
}

static object *rows_in_place(gy_trace *t, object *ys, const gy_vmap_options *o) {
    const int64_t *axes = axes_of(t, ys, o->out_axes, o->out_axis_count, "out_axes");
    object_vec leaves = tree_leaves(t, ys);
    for (int i = 0; axes && i < leaves.count; i++) {
        ir_value *y = leaves.at[i]->parts[TENSOR];
        if (!y) continue;
        y = axes[i] == GY_UNMAPPED ? common_row(t, y)
                                   : ir_move_axis(t->g, y, 0, as_axis(t, axes[i], y->type.rank));
        leaves.at[i] = object_tensor(t, y, leaves.at[i]->weak);
    }
    return tree_fill(t, ys, leaves.at);
}

typedef struct mapped_call {
    gy_fn f;
    void *user;
    object *xs;
} mapped_call;

/* Fills the gaps in a row with the leaves that all rows share. */
static gy_value call_on_row(gy_trace *t, gy_value row, void *user) {
    const mapped_call *m = user;
    object_vec leaves = tree_leaves(t, handle_object(t, row)), all = tree_leaves(t, m->xs);
    for (int i = 0; i < leaves.count && !trace_failed(t); i++)
        if (leaves.at[i]->kind == GY_KIND_NONE) leaves.at[i] = tree_alias(t, all.at[i], &op_entry);
    gy_value whole = handle_new(t, tree_fill(t, m->xs, leaves.at));
    return trace_failed(t) ? whole : m->f(t, whole, m->user);
}

gy_value gy_vmap(gy_trace *t, gy_fn f, gy_value xs, void *user, const gy_vmap_options *options) {
    call c;
    gy_vmap_options o;
    if (!call_on(&c, "vmap", t) || !call_options(&c, &o, sizeof o, options))
        return handle_new(t, NULL);
    if (!f) ir_fail(c.g, "the function is NULL");
    mapped_call m = {f, user, handle_hold(t, xs)};
    const int64_t *axes = axes_of(t, m.xs, o.in_axes, o.in_axis_count, "in_axes");
    if (!axes) return handle_new(t, NULL);
    object *ys = loop_over_rows(t, call_on_row, rows_first(t, m.xs, axes), &m);
    return handle_apart(t, rows_in_place(t, ys, &o));
}
