/* What the parts of the pass `ragged` share.

   A ragged batch is a tensor whose first two axes are trips and rows, and which is of interest only
   where the trip is below the row's length. The pass keeps such tensors packed, without their
   padding (see ops/packed_rows.c). All work on them is then ordinary dense work on fewer rows, so
   nothing further down knows of lengths.

   The padding is known to be zero in what a ragged loop stacks, and in a `where` by a sequence
   mask. From there the pass follows the two axes forward to the products and sums that read such
   zeros, and backward through all the work whose padding nobody reads.

   Packing costs a gather on the way in, and a scatter wherever a padded tensor is needed. */
#ifndef GYRE_PASSES_RAGGED_PACKER_H
#define GYRE_PASSES_RAGGED_PACKER_H

#include "passes/split/splitter.h"

/* The rows that are there, for some lengths in one region. */
typedef struct layout {
    const ir_region *region;
    ir_value *lengths; /* these two are of the old graph */
    ir_dim trips;
    bool has_loop;

    /* Of the new graph, once something has asked for them. */
    ir_value *groups, *starts;
    ir_dim count; /* of the packed rows */
} layout;

/* How a tensor holds a ragged batch. Packed, its first axis has the layout's count, and the second
   has size 1 unless the two were one axis already. */
typedef struct framing {
    layout *layout; /* NULL if it holds none */
    ir_dim trips;   /* which may have been trimmed to the longest row */
    bool is_batch_major, is_flat;
} framing;

typedef struct padding_note {
    framing zero;   /* the padding is zero */
    framing wanted; /* by `packed_uses` of the value's uses */
    int packed_uses;
    enum { PADDED, PACKED, SUMMED } way; /* SUMMED reads packed rows, and adds them all up */
    framing own;                         /* for either of those */
    bool follows_product;
    ir_value *packed; /* in the new graph, framed by `own` */
} padding_note;

typedef struct packer {
    splitter rows;       /* for the insides of loops; it has the rewriter */
    padding_note *notes; /* by value id */
    VEC(layout *) layouts;
    map entangled; /* the families with a loop that cannot skip rows */
} packer;

static inline padding_note *padding_of(const packer *p, const ir_value *x) {
    return &p->notes[x->id];
}

static inline bool same_framing(framing a, framing b) {
    return a.layout == b.layout && dim_same(a.trips, b.trips) &&
           a.is_batch_major == b.is_batch_major && a.is_flat == b.is_flat;
}

/* ---- framings.c */

/* That of a loop's scans and stacks. */
framing framing_of_loop(packer *p, const ir_control *loop);

/* If a bool tensor says which rows are there, how. */
framing framing_of_mask(packer *p, const ir_value *x);

/* Whether x is, in the loop's body, the vector that says which rows are there. */
bool is_trip_mask(const ir_control *loop, const ir_value *x);

/* From that of a node's result to that of an operand. It has no layout for an operand that is the
   same for all rows. False if the node does not work row by row. */
bool framing_of_operand(const ir_node *node, int operand, framing result, framing *out);

/* The reverse, for a node that keeps zeros. */
framing framing_of_result(const ir_node *node, framing operand);

/* ---- padding.c */

bool skips_rows(const packer *p, const ir_control *loop);

/* Fills in the notes. */
void survey_padding(packer *p, const ir_region *top);

/* What is framed in that operand of a SUMMED node, perhaps behind a transpose; or NULL. */
ir_value *summed_operand(const ir_node *node, int operand);

/* ---- packed.c */

void build_layout(packer *p, layout *l);
ir_value *table_of(packer *p, layout *l, packed_table which);
ir_value *packed(packer *p, ir_value *x, framing f);

/* Says that x is `rows` packed, and zeros elsewhere. */
void settle_packed(packer *p, const ir_value *x, framing f, ir_value *rows);

/* ---- packed_loop.c */

/* Notes the axes of the loop's values, and tells whether it can go by packed rows. */
bool note_ragged_loop(packer *p, const ir_control *loop);
void build_ragged_loop(packer *p, const ir_control *loop);

#endif
