/* A runner frees its trace and program as soon as it can, as a user may. */
#include "support/runner.h"

#include <stdio.h>

enum { MOST_VALUES = 64, HEADROOM = 2 };

void fail_trial(const trial *c, int mode, const char *what, const char *detail) {
    const char *names[] = {"eager", "fixed plain", "fixed",     "open plain",
                           "open",  "reserved",    "fast eager"};
    fail_at(c->file, c->line, "%s [%s] %s: %s", c->label ? c->label : "trial",
            names[__builtin_ctz((unsigned)mode)], what, detail);
}

static gy_trace *new_trace(const runner *r) {
    gy_trace *t;
    assert_int_equal(gy_trace_new(r->context,
                                  GY_OPTIONS(gy_trace_options, .eager = r->mode & ANY_EAGER,
                                             .training = r->trial.training,
                                             .check_numerics = r->trial.check_numerics),
                                  &t),
                     GY_OK);
    return t;
}

static const char *input_name(int64_t position, char name[static 16]) {
    (void)snprintf(name, 16, "x%d", (int)position);
    return name;
}

static gy_value declare_input(const runner *r, gy_trace *t, int64_t position, gy_tensor x) {
    if (r->mode & ANY_EAGER) return gy_constant(t, x);
    gy_shape bounds = x.shape;
    for (int64_t axis = 0; axis < x.shape.rank && r->mode & ANY_OPEN; axis++) {
        if (r->trial.broadcasts && x.shape.dims[axis] == 1) continue;
        x.shape.dims[axis] = GY_ANY;
        bounds.dims[axis] += HEADROOM;
    }
    char name[16];
    return gy_input(t, input_name(position, name), x.dtype, x.shape,
                    r->mode == RESERVED ? GY_OPTIONS(gy_input_options, .bounds = bounds) : NULL);
}

static gy_value densified(gy_trace *t, gy_value nest) {
    gy_value flat = gy_flatten(t, nest), leaves[MOST_VALUES];
    int64_t count = gy_length(flat);
    assert_true(count <= MOST_VALUES);
    bool sparse = false;
    for (int64_t i = 0; i < count; i++) {
        leaves[i] = gy_at(flat, i);
        if (gy_kind_of(leaves[i]) != GY_KIND_SLICES) continue;
        leaves[i] = gy_to_dense(leaves[i]);
        sparse = true;
    }
    return sparse ? gy_unflatten(nest, gy_tuple(t, leaves, count)) : nest;
}

static gy_value trace_trial(const runner *r, gy_trace *t, tensors inputs) {
    gy_value values[MOST_VALUES] = {0};
    assert_true(inputs.count <= MOST_VALUES);
    for (int64_t i = 0; i < inputs.count; i++) values[i] = declare_input(r, t, i, inputs.at[i]);
    return densified(t, r->trial.fn(t, gy_tuple(t, values, inputs.count), r->trial.user));
}

runner *runner_new(trial c, int mode) {
    runner *r = lasting_memory(sizeof *r);
    *r = (runner){.trial = c, .mode = mode};
    counting_allocator_init(&r->memory);
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .seed = c.seed,
                                               .threads = c.threads ? c.threads : 1,
                                               .allocator = &r->memory.allocator,
                                               .reference_kernels = mode == EAGER),
                                    &r->context),
                     GY_OK);
    if (mode & ANY_EAGER) return r;

    gy_trace *t = new_trace(r);
    gy_program *program = NULL;
    const char *skip = mode & (FIXED_PLAIN | OPEN_PLAIN) ? "all" : NULL;
    r->compiled = gy_compile(t, trace_trial(r, t, c.inputs),
                             GY_OPTIONS(gy_compile_options, .skip_passes = skip), &program);
    gy_trace_free(t);
    if (r->compiled == GY_OK) r->compiled = gy_run_new(program, &r->run);
    gy_program_free(program);
    if (!r->run || mode != RESERVED) return r;

    gy_status status = gy_run_reserve(r->run);
    r->reserved = status == GY_OK;
    if (!r->reserved && status != GY_INVALID)
        fail_trial(&c, mode, "reserve", gy_run_message(r->run));
    return r;
}

static gy_field copy_field(const char *path, gy_tensor x) {
    return (gy_field){lasting_string(path), copy_tensor(x)};
}

static outcome call_eagerly(const runner *r, tensors inputs) {
    gy_trace *t = new_trace(r);
    gy_value result = trace_trial(r, t, inputs), flat = gy_flatten(t, result);
    int64_t count = gy_trace_status(t) == GY_OK ? gy_length(flat) : 0;
    gy_field *outputs = lasting_memory((size_t)count * sizeof *outputs);
    outcome o = {.outputs = outputs};
    for (int64_t i = 0; i < count && o.status == GY_OK; i++) {
        gy_tensor x;
        if (gy_kind_of(gy_at(flat, i)) == GY_KIND_NONE) continue;
        o.status = gy_fetch(gy_at(flat, i), &x);
        if (o.status == GY_OK) outputs[o.output_count++] = copy_field(gy_path(result, i), x);
    }
    if (o.status == GY_OK) o.status = gy_trace_commit(t);
    gy_trace_free(t);
    return o;
}

static outcome call_compiled(runner *r, tensors inputs) {
    outcome o = {r->compiled};
    char name[16];
    for (int64_t i = 0; i < inputs.count && o.status == GY_OK; i++)
        o.status = gy_run_bind(r->run, input_name(i, name), inputs.at[i]);
    if (o.status != GY_OK) return o;

    int64_t requests = r->memory.requests;
    o.status = gy_run_call(r->run);
    o.allocations = r->memory.requests - requests;
    if (o.status != GY_OK) return o;

    const gy_field *fields = gy_run_outputs(r->run, &o.output_count);
    gy_field *outputs = lasting_memory((size_t)o.output_count * sizeof *outputs);
    for (int64_t i = 0; i < o.output_count; i++)
        outputs[i] = copy_field(fields[i].path, fields[i].tensor);
    o.outputs = outputs;
    return o;
}

const gy_field *copy_variables(gy_context *context, int64_t *count) {
    for (*count = 0; gy_var_at(context, *count);) ++*count;
    gy_field *variables = lasting_memory((size_t)*count * sizeof *variables);
    for (int64_t i = 0; i < *count; i++) {
        const gy_var *var = gy_var_at(context, i);
        variables[i] = copy_field(gy_var_name(var), gy_var_get(var));
    }
    return variables;
}

outcome runner_call(runner *r, tensors inputs) {
    outcome o = r->mode & ANY_EAGER ? call_eagerly(r, inputs) : call_compiled(r, inputs);
    o.message = o.status == GY_OK ? "" : lasting_string(gy_context_message(r->context));
    o.variables = copy_variables(r->context, &o.variable_count);
    return o;
}

void runner_free(runner *r) {
    gy_context_free(r->context);
    gy_run_free(r->run);
    if (r->memory.live_blocks) fail_trial(&r->trial, r->mode, "memory", "some was never freed");
}
