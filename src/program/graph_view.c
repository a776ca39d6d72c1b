/* Copies a program's graph into the plain structs of gyre/graph.h, field by field. The copy borrows
   all texts and constants, and nothing here interprets an op. */
#include "gyre/graph.h"
#include "ir/uses.h"
#include "ops/ops.h"
#include "program/program.h"

/* Parts come only with fitting, so these are all the kinds that the graph can have. */
static const gy_port_kind port_kinds[] = {[PORT_CARRY] = GY_PORT_CARRY,
                                          [PORT_SCAN] = GY_PORT_SCAN,
                                          [PORT_STACK] = GY_PORT_STACK,
                                          [PORT_MERGE] = GY_PORT_MERGE};

typedef struct viewer {
    arena arena;
    gy_graph_value *values; /* by id */
    const int *uses;
} viewer;

/* A value is defined before it is used, so only a constant is first seen without its `node`. */
static const gy_graph_value *view_value(viewer *v, const ir_value *x, const gy_graph_node *node) {
    if (!x) return NULL;
    gy_graph_value *seen = &v->values[x->id];
    if (seen->node || seen->data) return seen;
    *seen = (gy_graph_value){x->type.dtype,
                             x->type.depth,
                             type_shape(&x->type),
                             .node = x->data ? NULL : node,
                             .data = x->type.depth ? NULL : x->data,
                             .uses = v->uses[x->id]};
    for (int i = 0; i < x->type.rank; i++)
        if (x->type.dims[i].of) seen->sizes[i] = &v->values[x->type.dims[i].of->id];
    return seen;
}

static const gy_graph_value **view_values(viewer *v, ir_value *const *xs, int count) {
    const gy_graph_value **seen = ARENA_NEW(&v->arena, const gy_graph_value *, count);
    for (int i = 0; seen && i < count; i++) seen[i] = view_value(v, xs[i], NULL);
    return seen;
}

static void view_payload(viewer *v, const ir_node *node, gy_graph_node *seen) {
    const void *payload = node->attrs.payload;
    VEC(const char *) labels = {0};
    for (const char *label; node->op->label && (label = node->op->label(payload, labels.count));)
        if (!VEC_PUSH(&v->arena, labels, label)) break;
    seen->labels = labels.at;
    if (node->op == &op_load)
        seen->variables = arena_copy(&v->arena, &(const gy_var *){payload}, sizeof(gy_var *));
    if (node->op == &op_commit)
        seen->variables = (const gy_var *const *)((const commit_targets *)payload)->vars;
}

static gy_graph_region view_region(viewer *v, const ir_region *region);

static void view_control(viewer *v, const ir_control *c, gy_graph_node *seen) {
    gy_graph_region *regions = ARENA_NEW(&v->arena, gy_graph_region, c->region_count);
    gy_graph_port *ports = ARENA_NEW(&v->arena, gy_graph_port, c->ports.count);
    if (!regions || !ports) return;
    seen->regions = regions, seen->region_count = c->region_count;
    seen->ports = ports, seen->port_count = c->ports.count;
    seen->selector = view_value(v, c->selector, NULL);
    seen->limit = view_value(v, c->limit, NULL);
    seen->enter = view_value(v, c->enter, NULL);
    seen->index = view_value(v, c->index, seen);
    seen->count = view_value(v, c->count, seen);
    seen->reverse = c->reverse;
    for (int i = 0; i < c->ports.count; i++) {
        const ir_port *port = c->ports.at[i];
        ports[i] =
            (gy_graph_port){port_kinds[port->kind], view_value(v, port->init, NULL),
                            view_value(v, port->param, seen), view_value(v, port->result, seen)};
    }
    for (int i = 0; i < c->region_count; i++) regions[i] = view_region(v, &c->regions[i]);
    for (int i = 0; i < c->ports.count; i++)
        ports[i].yields = view_values(v, c->ports.at[i]->yields, c->region_count);
    seen->again = view_value(v, c->again, NULL);
}

static void view_node(viewer *v, const ir_node *node, gy_graph_node *seen) {
    const ir_attrs *a = &node->attrs;
    const gy_graph_value **results =
        ARENA_NEW(&v->arena, const gy_graph_value *, node->result_count);
    *seen = (gy_graph_node){.op = node->op->name,
                            .subject = node->origin.subject,
                            .operands = view_values(v, node->operands, node->operand_count),
                            .results = results,
                            .operand_count = node->operand_count,
                            .result_count = node->result_count,
                            .n = a->n,
                            .axis = a->axis,
                            .span = a->span,
                            .flag = a->flag,
                            .can_fail = op_can_fail(node)};
    for (int i = 0; i < GY_MAX_RANK; i++) seen->order[i] = a->order[i];
    for (int i = 0; results && i < node->result_count; i++)
        results[i] = view_value(v, &node->results[i], seen);
    view_payload(v, node, seen);
    if (node->control) view_control(v, node->control, seen);
}

static gy_graph_region view_region(viewer *v, const ir_region *region) {
    gy_graph_node *nodes = ARENA_NEW(&v->arena, gy_graph_node, region->nodes.count);
    for (int i = 0; nodes && i < region->nodes.count; i++)
        view_node(v, region->nodes.at[i], &nodes[i]);
    return (gy_graph_region){nodes, region->nodes.count};
}

gy_status gy_program_inspect(const gy_program *program, gy_graph_fn read, void *user) {
    if (!program) return GY_INVALID;
    gy_context *context = program->context;
    if (!read) return context_fail(context, GY_INVALID, "inspect: the function is NULL");
    error e = {0};
    const ir_graph *g = program->graph;
    viewer v = {{.allocator = &context->allocator, .error = &e}};
    v.values = ARENA_NEW(&v.arena, gy_graph_value, g->value_count);
    v.uses = ir_count_uses(g, &v.arena);
    gy_graph graph = {context, context->replica_index, {0}, v.values, g->value_count};
    if (v.values && v.uses && assumptions_hold(&program->assumptions, &e))
        graph.top = view_region(&v, &g->top);
    gy_status status = e.status == GY_OK ? read(&graph, user) : context_report(context, &e);
    arena_free(&v.arena);
    return status;
}
