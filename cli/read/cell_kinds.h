/* Tells what kind of value a cell or a column holds. Headers, totals and footnotes are known by not
   being of their column's kind. */
#ifndef CLI_CELL_KINDS_H
#define CLI_CELL_KINDS_H

#include "read/table.h"

typedef enum cell_kind {
    NO_KIND, /* a missing value, or a column that is empty or mixed */
    NUMBER_KIND,
    DATE_KIND, /* also a time of day */
    NAME_KIND, /* a few words */
    SENTENCE_KIND,
    CELL_KINDS
} cell_kind;

static inline bool is_text_kind(cell_kind kind) { return kind >= NAME_KIND; }

cell_kind kind_of_cell(const table *t, int64_t row, int64_t column);

/* The kind of most values in a sample of the rows from `first_row` on. */
cell_kind kind_of_column(const table *t, int64_t first_row, int64_t column);

/* Whether a text has one of the `words`, which are in lower case with a space before and after
   each. Only short texts count. */
bool has_word(const char *text, const char *words);

#endif
