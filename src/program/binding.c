/* A run's inputs and outputs. */
#include <string.h>

#include "program/run.h"

/* Names are a few letters long, and a stream looks them up for each sample. */
static bool same_name(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

/* ---- Inputs */

static bool fits(gy_run *run, const host_source *input, const gy_tensor *x) {
    const host_tensor *spec = input->tensors;
    bool same = x->dtype == spec->dtype && x->shape.rank == spec->shape.rank, bounded = true;
    int64_t size = gy_dtype_size(spec->dtype), bytes = size;
    for (int i = 0; same && i < x->shape.rank; i++) {
        int64_t n = x->shape.dims[i];
        bool open = spec->shape.dims[i] == GY_ANY;
        same = open ? n >= 0 : n == spec->shape.dims[i];
        bounded = bounded && (!open || n <= source_bound(spec, i));
        bytes = size_mul(bytes, n);
    }
    if (!same)
        return error_set(&run->error, GY_INVALID, "bind: input \"%s\" is %s%s, but got %s%s",
                         input->name, gy_dtype_name(spec->dtype), shape_name(spec->shape).text,
                         gy_dtype_name(x->dtype), shape_name(x->shape).text);
    if (!bounded)
        return error_set(&run->error, GY_OUT_OF_RANGE,
                         "bind: input \"%s\" has the bounds %s, but got %s", input->name,
                         shape_name(spec->bounds).text, shape_name(x->shape).text);
    if (bytes == INT64_MAX || (bytes && (!x->data || (uintptr_t)x->data & (uintptr_t)(size - 1))))
        return error_set(&run->error, GY_INVALID,
                         "bind: the data of input \"%s\" is NULL, misaligned or impossibly large",
                         input->name);
    return true;
}

static address_range span_of_outputs(const run_io *io) {
    address_range span = {UINTPTR_MAX, 0};
    for (int64_t i = 0; i < io->output_count; i++) {
        const gy_tensor *output = &io->outputs[i].tensor;
        uintptr_t begin = (uintptr_t)output->data, end = begin + bytes_in_memory(output);
        if (begin < span.begin) span.begin = begin;
        if (end > span.end) span.end = end;
    }
    return span;
}

static bool is_own_output(gy_run *run, const void *data) {
    address_range *span = &run->output_span;
    if (!span->end) *span = span_of_outputs(&run->io);
    if ((uintptr_t)data < span->begin || (uintptr_t)data >= span->end) return false;
    for (int64_t i = 0; i < run->io.output_count; i++) {
        const gy_tensor *output = &run->io.outputs[i].tensor;
        if ((uintptr_t)data - (uintptr_t)output->data < bytes_in_memory(output)) return true;
    }
    return false;
}

/* The next call would overwrite an output of the last one while reading it. */
static bool take(gy_run *run, int input, const gy_tensor *x) {
    growable *copy = &run->bindings[input].copy;
    run->inputs[input] = *x;
    if (!is_own_output(run, x->data)) return true;
    if (!growable_reserve(copy, &run->context->allocator, tensor_bytes(x), 0, &run->error))
        return false;
    run->inputs[input].data = memcpy(copy->data, x->data, (size_t)tensor_bytes(x));
    return true;
}

gy_status gy_run_bind(gy_run *run, const char *name, gy_tensor tensor) {
    if (!run_is_idle(run)) return GY_INVALID;
    const plan *p = &run->program->plan;
    error_clear(&run->error);
    for (int tried = 0, i = run->next_input; name && tried < p->inputs.count; tried++, i++) {
        if (i == p->inputs.count) i = 0;
        if (!same_name(p->inputs.at[i]->name, name)) continue;
        run->next_input = i + 1;
        run->bindings[i].is_bound = fits(run, p->inputs.at[i], &tensor) && take(run, i, &tensor);
        return run_report(run);
    }
    error_set(&run->error, GY_INVALID, "bind: there is no input \"%s\"", name ? name : "");
    return run_report(run);
}

static int64_t most_bytes(const host_tensor *spec) {
    int64_t bytes = gy_dtype_size(spec->dtype);
    for (int i = 0; i < spec->shape.rank; i++)
        bytes = size_mul(bytes, spec->shape.dims[i] == GY_ANY ? source_bound(spec, i)
                                                              : spec->shape.dims[i]);
    return bytes;
}

/* Makes room for any output that may be fed back. */
bool inputs_reserve(gy_run *run) {
    const plan *p = &run->program->plan;
    for (int i = 0; i < p->inputs.count; i++) {
        growable *copy = &run->bindings[i].copy;
        int64_t bytes = size_min(most_bytes(p->inputs.at[i]->tensors), p->output_bound);
        bool is_in_use = run->bindings[i].is_bound && run->inputs[i].data == copy->data;
        if (!growable_reserve(copy, &run->context->allocator, bytes, copy->capacity, &run->error))
            return false;
        if (is_in_use) run->inputs[i].data = copy->data;
        memory_touch(copy->data, copy->capacity);
    }
    return true;
}

/* ---- Outputs */

const gy_field *gy_run_outputs(const gy_run *run, int64_t *count) {
    if (count) *count = run && !run->is_running ? run->io.output_count : 0;
    return run ? run->io.outputs : NULL;
}

double gy_run_number(const gy_run *run, const char *path) {
    int64_t count;
    const gy_field *outputs = gy_run_outputs(run, &count);
    return gy_field_number(outputs, count, path);
}

gy_status gy_run_output(gy_run *run, const char *path, gy_tensor *out) {
    bool may_look = run_is_idle(run);
    for (int64_t i = 0; may_look && out && i < run->io.output_count; i++) {
        if (!same_name(run->io.outputs[i].path, path ? path : "")) continue;
        *out = run->io.outputs[i].tensor;
        return GY_OK;
    }
    if (out) *out = (gy_tensor){0};
    if (!may_look) return GY_INVALID;
    error_clear(&run->error);
    error_set(&run->error, GY_INVALID, "output: the latest call gave no result \"%s\"",
              path ? path : "");
    return run_report(run);
}
