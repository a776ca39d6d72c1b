/* Orders a region's nodes, and fuses them. There is one open group for each shape; an elementwise
   node joins it, and the group is put off until something else needs one of its values. A node that
   only one other such node reads joins right before that one, so that its value stays in the tile.

   Before a commit, the nodes that only lead to it and cannot fail are put last. These late nodes
   may write the variables in place. */
#include "plan/planner.h"

enum { MAX_OPEN = 32, MAX_LAZINESS = 16 };

typedef struct scheduler {
    planner *p;
    block *block;
    VEC(task *) waiting; /* groups and views, some of which may have been scheduled since */
    task *open[MAX_OPEN];
    int open_count;
    bool late;
} scheduler;

static task *task_new(scheduler *s, const ir_node *node) {
    task *t = ARENA_NEW(s->p->scratch, task, 1);
    if (t) *t = (task){.node = node, .late = s->late};
    return t;
}

static void append(scheduler *s, task *t);

static void need(scheduler *s, const ir_value *x) {
    task *t = x && x->region == s->block->region ? fact_of(s->p, x)->task : NULL;
    if (t && !t->scheduled) append(s, t);
}

static void need_sizes(scheduler *s, const ir_node *node) {
    for (int i = 0; node->result_count == 1 && i < node->results->type.rank; i++)
        need(s, node->results->type.dims[i].of);
}

static void append(scheduler *s, task *t) {
    t->scheduled = true;
    if (t->kind == TASK_NODE || t->kind == TASK_PREPARE) {
        for (int i = 0; i < t->node->operand_count; i++) need(s, t->node->operands[i]);
        if (t->node->op == &op_matmul) need(s, fact_of(s->p, t->node->results)->lengths);
        need_sizes(s, t->node);
    }
    for (int i = 0; i < s->open_count; i++)
        if (s->open[i] == t) s->open[i] = s->open[--s->open_count];
    VEC_PUSH(s->p->scratch, s->block->tasks, t);
}

static void flush(scheduler *s) {
    FOR_EACH (task *, t, s->waiting)
        if (!(*t)->scheduled) append(s, *t);
    s->waiting.count = 0;
}

static task *open_group(const scheduler *s, const ir_node *node) {
    for (int i = 0; i < s->open_count; i++)
        if (type_same_shape(&s->open[i]->node->results->type, &node->results->type))
            return s->open[i];
    return NULL;
}

static void fuse(scheduler *s, const ir_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (fact_of(s->p, node->operands[i])->follows) fuse(s, node->operands[i]->node);
    task *group = open_group(s, node);
    int streams = 1;
    for (int i = 0; i < node->operand_count; i++) {
        if (group && fact_of(s->p, node->operands[i])->task == group) continue;
        need(s, node->operands[i]);
        streams++;
    }
    /* Most results stay in the group, but that is not known yet. */
    if (group && !group->scheduled &&
        (group->stream_count + streams > NEST_MOST_ACCESSES ||
         group->members.count == NEST_MOST_OPS || !s->p->options.fuse))
        append(s, group);
    if (!group || group->scheduled) {
        if (s->open_count == MAX_OPEN) append(s, s->open[0]);
        group = task_new(s, node);
        if (!group || !VEC_PUSH(s->p->scratch, s->waiting, group)) return;
        group->kind = TASK_GROUP;
        s->open[s->open_count++] = group;
        streams = 1 + node->operand_count;
    }
    group->node = node;
    group->stream_count += streams;
    VEC_PUSH(s->p->scratch, group->members, node);
    fact_of(s->p, node->results)->task = group;
}

/* A view of a waiting value waits too, so that it does not close the group. */
static bool waits(scheduler *s, task *t) {
    const ir_node *node = t->node;
    if (!op_is_view(node->op) || node->operands[0]->region != node->region) return false;
    const fact *source = fact_of(s->p, node->operands[0]);
    int laziness = is_fusable(node->operands[0]->node) ? 0 : source->laziness;
    if (!source->task || source->task->scheduled || laziness == MAX_LAZINESS) return false;
    fact_of(s->p, node->results)->laziness = laziness + 1;
    return VEC_PUSH(s->p->scratch, s->waiting, t);
}

