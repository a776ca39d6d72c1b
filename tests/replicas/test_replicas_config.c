/* The run configuration: its rules, its defaults, and what it does to a controller. */
#include <stdlib.h>

#include "base/cpu.h"
#include "support/cluster.h"
#include "support/folder.h"

static gy_status check(gy_context *context, gy_replica_config config) {
    config.size = sizeof config;
    return gy_replica_config_check(context, &config);
}

#define CONFIG(...) ((gy_replica_config){__VA_ARGS__})
#define TILED(cores, ...)                                                                          \
    CONFIG(.num_cores_per_replica = cores, .per_host_input_for_training = GY_PER_HOST_V2,          \
           .input_partition_dims = (gy_partition[]){__VA_ARGS__},                                  \
           .input_partition_count = GY_COUNT(gy_partition, __VA_ARGS__))

TEST(each_rule_is_checked) {
    const gy_partition halves = {"x", GY_SHAPE(2, 1)};
    const struct {
        gy_replica_config config;
        const char *message;
    } cases[] = {
        {CONFIG(.iterations_per_loop = {-1}), "iterations_per_loop"},
        {CONFIG(.iterations_per_loop = {0, GY_SECONDS}), "iterations_per_loop"},
        {CONFIG(.iterations_per_loop = {1, (gy_unit)2}), "iterations_per_loop"},
        {CONFIG(.num_shards = -1), "num_shards must be"},
        {CONFIG(.num_shards = 65537), "num_shards must be"},
        {CONFIG(.num_cores_per_replica = -2), "num_cores_per_replica must be"},
        {CONFIG(.num_cores_per_replica = 7), "num_cores_per_replica must be"},
        {CONFIG(.num_cores_per_replica = 256), "num_cores_per_replica must be"},
        {CONFIG(.num_cores_per_replica = 2, .per_host_input_for_training = GY_PER_SHARD_V1),
         "with PER_SHARD_V1"},
        {CONFIG(.per_host_input_for_training = GY_SLICED), "SLICED is for evaluation"},
        {CONFIG(.per_host_input_for_training = (gy_input_mode)6), "no input mode"},
        {CONFIG(.eval_training_input_configuration = GY_BROADCAST),
         "must be PER_HOST_V1 or SLICED"},
        {CONFIG(.initial_infeed_sleep_secs = -1), "initial_infeed_sleep_secs"},
        {CONFIG(.host_call_every_n_steps = -1), "host_call_every_n_steps"},
        {CONFIG(.job_name = "../up"), "job_name must be fit"},
        {CONFIG(.job_name = ".."), "job_name must be fit"},
        {CONFIG(.job_name = "two\nlines"), "job_name must be fit"},
        {CONFIG(.num_cores_per_replica = 2, .input_partition_dims = &halves,
                .input_partition_count = 1),
         "needs the input mode PER_HOST_V2"},
        {TILED(0, halves), "needs num_cores_per_replica"},
        {TILED(4, halves), "\"x\" has 2 tiles"},
        {TILED(2, halves, halves), "\"x\" is given twice"},
        {TILED(2, {"x", GY_SHAPE(-2, -1)}), "at least 1 part"},
        {TILED(2, {"x", GY_SHAPE(2, 0)}), "at least 1 part"},
        {TILED(2, {NULL, GY_SHAPE(2)}), "a path is NULL"},
    };
    gy_context *context = small_context(NULL);
    for (int i = 0; i < LENGTH(cases); i++)
        assert_ends(context, check(context, cases[i].config), GY_INVALID, cases[i].message);
    assert_done(context, gy_replica_config_check(context, NULL));
    for (int cores = 1; cores <= 128; cores *= 2)
        assert_done(context,
                    check(context, TILED(cores, {"x", GY_SHAPE(1, cores)}, {"y", GY_SHAPE(1)})));
    assert_ends(context, gy_replicate(context, NULL, NULL, NULL), GY_INVALID, "NULL");
    gy_context_free(context);
}

/* ---- Replicas and cores */

static gy_status note_place(member *m) {
    const gy_replica *self = gy_context_replica(m->context);
    note_in(m, "h%d x%d", (int)self->host, (int)gy_context_threads(m->context));
    return self->config->num_shards == self->count ? GY_OK : GY_CHECK_FAILED;
}

