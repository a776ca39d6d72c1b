/* Tells the shape of a table from the flags and the headings, and turns each shape into the same
   list of entries.

   Headings that are times may be dates, years or numbers after a prefix, such as d_17. A table with
   a row for each year takes --series too, if it has several series.

   `eval` and `predict` also read another shape than the model was trained on, and a single series
   without the series column. If a model was trained with --series and has no other inputs, and the
   file has neither its target nor its series column, each column is read as a series, with a
   warning. */
#include "read/sheet.h"

#include <math.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/headings.h"
#include "read/numbers.h"
#include "read/restating.h"
#include "read/spellings.h"

#define WIDE_KEY "series"
#define WIDE_TARGET "value"

char *entry_place(const sheet *s, const entry *e) {
    const table *t = &s->table;
    if (s->shape == ROW_A_SERIES || s->shape == ROW_A_YEAR || !s->has_times)
        return format("%s: %s", table_place(t, e->row, e->column), quoted(t->names[e->column]));
    return timeline_place(t, &s->line, e->row);
}

bool sheet_numbers(sheet *s, int64_t column, bool is_named) {
    return s->cells[column] ||
           (numbers_read(&s->table, column, &s->cells[column]) &&
            numbers_check_markers(&s->table, column, is_named, s->cells[column]));
}

/* ---- The shape */

static int64_t find_years(const sheet *s, const char *named) {
    if (named && *named) return column_called(&s->table, named);
    for (int64_t i = 0; i < s->table.columns; i++)
        if (!has_column(&s->keys, i) && !has_column(&s->targets, i) &&
            mostly(&s->table, i, is_year))
            return i;
    return -1;
}

/* A later file may lack them, as it may hold a single series or have another shape. */
static bool find_keys(sheet *s, const char *named, bool is_later) {
    if (!named) return true;
    messages before = hush();
    bool found = columns_named(&s->table, named, &s->keys);
    unhush(before);
    return found || (is_later && !s->keys.count) || columns_named(&s->table, named, &s->keys);
}

static bool has_time_column(const sheet *s) {
    const table *t = &s->table;
    for (int64_t i = 0; i < t->columns; i++)
        if (!has_column(&s->keys, i) && !has_column(&s->targets, i) &&
            (mostly(t, i, is_only_date) || (sounds_like_time(t->names[i]) && numbers_fill(t, i))))
            return true;
    return false;
}

/* Where no column is the target, the headings may be times. */
static bool try_time_headings(sheet *s, const panel_layout *layout) {
    s->targets = find_month_headings(&s->table);
    if (s->targets.count && find_years(s, layout->time) >= 0) {
        s->shape = ROW_A_YEAR;
        return true;
    }
    s->targets.count = 0;
    text_list texts = find_time_headings(&s->table, &s->keys, &s->targets);
    /* Under "store 1" and "store 2", beside a column of times, the series are the columns. */
    if (s->targets.count && !is_only_date(texts.at[0]) &&
        (s->keys.count ? !is_year(texts.at[0]) && has_time_column(s)
                       : !is_year(texts.at[0]) || has_time_column(s)))
        s->targets.count = 0;
    if (s->targets.count) s->shape = ROW_A_SERIES;
    return s->targets.count > 0;
}

/* Leaves the targets empty where they are to be all the numeric columns. */
static bool find_shape(sheet *s, const panel_layout *layout, const names *trained) {
    const table *t = &s->table;
    bool is_later = trained->count > 0, wants_all = strcmp(layout->target, "*") == 0;
    int64_t count, column = column_called(t, layout->target);
    char **named = split_list(layout->target, &count);
    bool was_wide = is_later && (wants_all || count > 1) && !strcmp(trained->at[0], WIDE_TARGET);
    if (column < 0 && was_wide) {
        column = column_called(t, WIDE_TARGET);
        int64_t key = column_called(t, WIDE_KEY);
        if (column >= 0 && key >= 0 && !s->keys.count) PUSH(s->keys, key);
    }
    if (column >= 0) {
        PUSH(s->targets, column);
        s->target_name = t->names[column];
        return true;
    }
    s->target_name = wants_all || count > 1 ? WIDE_TARGET : layout->target;
    s->shape = COLUMN_A_SERIES;
    for (int64_t i = 0; count > 1 && i < count; i++) {
        column = column_called(t, named[i]);
        if (column >= 0 && !has_column(&s->targets, column)) PUSH(s->targets, column);
        if (column < 0 && !was_wide) return table_column(t, named[i], &column);
    }
    if (s->targets.count || try_time_headings(s, layout) || wants_all) return true;
    bool was_long = is_later && layout->series && *layout->series && !s->keys.count;
    return (was_long && trained->count == 1) ||
           table_column(t, count > 1 ? named[0] : layout->target, &column);
}

