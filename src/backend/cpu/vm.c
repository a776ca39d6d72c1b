/* The virtual machine walks a plan's tree. What each step does is stated in plan.h. Usually machine
   code does the walking instead, and hands over only the steps that it does not do itself. */
#include "backend/cpu/vm.h"

#include <string.h>

#include "backend/profiling.h"
#include "base/clock.h"

static bool is_cancelled(const cpu_run *run) {
    return atomic_load_explicit(run->cancel, memory_order_relaxed);
}

/* ---- Scalars and memory */

static void set_list(const machine *m, int r, list *l) {
    list_release(m->lists, m->slots[r].list);
    m->slots[r].list = l;
}

/* With a size that the compiler knows, this is one instruction and no call. */
static inline void copy_element(void *to, const void *from, gy_dtype dtype) {
    if (dtype == GY_F64 || dtype == GY_I64)
        memcpy(to, from, 8);
    else if (dtype == GY_F32 || dtype == GY_I32)
        memcpy(to, from, 4);
    else
        memcpy(to, from, 1);
}

static inline void run_scalar(const machine *m, const step *s) {
    const scalar_work *w = &s->scalar;
    slot *r = m->slots, *to = &r[w->to], *a = &r[w->in[0]], *b = &r[w->in[1]], *c = &r[w->in[2]];
    if (s->kind == STEP_APPLY)
        code_for(m, s)->kernel(1, to, a, b, c);
    else if (s->kind == STEP_OFFSET)
        to->p = a->p + b->i * c->i;
    else if (s->kind == STEP_LOAD)
        copy_element(to, a->p + w->offset + b->i * c->i, w->op.to);
    else if (s->kind == STEP_STORE)
        copy_element(a->p + w->offset + b->i * c->i, to, w->op.to);
    else if (m->run->code->plan->about.at[w->to].holds == HOLDS_LIST)
        set_list(m, w->to, list_retain(a->list));
    else
        *to = *a;
}

static bool allocate(const machine *m, const allocation *w) {
    growable *b = &m->buffers[w->buffer];
    int64_t bytes = m->slots[w->bytes].i;
    bool fits = b->data && (uint64_t)bytes <= (uint64_t)b->capacity;
    if (!fits)
        fits = growable_grow(b, &m->run->locked, bytes, w->keeps ? b->capacity : 0, m->error);
    m->slots[w->to].p = b->data;
    return fits;
}

/* ---- Tensor work */

static bool call_op(const machine *m, const step *s) {
    const call_work *w = s->call;
    if (w->node->op == &op_check_gradients && all_finite(m, w)) return true;
    op_call call = {w->node, describe_tensors(m->tensors, m->slots, w), {0}, m->lists, m->error};
    describe_tensor(&call.out, m->slots, &w->out);
    if (s->kind == STEP_CHECK) return w->node->op->check(&call);
    if (!s->result) return w->node->op->eval(&call);
    list *result = NULL;
    call.out.data = &result;
    bool ok = w->node->op->eval(&call);
    set_list(m, s->result, result);
    return ok;
}

/* A step's own routine neither fails nor hands anything over. */
static inline bool run_work(const machine *m, const step *s) {
    const step_code *code = code_for(m, s);
    if (code->run)
        code->run(m->slots, m->frame, m->run->arena);
    else if (s->kind == STEP_PRODUCT)
        run_product(m, s);
    else if (s->kind == STEP_NEST)
        run_tiles(s->nest, code->tiles, m->slots, m->tiles);
    else if (s->kind == STEP_PACK)
        run_pack(m, s);
    else
        return call_op(m, s);
    return true;
}

/* Within a ROWS step, only the first machine is timed. */
static inline bool run_timed(const machine *m, const step *s) {
    profile_line *line = code_for(m, s)->line;
    if (!line || m != m->run->machines) return run_work(m, s);
    int64_t operations = operations_of(m->slots, s), start = clock_nanoseconds();
    bool ok = run_work(m, s);
    profile_add(line, start, operations);
    return ok;
}

