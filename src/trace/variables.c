/* Implements the public functions that declare, read and assign variables in a trace. None of them
   touches a variable's memory: they change its binding (bindings.c), which the step commits. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/object.h"
#include "trace/settings.h"
#include "trace/sizes.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/training.h"
#include "variables/variable.h"

uint64_t read_log_key(const gy_var *var) { return hash_bytes(0, var->name, strlen(var->name)) | 1; }

static void read_log_add(read_log *log, const gy_var *var) {
    if (!log->first) log->first = var;
    log->has_wanted = log->has_wanted || read_log_key(var) == log->wanted;
}

read_log *trace_log_reads(gy_trace *t, read_log *log) {
    read_log *outer = t ? t->reads : NULL;
    if (t) t->reads = log;
    return outer;
}

/* ---- The public functions */

gy_var *gy_parameter(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                     const gy_var_options *options) {
    call c;
    if (!call_on(&c, "parameter", t)) return NULL;
    ir_type type = as_type(t, dtype, shape, NULL);
    if (!name || !*name)
        ir_fail(c.g, "a variable needs a name");
    else if (!type_is_static(&type))
        ir_fail(c.g, "\"%s\" would be %s, but a variable cannot have a run-time size", name,
                type_name(&type).text);
    if (!name || ir_failed(c.g)) return NULL;
    size_t size = strlen(c.g->origin.scope) + strlen(name) + 2;
    char *path = ARENA_NEW(trace_temporary(t), char, size);
    if (!path) return NULL;
    (void)snprintf(path, size, "%s%s%s", c.g->origin.scope, *c.g->origin.scope ? "/" : "", name);
    error e;
    error_clear(&e);
    gy_var *var = variable_declare(
        t->context, (declaration){path, {dtype, shape}, options, true, ROLE_WEIGHT}, &e);
    if (!var) ir_fail_with(c.g, e.status, "%s", e.message);
    return var;
}

gy_value gy_read(gy_trace *t, gy_var *var) {
    call c;
    if (!call_on(&c, "read", t)) return c.failure;
    binding *b = binding_of(t, var);
    if (b && t->reads && b->anchor) read_log_add(t->reads, b->var);
    return call_result(&c, b ? binding_read(t, b) : &c.g->poison);
}

/* Assigns x without its history, which an eager trace would otherwise keep alive for as long as the
   variable has that value. */
static void assign_data(gy_trace *t, gy_var *var, ir_value *x) {
    training_note_assignment(t, var);
    binding_assign(t, var, t->g->eager ? ir_alias(t->g, &op_stop_gradient, x) : x);
}

/* A tensor that can be stored in the variable; a literal fills it. */
static ir_value *fitted(gy_trace *t, const binding *b, object *o) {
    const ir_type *type = &b->current->type;
    ir_value *x =
        as_tensor(t, adapt(t, o, &(object){.kind = GY_KIND_TENSOR, .parts = {b->current}}));
    if (o->weak && !x->type.rank) x = ir_broadcast(t->g, x, *type);
    if (x->type.dtype != type->dtype || types_conflict(type, &x->type))
        return ir_fail(t->g, "\"%s\" is %s, but got %s", b->var->name, type_name(type).text,
                       object_name(o).text);
    return ir_refine(t->g, x, *type);
}

gy_value gy_assign(gy_trace *t, gy_var *var, gy_value value) {
    call c;
    if (!call_on(&c, "assign", t)) return c.failure;
    binding *b = binding_of(t, var);
    if (b) assign_data(t, var, fitted(t, b, handle_object(t, value)));
    return call_result(&c, b ? binding_read(t, b) : &c.g->poison);
}

static ir_value *add_change(gy_trace *t, const binding *b, object *change) {
    ir_graph *g = t->g;
    if (change->kind != GY_KIND_SLICES) return ir_add(g, b->current, fitted(t, b, change));
    ir_value *values = change->parts[SLICES_VALUES], *rows = change->parts[SLICES_ROWS];
    ir_type type = b->current->type,
            dense = type_with(values->type, 0, rows ? ir_dim_of(rows) : type.dims[0]);
    if (dense.dtype != type.dtype || types_conflict(&type, &dense))
        return ir_fail(g, "\"%s\" is %s, but got slices of %s", b->var->name, type_name(&type).text,
                       type_name(&dense).text);
    if (rows)
        ir_check(g, ir_equal(g, rows, ir_dim_value(g, type.dims[0])), GY_INVALID,
                 located(t, "update: the slices and the variable differ in their number of rows"));
    return ir_scatter_add(g, b->current, 0, 0, ir_cast(g, change->parts[SLICES_INDICES], GY_I64),
                          values);
}

