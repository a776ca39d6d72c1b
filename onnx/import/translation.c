/* Goes through a graph's steps, and gives each result its ONNX type. */
#include "import/translation.h"

#include <stdio.h>
#include <string.h>

#include "import/arrays.h"
#include "import/entries.h"
#include "import/folding.h"
#include "import/node.h"

bool check_memory(const node *n) {
    const ledger *l = &n->translation->session->ledger;
    if (l->status == GY_OK) l = &n->translation->ledger;
    if (l->status != GY_OK) gy_fail_with(n->t, l->status, l->message);
    return !has_failed(n);
}

/* ---- Handles */

static void release_model(void *model) { gy_onnx_free(model); }

static gy_value constant_handle(const node *n, const value *v) {
    /* Gyre looks at the elements of no larger constant while tracing. */
    enum { REHEARSED_BYTES = 256 };
    gy_tensor x = {dtype_of(v), v->shape, (void *)v->data};
    translation *tr = n->translation;
    if (n->t != tr->t) return gy_borrow(n->t, x, NULL, NULL);
    if (tr->is_rehearsal && bytes_of(v) > REHEARSED_BYTES) return gy_zeros(n->t, x.dtype, x.shape);
    if (!v->is_stored || !gy_trace_is_eager(n->t)) return gy_constant(n->t, x);
    atomic_fetch_add(&tr->session->model->references, 1);
    return gy_borrow(n->t, x, tr->session->model, release_model);
}

static gy_value joined_entries(const node *n, const value *v) {
    gy_value scalars[MOST_ENTRIES];
    int64_t count = gy_shape_count(v->shape);
    for (int64_t i = 0; i < count; i++) scalars[i] = handle_of(n, &v->entries[i]);
    return gy_reshape(count == 1 ? *scalars : gy_stack(gy_tuple(n->t, scalars, count), 0),
                      v->shape);
}

static gy_value array_of_items(const node *n, const value *v) {
    gy_value array = empty_array(n, dtype_of(v));
    for (int64_t i = 0; i < v->length; i++)
        array = gy_array_write(array, gy_int(n->t, i), handle_of(n, &v->items->at[i]));
    return array;
}

gy_value handle_of(const node *n, value *v) {
    if (v->kind == SEQUENCE) return array_of_items(n, v);
    if (v->data && n->t != n->translation->t) return constant_handle(n, v);
    if ((v->data || v->entries) && gy_kind_of(v->traced) != GY_KIND_TENSOR)
        v->traced = v->data ? constant_handle(n, v) : joined_entries(n, v);
    return v->traced;
}

gy_value tuple_of_items(const node *n, const value *sequence) {
    gy_value *items = NODE_NEW(n, gy_value, sequence->length);
    for (int64_t i = 0; i < sequence->length && !has_failed(n); i++)
        items[i] = handle_of(n, &sequence->items->at[i]);
    return gy_tuple(n->t, items, sequence->length);
}

value stored_value(const node *n, const stored *s) {
    const gy_tensor *x = &s->field.tensor;
    onnx_type type = s->proto->data_type;
    if (!s->var) return (value){TENSOR, type, x->shape, .data = x->data, .is_stored = true};
    if (n->translation->is_rehearsal) return traced_value(gy_zeros(n->t, x->dtype, x->shape), type);
    return traced_value(gy_read(n->t, s->var), type);
}

/* ---- Lessons */

lesson *lesson_of(const node *n) {
    session *s = n->translation->session;
    lesson **link = &s->lessons[n->outputs[0]];
    for (; *link && (*link)->place != n->place; link = &(*link)->next) s->steps_left--;
    if (!*link && (*link = LEDGER_NEW(&s->ledger, lesson, 1))) (*link)->place = n->place;
    check_memory(n);
    return *link;
}

bool take_up_failure(const node *n) {
    translation *tr = n->translation;
    if (!tr->is_rehearsal || tr->has_learned || !has_failed(n)) return false;
    tr->has_learned = gy_trace_status(n->t) != GY_OUT_OF_MEMORY && tr->session->steps_left > 0;
    return tr->has_learned;
}

/* ---- Steps */

/* After the first result, floats have the type of that one unless the op sets another. */
static onnx_type result_type(const node *n, int64_t position, gy_dtype dtype) {
    const op *o = n->step->op;
    const value *model = operand_value(n, o->typed_like);
    if (o->flags & OWN_TYPE) return n->type ? n->type : type_like(dtype);
    if (position == 0 || o->flags & MOVES) return model->type;
    return !holds_floats(dtype) ? type_like(dtype) : n->type ? n->type : model->type;
}

