/* Replicas compute what a single one would: gradients, metrics, results and whole models. */
#include <math.h>

#include "support/allocator.h"
#include "support/cluster.h"

static const struct {
    int hosts, replicas;
} layouts[] = {{1, 1}, {1, 2}, {1, 4}, {2, 2}, {2, 4}, {4, 4}};

static void assert_all_alike(const cluster *c) {
    for (int i = 1; i < c->count; i++)
        assert_same_variables(c->members[i].context, c->members[0].context, 0);
}

static gy_status tag(member *m) { return train_tagger(m->context, m->cluster->user); }

TEST(any_layout_reaches_the_weights_of_one_context) {
    FOR_EACH_STEP_MODE(mode) {
        tagging job = {mode, 9, .options.iterations_per_loop = {3}};
        gy_context *alone = small_context(NULL);
        assert_done(alone, train_tagger(alone, &job));
        for (int i = 0; i < LENGTH(layouts); i++) {
            cluster c = {.config.num_shards = layouts[i].replicas,
                         .hosts = layouts[i].hosts,
                         .fn = tag,
                         .user = &job};
            assert_runs(&c);
            assert_int_equal(c.count, layouts[i].replicas);
            assert_same_variables(c.members[0].context, alone, 1e-11);
            assert_all_alike(&c);
            cluster_close(&c);
        }
        gy_context_free(alone);
    }
}

/* ---- Gradients */

/* The gradient is the mean of the batch, in which positive infinity counts as 0. */
static gy_value descend(gy_trace *t, gy_value batch, void *user) {
    const member *m = user;
    gy_value x = gy_where(gy_less(batch, gy_scalar(t, INFINITY)), batch, gy_scalar(t, 0));
    gy_value loss = gy_reduce_mean(gy_mul(x, gy_read(t, scalar_weight(t))), NULL);
    minimize_by_sgd(loss, 1, m->cluster->user);
    return gy_reduce_mean(batch, NULL);
}

static gy_tensor rows;
static int64_t batch_size;

static gy_status descend_to_the_end(member *m) {
    gy_status status = member_distribute(m, rows, batch_size, false);
    if (status == GY_OK) status = member_trainer(m, descend, (gy_trainer_options){0});
    if (status == GY_OK) status = gy_trainer_train(m->trainer, 100);
    note_in(m, "%g", gy_trainer_number(m->trainer, "loss"));
    return status;
}

/* The shards are (1, 3, 5), (2, 4) in batches of 2, and then (1, 5), (2), (3), (4) one by one. */
TEST(a_replica_whose_data_has_ended_adds_nothing_until_all_have) {
    FOR_EACH_STEP_MODE(mode)
    for (int replicas = 2; replicas <= 4; replicas += 2) {
        rows = counting_to(5);
        batch_size = 4;
        cluster c = {
            .config = {.num_shards = replicas, .per_host_input_for_training = GY_PER_SHARD_V1},
            .hosts = 2,
            .mode = mode,
            .fn = descend_to_the_end};
        assert_run_ends(&c, GY_END_OF_DATA, "ended after step 2");
        assert_close(value_of(c.members[0].context, "w"), -(2.5 + 5), 1e-15);
        assert_string_equal(cluster_notes(&c), replicas == 2 ? "5|5" : "5|5|5|5");
        assert_all_alike(&c);
        cluster_close(&c);
    }
}

TEST(gradients_and_results_are_weighted_by_rows) {
    rows = REALS(1, 2, 9); /* cut into (1, 2) and (9); the mean of their means is 5.25 */
    batch_size = 4;
    cluster c = {.config.num_shards = 2, .fn = descend_to_the_end};
    assert_run_ends(&c, GY_END_OF_DATA, "ended after step 1");
    assert_close(value_of(c.members[1].context, "w"), -4, 1e-15);
    assert_string_equal(cluster_notes(&c), "4|4");
    cluster_close(&c);
}

