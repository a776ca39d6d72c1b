/* Decides whether a step is in training mode. A step that was not told its mode is in training mode
   if it updates weights, but it asks for the mode first and updates later. So the answer is a
   guess, "not training", and the trace fails if the guess turns out to be wrong or doubtful. */
#include "trace/training.h"

#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/object.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "variables/variable.h"

#define WAYS_OUT                                                                                   \
    "in C, set the trace's option `training` or call gy_trace_set_training; in Python, use "       \
    "gy.function with training=True or training=False"

bool trace_is_known_to_train(const gy_trace *t) {
    return t && (t->training == GY_DEFAULT ? t->step.updates : t->training == GY_ON);
}

bool gy_trace_is_training(const gy_trace *t) {
    /* The cast is safe because no trace is ever defined as const. */
    if (t && t->training == GY_DEFAULT && !t->step.updates) ((gy_trace *)t)->step.guessed = true;
    return trace_is_known_to_train(t);
}

gy_switch gy_trace_set_training(gy_trace *t, gy_switch training) {
    if (!t) return GY_DEFAULT;
    gy_switch before = t->training;
    call c;
    if ((unsigned)training <= GY_OFF)
        t->training = training;
    else if (call_on(&c, "trace_set_training", t))
        call_switch(&c, training, "training");
    return before;
}

bool gy_trace_updates(const gy_trace *t) { return t && t->step.updates; }

bool gy_trace_needs_training(const gy_trace *t) { return gy_trace_updates(t) && t->step.guessed; }

static void note_update(gy_trace *t) {
    if (t->training == GY_OFF) return;
    t->step.updates = true;
    if (t->step.guessed)
        ir_fail(t->g, "the step updates weights, but ran dropout or batch norm outside training "
                      "mode, which it was not told to do; " WAYS_OUT);
}

void trace_note_update(gy_trace *t, const char *op) {
    call c;
    if (call_on(&c, op, t)) note_update(t);
}

/* The variable that a leaf refers to, or whose present value it is; or NULL. */
static const gy_var *variable_of(const gy_trace *t, const object *leaf) {
    if (leaf->kind != GY_KIND_TENSOR) return leaf->var;
    FOR_EACH (binding *, b, t->scope->bindings)
        if ((*b)->read == leaf->parts[TENSOR]) return (*b)->var;
    return NULL;
}

void training_note_gradient(gy_trace *t, object_vec wrt) {
    FOR_EACH (object *, leaf, wrt) {
        const gy_var *var = variable_of(t, *leaf);
        if (!var || !variable_is_trainable(var)) continue;
        map_put(&t->step.differentiated, &t->step.arena, (uintptr_t)var, t);
        if (t->step.guessed) t->step.doubted = var;
    }
}

void training_note_assignment(gy_trace *t, const gy_var *var) {
    if (!trace_failed(t) && map_get(&t->step.differentiated, (uintptr_t)var)) note_update(t);
}

void training_check(gy_trace *t) {
    if (t->step.doubted)
        ir_fail(t->g,
                "the gradient by \"%s\" goes with dropout or batch norm, but the step makes no "
                "update that would show it to be a training step; " WAYS_OUT,
                t->step.doubted->name);
}

void training_reset(gy_trace *t) {
    arena_free(&t->step.arena);
    t->step = (training_step){.arena = {&t->context->allocator, &t->g->error}};
}
