/* What replicas need of the engine: exchanges, a vote, batches without weight, and tiles. */
#include "support/functions.h"
#include "trace/steps.h"

/* Gives back the positive elements of its operand. */
static bool keep_positive(void *user, const gy_replica *self, const gy_tensor *operands,
                          gy_tensor *result, error *e) {
    (void)self, (void)e;
    double *kept = user;
    int64_t count = 0;
    for (int64_t i = 0; i < operands->shape.dims[0]; i++)
        if (element_at(*operands, i) > 0) kept[count++] = element_at(*operands, i);
    *result = (gy_tensor){GY_F64, GY_SHAPE(count), kept};
    return true;
}

FN(exchange) {
    static double kept[8];
    const host_tensor result = {GY_F64, GY_SHAPE(GY_ANY), GY_SHAPE(8)};
    return gy_at(
        trace_exchange(t, SOURCE_COLLECTIVE, keep_positive, kept, GY_TUPLE(t, in), &result, 1), 0);
}

FN(exchange_reversed) { return exchange(t, gy_reverse(gy_neg(gy_at(in, 0)), 0), NULL); }

TEST(an_exchange_sees_dense_operands_and_chooses_its_sizes) {
    assert_gives(TRIAL(exchange_reversed, TENSORS(REALS(-1, 2, -3))), TENSORS(REALS(3, 1)));
}

typedef enum decider { BY_COUNTER, BY_EXCHANGE, BY_INPUT, BY_DRAW, BY_FED_VARIABLE } decider;

FN(exchange_if) {
    gy_value x = gy_at(in, 0);
    gy_var *v = real_variable(t, "v", 1);
    decider by = *(const decider *)user;
    gy_value decides = by == BY_EXCHANGE ? total(exchange(t, x, NULL))
                       : by == BY_INPUT  ? total(x)
                       : by == BY_DRAW   ? gy_random_uniform(t, GY_F64, GY_SCALAR)
                                         : gy_read(t, v);
    gy_value y = gy_cond(t, is_positive(decides), exchange, identity, x, NULL);
    gy_assign(t, v, by == BY_FED_VARIABLE ? total(x) : gy_add(gy_read(t, v), gy_scalar(t, 1)));
    return y;
}

FN(is_small) { return gy_less(total(in), gy_scalar(t, 9)); }
FN(grows_by_input) {
    return gy_add(in, total(gy_add(exchange(t, in, NULL), total(*(gy_value *)user))));
}

/* The loop starts alike everywhere, and only its later trips depend on the input. */
FN(exchange_while) {
    gy_value x = gy_at(in, 0);
    return gy_while(t, is_small, grows_by_input, gy_range(t, GY_F64, 1, 2), &x, NULL);
}

TEST(an_exchange_is_refused_where_replicas_may_part) {
    for (decider by = BY_COUNTER; by <= BY_FED_VARIABLE; by++) {
        trial c = TRIAL(exchange_if, TENSORS(REALS(-1, 2)), &by);
        c.modes = COMPILED;
        if (by <= BY_EXCHANGE)
            assert_gives(c, TENSORS(REALS(2)));
        else
            assert_fails(c, GY_INVALID, "replicas", "may differ");
    }
    assert_fails(TRIAL(exchange_while, TENSORS(REALS(1, 2)), .modes = COMPILED), GY_INVALID,
                 "may differ");
}

/* A feed of batches without tensors, which counts what becomes of them. */
typedef struct ballot {
    feed feed;
    bool loses, is_taken;
    int calls, moves, returns;
} ballot;

static bool take(feed *f, int place, atomic_bool *cancel, gy_tensor *batch, error *e) {
    (void)place, (void)cancel, (void)batch, (void)e;
    return ((ballot *)f)->is_taken = true;
}

static void advance(feed *f, bool committed) {
    ballot *b = (ballot *)f;
    if (b->is_taken) ++*(committed ? &b->moves : &b->returns);
    b->is_taken = false;
}

