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
    run->cancel = io->cancel;
    use_own_mode(&run->host);
}

int64_t host_end(cpu_run *run) {
    use_host_mode(&run->host);
    return run->host.committed;
}

/* ---- Tensors that come in */

static void accept(reg *regs, const call_tensor *to, const struct host_tensor *spec,
                   const gy_tensor *x) {
    for (int i = 0; i < to->rank; i++)
        if (spec->shape.dims[i] == GY_ANY) regs[to->dims[i]].i = x->shape.dims[i];
    regs[to->base].p = x->data ? x->data : (char *)regs; /* an empty tensor may have no data */
}

static bool fits(const struct host_tensor *spec, const gy_tensor *x, error *e) {
    for (int i = 0; i < spec->shape.rank; i++) {
        int64_t size = x->shape.dims[i];
        bool open = spec->shape.dims[i] == GY_ANY;
        if (open ? size < 0 || size > source_bound(spec, i) : size != spec->shape.dims[i])
            return error_set(e, GY_INVALID, "a source gave %s, which does not fit %s or its bounds",
                             shape_name(x->shape).text, shape_name(spec->shape).text);
    }
    return true;
}

static bool call_source(cpu_run *run, const call_work *w) {
    const host_source *source = w->node->attrs.payload;
    gy_tensor *tensors = run->tensors;
    for (int i = 0; i < source->count; i++)
        tensors[i] = (gy_tensor){w->in[i].dtype, source->tensors[i].shape, NULL};
    if (source->cancel) *source->cancel = run->cancel;
    for (int i = source->count; i < w->count; i++)
        describe_tensor(&tensors[i], run->regs, &w->in[i]);
    use_host_mode(&run->host);
    bool given = source_call(source, tensors + source->count, tensors, run->error);
    use_own_mode(&run->host);
    if (!given) return error_set(run->error, GY_INVALID, "a source failed");
    for (int i = 0; i < source->count; i++) {
        if (!fits(&source->tensors[i], &tensors[i], run->error)) return false;
        accept(run->regs, &w->in[i], &source->tensors[i], &tensors[i]);
    }
    return true;
}

bool host_receive(cpu_run *run, const call_work *w, int input) {
    const host_source *source = w->node->attrs.payload;
    if (!source->name) return call_source(run, w);
    accept(run->regs, w->in, source->tensors, &run->host.io->inputs[input]);
    return true;
}

bool host_exchange(cpu_run *run, const call_work *w) {
    if (w->node->op != &op_commit) return call_source(run, w);
    const veto *v = &((const commit_targets *)w->node->attrs.payload)->veto;
    use_host_mode(&run->host);
    bool allowed = v->allows(v->user, run->error);
    use_own_mode(&run->host);
    return allowed;
}

/* ---- Tensors that go out */

bool host_send(cpu_run *run, const call_work *w) {
    const host_callback *callback = w->node->attrs.payload;
    outbox *box = run->host.io->outbox;
    if (callback->muted && *callback->muted) return true;
    return box->post(box, callback, describe_tensors(run, run->regs, w), run->error);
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

bool host_committed(cpu_run *run, const commit_targets *targets) {
    host_call *c = &run->host;
    if (targets->count) count_writes(run);
    c->committed += targets->is_step;
    if (c->io->outbox->bytes) use_host_mode(c);
    bool switched = c->io->outbox->bytes,
         delivered = c->io->outbox->deliver(c->io->outbox, run->error);
    if (switched) use_own_mode(c);
    c->has_ended = delivered && c->committed == c->steps;
    return delivered && !c->has_ended;
}
