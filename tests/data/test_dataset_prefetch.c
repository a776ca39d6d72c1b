/* The prefetch thread: how far it goes, and how it fails, stops and is cancelled. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "data/iterator.h"
#include "gyre/gyre.h"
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

/* A source that has two elements, and then waits until it is let go. */
typedef struct stream {
    sem_t waits, may_go, is_released;
    int64_t number;
} stream;

static gy_status wait_for_third(void *user, void **state, int64_t pass, int64_t index,
                                gy_tensor *out) {
    (void)state, (void)pass;
    stream *s = user;
    if (index == 2) {
        sem_post(&s->waits);
        sem_wait(&s->may_go);
    }
    s->number = index;
    out->data = &s->number;
    return GY_OK;
}

static void release_stream(void *user) { sem_post(&((stream *)user)->is_released); }

static gy_iterator *waiting_after_first(stream *s) {
    sem_init(&s->waits, 0, 0);
    sem_init(&s->may_go, 0, 0);
    sem_init(&s->is_released, 0, 0);
    gy_dataset *d;
    gy_dataset_from_callback(shared_context(), &(gy_spec){"", GY_I64}, 1, wait_for_third, s,
                             release_stream, NULL, &d);
    gy_dataset_prefetch(d, 4);
    gy_iterator *it = iterate(d);
    assert_string_equal(read_text(it, 1), "0");
    sem_wait(&s->waits);
    return it;
}

TEST(freeing_leaves_a_waiting_callback_to_release_its_source) {
    static stream s;
    gy_iterator_free(waiting_after_first(&s));
    assert_int_equal(sem_trywait(&s.is_released), -1);
    sem_post(&s.may_go);
    sem_wait(&s.is_released);
}

static void *cancel_run(void *run) {
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    gy_run_cancel(run);
    return NULL;
}

TEST(a_cancel_ends_a_wait_and_loses_no_element) {
    static stream s;
    gy_iterator *it = waiting_after_first(&s);
    assert_string_equal(read_text(it, 1), "1");
    gy_iterator_cancel(it);
    assert_refused(gy_iterator_next(it, NULL, NULL), GY_CANCELLED, "cancelled");

    gy_trace *t;
    gy_program *program;
    gy_run *run;
    pthread_t thread;
    assert_int_equal(gy_trace_new(shared_context(), NULL, &t), GY_OK);
    assert_int_equal(gy_compile(t, gy_iterator_draw(t, it), NULL, &program), GY_OK);
    assert_int_equal(gy_run_new(program, &run), GY_OK);
    assert_int_equal(pthread_create(&thread, NULL, cancel_run, run), 0);
    assert_int_equal(gy_run_call(run), GY_CANCELLED);
    assert_int_equal(pthread_join(thread, NULL), 0);

    sem_post(&s.may_go);
    assert_int_equal(gy_run_call(run), GY_OK);
    assert_string_equal(read_text(it, 2), "3 4");
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_iterator_free(it);
}

/* The child starts a thread, which the sanitizers do not support after such a fork. */
TEST(a_forked_child_can_read_and_free_what_it_inherits) {
#ifdef GYRE_SANITIZE
    skip();
#endif
    static stream s;
    gy_iterator *it = waiting_after_first(&s);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        sem_post(&s.may_go);
        bool is_right = strcmp(read_text(it, 4), "1 2 3 4") == 0;
        gy_iterator_free(it);
        _exit(!is_right);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    sem_post(&s.may_go);
    gy_iterator_free(it);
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
        cmocka_unit_test(freeing_leaves_a_waiting_callback_to_release_its_source),
        cmocka_unit_test(a_cancel_ends_a_wait_and_loses_no_element),
        cmocka_unit_test(a_forked_child_can_read_and_free_what_it_inherits),
        cmocka_unit_test(threads_share_a_dataset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