static bool lose_vote(void *site, const gy_replica *self, const gy_tensor *operands,
                      gy_tensor *results, error *e) {
    (void)site, (void)self, (void)operands, (void)results;
    return error_set(e, GY_IO_ERROR, "another replica failed");
}

static gy_status count_call(void *user, const gy_field *fields, int64_t count) {
    (void)fields, (void)count;
    ((ballot *)user)->calls++;
    return GY_OK;
}

FN(voting_step) {
    ballot *b = user;
    trace_add_feed(t, &b->feed);
    if (b->loses) trace_vote(t, lose_vote);
    trace_receive(t, SOURCE_STEP_BATCH, &b->feed, NULL, 0);
    gy_assign(t, real_variable(t, "w", 0), gy_at(in, 0));
    gy_host_call(t, count_call, GY_NONE, b, NULL);
    trace_leave_batch(t);
    gy_host_call(t, count_call, GY_NONE, b, NULL);
    return GY_NONE;
}

TEST(a_lost_vote_stops_the_commit) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        ballot b = {{NULL, take, advance, .weight = 1}, .loses = true};
        runner *r = runner_new(TRIAL(voting_step, TENSORS(REAL(0)), &b), mode);
        outcome o = runner_call(r, TENSORS(REAL(3)));
        assert_int_equal(o.status, GY_IO_ERROR);
        assert_mentions(o.message, "another replica failed");
        assert_tensor(variable_after(o, "w"), REAL(0), 0);
        runner_free(r);
        assert_int_equal(b.calls, 0);
        assert_int_equal(b.moves, 0);
        assert_int_equal(b.returns, 1);
    }
}

TEST(a_batch_without_weight_drops_only_the_calls_about_it) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        ballot b = {{NULL, take, advance, .weight = 0}};
        runner *r = runner_new(TRIAL(voting_step, TENSORS(REAL(0)), &b), mode);
        assert_tensor(variable_after(runner_call(r, TENSORS(REAL(4))), "w"), REAL(4), 0);
        assert_int_equal(b.calls, 1);
        b.feed.weight = 2;
        runner_call(r, TENSORS(REAL(5)));
        assert_int_equal(b.calls, 3);
        assert_int_equal(b.moves, 2);
        runner_free(r);
    }
}

FN(cut_model) {
    gy_value x = trace_partition(gy_at(in, 0), *(const gy_shape *)user);
    gy_value y = gy_tanh(gy_matmul(x, gy_at(in, 1)));
    return GY_TUPLE(t, gy_exp(x), gy_reduce_sum(x, GY_AXES(2)), gy_reduce_max(x, GY_AXES(1)),
                    gy_matmul(y, gy_transpose(gy_at(in, 1), NULL)), gy_grad(total(y), in, NULL));
}

TEST(tiles_change_no_result) {
    gy_shape cuts[] = {GY_SHAPE(4, 1, 1), GY_SHAPE(2, 2, 1), GY_SHAPE(1, 4, 1),
                       GY_SHAPE(1, 1, 4), GY_SHAPE(2, 1, 2), GY_SHAPE(1, 1, 1)};
    gy_tensor w = random_tensor(GY_F64, GY_SHAPE(3, 7), 1);
    for (int i = 0; i < LENGTH(cuts); i++)
        for (int64_t rows = 0; rows <= 5; rows++) {
            gy_tensor x = random_tensor(GY_F64, GY_SHAPE(rows, 14, 3), 2);
            assert_modes_agree(TRIAL(cut_model, TENSORS(x, w), &cuts[i], .threads = 4));
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_sees_dense_operands_and_chooses_its_sizes),
        cmocka_unit_test(an_exchange_is_refused_where_replicas_may_part),
        cmocka_unit_test(tiles_change_no_result),
        cmocka_unit_test(a_lost_vote_stops_the_commit),
        cmocka_unit_test(a_batch_without_weight_drops_only_the_calls_about_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
