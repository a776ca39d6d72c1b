#include "support/project.h"

#include <stdlib.h>

static gy_iterator *batches_for(const project *p, bool training) {
    if (p->batches) return p->batches(p->context, training);
    if (!training) return iterator_over(p->context, counting_to(3), 2, 1);
    return iterator_over(p->context, p->values.data ? p->values : counting_to(100), 0, 1);
}

gy_status project_open(project *p) {
    p->context = small_context(NULL);
    p->trainer = p->no_trainer ? NULL
                               : trainer_in(p->mode, p->context, batches_for(p, true),
                                            p->train_step ? p->train_step : halve_and_add, p,
                                            &p->trainer_options);
    p->evaluator = p->no_evaluator ? NULL
                                   : evaluator_in(p->mode, p->context, batches_for(p, false),
                                                  p->eval_step ? p->eval_step : measure_mean, p,
                                                  &p->evaluator_options);
    p->options.size = sizeof p->options;
    p->options.log = note_warnings;
    p->options.user = p;
    return gy_controller_new(p->context, p->trainer, p->evaluator, &p->options, &p->controller);
}

/* In the order that leaves the most to the library. */
void project_close(project *p) {
    gy_context_free(p->context);
    gy_trainer_free(p->trainer);
    gy_evaluator_free(p->evaluator);
    gy_controller_free(p->controller);
}

int project_step(const project *p) { return (int)value_of(p->context, "global_step"); }

static gy_status note_loop(void *user, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    note_in(user, "%d ", project_step(user));
    return GY_OK;
}

static gy_status note_evaluation(void *user, const gy_field *output, int64_t count) {
    note_in(user, "e");
    return note_loop(user, output, count);
}

void project_start(project *p) {
    gy_status status = project_open(p);
    assert_done(p->context, status);
    const gy_host_fn actions[] = {
        [GY_AFTER_TRAINING] = note_loop, [GY_AFTER_EVALUATION] = note_evaluation};
    for (gy_phase phase = GY_AFTER_TRAINING; phase <= GY_AFTER_EVALUATION; phase++)
        assert_done(p->context, gy_controller_add_actions(p->controller, phase, NULL,
                                                          &actions[phase], 1, p, NULL));
}

const char *saved_steps(const project *p) {
    diary steps = {0};
    const char *names = folder_listing(p->options.checkpoint_dir, "ckpt-");
    for (char *rest; (names = strstr(names, "ckpt-")); names = rest) {
        long step = strtol(names + strlen("ckpt-"), &rest, 10);
        if (strcspn(rest, " ") == strlen(".safetensors"))
            note_in(&steps, "%s%ld", steps.message[0] ? " " : "", step);
    }
    return lasting_string(steps.message);
}