static ir_value *clamped(ir_graph *g, ir_value *x, const element_bounds *b) {
    if (b->low > -INFINITY) x = ir_maximum(g, x, ir_like(g, x, b->low));
    if (b->high < INFINITY) x = ir_minimum(g, x, ir_like(g, x, b->high));
    for (int upper = 0; upper < 2 && b->each[upper].data; upper++) {
        ir_type type = type_from_shape(b->each[upper].dtype, b->each[upper].shape);
        ir_value *limits = ir_constant(g, &type, b->each[upper].data);
        x = upper ? ir_minimum(g, x, limits) : ir_maximum(g, x, limits);
    }
    return x;
}

void gy_update(gy_trace *t, gy_var *var, gy_value change) {
    call c;
    const binding *b = call_on(&c, "update", t) ? binding_of(t, var) : NULL;
    if (!b) return;
    trace_assume(t, var, SETTING_BOUNDS);
    ir_value *x = add_change(t, b, handle_object(t, change));
    assign_data(t, var, clamped(c.g, x, &var->bounds));
}

void trace_undo_unless(gy_value condition) {
    call c;
    if (!call_tensors(&c, "undo", &condition, 1)) return;
    FOR_EACH (binding *, b, c.t->scope->bindings)
        if ((*b)->assigned && (*b)->anchor)
            assign_data(c.t, (*b)->var, ir_where(c.g, c.in[0], (*b)->current, (*b)->entry));
}

static object *reference_to(gy_trace *t, gy_var *var) {
    return object_leaf(t, (object){.kind = GY_KIND_VARIABLE, .var = var});
}

gy_value gy_ref(gy_trace *t, gy_var *var) {
    call c;
    if (!call_on(&c, "ref", t)) return c.failure;
    return handle_new(t, trace_use_variable(t, var) ? reference_to(t, var) : NULL);
}

gy_var *gy_var_of(gy_value ref) {
    call c;
    bool is_ref =
        call_objects(&c, "var_of", &ref, 1) && is_kind(c.t, c.objects[0], GY_KIND_VARIABLE);
    return is_ref ? c.objects[0]->var : NULL;
}

gy_var *gy_trace_var_at(const gy_trace *t, int64_t position) {
    bool has_it = t && position >= 0 && position < t->used_variables.count;
    return has_it ? t->used_variables.at[position] : NULL;
}

gy_var *trace_variable_called(gy_trace *t, const char *name) {
    gy_var *found = NULL;
    if (trace_failed(t)) return NULL;
    FOR_EACH (gy_var *, var, t->used_variables) {
        if (!variable_is_trainable(*var) || strcmp((*var)->name, name) != 0) continue;
        if (found)
            ir_fail(t->g,
                    "two models in this step have a \"%s\", and gradients go by name; freeze the "
                    "variables of one, or give their layers other names",
                    name);
        found = *var;
    }
    FOR_EACH (gy_var *, var, t->used_variables)
        if (!found && strcmp((*var)->name, name) == 0) found = *var;
    return found ? found : gy_var_find(t->context, name);
}

gy_value gy_trainable(gy_trace *t) {
    call c;
    if (!call_on(&c, "trainable", t)) return c.failure;
    VEC(gy_entry) entries = {0};
    FOR_EACH (gy_var *, var, t->used_variables) {
        trace_assume(t, *var, SETTING_FROZEN);
        if (!variable_is_trainable(*var) || !trace_variable_called(t, (*var)->name)) continue;
        gy_entry entry = {(*var)->name, handle_new(t, reference_to(t, *var))};
        VEC_PUSH(trace_temporary(t), entries, entry);
    }
    return gy_dict(t, entries.at, entries.count);
}
