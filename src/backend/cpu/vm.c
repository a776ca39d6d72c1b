/* The virtual machine. What each instruction does is stated beside its opcode, in plan.h. */
#include "backend/cpu/vm.h"

#include <string.h>

#include "base/clock.h"
#include "variables/variable.h"

static inline bool allocate(const machine *m, const instruction *i) {
    cpu_run *run = m->run;
    growable *b = &run->buffers[i->n];
    if (!growable_reserve(b, &run->context->allocator, m->regs[i->a].i,
                          i->op == I_GROW ? b->capacity : 0, run->error))
        return false;
    m->regs[i->o].p = b->data;
    return true;
}

static gy_tensor call_tensor_of(const reg *regs, const call_tensor *t) {
    gy_tensor tensor = {0};
    describe_tensor(&tensor, regs, t);
    return tensor;
}

static void set_list(const machine *m, int r, list *l) {
    list_release(m->run->lists, m->regs[r].list);
    m->regs[r].list = l;
}

/* The only reference kernel that runs on a share of the rows. Threads share the run's scratch. */
static bool draw_share(const machine *m, const call_work *w) {
    gy_tensor counter = call_tensor_of(m->regs, w->in), out = call_tensor_of(m->regs, &w->out);
    int64_t count = tensor_count(&out), first = share_at(m, count, m->first_row);
    out.shape = GY_SHAPE(share_at(m, count, m->end_row) - first);
    out.data = (char *)out.data + first * gy_dtype_size(out.dtype);
    return w->node->op->eval(&(op_call){w->node, &counter, out, .first = first});
}

static bool call_op(const machine *m, const instruction *i) {
    const call_work *w = i->work;
    if (w->node->op == &op_random) return draw_share(m, w);
    if (w->node->op == &op_check_gradients && all_finite(m, w)) return true;
    op_call call = {w->node, describe_tensors(m->run, m->regs, w), call_tensor_of(m->regs, &w->out),
                    m->run->lists, m->run->error};
    if (i->op == I_CHECK) return w->node->op->check(&call);
    if (!i->o) return w->node->op->eval(&call);
    list *result = NULL;
    call.out.data = &result;
    bool ok = w->node->op->eval(&call);
    set_list(m, i->o, result);
    return ok;
}

static inline bool run_rows(const machine *m, const instruction *i) {
    if (i->op == I_NEST)
        nest_is_fold(i->work) ? run_fold(m, i->work) : run_map(m, i->work);
    else if (i->op == I_GEMM)
        run_gemm(m, i->work);
    else if (i->op == I_PACK)
        run_pack(m, i->work);
    else
        return call_op(m, i);
    return true;
}

/* Nothing fails in a loop that skips rows. */
static void run_chosen_rows(const machine *m, const instruction *i) {
    if (i->op == I_GEMM && run_gemm_gathered(m, i->work)) return;
    machine part = *m;
    for (int64_t row = m->first_row; row < m->end_row; row++) {
        for (part.first_row = row; row < m->end_row && row_is_chosen(m, row);) row++;
        part.end_row = row;
        if (part.first_row < part.end_row) run_rows(&part, i);
    }
}

void run_share(const machine *m, const instruction *i) { run_rows(m, i); }

static inline bool run_work(const machine *m, const instruction *i) {
    if (!m->lengths && !i->a) return run_rows(m, i);
    if (i->a)
        run_tiled(m, i);
    else
        run_chosen_rows(m, i);
    return true;
}

static void choose_rows(machine *m, const instruction *i) {
    m->lengths = (const int64_t *)(const void *)(m->regs[i->a].p + i->n);
    m->position = m->regs[i->b].i;
    m->finished = i->op == I_FINISHED_ROWS;
    if (m->pool) m->end_row = m->rows = m->regs[i->c].i; /* a thread of a fork has its share */
}

static bool run_timed(const machine *m, const instruction *i) {
    const cpu_code *code = m->run->code;
    int64_t operations = operations_of(m->regs, i), start = clock_nanoseconds();
    bool ok = run_work(m, i);
    profile_add(code->lines[i - code->plan->code.at], start, operations);
    return ok;
}

static bool is_cancelled(const cpu_run *run) {
    return atomic_load_explicit(run->cancel, memory_order_relaxed);
}

/* Any instruction from I_MOVE_LIST on. False if the call stops there. */
static inline bool perform(const machine *m, const instruction *i) {
    if (is_tensor_work(i->op)) /* one thread speaks for a fork */
        return m->run->code->lines && m->first_row == 0 ? run_timed(m, i) : run_work(m, i);
    switch (i->op) {
    case I_MOVE_LIST: set_list(m, i->o, list_retain(m->regs[i->a].list)); return true;
    case I_RECEIVE: return host_receive(m->run, i->work, i->o);
    case I_SEND: return host_send(m->run, i->work);
    case I_EXCHANGE: return host_exchange(m->run, i->work);
    case I_OUTPUT: return host_output(m->run, i->work);
    case I_DECIDE: return !is_cancelled(m->run);
    case I_COMMITTED: return host_committed(m->run, i->work);
    default: return allocate(m, i);
    }
}

