/* Ties a program's instructions to the lines of its context's profile. */
#include "backend/cpu/vm.h"
#include "base/text.h"

enum { LABEL_SIZE = 512 };

static void add_scope(text *out, const ir_node *node) {
    if (*node->origin.scope) text_add(out, " in \"");
    text_add_escaped(out, node->origin.scope);
    if (*node->origin.scope) text_add(out, "\"");
}

static void describe_work(text *out, const instruction *i, const ir_node *node) {
    const nest *n = i->op == I_NEST ? i->work : NULL;
    if (n && nest_is_copy(n)) text_add(out, "copy for ");
    if (i->op == I_CHECK) text_add(out, "check of ");
    int fused = n ? nest_op_count(n) : 1;
    if (fused > 1) text_add(out, "%d fused ops up to ", fused);
    text_add(out, "%s", node->op->name);
    if (node->result_count == 1) text_add(out, " %s", type_name(&node->results->type).text);
    if (i->op == I_GEMM || (n && nest_is_fold(n)))
        text_add(out, " of %s", shape_name(type_shape(&node->operands[0]->type)).text);
    if (node->origin.subject) text_add(out, " (%s)", node->origin.subject);
    add_scope(out, node);
}

static void add_tiling(text *out, const tiling *t) {
    if (!t->direct) text_add(out, " [rows in %d", t->parts[0]);
    for (int i = 0; t->direct && i < t->cut_rank; i++)
        text_add(out, "%s%d", i ? "x" : " [tiles ", t->parts[i]);
    text_add(out, "]");
}

static void add_verdict(text *out, const char *done, verdict v) {
    if (v.count)
        text_add(out, "\n    %s %d op%s", done, v.count, v.count == 1 ? "" : "s");
    else
        text_add(out, "\n    %s nothing: %s", done, v.why_not ? v.why_not : "the pass is off");
}

static bool remark_on_loops(const cpu_code *code, const ir_region *region, int *number, error *e) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        const loop_site *site = map_get(&code->plan->loops, (uintptr_t)node);
        if (site && !c->first_step) {
            char remark[LABEL_SIZE];
            text out = text_into(remark, sizeof remark);
            text_add(&out, "loop %d (%s)", ++*number, node->origin.subject);
            add_scope(&out, node);
            add_verdict(&out, "lifted", c->lifted);
            add_verdict(&out, "sank", c->sunk);
            if (site->why_not_split)
                text_add(&out, "\n    is not split: %s", site->why_not_split);
            else
                text_add(&out, "\n    is split by rows");
            if (c->family)
                text_add(&out, "\n    %s",
                         site->skips_rows ? "skips finished rows"
                                          : "masks finished rows, but cannot skip them");
            if (!profile_remark(code->context->profile, remark, e)) return false;
        }
        for (int i = 0; c && i < c->region_count; i++)
            if (!remark_on_loops(code, &c->regions[i], number, e)) return false;
    }
    return true;
}

bool attach_profile(cpu_code *code, arena *a) {
    const plan *p = code->plan;
    error *e = a->error;
    code->lines = ARENA_NEW(a, profile_line *, p->code.count);
    for (int i = 0; code->lines && i < p->code.count && e->status == GY_OK; i++) {
        if (!is_tensor_work(p->code.at[i].op)) continue;
        char label[LABEL_SIZE];
        text out = text_into(label, sizeof label);
        describe_work(&out, &p->code.at[i], p->origins.at[i]);
        if (p->code.at[i].a) add_tiling(&out, &p->tilings.at[p->code.at[i].a - 1]);
        code->lines[i] = profile_line_for(code->context->profile, label, e);
    }
    if (code->emitted.why_not && e->status == GY_OK) {
        char remark[LABEL_SIZE];
        text out = text_into(remark, sizeof remark);
        text_add(&out, "no machine code: %s", code->emitted.why_not);
        profile_remark(code->context->profile, remark, e);
    }
    int loops = 0;
    return e->status == GY_OK && remark_on_loops(code, &p->graph->top, &loops, e);
}

static int64_t product_of(const reg *r, const int *dims, int count, int64_t times) {
    for (int i = 0; i < count; i++) times = size_mul(times, r[dims[i]].i);
    return times;
}

int64_t operations_of(const reg *r, const instruction *i) {
    const nest *n = i->work;
    const gemm_work *product = i->work;
    if (i->op == I_NEST) return product_of(r, n->dims, n->rank, nest_op_count(n) + nest_is_fold(n));
    return i->op == I_GEMM ? product_of(r, product->dims, product->rank, 2 * r[product->k].i) : 0;
}
