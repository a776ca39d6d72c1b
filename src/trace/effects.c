/* Inputs, sources, checks, host calls and the end of a step. A compiled trace records them as
   nodes, and an eager one performs them. */
#include <string.h>

#include "trace/seal.h"
#include "trace/tracer.h"

static const char *kept_text(gy_trace *t, const char *text) {
    return keeper_string(t->keeper, text, strlen(text));
}

void gy_check(gy_value condition, const char *message) {
    call c;
    if (!call_tensors(&c, "check", &condition, 1)) return;
    if (c.in[0]->type.dtype != GY_BOOL)
        ir_fail(c.g, "the condition must be bool, not %s", type_name(&c.in[0]->type).text);
    if (!message) message = "a check failed";
    ir_check(c.g, c.in[0], GY_CHECK_FAILED, c.g->eager ? message : kept_text(c.t, message));
}

void trace_check_gradients(gy_value gradients) {
    call c;
    if (!call_objects(&c, "apply_gradients", &gradients, 1)) return;
    const object *dict = c.objects[0];
    arena *lasting = c.g->eager ? trace_temporary(c.t) : &c.t->keeper->arena;
    const char **names = ARENA_NEW(lasting, const char *, dict->count);
    VEC(ir_value *) values = {0};
    for (int i = 0; names && i < dict->count; i++) {
        ir_value *x = dict->items[i].value->parts[0];
        if (!x || x->type.depth || !dtype_is_float(x->type.dtype)) continue;
        names[values.count] = kept_text(c.t, dict->items[i].key);
        VEC_PUSH(trace_temporary(c.t), values, x);
    }
    if (values.count)
        ir_emit(c.g, &op_check_gradients, ATTRS(.payload = names), NULL, values.at, values.count);
}

/* ---- Tensors from the host */

static host_source *source_new(gy_trace *t, const source_tensor *tensors, int count) {
    size_t size = sizeof(host_source) + (size_t)count * sizeof(struct host_tensor);
    host_source *source = arena_new(&t->keeper->arena, 1, size);
    if (!source) return NULL;
    source->count = count;
    for (int i = 0; i < count; i++) {
        struct host_tensor *spec = &source->tensors[i];
        *spec = (struct host_tensor){tensors[i].dtype, tensors[i].shape, tensors[i].bounds};
        for (int axis = 0; axis < GY_MAX_RANK; axis++)
            if (spec->shape.dims[axis] < 0) spec->shape.dims[axis] = GY_ANY;
    }
    return source;
}

/* A size that the user gave as a token is an open one here, which is then checked against it. */
static object_vec emit_source(gy_trace *t, const op_def *op, const host_source *source,
                              const source_tensor *tensors, const fields *operands) {
    ir_graph *g = t->g;
    int sizes = 0;
    for (int i = 0; source && i < source->count; i++) {
        unsigned open;
        int rank = as_type(t, tensors[i].dtype, tensors[i].shape, &open).rank;
        for (int axis = 0; axis < rank; axis++) sizes += tensors[i].shape.dims[axis] < 0;
    }
    object_vec results = {0};
    ir_node *node = source ? ir_node_new(g, op, ATTRS(.payload = source), operands->values.at,
                                         operands->values.count, sizes + source->count)
                           : NULL;
    if (!node) return results;
    ir_node_finish(g, node);
    ir_value *size = node->results;
    for (int i = 0; i < source->count; i++) {
        unsigned open;
        ir_type wanted = as_type(t, tensors[i].dtype, tensors[i].shape, &open);
        ir_value *x = &node->results[sizes + i];
        x->type = wanted;
        for (int axis = 0; axis < wanted.rank; axis++) {
            if (tensors[i].shape.dims[axis] >= 0) continue;
            size->type = type_scalar(GY_I64);
            x->type.dims[axis] = ir_dim_of(size++);
            if (open >> axis & 1) wanted.dims[axis] = x->type.dims[axis];
        }
        ir_value *checked = ir_refine(g, x, wanted);
        object *o = object_tensor(t, checked, false);
        VEC_PUSH(trace_temporary(t), results, o);
    }
    return results;
}