static int64_t wrapped(uint64_t n) { return (int64_t)n; }

static const instruction *execute(machine *m, const instruction *i, const instruction *end);

/* ---- Forked loops, in which nothing but a cancel can stop a thread */

typedef struct fork_job {
    const machine *parent;
    const instruction *first, *end;
    int parts;
    int64_t rows, trips;
    atomic_bool stopped;
} fork_job;

static reg *file_of(const cpu_run *run, int part) {
    return run->regs + (size_t)part * (size_t)register_file_size(run->code->plan);
}

int64_t first_of_share(const int64_t *lengths, int64_t rows, int64_t trips, int part, int parts) {
    if (!lengths || part == 0 || part == parts) return rows * part / parts;
    double total = 0, before = 0;
    for (int64_t row = 0; row < rows; row++)
        total += (double)size_max(0, size_min(lengths[row], trips));
    int64_t row = 1;
    for (; row < rows; row++) {
        before += (double)size_max(0, size_min(lengths[row - 1], trips));
        double next = (double)size_max(0, size_min(lengths[row], trips));
        if (before + next / 2 >= total * part / parts) break;
    }
    return row;
}

static void run_part(void *job, int part, int worker) {
    fork_job *f = job;
    cpu_run *run = f->parent->run;
    machine m = {run, file_of(run, part), NULL, worker, .rows = f->rows};
    m.first_row = first_of_share(f->parent->lengths, f->rows, f->trips, part, f->parts);
    m.end_row = first_of_share(f->parent->lengths, f->rows, f->trips, part + 1, f->parts);
    if (execute(&m, f->first, f->end)) atomic_store(&f->stopped, true);
}

static bool run_fork(const machine *m, const instruction *fork, const instruction *end) {
    int64_t rows = m->regs[fork->a].i;
    int parts = (int)size_min(pool_threads(m->pool), rows / ROWS_PER_THREAD);
    fork_job f = {m, fork + 1, end, parts, rows, m->regs[fork->b].i, false};
    for (int part = 1; part < f.parts; part++) {
        reg *file = memcpy(file_of(m->run, part), m->regs,
                           (size_t)m->run->code->plan->registers.count * sizeof(reg));
        file[REG_SELF].p = (char *)file;
    }
    pool_run(m->pool, f.parts, run_part, &f);
    return !atomic_load(&f.stopped);
}

/* At the end of a trip, once the index has been counted. */
static bool goes_on(const reg *r, const instruction *i) {
    return i->op == I_NEXT ? r[i->o].i < r[i->b].i && r[i->a].b : r[i->o].i >= 0;
}

static const instruction *run_by_rows(const machine *m, const instruction *i) {
    machine chooser = *m;
    return execute(&chooser, i + 1, NULL);
}

