/* A value's spread says how it is spread over the replicas.

   A single context would have the whole batch, where a replica has some of its rows. A sum over
   those rows is therefore only a part of the sum that the user means, while a sum over weights, or
   over the time steps of one row, is whole already. To tell them apart, every value is marked as it
   is built. A trace in which nothing has asked for the marks makes none. */
#ifndef GYRE_TRACE_SPREAD_H
#define GYRE_TRACE_SPREAD_H

#include "gyre/trace.h"
#include "gyre/variable.h"
#include "trace/survey.h"

typedef enum spread {
    SPREAD_UNMARKED,
    SPREAD_SAME,     /* all replicas have the same value */
    SPREAD_ZERO,     /* a loop's carry that starts from zero, and so may be collecting parts */
    SPREAD_COUNT,    /* it is in proportion to the number of this replica's rows */
    SPREAD_PER_ROW,  /* it is divided by such a count */
    SPREAD_OF_COUNT, /* any other function of one */
    SPREAD_OWN,      /* it may differ, and that is all that is known */
    SPREAD_MEAN,     /* the value that is meant is its mean over the replicas, weighted by rows */
    SPREAD_PART,     /* the value that is meant is its sum over the replicas */
    SPREAD_OF_PARTS, /* any other function of such means and parts */
    SPREAD_ROWS,     /* it has this replica's rows of the batch */
    SPREAD_MIXED,    /* it has combined those in a way that cannot be made whole */
    SPREAD_UNSURE,   /* it comes from a sum that may or may not be a part */
} spread;

/* Gives the values that are meant by a tuple of parts, or of means. */
typedef gy_value (*whole_fn)(gy_value tuple, spread mark);

/* What a step needs of the other replicas. */
typedef struct spread_company {
    bool is_cut;                    /* false if all have the same batch */
    survey *survey;                 /* of the step's numbers, or NULL if none has been made */
    gy_value (*join)(gy_value x);   /* the tensors of all, along axis 0 */
    gy_value (*share)(gy_trace *t); /* this replica's rows over those of all, at run time */
    whole_fn statistics;            /* for sums and means that go back into the rows */
} spread_company;

/* Marks the tuple of a step's tensors, whose first axes are rows, and all that is built from now
   on. */
void spread_begin_step(gy_value tensors, spread_company company);

/* Whether the trace has begun a step, and so knows its batch. */
bool spread_knows_batch(const gy_trace *t);

/* Whether the trace stands outside all loops and compiled branches, which `spread_make_whole`
   cannot enter. */
bool spread_can_be_made_whole(const gy_trace *t);

spread spread_of(gy_value tensor);

/* The same tensor, as a value of its own with that mark. */
gy_value spread_mark(gy_value tensor, spread mark);

/* The same for a summed loss or another statistic of the whole batch, and for what the program has
   combined over the replicas itself. */
gy_value spread_mark_whole(gy_value tensor, bool is_total);
gy_value spread_mark_combined(gy_value tensor);

/* Notes that the step gives the tensor as a result or a metric. */
void spread_note_report(gy_value tensor);

/* Whether the step must be traced again after a survey, since what it means depends on one. */
bool spread_wants_survey(const gy_trace *t);

/* A tuple of what the step so far has assigned to trainable variables, where that may differ
   between replicas; and those variables, in memory that lasts like the tuple. An eager trace cannot
   see what a branch depended on, so there it has all that were assigned. */
gy_value spread_doubtful_weights(gy_trace *t, gy_var ***variables);

/* The tensor computed again, from the whole sums and means. If that cannot be done, this fails the
   trace if `must` is set or the tensor is mixed, and otherwise gives the tensor itself. A mean
   is left as it is, since gradients and results are averaged anyway. */
gy_value spread_make_whole(gy_value tensor, whole_fn fn, bool must);

/* The same for a value that the step goes on to use, and for a mean too. It does nothing inside a
   loop or a branch. */
gy_value spread_whole_now(gy_value x);

/* The same for a value that the program combines over the replicas itself. Where the rows have been
   scaled by their whole number, a replica's sum of them is not the mean that it expects. */
gy_value spread_as_expected(gy_value x);

#endif
