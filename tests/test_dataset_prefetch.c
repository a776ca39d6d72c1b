/* The prefetch thread: how far it goes, and how it fails, stops and is cancelled. */
#include <pthread.h>
#include <sched.h>

#include "data/iterator.h"
#include "support/datasets.h"

static gy_iterator *prefetched(probe *p, int64_t depth) {
    gy_dataset *d = numbers_by_callback(shared_context(), p);
    gy_dataset_prefetch(d, depth);
    return iterate(d);
}

TEST(it_reads_ahead_by_itself_and_no_further_than_asked) {
    probe p = {100};
    gy_iterator *it = prefetched(&p, 5);
    assert_string_equal(read_text(it, 2), "0 1");
    while (p.calls < 7) sched_yield();
    gy_tensor position = saved_position(it);
    gy_iterator_free(it);
    assert_int_equal(p.calls, 7);

    it = iterate(numbers_by_callback(shared_context(), &p));
    assert_int_equal(gy_iterator_seek(it, position), GY_OK);
    assert_string_equal(read_text(it, 2), "2 3");
    gy_iterator_free(it);
}

TEST(a_failure_arrives_in_its_turn) {
    probe p = {6, .fail_every = 4};
    gy_iterator *it = prefetched(&p, 8);
    assert_string_equal(read_text(it, 3), "0 1 2");
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_IO_ERROR,
                   "the callback failed (element 3 of pass 0)");
    assert_string_equal(read_text(it, 3), "3 4 5");
    gy_iterator_free(it);
}

/* Its first element takes for ever. */
static gy_iterator *stalled(probe *p, bool prefetch) {
    gy_dataset *d = numbers_by_callback(shared_context(), p);
    gy_dataset_skip(d, INT64_MAX);
    if (prefetch) gy_dataset_prefetch(d, 1);
    return iterate(d);
}

typedef struct canceller {
    probe probe;
    atomic_bool flag;
} canceller;

static void *cancel_once_reading(void *argument) {
    canceller *c = argument;
    while (c->probe.calls == 0) sched_yield();
    c->flag = true;
    return NULL;
}

TEST(an_endless_read_can_be_cancelled_and_freed) {
    for (int prefetch = 0; prefetch < 2; prefetch++) {
        canceller c = {{INT64_MAX}};
        gy_iterator *it = stalled(&c.probe, prefetch);
        iterator_watch_cancel(it, &c.flag);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, cancel_once_reading, &c), 0);
        assert_refused(gy_iterator_next(it, NULL, NULL), GY_CANCELLED,
                       "cancelled while reading data");
        assert_int_equal(pthread_join(thread, NULL), 0);
        gy_iterator_free(it);
    }
}

static void *sum_elements(void *argument) {
    gy_iterator *it;
    if (gy_iterator_new(argument, &it) != GY_OK) return NULL;
    int64_t sum = 0;
    for (const gy_field *x; gy_iterator_next(it, &x, NULL) == GY_OK;)
        sum += *(int64_t *)x->tensor.data;
    gy_iterator_free(it);
    return sum == 3 * 999 * 1000 / 2 ? argument : NULL;
}

TEST(threads_share_a_dataset) {
    gy_dataset *d = numbers_in_memory(shared_context(), 1000, false);
    gy_dataset_shuffle(d, NULL);
    gy_dataset_prefetch(d, 16);
    gy_dataset_repeat(d, 3);
    gy_dataset_prefetch(d, 16);
    pthread_t threads[3];
    for (int i = 0; i < LENGTH(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, sum_elements, d), 0);
    for (int i = 0; i < LENGTH(threads); i++) {
        void *verdict;
        assert_int_equal(pthread_join(threads[i], &verdict), 0);
        assert_ptr_equal(verdict, d);
    }
    gy_dataset_free(d);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_reads_ahead_by_itself_and_no_further_than_asked),
        cmocka_unit_test(a_failure_arrives_in_its_turn),
        cmocka_unit_test(an_endless_read_can_be_cancelled_and_freed),
        cmocka_unit_test(threads_share_a_dataset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
