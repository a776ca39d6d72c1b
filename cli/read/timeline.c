/* Finds a table's time column, reads it, and sorts the rows by it. Where dates can be read in
   several orders, the one that spaces the rows most evenly is taken. */
#include "read/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/dates.h"
#include "read/numbers.h"

/* ---- Spacing */

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static int by_time(const void *first, const void *second) {
    const instant *a = first, *b = second;
    return a->time != b->time ? by_value(&a->time, &b->time)
                              : (a->row > b->row) - (a->row < b->row);
}

static bool is_weekend(double time) {
    int64_t since_saturday = (((int64_t)floor(time / DAY) - 2) % 7 + 7) % 7;
    return since_saturday < 2;
}

static void sort_and_measure(timeline *line) {
    qsort(line->at, (size_t)line->count, sizeof *line->at, by_time);
    int64_t count = line->count - 1;
    double *steps = allocate(count, sizeof *steps);
    for (int64_t i = 0; i < count; i++) steps[i] = line->at[i + 1].time - line->at[i].time;
    qsort(steps, (size_t)count, sizeof *steps, by_value);
    line->step = count ? steps[(count - 1) / 2] : 1;
    release(steps);
    if (!line->is_dates) return;

    double days = line->step / DAY, months = round(days / 30.44);
    if (days >= 28 && fabs(days - 30.44 * months) < 3) line->months = (int64_t)months;
    line->month_ends = line->months > 0;
    line->weekdays_only = days == 1 && line->count > 5;
    int64_t on_one_day = 0;
    for (int64_t i = 0; i < line->count && (line->months || line->weekdays_only); i++) {
        date d = date_of(line->at[i].time);
        line->month_ends = line->month_ends && d.day == days_in_month(d.year, d.month);
        line->weekdays_only = line->weekdays_only && !is_weekend(line->at[i].time);
        on_one_day += d.day == date_of(line->at[0].time).day;
    }
    /* Every four weeks, or every 30 days, is not every month. */
    if (!line->month_ends && 2 * on_one_day <= line->count) line->months = 0;
}

double timeline_next(const timeline *line, double time) {
    if (line->months) {
        date d = date_of(time);
        d.month += line->months;
        int64_t last = days_in_month(d.year, d.month);
        d.day = line->month_ends ? last : least(d.day, last);
        return date_seconds(d);
    }
    do time += line->step;
    while (line->weekdays_only && is_weekend(time));
    return time;
}

static incidents gaps_in(const timeline *line) {
    incidents gaps = {0};
    for (int64_t i = 1; i < line->count; i++)
        if (fabs(line->at[i].time - timeline_next(line, line->at[i - 1].time)) >= line->step / 2)
            incident(&gaps, line->at[i].row);
    return gaps;
}

char *timeline_text(const timeline *line, double time) {
    if (!line->is_dates) return format("%.15g", time);
    date d = date_of(round(time * 1000) / 1000);
    buffer b = {0};
    append_format(&b, "%04" PRId64 "-%02" PRId64 "-%02" PRId64, d.year, d.month, d.day);
    if (d.clock == 0 && line->step >= DAY && !line->has_zone) return b.at;
    int minutes = (int)(d.clock / 60);
    bool is_fine = line->step != floor(line->step);
    append_format(&b, " %02d:%02d:%0*.*f%s", minutes / 60, minutes % 60, is_fine ? 6 : 2,
                  is_fine ? 3 : 0, fmod(d.clock, 60), line->has_zone ? "Z" : "");
    return b.at;
}

/* ---- Finding the column */

static bool is_date(const char *cell) {
    moment m;
    return date_parse(cell, DATES_DMY, &m) || date_parse(cell, DATES_MDY, &m) ||
           date_parse(cell, DATES_YMD, &m);
}

/* Whether the cell is a date and not also a number, as 20240131 is. */
static bool is_only_date(const char *cell) { return is_date(cell) && !is_number(cell); }

static bool is_clock(const char *cell) { return clock_parse(cell, &(moment){0}); }

static bool mostly(const table *t, int64_t column, bool (*test)(const char *cell)) {
    int64_t tried = least(t->rows, 50), passed = 0;
    for (int64_t i = 0; i < tried; i++) passed += test(table_cell(t, i * t->rows / tried, column));
    return 2 * passed > tried;
}

static bool sounds_like_time(const char *name) {
    static const char *const usual[] = {"date",  "time",  "datetime", "timestamp", "year",
                                        "month", "week",  "day",      "hour",      "period",
                                        "step",  "epoch", "t",        "ds",        "datum",
                                        "zeit",  "jahr",  "fecha",    "a\u00f1o",  "ann\u00e9e"};
    for (int i = 0; i < COUNT(usual); i++)
        if (same_name(name, usual[i])) return true;
    return false;
}

static double rough_number(const table *t, int64_t row, int64_t column) {
    double value;
    const char *cell = table_cell(t, row, column);
    return number_parse(cell, '.', &value) || number_parse(cell, ',', &value) ? value : NAN;
}

/* Whether the numbers run one way: unlike durations, and unlike months that start again each year.
 */
