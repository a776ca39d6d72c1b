/* Turns the cells of the time columns into numbers, once for each distinct spelling. Where dates
   can be read in several orders, the one that spaces them most evenly is taken. The model remembers
   --dates for later files whose dates all fit that order. Years of two digits mean 1969 to 2068.
   They are refused if the series seems to cross that border, or if they may be days of the month,
   as in 24-Jan. */
#include "read/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"
#include "read/spacing.h"

char *timeline_place(const table *t, const timeline *line, int64_t row) {
    const column_list *all = &line->columns.all;
    buffer text = {0};
    for (int64_t i = 0; i < all->count; i++)
        append_format(&text, "%s%s", i ? " " : "", table_cell(t, row, all->at[i]));
    return format("%s: %s", table_place(t, row, all->at[0]), quoted(text.at));
}

static int64_t count_of(const timeline *line) { return line->texts.first_rows.count; }

static const char *part_cell(const table *t, const timeline *line, int64_t i, time_part part) {
    return table_cell(t, line->texts.first_rows.at[i], line->columns.of[part]);
}

static char *part_place(const table *t, const timeline *line, int64_t i, time_part part) {
    return format("%s: %s", table_place(t, line->texts.first_rows.at[i], line->columns.of[part]),
                  quoted(part_cell(t, line, i, part)));
}

static void set_offset(timeline *line, int64_t i, const moment *m) {
    if (m->has_zone && !line->offsets) line->offsets = allocate(count_of(line), sizeof(double));
    if (m->has_zone) line->offsets[i] = m->offset;
}

/* ---- The order of day, month and year */

static const char *const orders[] = {
    [DATES_DMY] = "day first", [DATES_MDY] = "month first", [DATES_YMD] = "year first"};

/* The dates as one order reads them. */
typedef struct reading {
    timeline line;
    incidents wrong; /* numbered as the spellings are */
    bool uses_order, lacks_century, may_lack_year;
    int64_t oldest, newest;
} reading;

/* Gives up after `patience` cells that are no date. */
static reading read_in_order(const table *t, const timeline *line, int64_t order,
                             int64_t patience) {
    reading r = {*line};
    double *times = r.line.times = allocate(count_of(line), sizeof *times);
    r.line.lacks_day = true;
    for (int64_t i = 0; i < count_of(line) && r.wrong.count <= patience; i++) {
        moment m;
        if (!date_parse(part_cell(t, line, i, WHOLE_TIME), order, &m)) {
            incident(&r.wrong, i);
            continue;
        }
        times[i] = m.seconds;
        set_offset(&r.line, i, &m);
        r.line.lacks_day &= m.lacks_day;
        r.uses_order |= m.uses_order;
        r.lacks_century |= m.lacks_century;
        r.may_lack_year |= m.may_lack_year;
        if (times[i] < times[r.oldest]) r.oldest = i;
        if (times[i] > times[r.newest]) r.newest = i;
    }
    return r;
}

/* Counts the times that do not follow the one before by a step, and gives the number of all. */
static int64_t count_gaps(const timeline *line, int64_t *distinct) {
    entries e = {allocate(count_of(line), sizeof *e.at), count_of(line)};
    for (int64_t i = 0; i < e.count; i++) e.at[i] = (entry){line->times[i], .counts = true};
    time_list times = distinct_times(&e);
    *distinct = e.count = times.count;
    for (int64_t i = 0; i < e.count; i++) e.at[i].time = times.at[i];
    calendar c = {.is_dates = true};
    spacing_learn(&e, &c);
    /* With day and month swapped, the first of each month looks like twelve days of every January.
     */
    if (c.closed_months) c.weeks = (cycle){0};
    int64_t gaps = 0;
    for (int64_t i = 0, slot, before = 0; i < e.count; i++, before = slot) {
        calendar_slot(&c, calendar_tick(&c, times.at[i]), &slot);
        gaps += i > 0 && (c.is_irregular || slot != before + 1);
    }
    release(e.at);
    release(times.at);
    /* And the first twelve days of a month look like a year that is closed in some months. */
    return gaps + (c.months && c.ticks.length);
}

/* Whether the file runs neither from old to new nor from new to old. */
static bool is_shuffled(const timeline *line) {
    bool rises = false, falls = false;
    for (int64_t i = 1; i < count_of(line); i++) {
        rises |= line->times[i] > line->times[i - 1];
        falls |= line->times[i] < line->times[i - 1];
    }
    return rises && falls;
}

