/* A call launches the kernel, and keeps its rings going until it stops. Usually that is the only
   launch, however many steps the call makes. See protocol.h for the reasons to launch again.

   The kernel must never wait for the host, since the host may be inside a user's generator that
   needs the GPU too. */
#include "backend/cuda/launches.h"

#include <time.h>

#include "backend/cuda/call_forms.h"
#include "base/clock.h"
#include "base/context.h"

/* A step that has met the other replicas is finished first. */
static bool settings_have_changed(const cuda_run *run) {
    return !run->journal.count && atomic_load(run->io->setting_changes) != run->io->changes_seen;
}

static bool is_cancelled(const cuda_run *run) {
    return !run->journal.has_vote && atomic_load(run->io->ports.cancel);
}

static bool start(cuda_run *run) {
    device *d = run->device;
    const cuda_code *code = run->code;
    error *e = run->error;
    int64_t bytes = pack_inputs(run, false);
    *board_of(run) = (board){{0}};
    run->committed_before = run->committed;
    run->letters_read = 0;
    run->visits = atomic_load(&d->visits);
    if (!device_block_reserve(d, &run->staging, bytes, e) ||
        !device_block_reserve(d, &run->inputs, bytes, e) ||
        !device_block_reserve(d, &run->heap, run->heap_bytes, e))
        return false;
    rings_prepare(run);
    if (code->kernel.asks) answers_prepare(run);
    pack_inputs(run, true);
    board_of(run)->news.cancels = is_cancelled(run);

    launch *l = &run->arguments->launched;
    l->reports = board_of(run);
    l->arena = run->arena.data;
    l->literals = code->literals;
    l->states = run->states.data;
    l->laps = (lap *)(void *)(l->states + run->states.bytes - lap_bytes(code));
    l->heap = run->heap.data;
    l->inputs = run->inputs.data;
    l->heap_bytes = run->heap.bytes;
    l->steps = run->goes_singly ? 1 : run->steps - run->committed;
    l->seed = code->context->seed;
    return e->status == GY_OK &&
           (!bytes || DRIVER(d, e, cuMemcpyHtoDAsync, address_on_device(l->inputs),
                             run->staging.data, (size_t)bytes, run->stream)) &&
           DRIVER(d, e, cuMemsetD8Async, address_on_device(l->states), 0, (size_t)run->states.bytes,
                  run->stream) &&
           DRIVER(d, e, cuLaunchCooperativeKernel, code->function, (unsigned)code->kernel.blocks, 1,
                  1, (unsigned)d->threads, 1, 1, (unsigned)code->kernel.shared_bytes, run->stream,
                  (void *[]){run->arguments});
}

/* If the driver cannot say, the kernel is asked to stop, and this waits for that. */
static bool is_running(cuda_run *run) {
    const device *d = run->device;
    bool has_entered = device_enter(d, run->error);
    unsigned status = has_entered ? d->calls.cuStreamQuery(run->stream) : 0;
    if (has_entered &&
        device_leave(d, status == DRIVER_NOT_READY ? 0 : status, "the kernel", run->error))
        return status;
    tell_kernel(&board_of(run)->news.cancels, true);
    (void)DRIVER(d, NULL, cuStreamSynchronize, run->stream);
    return false;
}

/* The host polls, at first without rest, so that a short call returns at once. */
static void follow(cuda_run *run) {
    enum { EAGER_NANOSECONDS = 1000000, REST_NANOSECONDS = 50000, DISPLAY_NANOSECONDS = 200000000 };
    host_news *news = &board_of(run)->news;
    int64_t started = clock_nanoseconds(), busy_at = started;
    while (is_running(run)) {
        bool has_read = read_letters(run, false),
             has_staged = stage_batches(run) || answer_question(run);
        int64_t now = clock_nanoseconds();
        bool is_visited = atomic_load(&run->device->visits) != run->visits && !run->goes_singly;
        bool starves_display = run->device->has_timeout && now - started > DISPLAY_NANOSECONDS;
        if (is_cancelled(run)) tell_kernel(&news->cancels, true);
        if (run->error->status != GY_OK || run->journal.has_ended || settings_have_changed(run) ||
            is_visited || starves_display)
            tell_kernel(&news->pauses, true);
        if (has_read || has_staged) busy_at = now;
        if (now - busy_at > EAGER_NANOSECONDS)
            (void)nanosleep(&(struct timespec){0, REST_NANOSECONDS}, NULL);
    }
    fetch_travellers(run);
    read_letters(run, true);
    answer_question(run);
    fetch_watched(run);
    if (run->code->lines) laps_collect(run);
}

static void move_heap(cuda_run *run, memory_kind kind) {
    device_memory_free(run->device, run->heap.kind, run->heap.data);
    run->heap = (device_block){kind};
}

/* Deals with the cause of the kernel's stop, and says whether to launch it again. */
static bool settle(cuda_run *run) {
    const board *b = board_of(run);
    const step *s = run->code->plan->steps.at[b->step];
    if (run->error->status != GY_OK && b->cause == STOP_NO_ANSWER) {
        explain_report(run, s, false);
        post_unsent(run);
    }
    if (run->error->status != GY_OK || (run->committed && settings_have_changed(run))) return false;
    switch ((stop_cause)b->cause) {
    case STOP_FINISHED:
        take_outputs(run);
        return run->goes_singly && run->committed > run->committed_before &&
               run->committed < run->steps;
    case STOP_NO_ANSWER: return !run->journal.has_ended;
    case STOP_PAUSED: return true;
    case STOP_NO_HEAP: run->heap_bytes = size_mul(b->need, 2); return true;
    case STOP_NO_LETTER:
        run->letter_bytes = record_aligned(size_add(b->need, b->need / 2));
        return true;
    case STOP_NO_BATCH:
        if (mend_lack_of_batch(run, s->call->node->attrs.payload, b->need)) return true;
        if (run->error->status == GY_OK) return false;
        break;
    case STOP_FAILED:
        /* To word the failure, the host must walk the lists. So the step is to fail once more, with
           its heap where the host can read it. */
        if (!call_has_lists(s->call->node) || run->heap.kind == PINNED) break;
        move_heap(run, PINNED);
        return true;
    default: break;
    }
    explain_report(run, s, b->cause == STOP_FAILED);
    post_unsent(run);
    return false;
}

int64_t cuda_call(void *state, run_io *io, int64_t steps, error *e) {
    cuda_run *run = state;
    run->io = io;
    run->error = e;
    run->steps = steps;
    run->committed = 0;
    run->goes_singly = run->code->kernel.asks;
    for (int i = 0; i < run->code->kernel.feeds; i++)
        run->goes_singly |= io->ports.feeds.at[i]->is_live;
    journal_clear(&run->journal);
    profile *timed = run->code->context->profile;
    int64_t started = clock_nanoseconds();
    while (start(run)) {
        follow(run);
        if (!settle(run)) break;
    }
    if (run->heap.kind == PINNED) move_heap(run, ON_DEVICE);
    if (timed) profile_add(profile_total(timed), started, 0);
    if (e->status == GY_OUT_OF_MEMORY) start_small(run); /* or later calls would ask as much */
    return run->committed;
}
