/* Turns the use of variables into pure values. A scope binds each variable that it touches to a
   value: in a step that is a load, and elsewhere the outer scope's value. Assigning only changes
   the binding; loops and branches carry the assigned ones out, and the step commits them.

   Gradients do not follow that chain of values. Each read passes its gradient straight to the
   binding's anchor, and the anchor of an inner scope to a read in the outer one. So the gradient by
   a variable is the sum over all its reads, and none passes through an assignment. */
#include "trace/bindings.h"

#include "ir/eager.h"
#include "ops/ops.h"
#include "trace/scope.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "variables/draws.h"
#include "variables/weights.h"

static void hold(gy_trace *t, ir_value **slot, ir_value *x) {
    ir_retain(t->g, x);
    ir_release(t->g, *slot);
    *slot = x;
}

static void binding_set(gy_trace *t, binding *b, ir_value *x) {
    hold(t, &b->current, x);
    hold(t, &b->read, NULL);
}

void bindings_clear(gy_trace *t, scope *s) {
    FOR_EACH (binding *, b, s->bindings) {
        binding_set(t, *b, NULL);
        hold(t, &(*b)->entry, NULL);
        hold(t, &(*b)->anchor, NULL);
        (*b)->assigned = false;
    }
}

static ir_value *load(gy_trace *t, binding *b) {
    gy_var *var = b->var;
    ir_type type = type_from_shape(var->tensor.dtype, var->tensor.shape);
    if (!t->g->eager) return ir_emit(t->g, &op_load, ATTRS(.payload = var), &type, NULL, 0);
    bool draws = var == t->context->random_counter;
    b->home =
        draws ? draw_lease_begin(&t->draws, t->context) : variable_value(var, &t->g->error).data;
    if (b->home == var->tensor.data) b->version = var->version;
    return ir_constant(t->g, &type, b->home);
}

/* An outer scope's values are built in its own region. These two go there and come back. */
static ir_region *go_to(gy_trace *t, const scope *s) {
    ir_region *from = t->g->region;
    t->g->region = s->region;
    t->g->stamp = s->stamp;
    return from;
}

static void come_back(gy_trace *t, ir_region *region) {
    t->g->region = region;
    t->g->stamp = t->scope->stamp;
}

static ir_value *read_in(gy_trace *t, const scope *s, binding *b) {
    if (!dtype_is_float(b->var->tensor.dtype)) return b->current;
    if (b->read) return b->read;
    ir_region *region = go_to(t, s);
    hold(t, &b->read, ir_read(t->g, b->current, b->anchor));
    come_back(t, region);
    return b->read;
}

/* The host may have set the variable since this step loaded it. A binding that an earlier step left
   must not look, since another thread may hold the random counter by now. */
static bool is_up_to_date(const binding *b) {
    if (!b->current) return false;
    return b->assigned || b->home != b->var->tensor.data || b->version == b->var->version;
}

/* Each row of a vmap counts its draws from a place of its own, so they depend on no other row. The
   odd multipliers scatter those places over all 2^64 counts. */
static ir_value *entry_in(gy_trace *t, const scope *s, const binding *outer) {
    ir_graph *g = t->g;
    if (!s->row || outer->var != t->context->random_counter)
        return ir_alias(g, &op_entry, outer->current);
    ir_value *row = ir_add(g, s->row, ir_int(g, 1));
    return ir_add(g, ir_mul(g, outer->current, ir_int(g, 0x5851F42D4C957F2D)),
                  ir_mul(g, row, ir_int(g, 0x61C8864680B583EB)));
}

