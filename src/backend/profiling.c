#include "backend/profiling.h"

#include "base/text.h"

enum { LABEL_SIZE = 512 };

static void add_scope(text *out, const ir_node *node) {
    if (*node->origin.scope) text_add(out, " in \"");
    text_add_escaped(out, node->origin.scope);
    if (*node->origin.scope) text_add(out, "\"");
}

static const step *rows_around(const step *s) {
    while (s && s->kind != STEP_ROWS) s = s->outer;
    return s;
}

/* What a nest does for the ops that it stands for, or 0 for a copy. */
static int ops_in(const nest *n) {
    int count = 0;
    for (const term *t = n->terms; t < n->terms + n->count; t++) count += t->op || t->shift_stride;
    return count;
}

static void describe_work(text *out, const step *s) {
    const ir_node *node = s->origin;
    int fused = s->kind == STEP_NEST ? ops_in(s->nest) : 1;
    if (!fused) text_add(out, "copy for ");
    if (s->kind == STEP_CHECK) text_add(out, "check of ");
    if (fused > 1) text_add(out, "%d fused ops up to ", fused);
    text_add(out, "%s", node->op->name);
    if (node->result_count == 1) text_add(out, " %s", type_name(&node->results->type).text);
    if (fused && (s->kind == STEP_PRODUCT || node->op->kind == KIND_FOLD))
        text_add(out, " of %s", shape_name(type_shape(&node->operands[0]->type)).text);
    if (node->origin.subject) text_add(out, " (%s)", node->origin.subject);
    add_scope(out, node);
    if (rows_around(s)) text_add(out, " [in parts]");
}

static void add_verdict(text *out, const char *done, verdict v) {
    if (v.count)
        text_add(out, "\n    %s %d op%s", done, v.count, v.count == 1 ? "" : "s");
    else
        text_add(out, "\n    %s nothing: %s", done, v.why_not ? v.why_not : "the pass is off");
}

static void remark_on_loop(profile *p, const step *s, int number, error *e) {
    const ir_control *c = s->origin->control;
    char remark[LABEL_SIZE];
    text out = text_into(remark, sizeof remark);
    text_add(&out, "loop %d (%s)", number, s->origin->origin.subject);
    add_scope(&out, s->origin);
    if (c->mapped.count) text_add(&out, "\n    works on %d rows at a time", c->mapped.count);
    if (c->mapped.why_not) text_add(&out, "\n    works row by row: %s", c->mapped.why_not);
    add_verdict(&out, "lifted", c->lifted);
    add_verdict(&out, "sank", c->sunk);
    if (rows_around(s))
        text_add(&out, "\n    is split by rows");
    else
        text_add(&out, "\n    is not split: %s",
                 c->split.why_not ? c->split.why_not : "the pass is off");
    if (c->family)
        text_add(&out, "\n    %s",
                 c->skips_rows ? "skips finished rows"
                               : "masks finished rows, but cannot skip them");
    profile_remark(p, remark, e);
}

bool profile_loops(profile *p, const plan *of, error *e) {
    int loops = 0;
    FOR_EACH (step *, s, of->steps)
        if ((*s)->kind == STEP_LOOP && !(*s)->loop.first_step) remark_on_loop(p, *s, ++loops, e);
    return e->status == GY_OK;
}

profile_line *profile_line_of(profile *p, const step *s, error *e) {
    char label[LABEL_SIZE];
    text out = text_into(label, sizeof label);
    describe_work(&out, s);
    return profile_line_for(p, label, e);
}

static int64_t product_of(const slot *r, const int *dims, int count, int64_t times) {
    for (int i = 0; i < count; i++) times = size_mul(times, r[dims[i]].i);
    return times;
}

int64_t operations_of(const slot *r, const step *s) {
    if (s->kind == STEP_NEST) return product_of(r, s->nest->dims, s->nest->rank, ops_in(s->nest));
    if (s->kind != STEP_PRODUCT) return 0;
    return product_of(r, s->product->dims, s->product->rank, 2 * r[s->product->k].i);
}
