/* Headings that are times are read as the cells of a column would be. */
#include "read/headings.h"

#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "read/dates.h"
#include "read/grid.h"

/* The headings of some columns, as the cells of a table of one column. */
static table table_of_headings(const table *t, const column_list *columns, const text_list *texts) {
    table headings = grid_new(t->path, &t->dialect);
    headings.header_line = t->header_line;
    /* There are far fewer headings than any limit on rows. */
    for (int64_t i = 0; i < columns->count; i++)
        (void)(grid_add_row(&headings, t->header_line, 0) &&
               grid_set(&headings, i, 0, grid_store_raw(&headings, texts->at[i])));
    (void)grid_name_columns(&headings, 1, (const char *[]){"date"}, 1);
    return headings;
}

/* The number in a heading such as "1990", "1990 [YR1990]", "X1990" or "d_17", or NULL. */
static const char *number_in_heading(const char *name, size_t *prefix) {
    *prefix = strcspn(name, "0123456789");
    const char *digits = name + *prefix;
    size_t size = strspn(digits, "0123456789");
    if (size == 0 || (digits[size] && strncmp(digits + size, " [", 2) != 0)) return NULL;
    return format("%.*s", (int)size, digits);
}

text_list find_time_headings(const table *t, const column_list *keys, column_list *columns) {
    enum { FEWEST_NUMBERED = 3, FEWEST_AMONG_OTHERS = 8 };
    text_list texts = {0};
    for (int64_t i = 0; i < t->columns; i++)
        if (!has_column(keys, i) && is_only_date(t->names[i]))
            PUSH(*columns, i), PUSH(texts, t->names[i]);
    if (columns->count >= 2) return texts;
    columns->count = texts.count = 0;
    const char *last = NULL;
    size_t prefix = 0, own;
    for (int64_t i = t->columns - 1; i >= 0 && !last; i--)
        if (table_has_name(t, i) && number_in_heading(t->names[i], &prefix)) last = t->names[i];
    for (int64_t i = 0; last && i < t->columns; i++) {
        const char *number = number_in_heading(t->names[i], &own);
        if (number && own == prefix && strncmp(last, t->names[i], prefix) == 0 &&
            (table_has_name(t, i) || !t->header_line) && !has_column(keys, i))
            PUSH(*columns, i), PUSH(texts, number);
    }
    /* A few such as "x1" and "x2", among other columns, are more likely inputs. */
    bool are_all = columns->count + 1 >= t->columns || prefix == 0;
    if (columns->count < (are_all ? FEWEST_NUMBERED : FEWEST_AMONG_OTHERS)) columns->count = 0;
    return texts;
}

int64_t month_of_heading(const char *name) {
    char *key = name_key(name);
    size_t prefix = strcspn(key, "0123456789");
    int64_t month = month_called(name);
    if (prefix > 0 && (!strncmp(key, "quarter", prefix) || !strncmp(key, "qtr", prefix)))
        month = 3 * time_part_value(QUARTER_PART, key) - 2;
    release(key);
    return most(month, 0);
}

column_list find_month_headings(const table *t) {
    column_list months = {0}, quarters = {0};
    for (int64_t i = 0; i < t->columns; i++)
        if (month_called(t->names[i]))
            PUSH(months, i);
        else if (month_of_heading(t->names[i]))
            PUSH(quarters, i);
    return months.count >= 3 ? months : quarters.count >= 3 ? quarters : (column_list){0};
}

bool is_year(const char *cell) {
    return strlen(cell) == 4 && llabs(time_part_value(YEAR_PART, cell) - 2000) < 500;
}

bool read_time_headings(const table *t, const column_list *keys, timeline *kind, double *times) {
    column_list columns = {0};
    text_list texts = find_time_headings(t, keys, &columns);
    table headings = table_of_headings(t, &columns, &texts);
    timeline line = {0};
    groups one = groups_find(&headings, NULL, 0);
    if (!time_columns_find(&headings, headings.names[0], &(column_list){0}, &one, &line.columns) ||
        !timeline_read(&headings, &line))
        return false;
    for (int64_t i = 0; i < columns.count; i++) times[i] = timeline_time(&line, i);
    *kind = (timeline){.name = line.is_dates ? "date" : "time",
                       .is_dates = line.is_dates,
                       .lacks_day = line.lacks_day};
    return true;
}
