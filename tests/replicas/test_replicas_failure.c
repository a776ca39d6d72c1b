/* Whatever goes wrong on one replica, none hangs, and all stay at the same step. */
#include "support/cluster.h"

static gy_tensor rows;

static void descend(gy_trace *t, gy_value x, double rate) {
    minimize_by_sgd(gy_reduce_mean(gy_mul(x, gy_read(t, scalar_weight(t))), NULL), rate, NULL);
}

static gy_value plain_step(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    descend(t, batch, 1);
    return GY_NONE;
}

static gy_status start(member *m, gy_fn step) {
    gy_status status = member_distribute(m, rows, 4, false);
    return status == GY_OK ? member_trainer(m, step, (gy_trainer_options){0}) : status;
}

static gy_status train(member *m) {
    gy_status status = start(m, *(gy_fn *)m->cluster->user);
    return status == GY_OK ? gy_trainer_train(m->trainer, 4) : status;
}

/* Step k has the rows 4k - 3 to 4k, and replica 3 the last of them. */
static cluster four_replicas(int hosts, int mode, gy_status (*fn)(member *), gy_fn *step) {
    rows = counting_to(16);
    return (cluster){.config = {.num_shards = 4, .per_host_input_for_training = GY_PER_SHARD_V1},
                     .hosts = hosts,
                     .mode = mode,
                     .fn = fn,
                     .user = step};
}

static void assert_all_at(cluster *c, int step, double w) {
    for (int i = 0; i < c->count; i++) {
        assert_true(value_of(c->members[i].context, "global_step") == step);
        assert_true(value_of(c->members[i].context, "w") == w);
    }
    cluster_close(c);
}

/* ---- Errors and cancels */

static gy_value fail_before_the_update(gy_trace *t, gy_value batch, void *user) {
    gy_check(gy_not_equal(batch, gy_scalar(t, 12)), "twelve");
    return plain_step(t, batch, user);
}

static gy_value fail_after_the_update(gy_trace *t, gy_value batch, void *user) {
    plain_step(t, batch, user);
    gy_value w = gy_read(t, scalar_weight(t));
    gy_check(gy_not_equal(gy_add(batch, w), gy_add(gy_scalar(t, 12), w)), "twelve");
    return GY_NONE;
}

TEST(an_error_on_one_replica_undoes_the_step_on_all) {
    gy_fn steps[] = {fail_before_the_update, fail_after_the_update};
    FOR_EACH_STEP_MODE(mode)
    for (int i = 0; i < 4; i++) {
        cluster c = four_replicas(1 + i / 2, mode, train, &steps[i % 2]);
        assert_run_ends(&c, GY_CHECK_FAILED, "replica 3: ", "twelve", "step 3");
        assert_all_at(&c, 2, -(2.5 + 6.5));
    }
}

static gy_status cancel_at_8(void *user, const gy_field *fields, int64_t count) {
    if (gy_field_number(fields, count, "") == 8) gy_trainer_cancel(((member *)user)->trainer);
    return GY_OK;
}

static gy_value cancelling_step(gy_trace *t, gy_value batch, void *user) {
    gy_host_call(t, cancel_at_8, batch, user, NULL);
    return plain_step(t, batch, user);
}

static gy_status train_through_a_cancel(member *m) {
    gy_status status = train(m);
    note_in(m, "%d at %g", status,
            gy_field_number(&(gy_field){"", gy_var_get(gy_global_step(m->context))}, 1, ""));
    return status == GY_CANCELLED ? gy_trainer_train(m->trainer, 2) : status;
}

TEST(a_cancel_on_one_replica_stops_all_and_they_can_go_on) {
    FOR_EACH_STEP_MODE(mode)
    for (int hosts = 1; hosts <= 2; hosts++) {
        cluster c = four_replicas(hosts, mode, train_through_a_cancel, &(gy_fn){cancelling_step});
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), "5 at 2|5 at 2|5 at 2|5 at 2");
        assert_all_at(&c, 4, -(2.5 + 6.5 + 10.5 + 14.5));
    }
}

