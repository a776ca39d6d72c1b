/* Reads JSON Lines, or one JSON array, as a table with a row for each object. */
#ifndef CLI_JSON_ROWS_H
#define CLI_JSON_ROWS_H

#include "read/table.h"

bool is_json(const char *text);

/* Fills an empty table. Its columns are the keys, in the order in which they first occur. */
bool json_rows_read(table *t, const char *text);

#endif
