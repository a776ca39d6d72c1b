/* Implements `gy_cond` and `gy_switch_case`. An eager trace runs only the chosen branch. Any other
   traces every branch into one case node, and merges their results and the variables that they
   assign. */
#include "trace/branch.h"

#include <stdio.h>

#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/tracer.h"
#include "trace/tree.h"

typedef struct branch {
    object *result;
    object_vec leaves;
    binding_vec assigned;
} branch;

static branch run_branch(gy_trace *t, gy_fn fn, object *operand, void *user) {
    scope s;
    scope_begin(t, &s);
    branch b = {.result = object_retain(scope_call(t, fn, operand, user))};
    if (t->g->eager)
        bindings_pass_out(t);
    else
        b.assigned = bindings_assigned(t);
    scope_end(t);
    b.result = object_adopt(t, b.result);
    return b;
}

static object *zeros_like(gy_trace *t, object *nest, const ir_region *made_in) {
    object_vec leaves = tree_leaves(t, nest);
    FOR_EACH (object *, leaf, leaves) {
        if ((*leaf)->kind == GY_KIND_NONE) continue;
        ir_type type = as_tensor(t, *leaf)->type;
        for (int i = 0; i < type.rank; i++)
            if (type.dims[i].of && ir_is_local(type.dims[i].of, made_in))
                type.dims[i] = dim_fixed(0);
        *leaf = object_tensor(t, ir_zeros(t->g, type), (*leaf)->weak);
    }
    return tree_fill(t, nest, leaves.at);
}

/* Gives one leaf the same type in all branches. Each conversion is built in its own branch, so the
   type is found first, on copies that nothing will use. */
static bool settle_leaf(gy_trace *t, ir_control *c, branch *branches, int leaf, bool is_cond) {
    char name[32];
    match m = {t, branches->result, is_cond ? "the true branch" : "branch 0", name};
    object *model = branches[0].leaves.at[leaf];
    ir_region unused = {
        .outer = c->regions, .owner = c->node, .depth = c->regions->depth + 1, .closed = true};
    for (int pass = 0; pass < 2; pass++)
        for (int b = 0; b < c->region_count; b++) {
            if (is_cond)
                m.second = "the false branch";
            else
                (void)snprintf(name, sizeof name, "branch %d", b);
            object *own = branches[b].leaves.at[leaf];
            t->g->region = pass == 0 ? &unused : &c->regions[b];
            if (!match_leaves(&m, leaf, &model, &own, true)) return false;
            if (pass == 1) branches[b].leaves.at[leaf] = own;
        }
    return true;
}

static object *merge_leaf(gy_trace *t, ir_control *c, const branch *branches, int leaf,
                          ir_value **yields) {
    object merged = *branches[0].leaves.at[leaf];
    for (int part = 0; part < PARTS && merged.parts[part]; part++) {
        for (int b = 0; b < c->region_count; b++)
            yields[b] = branches[b].leaves.at[leaf]->parts[part];
        merged.parts[part] = case_merge(t->g, c, yields);
    }
    for (int b = 0; b < c->region_count; b++)
        merged.element =
            element_merge(merged.element, branches[b].leaves.at[leaf]->element, &c->regions[b]);
    return object_leaf(t, merged);
}

static const binding *find_assigned(const branch *b, const gy_var *var) {
    FOR_EACH (binding *, entry, b->assigned)
        if ((*entry)->var == var) return *entry;
    return NULL;
}

static void merge_variables(gy_trace *t, ir_control *c, const branch *branches, ir_value **yields) {
    map merged = {0};
    for (int first = 0; first < c->region_count; first++)
        FOR_EACH (binding *, entry, branches[first].assigned) {
            gy_var *var = (*entry)->var;
            const binding *outer = binding_of(t, var);
            if (!outer || map_get(&merged, (uintptr_t)var)) continue;
            map_put(&merged, trace_temporary(t), (uintptr_t)var, var);
            for (int b = 0; b < c->region_count; b++) {
                const binding *own = find_assigned(&branches[b], var);
                yields[b] = own ? own->current : outer->current;
            }
            binding_assign(t, var, case_merge(t->g, c, yields));
        }
}

