/* Reads a table from an Excel workbook (.xlsx or .xlsm). */
#ifndef CLI_WORKBOOK_H
#define CLI_WORKBOOK_H

#include "read/table_header.h"

/* Fills an empty table from the sheet that the user names, or else the one with the wanted columns.
   `bytes` is a zip archive; if it is no workbook, the message says what it is. */
bool workbook_read(table *t, const buffer *bytes, const wanted_columns *wanted, header *h);

#endif
