/* Builds and rearranges the rows of a table. Every reader of a form fills its table through this,
   so the limits on size are checked in one place. */
#ifndef CLI_GRID_H
#define CLI_GRID_H

#include "read/table.h"

/* The columns that the caller asked for, by name or by number. None is NULL. */
typedef LIST(const char *) wanted_columns;

/* A table without rows or columns. */
table grid_new(const char *path, const dialect *d);
void grid_release(table *t);

/* Keeps a trimmed copy of a cell's text, and gives its entry. That of an empty cell is 0. */
uint32_t grid_store(table *t, const char *text, int64_t size);

/* The same for text that has not been through `source_decode`, and so is normalised first. */
uint32_t grid_store_raw(table *t, const char *text);

/* Adds an empty row. */
bool grid_add_row(table *t, int64_t line, int64_t blanks_above);

/* Sets a cell. This is quick for the last row, and may have to move any other. */
bool grid_set(table *t, int64_t row, int64_t column, uint32_t entry);

/* Gives the table its columns. `names` has `named` of them, and any may be "". */
bool grid_name_columns(table *t, int64_t columns, const char *const *names, int64_t named);

/* Records that a column has lists. */
void grid_mark_lists(table *t, int64_t column);

/* The most cells that a row fills. */
int64_t grid_widest(const table *t);

/* Leaves out the rows from `start` up to `end`. */
void grid_drop_range(table *t, int64_t start, int64_t end);

/* Leaves out the rows that are marked. */
void grid_drop(table *t, const bool *is_dropped);

/* Makes a row of each empty one that the file has. */
bool grid_restore_blanks(table *t);

#endif
