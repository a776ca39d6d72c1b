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
    arena *scratch;
    mark *user; /* whose sources are being reached; NULL for the outputs */
    VEC(mark *) queue;
    bool padded; /* it has met a ragged batch */
} search;

static mark *mark_of(const activity *a, const ir_value *x) {
    return map_get(&a->marks, (uint64_t)x->id);
}

bool is_active(const activity *a, const ir_value *x) {
    const mark *m = mark_of(a, x);
    return m && m->active;
}

static void reach(void *searcher, ir_value *x, int operand) {
    (void)operand;
    search *s = searcher;
    mark *m = mark_of(s->a, x);
    if (!m) {
        m = ARENA_NEW(s->scratch, mark, 1);
        if (!m || !map_put(&s->a->marks, s->scratch, (uint64_t)x->id, m)) return;
        m->value = x;
        s->padded = s->padded || ir_is(x, &op_padded);
        VEC_PUSH(s->scratch, s->queue, m);
    }
    user *edge = s->user ? ARENA_NEW(s->scratch, user, 1) : NULL;
    if (!edge) return;
    *edge = (user){s->user, m->users};
    m->users = edge;
}

static bool is_leaf(const activity *a, const ir_value *x) {
    if (!a->request->stamps.count)
        return x->id < a->request->first_id || map_get(&a->wrt, (uint64_t)x->id) != NULL;
    FOR_EACH (int64_t, stamp, a->request->stamps)
        if (ir_is(x, &op_entry) && x->stamp == *stamp) return true;
    return false;
}

static void offer(ir_value *x, int operand, source_visit fn, void *to) {
    if (x && dtype_is_float(x->type.dtype)) fn(to, x, operand);
}

void activity_each_source(const activity *a, const ir_value *x, source_visit fn, void *to) {
    const ir_node *node = x->node;
    const ir_port *port = x->port;
    if (is_leaf(a, x)) return;
    if (port && port->kind == PORT_CARRY && x == port->result) {
        offer(port->param, -1, fn, to);
    } else if (port) {
        offer(port->init, -1, fn, to);
        for (int i = 0; i < node->control->region_count; i++) offer(port->yields[i], -1, fn, to);
    } else if (node->op == &op_custom_gradient) {
        for (int i = node->result_count; i < node->operand_count; i++)
            offer(node->operands[i], i, fn, to);
    } else if (node->op->vjp) {
        for (int i = 0; i < node->operand_count; i++)
            if (passes_gradient_to(node, i)) offer(node->operands[i], i, fn, to);
    }
}

bool ir_depends_on(ir_value *y, const grad_request *request, uint64_t key, arena *scratch) {
    activity a = {request};
    search s = {&a, scratch};
    FOR_EACH (ir_value *, x, request->wrt) map_put(&a.wrt, scratch, (uint64_t)(*x)->id, *x);
    offer(y, -1, reach, &s);
    for (int i = 0; i < s.queue.count; i++) {
        const ir_value *x = s.queue.at[i]->value;
        if (is_leaf(&a, x)) return true;
        if (!key || x->node->apart_from != key) activity_each_source(&a, x, reach, &s);
    }
    FOR_EACH (mark *, m, s.queue) (*m)->value->node->apart_from = key;
    return false;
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
    search s = {a, scratch};
    a->request = request;
    FOR_EACH (ir_value *, x, request->wrt) map_put(&a->wrt, scratch, (uint64_t)(*x)->id, *x);
    FOR_EACH (ir_value *, y, request->outputs) offer(*y, -1, reach, &s);
    while (s.queue.count && !ir_failed(g)) {
        s.user = s.queue.at[--s.queue.count];
        activity_each_source(a, s.user->value, reach, &s);
    }
    if (s.padded) padding_find(a, request, scratch);

    s.queue.count = 0;
    FOR_EACH (ir_value *, x, request->outer_wrt)
        if (mark_of(a, *x)) refuse_capture(g);
    FOR_EACH (ir_value *, x, request->wrt) activate(&s, mark_of(a, *x));
    const ir_region *home = request->home ? request->home : g->region;
    int64_t oldest = request->stamps.count ? request->stamps.at[0] : INT64_MIN;
    while (s.queue.count && !ir_failed(g))
        for (const user *u = s.queue.at[--s.queue.count]->users; u; u = u->next) {
            const ir_value *x = u->mark->value;
            if (x->stamp < oldest) refuse_capture(g);
            if (g->eager || x->region == home) VEC_PUSH(scratch, a->nodes, x->node);
            a->meets_custom_rule = a->meets_custom_rule || ir_is(x, &op_custom_gradient);
            activate(&s, u->mark);
        }

    sort_items(a->nodes.at, a->nodes.count, sizeof(ir_node *), later_first);
    int distinct = 0;
    FOR_EACH (const ir_node *, node, a->nodes)
        if (!distinct || *node != a->nodes.at[distinct - 1]) a->nodes.at[distinct++] = *node;
    a->nodes.count = distinct;
    return !ir_failed(g);
}

bool ir_meets_custom_rule(ir_graph *g, const grad_request *request, arena *scratch) {
    activity a = {0};
    return !ir_failed(g) && activity_find(&a, g, request, scratch) && a.meets_custom_rule;
}