static gy_status cancel_once_on_3(void *user, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    member *m = user;
    if (m->index != 3 || m->diary.message[0]) return GY_OK;
    note_in(m, "cancelled");
    return GY_CANCELLED;
}

static gy_status run_rounds_through_a_cancel(member *m) {
    gy_controller *controller = NULL;
    gy_status status = start(m, plain_step);
    if (status == GY_OK) status = member_evaluator(m, measure_mean, (gy_evaluator_options){0});
    if (status == GY_OK)
        status = gy_controller_new(m->context, m->trainer, m->evaluator, NULL, &controller);
    if (status == GY_OK)
        status = gy_controller_add_actions(controller, GY_AFTER_EVALUATION, NULL,
                                           &(gy_host_fn){cancel_once_on_3}, 1, m, NULL);
    if (status == GY_OK) status = gy_controller_train_and_evaluate(controller, 4, 1, 2);
    if (status == GY_CANCELLED) status = gy_controller_train_and_evaluate(controller, 4, 1, 2);
    gy_controller_free(controller);
    return status;
}

TEST(a_round_ends_for_all_replicas_or_for_none) {
    cluster c = four_replicas(2, STEP_IN_COMPILED_LOOP, run_rounds_through_a_cancel, NULL);
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "|||cancelled");
    assert_all_at(&c, 4, -(2.5 + 6.5 + 10.5 + 14.5));
}

static gy_status refuse_8(void *user, const gy_field *fields, int64_t count) {
    (void)user;
    return gy_field_number(fields, count, "") == 8 ? GY_IO_ERROR : GY_OK;
}

static gy_value refusing_step(gy_trace *t, gy_value batch, void *user) {
    gy_host_call(t, refuse_8, batch, user, NULL);
    return plain_step(t, batch, user);
}

TEST(a_host_call_that_fails_stops_all_after_its_step) {
    FOR_EACH_STEP_MODE(mode) {
        cluster c = four_replicas(2, mode, train, &(gy_fn){refusing_step});
        assert_run_ends(&c, GY_IO_ERROR, "replica 3: ", "host call");
        assert_all_at(&c, 2, -(2.5 + 6.5));
    }
}

static gy_status give_up(member *m) { return m->index == 2 ? GY_BAD_FILE : train(m); }
static gy_status slip_away(member *m) { return m->index == 2 ? GY_OK : train(m); }

TEST(a_replica_that_returns_early_is_not_waited_for) {
    for (int hosts = 1; hosts <= 4; hosts *= 2) {
        cluster c = four_replicas(hosts, STEP_IN_COMPILED_LOOP, give_up, &(gy_fn){plain_step});
        assert_run_ends(&c, GY_BAD_FILE, "replica 2: its function failed");
        c.fn = slip_away;
        assert_run_ends(&c, GY_INVALID, "out of step", "2 is returning");
        cluster_close(&c);
    }
}

TEST(a_link_that_fails_at_any_call_ends_every_host) {
    cluster c = four_replicas(2, STEP_IN_COMPILED_LOOP, train, &(gy_fn){plain_step});
    do {
        c.link_fails_after++;
        cluster_run(&c);
        assert_int_equal(c.outcomes[0].status, c.outcomes[1].status);
    } while (c.outcomes->status == GY_IO_ERROR);
    assert_true(c.link_fails_after > 20);
    assert_int_equal(c.outcomes->status, GY_OK);
    cluster_close(&c);
}

/* ---- Conditions */

static gy_value leave_alone(gy_trace *t, gy_value batch, void *user) {
    (void)batch, (void)user;
    scalar_weight(t);
    return GY_NONE;
}

static gy_value update_if(gy_value x, gy_value batch) {
    gy_trace *t = gy_trace_of(x);
    return gy_cond(t, gy_greater(x, gy_scalar(t, 10)), plain_step, leave_alone, batch, NULL);
}

static gy_value by_own_data(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    return update_if(gy_reduce_mean(batch, NULL), batch);
}

static gy_value by_all_data(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    return update_if(gy_replica_mean(gy_reduce_mean(batch, NULL)), batch);
}

