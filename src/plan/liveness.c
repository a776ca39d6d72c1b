/* Gives each task a time, and finds for each value its last use and where it is wanted. A view is
   a use of what it shows, and a use inside a loop of a value from outside lasts to the loop's end.
 */
#include <limits.h>

#include "plan/planner.h"

static void number(block *b, int *time) {
    b->begin = ++*time;
    FOR_EACH (task *, entry, b->tasks) {
        task *t = *entry;
        t->position = ++*time;
        for (int i = 0; t->blocks && i < t->node->control->region_count; i++)
            number(&t->blocks[i], time);
        t->end = ++*time;
    }
    b->end = ++*time;
}

static void define(planner *p, const ir_value *x, const ir_value *view_of, int time) {
    if (!x) return;
    fact *f = fact_of(p, x);
    const ir_value *root = view_of && !in_slot(x) ? fact_of(p, view_of)->root : x;
    f->root = root ? root : view_of; /* a constant has none */
    f->defined = f->last_use = time;
}

static void use(planner *p, const ir_value *x, const task *by, int time) {
    if (!x) return;
    fact *f = fact_of(p, x);
    if (!f->root) f->root = x;
    f->escapes = f->escapes || !by || f->task != by;
    fact *root = fact_of(p, f->root);
    FOR_EACH (const task *, loop, p->loops)
        if (root->defined <= (*loop)->position && time < (*loop)->end) time = (*loop)->end;
    if (time > root->last_use) root->last_use = time;
}

/* The first wish stands. Only a value of that region can follow one. */
static void make_wish(planner *p, const ir_value *x, const ir_region *region, wish w) {
    while (p->options.reuse && x->region == region && fact_of(p, x)->wish.kind == WISH_NONE) {
        fact_of(p, x)->wish = w;
        if (!ir_is(x, &op_reshape) || in_slot(x) || op_can_fail(x->node)) return;
        w = (wish){WISH_RESHAPE, x, 0, NULL};
        x = ir_operand(x, 0);
    }
}

/* A window that moves over a tensor which is being changed in place is copied out. As a view, it
   would keep the old tensor in use, and the whole of that would be copied on every trip. */
static const ir_value *shown_by(const planner *p, const ir_node *node) {
    if (!op_is_view(node->op)) return NULL;
    const ir_value *x = node->operands[0], *root = fact_of(p, x)->root;
    bool moves = node->op == &op_slice && op_can_fail(node) && !node->operands[1]->data &&
                 root->region == node->region;
    bool changes =
        root->node->op->flags & OP_IN_PLACE || (root->port && root->port->kind == PORT_CARRY);
    return moves && changes && node->region->owner ? NULL : x;
}

static void visit_node(planner *p, const task *t, const ir_node *node) {
    int time = node->op == &op_output ? INT_MAX : t->position;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        use(p, x, t->kind == TASK_GROUP && reads_in_step(node, i) ? t : NULL, time);
        if (node->op->kind == KIND_JOIN)
            make_wish(p, x, node->region, (wish){WISH_PART, node->results, i, NULL});
        if (node->op != &op_commit) continue;
        const commit_targets *targets = node->attrs.payload;
        make_wish(p, x, node->region, (wish){WISH_VARIABLE, NULL, 0, targets->vars[i]});
    }
    for (int i = 0; i < node->result_count; i++)
        define(p, &node->results[i], shown_by(p, node), t->position);
}

static void visit_block(planner *p, const block *b);

static void visit_control(planner *p, const task *t) {
    const ir_control *c = t->node->control;
    FOR_EACH (ir_port *, port, c->ports) {
        bool scans = (*port)->kind == PORT_SCAN;
        use(p, (*port)->init, NULL, scans ? t->end : t->position);
        define(p, (*port)->param, scans ? (*port)->init : NULL, t->blocks->begin);
    }
    if (control_is_loop(c) && !VEC_PUSH(p->scratch, p->loops, t)) return;
    for (int i = 0; i < c->region_count; i++) {
        const block *b = &t->blocks[i];
        /* A stack comes first: a carry can be copied from it, but would be overwritten. */
        FOR_EACH (ir_port *, port, c->ports)
            if ((*port)->result && (*port)->kind != PORT_CARRY)
                make_wish(p, (*port)->yields[i], b->region,
                          (wish){WISH_PORT, (*port)->result, 0, NULL});
        visit_block(p, b);
        FOR_EACH (ir_port *, port, c->ports) {
            use(p, (*port)->yields[i], NULL, b->end);
            if ((*port)->kind == PORT_CARRY && !loop_varying((*port)->param))
                make_wish(p, (*port)->yields[i], b->region,
                          (wish){WISH_CARRY, (*port)->param, 0, NULL});
        }
    }
    p->loops.count -= control_is_loop(c);
    FOR_EACH (ir_port *, port, c->ports) define(p, (*port)->result, NULL, t->end);
}

static void visit_block(planner *p, const block *b) {
    FOR_EACH (task *, entry, b->tasks) {
        const task *t = *entry;
        FOR_EACH (const ir_node *, member, t->members) visit_node(p, t, *member);
        if (t->kind == TASK_NODE && t->blocks) visit_control(p, t);
        if (t->kind == TASK_NODE && !t->blocks) visit_node(p, t, t->node);
    }
}

void find_lifetimes(planner *p, block *top) {
    int time = 0;
    number(top, &time);
    visit_block(p, top);
}
