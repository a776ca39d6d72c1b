/* Map and filter: traced functions over elements. */
#include <sched.h>

#include "support/allocator.h"
#include "support/datasets.h"
#include "support/harness.h"

static gy_dataset *numbers(int64_t length) {
    return numbers_in_memory(shared_context(), length, false);
}

FN(square_and_parity) {
    ++*(int *)user;
    gy_value odd = gy_equal(gy_mod(in, gy_int(t, 2)), gy_int(t, 1));
    return GY_DICT(t, {"square", gy_square(gy_cast(in, GY_F32))},
                   {"more", GY_TUPLE(t, GY_NONE, odd, gy_int(t, 7))});
}

TEST(a_map_is_traced_once_and_may_change_the_nest) {
    probe p = {3};
    gy_dataset *sources[] = {numbers(3), numbers_by_callback(shared_context(), &p)};
    for (int i = 0; i < LENGTH(sources); i++) {
        int traces = 0;
        assert_int_equal(gy_dataset_map(sources[i], square_and_parity, &traces), GY_OK);
        assert_string_equal(dataset_spec_text(sources[i]),
                            "more/1:bool[] more/2:i64[] square:f32[]");
        gy_dataset_batch(sources[i], 2, NULL);
        assert_string_equal(dataset_text(sources[i]), "[0 1],[7 7],[0 1] [0],[7],[4]");
        assert_int_equal(traces, 1);
    }
}

FN(doubled_and_joined) {
    gy_value x = gy_get(in, "x");
    return GY_DICT(t, {"doubled", gy_add(x, x)}, {"joined", gy_concat(GY_TUPLE(t, x, x), 0)});
}

TEST(sizes_that_pass_through_a_map_keep_their_bounds) {
    gy_dataset *d = numbers_in_memory(shared_context(), 4, true);
    gy_dataset_skip(d, 2);
    gy_dataset_map(d, doubled_and_joined, NULL);
    assert_string_equal(dataset_spec_text(d), "doubled:i64[?<=4] joined:i64[?]");
    assert_string_equal(dataset_text(d), "[4 4],[2 2 2 2] [],[]");
}

FN(is_multiple) { return gy_equal(gy_mod(in, gy_int(t, *(int *)user)), gy_int(t, 0)); }
FN(is_negative) { return gy_less(in, gy_int(t, 0)); }

TEST(filter) {
    gy_dataset *d = numbers(10);
    gy_dataset_filter(d, is_multiple, &(int){3});
    assert_int_equal(gy_dataset_length(d), GY_ANY);
    gy_dataset_batch(d, 3, NULL);
    assert_string_equal(dataset_text(d), "[0 3 6] [9]");

    d = numbers(10);
    gy_dataset_filter(d, is_negative, NULL);
    gy_dataset_repeat(d, GY_ENDLESS);
    assert_string_equal(dataset_text(d), "");
}

FN(noise) { return gy_random_uniform(t, GY_F64, GY_SCALAR); }
FN(is_lucky) { return gy_less(gy_random_uniform(t, GY_F32, GY_SCALAR), gy_scalar(t, 0.5)); }
FN(with_noise) { return GY_TUPLE(t, in, noise(t, in, user)); }

TEST(random_draws_differ_by_element_pass_map_and_part) {
    gy_dataset *part = numbers(50), *d;
    gy_dataset_map(part, noise, NULL);
    gy_dataset_map(part, with_noise, NULL);
    gy_dataset_zip(shared_context(), LIST(gy_zip_part, {"a", part}, {"b", part}), &d);
    gy_dataset_free(part);
    gy_dataset_repeat(d, 2);
    gy_iterator *it = iterate(d);
    double draws[400], sum = 0;
    const gy_field *fields = NULL;
    for (int i = 0; i < LENGTH(draws); i++) {
        if (i % 4 == 0) assert_int_equal(gy_iterator_next(it, &fields, NULL), GY_OK);
        sum += draws[i] = element_at(fields[i % 4].tensor, 0);
        for (int j = 0; j < i; j++) assert_true(draws[i] != draws[j]);
    }
    assert_close(sum / LENGTH(draws), 0.5, 5 * sqrt(1.0 / 12 / LENGTH(draws)));
    assert_tensor(gy_var_get(gy_var_find(shared_context(), "random/counter")), INDEX(0), 0);
    gy_iterator_free(it);
}

static gy_dataset *random_pipeline(gy_context *context, bool prefetch) {
    gy_dataset *d = numbers_in_memory(context, 20, false);
    gy_dataset_shuffle(d, NULL);
    if (prefetch) gy_dataset_prefetch(d, 2);
    gy_dataset_map(d, with_noise, NULL);
    gy_dataset_filter(d, is_lucky, NULL);
    gy_dataset_repeat(d, GY_ENDLESS);
    gy_dataset_batch(d, 3, NULL);
    if (prefetch) gy_dataset_prefetch(d, 2);
    return d;
}

