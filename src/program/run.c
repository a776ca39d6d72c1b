/* A run's life, and its calls. */
#include "program/run.h"

static bool run_open(gy_run *run) {
    const gy_program *program = run->program;
    const plan *p = &program->plan;
    const gy_allocator *allocator = &run->context->allocator;
    size_t inputs = (size_t)p->inputs.count, outputs = (size_t)p->outputs->count;
    error *e = &run->error;
    run->inputs = memory_zeroed(allocator, inputs * sizeof(gy_tensor), e);
    run->bindings = memory_zeroed(allocator, inputs * sizeof(bound_input), e);
    run->io = (run_io){.inputs = run->inputs,
                       .ports = {program->feeds, .cancel = &run->own_cancel},
                       .outbox = &run->outbox,
                       .setting_changes = &run->context->setting_changes,
                       .outputs = memory_zeroed(allocator, outputs * sizeof(gy_field), e)};
    if (e->status != GY_OK) return false;
    for (size_t i = 0; i < outputs; i++) run->io.outputs[i].path = p->outputs->paths[i];
    outbox_open(run);
    run->state = program->backend->open(program->code, e);
    return run->state && streams_open(run);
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
    gy_status status = run_open(run) ? GY_OK : run_report(run);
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
    if (run->state) program->backend->close(run->state);
    streams_close(run);
    gy_publisher_free(run->publisher);
    for (int i = 0; run->bindings && i < program->plan.inputs.count; i++)
        memory_free(allocator, run->bindings[i].copy.data);
    void *owned[] = {run->inputs, run->bindings, run->io.outputs, run->queue.data, run};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++) memory_free(allocator, owned[i]);
    gy_program_free(program);
}

gy_status gy_run_reserve(gy_run *run) {
    if (!run_is_idle(run)) return GY_INVALID;
    const plan *p = &run->program->plan;
    error *e = &run->error;
    error_clear(e);
    if (!plan_is_bounded(p, e))
        error_prepend(e, "reserve");
    else if (inputs_reserve(run) &&
             growable_reserve(&run->queue, &run->context->allocator, p->queue_bound, 0, e))
        run->program->backend->reserve(run->state, &run->io, e);
    memory_touch(run->queue.data, run->queue.capacity);
    return run_report(run);
}

/* The program's own settings are looked at only after some setting of the context has changed. */
static bool check_current(gy_run *run, error *e) {
    unsigned long changes = atomic_load(&run->context->setting_changes);
    if (changes != run->io.changes_seen && !assumptions_hold(&run->program->assumptions, e))
        return false;
    run->io.changes_seen = changes;
    return true;
}

bool run_is_current(gy_run *run) {
    error ignored;
    error_clear(&ignored);
    return check_current(run, &ignored);
}

static bool inputs_are_bound(gy_run *run) {
    const plan *p = &run->program->plan;
    for (int i = 0; i < p->inputs.count; i++)
        if (!run->bindings[i].is_bound)
            return error_set(&run->error, GY_INVALID, "input \"%s\" is not bound",
                             p->inputs.at[i]->name);
    return true;
}

static inline int64_t call_backend(gy_run *run, int64_t steps) {
    run_io *io = &run->io;
    error_clear(&run->error);
    io->output_count = 0;
    run->output_span = (address_range){0};
    if (!check_current(run, &run->error) || !inputs_are_bound(run)) return 0;
    io->ports.exchange = run->context->replica;
    run->is_running = true;
    if (run->publisher) take_newest_weights(run);
    streams_resume(run);
    int64_t committed = run->program->backend->call(run->state, io, steps, &run->error);
    streams_pause(run);
    run->is_running = false;
    if (run->error.status != GY_OK) {
        io->output_count = 0;
        outbox_drop(run);
        ports_end_step(&io->ports, false);
    }
    return committed;
}

int64_t run_call_steps(gy_run *run, int64_t steps) { return call_backend(run, steps); }

gy_status gy_run_call(gy_run *run) {
    if (!run_is_idle(run)) return GY_INVALID;
    call_backend(run, INT64_MAX);
    return run_report(run);
}

const error *run_error(const gy_run *run) { return &run->error; }
void run_lend_result(gy_run *run, step_result *result) { run->io.ports.result = result; }

void gy_run_cancel(gy_run *run) {
    if (run) atomic_store(run->io.ports.cancel, true);
}

void run_watch_cancel(gy_run *run, atomic_bool *flag) { run->io.ports.cancel = flag; }

const char *gy_run_message(const gy_run *run) {
    return run ? run->error.message : "the run is NULL";
}
