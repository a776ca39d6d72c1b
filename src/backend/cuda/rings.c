/* Batches go to the kernel, and letters come back, through rings in pinned memory. The host only
   looks ahead in a feed; a batch is really taken when the letter of its step arrives. So the feeds,
   the result and the host calls go through the same states as on the CPU, only later. */
#include <string.h>

#include "backend/cuda/launches.h"
#include "variables/variable.h"

/* ---- Records */

static int64_t head_size(const gy_tensor *tensors, int count) {
    int64_t words = RECORD_SIZES;
    for (int i = 0; i < count; i++) words += tensors[i].shape.rank;
    return record_aligned(words * (int64_t)sizeof(int64_t));
}

int64_t record_size(const gy_tensor *tensors, int count) {
    int64_t bytes = head_size(tensors, count);
    for (int i = 0; i < count; i++) bytes += record_aligned(tensor_bytes(&tensors[i]));
    return bytes;
}

void record_write(char *record, const gy_tensor *tensors, int count) {
    int64_t *words = (int64_t *)(void *)record, *size = words + RECORD_SIZES,
            at = head_size(tensors, count);
    for (const gy_tensor *x = tensors; x < tensors + count;
         at += record_aligned(tensor_bytes(x++))) {
        for (int64_t axis = 0; axis < x->shape.rank; axis++) *size++ = x->shape.dims[axis];
        if (tensor_bytes(x)) memcpy(record + at, x->data, (size_t)tensor_bytes(x));
    }
    words[RECORD_BYTES] = at;
}

void record_read(char *record, const call_tensor *types, int count, gy_tensor *tensors) {
    const int64_t *size = (int64_t *)(void *)record + RECORD_SIZES;
    for (int i = 0; i < count; i++) {
        tensors[i] = (gy_tensor){types[i].dtype, {types[i].rank}};
        for (int axis = 0; axis < types[i].rank; axis++) tensors[i].shape.dims[axis] = *size++;
    }
    char *data = record + head_size(tensors, count);
    for (int i = 0; i < count; data += record_aligned(tensor_bytes(&tensors[i++])))
        tensors[i].data = data;
}

/* ---- Batches */

/* A ring has up to this many bytes and entries, unless a single step needs more. */
static int64_t depth_for(int64_t entry_bytes) {
    enum { RING_BYTES = 32 << 20, DEEPEST = 256, SHALLOWEST = 3 };
    return size_max(size_min(RING_BYTES / size_max(entry_bytes, 1), DEEPEST), SHALLOWEST);
}

/* Puts the batch of that number in the run's tensors, and gives the size of its record. That is -1
   if there is none, and then `cause` says why, unless the data has ended. */
static int64_t look_at(cuda_run *run, int feed_number, int64_t number, error *cause) {
    const host_source *source = run->code->feeds[feed_number].source;
    const host_ports *ports = &run->io->ports;
    feed *f = ports->feeds.at[feed_number];
    error_clear(cause);
    bool found = f->foresee(f, number - run->rings[feed_number].passed, ports->cancel,
                            source ? run->tensors : NULL, cause);
    if (cause->status == GY_CANCELLED)
        atomic_store(ports->cancel, true); /* for the kernel to obey */
    for (int i = 0; found && source && i < source->count; i++)
        found = source_fits(&source->tensors[i], &run->tensors[i]) ||
                source_refuse(&source->tensors[i], &run->tensors[i], cause);
    return !found ? -1 : source ? record_size(run->tensors, source->count) : 0;
}

static bool stage_one(cuda_run *run, int feed_number) {
    batch_ring *r = &run->rings[feed_number];
    const ring *entries = &run->arguments->launched.batches[feed_number];
    if (r->is_blocked || r->staged == r->wanted || r->staged - r->passed == entries->depth)
        return false;
    error cause;
    int64_t bytes = look_at(run, feed_number, r->staged, &cause);
    r->is_blocked = bytes < 0 || bytes > entries->bytes;
    if (!r->is_blocked && bytes)
        record_write(ring_entry(entries, r->staged), run->tensors,
                     run->code->feeds[feed_number].source->count);
    r->staged += !r->is_blocked;
    tell_kernel(&board_of(run)->news.staged[feed_number],
                2 * r->staged + (bytes < 0 && cause.status == GY_OK));
    return true;
}

/* Only a few at a time, so that a slow source does not hold up the letters. */
bool stage_batches(cuda_run *run) {
    enum { AT_A_TIME = 8 };
    bool has_staged = false;
    for (int i = 0; i < run->code->kernel.feeds; i++)
        for (int n = 0; n < AT_A_TIME && stage_one(run, i); n++) has_staged = true;
    return has_staged;
}

