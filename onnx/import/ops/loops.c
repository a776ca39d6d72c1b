/* Loop. Its operands are a count of trips, a condition and the state. Its body takes the trip's
   number, the condition and the state, and gives the condition, the state and values to be stacked.

   It becomes a scan where it can, since that stacks in place. If sizes change, it becomes a while
   loop that stacks in arrays. In an eager trace it is simply run, so there anything may change. */
#include <inttypes.h>
#include <string.h>

#include "import/arrays.h"
#include "import/node.h"

#define TOO_MANY_TRIPS "the loop would make more than maximum_trips trips"

typedef struct looping {
    const node *n;
    const graph *body;
    lesson *lesson;
    int64_t state_count, stack_count;
    bool has_traced_body, is_counted;
} looping;

static value *body_input(const looping *l, int64_t i) { return &l->n->slots[l->body->inputs[i]]; }
static value *body_output(const looping *l, int64_t i) { return &l->n->slots[l->body->outputs[i]]; }

/* NULL if the body declares none for that input. */
static const Onnx__TensorShapeProto *declared_shape(const looping *l, int64_t i) {
    const Onnx__TypeProto *type = find_attribute(l->n, "body")->proto->g->input[i]->type;
    bool is_tensor = type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    return is_tensor ? type->tensor_type->shape : NULL;
}

/* The body may declare its first two inputs as vectors of one element. */
static gy_shape declared_scalar(const looping *l, int64_t i) {
    const Onnx__TensorShapeProto *shape = declared_shape(l, i);
    return shape && shape->n_dim == 1 ? GY_SHAPE(1) : GY_SCALAR;
}

/* The state must be in the body's inputs. Leaves the results in the node's outputs, and returns the
   condition. Within a trip the condition is true, or there would be no such trip. */
static value make_trip(const looping *l, gy_value trip) {
    static const bool goes_on = true;
    const node *n = l->n;
    *body_input(l, 0) =
        traced_value(gy_reshape(gy_cast(trip, GY_I64), declared_scalar(l, 0)), ONNX_INT64);
    *body_input(l, 1) = known_value(ONNX_BOOL, declared_scalar(l, 1), &goes_on);
    translate_graph(n, l->body);
    for (int64_t i = 0; i < n->output_count && !has_failed(n); i++) {
        *output_value(n, i) = *body_output(l, 1 + i);
        if (i >= l->state_count && output_value(n, i)->kind != TENSOR)
            fail_node(n, "it can stack only tensors");
    }
    if (body_output(l, 0)->kind != TENSOR || body_output(l, 0)->type != ONNX_BOOL)
        fail_node(n, "its condition must be a bool");
    return has_failed(n) ? (value){ABSENT} : *body_output(l, 0);
}

static bool is_surely_true(const value *condition) {
    return condition->data && gy_shape_count(condition->shape) == 1 && number_in(condition, 0) != 0;
}

/* ---- Traced */

/* The tuple of the node's outputs from `first` up to `end`, and the reverse. */
static gy_value tuple_of_outputs(const node *n, int64_t first, int64_t end) {
    gy_value *items = NODE_NEW(n, gy_value, end - first);
    for (int64_t i = first; i < end && !has_failed(n); i++)
        items[i - first] = handle_of(n, output_value(n, i));
    return gy_tuple(n->t, items, end - first);
}

static void set_outputs(const node *n, int64_t first, gy_value tuple) {
    for (int64_t i = 0; i < gy_length(tuple); i++)
        *output_value(n, first + i) =
            traced_value(gy_at(tuple, i), output_value(n, first + i)->type);
}

static void let_vary(const looping *l, int64_t i, int64_t axis) {
    l->lesson->varying[i] |= 1U << axis;
    l->lesson->needs_arrays = true;
}

/* Finding out that a loop's state changes size takes an attempt for each loop. Believing the body's
   open axes takes none, but is a last resort: exporters leave many open that never change, and
   fixed sizes are faster, broadcast, and export as C. */
