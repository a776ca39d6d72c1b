/* Implements `gy_scope_enter` and `gy_scope_leave`. These scopes only give names to nodes and
   variables, and are unrelated to those of scope.c, which own values. The graph's origin holds the
   whole path of the innermost one, and the trace a stack of the paths around it. */
#include <stdio.h>
#include <string.h>

#include "trace/call.h"
#include "trace/keeper.h"
#include "trace/scope.h"
#include "trace/tracer.h"

void gy_scope_enter(gy_trace *t, const char *name) {
    call c;
    if (!call_on(&c, "scope_enter", t)) return;
    if (!name || !*name) {
        ir_fail(c.g, "a scope needs a name");
        return;
    }
    if (t->names.count == MAX_NESTING) {
        ir_fail(c.g, "scopes are nested more than %d deep", MAX_NESTING);
        return;
    }
    const char *outer = c.g->origin.scope;
    size_t size = strlen(outer) + strlen(name) + 2;
    char *path = ARENA_NEW(trace_temporary(t), char, size);
    if (!path || !VEC_PUSH(&c.g->arena, t->names, outer)) return;
    (void)snprintf(path, size, "%s%s%s", outer, *outer ? "/" : "", name);
    c.g->origin.scope = keeper_string(t->keeper, path, strlen(path));
}

void gy_scope_leave(gy_trace *t) {
    call c;
    if (!call_on(&c, "scope_leave", t)) return;
    if (t->names.count > t->scope->first_name)
        c.g->origin.scope = t->names.at[--t->names.count];
    else
        ir_fail(c.g, "no scope was entered here");
}
