/* How batches reach the replicas, and how host calls gather what comes back. */
#include <pthread.h>

#include "base/clock.h"
#include "support/cluster.h"

static gy_tensor rows;

/* ---- The input modes */

typedef struct reading {
    int64_t batch_size;
    bool evaluates;
} reading;

static gy_status note_set_up(gy_context *context, const gy_input_context *input, void *user,
                             gy_dataset **out) {
    note_in(user, "(h%d r%d b%d %d/%d) ", (int)input->host, (int)input->replica,
            (int)input->batch_size, (int)input->shard, (int)input->shards);
    gy_status status = gy_dataset_from_arrays(context, &(gy_field){"", rows}, 1, NULL, NULL, out);
    if (status != GY_OK) return status;
    gy_dataset_shard(*out, input->shards, input->shard);
    return gy_dataset_batch(*out, input->batch_size, NULL);
}

static gy_value note_batch(gy_trace *t, gy_value batch, void *user) {
    gy_host_call(t, note_fields, batch, user, NULL);
    return GY_NONE;
}

static gy_status read_all(member *m) {
    const reading *r = m->cluster->user;
    gy_status status = gy_iterator_distribute(
        m->context, r->batch_size, note_set_up, m,
        GY_OPTIONS(gy_distribute_options, .evaluates = r->evaluates), &m->iterator);
    if (status == GY_OK) status = member_evaluator(m, note_batch, (gy_evaluator_options){0});
    return status == GY_OK ? gy_evaluator_evaluate(m->evaluator, -1) : status;
}

TEST(each_mode_sets_up_and_deals_as_its_row_says) {
    const char *per_host = "(h0 r0 b4 0/2) 1,3 9|5,7 11|(h1 r2 b4 1/2) 2,4 10|6,8";
    const char *in_turn = "(h0 r0 b2 0/2) 1,3 9,11|5,7|(h1 r2 b2 1/2) 2,4 10|6,8";
    const char *sliced = "(h0 r0 b8 0/1) 1,2 9|3,4 10|5,6 11|7,8";
    const char *whole = "(h0 r0 b8 0/1) 1,2,3,4,5,6,7,8 9,10,11|1,2,3,4,5,6,7,8 9,10,11|"
                        "1,2,3,4,5,6,7,8 9,10,11|1,2,3,4,5,6,7,8 9,10,11";
    const struct {
        gy_input_mode training, evaluation;
        bool evaluates, parallel;
        int hosts;
        const char *notes;
    } cases[] = {
        {GY_PER_SHARD_V1, 0, false, false, 2,
         "(h0 r0 b2 0/4) 1,5 9|(h0 r1 b2 1/4) 2,6 10|(h1 r2 b2 2/4) 3,7 11|(h1 r3 b2 3/4) 4,8"},
        {GY_PER_SHARD_V1, 0, true, false, 2, per_host},
        {0, 0, false, false, 2, per_host},
        {GY_PER_HOST_V1, 0, false, false, 1, sliced},
        {GY_PER_HOST_V2, 0, false, false, 2, in_turn},
        {GY_PER_HOST_V2, GY_PER_HOST_V1, true, false, 2, in_turn},
        {GY_PER_HOST_V2, 0, false, true, 2, in_turn},
        {GY_BROADCAST, 0, false, false, 1, whole},
        {GY_BROADCAST, 0, true, false, 2, whole},
        {GY_BROADCAST, GY_SLICED, false, false, 2, whole}, /* training is never sliced */
        {GY_BROADCAST, GY_SLICED, true, false, 2, sliced},
        {GY_PER_HOST_V2, GY_SLICED, true, false, 4, sliced},
        {GY_PER_HOST_V2, GY_SLICED, true, false, 1, sliced},
    };
    rows = counting_to(11);
    FOR_EACH_STEP_MODE(mode)
    for (int i = 0; i < LENGTH(cases); i++) {
        cluster c = {.config = {.num_shards = 4,
                                .per_host_input_for_training = cases[i].training,
                                .eval_training_input_configuration = cases[i].evaluation,
                                .allow_per_host_v2_parallel_get_next = cases[i].parallel},
                     .hosts = cases[i].hosts,
                     .mode = mode,
                     .fn = read_all,
                     .user = &(reading){8, cases[i].evaluates}};
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), cases[i].notes);
        cluster_close(&c);
    }
}

