/* What the parts of reverse mode share. */
#ifndef GYRE_GRAD_REVERSE_H
#define GYRE_GRAD_REVERSE_H

#include "grad/grad.h"

/* ---- activity.c: the values that lie on a path from `wrt` to an output */

typedef struct activity {
    const grad_request *request;
    map marks, wrt, padding;    /* by value id */
    VEC(const ir_node *) nodes; /* those of the outputs' region, last first */
    bool meets_custom_rule;
} activity;

bool activity_find(activity *a, ir_graph *g, const grad_request *request, arena *scratch);
bool is_active(const activity *a, const ir_value *x);

/* Of a node whose op has a rule. An alias has only one such operand. */
static inline bool passes_gradient_to(const ir_node *node, int operand) {
    return !(node->op->flags & OP_ALIAS) || operand == node->attrs.n;
}

/* Each value to which x passes a gradient. `operand` is -1 if the way leads through a port. */
typedef void (*source_visit)(void *to, ir_value *source, int operand);
void activity_each_source(const activity *a, const ir_value *x, source_visit fn, void *to);

/* ---- frame.c: one forward region, and the region in which its gradient is being built */

/* The sum of `dense`, which may be NULL, and of the pieces. */
typedef struct cotangent {
    ir_value *of;
    ir_value *dense;
    VEC(op_piece) pieces;
} cotangent;

typedef struct frame {
    struct frame *outer;
    ir_graph *g;
    arena *scratch;
    const activity *activity;

    ir_region *forward; /* NULL if the gradient is built beside the values, and sees them */
    ir_region *backward;
    map primals, recomputable;
    int recursion;

    map cotangents;
    VEC(cotangent *) credited; /* in order of first credit */
} frame;

/* A frame whose backward region is the one being built. */
frame frame_inside(frame *outer, ir_region *forward);

/* A forward value, or its type, as the backward region can see it: itself, computed again, or
   saved by the forward loop or case. */
ir_value *primal(frame *f, ir_value *x);
ir_type primal_type(frame *f, const ir_type *type);

/* ---- cotangent.c */

/* NULL if nothing was credited. */
cotangent *cotangent_of(const frame *f, const ir_value *x);

/* These do nothing if x is not active. */
void credit(frame *f, ir_value *x, ir_value *dense);
void credit_piece(frame *f, ir_value *x, op_piece piece);
void credit_all(frame *f, ir_value *x, cotangent *c);

/* The cotangent of x as one value; zeros if it has none. */
ir_value *dense_cotangent(frame *f, ir_value *x);

/* `base` plus the cotangent, in place where that can be; without its rows if `skip_rows`. */
ir_value *cotangent_add_to(frame *f, ir_value *base, const cotangent *c, bool skip_rows);

/* The pieces that are rows, joined; its `value` is NULL if there are none. */
op_piece cotangent_rows(frame *f, const cotangent *c);
bool cotangent_is_rows(const cotangent *c);

/* ---- finished_rows.c */

/* The entries of an axis on which no output depends: those for which `active` is false. A value has
   a list of these, since ragged loops can be nested. */
typedef struct idle_rows {
    ir_value *active;
    int axis;
    ir_dim count; /* equal to the size of `active`, but as the values nearby name it */
    const struct idle_rows *next;
} idle_rows;

void padding_find(activity *a, const grad_request *request, arena *scratch);
const idle_rows *idle_rows_of(const activity *a, const ir_value *x);

/* The cotangent of a node's result; and from that, by the op's rule, the one of an operand. */
ir_value *cotangent_past_padding(frame *f, const ir_node *node);
op_piece vjp_past_padding(frame *f, const ir_node *node, int operand, ir_value *dy);

/* What a rule has made of y's cotangent for an operand, fit to be added to that operand's. */
ir_value *gradient_past_padding(frame *f, const ir_value *y, int operand, ir_value *dx);

/* What the forward region should save in place of x. */
ir_value *with_padding_noted(frame *f, ir_value *x);

/* ---- reverse.c, reverse_control.c, memory_budget.c and replay.c: from results' cotangents to
 * operands' */

/* Runs a whole request in a new top frame. With `stamps` empty, gradients stop at `wrt`. */
bool reverse_request(frame *top, ir_graph *g, const grad_request *request, arena *scratch);
void reverse_region(frame *f);
void reverse_loop(frame *f, ir_control *loop);
void reverse_case(frame *f, ir_control *c);
void reverse_loop_within_budget(frame *f, ir_control *loop);
bool is_worth_replaying(const ir_control *loop);
void reverse_map_by_replay(frame *f, ir_control *loop);

/* The steps of making a backward loop, in their order. The first gives `back` a carry for the
   cotangent of each active carry among the loop's first `port_count` ports; the array has NULL for
   the others. */
ir_value **carry_cotangents(frame *f, const ir_control *loop, int port_count, ir_control *back);

/* One trip's entry of a stack's cotangent; NULL if it has none, and for any other port. */
ir_value *scan_cotangent(frame *f, const ir_port *port, ir_control *back);

/* Takes the cotangent of a port's parameter out of `back`: through its carry if it has one, and
   else in a stack. NULL if there is none. */
ir_value *yield_cotangent(frame *body, const ir_port *port, ir_value *param, ir_value *carry,
                          ir_control *back);

/* Sums the cotangents of what the body captured over the trips, and closes `back`. */
void close_backward_loop(frame *body, const ir_control *loop, ir_control *back);

/* Credits what `yield_cotangent` gave to the values that the ports start from. */
void credit_first_values(frame *f, const ir_control *loop, int port_count, ir_value *const *ends);

#endif
