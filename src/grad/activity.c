/* Searches back from the outputs, noting each edge, and then forward from `wrt` along those edges.
   Neither search recurses, as an eager loop is one chain as long as the loop. */

#include "base/sort.h"
#include "grad/reverse.h"

typedef struct mark {
    ir_value *value;
    struct user *users;
    bool active;
} mark;

typedef struct user {
    mark *mark;
    struct user *next;
} user;

typedef struct search {
    activity *a;
    const grad_request *request;
    arena *scratch;
    VEC(mark *) queue;
} search;

static mark *mark_of(const activity *a, const ir_value *x) {
    return map_get(&a->marks, (uint64_t)x->id);
}

bool is_active(const activity *a, const ir_value *x) {
    const mark *m = mark_of(a, x);
    return m && m->active;
}

/* Notes that `to`, if there is one, depends on x. */
static void reach(search *s, ir_value *x, mark *to) {
    if (!x || !dtype_is_float(x->type.dtype)) return;
    mark *m = mark_of(s->a, x);
    if (!m) {
        m = ARENA_NEW(s->scratch, mark, 1);
        if (!m || !map_put(&s->a->marks, s->scratch, (uint64_t)x->id, m)) return;
        m->value = x;
        VEC_PUSH(s->scratch, s->queue, m);
    }
    user *edge = to ? ARENA_NEW(s->scratch, user, 1) : NULL;
    if (!edge) return;
    *edge = (user){to, m->users};
    m->users = edge;
}

static bool is_leaf(const search *s, const ir_value *x) {
    if (!ir_is(x, &op_entry)) return false;
    FOR_EACH (int64_t, stamp, s->request->stamps)
        if (x->stamp == *stamp) return true;
    return false;
}

static void reach_sources(search *s, mark *m) {
    const ir_value *x = m->value;
    const ir_node *node = x->node;
    const ir_port *port = x->port;
    if (port && port->kind == PORT_CARRY && x == port->result) {
        reach(s, port->param, m);
    } else if (port) {
        reach(s, port->init, m);
        for (int i = 0; i < node->control->region_count; i++) reach(s, port->yields[i], m);
    } else if (node->op == &op_custom_gradient) {
        for (int i = node->result_count; i < node->operand_count; i++)
            reach(s, node->operands[i], m);
    } else if (node->op->vjp && !is_leaf(s, x)) {
        for (int i = 0; i < node->operand_count; i++) reach(s, node->operands[i], m);
    }
}

static void activate(search *s, mark *m) {
    if (!m || m->active) return;
    m->active = true;
    VEC_PUSH(s->scratch, s->queue, m);
}

static int later_first(const void *a, const void *b) {
    int64_t x = (*(const ir_node *const *)a)->id, y = (*(const ir_node *const *)b)->id;
    return (x < y) - (x > y);
}

static void refuse_capture(ir_graph *g) {
    ir_fail(g, "a value that was captured from outside this body or branch depends on what the "
               "gradient is taken with respect to; compute it inside, or stop its gradient");
}

bool activity_find(activity *a, ir_graph *g, const grad_request *request, arena *scratch) {
    search s = {a, request, scratch, {0}};
    map wrt = {0};
    FOR_EACH (ir_value *, x, request->wrt) map_put(&wrt, scratch, (uint64_t)(*x)->id, *x);
    FOR_EACH (ir_value *, y, request->outputs) reach(&s, *y, NULL);
    while (s.queue.count && !ir_failed(g)) {
        mark *m = s.queue.at[--s.queue.count];
        if (request->stamps.count || !map_get(&wrt, (uint64_t)m->value->id)) reach_sources(&s, m);
    }

    s.queue.count = 0;
    FOR_EACH (ir_value *, x, request->outer_wrt)
        if (mark_of(a, *x)) refuse_capture(g);
    FOR_EACH (ir_value *, x, request->wrt) activate(&s, mark_of(a, *x));
    int64_t oldest = request->stamps.count ? request->stamps.at[0] : INT64_MIN;
    while (s.queue.count && !ir_failed(g))
        for (const user *u = s.queue.at[--s.queue.count]->users; u; u = u->next) {
            const ir_value *x = u->mark->value;
            if (x->stamp < oldest) refuse_capture(g);
            if (g->eager || x->region == g->region) VEC_PUSH(scratch, a->nodes, x->node);
            activate(&s, u->mark);
        }

    sort_items(a->nodes.at, a->nodes.count, sizeof(ir_node *), later_first);
    int distinct = 0;
    FOR_EACH (const ir_node *, node, a->nodes)
        if (!distinct || *node != a->nodes.at[distinct - 1]) a->nodes.at[distinct++] = *node;
    a->nodes.count = distinct;
    return !ir_failed(g);
}
