/* Reads a table as one or many time series on one calendar. */
#ifndef CLI_PANEL_H
#define CLI_PANEL_H

#include "read/input_columns.h"

/* Row i of a series lies at slot `first + i` of the calendar. The first and the last of its `rows`
   have a target. After them come `ahead` rows without one, which hold inputs known in advance. */
typedef struct series {
    const char *name;  /* "" in a file of one series; the `keys`, with " / " between them */
    const char **keys; /* its cell in each of the panel's `key_names` */
    int64_t first, rows, ahead;
    double *values; /* [rows + ahead, columns], with NaN for all that is missing */
    int32_t *lines; /* [rows + ahead]: the line of the file, or 0 for a gap */

    /* The panel's calendar with the series' own times, such as its zone or the weekday on which its
       weeks end. Use this one for `calendar_text` and `calendar_find`. */
    const calendar *calendar;
} series;

typedef struct panel {
    const char *path, *time_name, *target_name;
    const char *series_name; /* NULL in a file of one series; the `key_names`, joined likewise */
    text_list key_names;     /* the columns that name the series */
    calendar calendar;
    LIST(series) series; /* in the order in which the file first names them */
    int64_t columns;     /* the target, the other inputs, and last those that are known ahead */
    int64_t known;       /* how many are known ahead */

    time_list filled;       /* the slots at which any series has a target, in order */
    const table *table;     /* for messages */
    const int64_t *sources; /* [columns]: the column of the table that each was read from */
} panel;

/* If `columns` is empty, chooses them and the calendar, as training does. Otherwise it reads those
   columns, and the times must fit the `trained` calendar unless that is NULL. */
bool panel_read(const char *path, const dialect *d, const panel_layout *layout, names *columns,
                const calendar *trained, panel *p);

/* Whether a forecast for this slot is of use: it is not if the series never has a row at that point
   of the week or year, though others in the file do, or if it lies in a closed month. */
bool series_keeps(const panel *p, const series *s, int64_t slot);

#endif
