/* Orders a region's nodes, and fuses them. There is one open group for each shape and size of
   number. A map or a gather joins that of its result, and a fold or a scatter that of what it takes
   in. The group is put off until something else needs one of its values. A map that only one other
   member reads joins right before that one, so that its value is still at hand. All this takes
   linear time, and cannot make a cycle.

   Before a commit, the late nodes are put last, where they may write the variables in place. */
#include "passes/late.h"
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

/* ---- What can be fused */

/* At a single position, a gather or a scatter is only a copy to or from part of a tensor. */
bool is_fusable(const ir_node *node) {
    const op_def *op = node->op;
    if (op->kind == KIND_FOLD) return op->combines && dtype_is_float(node->results->type.dtype);
    if (op->kind != KIND_GATHER && op->kind != KIND_SCATTER)
        return op->kind == KIND_MAP && !in_slot(node->results);
    const ir_type *positions = &node->operands[1]->type;
    return !type_is_static(positions) || type_count(positions) != 1;
}

bool reads_in_step(const ir_node *node, int operand) {
    op_kind kind = node->op->kind;
    return kind == KIND_MAP || kind == KIND_FOLD || (kind == KIND_SCATTER && operand == 2);
}

static bool gives_in_step(const ir_node *node) { return op_box(node) == node->results; }

/* The number of elements on those axes, or INT64_MAX if it is open. */
static int64_t fixed_count(const ir_type *type, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++)
        count = size_mul(count, type->dims[i].of ? INT64_MAX : type->dims[i].n);
    return count;
}

bool is_short_fold(const planner *p, const ir_node *node) {
    const ir_type *box = &node->operands[0]->type;
    int end = node->attrs.axis + node->attrs.span;
    int64_t n = fixed_count(box, node->attrs.axis, end), row = p->options.target.longest_row;
    int64_t most = fixed_count(box, end, box->rank) == 1
                       ? size_min(NEST_LONGEST_ROW, row / gy_dtype_size(box->dtype))
                   : row ? NEST_LONGEST_COLUMN
                         : 0;
    /* On a GPU, all the threads of a core share a row, which pays if each core has one. */
    const ir_machine *m = &p->options.target.machine;
    if (machine_is_gpu(*m) && most == NEST_LONGEST_ROW &&
        fixed_count(box, 0, node->attrs.axis) >= m->cores)
        most = NEST_LONGEST_GPU_ROW;
    return n > 1 && n <= most;
}

static bool is_read_by_others(const planner *p, const ir_node *in_place) {
    ir_value *x = in_place->operands[0];
    return p->uses[x->id] > 1 && ir_unbroadcast(x) == x;
}

/* Whether a fold or a scatter does well to share a nest with what computes its operand. */
static bool takes_company(const planner *p, const ir_node *node) {
    enum { FEW_ROWS = 16, MOST_ELEMENTS = 1 << 16 };
    ir_value *x = node->operands[0];
    /* If the others read the tensor that it changes, that would have to be copied. A GPU shares a
       scatter out by its targets, which suits no other work. */
    if (node->op->kind == KIND_SCATTER)
        return !machine_is_gpu(p->options.target.machine) && !is_read_by_others(p, node);
    /* The nest then goes down narrow columns, which suits only the cache. */
    int first = node->attrs.axis;
    return is_short_fold(p, node) &&
           (fixed_count(&x->type, first, x->type.rank) <= MOST_ELEMENTS ||
            fixed_count(&x->type, first, first + node->attrs.span) <= FEW_ROWS);
}

/* A nest goes over its box in an order that suits its folds, or else its scatters. */
static bool gets_along(const task *group, const ir_node *node) {
    if (node->op->kind == KIND_SCATTER) return !group->fold;
    if (node->op->kind != KIND_FOLD) return true;
    const ir_node *other = group->fold;
    return !group->scatters &&
           (!other || type_same_shape(&other->results->type, &node->results->type));
}

