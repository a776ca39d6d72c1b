/* Translates a loop into a Loop, and a case into Ifs. A value passes through their ports as its
   whole bundle. A size that changes has a port of its own in the IR already. */
#include "export/translator.h"

static const gy_shape *declared_shape(const gy_graph_value *x) {
    static const gy_shape any_vector = {1, {GY_ANY}};
    return x->depth ? &any_vector : &x->shape;
}

/* ---- Loops */

/* Each write to a list copies it, so filling an array in a loop would take quadratic time. But if
   the loop starts with an empty list, and only writes one tensor of one shape to it in each trip,
   the writes can be stacked and made afterwards. This must be asked before the body is translated,
   since a size is then known only if it comes from outside. */
static bool only_collects(const ox_translator *t, const gy_graph_port *port) {
    const gy_graph_value *next = port->yields[0];
    if (port->kind != GY_PORT_CARRY || port->param->depth != 1 || port->init->node ||
        port->param->uses != 1 || next->uses != 1 || !ox_is_made_by(next, "list_set") ||
        next->node->operands[0] != port->param)
        return false;
    const gy_graph_value *element = next->node->operands[2];
    for (int64_t axis = 0; axis < element->shape.rank; axis++)
        if (element->sizes[axis] && !ox_form_of(t, element->sizes[axis])->bundle) return false;
    return true;
}

static bool is_deferred(const ox_translator *t, const gy_graph_port *port) {
    return port->kind == GY_PORT_CARRY && ox_form_of(t, port->yields[0])->is_deferred;
}

static void enter_port(ox_translator *t, ox_loop *l, const gy_graph_port *port, ox_tensor *index) {
    if (port->kind == GY_PORT_SCAN)
        ox_define(t, port->param, ox_gather(ox_value(t, port->init), 0, index));
    if (port->kind != GY_PORT_CARRY || is_deferred(t, port)) return;
    ox_bundle b = ox_bundle_of(t, port->init);
    for (int i = 0; i < b.count; i++)
        b.at[i] = ox_declare(ox_loop_carry(l, b.at[i]), *declared_shape(port->param));
    ox_define_bundle(t, port->param, b.at);
}

static ox_tensor *stack(ox_translator *t, ox_loop *l, const gy_graph_value *x) {
    return ox_loop_stack(l, ox_value(t, x), &x->shape);
}

/* Defines the port's result as what the Loop gives, which `finish_port` may then correct. */
static void leave_port(ox_translator *t, ox_loop *l, const gy_graph_port *port) {
    const gy_graph_value *next = port->yields[0];
    if (port->kind == GY_PORT_SCAN) return;
    ox_bundle b = ox_bundle_of(t, next);
    if (port->kind == GY_PORT_STACK) {
        b.at[0] = stack(t, l, next);
    } else if (is_deferred(t, port)) {
        for (int i = 0; i < 2; i++) b.at[i] = stack(t, l, next->node->operands[1 + i]);
    } else {
        for (int i = 0; i < b.count; i++)
            b.at[i] = ox_loop_yield(l, b.at[i], declared_shape(port->param));
    }
    ox_define_bundle(t, port->result, b.at);
}

static void finish_port(ox_translator *t, const gy_graph_node *loop, const gy_graph_port *port) {
    if (port->kind == GY_PORT_STACK) {
        ox_tensor *all = ox_reshape(ox_value(t, port->result), ox_sizes(t, port->result));
        ox_define(t, port->result, loop->reverse ? ox_reverse(all, 0) : all);
    } else if (is_deferred(t, port)) {
        ox_bundle writes = ox_bundle_of(t, port->result);
        const gy_graph_value *element = port->yields[0]->node->operands[2];
        ox_tensor *slots = ox_reshape(writes.at[0], OX_VECTOR(t->draft, ox_value(t, loop->count)));
        ox_define_bundle(t, port->result, ox_list_of(t, slots, writes.at[1], element).at);
    }
}