TEST(replicas_and_cores_follow_from_each_other) {
    const struct {
        int cores, shards, each;
        const char *places;
    } cases[] = {
        {4, 0, 0, "h0 x4"},       {4, 2, 0, "h0 x2|h0 x2"}, {4, 3, 0, "h0 x1|h0 x1|h0 x1"},
        {4, 0, 2, "h0 x2|h0 x2"}, {2, 0, 4, "h0 x4"},       {1, 2, 2, "h0 x2|h0 x2"},
    };
    cluster c = {.fn = note_place};
    for (int i = 0; i < LENGTH(cases); i++) {
        c.options.threads = cases[i].cores;
        c.config = CONFIG(.num_shards = cases[i].shards, .num_cores_per_replica = cases[i].each);
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), cases[i].places);
    }
    c.options.threads = 3;
    c.config = CONFIG(.num_cores_per_replica = 2);
    assert_run_ends(&c, GY_INVALID, "does not divide a host's 3 cores");
    c.options.threads = 1;
    c.hosts = 2;
    c.config = CONFIG(.num_shards = 4);
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "h0 x1|h0 x1|h1 x1|h1 x1");
    c.config.num_shards = 3;
    assert_run_ends(&c, GY_INVALID, "3 replicas cannot be shared out equally among 2 hosts");
    cluster_close(&c);
}

static gy_status do_nothing(gy_context *context, void *user) {
    (void)context, (void)user;
    return GY_OK;
}

TEST(more_than_the_machine_has_runs_with_a_warning) {
    gy_context *context = small_context(NULL);
    for (int excess = 0; excess < 2; excess++) {
        diary warnings = {0};
        const gy_replica_config *config =
            GY_OPTIONS(gy_replica_config, .num_shards = cpu_count() + excess, .log = note_warnings);
        assert_done(context, gy_replicate(context, do_nothing, &warnings, config));
        assert_int_equal(strstr(warnings.message, "take turns") != NULL, excess);
    }
    gy_context_free(context);
}

static gy_status replicate_again(member *m) {
    return gy_replicate(m->context, do_nothing, NULL, NULL);
}

TEST(replicas_do_not_nest) {
    cluster c = {.config.num_shards = 2, .fn = replicate_again};
    assert_run_ends(&c, GY_INVALID, "no replica's");
    cluster_close(&c);
}

/* ---- Controllers */

static void note_step(void *user, gy_log_level level, const char *line) {
    const char *numbers = strstr(line, " | loss");
    if (level == GY_LOG_WARNING || numbers)
        note_in(user, "%.*s; ", numbers ? (int)(numbers - line) : 200, line);
}

static gy_status tag(member *m) {
    tagging job = *(const tagging *)m->cluster->user;
    job.options.log = note_step;
    job.options.user = m;
    return train_tagger(m->context, &job);
}

TEST(iterations_per_loop_is_the_controllers_default) {
    tagging job = {.steps = 5};
    cluster c = {.config.num_shards = 2, .fn = tag, .user = &job};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "train | step 2; train | step 4; train | step 5;|");
    job.steps = 10;
    c.config.iterations_per_loop = (gy_iterations){4};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "train | step 4; train | step 8; train | step 10;|");
    c.config.iterations_per_loop = (gy_iterations){3600, GY_SECONDS};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "train | step 1; train | step 10;|");
    job.options.iterations_per_loop = (gy_iterations){9};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "train | step 9; train | step 10;|");
    cluster_close(&c);
}

TEST(the_job_name_labels_logs_and_summaries) {
    const struct {
        const char *given, *environment, *name;
    } cases[] = {
        {NULL, "{\"service\": {\"tpu_worker_job_name\": \"found\"}}", "found"},
        {"", "{\"service\": {\"tpu_worker_job_name\": \"found\"}}", "found"},
        {"given", "{\"service\": {\"tpu_worker_job_name\": \"found\"}}", "given"},
        {NULL, "{\"cluster\": {}}", NULL},
        {NULL, "", NULL},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        const char *folder = temporary_folder(), *name = cases[i].name;
        setenv("TF_CONFIG", cases[i].environment, true);
        cluster c = {.config = {.num_shards = 2, .job_name = cases[i].given},
                     .fn = tag,
                     .user = &(tagging){.steps = 2, .options.summary_dir = folder}};
        assert_runs(&c);
        diary line = {0};
        note_in(&line, "%s%s%strain | step 2;|", name ? "[" : "", name ? name : "",
                name ? "] " : "");
        assert_string_equal(cluster_notes(&c), line.message);
        const char *losses = recorded_scalars(name ? path_in(folder, name) : folder, "loss");
        assert_true(strncmp(losses, "2:", 2) == 0 && !strchr(losses, ' ')); /* of one writer */
        cluster_close(&c);
    }
    gy_context *context = small_context(NULL);
    setenv("TF_CONFIG", "{\"service\": ", true);
    assert_ends(context, gy_replica_config_check(context, NULL), GY_INVALID, "TF_CONFIG", "JSON");
    setenv("TF_CONFIG", "{\"service\": {\"tpu_worker_job_name\": 7}}", true);
    assert_ends(context, gy_replica_config_check(context, NULL), GY_INVALID, "is not a text");
    unsetenv("TF_CONFIG");
    gy_context_free(context);
}

