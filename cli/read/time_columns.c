/* The time is a column of dates if there is one, else a year with other parts beside it, else
   numbers under a heading such as "step". Parts are known by their headings, and are taken only if
   their cells fit.

   The parts are the year, quarter, month (also by name), ISO week, day of the month or year, time
   of day, hour, minute and second. Hour 24 is the midnight at the end of the day. 20240131 is a
   date under any heading, and 202405 is a week under "week". A spreadsheet's day number, such as
   45322.5, counts under a heading such as "date", or as a heading. Unix time may be in seconds,
   milliseconds, microseconds or nanoseconds.

   --time may name several parts, as in y,m,d. With --time '', a warning says if the last row is not
   the newest. */
#include "read/time_columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/dates.h"
#include "read/numbers.h"

enum { ROWS_SAMPLED = 50 };

/* ---- Headings. Each list has a space before and after every word. */

static const struct {
    const char *headings;
    int64_t lowest, highest;
} parts[TIME_PARTS] = {
    [WHOLE_TIME] = {" time timestamp period step epoch t zeit unix ts "},
    [YEAR_PART] = {" year yr yyyy yy jahr a\u00f1o ano anno ann\u00e9e annee jaar \u00e5r rok "
                   "isoyear \u5e74 ",
                   1, 9999},
    [QUARTER_PART] = {" quarter qtr q quartal trimestre kwartaal ", 1, 4},
    [MONTH_PART] =
        {" month mo mon mm mnth monthname monthnumber monat mes m\u00eas mois mese maand "
         "\u6708 ",
         1, 12},
    [WEEK_PART] = {" week wk weekofyear weeknumber weekno isoweek kw woche semana semaine ", 1, 53},
    [DAY_PART] = {" day dy dd dayofmonth dayofyear doy tag d\u00eda dia jour giorno dag \u65e5 ", 1,
                  366},
    [CLOCK_PART] = {" timeofday uhrzeit hora heure ora "},
    [HOUR_PART] = {" hour hr hh hourofday hourending he stunde hora heure ora uur ", 0, 2400},
    [MINUTE_PART] = {" minute min mi mn minuto ", 0, 59},
    [SECOND_PART] = {" second sec ss sekunde ", 0, 59},
};

static bool is_among(const char *name, const char *words) {
    char *key = name_key(name), *word = format(" %s ", key + (*key == '#'));
    bool found = strstr(words, word);
    release(key);
    release(word);
    return found;
}

bool heading_has_word(const char *name, const char *words) {
    buffer word = {0};
    bool found = false;
    for (const char *at = name; *at && !found;) {
        const char *start = at++;
        while (*start > '@' && *at > '@' && *at != '_' && *start != '_' &&
               !(*at <= 'Z' && at[-1] >= 'a'))
            at++;
        word.count = 0;
        append(&word, start, at - start);
        found = word.count > 1 && is_among(word.at, words);
    }
    release(word.at);
    return found;
}

bool sounds_like_date(const char *name) {
    return heading_has_word(name,
                            " date datetime timestamp datum fecha yyyymm yyyymmdd yearmonth ") ||
           is_among(name, " ds period yearmonth yearweek ") ||
           is_among(name, parts[DAY_PART].headings) || is_among(name, parts[WEEK_PART].headings) ||
           is_among(name, parts[MONTH_PART].headings);
}

bool names_calendar_part(const char *name) {
    return is_among(name, " year quarter month week weekday dayofweek dow dayofmonth dayofyear doy "
                          "weekofyear isoweek hourofday yr mnth timestamp ");
}

bool sounds_like_time(const char *name) {
    /* These short ones are parts of a time only beside other parts. */
    if (is_among(name, " min mi mn he q ")) return false;
    for (int part = 0; part < TIME_PARTS; part++)
        if (is_among(name, parts[part].headings)) return true;
    return sounds_like_date(name) || names_calendar_part(name);
}

/* ---- Cells */

bool is_date(const char *cell) {
    moment m;
    return date_parse(cell, DATES_DMY, &m) || date_parse(cell, DATES_MDY, &m) ||
           date_parse(cell, DATES_YMD, &m);
}

bool is_only_date(const char *cell) { return !is_number(cell) && is_date(cell); }

bool is_year_range(const char *cell) {
    char *plain = folded(cell), *end;
    long first = strtol(plain, &end, 10), second = -1;
    bool found =
        is_digit(*plain) && end == plain + 4 && (*end == '-' || *end == '/') && is_digit(end[1]);
    if (found) second = strtol(end + 1, &end, 10);
    found = found && !*end && second == (end == plain + 7 ? (first + 1) % 100 : first + 1);
    release(plain);
    return found;
}

