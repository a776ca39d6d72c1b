/* Walks a graph, and checks that each value is defined once and before its uses, and that the types
   of maps and ports agree. */
#include "ir/verify.h"

#include "ir/control.h"

typedef struct verifier {
    bool *defined; /* by id */
    const ir_region *region;
    const ir_node *node;
    error *e;
} verifier;

static void require(const verifier *v, bool holds, const char *what) {
    if (!holds) error_set(v->e, GY_INVALID, "internal error: %s: %s", v->node->op->name, what);
}

static void use(const verifier *v, const ir_value *x) {
    if (x && !x->data)
        require(v, v->defined[x->id] && region_holds(x->region, v->region),
                "a value is used where it is not defined");
}

static void define(const verifier *v, const ir_value *x) {
    if (!x) return;
    for (int i = 0; i < x->type.rank; i++) {
        const ir_value *size = x->type.dims[i].of;
        use(v, size);
        require(v,
                size ? !size->data && type_same(&size->type, &(ir_type){.dtype = GY_I64})
                     : x->type.dims[i].n >= 0,
                "a size is neither a count nor an i64 scalar");
    }
    require(v, x->region == v->region && !v->defined[x->id],
            "a value is defined twice, or elsewhere");
    v->defined[x->id] = true;
}

/* Whether x has the type of the port's value `as`. A size in that type may be a port itself, and
   then stands for the port's initial value if `side` is negative, or else for its yield from that
   region. */
static bool fits(const ir_value *x, const ir_value *as, int side) {
    ir_type type = as->type;
    for (int i = 0; i < type.rank; i++) {
        const ir_value *size = type.dims[i].of;
        if (size && size->port && size->node == as->node)
            type.dims[i] = ir_dim_of(side < 0 ? size->port->init : size->port->yields[side]);
    }
    return type_same(&type, &x->type);
}

static void verify_port(const verifier *v, const ir_port *port, int region) {
    const ir_value *y = port->yields[region];
    use(v, y);
    if (port->kind == PORT_CARRY)
        require(v, fits(port->init, port->param, -1) && fits(y, port->param, 0),
                "a carry changes its type");
    if (port->kind == PORT_MERGE)
        require(v, fits(y, port->result, region), "branches differ in type");
    use(v, port->start);
    if (port->kind == PORT_PART) {
        ir_type part = type_with(port->result->type, port->axis, y->type.dims[port->axis]);
        require(v, type_same(&part, &y->type), "a part does not fit its whole");
    }
    if (port->kind != PORT_SCAN && port->kind != PORT_STACK) return;
    ir_type entry = type_remove((y ? port->result : port->init)->type, 0);
    require(v, type_same(&entry, &(y ? y : port->param)->type),
            "an entry does not fit its scan or stack");
}

static void verify_region(verifier *v, const ir_region *region);

static void verify_control(verifier *v, const ir_control *c) {
    const ir_value *outer[] = {c->selector, c->limit,       c->enter,     c->first_step,
                               c->lengths,  c->parts.count, c->parts.work};
    for (size_t i = 0; i < sizeof outer / sizeof outer[0]; i++) use(v, outer[i]);
    require(v, c->selector || c->limit || c->enter || c->parts.count, "nothing decides its path");
    require(v, !c->enter == !c->again && !(c->enter && c->reverse), "its condition is incomplete");
    FOR_EACH (ir_port *, port, c->ports) use(v, (*port)->init);
    for (int i = 0; i < c->region_count; i++) {
        v->region = &c->regions[i];
        define(v, c->index);
        define(v, c->parts.first);
        define(v, c->parts.size);
        FOR_EACH (ir_port *, port, c->ports) define(v, (*port)->param);
        verify_region(v, &c->regions[i]);
        v->node = c->node;
        use(v, c->again);
        FOR_EACH (ir_port *, port, c->ports) verify_port(v, *port, i);
    }
    v->region = c->node->region;
    if (c->enter) define(v, c->count);
    FOR_EACH (ir_port *, port, c->ports) define(v, (*port)->result);
}

static void verify_region(verifier *v, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        v->node = node;
        require(v, node->region == region, "it stands in another region than its own");
        for (int i = 0; i < node->operand_count; i++) {
            use(v, node->operands[i]);
            if (op_is_elementwise(node->op))
                require(v,
                        type_same_shape(&node->operands[i]->type, &node->results->type) &&
                            op_map_of(node),
                        "an operand does not fit the result");
        }
        for (int i = 0; i < node->result_count; i++) define(v, &node->results[i]);
        if (node->control) verify_control(v, node->control);
    }
}

bool ir_verify(const ir_graph *g, arena *scratch, error *e) {
    verifier v = {ARENA_NEW(scratch, bool, g->value_count), &g->top, NULL, e};
    if (v.defined) verify_region(&v, &g->top);
    return e->status == GY_OK;
}