static gy_status prepare(member *m) {
    gy_status status = start(m, *(gy_fn *)m->cluster->user);
    return status == GY_OK ? gy_trainer_prepare(m->trainer) : status;
}

TEST(an_update_under_a_condition_that_may_differ_is_refused_when_compiling) {
    cluster c = four_replicas(2, STEP_IN_COMPILED_LOOP, prepare, &(gy_fn){by_own_data});
    assert_run_ends(&c, GY_INVALID, "replicas cannot meet under a condition", "sgd");
    c.fn = train;
    c.user = &(gy_fn){by_all_data};
    assert_runs(&c);
    assert_all_at(&c, 4, -(10.5 + 14.5));
}

TEST(eager_replicas_that_part_ways_find_out_at_once) {
    cluster c = four_replicas(2, STEP_EAGERLY, train, &(gy_fn){by_own_data});
    assert_run_ends(&c, GY_INVALID,
                    "out of step: 0 is ending a step, while 2 is applying gradients");
    assert_all_at(&c, 2, 0);
}

/* ---- Disagreements */

static bool is_odd_one(void *user) { return ((member *)user)->index == 3; }

static gy_value other_function(gy_trace *t, gy_value batch, void *user) {
    return plain_step(t, is_odd_one(user) ? gy_sin(batch) : gy_cos(batch), user);
}

static gy_value other_rate(gy_trace *t, gy_value batch, void *user) {
    descend(t, batch, is_odd_one(user) ? 0.5 : 0.25);
    return GY_NONE;
}

static gy_status other_weights(member *m) {
    double w = is_odd_one(m);
    gy_status status = gy_var_create(m->context, "w", GY_F64, GY_SCALAR,
                                     GY_OPTIONS(gy_var_options, .data = &w), NULL);
    return status == GY_OK ? train(m) : status;
}

static gy_status set_other_weights(member *m) {
    if (!is_odd_one(m)) return GY_OK;
    return gy_var_set(gy_var_find(m->context, "w"), (gy_tensor){GY_F64, .data = &(double){7}});
}

static gy_status other_weights_later(member *m) {
    gy_status status = start(m, plain_step);
    if (status == GY_OK) status = gy_trainer_train(m->trainer, 1);
    if (status == GY_OK) status = set_other_weights(m);
    return status == GY_OK ? gy_trainer_train(m->trainer, 1) : status;
}

static gy_status other_steps(member *m) {
    gy_status status = start(m, plain_step);
    return status == GY_OK ? gy_trainer_train(m->trainer, 2 + is_odd_one(m)) : status;
}

static gy_status other_controller(member *m) {
    return train_tagger(m->context,
                        &(tagging){.steps = 2, .options.iterations_per_loop = {1 + is_odd_one(m)}});
}

TEST(replicas_that_disagree_are_refused_before_a_step) {
    cluster c = four_replicas(2, STEP_IN_COMPILED_LOOP, train, &(gy_fn){other_function});
    assert_run_ends(&c, GY_INVALID, "replicas 0 and 3 disagree on the model");
    assert_all_at(&c, 0, 0);
    c.user = &(gy_fn){other_rate};
    FOR_EACH_STEP_MODE(mode) {
        c.mode = mode;
        assert_run_ends(&c, GY_INVALID, "replicas 0 and 3 disagree on the");
        assert_all_at(&c, 0, 0);
    }
    c.user = &(gy_fn){plain_step};
    c.fn = other_weights;
    assert_run_ends(&c, GY_INVALID, "replica 3: its variable \"w\" differs");
    c.fn = other_weights_later;
    assert_run_ends(&c, GY_INVALID, "replica 3: its variable \"w\" differs");
    c.fn = other_steps;
    assert_run_ends(&c, GY_INVALID, "disagree on the number of steps");
    c.fn = other_controller;
    assert_run_ends(&c, GY_INVALID, "disagree on the controller's options");
    cluster_close(&c);
}

/* ---- A loop of the user's own, which acts after each of the library's steps */