/* ---- Ordering */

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
    if (t->kind == TASK_CHECK) {
        need(s, t->node->operands[1]);
    } else if (t->kind == TASK_NODE || t->kind == TASK_PREPARE) {
        for (int i = 0; i < t->node->operand_count; i++) need(s, t->node->operands[i]);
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

/* The size of the numbers that the node works on, or 0 if it is content with any. A vector has
   lanes of one size, so a nest that mixed them would be slow; but a few elements do not need
   vectors. */
static int lane_size(const ir_node *node) {
    enum { FEW = 16, MIXED = -1 };
    const ir_type *box = &op_box(node)->type;
    gy_dtype to = box->dtype, from = op_is_elementwise(node->op)
                                         ? node->operands[node->operand_count - 1]->type.dtype
                                         : to;
    bool is_few = fixed_count(box, 0, box->rank) <= FEW &&
                  (!box->rank || box->dims[box->rank - 1].n < FEW / 2);
    if (is_few || (from == GY_BOOL && to == GY_BOOL)) return 0;
    int size = (int)gy_dtype_size(to == GY_BOOL ? from : to);
    bool counts = dtype_is_integer(from) && dtype_is_integer(to);
    return from == GY_BOOL || to == GY_BOOL || from == to || counts ? size : MIXED;
}

/* Of several that suit, the one that has an operand. */
static task *open_group(const scheduler *s, const ir_node *node) {
    task *found = NULL;
    int size = lane_size(node);
    for (int i = 0; i < s->open_count; i++) {
        task *t = s->open[i];
        if (!type_same_shape(&op_box(t->node)->type, &op_box(node)->type) ||
            (size && t->lane_size && size != t->lane_size))
            continue;
        if (!found || fact_of(s->p, node->operands[0])->task == t) found = t;
    }
    return found;
}

/* A fold or a scatter that is a nest by itself waits like a view, so that it closes no group. */
static void stand_alone(scheduler *s, const ir_node *node) {
    task *t = task_new(s, node);
    if (!t || !VEC_PUSH(s->p->scratch, s->waiting, t)) return;
    fact_of(s->p, node->results)->task = t;
    if (node->op->kind == KIND_SCATTER) append(s, t);
}

/* Positions are checked where the node stands, so that the first mistake is the one reported. */
static void add_check(scheduler *s, const ir_node *node) {
    task *t = task_new(s, node);
    if (t) t->kind = TASK_CHECK;
    if (t) append(s, t);
}

static bool is_at_hand(const scheduler *s, const task *group, const ir_node *node, int operand) {
    const ir_value *x = node->operands[operand];
    return group && fact_of(s->p, x)->task == group && reads_in_step(node, operand) &&
           gives_in_step(x->node);
}

static void fuse(scheduler *s, const ir_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (fact_of(s->p, node->operands[i])->follows) fuse(s, node->operands[i]->node);
    if (op_can_fail(node) && !s->late) add_check(s, node);
    task *group = open_group(s, node);
    if (!gives_in_step(node) && (!s->p->options.fuse || !takes_company(s->p, node) ||
                                 (group && !gets_along(group, node)))) {
        stand_alone(s, node);
        return;
    }
    int streams = 1;
    for (int i = 0; i < node->operand_count; i++) {
        if (is_at_hand(s, group, node, i)) continue;
        need(s, node->operands[i]);
        streams++;
    }
    /* Most results stay in the group, but that is not known yet. */
    if (group && !group->scheduled &&
        (group->stream_count + streams > NEST_MOST_ACCESSES || !s->p->options.fuse))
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
    if (!group->lane_size) group->lane_size = lane_size(node);
    group->stream_count += streams;
    if (node->op->kind == KIND_FOLD) group->fold = node;
    group->scatters = group->scatters || node->op->kind == KIND_SCATTER;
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
        if (op_is_elementwise(node->op)) reader->stretch = stretch;
        for (int i = 0; i < node->operand_count; i++) {
            const ir_value *x = node->operands[i];
            fact *f = fact_of(p, x);
            if (x->region != region || f->stretch != stretch || p->uses[x->id] != 1 ||
                !reads_in_step(node, i))
                continue;
            f->follows =
                p->is_late[x->id] == p->is_late[node->results->id] && f->laziness < MAX_LAZINESS;
            if (f->follows && f->laziness >= reader->laziness) reader->laziness = f->laziness + 1;
        }
    }
}

static void add_node(scheduler *s, const ir_node *node) {
    /* What still has to read a tensor goes before what changes it, which would else need a copy. */
    if (node->op->flags & OP_IN_PLACE && is_read_by_others(s->p, node)) flush(s);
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

static bool is_late(const planner *p, const ir_node *node) {
    return node->result_count == 1 && p->is_late[node->results->id];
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
    int commit = find_commit(region);
    if (p->options.fuse) find_followers(p, region);
    if (commit >= 0) add_step(&s, commit);
    for (int i = commit + 1; i < region->nodes.count; i++) add_node(&s, region->nodes.at[i]);
    flush(&s);
    return !planner_failed(p);
}
