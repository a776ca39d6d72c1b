#include "support/training.h"

#include "io/file.h"
#include "support/folder.h"

static gy_switch switch_for(bool on) { return on ? GY_ON : GY_OFF; }

gy_trainer *trainer_in(int mode, gy_context *context, gy_iterator *iterator, gy_fn step, void *user,
                       const gy_trainer_options *options) {
    gy_trainer_options o = options ? *options : (gy_trainer_options){0};
    o.size = sizeof o;
    o.use_function = switch_for(mode != STEP_EAGERLY);
    o.use_while_loop = switch_for(mode == STEP_IN_COMPILED_LOOP);
    gy_trainer *trainer;
    assert_done(context, gy_trainer_new(context, iterator, step, user, &o, &trainer));
    gy_iterator_free(iterator);
    return trainer;
}

gy_evaluator *evaluator_in(int mode, gy_context *context, gy_iterator *iterator, gy_fn step,
                           void *user, const gy_evaluator_options *options) {
    gy_evaluator_options o = options ? *options : (gy_evaluator_options){0};
    o.size = sizeof o;
    o.use_function = switch_for(mode != STEP_EAGERLY);
    o.use_while_loop = switch_for(mode == STEP_IN_COMPILED_LOOP);
    gy_evaluator *evaluator;
    assert_done(context, gy_evaluator_new(context, iterator, step, user, &o, &evaluator));
    gy_iterator_free(iterator);
    return evaluator;
}

gy_var *scalar_weight(gy_trace *t) { return gy_parameter(t, "w", GY_F64, GY_SCALAR, NULL); }

gy_value halve_and_add(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_value half = gy_div(gy_read(t, scalar_weight(t)), gy_scalar(t, 2));
    return gy_assign(t, scalar_weight(t), gy_add(half, gy_reduce_mean(batch, NULL)));
}

gy_value measure_mean(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_metric_mean("mean", batch, NULL);
    return gy_metric_mean("w", gy_read(t, scalar_weight(t)), NULL);
}

gy_iterator *regression_batches(gy_context *context, bool training) {
    enum { ROWS = 29, INPUTS = 5 };
    gy_tensor x = random_tensor(GY_F32, GY_SHAPE(ROWS, INPUTS), 1 + training);
    gy_tensor y = zero_tensor(GY_F32, GY_SHAPE(ROWS, 1));
    for (int i = 0; i < ROWS; i++)
        set_element(y, i, element_at(x, i * INPUTS) - element_at(x, i * INPUTS + 1));
    gy_dataset *dataset;
    gy_iterator *iterator;
    gy_dataset_from_arrays(context, (gy_field[]){{"x", x}, {"y", y}}, 2, NULL, NULL, &dataset);
    if (training) gy_dataset_shuffle(dataset, NULL);
    gy_dataset_batch(dataset, 8, NULL);
    if (training) gy_dataset_repeat(dataset, GY_ENDLESS);
    gy_dataset_prefetch(dataset, 3);
    assert_done(context, gy_iterator_new(dataset, &iterator));
    gy_dataset_free(dataset);
    return iterator;
}

gy_value regression_step(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_value hidden =
        gy_dropout(gy_tanh(gy_dense(gy_get(batch, "x"), "hidden", 12, NULL)), 0.25, NULL);
    gy_value guess = gy_dense(hidden, "out", 1, NULL);
    gy_value loss = gy_mean_squared_error(guess, gy_get(batch, "y"));
    gy_metric_squared_error("error", guess, gy_get(batch, "y"), NULL);
    if (!gy_trace_is_training(t)) return loss;
    gy_optimizer *adam;
    if (gy_optimizer_new(gy_trace_context(t), "adam", GY_ADAM, 0.01, NULL, &adam) != GY_OK)
        return gy_fail(t, "there is no optimizer");
    gy_minimize(adam, loss);
    gy_optimizer_free(adam);
    return loss;
}

void note_release(void *user) { note_in(user, "released "); }

void note_warnings(void *user, gy_log_level level, const char *line) {
    if (level == GY_LOG_WARNING) note_in(user, "%s\n", line);
}

/* Enough of the format for the scalars that Gyre writes; tests/interop has TensorBoard's verdict.
   A record has a head of 12 bytes, the time in 9, the step, the summary and a tail of 4. */
static void note_scalars(diary *found, contents file, const char *tag) {
    size_t length = strlen(tag);
    for (const uint8_t *record = file.bytes, *end; record < file.bytes + file.size;
         record = end + 4) {
        end = record + 12 + read_little_endian(record, 8);
        assert_true(end + 4 <= file.bytes + file.size);
        const uint8_t *at = record + 12 + 9 + 1;
        long step = 0;
        int shift = 0;
        do step |= (long)(*at & 0x7f) << 7 * shift++;
        while (*at++ & 0x80);
        if ((size_t)(end - at) != 6 + length + 5 || memcmp(at + 6, tag, length) != 0) continue;
        float value;
        memcpy(&value, end - sizeof value, sizeof value);
        note_in(found, "%s%ld:%g", found->message[0] ? " " : "", step, value);
    }
}

const char *recorded_scalars(const char *folder, const char *tag) {
    diary found = {0};
    char *names = (char *)folder_listing(folder, "events.out.tfevents."), *rest;
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        note_scalars(&found, read_file(path_in(folder, name)), tag);
    return lasting_string(found.message);
}

gy_run *run_of(gy_trace *t, gy_value outputs) {
    gy_program *program;
    gy_run *run;
    assert_int_equal(gy_compile(t, outputs, NULL, &program), GY_OK);
    assert_int_equal(gy_run_new(program, &run), GY_OK);
    gy_program_free(program);
    gy_trace_free(t);
    return run;
}
