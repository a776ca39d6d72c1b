/* Weights for a real-time thread, and the pages of a reserved run. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "support/allocator.h"
#include "support/training.h"

enum { SIZE = 48, EDITIONS = 2000 };

typedef struct side {
    gy_context *context;
    gy_var *w, *b, *calls;
    gy_run *run;
} side;

static gy_status declare(side *s, const gy_allocator *allocator, int64_t size) {
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &s->context);
    if (!status) status = gy_var_create(s->context, "w", GY_F32, GY_SHAPE(size, size), NULL, &s->w);
    if (!status) status = gy_var_create(s->context, "b", GY_F32, GY_SHAPE(size), NULL, &s->b);
    return status ? status
                  : gy_var_create(s->context, "calls", GY_F32, GY_SHAPE(3), NULL, &s->calls);
}

static void increment(gy_trace *t, gy_var *var) {
    gy_assign(t, var, gy_add(gy_read(t, var), gy_scalar(t, 1)));
}

/* A learner adds 1 to all three variables, and a player only to `calls`, which is its second
   result. With w and b full of n, its first is full of (SIZE + 1) n, by a product with packed
   weights. */
static gy_status open_run(side *s, bool learns) {
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_status status = gy_trace_new(s->context, NULL, &t);
    if (status) return status;
    gy_value ones = gy_add(gy_zeros(t, GY_F32, GY_SHAPE(8, SIZE)), gy_scalar(t, 1));
    gy_value y = gy_add(gy_matmul(ones, gy_read(t, s->w)), gy_read(t, s->b));
    increment(t, s->calls);
    if (learns) increment(t, s->w), increment(t, s->b);
    status = gy_compile(t, GY_TUPLE(t, y, gy_read(t, s->calls)), NULL, &program);
    if (!status) status = gy_run_new(program, &s->run);
    gy_program_free(program);
    gy_trace_free(t);
    return status;
}

/* Gives the edition, after checking that the call has used all of that one. */
static int64_t play(gy_run *run, int64_t call) {
    assert_int_equal(gy_run_call(run), GY_OK);
    const gy_field *results = gy_run_outputs(run, NULL);
    const float *y = results[0].tensor.data, *calls = results[1].tensor.data;
    for (int i = 0; i < 8 * SIZE; i++) assert_true(y[i] == (SIZE + 1) * gy_run_edition(run));
    assert_true(calls[0] == size_min(call, 1 << 24));
    return gy_run_edition(run);
}

typedef struct lesson {
    gy_run *run;
    gy_publisher *publisher;
} lesson;

static void *learn(void *user) {
    const lesson *l = user;
    for (int i = 0; i < EDITIONS; i++)
        if (gy_run_call(l->run) || gy_publish(l->publisher)) abort();
    return NULL;
}

static void each_call_has_one_whole_set(bool shares_context) {
    counting_allocator memory;
    counting_allocator_init(&memory);
    side player = {0}, learner = {0};
    assert_int_equal(declare(&player, &memory.allocator, SIZE), GY_OK);
    if (shares_context)
        learner = player;
    else
        assert_int_equal(declare(&learner, NULL, SIZE), GY_OK);
    assert_int_equal(open_run(&player, false), GY_OK);
    assert_int_equal(open_run(&learner, true), GY_OK);
    assert_int_equal(gy_run_reserve(player.run), GY_OK);
    assert_int_equal(gy_run_reserve(learner.run), GY_OK);
    lesson l = {learner.run};
    assert_int_equal(gy_publisher_new(player.run, learner.context, &l.publisher), GY_OK);

    int64_t requests = memory.requests, call = 1, edition = play(player.run, call);
    assert_int_equal(edition, 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, learn, &l), 0);
    while (edition < EDITIONS) {
        int64_t next = play(player.run, ++call);
        assert_true(next >= edition);
        edition = next;
    }
    pthread_join(thread, NULL);
    assert_int_equal(memory.requests, requests);
    assert_true(*(const float *)gy_var_get(learner.calls).data == EDITIONS);

    gy_run_free(learner.run);
    if (!shares_context) gy_context_free(learner.context);
    gy_context_free(player.context);
    if (shares_context) gy_publisher_free(l.publisher);
    assert_int_equal(play(player.run, ++call), EDITIONS);
    gy_run_free(player.run);
    if (!shares_context) assert_int_equal(gy_publish(l.publisher), GY_OK);
    if (!shares_context) gy_publisher_free(l.publisher);
    assert_int_equal(memory.live_blocks, 0);
}

static void a_player_follows_its_own_context(void **state) {
    (void)state;
    each_call_has_one_whole_set(true);
}

static void a_player_follows_another_context(void **state) {
    (void)state;
    each_call_has_one_whole_set(false);
}