/* One slip, such as 30.02.24, rules out the true order and may leave a false one. */
static bool no_order_is_near(const table *t, const timeline *line) {
    int64_t few = 1 + count_of(line) / 100;
    for (int64_t order = DATES_DMY; order <= DATES_YMD; order++) {
        reading r = read_in_order(t, line, order, few);
        release(r.line.times);
        if (r.wrong.count > 0 && r.wrong.count <= few && r.wrong.count < count_of(line))
            return fail("%s is not a date with the %s, unlike nearly all the others; mend it, "
                        "or name the order with --dates",
                        part_place(t, line, r.wrong.first_row, WHOLE_TIME), orders[order]);
    }
    return true;
}

/* Sorting by a year that was guessed wrongly would scramble the series. */
static bool years_are_clear(const table *t, const reading *r) {
    const timeline *line = &r->line;
    int64_t first = date_of(line->times[r->oldest]).year,
            last = date_of(line->times[r->newest]).year, in_one_month = 0;
    for (int64_t i = 1; r->may_lack_year && i < count_of(line); i++)
        in_one_month += date_of(line->times[i]).month == date_of(line->times[i - 1]).month;
    bool may_be_days = r->may_lack_year && first > 2000 && last <= 2031 &&
                       (2 * in_one_month >= count_of(line) ||
                        (is_digit(*part_cell(t, line, 0, WHOLE_TIME)) && is_shuffled(line)));
    bool may_wrap = r->lacks_century && first < 2000 && last >= 2050;
    return !(may_be_days || may_wrap) ||
           fail("%s may %s; write the years with four digits",
                part_place(t, line, r->newest, WHOLE_TIME),
                may_wrap ? "be in either century" : "be a day without a year");
}

static bool no_date(const table *t, const timeline *line, int64_t i) {
    const char *cell = part_cell(t, line, i, WHOLE_TIME);
    if (!*cell)
        return fail("%s: the time is missing",
                    table_place(t, line->texts.first_rows.at[i], line->columns.of[WHOLE_TIME]));
    return fail("%s is not a date%s", part_place(t, line, i, WHOLE_TIME),
                is_date(cell) ? " with day, month and year in the order of the others" : "");
}

/* Takes the order named for this file, or else the one named for training if every date fits it, or
   else of those in which every date is valid the one that spaces them evenly. */
static bool read_dates(const table *t, timeline *line) {
    int64_t named = t->dialect.named.dates, known = named ? named : t->dialect.trained.dates;
    reading best = read_in_order(t, line, known ? known : DATES_DMY, 0);
    if (named && best.wrong.count) return no_date(t, line, best.wrong.first_row);
    if (!best.wrong.count && (known || !best.uses_order)) {
        *line = best.line;
        return years_are_clear(t, &best);
    }
    int64_t chosen = 0, valid = 0, bad = 0, fewest_gaps = INT64_MAX, distinct = 0;
    bool is_tied = false;
    for (int64_t order = DATES_DMY; order <= DATES_YMD; order++) {
        reading r = order == DATES_DMY && !known ? best : read_in_order(t, line, order, 0);
        bad = most(bad, r.wrong.first_row);
        if (r.wrong.count) continue;
        if (valid &&
            !memcmp(r.line.times, best.line.times, (size_t)count_of(line) * sizeof(double)))
            continue;
        valid++;
        int64_t gaps = count_gaps(&r.line, &distinct);
        if (gaps <= fewest_gaps) is_tied = gaps == fewest_gaps;
        if (gaps < fewest_gaps) best = r, chosen = order, fewest_gaps = gaps;
    }
    if (!valid) return no_date(t, line, bad);
    bool is_uneven = 20 * fewest_gaps > distinct;
    if (valid == 1 && (is_uneven || is_shuffled(&best.line)) && !no_order_is_near(t, line))
        return false;
    int64_t row = least(1, t->rows - 1), column = line->columns.of[WHOLE_TIME];
    if (valid > 1 && (is_tied || is_uneven))
        return fail("%s: in dates such as %s, day and month cannot be told apart; pass --dates "
                    "dmy, mdy or ymd",
                    table_place(t, row, column), quoted(table_cell(t, row, column)));
    if (valid > 1)
        warn("%s: dates such as %s are read with the %s, which spaces them evenly; --dates names "
             "another order",
             table_place(t, row, column), quoted(table_cell(t, row, column)), orders[chosen]);
    *line = best.line;
    return years_are_clear(t, &best);
}

/* ---- Numbers, which may stand for dates */

/* 20240131, 2024013113, 202401 or 2024.01. */
static bool is_numeric_date(const char *cell) {
    size_t digits = strspn(cell, "0123456789");
    return (digits >= 6 || (digits == 4 && strlen(cell) == 7)) && is_date(cell);
}

/* 202405 for the fifth week. */
static bool is_numeric_week(const char *cell) {
    return strlen(cell) == 6 && strspn(cell, "0123456789") == 6 && strchr("12", *cell) &&
           time_part_value(WEEK_PART, cell + 4) > 0;
}