gy_value gy_input(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                  const gy_input_options *options) {
    call c;
    gy_input_options o;
    if (!call_on(&c, "input", t) || !call_options(&c, &o, sizeof o, options))
        return handle_new(t, NULL);
    name = name ? kept_text(t, name) : NULL;
    if (c.g->eager) ir_fail(c.g, "an eager trace has no inputs; use a constant");
    if (t->scope->outer) ir_fail(c.g, "an input cannot be declared inside a loop or a branch");
    if (!name)
        ir_fail(c.g, "an input needs a name");
    else if (map_get(&t->inputs, (uintptr_t)name))
        ir_fail(c.g, "there is an input \"%s\" already", name);
    if (o.bounds.rank && o.bounds.rank != shape.rank)
        ir_fail(c.g, "the bounds must have the shape's rank");
    source_tensor spec = {dtype, shape, o.bounds};
    host_source *source = ir_failed(c.g) ? NULL : source_new(t, &spec, 1);
    if (source && map_put(&t->inputs, &c.g->arena, (uintptr_t)name, source)) source->name = name;
    object_vec results = emit_source(t, &op_input, source, &spec, &(fields){0});
    return handle_new(t, results.count ? results.at[0] : NULL);
}

static object_vec call_source(gy_trace *t, const host_source *source, const source_tensor *specs,
                              const fields *operands) {
    object_vec results = {0};
    int count = source->count;
    gy_tensor *tensors = ARENA_NEW(trace_temporary(t), gy_tensor, count + operands->values.count);
    if (trace_failed(t)) return results;
    for (int i = 0; i < operands->values.count; i++)
        tensors[count + i] = eager_tensor(t->g, operands->values.at[i]);
    if (trace_failed(t)) return results;
    for (int i = 0; i < count; i++) tensors[i] = (gy_tensor){specs[i].dtype, specs[i].shape, NULL};
    error e;
    error_clear(&e);
    if (!t->g->rehearsing && !source_call(source, tensors + count, tensors, &e)) trace_raise(t, &e);
    for (int i = 0; i < count && !trace_failed(t); i++) {
        unsigned open;
        ir_type type = as_type(t, specs[i].dtype, tensors[i].shape, &open);
        ir_value *x =
            t->g->rehearsing ? ir_zeros(t->g, type) : ir_constant(t->g, &type, tensors[i].data);
        object *o = object_tensor(t, x, false);
        VEC_PUSH(trace_temporary(t), results, o);
    }
    return results;
}

static gy_value add_source(gy_trace *t, const host_source *model, const source_tensor *tensors,
                           const fields *operands) {
    host_source *source = t->g->eager ? NULL : source_new(t, tensors, model->count);
    if (source) *source = *model;
    object_vec results = t->g->eager ? call_source(t, model, tensors, operands)
                                     : emit_source(t, &op_source, source, tensors, operands);
    return handle_new(t, object_tuple(t, results.at, results.count));
}

gy_value trace_slow_source(gy_trace *t, const source_tensor *tensors, int count, source_fn fn,
                           void *user, atomic_bool **cancel) {
    call c;
    if (!call_on(&c, "source", t)) return c.failure;
    return add_source(t, &(host_source){.fn = fn, .user = user, .cancel = cancel, .count = count},
                      tensors, &(fields){0});
}

gy_value trace_source(gy_trace *t, const source_tensor *tensors, int count, source_fn fn,
                      void *user) {
    return trace_slow_source(t, tensors, count, fn, user, NULL);
}

gy_value trace_exchange(gy_trace *t, gy_value operands, const source_tensor *tensors, int count,
                        exchange_fn fn, void *user, bool may_diverge) {
    call c;
    if (!call_on(&c, "exchange", t)) return c.failure;
    t->exchanges = true;

    fields f = tree_fields(t, handle_object(t, operands));
    const host_source model = {
        .exchange = fn, .user = user, .may_diverge = may_diverge, .count = count};
    return add_source(t, &model, tensors, &f);
}

