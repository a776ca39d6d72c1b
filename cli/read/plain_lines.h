/* Tells a file with one text on each line from a table. */
#ifndef CLI_PLAIN_LINES_H
#define CLI_PLAIN_LINES_H

#include "read/grid.h"

/* Whether the text has none of the wanted columns, and does not look like a table with others. */
bool is_plain_lines(const table *t, const char *text, const wanted_columns *wanted);

#endif
