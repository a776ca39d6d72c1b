/* What keeps the steppers of replicas in step.

   Each step begins with a roll call, which its feed holds, and ends with a vote on its commit. */
#ifndef GYRE_TRAIN_LOCKSTEP_H
#define GYRE_TRAIN_LOCKSTEP_H

#include "gyre/program.h"
#include "trace/survey.h"
#include "train/roll_call.h"

struct stepper;

/* Ready when zeroed. */
typedef struct lockstep {
    /* For one iterator. */
    roll_call roll;
    bool needs_survey; /* of the step's numbers */
    survey survey;
    uint64_t surveyed; /* a hash of the sizes that an eager step's survey was made for, or 0 */

    scratch tallies;
    uint64_t versions;   /* of the variables, when they were last known to be the same for all */
    int64_t done_before; /* the loop's steps up to the latest `lockstep_end` */
    bool is_withdrawn;   /* the step's trace was failed, to be made again after a survey */
} lockstep;

/* Forgets the iterator. */
void lockstep_reset(lockstep *l);
void lockstep_free(lockstep *l, const gy_allocator *allocator);

/* Each of these does what a single stepper would, or nothing, outside `gy_replicate`. Those without
   an error of their own fail as the stepper's functions do. */

/* Before a loop of that many steps, or with 0 before tracing ahead. */
bool lockstep_begin(struct stepper *r, int64_t steps);

/* Before the first step that a trainer runs after its variables were made or set. */
bool lockstep_check_variables(struct stepper *r);
bool lockstep_check_program(struct stepper *r, const gy_program *program);

/* Whether any replica has data for another step. */
bool lockstep_has_data(struct stepper *r, bool *found, error *e);

/* The same between loops, where nothing is kept for the step. */
bool lockstep_peek(struct stepper *r, atomic_bool *cancel, bool *found, error *e);

/* Before the step is traced, makes a survey if it needs one. `rehearse` is to trace the step and
   throw that away, and gives the status of its trace. */
bool lockstep_survey(struct stepper *r, gy_status (*rehearse)(struct stepper *r));

/* Around the user's step: its batch, and its result as that of all the replicas. */
gy_value lockstep_draw(struct stepper *r, gy_trace *t);
gy_value lockstep_result(struct stepper *r, gy_trace *t, gy_value result);

/* After a run of steps, however it ended. A loop of the user's own may have several. */
void lockstep_end(struct stepper *r);

#endif
