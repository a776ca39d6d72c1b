/* Turns the rows of a table into a classifier's examples. */
#ifndef CLI_LABELLED_H
#define CLI_LABELLED_H

#include "model/task_model.h"
#include "tasks/words.h"

enum { MOST_CLASSES = 10000, MOST_FEATURES = 50000 };

typedef struct example {
    int32_t *features; /* [length, FEATURES] */
    int32_t length;
    int32_t label; /* -1 if the model has no such class */
    float weight;
    int32_t row;   /* in the table */
    uint64_t hash; /* of all that counts in it */
} example;

typedef struct example_list {
    example *at;
    int64_t count;
} example_list;

typedef struct labelled {
    table table;
    int64_t text_column;
    example_list parts[2];
} labelled;

typedef enum purpose { TO_LEARN, TO_EVALUATE, TO_PREDICT } purpose;

/* To learn, it sets the model's classes and vocabulary and holds out a share of each class; neither
   depends on the order of the rows. Otherwise all rows are held out, in order. To predict, labels
   are not read and empty texts are kept. */
bool labelled_read(model *m, const char *path, purpose p, labelled *data);

#endif
