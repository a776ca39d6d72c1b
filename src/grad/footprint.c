#include "grad/footprint.h"

/* What a list spends on an element besides its data. */
enum { ELEMENT_OVERHEAD = 512 };

typedef struct survey {
    ir_graph *g;
    const ir_control *loop;
    footprint sum;
} survey;

static survey survey_of(ir_graph *g, const ir_control *loop) {
    return (survey){g, loop, {dim_fixed(1), 1, true}};
}

static void add_bytes(survey *s, ir_dim bytes, int64_t least) {
    s->sum.bytes = dim_add(s->g, s->sum.bytes, bytes);
    s->sum.least = size_add(s->sum.least, least);
}

/* A value whose size may change is saved in a list. */
static void add_value(survey *s, const ir_type *type, bool in_list) {
    bool changes = ir_type_is_local(type, s->loop->regions);
    int64_t size = gy_dtype_size(type->dtype), least = size;
    for (int i = 0; i < type->rank; i++)
        least = size_mul(least, type->dims[i].of ? 1 : type->dims[i].n);
    add_bytes(s, dim_mul(s->g, dim_product(s->g, type, 0, type->rank), dim_fixed(size)), least);
    if (in_list || changes || type->depth)
        add_bytes(s, dim_fixed(ELEMENT_OVERHEAD), ELEMENT_OVERHEAD);
    s->sum.steady = s->sum.steady && !changes;
}

static void add_carries(survey *s, const ir_control *loop, int port_count, bool in_list) {
    for (int i = 0; i < port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (port->kind == PORT_CARRY)
            add_value(s, &(loop == s->loop ? port->param : port->result)->type, in_list);
    }
}

/* All that a region can save, if that is known while tracing; INT64_MAX if not. */
static int64_t fixed_bytes(const ir_region *region) {
    const ir_control *c = region->owner->control;
    int64_t total = 0;
    FOR_EACH (ir_port *, port, c->ports) {
        const ir_type *type = &port_inner_value(*port)->type;
        total =
            type_is_static(type) && !type->depth ? size_add(total, type_bytes(type)) : INT64_MAX;
        if (total == INT64_MAX) return total;
    }
    FOR_EACH_NODE (node, region) {
        for (int i = 0; i < node->result_count && !op_is_free(node->op); i++) {
            const ir_type *type = &node->results[i].type;
            total = size_add(total, type_is_static(type) ? type_bytes(type) : INT64_MAX);
        }
        for (int i = 0; node->control && i < node->control->region_count; i++)
            total = size_add(total, fixed_bytes(&node->control->regions[i]));
    }
    if (!control_is_loop(c)) return total;
    return c->limit && c->limit->data ? size_mul(total, ir_dim_of(c->limit).n) : INT64_MAX;
}

static void add_region(survey *s, ir_region *region, int node_count);

static void add_inner_loop(survey *s, ir_control *inner) {
    ir_graph *g = s->g;
    int64_t share = size_max(s->loop->gradient_memory / FOR_INNER_LOOPS, 1);
    int64_t fixed = fixed_bytes(inner->regions);
    if (fixed <= share && !inner->gradient_memory) {
        add_bytes(s, dim_fixed(fixed), fixed);
        return;
    }
    inner->gradient_memory =
        size_min(inner->gradient_memory ? inner->gradient_memory : share, share);
    inner->lengths = NULL;
    survey each = survey_of(g, s->loop);
    add_carries(&each, inner, inner->ports.count, true);
    ir_dim all = dim_mul(g, each.sum.bytes, ir_dim_of(inner->count));
    ir_dim most = dim_add(g, dim_mul(g, each.sum.bytes, dim_fixed(2)),
                          dim_fixed(inner->gradient_memory / FOR_CHECKPOINTS));
    add_bytes(s, ir_dim_of(ir_minimum(g, ir_dim_value(g, all), ir_dim_value(g, most))), 0);
    s->sum.steady = false;
}

/* Only the branch that runs saves anything. */
static void add_case(survey *s, ir_control *c) {
    ir_graph *g = s->g;
    ir_value **bytes = ARENA_NEW(&g->arena, ir_value *, c->region_count);
    for (int b = 0; bytes && b < c->region_count; b++) {
        survey branch = survey_of(g, s->loop);
        add_region(&branch, &c->regions[b], c->regions[b].nodes.count);
        bytes[b] = ir_dim_value(g, branch.sum.bytes);
    }
    g->region = c->node->region;
    add_bytes(s, ir_dim_of(case_merge(g, c, bytes)), 0);
    s->sum.steady = false;
}

/* By position, because counting appends to the region. */
static void add_region(survey *s, ir_region *region, int node_count) {
    s->g->region = region;
    for (int at = 0; at < node_count && !ir_failed(s->g); at++) {
        ir_node *node = region->nodes.at[at];
        ir_control *c = node->control;
        for (int i = 0; i < node->result_count && !op_is_free(node->op); i++)
            add_value(s, &node->results[i].type, false);
        /* This loop's checkpoints will keep old versions of its lists. */
        if (node->result_count == 1 && node->results->type.depth) node->attrs.span = 0;
        if (!c) continue;
        FOR_EACH (ir_port *, port, c->ports)
            if ((*port)->result) add_value(s, &(*port)->result->type, false);
        if (control_is_loop(c))
            add_inner_loop(s, c);
        else
            add_case(s, c);
    }
}

footprint checkpoint_footprint(ir_graph *g, const ir_control *loop, int port_count) {
    survey s = survey_of(g, loop);
    g->region = loop->regions;
    add_carries(&s, loop, port_count, true);
    return s.sum;
}

footprint trip_footprint(ir_graph *g, const ir_control *loop, int port_count, int node_count) {
    survey s = survey_of(g, loop);
    add_region(&s, loop->regions, node_count);
    add_carries(&s, loop, port_count, false);
    return s.sum;
}

ir_value *how_many_fit(ir_graph *g, int64_t bytes, ir_value *each) {
    return ir_maximum(g, ir_floor_div(g, ir_int(g, bytes), each), ir_int(g, 1));
}
