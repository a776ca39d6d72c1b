/* The instructions that deal with the host. None of them stands in a forked loop, so they all use
   the run's first register file. */
#include "backend/cpu/host.h"

#include "backend/cpu/vm.h"
#include "variables/variable.h"

/* Whatever the host does runs in the floating-point mode of the run's caller. */
static void use_host_mode(const host_call *c) { cpu_switch_float_state(c->own_mode, c->host_mode); }
static void use_own_mode(const host_call *c) { cpu_switch_float_state(c->host_mode, c->own_mode); }

void host_begin(cpu_run *run, run_io *io, int64_t steps, error *e) {
    cpu_float_mode mode = cpu_get_float_state();
    run->host = (host_call){io, steps, .host_mode = mode,
                            run->context->keep_denormals ? mode : cpu_flushing_denormals(mode)};
    run->error = e;
    run->cancel = io->ports.cancel;
    use_own_mode(&run->host);
}

int64_t host_end(cpu_run *run) {
    use_host_mode(&run->host);
    return run->host.committed;
}

/* ---- Tensors that come in */

static void accept(reg *regs, const call_tensor *to, const host_tensor *spec, const gy_tensor *x) {
    for (int i = 0; i < to->rank; i++)
        if (spec->shape.dims[i] == GY_ANY) regs[to->dims[i]].i = x->shape.dims[i];
    regs[to->base].p = x->data ? x->data : (char *)regs; /* an empty tensor may have no data */
}

static bool fits(const host_tensor *spec, const gy_tensor *x, error *e) {
    for (int i = 0; i < spec->shape.rank; i++) {
        int64_t size = x->shape.dims[i];
        bool open = spec->shape.dims[i] == GY_ANY;
        if (open ? size < 0 || size > source_bound(spec, i) : size != spec->shape.dims[i])
            return error_set(e, GY_INVALID, "a source gave %s, which does not fit %s or its bounds",
                             shape_name(x->shape).text, shape_name(spec->shape).text);
    }
    return true;
}

static bool receive(cpu_run *run, const call_work *w) {
    const host_source *source = w->node->attrs.payload;
    host_call *c = &run->host;
    use_host_mode(c);
    bool given = ports_receive(&c->io->ports, source, run->tensors, run->error);
    use_own_mode(c);
    c->has_ended = !given && run->error->status == GY_OK;
    for (int i = 0; given && i < source->count; i++) {
        given = fits(&source->tensors[i], &run->tensors[i], run->error);
        accept(run->regs, &w->in[i], &source->tensors[i], &run->tensors[i]);
    }
    return given;
}

bool host_receive(cpu_run *run, const call_work *w, int input) {
    const host_source *source = w->node->attrs.payload;
    if (source->kind != SOURCE_INPUT) return receive(run, w);
    accept(run->regs, w->in, source->tensors, &run->host.io->inputs[input]);
    return true;
}

static bool vote(cpu_run *run, const commit_targets *targets) {
    use_host_mode(&run->host);
    bool agreed = targets->vote(NULL, run->host.io->ports.exchange, NULL, NULL, run->error);
    use_own_mode(&run->host);
    return agreed;
}

bool host_exchange(cpu_run *run, const call_work *w) {
    if (w->node->op == &op_commit) return vote(run, w->node->attrs.payload);
    for (int i = w->count - w->node->operand_count; i < w->count; i++)
        describe_tensor(&run->tensors[i], run->regs, &w->in[i]);
    return receive(run, w);
}

/* ---- Tensors that go out */

bool host_send(cpu_run *run, const call_work *w) {
    const host_callback *callback = w->node->attrs.payload;
    const run_io *io = run->host.io;
    const gy_tensor *tensors = describe_tensors(run, run->regs, w);
    if (w->node->op == &op_result)
        return result_offer(io->ports.result, tensors, w->count, run->error);
    return !ports_want_call(&io->ports, callback->feed) ||
           io->outbox->post(io->outbox, callback, tensors, run->error);
}

bool host_output(cpu_run *run, const call_work *w) {
    run_io *io = run->host.io;
    for (int i = 0; i < w->count; i++)
        describe_tensor(&io->outputs[i].tensor, run->regs, &w->in[i]);
    io->output_count = w->count;
    return true;
}

/* ---- The end of a step */

/* A variable that the run keeps elsewhere has not changed. */
static void count_writes(const cpu_run *run) {
    FOR_EACH (const plan_variable, v, run->code->plan->variables)
        if (v->is_written && run->regs[v->address].p == v->var->tensor.data) v->var->version++;
}

static bool deliver(cpu_run *run, outbox *box) {
    use_host_mode(&run->host);
    bool delivered = box->deliver(box, run->error);
    use_own_mode(&run->host);
    return delivered;
}

bool host_committed(cpu_run *run, const commit_targets *targets) {
    host_call *c = &run->host;
    const run_io *io = c->io;
    if (targets->count) count_writes(run);
    c->committed += targets->is_step;
    ports_end_step(&io->ports, true);
    if (io->outbox->bytes && !deliver(run, io->outbox)) return false;
    c->has_ended = targets->is_step && (c->committed == c->steps ||
                                        atomic_load(io->setting_changes) != io->changes_seen);
    return !c->has_ended;
}