TEST(the_batch_must_divide_except_in_a_broadcast) {
    rows = counting_to(3);
    reading r = {3};
    cluster c = {.config.num_shards = 2, .fn = read_all, .user = &r};
    assert_run_ends(&c, GY_INVALID, "batch_size, 3, is no multiple of the 2 replicas");
    c.config.per_host_input_for_training = GY_BROADCAST;
    assert_runs(&c);
    c.config.eval_training_input_configuration = GY_SLICED;
    r.evaluates = true;
    assert_run_ends(&c, GY_INVALID, "no multiple");
    assert_string_equal(cluster_notes(&c), "|"); /* before anything is set up */
    r.batch_size = 0;
    assert_run_ends(&c, GY_INVALID, "batch_size is 0");
    cluster_close(&c);
}

TEST(a_plain_context_is_the_only_replica) {
    rows = counting_to(3);
    gy_context *context = small_context(NULL);
    assert_null(gy_context_replica(context));
    member m = {.cluster = &(cluster){.user = &(reading){2}}, .context = context};
    assert_done(context, read_all(&m));
    assert_string_equal(m.diary.message, "(h0 r0 b2 0/1) 1,2 3 ");
    gy_evaluator_free(m.evaluator);
    gy_iterator_free(m.iterator);
    gy_context_free(context);
}

static gy_status leave_unbatched(gy_context *context, const gy_input_context *input, void *user,
                                 gy_dataset **out) {
    (void)user;
    if (input->host == 1) return GY_IO_ERROR;
    return gy_dataset_from_arrays(context, &(gy_field){"x", rows}, 1, NULL, NULL, out);
}

static gy_status distribute_badly(member *m) {
    return gy_iterator_distribute(m->context, 4, leave_unbatched, NULL, NULL, &m->iterator);
}

TEST(a_bad_input_function_fails_all_replicas) {
    rows = counting_to(3);
    cluster c = {.config.num_shards = 4, .fn = distribute_badly};
    assert_run_ends(&c, GY_INVALID, "\"x\" has no rows to cut");
    c.hosts = 2;
    assert_run_ends(&c, GY_IO_ERROR, "replica 2: the input function");
    cluster_close(&c);
}

/* ---- Reading in parallel, and waiting to read */

typedef struct stream {
    pthread_barrier_t *meeting; /* if set, elements 0 and 1 wait for each other */
    diary order;
    atomic_int reads;
} stream;

static gy_status give_index(void *user, void **state, int64_t pass, int64_t index, gy_tensor *out) {
    (void)state, (void)pass;
    stream *s = user;
    s->reads++;
    if (!s->meeting) note_in(&s->order, "%d ", (int)index);
    if (s->meeting && index < 2) pthread_barrier_wait(s->meeting);
    out->data = (double *)rows.data + index;
    return GY_OK;
}

static gy_status open_stream(gy_context *context, const gy_input_context *input, void *user,
                             gy_dataset **out) {
    (void)input;
    return gy_dataset_from_callback(context, &(gy_spec){"", GY_F64, GY_SHAPE(1)}, 1, give_index,
                                    user, NULL, GY_OPTIONS(gy_callback_options, .length = 4), out);
}

static gy_status read_stream(member *m) {
    gy_status status =
        gy_iterator_distribute(m->context, 2, open_stream, m->cluster->user, NULL, &m->iterator);
    if (status == GY_OK) status = member_evaluator(m, note_batch, (gy_evaluator_options){0});
    return status == GY_OK ? gy_evaluator_evaluate(m->evaluator, -1) : status;
}

TEST(a_host_reads_once_and_in_order_unless_it_may_read_in_parallel) {
    rows = counting_to(4);
    stream s = {0};
    cluster c = {.config = {.num_shards = 2, .per_host_input_for_training = GY_PER_HOST_V2},
                 .fn = read_stream,
                 .user = &s};
    assert_runs(&c);
    assert_string_equal(s.order.message, "0 1 2 3 ");

    pthread_barrier_t meeting;
    pthread_barrier_init(s.meeting = &meeting, NULL, 2);
    c.config.allow_per_host_v2_parallel_get_next = true;
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "1 3|2 4");
    assert_int_equal(s.reads, 8);
    pthread_barrier_destroy(&meeting);
    cluster_close(&c);
}

static gy_value cancel_on_1(gy_trace *t, gy_value none, void *user) {
    (void)t;
    const member *m = user;
    if (m->index == 1) gy_evaluator_cancel(m->evaluator);
    return none;
}

static gy_status read_stream_cancelled(member *m) {
    gy_status status =
        gy_iterator_distribute(m->context, 2, open_stream, m->cluster->user, NULL, &m->iterator);
    if (status == GY_OK)
        status = member_evaluator(m, note_batch, (gy_evaluator_options){.begin = cancel_on_1});
    return status == GY_OK ? gy_evaluator_evaluate(m->evaluator, -1) : status;
}

