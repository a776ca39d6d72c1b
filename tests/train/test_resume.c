/* Runs that are killed, damaged, short of disk or memory, or watched from another process. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/random.h"
#include "support/allocator.h"
#include "support/project.h"
#include "train/pace.h"

static project counting_project(const char *folder) {
    return (project){.mode = STEP_IN_COMPILED_LOOP,
                     .options = {.iterations_per_loop = {2},
                                 .checkpoint_dir = folder,
                                 .checkpoint_interval = 2}};
}

static void train_to(project *p, int64_t step) {
    project_start(p);
    assert_done(p->context, gy_controller_train(p->controller, step, NULL));
}

/* Runs the function in a new process. Call it only while this one has no other threads. */
static pid_t spawn(gy_status (*run)(project *), project *p) {
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) _exit((int)run(p));
    return child;
}

static int wait_for(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static gy_iterator *two_given_epochs(gy_context *context, bool training) {
    (void)training;
    return iterator_over(context, REALS(0, 1, 2, 3, 4, 5, 5, 3, 1, 4, 2, 0), 2, 1);
}

static gy_iterator *two_shuffled_epochs(gy_context *context, bool training) {
    gy_iterator *iterator;
    gy_dataset *dataset;
    gy_dataset_from_arrays(context, &(gy_field){"", REALS(0, 1, 2, 3, 4, 5)}, 1, NULL, NULL,
                           &dataset);
    if (training) gy_dataset_shuffle(dataset, NULL);
    gy_dataset_batch(dataset, 2, NULL);
    gy_dataset_repeat(dataset, 2);
    assert_done(context, gy_iterator_new(dataset, &iterator));
    gy_dataset_free(dataset);
    return iterator;
}

/* Trains for one loop. */
static gy_status train_briefly(project *p) {
    gy_status status = project_open(p);
    return status == GY_OK
               ? gy_controller_train(p->controller, p->options.iterations_per_loop.value, NULL)
               : status;
}

TEST(a_new_process_goes_on_in_the_same_order) {
    FOR_EACH_STEP_MODE(mode)
    for (int shuffles = 0; shuffles < 2; shuffles++)
        for (int pause = 3; pause <= 4; pause++) {
            project p = {.mode = mode,
                         .batches = shuffles ? two_shuffled_epochs : two_given_epochs,
                         .options = {.iterations_per_loop = {pause}}};
            project unbroken = p;
            p.options.checkpoint_dir = temporary_folder();
            assert_int_equal(wait_for(spawn(train_briefly, &p)), GY_OK);
            project_start(&p);
            if (!shuffles) assert_true(value_of(p.context, "w") == (pause == 3 ? 5.875 : 6.9375));
            assert_done(p.context, gy_controller_train(p.controller, 6, NULL));
            if (!shuffles) assert_true(value_of(p.context, "w") == 3.984375);
            train_to(&unbroken, 6);
            assert_same_variables(p.context, unbroken.context, 0);
            project_close(&p), project_close(&unbroken);
        }
}

/* ---- Fifty kills */

enum { KILLS = 50, STEPS_PER_KILL = 12, LAST_STEP = (KILLS + 1) * STEPS_PER_KILL };

typedef struct victim {
    project project;
    int64_t warning_step; /* where it tells the killer to count down; 0: before it starts */
    int pipe;
} victim;

static void tell_killer(const victim *v) {
    if (write(v->pipe, "", 1) != 1) _exit(100);
}

/* However late the signal is, the victim waits for it here, and leaves work for the next. */
static gy_status await_kill(void *user, const gy_field *fields, int64_t count) {
    (void)fields, (void)count;
    const victim *v = user;
    int step = project_step(&v->project);
    if (step == v->warning_step) tell_killer(v);
    while (step >= v->warning_step + STEPS_PER_KILL / 2) pause();
    return GY_OK;
}

static gy_status run_to_the_end(project *p) {
    gy_status status = project_open(p);
    return status == GY_OK ? gy_controller_train_and_evaluate(p->controller, LAST_STEP, -1, 7)
                           : status;
}

static gy_status run_until_killed(project *p) {
    p->trainer_options.host_call = await_kill;
    if (((victim *)p)->warning_step == 0) tell_killer((victim *)p);
    (void)alarm(120); /* in case the killer has failed */
    return run_to_the_end(p);
}

static project regression_project(int64_t loop) {
    const char *folder = temporary_folder();
    return (project){.mode = STEP_IN_COMPILED_LOOP,
                     .batches = regression_batches,
                     .train_step = regression_step,
                     .eval_step = regression_step,
                     .options = {.iterations_per_loop = {loop},
                                 .checkpoint_dir = folder,
                                 .checkpoint_interval = loop,
                                 .max_to_keep = 2,
                                 .summary_dir = folder,
                                 .best_metric = "error",
                                 .lower_is_better = true,
                                 .patience = 1000}};
}

static void assert_same_file(const project *a, const project *b, const char *name) {
    contents x = read_file(path_in(a->options.checkpoint_dir, name)),
             y = read_file(path_in(b->options.checkpoint_dir, name));
    assert_int_equal(x.size, y.size);
    assert_memory_equal(x.bytes, y.bytes, x.size);
}

/* Each kill comes a seeded time after a seeded step, so most land in the writing of a file; one in
   eight lands in the start, and so in tracing or restoring. */
TEST(fifty_kills_change_no_bit) {
    victim v = {regression_project(2)};
    const random_key key = {.seed = 2024};
    for (int i = 0; i < KILLS; i++) {
        uint64_t bits = random_bits(key, i);
        v.warning_step = bits % 8 == 0 ? 0 : (i + 1) * STEPS_PER_KILL - (int)(bits >> 8 & 3);
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        v.pipe = ends[1];
        pid_t child = spawn(run_until_killed, &v.project);
        (void)close(ends[1]);
        char byte;
        assert_int_equal(read(ends[0], &byte, 1), 1);
        (void)nanosleep(
            &(struct timespec){0, (long)((bits >> 16) % (v.warning_step ? 1500000 : 8000000))},
            NULL);
        assert_int_equal(kill(child, SIGKILL), 0);
        assert_int_equal(wait_for(child), -SIGKILL);
        (void)close(ends[0]);
    }
    project *p = &v.project, unbroken = regression_project(100);
    assert_int_equal(run_to_the_end(p), GY_OK);
    assert_int_equal(run_to_the_end(&unbroken), GY_OK);
    assert_true(gy_evaluator_number(p->evaluator, "error") < 0.05);
    assert_same_variables(p->context, unbroken.context, 0);
    assert_same_file(p, &unbroken, "ckpt-612.safetensors");
    assert_same_file(p, &unbroken, "best.safetensors");
    assert_null(strstr(folder_listing(p->options.checkpoint_dir, ""), ".tmp"));
    assert_null(strstr(folder_listing(p->options.checkpoint_dir, ""), ".damaged"));
    project_close(p), project_close(&unbroken);
}

/* ---- Damage */

static void damage(const char *folder, const char *name, bool cut) {
    contents file = read_file(path_in(folder, name));
    file.bytes[file.size - 1] ^= 1;
    write_file(path_in(folder, name), file.bytes, cut ? file.size / 2 : file.size);
}

TEST(damaged_checkpoints_are_reported_and_the_one_before_is_used) {
    const char *folder = temporary_folder();
    project p = counting_project(folder);
    train_to(&p, 8);
    project_close(&p);
    damage(folder, "ckpt-8.safetensors", false);
    damage(folder, "ckpt-6.safetensors", true);
    write_file(path_in(folder, "ckpt-10.safetensors.77-0000.tmp"), "half", 4);

    p = counting_project(folder);
    p.options.max_to_keep = 2;
    project_start(&p);
    assert_mentions(p.diary.message, "ckpt-8.safetensors: damaged",
                    "ckpt-6.safetensors: truncated");
    assert_true(project_step(&p) == 4 && value_of(p.context, "w") == 6.125);
    assert_done(p.context, gy_controller_train(p.controller, 5, NULL));
    assert_string_equal(folder_listing(folder, "ckpt"),
                        "ckpt-4.safetensors ckpt-5.safetensors ckpt-6.safetensors.damaged "
                        "ckpt-8.safetensors.damaged");
    project_close(&p);

    damage(folder, "ckpt-4.safetensors", false);
    damage(folder, "ckpt-5.safetensors", false);
    gy_status status = project_open(&p);
    assert_ends(p.context, status, GY_BAD_FILE, "every checkpoint is damaged", "ckpt-4");
    assert_string_equal(saved_steps(&p), "4 5");
    project_close(&p);
}

FN(another_model) {
    gy_var *v = gy_parameter(t, "v", GY_F64, GY_SCALAR, NULL);
    return gy_assign(t, v, in);
}

TEST(another_model_or_other_data_is_an_error_that_touches_nothing) {
    project p = counting_project(temporary_folder()), other = p;
    train_to(&p, 2);
    project_close(&p);
    other.train_step = another_model;
    other.no_evaluator = true;
    gy_status status = project_open(&other);
    assert_ends(other.context, status, GY_INVALID, "ckpt-2.safetensors",
                "not in the checkpoint: \"v\"", "without a variable: \"w\"");
    project_close(&other);

    p.values = counting_to(99);
    status = project_open(&p);
    assert_ends(p.context, status, GY_INVALID, "ckpt-2.safetensors", "position");
    assert_string_equal(folder_listing(p.options.checkpoint_dir, "ckpt"), "ckpt-2.safetensors");
    project_close(&p);
}

TEST(a_full_disk_loses_nothing_that_was_saved) {
    project p = counting_project(temporary_folder());
    p.options.max_to_keep = 1;
    train_to(&p, 4);
    limit_file_size(64);
    gy_status status = gy_controller_train(p.controller, 10, NULL);
    limit_file_size(-1);
    assert_ends(p.context, status, GY_IO_ERROR, "ckpt-6.safetensors: cannot write");
    assert_string_equal(folder_listing(p.options.checkpoint_dir, "ckpt"), "ckpt-4.safetensors");

    project reader = {.no_trainer = true, .options = {.checkpoint_dir = p.options.checkpoint_dir}};
    project_start(&reader);
    assert_true(value_of(reader.context, "w") == 6.125);
    assert_done(p.context, gy_controller_train(p.controller, 10, NULL));
    assert_true(value_of(p.context, "w") == 18.001953125);
    project_close(&p), project_close(&reader);
}

TEST(a_second_trainer_in_the_folder_is_refused) {
    project first = counting_project(temporary_folder()), second = first;
    project_start(&first);
    for (int again = 0; again < 2; again++) {
        gy_status status = project_open(&second);
        assert_ends(second.context, status, GY_IO_ERROR, first.options.checkpoint_dir,
                    "another trainer");
        project_close(&second);
    }
    assert_int_equal(wait_for(spawn(project_open, &second)), GY_IO_ERROR);
    project_close(&first);
    project_start(&second);
    project_close(&second);
}

/* ---- Continuous evaluation */

static gy_status train_further(project *p) {
    gy_status status = project_open(p);
    return status == GY_OK ? gy_controller_train(p->controller, project_step(p) + 4, NULL) : status;
}

/* Has another process add two checkpoints at each of the first timeouts. */
static bool train_or_give_up(void *user) {
    project *watcher = user, trainer = counting_project(watcher->options.checkpoint_dir);
    note_in(watcher, "timeout ");
    if (project_step(watcher) == 8) return true;
    assert_int_equal(wait_for(spawn(train_further, &trainer)), GY_OK);
    return false;
}

static gy_status cancel_watcher(void *user, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    gy_controller_cancel(((project *)user)->controller);
    return GY_OK;
}

TEST(a_watcher_evaluates_the_newest_checkpoint_of_another_process) {
    FOR_EACH_STEP_MODE(mode) {
        project p = {.mode = mode,
                     .no_trainer = true,
                     .options = {.checkpoint_dir = path_in(temporary_folder(), "later")}};
        project_start(&p);
        const double none = 0, brief = 0.05;
        assert_done(p.context, gy_controller_evaluate_continuously(
                                   p.controller, -1,
                                   GY_OPTIONS(gy_continuous_options, .timeout = &none,
                                              .timeout_fn = train_or_give_up, .user = &p)));
        assert_string_equal(p.diary.message, "timeout e4 timeout e8 timeout ");
        assert_true(gy_evaluator_number(p.evaluator, "w") == 14.0078125);

        damage(p.options.checkpoint_dir, "ckpt-8.safetensors", false);
        error_clear(&p.diary);
        double started = pace_now();
        assert_done(p.context,
                    gy_controller_evaluate_continuously(
                        p.controller, -1, GY_OPTIONS(gy_continuous_options, .timeout = &brief)));
        assert_true(pace_now() - started >= brief);
        assert_string_equal(strchr(p.diary.message, '\n'), "\ne6 ");
        assert_string_equal(saved_steps(&p), "2 4 6 8");

        assert_done(p.context,
                    gy_controller_add_actions(p.controller, GY_AFTER_EVALUATION, NULL,
                                              (gy_host_fn[]){cancel_watcher}, 1, &p, NULL));
        assert_int_equal(gy_controller_evaluate_continuously(p.controller, -1, NULL), GY_CANCELLED);
        project_close(&p);
    }
}

/* ---- Memory */

FN(keep_last) { return gy_at(in, 1); }

static gy_status resume_and_train(const gy_allocator *allocator, void *user) {
    static const double values[] = {1, 2, 3};
    const gy_field rows = {"", {GY_F64, GY_SHAPE(3), (void *)values}};
    const char *folder = user;
    (void)remove(path_in(folder, "ckpt-2.safetensors"));
    (void)remove(path_in(folder, "best.safetensors"));
    gy_context *context;
    gy_dataset *dataset = NULL;
    gy_iterator *iterator = NULL;
    gy_trainer *trainer = NULL;
    gy_evaluator *evaluator = NULL;
    gy_status s = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (s == GY_OK) s = gy_dataset_from_arrays(context, &rows, 1, NULL, NULL, &dataset);
    if (s == GY_OK) s = gy_dataset_repeat(dataset, 1);
    if (s == GY_OK) s = gy_iterator_new(dataset, &iterator);
    if (s == GY_OK) s = gy_trainer_new(context, iterator, halve_and_add, NULL, NULL, &trainer);
    if (s == GY_OK)
        s = gy_evaluator_new(
            context, iterator, measure_mean, NULL,
            GY_OPTIONS(gy_evaluator_options, .use_function = GY_OFF, .reduce = keep_last),
            &evaluator);
    gy_controller *controller = NULL;
    if (s == GY_OK)
        s = gy_controller_new(context, trainer, evaluator,
                              GY_OPTIONS(gy_controller_options, .iterations_per_loop = {1},
                                         .checkpoint_dir = folder, .max_to_keep = 2,
                                         .best_metric = "w", .higher_is_better = true),
                              &controller);
    if (s == GY_OK) s = gy_controller_train_and_evaluate(controller, 2, 1, 0);
    gy_controller_free(controller);
    gy_evaluator_free(evaluator), gy_trainer_free(trainer), gy_iterator_free(iterator);
    gy_dataset_free(dataset), gy_context_free(context);
    return s;
}

TEST(running_out_of_memory_is_a_status) {
    project p = counting_project(temporary_folder());
    p.values = counting_to(3);
    train_to(&p, 1);
    project_close(&p);
    refuse_each_allocation(resume_and_train, (void *)p.options.checkpoint_dir);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_process_goes_on_in_the_same_order),
        cmocka_unit_test(fifty_kills_change_no_bit),
        cmocka_unit_test(damaged_checkpoints_are_reported_and_the_one_before_is_used),
        cmocka_unit_test(another_model_or_other_data_is_an_error_that_touches_nothing),
        cmocka_unit_test(a_full_disk_loses_nothing_that_was_saved),
        cmocka_unit_test(a_second_trainer_in_the_folder_is_refused),
        cmocka_unit_test(a_watcher_evaluates_the_newest_checkpoint_of_another_process),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
