/* Prints the columns of a file that --keep puts in front of the predictions. */
#ifndef CLI_KEPT_COLUMNS_H
#define CLI_KEPT_COLUMNS_H

#include "read/table.h"

typedef struct kept_columns {
    const table *table;
    LIST(int64_t) columns;
    LIST(const char *) headings;
    bool are_all;
} kept_columns;

/* `keep` is the flag's value. If it is NULL, nothing is kept and the table is not needed. */
bool kept_choose(const table *t, const char *keep, kept_columns *k);

/* Prints the kept headings, and then `ours`, each with "predicted_" in front if its name is taken.
 */
void kept_print_header(const kept_columns *k, const char *const *ours, int64_t count);

/* Prints a row's kept cells, each with a comma after it. */
void kept_print_row(const kept_columns *k, int64_t row);

#endif