static bool is_clock(const char *cell) { return clock_parse(cell, &(moment){0}); }

/* Such as 20240131 or 202401311300. Few other numbers of that length all pass for dates. */
static bool is_compact_date(const char *cell) {
    moment m;
    size_t digits = strspn(cell, "0123456789");
    return digits >= 8 && !cell[digits] && date_parse(cell, DATES_YMD, &m) &&
           llabs(date_of(m.seconds).year - 2000) < 400;
}

/* Seconds or their fractions since 1970, from 1979 to 2103. */
static bool is_unix_time(const char *cell) { return unix_unit(rough_number(cell)) > 0; }

static bool is_serial_date(const char *cell) { return is_serial_day(rough_number(cell)); }

double rough_number(const char *cell) {
    double value;
    return number_parse(cell, '.', &value) || number_parse(cell, ',', &value) ? value : NAN;
}

int64_t time_part_value(time_part part, const char *cell) {
    if (part == MONTH_PART && month_called(cell)) return month_called(cell);
    const char *digits = cell + strcspn(cell, "0123456789");
    double value = rough_number(part == YEAR_PART || strchr(cell, '-') ? cell : digits);
    if (part == YEAR_PART && strlen(cell) == 2) value += value < 69 ? 2000 : 1900;
    return value >= (double)parts[part].lowest && value <= (double)parts[part].highest &&
                   value == floor(value)
               ? (int64_t)value
               : -1;
}

/* ---- Columns */

static const char *sampled_cell(const table *t, int64_t column, int64_t i) {
    return table_cell(t, i * t->rows / least(t->rows, ROWS_SAMPLED), column);
}

static int64_t failures(const table *t, int64_t column, bool (*test)(const char *cell)) {
    int64_t failed = 0;
    for (int64_t i = 0; i < least(t->rows, ROWS_SAMPLED); i++)
        failed += !test(sampled_cell(t, column, i));
    return failed;
}

bool mostly(const table *t, int64_t column, bool (*test)(const char *cell)) {
    return 2 * failures(t, column, test) < least(t->rows, ROWS_SAMPLED);
}

static bool holds_part(const table *t, int64_t column, time_part part) {
    if (part == CLOCK_PART) return mostly(t, column, is_clock);
    int64_t tried = least(t->rows, ROWS_SAMPLED), passed = 0;
    for (int64_t i = 0; i < tried; i++)
        passed += time_part_value(part, sampled_cell(t, column, i)) >= 0;
    return 10 * passed >= 9 * tried;
}

static int64_t count_groups(const table *t, const int64_t *columns, int64_t count) {
    groups g = groups_find(t, columns, count);
    int64_t found = g.first_rows.count;
    groups_release(&g);
    return found;
}

