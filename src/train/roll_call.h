/* The feed of a replica's steps.

   Before each batch the replicas hold a roll call, at which they say how many rows they have. That
   number is the batch's weight. A replica without rows runs the step all the same, for the sake of
   its update. It does so with a weight of 0, and on a batch that it borrows, since made-up data
   might fail the step's checks. The feed ends when that of every replica does. */
#ifndef GYRE_TRAIN_ROLL_CALL_H
#define GYRE_TRAIN_ROLL_CALL_H

#include "data/layout.h"
#include "gyre/iterator.h"
#include "ops/ports.h"
#include "replicas/replica.h"

/* It is closed when zeroed. */
typedef struct roll_call {
    feed feed;           /* first, so that its functions can find the rest */
    gy_context *context; /* NULL while it is closed */
    gy_iterator *iterator;
    arena arena;
    layout layout;         /* with the rows left open if the replicas' batches differ in them */
    int leader;            /* the first leaf that has an axis, which counts the rows; or -1 */
    bool has_same_batches; /* as all the other replicas */
    gy_field *hooked;      /* what the `feed_hook` gets */
    scratch borrowed, tiles;

    /* What the latest roll call has found. */
    gy_tensor *tensors;
    int64_t all_rows;
    bool is_called, is_taken;
    bool has_element, has_ended;
} roll_call;

/* For all replicas to call. The iterator is borrowed, and may be NULL. */
bool roll_call_open(roll_call *c, replica *self, gy_iterator *iterator, bool trains, error *e);
void roll_call_close(roll_call *c);

/* After a run of steps, however it ended. */
void roll_call_rest(roll_call *c, replica *self);

#endif
