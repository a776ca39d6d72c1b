/* Runs: their memory, their inputs and their results. */
#include <string.h>

#include "backend/cpu/vm.h"

static void *allocate(gy_run *run, int64_t count, size_t size) {
    return memory_zeroed(&run->context->allocator, (size_t)size_mul(count, (int64_t)size),
                         &run->error);
}

static bool run_init(gy_run *run) {
    const plan *p = &run->program->plan;
    const gy_allocator *allocator = &run->context->allocator;
    int64_t threads = pool_threads(run->context->pool);
    run->regs = allocate(run, (p->forks ? threads : 1) * register_file_size(p), sizeof(reg));
    run->buffers = allocate(run, p->buffer_bounds.count, sizeof(growable));
    run->retired = allocate(run, p->buffer_bounds.count, sizeof(void *));
    run->inputs = allocate(run, p->inputs.count, sizeof(struct input));
    run->tensors = allocate(run, p->most_tensors, sizeof(gy_tensor));
    run->outputs = allocate(run, p->outputs->count, sizeof(gy_field));
    run->arena = memory_new(allocator, (size_t)p->arena_bytes, &run->error);
    run->scratch =
        memory_new(allocator, (size_t)(threads * scratch_bytes(run->program)), &run->error);
    run->frame = memory_new(allocator, (size_t)run->program->code.frame_bytes, &run->error);
    run->gemm_scratch = memory_new(
        allocator, p->multiplies ? (size_t)threads * PRODUCT_SCRATCH_BYTES : 0, &run->error);
    run->lists = list_pool_new(allocator, &run->error);
    if (run->error.status != GY_OK) return false;

    memcpy(run->regs, p->registers.at, (size_t)p->registers.count * sizeof(reg));
    run->regs[REG_SELF].p = (char *)run->regs;
    FOR_EACH (relocation, r, p->relocations) run->regs[r->reg].p = run->arena + r->offset;
    for (int i = 0; i < p->outputs->count; i++) run->outputs[i].path = p->outputs->paths[i];
    return streams_open(run);
}

gy_status gy_run_new(gy_program *program, gy_run **out) {
    if (out) *out = NULL;
    if (!program) return GY_INVALID;
    gy_context *context = program->context;
    if (!out) return context_fail(context, GY_INVALID, "run_new: there is no place for the run");
    error e = {0};
    gy_run *run = memory_zeroed(&context->allocator, sizeof *run, &e);
    if (!run) return context_report(context, &e);
    atomic_fetch_add(&program->references, 1);
    run->program = program;
    run->context = context;
    atomic_init(&run->own_cancel, false);
    run->cancel = &run->own_cancel;
    gy_status status = run_init(run) ? GY_OK : context_report(context, &run->error);
    if (status == GY_OK)
        *out = run;
    else
        gy_run_free(run);
    return status;
}

void gy_run_free(gy_run *run) {
    if (!run) return;
    gy_program *program = run->program;
    const gy_allocator *allocator = &run->context->allocator;
    for (int i = 0; run->buffers && i < program->plan.buffer_bounds.count; i++)
        memory_free(allocator, run->buffers[i].data);
    for (int i = 0; run->retired && i < program->plan.buffer_bounds.count; i++)
        memory_free(allocator, run->retired[i]);
    streams_close(run);
    for (int i = 0; run->inputs && i < program->plan.inputs.count; i++)
        memory_free(allocator, run->inputs[i].copy.data);
    if (run->lists) list_pool_free(run->lists);
    void *owned[] = {run->regs,         run->buffers,    run->inputs,  run->tensors,
                     run->outputs,      run->arena,      run->scratch, run->frame,
                     run->gemm_scratch, run->queue.data, run->retired, run};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++) memory_free(allocator, owned[i]);
    gy_program_free(program);
}

static gy_status report(gy_run *run) {
    return run->error.status ? context_report(run->context, &run->error) : GY_OK;
}

/* The run's own error belongs to the call in progress, so only the context hears of this. */
static bool is_idle(gy_run *run) {
    if (run && run->is_running)
        context_fail(run->context, GY_INVALID, "a run cannot be used from inside its own call");
    return run && !run->is_running;
}

