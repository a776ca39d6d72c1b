/* The controller's insides, and what `gy_model_fit` needs of it beyond the public API. */
#ifndef GYRE_TRAIN_CONTROLLER_H
#define GYRE_TRAIN_CONTROLLER_H

#include "train/pace.h"
#include "train/saver.h"
#include "train/stepper.h"

typedef struct action_list {
    gy_phase phase;
    gy_condition_fn condition;
    const gy_host_fn *actions;
    int64_t count;
    void *user;
    gy_release_fn release;
} action_list;

struct gy_controller {
    gy_context *context;
    gy_controller_options options; /* with copies of its texts */
    arena arena;
    stepper *trainer, *evaluator;
    stepper_call training, evaluating;
    atomic_bool own_cancel, *cancel;
    bool busy;
    weights_visit visit; /* during a call */
    event_file events, eval_events;
    VEC(action_list) actions;
    reporter reporter;
    saver saver;
    pace pace;
    int64_t left_at;    /* the step after the latest call; at any other, a new round begins */
    int64_t trained_to; /* where its trainer, or else its restore, left the global step */
    bool is_unproven;   /* it has restored a run, and neither trained on nor compared the data */
};

/* Has the controller watch the caller's flag in place of its own. */
void controller_share_cancel(gy_controller *c, atomic_bool *cancel);

/* Rounds of training, each followed by an evaluation if there is an evaluator. */
typedef struct schedule {
    int64_t last_step, last_round;
    int64_t round_steps; /* 0: a pass over the data, which is then rewound */
    int64_t eval_steps;
    /* For epochs: metrics run over a whole round, which ends with this and a checkpoint. */
    bool (*after_epoch)(void *user, int64_t epoch, error *e);
    void *user;
} schedule;

gy_status controller_run(gy_controller *c, const schedule *plan);

/* Has names mean to checkpoints and actions what they do to the steps, until `visit_end`. */
void controller_visit(const gy_controller *c, weights_visit *v);

#endif
