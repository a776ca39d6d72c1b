/* The CPU as a back end: loading a plan, and the memory of a run. */
#include <stdio.h>
#include <string.h>

#include "backend/cpu/vm.h"
#include "backend/profiling.h"

_Static_assert((int)NEST_LONGEST_COLUMN <= FOLD_SHORT_COLUMN, "a nest folds as the kernels do");

static plan_target cpu_target(const gy_context *context) {
    int vector_bytes = (int)sizeof(float) * kernels_for(context->isa, GY_F32)->lanes;
    return (plan_target){{pool_threads(context->pool)},
                         FOLD_ROW_VECTORS * vector_bytes,
                         PACK_COLUMNS,
                         context->isa != ISA_PORTABLE};
}

/* ---- Code */

static void cpu_unload(void *loaded) {
    cpu_code *code = loaded;
    machine_code_free(&code->emitted);
    memory_free(&code->context->allocator, code);
}

static void choose_kernels(cpu_code *code, plan *p) {
    cpu_isa isa = code->context->isa;
    arena scratch = {p->arena.allocator, p->arena.error};
    int *seen = ARENA_NEW(&scratch, int, p->has_rows ? p->slots.count : 0);
    code->steps = ARENA_NEW(&p->arena, step_code, p->steps.count);
    for (int i = 0; i < p->steps.count && scratch.error->status == GY_OK; i++) {
        const step *s = p->steps.at[i];
        step_code *own = &code->steps[i];
        if (s->kind == STEP_APPLY) own->kernel = kernel_for(isa, s->scalar.op);
        if (s->kind == STEP_PRODUCT || s->kind == STEP_PACK)
            own->kernels = kernels_for(isa, s->product->dtype);
        if (s->kind == STEP_ROWS) own->inputs = find_inputs(p, s, seen, &p->arena);
        if (s->kind == STEP_NEST && (own->tiles = tile_code_new(s->nest, isa, &p->arena)))
            code->most_tiles = (int)size_max(code->most_tiles, own->tiles->tile_count);
    }
    arena_free(&scratch);
}

static bool emit(cpu_code *code, plan *p, load_options options, error *e) {
    const gy_context *c = code->context;
    machine_code *emitted = &code->emitted;
    if (!options.emits)
        emitted->why_not = "the pass \"emit\" is off";
    else if (!emit_machine_code(emitted, p, (emit_options){c->isa, vm_perform, c->profile != NULL}))
        return false;
    for (int i = 0; emitted->of_step && i < p->steps.count; i++)
        code->steps[i].run = emitted->of_step[i];
    return !emitted->why_not || !options.needs_emitter ||
           error_set(e, GY_INVALID, "compile: native code was asked for, but %s", emitted->why_not);
}

static bool attach_profile(cpu_code *code, error *e) {
    profile *p = code->context->profile;
    if (code->emitted.why_not) {
        char remark[256];
        (void)snprintf(remark, sizeof remark, "no machine code: %s", code->emitted.why_not);
        profile_remark(p, remark, e);
    }
    FOR_EACH (step *, s, code->plan->steps)
        if (is_tensor_work(*s)) code->steps[(*s)->number].line = profile_line_of(p, *s, e);
    return profile_loops(p, code->plan, e);
}

static void *cpu_load(plan *p, load_options options, error *e) {
    gy_context *context = options.context;
    cpu_code *code = memory_new(&context->allocator, sizeof *code, e);
    if (!code) return NULL;
    *code = (cpu_code){context, p};
    choose_kernels(code, p);
    if (e->status == GY_OK && emit(code, p, options, e) &&
        (!context->profile || attach_profile(code, e)))
        return code;
    cpu_unload(code);
    return NULL;
}

/* ---- Runs */

static void *allocate_alone(void *user, size_t size, size_t alignment) {
    cpu_run *run = user;
    const gy_allocator *allocator = &run->context->allocator;
    lock_take(&run->allocating);
    void *memory = allocator->allocate(allocator->user, size, alignment);
    lock_give_back(&run->allocating);
    return memory;
}

static void deallocate_alone(void *user, void *memory) {
    cpu_run *run = user;
    lock_take(&run->allocating);
    memory_free(&run->context->allocator, memory);
    lock_give_back(&run->allocating);
}

static void close_machine(const cpu_run *run, const machine *m) {
    const gy_allocator *allocator = &run->context->allocator;
    for (int i = 0; m->buffers && i < run->code->plan->buffers.count; i++)
        memory_free(allocator, m->buffers[i].data);
    list_pool_free(m->lists);
    void *owned[] = {m->slots, m->frame, m->tiles, m->buffers, m->tensors};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++) memory_free(allocator, owned[i]);
}

static void cpu_close(void *state) {
    cpu_run *run = state;
    const gy_allocator *allocator = &run->context->allocator;
    for (int i = 0; run->machines && i < run->machine_count; i++)
        close_machine(run, &run->machines[i]);
    for (int i = 0; run->retired && i < run->code->plan->buffers.count; i++)
        memory_free(allocator, run->retired[i]);
    host_close(run);
    void *owned[] = {run->machines, run->retired, run->arena, run->gemm_scratch, run};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++) memory_free(allocator, owned[i]);
}

