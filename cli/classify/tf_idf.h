/* Turns the features of a text's tokens into weighted terms for the classifier's linear path.

   The terms are words, pairs of neighbouring words, and runs of letters within words. The tables
   that lead from features to terms are frozen variables, and the network does the looking up, so an
   exported model takes the same features with or without a linear path. */
#ifndef CLI_TF_IDF_H
#define CLI_TF_IDF_H

#include "classify/example.h"
#include "model/task_model.h"

typedef struct term_tables term_tables;

/* Chooses at most `limit` terms, from those of the rows, and adds the sizes of their tables to the
   model's facts. The rows' labels play no part. */
const term_tables *terms_learn(model *m, example_list rows, int64_t limit);

/* Whether the model's facts give sizes that the tables can have. */
bool terms_are_whole(const model *m);

int64_t terms_count(const model *m);

/* A sparse matrix with a row for each text, as three vectors. Each row has the length 1, unless it
   is empty. */
typedef struct bag {
    int64_t texts;
    gy_value rows, terms, values;
} bag;

/* From features [B, T, FEATURES]. `most_tokens` bounds B T, or is GY_ANY. */
bag terms_of(const model *m, gy_value features, int64_t most_tokens);

/* In training: for each entry of the bag, the share of all texts that have its term. */
gy_value terms_shares(const model *m, bag b);

#endif