gy_value trace_partition(gy_value x, gy_shape parts) {
    call c;
    if (!call_tensors(&c, "partition", &x, 1)) return c.failure;
    if (c.g->eager || !c.in[0]->type.rank) return x;
    ir_attrs attrs = {0};
    for (int i = 0; i < c.in[0]->type.rank; i++)
        attrs.order[i] = (uint8_t)(i < parts.rank ? size_max(parts.dims[i], 1) : 1);
    return call_result(&c, IR_EMIT(c.g, &op_partition, &attrs, &c.in[0]->type, c.in[0]));
}

/* ---- Host calls */

struct pending_call {
    struct pending_call *next;
    gy_host_fn fn;
    void *user;
    gy_release_fn release;
    object *nest;
    int count;
    gy_field fields[];
};

static void emit_fields(gy_trace *t, const op_def *op, const fields *f, gy_host_fn fn, void *user) {
    size_t size = sizeof(host_callback) + (size_t)f->paths.count * sizeof(const char *);
    host_callback *callback = arena_new(&t->keeper->arena, 1, size);
    if (!callback) return;
    callback->fn = fn;
    callback->user = user;
    callback->muted = t->muted;
    FOR_EACH (const char *, path, f->paths) callback->paths[callback->count++] = *path;
    ir_emit(t->g, op, ATTRS(.payload = callback), NULL, f->values.at, f->values.count);
}

void gy_host_call(gy_trace *t, gy_host_fn fn, gy_value nest, void *user, gy_release_fn release) {
    call c;
    if (call_on(&c, "host_call", t) && !fn) ir_fail(c.g, "the function is NULL");
    object *o = t ? handle_object(t, nest) : NULL;
    fields f = {0};
    if (!trace_failed(t)) f = tree_fields(t, o);
    if (!trace_failed(t) && !c.g->eager) {
        trace_keep(t, user, release);
        emit_fields(t, &op_host_call, &f, fn, user);
        return;
    }
    struct pending_call *p = NULL;
    if (!trace_failed(t) && !c.g->rehearsing && !(t->muted && *t->muted))
        p = memory_new(&t->context->allocator, sizeof *p + (size_t)f.paths.count * sizeof(gy_field),
                       &c.g->error);
    if (!p) {
        if (release) release(user);
        return;
    }
    *p = (struct pending_call){NULL, fn, user, release, object_retain(o), f.paths.count};
    for (int i = 0; i < p->count; i++)
        p->fields[i] = (gy_field){f.paths.at[i], eager_tensor(c.g, f.values.at[i])};
    *(t->calls ? &t->last_call->next : &t->calls) = p;
    t->last_call = p;
}

void trace_mute_calls(gy_trace *t, const bool *muted) {
    if (t) t->muted = muted;
}

static void finish_calls(gy_trace *t, bool committed) {
    draw_lease_end(&t->draws, t->context);
    settle_all(&t->settlers, committed);
    while (t->calls) {
        struct pending_call *p = t->calls;
        t->calls = p->next;
        gy_status status = committed ? p->fn(p->user, p->fields, p->count) : GY_OK;
        if (status != GY_OK) {
            t->g->origin.subject = NULL;
            ir_fail_with(t->g, status, "a host call stopped the program with status %d",
                         (int)status);
        }
        if (p->release) p->release(p->user);
        object_release(t, p->nest);
        memory_free(&t->context->allocator, p);
    }
}

/* ---- The end of a step */

bool trace_is_at_step(const gy_trace *t) { return t && t->scope->is_step; }

bool trace_settle(gy_trace *t, settle_fn fn, void *user) {
    if (trace_failed(t)) return false;
    FOR_EACH (settler, s, t->settlers)
        if (s->fn == fn && s->user == user) return false;
    return VEC_PUSH(&t->keeper->arena, t->settlers, (settler){fn, user});
}

void trace_veto(gy_trace *t, bool (*allows)(void *user, error *e), void *user) {
    if (t) t->veto = (veto){allows, user};
}

