/* A loop whose rows are independent joins a group as it is, so that each part makes all the trips
   by itself. Whatever in it has no rows is then done again by every part. */
#include "passes/split/splitter.h"

typedef struct survey {
    splitter *s;
    const axis_classes *classes;
    const axis_class *rows;
    int64_t work, repeated;
    const char *why_not;
} survey;

static const char uses_lists[] = "it uses an array, or saves values whose shape changes";

static void note_value(survey *v, const ir_value *x) {
    if (!x) return;
    int axis = axis_in_class(v->classes, x, v->rows);
    *note_of(v->s, x) = (note){v->s->trial, INSIDE, axis};
    if (x->port && x->port->param == x && loop_varying(x))
        v->why_not = "the shape of its state changes";
    if (x->type.depth) v->why_not = uses_lists;
    if (axis != WHOLE && x->type.dims[axis].of &&
        ir_is_local(x->type.dims[axis].of, v->classes->loop->regions))
        v->why_not = "the number of its rows changes";
}

static void note_region(survey *v, const ir_region *region);

static void note_node(survey *v, const ir_node *node) {
    const ir_control *c = node->control;
    if (c && (c->skips_rows || control_is_parts(c))) v->why_not = "a loop in it is split already";
    for (int i = 0; c && i < c->ports.count; i++) {
        note_value(v, c->ports.at[i]->param);
        note_value(v, c->ports.at[i]->result);
    }
    for (int i = 0; c && i < c->region_count; i++) note_region(v, &c->regions[i]);
    if (node->op->flags & OP_EFFECT && !node->op->check) v->why_not = "it has an effect";
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->type.depth) v->why_not = uses_lists;
    if (node->result_count != 1) return;
    note_value(v, node->results);
    int axis = axis_of(v->s, node->results);
    bool takes_part = axis != WHOLE && can_take_part(node, axis);
    for (int i = 0; !takes_part && i < node->operand_count; i++)
        if (axis_in_class(v->classes, node->operands[i], v->rows) != WHOLE)
            v->why_not = "an op in it needs all the rows";
    int64_t *sum = takes_part ? &v->work : &v->repeated;
    *sum = size_add(*sum, guess_work(node));
}

static void note_region(survey *v, const ir_region *region) {
    FOR_EACH_NODE (node, region) note_node(v, node);
}

static const axis_classes *classes_of(splitter *s, const ir_control *loop) {
    arena *scratch = s->r->scratch;
    axis_classes *c = map_get(&s->classes, (uintptr_t)loop);
    if (c) return c;
    c = ARENA_NEW(scratch, axis_classes, 1);
    return c && axes_find(c, loop, scratch) && map_put(&s->classes, scratch, (uintptr_t)loop, c)
               ? c
               : NULL;
}

/* A scan hands the axes of its entries on to the stack of it, one further back. */
static void note_port(survey *v, const ir_port *port) {
    note_value(v, port->param);
    if (!port->result) return;
    int axis = axis_in_class(v->classes, port_inner_value(port), v->rows);
    if (axis != WHOLE) axis += port->kind == PORT_STACK;
    *note_of(v->s, port->result) = (note){v->s->trial, INSIDE, axis};
    if (axis == WHOLE && port->result->type.rank == GY_MAX_RANK)
        v->why_not = "a result of it has too many axes";
}

const char *note_loop(splitter *s, const ir_control *loop, const ir_value *x, int axis,
                      bool *repeats_much) {
    enum { MOST_REPEATED = 8 }; /* as a fraction of the rest */
    if (loop->first_step) return "each step must stand alone";
    if (loop->skips_rows || control_is_parts(loop)) return "it is split already";
    if (loop->enter) return "it may stop early";
    survey v = {s, classes_of(s, loop)};
    if (!v.classes) return "memory ran out";
    v.rows = axis_class_of(v.classes, x, axis);
    if (!axis_class_is_independent(v.rows)) return "an op in it mixes rows";
    FOR_EACH (ir_port *, port, loop->ports) note_port(&v, *port);
    note_region(&v, loop->regions);
    if (repeats_much) *repeats_much = v.repeated > v.work / MOST_REPEATED;
    return v.why_not;
}

const ir_value *widest_port(const ir_control *c) {
    const ir_value *widest = NULL;
    for (int i = 0; control_is_loop(c) && i < c->ports.count; i++) {
        const ir_value *x = port_inner_value(c->ports.at[i]);
        if (x->region == c->regions &&
            (!widest || guess_bytes(&x->type) > guess_bytes(&widest->type)))
            widest = x;
    }
    return widest;
}

/* The first axis that deals out well, or else the longest. A loop and its gradient thus agree. */
int best_axis_of_loop(splitter *s, const ir_control *loop, const ir_value *x) {
    enum { ENOUGH = 4 };
    int best = WHOLE;
    for (int axis = 0; axis < x->type.rank; axis++) {
        bool repeats_much;
        int64_t size = guess_size(x->type.dims[axis]);
        if (size < 2 || note_loop(s, loop, x, axis, &repeats_much) || repeats_much) continue;
        if (best == WHOLE || size > guess_size(x->type.dims[best])) best = axis;
        if (size >= ENOUGH) break;
    }
    return best;
}
