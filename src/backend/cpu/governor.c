#include "backend/cpu/governor.h"

#include <math.h>

enum {
    TIMED = 3,       /* steps of each way. The first after a change finds the caches cold */
    LEAST_WAIT = 16, /* steps between trials */
    REPAID =
        100, /* what a trial of the slower way loses is won back so many times before the next */
    LONG_JOB = 500000, /* nanoseconds, beside which a handover is nothing */
};

static void end_trial(governor *g) {
    const double margin = 0.97, most_wait = 1e4;
    double loss = g->pace[g->is_alone] / g->pace[!g->is_alone] - 1;
    if (loss > margin - 1) g->is_alone = !g->is_alone;
    g->wait = (int64_t)fmin(most_wait, fmax(0, REPAID * TIMED * loss));
    g->steps = 0;
}

void governor_end_step(governor *g, int64_t nanoseconds) {
    double pace = (double)(nanoseconds + 1) / (double)(g->work + 1);
    int64_t timed = g->steps++ - LEAST_WAIT - g->wait;
    bool has_long_jobs = nanoseconds / g->jobs > LONG_JOB;
    g->work = g->jobs = 0;
    if (has_long_jobs) *g = (governor){.wait = REPAID};
    if (has_long_jobs || timed < 0) return;
    g->pace[g->is_alone] = timed % TIMED ? fmin(pace, g->pace[g->is_alone]) : pace;
    if (timed == TIMED - 1) g->is_alone = !g->is_alone;
    if (timed == 2 * TIMED - 1) end_trial(g);
}
