/* Lowers a group of nodes to a nest. */
#include "plan/lower.h"
#include "plan/nests.h"

typedef struct group {
    planner *p;
    const task *task;
    const ir_node *const *members;
    int member_count;
    const ir_type *box;
    nest *n;

    /* First what it reads at its own index, and then what it reads at any other. */
    ir_value *reads[NEST_MOST_ACCESSES];
    int in_step, read_count;

    const ir_value *values[NEST_MOST_TERMS]; /* by term: what it gives, or NULL */
    int last_read[NEST_MOST_TERMS];          /* a member's number */
    int positions[NEST_MOST_OPS];            /* by member: the term that shifts its access */
} group;

static int term_of(const group *g, const ir_value *x) {
    int i = 0;
    while (i < g->n->count && g->values[i] != x) i++;
    return i;
}

static bool is_indexed(const ir_node *node) {
    return node->op->kind == KIND_GATHER || node->op->kind == KIND_SCATTER;
}

/* ---- Gathers and scatters, whose box has the axes of the positions in place of the table's own */

static place positions_in_box(planner *p, const ir_node *node) {
    place own = place_of(p, node->operands[1]), at = own;
    int batch = node->attrs.span, first = node->attrs.axis;
    for (int axis = 0; axis < op_box(node)->type.rank; axis++) {
        bool is_own = axis >= first && axis <= first + axes_gained(node);
        at.at.strides[axis] = axis < batch ? own.at.strides[axis]
                              : is_own     ? own.at.strides[axis - first + batch]
                                           : slot_int(p, 0);
    }
    return at;
}

static void shift_by_positions(const group *g, int member, term *t) {
    const ir_node *node = g->members[member];
    strided table = t->at;
    int first = node->attrs.axis, gained = axes_gained(node);
    for (int axis = first; axis < g->box->rank; axis++)
        t->at.strides[axis] =
            axis <= first + gained ? slot_int(g->p, 0) : table.strides[axis - gained];
    t->shift = g->positions[member];
    t->shift_stride = table.strides[first];
}

/* ---- Reading and computing */

static void add_positions(group *g) {
    for (int i = 0; i < g->member_count; i++) {
        const ir_node *node = g->members[i];
        if (!is_indexed(node)) continue;
        g->positions[i] = term_number(
            g->n, nest_input(g->p, g->n, TERM_POSITION, GY_I64, positions_in_box(g->p, node)));
    }
}

static void add_loads(group *g) {
    planner *p = g->p;
    for (int i = 0; i < g->member_count; i++)
        for (int k = 0; k < g->members[i]->operand_count; k++) {
            ir_value *x = g->members[i]->operands[k];
            if (!reads_in_step(g->members[i], k) || fact_of(p, x)->task == g->task ||
                term_of(g, x) < g->n->count)
                continue;
            g->values[term_number(
                g->n, nest_input(p, g->n, TERM_LOAD, x->type.dtype, place_of(p, x)))] = x;
            g->reads[g->read_count++] = x;
        }
    g->in_step = g->read_count;
    for (int i = 0; i < g->member_count; i++) {
        const ir_node *node = g->members[i];
        if (is_indexed(node)) g->reads[g->read_count++] = node->operands[1];
        if (node->op->kind != KIND_GATHER) continue;
        ir_value *table = g->reads[g->read_count++] = node->operands[0];
        term *t = nest_input(p, g->n, TERM_LOAD, table->type.dtype, place_of(p, table));
        shift_by_positions(g, i, t);
        g->values[term_number(g->n, t)] = node->results;
    }
}

static void add_ops(group *g) {
    for (int i = 0; i < g->member_count; i++) {
        const ir_node *node = g->members[i];
        int in[3] = {0};
        for (int k = 0; k < node->operand_count; k++)
            if (reads_in_step(node, k)) g->last_read[in[k] = term_of(g, node->operands[k])] = i;
        if (!op_is_elementwise(node->op)) continue;
        term *t = nest_apply(g->n, node->op, node->results->type.dtype, in, node->operand_count);
        g->values[term_number(g->n, t)] = node->results;
    }
}

/* ---- Writing */

/* An input that a result may overwrite, as its lines are in the cache already; or NULL. A carry is
   left for its own next value. */
