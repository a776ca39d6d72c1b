/* Lowers a group of elementwise nodes to a nest. */
#include "plan/planner.h"

/* A group's values, in the order of their terms: first those that it reads from memory, then its
   members' results. */
typedef struct group {
    planner *p;
    const task *task;
    ir_value *values[NEST_MOST_TERMS];
    int last_read[NEST_MOST_TERMS]; /* a member's number */
    int input_count, count;
} group;

static int find_value(const group *g, const ir_value *x) {
    int i = 0;
    while (i < g->count && g->values[i] != x) i++;
    return i;
}

static void list_values(group *g) {
    const task *t = g->task;
    FOR_EACH (const ir_node *, member, t->members)
        for (int i = 0; i < (*member)->operand_count; i++) {
            ir_value *x = (*member)->operands[i];
            if (fact_of(g->p, x)->task != t && find_value(g, x) == g->count)
                g->values[g->count++] = x;
        }
    g->input_count = g->count;
    FOR_EACH (const ir_node *, member, t->members) g->values[g->count++] = (*member)->results;
    for (int at = 0; at < t->members.count; at++)
        for (int i = 0; i < t->members.at[at]->operand_count; i++)
            g->last_read[find_value(g, t->members.at[at]->operands[i])] = at;
}

/* An input that a result may overwrite, as its lines are in the cache already; or NULL. A carry is
   left for its own next value. */
static const ir_value *spent_input(const group *g, int result) {
    for (int in = 0; in < g->input_count; in++) {
        const ir_value *x = g->values[in];
        const fact *f = fact_of(g->p, x);
        if (f->root == x && !x->port && !f->granted &&
            x->type.dtype == g->values[result]->type.dtype &&
            g->last_read[in] <= result - g->input_count && may_take(g->p, place_of(g->p, x)))
            return x;
    }
    return NULL;
}

void lower_group(planner *p, const task *t) {
    group g = {.p = p, .task = t};
    list_values(&g);
    nest *n = nest_new(p, g.count + t->members.count);
    if (!n) return;
    for (int i = 0; i < g.input_count; i++)
        nest_load(p, n, g.values[i]->type.dtype, place_of(p, g.values[i]));
    FOR_EACH (const ir_node *, member, t->members) {
        int in[3], count = (*member)->operand_count;
        for (int i = 0; i < count; i++) in[i] = find_value(&g, (*member)->operands[i]);
        nest_apply(n, (*member)->op, (*member)->results->type.dtype, in, count);
    }
    writer writes = {WRITES_ANY, g.values, g.input_count, 0, g.input_count};
    for (int i = g.input_count; i < g.count; i++)
        if (fact_of(p, g.values[i])->escapes)
            nest_store(p, n, i, destination_over(p, g.values[i], &writes, spent_input(&g, i)));
    if (!n->store_count) return;
    nest_set_axes(p, n, &t->node->results->type);
    int tiles = tiling_for(p, g.values, g.input_count, t->node->results->type.rank);
    emit(p, (instruction){I_NEST, .a = tiles, .work = n});
}
