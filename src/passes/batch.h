/* Doing one node's work for all of a loop's trips at once, outside the loop: what lifting and
   sinking share. Loops and nodes are those of the old graph, and values those of the new. */
#ifndef GYRE_PASSES_BATCH_H
#define GYRE_PASSES_BATCH_H

#include "passes/passes.h"

/* Whether the node has a form with one more, leading, axis for the trips. */
bool can_batch(const ir_control *loop, const ir_node *node);

/* Gives a value of the body for all trips. */
typedef ir_value *(*batch_fn)(rewriter *r, ir_value *x);

ir_value *batch_node(rewriter *r, const ir_control *loop, const ir_node *node, ir_dim trips,
                     batch_fn all_trips_of);

/* The loop's index or one of its scanned parameters, for all trips; NULL for any other value. */
ir_value *batch_input(rewriter *r, const ir_control *loop, const ir_value *x, ir_dim trips);
bool is_loop_input(const ir_control *loop, const ir_value *x);

/* So small that its arithmetic leaves most of a vector unused. */
bool is_tiny(const ir_value *x);

/* What moving work out of a loop would bring. Tiny work gains by filling the vectors, but a value
   that goes through memory for that costs about as much as two or three additions. */
typedef struct balance {
    int count;           /* of the ops */
    int64_t bytes;       /* of each trip, that the move adds */
    int64_t saved, paid; /* the ops' cost, and the elements that pass between them and the loop */
    bool has_large_work;
} balance;

void balance_add(balance *b, const ir_node *moved);

/* For comparing sizes only: one that is found at run time counts as 1. */
int64_t rough_bytes(const ir_type *type);
int64_t rough_count(const ir_type *type);

/* Whether so many ops move out of the loop, given that they take `bytes` more rough bytes a trip.
 */
verdict judge(const ir_control *loop, balance b);

#endif
