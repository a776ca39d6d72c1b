/* Implements `gy_onnx_apply`: checks the inputs, rehearses if need be, and translates. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/node.h"

/* Each attempt takes about as many steps as the model has, and Gyre may trace a loop's body again,
   so nested loops could take for ever. */
enum { SPARE_STEPS = 1 << 20, SPARE_ATTEMPTS = 16 };

typedef struct application {
    session session;
    gy_onnx_apply_options options;
    gy_value inputs;
} application;

/* ---- Inputs */

static const port *port_named(const gy_onnx *model, const char *name) {
    for (int64_t i = 0; i < model->graph->input_count; i++)
        if (strcmp(model->inputs[i].described.name, name) == 0) return &model->inputs[i];
    for (int64_t i = 0; i < model->graph->initializer_count; i++) {
        const port *p = model->graph->initializers[i]->input;
        if (p && strcmp(p->described.name, name) == 0) return p;
    }
    return NULL;
}

static void check_name(const node *top, const char *name) {
    const gy_onnx *model = top->translation->session->model;
    if (port_named(model, name)) return;
    char names[256] = "";
    for (int64_t i = 0; i < model->graph->input_count; i++) {
        size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                       model->inputs[i].described.name);
    }
    fail_node(top, "the model has no input \"%.100s\"; it has: %s", name, *names ? names : "none");
}

static void check_tensor(const node *top, const gy_onnx_port *p, gy_dtype dtype, gy_shape shape) {
    if (dtype != p->dtype)
        fail_node(top, "input \"%.100s\" must be %s, not %s", p->name, gy_dtype_name(p->dtype),
                  gy_dtype_name(dtype));
    if (p->shape.rank == GY_ANY) return;
    if (shape.rank != p->shape.rank)
        fail_node(top, "input \"%.100s\" must have %" PRId64 " axes, not %" PRId64, p->name,
                  p->shape.rank, shape.rank);
    for (int64_t i = 0; i < p->shape.rank; i++)
        if (p->shape.dims[i] != GY_ANY && shape.dims[i] >= 0 && shape.dims[i] != p->shape.dims[i])
            fail_node(top,
                      "axis %" PRId64 " of input \"%.100s\" must have size %" PRId64
                      ", not %" PRId64,
                      i, p->name, p->shape.dims[i], shape.dims[i]);
}

/* Gyre works out sizes from a constant integer, and the rehearsal must know as much as the trace
   does. A size is a plain number exactly if Gyre knows it, so the integer is asked for as two
   sizes. */
static value known_if_constant(const node *top, value v) {
    if (holds_floats(dtype_of(&v)) || gy_shape_count(v.shape) != 1 || gy_trace_is_eager(top->t))
        return v;
    gy_value x = gy_cast(scalar_of(top, &v), GY_I64);
    int64_t above = size_from(at_least(x, 0));
    if (above < 0 || has_failed(top)) return v;
    int64_t number = size_from(gy_cast(is_negative(x), GY_I64))
                         ? -1 - size_from(gy_sub(gy_int(top->t, -1), x))
                         : above;
    /* On a little-endian machine, its first bytes are the same number in any narrower type. */
    const void *data = ledger_copy(&top->translation->ledger, &number, sizeof number);
    return check_memory(top) ? known_value(v.type, v.shape, data) : v;
}

static value given_tensor(const node *top, const port *p, gy_value x) {
    const gy_onnx_port *described = &p->described;
    if (gy_kind_of(x) != GY_KIND_TENSOR)
        fail_node(top, "input \"%.100s\" must be a tensor", described->name);
    if (gy_is_literal(x) && (holds_floats(described->dtype) || !holds_floats(gy_dtype_of(x))))
        x = gy_cast(x, described->dtype);
    check_tensor(top, described, gy_dtype_of(x), gy_shape_of(x));
    if (described->shape.rank != GY_ANY) x = gy_ensure_shape(x, described->shape);
    return known_if_constant(top, traced_value(x, p->type));
}

static value given_sequence(const node *top, const port *p, gy_value tuple) {
    if (gy_kind_of(tuple) != GY_KIND_TUPLE)
        fail_node(top, "input \"%.100s\" is a sequence, and must be a tuple", p->described.name);
    value v = {SEQUENCE, p->type, .items = NODE_NEW(top, value_list, 1)};
    for (; !has_failed(top) && v.length < gy_length(tuple); v.length++) {
        value item = given_tensor(top, p, gy_at(tuple, v.length));
        if (!LIST_PUSH(&top->translation->ledger, *v.items, item)) break;
    }
    return v;
}

