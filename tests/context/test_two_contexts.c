/* Contexts share nothing: two that train at once end as each does alone. */
#include <pthread.h>

#include "support/cluster.h"
#include "support/folder.h"

typedef struct job {
    gy_context *context;
    tagging tagging;
    pthread_barrier_t *start;
    gy_status status;
} job;

static job job_with(int mode, uint64_t seed, pthread_barrier_t *start) {
    const char *folder = temporary_folder();
    job j = {.tagging = {mode, 60, true,
                         .options = {.iterations_per_loop = {20},
                                     .checkpoint_dir = folder,
                                     .summary_dir = folder,
                                     .summary_interval = 20}},
             .start = start};
    gy_status status =
        gy_context_new(GY_OPTIONS(gy_context_options, .threads = 2, .seed = seed), &j.context);
    assert_done(j.context, status);
    return j;
}

static void *train(void *user) {
    job *j = user;
    if (j->start) pthread_barrier_wait(j->start);
    j->status = train_tagger(j->context, &j->tagging);
    return NULL;
}

TEST(two_contexts_train_in_two_threads_at_once) {
    FOR_EACH_STEP_MODE(mode) {
        pthread_barrier_t start;
        pthread_t threads[2];
        assert_int_equal(pthread_barrier_init(&start, NULL, 2), 0);
        job together[] = {job_with(mode, 0, &start), job_with(mode, 1, &start)};
        for (int i = 0; i < 2; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, train, &together[i]), 0);
        for (int i = 0; i < 2; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
        pthread_barrier_destroy(&start);

        assert_true(value_of(together[0].context, "table") !=
                    value_of(together[1].context, "table"));
        for (int i = 0; i < 2; i++) {
            job alone = job_with(mode, (uint64_t)i, NULL);
            train(&alone);
            assert_done(alone.context, alone.status);
            assert_done(together[i].context, together[i].status);
            assert_close(value_of(alone.context, "global_step"), 60, 0);
            assert_same_variables(together[i].context, alone.context, 0);
            gy_context_free(alone.context), gy_context_free(together[i].context);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_contexts_train_in_two_threads_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
