/* Everything here is in lasting memory: a process checks one program, and ends. */
#include "random/session.h"

#include "random/interpreter.h"

static gy_tensor random_source(const program *p, const value *v, gy_shape shape, uint64_t seed) {
    gy_tensor x = random_tensor(p->dtype, shape, seed);
    gy_tensor scaled = v->form.kind == REAL ? x : zero_tensor(GY_I64, shape);
    for (int64_t i = 0, count = gy_shape_count(shape); i < count; i++) {
        double u = element_at(x, i);
        set_element(scaled, i,
                    v->form.kind == REAL ? u * fmin(1, v->size)
                                         : fmin(fabs(u), 0.99) * (v->size + 1));
    }
    return scaled;
}

arguments *random_arguments(const program *p, uint64_t size_seed, uint64_t data_seed) {
    int64_t sizes[INPUT_SYMBOLS];
    for (int i = 0; i < INPUT_SYMBOLS; i++) {
        range r = p->symbols[i];
        sizes[i] = r.least + (int)(next_random(&size_seed) % (uint64_t)(r.most - r.least + 1));
    }
    arguments *a = lasting_memory(sizeof *a);
    for (int i = 0; i < p->source_count; i++) {
        const value *v = &p->values[p->sources[i].value];
        gy_shape shape = {v->form.rank};
        for (int k = 0; k < shape.rank; k++)
            shape.dims[k] = v->form.dims[k] < 0 ? sizes[~v->form.dims[k]] : v->form.dims[k];
        a->at[i] = random_source(p, v, shape, next_random(&data_seed));
    }
    return a;
}

static gy_value declare_input(const session *s, interpreter *in, const source *input, gy_tensor x) {
    if (s->setting.eager) return gy_constant(in->t, x);
    const value *v = &s->p->values[input->value];
    gy_shape bounds = x.shape;
    for (int i = 0; s->setting.open && i < x.shape.rank; i++) {
        dim d = v->form.dims[i];
        x.shape.dims[i] = input->is_loose || v->binds ? GY_ANY : size_now(in, d);
        bounds.dims[i] = range_of(s->p, d).most;
    }
    return gy_input(in->t, input->name, x.dtype, x.shape,
                    s->setting.reserved ? GY_OPTIONS(gy_input_options, .bounds = bounds) : NULL);
}

/* The caller frees the trace. */
static gy_value trace_session(session *s, const arguments *a, gy_trace **t) {
    const program *p = s->p;
    assert_int_equal(
        gy_trace_new(s->context, GY_OPTIONS(gy_trace_options, .eager = s->setting.eager), t),
        GY_OK);
    interpreter in = {p, *t, s->setting.eager};
    for (int i = 0; i < p->source_count; i++)
        if (p->sources[i].is_variable)
            in.variables[i] = gy_var_find(s->context, p->sources[i].name);
        else
            define(&in, p->sources[i].value, declare_input(s, &in, &p->sources[i], a->at[i]));
    gy_value outputs = trace_program(&in, p->has_gradient && !s->setting.without_gradient);
    s->path = in.path;
    return outputs;
}

static void compile(session *s, const arguments *a) {
    gy_trace *t;
    gy_value outputs = trace_session(s, a, &t);
    gy_program *compiled = NULL;
    s->compiled = gy_compile(t, outputs,
                             GY_OPTIONS(gy_compile_options, .skip_passes = s->setting.skip_passes,
                                        .native = s->setting.interpreted ? GY_OFF : GY_DEFAULT),
                             &compiled);
    gy_trace_free(t);
    if (s->compiled == GY_OK) s->compiled = gy_run_new(compiled, &s->run);
    if (s->run) s->running = compiled;
    if (s->run && s->setting.exported) s->exported = export_and_load(compiled);
    gy_program_free(compiled);
    s->reserving = true;
    s->reserved = s->run && s->setting.reserved && gy_run_reserve(s->run) == GY_OK;
    s->reserving = false;
}

