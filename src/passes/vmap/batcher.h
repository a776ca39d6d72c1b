/* What the parts of the pass `vmap` share.

   The pass copies the body of a map so that it works on many rows at once. A value that differs
   between the rows gains an axis for them, and any other is computed once. Gradients have been
   taken by now, so a row that sits out a trip or a branch may compute anything at all: a select
   drops it, and only checks have to be kept from seeing it. No region runs unless some row is
   active in it.

   A size may differ between the rows too, as the length of a while loop's stack does. A tensor then
   has room for the largest, and each row's entries come first. The rest is padding. */
#ifndef GYRE_PASSES_VMAP_BATCHER_H
#define GYRE_PASSES_VMAP_BATCHER_H

#include "passes/passes.h"

/* ---- varying.c */

typedef struct map_survey {
    const ir_control *loop;
    bool *varies; /* by value id; for a list, whether its tensors have rows */
    bool *totals; /* by value id: a carry of the map, with what has been added to it so far */
    const char *why_not;
    bool diverges;       /* the rows may take different ways through it */
    bool can_fail_alike; /* at an op that is the same for all rows */
} map_survey;

/* Fills in the rest, given the first three. The arrays are zeroed for the loop's values. */
void survey_map(map_survey *v, const int *uses);

static inline bool varies(const map_survey *v, const ir_value *x) { return x && v->varies[x->id]; }

/* Whether a loop's rows may make different numbers of trips. */
static inline bool has_own_trips(const map_survey *v, const ir_control *loop) {
    return varies(v, loop->limit) || varies(v, loop->enter) || varies(v, loop->again);
}

bool is_padded(const map_survey *v, const ir_type *type);

/* ---- row_values.c. Values and nodes are the old graph's if they are const or called `old`. */

/* The copy of one region. */
typedef struct row_frame {
    struct row_frame *outer;
    const ir_region *old;
    ir_region *region;
    ir_value *active; /* a bool for each row, or NULL if all are */
} row_frame;

typedef struct batcher {
    rewriter r; /* has what all rows share, and for a size that varies, the room for it */
    rewriter *outside;
    const map_survey *survey;
    map with_rows; /* by id, the copies of what varies */
    map sparing;   /* by id, the writes that must leave the rows that are not active as they are */
    ir_dim rows;
    bool in_lanes;     /* the rows are on the last axis, and not on the first */
    ir_value *numbers; /* of the rows, in the whole map */
    bool is_whole;     /* it has all the rows, in their order */
    row_frame *frame;
} batcher;

void batcher_init(batcher *b, rewriter *outside, const map_survey *survey, ir_dim rows,
                  bool in_lanes);

/* The copy of a value with an axis for the rows, even if it does not vary; and how to set that. */
ir_value *each(batcher *b, ir_value *old);
void set_each(batcher *b, const ir_value *old, ir_value *x);

/* `each` if `has_rows` is set, and else the one copy. */
ir_value *copy_of(batcher *b, ir_value *old, bool has_rows);
void set_copy(batcher *b, const ir_value *old, ir_value *x);

/* The type of the value's copy, and of a type with rows. */
ir_type copy_type(batcher *b, const ir_value *old);
ir_type with_rows(const batcher *b, ir_type type);

/* Where a row's axis is in a tensor that has rows. */
static inline int inner_axis(const batcher *b, int axis) { return axis + !b->in_lanes; }

/* The same new tensor for every row. */
ir_value *repeated(batcher *b, ir_value *x);

/* These move the rows to the first axis, and from there to where they belong. */
ir_value *rows_to_front(batcher *b, ir_value *x);
ir_value *rows_from_front(batcher *b, ir_value *x);

/* Shapes each row's scalar, or its vector along `axis`, to broadcast against rows of that rank. */
ir_value *across(batcher *b, ir_value *x, int axis, int rank);

/* 0, 1, ... for each row. */
ir_value *places(batcher *b, ir_dim count);

/* For each row, x if it is chosen and else `other`. Both may be lists. */
ir_value *select_rows(batcher *b, ir_value *chosen, ir_value *x, ir_value *other);

/* "All" or "any" along axes, by counting, since only folds of floats are fused into a nest. */
ir_value *fold_bools(ir_graph *g, ir_value *flags, bool wants_all, unsigned axes);
ir_value *any_row(ir_graph *g, ir_value *flags);

/* The bools, or false for a row that is not active. */
ir_value *while_active(batcher *b, ir_value *flags);

/* The largest of the active rows' sizes, or 0. */
ir_value *largest(batcher *b, ir_value *sizes);

/* Each row's own size. */
ir_value *sizes_of(batcher *b, ir_dim old);

/* Cuts or pads x to a type of the same rank. */
ir_value *fit_to(ir_graph *g, ir_value *x, ir_type type);

/* x is the copy, with rows, of a value of that type. This puts a number in its padding on the axes
   whose bits are set. */
ir_value *fill_padding(batcher *b, const ir_type *old, ir_value *x, unsigned axes, ir_value *fill);

/* ---- row_checks.c */

/* Fails the run as the node would for the first active row that it refuses. */
void check_rows(batcher *b, const ir_node *node);

/* ---- row_ops.c and row_indexing.c */

void batch_op(batcher *b, const ir_node *node);

/* Emits the node's own op on operands that have rows. That suits most ops in lanes, and with the
   rows in front those that index along attrs.axis. */
ir_value *emit_with_rows(batcher *b, const ir_node *node, ir_value **in);

/* Whether the op's result can be padded, or it can read padding. */
bool handles_padding(const map_survey *v, const ir_node *node);

/* Of a slice, an update of one, a gather or a scatter. */
ir_value *batch_indexing(batcher *b, const ir_node *node);

/* Of a concat whose parts start at other places in each row. */
ir_value *join_padded(batcher *b, const ir_node *node);

/* The entries that an update or a scatter writes in each row: their positions, which are in range,
   and the values, which are zero where they are padding. */
ir_value *written_positions(batcher *b, const ir_node *node);
ir_value *written_values(batcher *b, const ir_node *node);

/* ---- row_control.c */

/* Copies a region to where the graph is building, for those rows. */
void begin_frame(batcher *b, row_frame *f, const ir_region *old, ir_value *active);
void batch_region(batcher *b, const ir_region *old);

/* ---- row_totals.c */

/* Adds the rows for which `counts`, unless it is NULL, is true into one of the map's carries. */
void add_to_total(batcher *b, const ir_node *node, ir_value *counts);

#endif