TEST(an_infinite_result_stays_infinite_whichever_replica_has_it) {
    batch_size = 2;
    for (int i = 0; i < 2; i++) {
        rows = i ? REALS(1, INFINITY) : REALS(INFINITY, 1);
        cluster c = {.config.num_shards = 2, .fn = descend_to_the_end};
        assert_run_ends(&c, GY_END_OF_DATA, "ended");
        assert_string_equal(cluster_notes(&c), "inf|inf");
        cluster_close(&c);
    }
}

TEST(one_replicas_infinite_gradient_fails_the_step_on_all) {
    batch_size = 2;
    rows = REALS(1, 3, 5, -INFINITY);
    cluster c = {.config.num_shards = 2, .fn = descend_to_the_end};
    assert_run_ends(&c, GY_CHECK_FAILED, "the gradient of \"w\"");
    for (int i = 0; i < 2; i++) assert_close(value_of(c.members[i].context, "w"), -2, 1e-15);
    cluster_close(&c);
}

static gy_value add_masked_mean(gy_trace *t, gy_value total, void *batch) {
    gy_value x = *(gy_value *)batch;
    const gy_loss_options *large =
        GY_OPTIONS(gy_loss_options, .mask = gy_greater(x, gy_scalar(t, 1)));
    return gy_add(total, gy_reduce_loss(gy_mul(x, gy_read(t, scalar_weight(t))), large));
}

static gy_value always(gy_trace *t, gy_value state, void *user) {
    (void)state, (void)user;
    return gy_bool(t, true);
}

static gy_value descend_by_sums(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_value losses = gy_mul(batch, gy_read(t, scalar_weight(t)));
    gy_value sum = gy_reduce_loss(losses, GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_SUM));
    gy_value means = gy_while(t, always, add_masked_mean, gy_scalar(t, 0), &batch,
                              GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 2)));
    minimize_by_sgd(gy_add(gy_add(sum, gy_reduce_sum(losses, NULL)), means), 1, NULL);
    return GY_NONE;
}

static gy_status run_step_once(member *m) {
    gy_status status = member_distribute(m, rows, batch_size, false);
    if (status == GY_OK)
        status = member_trainer(m, *(gy_fn *)m->cluster->user, (gy_trainer_options){0});
    return status == GY_OK ? gy_trainer_train(m->trainer, 1) : status;
}

/* Each sum gives 1 + 2 + 9, and each trip the mean of 2 and 9. */
TEST(summed_losses_and_masked_ones_in_loops_are_those_of_the_whole_batch) {
    rows = REALS(1, 2, 9);
    batch_size = 4;
    FOR_EACH_STEP_MODE(mode)
    for (int i = 0; i < LENGTH(layouts); i++) {
        cluster c = {.config.num_shards = layouts[i].replicas,
                     .hosts = layouts[i].hosts,
                     .mode = mode,
                     .fn = run_step_once,
                     .user = &(gy_fn){descend_by_sums}};
        assert_runs(&c);
        assert_close(value_of(c.members[0].context, "w"), -(12 + 12 + 2 * 5.5), 1e-14);
        cluster_close(&c);
    }
}

TEST(clipping_follows_the_reduction) {
    rows = REALS(10, -9); /* clipped first, they would cancel */
    batch_size = 2;
    cluster c = {.config.num_shards = 2,
                 .fn = descend_to_the_end,
                 .user = GY_OPTIONS(gy_optimizer_options, .clip_norm = 1)};
    assert_run_ends(&c, GY_END_OF_DATA, "ended");
    assert_close(value_of(c.members[0].context, "w"), -0.5, 1e-15);
    cluster_close(&c);
}

/* Only (((1e17 + 1) - 1e17) + 1) / 4 gives a quarter; pairs on two hosts give 0. */
TEST(sums_go_in_order_of_replica_and_then_of_host) {
    rows = REALS(1e17, 1, -1e17, 1);
    batch_size = 4;
    for (int hosts = 1; hosts <= 4; hosts *= 2) {
        cluster c = {.config = {.num_shards = 4, .per_host_input_for_training = GY_PER_SHARD_V1},
                     .hosts = hosts,
                     .fn = descend_to_the_end};
        assert_run_ends(&c, GY_END_OF_DATA, "ended");
        assert_true(value_of(c.members[3].context, "w") == (hosts == 2 ? 0 : -0.25));
        cluster_close(&c);
    }
}

