/* Ops that mark the way for gradients, and ops that touch the world outside the graph. Those of
   the latter that have no kernel are carried out by the tracer or by a back end. */
#include <inttypes.h>
#include <math.h>

#include "base/context.h"
#include "base/random.h"
#include "ops/ops.h"
#include "variables/variable.h"

static ir_value *entry_vjp(vjp *v, int operand) {
    (void)operand;
    return v->dy;
}

static void dispose_rule(const void *payload) {
    const custom_rule *rule = payload;
    rule->dispose(rule);
}

const op_def op_identity = {"identity", OP_ALIAS, .axis = keeps_axes, .vjp = entry_vjp};
const op_def op_entry = {"entry", OP_ALIAS, .axis = keeps_axes, .vjp = entry_vjp};
const op_def op_stop_gradient = {"stop_gradient", OP_ALIAS, .axis = keeps_axes};
const op_def op_custom_gradient = {"custom_gradient", OP_ALIAS, .dispose = dispose_rule};

ir_value *ir_alias(ir_graph *g, const op_def *op, ir_value *x) {
    return IR_EMIT(g, op, NULL, &x->type, x);
}

static const op_def op_read = {"read", OP_ALIAS, .axis = keeps_axes, .vjp = entry_vjp};

ir_value *ir_read(ir_graph *g, ir_value *value, ir_value *anchor) {
    return IR_EMIT(g, &op_read, ATTRS(.n = 1), &value->type, value, anchor);
}

static axis_use padded_axis(const ir_node *node, int operand, int axis) {
    return (axis_use){AXIS_KEPT, operand ? node->attrs.axis : axis};
}

const op_def op_padded = {"padded", OP_ALIAS, .axis = padded_axis, .vjp = entry_vjp};

ir_value *ir_padded(ir_graph *g, ir_value *x, ir_value *active, int axis) {
    return IR_EMIT(g, &op_padded, ATTRS(.axis = axis), &x->type, x, active);
}

#if EXPORTABLE
static bool random_fill(const op_call *c, uint64_t seed, uint16_t replica) {
    random_key key = {seed, (uint64_t)tensor_int(c->in), replica, (uint8_t)c->node->attrs.flag};
    int64_t first = c->node->operand_count > 1 ? tensor_int(&c->in[1]) : 0;
    random_uniform(key, c->out.dtype, c->out.data, first, tensor_count(&c->out));
    return true;
}

/* Exported code has no context, so the exporter writes the seed into its node. */
static inline bool random_exported(const op_call *c) {
    return random_fill(c, (uint64_t)c->node->attrs.n, 0);
}
#endif

static bool random_eval(const op_call *c) {
    (void)random_exported; /* the row holds only its name, so nothing in the library calls it */
    const gy_context *context = c->node->attrs.payload;
    return random_fill(c, context->seed, context->replica_index);
}

const op_def op_random = {"random", OP_COUNTS, .eval = random_eval, .eval_name = "random_exported"};

static bool random_rows_eval(const op_call *c) {
    const gy_context *context = c->node->attrs.payload;
    random_key key = {context->seed, 0, context->replica_index, (uint8_t)c->node->attrs.flag};
    random_uniform_rows(key, c->in->data, tensor_count(c->in), c->out.dtype, c->out.data,
                        shape_product(&c->out.shape, c->in->shape.rank, c->out.shape.rank));
    return true;
}

const op_def op_random_rows = {"random_rows", .axis = keeps_axes, .batch = batch_map,
                               .eval = random_rows_eval};

ir_value *ir_random(ir_graph *g, ir_type type, const gy_context *context, int stream,
                    ir_value *draw) {
    if (!dtype_is_float(type.dtype))
        return ir_fail(g, "it does not give %s", gy_dtype_name(type.dtype));
    return IR_EMIT(g, &op_random, ATTRS(.payload = context, .flag = (int16_t)stream), &type, draw);
}

