/* Stacks elements on a new first axis. Batches, windows and buckets all use this. */
#ifndef GYRE_DATA_STACK_H
#define GYRE_DATA_STACK_H

#include "data/stage.h"

/* How one leaf is padded. */
typedef struct padding {
    int64_t fill;   /* holds one element of any type */
    int64_t length; /* of the first axis, or 0 for the longest */
    int lengths;    /* the number of the leaf that gets the true lengths, or 0 */
} padding;

/* A stage whose leaves are those of its input, stacked, and then any lengths. */
typedef struct stack_stage {
    stage base;
    padding *paddings; /* one for each leaf of the input; NULL if shapes must agree */
} stack_stage;

/* Lays the stage out for stacks of `size` elements, or unless `exact` of up to that many. */
bool stack_declare(stack_stage *s, int64_t size, bool exact, error *e);

/* Makes the stage pad its elements by these rules. Call it after `stack_declare`. */
bool stack_declare_padding(stack_stage *s, const gy_pad_rule *rules, int64_t count, error *e);

/* Copies one or more elements of the input into `out`. */
bool stack_rows(const stack_stage *s, const element *rows, int64_t count, cell *out,
                const reader *r);

#endif
