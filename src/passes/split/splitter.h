/* What the parts of the pass `split` share.

   The pass finds groups of nodes that all work on the same rows, and in which no row needs another.
   Each group becomes a loop over parts of those rows. Its temporaries shrink to one part, which
   stays in the cache, and each core can take some of the parts without waiting for the others.

   A whole loop can join a group, and each part then runs all its trips without a barrier. A sum
   across the rows leaves a result for each part, and a later node adds those up. Where parts affect
   the order of a sum, their size is fixed beforehand, so results do not depend on the threads.

   Because this is done on the IR, fusion, memory planning and machine code treat a part as an
   ordinary small program. The planner splits other large nests, and the kernel splits a large
   product. Parts do not nest. */
#ifndef GYRE_PASSES_SPLIT_SPLITTER_H
#define GYRE_PASSES_SPLIT_SPLITTER_H

#include "batch/axes.h"
#include "passes/passes.h"

/* In place of an axis: the value has no rows, and every part sees all of it. */
enum { WHOLE = -1 };

/* Where a node or a value stands. What is BEHIND the group needs the whole of something in it. */
typedef enum standing { APART, INSIDE, BEHIND } standing;

/* What a trial has found out about a value. It is void unless `trial` is the current one. */
typedef struct note {
    int trial;
    standing stands;
    int axis;                  /* that has the rows, for a value inside */
    int wanted;                /* the axis by which the group reads one that is apart */
    bool is_wanted, is_pinned; /* pinned: it has to stay in front of the group */
} note;

typedef VEC(const ir_node *) node_vec;

typedef struct row_group {
    node_vec members; /* in their order */
    ir_dim rows;      /* every member's axis is a multiple of this */
    int64_t work;     /* a guess, in additions */
    int end;          /* the position after the last member */
    bool has_loop, has_partial;
} row_group;

typedef struct splitter {
    rewriter *r;
    ir_machine machine;
    const int *uses;
    const bool *is_late;
    note *notes; /* by value id */
    int trial;
    map classes;        /* from a loop's node to its axis_classes */
    standing *standing; /* by node id, for the nodes from the seed to the last member */
    uint8_t *tried;     /* by node id: a bit for each axis along which it is to start no group */
    node_vec members;   /* the memory for a group's, which each trial uses again */
} splitter;

static inline note *note_of(const splitter *s, const ir_value *x) {
    note *n = &s->notes[x->id];
    if (n->trial != s->trial) *n = (note){s->trial, APART, WHOLE};
    return n;
}

static inline int axis_of(const splitter *s, const ir_value *x) { return note_of(s, x)->axis; }

/* A fold or a product across the rows, of which each part does its own share. Its result stands
 * behind. */
static inline bool is_partial(const splitter *s, const ir_node *node) {
    return node->result_count == 1 && note_of(s, node->results)->stands == BEHIND;
}

/* ---- reads.c: which axis has the rows in all that a node reads */

/* The operand's axis that passes into that one of the result, or WHOLE. */
int source_axis(const ir_node *node, int operand, int axis);

/* Whether some entries along that axis of the result can be computed without the others. */
bool can_take_part(const ir_node *node, int axis);

/* These go by the axes that have been noted for the node's or the port's own values. */
int axis_read(const splitter *s, const ir_node *node, int operand);
int axis_passed(const splitter *s, const ir_port *port, bool is_yield);

typedef void (*read_fn)(void *user, const ir_value *x, int axis);
void each_read(const splitter *s, const ir_node *node, read_fn fn, void *user);

/* ---- whole_loops.c */

/* Notes the axes of all the loop's values, given that of one port. Gives NULL if each part can then
   run the whole loop, and else the reason why not. `repeats_much` may be NULL, and is set if
   much of the work has no rows. */
const char *note_loop(splitter *s, const ir_control *loop, const ir_value *x, int axis,
                      bool *repeats_much);

/* The largest value that a loop carries, scans or stacks; NULL if there is none, or for a case. */
const ir_value *widest_port(const ir_control *c);

/* The axis of that value along which the loop is best split, or WHOLE. */
int best_axis_of_loop(splitter *s, const ir_control *loop, const ir_value *x);

/* ---- grow.c */

/* The group that grows from `nodes[at]` with the rows on that axis of x, which is the node's
   result, the operand of a fold, or a parameter of a loop. It has no members if the seed will not
   do. */
row_group grow(splitter *s, const node_vec *nodes, int at, const ir_value *x, int axis);

/* ---- sizing.c */

/* For choices that only affect speed. These take a guess at each size that is open. */
int64_t guess_size(ir_dim dim);
int64_t guess_bytes(const ir_type *type);
int64_t guess_work(const ir_node *node);

/* Of a fold or a product: the terms of each result, and the fewest that are worth a part. */
int64_t guess_terms(const ir_node *node);
int64_t least_terms(const ir_node *node);

/* Whether the user has cut what the group reads into tiles along its rows. */
bool reads_tiles(const splitter *s, const row_group *all);

/* Fills in all but the body's values. False if the group gains nothing by parts. */
bool choose_parts(const splitter *s, const row_group *all, ir_parts *parts);

/* ---- copier.c */

typedef struct part_copier {
    splitter *s;
    rewriter inner;    /* for the part; the splitter's own has the whole values */
    ir_dim rows, size; /* of all parts, and of this one */
    ir_value *first;
    ir_value *order; /* unless NULL, these rows are taken first, and the part is one of them */
} part_copier;

void copier_init(part_copier *c, splitter *s, ir_dim rows, ir_value *first, ir_dim size);

/* Where the part starts on an axis of that size. */
ir_value *start_in(const part_copier *c, ir_dim all);

/* For a value that is the same in every part. The result has one more axis, of size 1. */
ir_value *from_first_part(ir_graph *g, ir_control *parts, ir_value *x);

/* ---- build.c */

void build_parts(splitter *s, const row_group *all, ir_parts parts);

#endif
