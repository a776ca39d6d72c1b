/* The steps that exported code does in a way of its own: those that take memory, deal with
   the caller, or call an op's check or reference kernel. */
#include <inttypes.h>
#include <string.h>

#include "backend/c/export.h"
#include "backend/c/runtime.h"

/* The status is `GY_INVALID` unless the condition sets another. */
static void fail_because(exporter *x, int at, const char *condition, const char *cause) {
    fail_if(&x->e, at, condition);
    const char *scope = x->e.plan->steps.at[at]->origin->origin.scope;
    arena *a = x->e.arena;
    say(&x->causes, "case %d: return \"%s%s%s\";", at, spell_escaped(a, cause),
        *scope ? ", in " : "", spell_escaped(a, scope));
}

static const char *with_status(exporter *x, const char *condition, const char *status) {
    return spell(x->e.arena, "(%s) && (status = %s_%s)", condition, x->capitals, status);
}

static void write_allocation(exporter *x, int at, const allocation *w) {
    c_writer *e = &x->e;
    if (!plan_knows(e->plan, w->bytes)) {
        const char *above = spell(e->arena, "%s > %" PRId64, get_int(e, w->bytes),
                                  e->plan->buffers.at[w->buffer].bound);
        fail_because(x, at, with_status(x, above, "OUT_OF_RANGE"), "a size is above its bound");
    }
    say(&e->body, "%s = arena + %" PRId64 ";", set(e, w->to), x->buffer_offsets[w->buffer]);
}

/* ---- Inputs and outputs */

static void write_input(exporter *x, int at, const call_tensor *t, const member *m) {
    c_writer *e = &x->e;
    arena *a = e->arena;
    const char *data =
        spell(a, "%sin->%s%s", t->rank ? "" : "&", m->name, member_is_open(m) ? ".data" : "");
    const char *wrong = "0", *above = "0", *filled = "1";
    for (int i = 0; i < t->rank; i++) {
        const char *size = spell(a, "in->%s.shape[%d]", m->name, i);
        if (m->shape.dims[i] == GY_ANY) {
            say(&e->body, "%s = %s;", set(e, t->dims[i]), size);
            wrong = spell(a, "%s < 0 || %s", size, wrong);
            if (source_bound(m->spec, i) < INT64_MAX)
                above = spell(a, "%s > %" PRId64 " || %s", size, source_bound(m->spec, i), above);
            filled = spell(a, "%s && %s", size, filled);
        } else if (member_is_open(m)) {
            wrong = spell(a, "%s != %" PRId64 " || %s", size, m->shape.dims[i], wrong);
        }
        if (!m->shape.dims[i]) filled = "0";
    }
    if (t->rank) {
        wrong =
            spell(a, "%s || (%s && (!%s || (uintptr_t)%s - (uintptr_t)memory < %s_MEMORY_SIZE))",
                  wrong, filled, data, data, x->capitals);
        fail_because(
            x, at, spell(a, "%s || (%s)", wrong, with_status(x, above, "OUT_OF_RANGE")),
            spell(a, "the input %s has a wrong shape or address, or is above its bounds", m->name));
        data = spell(a, "(%s ? (const void *)%s : memory)", data, data);
    }
    say(&e->body, "%s = (char *)%s;", set(e, t->base), data);
}

static void write_output(exporter *x, const call_tensor *t, const member *m) {
    c_writer *e = &x->e;
    const char *value = t->rank ? pointer_to(e, t->dtype, t->base, t->offset)
                                : get(e, slot_at(t->base, t->offset), t->dtype);
    say(&e->body, "out->%s%s = %s;", m->name, member_is_open(m) ? ".data" : "", value);
    for (int i = 0; member_is_open(m) && i < t->rank; i++)
        say(&e->body, "out->%s.shape[%d] = %s;", m->name, i, get_int(e, t->dims[i]));
}

/* ---- Kernels */

static const char *cause_of(const ir_node *node) {
    if (node->op == &op_check) return node->attrs.payload;
    return node->origin.subject ? node->origin.subject : node->op->name;
}

static void write_kernel_call(exporter *x, const step *s) {
    c_writer *e = &x->e;
    source *out = &e->body;
    const ir_node *node = s->call->node;
    const ir_attrs *a = &node->attrs;
    int64_t n = node->op == &op_random ? (int64_t)gy_context_seed(a->payload) : a->n;
    const char *kernel = s->kind == STEP_CHECK ? node->op->check_name : node->op->eval_name;
    x->calls_kernels = true;
    x->uses_linalg = x->uses_linalg || strstr(runtime_linalg, spell(e->arena, " %s(", kernel));

    say(out, "{");
    int result = write_call_frame(e, s, n, "LISTS");
    fail_because(x, s->number, spell(e->arena, "!run_kernel(%s, &c)", kernel), cause_of(node));
    if (s->result) say(out, "list_release(LISTS, %s);", get_int(e, result));
    if (result) say(out, "%s = result;", set(e, result));
    say(out, "}");
}

static void write_list_move(c_writer *e, const scalar_work *w) {
    write_list_exchange(e, w, "LISTS");
    say(&e->body, "%s = %s;", set(e, w->to), list_in(e, w->in[0]));
}

bool write_exported(c_writer *e, const step *s) {
    exporter *x = (exporter *)e;
    switch (s->kind) {
    case STEP_MOVE:
        if (e->plan->about.at[s->scalar.to].holds != HOLDS_LIST) return false;
        write_list_move(e, &s->scalar);
        return true;
    case STEP_ALLOCATE: write_allocation(x, s->number, &s->allocation); return true;
    case STEP_CHECK:
    case STEP_CALL: write_kernel_call(x, s); return true;
    case STEP_RECEIVE:
        write_input(x, s->number, s->call->in, &x->inputs.at[s->result]);
        return true;
    case STEP_OUTPUT:
        for (int k = 0; k < s->call->count; k++)
            write_output(x, &s->call->in[k], &x->outputs.at[k]);
        return true;
    case STEP_DECIDE: say(&e->body, "/* Nothing fails from here on. */"); return true;
    default: return s->kind == STEP_COMMITTED;
    }
}
