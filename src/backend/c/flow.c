/* Scalar steps as statements, and control steps as loops and branches. */
#include "backend/c/writer.h"

void fail_if(c_writer *e, int at, const char *condition) {
    e->fails = true;
    say(&e->body, "if (%s) FAIL_AT(%d);", condition, at);
}

/* ---- Scalars */

static const char *applied(c_writer *e, const scalar_work *w) {
    const char *in[3] = {"", "", ""};
    for (int k = 0; k < 3 && k < w->op.in_count; k++)
        in[k] = get(e, w->in[k], operand_type(w->op, k));
    return formula(e, w->op, in);
}

/* What a load or a store reaches. */
static const char *element(c_writer *e, const scalar_work *w) {
    gy_dtype dtype = w->op.to;
    if (w->in[0] == SLOT_SELF) return get(e, slot_at(SLOT_SELF, w->offset), dtype);
    const char *start = pointer_to(e, dtype, w->in[0], w->offset), *index = get_int(e, w->in[1]);
    if (plan_knows_as(e->plan, w->in[2], gy_dtype_size(dtype)) ||
        plan_knows_as(e->plan, w->in[1], 0))
        return spell(e->arena, "%s[%s]", start, index);
    return spell(e->arena, "*(%ss *)((char *)%s + %s * %s)", c_type(dtype), start, index,
                 get_int(e, w->in[2]));
}

void write_scalar(c_writer *e, const step *s) {
    const scalar_work *w = &s->scalar;
    const char *value;
    if (s->kind == STEP_MOVE || s->kind == STEP_STORE)
        value = get(e, s->kind == STEP_MOVE ? w->in[0] : w->to, w->op.to);
    else if (s->kind == STEP_APPLY)
        value = applied(e, w);
    else if (s->kind == STEP_OFFSET)
        value = spell(e->arena, "%s + %s * %s", get_int(e, w->in[0]), get_int(e, w->in[1]),
                      get_int(e, w->in[2]));
    else
        value = element(e, w);
    say(&e->body, "%s = %s;", s->kind == STEP_STORE ? element(e, w) : set(e, w->to), value);
}

/* ---- Control */

void open_plan_loop(c_writer *e, const step *s) {
    const loop_work *w = &s->loop;
    const ir_node *node = s->origin;
    const char *index = get_int(e, w->index), *limit = get_int(e, w->limit);
    if (*node->origin.scope) say(&e->body, "/* %s */", spell_escaped(e->arena, node->origin.scope));
    if (w->reverse)
        say(&e->body, "for (; %s >= 0; %s--) {", index, index);
    else if (!node->control->enter)
        say(&e->body, "for (; %s < %s; %s++) {", index, limit, index);
    else
        say(&e->body, "for (bool go = %s; go && %s < %s; go = %s, %s++) {",
            get(e, w->enter, GY_BOOL), index, limit, get(e, w->again, GY_BOOL), index);
}

static void write_loop(c_writer *e, const step *s) {
    open_plan_loop(e, s);
    write_block(e, s->blocks[0]);
    say(&e->body, "}");
}

static void write_case(c_writer *e, const step *s) {
    gy_dtype dtype = s->origin->control->selector->type.dtype;
    const char *selector = s->block_count > 1 ? get(e, s->selector, dtype) : "";
    for (int b = 0; b < s->block_count; b++) {
        if (b == s->block_count - 1)
            say(&e->body, b ? "} else {" : "{");
        else
            say(&e->body, "%sif (%s) {", b ? "} else " : "",
                dtype == GY_BOOL ? selector : spell(e->arena, "%s == %d", selector, b));
        write_block(e, s->blocks[b]);
    }
    say(&e->body, "}");
}

void write_block(c_writer *e, const step *first) {
    for (const step *s = first; s && !writer_failed(e); s = s->next) {
        if (e->write_own(e, s)) continue;
        if (s->kind == STEP_LOOP)
            write_loop(e, s);
        else if (s->kind == STEP_CASE)
            write_case(e, s);
        else if (is_tensor_work(s))
            write_work(e, s);
        else
            write_scalar(e, s);
    }
}