enum { TABLE_ROWS = 20000 };

static gy_value look_up(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_value table = gy_read(t, gy_parameter(t, "table", GY_F32, GY_SHAPE(TABLE_ROWS), NULL));
    minimize_by_sgd(gy_reduce_mean(gy_gather(table, 0, batch), NULL), 1, NULL);
    return GY_NONE;
}

static gy_status look_up_once(member *m) {
    gy_status status = member_distribute(m, rows, 4, false);
    if (status == GY_OK) status = member_trainer(m, look_up, (gy_trainer_options){0});
    return status == GY_OK ? gy_trainer_train(m->trainer, 1) : status;
}

TEST(sparse_gradients_travel_sparse) {
    rows = INDICES(7, 19999, 7, 7);
    cluster c = {.hosts = 2, .mode = STEP_IN_COMPILED_LOOP, .fn = look_up_once};
    assert_runs(&c);
    const float *table = gy_var_get(gy_var_find(c.members[1].context, "table")).data;
    assert_true(table[7] == -0.75f && table[19999] == -0.25f && table[8] == 0);
    assert_true(c.bytes_sent < TABLE_ROWS * (int64_t)sizeof(float) / 4);
    assert_all_alike(&c);
    cluster_close(&c);
}

/* ---- Evaluation */

static gy_value measure(gy_trace *t, gy_value losses, void *user) {
    (void)user;
    gy_check(gy_greater(losses, gy_scalar(t, 0)), "a batch was made up");
    gy_metric_mean("mean", losses, NULL);
    return GY_DICT(t, {"count", gy_replica_sum(gy_dim_value(t, gy_dim(losses, 0)))},
                   {"all", losses});
}

static gy_value tally(gy_trace *t, gy_value state_and_result, void *user) {
    (void)user;
    gy_value state = gy_at(state_and_result, 0), result = gy_at(state_and_result, 1);
    gy_value sum = gy_reduce_sum(gy_get(result, "all"), NULL), count = gy_get(result, "count");
    if (gy_kind_of(state) == GY_KIND_NONE) return GY_DICT(t, {"count", count}, {"sum", sum});
    return GY_DICT(t, {"count", gy_add(gy_get(state, "count"), count)},
                   {"sum", gy_add(gy_get(state, "sum"), sum)});
}

static gy_status evaluate_twice(member *m) {
    gy_status status = member_distribute(m, rows, gy_context_replica(m->context)->count, true);
    if (status == GY_OK)
        status = member_evaluator(m, measure, (gy_evaluator_options){.reduce = tally});
    for (int i = 0; i < 2 && status == GY_OK; i++) status = gy_evaluator_evaluate(m->evaluator, -1);
    note_in(m, "%g %g %g", gy_evaluator_number(m->evaluator, "count"),
            gy_evaluator_number(m->evaluator, "sum"), gy_evaluator_number(m->evaluator, "mean"));
    return status;
}

TEST(sharded_evaluation_counts_each_record_once) {
    rows = REALS(10, 1, 2, 3, 9);
    const gy_replica_config configs[] = {{.per_host_input_for_training = GY_PER_HOST_V1},
                                         {.per_host_input_for_training = GY_PER_HOST_V2},
                                         {.eval_training_input_configuration = GY_SLICED}};
    FOR_EACH_STEP_MODE(mode)
    for (int workers = 1; workers <= 8; workers *= 2)
        for (int i = 0; i < 2 * LENGTH(configs); i++) {
            cluster c = {.config = configs[i / 2],
                         .hosts = i % 2 ? workers : 1,
                         .mode = mode,
                         .fn = evaluate_twice};
            c.config.num_shards = workers;
            assert_runs(&c);
            for (int k = 0; k < workers; k++)
                assert_string_equal(c.members[k].diary.message, "5 25 5");
            cluster_close(&c);
        }
}

/* ---- Sums, means and draws in a step */

