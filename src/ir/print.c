/* Prints a graph. The text and the Graphviz drawing spell each node in the same way. */
#include "ir/print.h"

#include <inttypes.h>

#include "ir/control.h"

/* ---- What both forms share */

static void print_type(text *out, const ir_type *type) {
    for (int i = 0; i < type->depth; i++) text_add(out, "list of ");
    text_add(out, "%s", gy_dtype_name(type->dtype));
    for (int i = 0; i < type->rank; i++) {
        ir_dim dim = type->dims[i];
        text_add(out, "%s%s%" PRId64, i ? "," : "[", dim.of ? "%" : "",
                 dim.of ? dim.of->id : dim.n);
    }
    if (type->rank) text_add(out, "]");
}

static void print_value(text *out, const ir_value *x) {
    if (!x->data)
        text_add(out, "%%%" PRId64, x->id);
    else if (type_is_scalar(&x->type))
        text_add(out, "%.9g", number_get(x->type.dtype, x->data, 0));
    else if (x->type.depth)
        text_add(out, "empty");
    else
        text_add(out, "constant %s", type_name(&x->type).text);
}

static void print_definition(text *out, const ir_value *x) {
    print_value(out, x);
    text_add(out, ": ");
    print_type(out, &x->type);
}

/* `quote` is how the form writes a double quote. */
static void print_op(text *out, const ir_node *node, const char *quote) {
    for (int i = 0; i < node->result_count; i++) {
        print_definition(out, &node->results[i]);
        text_add(out, i + 1 < node->result_count ? ", " : " = ");
    }
    text_add(out, "%s", node->op->name);
    for (int i = 0; i < node->operand_count; i++) {
        text_add(out, i ? ", " : " ");
        print_value(out, node->operands[i]);
    }
    const ir_attrs *a = &node->attrs;
    if (a->axis) text_add(out, " axis=%d", a->axis);
    if (a->span > 1) text_add(out, " span=%d", a->span);
    if (a->flag) text_add(out, " flag=%d", a->flag);
    for (int i = 0; a->order[0] != a->order[1] && i < node->results->type.rank; i++)
        text_add(out, "%s%d", i ? "," : " order=", a->order[i]);
    const char *label;
    for (int i = 0; node->op->label && (label = node->op->label(a->payload, i)) != NULL; i++) {
        text_add(out, " %s", quote);
        text_add_escaped(out, label);
        text_add(out, "%s", quote);
    }
    if (*node->origin.scope) text_add(out, "  # ");
    text_add_escaped(out, node->origin.scope);
}

static void print_named(text *out, const char *name, const ir_value *x) {
    if (!x) return;
    text_add(out, " %s ", name);
    print_value(out, x);
}

static void print_header(text *out, const ir_control *c) {
    text_add(out, "%s%s", c->node->op->name, c->reverse ? " reverse" : "");
    print_named(out, "on", c->selector);
    print_named(out, "index", c->index);
    print_named(out, "below", c->limit);
    print_named(out, "if", c->enter);
    print_named(out, "again if", c->again);
    print_named(out, "count", c->enter ? c->count : NULL);
    print_named(out, "from step", c->first_step);
    print_named(out, "lengths", c->lengths);
    print_named(out, "over rows", c->parts.count);
    if (control_is_parts(c)) text_add(out, " in parts of %" PRId64, c->parts.most);
    print_named(out, "first", c->parts.first);
    print_named(out, "size", c->parts.size);
    if (*c->node->origin.scope) text_add(out, "  # ");
    text_add_escaped(out, c->node->origin.scope);
}

static const char *const port_names[] = {"carry", "scan", "stack", "merge", "part"};

/* ---- Text */

static void print_region(text *out, const ir_region *region);