static void open_machine(cpu_run *run, int number, error *e) {
    const cpu_code *code = run->code;
    const plan *p = code->plan;
    const gy_allocator *allocator = &run->context->allocator;
    machine *m = &run->machines[number];
    *m = (machine){run, .pool = number ? NULL : run->context->pool, .error = &m->own_error};
    m->slots = memory_new(allocator, (size_t)size_add(local_start(p), p->local_bytes), e);
    m->frame = memory_new(allocator, (size_t)size_max(code->emitted.frame_bytes, sizeof(frame)), e);
    m->tiles = memory_new(allocator, (size_t)code->most_tiles * TILE_BYTES, e);
    m->buffers = memory_zeroed(allocator, (size_t)p->buffers.count * sizeof(growable), e);
    m->tensors = memory_zeroed(allocator, (size_t)p->most_tensors * sizeof(gy_tensor), e);
    m->lists = list_pool_new(&run->locked, e);
    if (e->status != GY_OK) return;
    m->gemm_scratch = run->gemm_scratch + (p->multiplies ? (size_t)number * GEMM_SCRATCH_BYTES : 0);
    m->frame->machine = m;
    m->frame->buffers = m->buffers;
    memcpy(m->slots, p->slots.at, (size_t)p->slots.count * sizeof(slot));
    m->slots[SLOT_SELF].p = (char *)m->slots;
    FOR_EACH (relocation, r, p->relocations)
        m->slots[r->slot].p =
            (r->is_local ? (char *)m->slots + local_start(p) : run->arena) + r->offset;
}

static void *cpu_open(const void *loaded, error *e) {
    const cpu_code *code = loaded;
    const plan *p = code->plan;
    const gy_allocator *allocator = &code->context->allocator;
    cpu_run *run = memory_new(allocator, sizeof *run, e);
    if (!run) return NULL;
    int threads = pool_threads(code->context->pool);
    *run = (cpu_run){code, code->context, .machine_count = p->has_rows ? threads : 1};
    lock_init(&run->allocating);
    run->machines = memory_zeroed(allocator, (size_t)run->machine_count * sizeof(machine), e);
    run->retired = memory_zeroed(allocator, (size_t)p->buffers.count * sizeof(void *), e);
    run->arena = memory_new(allocator, (size_t)p->arena_bytes, e);
    run->gemm_scratch =
        memory_new(allocator, p->multiplies ? (size_t)threads * GEMM_SCRATCH_BYTES : 0, e);
    run->locked = (gy_allocator){allocate_alone, deallocate_alone, run};
    for (int i = 0; i < run->machine_count && e->status == GY_OK; i++) open_machine(run, i, e);
    if (e->status == GY_OK) {
        run->slots = run->machines->slots;
        run->tensors = run->machines->tensors;
        if (host_open(run, e)) return run;
    }
    cpu_close(run);
    return NULL;
}

static bool holds_output(const run_io *io, growable b) {
    for (int64_t i = 0; i < io->output_count; i++)
        if ((uintptr_t)io->outputs[i].tensor.data - (uintptr_t)b.data < (uintptr_t)b.capacity)
            return true;
    return false;
}

/* A buffer that holds an output must outlast reserving, and the next call may not free memory. So
   it is kept until the run is freed. */
static bool reserve_buffer(cpu_run *run, const run_io *io, int i, error *e) {
    const gy_allocator *allocator = &run->context->allocator;
    growable *b = &run->machines->buffers[i];
    int64_t bound = run->code->plan->buffers.at[i].bound;
    if (b->capacity < bound && holds_output(io, *b)) {
        memory_free(allocator, run->retired[i]);
        run->retired[i] = b->data;
        *b = (growable){0};
    }
    return growable_reserve(b, allocator, bound, 0, e);
}

static void touch_machine(const cpu_run *run, const machine *m) {
    const cpu_code *code = run->code;
    const plan *p = code->plan;
    memory_touch(m->slots, size_add(local_start(p), p->local_bytes));
    memory_touch(m->frame, code->emitted.frame_bytes);
    memory_touch(m->tiles, (int64_t)code->most_tiles * TILE_BYTES);
    for (int i = 0; i < p->buffers.count; i++)
        memory_touch(m->buffers[i].data, m->buffers[i].capacity);
}

static bool cpu_reserve(void *state, const run_io *io, error *e) {
    cpu_run *run = state;
    const plan *p = run->code->plan;
    bool ok = true;
    for (int k = 0; ok && k < (p->has_lists_in_rows ? run->machine_count : 1); k++)
        ok = list_pool_reserve(run->machines[k].lists, p->list_bound, e);
    for (int i = 0; ok && i < p->buffers.count; i++) {
        ok = reserve_buffer(run, io, i, e);
        for (int k = 1; ok && p->buffers.at[i].is_local && k < run->machine_count; k++)
            ok = growable_reserve(&run->machines[k].buffers[i], &run->context->allocator,
                                  p->buffers.at[i].bound, 0, e);
    }
    for (int k = 0; k < run->machine_count; k++) touch_machine(run, &run->machines[k]);
    memory_touch(run->arena, p->arena_bytes);
    if (p->multiplies)
        memory_touch(run->gemm_scratch,
                     (int64_t)pool_threads(run->context->pool) * GEMM_SCRATCH_BYTES);
    return ok;
}

const backend cpu_backend = {cpu_target, cpu_load,    cpu_unload, cpu_open,
                             cpu_close,  cpu_reserve, host_place, vm_call};
