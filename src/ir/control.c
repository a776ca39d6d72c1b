/* Builds loops and cases. Asking twice to stack or merge the same values gives the same port, so
   callers need not remember what they have asked for. */
#include "ir/control.h"

#include <string.h>

/* Passes, plans and gradients recurse over regions, so the depth is limited to protect the
   stack. */
enum { MAX_DEPTH = 200 };

static ir_control *control_new(ir_graph *g, const op_def *op, int region_count) {
    if (g->region->depth >= MAX_DEPTH)
        ir_fail(g, "loops and branches are nested more than %d deep", MAX_DEPTH);
    ir_node *node = ir_node_new(g, op, NULL, NULL, 0, 0);
    ir_control *c = node ? ARENA_NEW(&g->arena, ir_control, 1) : NULL;
    if (c) c->regions = ARENA_NEW(&g->arena, ir_region, region_count);
    if (!c || !c->regions) return NULL;
    node->control = c;
    c->node = node;
    c->region_count = region_count;
    for (int i = 0; i < region_count; i++)
        c->regions[i] =
            (ir_region){.outer = g->region, .owner = node, .depth = g->region->depth + 1};
    return c;
}

void control_close(ir_graph *g, ir_control *c) {
    if (!c) return;
    g->region = c->node->region;
    for (int i = 0; i < c->region_count; i++) c->regions[i].closed = true;
    ir_node_finish(g, c->node);
}

void control_move_before(const ir_control *c, ir_node *node) {
    if (node->region != c->node->region) return;
    ir_node **nodes = node->region->nodes.at;
    for (int i = node->region->nodes.count - 1; nodes[i] != c->node; i--) {
        if (nodes[i] != node) continue;
        nodes[i] = nodes[i - 1];
        nodes[i - 1] = node;
        if (nodes[i] == c->node) return;
    }
}

static ir_port *port_new(ir_graph *g, ir_control *c, port_kind kind) {
    ir_port *port = ir_failed(g) ? NULL : ARENA_NEW(&g->arena, ir_port, 1);
    if (!port) return NULL;
    port->kind = kind;
    port->yields = ARENA_NEW(&g->arena, ir_value *, c->region_count);
    return port->yields && VEC_PUSH(&g->arena, c->ports, port) ? port : NULL;
}

static ir_value *port_value(ir_graph *g, ir_control *c, ir_port *port, const ir_type *type,
                            ir_region *region) {
    ir_value *x = ir_value_new(g, type, c->node, region);
    if (x != &g->poison) x->port = port;
    return x;
}

ir_control *loop_open(ir_graph *g, ir_value *limit, ir_value *enter, bool reverse) {
    ir_control *c = control_new(g, &op_loop, 1);
    if (!c) return NULL;
    ir_type size = type_scalar(GY_I64);
    c->limit = limit;
    c->enter = enter;
    c->reverse = reverse;
    c->index = ir_value_new(g, &size, c->node, c->regions);
    c->count = enter ? ir_value_new(g, &size, c->node, g->region) : limit;
    g->region = c->regions;
    return c;
}

ir_control *parts_open(ir_graph *g, ir_parts parts, ir_value *limit) {
    ir_control *c = loop_open(g, limit, NULL, false);
    if (!c) return NULL;
    c->parts = parts;
    c->parts.first = ir_value_new(g, &c->index->type, c->node, c->regions);
    c->parts.size = ir_value_new(g, &c->index->type, c->node, c->regions);
    return c;
}

bool loop_always_runs(const ir_control *c) {
    if (!control_is_loop(c)) return false;
    if (control_is_parts(c)) return true;
    if (c->enter && !(c->enter->data && *(const bool *)c->enter->data)) return false;
    return !c->limit || (c->limit->data && *(const int64_t *)c->limit->data > 0);
}

static void carry_attach(ir_graph *g, ir_control *c, ir_value *init, ir_value *param) {
    ir_port *port = port_new(g, c, PORT_CARRY);
    if (!port) return;
    param->node = c->node;
    param->port = port;
    ir_type type = param->type;
    for (int i = 0; i < type.rank; i++)
        if (loop_varying(param) >> i & 1) type.dims[i].of = type.dims[i].of->port->result;
    port->init = init;
    port->param = port->yields[0] = param;
    port->result = port_value(g, c, port, &type, c->node->region);
}

ir_value *loop_carry_as(ir_graph *g, ir_control *c, ir_value *init, const ir_type *type) {
    if (ir_failed(g)) return &g->poison;
    ir_value *param = ir_value_new(g, type, c->node, c->regions);
    carry_attach(g, c, init, param);
    return ir_failed(g) ? &g->poison : param;
}

ir_value *loop_carry(ir_graph *g, ir_control *c, ir_value *init, unsigned varying) {
    ir_type type = init->type;
    for (int i = 0; i < type.rank; i++)
        if (varying >> i & 1)
            type.dims[i] = ir_dim_of(loop_carry(g, c, ir_dim_value(g, type.dims[i]), 0));
    return loop_carry_as(g, c, init, &type);
}

