/* Each of the user's callbacks runs in a scope. A scope owns the handles, objects and eager nodes
   made in it, and drops them when it ends. So code in this folder holds plain pointers, and retains
   only what must outlast the scope that made it. */
#ifndef GYRE_TRACE_SCOPE_H
#define GYRE_TRACE_SCOPE_H

#include "trace/bindings.h"
#include "trace/object.h"

/* The limit on the depth of callbacks, which recurse, and on that of the user's named scopes, each
   of which keeps its whole path. */
enum { MAX_NESTING = 200 };

typedef struct scope {
    struct scope *outer;
    ir_region *region;
    int64_t stamp;
    int depth;
    ir_value *trip; /* NULL outside loops */
    ir_value *row;  /* its number, if the scope is the body of a vmap */
    bool is_step;   /* loads its variables, as the top scope does */
    bool in_loop;   /* other than the step loop */
    bool is_rule;   /* of a custom gradient */
    int numbers;    /* how many a survey was asked about in it: see counts.c */

    arena lasting, temporary;
    map binding_by_var;
    binding_vec bindings;

    /* Where each of the trace's stacks stood when the scope began. */
    uint32_t first_handle;
    int first_name;
    const object *older_objects;
    const ir_node *older_nodes;
    uint32_t free_handles; /* one more than the first of a chain */
} scope;

/* The scope's region is the one being built. */
void scope_begin(gy_trace *t, scope *s);
void scope_end(gy_trace *t);

/* Frees what nothing but the scope holds. Safe only while the user's code is running. */
void scope_sweep(gy_trace *t);

/* Calls the user in the current scope. */
object *scope_call(gy_trace *t, gy_fn fn, object *argument, void *user);

/* Fails an eager trace that was cancelled. */
bool trace_may_go_on(gy_trace *t);

#endif