/* A series may itself rise by one in each row, so the heading must agree. */
static bool is_index(const sheet *s, int64_t column) {
    const char *name = s->table.names[column];
    return (sounds_like_time(name) || heading_has_word(name, " id no index row unnamed ")) &&
           restates_time(&s->table, &s->line, column);
}

static bool take_numeric_columns(sheet *s, const panel_layout *layout) {
    const table *t = &s->table;
    column_list others = {0};
    if ((layout->inputs && !columns_named(t, layout->inputs, &others)) ||
        (layout->known && !columns_named(t, layout->known, &others)))
        return false;
    for (int64_t i = 0; i < t->columns; i++) {
        if (has_column(&s->keys, i) || has_column(&others, i) ||
            has_column(&s->line.columns.all, i))
            continue;
        const char *flaw = !numbers_fill(t, i)                       ? "it is not numeric"
                           : t->header_line && !table_has_name(t, i) ? "it has no name"
                           : is_index(s, i)                          ? "it restates the time"
                                                                     : NULL;
        if (flaw)
            note("%s: column %" PRId64 " (%s) is not a series: %s", t->path, i + 1,
                 quoted(t->names[i]), flaw);
        else
            PUSH(s->targets, i);
    }
    if (strcmp(layout->target, "*") == 0)
        return s->targets.count || fail("%s: has no numeric column beside the time", t->path);
    /* One other column is more likely a mistake than a series. */
    int64_t column;
    if (s->targets.count < 2) return table_column(t, layout->target, &column);
    warn("%s: there is no column %s, so each numeric column is taken as a series of it", t->path,
         quoted(layout->target));
    return true;
}

/* ---- Entries */

/* Without --series, rows that are series are named by the first column that differs in each. */
static void find_row_names(sheet *s) {
    for (int64_t i = 0; i < s->table.columns && !s->keys.count && s->table.rows > 1; i++) {
        if (has_column(&s->targets, i)) continue;
        groups g = groups_find(&s->table, &i, 1);
        if (g.first_rows.count == s->table.rows) PUSH(s->keys, i);
        groups_release(&g);
    }
}

static bool name_series(sheet *s, const panel_layout *layout, const groups *rows) {
    const table *t = &s->table;
    bool is_wide = s->shape == COLUMN_A_SERIES;
    for (int64_t i = 0; i < s->keys.count; i++)
        PUSH(s->key_names, s->keys.count == 1 && !table_has_name(t, s->keys.at[i]) && !is_wide
                               ? WIDE_KEY
                               : t->names[s->keys.at[i]]);
    if (is_wide)
        PUSH(s->key_names,
             !s->keys.count && layout->series && *layout->series ? layout->series : WIDE_KEY);
    for (int64_t g = 0; g < rows->first_rows.count; g++)
        for (int64_t j = 0; j < (is_wide ? s->targets.count : 1); j++) {
            const char **cells = allocate(s->key_names.count, sizeof *cells);
            for (int64_t i = 0; i < s->keys.count; i++)
                cells[i] = table_cell(t, rows->first_rows.at[g], s->keys.at[i]);
            if (s->keys.count == 1 && !*cells[0] && rows->first_rows.count > 1)
                return fail("%s: the row names no series; write the name in every row",
                            table_place(t, rows->first_rows.at[g], s->keys.at[0]));
            if (is_wide) cells[s->keys.count] = t->names[s->targets.at[j]];
            PUSH(s->key_cells, cells);
        }
    return true;
}

static void read_ignored_times(sheet *s, const column_list *taken, const groups *series) {
    timeline line = {0};
    messages before = hush();
    if (time_columns_find(&s->table, NULL, taken, series, &line.columns) &&
        line.columns.all.count && timeline_read(&s->table, &line))
        s->ignored = line;
    unhush(before);
}

/* A stored model may have years that repeat as an input. Its rows are counted, from the end at
   which the years are lowest. */
static bool has_time_as_input(sheet *s, const names *resumed) {
    const table *t = &s->table;
    const column_list *all = &s->line.columns.all;
    if (!resumed || all->count != 1 || names_find(resumed, t->names[all->at[0]]) < 0 ||
        s->line.texts.first_rows.count == t->rows)
        return false;
    s->is_reversed = timeline_time(&s->line, 0) > timeline_time(&s->line, t->rows - 1);
    s->line = (timeline){0};
    return true;
}

static bool read_row_times(sheet *s, const panel_layout *layout, const groups *series) {
    const table *t = &s->table;
    column_list taken = {0};
    for (int64_t i = 0; i < s->keys.count; i++) PUSH(taken, s->keys.at[i]);
    for (int64_t i = 0; i < s->targets.count; i++) PUSH(taken, s->targets.at[i]);
    if (!time_columns_find(t, layout->time, &taken, series, &s->line.columns)) return false;
    for (int64_t i = 0; i < taken.count; i++)
        if (has_column(&s->line.columns.all, taken.at[i]))
            return misuse("%s and --time name the same column",
                          i < s->keys.count ? "--series" : "--target");
    if (s->line.columns.all.count) {
        if (!timeline_read(t, &s->line)) return false;
        if (layout->time || !has_time_as_input(s, layout->resumed)) return true;
    }
    s->has_times = false;
    s->line.name = "row";
    if (layout->time)
        read_ignored_times(s, &taken, series);
    else
        warn("%s: no column gives each row a time, so the %s row is taken as the oldest; --time "
             "names one",
             t->path, s->is_reversed ? "last" : "first");
    return true;
}

