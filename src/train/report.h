/* What a controller says as it goes: lines for a log, and progress on standard error. */
#ifndef GYRE_TRAIN_REPORT_H
#define GYRE_TRAIN_REPORT_H

#include "base/error.h"
#include "gyre/controller.h"

/* Fill in the first four fields and zero the rest. */
typedef struct reporter {
    void (*log)(void *user, gy_log_level level, const char *line);
    void *user;
    bool progress;
    const char *job; /* labels each line, unless it is NULL */

    /* The training in progress. */
    int64_t first_step, last_step; /* the last is 0 while it is unknown */
    int64_t epoch, epochs;         /* 0 if it has none */
    double started, shown;
    bool bar_is_open; /* the cursor is at its end */
} reporter;

void report_start(reporter *r, int64_t step, int64_t last_step);

/* Progress skips loops that come too fast to be read, unless they end something. */
void report_loop(reporter *r, int64_t step, double steps_per_second, bool ends,
                 const gy_field *output, int64_t count);
void report_evaluation(reporter *r, int64_t step, double seconds, const gy_field *output,
                       int64_t count);
void report_line(reporter *r, gy_log_level level, const char *format, ...) PRINTF_LIKE(3, 4);

/* Leaves the cursor on a new line. */
void report_end(reporter *r);

#endif
