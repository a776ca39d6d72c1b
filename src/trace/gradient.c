/* Implements the public functions on gradients. They turn nests and variables into flat lists of IR
   values and back; the differentiation itself is in src/grad. */
#include "trace/gradient.h"

#include "grad/grad.h"
#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/marks.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/tracer.h"
#include "trace/training.h"
#include "trace/tree.h"

gy_value gy_stop_gradient(gy_value nest) {
    call c;
    if (gy_kind_of(nest) == GY_KIND_NONE) return nest;
    if (!call_objects(&c, "stop_gradient", &nest, 1)) return c.failure;
    return handle_new(c.t, tree_alias(c.t, c.objects[0], &op_stop_gradient));
}

gy_value gy_straight_through(gy_value value, gy_value surrogate) {
    call c;
    if (!call_tensors(&c, "straight_through", VALUES(value, surrogate))) return c.failure;
    call_meet(&c, 0, 2);
    const ir_type *type = &c.in[0]->type, *other = &c.in[1]->type;
    if (type->dtype != other->dtype || types_conflict(type, other))
        ir_fail(c.g, "the value is %s, but the surrogate is %s", type_name(type).text,
                type_name(other).text);
    return call_result(&c, ir_read(c.g, c.in[0], ir_refine(c.g, c.in[1], *type)));
}

ir_value *fit_cotangent(const match *m, int leaf, object *like, object *given) {
    gy_trace *t = m->t;
    const ir_type *type = &like->parts[TENSOR]->type;
    object typed = {.kind = GY_KIND_TENSOR, .parts = {like->parts[TENSOR]}};
    ir_value *dy = as_tensor(t, adapt(t, given, &typed));
    if (!dy->type.rank) dy = ir_broadcast(t->g, dy, *type);
    if (dy->type.dtype != type->dtype || types_conflict(type, &dy->type))
        match_fail(m, leaf, like, given, "");
    return ir_refine(t->g, dy, *type);
}

static void add_outputs(gy_trace *t, grad_request *request, object *y, object *cotangent) {
    if (cotangent->kind == GY_KIND_NONE) {
        if (y->kind != GY_KIND_TENSOR || y->parts[TENSOR]->type.rank)
            ir_fail(t->g, "without a cotangent, y must be one scalar, not %s", object_name(y).text);
        cotangent = object_tensor(t, ir_int(t->g, 1), true);
    }
    match m = {t, y, "y", "the cotangent"};
    if (!match_structure(&m, y, cotangent, true)) return;
    object_vec outputs = tree_leaves(t, y), weights = tree_leaves(t, cotangent);
    for (int i = 0; i < weights.count && !trace_failed(t); i++) {
        if (weights.at[i]->kind == GY_KIND_NONE || !has_floats(outputs.at[i])) continue;
        object *dense = object_tensor(t, as_tensor(t, outputs.at[i]), false);
        if (trace_failed(t)) return;
        ir_value *seed = fit_cotangent(&m, i, dense, weights.at[i]);
        VEC_PUSH(trace_temporary(t), request->seeds, seed);
        VEC_PUSH(trace_temporary(t), request->outputs, dense->parts[TENSOR]);
    }
}

/* The value that a leaf of `wrt` stands for, or NULL if it can have no gradient. */
static ir_value *target_of(gy_trace *t, grad_request *request, const object *leaf) {
    if (leaf->kind != GY_KIND_VARIABLE) return has_floats(leaf) ? leaf->parts[0] : NULL;
    const binding *own = dtype_is_float(leaf->var->tensor.dtype) ? binding_of(t, leaf->var) : NULL;
    for (const scope *s = t->scope->outer; own && s; s = s->outer) {
        const binding *outer = map_get(&s->binding_by_var, (uintptr_t)leaf->var);
        if (outer && outer->anchor) VEC_PUSH(trace_temporary(t), request->outer_wrt, outer->anchor);
    }
    return own ? own->anchor : NULL;
}