static value fixed_tensor(const node *top, const port *p, const gy_tensor *x) {
    bool is_sound = x->data && x->shape.rank >= 0 && x->shape.rank <= GY_MAX_RANK &&
                    gy_shape_count(x->shape) >= 0 && gy_shape_count(x->shape) <= INT64_MAX / 8;
    if (!is_sound || p->described.is_sequence)
        fail_node(top, "input \"%.100s\" cannot be fixed to that", p->described.name);
    check_tensor(top, &p->described, x->dtype, x->shape);
    value v = known_value(p->type, x->shape, NULL);
    v.data = has_failed(top)
                 ? NULL
                 : ledger_copy(&top->translation->ledger, x->data, (size_t)bytes_of(&v));
    return v;
}

static value take_input(const node *top, const application *a, const port *p) {
    const char *name = p->described.name;
    gy_value x = GY_NONE;
    for (int64_t i = 0; gy_kind_of(a->inputs) == GY_KIND_DICT && i < gy_length(a->inputs); i++)
        if (strcmp(gy_key(a->inputs, i), name) == 0) x = gy_at(a->inputs, i);
    const gy_tensor *fixed = gy_field_tensor(a->options.fixed, a->options.fixed_count, name);
    bool is_given = gy_kind_of(x) != GY_KIND_NONE;
    if (fixed && is_given)
        fail_node(top, "input \"%.100s\" is fixed, and cannot be given too", name);
    if (fixed) return fixed_tensor(top, p, fixed);
    if (is_given)
        return p->described.is_sequence ? given_sequence(top, p, x) : given_tensor(top, p, x);
    if (!p->described.is_optional) fail_node(top, "input \"%.100s\" is missing", name);
    return (value){ABSENT};
}

static void take_inputs(const node *top, const application *a) {
    const gy_onnx *model = a->session.model;
    bool has_inputs = gy_kind_of(a->inputs) != GY_KIND_NONE;
    if (has_inputs && gy_kind_of(a->inputs) != GY_KIND_DICT)
        fail_node(top, "the inputs must be a dict by name");
    for (int64_t i = 0; has_inputs && i < gy_length(a->inputs); i++)
        check_name(top, gy_key(a->inputs, i));
    for (int64_t i = 0; i < a->options.fixed_count && !has_failed(top); i++)
        check_name(top, text_of(a->options.fixed[i].path));
    for (int64_t i = 0; i < model->graph->input_count && !has_failed(top); i++)
        top->slots[model->graph->inputs[i]] = take_input(top, a, &model->inputs[i]);
    for (int64_t i = 0; i < model->graph->initializer_count && !has_failed(top); i++) {
        const stored *s = model->graph->initializers[i];
        if (s->input) top->slots[s->slot] = take_input(top, a, s->input);
    }
}

/* ---- Attempts */

/* The node that the model's graph belongs to. It has no slots if memory ran out. */
static node begin_translation(translation *tr, session *s, gy_trace *t) {
    *tr = (translation){s, t, .ledger = {s->ledger.allocator, s->ledger.limit}};
    node top = {tr, t};
    top.slots = tr->slots = NODE_NEW(&top, value, s->model->slot_count);
    return top;
}

typedef struct size_pair {
    int64_t real, rehearsed;
} size_pair;

typedef struct stand_ins {
    LIST(size_pair) sizes;
    int count;
} stand_ins;

static int64_t rehearsed_size(const stand_ins *made, int64_t real) {
    for (int64_t i = 0; real < 0 && i < made->sizes.count; i++)
        if (made->sizes.at[i].real == real) return made->sizes.at[i].rehearsed;
    return real < 0 ? GY_ANY : real;
}

/* A value of which the rehearsal knows as much as the user's trace does of the real one. */
static value stand_in(const node *top, stand_ins *made, const value *real) {
    value v = *real;
    if (v.kind == SEQUENCE) {
        v.items = NODE_NEW(top, value_list, 1);
        for (int64_t i = 0; i < v.length && check_memory(top); i++) {
            value item = stand_in(top, made, &real->items->at[i]);
            LIST_PUSH(&top->translation->ledger, *v.items, item);
        }
    }
    if (v.kind != TENSOR || v.data) return v;
    char name[16];
    (void)snprintf(name, sizeof name, "%d", made->count++);
    for (int64_t i = 0; i < v.shape.rank; i++)
        v.shape.dims[i] = rehearsed_size(made, v.shape.dims[i]);
    value input = traced_value(gy_input(top->t, name, dtype_of(&v), v.shape, NULL), v.type);
    for (int64_t i = 0; i < v.shape.rank; i++)
        if (v.shape.dims[i] == GY_ANY)
            LIST_PUSH(&top->translation->ledger, made->sizes,
                      (size_pair){real->shape.dims[i], input.shape.dims[i]});
    return input;
}