static value typed_result(const node *n, int64_t position, gy_value x) {
    if (gy_kind_of(x) == GY_KIND_NONE) return (value){ABSENT};
    onnx_type type = result_type(n, position, gy_dtype_of(x));
    return traced_value(n->step->op->flags & MOVES ? x : convert(x, type), type);
}

void trace_node(node *n) {
    gy_value result = n->step->op->translate(n);
    bool is_tuple = gy_kind_of(result) == GY_KIND_TUPLE;
    int64_t count = is_tuple ? gy_length(result) : 1;
    for (int64_t i = 0; i < n->output_count; i++) {
        gy_value x = i >= count || !is_wanted(n, i) ? GY_NONE
                     : is_tuple                     ? gy_at(result, i)
                                                    : result;
        *output_value(n, i) = typed_result(n, i, x);
        if (is_wanted(n, i) && output_value(n, i)->kind == ABSENT)
            fail_node(n, "it has no output %d", (int)i);
    }
}

/* Sets the outputs of a node that is not RAW: by folding it if possible, else by tracing. */
static void translate_tensors(node *n) {
    for (int64_t i = 0; i < n->input_count; i++) {
        value_kind kind = operand_value(n, i)->kind;
        bool is_needed = i < n->step->op->least || n->step->op->most == MANY;
        if (kind != TENSOR && (kind != ABSENT || is_needed))
            fail_node(n, "input %d is not a tensor", (int)i);
    }
    if (!has_failed(n) && !fold_node(n) && !follow_entries(n) && check_memory(n)) trace_node(n);
    output_value(n, 0)->maker = n->step;
}

static void translate_call(const node *n) {
    const graph *body = n->step->function->body;
    for (int64_t i = 0; i < body->input_count; i++)
        n->slots[body->inputs[i]] = *operand_value(n, i);
    node inside = *n;
    inside.caller = n;
    translate_graph(&inside, body);
    if (n->output_count > body->output_count) fail_node(n, "the function has fewer outputs");
    for (int64_t i = 0; i < n->output_count && !has_failed(n); i++)
        *output_value(n, i) = n->slots[body->outputs[i]];
}

static void refuse_placeholders(const node *n, const int *slots, int64_t count) {
    for (int64_t i = 0; n->translation->session->has_placeholders && i < count; i++) {
        gy_value is_placeholder = n->slots[slots[i]].is_placeholder;
        if (gy_kind_of(is_placeholder) == GY_KIND_NONE) continue;
        gy_check(gy_not(is_placeholder), "Gyre lacks branches that differ in rank, and an If has "
                                         "given a scalar 0 where its other branch has axes");
    }
}

/* Each step has a scope, so that any message names it, even at run time. */
static void translate_step(const node *owner, const step *p) {
    const Onnx__NodeProto *proto = p->proto;
    node n = {owner->translation,
              owner->t,
              p,
              owner->caller,
              owner->place,
              owner->slots,
              p->inputs,
              p->outputs,
              (int64_t)proto->n_input,
              (int64_t)proto->n_output};
    if (p->function) n.place = (n.place + (uint64_t)p->outputs[0]) * UINT64_C(0x9E3779B97F4A7C15);
    const char *name = *text_of(proto->name) ? proto->name : proto->output[0];
    size_t length = strlen(name);
    char scope[96];
    (void)snprintf(scope, sizeof scope, "%.30s %s", text_of(proto->op_type),
                   name + (length > 60 ? length - 60 : 0));

    gy_scope_enter(n.t, scope);
    if (p->function || strcmp(p->op->name, "Identity") != 0)
        refuse_placeholders(&n, n.inputs, n.input_count);
    if (p->function)
        translate_call(&n);
    else if (p->op->flags & RAW)
        p->op->translate(&n);
    else
        translate_tensors(&n);
    gy_scope_leave(n.t);
}

static bool can_go_on(const node *n) {
    if (--n->translation->session->steps_left <= 0)
        gy_fail(n->t, "the model's loops and branches take too long to trace");
    return check_memory(n);
}

void translate_branch(const node *owner, const graph *g) {
    for (int64_t i = 0; i < g->initializer_count && can_go_on(owner); i++) {
        const stored *s = g->initializers[i];
        bool is_given = s->input && owner->slots[s->slot].kind != ABSENT;
        if (!is_given) owner->slots[s->slot] = stored_value(owner, s);
    }
    for (int64_t i = 0; can_go_on(owner) && i < g->step_count; i++)
        translate_step(owner, &g->steps[i]);
}

void translate_graph(const node *owner, const graph *g) {
    translate_branch(owner, g);
    if (!has_failed(owner)) refuse_placeholders(owner, g->outputs, g->output_count);
}