static gy_loop inner_loops[MOST_MEMBERS];

static gy_status step_and_act(void *user, int64_t steps) {
    member *m = user;
    const gy_loop *inner = &inner_loops[m->index];
    gy_status status = GY_OK, (**act)(member *) = m->cluster->user;
    for (int64_t i = 0; i < steps && status == GY_OK; i++) {
        status = inner->run(inner->user, 1);
        if (status == GY_OK) status = (*act)(m);
    }
    return status;
}

static gy_status wrap_loop(void *user, gy_loop *loop) {
    inner_loops[((member *)user)->index] = *loop;
    *loop = (gy_loop){step_and_act, user};
    return GY_OK;
}

/* The last replica has no row in the second step. */
static gy_status train_in_own_loop(member *m) {
    gy_status status = member_distribute(m, rows, 4, false);
    if (status == GY_OK)
        status = member_trainer(m, plain_step, (gy_trainer_options){.build_loop = wrap_loop});
    return status == GY_OK ? gy_trainer_train(m->trainer, 2) : status;
}

static gy_status count_heads(member *m) {
    gy_trace *t;
    gy_tensor heads;
    gy_status status = gy_trace_new(m->context, GY_OPTIONS(gy_trace_options, .eager = true), &t);
    if (status == GY_OK) status = gy_fetch(gy_replica_sum(gy_int(t, 1)), &heads);
    if (status == GY_OK) note_in(m, "%d", (int)*(const int64_t *)heads.data);
    gy_trace_free(t);
    return status;
}

TEST(between_the_steps_of_a_users_loop_all_count_and_all_are_compared) {
    gy_status (*act)(member *);
    FOR_EACH_STEP_MODE(mode) {
        cluster c = four_replicas(2, mode, train_in_own_loop, NULL);
        rows = counting_to(7);
        c.user = &act;
        act = count_heads;
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), "44|44|44|44");
        act = set_other_weights;
        assert_run_ends(&c, GY_INVALID, "replica 3: its variable \"w\" differs");
        cluster_close(&c);
    }
}

/* ---- Hosts */

static void other_seed(int host, gy_replica_config *config, gy_context_options *options) {
    (void)config;
    options->seed = (uint64_t)host;
}

static void other_mode(int host, gy_replica_config *config, gy_context_options *options) {
    (void)options;
    if (host) config->per_host_input_for_training = GY_BROADCAST;
}

static void bad_cores(int host, gy_replica_config *config, gy_context_options *options) {
    (void)options;
    if (host) config->num_cores_per_replica = 3;
}

TEST(hosts_that_disagree_start_no_replica) {
    cluster c = four_replicas(2, STEP_EAGERLY, train, &(gy_fn){plain_step});
    c.vary = other_seed;
    assert_run_ends(&c, GY_INVALID, "hosts 0 and 1 disagree on the seed");
    c.vary = other_mode;
    assert_run_ends(&c, GY_INVALID, "disagree on per_host_input_for_training");
    c.vary = bad_cores;
    assert_run_ends(&c, GY_INVALID, "num_cores_per_replica must be");
    assert_int_equal(c.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_on_one_replica_undoes_the_step_on_all),
        cmocka_unit_test(a_cancel_on_one_replica_stops_all_and_they_can_go_on),
        cmocka_unit_test(a_round_ends_for_all_replicas_or_for_none),
        cmocka_unit_test(a_host_call_that_fails_stops_all_after_its_step),
        cmocka_unit_test(a_replica_that_returns_early_is_not_waited_for),
        cmocka_unit_test(a_link_that_fails_at_any_call_ends_every_host),
        cmocka_unit_test(an_update_under_a_condition_that_may_differ_is_refused_when_compiling),
        cmocka_unit_test(eager_replicas_that_part_ways_find_out_at_once),
        cmocka_unit_test(replicas_that_disagree_are_refused_before_a_step),
        cmocka_unit_test(between_the_steps_of_a_users_loop_all_count_and_all_are_compared),
        cmocka_unit_test(hosts_that_disagree_start_no_replica),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