/* Runs up to `end` or to I_END. Returns the instruction that stopped the call, or NULL. */
static const instruction *execute(machine *m, const instruction *i, const instruction *end) {
    cpu_run *run = m->run;
    const instruction *code = run->code->plan->code.at;
    reg *r = m->regs;
    for (const instruction *next;; i = next) {
        next = i + 1;
        if (i->op >= I_MOVE_LIST) {
            if (!perform(m, i)) return i;
            continue;
        }
        switch (i->op) {
        case I_MOVE: r[i->o] = r[i->a]; break;
        case I_ADD_F32: r[i->o].f32 = r[i->a].f32 + r[i->b].f32; break;
        case I_SUB_F32: r[i->o].f32 = r[i->a].f32 - r[i->b].f32; break;
        case I_MUL_F32: r[i->o].f32 = r[i->a].f32 * r[i->b].f32; break;
        case I_DIV_F32: r[i->o].f32 = r[i->a].f32 / r[i->b].f32; break;
        case I_ADD_F64: r[i->o].f64 = r[i->a].f64 + r[i->b].f64; break;
        case I_SUB_F64: r[i->o].f64 = r[i->a].f64 - r[i->b].f64; break;
        case I_MUL_F64: r[i->o].f64 = r[i->a].f64 * r[i->b].f64; break;
        case I_DIV_F64: r[i->o].f64 = r[i->a].f64 / r[i->b].f64; break;
        case I_ADD: r[i->o].i = wrapped((uint64_t)r[i->a].i + (uint64_t)r[i->b].i); break;
        case I_SUB: r[i->o].i = wrapped((uint64_t)r[i->a].i - (uint64_t)r[i->b].i); break;
        case I_MUL: r[i->o].i = wrapped((uint64_t)r[i->a].i * (uint64_t)r[i->b].i); break;
        case I_SIZE_MUL: r[i->o].i = size_mul(r[i->a].i, r[i->b].i); break;
        case I_SCALAR: i->kernel(1, &r[i->o], &r[i->a], &r[i->b], &r[i->c]); break;
        case I_OFFSET: r[i->o].p = r[i->a].p + r[i->b].i * r[i->c].i; break;
        case I_LOAD_1: memcpy(&r[i->o], r[i->a].p + i->n + r[i->b].i * r[i->c].i, 1); break;
        case I_LOAD_4: memcpy(&r[i->o], r[i->a].p + i->n + r[i->b].i * r[i->c].i, 4); break;
        case I_LOAD_8: memcpy(&r[i->o], r[i->a].p + i->n + r[i->b].i * r[i->c].i, 8); break;
        case I_STORE_1: memcpy(r[i->a].p + i->n + r[i->b].i * r[i->c].i, &r[i->o], 1); break;
        case I_STORE_4: memcpy(r[i->a].p + i->n + r[i->b].i * r[i->c].i, &r[i->o], 4); break;
        case I_STORE_8: memcpy(r[i->a].p + i->n + r[i->b].i * r[i->c].i, &r[i->o], 8); break;

        case I_JUMP: next = code + i->n; break;
        case I_UNLESS:
            if (!r[i->a].b) next = code + i->n;
            break;
        case I_UNLESS_IS:
            if (r[i->a].i != r[i->b].i) next = code + i->n;
            break;
        case I_ENTER:
            if (!r[i->a].b || r[i->b].i <= 0) next = code + i->n;
            break;
        case I_NEXT:
        case I_PREVIOUS:
            r[i->o].i += i->op == I_NEXT ? 1 : -1;
            if (goes_on(r, i)) {
                if (is_cancelled(run)) return i;
                next = code + i->n;
            } else if (next == end) {
                return NULL;
            }
            break;
        case I_IF_CHANGED: {
            int64_t version = (int64_t)((const gy_var *)(const void *)r[i->a].p)->version;
            if (r[i->o].i == version) next = code + i->n;
            r[i->o].i = version;
            break;
        }
        case I_FORK:
            if (r[i->a].i < 2 * ROWS_PER_THREAD) break;
            next = code + i->n;
            if (!run_fork(m, i, next)) return i;
            break;

        case I_ACTIVE_ROWS:
        case I_FINISHED_ROWS: choose_rows(m, i); break;
        case I_BY_ROWS: {
            const instruction *failed = run_by_rows(m, i);
            if (failed) return failed;
            next = code + i->n;
            break;
        }

        default: return NULL; /* I_END */
        }
    }
}

/* ---- Machine code, which hands over what it does not do itself */

/* It gives the end of a trip only when it has seen a cancel. */
const void *vm_perform(frame *f, const void *handed) {
    const machine *m = f->machine;
    const instruction *i = handed;
    if (i->op >= I_MOVE_LIST) return perform(m, i) ? NULL : i;
    if (i->op == I_BY_ROWS) return run_by_rows(m, i);
    return goes_on(m->regs, i) ? i : NULL;
}

static const instruction *run_plan(machine *m) {
    cpu_run *run = m->run;
    routine whole = run->code->emitted.whole;
    if (!whole) return execute(m, run->code->plan->code.at, NULL);
    run->frame->machine = m;
    run->frame->cancel = run->cancel;
    run->frame->buffers = run->buffers;
    return whole(run->regs, run->frame, run->arena);
}

/* ---- Failing */

static void name_trips(cpu_run *run, const ir_region *region) {
    if (!region->owner) return;
    name_trips(run, region->outer);
    const loop_site *site = map_get(&run->code->plan->loops, (uintptr_t)region->owner);
    if (!site) return;
    bool is_step = site->first_step >= 0;
    uint64_t first = is_step ? (uint64_t)run->regs[site->first_step].i : 0;
    error_name_trip(run->error, is_step, wrapped(first + (uint64_t)run->regs[site->index].i));
}

/* Only a cancel stops an instruction without setting an error. */
static void explain(cpu_run *run, const instruction *failed) {
    const plan *p = run->code->plan;
    const ir_node *node = p->origins.at[failed - p->code.at];
    if (run->error->status == GY_OK) {
        atomic_store(run->cancel, false);
        error_set(run->error, GY_CANCELLED, "cancelled");
    } else if (!(node->op->flags & OP_EFFECT)) { /* an effect has a message of its own */
        error_prepend(run->error, node->origin.subject);
    }
    error_name_scope(run->error, node->origin.scope);
    name_trips(run, node->region);
}

int64_t vm_call(void *state, run_io *io, int64_t steps, error *e) {
    cpu_run *run = state;
    const cpu_code *code = run->code;
    machine m = {run, run->regs, run->context->pool, 0, 0, 1, 1};
    host_begin(run, io, steps, e);
    int64_t start = code->lines ? clock_nanoseconds() : 0;
    const instruction *stopped = run_plan(&m);
    if (code->lines) profile_add(profile_total(run->context->profile), start, 0);
    int64_t committed = host_end(run);
    FOR_EACH (int, r, code->plan->list_registers) set_list(&m, *r, NULL);
    if (stopped && !run->host.has_ended) explain(run, stopped);
    return committed;
}