void loop_adopt(ir_graph *g, ir_control *c, ir_value *x) {
    if (ir_failed(g)) return;
    ir_node **nodes = c->regions->nodes.at;
    int at = 0, count = --c->regions->nodes.count;
    while (nodes[at] != x->node) at++;
    memmove(nodes + at, nodes + at + 1, (size_t)(count - at) * sizeof(ir_node *));
    carry_attach(g, c, ir_operand(x, 0), x);
}

unsigned loop_varying(const ir_value *param) {
    unsigned varying = 0;
    for (int i = 0; i < param->type.rank; i++) {
        const ir_value *size = param->type.dims[i].of;
        if (size && size->region == param->region) varying |= 1U << i;
    }
    return varying;
}

ir_value *loop_yield(ir_graph *g, ir_value *param, ir_value *next) {
    if (ir_failed(g)) return &g->poison;
    for (int i = 0; i < param->type.rank; i++)
        if (loop_varying(param) >> i & 1)
            loop_yield(g, param->type.dims[i].of, ir_dim_value(g, next->type.dims[i]));
    param->port->yields[0] = next;
    return param->port->result;
}

static uint64_t port_key(port_kind kind, ir_value *const *values, int count) {
    return hash_bytes(hash_bytes(0, &kind, sizeof kind), values,
                      (size_t)count * sizeof(ir_value *));
}

ir_value *loop_scan(ir_graph *g, ir_control *c, ir_value *xs) {
    if (ir_failed(g)) return &g->poison;
    uint64_t key = port_key(PORT_SCAN, &xs, 1);
    const ir_port *old = g->share ? map_get(&c->known, key) : NULL;
    if (old && old->kind == PORT_SCAN && old->init == xs) return old->param;
    ir_port *port = port_new(g, c, PORT_SCAN);
    if (!port || !map_put(&c->known, &g->arena, key, port)) return &g->poison;
    ir_type type = type_remove(xs->type, 0);
    port->init = xs;
    return port->param = port_value(g, c, port, &type, c->regions);
}

bool loop_can_stack(const ir_control *c, const ir_value *x) {
    return !x->type.depth && x->type.rank < GY_MAX_RANK && !ir_type_is_local(&x->type, c->regions);
}

/* Returns the result of the port that has this kind and these yields. If there is no such port yet,
   this makes one. */
static ir_value *output(ir_graph *g, ir_control *c, port_kind kind, ir_value *const *yields,
                        const ir_type *type) {
    size_t size = (size_t)c->region_count * sizeof(ir_value *);
    uint64_t key = port_key(kind, yields, c->region_count);
    const ir_port *old = map_get(&c->known, key);
    if (old && old->kind == kind && memcmp(old->yields, yields, size) == 0) return old->result;
    ir_port *port = port_new(g, c, kind);
    if (!port || !map_put(&c->known, &g->arena, key, port)) return &g->poison;
    memcpy(port->yields, yields, size);
    return port->result = port_value(g, c, port, type, c->node->region);
}

ir_value *loop_stack(ir_graph *g, ir_control *c, ir_value *x) {
    if (ir_failed(g)) return &g->poison;
    ir_type type = type_insert(x->type, 0, ir_dim_of(c->count));
    bool scanned = x->port && x->port->kind == PORT_SCAN && x->node == c->node;
    if (scanned && type_same(&type, &x->port->init->type)) return x->port->init;
    return output(g, c, PORT_STACK, &x, &type);
}

ir_value *loop_part(ir_graph *g, ir_control *c, ir_value *x, int axis, ir_value *start,
                    ir_dim size) {
    ir_port *port = port_new(g, c, PORT_PART);
    if (!port) return &g->poison;
    ir_type type = type_with(x->type, axis, size);
    port->yields[0] = x;
    port->start = start;
    port->axis = axis;
    return port->result = port_value(g, c, port, &type, c->node->region);
}

ir_control *case_open(ir_graph *g, ir_value *selector, int count) {
    ir_control *c = control_new(g, &op_case, count);
    if (c) c->selector = selector;
    return c;
}

void case_enter(ir_graph *g, ir_control *c, int branch) {
    if (c) g->region = &c->regions[branch];
}

int case_choice(gy_dtype dtype, const void *selector, int count) {
    if (dtype == GY_BOOL) return *(const bool *)selector ? 0 : 1;
    int64_t index = *(const int64_t *)selector;
    return index >= 0 && index < count ? (int)index : count - 1;
}

ir_value *case_merge(ir_graph *g, ir_control *c, ir_value *const *yields) {
    if (ir_failed(g)) return &g->poison;
    bool same = true;
    for (int b = 1; b < c->region_count; b++) same = same && yields[b] == yields[0];
    if (same && !ir_is_local(yields[0], c->regions)) return yields[0];

    ir_type type = yields[0]->type;
    ir_value **sizes = ARENA_NEW(&g->arena, ir_value *, c->region_count);
    for (int i = 0; sizes && i < type.rank; i++) {
        for (int b = 0; b < c->region_count; b++)
            sizes[b] = ir_dim_value(g, yields[b]->type.dims[i]);
        type.dims[i] = ir_dim_of(case_merge(g, c, sizes));
    }
    return ir_failed(g) ? &g->poison : output(g, c, PORT_MERGE, yields, &type);
}
