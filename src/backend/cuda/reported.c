/* What the host makes of the slots that a kernel has reported: its outputs, or why it failed. */
#include "backend/cuda/launches.h"
#include "backend/stops.h"
#include "base/context.h"

typedef struct report_reader {
    slot *slots;
    const slot *words;
} report_reader;

static void read_slot(void *user, int r) {
    report_reader *from = user;
    from->slots[r] = *from->words++;
}

static void read_report(cuda_run *run, const step *s) {
    each_reported(run->code->plan, s, read_slot,
                  &(report_reader){run->slots, (slot *)(void *)(board_of(run) + 1)});
}

/* Describes the step's tensors in the run's own, with copies of those that are not in slots. */
static bool copy_tensors(cuda_run *run, const call_work *w) {
    describe_tensors(run->tensors, run->slots, w);
    int64_t bytes = 0;
    for (int i = 0; i < w->count; i++)
        if (w->in[i].base != SLOT_SELF) bytes += size_aligned(tensor_bytes(&run->tensors[i]));
    if (!growable_reserve(&run->copies, &run->code->context->allocator, bytes, 0, run->error))
        return false;
    char *at = run->copies.data;
    bool ok = true;
    for (int i = 0; ok && i < w->count; i++) {
        gy_tensor *x = &run->tensors[i];
        if (w->in[i].base == SLOT_SELF) continue;
        ok = !tensor_bytes(x) ||
             DRIVER(run->device, run->error, cuMemcpyDtoHAsync, at, address_on_device(x->data),
                    (size_t)tensor_bytes(x), run->stream);
        x->data = at;
        at += size_aligned(tensor_bytes(x));
    }
    return (!bytes || DRIVER(run->device, run->error, cuStreamSynchronize, run->stream)) && ok;
}

/* A step loop that has made all its steps leaves before the outputs, of which it has none. */
void take_outputs(cuda_run *run) {
    const step *s = run->code->plan->first;
    while (s && s->kind != STEP_OUTPUT) s = s->next;
    if (!s || run->code->has_step_loop) return;
    read_report(run, s);
    if (!copy_tensors(run, s->call)) return;
    for (int i = 0; i < s->call->count; i++) run->io->outputs[i].tensor = run->tensors[i];
    run->io->output_count = s->call->count;
}

/* The only reference kernels that can fail give a list. That one is never freed but with its pool.
 */
static void repeat_check(cuda_run *run, const step *s) {
    const op_def *op = s->call->node->op;
    list_pool *lists = list_pool_new(&run->code->context->allocator, run->error);
    op_call call = {s->call->node, run->tensors, {0}, lists, run->error};
    describe_tensor(&call.out, run->slots, &s->call->out);
    call.out.data = &(list *){NULL};
    if (lists && copy_tensors(run, s->call) &&
        (s->kind == STEP_CHECK ? op->check : op->eval)(&call))
        error_set(run->error, GY_CHECK_FAILED, "%s failed on the GPU, but not on the host",
                  op->name);
    list_pool_free(lists);
}

void explain_report(cuda_run *run, const step *s, bool has_failed_check) {
    read_report(run, s);
    for (const step *loop = s->outer; loop; loop = loop->outer)
        if (loop->kind == STEP_LOOP && loop->loop.first_step)
            run->slots[loop->loop.index].i += run->committed_before;
    if (has_failed_check) repeat_check(run, s);
    explain_stop(s, run->slots, run->io->ports.cancel, run->error);
}
