/* Iterators read a dataset, from the host or from inside a trace. One thread uses one at a time.

   An iterator's buffers grow to the largest element, and after that it allocates nothing. Its first
   reads do allocate, even after `gy_run_reserve`. */
#ifndef GYRE_ITERATOR_H
#define GYRE_ITERATOR_H

#include "gyre/dataset.h"

typedef struct gy_iterator gy_iterator;

/* Each new iterator over a dataset makes the next pass, from 0 on, and so shuffles and draws anew.
   Datasets that were built in the same way from one source share that count of passes. If the
   dataset has failed, this returns its failure. Replicas use the pass of replica 0. */
GY_API gy_status gy_iterator_new(const gy_dataset *dataset, gy_iterator **out);

/* Traces and programs that draw from an iterator keep it alive. */
GY_API void gy_iterator_free(gy_iterator *iterator);

/* As `gy_dataset_spec`. The leaves last as long as the iterator. They tell which sizes are left
   open, and their bounds, on which `gy_run_reserve` relies. */
GY_API const gy_spec *gy_iterator_spec(const gy_iterator *iterator, int64_t *count);

/* Gives the next element, as fields in the order of the spec, or GY_END_OF_DATA. They are
   read-only, and last until the iterator is next used. A failure leaves it where it was. */
GY_API gy_status gy_iterator_next(gy_iterator *iterator, const gy_field **fields, int64_t *count);

/* Has the read in progress, or else the next, fail with GY_CANCELLED, even if it is waiting for a
   prefetch. A trainer or a run that reads is cancelled by its own function instead. This is safe
   from any thread and from a signal handler. */
GY_API void gy_iterator_cancel(gy_iterator *iterator);

/* The next element as a nest, drawn at run time; with none left, the step fails with
   GY_END_OF_DATA. Draws belong to the step's transaction: if it fails, they are put back. A step
   may draw any number of elements. Sizes that are equal by construction, such as the batch axis of
   all leaves, are one run-time size. */
GY_API gy_value gy_iterator_draw(gy_trace *t, gy_iterator *iterator);

/* A bool: whether a draw at this point would find an element. */
GY_API gy_value gy_iterator_has_next(gy_trace *t, gy_iterator *iterator);

/* Goes back to the first element. Shuffles and random maps depend on the number of the pass. */
GY_API gy_status gy_iterator_rewind(gy_iterator *iterator, int64_t pass);

/* Where the iterator stands after the last whole step: a short i64 vector, whose length never
   changes. It is read-only, and lasts until the iterator is next used. It covers shuffles and
   random maps, with their seed, and does not depend on how far a prefetch has got. */
GY_API gy_tensor gy_iterator_position(gy_iterator *iterator);

/* Goes to a position, which may come from another process. It is an error if that is damaged, or
   from a dataset of other sizes, given seeds or transforms. The number of passes may differ, and a
   final prefetch may be added or removed. Changed values in data of the same size go unnoticed.
   Unless the context's seed is fixed, the iterator goes on with that of the position.

   The next read redraws one permutation, or rereads one shuffle buffer, one window or the elements
   that waited in buckets. Its cost does not grow with the number of passes. */
GY_API gy_status gy_iterator_seek(gy_iterator *iterator, gy_tensor position);

#endif
