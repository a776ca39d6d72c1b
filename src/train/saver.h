/* What a controller keeps so that a run can resume: its checkpoints, and the best variables.

   Old checkpoints are removed only after the new one and its folder are synced. A trainer removes
   the temporary files that a kill left. In best.safetensors, the note gyre.arrays is the hash of
   the evaluator's arrays. */
#ifndef GYRE_TRAIN_SAVER_H
#define GYRE_TRAIN_SAVER_H

#include "gyre/checkpoint.h"
#include "io/file_lock.h"
#include "io/output.h"
#include "train/best.h"
#include "train/finite_weights.h"
#include "train/provenance.h"
#include "train/report.h"

/* Where the outer loop stands. A round is the training up to an evaluation, and that evaluation.
   Checkpoints hold this, so that a resumed run evaluates and stops where an unbroken one does. */
typedef struct standing {
    int64_t round_start; /* the step at which the round in progress began */
    int64_t rounds;      /* finished ones */
    int64_t stale;       /* evaluations since the best one */
    int64_t judged_at;   /* the step of the latest, which counts once even if it is repeated */
} standing;

/* Fill in the first group of fields, and then call `saver_open`. */
typedef struct saver {
    gy_context *context;
    gy_var *global_step;
    reporter *reporter;
    bool trains;        /* and so writes the checkpoints */
    const char *folder; /* NULL: there are none */
    int64_t interval, max_to_keep;
    best_value best;   /* without a metric, none is kept */
    int64_t judged_on; /* the `digest_of_arrays` of the evaluator */

    file_lock lock;
    bool has_saved; /* or restored */
    int64_t saved_step;
    double saved_at;   /* by `pace_now`; 0 until this saver has written one, or tried to */
    double asked_at;   /* when it was last asked whether one is due */
    bool is_temporary; /* the latest was written only because of the time, and goes with the next */
    allowances allowances;          /* the controller adds these, once it has resumed */
    provenance data, restored_data; /* the controller sets the first, once it has resumed */
    standing standing;
    gy_checkpoint *best_variables;
    int64_t best_step;
} saver;

/* For a trainer, makes the folder, locks it and clears up after a kill. */
bool saver_open(saver *s, error *e);
void saver_close(saver *s);

/* Restores the newest checkpoint that is whole, and recalls the best variables. */
bool saver_resume(saver *s, gy_iterator *iterator, bool *restored, error *e);

/* For a watcher of the folder. `*seen` is the highest number that it has met, or -1. */
bool saver_restore_newer(saver *s, int64_t *seen, bool *restored, error *e);

/* The file in a controller's folder to take weights from: the best, or the newest if there is no
   best or if training has gone on without looking for one. */
bool saver_file_for_inference(gy_context *context, const char *folder, path_buffer *path, arena *a);

/* Saves if a checkpoint is due, or forced, unless this step has one or there is no folder.
   Without an interval, one is due after the first loop and then every minute. */
bool saver_save(saver *s, gy_iterator *iterator, bool forced, error *e);

/* Keeps the variables if this evaluation is the best, and counts it as stale if not.
   Weights that have gone non-finite are never the best. */
bool saver_judge(saver *s, const gy_field *output, int64_t count, error *e);

#endif