/* ---- Control */

/* At the end of a trip, once the index has been counted. */
static bool goes_on(const slot *r, const loop_work *w) {
    return w->reverse ? r[w->index].i >= 0 : r[w->index].i < r[w->limit].i && r[w->again].b;
}

static const step *run_loop(machine *m, const step *s) {
    const loop_work *w = &s->loop;
    slot *r = m->slots;
    if (!r[w->enter].b || r[w->limit].i <= 0) return NULL;
    for (;;) {
        const step *stopped = run_block(m, s->blocks[0]);
        if (stopped) return stopped;
        r[w->index].i += w->reverse ? -1 : 1;
        if (!goes_on(r, w)) return NULL;
        if (is_cancelled(m->run)) return s;
    }
}

static const step *run_case(machine *m, const step *s) {
    gy_dtype dtype = s->origin->control->selector->type.dtype;
    return run_block(m, s->blocks[case_choice(dtype, &m->slots[s->selector], s->block_count)]);
}

static bool run_host(cpu_run *run, const step *s) {
    switch (s->kind) {
    case STEP_RECEIVE: return host_receive(run, s->call, s->result);
    case STEP_SEND: return host_send(run, s->call);
    case STEP_EXCHANGE: return host_exchange(run, s->call);
    case STEP_OUTPUT: return host_output(run, s->call);
    case STEP_DECIDE: return !is_cancelled(run);
    default: break;
    }
    const commit_targets *targets = s->origin->attrs.payload;
    if (run->step_start && targets->is_step) time_step(run);
    return host_committed(run, targets);
}

static inline const step *run_step(machine *m, const step *s) {
    if (s->kind < STEP_ALLOCATE) return run_scalar(m, s), NULL;
    if (s->kind == STEP_ALLOCATE) return allocate(m, &s->allocation) ? NULL : s;
    if (s->kind < STEP_LOOP) return run_timed(m, s) ? NULL : s;
    if (s->kind > STEP_ROWS) return run_host(m->run, s) ? NULL : s;
    return s->kind == STEP_ROWS   ? run_rows(m, s)
           : s->kind == STEP_LOOP ? run_loop(m, s)
                                  : run_case(m, s);
}

const step *run_block(machine *m, const step *first) {
    const step *stopped = NULL;
    for (const step *s = first; s && !stopped; s = s->next) stopped = run_step(m, s);
    return stopped;
}

/* Machine code hands over a loop only at the end of a trip, and when it has seen a cancel. */
const void *vm_perform(frame *f, const void *handed) {
    machine *m = f->machine;
    const step *s = handed;
    if (s->kind == STEP_LOOP) return goes_on(m->slots, &s->loop) ? s : NULL;
    return run_step(m, s);
}

/* ---- A call */

int64_t vm_call(void *state, run_io *io, int64_t steps, error *e) {
    cpu_run *run = state;
    const cpu_code *code = run->code;
    machine *m = run->machines;
    profile *timed = run->context->profile;
    host_begin(run, io, steps, e);
    m->error = e;
    if (run->step_start) run->step_start = clock_nanoseconds();
    m->frame->cancel = run->cancel;
    int64_t start = timed ? clock_nanoseconds() : 0;
    const step *stopped = code->emitted.whole ? code->emitted.whole(m->slots, m->frame, run->arena)
                                              : run_block(m, code->plan->first);
    if (timed) profile_add(profile_total(timed), start, 0);
    if (run->governor.jobs) time_step(run);
    int64_t committed = host_end(run);
    for (int i = 0; i < run->machine_count; i++)
        FOR_EACH (int, r, code->plan->list_slots) set_list(m + i, *r, NULL);
    if (stopped && !run->host.has_ended) explain_stop(stopped, run->slots, run->cancel, e);
    return committed;
}
