#include "backend/cpu/governor.h"

#include <math.h>

enum {
    WARMING = 16,      /* steps before a trial */
    TIMED = 3,         /* steps of each way. The first after a change finds the caches cold */
    REPAID = 100,      /* what a trial loses is won back so many times before the next */
    HASTE = 8,         /* a step that the other way might have beaten counts so many times */
    LONG_JOB = 500000, /* nanoseconds, beside which a handover is nothing */
};

static void end_trial(governor *g) {
    const double least_gain = 0.03, most_wait = 1e4;
    double loss = g->pace[g->is_alone] / g->pace[!g->is_alone] - 1;
    if (loss > -least_gain) g->is_alone = !g->is_alone;
    g->wait = (int64_t)fmin(most_wait, REPAID * TIMED * fabs(loss));
    g->steps = 0;
}

void governor_end_step(governor *g, int64_t nanoseconds) {
    double pace = (double)(nanoseconds + 1) / (double)(g->work + 1);
    bool has_long_jobs = nanoseconds / g->jobs > LONG_JOB;
    g->work = g->jobs = 0;
    if (has_long_jobs) *g = (governor){.wait = REPAID};
    if (g->wait > 0) {
        g->wait -= pace > g->pace[!g->is_alone] ? HASTE : 1;
        return;
    }
    int64_t timed = g->steps++ - WARMING;
    if (timed < 0) return;
    g->pace[g->is_alone] = timed % TIMED ? fmin(pace, g->pace[g->is_alone]) : pace;
    if (timed == TIMED - 1) g->is_alone = !g->is_alone;
    if (timed == 2 * TIMED - 1) end_trial(g);
}
