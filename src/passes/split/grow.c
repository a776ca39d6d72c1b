/* Grows a group from one node. Going forward, a node joins if it reads the group by its rows. One
   that reads it in any other way has to stand behind the group, with all that depends on it. Then,
   going back, the group takes in the nodes that compute what it reads. */
#include "passes/split/splitter.h"

/* So many nodes in a row that do not join end the search, which keeps the pass linear. */
enum { LONGEST_GAP = 256 };

typedef struct grower {
    splitter *s;
    row_group all;
    int64_t waiting; /* the uses of the group's values that have not been seen yet */

    /* What the node at hand reads. */
    const ir_node *node;
    bool reads_inside, reads_behind, fits;
    ir_dim rows;
} grower;

static bool is_inner(const grower *g, const ir_value *x) {
    return x->region && x->region->depth > g->node->region->depth;
}

static void see_use(void *user, const ir_value *x) {
    grower *g = user;
    if (is_inner(g, x)) return;
    standing stands = note_of(g->s, x)->stands;
    g->reads_inside = g->reads_inside || stands == INSIDE;
    g->reads_behind = g->reads_behind || stands == BEHIND;
    g->waiting -= stands == INSIDE;
}

/* ---- Whether a node fits */

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

/* A reshape may join the rows with the axes behind them, or take them apart. The group then counts
   the largest piece that all its axes are made of, unless that leaves too few to deal out evenly.
 */
static void fit_size(grower *g, ir_dim size) {
    enum { FEWEST = 8 };
    if (dim_is(size, 0)) g->fits = false;
    if (dim_is(g->rows, 0)) g->rows = size;
    if (!size.of && !g->rows.of) {
        int64_t common = common_divisor(size.n, g->rows.n);
        g->fits = g->fits && (common == g->rows.n || common >= FEWEST || common % 2 == 0);
        g->rows.n = common;
    } else if (size.of && dim_divides(size, g->rows)) {
        g->rows = size;
    } else {
        g->fits = g->fits && dim_divides(g->rows, size);
    }
}

static void fit_read(void *user, const ir_value *x, int axis) {
    grower *g = user;
    int own = axis_of(g->s, x);
    if (own != WHOLE && own != axis) g->fits = false;
    if (axis != WHOLE) fit_size(g, x->type.dims[axis]);
}

static void fit_result(grower *g, const ir_value *y) {
    if (y && axis_of(g->s, y) != WHOLE) fit_size(g, y->type.dims[axis_of(g->s, y)]);
}

/* With its own axes noted. */
static bool fits(grower *g) {
    const ir_control *c = g->node->control;
    g->fits = true;
    g->rows = g->all.rows;
    each_read(g->s, g->node, fit_read, g);
    if (!c && !is_partial(g->s, g->node)) fit_result(g, g->node->results);
    for (int i = 0; c && i < c->ports.count; i++) fit_result(g, c->ports.at[i]->result);
    if (g->fits) g->all.rows = g->rows;
    return g->fits;
}

/* ---- Joining */

static bool is_worth_a_part(const splitter *s, const ir_node *node, int axis) {
    /* Every part reads all the weights. If those outgrow the cache, that takes many rows to repay.
     */
    enum { CACHED_WEIGHTS = 128 << 10, MOST_WEIGHTS = 2 << 20, MANY_ROWS = 1024 };
    const ir_type *type = &node->results->type;
    if (node->op->flags & OP_IN_PLACE) { /* a part would have to copy what it changes */
        ir_value *x = node->operands[0];
        return note_of(s, x)->stands == INSIDE || ir_unbroadcast(x) != x;
    }
    if (node->op->kind != KIND_PRODUCT || axis < type->rank - 2) return true;
    ir_type weights = {
        type->dtype, 2,
        .dims = {node->operands[1]->type.dims[type->rank - 2], type->dims[type->rank - 1]}};
    bool has_many_rows = guess_size(type->dims[axis]) >= MANY_ROWS;
    return axis == type->rank - 2 && type_is_static(&weights) &&
           guess_bytes(&weights) <= (has_many_rows ? MOST_WEIGHTS : CACHED_WEIGHTS);
}

static bool is_plain(const splitter *s, const ir_node *node) {
    if (node->result_count != 1 || node->op->flags & OP_EFFECT || s->is_late[node->results->id])
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->type.depth) return false;
    return node->results->type.rank > 0;
}

static bool join_by_result(grower *g, int axis) {
    const ir_node *node = g->node;
    if (!can_take_part(node, axis) || !is_worth_a_part(g->s, node, axis)) return false;
    *note_of(g->s, node->results) = (note){g->s->trial, INSIDE, axis};
    return fits(g);
}

/* Each part leaves a result of the whole's size, so it must add many terms into that. And the parts
   are then the same for any number of cores, which would not suit a loop. */
static bool join_as_partial(grower *g, int axis) {
    const ir_node *node = g->node;
    const ir_type *to = &node->results->type;
    bool is_product = node->op->kind == KIND_PRODUCT && to->rank == 2 && dtype_is_float(to->dtype);
    if ((!node->op->combines && !is_product) || g->all.has_loop || to->rank == GY_MAX_RANK ||
        guess_terms(node) < 2 * least_terms(node))
        return false;
    *note_of(g->s, node->results) = (note){g->s->trial, BEHIND, axis};
    if (!fits(g)) return false;
    return g->all.has_partial = true;
}

static bool join_by_operand(grower *g, int operand, int axis) {
    axis_use use = op_axis(g->node, operand, axis);
    if (use.way == AXIS_FOLDED) return join_as_partial(g, axis);
    return axis_passes(use) && join_by_result(g, use.axis);
}

