/* Implements `gy_jvp`, `gy_jacobian` and `gy_hessian`. Each traces the user's function once, and
   then builds derivatives from its nodes. A Jacobian does that in the body of a vmap, with a row
   for each element of the input or of the result, so the function's draws and effects happen once.
 */
#include "grad/grad.h"
#include "trace/call.h"
#include "trace/gradient.h"
#include "trace/handle.h"
#include "trace/loop.h"
#include "trace/tracer.h"
#include "trace/tree.h"

/* y = f(x). The request's `wrt` has the leaves of x that hold floats. */
typedef struct traced_call {
    object *x, *y;
    grad_request request;
} traced_call;

static ir_value *floats_of(gy_trace *t, const object *leaf) {
    if (leaf->kind != GY_KIND_VARIABLE) return has_floats(leaf) ? leaf->parts[0] : NULL;
    const binding *b = binding_of(t, leaf->var);
    return b ? b->anchor : NULL;
}

/* The aliases keep a tangent by x from counting any other use of the same value. */
static traced_call trace_once(gy_trace *t, gy_fn f, gy_value x, void *user) {
    traced_call k = {tree_alias(t, handle_hold(t, x), &op_identity), &t->poison};
    k.request = (grad_request){.home = t->g->region, .first_id = INT64_MAX};
    object_vec leaves = tree_leaves(t, k.x);
    FOR_EACH (object *, leaf, leaves) {
        ir_value *floats = floats_of(t, *leaf);
        if (floats && VEC_PUSH(trace_temporary(t), k.request.wrt, floats))
            k.request.first_id = size_min(k.request.first_id, floats->id);
    }
    if (trace_failed(t)) return k;
    scope s;
    scope_begin(t, &s);
    object *y = object_retain(scope_call(t, f, k.x, user));
    bindings_pass_out(t);
    scope_end(t);
    k.y = object_adopt(t, y);
    return k;
}

static arena scratch_of(gy_trace *t) {
    return (arena){.allocator = &t->context->allocator, .error = &t->g->error};
}

/* ---- jvp */

/* Keeps in `wrt` only what has a tangent. */
static void add_tangents(gy_trace *t, traced_call *k, object *tangents) {
    match m = {t, k->x, "the primal", "the tangent"};
    if (!match_structure(&m, k->x, tangents, true)) return;
    object_vec primals = tree_leaves(t, k->x), given = tree_leaves(t, tangents);
    k->request.wrt.count = 0;
    for (int i = 0; i < given.count && !trace_failed(t); i++) {
        ir_value *x = floats_of(t, primals.at[i]), *seed = NULL;
        if (!x || given.at[i]->kind == GY_KIND_NONE) continue;
        bool is_dense =
            primals.at[i]->kind != GY_KIND_ARRAY && primals.at[i]->kind != GY_KIND_SLICES;
        object *like = object_tensor(t, x, false);
        if (is_dense && !trace_failed(t))
            seed = fit_cotangent(&m, i, like, given.at[i]);
        else if (!trace_failed(t) && match_leaves(&m, i, &primals.at[i], &given.at[i], true))
            seed = ir_refine(t->g, given.at[i]->parts[0], x->type);
        VEC_PUSH(trace_temporary(t), k->request.wrt, x);
        VEC_PUSH(trace_temporary(t), k->request.seeds, seed);
    }
}

