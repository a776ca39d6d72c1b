/* Begins and ends scopes, and calls the user's callbacks in them. Whatever was made in a scope is
   released when it ends, unless something else has retained it. */
#include "trace/scope.h"

#include "ir/eager.h"
#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/handle.h"
#include "trace/object.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/tree.h"

void scope_begin(gy_trace *t, scope *s) {
    scope *outer = t->scope;
    arena empty = {.allocator = &t->context->allocator, .error = &t->g->error};
    *s = (scope){.outer = outer,
                 .region = t->g->region,
                 .stamp = t->stamps++,
                 .lasting = empty,
                 .temporary = empty,
                 .first_handle = t->handle_count,
                 .first_name = t->names.count,
                 .older_objects = t->fresh,
                 .older_nodes = t->g->fresh};
    if (outer) {
        s->depth = outer->depth + 1;
        s->trip = outer->trip;
        s->in_loop = outer->in_loop;
        s->is_rule = outer->is_rule;
    }
    t->scope = s;
    t->g->stamp = s->stamp;
}

void scope_sweep(gy_trace *t) {
    while (t->fresh != t->scope->older_objects) {
        object *o = t->fresh;
        t->fresh = o->next;
        object_release(t, o);
    }
    ir_drain(t->g, t->scope->older_nodes);
    arena_free(&t->scope->temporary);
}

void scope_end(gy_trace *t) {
    scope *s = t->scope;
    bindings_clear(t, s);
    handles_truncate(t, s->first_handle);
    scope_sweep(t);
    arena_free(&s->lasting);
    t->scope = s->outer;
    if (s->outer) t->g->stamp = s->outer->stamp;
}

/* The callback's handles belong to the scope, but the user's code must not sweep away what the
   caller holds there; so it gets a fresh mark and temporaries of its own. */
object *scope_call(gy_trace *t, gy_fn fn, object *argument, void *user) {
    ir_graph *g = t->g;
    scope *s = t->scope;
    if (!fn) ir_fail(g, "a callback is NULL");
    if (s->depth > MAX_NESTING) ir_fail(g, "callbacks are nested more than %d deep", MAX_NESTING);
    gy_value handle = handle_new(t, tree_alias(t, argument, &op_entry));
    if (!fn || trace_failed(t)) return &t->poison;

    const scope before = *s;
    const char *subject = g->origin.subject, *name = g->origin.scope;
    s->older_objects = t->fresh;
    s->older_nodes = g->fresh;
    s->temporary = (arena){.allocator = s->lasting.allocator, .error = s->lasting.error};
    gy_value result = fn(t, handle, user);
    arena_free(&s->temporary);
    s->temporary = before.temporary;
    s->older_objects = before.older_objects;
    s->older_nodes = before.older_nodes;

    g->origin.subject = subject;
    if (t->names.count != s->first_name)
        ir_fail(g, "a callback entered a scope and did not leave it");
    t->names.count = s->first_name;
    g->origin.scope = name;
    return handle_hold(t, result);
}

gy_value trace_call(gy_trace *t, gy_fn fn, gy_value argument, void *user) {
    if (!trace_failed(t) && t->plain_calls == MAX_NESTING) {
        t->g->origin.subject = NULL;
        ir_fail(t->g, "cells are nested more than %d deep", MAX_NESTING);
    }
    if (trace_failed(t)) return handle_new(t, NULL);
    t->plain_calls++;
    gy_value result = fn(t, argument, user);
    t->plain_calls--;
    return result;
}

bool trace_may_go_on(gy_trace *t) {
    if (t->g->eager && t->cancel && atomic_load(t->cancel)) {
        t->g->origin.subject = NULL;
        ir_fail_with(t->g, GY_CANCELLED, "cancelled");
    }
    return !trace_failed(t);
}