static gy_value combine(gy_trace *t, gy_value batch, void *user) {
    gy_value sum = gy_reduce_sum(batch, NULL);
    gy_value sums =
        gy_replica_sum(GY_TUPLE(t, gy_cast(sum, GY_I32), GY_NONE, gy_cast(sum, GY_F32), sum));
    gy_value own_most = gy_cast(gy_reduce_max(gy_cast(batch, GY_I64), NULL), GY_F64);
    gy_host_call(t, note_fields, GY_TUPLE(t, sums, gy_replica_mean(own_most)), user, NULL);
    return GY_NONE;
}

TEST(sums_and_means_leave_out_a_replica_without_rows) {
    rows = REALS(1, 2, 3, 7, 2); /* (1, 2), (3, 7), (2) and none, whose host call is dropped */
    batch_size = 8;
    FOR_EACH_STEP_MODE(mode) {
        cluster c = {
            .config.num_shards = 4, .mode = mode, .fn = run_step_once, .user = &(gy_fn){combine}};
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), "15 15 15 4|15 15 15 4|15 15 15 4|");
        cluster_close(&c);
    }
}

/* A little more than one bucket, and no multiple of the hosts. */
static gy_value sum_much(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_value x = gy_cast(gy_mod(gy_range(t, GY_I32, 0, (1 << 23) + 5), gy_int(t, 1009)), GY_F32);
    gy_value sums = gy_replica_sum(gy_mul(x, gy_cast(batch, GY_F32)));
    gy_check(gy_equal(sums, gy_mul(x, gy_scalar(t, 1 + 2 + 3))), "a sum is wrong");
    return GY_NONE;
}

TEST(a_sum_may_span_buckets) {
    rows = counting_to(3);
    batch_size = 3;
    cluster c = {
        .hosts = 3, .mode = STEP_IN_HOST_LOOP, .fn = run_step_once, .user = &(gy_fn){sum_much}};
    assert_runs(&c);
    cluster_close(&c);
}

static gy_value average_integers(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    return gy_replica_mean(gy_cast(batch, GY_I32));
}

static gy_value sum_batches(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    return gy_replica_sum(batch);
}

TEST(sums_and_means_check_their_operands) {
    rows = REALS(1, 2, 3);
    batch_size = 4;
    cluster c = {.config.num_shards = 2, .fn = run_step_once, .user = &(gy_fn){average_integers}};
    assert_run_ends(&c, GY_INVALID, "replica_mean", "floats");
    c.user = &(gy_fn){sum_batches};
    assert_run_ends(&c, GY_INVALID, "replicas 0 and 1 disagree on the shapes");
    cluster_close(&c);
}

static gy_value draw(gy_trace *t, gy_value batch, void *user) {
    (void)batch;
    gy_var *initial = gy_parameter(t, "initial", GY_F64, GY_SCALAR,
                                   GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL));
    gy_host_call(t, note_fields, gy_random_uniform(t, GY_F64, GY_SHAPE(2)), user, NULL);
    return gy_read(t, initial);
}

TEST(each_replica_has_its_own_draws_but_the_same_initial_weights) {
    rows = counting_to(4);
    batch_size = 4;
    cluster c = {.config.num_shards = 1, .fn = run_step_once, .user = &(gy_fn){draw}};
    assert_runs(&c);
    const char *alone = cluster_notes(&c);
    c.config.num_shards = 4;
    assert_runs(&c);
    const char *threads = cluster_notes(&c);
    assert_memory_equal(threads, alone, strlen(alone));
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < i; k++)
            assert_string_not_equal(c.members[i].diary.message, c.members[k].diary.message);
    assert_all_alike(&c);
    c.hosts = 2;
    c.mode = STEP_IN_COMPILED_LOOP;
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), threads);
    cluster_close(&c);
}

static gy_value normalise(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    return gy_batch_norm(gy_expand_dims(batch, 1), "norm",
                         GY_OPTIONS(gy_batch_norm_options, .update_rate = 1));
}

