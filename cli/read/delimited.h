/* Reads CSV and its kin: rows of fields between commas, semicolons, tabs or bars. */
#ifndef CLI_DELIMITED_H
#define CLI_DELIMITED_H

#include "read/table_header.h"

/* Fills an empty table, and names its columns. */
bool delimited_read(table *t, const char *text, const wanted_columns *wanted, header *h);

#endif
