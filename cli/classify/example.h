/* Defines a classifier's example: one row of a table, as numbers. */
#ifndef CLI_EXAMPLE_H
#define CLI_EXAMPLE_H

#include <stdint.h>

typedef struct example {
    int32_t *features; /* [length, FEATURES] */
    int32_t length;
    /* The class, or -1 if the model has no such class. If rows have several labels, this is the
       row's rarest, or the count of classes if it has none. */
    int32_t label;
    float weight;
    int32_t row;   /* in the table */
    uint64_t hash; /* of all that counts in it */
    /* If rows have several labels: their count, and then the labels in rising order, with a -1 for
       each that the model lacks. Otherwise NULL. */
    const int32_t *labels;
} example;

typedef struct example_list {
    example *at;
    int64_t count;
} example_list;

#endif
