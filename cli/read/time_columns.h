/* Finds the columns of a table that hold its times. */
#ifndef CLI_TIME_COLUMNS_H
#define CLI_TIME_COLUMNS_H

#include "read/groups.h"

/* WHOLE_TIME is a column of dates or of numbers that are times by themselves. */
typedef enum time_part {
    WHOLE_TIME,
    YEAR_PART,
    QUARTER_PART,
    MONTH_PART,
    WEEK_PART,
    DAY_PART,
    CLOCK_PART,
    HOUR_PART,
    MINUTE_PART,
    SECOND_PART,
    TIME_PARTS,
} time_part;

typedef struct time_columns {
    int64_t of[TIME_PARTS]; /* -1 for a part that has none */
    column_list all;        /* empty if the table has no times */
} time_columns;

/* `named` is the value of --time, or NULL to look among the columns that are not `taken`. */
bool time_columns_find(const table *t, const char *named, const column_list *taken,
                       const groups *series, time_columns *found);

/* The number in a cell of a part: "3", "Mar", "Q3", "W03" and "M03" all give 3. Otherwise -1. */
int64_t time_part_value(time_part part, const char *cell);

/* Whether the heading has one of the words in it, as "orderDate" and "time (UTC)" do. The words are
   in lower case, with a space before and after each. */
bool heading_has_word(const char *name, const char *words);

/* Whether a heading is that of a time or of a part of one, such as "order date" or "weekday". */
bool sounds_like_time(const char *name);

/* Whether it is surely that of a part of a date, such as "month" or "weekday". */
bool names_calendar_part(const char *name);

/* Whether it speaks of dates, and not of steps or seconds. */
bool sounds_like_date(const char *name);

/* Whether over half of a sample of the column's cells pass the test. */
bool mostly(const table *t, int64_t column, bool (*test)(const char *cell));

/* The number in a cell with either decimal mark, or NaN. */
double rough_number(const char *cell);

/* Such as 2019-2020 or 2019/20. */
bool is_year_range(const char *cell);

bool is_date(const char *cell);

/* A date that is not also a number, as 20240131 is. */
bool is_only_date(const char *cell);

#endif