static gy_value count_replicas(gy_trace *t, gy_value none, void *user) {
    (void)user;
    gy_summary(GY_SUMMARY_SCALAR, "replicas", gy_replica_sum(gy_scalar(t, 1)));
    return none;
}

static gy_status summarise(member *m) {
    gy_controller *controller = NULL;
    gy_trainer_options options = {.use_summary_optimization =
                                      m->cluster->mode == STEP_IN_COMPILED_LOOP};
    gy_status status = member_trainer(m, count_replicas, options);
    if (status == GY_OK)
        status =
            gy_controller_new(m->context, m->trainer, NULL,
                              GY_OPTIONS(gy_controller_options, .summary_dir = m->cluster->user,
                                         .summary_interval = 4),
                              &controller);
    if (status == GY_OK) status = gy_controller_train(controller, 9, NULL);
    gy_controller_free(controller);
    return status;
}

TEST(only_the_first_replica_writes_the_summaries_of_a_step) {
    FOR_EACH_STEP_MODE(mode) {
        cluster c = {.config.num_shards = 4,
                     .hosts = 2,
                     .mode = mode,
                     .fn = summarise,
                     .user = (void *)temporary_folder()};
        assert_runs(&c);
        assert_string_equal(recorded_scalars(c.user, "replicas"), "0:4 4:4 8:4");
        cluster_close(&c);
    }
}

/* ---- Checkpoints */

static gy_status cancel_at_6(void *context, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    bool is_time = *(const int64_t *)gy_var_get(gy_global_step(context)).data == 6;
    return is_time && gy_context_replica(context)->index == 3 ? GY_CANCELLED : GY_OK;
}

TEST(a_checkpoint_holds_what_each_replica_has_of_its_own) {
    FOR_EACH_STEP_MODE(mode) {
        tagging job = {mode, 11, .has_own_state = true};
        cluster unbroken = {.config.num_shards = 4, .hosts = 2, .fn = tag, .user = &job};
        assert_runs(&unbroken);
        assert_true(value_of(unbroken.members[0].context, "own") !=
                    value_of(unbroken.members[3].context, "own"));

        job.options.checkpoint_dir = temporary_folder();
        job.after_loop = cancel_at_6;
        cluster c = {.config.num_shards = 4, .hosts = 2, .fn = tag, .user = &job};
        assert_run_ends(&c, GY_CANCELLED, "cancelled");
        assert_string_equal(folder_listing(job.options.checkpoint_dir, "ckpt"),
                            "ckpt-6.safetensors");
        assert_runs(&c);
        for (int i = 0; i < 4; i++)
            assert_same_variables(c.members[i].context, unbroken.members[i].context, 0);
        cluster_close(&c);
        cluster_close(&unbroken);
    }
}

typedef struct resumption {
    const char *folder;
    int64_t steps;
    bool shuffles;
} resumption;

static gy_tensor rows;

static gy_status three_epochs(gy_context *context, const gy_input_context *input, void *user,
                              gy_dataset **out) {
    gy_status status = gy_dataset_from_arrays(context, &(gy_field){"", rows}, 1, NULL, NULL, out);
    if (status != GY_OK) return status;
    gy_dataset_batch(*out, input->batch_size, NULL);
    if (((const resumption *)user)->shuffles) gy_dataset_shuffle(*out, NULL);
    gy_dataset_repeat(*out, 3);
    return gy_dataset_prefetch(*out, 2);
}

static gy_value pass_on(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    return batch;
}

static gy_status resume(member *m) {
    resumption *r = m->cluster->user;
    gy_controller *controller = NULL;
    gy_status status = gy_iterator_distribute(m->context, 4, three_epochs, r, NULL, &m->iterator);
    if (status == GY_OK)
        status = member_trainer(m, pass_on, (gy_trainer_options){.host_call = note_fields});
    if (status == GY_OK)
        status = gy_controller_new(m->context, m->trainer, NULL,
                                   GY_OPTIONS(gy_controller_options, .checkpoint_dir = r->folder,
                                              .log = note_warnings, .user = m),
                                   &controller);
    if (status == GY_OK) status = gy_controller_train(controller, r->steps, NULL);
    gy_controller_free(controller);
    return status;
}

