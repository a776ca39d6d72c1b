/* An NVIDIA GPU as a back end: loading a plan, and the memory of a run.

   A program means the same as on the CPU, and a failure leaves the last whole step, with the same
   status and message. These are the differences that a user can see:
   - Sums are added in other orders. A run resumes to the same bits only on the same model of GPU.
   - A step that makes a user's host call ends the launch, since the call must see the variables of
     its own step, and may stop the run. So does a step that reads a generator, or a callback
     without a length, since its next batch may depend on the step before.
   - Any other iterator is read up to 256 batches or 32 MB ahead. Its position still moves only with
     each step, and no batch is lost.
   - Another thread sees variables some steps late, and what it changes takes effect some steps
     later. The host follows the kernel, and launches it anew when a variable is read or set.
   - The first steps may be started several times, since the kernel stops when its heap is full, and
     the host then doubles the heap.
   - Each step of a replica is a launch of its own. Replicas take the GPUs in turn from the
     context's own, and under MPI each process begins where the one before it on that machine has
     left off. Replicas that outnumber the GPUs share them, which is slow.
   - The profile follows the GPU's first thread, and counts each wait for the step before it.
   - `gy_run_reserve` is refused, since a call may always allocate and wait. A program with over
     4,000 variables or 8 iterators is refused when it is compiled.
   - One thread copies the elements of arrays, and of saved values whose shape changes. One thread
     also does each matrix of a factorisation, and each row of a running product or of a very long
     sort.
   - No float is added atomically, so results do not depend on timing. In a scatter, each row of the
     target has one owner, which adds its terms one after another. That is slow for few rows. */
#include <string.h>

#include "backend/cuda/launches.h"
#include "base/context.h"
#include "device/cubins.h"
#include "variables/variable.h"

static plan_target cuda_target(const gy_context *context) {
    const device *d = context->device;
    return (plan_target){{d->blocks, lone_weight_bytes(d)}, INT32_MAX, .has_fma = true};
}

/* ---- Code */

static void cuda_unload(void *loaded) {
    cuda_code *code = loaded;
    if (code->module) (void)DRIVER(code->device, NULL, cuModuleUnload, code->module);
    device_memory_free(code->device, ON_DEVICE, code->literals);
    memory_free(&code->context->allocator, code);
}

static void survey_sources(cuda_code *code) {
    FOR_EACH (step *, at, code->plan->steps) {
        const step *s = *at;
        code->has_step_loop |= s->kind == STEP_LOOP && s->loop.first_step;
        const host_source *source = s->kind == STEP_RECEIVE ? s->call->node->attrs.payload : NULL;
        if (source && source->kind == SOURCE_RESULT) code->result = source;
        if (!source || source->kind == SOURCE_INPUT || source->kind == SOURCE_RESULT ||
            code->kernel.asks)
            continue;
        feed_use *use = &code->feeds[source->feed];
        bool takes = source->kind != SOURCE_HAS_BATCH;
        bool is_certain =
            takes && (!s->outer || (s->outer->kind == STEP_LOOP && s->outer->loop.first_step));
        if (takes) use->source = source;
        use->each_step += is_certain;
        use->varies |= !is_certain;
    }
}

/* The driver cannot tell how much stack a kernel needs if its functions call themselves. */
static bool make_stack(const cuda_code *code, error *e) {
    enum { FOR_RECURSION = 8192, FOR_ONE_LEVEL = 512 };
    int frame;
    size_t limit;
    if (!DRIVER(code->device, e, cuFuncGetAttribute, &frame, FUNCTION_FRAME_BYTES,
                code->function) ||
        !DRIVER(code->device, e, cuCtxGetLimit, &limit, LIMIT_STACK_BYTES))
        return false;
    size_t needed = (size_t)frame + (code->kernel.recurses ? FOR_RECURSION : FOR_ONE_LEVEL);
    return needed <= limit || DRIVER(code->device, e, cuCtxSetLimit, LIMIT_STACK_BYTES, needed);
}

static bool load_literals(cuda_code *code, arena *scratch) {
    const plan *p = code->plan;
    error *e = scratch->error;
    size_t bytes = (size_t)code->kernel.literal_bytes;
    if (!bytes) return true;
    char *all = arena_new(scratch, bytes, 1), *at = all;
    for (int r = 0; all && r < p->slots.count; at += literal_bytes_of(p, r++)) {
        const ir_value *x = p->about.at[r].literal;
        if (x && type_count(&x->type))
            memcpy(at, x->data, (size_t)(type_count(&x->type) * gy_dtype_size(x->type.dtype)));
    }
    return all &&
           (code->literals = device_memory_new(code->device, ON_DEVICE, (int64_t)bytes, e)) &&
           device_copy_in(code->device, code->literals, all, (int64_t)bytes, e);
}

