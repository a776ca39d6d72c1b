/* What replicas make of the place that they were started in: its cores, its launcher, its cluster,
   and the data that each was given. */
#define _GNU_SOURCE /* sched_setaffinity */

#include <limits.h>
#include <sched.h>
#include <stdlib.h>

#include "replicas/cores.h"
#include "replicas/launcher.h"
#include "support/cluster.h"

/* ---- Cores */

static allowance bound_to(uint64_t cores) {
    return (allowance){.quota = INT_MAX, .machine_cores = 16, .cores = {{cores}}};
}

static neighbourhood around_first(const allowance *hosts, int count) {
    neighbourhood n = {hosts};
    for (int i = 0; i < count; i++) neighbourhood_add(&n, &hosts[i]);
    return n;
}

TEST(hosts_share_the_cores_that_they_are_allowed) {
    allowance hosts[] = {bound_to(0x0f), bound_to(0x0f), bound_to(0xf0), bound_to(0x0f)};
    hosts[3].machine = 1;
    neighbourhood n = around_first(hosts, LENGTH(hosts));
    assert_true(neighbourhood_share(&n) == 2);
    assert_int_equal(neighbourhood_idle_cores(&n), 8);
    hosts[0].quota = 3;
    assert_true(neighbourhood_share(&n) == 1);
    assert_int_equal(neighbourhood_idle_cores(&n), 0);
}

static gy_status do_nothing(member *m) {
    (void)m;
    return GY_OK;
}

TEST(a_launcher_that_binds_a_rank_to_one_core_of_many_is_reported) {
#ifdef __linux__
    if (cpu_count() < 2) skip();
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    cluster c = {.fn = do_nothing};
    assert_runs(&c);
    assert_string_equal(c.diary.message, "");
    setenv("OMPI_COMM_WORLD_SIZE", "1", true);
    assert_runs(&c);
    unsetenv("OMPI_COMM_WORLD_SIZE");
    assert_mentions(c.diary.message, "bound a rank to one core", "--bind-to none");
    cluster_close(&c);

    c = (cluster){.hosts = 2, .fn = do_nothing};
    assert_runs(&c);
    assert_mentions(c.diary.message, "need 2 cores, but have 1");
    cluster_close(&c);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
#endif
}

/* ---- The job */

TEST(each_launcher_must_have_started_the_world_of_mpi) {
    const char *const variables[] = {"SLURM_STEP_NUM_TASKS", "MPI_LOCALNRANKS", "PMI_SIZE",
                                     "OMPI_COMM_WORLD_SIZE"};
    assert_null(launcher_find().name);
    for (int i = 0; i < LENGTH(variables); i++) {
        setenv(variables[i], "4", true);
        launcher l = launcher_find();
        error e = {0};
        assert_true(launcher_check_world(&l, 4, &e));
        assert_false(launcher_check_world(&l, 1, &e));
        assert_mentions(e.message, "started 4 processes", "world has 1", variables[i]);
    }
    for (int i = 0; i < LENGTH(variables); i++) unsetenv(variables[i]);
}

TEST(a_cluster_in_tf_config_must_be_that_of_the_hosts) {
    setenv("TF_CONFIG", "{\"cluster\": {\"chief\": [\"a:1\"], \"worker\": {\"3\": \"b:1\"}}}",
           true);
    cluster c = {.config = {.num_shards = 2, .job_name = "named"}, .fn = do_nothing};
    assert_run_ends(&c, GY_INVALID, "TF_CONFIG", "2 tasks", "mpirun");
    c.hosts = 2;
    assert_runs(&c);
    setenv("TF_CONFIG", "{\"cluster\": {\"worker\": [\"a:1\"]}}", true);
    c.hosts = 1;
    assert_runs(&c);
    unsetenv("TF_CONFIG");
    cluster_close(&c);
}

/* ---- Data */

static gy_tensor rows_of[2];

static gy_value ignore(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)batch, (void)user;
    return GY_NONE;
}

static gy_status train_once(member *m, gy_status status) {
    if (status == GY_OK) status = member_trainer(m, ignore, (gy_trainer_options){0});
    return status == GY_OK ? gy_trainer_train(m->trainer, 1) : status;
}

static gy_status train_on_arrays(member *m) {
    const gy_data *data =
        GY_OPTIONS(gy_data, .x = &(gy_field){"", rows_of[m->index]}, .x_count = 1);
    return train_once(m, gy_data_iterator(m->context, data,
                                          GY_OPTIONS(gy_data_options, .batch_size = 2),
                                          &m->iterator, NULL));
}

static gy_status train_on_shards(member *m) {
    return train_once(m, member_distribute(m, rows_of[m->index], 2, false));
}

TEST(hosts_that_take_shares_of_different_data_are_refused) {
    const gy_tensor others[] = {REALS(1, 2, 3, 5), REALS(1, 2, 4, 3), counting_to(6)};
    rows_of[0] = counting_to(4);
    for (int i = 0; i < 2 * LENGTH(others); i++) {
        cluster c = {.hosts = 2, .fn = i % 2 ? train_on_arrays : train_on_shards};
        rows_of[1] = others[i / 2];
        assert_run_ends(&c, GY_INVALID, "replicas 0 and 1 were given different data");
        rows_of[1] = counting_to(4);
        assert_runs(&c);
        cluster_close(&c);
    }
}

static gy_status all_own_rows(gy_context *context, const gy_input_context *input, void *user,
                              gy_dataset **out) {
    (void)user;
    gy_dataset_from_arrays(context, &(gy_field){"", rows_of[input->shard]}, 1, NULL, NULL, out);
    return gy_dataset_batch(*out, input->batch_size, NULL);
}

static gy_status train_without_sharding(member *m) {
    return train_once(
        m, gy_iterator_distribute(m->context, 2, all_own_rows, NULL, NULL, &m->iterator));
}

TEST(hosts_may_each_read_their_own_data_but_not_all_the_same) {
    cluster c = {.hosts = 2, .fn = train_without_sharding};
    rows_of[0] = REALS(1, 2);
    rows_of[1] = REALS(3, 4);
    assert_runs(&c);
    rows_of[1] = REALS(1, 2);
    assert_run_ends(&c, GY_INVALID, "the same data for every shard");
    cluster_close(&c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_share_the_cores_that_they_are_allowed),
        cmocka_unit_test(a_launcher_that_binds_a_rank_to_one_core_of_many_is_reported),
        cmocka_unit_test(each_launcher_must_have_started_the_world_of_mpi),
        cmocka_unit_test(a_cluster_in_tf_config_must_be_that_of_the_hosts),
        cmocka_unit_test(hosts_that_take_shares_of_different_data_are_refused),
        cmocka_unit_test(hosts_may_each_read_their_own_data_but_not_all_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
