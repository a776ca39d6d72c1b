/* Finds out whether the cells of a column hold several labels each, and takes such cells apart. */
#ifndef CLI_LABEL_LISTS_H
#define CLI_LABEL_LISTS_H

#include <string.h>

#include "base/string_set.h"
#include "read/table.h"

/* How a column spells several labels. A list in brackets, such as ['a', 'b'], needs no separator.
 */
typedef struct list_form {
    LIST(const char *) separators;
    bool is_positional; /* each cell has a 0 or a 1 for every label, and the labels are 1, 2, ... */
} list_form;

/* Equal for "Billing" and "billing", and for "1" and "1.0". */
char *label_key(const char *label);

/* Whether the column has several labels for a row, going by its content. `named` is the value of
   --label-separator, and settles the question unless it is NULL. Cells that are split, and cells
   that look as if they might be and are not, get a note or a warning. */
bool lists_recognise(const table *t, int64_t column, const char *named, list_form *form);

/* The labels in a cell, without the spaces around them. They lie one after another in `parts`, each
   ending with a NUL, in place of what it held. Returns their count. */
int64_t lists_split(const list_form *form, const char *cell, buffer *parts);

#define FOR_EACH_PART(part, parts)                                                                 \
    for (const char *part = (parts).at; part < (parts).at + (parts).count; part += strlen(part) + 1)

#endif
