/* Puts a classifier's examples into batches of like length. */
#ifndef CLI_ROW_BATCHES_H
#define CLI_ROW_BATCHES_H

#include "classify/labelled.h"

/* The batches in one pass over the rows. */
int64_t batches_count(const model *m, example_list rows);

/* One pass of "features" [B, T, FEATURES], "lengths" [B], "weight" [B] and "label", which is [B]
   or, if rows have several labels, [B, classes] of 0 and 1. The list must outlast the dataset. */
gy_status batches_make(const model *m, example_list *rows, bool shuffles, gy_dataset **out);

/* Writes a 0 or a 1 for each class, for an example with several labels that the model knows. */
void mark_labels(const example *e, int64_t classes, float *answers);

#endif