static binding *binding_in(gy_trace *t, scope *s, gy_var *var) {
    ir_graph *g = t->g;
    binding *b = map_get(&s->binding_by_var, (uintptr_t)var);
    if (!b) {
        b = ARENA_NEW(&s->lasting, binding, 1);
        if (!b) return NULL;
        b->var = var;
        if (!VEC_PUSH(&s->lasting, s->bindings, b) ||
            !map_put(&s->binding_by_var, &s->lasting, (uintptr_t)var, b))
            return NULL;
    }
    bool loads = !s->outer || s->is_step;
    if (is_up_to_date(b)) return b;

    binding *outer = loads ? NULL : binding_in(t, s->outer, var);
    if (!loads && !outer) return NULL;
    ir_value *outside = outer ? read_in(t, s->outer, outer) : NULL;
    ir_region *region = go_to(t, s);
    hold(t, &b->entry, outer ? entry_in(t, s, outer) : load(t, b));
    binding_set(t, b, b->entry);
    if (!b->anchor && dtype_is_float(var->tensor.dtype))
        hold(t, &b->anchor, outer ? ir_alias(g, &op_entry, outside) : b->entry);
    come_back(t, region);
    return ir_failed(g) ? NULL : b;
}

static void release_variable(void *var) { gy_var_free(var); }

void trace_keep_variable(gy_trace *t, gy_var *var) {
    if (!trace_failed(t) && !map_get(&t->kept, (uintptr_t)var) &&
        map_put(&t->kept, &t->g->arena, (uintptr_t)var, var))
        trace_keep(t, gy_var_retain(var), release_variable);
}

static void use_first(gy_trace *t, gy_var *var) {
    error e;
    error_clear(&e);
    trace_keep_variable(t, var);
    if (!weights_note_use(var, &e)) ir_fail_with(t->g, e.status, "%s", e.message);
    if (!trace_failed(t) && map_put(&t->used, &t->g->arena, (uintptr_t)var, var))
        VEC_PUSH(&t->g->arena, t->used_variables, var);
}

bool trace_use_variable(gy_trace *t, gy_var *var) {
    if (!var)
        ir_fail(t->g, "the variable is NULL");
    else if (var->context != t->context)
        ir_fail(t->g, "\"%s\" belongs to another context", var->name);
    else if (!map_get(&t->used, (uintptr_t)var))
        use_first(t, var);
    return !trace_failed(t);
}

binding *binding_of(gy_trace *t, gy_var *var) {
    return trace_use_variable(t, var) ? binding_in(t, t->scope, var) : NULL;
}

ir_value *binding_read(gy_trace *t, binding *b) { return read_in(t, t->scope, b); }

static void assign_in(gy_trace *t, scope *s, gy_var *var, ir_value *x) {
    if (s->is_rule) ir_fail(t->g, "a custom gradient can assign no variable, and draw nothing");
    binding *b = trace_failed(t) ? NULL : binding_in(t, s, var);
    if (!b) return;
    binding_set(t, b, x);
    b->assigned = true;
}

void binding_assign(gy_trace *t, gy_var *var, ir_value *x) { assign_in(t, t->scope, var, x); }

binding_vec bindings_assigned(gy_trace *t) {
    arena *a = &t->scope->outer->temporary;
    binding_vec assigned = {0};
    FOR_EACH (binding *, b, t->scope->bindings) {
        binding *copy = (*b)->assigned ? arena_copy(a, *b, sizeof **b) : NULL;
        if (copy) VEC_PUSH(a, assigned, copy);
    }
    return assigned;
}

void bindings_pass_out(gy_trace *t) {
    FOR_EACH (binding *, b, t->scope->bindings)
        if ((*b)->assigned) assign_in(t, t->scope->outer, (*b)->var, (*b)->current);
}

ir_value *bindings_take_draws(gy_trace *t) {
    binding *b = map_get(&t->scope->binding_by_var, (uintptr_t)t->context->random_counter);
    if (!t->scope->row || !b || !b->assigned) return NULL;
    b->assigned = false;
    return ir_sub(t->g, b->current, b->entry);
}

void bindings_add_draws(gy_trace *t, ir_value *count) {
    const binding *b = binding_of(t, t->context->random_counter);
    if (b) binding_assign(t, b->var, ir_add(t->g, b->current, count));
}