static void prepare_feed(cuda_run *run, int feed_number) {
    batch_ring *r = &run->rings[feed_number];
    const feed_use *use = &run->code->feeds[feed_number];
    int64_t steps = run->code->has_step_loop && !run->goes_singly ? run->steps - run->committed : 1;
    r->wanted = run->io->ports.feeds.at[feed_number]->is_live
                    ? size_max(use->each_step, r->asked)
                    : size_mul(steps, use->each_step + (use->varies ? r->lead : 0));
    r->staged = r->passed = 0;
    r->is_blocked = false;
    int64_t first = size_min(r->wanted, r->lead);
    error cause;
    for (int64_t i = 0, bytes; i < first && (bytes = look_at(run, feed_number, i, &cause)) >= 0;
         i++)
        if (bytes > r->entry_bytes)
            r->entry_bytes = record_aligned(r->entry_bytes ? bytes + bytes / 2 : bytes);
    int64_t depth = size_max(first, size_min(r->wanted, depth_for(r->entry_bytes)));
    if (!device_block_reserve(run->device, &r->memory, size_mul(depth, r->entry_bytes), run->error))
        return;
    run->arguments->launched.batches[feed_number] = (ring){r->memory.data, r->entry_bytes, depth};
    while (r->staged < first && stage_one(run, feed_number)) continue;
}

void rings_prepare(cuda_run *run) {
    int64_t bytes = run->letter_bytes, depth = !run->code->has_step_loop ? 1
                                               : run->goes_singly        ? 2
                                                                         : depth_for(bytes);
    if (!device_block_reserve(run->device, &run->letters, size_mul(depth, bytes), run->error))
        return;
    run->arguments->launched.letters = (ring){run->letters.data, bytes, depth};
    for (int i = 0; i < run->code->kernel.feeds && run->error->status == GY_OK; i++)
        prepare_feed(run, i);
}

bool mend_lack_of_batch(cuda_run *run, const host_source *source, int64_t number) {
    batch_ring *r = &run->rings[source->feed];
    if (atomic_exchange(run->io->ports.cancel, false))
        return error_set(run->error, GY_CANCELLED, "cancelled");
    bool is_found = look_at(run, source->feed, number, run->error) >= 0;
    feed *f = run->io->ports.feeds.at[source->feed];
    if (run->error->status == GY_CANCELLED)
        atomic_store(run->io->ports.cancel, false);
    else if (run->error->status != GY_OK && number == r->passed)
        f->peek(f, NULL, &(bool){false},
                &(error){GY_OK}); /* so that the failure is told only once */
    if (!is_found && source->kind == SOURCE_BATCH)
        error_set(run->error, GY_END_OF_DATA, "the iterator has no element left");
    int64_t in_step = number - r->passed + 1;
    r->asked = in_step;
    r->lead = size_max(size_min(2 * r->lead, depth_for(r->entry_bytes)),
                       in_step > r->lead ? 2 * in_step : r->lead);
    return is_found || (source->kind == SOURCE_HAS_BATCH && run->error->status == GY_OK);
}

/* ---- Letters */

static void post_records(cuda_run *run, char *first, int64_t bytes, error *e) {
    const run_io *io = run->io;
    for (char *record = first; record < first + bytes;
         record += ((int64_t *)(void *)record)[RECORD_BYTES]) {
        const call_work *w =
            run->code->plan->steps.at[((int64_t *)(void *)record)[RECORD_STEP]]->call;
        record_read(record, w->in, w->count, run->tensors);
        if (w->node->op == &op_result)
            result_offer(io->ports.result, run->tensors, w->count, e);
        else if (ports_want_call(&io->ports, ((const host_callback *)w->node->attrs.payload)->feed))
            io->outbox->post(io->outbox, w->node->attrs.payload, run->tensors, e);
    }
}

static letter *next_letter(const cuda_run *run) {
    return (letter *)(void *)ring_entry(&run->arguments->launched.letters, run->letters_read);
}

void post_unsent(cuda_run *run) {
    post_records(run, (char *)(next_letter(run) + 1), board_of(run)->posted, &(error){GY_OK});
}

static void pass_batches(cuda_run *run, const letter *head) {
    for (int i = 0; i < run->code->kernel.feeds; i++) run->rings[i].asked = 0;
    for (int i = 0; i < run->code->kernel.feeds; i++)
        for (feed *f = run->io->ports.feeds.at[i]; run->rings[i].passed < head->taken[i];
             run->rings[i].passed++) {
            f->take(f, 0, NULL, run->tensors, run->error);
            f->advance(f, true);
        }
}

static void end_step(cuda_run *run, letter *head) {
    const plan *p = run->code->plan;
    const commit_targets *targets = p->steps.at[head->commit]->origin->attrs.payload;
    for (int i = 0; targets->count && i < p->variables.count; i++) {
        gy_var *var = p->variables.at[i].var;
        if (p->variables.at[i].is_written && run->places[i] == var->tensor.data)
            mirror_note_write(var);
    }
    if (head->is_last) fetch_watched(run);
    run->committed += targets->is_step;
    pass_batches(run, head);
    post_records(run, (char *)(head + 1), head->bytes, run->error);
    ports_end_step(&run->io->ports, true);
    journal_clear(&run->journal);
    outbox *box = run->io->outbox;
    bool was_well = run->error->status == GY_OK;
    if (box->bytes && !box->deliver(box, run->error) && was_well && targets->is_step)
        error_name_trip(run->error, true, head->trip + run->committed_before);
}

bool read_letters(cuda_run *run, bool has_stopped) {
    board *b = board_of(run);
    int64_t before = run->letters_read, sent = __atomic_load_n(&b->letters_sent, __ATOMIC_ACQUIRE);
    while (run->letters_read < sent && (has_stopped || !next_letter(run)->is_last)) {
        end_step(run, next_letter(run));
        tell_kernel(&b->news.letters_read, ++run->letters_read);
    }
    return run->letters_read > before;
}
