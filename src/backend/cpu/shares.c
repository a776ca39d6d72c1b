/* Runs ROWS steps. This is where threads are chosen, since only now are all sizes known. The parts
   are dealt into shares of neighbours, one for each machine, so that the same rows come to the same
   core from one step to the next. */
#include "backend/cpu/vm.h"
#include "base/clock.h"
#include "plan/operands.h"

/* ---- When the plan is loaded */

typedef struct input_search {
    const plan *plan;
    arena *arena;
    int *seen, mark;
    VEC(int) found;
} input_search;

/* Every machine has the constants and the fixed places from the start. But a run may move one of
   its variables. */
static void see_operand(void *user, int r, operand_role role) {
    input_search *s = user;
    const slot_info *about = &s->plan->about.at[r];
    bool is_fixed = about->is_relocated || (about->constant && !about->var);
    if (r && s->seen[r] != s->mark && role != ROLE_RESULT && !is_fixed)
        VEC_PUSH(s->arena, s->found, r);
    s->seen[r] = s->mark;
}

const int *find_inputs(const plan *p, const step *rows, int *seen, arena *a) {
    input_search s = {p, a, .mark = rows->number + 1};
    s.seen = seen;
    each_operand(rows, see_operand, &s);
    VEC_PUSH(a, s.found, 0);
    return s.found.at;
}

/* ---- When it runs */

pool *threads_for(const machine *m, int64_t work) {
    if (work / SHARED_WORK < 2 || pool_threads(m->pool) == 1) return NULL;
    cpu_run *run = m->run;
    if (!run->step_start) run->step_start = clock_nanoseconds();
    return governor_allows(&run->governor, work) ? m->pool : NULL;
}

/* A step of little work never reads the clock. */
void time_step(cpu_run *run) {
    int64_t now = run->governor.jobs ? clock_nanoseconds() : 0;
    if (now) governor_end_step(&run->governor, now - run->step_start);
    run->step_start = now;
}

typedef struct rows_job {
    machine *machines;
    const step *step;
    int64_t count, size, parts;
    int shares;
} rows_job;

static const step *run_parts(const rows_job *j, machine *m, int64_t first, int64_t end) {
    const rows_work *w = &j->step->rows;
    routine emitted = code_for(m, j->step)->run;
    const step *stopped = NULL;
    for (int64_t part = first; part < end && !stopped; part++) {
        m->slots[w->part].i = part;
        m->slots[w->first].i = part * j->size;
        m->slots[w->size].i = size_min(j->size, j->count - part * j->size);
        stopped =
            emitted ? emitted(m->slots, m->frame, m->run->arena) : run_block(m, j->step->blocks[0]);
    }
    return stopped;
}

static void run_share(void *job, int share, int worker) {
    (void)worker;
    const rows_job *j = job;
    machine *m = &j->machines[share];
    m->failed = run_parts(j, m, j->parts * share / j->shares, j->parts * (share + 1) / j->shares);
}

/* The first machine words the message, and needs the numbers of the trips for that. */
static const step *take_over_failure(machine *first, const machine *m, const step *rows) {
    if (m->error->status != GY_OK) *first->error = *m->error;
    for (const step *s = m->failed->outer; s != rows; s = s->outer)
        if (s->kind == STEP_LOOP) first->slots[s->loop.index] = m->slots[s->loop.index];
    return m->failed;
}

static const step *run_shares(rows_job *j, pool *threads) {
    machine *first = j->machines, *end = first + j->shares;
    for (machine *m = first + 1; m < end; m++) {
        for (const int *r = code_for(m, j->step)->inputs; *r; r++) m->slots[*r] = first->slots[*r];
        m->frame->cancel = first->frame->cancel;
    }
    pool *kept = first->pool;
    first->pool = NULL;
    pool_run(threads, j->shares, run_share, j);
    first->pool = kept;
    const step *stopped = first->failed;
    for (machine *m = first + 1; m < end; m++) {
        if (m->failed && !stopped) stopped = take_over_failure(first, m, j->step);
        if (m->failed) error_clear(m->error);
    }
    return stopped;
}

static rows_job job_for(machine *m, const step *s, int64_t shares) {
    const rows_work *w = &s->rows;
    rows_job j = {m, s, m->slots[w->count].i, w->most};
    j.parts = size_parts(j.count, j.size);
    if (w->unit && shares > 1) {
        int64_t parts = size_parts(j.parts, shares) * shares;
        j.size = size_parts(size_parts(j.count, parts), w->unit) * w->unit;
        j.parts = size_parts(j.count, j.size);
    }
    j.shares = (int)size_min(shares, j.parts);
    return j;
}

/* If there is only one share, the products in it may have the threads. */
const step *run_rows(machine *m, const step *s) {
    int64_t work = m->slots[s->rows.work].i;
    rows_job j = job_for(m, s, size_min(m->run->machine_count, work / SHARED_WORK));
    if (j.shares <= 1) return run_parts(&j, m, 0, j.parts);
    pool *threads = threads_for(m, work);
    if (!threads) j = job_for(m, s, 1);
    return run_shares(&j, threads);
}