static bool reserve(gy_run *run, growable *b, int64_t bytes) {
    return (b->data && b->capacity >= bytes) ||
           buffer_grow(b, &run->context->allocator, bytes, 0, &run->error);
}

static int64_t most_bytes(const call_work *input) {
    const struct host_tensor *spec = ((const host_source *)input->node->attrs.payload)->tensors;
    int64_t bytes = gy_dtype_size(input->in->dtype);
    for (int i = 0; i < spec->shape.rank; i++)
        bytes = size_mul(bytes, spec->shape.dims[i] == GY_ANY ? source_bound(spec, i)
                                                              : spec->shape.dims[i]);
    return bytes;
}

/* A result that is fed back lies in the run's own memory, so it is no larger than that. */
static bool reserve_copies(gy_run *run) {
    const plan *p = &run->program->plan;
    int64_t largest = size_max(p->arena_bytes, sizeof(reg));
    FOR_EACH (int64_t, bound, p->buffer_bounds) largest = size_max(largest, *bound);
    for (int i = 0; i < p->inputs.count; i++) {
        struct input *in = &run->inputs[i];
        int64_t bytes = size_min(most_bytes(p->inputs.at[i]), largest);
        bool in_use = in->bound && in->tensor.data == in->copy.data;
        if (in->copy.data && in->copy.capacity >= bytes) continue;
        if (!buffer_grow(&in->copy, &run->context->allocator, bytes, in->copy.capacity,
                         &run->error))
            return false;
        if (in_use) in->tensor.data = in->copy.data;
    }
    return true;
}

static bool holds_result(const gy_run *run, growable b) {
    for (int64_t i = 0; i < run->output_count; i++)
        if ((uintptr_t)run->outputs[i].tensor.data - (uintptr_t)b.data < (uintptr_t)b.capacity)
            return true;
    return false;
}

/* Results last until the next call, which may free nothing. So they stay until the run is freed. */
static bool reserve_buffer(gy_run *run, int i) {
    growable *b = &run->buffers[i];
    int64_t bound = run->program->plan.buffer_bounds.at[i];
    if (b->capacity < bound && holds_result(run, *b)) {
        memory_free(&run->context->allocator, run->retired[i]);
        run->retired[i] = b->data;
        *b = (growable){0};
    }
    return reserve(run, b, bound);
}

gy_status gy_run_reserve(gy_run *run) {
    if (!is_idle(run)) return GY_INVALID;
    const plan *p = &run->program->plan;
    error_clear(&run->error);
    if (!plan_is_bounded(p, &run->error)) {
        error_prepend(&run->error, "reserve");
        return report(run);
    }
    bool ok = reserve_copies(run) && reserve(run, &run->queue, p->queue_bound) &&
              list_pool_reserve(run->lists, p->list_bound, &run->error);
    for (int i = 0; ok && i < p->buffer_bounds.count; i++) ok = reserve_buffer(run, i);
    return report(run);
}

static bool fits(gy_run *run, const call_work *input, const gy_tensor *x) {
    const host_source *source = input->node->attrs.payload;
    const struct host_tensor *spec = source->tensors;
    bool same = x->dtype == input->in->dtype && x->shape.rank == spec->shape.rank, bounded = true;
    for (int i = 0; same && i < x->shape.rank; i++) {
        bool open = spec->shape.dims[i] == GY_ANY;
        same = open ? x->shape.dims[i] >= 0 : x->shape.dims[i] == spec->shape.dims[i];
        bounded = bounded && (!open || x->shape.dims[i] <= source_bound(spec, i));
    }
    if (!same)
        return error_set(&run->error, GY_INVALID, "bind: input \"%s\" is %s%s, but got %s%s",
                         source->name, gy_dtype_name(input->in->dtype),
                         shape_name(spec->shape).text, gy_dtype_name(x->dtype),
                         shape_name(x->shape).text);
    if (!bounded)
        return error_set(&run->error, GY_OUT_OF_RANGE,
                         "bind: input \"%s\" has the bounds %s, but got %s", source->name,
                         shape_name(spec->bounds).text, shape_name(x->shape).text);
    int64_t size = gy_dtype_size(x->dtype), bytes = size_mul(tensor_count(x), size);
    if (bytes == INT64_MAX || (bytes && (!x->data || (uintptr_t)x->data & (uintptr_t)(size - 1))))
        return error_set(&run->error, GY_INVALID,
                         "bind: the data of input \"%s\" is NULL, misaligned or impossibly large",
                         source->name);
    return true;
}