static void print_control(text *out, const ir_control *c, int indent) {
    print_header(out, c);
    FOR_EACH (ir_port *, port, c->ports) {
        if (!(*port)->param) continue;
        text_add(out, "\n%*s", indent + 2, "");
        print_definition(out, (*port)->param);
        text_add(out, " = %s ", port_names[(*port)->kind]);
        print_value(out, (*port)->init);
        print_named(out, "then", (*port)->yields[0]);
    }
    text_add(out, "\n");
    for (int i = 0; i < c->region_count; i++) {
        if (!control_is_loop(c)) text_add(out, "%*sbranch %d\n", indent, "", i);
        print_region(out, &c->regions[i]);
    }
    text_add(out, "%*send", indent, "");
    FOR_EACH (ir_port *, port, c->ports) {
        if (!(*port)->result) continue;
        text_add(out, "\n%*s", indent, "");
        print_definition(out, (*port)->result);
        text_add(out, " = %s", (*port)->param ? "last" : port_names[(*port)->kind]);
        for (int i = 0; i < c->region_count; i++) {
            text_add(out, i ? ", " : " ");
            print_value(out, (*port)->param ? (*port)->param : (*port)->yields[i]);
        }
        print_named(out, "from", (*port)->start);
        if ((*port)->axis) text_add(out, " axis=%d", (*port)->axis);
    }
}

static void print_region(text *out, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        text_add(out, "%*s", 2 * region->depth, "");
        if (node->control)
            print_control(out, node->control, 2 * region->depth);
        else
            print_op(out, node, "\"");
        text_add(out, "\n");
    }
}

void ir_print_text(const ir_graph *g, text *out) { print_region(out, &g->top); }

/* ---- Graphviz: a box for each node and for each value of a port, and a cluster for each region */

static void draw_edge(text *out, const ir_value *from, char kind, int64_t to) {
    if (!from || from->data) return;
    text_add(out, "%c%" PRId64 " -> %c%" PRId64 ";\n", from->port ? 'v' : 'n',
             from->port ? from->id : from->node->id, kind, to);
}

static void draw_port(text *out, const ir_port *port, const ir_value *x) {
    if (!x) return;
    text_add(out, "v%" PRId64 " [style=rounded, label=\"", x->id);
    print_definition(out, x);
    text_add(out, " = %s\"];\n", port_names[port->kind]);
}

static void draw_boxes(text *out, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        text_add(out, "n%" PRId64 " [label=\"", node->id);
        if (c)
            print_header(out, c);
        else
            print_op(out, node, "\\\"");
        text_add(out, "\"];\n");
        if (!c) continue;
        for (int i = 0; i < c->region_count; i++) {
            text_add(out, "subgraph cluster_%" PRId64 "_%d {\n", node->id, i);
            if (control_is_loop(c))
                text_add(out, "label=\"body\";\n");
            else
                text_add(out, "label=\"branch %d\";\n", i);
            FOR_EACH (ir_port *, port, c->ports) draw_port(out, *port, (*port)->param);
            draw_boxes(out, &c->regions[i]);
            text_add(out, "}\n");
        }
        FOR_EACH (ir_port *, port, c->ports) draw_port(out, *port, (*port)->result);
    }
}

static void draw_edges(text *out, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        for (int i = 0; i < node->operand_count; i++)
            draw_edge(out, node->operands[i], 'n', node->id);
        const ir_control *c = node->control;
        if (!c) continue;
        draw_edge(out, c->selector ? c->selector : c->enter ? c->again : c->limit, 'n', node->id);
        FOR_EACH (ir_port *, entry, c->ports) {
            const ir_port *port = *entry;
            int64_t first = (port->param ? port->param : port->result)->id;
            draw_edge(out, port->init, 'v', first);
            for (int i = 0; i < c->region_count; i++) draw_edge(out, port->yields[i], 'v', first);
            if (port->param && port->result) draw_edge(out, port->param, 'v', port->result->id);
        }
        for (int i = 0; i < c->region_count; i++) draw_edges(out, &c->regions[i]);
    }
}

void ir_print_graphviz(const ir_graph *g, text *out) {
    text_add(out, "digraph program {\nnode [shape=box];\n");
    draw_boxes(out, &g->top);
    draw_edges(out, &g->top);
    text_add(out, "}\n");
}
