/* Takes a scalar that was computed from one batch apart into terms that can be added up over many.

   The mean of batches' means is not the mean of the data, and neither is it a sum over the data. So
   whatever reports a loss needs the totals and the divisors that went into it. */
#ifndef GYRE_TRACE_TERMS_H
#define GYRE_TRACE_TERMS_H

#include "gyre/trace.h"

enum { MAX_MEANS = 32, MAX_REDUCTIONS = 16 };

/* Over many batches, this is the sum of the totals divided by that of the divisors. */
typedef struct mean_term {
    gy_value total, divisor;
} mean_term;

/* A sum of terms, whose values are f64 scalars. It is empty when zeroed. */
typedef struct term_list {
    gy_value sum; /* what simply adds up from batch to batch, or None */
    int count;
    mean_term means[MAX_MEANS];
} term_list;

/* The latest results of the library's own losses, which need not be recognised by their ops. The
   handles may have gone stale. It is empty when zeroed. */
typedef struct reductions {
    uint32_t generation; /* of the trace that they belong to */
    unsigned count;
    struct reduction_note {
        gy_value result;
        mean_term parts;
    } latest[MAX_REDUCTIONS];
} reductions;

/* Notes that `result` is made of these parts, which are a replica's own. A sum has no divisor. */
void reductions_note(reductions *r, gy_value result, mean_term parts);

/* Adds the terms of the scalar x. They are found through additions and constant factors: a sum
   divided by a count is a mean, and whatever is not recognised is a mean with the divisor `weight`.

   `rows` is a nest of the tensors whose first axis is the batch, and a plain sum over their rows
   counts as a sum. If `rows` is None, nothing does. */
void terms_add(term_list *all, gy_value x, const reductions *known, gy_value rows, gy_value weight);

#endif