/* Whether it has learned something, and is to be repeated. Any other failure is the user's too. */
static bool rehearse(const node *real) {
    session *s = real->translation->session;
    const graph *g = s->model->graph;
    gy_trace *t = workshop_trace(&s->workshop, false);
    if (!t) return false;
    translation tr;
    node top = begin_translation(&tr, s, t);
    tr.is_rehearsal = true;
    stand_ins made = {0};
    for (int64_t i = 0; i < g->input_count && !has_failed(&top); i++)
        top.slots[g->inputs[i]] = stand_in(&top, &made, &real->slots[g->inputs[i]]);
    for (int64_t i = 0; i < g->initializer_count && !has_failed(&top); i++) {
        int slot = g->initializers[i]->slot;
        top.slots[slot] = stand_in(&top, &made, &real->slots[slot]);
    }
    if (top.slots) translate_graph(&top, g);
    if (tr.ledger.status != GY_OK) gy_fail_with(real->t, tr.ledger.status, tr.ledger.message);
    if (has_failed(&top) && !tr.has_learned)
        gy_fail_with(real->t, gy_trace_status(t), gy_trace_message(t));
    gy_trace_free(t);
    ledger_close(&tr.ledger);
    return tr.has_learned;
}

static void rehearse_until_sure(const node *real) {
    session *s = real->translation->session;
    for (int64_t half = s->steps_left / 2; check_memory(real) && rehearse(real);) {
        if (s->is_pressed || s->steps_left > half) continue;
        s->is_pressed = true;
        s->era++;
    }
}

static gy_value output_handle(const node *top, value *v) {
    return v->kind == SEQUENCE ? tuple_of_items(top, v) : handle_of(top, v);
}

static gy_value translate_model(const node *top, application *a) {
    session *s = &a->session;
    const graph *g = s->model->graph;
    take_inputs(top, a);
    bool is_eager = gy_trace_is_eager(top->t);
    s->steps_left = is_eager ? INT64_MAX : SPARE_STEPS + SPARE_ATTEMPTS * g->cost;
    if (s->model->has_control_flow && !is_eager) rehearse_until_sure(top);
    s->steps_left += is_eager ? 0 : SPARE_STEPS + g->cost;
    translate_graph(top, g);

    gy_entry *outputs = NODE_NEW(top, gy_entry, g->output_count);
    for (int64_t i = 0; i < g->output_count && !has_failed(top); i++)
        outputs[i] = (gy_entry){s->model->outputs[i].described.name,
                                output_handle(top, &top->slots[g->outputs[i]])};
    return gy_dict(top->t, outputs, g->output_count);
}

static bool read_apply_options(application *a, const gy_onnx_apply_options *given) {
    ledger *l = &a->session.ledger;
    const gy_onnx_apply_options *o = &a->options;
    if (!ledger_read_options(l, &a->options, sizeof a->options, given)) return false;
    a->session.maximum_trips = o->maximum_trips;
    if (o->maximum_trips < 0) return ledger_fail(l, GY_INVALID, "maximum_trips is negative");
    return (o->fixed_count >= 0 && (o->fixed || !o->fixed_count)) ||
           ledger_fail(l, GY_INVALID, "`fixed` does not have `fixed_count` fields");
}

gy_value gy_onnx_apply(gy_trace *t, gy_onnx *model, gy_value inputs,
                       const gy_onnx_apply_options *options) {
    if (!model || *gy_trace_message(t)) return gy_fail(t, "onnx_apply: the model is NULL");
    application a = {{model, ledger_open(gy_trace_context(t), model->ledger.limit)},
                     .inputs = inputs};
    session *s = &a.session;
    s->threads = gy_context_threads(gy_trace_context(t));
    s->workshop = (workshop){&s->ledger, s->ledger.limit};
    if (read_apply_options(&a, options))
        s->lessons = LEDGER_NEW(&s->ledger, lesson *, model->slot_count);
    if (!s->lessons) return gy_fail_with(t, s->ledger.status, s->ledger.message);

    translation tr;
    node top = begin_translation(&tr, s, t);
    gy_value result = top.slots ? translate_model(&top, &a) : gy_fail(t, NULL);
    ledger_close(&tr.ledger);
    workshop_close(&s->workshop);
    ledger_close(&s->ledger);
    return result;
}
