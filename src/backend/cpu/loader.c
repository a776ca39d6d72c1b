/* The CPU as a back end: loading a plan, and the memory of a run. */
#include <string.h>

#include "backend/cpu/vm.h"

/* No core for which there are vector kernels has a smaller first-level cache. */
enum { CACHE_BYTES = 32 << 10 };

static plan_target cpu_target(const gy_context *context) {
    return (plan_target){pool_threads(context->pool), CACHE_BYTES, context->isa != ISA_PORTABLE};
}

/* ---- Code */

static void cpu_unload(void *loaded) {
    cpu_code *code = loaded;
    machine_code_free(&code->emitted);
    memory_free(&code->context->allocator, code);
}

/* A profile times each instruction, so there the VM keeps the plan and only maps get routines. */
static bool emit(cpu_code *code, load_options options, error *e) {
    const gy_context *c = code->context;
    machine_code *emitted = &code->emitted;
    if (!options.emits)
        emitted->why_not = "the pass \"emit\" is off";
    else if (!emit_machine_code(emitted, code->plan,
                                (emit_options){c->isa, c->profile ? NULL : vm_perform}, e))
        return false;
    return !emitted->why_not || !options.needs_emitter ||
           error_set(e, GY_INVALID, "compile: native code was asked for, but %s", emitted->why_not);
}

static void *cpu_load(plan *p, load_options options, error *e) {
    gy_context *context = options.context;
    cpu_code *code = memory_new(&context->allocator, sizeof *code, e);
    if (!code) return NULL;
    *code = (cpu_code){context, p, .most_slots = nests_prepare(p, context->isa)};
    if (e->status == GY_OK && emit(code, options, e) &&
        (!context->profile || attach_profile(code, &p->arena)))
        return code;
    cpu_unload(code);
    return NULL;
}

/* ---- Runs */

static void cpu_close(void *state) {
    cpu_run *run = state;
    const gy_allocator *allocator = &run->context->allocator;
    for (int i = 0; i < run->code->plan->buffer_bounds.count; i++) {
        if (run->buffers) memory_free(allocator, run->buffers[i].data);
        if (run->retired) memory_free(allocator, run->retired[i]);
    }
    host_close(run);
    if (run->lists) list_pool_free(run->lists);
    void *owned[] = {run->regs,    run->buffers, run->retired,      run->tensors, run->arena,
                     run->scratch, run->frame,   run->gemm_scratch, run};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++) memory_free(allocator, owned[i]);
}

static bool allocate_all(cpu_run *run, error *e) {
    const plan *p = run->code->plan;
    const gy_allocator *allocator = &run->context->allocator;
    size_t threads = (size_t)pool_threads(run->context->pool), files = p->forks ? threads : 1;
    size_t buffers = (size_t)p->buffer_bounds.count;
    run->regs = memory_zeroed(allocator, files * (size_t)register_file_size(p) * sizeof(reg), e);
    run->buffers = memory_zeroed(allocator, buffers * sizeof(growable), e);
    run->retired = memory_zeroed(allocator, buffers * sizeof(void *), e);
    run->tensors = memory_zeroed(allocator, (size_t)p->most_tensors * sizeof(gy_tensor), e);
    run->arena = memory_new(allocator, (size_t)p->arena_bytes, e);
    run->scratch = memory_new(allocator, threads * (size_t)scratch_bytes(run->code), e);
    run->frame = memory_new(allocator, (size_t)run->code->emitted.frame_bytes, e);
    run->gemm_scratch =
        memory_new(allocator, p->multiplies ? threads * PRODUCT_SCRATCH_BYTES : 0, e);
    run->lists = list_pool_new(allocator, e);
    return e->status == GY_OK;
}

static void set_registers(cpu_run *run) {
    const plan *p = run->code->plan;
    memcpy(run->regs, p->registers.at, (size_t)p->registers.count * sizeof(reg));
    run->regs[REG_SELF].p = (char *)run->regs;
    FOR_EACH (relocation, r, p->relocations) run->regs[r->reg].p = run->arena + r->offset;
}

static void *cpu_open(const void *loaded, error *e) {
    const cpu_code *code = loaded;
    cpu_run *run = memory_new(&code->context->allocator, sizeof *run, e);
    if (!run) return NULL;
    *run = (cpu_run){code, code->context};
    if (allocate_all(run, e)) set_registers(run);
    if (e->status == GY_OK && host_open(run, e)) return run;
    cpu_close(run);
    return NULL;
}

static bool holds_output(const run_io *io, growable b) {
    for (int64_t i = 0; i < io->output_count; i++)
        if ((uintptr_t)io->outputs[i].tensor.data - (uintptr_t)b.data < (uintptr_t)b.capacity)
            return true;
    return false;
}

/* Outputs last until the next call, which may free nothing. So they stay until the run is freed. */
static bool reserve_buffer(cpu_run *run, const run_io *io, int i, error *e) {
    const gy_allocator *allocator = &run->context->allocator;
    growable *b = &run->buffers[i];
    int64_t bound = run->code->plan->buffer_bounds.at[i];
    if (b->capacity < bound && holds_output(io, *b)) {
        memory_free(allocator, run->retired[i]);
        run->retired[i] = b->data;
        *b = (growable){0};
    }
    return growable_reserve(b, allocator, bound, 0, e);
}

static bool cpu_reserve(void *state, const run_io *io, error *e) {
    cpu_run *run = state;
    const plan *p = run->code->plan;
    bool ok = list_pool_reserve(run->lists, p->list_bound, e);
    for (int i = 0; ok && i < p->buffer_bounds.count; i++) ok = reserve_buffer(run, io, i, e);
    return ok;
}

const backend cpu_backend = {cpu_target, cpu_load,    cpu_unload, cpu_open,
                             cpu_close,  cpu_reserve, host_place, vm_call};
