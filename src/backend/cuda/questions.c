/* The host's side of a step that meets other replicas. It does each batch, exchange and vote once,
   just as the CPU would, and keeps the answer in a journal until the step commits. */
#include <string.h>

#include "backend/cuda/call_forms.h"
#include "backend/cuda/launches.h"
#include "base/context.h"

/* A kernel that waits keeps all others off its GPU, so replicas that share one do not wait. Any
   other gives up after some tens of milliseconds, which rules out a deadlock within the driver. */
void answers_prepare(cuda_run *run) {
    enum { PATIENCE = 20000, FIRST_BYTES = 4096 };
    const journal *j = &run->journal;
    if ((!run->answers.data || j->bytes > run->answers.bytes) &&
        !device_block_reserve(run->device, &run->answers,
                              size_add(j->bytes, j->bytes / 2 + FIRST_BYTES), run->error))
        return;
    if (j->bytes) memcpy(run->answers.data, j->records.data, (size_t)j->bytes);
    launch *l = &run->arguments->launched;
    l->answers = run->answers.data;
    l->answered = j->count;
    l->patience = run->device->is_shared ? 0 : PATIENCE;
}

static bool make_room(cuda_run *run, int64_t bytes) {
    journal *j = &run->journal;
    return growable_reserve(&j->records, &run->code->context->allocator, size_add(j->bytes, bytes),
                            j->bytes, run->error);
}

/* Leaves the results in the run's tensors. */
static bool find_answer(cuda_run *run, const step *s, char *question) {
    const call_work *w = s->call;
    const host_ports *ports = &run->io->ports;
    if (w->node->op ==
        &op_commit) { /* nothing may fail after the vote, so its answer gets room first */
        const commit_targets *targets = w->node->attrs.payload;
        return run->journal.has_vote = make_room(run, record_size(NULL, 0)) &&
                                       targets->vote(NULL, ports->exchange, NULL, NULL, run->error);
    }
    const host_source *source = w->node->attrs.payload;
    record_read(question, w->in + source->count, w->count - source->count,
                run->tensors + source->count);
    if (!ports_receive(ports, source, run->tensors, run->error)) return false;
    for (int i = 0; i < source->count; i++)
        if (!source_fits(&source->tensors[i], &run->tensors[i]))
            return source_refuse(&source->tensors[i], &run->tensors[i], run->error);
    return true;
}

/* If pinned memory lacks room for it, the kernel is stopped, and gets it with the next launch. */
static void give_answer(cuda_run *run, int count) {
    journal *j = &run->journal;
    int64_t start = j->bytes, end = size_add(start, record_size(run->tensors, count));
    if (!make_room(run, end - start)) return;
    record_write(j->records.data + start, run->tensors, count);
    j->bytes = end;
    j->count++;
    host_news *news = &board_of(run)->news;
    if (end > run->answers.bytes) {
        tell_kernel(&news->pauses, true);
        return;
    }
    memcpy(run->answers.data + start, j->records.data + start, (size_t)(end - start));
    tell_kernel(&news->answers, j->count);
}

/* Once the step's letter has come, the journal is empty again, but no question is open. */
bool answer_question(cuda_run *run) {
    board *b = board_of(run);
    journal *j = &run->journal;
    if (__atomic_load_n(&b->questions, __ATOMIC_ACQUIRE) <= j->count || run->letters_read ||
        j->has_ended || run->error->status != GY_OK)
        return false;
    const step *s = run->code->plan->steps.at[((int64_t *)(void *)b->question)[RECORD_STEP]];
    if (find_answer(run, s, b->question))
        give_answer(run, source_asked(s) ? source_asked(s)->count : 0);
    else
        j->has_ended = true;
    return true;
}