/* Bounds can multiply up to far more than a call needs, and the allocator fills what it gives. */
static void *allocate_modestly(void *user, size_t size, size_t alignment) {
    const session *s = user;
    const gy_allocator *counting = &s->memory.allocator;
    return s->reserving && size > 1 << 26 ? NULL
                                          : counting->allocate(counting->user, size, alignment);
}

static void release(void *user, void *memory) {
    const gy_allocator *counting = &((const session *)user)->memory.allocator;
    counting->deallocate(counting->user, memory);
}

session *session_new(const program *p, setting how, const arguments *first) {
    session *s = lasting_memory(sizeof *s);
    *s = (session){p, how};
    counting_allocator_init(&s->memory);
    gy_allocator allocator = {allocate_modestly, release, s};
    assert_int_equal(
        gy_context_new(GY_OPTIONS(gy_context_options, .seed = p->seed,
                                  .threads = how.threads ? how.threads : 1, .allocator = &allocator,
                                  .device = how.device ? how.device : "cpu",
                                  .reference_kernels = !how.fast),
                       &s->context),
        GY_OK);
    for (int i = 0; i < p->source_count; i++) {
        gy_tensor x = first->at[i];
        gy_var *var;
        if (p->sources[i].is_variable)
            assert_int_equal(gy_var_create(s->context, p->sources[i].name, x.dtype, x.shape,
                                           GY_OPTIONS(gy_var_options, .data = x.data), &var),
                             GY_OK);
    }
    if (!how.eager) compile(s, first);
    return s;
}

static outcome call_eagerly(session *s, const arguments *a) {
    gy_trace *t;
    gy_value nest = trace_session(s, a, &t), flat = gy_flatten(t, nest);
    int64_t count = gy_trace_status(t) == GY_OK ? gy_length(flat) : 0;
    gy_field *fields = lasting_memory((size_t)count * sizeof *fields);
    outcome o = {.outputs = fields};
    gy_tensor x;
    for (int64_t i = 0; i < count; i++)
        if (gy_kind_of(gy_at(flat, i)) != GY_KIND_NONE && gy_fetch(gy_at(flat, i), &x) == GY_OK)
            fields[o.output_count++] = (gy_field){lasting_string(gy_path(nest, i)), copy_tensor(x)};
    o.status = gy_trace_commit(t);
    gy_trace_free(t);
    return o;
}

/* The outputs last until the next call. */
static outcome call_compiled(session *s, const arguments *a) {
    outcome o = {s->compiled};
    for (int i = 0; i < s->p->source_count && o.status == GY_OK; i++)
        if (!s->p->sources[i].is_variable)
            o.status = gy_run_bind(s->run, s->p->sources[i].name, a->at[i]);
    int64_t requests = s->memory.requests;
    if (o.status == GY_OK) o.status = gy_run_call(s->run);
    o.allocations = s->memory.requests - requests;
    if (o.status == GY_OK) o.outputs = gy_run_outputs(s->run, &o.output_count);
    return o;
}

static outcome call_exported(session *s, const arguments *a) {
    arguments inputs;
    for (int i = 0, count = 0; i < s->p->source_count; i++)
        if (!s->p->sources[i].is_variable) inputs.at[count++] = a->at[i];
    return exported_call(s->exported, s->context, inputs.at);
}

outcome session_call(session *s, const arguments *a) {
    outcome o = s->setting.eager ? call_eagerly(s, a)
                : s->exported    ? call_exported(s, a)
                                 : call_compiled(s, a);
    if (!s->exported)
        o.message = o.status == GY_OK ? "" : lasting_string(gy_context_message(s->context));
    o.variables = copy_variables(s->context, &o.variable_count);
    return o;
}

bool session_free(session *s) {
    gy_run_free(s->run);
    gy_context_free(s->context);
    return s->memory.live_blocks == 0;
}
