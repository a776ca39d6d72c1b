/* Reads the cells of one sheet of a workbook, and the strings and styles that they refer to. */
#ifndef CLI_WORKSHEET_H
#define CLI_WORKSHEET_H

#include "read/table.h"
#include "read/zipped_xml.h"

/* What all the sheets share. */
typedef struct book {
    archive archive;
    bool counts_from_1904;
    bool awaits_calculation; /* it asks the spreadsheet to work out its formulas on opening */
    buffer string_text;
    LIST(uint32_t) strings; /* where each begins in that text */
    LIST(uint8_t) styles;   /* what each shows; see number_formats.h */
} book;

bool book_read_strings(book *b, const char *part);
bool book_read_styles(book *b, const char *part);

/* Adds the rows that are not empty to a table: the first `most_rows`, or all if that is 0. */
bool worksheet_read(book *b, const char *part, int64_t most_rows, table *t);

#endif