static object *gradient_object(gy_trace *t, const object *leaf, ir_value *x, gradient found,
                               bool zeros) {
    ir_graph *g = t->g;
    if (!found.values && !zeros) return &t->none;
    if (!found.values) found.values = ir_zeros(g, x->type);
    object result = {.kind = GY_KIND_TENSOR, .weak = leaf->weak, .parts = {found.values}};
    if (found.indices)
        result = (object){.kind = GY_KIND_SLICES,
                          .parts = {found.values, found.indices, ir_dim_value(g, x->type.dims[0])}};
    if (leaf->kind == GY_KIND_ARRAY || leaf->kind == GY_KIND_SLICES) {
        ir_value *dense = found.indices ? as_tensor(t, &result) : found.values;
        result = *leaf;
        result.parts[0] = dense;
    }
    return object_leaf(t, result);
}

gy_value gy_grad(gy_value y, gy_value wrt, const gy_grad_options *options) {
    call c;
    gy_grad_options o;
    if (!call_objects(&c, "grad", VALUES(y, wrt))) return c.failure;
    gy_trace *t = c.t;
    if (!call_options(&c, &o, sizeof o, options) ||
        !call_switch(&c, o.unconnected_zeros, "unconnected_zeros"))
        return handle_new(t, NULL);
    grad_request request = {0};
    object *nest = handle_hold(t, wrt);
    add_outputs(t, &request, handle_hold(t, y), handle_hold(t, o.cotangent));
    for (const scope *s = t->scope; s; s = s->outer)
        VEC_PUSH(trace_temporary(t), request.stamps, s->stamp);

    object_vec leaves = tree_leaves(t, nest);
    training_note_gradient(t, leaves);
    ir_value **targets = ARENA_NEW(trace_temporary(t), ir_value *, leaves.count);
    for (int i = 0; targets && i < leaves.count; i++) {
        targets[i] = target_of(t, &request, leaves.at[i]);
        if (targets[i]) VEC_PUSH(trace_temporary(t), request.wrt, targets[i]);
    }
    arena scratch = {.allocator = &t->context->allocator, .error = &c.g->error};
    const gradient *found = trace_failed(t) ? NULL : ir_gradients(c.g, &request, &scratch);
    bool zeros = o.unconnected_zeros ? o.unconnected_zeros == GY_ON : t->scope->in_loop;
    for (int i = 0, next = 0; found && i < leaves.count; i++) {
        gradient one = targets[i] ? found[next++] : (gradient){0};
        if (one.values)
            one.values = mark_gradient(c.g, one.values, request.outputs.at[0], targets[i]);
        leaves.at[i] =
            targets[i] ? gradient_object(t, leaves.at[i], targets[i], one, zeros) : &t->none;
    }
    arena_free(&scratch);
    return handle_apart(t, tree_fill(t, nest, leaves.at));
}

/* None stands for all the trainable variables, as they are at this moment. */
bool gy_depends_on(gy_value y, gy_value wrt) {
    if (gy_kind_of(wrt) == GY_KIND_NONE) wrt = gy_trainable(gy_trace_of(y));
    call c;
    if (!call_objects(&c, "depends_on", VALUES(y, wrt)) ||
        !is_kind(c.t, c.objects[0], GY_KIND_TENSOR))
        return false;
    grad_request request = {0};
    object_vec leaves = tree_leaves(c.t, c.objects[1]);
    FOR_EACH (object *, leaf, leaves) {
        ir_value *target = target_of(c.t, &request, *leaf);
        if (target) VEC_PUSH(trace_temporary(c.t), request.wrt, target);
    }
    FOR_EACH (ir_value *, x, request.outer_wrt) VEC_PUSH(trace_temporary(c.t), request.wrt, *x);
    arena scratch = {.allocator = &c.t->context->allocator, .error = &c.g->error};
    uint64_t key = (uint64_t)wrt.generation << 32 | wrt.id;
    bool depends = ir_depends_on(c.objects[0]->parts[0], &request, c.g->eager ? key : 0, &scratch);
    arena_free(&scratch);
    return depends;
}