#if EXPORTABLE
/* check(condition), or check(condition, index, size), which adds those two to the message. */
static bool check_check(const op_call *c) {
    if (*(const bool *)c->in->data) return true;
    error_set(c->error, (gy_status)c->node->attrs.n, "%s", (const char *)c->node->attrs.payload);
    if (c->node->operand_count > 1)
        error_append(c->error, ": index %" PRId64 " is out of range for size %" PRId64,
                     tensor_int(&c->in[1]), tensor_int(&c->in[2]));
    return false;
}
#endif

static bool check_is_safe(const ir_node *node) { return ir_is_filled(node->operands[0], 1); }

static const char *check_label(const void *payload, int i) { return i ? NULL : payload; }

const op_def op_check = {"check", OP_EFFECT, OP_CHECK(check_check), .is_safe = check_is_safe,
                         .label = check_label};

void ir_check(ir_graph *g, ir_value *condition, gy_status status, const char *message) {
    condition = ir_reduce_all(g, &op_reduce_min, condition);
    if (ir_is_filled(condition, 1)) return;
    IR_EMIT(g, &op_check, ATTRS(.n = status, .payload = message), NULL, condition);
}

static bool always_passes(const op_call *c) {
    (void)c;
    return true;
}

const op_def op_demand = {"demand", OP_EFFECT, .check = always_passes};

void ir_check_index(ir_graph *g, ir_value *index, ir_value *size, const char *subject) {
    ir_value *fits = ir_minimum(g, ir_less_equal(g, ir_int(g, 0), index), ir_less(g, index, size));
    if (ir_is_filled(fits, 1)) return;
    IR_EMIT(g, &op_check, ATTRS(.n = GY_OUT_OF_RANGE, .payload = subject), NULL, fits, index, size);
}

#if EXPORTABLE
static bool gradients_check(const op_call *c) {
    const char *const *names = (const char *const *)c->node->attrs.payload;
    for (int k = 0; k < c->node->operand_count; k++)
        for (int64_t i = 0, count = tensor_count(&c->in[k]); i < count; i++) {
            double x = number_get(c->in[k].dtype, c->in[k].data, i);
            if (!isfinite(x))
                return error_set(
                    c->error, GY_CHECK_FAILED,
                    "the gradient of \"%s\" holds %s, so the step has changed nothing; "
                    "check_numerics finds the cause, and the optimizer's "
                    "skip_nonfinite passes over such steps",
                    names ? names[k] : "", isnan(x) ? "NaN" : "an infinity");
        }
    return true;
}
#endif

const op_def op_check_gradients = {"check_gradients", OP_EFFECT, OP_CHECK(gradients_check)};

static const char *input_label(const void *payload, int i) {
    return i ? NULL : ((const host_source *)payload)->name;
}

static const char *load_label(const void *payload, int i) {
    return i ? NULL : ((const gy_var *)payload)->name;
}

static const char *commit_label(const void *payload, int i) {
    const commit_targets *targets = payload;
    return i < targets->count ? targets->vars[i]->name : NULL;
}

static const char *field_label(const void *payload, int i) {
    const host_callback *callback = payload;
    return i < callback->count ? callback->paths[i] : NULL;
}

const op_def op_input = {"input", OP_EFFECT | OP_ARRIVES, .label = input_label};
const op_def op_source = {"source", OP_EFFECT | OP_ARRIVES};
const op_def op_load = {"load", OP_EFFECT | OP_LOOKS, .label = load_label};
const op_def op_commit = {"commit", OP_EFFECT, .label = commit_label};
const op_def op_host_call = {"host_call", OP_EFFECT, .label = field_label};
const op_def op_result = {"result", OP_EFFECT};
const op_def op_output = {"output", OP_EFFECT, .label = field_label};

static const ir_value *behind_views(const ir_value *x) {
    while (ir_is(x, &op_transpose) || ir_is(x, &op_reshape)) x = ir_operand(x, 0);
    return x;
}

bool is_constant_behind(const ir_value *x) { return ir_is(behind_views(x), &op_constant); }

struct gy_var *variable_behind(const ir_value *x) {
    x = behind_views(x);
    return ir_is(x, &op_load) ? (struct gy_var *)x->node->attrs.payload : NULL;
}