/* None is put off past a loop, a case or an effect, or into the commit phase. */
static void find_followers(planner *p, const ir_region *region) {
    int stretch = 1;
    FOR_EACH_NODE (node, region) {
        stretch += node->control || node->op->flags & OP_EFFECT;
        if (!is_fusable(node)) continue;
        fact *reader = fact_of(p, node->results);
        reader->stretch = stretch;
        for (int i = 0; i < node->operand_count; i++) {
            const ir_value *x = node->operands[i];
            fact *f = fact_of(p, x);
            if (x->region != region || f->stretch != stretch || p->uses[x->id] != 1) continue;
            f->follows = f->late == reader->late && f->laziness < MAX_LAZINESS;
            if (f->follows && f->laziness >= reader->laziness) reader->laziness = f->laziness + 1;
        }
    }
}

static void add_node(scheduler *s, const ir_node *node) {
    if (is_fusable(node)) {
        if (!fact_of(s->p, node->results)->follows) fuse(s, node);
        return;
    }
    task *t = task_new(s, node);
    if (!t) return;
    for (int i = 0; i < node->result_count; i++) fact_of(s->p, &node->results[i])->task = t;
    if (waits(s, t)) return;
    const ir_control *c = node->control;
    if (c || node->op == &op_commit) flush(s);
    append(s, t);
    if (c) t->blocks = ARENA_NEW(s->p->scratch, block, c->region_count);
    for (int i = 0; c && t->blocks && i < c->region_count; i++)
        schedule(s->p, &t->blocks[i], &c->regions[i]);
    if (node->op == &op_commit) VEC_PUSH(s->p->scratch, s->p->commits, t);
}

/* ---- The commit phase */

/* An op that works in place may be late if only the tensor that it changes is: then the rest can
   be checked beforehand. */
static void find_late(planner *p, const ir_region *region, int commit) {
    for (int at = commit; at >= 0; at--) {
        const ir_node *node = region->nodes.at[at];
        bool in_place = node->op->flags & OP_IN_PLACE;
        if (at < commit) {
            if (node->result_count != 1 || node->op->flags & OP_EFFECT) continue;
            fact *f = fact_of(p, node->results);
            bool safe = op_is_elementwise(node->op) || (op_is_view(node->op) && !op_can_fail(node));
            bool fixed = (safe || in_place) && type_is_static(&node->results->type);
            f->late = f->late_users && f->late_users == p->uses[node->results->id] && fixed;
            if (!f->late) continue;
        }
        for (int i = 0; i < (in_place ? 1 : node->operand_count); i++)
            fact_of(p, node->operands[i])->late_users++;
    }
}

static bool is_late(const planner *p, const ir_node *node) {
    return node->result_count == 1 && fact_of(p, node->results)->late;
}

static void add_step(scheduler *s, int commit) {
    const ir_region *region = s->block->region;
    for (int i = 0; i < commit; i++)
        if (!is_late(s->p, region->nodes.at[i])) add_node(s, region->nodes.at[i]);
    flush(s);
    for (int i = 0; i <= commit; i++) {
        const ir_node *node = region->nodes.at[i];
        task *t = i == commit || (is_late(s->p, node) && node->op->flags & OP_IN_PLACE)
                      ? task_new(s, node)
                      : NULL;
        if (!t) continue;
        t->kind = i == commit ? TASK_DECIDE : TASK_PREPARE;
        append(s, t);
    }
    s->late = true;
    for (int i = 0; i <= commit; i++)
        if (i == commit || is_late(s->p, region->nodes.at[i])) add_node(s, region->nodes.at[i]);
    s->late = false;
}

bool schedule(planner *p, block *b, const ir_region *region) {
    scheduler s = {.p = p, .block = b};
    b->region = region;
    int commit = region->nodes.count - 1;
    while (commit >= 0 && region->nodes.at[commit]->op != &op_commit) commit--;
    if (p->options.reuse) find_late(p, region, commit);
    if (p->options.fuse) find_followers(p, region);
    if (commit >= 0) add_step(&s, commit);
    for (int i = commit + 1; i < region->nodes.count; i++) add_node(&s, region->nodes.at[i]);
    flush(&s);
    return !planner_failed(p);
}
