/* Writes the report's table of precision, recall and F1 for each class. */
#ifndef CLI_TALLY_TABLE_H
#define CLI_TALLY_TABLE_H

#include "base/allocation.h"

typedef struct class_tally {
    const char *name;
    int64_t present, chosen, right; /* in the file, by the model, and by both */
} class_tally;

/* Sorts the classes, the weakest first. `kind` and `unit` head the first two columns. */
void page_tallies(buffer *page, const char *kind, const char *unit, class_tally *classes,
                  int64_t count);

#endif