TEST(batch_norm_takes_the_statistics_of_the_whole_batch) {
    rows = REALS(1, 3, 10, 14);
    batch_size = 4;
    cluster c = {.config.num_shards = 2, .fn = run_step_once, .user = &(gy_fn){normalise}};
    assert_runs(&c);
    assert_close(value_of(c.members[0].context, "norm/mean"), 7, 1e-15);
    assert_close(value_of(c.members[0].context, "norm/variance"), (36 + 16 + 9 + 49) / 4.0, 1e-15);
    assert_all_alike(&c);
    cluster_close(&c);
}

/* ---- Models */

static gy_value forward(gy_trace *t, gy_value x, void *user) {
    (void)t, (void)user;
    return gy_dense(gy_tanh(gy_dense(x, "hidden", 4, NULL)), "out", 1, NULL);
}

typedef struct fitting {
    gy_data data;
    gy_model *models[MOST_MEMBERS];
} fitting;

static const gy_data_options batching = {sizeof batching, .batch_size = 8, .epochs = 3,
                                         .shuffle = true};

static gy_status fit_and_use(gy_context *context, const gy_data *data, diary *notes,
                             gy_model **model) {
    gy_optimizer *adam = NULL;
    gy_controller_options control = {sizeof control, .best_metric = "loss",
                                     .lower_is_better = true};
    gy_status status = gy_model_new(context, forward, NULL, NULL, model);
    if (status == GY_OK) status = gy_model_add_loss(*model, "", gy_squared_error, 1);
    if (status == GY_OK) status = gy_optimizer_new(context, "adam", GY_ADAM, 0.05, NULL, &adam);
    for (int call = 0; call < 3 && status == GY_OK; call++) {
        status = call == 0   ? gy_model_fit(*model, adam, data, &batching,
                                            GY_OPTIONS(gy_fit_options, .validation = data,
                                                       .controller = &control))
                 : call == 1 ? gy_model_evaluate(*model, data, &batching)
                             : gy_model_predict(*model, data, &batching);
        int64_t count;
        const gy_field *output = gy_model_outputs(*model, &count);
        note_fields(notes, output, count);
    }
    gy_optimizer_free(adam);
    return status;
}

static gy_status fit_member(member *m) {
    fitting *f = m->cluster->user;
    return fit_and_use(m->context, &f->data, &m->diary, &f->models[m->index]);
}

TEST(fit_evaluate_and_predict_give_every_replica_the_output_of_one) {
    gy_field x = {"", random_tensor(GY_F64, GY_SHAPE(21, 3), 1)};
    gy_field y = {"", random_tensor(GY_F64, GY_SHAPE(21, 1), 2)};
    fitting f = {{sizeof f.data, &x, 1, &y, 1}};
    gy_context *alone = small_context(NULL);
    gy_model *model;
    diary expected = {0};
    assert_done(alone, fit_and_use(alone, &f.data, &expected, &model));
    int64_t count;
    gy_tensor predictions = gy_model_outputs(model, &count)->tensor;

    const gy_replica_config configs[] = {
        {.num_shards = 4},
        {.num_shards = 2, .per_host_input_for_training = GY_BROADCAST},
        {.num_shards = 4,
         .per_host_input_for_training = GY_BROADCAST,
         .eval_training_input_configuration = GY_SLICED}};
    for (int i = 0; i < LENGTH(configs); i++) {
        cluster c = {.config = configs[i], .hosts = 2, .fn = fit_member, .user = &f};
        assert_runs(&c);
        assert_all_alike(&c);
        for (int k = 0; k < c.count; k++) {
            assert_string_equal(c.members[k].diary.message, expected.message);
            /* Afterwards, a model stands alone. */
            assert_done(c.members[k].context, gy_model_predict(f.models[k], &f.data, &batching));
            assert_tensor(gy_model_outputs(f.models[k], &count)->tensor, predictions, 1e-10);
            gy_model_free(f.models[k]);
        }
        cluster_close(&c);
    }
    gy_model_free(model);
    gy_context_free(alone);
}

/* ---- Memory */

