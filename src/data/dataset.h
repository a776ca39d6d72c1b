/* Builds stages onto a dataset. A source or a transform starts its stage, fills it in while nothing
   has failed, and finishes it. All failures go to the dataset's error. */
#ifndef GYRE_DATA_DATASET_H
#define GYRE_DATA_DATASET_H

#include "data/stage.h"

struct gy_dataset {
    gy_context *context;
    stage *stage;
    error error;
    bool finished; /* the stage, or the failure, is complete */
};

/* Starts a dataset whose stage has no inputs and no leaves, and which has taken charge of
   `release`. Returns the stage; or NULL, after running `release` and setting `*status`. */
void *source_start(gy_context *context, const stage_kind *kind, void *user, gy_release_fn release,
                   gy_dataset **dataset, gy_status *status);

/* If the dataset has failed, frees it and leaves NULL. */
gy_status source_finish(gy_dataset **dataset);

/* Puts a stage on the dataset, which so far is like its input in everything, and returns it. NULL
   if the dataset has failed. The layout is shared: to change it, zero it and build another. */
void *transform_start(gy_dataset *d, const stage_kind *kind);
gy_status transform_finish(gy_dataset *d);

/* Makes the stage one that is read in order, and whose position is `own` integers followed by that
   of its input. */
void stage_make_stream(stage *s, int own);

/* Notes that the stage gives one element for every `step` of its input. */
void stage_thin_out(stage *s, int64_t step);

/* Notes something on which the meaning of the stage's positions depends. */
void stage_identify(stage *s, int64_t fact);

/* The same for all that holds for a stage which this one reads. */
void stage_identify_input(stage *s, const identity *input);

/* The same for the context's seed. */
void stage_identify_seed(stage *s);

/* Fails unless the argument called `name` is at least `least`. */
bool check_at_least(const char *name, int64_t value, int64_t least, error *e);

/* Fails unless `items` can be a list of `count`, which is at most MAX_LEAVES. */
bool check_list(const char *name, const void *items, int64_t count, error *e);

/* `gy_dataset_batch` for the rows of arrays, but keeps only one of `parts` runs of each batch's
   rows, which may be empty. */
gy_status dataset_batch_part(gy_dataset *d, int64_t size, int64_t parts, int64_t part);

stage *stage_retain(stage *s);
void stage_release(stage *s);

#endif