static int64_t count_failing(const table *t, const timeline *line, bool (*test)(const char *cell),
                             int64_t patience) {
    int64_t failed = 0;
    for (int64_t i = 0; i < count_of(line) && failed <= patience; i++)
        failed += !test(part_cell(t, line, i, WHOLE_TIME));
    return failed;
}

/* Under a heading such as "time", 45322 may as well be seconds. But only days have fractions such
   as .04167 and .08333, which are all whole minutes. */
static bool has_minutes_of_days(const timeline *line) {
    bool is_telling = false;
    for (int64_t i = 0; i < count_of(line); i++) {
        if (fabs(remainder(line->times[i] * DAY, 60)) > 1) return false;
        is_telling |= fabs(remainder(line->times[i] * 1000, 1)) > 0.01;
    }
    return is_telling;
}

static bool read_numbers(const table *t, timeline *line) {
    int64_t column = line->columns.of[WHOLE_TIME];
    const char *name = t->names[column];
    double *cells, low = INFINITY, high = -INFINITY;
    if (!numbers_read(t, column, &cells)) return false;
    line->times = allocate(count_of(line), sizeof *line->times);
    for (int64_t i = 0; i < count_of(line); i++) {
        int64_t row = line->texts.first_rows.at[i];
        if (isnan(cells[row])) return fail("%s: the time is missing", table_place(t, row, column));
        line->times[i] = cells[row];
        low = fmin(low, cells[row]);
        high = fmax(high, cells[row]);
    }
    release(cells);
    double unit =
        unix_unit(high) == unix_unit(low) && !same_name(name, "step") ? unix_unit(low) : 0;
    bool is_serial = is_serial_day(low) && is_serial_day(high) &&
                     (sounds_like_date(name) || has_minutes_of_days(line));
    line->is_dates = unit > 0 || is_serial;
    if (!line->is_dates) return true;
    for (int64_t i = 0; i < count_of(line); i++)
        line->times[i] = is_serial ? serial_seconds(line->times[i]) : line->times[i] / unit;
    if (!is_serial) line->offsets = allocate(count_of(line), sizeof *line->offsets);
    note("%s is read as %s", part_place(t, line, 0, WHOLE_TIME),
         is_serial ? "a spreadsheet's number of a day" : "Unix time");
    return true;
}

static bool read_whole_times(const table *t, timeline *line) {
    int64_t column = line->columns.of[WHOLE_TIME];
    if (count_of(line) > 1 && !count_failing(t, line, is_year_range, 0)) {
        line->times = allocate(count_of(line), sizeof *line->times);
        for (int64_t i = 0; i < count_of(line); i++)
            line->times[i] = (double)strtol(folded(part_cell(t, line, i, WHOLE_TIME)), NULL, 10);
        return true;
    }
    line->is_dates = true;
    if (mostly(t, column, is_only_date)) return read_dates(t, line);
    if (strstr(name_key(t->names[column]), "week") && !count_failing(t, line, is_numeric_week, 0)) {
        line->times = allocate(count_of(line), sizeof *line->times);
        for (int64_t i = 0; i < count_of(line); i++) {
            int64_t number = (int64_t)rough_number(part_cell(t, line, i, WHOLE_TIME));
            line->times[i] = date_seconds(monday_of_week(number / 100, number % 100));
        }
        return true;
    }
    /* A few slips among 20240131 and its like are wrong dates, and do not make all of them numbers.
     */
    int64_t few = strlen(part_cell(t, line, 0, WHOLE_TIME)) == 8 ? count_of(line) / 20 : 0;
    return count_failing(t, line, is_numeric_date, few) <= few ? read_dates(t, line)
                                                               : read_numbers(t, line);
}

/* ---- Times that are spread over columns */

static bool read_part(const table *t, const timeline *line, int64_t i, time_part part,
                      int64_t *value) {
    static const char *const nouns[TIME_PARTS] = {
        [YEAR_PART] = "a year",     [QUARTER_PART] = "a quarter", [MONTH_PART] = "a month",
        [WEEK_PART] = "a week",     [DAY_PART] = "a day",         [HOUR_PART] = "an hour",
        [MINUTE_PART] = "a minute", [SECOND_PART] = "a second"};
    if (line->columns.of[part] < 0) return true;
    *value = time_part_value(part, part_cell(t, line, i, part));
    return *value >= 0 || fail("%s is not %s", part_place(t, line, i, part), nouns[part]);
}

