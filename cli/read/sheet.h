/* Finds where a table keeps its series, and lists their values with the time of each. */
#ifndef CLI_SHEET_H
#define CLI_SHEET_H

#include "base/string_set.h"
#include "read/spacing.h"
#include "read/timeline.h"

/* What a time without a row stands for, in the order of the choices of --gaps. */
typedef enum gap_meaning { GAPS_AUTO, GAPS_MISSING, GAPS_ZERO } gap_meaning;

/* The flags that say which columns hold what. NULL stands for one that was not given. */
typedef struct panel_layout {
    const char *target, *series, *time, *inputs, *known;
    gap_meaning gaps;

    /* For a model that knows no calendar. Each row of the file up to the last target is then a
       slot, whatever its time, and there are no gaps. The caller warns of missing values. */
    bool by_rows;

    /* The columns of the run that is being resumed, or NULL. They are inputs even if they would not
       be chosen today. */
    const names *resumed;
} panel_layout;

typedef enum shape {
    LONG,            /* a row for each series and time */
    COLUMN_A_SERIES, /* a row for each time */
    ROW_A_SERIES,    /* the headings are times */
    ROW_A_YEAR,      /* the headings are months or quarters */
} shape;

typedef struct sheet {
    table table;
    shape shape;
    column_list targets, keys; /* the columns of the values, and those that name the series */
    double **cells;            /* for each column that has been read, a number for each row */
    const char *target_name;

    timeline line; /* of the rows; without columns if they have no times */
    bool has_times;
    bool is_reversed; /* without them: the last row is the oldest */
    timeline ignored; /* the times that the rows have in spite of --time '', if any */

    text_list key_names;           /* the headings under which the series are named */
    LIST(const char **) key_cells; /* for each series, its cell under each of those */
    entries entries;               /* in the order of the file */
} sheet;

/* `trained` are the columns of the model, and empty in training. */
bool sheet_read(const char *path, const dialect *d, const panel_layout *layout,
                const names *trained, sheet *s);

/* Reads a column as numbers, unless that has been done. */
bool sheet_numbers(sheet *s, int64_t column, bool is_named);

static inline double entry_value(const sheet *s, const entry *e) {
    return s->cells[e->column][e->row];
}

/* For a message: the place of an entry's time, and after a colon how the file spells it. */
char *entry_place(const sheet *s, const entry *e);

#endif