static int by_pair(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* How many rows have the series and the cells of an earlier one. */
static int64_t count_repeats(const table *t, const column_list *columns, const groups *series) {
    groups g = groups_find(t, columns->at, columns->count);
    uint64_t *pairs = allocate(t->rows, sizeof *pairs);
    for (int64_t row = 0; row < t->rows; row++)
        pairs[row] = (uint64_t)series->of_row[row] << 32 | (uint64_t)g.of_row[row];
    qsort(pairs, (size_t)t->rows, sizeof *pairs, by_pair);
    int64_t repeats = 0;
    for (int64_t row = 1; row < t->rows; row++) repeats += pairs[row] == pairs[row - 1];
    release(pairs);
    groups_release(&g);
    return repeats;
}

/* Whether the numbers run one way in each series, unlike durations, and unlike months that start
   again each year. Rows in another order pass if a series has each number once, and there are few
   gaps between the numbers. */
static bool counts_steps(const table *t, int64_t column, const groups *series) {
    typedef struct range {
        double low, high;
    } range;
    range *seen = allocate(series->first_rows.count, sizeof *seen), all = {INFINITY, -INFINITY};
    int64_t highs = 0, lows = 0, whole = 0, adjacent = 0;
    double before = NAN;
    for (int64_t row = 0; row < t->rows; row++) {
        double value = rough_number(table_cell(t, row, column));
        range *r = &seen[series->of_row[row]];
        if (row == series->first_rows.at[series->of_row[row]]) *r = (range){INFINITY, -INFINITY};
        if (value > r->high) r->high = value, highs++;
        if (value < r->low) r->low = value, lows++;
        all = (range){fmin(all.low, value), fmax(all.high, value)};
        whole += value == floor(value);
        adjacent += fabs(value - before) <= 1;
        before = value;
    }
    release(seen);
    if (10 * most(highs, lows) >= 9 * t->rows) return true;
    /* Steps that start again belong to series that nobody has named, and must not be passed over.
     */
    if (is_among(t->names[column], " t step time timestep ") && whole == t->rows &&
        all.high - all.low > 1 && 10 * adjacent >= 8 * t->rows)
        return true;
    return whole == t->rows && all.high - all.low < 1.1 * (double)count_groups(t, &column, 1) &&
           count_repeats(t, &(column_list){&column, 1}, series) == 0;
}

typedef struct search {
    const table *table;
    const groups *series;
    column_list free; /* the columns that may be used */
    time_columns *found;
} search;

static void take(search *s, time_part part, int64_t column) {
    s->found->of[part] = column;
    PUSH(s->found->all, column);
}

static bool is_month_name(const char *cell) { return month_called(cell) > 0; }

/* Whether the cells say what they are, as "March" and "Q1" do. "M03" and "W09" do so under a
   heading such as "period", and elsewhere may be a machine and a warehouse. */
static bool spells_part(const table *t, int64_t column, time_part part) {
    static const char letters[TIME_PARTS] = {
        [QUARTER_PART] = 'Q', [MONTH_PART] = 'M', [WEEK_PART] = 'W'};
    const char *cell = table_cell(t, 0, column);
    if (part == MONTH_PART && is_month_name(cell)) return mostly(t, column, is_month_name);
    return letters[part] && *cell == letters[part] && is_digit(cell[1]) &&
           (part == QUARTER_PART || sounds_like_time(t->names[column]));
}

/* A column whose heading says so comes before one whose cells do. */
static int64_t find_part(const search *s, time_part part) {
    const table *t = s->table;
    for (int by_cells = 0; by_cells < 2; by_cells++)
        for (const int64_t *i = s->free.at; i < s->free.at + s->free.count; i++) {
            const char *name = t->names[*i];
            bool is_it = by_cells ? spells_part(t, *i, part)
                         : part == CLOCK_PART
                             ? sounds_like_time(name) || heading_has_word(name, " time ") ||
                                   !table_has_name(t, *i)
                             : is_among(name, parts[part].headings);
            if (is_it && !has_column(&s->found->all, *i) && holds_part(t, *i, part)) return *i;
        }
    return -1;
}

static bool take_part(search *s, time_part part) {
    int64_t column = find_part(s, part);
    if (column >= 0) take(s, part, column);
    return column >= 0;
}

/* Beside times that are complete, a column such as "hour" or "min" is something that was measured.
   That cannot be told from a row or two, and does not matter if the column never changes. */
static bool take_needed_part(search *s, time_part part) {
    const table *t = s->table;
    int64_t column = find_part(s, part);
    if (column < 0 ||
        (t->rows > 2 * s->series->first_rows.count && count_groups(t, &column, 1) > 1 &&
         5 * count_repeats(t, &s->found->all, s->series) <= t->rows))
        return false;
    take(s, part, column);
    return true;
}

static void take_time_of_day(search *s) {
    if (!take_part(s, CLOCK_PART) && take_needed_part(s, HOUR_PART) &&
        take_needed_part(s, MINUTE_PART))
        take_needed_part(s, SECOND_PART);
}

/* What goes with the year. A month beside a week is only a restatement of it. */
static void take_rest_of_date(search *s) {
    bool has_week = find_part(s, WEEK_PART) >= 0, has_day = find_part(s, DAY_PART) >= 0;
    if ((has_day || !has_week) && take_part(s, MONTH_PART)) {
        if (take_needed_part(s, DAY_PART)) take_time_of_day(s);
    } else if (take_part(s, WEEK_PART)) {
        take_needed_part(s, DAY_PART);
    } else if (take_needed_part(s, DAY_PART)) {
        take_time_of_day(s);
    } else {
        take_part(s, QUARTER_PART);
    }
}

static void take_whole_time(search *s, int64_t column) {
    take(s, WHOLE_TIME, column);
    const char *cell = table_cell(s->table, s->table->rows / 2, column);
    moment m;
    if (date_parse(cell, DATES_YMD, &m) && m.lacks_day && !take_needed_part(s, DAY_PART)) return;
    if (!strchr(cell, ':') && (is_date(cell) || sounds_like_date(s->table->names[column])))
        take_time_of_day(s);
}

/* Of several columns of dates, one that seldom changes is something like the day of the export. */
static int64_t find_dates(const search *s) {
    const table *t = s->table;
    int64_t best = -1, best_merit = 0;
    for (const int64_t *i = s->free.at; i < s->free.at + s->free.count; i++) {
        int64_t merit = mostly(t, *i, is_only_date) ? 4 : !failures(t, *i, is_compact_date) ? 2 : 0;
        if (!merit) continue;
        merit += sounds_like_time(t->names[*i]);
        int64_t ratio = 0;
        if (best >= 0) {
            int64_t own = count_groups(t, i, 1), other = count_groups(t, &best, 1);
            ratio = own > 2 * other ? 1 : other > 2 * own ? -1 : 0;
        }
        if (ratio > 0 || (ratio == 0 && merit > best_merit)) best = *i, best_merit = merit;
    }
    return best;
}

static int64_t find_numbers(const search *s) {
    const table *t = s->table;
    for (const int64_t *i = s->free.at; i < s->free.at + s->free.count; i++) {
        const char *name = t->names[*i];
        bool is_named = sounds_like_time(name);
        if (((is_named || heading_has_word(name, " time unix epoch ")) &&
             !failures(t, *i, is_unix_time)) ||
            (sounds_like_date(name) &&
             (!failures(t, *i, is_date) || !failures(t, *i, is_serial_date))) ||
            !failures(t, *i, is_year_range) || (is_named && counts_steps(t, *i, s->series)))
            return *i;
    }
    return -1;
}

static void look_for_times(search *s) {
    int64_t dates = find_dates(s), year = find_part(s, YEAR_PART);
    /* A column with one date throughout, beside years, is not the time. */
    if (dates >= 0 && (year < 0 || count_groups(s->table, &dates, 1) > 1 || s->table->rows == 1)) {
        take_whole_time(s, dates);
        return;
    }
    if (year >= 0) {
        take(s, YEAR_PART, year);
        take_rest_of_date(s);
        if (s->found->all.count > 1) return;
        s->found->of[YEAR_PART] = -1;
        s->found->all.count = 0;
    }
    int64_t numbers = find_numbers(s);
    if (numbers >= 0 || year >= 0) take_whole_time(s, numbers >= 0 ? numbers : year);
}

/* Several columns that the user named are known by their headings, or else by their order. */
static bool take_named(search *s, const column_list *named) {
    static const time_part usual[] = {YEAR_PART, MONTH_PART,  DAY_PART,
                                      HOUR_PART, MINUTE_PART, SECOND_PART};
    const table *t = s->table;
    int64_t next = 0;
    for (const int64_t *i = named->at; i < named->at + named->count; i++) {
        int part = mostly(t, *i, is_clock)                                   ? CLOCK_PART
                   : mostly(t, *i, is_date) || mostly(t, *i, is_serial_date) ? WHOLE_TIME
                                                                             : TIME_PARTS;
        for (int p = TIME_PARTS - 1; p > WHOLE_TIME && part == TIME_PARTS; p--)
            if (p != CLOCK_PART && is_among(t->names[*i], parts[p].headings)) part = p;
        if (part == TIME_PARTS && next < COUNT(usual)) part = (int)usual[next];
        if (part == TIME_PARTS || s->found->of[part] >= 0) break;
        take(s, (time_part)part, *i);
        while (next < COUNT(usual) && (int)usual[next] <= (part == WHOLE_TIME ? DAY_PART : part))
            next++;
    }
    return (s->found->all.count == named->count &&
            (s->found->of[WHOLE_TIME] >= 0) != (s->found->of[YEAR_PART] >= 0)) ||
           misuse("%s: the columns of --time do not make a time; name a date and a time of day, or "
                  "the year, month, day, hour and minute in that order",
                  t->path);
}

bool time_columns_find(const table *t, const char *named, const column_list *taken,
                       const groups *series, time_columns *found) {
    *found = (time_columns){0};
    for (int part = 0; part < TIME_PARTS; part++) found->of[part] = -1;
    search s = {t, series, .found = found};
    RESERVE(s.free, t->columns);
    for (int64_t i = 0; i < t->columns; i++)
        if (!has_column(taken, i)) PUSH(s.free, i);
    if (!named) {
        look_for_times(&s);
        return true;
    }
    column_list columns = {0};
    if (!columns_named(t, named, &columns)) return false;
    if (columns.count != 1) return columns.count == 0 || take_named(&s, &columns);
    int64_t column = columns.at[0];
    if (is_among(t->names[column], parts[YEAR_PART].headings) &&
        count_repeats(t, &columns, series) > 0) {
        take(&s, YEAR_PART, column);
        take_rest_of_date(&s);
        if (found->all.count > 1) return true;
        found->of[YEAR_PART] = -1;
        found->all.count = 0;
    }
    take_whole_time(&s, column);
    return true;
}