static bool is_own_result(const gy_run *run, const void *data) {
    for (int64_t i = 0; i < run->output_count; i++) {
        const gy_tensor *result = &run->outputs[i].tensor;
        if ((uintptr_t)data - (uintptr_t)result->data < (uintptr_t)tensor_bytes(result))
            return true;
    }
    return false;
}

/* The next call would overwrite a result of the last one while reading it. */
static bool take(gy_run *run, struct input *in, const gy_tensor *x) {
    in->tensor = *x;
    if (!is_own_result(run, x->data)) return true;
    if (!reserve(run, &in->copy, tensor_bytes(x))) return false;
    in->tensor.data = memcpy(in->copy.data, x->data, (size_t)tensor_bytes(x));
    return true;
}

/* Names are a few letters long, and a stream looks them up for each sample. */
static bool same_name(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

gy_status gy_run_bind(gy_run *run, const char *name, gy_tensor tensor) {
    if (!is_idle(run)) return GY_INVALID;
    const plan *p = &run->program->plan;
    error_clear(&run->error);
    for (int i = 0; name && i < p->inputs.count; i++) {
        const host_source *source = p->inputs.at[i]->node->attrs.payload;
        if (!same_name(source->name, name)) continue;
        run->inputs[i].bound =
            fits(run, p->inputs.at[i], &tensor) && take(run, &run->inputs[i], &tensor);
        return report(run);
    }
    error_set(&run->error, GY_INVALID, "bind: there is no input \"%s\"", name ? name : "");
    return report(run);
}

/* The program's own settings are looked at only after some setting of the context has changed. */
static bool check_current(gy_run *run, error *e) {
    unsigned long changes = atomic_load(&run->context->setting_changes);
    if (changes != run->changes_seen && !assumptions_hold(&run->program->assumptions, e))
        return false;
    run->changes_seen = changes;
    return true;
}

bool run_is_current(gy_run *run) {
    error ignored;
    error_clear(&ignored);
    return check_current(run, &ignored);
}

gy_status gy_run_call(gy_run *run) {
    if (!is_idle(run)) return GY_INVALID;
    error_clear(&run->error);
    run->output_count = 0;
    run->is_running = true;
    if (check_current(run, &run->error) && vm_run(run))
        run->output_count = run->program->plan.outputs->count;
    run->is_running = false;
    return report(run);
}

const gy_field *gy_run_outputs(const gy_run *run, int64_t *count) {
    if (count) *count = run ? run->output_count : 0;
    return run ? run->outputs : NULL;
}

gy_status gy_run_output(gy_run *run, const char *path, gy_tensor *out) {
    bool may_look = is_idle(run);
    for (int64_t i = 0; may_look && out && i < run->output_count; i++) {
        if (!same_name(run->outputs[i].path, path ? path : "")) continue;
        *out = run->outputs[i].tensor;
        return GY_OK;
    }
    if (out) *out = (gy_tensor){0};
    if (!may_look) return GY_INVALID;
    error_clear(&run->error);
    error_set(&run->error, GY_INVALID, "output: the latest call gave no result \"%s\"",
              path ? path : "");
    return report(run);
}

void gy_run_cancel(gy_run *run) {
    if (run) atomic_store(run->cancel, true);
}

void run_watch_cancel(gy_run *run, atomic_bool *flag) { run->cancel = flag; }

const char *gy_run_message(const gy_run *run) {
    return run ? run->error.message : "the run is NULL";
}
