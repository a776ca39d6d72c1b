/* Goes through each region, and grows the best group from each node that is not in one yet. */
#include "passes/late.h"
#include "passes/split/splitter.h"

enum { EVERY_AXIS = (1 << GY_MAX_RANK) - 1 };

/* The node's tensor that has all the axes which it could be split along. */
static const ir_value *seed_value(const ir_node *node) {
    enum { LEAST_WORK = 1024 };
    if (node->control) return widest_port(node->control);
    if (node->result_count != 1 ||
        guess_work(node) < (type_is_static(&op_box(node)->type) ? LEAST_WORK : 1))
        return NULL;
    return node->op->kind == KIND_FOLD ? node->operands[0] : node->results;
}

/* The axis that takes in the most work wins, unless the user has cut another into tiles. A later
   axis must win clearly, since its parts lie scattered in memory. */
static row_group best_group(splitter *s, const node_vec *nodes, int at) {
    unsigned tried = s->tried[nodes->at[at]->id];
    const ir_value *x = tried == EVERY_AXIS ? NULL : seed_value(nodes->at[at]);
    int64_t most = -1;
    int best = WHOLE;
    const ir_control *loop = nodes->at[at]->control;
    if (x && loop) best = best_axis_of_loop(s, loop, x);
    for (int axis = 0; x && !loop && axis < x->type.rank; axis++) {
        if (dim_is(x->type.dims[axis], 1) || tried >> axis & 1) continue;
        row_group all = grow(s, nodes, at, x, axis);
        if (!all.members.count) continue;
        int64_t score = reads_tiles(s, &all) ? INT64_MAX : all.work;
        if (score <= (best == WHOLE ? most : size_add(most, most / 4))) continue;
        most = score;
        best = axis;
    }
    if (best == WHOLE) return (row_group){0};
    return grow(s, nodes, at, x, best);
}

/* Sorts the nodes that the group spans into those in front of it, its own, and those behind it.
   Gives the position of its own. */
static int gather_members(const splitter *s, node_vec *nodes, int at, const row_group *all) {
    int count = all->end - at, members = at;
    const ir_node **span =
        arena_copy(s->r->scratch, nodes->at + at, (size_t)count * sizeof(ir_node *));
    for (standing stands = APART; span && stands <= BEHIND; stands++) {
        if (stands == INSIDE) members = at;
        for (int i = 0; i < count; i++)
            if (s->standing[span[i]->id] == stands) nodes->at[at++] = span[i];
    }
    return members;
}

static void copy_alone(splitter *s, const ir_node *node) {
    const ir_control *c = node->control;
    if (!c || !control_is_loop(c)) {
        rewrite_node(s->r, node);
        return;
    }
    const ir_value *x = seed_value(node);
    s->trial++;
    const char *why = x && x->type.rank ? note_loop(s, c, x, 0, NULL) : "it has no rows";
    s->r->g->origin = node->origin;
    ir_control *copy = rewrite_loop(s->r, c);
    if (copy && !c->skips_rows)
        copy->split = (verdict){0, why ? why : "it has too few rows, or too little work"};
}

/* Of a member of a group that was refused. Only large work gets a try along its other axes. */
static void mark_tried(const splitter *s, const ir_node *node) {
    int axis = node->control || guess_work(node) < SHARED_WORK ? WHOLE : axis_of(s, node->results);
    s->tried[node->id] |= axis == WHOLE ? EVERY_AXIS : 1 << axis;
}

static void split_nodes(splitter *s, node_vec nodes, int at, int depth);

/* The nodes that end up in front of a group may form groups of their own, which void its notes. So
   it is grown again behind them. Gives the position to go on from. */
static int take_group(splitter *s, node_vec *nodes, int at, row_group all, int depth) {
    enum { MOST_DEPTH = 8 };
    int first = gather_members(s, nodes, at, &all);
    if (first > at) {
        node_vec front = {nodes->at, first};
        for (int i = at; depth == MOST_DEPTH && i < first; i++)
            s->tried[nodes->at[i]->id] = EVERY_AXIS;
        split_nodes(s, front, at, depth + 1);
        return first;
    }
    ir_parts parts;
    if (choose_parts(s, &all, &parts)) {
        build_parts(s, &all, parts);
        return at + all.members.count;
    }
    FOR_EACH (const ir_node *, node, all.members) mark_tried(s, *node);
    return at;
}

static void split_nodes(splitter *s, node_vec nodes, int at, int depth) {
    while (at < nodes.count && !ir_failed(s->r->g)) {
        row_group all = best_group(s, &nodes, at);
        if (all.members.count)
            at = take_group(s, &nodes, at, all, depth);
        else
            copy_alone(s, nodes.at[at++]);
    }
}

/* A region's first node stands for all of them, since their order changes. */
static bool replace(rewriter *r, const ir_node *node) {
    const ir_region *region = node->region;
    for (const ir_region *around = region; around->owner; around = around->outer)
        if (control_is_parts(around->owner->control)) return false;
    if (node != region->nodes.at[0]) return true;
    node_vec nodes = {
        arena_copy(r->scratch, region->nodes.at, (size_t)region->nodes.count * sizeof(ir_node *)),
        region->nodes.count};
    if (nodes.at) split_nodes(r->user, nodes, 0, 0);
    return true;
}

void pass_split(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewriter r = {g, scratch, .replace = replace};
    splitter s = {&r,
                  g->machine,
                  ir_count_uses(old, scratch),
                  .notes = ARENA_NEW(scratch, note, old->value_count),
                  .standing = ARENA_NEW(scratch, standing, old->node_count),
                  .tried = ARENA_NEW(scratch, uint8_t, old->node_count)};
    s.is_late = s.uses ? find_late(old, s.uses, scratch) : NULL;
    r.user = &s;
    rewrite_region(&r, &old->top);
}