static void a_source_that_does_not_fit_is_refused(void **state) {
    (void)state;
    side player = {0}, other = {0};
    gy_context *empty;
    gy_publisher *publisher, *second;
    assert_int_equal(declare(&player, NULL, SIZE), GY_OK);
    assert_int_equal(declare(&other, NULL, SIZE + 1), GY_OK);
    assert_int_equal(gy_context_new(NULL, &empty), GY_OK);
    assert_int_equal(open_run(&player, false), GY_OK);
    assert_int_equal(gy_publisher_new(player.run, other.context, &publisher), GY_INVALID);
    assert_non_null(strstr(gy_context_message(player.context), "is f32[49"));
    assert_int_equal(gy_publisher_new(player.run, empty, &publisher), GY_INVALID);
    assert_non_null(strstr(gy_context_message(player.context), "has no variable"));
    assert_int_equal(play(player.run, 1), 0);
    assert_int_equal(gy_publisher_new(player.run, NULL, &publisher), GY_OK);
    assert_int_equal(gy_publisher_new(player.run, NULL, &second), GY_INVALID);
    assert_int_equal(play(player.run, 2), 0);
    gy_publisher_free(publisher);
    gy_run_free(player.run);
    gy_context_free(player.context), gy_context_free(other.context), gy_context_free(empty);
}

static gy_status publish_once(const gy_allocator *allocator, void *user) {
    (void)user;
    side s = {0};
    gy_publisher *publisher = NULL;
    gy_status status = declare(&s, allocator, SIZE);
    if (!status) status = open_run(&s, false);
    if (!status) status = gy_publisher_new(s.run, NULL, &publisher);
    if (!status) status = gy_publish(publisher);
    gy_publisher_free(publisher);
    gy_run_free(s.run);
    gy_context_free(s.context);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    refuse_each_allocation(publish_once, NULL);
}

static long fresh_pages(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* A short call first brings in the code. A sanitizer meets fresh pages of its own. */
static void a_reserved_run_meets_no_fresh_page(void **state) {
    (void)state;
#ifdef GYRE_SANITIZE
    skip();
#endif
    enum { LONGEST = 1 << 22 };
    gy_context *context;
    gy_trace *t;
    gy_program *program;
    gy_run *run;
    float *data = test_malloc(LONGEST * sizeof *data);
    memset(data, 0, LONGEST * sizeof *data);
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context), GY_OK);
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(GY_ANY),
                          GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(LONGEST)));
    assert_int_equal(gy_compile(t, GY_TUPLE(t, gy_exp(x), gy_neg(x)), NULL, &program), GY_OK);
    assert_int_equal(gy_run_new(program, &run), GY_OK);
    assert_int_equal(gy_run_reserve(run), GY_OK);
    long before = 0;
    for (int64_t size = 1024; size <= LONGEST; size *= LONGEST / 1024) {
        before = fresh_pages();
        assert_int_equal(gy_run_bind(run, "x", (gy_tensor){GY_F32, GY_SHAPE(size), data}), GY_OK);
        assert_int_equal(gy_run_call(run), GY_OK);
    }
    assert_in_range(fresh_pages() - before, 0, 4);
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_context_free(context);
    test_free(data);
}

static gy_run *run_of_a_layer(gy_context *context) {
    gy_trace *t;
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    gy_value one = gy_add(gy_zeros(t, GY_F32, GY_SHAPE(1, 1)), gy_scalar(t, 1));
    return run_of(t, gy_dense(one, "out", 1, NULL));
}

TEST(a_player_follows_another_model_of_its_context) {
    gy_context *context;
    gy_weights *players, *learners;
    gy_publisher *publisher;
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    assert_int_equal(gy_weights_new(context, &players), GY_OK);
    assert_int_equal(gy_weights_new(context, &learners), GY_OK);
    gy_weights_enter(players);
    gy_run *player = run_of_a_layer(context);
    gy_weights_leave(players);

    gy_weights_enter(learners);
    gy_run *learner = run_of_a_layer(context);
    assert_int_equal(gy_publisher_new(player, context, &publisher), GY_OK);
    gy_tensor seven = {GY_F32, GY_SHAPE(1), &(float){7}};
    assert_int_equal(gy_var_set(gy_var_find(context, "out/bias"), seven), GY_OK);
    gy_weights_leave(learners);

    assert_int_equal(gy_publish(publisher), GY_OK);
    assert_int_equal(gy_run_call(player), GY_OK);
    assert_int_equal(gy_run_call(learner), GY_OK);
    assert_true(gy_run_number(player, "") > 5);
    assert_true(gy_run_number(player, "") == gy_run_number(learner, ""));
    gy_publisher_free(publisher);
    gy_run_free(player), gy_run_free(learner);
    gy_weights_free(players), gy_weights_free(learners);
    gy_context_free(context);
}

TEST(a_player_s_draws_leave_the_learner_s_alone) {
    gy_context *context;
    gy_trace *t;
    gy_publisher *publisher;
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    gy_run *player = run_of(t, gy_random_normal(t, GY_F64, GY_SCALAR));
    assert_int_equal(gy_publisher_new(player, NULL, &publisher), GY_OK);
    assert_int_equal(gy_run_call(player), GY_OK);
    double first = gy_run_number(player, "");
    assert_int_equal(gy_run_call(player), GY_OK);
    assert_true(gy_run_number(player, "") != first);
    assert_int_equal(*(const int64_t *)gy_var_get(gy_var_find(context, "random/counter")).data, 0);
    gy_publisher_free(publisher);
    gy_run_free(player);
    gy_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_player_follows_its_own_context),
        cmocka_unit_test(a_player_follows_another_context),
        cmocka_unit_test(a_player_follows_another_model_of_its_context),
        cmocka_unit_test(a_player_s_draws_leave_the_learner_s_alone),
        cmocka_unit_test(a_source_that_does_not_fit_is_refused),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_reserved_run_meets_no_fresh_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