gy_value gy_jvp(gy_trace *t, gy_fn f, gy_value primals, gy_value tangents, void *user) {
    call c;
    if (!call_on(&c, "jvp", t)) return c.failure;
    object *directions = handle_hold(t, tangents);
    traced_call k = trace_once(t, f, primals, user);
    add_tangents(t, &k, directions);
    object_vec ys = tree_leaves(t, k.y), dys = tree_leaves(t, k.y);
    FOR_EACH (object *, y, ys)
        for (int part = 0; part < PARTS && (*y)->parts[part]; part++)
            VEC_PUSH(trace_temporary(t), k.request.outputs, (*y)->parts[part]);

    arena scratch = scratch_of(t);
    ir_value **found = ir_tangents(c.g, &k.request, &scratch);
    for (int i = 0, next = 0; found && i < ys.count; i++) {
        object y = *ys.at[i];
        ir_value *tangent = y.parts[0] ? found[next] : NULL;
        for (int part = 0; part < PARTS && y.parts[part]; part++)
            y.parts[part] = k.request.outputs.at[next++];
        if (y.parts[0]) ys.at[i] = object_leaf(t, y);
        y.parts[0] = tangent;
        dys.at[i] = tangent ? object_leaf(t, y) : &t->none;
    }
    arena_free(&scratch);
    object *y = tree_fill(t, k.y, ys.at);
    return handle_apart(t, OBJECT_TUPLE(t, y, tree_fill(t, k.y, dys.at)));
}

/* ---- Jacobians */

typedef struct jacobian {
    grad_request request;
    bool is_forward;
} jacobian;

/* The tensors whose elements, one after another, are the rows of the vmap. */
static const value_vec *seeded(const jacobian *j) {
    return j->is_forward ? &j->request.wrt : &j->request.outputs;
}

static ir_dim count_of(ir_graph *g, const ir_value *x) {
    return dim_product(g, &x->type, 0, x->type.rank);
}

static ir_dim count_before(ir_graph *g, const value_vec *all, int end) {
    ir_dim count = dim_fixed(0);
    for (int i = 0; i < end; i++) count = dim_add(g, count, count_of(g, all->at[i]));
    return count;
}

static int64_t guess_elements(const value_vec *all) {
    enum { OPEN_SIZE = 64 };
    int64_t total = 0;
    FOR_EACH (ir_value *, x, *all) {
        int64_t count = 1;
        for (int i = 0; i < (*x)->type.rank; i++)
            count = size_mul(count, (*x)->type.dims[i].of ? OPEN_SIZE : (*x)->type.dims[i].n);
        total = size_add(total, count);
    }
    return total;
}

/* A tuple of the derivatives by, or of, the one element with that number. */
static gy_value differentiate_row(gy_trace *t, gy_value row, void *user) {
    const jacobian *j = user;
    ir_graph *g = t->g;
    arena scratch = scratch_of(t);
    grad_request request = j->request;
    ir_value *place = as_tensor(t, handle_object(t, row));
    FOR_EACH (ir_value *, x, *seeded(j)) {
        ir_dim count = count_of(g, *x);
        ir_value *hot = ir_cast(g, ir_equal(g, ir_iota(g, count), place), (*x)->type.dtype);
        hot = ir_reshape(g, hot, (*x)->type);
        VEC_PUSH(&scratch, request.seeds, hot);
        place = ir_sub(g, place, ir_dim_value(g, count));
    }
    request.outputs = (value_vec){0};
    FOR_EACH (ir_value *, y, j->request.outputs) VEC_PUSH(&scratch, request.outputs, *y);

    ir_value **found = j->is_forward ? ir_tangents(g, &request, &scratch)
                                     : ir_dense_gradients(g, &request, &scratch);
    const value_vec *like = j->is_forward ? &j->request.outputs : &j->request.wrt;
    object **items = ARENA_NEW(&scratch, object *, like->count);
    for (int i = 0; found && items && i < like->count; i++)
        items[i] = object_tensor(t, ir_refine(g, found[i], like->at[i]->type), false);
    object *tuple = trace_failed(t) ? NULL : object_tuple(t, items, like->count);
    arena_free(&scratch);
    return handle_new(t, tuple);
}

/* A plain gradient, or a derivative by one number, needs no vmap. */
static object *only_row(gy_trace *t, jacobian *j) {
    gy_value zero = handle_new(t, object_tensor(t, ir_int(t->g, 0), false));
    object *row = handle_object(t, differentiate_row(t, zero, j));
    object_vec leaves = tree_leaves(t, row);
    FOR_EACH (object *, leaf, leaves)
        *leaf = object_tensor(t, ir_expand(t->g, (*leaf)->parts[TENSOR], 0), false);
    return tree_fill(t, row, leaves.at);
}

