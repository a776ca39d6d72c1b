/* Numbers the distinct contents of some columns of a table, so that each is worked on only once. */
#ifndef CLI_GROUPS_H
#define CLI_GROUPS_H

#include "read/table.h"

typedef LIST(int64_t) column_list;
typedef LIST(const char *) text_list;

/* Groups are numbered in the order in which the file first has them. */
typedef struct groups {
    int32_t *of_row;
    LIST(int32_t) first_rows;
} groups;

/* Without columns, all rows are one group. */
groups groups_find(const table *t, const int64_t *columns, int64_t count);
void groups_release(groups *g);

bool has_column(const column_list *list, int64_t column);

/* As `table_column`, but a name that is not there gives -1 and is no failure. */
int64_t column_called(const table *t, const char *name);

/* The columns of a flag's value, which is one name or several between commas. */
bool columns_named(const table *t, const char *list, column_list *columns);

#endif