TEST(the_first_batch_waits_for_the_infeed_sleep) {
    rows = counting_to(4);
    stream s = {0};
    cluster c = {.config = {.num_shards = 2,
                            .per_host_input_for_training = GY_PER_HOST_V2,
                            .initial_infeed_sleep_secs = 1},
                 .fn = read_stream,
                 .user = &s};
    int64_t start = clock_nanoseconds();
    assert_runs(&c);
    assert_true(clock_nanoseconds() - start >= 1000000000);
    assert_string_equal(cluster_notes(&c), "1 3|2 4");

    s.reads = 0;
    c.config.initial_infeed_sleep_secs = INT64_MAX;
    c.fn = read_stream_cancelled;
    assert_run_ends(&c, GY_CANCELLED, "replica 1: cancelled");
    assert_int_equal(s.reads, 0);
    cluster_close(&c);
}

/* ---- The feed hook */

static gy_value add_up(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_metric_mean("mean", batch, NULL);
    return GY_TUPLE(t, batch, gy_expand_dims(gy_read(t, gy_global_step(gy_trace_context(t))), 0));
}

static gy_status note_mean(member *m) {
    gy_status status = member_distribute(m, rows, 4, true);
    if (status == GY_OK) status = member_evaluator(m, add_up, (gy_evaluator_options){0});
    if (status == GY_OK) status = gy_evaluator_evaluate(m->evaluator, -1);
    note_in(m, "%g", gy_evaluator_number(m->evaluator, "mean"));
    return status;
}

/* Replica 1 keeps only the last row of each batch. */
static gy_status trim(gy_context *replica, gy_field *batch, int64_t count, void *user) {
    (void)user;
    gy_tensor *x = &batch->tensor;
    if (count != 1 || gy_context_replica(replica)->index != 1) return GY_OK;
    *x = (gy_tensor){x->dtype, GY_SHAPE(1), (double *)x->data + x->shape.dims[0] - 1};
    return GY_OK;
}

static gy_status retype(gy_context *replica, gy_field *batch, int64_t count, void *user) {
    (void)replica, (void)count, (void)user;
    batch->tensor.dtype = GY_I64;
    return GY_OK;
}

TEST(the_feed_hook_replaces_a_batch) {
    rows = REALS(1, 2, 100, 3, 4);
    cluster c = {.config = {.num_shards = 2, .feed_hook = trim},
                 .mode = STEP_IN_COMPILED_LOOP,
                 .fn = note_mean};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "2.5|2.5");
    c.config.feed_hook = retype;
    assert_run_ends(&c, GY_INVALID, "feed_hook", "no longer fits");
    cluster_close(&c);
}

/* ---- Host calls */

static gy_status train_in_two_loops(member *m) {
    gy_status status = member_distribute(m, rows, 2, false);
    if (status == GY_OK)
        status = member_trainer(m, *(gy_fn *)m->cluster->user,
                                (gy_trainer_options){.host_call = note_fields});
    for (int i = 0; i < 2 && status == GY_OK; i++) status = gy_trainer_train(m->trainer, 3);
    return status;
}

TEST(host_calls_join_the_replicas_tensors_on_steps_counted_within_each_loop) {
    rows = counting_to(11);
    FOR_EACH_STEP_MODE(mode) {
        cluster c = {.config.host_call_every_n_steps = 2,
                     .hosts = 2,
                     .mode = mode,
                     .fn = train_in_two_loops,
                     .user = &(gy_fn){add_up}};
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), "1,2 0,0 5,6 2,2 7,8 3,3 11 5|");
        c.config.per_host_input_for_training = GY_BROADCAST;
        assert_runs(&c);
        assert_string_equal(cluster_notes(&c), "1,2 0 5,6 2 7,8 3 11 5|");
        c.user = &(gy_fn){halve_and_add};
        assert_run_ends(&c, GY_INVALID, "host_call", "scalar");
        cluster_close(&c);
    }
}

/* One row, of as many ones as the batch says. */
static gy_value give_ones(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    int64_t width = gy_dim_from(gy_reduce_max(gy_cast(batch, GY_I64), NULL), GY_ANY);
    return gy_broadcast(gy_scalar(t, 1), GY_SHAPE(1, width));
}

TEST(joined_tensors_are_padded_with_zeros) {
    rows = REALS(1, 3, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1);
    cluster c = {.config = {.num_shards = 2, .host_call_every_n_steps = 3},
                 .mode = STEP_IN_HOST_LOOP,
                 .fn = train_in_two_loops,
                 .user = &(gy_fn){give_ones}};
    assert_runs(&c);
    assert_string_equal(cluster_notes(&c), "1,0,0,1,1,1 1,1|");
    cluster_close(&c);
}

