/* Axis classes, by union-find over the axes of a loop's values. */
#include "batch/axes.h"

/* One axis of one value. The root of a tree stands for its class. */
struct axis_class {
    axis_class *parent; /* NULL at the root */
    bool entangled;     /* counts only at the root */
};

static axis_class *root_of(axis_class *member) {
    for (; member && member->parent; member = member->parent)
        if (member->parent->parent) member->parent = member->parent->parent;
    return member;
}

static axis_class *find(const axis_classes *c, const ir_value *x, int axis) {
    axis_class *members = x ? map_get(&c->by_value, (uint64_t)x->id) : NULL;
    return members ? root_of(members + axis) : NULL;
}

static void join(axis_class *a, axis_class *b) {
    if (!a || !b || a == b) return;
    b->parent = a;
    a->entangled = a->entangled || b->entangled;
}

static void entangle(axis_class *root) {
    if (root) root->entangled = true;
}

static void add_value(axis_classes *c, const ir_value *x) {
    axis_class *members =
        x && x->type.rank ? ARENA_NEW(c->scratch, axis_class, x->type.rank) : NULL;
    if (members && map_put(&c->by_value, c->scratch, (uint64_t)x->id, members))
        VEC_PUSH(c->scratch, c->values, x);
}

/* Joins axis i of `entry` with axis i + `skipped` of `all`, whose first axes count trips. */
static void join_values(const axis_classes *c, const ir_value *entry, const ir_value *all,
                        int skipped) {
    if (skipped) entangle(find(c, all, 0));
    for (int axis = 0; axis < entry->type.rank; axis++)
        join(find(c, entry, axis), find(c, all, axis + skipped));
}

static void add_region(axis_classes *c, const ir_region *region);

static void add_control(axis_classes *c, const ir_control *inner) {
    entangle(find(c, inner->lengths, 0));
    FOR_EACH (ir_port *, port, inner->ports) {
        add_value(c, (*port)->param);
        add_value(c, (*port)->result);
    }
    for (int i = 0; i < inner->region_count; i++) add_region(c, &inner->regions[i]);
    FOR_EACH (ir_port *, entry, inner->ports) {
        const ir_port *port = *entry;
        if (port->param) join_values(c, port->param, port->init, port->kind == PORT_SCAN);
        if (port->param && port->result) join_values(c, port->param, port->result, 0);
        for (int i = 0; port->result && i < inner->region_count; i++)
            join_values(c, port->yields[i], port->result, port->kind == PORT_STACK);
        if (port->kind == PORT_PART) entangle(find(c, port->result, port->axis));
    }
}

static void add_node(axis_classes *c, const ir_node *node) {
    for (int i = 0; i < node->result_count; i++) add_value(c, &node->results[i]);
    if (node->control) add_control(c, node->control);
    for (int i = 0; i < node->operand_count; i++)
        for (int axis = 0; axis < node->operands[i]->type.rank; axis++) {
            axis_use use = op_axis(node, i, axis);
            axis_class *own = find(c, node->operands[i], axis);
            if (axis_passes(use))
                join(own, find(c, node->results, use.axis));
            else
                entangle(own);
        }
}

static void add_region(axis_classes *c, const ir_region *region) {
    FOR_EACH_NODE (node, region) add_node(c, node);
}

static void join_ports(const axis_classes *c) {
    axis_class *rows = NULL;
    FOR_EACH (ir_port *, entry, c->loop->ports) {
        const ir_port *port = *entry;
        for (int axis = 0; port->kind == PORT_CARRY && axis < port->param->type.rank; axis++)
            join(find(c, port->param, axis), find(c, port->yields[0], axis));
        if (!port->has_rows) continue;
        if (!rows) rows = find(c, port_inner_value(port), 0);
        join(root_of(rows), find(c, port_inner_value(port), 0));
    }
}

bool axes_find(axis_classes *c, const ir_control *loop, arena *scratch) {
    *c = (axis_classes){loop, scratch};
    FOR_EACH (ir_port *, port, loop->ports) add_value(c, (*port)->param);
    add_region(c, loop->regions);
    join_ports(c);
    /* A value that has a class twice holds something for each pair of its entries. */
    FOR_EACH (const ir_value *, x, c->values)
        for (int axis = 1; axis < (*x)->type.rank; axis++)
            if (axis_in_class(c, *x, find(c, *x, axis)) < axis) entangle(find(c, *x, axis));
    return scratch->error->status == GY_OK;
}

const axis_class *axis_class_of(const axis_classes *c, const ir_value *x, int axis) {
    return find(c, x, axis);
}

const axis_class *axes_rows(const axis_classes *c) {
    FOR_EACH (ir_port *, port, c->loop->ports)
        if ((*port)->has_rows && find(c, port_inner_value(*port), 0))
            return find(c, port_inner_value(*port), 0);
    return NULL;
}

int axis_in_class(const axis_classes *c, const ir_value *x, const axis_class *wanted) {
    for (int axis = 0; wanted && axis < x->type.rank; axis++)
        if (find(c, x, axis) == wanted) return axis;
    return -1;
}

bool axis_class_is_independent(const axis_class *wanted) { return wanted && !wanted->entangled; }
