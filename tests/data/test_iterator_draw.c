/* Drawing inside a trace, eager and compiled: every step is a transaction. */
#include "support/allocator.h"
#include "support/datasets.h"
#include "support/harness.h"
#include "trace/steps.h"

/* Calls one function again and again: compiled once, or if the fixture is set, eagerly. */
typedef struct caller {
    gy_context *context;
    gy_fn fn;
    void *user;
    gy_run *run;
    const char *result;
} caller;

static caller caller_of(void **fixture, gy_context *context, gy_fn fn, void *user) {
    caller c = {context, fn, user};
    if (*fixture) return c;
    gy_trace *t;
    gy_program *program;
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    if (gy_compile(t, fn(t, GY_NONE, user), NULL, &program) != GY_OK)
        fail_msg("%s", gy_context_message(context));
    assert_int_equal(gy_run_new(program, &c.run), GY_OK);
    gy_program_free(program);
    gy_trace_free(t);
    return c;
}

static gy_status call(caller *c) {
    gy_field fetched[8];
    const gy_field *fields = fetched;
    int64_t count = 0;
    gy_trace *t = NULL;
    gy_status status;
    if (c->run) {
        status = gy_run_call(c->run);
        fields = gy_run_outputs(c->run, &count);
    } else {
        assert_int_equal(gy_trace_new(c->context, GY_OPTIONS(gy_trace_options, .eager = true), &t),
                         GY_OK);
        gy_value leaves = gy_flatten(t, c->fn(t, GY_NONE, c->user));
        status = gy_trace_commit(t);
        for (; status == GY_OK && count < gy_length(leaves); count++)
            gy_fetch(gy_at(leaves, count), &fetched[count].tensor);
    }
    c->result = status == GY_OK ? fields_text(fields, count) : "";
    gy_trace_free(t);
    return status;
}

#define assert_call(c, expected)                                                                   \
    (assert_int_equal(call(c), GY_OK), assert_string_equal((c)->result, expected))

/* These batches are copies, so a later one could overwrite an earlier. */
static gy_iterator *pairs(probe *p) {
    gy_dataset *d = numbers_by_callback(shared_context(), p);
    gy_dataset_batch(d, 2, NULL);
    return iterate(d);
}

FN(draw) { return gy_iterator_draw(t, user); }
FN(has_next) { return gy_iterator_has_next(t, user); }

TEST(one_program_draws_short_and_ragged_batches) {
    gy_dataset *d = numbers_in_memory(shared_context(), 5, true);
    gy_dataset_padded_batch(d, 2, LIST(gy_pad_rule, {"x", "n"}), NULL);
    gy_iterator *it = iterate(d);
    caller c = caller_of(fixture, shared_context(), draw, it);
    if (c.run) assert_int_equal(gy_run_reserve(c.run), GY_OK);
    assert_call(&c, "[1 4],[[0 0 0 0] [1 1 1 1]]");
    assert_call(&c, "[2 0],[[2 2] [0 0]]");
    assert_call(&c, "[3],[[4 4 4]]");
    assert_refused(call(&c), GY_END_OF_DATA, "no element left");
    gy_iterator_free(it);
    gy_run_free(c.run);
}

FN(add_batch) { return gy_add(in, gy_reduce_sum(gy_iterator_draw(t, user), NULL)); }
FN(sum_all) { return gy_while(t, has_next, add_batch, gy_int(t, 0), user, NULL); }

TEST(a_loop_draws_until_the_end) {
    probe p = {101};
    gy_iterator *it = pairs(&p);
    caller c = caller_of(fixture, shared_context(), sum_all, it);
    assert_call(&c, "5050");
    assert_call(&c, "0");
    assert_int_equal(p.calls, 102);
    gy_iterator_free(it);
    gy_run_free(c.run);
}

typedef struct guarded {
    gy_iterator *iterator;
    int draws;
    gy_var *passes;
} guarded;

