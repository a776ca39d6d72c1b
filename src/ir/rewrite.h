/* Copies nodes, within a graph or into another one. Every pass is such a copy, with hooks that
   replace some of the nodes. */
#ifndef GYRE_IR_REWRITE_H
#define GYRE_IR_REWRITE_H

#include "ir/control.h"

typedef struct rewriter rewriter;

struct rewriter {
    ir_graph *g; /* where the copies go */
    arena *scratch;
    map copies; /* by the original's id */

    /* Each of these may be NULL. */
    bool (*replace)(rewriter *r, const ir_node *node); /* true if it has dealt with the node */
    bool (*keeps)(rewriter *r, const ir_port *port);
    ir_value *(*capture)(rewriter *r, ir_value *x); /* stands in for what has no copy */
    /* Stands in for `rewritten` of what a port starts from or yields. */
    ir_value *(*pass)(rewriter *r, const ir_port *port, ir_value *x, bool is_yield);
    void *user;
};

/* The copy of a value, or NULL for NULL. Constants are copied on demand. */
ir_value *rewritten(rewriter *r, ir_value *x);
ir_type rewritten_type(rewriter *r, const ir_type *type);
void rewrite_as(rewriter *r, const ir_value *x, ir_value *copy);

/* Copies a region's nodes to where the graph is building. */
void rewrite_region(rewriter *r, const ir_region *region);

/* The same for one node, without asking `replace` about it. */
void rewrite_node(rewriter *r, const ir_node *node);

/* The same for a loop. Returns the copy, or NULL on failure. */
ir_control *rewrite_loop(rewriter *r, const ir_control *loop);

/* What that does before and after it copies the body, for a caller that adds ports of its own. */
ir_control *rewrite_loop_open(rewriter *r, const ir_control *loop);
void rewrite_loop_close(rewriter *r, const ir_control *loop, ir_control *copy);

/* The same for a case. There is no copy if the graph folds and the selector is constant. */
ir_control *rewrite_case(rewriter *r, const ir_control *c);

#endif
