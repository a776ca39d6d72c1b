/* A column's own name may be "all" or have a comma, so the flag is first tried as one name. With
   "all", the file's columns are printed in their order, and then the answers. */
#include "write/kept_columns.h"

#include <string.h>

#include "base/unicode.h"
#include "write/results.h"

bool kept_choose(const table *t, const char *keep, kept_columns *k) {
    *k = (kept_columns){t};
    if (!keep) return true;
    bool is_column = false;
    for (int64_t i = 0; i < t->columns; i++) is_column |= same_name(t->names[i], keep);
    k->are_all = !is_column && same_name(keep, "all");
    int64_t count = k->are_all ? t->columns : is_column;
    char **wanted = count ? NULL : split_list(keep, &count);
    for (int64_t i = 0; i < count; i++) {
        int64_t column = i;
        if (!k->are_all && !table_column(t, wanted ? wanted[i] : keep, &column)) return false;
        PUSH(k->columns, column);
        PUSH(k->headings, t->names[column]);
    }
    return true;
}

static const char *free_name(const kept_columns *k, const char *name) {
    for (int64_t i = 0; i < k->headings.count; i++)
        if (same_name(k->headings.at[i], name)) return free_name(k, format("predicted_%s", name));
    return name;
}

void kept_print_header(const kept_columns *k, const char *const *ours, int64_t count) {
    for (int64_t i = 0; i < k->headings.count; i++) print_cell(k->headings.at[i], ',');
    for (int64_t i = 0; i < count; i++)
        print_cell(free_name(k, ours[i]), i + 1 < count ? ',' : '\n');
}

void kept_print_row(const kept_columns *k, int64_t row) {
    for (int64_t i = 0; i < k->columns.count; i++) {
        const char *cell = table_cell(k->table, row, k->columns.at[i]);
        print_cell(strcmp(cell, EMPTY_ITEM) == 0 ? "" : cell, ',');
    }
}