static bool load_kernel(cuda_code *code, arena *scratch) {
    const device *d = code->device;
    error *e = scratch->error;
    code->kernel = write_kernel(code->plan, d, code->context->profile != NULL, scratch);
    if (e->status != GY_OK) return false;
    cubin image = cubin_compile(d, code->kernel.text, code->context->keep_denormals, scratch);
    code->kernel.text = NULL;
    survey_sources(code);
    return e->status == GY_OK && DRIVER(d, e, cuModuleLoadData, &code->module, image.bytes) &&
           DRIVER(d, e, cuModuleGetFunction, &code->function, code->module, "gyre_kernel") &&
           DRIVER(d, e, cuFuncSetAttribute, code->function, FUNCTION_SHARED_BYTES,
                  code->kernel.shared_bytes) &&
           make_stack(code, e) && load_literals(code, scratch);
}

static void *cuda_load(plan *p, load_options options, error *e) {
    gy_context *context = options.context;
    cuda_code *code = memory_new(&context->allocator, sizeof *code, e);
    if (!code) return NULL;
    *code = (cuda_code){context, context->device, p};
    arena scratch = {&context->allocator, e};
    bool is_loaded =
        load_kernel(code, &scratch) && (!context->profile || laps_attach(code, &p->arena));
    arena_free(&scratch);
    if (is_loaded) return code;
    cuda_unload(code);
    return NULL;
}

/* ---- Runs */

bool device_block_reserve(device *d, device_block *b, int64_t bytes, error *e) {
    if (b->data && bytes <= b->bytes) return true;
    device_memory_free(d, b->kind, b->data);
    b->data = device_memory_new(d, b->kind, bytes, e);
    b->bytes = bytes;
    return b->data != NULL;
}

static void cuda_close(void *state) {
    cuda_run *run = state;
    const device_block *blocks[] = {&run->arena,   &run->states,  &run->heap,    &run->inputs,
                                    &run->reports, &run->staging, &run->letters, &run->answers};
    for (size_t i = 0; i < sizeof blocks / sizeof blocks[0]; i++)
        device_memory_free(run->device, blocks[i]->kind, blocks[i]->data);
    for (int i = 0; i < MOST_FEEDS; i++)
        device_memory_free(run->device, PINNED, run->rings[i].memory.data);
    if (run->stream) (void)DRIVER(run->device, NULL, cuStreamDestroy, run->stream);
    const gy_allocator *allocator = &run->code->context->allocator;
    void *owned[] = {run->arguments,
                     run->places,
                     run->slots,
                     run->tensors,
                     run->copies.data,
                     run->journal.records.data,
                     run};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++) memory_free(allocator, owned[i]);
}

static bool open_on_host(cuda_run *run, error *e) {
    const plan *p = run->code->plan;
    const gy_allocator *allocator = &run->code->context->allocator;
    size_t addresses = ((size_t)p->variables.count + 1) * sizeof(char *);
    run->arguments = memory_zeroed(allocator, sizeof *run->arguments + addresses, e);
    run->places = memory_new(allocator, addresses, e);
    run->slots = memory_new(allocator, (size_t)p->slots.count * sizeof(slot), e);
    run->tensors = memory_zeroed(allocator, (size_t)p->most_tensors * sizeof(gy_tensor), e);
    if (e->status != GY_OK) return false;
    for (int i = 0; i < p->variables.count; i++)
        run->places[i] = p->variables.at[i].var->tensor.data;
    memcpy(run->slots, p->slots.at, (size_t)p->slots.count * sizeof(slot));
    run->slots[SLOT_SELF].p = (char *)run->slots;
    return true;
}

static bool open_on_device(cuda_run *run, error *e) {
    const kernel_text *k = &run->code->kernel;
    device *d = run->device;
    int64_t state_bytes = (int64_t)(sizeof(team_state) + (size_t)k->buffers * sizeof(heap_buffer));
    return DRIVER(d, e, cuStreamCreate, &run->stream, STREAM_INDEPENDENT) &&
           device_block_reserve(d, &run->arena, run->code->plan->arena_bytes, e) &&
           device_block_reserve(d, &run->states,
                                (1 + 2 * k->blocks) * state_bytes + lap_bytes(run->code), e) &&
           device_block_reserve(d, &run->reports,
                                (int64_t)(sizeof(board) + (size_t)k->reported * sizeof(slot)), e);
}

static void *cuda_open(const void *loaded, error *e) {
    enum { FIRST_LEAD = 8 };
    const cuda_code *code = loaded;
    cuda_run *run = memory_zeroed(&code->context->allocator, sizeof *run, e);
    if (!run) return NULL;
    run->code = code;
    run->device = code->device;
    run->reports.kind = run->staging.kind = run->letters.kind = run->answers.kind = PINNED;
    for (int i = 0; i < MOST_FEEDS; i++) run->rings[i] = (batch_ring){{PINNED}, .lead = FIRST_LEAD};
    start_small(run);
    if (open_on_host(run, e) && open_on_device(run, e)) return run;
    cuda_close(run);
    return NULL;
}

static bool cuda_reserve(void *state, const run_io *io, error *e) {
    (void)state, (void)io;
    return error_set(
        e, GY_INVALID,
        "reserve: a call on a GPU may always allocate and wait, so real-time use needs the CPU");
}

static void cuda_place(void *state, int variable, void *data) {
    ((cuda_run *)state)->places[variable] = data;
}

const backend cuda_backend = {cuda_target, cuda_load,    cuda_unload, cuda_open,
                              cuda_close,  cuda_reserve, cuda_place,  cuda_call};
