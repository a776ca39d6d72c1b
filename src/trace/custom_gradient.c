/* Implements `gy_custom_gradient`. Its node passes y through, and carries the user's rule. When
   reverse mode reaches the node, the rule is traced in a scope of its own. */
#include "trace/custom_gradient.h"

#include "grad/grad.h"
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/gradient.h"
#include "trace/handle.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/tracer.h"
#include "trace/tree.h"

/* A custom gradient's rule. In an eager trace its node owns it. Otherwise it lasts as long as the
   trace; programs do not need it, since their gradients are built already. */
struct rule {
    custom_rule base;
    struct rule *next;
    gy_trace *t;
    object *x, *y; /* for their structure */
    gy_fn backward;
    void *user;
    gy_release_fn release;
};

static void rule_dispose(const custom_rule *base) {
    struct rule *rule = (struct rule *)base;
    if (rule->release) rule->release(rule->user);
    object_release(rule->t, rule->x);
    object_release(rule->t, rule->y);
    memory_free(&rule->t->context->allocator, rule);
}

void rules_free(gy_trace *t) {
    for (struct rule *rule; (rule = t->rules) != NULL; rule_dispose(&rule->base))
        t->rules = rule->next;
}

/* `like`, with the next of `values` for each of its tensors. */
static object *refilled(gy_trace *t, object *like, ir_value *const *values) {
    object_vec leaves = tree_leaves(t, like);
    FOR_EACH (object *, leaf, leaves)
        if (values && (*leaf)->kind != GY_KIND_NONE)
            *leaf = object_tensor(t, *values++, (*leaf)->weak);
    return tree_fill(t, like, leaves.at);
}

static void rule_backward(const custom_rule *base, ir_value **x, ir_value **y, ir_value **dy,
                          ir_value **dx) {
    const struct rule *rule = (const struct rule *)base;
    gy_trace *t = rule->t;
    const char *subject = t->g->origin.subject;
    t->g->origin.subject = "custom_gradient";
    scope s;
    scope_begin(t, &s);
    s.is_rule = true;
    object *inputs = refilled(t, rule->x, x);
    object *argument = OBJECT_TUPLE(t, inputs, refilled(t, rule->y, y), refilled(t, rule->y, dy));
    object *result = object_retain(scope_call(t, rule->backward, argument, rule->user));
    object_retain(inputs);
    scope_end(t);

    match m = {t, inputs, "x", "the rule's result"};
    result = object_adopt(t, result);
    if (result->kind != GY_KIND_NONE && match_structure(&m, inputs, result, true)) {
        object_vec wanted = tree_leaves(t, inputs), given = tree_leaves(t, result);
        for (int i = 0, at = 0; i < given.count && !trace_failed(t); i++) {
            if (has_floats(wanted.at[i]) && given.at[i]->kind != GY_KIND_NONE)
                dx[at] = fit_cotangent(&m, i, wanted.at[i], given.at[i]);
            at += wanted.at[i]->kind != GY_KIND_NONE;
        }
    }
    object_release(t, inputs);
    t->g->origin.subject = subject;
}

static void add_tensors(gy_trace *t, value_vec *operands, object *nest) {
    object_vec leaves = tree_leaves(t, nest);
    FOR_EACH (object *, leaf, leaves) {
        ir_value *x = (*leaf)->kind == GY_KIND_NONE ? NULL : as_tensor(t, *leaf);
        if (x) VEC_PUSH(trace_temporary(t), *operands, x);
    }
}

static object *emit_rule(gy_trace *t, struct rule *rule) {
    value_vec operands = {0};
    add_tensors(t, &operands, rule->y);
    int outputs = operands.count;
    add_tensors(t, &operands, rule->x);
    rule->base = (custom_rule){rule_backward, rule_dispose, operands.count - outputs};
    ir_node *node = ir_node_new(t->g, &op_custom_gradient, ATTRS(.payload = rule), operands.at,
                                operands.count, outputs);
    if (!node || !t->g->eager) {
        rule->next = t->rules;
        t->rules = rule;
    }
    if (!node) return &t->poison;
    for (int i = 0; i < outputs; i++) {
        node->results[i].type = operands.at[i]->type;
        operands.at[i] = &node->results[i];
    }
    ir_node_finish(t->g, node);
    return refilled(t, rule->y, operands.at);
}

gy_value gy_custom_gradient(gy_value x, gy_value y, gy_fn backward, void *user,
                            gy_release_fn release) {
    call c;
    struct rule *rule = NULL;
    if (call_objects(&c, "custom_gradient", VALUES(x, y))) {
        if (backward)
            rule = memory_new(&c.t->context->allocator, sizeof *rule, &c.g->error);
        else
            ir_fail(c.g, "the rule is NULL");
    }
    if (!rule) {
        if (release) release(user);
        return c.t ? handle_new(c.t, NULL) : c.failure;
    }
    *rule = (struct rule){.t = c.t,
                          .x = object_retain(c.objects[0]),
                          .y = object_retain(c.objects[1]),
                          .backward = backward,
                          .user = user,
                          .release = release};
    return handle_new(c.t, emit_rule(c.t, rule));
}