FN(draw_and_check) {
    const guarded *g = user;
    gy_value results[4];
    for (int i = 0; i < g->draws; i++) results[i] = gy_iterator_draw(t, g->iterator);
    results[g->draws] = gy_iterator_has_next(t, g->iterator);
    gy_check(gy_read(t, g->passes), "refused");
    return gy_tuple(t, results, g->draws + 1);
}

static gy_status call_failing(caller *c, const guarded *g) {
    gy_var_set(g->passes, SCALAR(GY_BOOL, 0));
    gy_status status = call(c);
    gy_var_set(g->passes, SCALAR(GY_BOOL, 1));
    return status;
}

static gy_var *switch_variable(void) {
    gy_var *var = gy_var_find(shared_context(), "passes");
    if (!var) gy_var_create(shared_context(), "passes", GY_BOOL, GY_SCALAR, NULL, &var);
    return var;
}

TEST(a_failed_step_keeps_its_batch) {
    probe p = {5};
    guarded g = {pairs(&p), 1, switch_variable()};
    caller c = caller_of(fixture, shared_context(), draw_and_check, &g);
    gy_tensor start = saved_position(g.iterator);
    assert_int_equal(call_failing(&c, &g), GY_CHECK_FAILED);
    assert_tensor(gy_iterator_position(g.iterator), start, 0);
    assert_call(&c, "[0 1],1");
    assert_string_equal(read_text(g.iterator, 1), "[2 3]");
    assert_call(&c, "[4],0");
    gy_iterator_free(g.iterator);
    gy_run_free(c.run);
}

TEST(several_draws_commit_or_fail_together) {
    probe p = {16};
    guarded g = {pairs(&p), 3, switch_variable()};
    caller c = caller_of(fixture, shared_context(), draw_and_check, &g);
    assert_int_equal(call_failing(&c, &g), GY_CHECK_FAILED);
    assert_call(&c, "[0 1],[2 3],[4 5],1");
    assert_int_equal(call_failing(&c, &g), GY_CHECK_FAILED);
    assert_call(&c, "[6 7],[8 9],[10 11],1");
    assert_int_equal(call(&c), GY_END_OF_DATA);
    assert_string_equal(read_text(g.iterator, 9), "[12 13] [14 15]");
    gy_iterator_free(g.iterator);
    gy_run_free(c.run);
}

FN(step_below_six) {
    gy_value batch = gy_iterator_draw(t, user);
    gy_check(gy_less(batch, gy_int(t, 6)), "too large");
    return in;
}

FN(run_steps) {
    return trace_steps(t, has_next, step_below_six, gy_int(t, 0), gy_int(t, 100), gy_int(t, 0),
                       user);
}

TEST(the_step_loop_stops_at_its_last_whole_step) {
    probe p = {10};
    gy_iterator *it = pairs(&p);
    caller c = caller_of(fixture, shared_context(), run_steps, it);
    assert_int_equal(call(&c), GY_CHECK_FAILED);
    int64_t calls = p.calls;
    assert_string_equal(read_text(it, 1), "[6 7]");
    assert_int_equal(p.calls, calls);
    gy_iterator_free(it);
    gy_run_free(c.run);
}

static gy_iterator *weighted_rows(gy_context *context) {
    gy_tensor x = zero_tensor(GY_F32, GY_SHAPE(5, 3));
    gy_data data = {sizeof data, &(gy_field){"", x}, 1, FIELDS({"a", x}, {"b"}),
                    FIELDS({"a", REALS(1, 2, 3, 4, 5)})};
    gy_iterator *it;
    gy_data_iterator(
        context, &data,
        GY_OPTIONS(gy_data_options, .batch_size = 2, .epochs = GY_ENDLESS, .shuffle = true), &it,
        NULL);
    return it;
}