static const ir_value *spent_input(const group *g, int member) {
    for (int in = 0; in < g->in_step; in++) {
        const ir_value *x = g->reads[in];
        const fact *f = fact_of(g->p, x);
        if (f->root == x && !x->port && !f->granted &&
            x->type.dtype == g->members[member]->results->type.dtype &&
            g->last_read[term_of(g, x)] <= member && may_take(g->p, place_of(g->p, x)))
            return x;
    }
    return NULL;
}

/* The result starts out as operand 0, in the same memory if that can be. Otherwise that is copied
   before the nest, which must spare the operands of the scatters that are yet to be copied. */
static void add_scatter(group *g, int member) {
    planner *p = g->p;
    const ir_node *node = g->members[member];
    ir_value *x = node->operands[0];
    int count = g->read_count;
    for (int i = g->member_count - 1; i >= member; i--)
        if (g->members[i]->op->kind == KIND_SCATTER) g->reads[count++] = g->members[i]->operands[0];
    writer writes = {WRITES_DENSE, g->reads, count, count - 1, count};
    place at = destination_over(p, node->results, &writes, x);
    emit_copy(p, &x->type, at, place_of(p, x));
    term *t = nest_output(p, g->n, TERM_SCATTER, term_of(g, node->operands[2]), at);
    t->op = &op_add;
    shift_by_positions(g, member, t);
}

static void add_stores(group *g) {
    writer writes = {WRITES_ANY, g->reads, g->read_count, 0, g->in_step};
    for (int i = 0; i < g->member_count; i++) {
        const ir_node *node = g->members[i];
        const ir_value *y = node->results;
        if (node->op->kind == KIND_SCATTER) add_scatter(g, i);
        if (op_box(node) == y && fact_of(g->p, y)->escapes)
            nest_output(g->p, g->n, TERM_STORE, term_of(g, y),
                        destination_over(g->p, y, &writes, spent_input(g, i)));
    }
}

static void add_fold(group *g, const ir_node *node) {
    place at = destination(g->p, node->results, &(writer){WRITES_ANY, g->reads, g->read_count});
    for (int i = 0; i < node->attrs.span; i++)
        at.at.strides[node->attrs.axis + i] = slot_int(g->p, 0);
    nest_output(g->p, g->n, TERM_FOLD, term_of(g, node->operands[0]), at)->op = node->op->combines;
    g->n->cost += CHEAP;
}

static void fold_apart(const group *g, const ir_node *node, place from) {
    emit_fold(g->p, node,
              destination(g->p, node->results, &(writer){WRITES_DENSE, g->reads, g->read_count}),
              from);
}

/* A nest folds along one axis. If the folded axes are not one for every access, the operands are
   laid out first. */
static void add_folds(group *g, const ir_node *fold) {
    planner *p = g->p;
    place laid_out[NEST_MOST_OPS] = {{0}};
    int first = fold->attrs.axis;
    bool joins = nest_merges(p, g->n, g->box, first, first + fold->attrs.span);
    for (int i = 0; i < g->member_count; i++) {
        const ir_node *node = g->members[i];
        if (node->op->kind != KIND_FOLD) continue;
        if (joins) {
            add_fold(g, node);
        } else {
            laid_out[i] = place_new(p, &node->operands[0]->type);
            nest_output(p, g->n, TERM_STORE, term_of(g, node->operands[0]), laid_out[i]);
        }
    }
    emit_nest(p, g->n, g->box, joins ? fold : NULL);
    for (int i = 0; !joins && i < g->member_count; i++)
        if (laid_out[i].storage) fold_apart(g, g->members[i], laid_out[i]);
}

void lower_group(planner *p, const task *t) {
    group g = {p, t, t->members.at, t->members.count, &op_box(t->node)->type};
    const ir_node *fold = t->fold;
    if (t->kind == TASK_NODE) {
        g.members = &t->node;
        g.member_count = 1;
        fold = t->node->op->kind == KIND_FOLD ? t->node : NULL;
    }
    if (fold && !is_short_fold(p, fold)) {
        g.reads[g.read_count++] = fold->operands[0];
        fold_apart(&g, fold, dense_place_of(p, fold->operands[0]));
        return;
    }
    g.n = nest_new(p, g.member_count + (int)size_max(t->stream_count, 4));
    if (!g.n) return;
    add_positions(&g);
    add_loads(&g);
    add_ops(&g);
    add_stores(&g);
    if (fold)
        add_folds(&g, fold);
    else if (g.n->store_count)
        emit_nest(p, g.n, g.box, NULL);
}
