/* Runs a classifier over examples. */
#ifndef CLI_VERDICTS_H
#define CLI_VERDICTS_H

#include "classify/labelled.h"

/* What the model makes of one example. It lasts until the callback returns. */
typedef struct verdict {
    const example *example;
    const float *logs;     /* of each class's probability */
    const float *paths;    /* as `classifier_outputs` gives them, or NULL */
    int32_t first, second; /* the likeliest classes; the same if there is only one */
} verdict;

/* If rows have several labels: whether a label is more likely than not. */
static inline bool verdict_has(const verdict *v, int64_t label) {
    return v->logs[label] > -0.69314718F;
}

/* The labels that the row gets, with `joint` between them. */
char *verdict_labels(const model *m, const verdict *v, const char *joint);

/* Calls `take` for each row, in order. */
bool verdicts_give(model *m, example_list rows, void (*take)(void *user, const verdict *v),
                   void *user);

/* A task's `measure` and `predict`. */
bool classifier_measure(model *m, const examples *data, cJSON *results, buffer *page);
bool classifier_predict(model *m, const char *path);

#endif
