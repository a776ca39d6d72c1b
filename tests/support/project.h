/* A controller with all that it needs, over steps whose results are known. */
#ifndef GYRE_TESTS_PROJECT_H
#define GYRE_TESTS_PROJECT_H

#include "support/folder.h"
#include "support/training.h"

/* Set what should differ from the defaults, and call `project_open`. */
typedef struct project {
    diary diary; /* first, so that callbacks can take a project for it; warnings go here too */
    int mode;
    gy_controller_options options; /* its size, log and user are filled in */
    gy_trainer_options trainer_options;
    gy_evaluator_options evaluator_options;
    bool no_trainer, no_evaluator;
    gy_fn train_step; /* default: `halve_and_add` */
    gy_fn eval_step;  /* over (1, 2, 3), in batches of 2; default: `measure_mean` */
    gy_tensor values; /* what the trainer gets, one a step; default: 1, 2, ..., 100 */
    gy_iterator *(*batches)(gy_context *context, bool training); /* in place of those two */

    gy_context *context;
    gy_trainer *trainer;
    gy_evaluator *evaluator;
    gy_controller *controller;
} project;

/* Returns what `gy_controller_new` does. Close the project either way; it can then be reopened. */
gy_status project_open(project *p);
void project_close(project *p);

/* Opens it, and has it note "STEP " after each loop and "eSTEP " after each evaluation. */
void project_start(project *p);

/* The steps of its checkpoints, between spaces. */
const char *saved_steps(const project *p);

int project_step(const project *p);

#endif