static bool runs_one_way(const table *t, int64_t column) {
    int64_t highs = 0, lows = 0;
    double high = -INFINITY, low = INFINITY;
    for (int64_t row = 0; row < t->rows; row++) {
        double value = rough_number(t, row, column);
        if (value > high) high = value, highs++;
        if (value < low) low = value, lows++;
    }
    return 10 * most(highs, lows) >= 9 * t->rows;
}

static int64_t find_time_column(const table *t, int64_t target) {
    int64_t best = -1;
    for (int64_t i = 0, best_merit = 0; i < t->columns; i++) {
        if (i == target) continue;
        bool named = sounds_like_time(t->names[i]);
        int64_t merit = mostly(t, i, is_only_date) ? 2 + named : named && runs_one_way(t, i);
        if (merit > best_merit) best = i, best_merit = merit;
    }
    return best;
}

/* ---- Reading it */

/* Gives the first row that is no date in this order, or -1. */
static int64_t read_dates(const table *t, int64_t order, timeline *line, bool *uses_order) {
    line->at = allocate(t->rows, sizeof *line->at);
    for (int64_t row = 0; row < t->rows; row++) {
        const char *cell = table_cell(t, row, line->column);
        char *joined = line->clock_column < 0
                           ? NULL
                           : format("%s %s", cell, table_cell(t, row, line->clock_column));
        moment m;
        bool parsed = date_parse(joined ? joined : cell, order, &m);
        release(joined);
        *uses_order = *uses_order || m.uses_order;
        if (!parsed) return row;
        line->at[row] = (instant){m.seconds, row};
        line->has_zone = line->has_zone || m.has_zone;
    }
    sort_and_measure(line);
    return -1;
}

static const char *const orders[] = {
    [DATES_DMY] = "day first", [DATES_MDY] = "month first", [DATES_YMD] = "year first"};

/* Whether the file runs neither from old to new nor from new to old. */
static bool is_shuffled(const timeline *line) {
    for (int64_t i = 1; i < line->count; i++)
        if (llabs(line->at[i].row - line->at[i - 1].row) != 1) return true;
    return false;
}

/* One slip, such as 30.02.24, rules out the true order and may leave a false one. */
static bool no_order_is_near(const table *t, int64_t column) {
    int64_t few = 1 + t->rows / 100;
    for (int64_t order = DATES_DMY; order <= DATES_YMD; order++) {
        incidents wrong = {0};
        for (int64_t row = 0; row < t->rows && wrong.count <= few; row++)
            if (!date_parse(table_cell(t, row, column), order, &(moment){0})) incident(&wrong, row);
        if (wrong.count > 0 && wrong.count <= few)
            return fail("%s: %s is not a date with the %s, unlike nearly all the others; mend it, "
                        "or name the order with --dates",
                        table_place(t, wrong.first_row, column),
                        quoted(table_cell(t, wrong.first_row, column)), orders[order]);
    }
    return true;
}

/* Sorting by a year that was guessed wrongly would scramble the series. */
static bool years_are_clear(const table *t, int64_t order, const timeline *line) {
    const instant *oldest = line->at, *newest = line->at + line->count - 1;
    const char *cell = table_cell(t, newest->row, line->column);
    int64_t first = date_of(oldest->time).year, last = date_of(newest->time).year;
    moment m;
    date_parse(cell, order, &m);
    bool may_be_days = m.may_lack_year && first > 2000 && last <= 2031 &&
                       (is_shuffled(line) || line->months == 12);
    bool may_wrap = m.lacks_century && first < 2000 && last >= 2050;
    return !(may_be_days || may_wrap) ||
           fail("%s: %s may %s; write the years with four digits",
                table_place(t, newest->row, line->column), quoted(cell),
                may_wrap ? "be in either century" : "be a day without a year");
}

/* The order named for this file, or else the one named for training if every date fits it. */
static int64_t known_order(const table *t, int64_t column) {
    if (t->dialect.named.dates != DATES_AUTO) return t->dialect.named.dates;
    int64_t order = t->dialect.trained.dates;
    for (int64_t row = 0; order != DATES_AUTO && row < t->rows; row++)
        if (!date_parse(table_cell(t, row, column), order, &(moment){0})) return DATES_AUTO;
    return order;
}