/* The batches that follow the first `skipped` of them. */
static const char *after_batches(const char *notes, int skipped) {
    for (int i = 0; i < skipped; i++) notes = strchr(notes, ' ') + 1;
    return notes;
}

TEST(other_replicas_resume_from_the_start_of_the_epoch_and_say_so) {
    rows = counting_to(12);
    for (int i = 0; i < 4; i++) {
        resumption r = {NULL, 100, .shuffles = i % 2};
        cluster c = {.config.num_shards = 2, .fn = resume, .user = &r};
        assert_run_ends(&c, GY_END_OF_DATA, "after step 9");
        const char *all = lasting_string(c.members->diary.message);

        r.folder = temporary_folder();
        r.steps = i / 2 ? 3 : 5; /* just as the second epoch begins, or inside it */
        assert_runs(&c);
        c.config.num_shards = 4;
        r.steps = 100;
        assert_run_ends(&c, GY_END_OF_DATA, "ended");
        const char *notes = c.members->diary.message;
        assert_mentions(notes, "from 2 replica(s) on 1 host(s), not 4 on 1", "start of its epoch");
        assert_string_equal(strchr(notes, '\n') + 1, after_batches(all, 3));
        cluster_close(&c);
    }
}

TEST(a_checkpoint_that_cannot_be_written_fails_all) {
    tagging job = {.steps = 4,
                   .options = {.checkpoint_dir = temporary_folder(), .checkpoint_interval = 2}};
    cluster c = {.hosts = 2, .fn = tag, .user = &job};
    limit_file_size(100);
    cluster_run(&c);
    limit_file_size(-1);
    assert_int_equal(c.outcomes[1].status, GY_IO_ERROR);
    assert_mentions(c.outcomes[1].message, "replica 0: ", "ckpt-2");
    cluster_close(&c);
}

static gy_status watch(member *m) {
    gy_controller *controller = NULL;
    gy_status status = member_distribute(m, rows, 2, true);
    if (status == GY_OK) status = member_evaluator(m, measure_mean, (gy_evaluator_options){0});
    if (status == GY_OK)
        status = gy_controller_new(
            m->context, NULL, m->evaluator,
            GY_OPTIONS(gy_controller_options, .checkpoint_dir = m->cluster->user), &controller);
    if (status == GY_OK)
        status = gy_controller_evaluate_continuously(
            controller, -1, GY_OPTIONS(gy_continuous_options, .timeout = &(double){0}));
    note_in(m, "%g %g", gy_evaluator_number(m->evaluator, "mean"),
            gy_evaluator_number(m->evaluator, "w"));
    gy_controller_free(controller);
    return status;
}

TEST(replicas_can_watch_a_folder) {
    rows = counting_to(5);
    const char *folder = temporary_folder();
    gy_context *context = small_context(NULL);
    gy_checkpoint *checkpoint;
    variable_of(context, "w", REAL(7));
    assert_done(context, gy_checkpoint_new(context, NULL, &checkpoint));
    assert_done(context, gy_checkpoint_write(checkpoint, path_in(folder, "ckpt-0.safetensors")));
    cluster c = {.hosts = 2, .fn = watch, .user = (void *)folder};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "3 7|3 7");
    cluster_close(&c);
    gy_checkpoint_free(checkpoint);
    gy_context_free(context);
}

int main(void) {
    unsetenv("TF_CONFIG");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_is_checked),
        cmocka_unit_test(replicas_and_cores_follow_from_each_other),
        cmocka_unit_test(more_than_the_machine_has_runs_with_a_warning),
        cmocka_unit_test(replicas_do_not_nest),
        cmocka_unit_test(iterations_per_loop_is_the_controllers_default),
        cmocka_unit_test(the_job_name_labels_logs_and_summaries),
        cmocka_unit_test(only_the_first_replica_writes_the_summaries_of_a_step),
        cmocka_unit_test(a_checkpoint_holds_what_each_replica_has_of_its_own),
        cmocka_unit_test(other_replicas_resume_from_the_start_of_the_epoch_and_say_so),
        cmocka_unit_test(a_checkpoint_that_cannot_be_written_fails_all),
        cmocka_unit_test(replicas_can_watch_a_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
