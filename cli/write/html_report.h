/* Writes report.html, which tells how a training run went. */
#ifndef CLI_HTML_REPORT_H
#define CLI_HTML_REPORT_H

#include "model/task_model.h"

typedef struct report {
    const examples *data;
    const cJSON *description;
    const cJSON *history; /* of {"step", "training": {metrics}, "held_out": {metrics}} */
    const cJSON *figures; /* what the task measured */
    const char *outcome;  /* a sentence on how the run ended */
    const char *headline, *task_part; /* the task's own HTML, or NULL */
} report;

char *report_page(const model *m, const report *r);

#endif