/* The derivative of output `out` by input `in`, from the stacks of the vmap. */
static ir_value *block_of(ir_graph *g, const jacobian *j, const object *stacks, int out, int in) {
    const ir_value *y = j->request.outputs.at[out], *x = j->request.wrt.at[in];
    if (y->type.rank + x->type.rank > GY_MAX_RANK)
        return ir_fail(g, "the derivative of %s by %s would have more than %d axes",
                       type_name(&y->type).text, type_name(&x->type).text, GY_MAX_RANK);
    int own = j->is_forward ? in : out;
    ir_value *rows = stacks->items[j->is_forward ? out : in].value->parts[TENSOR];
    rows = ir_slice(g, rows, 0, ir_dim_value(g, count_before(g, seeded(j), own)),
                    count_of(g, seeded(j)->at[own]));
    if (j->is_forward) rows = ir_move_axis(g, rows, 0, y->type.rank);
    ir_type type = y->type;
    for (int i = 0; i < x->type.rank; i++) type = type_insert(type, type.rank, x->type.dims[i]);
    return ir_cast(g, ir_reshape(g, rows, type), y->type.dtype);
}

static object *nest_of_blocks(gy_trace *t, const traced_call *k, const jacobian *j,
                              const object *stacks) {
    object_vec ys = tree_leaves(t, k->y);
    for (int i = 0, out = 0; i < ys.count; i++) {
        bool has_derivative = has_floats(ys.at[i]);
        object_vec xs = tree_leaves(t, k->x);
        for (int n = 0, in = 0; has_derivative && n < xs.count && !trace_failed(t); n++)
            xs.at[n] = floats_of(t, xs.at[n])
                           ? object_tensor(t, block_of(t->g, j, stacks, out, in++), ys.at[i]->weak)
                           : &t->none;
        ys.at[i] = has_derivative ? tree_fill(t, k->x, xs.at) : &t->none;
        out += has_derivative;
    }
    return tree_fill(t, k->y, ys.at);
}

static gy_value jacobian_of(gy_trace *t, const char *name, gy_fn f, gy_value x, void *user) {
    call c;
    if (!call_on(&c, name, t)) return c.failure;
    object_vec xs = tree_leaves(t, handle_hold(t, x));
    FOR_EACH (object *, leaf, xs)
        if ((*leaf)->parts[0]) is_kind(t, *leaf, GY_KIND_TENSOR);
    traced_call k = trace_once(t, f, x, user);
    jacobian j = {k.request};
    object_vec ys = tree_leaves(t, k.y);
    FOR_EACH (object *, y, ys) {
        ir_value *dense = has_floats(*y) ? as_tensor(t, *y) : NULL;
        if (dense) VEC_PUSH(trace_temporary(t), j.request.outputs, dense);
    }
    arena scratch = scratch_of(t);
    j.is_forward = guess_elements(&j.request.wrt) <= guess_elements(&j.request.outputs) &&
                   !ir_meets_custom_rule(c.g, &j.request, &scratch);
    arena_free(&scratch);
    ir_value *places = ir_iota(c.g, count_before(c.g, seeded(&j), seeded(&j)->count));
    object *stacks =
        dim_is(places->type.dims[0], 1)
            ? only_row(t, &j)
            : loop_over_rows(t, differentiate_row, object_tensor(t, places, false), &j);
    return handle_new(t, nest_of_blocks(t, &k, &j, stacks));
}

gy_value gy_jacobian(gy_trace *t, gy_fn f, gy_value x, void *user) {
    return jacobian_of(t, "jacobian", f, x, user);
}

typedef struct closure {
    gy_fn f;
    void *user;
} closure;

static gy_value first_derivative(gy_trace *t, gy_value x, void *user) {
    const closure *c = user;
    return jacobian_of(t, "hessian", c->f, x, c->user);
}

gy_value gy_hessian(gy_trace *t, gy_fn f, gy_value x, void *user) {
    return jacobian_of(t, "hessian", first_derivative, x, &(closure){f, user});
}
