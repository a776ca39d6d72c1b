/* Cuts delimited text into records and fields, and notices quotes that are broken or stray. */
#ifndef CLI_RECORDS_H
#define CLI_RECORDS_H

#include "read/table.h"

typedef struct field {
    const char *start, *end; /* inside its quotes, if it has them */
    bool is_quoted;
} field;

typedef enum quote_doubt {
    NO_DOUBT,
    MAY_JOIN_ROWS, /* a field has line breaks and separators, as any text may */
    JOINS_ROWS,    /* and its lines look like rows */
    TAKEN_AS_TEXT, /* so the quote was not obeyed */
} quote_doubt;

typedef struct scanner {
    const char *at;
    char separator;
    int64_t line;        /* of `at` */
    bool obeys_quotes;   /* even between tabs, where they enclose what looks like rows */
    int64_t spaced_lead; /* how many more separators so far had a space after them than had not */

    /* The latest record. */
    LIST(field) fields;
    int64_t first_line, blanks_above;
    const char *problem; /* with its last field */
    quote_doubt doubt;
    int64_t doubtful_column;
} scanner;

/* Moves to the next record that is not blank. */
bool scan_record(scanner *s);

/* Turns each doubled quote of a quoted field's text into one. */
void undouble_quotes(char *text);

#endif
