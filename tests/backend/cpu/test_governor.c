/* The governor, on a made-up machine whose times are given. */
#include "backend/cpu/governor.h"
#include "support/testing.h"

enum { WORK = 1 << 20 };

/* The mean time for WORK, over steps whose sizes differ. */
static double mean_time(governor *g, int steps, int64_t sharing, int64_t alone) {
    double sum = 0;
    for (int i = 0; i < steps; i++) {
        int64_t size = 1 + i % 4, time = governor_allows(g, size * WORK) ? sharing : alone;
        governor_end_step(g, size * time);
        sum += (double)time;
    }
    return sum / steps;
}

TEST(it_comes_within_two_percent_of_the_faster_way) {
    const int64_t alone = 20000, sharing[] = {2500, 10000, 19000, 20000, 21000, 40000, 100000};
    for (int i = 0; i < LENGTH(sharing); i++) {
        double best = (double)(sharing[i] < alone ? sharing[i] : alone);
        assert_true(mean_time(&(governor){0}, 20000, sharing[i], alone) < 1.02 * best);
    }
}

TEST(it_follows_a_machine_that_changes) {
    governor g = {0};
    for (int turn = 0; turn < 6; turn++) {
        int64_t sharing = turn % 2 ? 40000 : 10000;
        mean_time(&g, 400, sharing, 20000);
        assert_true(mean_time(&g, 1000, sharing, 20000) < 1.03 * (turn % 2 ? 20000 : 10000));
    }
}

TEST(long_jobs_are_always_shared) {
    governor g = {0};
    mean_time(&g, 100, 40000, 20000);
    assert_true(g.is_alone);
    mean_time(&g, 1, 1000000, 2000000);
    assert_close(mean_time(&g, 1000, 1000000, 2000000), 1000000, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_comes_within_two_percent_of_the_faster_way),
        cmocka_unit_test(it_follows_a_machine_that_changes),
        cmocka_unit_test(long_jobs_are_always_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
