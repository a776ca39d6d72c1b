/* Checks that replicas cannot wait for each other for ever. Every replica must come to each
   exchange, so an exchange may stand only under branches and loops that take the same course on all
   of them. That is so if the course follows from constants, from exchanges, and from variables to
   which only such values are ever assigned. */
#include "trace/agreement.h"

#include "ir/uses.h"
#include "ops/ops.h"
#include "trace/tracer.h"

typedef struct survey {
    ir_graph *g;
    arena *scratch;
    bool *differs; /* between replicas, by value id */
    map variables; /* those that differ */
    bool found, changed;
} survey;

static void look_at(void *user, const ir_value *x) {
    survey *s = user;
    s->found = s->found || (x && s->differs[x->id]);
}

static void mark(survey *s, const ir_value *x) {
    if (!x || !s->found || s->differs[x->id]) return;
    s->differs[x->id] = s->changed = true;
}

static void visit_commit(survey *s, const ir_node *node) {
    const commit_targets *targets = node->attrs.payload;
    for (int i = 0; i < targets->count; i++) {
        uintptr_t key = (uintptr_t)targets->vars[i];
        if (!s->differs[node->operands[i]->id] || map_get(&s->variables, key)) continue;
        s->changed = map_put(&s->variables, s->scratch, key, s) || s->changed;
    }
}

static void refuse_divergence(ir_graph *g, ir_origin origin) {
    g->origin = origin;
    ir_fail(g, "replicas cannot meet under a condition or in a loop that may differ between them");
}

static void visit(survey *s, const ir_region *region, bool diverges);

static void visit_control(survey *s, const ir_control *c, bool diverges) {
    bool own = s->found && !c->first_step;
    if (c->enter) mark(s, c->count);
    for (int i = 0; i < c->region_count; i++) visit(s, &c->regions[i], diverges || own);
    FOR_EACH (ir_port *, port, c->ports) {
        s->found = own;
        look_at(s, (*port)->init);
        for (int i = 0; i < c->region_count; i++) look_at(s, (*port)->yields[i]);
        mark(s, (*port)->param);
        mark(s, (*port)->result);
    }
}

static void visit(survey *s, const ir_region *region, bool diverges) {
    FOR_EACH_NODE (node, region) {
        const op_def *op = node->op;
        s->found = op == &op_input || op == &op_source || op == &op_random ||
                   (op == &op_load && map_get(&s->variables, (uintptr_t)node->attrs.payload));
        ir_each_operand(node, look_at, s);
        const host_source *source = node->attrs.payload;
        if (op == &op_source && source_is_collective(source)) {
            if (diverges && source->kind == SOURCE_COLLECTIVE)
                refuse_divergence(s->g, node->origin);
            continue;
        }
        for (int i = 0; i < node->result_count; i++) mark(s, &node->results[i]);
        if (op == &op_commit) visit_commit(s, node);
        if (node->control) visit_control(s, node->control, diverges);
    }
}

void check_agreement(gy_trace *t) {
    survey s = {t->g, trace_temporary(t), ARENA_NEW(trace_temporary(t), bool, t->g->value_count)};
    for (s.changed = true; s.changed && !trace_failed(t);) {
        s.changed = false;
        visit(&s, &t->g->top, false);
    }
}