/* ---- Tiles */

static gy_value project(gy_trace *t, gy_value batch, void *user) {
    (void)t, (void)user;
    gy_value y = gy_dense(gy_tanh(gy_dense(gy_sin(batch), "hidden", 3, NULL)), "out", 1, NULL);
    y = gy_add(gy_add(y, gy_dense(batch, "direct", 1, NULL)),
               gy_reduce_max(batch, GY_KEEP_AXES(1)));
    y = gy_add(y, gy_reduce_mean(batch, GY_AXES(0)));
    minimize_by_sgd(gy_reduce_mean(gy_square(y), NULL), 0.1, NULL);
    return GY_NONE;
}

static gy_status train_on_tiles(member *m) {
    gy_status status = member_distribute(m, rows, 28, false);
    if (status == GY_OK) status = member_trainer(m, project, (gy_trainer_options){0});
    return status == GY_OK ? gy_trainer_train(m->trainer, 3) : status;
}

static const char *profile_of(const cluster *c) {
    int64_t size = gy_context_print_profile(c->members[0].context, NULL, 0) + 1;
    char *text = lasting_memory((size_t)size);
    gy_context_print_profile(c->members[0].context, text, size);
    return text;
}

TEST(tiles_decide_who_loads_what_and_change_no_result) {
    const struct {
        gy_shape dims;
        const char *lines[7];
    } cases[] = {
        {GY_SHAPE(4, 1),
         {"0 loads \"\"[0:4,0:5]", "1 loads \"\"[4:8,", "2 loads \"\"[8:12,", "3 loads \"\"[12:14,",
          "[in parts]"}},
        {GY_SHAPE(1, 4),
         {"0 loads \"\"[0:14,0:2]", "1 loads \"\"[0:14,2:4]", "2 loads \"\"[0:14,4:5]",
          "3 loads \"\"[0:14,5:5]", "[in parts]"}},
        {GY_SHAPE(2, 2),
         {"0 loads \"\"[0:7,0:3]", "1 loads \"\"[0:7,3:5]", "2 loads \"\"[7:14,0:3]",
          "3 loads \"\"[7:14,3:5]", "[in parts]"}},
        {GY_SHAPE(1), {"core 0 loads \"\"[0:14,0:5]"}},
    };
    rows = random_tensor(GY_F64, GY_SHAPE(59, 5), 1);
    cluster plain = {.config = {.num_shards = 2,
                                .num_cores_per_replica = 4,
                                .per_host_input_for_training = GY_PER_HOST_V2},
                     .mode = STEP_IN_COMPILED_LOOP,
                     .options.profile = true,
                     .fn = train_on_tiles};
    assert_runs(&plain);
    assert_null(strstr(profile_of(&plain), "loads"));
    for (int i = 0; i < LENGTH(cases); i++) {
        cluster c = {
            .config = plain.config, .mode = plain.mode, .options = plain.options, .fn = plain.fn};
        c.config.input_partition_dims = &(gy_partition){"", cases[i].dims};
        c.config.input_partition_count = 1;
        assert_runs(&c);
        assert_mentions_at(__FILE__, __LINE__, profile_of(&c), cases[i].lines);
        assert_same_variables(c.members[0].context, plain.members[0].context, 1e-13);
        assert_same_variables(c.members[0].context, c.members[1].context, 0);
        cluster_close(&c);
    }
    plain.config.input_partition_count = 1;
    plain.config.input_partition_dims = &(gy_partition){"", GY_SHAPE(4)};
    assert_run_ends(&plain, GY_INVALID, "input_partition_dims", "has 2 axes, but parts for 1");
    plain.config.input_partition_dims = &(gy_partition){"labels", GY_SHAPE(4, 1)};
    assert_run_ends(&plain, GY_INVALID, "input_partition_dims", "labels");
    cluster_close(&plain);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mode_sets_up_and_deals_as_its_row_says),
        cmocka_unit_test(the_batch_must_divide_except_in_a_broadcast),
        cmocka_unit_test(a_plain_context_is_the_only_replica),
        cmocka_unit_test(a_bad_input_function_fails_all_replicas),
        cmocka_unit_test(a_host_reads_once_and_in_order_unless_it_may_read_in_parallel),
        cmocka_unit_test(the_first_batch_waits_for_the_infeed_sleep),
        cmocka_unit_test(the_feed_hook_replaces_a_batch),
        cmocka_unit_test(host_calls_join_the_replicas_tensors_on_steps_counted_within_each_loop),
        cmocka_unit_test(joined_tensors_are_padded_with_zeros),
        cmocka_unit_test(tiles_decide_who_loads_what_and_change_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
