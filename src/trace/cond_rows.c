/* Implements `gy_cond_rows`. Each side runs on the whole batch, but the rows that chose the other
   side are first replaced by copies of one that chose this side. So no side meets an input that was
   not meant for it. A select then picks each row's result. */
#include "ops/ops.h"
#include "trace/branch.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/tracer.h"
#include "trace/tree.h"

/* The vector `chosen`, made to broadcast against the rows of x. */
static ir_value *by_row(gy_trace *t, ir_value *chosen, const ir_value *x) {
    ir_type type = chosen->type;
    while (type.rank < x->type.rank) type = type_insert(type, 1, dim_fixed(1));
    return ir_reshape(t->g, chosen, type);
}

static ir_value *with_rows(gy_trace *t, const object *leaf, const ir_value *chosen,
                           const char *what) {
    ir_value *x = as_tensor(t, leaf);
    ir_dim rows = chosen->type.dims[0];
    if (!x->type.rank || dims_conflict(x->type.dims[0], rows))
        return ir_fail(t->g, "%s has %s, but needs a row for each entry of the predicate %s", what,
                       type_name(&x->type).text, type_name(&chosen->type).text);
    return ir_refine(t->g, x, type_with(x->type, 0, rows));
}

static object *substitute(gy_trace *t, object *rows, ir_value *chosen) {
    ir_graph *g = t->g;
    ir_value *places = ir_iota(g, chosen->type.dims[0]);
    ir_value *sample = ir_reduce_all(g, &op_reduce_max, ir_where(g, chosen, places, ir_int(g, 0)));
    /* The index of that sample, as a vector that is empty if the batch is. The maximum over it
       below then has one row either way. */
    ir_dim few = ir_dim_of(ir_minimum(g, ir_dim_value(g, places->type.dims[0]), ir_int(g, 1)));
    ir_value *sources = ir_broadcast(g, sample, type_with(places->type, 0, few));
    object_vec leaves = tree_leaves(t, rows);
    FOR_EACH (object *, leaf, leaves) {
        if ((*leaf)->kind == GY_KIND_NONE) continue;
        ir_value *x = with_rows(t, *leaf, chosen, "the argument");
        ir_value *taken = ir_gather(g, x, 0, 0, sources);
        ir_value *copies = ir_reduce(g, &op_reduce_max, taken, 1);
        *leaf = object_tensor(t, ir_where(g, by_row(t, chosen, x), x, copies), (*leaf)->weak);
    }
    return tree_fill(t, rows, leaves.at);
}

/* NULL if an eager trace finds that the side has no rows. */
static object *run_side(gy_trace *t, gy_fn fn, object *rows, void *user, ir_value *chosen,
                        ir_value *needed) {
    if (t->g->eager && !trace_failed(t) && !*(const bool *)needed->data) return NULL;
    return trace_branches(t, needed, (gy_fn[]){fn, NULL}, 2, substitute(t, rows, chosen), user);
}

static bool is_merged(ir_dim size) {
    return size.of && size.of->port && size.of->port->kind == PORT_MERGE;
}

/* A side that did not run has 0 for each size that it would have computed. This gives it the sizes
   of the other side, and its rows. A scalar stays as it is. */
static void match_sizes(ir_graph *g, ir_value *x[2], ir_value *const ran[2], ir_dim rows) {
    const ir_type *first = &x[!x[0]->type.rank]->type, *last = &x[x[1]->type.rank > 0]->type;
    ir_type type = *first;
    type.dims[0] = rows;
    for (int i = 1; i < type.rank; i++) {
        ir_dim a = first->dims[i], b = last->dims[i];
        bool both_open = a.of && b.of && a.of != b.of;
        type.dims[i] = both_open ? ir_dim_of(ir_maximum(g, a.of, b.of)) : dim_preferred(a, b);
    }
    for (int s = 0; s < 2; s++) {
        bool fits = !x[s]->type.rank || type_same(&x[s]->type, &type);
        ir_control *c = fits ? NULL : case_open(g, ran[s], 2);
        if (!c) continue;
        case_enter(g, c, 0);
        ir_value *own = ir_refine(g, x[s], type);
        case_enter(g, c, 1);
        ir_value *zeros = ir_zeros(g, type);
        control_close(g, c);
        x[s] = case_merge(g, c, (ir_value *[]){own, zeros});
    }
}

/* A scalar result counts for every row. */
static object *select_rows(gy_trace *t, ir_value *chosen, ir_value *const ran[2], object *if_true,
                           object *if_false) {
    match m = {t, if_true, "the true branch", "the false branch"};
    if (!match_structure(&m, if_true, if_false, true)) return &t->poison;
    object_vec left = tree_leaves(t, if_true), right = tree_leaves(t, if_false);
    for (int i = 0; i < right.count && !trace_failed(t); i++) {
        object *sides[] = {left.at[i], right.at[i]};
        if (sides[0]->kind == GY_KIND_NONE && sides[1]->kind == GY_KIND_NONE) continue;
        if (sides[0]->kind != GY_KIND_TENSOR || sides[1]->kind != GY_KIND_TENSOR) {
            match_fail(&m, i, sides[0], sides[1], "both must be tensors");
            break;
        }
        adapt_all(t, sides, 2);
        ir_value *x[2];
        for (int s = 0; s < 2; s++) {
            x[s] = as_tensor(t, sides[s]);
            if (x[s]->type.rank && !is_merged(x[s]->type.dims[0]))
                x[s] = with_rows(t, sides[s], chosen, "a result");
        }
        bool shaped = x[0]->type.rank && x[1]->type.rank;
        if (x[0]->type.dtype != x[1]->type.dtype ||
            (shaped && types_conflict(&x[0]->type, &x[1]->type)))
            match_fail(&m, i, left.at[i], right.at[i], "");
        if (!trace_failed(t)) match_sizes(t->g, x, ran, chosen->type.dims[0]);
        ir_value *y = ir_where(t->g, by_row(t, chosen, x[x[1]->type.rank > 0]), x[0], x[1]);
        left.at[i] = object_tensor(t, y, sides[0]->weak);
    }
    return tree_fill(t, if_true, left.at);
}

gy_value gy_cond_rows(gy_trace *t, gy_value predicate, gy_fn if_true, gy_fn if_false, gy_value rows,
                      void *user) {
    call c;
    if (!call_on(&c, "cond_rows", t)) return c.failure;
    ir_graph *g = c.g;
    object *argument = handle_hold(t, rows);
    ir_value *yes = as_tensor(t, handle_hold(t, predicate));
    if (yes->type.dtype != GY_BOOL || yes->type.rank != 1)
        ir_fail(g, "the predicate must be a vector of bools, not %s", type_name(&yes->type).text);
    if (!if_true || !if_false) ir_fail(g, "a branch is NULL");

    /* With no rows at all the true side runs, so that there is a result. */
    ir_value *no = ir_not(g, yes), *any_no = ir_reduce_all(g, &op_reduce_max, no);
    ir_value *any_yes = ir_maximum(g, ir_reduce_all(g, &op_reduce_max, yes), ir_not(g, any_no));
    object *a = run_side(t, if_true, argument, user, yes, any_yes);
    object *b = run_side(t, if_false, argument, user, no, any_no);
    if (trace_failed(t)) return handle_new(t, NULL);
    ir_value *const ran[] = {any_yes, any_no};
    return handle_new(t, select_rows(t, yes, ran, a ? a : b, b ? b : a));
}
