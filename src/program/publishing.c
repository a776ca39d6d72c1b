/* Hands sets of weights from a thread that trains to a run on another, through three copies. The
   run has one and the publisher one. Each swaps its own for the third in a single atomic step, so
   neither ever waits, and no copy is in two hands. */
#include <string.h>

#include "gyre/binding.h"
#include "program/run.h"
#include "variables/variable.h"

enum { SETS = 3, IS_NEW = 4 };

struct gy_publisher {
    atomic_int references; /* the user's and the run's */
    gy_program *program;   /* the run's */
    char *memory;          /* the three sets, and then the variables that the run assigns */
    int64_t set_bytes, editions[SETS];

    atomic_int between; /* a set, with IS_NEW if the run has not seen it */
    int writing, reading;
    int64_t published;

    int count;
    struct copied {
        gy_var *source; /* NULL if it is not published */
        int64_t offset;
    } variables[]; /* as in the plan */
};

static char *copy_in(const gy_publisher *p, int set, int variable) {
    return p->memory + set * p->set_bytes + p->variables[variable].offset;
}

static void write_set(gy_publisher *p, error *e) {
    for (int i = 0; i < p->count; i++) {
        const gy_var *source = p->variables[i].source;
        if (source)
            memcpy(copy_in(p, p->writing, i), variable_value(source, e).data, source->bytes);
    }
    p->editions[p->writing] = p->published;
    if (e->status == GY_OK) p->writing = atomic_exchange(&p->between, p->writing | IS_NEW) % IS_NEW;
}

gy_status gy_publish(gy_publisher *publisher) {
    if (!publisher) return GY_INVALID;
    error e = {0};
    publisher->published++;
    write_set(publisher, &e);
    return context_report(publisher->program->context, &e);
}

void take_newest_weights(gy_run *run) {
    gy_publisher *p = run->publisher;
    if (!(atomic_load_explicit(&p->between, memory_order_relaxed) & IS_NEW)) return;
    p->reading = atomic_exchange(&p->between, p->reading) % IS_NEW;
    for (int i = 0; i < p->count; i++)
        if (p->variables[i].source)
            run->program->backend->place(run->state, i, copy_in(p, p->reading, i));
}

int64_t gy_run_edition(const gy_run *run) {
    return run && run->publisher ? run->publisher->editions[run->publisher->reading] : 0;
}

/* ---- Setting up */

/* A dial has no name by which another context could have it, and so stays the run's own. */
static gy_var *source_of(gy_var *var, gy_context *source, error *e) {
    gy_var *found = NULL;
    if (!source || var->is_dial) return var;
    if (gy_var_resolve(source, var->name, &found) != GY_OK)
        error_set(e, GY_INVALID, "%s", gy_context_message(source));
    else if (!found)
        error_set(e, GY_INVALID, "the source has no variable \"%s\"", var->name);
    return found && variable_check_type(found, var->tensor, e) ? found : NULL;
}

/* A run that shares its program with an earlier one has its kept states already. */
static bool needs_own_copy(const gy_run *run, int i) {
    const plan_variable *v = &run->program->plan.variables.at[i];
    return v->is_written && i != run->counter && (run->has_variables || !v->var->is_kept_state);
}

/* Gives the bytes of the variables that the run assigns. */
static int64_t lay_out(gy_publisher *p, const gy_run *run, gy_context *source, error *e) {
    int64_t own_bytes = 0;
    for (int i = 0; i < p->count && e->status == GY_OK; i++) {
        const plan_variable *v = &run->program->plan.variables.at[i];
        bool is_published = !v->is_written && i != run->counter;
        int64_t *end = is_published ? &p->set_bytes : &own_bytes;
        p->variables[i] = (struct copied){
            is_published ? gy_var_retain(source_of(v->var, source, e)) : NULL, *end};
        if (is_published || needs_own_copy(run, i)) *end += size_aligned((int64_t)v->var->bytes);
    }
    return own_bytes;
}

static bool attach(gy_publisher *p, gy_run *run, gy_context *source, error *e) {
    int64_t own_bytes = lay_out(p, run, source, e), bytes = SETS * p->set_bytes + own_bytes;
    if (e->status != GY_OK || !(p->memory = memory_new(&run->context->allocator, (size_t)bytes, e)))
        return false;
    const plan_variable *used = run->program->plan.variables.at;
    for (int i = 0; i < p->count; i++)
        if (needs_own_copy(run, i))
            memcpy(copy_in(p, SETS, i), variable_value(used[i].var, e).data, used[i].var->bytes);
    write_set(p, e);
    memory_touch(p->memory, bytes);
    if (e->status != GY_OK) return false;
    for (int i = 0; i < p->count; i++)
        if (needs_own_copy(run, i))
            run->program->backend->place(run->state, i, copy_in(p, SETS, i));
    atomic_fetch_add(&p->references, 1);
    run->publisher = p;
    run->draws.keeps_apart = true;
    take_newest_weights(run);
    return true;
}

gy_status gy_publisher_new(gy_run *run, gy_context *source, gy_publisher **out) {
    if (out) *out = NULL;
    if (!run_is_idle(run)) return GY_INVALID;
    gy_context *context = run->context;
    if (!out || run->publisher)
        return context_fail(context, GY_INVALID,
                            out ? "publisher_new: the run has one already"
                                : "publisher_new: there is no place for it");
    error e = {0};
    if (source && !context_check(source, &e)) return context_report(context, &e);
    int count = run->program->plan.variables.count;
    gy_publisher *p =
        memory_zeroed(&context->allocator, sizeof *p + (size_t)count * sizeof *p->variables, &e);
    if (p) {
        atomic_fetch_add(&run->program->references, 1);
        *p = (gy_publisher){1, run->program, .writing = 1, .reading = 2, .count = count};
        if (attach(p, run, source, &e))
            *out = p;
        else
            gy_publisher_free(p);
    }
    error_prepend(&e, "publisher_new");
    return context_report(context, &e);
}

void gy_publisher_free(gy_publisher *publisher) {
    if (!publisher || atomic_fetch_sub(&publisher->references, 1) > 1) return;
    gy_program *program = publisher->program;
    gy_context *context = program->context;
    for (int i = 0; i < publisher->count; i++) gy_var_free(publisher->variables[i].source);
    memory_free(&context->allocator, publisher->memory);
    memory_free(&context->allocator, publisher);
    gy_program_free(program);
}
