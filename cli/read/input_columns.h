/* Chooses and reads the columns that a forecaster sees beside its target. */
#ifndef CLI_INPUT_COLUMNS_H
#define CLI_INPUT_COLUMNS_H

#include "read/sheet.h"

enum { MOST_INPUTS = 1000 };

/* A column of numbers, or one that is 1 where a column of text has a certain value and else 0. */
typedef struct input {
    int64_t column;
    const double *cells;  /* for each row of the table; NULL for text */
    const int32_t *kinds; /* for each row, the number of its text */
    int32_t kind;
} input;

typedef struct inputs {
    LIST(input) all;
    int64_t known; /* the last ones are known ahead */
} inputs;

/* If `columns` is empty, chooses them and fills it, with the target first. Otherwise it reads
   those. The entries of the sheet are in order. */
bool inputs_read(sheet *s, const panel_layout *layout, names *columns, inputs *in);

static inline double input_value(const input *i, int64_t row) {
    return i->cells ? i->cells[row] : i->kinds[row] == i->kind;
}

#endif