static bool list_entries(sheet *s, const panel_layout *layout, const groups *series) {
    const table *t = &s->table;
    int64_t width = s->targets.count,
            years = s->shape == ROW_A_YEAR ? find_years(s, layout->time) : -1;
    double *times = allocate(width, sizeof *times);
    int32_t *rows_so_far = allocate(series->first_rows.count, sizeof *rows_so_far);
    if (s->shape == ROW_A_SERIES && !read_time_headings(t, &s->keys, &s->line, times)) return false;
    for (int64_t j = 0; j < width; j++) {
        if (!sheet_numbers(s, s->targets.at[j], true)) return false;
        if (years >= 0) times[j] = (double)month_of_heading(t->names[s->targets.at[j]]);
    }
    if (years >= 0)
        s->line = (timeline){.name = "date",
                             .is_dates = true,
                             .lacks_day = month_called(t->names[s->targets.at[0]])};
    RESERVE(s->entries, t->rows * width);
    for (int32_t row = 0; row < t->rows; row++) {
        int32_t group = series->of_row[row];
        int64_t year = years < 0 ? 0 : time_part_value(YEAR_PART, table_cell(t, row, years));
        if (year < 0)
            return fail("%s: %s is not a year", table_place(t, row, years),
                        quoted(table_cell(t, row, years)));
        rows_so_far[group]++;
        for (int32_t j = 0; j < width; j++) {
            entry e = {rows_so_far[group], group, row, (int32_t)s->targets.at[j]};
            if (s->shape == COLUMN_A_SERIES) e.series = group * (int32_t)width + j;
            if (s->is_reversed) e.time = (double)(t->rows - row);
            if (s->shape == ROW_A_SERIES) e.time = times[j];
            if (year) e.time = date_seconds((date){year, (int64_t)times[j], 1});
            if (s->line.times) e.time = timeline_time(&s->line, row);
            e.counts = !isnan(entry_value(s, &e));
            s->entries.at[s->entries.count++] = e;
        }
    }
    return true;
}

static bool read_table(const char *path, const dialect *d, const panel_layout *layout,
                       const names *trained, table *t) {
    int64_t count;
    char **named = split_list(layout->target, &count);
    /* The name of a target may be a cell or the title of a table of another shape. So that its row
       is not taken for the header, the headings of that shape count for more. */
    const char *key = layout->series && *layout->series ? layout->series : NULL;
    bool may_be_long = count > 1 && trained->count,
         may_be_title = count == 1 && !is_number(layout->target) && *layout->target != '*';
    const char *wanted[] = {count > 1 ? named[0] : NULL,
                            layout->target,
                            key,
                            key,
                            may_be_long ? WIDE_KEY : NULL,
                            may_be_long ? WIDE_TARGET : NULL,
                            may_be_title ? "year" : NULL};
    dialect loose = *d;
    loose.may_lack_wanted = true;
    if (!table_read(path, &loose, wanted, COUNT(wanted), t)) return false;
    table_drop_totals(t);
    return true;
}

bool sheet_read(const char *path, const dialect *d, const panel_layout *layout,
                const names *trained, sheet *s) {
    *s = (sheet){.has_times = true};
    const table *t = &s->table;
    if (!read_table(path, d, layout, trained, &s->table) ||
        !find_keys(s, layout->series, trained->count > 0) || !find_shape(s, layout, trained))
        return false;
    for (int64_t i = 0; i < s->keys.count; i++)
        if (has_column(&s->targets, s->keys.at[i]))
            return misuse("--target and --series name the same column");
    s->cells = allocate(t->columns, sizeof *s->cells);
    if (s->shape == ROW_A_SERIES) find_row_names(s);
    if (s->shape == ROW_A_SERIES || s->shape == ROW_A_YEAR)
        note("%s: each row is read as %s, with its values under the headings %s to %s", path,
             s->shape == ROW_A_YEAR ? "a year" : "a series", quoted(t->names[s->targets.at[0]]),
             quoted(t->names[s->targets.at[s->targets.count - 1]]));
    groups series = groups_find(t, s->keys.at, s->keys.count);
    if ((s->shape <= COLUMN_A_SERIES && !read_row_times(s, layout, &series)) ||
        (!s->targets.count && !take_numeric_columns(s, layout)))
        return false;
    join_spellings(t, &s->keys, &s->line, &series);
    bool good = name_series(s, layout, &series) && list_entries(s, layout, &series);
    groups_release(&series);
    return good;
}