static bool trace_each(gy_trace *t, ir_control *c, branch *branches, const gy_fn *fns,
                       object *operand, void *user) {
    bool is_cond = c->selector->type.dtype == GY_BOOL;
    for (int b = 0; b < c->region_count && !trace_failed(t); b++) {
        case_enter(t->g, c, b);
        if (fns[b])
            branches[b] = run_branch(t, fns[b], operand, user);
        else
            branches[b].result = zeros_like(t, branches[0].result, c->regions);
        char name[32];
        (void)snprintf(name, sizeof name, "branch %d", b);
        match m = {t, branches->result, is_cond ? "the true branch" : "branch 0",
                   is_cond ? "the false branch" : name};
        if (match_structure(&m, branches[0].result, branches[b].result, true))
            branches[b].leaves = tree_leaves(t, branches[b].result);
    }
    for (int leaf = 0; leaf < branches->leaves.count && !trace_failed(t); leaf++)
        settle_leaf(t, c, branches, leaf, is_cond);
    return !trace_failed(t);
}

object *trace_branches(gy_trace *t, ir_value *selector, const gy_fn *fns, int count,
                       object *operand, void *user) {
    ir_graph *g = t->g;
    if (trace_failed(t)) return &t->poison;
    if (g->eager)
        return run_branch(t, fns[case_choice(selector->type.dtype, selector->data, count)], operand,
                          user)
            .result;

    branch *branches = ARENA_NEW(trace_temporary(t), branch, count);
    ir_value **yields = ARENA_NEW(trace_temporary(t), ir_value *, count);
    ir_control *c = case_open(g, selector, count);
    if (!c) return &t->poison;
    bool agree = trace_each(t, c, branches, fns, operand, user);
    control_close(g, c);
    if (!agree) return &t->poison;
    object **leaves = ARENA_NEW(trace_temporary(t), object *, branches->leaves.count);
    for (int i = 0; leaves && i < branches->leaves.count; i++)
        leaves[i] = merge_leaf(t, c, branches, i, yields);
    merge_variables(t, c, branches, yields);
    return tree_fill(t, branches->result, leaves);
}

static bool all_given(gy_trace *t, const gy_fn *fns, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!fns[i]) ir_fail(t->g, "branch %d is NULL", (int)i);
    return !trace_failed(t);
}

gy_value gy_cond(gy_trace *t, gy_value predicate, gy_fn if_true, gy_fn if_false, gy_value operand,
                 void *user) {
    call c;
    const gy_fn fns[] = {if_true, if_false};
    if (!call_on(&c, "cond", t) || !all_given(t, fns, 2)) return handle_new(t, NULL);
    ir_value *selector = as_predicate(t, handle_hold(t, predicate), "the predicate");
    return handle_apart(t, trace_branches(t, selector, fns, 2, handle_hold(t, operand), user));
}

gy_value gy_switch_case(gy_trace *t, gy_value index, const gy_fn *branches, int64_t count,
                        gy_fn fallback, gy_value operand, void *user) {
    enum { MAX_BRANCHES = 1 << 16 };
    call c;
    if (!call_on(&c, "switch_case", t)) return c.failure;
    if (!branches || count < 1 || count > MAX_BRANCHES)
        ir_fail(c.g, "it needs 1 to %d branches", MAX_BRANCHES);
    gy_fn *fns = branches && !ir_failed(c.g) && all_given(t, branches, count)
                     ? ARENA_NEW(trace_temporary(t), gy_fn, count + 1)
                     : NULL;
    if (!fns) return handle_new(t, NULL);
    for (int i = 0; i <= count; i++) fns[i] = i < count ? branches[i] : fallback;
    ir_value *selector = as_integer(t, handle_hold(t, index), "the index");
    return handle_apart(t, trace_branches(t, selector, fns, (int)count + (fallback != NULL),
                                          handle_hold(t, operand), user));
}
