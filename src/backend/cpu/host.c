/* The steps that deal with the host. None of them stands in a ROWS step, so they all use the
   run's first slots. */
#include "backend/cpu/host.h"

#include "backend/cpu/vm.h"
#include "variables/variable.h"

/* ---- Variables */

/* A run reaches a variable only through one slot. What it has packed of a copy lasts until that is
   placed again. */
void host_place(void *state, int variable, void *data) {
    cpu_run *run = state;
    const plan_variable *v = &run->code->plan->variables.at[variable];
    run->slots[v->address].p = data;
    run->host.versions[variable] =
        v->is_written && data == v->var->tensor.data ? &v->var->version : NULL;
    if (data == v->var->tensor.data) return;
    FOR_EACH (const product_work *, pack, run->code->plan->kept_packs) {
        if ((*pack)->var != v->var) continue;
        run->slots[(*pack)->latest].i = unchanging_version();
        run->slots[(*pack)->version].i = -1;
    }
}

bool host_open(cpu_run *run, error *e) {
    const plan *p = run->code->plan;
    size_t size = (size_t)p->variables.count * sizeof(uint64_t *);
    run->host.versions = memory_new(&run->context->allocator, size, e);
    if (!run->host.versions) return false;
    run->host.variable_count = p->variables.count;
    for (int i = 0; i < p->variables.count; i++)
        host_place(run, i, p->variables.at[i].var->tensor.data);
    return true;
}

void host_close(cpu_run *run) { memory_free(&run->context->allocator, run->host.versions); }

/* ---- A call */

/* Whatever the host does runs in the floating-point mode of the run's caller. */
static void use_host_mode(const host_side *c) { cpu_switch_float_state(c->own_mode, c->host_mode); }
static void use_own_mode(const host_side *c) { cpu_switch_float_state(c->host_mode, c->own_mode); }

void host_begin(cpu_run *run, run_io *io, int64_t steps, error *e) {
    host_side *c = &run->host;
    c->io = io;
    c->steps = steps;
    c->committed = 0;
    c->has_ended = false;
    run->error = e;
    run->cancel = io->ports.cancel;
    c->host_mode = cpu_get_float_state();
    c->own_mode =
        run->context->keep_denormals ? c->host_mode : cpu_flushing_denormals(c->host_mode);
    use_own_mode(c);
}

int64_t host_end(cpu_run *run) {
    use_host_mode(&run->host);
    return run->host.committed;
}

/* ---- Tensors that come in */

/* Sets the slots of the tensor's address and open sizes, and is false if it does not fit. */
static inline bool accept(slot *slots, const call_tensor *to, const host_tensor *spec,
                          const gy_tensor *x) {
    if (!source_fits(spec, x)) return false;
    for (int i = 0; i < to->rank; i++)
        if (spec->shape.dims[i] == GY_ANY) slots[to->dims[i]].i = x->shape.dims[i];
    slots[to->base].p = x->data ? x->data : (char *)slots; /* an empty tensor may have no data */
    return true;
}

/* Switching there and back stalls the processor for a twentieth of a very small step. */
static bool needs_host_mode(const host_ports *ports, const host_source *source) {
    if (source->exchange) return true;
    return source->kind != SOURCE_RESULT && !ports->feeds.at[source->feed]->only_moves;
}

static bool receive(cpu_run *run, const call_work *w) {
    const host_source *source = w->node->attrs.payload;
    host_side *c = &run->host;
    bool switches = needs_host_mode(&c->io->ports, source);
    if (switches) use_host_mode(c);
    bool given = ports_receive(&c->io->ports, source, run->tensors, run->error);
    if (switches) use_own_mode(c);
    if (!given) c->has_ended = run->error->status == GY_OK;
    for (int i = 0; given && i < source->count; i++) {
        const host_tensor *spec = &source->tensors[i];
        const gy_tensor *x = &run->tensors[i];
        if (!accept(run->slots, &w->in[i], spec, x)) return source_refuse(spec, x, run->error);
    }
    return given;
}

bool host_receive(cpu_run *run, const call_work *w, int input) {
    const host_source *source = w->node->attrs.payload;
    if (source->kind != SOURCE_INPUT) return receive(run, w);
    return accept(run->slots, w->in, source->tensors, &run->host.io->inputs[input]);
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
        describe_tensor(&run->tensors[i], run->slots, &w->in[i]);
    return receive(run, w);
}

/* ---- Tensors that go out */

bool host_send(cpu_run *run, const call_work *w) {
    const host_callback *callback = w->node->attrs.payload;
    const run_io *io = run->host.io;
    const gy_tensor *tensors = describe_tensors(run->tensors, run->slots, w);
    if (w->node->op == &op_result)
        return result_offer(io->ports.result, tensors, w->count, run->error);
    return !ports_want_call(&io->ports, callback->feed) ||
           io->outbox->post(io->outbox, callback, tensors, run->error);
}

bool host_output(cpu_run *run, const call_work *w) {
    run_io *io = run->host.io;
    for (int i = 0; i < w->count; i++)
        describe_tensor(&io->outputs[i].tensor, run->slots, &w->in[i]);
    io->output_count = w->count;
    return true;
}

/* ---- The end of a step */

static bool deliver(cpu_run *run, outbox *box) {
    use_host_mode(&run->host);
    bool delivered = box->deliver(box, run->error);
    use_own_mode(&run->host);
    return delivered;
}

bool host_committed(cpu_run *run, const commit_targets *targets) {
    host_side *c = &run->host;
    const run_io *io = c->io;
    for (int i = 0, count = targets->count ? c->variable_count : 0; i < count; i++)
        if (c->versions[i]) ++*c->versions[i];
    c->committed += targets->is_step;
    ports_end_step(&io->ports, true);
    if (io->outbox->bytes && !deliver(run, io->outbox)) return false;
    c->has_ended = targets->is_step && (c->committed == c->steps ||
                                        atomic_load(io->setting_changes) != io->changes_seen);
    return !c->has_ended;
}
