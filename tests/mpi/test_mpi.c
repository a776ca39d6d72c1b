/* Jobs under a real mpirun. This program is both the test and, given arguments, a rank.

   GYRE_MPIRUN may name another script to launch with, for the MPI that libgyre-mpi was built with,
   and GYRE_FOREIGN_MPIRUN one for an MPI that it was not built with. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/cluster.h"
#include "support/folder.h"

extern char **environ;

enum { STEPS = 14, FATAL_STEP = 6 };

/* ---- A rank: PROGRAM FOLDER REPLICAS SCENARIO */

static const char *job_folder, *scenario;

static bool is(const char *name) { return strcmp(scenario, name) == 0; }

static gy_status meet_fate(void *context, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    if (gy_context_replica(context)->host != 1 ||
        *(const int64_t *)gy_var_get(gy_global_step(context)).data != FATAL_STEP)
        return GY_OK;
    if (is("killed")) (void)raise(SIGKILL);
    if (is("exits")) exit(3);
    return is("fails") ? GY_BAD_FILE : GY_OK;
}

static void print_warning(void *user, gy_log_level level, const char *line) {
    (void)user;
    if (level == GY_LOG_WARNING) (void)fprintf(stderr, "%s\n", line);
}

static gy_status write_variables(gy_context *context) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/replica-%d", job_folder,
                   (int)gy_context_replica(context)->index);
    gy_checkpoint *variables;
    gy_status status = gy_checkpoint_new(context, NULL, &variables);
    if (status == GY_OK) status = gy_checkpoint_write(variables, path);
    gy_checkpoint_free(variables);
    return status;
}

static gy_status run_replica(gy_context *context, void *user) {
    (void)user;
    tagging job = {STEP_IN_COMPILED_LOOP, STEPS, .has_own_state = !is("plain"),
                   .after_loop = meet_fate,
                   .options = {.checkpoint_dir = job_folder,
                               .checkpoint_interval = 3,
                               .summary_dir = job_folder,
                               .log = print_warning,
                               .iterations_per_loop = {1}}};
    gy_status status = train_tagger(context, &job);
    return status == GY_OK ? write_variables(context) : status;
}

static int run_rank(char **arguments) {
    job_folder = arguments[1];
    scenario = arguments[3];
    const gy_replica_config *config =
        GY_OPTIONS(gy_replica_config, .num_shards = strtol(arguments[2], NULL, 10));
    gy_context *context = small_context(NULL);
    gy_status status = gy_replicate(context, run_replica, NULL, config);
    if (status != GY_OK) (void)fprintf(stderr, "%s\n", gy_context_message(context));
    gy_context_free(context);
    return status != GY_OK;
}

/* ---- The tests */

static const char *program, *launcher;

/* Whether the job succeeded. What it printed is in the folder's "log". */
static bool launch(const char *transport, const char *ranks, const char *folder,
                   const char *replicas, const char *name) {
    const char *arguments[] = {launcher, transport, ranks, program, folder, replicas, name, NULL};
    posix_spawn_file_actions_t actions;
    assert_int_equal(posix_spawn_file_actions_init(&actions), 0);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, path_in(folder, "log"),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0666);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t job;
    int status;
    assert_int_equal(posix_spawn(&job, launcher, &actions, NULL, (char **)arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(job, &status, 0), job);
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

static const char *log_of(const char *folder) {
    return (const char *)read_file(path_in(folder, "log")).bytes;
}

static void run_job(const char *transport, const char *ranks, const char *folder,
                    const char *replicas, const char *name) {
    if (!launch(transport, ranks, folder, replicas, name)) fail_msg("%s", log_of(folder));
}

static void assert_same_file(const char *a, const char *b) {
    contents x = read_file(a), y = read_file(b);
    assert_int_equal(x.size, y.size);
    assert_memory_equal(x.bytes, y.bytes, x.size);
}

TEST(ranks_and_mixtures_reach_the_weights_of_one_context) {
    gy_context *alone = small_context(NULL);
    assert_done(
        alone, train_tagger(alone, &(tagging){.steps = STEPS, .options.iterations_per_loop = {2}}));
    const char *const layouts[][2] = {{"1", "1"}, {"2", "2"}, {"4", "4"}, {"2", "4"}};
    for (int i = 0; i < LENGTH(layouts); i++) {
        const char *folder = temporary_folder(), *first = path_in(folder, "replica-0");
        run_job("vader", layouts[i][0], folder, layouts[i][1], "plain");
        for (char name[] = "replica-1"; name[8] < *layouts[i][1]; name[8]++)
            assert_same_file(path_in(folder, name), first);
        assert_null(strchr(folder_listing(folder, "events"), ' '));

        gy_context *trained = small_context(NULL);
        gy_checkpoint *variables;
        assert_done(trained, gy_checkpoint_read(trained, first, &variables));
        assert_done(trained,
                    gy_checkpoint_restore(
                        variables, GY_OPTIONS(gy_checkpoint_options, .extra = GY_EXTRA_CREATE)));
        assert_same_variables(trained, alone, 1e-11);
        gy_checkpoint_free(variables);
        gy_context_free(trained);
    }
    gy_context_free(alone);
}

TEST(a_job_over_tcp_that_loses_a_rank_resumes_with_the_same_bits) {
    const char *unbroken = temporary_folder(), *folder = temporary_folder();
    run_job("tcp", "2", unbroken, "2", "lives");
    assert_false(launch("tcp", "2", folder, "2", "killed"));
    assert_string_equal(folder_listing(folder, "ckpt"), "ckpt-1.safetensors ckpt-4.safetensors");
    run_job("tcp", "2", folder, "2", "lives");
    const char *names[] = {"replica-0", "replica-1", "ckpt-14.safetensors"};
    for (int i = 0; i < LENGTH(names); i++)
        assert_same_file(path_in(folder, names[i]), path_in(unbroken, names[i]));
}

TEST(a_failure_on_one_rank_ends_the_job_and_other_ranks_can_resume_it) {
    const char *folder = temporary_folder();
    assert_false(launch("vader", "2", folder, "2", "exits"));
    assert_false(launch("vader", "2", folder, "2", "fails"));
    assert_mentions(log_of(folder), "replica 1: an action failed");
    run_job("vader", "4", folder, "4", "lives");
    assert_mentions(log_of(folder), "from 2 replica(s) on 2 host(s), not 4 on 4",
                    "start of its epoch");
    assert_mentions(folder_listing(folder, "ckpt"), "ckpt-14.");
}

TEST(the_launcher_of_another_mpi_is_refused) {
    const char *folder = temporary_folder(), *own = launcher;
    if (!getenv("GYRE_FOREIGN_MPIRUN")) skip();
    launcher = getenv("GYRE_FOREIGN_MPIRUN");
    bool has_run = launch("vader", "2", folder, "2", "plain");
    launcher = own;
    assert_false(has_run);
    assert_mentions(log_of(folder), "started 2 processes, but MPI's world has 1");
    assert_string_equal(folder_listing(folder, "ckpt"), "");
}

int main(int count, char **arguments) {
    if (count == 4) return run_rank(arguments);
    program = arguments[0];
    launcher = getenv("GYRE_MPIRUN") ? getenv("GYRE_MPIRUN") : MPIRUN;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_and_mixtures_reach_the_weights_of_one_context),
        cmocka_unit_test(a_job_over_tcp_that_loses_a_rank_resumes_with_the_same_bits),
        cmocka_unit_test(a_failure_on_one_rank_ends_the_job_and_other_ranks_can_resume_it),
        cmocka_unit_test(the_launcher_of_another_mpi_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
