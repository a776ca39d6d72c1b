/* Makes and frees traces, reports their errors, and moves tensors between them and the host. */
#include <string.h>

#include "gyre/binding.h"
#include "ir/eager.h"
#include "trace/call.h"
#include "trace/custom_gradient.h"
#include "trace/effects.h"
#include "trace/handle.h"
#include "trace/keeper.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/sizes.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/training.h"

static bool trace_init(gy_trace *t, const gy_trace_options *options, error *e) {
    t->training = options->training ? GY_ON : GY_DEFAULT;
    t->changes_before = atomic_load(&t->context->setting_changes);
    t->none = (object){.references = 1, .kind = GY_KIND_NONE, .leaf_count = 1};
    t->poison = (object){.references = 1, .kind = GY_KIND_POISON, .leaf_count = 1};
    t->g = ir_graph_new(&t->context->allocator, options->eager, e);
    if (!t->g) return false;
    t->g->keep_denormals = t->context->keep_denormals;
    if (options->eager && !t->context->reference_kernels) t->g->context = t->context;
    t->g->check_numerics = options->check_numerics;
    training_reset(t);
    scope_begin(t, &t->top);
    t->keeper = keeper_new(t->context, &t->g->error);
    if (!t->keeper) *e = t->g->error;
    return t->keeper && handles_attach(t, e);
}

gy_status gy_trace_new(gy_context *context, const gy_trace_options *options, gy_trace **out) {
    if (out) *out = NULL;
    if (!context || !context->usable) return GY_INVALID;
    if (!out)
        return context_fail(context, GY_INVALID, "trace_new: there is no place for the trace");
    error e = {0};
    gy_trace_options o;
    gy_trace *t = options_read(&o, sizeof o, options, &e)
                      ? memory_zeroed(&context->allocator, sizeof *t, &e)
                      : NULL;
    if (!t) return context_report(context, &e);
    t->context = context_retain(context);
    t->slot = MAX_TRACES;
    if (trace_init(t, &o, &e))
        *out = t;
    else
        gy_trace_free(t);
    return context_report(context, &e);
}

void gy_trace_free(gy_trace *t) {
    if (!t) return;
    if (t->g) {
        step_abandon(t);
        scope_end(t);
        rules_free(t);
        training_reset(t);
    }
    ir_graph_free(t->g);
    handles_detach(t);
    keeper_release(t->keeper);
    gy_context *context = t->context;
    memory_free(&context->allocator, t);
    gy_context_free(context);
}

gy_status gy_trace_status(const gy_trace *t) {
    return t ? context_report(t->context, &t->g->error) : GY_INVALID;
}

const char *gy_trace_message(const gy_trace *t) {
    return t ? t->g->error.message : "the trace is NULL";
}
gy_context *gy_trace_context(const gy_trace *t) { return t ? t->context : NULL; }

bool gy_trace_set_check_numerics(gy_trace *t, bool on) {
    bool before = t && t->g->check_numerics;
    if (t) t->g->check_numerics = on;
    return before;
}

void gy_trace_locate(gy_trace *t, const char *place) {
    if (!trace_failed(t)) t->place = place ? keeper_string(t->keeper, place, strlen(place)) : NULL;
}

gy_value trace_raise(gy_trace *t, const error *e) {
    call c;
    if (call_on(&c, NULL, t))
        ir_fail_with(c.g, e->status ? e->status : GY_INVALID, "%s", e->message);
    return handle_new(t, NULL);
}

gy_value gy_fail_with(gy_trace *t, gy_status status, const char *message) {
    error e = {0};
    error_set_given(&e, status, message);
    return trace_raise(t, &e);
}

gy_value gy_fail(gy_trace *t, const char *message) { return gy_fail_with(t, GY_INVALID, message); }

bool gy_trace_is_eager(const gy_trace *t) { return t && t->g->eager; }
void **trace_attachment(gy_trace *t) { return &t->attachment; }
void **trace_layer_search(gy_trace *t) { return &t->layer_search; }

bool trace_is_same(gy_value a, gy_value b) {
    return handle_peek(a) && handle_peek(a) == handle_peek(b);
}

void trace_watch_cancel(gy_trace *t, const atomic_bool *flag) {
    if (t) t->cancel = flag;
}

void trace_keep(gy_trace *t, void *user, gy_release_fn release) {
    if (t) keeper_hold(t->keeper, user, release);
    if (!t && release) release(user);
}

void trace_keep_for_runs(gy_trace *t, void *user, gy_release_fn release) {
    trace_keep(gy_trace_is_eager(t) ? NULL : t, user, release);
}

void *trace_scratch(gy_trace *t, int64_t count, size_t size) {
    return trace_failed(t) ? NULL : arena_new(&t->scope->lasting, (size_t)count, size);
}

gy_value gy_constant(gy_trace *t, gy_tensor tensor) {
    call c;
    if (!call_on(&c, "constant", t)) return c.failure;
    ir_type type = as_host_type(t, &tensor);
    return call_result(&c, mark_constant(t, ir_constant(c.g, &type, tensor.data)));
}

gy_status gy_fetch(gy_value x, gy_tensor *out) {
    call c;
    if (out) *out = (gy_tensor){0};
    if (!call_objects(&c, "fetch", &x, 1)) return gy_trace_status(c.t);
    const object *o = c.objects[0];
    if (!out)
        return context_fail(c.t->context, GY_INVALID, "fetch: there is no place for the tensor");
    if (!c.g->eager)
        return context_fail(c.t->context, GY_INVALID, "fetch: only an eager trace has data");
    if (o->kind != GY_KIND_TENSOR)
        return context_fail(c.t->context, GY_INVALID, "fetch: it needs a tensor, not %s",
                            object_name(o).text);
    gy_tensor dense = eager_tensor(c.g, o->parts[TENSOR]);
    if (!ir_failed(c.g)) *out = dense;
    return gy_trace_status(c.t);
}
