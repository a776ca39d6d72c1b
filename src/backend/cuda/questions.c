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

/* The vote's answer is only counted, since it needs no record. */
static bool vote(cuda_run *run, const commit_targets *targets) {
    journal *j = &run->journal;
    j->has_vote = targets->vote(NULL, run->io->ports.exchange, NULL, NULL, run->error);
    if (j->has_vote) tell_kernel(&board_of(run)->news.answers, ++j->count);
    return j->has_vote;
}

/* If pinned memory lacks room for it, the kernel is stopped, and gets it with the next launch. */
static bool give_answer(cuda_run *run, int count) {
    journal *j = &run->journal;
    int64_t start = j->bytes, end = size_add(start, record_size(run->tensors, count));
    if (!growable_reserve(&j->records, &run->code->context->allocator, end, start, run->error))
        return false;
    record_write(j->records.data + start, run->tensors, count);
    j->bytes = end;
    j->count++;
    host_news *news = &board_of(run)->news;
    if (end > run->answers.bytes) {
        tell_kernel(&news->pauses, true);
        return true;
    }
    memcpy(run->answers.data + start, j->records.data + start, (size_t)(end - start));
    tell_kernel(&news->answers, j->count);
    return true;
}

static bool answer(cuda_run *run, const call_work *w, char *question) {
    const host_source *source = w->node->attrs.payload;
    gy_tensor *results = run->tensors;
    record_read(question, w->in + source->count, w->count - source->count, results + source->count);
    if (!ports_receive(&run->io->ports, source, results, run->error)) return false;
    for (int i = 0; i < source->count; i++)
        if (!source_fits(&source->tensors[i], &results[i]))
            return source_refuse(&source->tensors[i], &results[i], run->error);
    return give_answer(run, source->count);
}

/* Once the step's letter has come, the journal is empty again, but no question is open. */
bool answer_question(cuda_run *run) {
    board *b = board_of(run);
    journal *j = &run->journal;
    if (__atomic_load_n(&b->questions, __ATOMIC_ACQUIRE) <= j->count || run->letters_read ||
        j->has_ended || run->error->status != GY_OK)
        return false;
    const step *s = run->code->plan->steps.at[((int64_t *)(void *)b->question)[RECORD_STEP]];
    j->has_ended = !(s->call->node->op == &op_commit ? vote(run, s->call->node->attrs.payload)
                                                     : answer(run, s->call, b->question));
    return true;
}
