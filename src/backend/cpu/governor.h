/* Decides whether a run's steps use the other cores at all.

   Sizes tell how much work there is to share, but not what it costs to move its data to another
   core and back. That depends on the program, on the machine and on what else runs there. So a run
   of short jobs now and then tries a few steps the other way, and keeps the faster. No result
   depends on this choice, and the trials take about a hundredth of the time. */
#ifndef GYRE_CPU_GOVERNOR_H
#define GYRE_CPU_GOVERNOR_H

#include <stdbool.h>
#include <stdint.h>

/* It starts out zeroed, and sharing. */
typedef struct governor {
    bool is_alone;
    int64_t work, jobs; /* that the current step could share */

    int64_t wait, steps; /* until the next trial begins, and since it has */
    double pace[2];      /* the best time for a unit of work, when sharing and when alone */
} governor;

/* Counts a job that is large enough to share, and says whether it may be. */
static inline bool governor_allows(governor *g, int64_t work) {
    g->work += work < INT32_MAX ? work : INT32_MAX;
    g->jobs++;
    return !g->is_alone;
}

/* Ends a step that had jobs. */
void governor_end_step(governor *g, int64_t nanoseconds);

#endif