static gy_status count_requests(member *m) {
    const counting_allocator *counter = m->cluster->options.allocator->user;
    gy_status status = member_distribute(m, rows, 4, false);
    if (status == GY_OK) status = member_trainer(m, descend, (gy_trainer_options){0});
    int64_t requests[3] = {0};
    for (int i = 0; i < 3 && status == GY_OK; i++) {
        status = gy_trainer_train(m->trainer, i < 2 ? 4 : 40);
        requests[i] = counter->requests;
    }
    note_in(m, "%d", (int)(requests[2] - requests[1]));
    return status;
}

TEST(warm_steps_allocate_nothing) {
    rows = counting_to(200);
    counting_allocator counter;
    counting_allocator_init(&counter);
    cluster c = {.config.num_shards = 4,
                 .hosts = 2,
                 .mode = STEP_IN_COMPILED_LOOP,
                 .options.allocator = &counter.allocator,
                 .fn = count_requests};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "0|0|0|0");
    cluster_close(&c);
    assert_int_equal(counter.live_blocks, 0);
}

static gy_status descend_with(const gy_allocator *allocator, void *user) {
    (void)user;
    cluster c = {.config.num_shards = 2,
                 .mode = STEP_IN_COMPILED_LOOP,
                 .options.allocator = allocator,
                 .fn = descend_to_the_end};
    cluster_run(&c);
    gy_status status = c.outcomes->status;
    cluster_close(&c);
    return status == GY_END_OF_DATA ? GY_OK : status;
}

TEST(running_out_of_memory_anywhere_ends_all_replicas) {
    rows = counting_to(3);
    batch_size = 2;
    refuse_each_allocation(descend_with, NULL);
}

static const gy_allocator *second_hosts;

static void starve_second(int host, gy_replica_config *config, gy_context_options *options) {
    (void)config;
    if (host == 1) options->allocator = second_hosts;
}

/* A host without a context never calls `gy_replicate`, so that much is tried beforehand. */
static gy_status descend_on_two_hosts(const gy_allocator *allocator, void *user) {
    (void)user;
    gy_context *context;
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    gy_context_free(context);
    if (status != GY_OK) return status;
    ((counting_allocator *)allocator->user)->requests = 0;

    second_hosts = allocator;
    cluster c = {
        .hosts = 2, .mode = STEP_IN_COMPILED_LOOP, .vary = starve_second, .fn = descend_to_the_end};
    cluster_run(&c);
    status = c.outcomes[0].status;
    assert_int_equal(c.outcomes[1].status, status);
    cluster_close(&c);
    return status == GY_END_OF_DATA ? GY_OK : status;
}

TEST(running_out_of_memory_on_one_host_ends_all) {
    rows = counting_to(3);
    batch_size = 2;
    refuse_each_allocation(descend_on_two_hosts, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_layout_reaches_the_weights_of_one_context),
        cmocka_unit_test(a_replica_whose_data_has_ended_adds_nothing_until_all_have),
        cmocka_unit_test(gradients_and_results_are_weighted_by_rows),
        cmocka_unit_test(an_infinite_result_stays_infinite_whichever_replica_has_it),
        cmocka_unit_test(one_replicas_infinite_gradient_fails_the_step_on_all),
        cmocka_unit_test(summed_losses_and_masked_ones_in_loops_are_those_of_the_whole_batch),
        cmocka_unit_test(clipping_follows_the_reduction),
        cmocka_unit_test(sums_go_in_order_of_replica_and_then_of_host),
        cmocka_unit_test(sparse_gradients_travel_sparse),
        cmocka_unit_test(sharded_evaluation_counts_each_record_once),
        cmocka_unit_test(sums_and_means_leave_out_a_replica_without_rows),
        cmocka_unit_test(a_sum_may_span_buckets),
        cmocka_unit_test(sums_and_means_check_their_operands),
        cmocka_unit_test(each_replica_has_its_own_draws_but_the_same_initial_weights),
        cmocka_unit_test(batch_norm_takes_the_statistics_of_the_whole_batch),
        cmocka_unit_test(fit_evaluate_and_predict_give_every_replica_the_output_of_one),
        cmocka_unit_test(warm_steps_allocate_nothing),
        cmocka_unit_test(running_out_of_memory_anywhere_ends_all_replicas),
        cmocka_unit_test(running_out_of_memory_on_one_host_ends_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