static void find_rows_read(void *user, const ir_value *x, int axis) {
    grower *g = user;
    g->reads_inside =
        g->reads_inside || (axis != WHOLE && !is_inner(g, x) && axis_of(g->s, x) != WHOLE);
}

static bool join_loop(grower *g, const ir_value *x, int axis) {
    if (g->all.has_partial || note_loop(g->s, g->node->control, x, axis, NULL)) return false;
    g->reads_inside = !g->all.members.count;
    each_read(g->s, g->node, find_rows_read, g);
    if (!g->reads_inside || !fits(g)) return false;
    return g->all.has_loop = true;
}

static bool join(grower *g) {
    const ir_node *node = g->node;
    if (node->control) {
        const ir_value *x = widest_port(node->control);
        int axis = x ? best_axis_of_loop(g->s, node->control, x) : WHOLE;
        return axis != WHOLE && join_loop(g, x, axis);
    }
    for (int i = 0; is_plain(g->s, node) && i < node->operand_count; i++)
        if (axis_of(g->s, node->operands[i]) != WHOLE)
            return join_by_operand(g, i, axis_of(g->s, node->operands[i]));
    return false;
}

/* ---- Going forward */

typedef void (*result_fn)(grower *g, const ir_value *y);

static void each_result(grower *g, result_fn fn) {
    const ir_control *c = g->node->control;
    for (int i = 0; i < g->node->result_count; i++) fn(g, &g->node->results[i]);
    for (int i = 0; c && i < c->ports.count; i++)
        if (c->ports.at[i]->result) fn(g, c->ports.at[i]->result);
    if (c && c->enter) fn(g, c->count);
}

static void put_behind(grower *g, const ir_value *y) {
    *note_of(g->s, y) = (note){g->s->trial, BEHIND, WHOLE};
}

static void await_uses(grower *g, const ir_value *y) {
    if (note_of(g->s, y)->stands == INSIDE) g->waiting += g->s->uses[y->id];
}

static void admit(grower *g, int at) {
    g->s->standing[g->node->id] = INSIDE;
    g->all.end = at + 1;
    VEC_PUSH(g->s->r->scratch, g->all.members, g->node);
    each_result(g, await_uses);
}

/* Effects keep their order. The group may pass only those that change nothing. */
static bool bars_the_way(const ir_node *node, bool depends) {
    const ir_control *c = node->control;
    for (int i = 0; c && i < c->region_count; i++)
        FOR_EACH_NODE (inner, &c->regions[i])
            if (bars_the_way(inner, depends)) return true;
    return node->op->flags & OP_EFFECT &&
           (depends || !(node->op->check || node->op->flags & OP_LOOKS));
}

static void go_forward(grower *g, const node_vec *nodes, int at) {
    for (; at < nodes->count && g->waiting > 0 && at - g->all.end < LONGEST_GAP; at++) {
        g->node = nodes->at[at];
        g->reads_inside = g->reads_behind = false;
        ir_each_use(g->node, see_use, g);
        bool depends = g->reads_inside || g->reads_behind;
        if (g->reads_inside && !g->reads_behind && join(g)) {
            admit(g, at);
            continue;
        }
        if (bars_the_way(g->node, depends)) return;
        g->s->standing[g->node->id] = depends ? BEHIND : APART;
        if (depends) each_result(g, put_behind);
    }
}

/* ---- Going back */

static void pin(void *user, const ir_value *x) {
    note_of(((grower *)user)->s, x)->is_pinned = true;
}

static void want(void *user, const ir_value *x, int axis) {
    note *n = note_of(((grower *)user)->s, x);
    n->is_pinned = n->is_pinned || axis == WHOLE || (n->is_wanted && n->wanted != axis);
    n->is_wanted = true;
    n->wanted = axis;
}

static bool take_in(grower *g) {
    const ir_node *node = g->node;
    if (!is_plain(g->s, node)) return false;
    note before = *note_of(g->s, node->results);
    if (before.is_wanted && !before.is_pinned && join_by_result(g, before.wanted)) return true;
    *note_of(g->s, node->results) = before;
    return false;
}

static void go_back(grower *g, const node_vec *nodes, int seed) {
    splitter *s = g->s;
    for (int at = g->all.end - 1; at >= seed; at--) {
        g->node = nodes->at[at];
        standing *stands = &s->standing[g->node->id];
        if (*stands == APART && take_in(g)) *stands = INSIDE;
        if (*stands == INSIDE) each_read(s, g->node, want, g);
        if (*stands == APART) ir_each_use(g->node, pin, g);
    }
    g->all.members.count = 0;
    for (int at = seed; at < g->all.end; at++) {
        if (s->standing[nodes->at[at]->id] != INSIDE) continue;
        VEC_PUSH(s->r->scratch, g->all.members, nodes->at[at]);
        g->all.work = size_add(g->all.work, guess_work(nodes->at[at]));
    }
}

row_group grow(splitter *s, const node_vec *nodes, int at, const ir_value *x, int axis) {
    s->trial++;
    grower g = {s, .all = {.members = {s->members.at, 0, s->members.capacity}},
                .node = nodes->at[at]};
    bool starts = g.node->control        ? join_loop(&g, x, axis)
                  : !is_plain(s, g.node) ? false
                  : x == g.node->results ? join_by_result(&g, axis)
                                         : join_by_operand(&g, 0, axis);
    if (!starts) return (row_group){0};
    admit(&g, at);
    go_forward(&g, nodes, at + 1);
    go_back(&g, nodes, at);
    s->members = g.all.members;
    return g.all;
}
