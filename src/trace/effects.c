/* Checks, host calls, a step's result and its end. A compiled trace records them as nodes, and an
   eager one performs them. */
#include "trace/effects.h"

#include <string.h>

#include "ir/eager.h"
#include "ops/ops.h"
#include "trace/agreement.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/keeper.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/seal.h"
#include "trace/settings.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/training.h"
#include "trace/tree.h"
#include "trace/unmade_calls.h"
#include "variables/draws.h"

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

/* ---- Host calls */

struct pending_call {
    struct pending_call *next;
    gy_host_fn fn;
    void *user;
    gy_release_fn release;
    object *nest;
    const char *shown_as; /* as in `host_callback` */
    int count;
    gy_field fields[];
};

static void emit_fields(gy_trace *t, const op_def *op, const fields *f, gy_host_fn fn, void *user,
                        const char *shown_as) {
    size_t size = sizeof(host_callback) + (size_t)f->paths.count * sizeof(const char *);
    host_callback *callback = arena_new(&t->keeper->arena, 1, size);
    if (!callback) return;
    callback->fn = fn;
    callback->user = user;
    callback->shown_as = shown_as;
    callback->feed = ports_find_feed(&t->ports, t->batch_feed);
    FOR_EACH (const char *, path, f->paths) callback->paths[callback->count++] = *path;
    ir_emit(t->g, op, ATTRS(.payload = callback), NULL, f->values.at, f->values.count);
}

static void host_call(gy_trace *t, gy_host_fn fn, gy_value nest, void *user, gy_release_fn release,
                      bool is_shown) {
    call c;
    if (call_on(&c, "host_call", t) && !fn) ir_fail(c.g, "the function is NULL");
    object *o = t ? handle_object(t, nest) : NULL;
    fields f = {0};
    if (!trace_failed(t)) f = tree_fields(t, o);
    const char *shown_as = is_shown && !trace_failed(t) ? located(t, "host_call") : NULL;
    if (!trace_failed(t) && !c.g->eager) {
        trace_keep(t, user, release);
        emit_fields(t, &op_host_call, &f, fn, user, shown_as);
        return;
    }
    struct pending_call *p = NULL;
    if (!trace_failed(t) && !c.g->rehearsing &&
        ports_want_call(&t->ports, ports_find_feed(&t->ports, t->batch_feed)))
        p = memory_new(&t->context->allocator, sizeof *p + (size_t)f.paths.count * sizeof(gy_field),
                       &c.g->error);
    if (!p) {
        if (release) release(user);
        return;
    }
    *p = (struct pending_call){NULL, fn, user, release, object_retain(o), shown_as, f.paths.count};
    for (int i = 0; i < p->count; i++)
        p->fields[i] = (gy_field){f.paths.at[i], eager_tensor(c.g, f.values.at[i])};
    *(t->calls ? &t->last_call->next : &t->calls) = p;
    t->last_call = p;
}

void gy_host_call(gy_trace *t, gy_host_fn fn, gy_value nest, void *user, gy_release_fn release) {
    host_call(t, fn, nest, user, release, true);
}

void trace_own_host_call(gy_trace *t, gy_host_fn fn, gy_value nest, void *user) {
    host_call(t, fn, nest, user, NULL, false);
}

static void show_calls(gy_trace *t) {
    unmade_calls u = {0};
    for (const struct pending_call *p = t->calls; p; p = p->next) u.left += p->shown_as != NULL;
    for (const struct pending_call *p = t->calls; p; p = p->next)
        if (p->shown_as) unmade_calls_add(&u, p->shown_as, p->fields, p->count);
    unmade_calls_show(&u, &t->g->error);
}

static void finish_calls(gy_trace *t, bool committed) {
    if (t->calls && trace_failed(t)) show_calls(t);
    draw_lease_end(&t->draws, t->context);
    ports_end_step(&t->ports, committed);
    while (t->calls) {
        struct pending_call *p = t->calls;
        t->calls = p->next;
        error e;
        error_clear(&e);
        if (committed && !host_call_succeeded(p->fn(p->user, p->fields, p->count), &e)) {
            t->g->origin.subject = NULL;
            ir_fail_with(t->g, e.status, "%s", e.message);
        }
        if (p->release) p->release(p->user);
        object_release(t, p->nest);
        memory_free(&t->context->allocator, p);
    }
}

/* ---- The result of a step */

void trace_lend_result(gy_trace *t, step_result *result) { t->ports.result = result; }

void trace_result(gy_trace *t, gy_value tensors) {
    call c;
    if (!call_objects(&c, "result", &tensors, 1)) return;
    fields f = tree_fields(t, c.objects[0]);
    if (!c.g->eager) {
        ir_emit(c.g, &op_result, NULL, NULL, f.values.at, f.values.count);
        return;
    }
    gy_tensor *values = ARENA_NEW(trace_temporary(t), gy_tensor, f.values.count);
    for (int i = 0; !trace_failed(t) && i < f.values.count; i++)
        values[i] = eager_tensor(c.g, f.values.at[i]);
    if (!trace_failed(t)) result_offer(t->ports.result, values, f.values.count, &c.g->error);
}

gy_value trace_have_sizes(gy_trace *t, gy_value tensors, const host_tensor *specs) {
    call c;
    if (!call_objects(&c, "result", &tensors, 1)) return c.failure;
    fields f = tree_fields(t, c.objects[0]);
    ir_value *all = ir_equal(c.g, ir_int(c.g, 0), ir_int(c.g, 0));
    for (int i = 0; i < f.values.count; i++) {
        const ir_type *type = &f.values.at[i]->type;
        for (int axis = 0; axis < type->rank; axis++) {
            int64_t wanted = specs[i].shape.dims[axis];
            if (wanted == GY_ANY) continue;
            ir_value *size = ir_dim_value(c.g, type->dims[axis]);
            all = ir_minimum(c.g, all, ir_equal(c.g, size, ir_int(c.g, wanted)));
        }
    }
    return call_result(&c, all);
}

/* ---- The end of a step */

bool trace_is_at_step(const gy_trace *t) { return t && t->scope->is_step; }

bool trace_has_committed(const gy_trace *t) { return t->has_committed; }

void trace_vote(gy_trace *t, exchange_fn fn) {
    if (t) t->vote = fn;
}

static bool wins_vote(gy_trace *t) {
    error e;
    error_clear(&e);
    if (t->vote && !t->vote(NULL, t->context->replica, NULL, NULL, &e)) trace_raise(t, &e);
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
    targets->vote = t->vote;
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
    mirror_note_visit(b->var);
}

/* This can fail, and so comes before the first store. */
static void put_assigned_in_order(gy_trace *t) {
    FOR_EACH (binding *, b, t->scope->bindings)
        if ((*b)->assigned && !trace_failed(t)) eager_tensor(t->g, (*b)->current);
}

void step_commit(gy_trace *t) {
    training_check(t);
    if (t->g->eager) put_assigned_in_order(t);
    bool commits = trace_may_go_on(t) && t->g->eager && wins_vote(t);
    if (!t->g->eager) emit_commit(t);
    t->vote = NULL;
    t->has_committed |= commits;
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
        emit_fields(t, &op_output, &f, NULL, NULL, NULL);
        emit_commit(t);
        if (t->exchanges) check_agreement(t);
    }
    *out = (sealed_trace){c.g, t->keeper, t->ports.feeds, trace_assumptions(t)};
    *e = c.g->error;
    return !ir_failed(c.g);
}

void trace_unseal(gy_trace *t) { t->g->top.nodes.count -= 2; }
