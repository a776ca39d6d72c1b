/* A backward loop often needs what a carry was at the start of each trip. That is its first value
   and then a stack of what the trips yield, which the loop may be making anyway. Stacking the yield
   also costs no copy, as it is computed there, and leaves the carry free to be overwritten. */
#include "passes/passes.h"

/* The carry whose parameter the port stacks, if this pays; else NULL. */
static const ir_port *carry_behind(const ir_control *loop, const ir_port *port) {
    enum { LEAST_BYTES = 128 }; /* below which a carry stays in registers */
    const ir_value *x = port->kind == PORT_STACK ? port->yields[0] : NULL;
    const ir_port *carry = x && x->node == loop->node ? x->port : NULL;
    if (!carry || carry->kind != PORT_CARRY || carry->yields[0]->region != loop->regions ||
        carry->yields[0]->port)
        return NULL;
    return !type_is_static(&x->type) || type_bytes(&x->type) >= LEAST_BYTES ? carry : NULL;
}

static void rewrite_history(rewriter *r, ir_control *copy, const ir_port *port,
                            const ir_port *carry) {
    ir_graph *g = r->g;
    ir_value *first = ir_expand(g, rewritten(r, carry->init), 0),
             *yields = loop_stack(g, copy, rewritten(r, carry->yields[0]));
    ir_value *parts[] = {copy->reverse ? yields : first, copy->reverse ? first : yields};
    ir_value *all = ir_concat(g, parts, 2, 0);
    ir_dim trips = yields->type.dims[0];
    rewrite_as(r, port->result, ir_part(g, all, 0, ir_int(g, copy->reverse), trips));
    FOR_EACH (ir_port *, other, port->result->node->control->ports)
        if ((*other)->kind == PORT_STACK && (*other)->yields[0] == carry->yields[0])
            rewrite_as(r, (*other)->result, ir_part(g, all, 0, ir_int(g, !copy->reverse), trips));
}

static bool replace(rewriter *r, const ir_node *node) {
    const ir_control *loop = node->control;
    if (!loop || !control_is_loop(loop) || loop->enter) return false;
    ir_control *copy = rewrite_loop(r, loop);
    for (int i = 0; i < loop->ports.count && !ir_failed(r->g); i++) {
        const ir_port *carry = carry_behind(loop, loop->ports.at[i]);
        if (carry) rewrite_history(r, copy, loop->ports.at[i], carry);
    }
    return true;
}

void pass_history(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewrite_region(&(rewriter){g, scratch, .replace = replace}, &old->top);
}