static void let_open_axes_vary(const looping *l) {
    for (int64_t i = 0; i < l->state_count; i++) {
        const Onnx__TensorShapeProto *declared = declared_shape(l, 2 + i);
        gy_shape first = operand_shape(l->n, 2 + i);
        if (!declared || (int64_t)declared->n_dim != first.rank) continue;
        for (int64_t axis = 0; axis < first.rank; axis++)
            if (declared->dim[axis]->value_case !=
                ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
                let_vary(l, i, axis);
    }
}

/* Gyre lets a run-time size change by itself, but a fixed one only if it is told so beforehand. */
static void check_sizes_stay(const looping *l) {
    const node *n = l->n;
    if (!n->translation->is_rehearsal || n->translation->has_learned) return;
    bool has_learned = false;
    for (int64_t i = 0; i < l->state_count; i++) {
        gy_shape before = body_input(l, 2 + i)->shape, after = output_value(n, i)->shape;
        for (int64_t axis = 0; axis < before.rank && before.rank == after.rank; axis++) {
            if (before.dims[axis] < 0 || before.dims[axis] == after.dims[axis] ||
                l->lesson->varying[i] >> axis & 1)
                continue;
            let_vary(l, i, axis);
            has_learned = true;
        }
    }
    if (!has_learned) return;
    fail_node(n, "its state changes size");
    n->translation->session->era += take_up_failure(n);
}

static bool starts_surely(const node *n) {
    return !has_operand(n, 1) || is_surely_true(operand_value(n, 1));
}

/* A scan that only counts stacks a known number of values, so what follows it gets other shapes.
   This attempt is then out of date, but it goes on, to learn the same about the other loops. */
static void check_stopping(const looping *l, const value *condition) {
    const node *n = l->n;
    stopping before = l->lesson->stopping,
             now = starts_surely(n) && is_surely_true(condition) ? NEVER_STOPS : MAY_STOP;
    if (now <= before || has_failed(n)) return;
    if (!n->translation->is_rehearsal) {
        if (before == NEVER_STOPS)
            fail_node(n, "its condition was known in rehearsal, and now is not");
        return;
    }
    l->lesson->stopping = now;
    if (now != NEVER_STOPS && before != NEVER_STOPS) return;
    n->translation->has_learned = true;
    n->translation->session->era++;
}

/* (condition, state) to the same, as Gyre carries them. */
static gy_value trace_trip(looping *l, gy_value carry) {
    const node *n = l->n;
    l->has_traced_body = false;
    for (int64_t i = 0; i < l->state_count; i++)
        *body_input(l, 2 + i) =
            traced_value(gy_at(gy_at(carry, 1), i), operand_value(n, 2 + i)->type);
    value condition = make_trip(l, gy_trip(n->t));
    if (has_failed(n)) return GY_NONE;
    for (int64_t i = 0; i < l->stack_count; i++)
        l->lesson->stacked[i] = dtype_of(output_value(n, l->state_count + i));
    check_sizes_stay(l);
    check_stopping(l, &condition);
    l->has_traced_body = !has_failed(n);
    return GY_TUPLE(n->t, scalar_of(n, &condition), tuple_of_outputs(n, 0, l->state_count));
}

static gy_value first_item(gy_trace *t, gy_value tuple, void *user) {
    return (void)t, (void)user, gy_at(tuple, 0);
}

/* For each value of the state, what the trip appended to it if it is a sequence that starts empty,
   and else None. Stacked by the scan, such a list has a shape that Gyre knows, as `vmap` needs. */
static gy_value appended_items(const looping *l) {
    const node *n = l->n;
    gy_value *items = NODE_NEW(n, gy_value, l->state_count);
    for (int64_t i = 0; l->is_counted && i < l->state_count && !has_failed(n); i++) {
        const value *first = operand_value(n, 2 + i);
        const step *p = output_value(n, i)->maker;
        if (first->kind == SEQUENCE && !first->length && p &&
            strcmp(p->op->name, "SequenceInsert") == 0 && p->inputs[0] == l->body->inputs[2 + i])
            items[i] = handle_of(n, &n->slots[p->inputs[1]]);
    }
    return gy_tuple(n->t, items, l->state_count);
}

static gy_value scan_body(gy_trace *t, gy_value argument, void *user) {
    looping *l = user;
    gy_value carry = trace_trip(l, gy_at(argument, 0));
    gy_value outputs = tuple_of_outputs(l->n, l->state_count, l->n->output_count);
    return GY_TUPLE(t, carry, GY_TUPLE(t, outputs, appended_items(l)));
}

/* Returns the last condition. */
static gy_value trace_as_scan(looping *l, gy_value condition, gy_value state, gy_value limit) {
    const node *n = l->n;
    l->is_counted = l->lesson->stopping == NEVER_STOPS;
    gy_value both = gy_scan(n->t, scan_body, GY_TUPLE(n->t, condition, state), GY_NONE, l,
                            GY_OPTIONS(gy_scan_options, .length = limit,
                                       .condition = l->is_counted ? NULL : first_item));
    if (l->has_traced_body && take_up_failure(n)) l->lesson->needs_arrays = true;
    set_outputs(n, 0, gy_at(gy_at(both, 0), 1));
    set_outputs(n, l->state_count, gy_at(gy_at(both, 1), 0));
    for (int64_t i = 0; i < l->state_count; i++)
        output_value(n, i)->stacked = gy_at(gy_at(gy_at(both, 1), 1), i);
    return gy_at(gy_at(both, 0), 0);
}

/* (condition, state, arrays) to the same. */
static gy_value while_body(gy_trace *t, gy_value carry, void *user) {
    looping *l = user;
    gy_value next = trace_trip(l, carry), *arrays = NODE_NEW(l->n, gy_value, l->stack_count);
    for (int64_t i = 0; i < l->stack_count && !has_failed(l->n); i++)
        arrays[i] = gy_array_write(gy_at(gy_at(carry, 2), i), gy_trip(t),
                                   handle_of(l->n, output_value(l->n, l->state_count + i)));
    return GY_TUPLE(t, gy_at(next, 0), gy_at(next, 1), gy_tuple(t, arrays, l->stack_count));
}

static gy_while_options while_options(const looping *l, gy_value limit) {
    const node *n = l->n;
    gy_invariant *invariants = NODE_NEW(n, gy_invariant, l->state_count);
    gy_while_options o = {sizeof o, limit, invariants};
    for (int64_t i = 0; i < l->state_count && check_memory(n); i++) {
        if (!l->lesson->varying[i]) continue;
        gy_invariant *v = &invariants[o.invariant_count++];
        *v = (gy_invariant){ledger_format(&n->translation->ledger, "1/%" PRId64, i),
                            operand_shape(n, 2 + i)};
        for (int64_t axis = 0; axis < v->shape.rank; axis++)
            if (l->lesson->varying[i] >> axis & 1 || v->shape.dims[axis] < 0)
                v->shape.dims[axis] = GY_ANY;
    }
    check_memory(n);
    return o;
}

static gy_value trace_as_while(looping *l, gy_value condition, gy_value state, gy_value limit) {
    const node *n = l->n;
    gy_value *arrays = NODE_NEW(n, gy_value, l->stack_count);
    for (int64_t i = 0; arrays && i < l->stack_count; i++)
        arrays[i] = empty_array(n, l->lesson->stacked[i]);
    gy_while_options options = while_options(l, limit);
    gy_value last = gy_while(
        n->t, first_item, while_body,
        GY_TUPLE(n->t, condition, state, gy_tuple(n->t, arrays, l->stack_count)), l, &options);
    for (int64_t i = 0; arrays && i < l->stack_count; i++)
        arrays[i] = stacked_elements(n, gy_at(gy_at(last, 2), i));
    set_outputs(n, 0, gy_at(last, 1));
    set_outputs(n, l->state_count, gy_tuple(n->t, arrays, l->stack_count));
    return gy_at(last, 0);
}

static gy_value trace_loop(looping *l) {
    const node *n = l->n;
    session *s = n->translation->session;
    if (!l->lesson->varying) l->lesson->varying = LEDGER_NEW(&s->ledger, unsigned, l->state_count);
    if (!l->lesson->stacked) l->lesson->stacked = LEDGER_NEW(&s->ledger, gy_dtype, l->stack_count);
    if (!check_memory(n)) return GY_NONE;
    if (s->is_pressed) let_open_axes_vary(l);

    gy_value count = has_operand(n, 0) ? at_least(gy_cast(scalar_operand(n, 0), GY_I64), 0)
                                       : gy_int(n->t, INT64_MAX);
    gy_value limit = s->maximum_trips ? gy_minimum(count, gy_int(n->t, s->maximum_trips)) : count;
    gy_value condition = has_operand(n, 1) ? scalar_operand(n, 1) : gy_bool(n->t, true);
    gy_value state = tuple_of_outputs(n, 0, l->state_count);
    condition =
        (l->lesson->needs_arrays ? trace_as_while : trace_as_scan)(l, condition, state, limit);
    if (s->maximum_trips)
        gy_check(gy_or(gy_not(condition), gy_equal(limit, count)), TOO_MANY_TRIPS);
    return GY_NONE;
}

/* ---- Eager */

typedef LIST(gy_value) handle_list;

static int64_t fetched(const node *n, value *v, int64_t usual) {
    if (v->kind == ABSENT) return usual;
    value known = with_data(n, v);
    if (known.data && gy_shape_count(known.shape) == 1) return integer_in(&known, 0);
    fail_node(n, "its count and its condition must have one element each");
    return 0;
}

static gy_value run_loop(looping *l) {
    const node *n = l->n;
    int64_t count = fetched(n, operand_value(n, 0), INT64_MAX),
            most = n->translation->session->maximum_trips, trip = 0;
    bool goes_on = fetched(n, operand_value(n, 1), true);
    if (l->stack_count && (count <= 0 || !goes_on))
        return trace_loop(l); /* to learn what it would stack */
    handle_list *stacks = NODE_NEW(n, handle_list, l->stack_count);
    for (; trip < count && goes_on && !has_failed(n); trip++) {
        if (most && trip == most) return gy_fail_with(n->t, GY_CHECK_FAILED, TOO_MANY_TRIPS);
        for (int64_t i = 0; i < l->state_count; i++) *body_input(l, 2 + i) = *output_value(n, i);
        value condition = make_trip(l, gy_int(n->t, trip));
        goes_on = fetched(n, &condition, false);
        for (int64_t i = 0; i < l->stack_count && !has_failed(n); i++)
            LIST_PUSH(&n->translation->ledger, stacks[i],
                      handle_of(n, output_value(n, l->state_count + i)));
    }
    for (int64_t i = 0; i < l->stack_count && check_memory(n); i++) {
        value *y = output_value(n, l->state_count + i);
        *y = traced_value(gy_stack(gy_tuple(n->t, stacks[i].at, stacks[i].count), 0), y->type);
    }
    return GY_NONE;
}

static gy_value loop(node *n) {
    int64_t state_count = most_of(n->input_count - 2, 0);
    looping l = {n, graph_attribute(n, "body", 2 + state_count), lesson_of(n), state_count,
                 n->output_count - state_count};
    if (has_failed(n)) return GY_NONE;
    if (l.stack_count < 0 || l.body->output_count != 1 + n->output_count)
        return fail_node(n, "its outputs must be those of its body, without the condition");
    for (int64_t i = 0; i < state_count; i++) *output_value(n, i) = *operand_value(n, 2 + i);
    return gy_trace_is_eager(n->t) ? run_loop(&l) : trace_loop(&l);
}

const op loop_ops[] = {
    {"Loop", loop, 0, MANY, "body", RAW},
    {0},
};