static bool read_spread_date(const table *t, timeline *line, int64_t i) {
    const int64_t *of = line->columns.of;
    date d = of[WHOLE_TIME] >= 0 ? date_of(line->times[i]) : (date){0, 1, 1};
    int64_t quarter = 0, week = 0, day = 1;
    if (!read_part(t, line, i, YEAR_PART, &d.year) ||
        !read_part(t, line, i, QUARTER_PART, &quarter) ||
        !read_part(t, line, i, MONTH_PART, &d.month) || !read_part(t, line, i, WEEK_PART, &week) ||
        !read_part(t, line, i, DAY_PART, &day))
        return false;
    int64_t days = of[MONTH_PART] >= 0 || of[WHOLE_TIME] >= 0 ? days_in_month(d.year, d.month)
                   : week                                     ? 7
                                                              : 337 + days_in_month(d.year, 2);
    if (day > days)
        return fail("%s is not a date", timeline_place(t, line, line->texts.first_rows.at[i]));
    if (of[MONTH_PART] < 0 && quarter) d.month = 3 * quarter - 2;
    if (week && (of[MONTH_PART] < 0 || of[DAY_PART] < 0)) d = monday_of_week(d.year, week);
    line->times[i] = date_seconds(d) + (double)(day - 1) * DAY;
    return true;
}

static bool add_times_of_day(const table *t, timeline *line) {
    /* The day on which clocks go back may have an hour 25. Beyond that, 130 means 1:30. */
    enum { LAST_HOUR = 25 };
    const int64_t *of = line->columns.of;
    bool has_minutes = false;
    for (int64_t i = 0; of[HOUR_PART] >= 0 && i < count_of(line); i++)
        has_minutes |= time_part_value(HOUR_PART, part_cell(t, line, i, HOUR_PART)) >= 100;
    for (int64_t i = 0; i < count_of(line); i++) {
        moment m = {0};
        int64_t hour = 0, minute = 0, second = 0;
        if (of[CLOCK_PART] >= 0 && !clock_parse(part_cell(t, line, i, CLOCK_PART), &m))
            return fail("%s is not a time of day", part_place(t, line, i, CLOCK_PART));
        if (!read_part(t, line, i, HOUR_PART, &hour) ||
            !read_part(t, line, i, MINUTE_PART, &minute) ||
            !read_part(t, line, i, SECOND_PART, &second))
            return false;
        if (has_minutes) minute += hour % 100, hour /= 100;
        if (hour > LAST_HOUR || minute > 59)
            return fail("%s is not an hour", part_place(t, line, i, HOUR_PART));
        line->times[i] += m.seconds + (double)((least(hour, 24) * 60 + minute) * 60 + second);
        set_offset(line, i, &m);
    }
    return true;
}

static bool read_columns(const table *t, timeline *line) {
    const int64_t *of = line->columns.of, first = line->columns.all.at[0];
    line->texts = groups_find(t, line->columns.all.at, line->columns.all.count);
    line->name = !table_has_name(t, first) ? "time"
                 : of[WHOLE_TIME] >= 0     ? t->names[first]
                                           : "date";
    if (of[WHOLE_TIME] < 0) {
        line->times = allocate(count_of(line), sizeof *line->times);
        line->is_dates = true;
        line->lacks_day = of[MONTH_PART] >= 0 && of[WEEK_PART] < 0;
    } else if (!read_whole_times(t, line)) {
        return false;
    }
    if (line->columns.all.count == 1) return true;
    if (!line->is_dates) {
        /* Such as the number of a day, beside the time of that day. */
        for (int64_t i = 0; i < count_of(line); i++) line->times[i] *= DAY;
        if (!add_times_of_day(t, line)) return false;
        for (int64_t i = 0; i < count_of(line); i++) line->times[i] /= DAY;
        return true;
    }
    line->lacks_day &= of[DAY_PART] < 0;
    for (int64_t i = 0; i < count_of(line); i++)
        if (!read_spread_date(t, line, i)) return false;
    return add_times_of_day(t, line);
}

/* 13:00-14:00 reads as a time and its zone. It is a range if that zone moves with the clock. */
static bool has_ranges_for_zones(const timeline *line) {
    double length = NAN, offset = 0;
    bool moves = false;
    for (int64_t i = 0; i < count_of(line); i++) {
        if (line->offsets[i] == 0) continue;
        double own = fmod(2 * DAY - line->offsets[i] - date_of(line->times[i]).clock, DAY);
        if (isnan(length)) length = own, offset = line->offsets[i];
        if (own != length) return false;
        moves |= line->offsets[i] != offset;
    }
    return moves;
}

bool timeline_read(const table *t, timeline *line) {
    if (!read_columns(t, line)) return false;
    if (line->offsets && has_ranges_for_zones(line)) line->offsets = NULL;
    return true;
}