static ox_tensor *loop(const ox_site *s) {
    ox_translator *t = s->t;
    const gy_graph_node *node = s->node;
    const gy_graph_port *ports = node->ports;
    for (int64_t i = 0; i < node->port_count; i++)
        if (only_collects(t, &ports[i])) ox_form_of(t, ports[i].yields[0])->is_deferred = true;
    ox_tensor *limit = ox_value(t, node->limit), *last = node->reverse ? ox_plus(limit, -1) : NULL;

    ox_loop l = ox_loop_open(t->draft, limit, ox_value(t, node->enter));
    ox_tensor *index = last ? ox_sub(last, l.trip) : l.trip;
    ox_define(t, node->index, index);
    if (node->enter) { /* a carry counts the trips */
        ox_loop_carry(&l, ox_int(t->draft, 0));
        ox_define(t, node->count, ox_loop_yield(&l, ox_plus(l.trip, 1), NULL));
    }
    for (int64_t i = 0; i < node->port_count; i++) enter_port(t, &l, &ports[i], index);
    ox_translate_region(t, node->regions);
    for (int64_t i = 0; i < node->port_count; i++) leave_port(t, &l, &ports[i]);
    ox_loop_close(&l, ox_value(t, node->again));

    for (int64_t i = 0; i < node->port_count; i++) finish_port(t, node, &ports[i]);
    return NULL;
}

/* ---- Cases. Each If halves the branches, since a chain of them would soon lie too deep. */

typedef struct choice {
    ox_translator *t;
    const gy_graph_node *node;
    ox_tensor *selector;
    int64_t first, middle, end; /* the sides have the branches between these */
} choice;

static ox_tensors choose(choice c);

static void give_branch(ox_translator *t, const gy_graph_node *node, int64_t branch) {
    ox_translate_region(t, &node->regions[branch]);
    for (int64_t p = 0; p < node->port_count; p++) {
        ox_bundle b = ox_bundle_of(t, node->ports[p].yields[branch]);
        for (int i = 0; i < b.count; i++)
            ox_declare(ox_output(b.at[i]), *declared_shape(node->ports[p].result));
    }
}

static void build_side(void *user, bool is_then) {
    choice c = *(const choice *)user;
    *(is_then ? &c.end : &c.first) = c.middle;
    if (c.end - c.first == 1) {
        give_branch(c.t, c.node, c.first);
        return;
    }
    ox_tensors results = choose(c);
    for (int64_t i = 0; i < results.count; i++) ox_output(results.at[i]);
}

static ox_tensors choose(choice c) {
    c.middle = (c.first + c.end) / 2;
    bool is_bool = c.selector->dtype == GY_BOOL;
    return ox_if(is_bool ? c.selector : ox_below(c.selector, (double)c.middle), build_side, &c);
}

static ox_tensor *only_branch(ox_translator *t, const gy_graph_node *node) {
    ox_translate_region(t, node->regions);
    for (int64_t p = 0; p < node->port_count; p++)
        ox_define_bundle(t, node->ports[p].result, ox_bundle_of(t, node->ports[p].yields[0]).at);
    return NULL;
}

static ox_tensor *branches(const ox_site *s) {
    const gy_graph_node *node = s->node;
    if (node->region_count == 1) return only_branch(s->t, node);
    ox_tensor *selector = ox_value(s->t, node->selector);
    if (selector->dtype != GY_BOOL)
        selector = ox_where(ox_below(selector, 0), ox_int(s->t->draft, INT64_MAX), selector);
    ox_tensor **results = choose((choice){s->t, node, selector, .end = node->region_count}).at;
    for (int64_t p = 0; results && p < node->port_count; p++) {
        ox_define_bundle(s->t, node->ports[p].result, results);
        results += ox_bundle_size(node->ports[p].result);
    }
    return NULL;
}

const ox_row ox_control[] = {{"loop", loop}, {"case", branches}, {NULL}};