static bool is_allowed(gy_trace *t) {
    error e;
    error_clear(&e);
    if (t->veto.allows && !t->veto.allows(t->veto.user, &e)) trace_raise(t, &e);
    return !trace_failed(t);
}

void step_abandon(gy_trace *t) {
    if (t->g->eager) finish_calls(t, false);
}

static void emit_commit(gy_trace *t) {
    const binding_vec *bindings = &t->scope->bindings;
    size_t size = sizeof(commit_targets) + (size_t)bindings->count * sizeof(gy_var *);
    commit_targets *targets = arena_new(&t->keeper->arena, 1, size);
    ir_value **values = ARENA_NEW(trace_temporary(t), ir_value *, bindings->count);
    if (!targets || !values) return;
    targets->veto = t->veto;
    targets->is_step = t->scope->is_step;
    FOR_EACH (binding *, b, *bindings) {
        if (!(*b)->assigned) continue;
        values[targets->count] = (*b)->current;
        targets->vars[targets->count++] = (*b)->var;
    }
    ir_emit(t->g, &op_commit, ATTRS(.payload = targets), NULL, values, targets->count);
}

static void store(const binding *b) {
    if (!b->assigned) return;
    memcpy(b->home, b->current->data, b->var->bytes);
    if (b->home == b->var->tensor.data) b->var->version++;
}

/* This can fail, and so comes before the first store. */
static void put_assigned_in_order(gy_trace *t) {
    FOR_EACH (binding *, b, t->scope->bindings)
        if ((*b)->assigned && !trace_failed(t)) eager_tensor(t->g, (*b)->current);
}

void step_commit(gy_trace *t) {
    training_check(t);
    if (t->g->eager) put_assigned_in_order(t);
    bool commits = trace_may_go_on(t) && t->g->eager && is_allowed(t);
    if (!t->g->eager) emit_commit(t);
    t->veto.allows = NULL;
    if (commits)
        FOR_EACH (binding *, b, t->scope->bindings) store(*b);
    bindings_clear(t, t->scope);
    if (t->g->eager) finish_calls(t, commits);
    if (commits) training_reset(t);
}

gy_status gy_trace_commit(gy_trace *t) {
    call c;
    if (call_on(&c, "trace_commit", t) && !c.g->eager)
        return context_fail(t->context, GY_INVALID,
                            "trace_commit: only an eager trace commits by itself");
    if (t && t->scope->outer)
        ir_fail(c.g, "a step cannot end inside a loop or a branch");
    else if (t && c.g->eager)
        step_commit(t);
    return gy_trace_status(t);
}

gy_status gy_trace_rollback(gy_trace *t) {
    call c;
    if (!t) return GY_INVALID;
    if (!t->g->eager || t->scope->outer) {
        if (call_on(&c, "trace_rollback", t))
            ir_fail(c.g, "only an eager trace can, and not inside a loop or a branch");
        return gy_trace_status(t);
    }
    step_abandon(t);
    bindings_clear(t, t->scope);
    scope_sweep(t);
    training_reset(t);
    t->names.count = 0;
    t->g->origin.scope = "";
    error_clear(&t->g->error);
    return GY_OK;
}

bool trace_seal(gy_trace *t, gy_value outputs, sealed_trace *out, error *e) {
    call c;
    if (call_on(&c, "compile", t)) {
        if (c.g->eager)
            return error_set(e, GY_INVALID, "compile: an eager trace cannot be compiled");
        if (t->scope->outer)
            return error_set(e, GY_INVALID, "compile: a loop or a branch is still being traced");
        training_check(t);
        fields f = tree_fields(t, handle_object(t, outputs));
        emit_fields(t, &op_output, &f, NULL, NULL);
        emit_commit(t);
        if (t->exchanges) check_agreement(t);
    }
    *out = (sealed_trace){c.g, t->keeper, t->settlers, trace_assumptions(t)};
    *e = c.g->error;
    return !ir_failed(c.g);
}

void trace_unseal(gy_trace *t) { t->g->top.nodes.count -= 2; }