TEST(a_batch_keeps_its_nones_and_has_one_size) {
    gy_trace *t = lone_trace(false);
    gy_iterator *it = weighted_rows(gy_trace_context(t));
    gy_value batch = gy_iterator_draw(t, it);
    gy_iterator_free(it);
    int64_t rows = gy_dim(gy_at(batch, 0), 0);
    assert_true(rows < 0);
    for (int part = 1; part <= 2; part++) {
        assert_int_equal(gy_dim(gy_get(gy_at(batch, part), "a"), 0), rows);
        assert_int_equal(gy_kind_of(gy_get(gy_at(batch, part), "b")), GY_KIND_NONE);
    }
    assert_int_equal(gy_trace_status(t), GY_OK);
    gy_trace_free(t);
}

FN(add_weights) {
    return gy_add(in, gy_reduce_sum(gy_get(gy_at(gy_iterator_draw(t, user), 2), "a"), NULL));
}

FN(sum_epochs) {
    return gy_while(t, has_next, add_weights, gy_scalar(t, 0), user,
                    GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 300)));
}

TEST(warm_draws_allocate_nothing) {
    counting_allocator counter;
    counting_allocator_init(&counter);
    gy_context *context = seeded_context(0, &counter.allocator);
    gy_iterator *it = weighted_rows(context);
    caller c = caller_of(fixture, context, sum_epochs, it);
    gy_iterator_free(it);
    assert_call(&c, "1500");
    assert_call(&c, "1500");
    int64_t requests = counter.requests;
    assert_call(&c, "1500");
    assert_int_equal(counter.requests, requests);
    gy_run_free(c.run);
    gy_context_free(context);
    assert_int_equal(counter.live_blocks, 0);
}

static int64_t eager_peak(int64_t length) {
    counting_allocator counter;
    counting_allocator_init(&counter);
    gy_context *context = seeded_context(0, &counter.allocator);
    gy_iterator *it = iterate(numbers_in_memory(context, length, false));
    assert_int_equal(call(&(caller){context, sum_all, it}), GY_OK);
    gy_iterator_free(it);
    gy_context_free(context);
    return counter.peak_bytes;
}

TEST(eager_draws_take_no_more_memory_as_they_go_on) {
    assert_int_equal(eager_peak(1000), eager_peak(100));
}

TEST(misuse) {
    gy_trace *t = lone_trace(true);
    gy_iterator *it = iterate(numbers_in_memory(shared_context(), 3, false));
    gy_iterator_draw(t, it);
    assert_trace_failed(t, GY_INVALID, "iterator_draw: the iterator is from another context");
    t = lone_trace(false);
    gy_iterator_has_next(t, NULL);
    assert_trace_failed(t, GY_INVALID, "iterator_has_next: the iterator is NULL");
    assert_int_equal(gy_kind_of(gy_iterator_draw(NULL, it)), gy_kind_of(gy_int(NULL, 1)));

    assert_int_equal(
        gy_trace_new(shared_context(), GY_OPTIONS(gy_trace_options, .eager = true), &t), GY_OK);
    gy_iterator_draw(t, it);
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_INVALID,
                   "a step has drawn from the iterator, and has not ended");
    gy_trace_free(t);
    assert_string_equal(read_text(it, 9), "0 1 2");
    gy_iterator_free(it);
}

#define BOTH_WAYS(test)                                                                            \
    cmocka_unit_test(test), { #test "_eagerly", test, .initial_state = &eager }

int main(void) {
    bool eager = true;
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(one_program_draws_short_and_ragged_batches),
        BOTH_WAYS(a_loop_draws_until_the_end),
        BOTH_WAYS(a_failed_step_keeps_its_batch),
        BOTH_WAYS(several_draws_commit_or_fail_together),
        BOTH_WAYS(the_step_loop_stops_at_its_last_whole_step),
        cmocka_unit_test(a_batch_keeps_its_nones_and_has_one_size),
        cmocka_unit_test(warm_draws_allocate_nothing),
        cmocka_unit_test(eager_draws_take_no_more_memory_as_they_go_on),
        cmocka_unit_test(misuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
