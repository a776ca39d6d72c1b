/* The thread pool. Tasks only record what they see; cmocka is used from the main thread alone. */
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/pool.h"
#include "support/testing.h"

enum { MOST_THREADS = 9, MOST_PARTS = 40 };

static pool *new_pool(int threads) {
    error e = {0};
    pool *p = pool_new(&default_allocator, threads, &e);
    assert_non_null(p);
    assert_int_equal(pool_threads(p), threads);
    return p;
}

/* `runs` is not atomic, so that ThreadSanitizer checks that a job's writes reach the caller. */
typedef struct tally {
    int threads;
    int runs[MOST_PARTS];
    atomic_bool occupied[MOST_THREADS];
    atomic_bool clash;
} tally;

static void count_part(void *job, int part, int worker) {
    tally *t = job;
    if (worker < 0 || worker >= t->threads || atomic_exchange(&t->occupied[worker], true)) {
        t->clash = true;
        return;
    }
    t->runs[part]++;
    if (part % 7 == 3) sched_yield();
    t->occupied[worker] = false;
}

static bool runs_each_part_once(pool *p, int parts) {
    tally t = {.threads = pool_threads(p)};
    pool_run(p, parts, count_part, &t);
    for (int part = 0; part < MOST_PARTS; part++)
        if (t.runs[part] != (part < parts)) return false;
    return !t.clash;
}

TEST(every_part_runs_once) {
    assert_true(runs_each_part_once(NULL, 5));
    for (int threads = 1; threads <= MOST_THREADS; threads += threads < 3 ? 1 : 6) {
        pool *p = new_pool(threads);
        for (int parts = 0; parts <= MOST_PARTS; parts++)
            assert_true(runs_each_part_once(p, parts));
        for (int job = 0; job < 20000; job++) assert_true(runs_each_part_once(p, 2 + job % 2));
        pool_free(p);
    }
    pool_free(NULL);
}

static void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL); }

/* No part ends until all have begun, so each has a thread of its own. */
typedef struct meeting {
    int parts;
    bool dawdle;
    atomic_int arrived;
    int worker[MOST_THREADS];
    cpu_float_mode mode[MOST_THREADS];
    bool deaf[MOST_THREADS];
} meeting;

static void meet(void *job, int part, int worker) {
    meeting *m = job;
    for (m->arrived++; m->arrived < m->parts;) sched_yield();
    if (m->dawdle && worker > 0) nap();
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    m->worker[part] = worker;
    m->mode[part] = cpu_get_float_mode();
    m->deaf[part] = sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGTERM);
}

/* The naps are long enough for the workers, and then the caller, to fall asleep. */
TEST(sleepers_wake_to_their_own_parts) {
    pool *p = new_pool(4);
    for (int round = 0; round < 10; round++) {
        meeting m = {.parts = 4, .dawdle = round % 2};
        nap();
        pool_run(p, m.parts, meet, &m);
        for (int part = 0; part < m.parts; part++) {
            assert_int_equal(m.worker[part], part);
            assert_int_equal(m.deaf[part], part > 0);
        }
    }
    pool_free(p);
}

TEST(workers_take_the_callers_float_mode) {
    pool *p = new_pool(3);
    cpu_float_mode usual = cpu_get_float_mode();
    fesetround(FE_UPWARD);
    cpu_float_mode modes[] = {cpu_flushing_denormals(cpu_get_float_mode()), usual};
    for (int i = 0; i < 2; i++) {
        meeting m = {.parts = 3};
        cpu_set_float_mode(modes[i]);
        pool_run(p, m.parts, meet, &m);
        for (int part = 0; part < m.parts; part++) assert_int_equal(m.mode[part], modes[i]);
    }
    pool_free(p);
}

/* Part 1 ends only after all the others, some of which were dealt to the same worker. */
static void hold_up(void *job, int part, int worker) {
    (void)worker;
    atomic_int *others = job;
    if (part != 1) --*others;
    while (part == 1 && *others > 0) sched_yield();
}

TEST(a_held_up_share_is_taken_over) {
    pool *p = new_pool(2);
    for (int round = 0; round < 20; round++) {
        atomic_int others = 7;
        pool_run(p, 8, hold_up, &others);
        assert_int_equal(others, 0);
    }
    pool_free(p);
}

typedef struct sharing {
    pool *pool;
    atomic_int good_jobs;
} sharing;

static void run_inner_job(void *job, int part, int worker) {
    (void)worker;
    sharing *s = job;
    s->good_jobs += runs_each_part_once(s->pool, 2 + part % 2);
}

TEST(a_task_may_run_a_job) {
    sharing s = {new_pool(3)};
    for (int round = 0; round < 100; round++) pool_run(s.pool, 6, run_inner_job, &s);
    assert_int_equal(s.good_jobs, 600);
    pool_free(s.pool);
}

static void *run_jobs(void *shared) {
    for (int job = 0; job < 5000; job++) run_inner_job(shared, job, 0);
    return NULL;
}

TEST(callers_may_share_a_pool) {
    sharing s = {new_pool(3)};
    pthread_t callers[3];
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, run_jobs, &s), 0);
    for (int i = 0; i < 3; i++) pthread_join(callers[i], NULL);
    assert_int_equal(s.good_jobs, 15000);
    pool_free(s.pool);
}

static void add_one(void *job, int part, int worker) {
    (void)part, (void)worker;
    ++*(atomic_int *)job;
}

TEST(a_forked_child_can_use_and_free_a_pool_whose_workers_slept) {
    pool *p = new_pool(3);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        atomic_int done = 0;
        for (int job = 0; job < 10; job++) pool_run(p, 3, add_one, &done);
        pool_free(p);
        _exit(done != 30);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pool_free(p);
}

static void *refuse(void *user, size_t size, size_t alignment) {
    (void)user, (void)size, (void)alignment;
    return NULL;
}

TEST(failures_are_statuses) {
    error e = {0};
    assert_null(pool_new(&default_allocator, 0, &e));
    assert_int_equal(e.status, GY_INVALID);
    error_clear(&e);
    assert_null(pool_new(&(gy_allocator){.allocate = refuse}, 2, &e));
    assert_int_equal(e.status, GY_OUT_OF_MEMORY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_part_runs_once),
        cmocka_unit_test(sleepers_wake_to_their_own_parts),
        cmocka_unit_test(workers_take_the_callers_float_mode),
        cmocka_unit_test(a_held_up_share_is_taken_over),
        cmocka_unit_test(a_task_may_run_a_job),
        cmocka_unit_test(callers_may_share_a_pool),
        cmocka_unit_test(a_forked_child_can_use_and_free_a_pool_whose_workers_slept),
        cmocka_unit_test(failures_are_statuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