/* Of the orders in which every date is valid, takes the one that spaces the rows evenly. */
static bool choose_dates(const table *t, timeline *line) {
    const timeline blank = *line;
    int64_t known = known_order(t, line->column);
    int64_t chosen = 0, valid = 0, bad_row = 0, fewest_gaps = INT64_MAX;
    bool uses_order = false, is_tied = false;
    for (int64_t order = DATES_DMY; order <= DATES_YMD && (uses_order || !valid); order++) {
        if (known != DATES_AUTO && known != order) continue;
        timeline tried = blank;
        int64_t row = read_dates(t, order, &tried, &uses_order);
        bad_row = most(bad_row, row);
        if (row >= 0) continue;
        valid++;
        int64_t gaps = gaps_in(&tried).count;
        if (gaps <= fewest_gaps) is_tied = gaps == fewest_gaps;
        if (gaps < fewest_gaps) *line = tried, chosen = order, fewest_gaps = gaps;
    }
    if (!valid) {
        const char *cell = table_cell(t, bad_row, line->column);
        if (is_date(cell) && line->clock_column >= 0 &&
            !is_clock(table_cell(t, bad_row, line->clock_column)))
            return fail("%s: %s is not a time of day", table_place(t, bad_row, line->clock_column),
                        quoted(table_cell(t, bad_row, line->clock_column)));
        return fail("%s: %s is not a date%s", table_place(t, bad_row, line->column), quoted(cell),
                    is_date(cell) ? " with day, month and year in the order of the others" : "");
    }
    bool is_uneven = 20 * fewest_gaps > t->rows;
    if (valid == 1 && uses_order && known == DATES_AUTO && (is_uneven || is_shuffled(line)) &&
        !no_order_is_near(t, line->column))
        return false;
    if (valid == 1) return years_are_clear(t, chosen, line);
    int64_t row = least(1, t->rows - 1);
    if (is_tied || is_uneven)
        return fail("%s: in dates such as %s, day and month cannot be told apart; pass --dates "
                    "dmy, mdy or ymd",
                    table_place(t, row, line->column), quoted(table_cell(t, row, line->column)));
    warn("%s: dates such as %s are read with the %s, which spaces them evenly; --dates names "
         "another order",
         table_place(t, row, line->column), quoted(table_cell(t, row, line->column)),
         orders[chosen]);
    return years_are_clear(t, chosen, line);
}

/* 20240131, 202401 or 2024.01. */
static bool is_numeric_date(const char *cell) {
    size_t digits = strspn(cell, "0123456789");
    return (digits == 8 || digits == 6 || (digits == 4 && strlen(cell) == 7)) && is_date(cell);
}

static bool read_times(const table *t, timeline *line) {
    bool is_text = mostly(t, line->column, is_only_date);
    line->is_dates = true;
    for (int64_t row = 0; !is_text && line->is_dates && row < t->rows; row++)
        line->is_dates = is_numeric_date(table_cell(t, row, line->column));
    if (line->is_dates) {
        bool has_clock = strchr(table_cell(t, t->rows / 2, line->column), ':');
        for (int64_t i = 0; !has_clock && line->clock_column < 0 && i < t->columns; i++)
            if (sounds_like_time(t->names[i]) && mostly(t, i, is_clock)) line->clock_column = i;
        return choose_dates(t, line);
    }
    double *times;
    if (!numbers_read(t, line->column, &times)) return false;
    line->at = allocate(t->rows, sizeof *line->at);
    for (int64_t row = 0; row < t->rows; row++) {
        if (isnan(times[row]))
            return fail("%s: the time is missing", table_place(t, row, line->column));
        line->at[row] = (instant){times[row], row};
    }
    sort_and_measure(line);
    return true;
}

/* Years that repeat, beside a column of months, still tell which end of the file is the older. */
static bool years_fall(const table *t) {
    for (int64_t i = 0; i < t->columns; i++)
        if (same_name(t->names[i], "year"))
            return rough_number(t, 0, i) > rough_number(t, t->rows - 1, i);
    return false;
}

static bool count_rows(const table *t, bool was_asked, timeline *line) {
    for (int64_t i = 0; i < t->columns; i++) {
        const char *cell = table_cell(t, t->rows - 1, i);
        if (same_name(cell, "total") || same_name(cell, "sum"))
            return fail("%s: a row of totals is no part of a series; remove it",
                        table_place(t, t->rows - 1, i));
    }
    bool reversed = !was_asked && years_fall(t);
    if (!was_asked)
        warn("%s: no column gives each row a time, so the %s row is taken as the oldest; --time "
             "names one",
             t->path, reversed ? "last" : "first");
    line->step = 1;
    line->at = allocate(t->rows, sizeof *line->at);
    for (int64_t i = 0; i < t->rows; i++)
        line->at[i] = (instant){(double)i + 1, reversed ? t->rows - 1 - i : i};
    return true;
}

bool timeline_read(const table *t, const char *name, int64_t target, timeline *line) {
    *line = (timeline){name ? -1 : find_time_column(t, target), -1, .count = t->rows};
    if (name && *name && !table_column(t, name, &line->column)) return false;
    if (line->column < 0) return count_rows(t, name != NULL, line);
    if (!read_times(t, line)) return false;

    bool is_sorted = true;
    for (const instant *i = line->at + 1; i < line->at + line->count; i++) {
        if (i->time == i[-1].time)
            return fail(
                "%s: %s is also the time on line %" PRId32
                "; keep one row for each time, or pass --time '' to take the rows as they stand",
                table_place(t, i->row, line->column), quoted(table_cell(t, i->row, line->column)),
                t->lines.at[i[-1].row]);
        is_sorted = is_sorted && i->row > i[-1].row;
    }
    if (!is_sorted)
        note("%s: the rows are put in order of %s, oldest first", t->path,
             quoted(t->names[line->column]));
    table_warn(t, gaps_in(line), line->column,
               "the time since the row before is not the usual one, but counts as one step");
    return true;
}
