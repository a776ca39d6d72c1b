/* What data a run was trained on, so that its folder does not pass for a run on other data. */
#ifndef GYRE_TRAIN_PROVENANCE_H
#define GYRE_TRAIN_PROVENANCE_H

#include "data/iterator.h"
#include "train/stepper.h"

/* A hash is 0 where it is unknown. */
typedef struct provenance {
    int64_t arrays;       /* a hash of those that the pipeline reads */
    pass_opening opening; /* stands for what callbacks and maps make, which cannot be foreseen */
} provenance;

/* Has the iterator, which may be NULL, note the opening of its next pass. */
provenance provenance_begin(gy_iterator *iterator);

/* What to record: the iterator's own opening once it has one, and else that of the run resumed. */
provenance provenance_now(provenance own, provenance restored, const gy_iterator *iterator);

typedef enum sameness { DATA_SAME, DATA_OTHER, DATA_RANDOM } sameness;

/* May read from the trainer's iterator, and leaves it where it was. All replicas call this, and the
   verdict is that of the first. */
bool provenance_compare(provenance own, provenance restored, stepper *trainer, atomic_bool *cancel,
                        sameness *verdict, error *e);

#endif