TEST(random_draws_survive_a_prefetch_and_a_seek) {
    gy_iterator *plain = iterate(random_pipeline(shared_context(), false)), *ahead, *resumed;
    gy_dataset *d = random_pipeline(shared_context(), true);
    assert_int_equal(gy_iterator_new(d, &ahead), GY_OK);
    resumed = iterate(d);
    for (int round = 0; round < 5; round++) {
        assert_string_equal(read_text(ahead, 3), read_text(plain, 3));
        assert_int_equal(gy_iterator_seek(resumed, gy_iterator_position(ahead)), GY_OK);
        const char *expected = read_text(plain, 2);
        assert_string_equal(read_text(resumed, 2), expected);
        assert_string_equal(read_text(ahead, 2), expected);
    }
    gy_iterator_free(plain);
    gy_iterator_free(ahead);
    gy_iterator_free(resumed);
}

FN(look_up) { return gy_gather(gy_constant(t, REALS(5, 6)), 0, in); }

TEST(a_failure_at_run_time_names_the_op) {
    gy_dataset *d = numbers(3);
    gy_dataset_map(d, look_up, NULL);
    gy_dataset_prefetch(d, 4);
    gy_iterator *it = iterate(d);
    assert_string_equal(read_text(it, 2), "5 6");
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_OUT_OF_RANGE, "dataset_map", "gather");
    gy_iterator_free(it);
}

FN(always) { return gy_greater_equal(in, gy_int(t, 0)); }
FN(same) { return in; }
FN(flip) { return gy_sub(gy_int(t, 1), in); }
FN(forever) { return gy_while(t, always, flip, in, NULL, NULL); }
FN(forever_after_the_first) {
    return gy_cond(t, gy_equal(in, gy_int(t, 0)), same, forever, in, NULL);
}

TEST(freeing_an_iterator_stops_a_map_that_never_ends) {
    probe p = {3};
    gy_dataset *d = numbers_by_callback(shared_context(), &p);
    gy_dataset_map(d, forever_after_the_first, NULL);
    gy_dataset_prefetch(d, 4);
    gy_iterator *it = iterate(d);
    assert_string_equal(read_text(it, 1), "0");
    while (p.calls < 2) sched_yield();
    gy_iterator_free(it);
    assert_int_equal(p.calls, 2);
}

FN(mistyped) { return gy_tanh(in); }
FN(nothing) { return GY_NONE; }
FN(an_array) { return gy_array(t, GY_F32, 1, NULL); }
FN(new_variable) { return gy_read(t, gy_parameter(t, "w", GY_F32, GY_SCALAR, NULL)); }
FN(old_variable) { return gy_read(t, gy_var_at(shared_context(), 0)); }

TEST(bad_functions) {
    const struct {
        gy_status (*transform)(gy_dataset *, gy_fn, void *);
        gy_fn fn;
        const char *message;
    } cases[] = {
        {gy_dataset_map, NULL, "dataset_map: the function is NULL"},
        {gy_dataset_map, mistyped, "tanh"},
        {gy_dataset_map, nothing, "must hold a tensor"},
        {gy_dataset_map, an_array, "is not a tensor"},
        {gy_dataset_map, new_variable, "may not use variables"},
        {gy_dataset_map, old_variable, "another context"},
        {gy_dataset_filter, noise, "dataset_filter: the predicate must give one bool"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        gy_dataset *d = numbers(3);
        assert_refused(cases[i].transform(d, cases[i].fn, NULL), GY_INVALID, cases[i].message);
        gy_dataset_free(d);
    }
}

static gy_status read_random_pipeline(const gy_allocator *allocator, void *user) {
    gy_context *context = seeded_context(0, allocator);
    gy_dataset *d = random_pipeline(context, false);
    gy_iterator *it = NULL;
    gy_status status = d ? gy_iterator_new(d, &it) : GY_OUT_OF_MEMORY;
    for (int i = 0; i < *(int *)user && status == GY_OK; i++)
        status = gy_iterator_next(it, NULL, NULL);
    gy_iterator_free(it);
    gy_dataset_free(d);
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_is_a_status) { refuse_each_allocation(read_random_pipeline, &(int){1}); }

static int64_t requests_for(int batches) {
    counting_allocator counter;
    counting_allocator_init(&counter);
    assert_int_equal(read_random_pipeline(&counter.allocator, &batches), GY_OK);
    return counter.requests;
}

TEST(a_warm_map_allocates_nothing) { assert_int_equal(requests_for(200), requests_for(2)); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_is_traced_once_and_may_change_the_nest),
        cmocka_unit_test(sizes_that_pass_through_a_map_keep_their_bounds),
        cmocka_unit_test(filter),
        cmocka_unit_test(random_draws_differ_by_element_pass_map_and_part),
        cmocka_unit_test(random_draws_survive_a_prefetch_and_a_seek),
        cmocka_unit_test(a_failure_at_run_time_names_the_op),
        cmocka_unit_test(freeing_an_iterator_stops_a_map_that_never_ends),
        cmocka_unit_test(bad_functions),
        cmocka_unit_test(running_out_of_memory_is_a_status),
        cmocka_unit_test(a_warm_map_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
