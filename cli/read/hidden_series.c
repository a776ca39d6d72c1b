/* A column may name series if it holds words or whole numbers that are not times. Whether it does
   is decided by how it lies against the times. */
#include "read/hidden_series.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

static bool is_name_or_code(const char *cell) {
    if (is_number(cell)) return strspn(cell, "0123456789") == strlen(cell);
    return *cell && !is_date(cell) && !is_calendar_word(cell) && !clock_parse(cell, &(moment){0});
}

static bool sounds_like_key(const char *name) {
    return heading_has_word(name,
                            " id series store shop branch item sku site station product sensor "
                            "device region country city dept meter symbol ticker ");
}

static bool may_name_series(const sheet *s, int64_t column) {
    const table *t = &s->table;
    const char *name = t->names[column];
    bool counts_time = sounds_like_time(name) || heading_has_word(name, " period interval hour ");
    return !has_column(&s->targets, column) && !has_column(&s->keys, column) &&
           !has_column(&s->line.columns.all, column) && !(counts_time && numbers_fill(t, column)) &&
           mostly(t, column, is_name_or_code);
}

/* ---- Advice */

/* The value of a flag that names both lists, as it is typed in a shell. */
static const char *flag_value(const table *t, const column_list *first, const column_list *more) {
    buffer list = {0}, typed = {0};
    append(&list, "", 0);
    for (int64_t i = 0; i < first->count + more->count; i++)
        append_format(&list, "%s%s", i ? "," : "",
                      t->names[i < first->count ? first->at[i] : more->at[i - first->count]]);
    const char *at = list.at;
    while (isalnum((unsigned char)*at) || (*at && strchr("_,.-", *at))) at++;
    if (!*at) return list.at;
    for (at = list.at; *at; at++) append(&typed, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    return format("'%s'", typed.at);
}

static const char *advice(const sheet *s, const column_list *columns) {
    const table *t = &s->table;
    buffer shown = {0};
    for (int64_t i = 0; i < columns->count; i++)
        append_format(&shown, "%s%s", i ? " and " : "", quoted(t->names[columns->at[i]]));
    return format("%s %s several series apart, so pass --series %s", shown.at,
                  columns->count > 1 ? "tell" : "tells", flag_value(t, &s->keys, columns));
}

/* ---- Times that repeat */

static bool repeats_time(const entries *e, const entry *i) {
    return i > e->at && i->series == i[-1].series && i->time == i[-1].time;
}

/* How many entries have the series, the time and the group of an earlier one. */
static int64_t repeats_within(const entries *e, const groups *g) {
    int64_t *seen_in = allocate(g->first_rows.count, sizeof *seen_in), run = 0, repeats = 0;
    for (const entry *i = e->at; i < e->at + e->count; i++) {
        run += !repeats_time(e, i);
        repeats += seen_in[g->of_row[i->row]] == run;
        seen_in[g->of_row[i->row]] = run;
    }
    release(seen_in);
    return repeats;
}

typedef struct repetition {
    int64_t repeats; /* the entries that have the time of the one before */
    int64_t at_once; /* the most that share a time */
} repetition;

static repetition count_repeats(const entries *e) {
    repetition r = {0};
    for (int64_t i = 0, run = 0; i < e->count; i++) {
        run = repeats_time(e, e->at + i) ? run + 1 : 1;
        r = (repetition){r.repeats + (run > 1), most(r.at_once, run)};
    }
    return r;
}

/* Measurements tell rows apart too, but into many more groups than ever share a time. And a remark
   on one of two rows that were entered twice makes no series. */
static bool may_be_series(const sheet *s, int64_t column, int64_t count, repetition r) {
    const table *t = &s->table;
    bool is_key = sounds_like_key(t->names[column]), is_word = is_key || !numbers_fill(t, column);
    if (s->shape == ROW_A_SERIES) return is_word;
    if (2 * count > t->rows + 1) return is_word && count == r.at_once;
    return (is_key || 20 * r.repeats > s->entries.count) && count <= (is_word ? 20 : 1) * r.at_once;
}

/* Adds the column that leaves the fewest repeats, until hardly any are left. */
static column_list find_telling_columns(const sheet *s, repetition r) {
    enum { MOST_KEYS = 4, MOST_TRIED = 30 };
    const table *t = &s->table;
    column_list candidates = {0}, chosen = {0};
    for (int64_t i = 0; i < t->columns && candidates.count < MOST_TRIED; i++)
        if (may_name_series(s, i)) PUSH(candidates, i);
    for (int64_t left = r.repeats; 20 * left > r.repeats;) {
        int64_t best = -1, best_count = 0;
        PUSH(chosen, 0);
        for (int64_t i = 0; chosen.count <= MOST_KEYS && i < candidates.count; i++) {
            chosen.at[chosen.count - 1] = candidates.at[i];
            groups g = groups_find(t, chosen.at, chosen.count);
            int64_t own = repeats_within(&s->entries, &g), count = g.first_rows.count;
            groups_release(&g);
            if (may_be_series(s, candidates.at[i], count, r) &&
                (own < left || (own == left && count < best_count)))
                best = candidates.at[i], left = own, best_count = count;
        }
        if (best < 0) return (column_list){0};
        chosen.at[chosen.count - 1] = best;
    }
    return chosen;
}

static const char *repeat_text(const sheet *s, const entry *second) {
    return format("%s is also the time on line %" PRId32, entry_place(s, second),
                  s->table.lines.at[second[-1].row]);
}

const char *advise_on_repeat(const sheet *s, const entry *second) {
    const table *t = &s->table;
    column_list telling = find_telling_columns(s, count_repeats(&s->entries));
    if (!telling.count) return NULL;
    /* Numbers under a heading that we do not know may as well be months or hours. */
    const column_list *times = &s->line.columns.all;
    if (telling.count == 1 && times->count && numbers_fill(t, telling.at[0]) &&
        !sounds_like_key(t->names[telling.at[0]]))
        return format("%s; if %s tells several series apart, pass --series %s, and if it is a part "
                      "of the time, --time %s",
                      repeat_text(s, second), quoted(t->names[telling.at[0]]),
                      flag_value(t, &s->keys, &telling), flag_value(t, times, &telling));
    return format("%s; %s", repeat_text(s, second), advice(s, &telling));
}

const char *explain_repeat(const sheet *s, const entry *second) {
    const char *advised = advise_on_repeat(s, second);
    if (advised) return advised;
    int64_t repeats = count_repeats(&s->entries).repeats;
    return format("%s%s; keep one row for each time%s", repeat_text(s, second),
                  repeats > 1 ? format(" (%" PRId64 " values repeat a time)", repeats) : "",
                  10 * repeats > s->entries.count
                      ? ", or add a column that tells the rows apart: the series, or a part of the "
                        "time"
                      : "");
}

/* ---- Series that share no time */

/* Whether the rows of each group keep their pace. */
static bool are_steady(const entries *e, const groups *g) {
    struct {
        double time, step;
        int64_t rows;
    } *latest = allocate(g ? g->first_rows.count : 1, sizeof *latest);
    int64_t steady = 0, tried = 0;
    for (const entry *i = e->at; i < e->at + e->count && i->series == e->at->series; i++) {
        int32_t group = g ? g->of_row[i->row] : 0;
        double step = i->time - latest[group].time;
        if (latest[group].rows++ >= 2)
            tried++, steady += fabs(step - latest[group].step) < step / 5;
        latest[group].time = i->time;
        latest[group].step = step;
    }
    release(latest);
    return 5 * steady > 4 * tried;
}

static bool lies_like_series(const sheet *s, int64_t column, const groups *g) {
    enum { FEWEST_ROWS = 3 };
    const table *t = &s->table;
    int64_t count = g->first_rows.count, blocks = 1, in_turn = 0;
    if (count < 2 || FEWEST_ROWS * count > t->rows) return false;
    bool are_equal = t->rows % count == 0;
    for (int64_t row = 0; row < t->rows; row++) {
        blocks += row > 0 && g->of_row[row] != g->of_row[row - 1];
        in_turn += row >= count && g->of_row[row] == g->of_row[row - count];
        are_equal &= g->of_row[row] == row / (t->rows / count);
    }
    bool is_key = sounds_like_key(t->names[column]), is_word = !numbers_fill(t, column),
         has_pattern = blocks == count || 10 * in_turn >= 9 * (t->rows - count);
    if (!s->has_times) return is_key || (is_word ? has_pattern : are_equal);
    /* Two loggers in one file seldom write at the very same moment. */
    return (is_key && has_pattern) ||
           ((is_key || is_word) && 4 * blocks > t->rows && are_steady(&s->entries, g) &&
            !are_steady(&s->entries, NULL));
}

const char *find_joined_series(const sheet *s) {
    const table *t = &s->table;
    column_list telling = {0};
    int64_t first_row = 0, count = 1;
    for (int64_t i = 0; i < t->columns; i++) {
        if (!may_name_series(s, i) ||
            (s->has_times && numbers_fill(t, i) && !sounds_like_key(t->names[i])))
            continue;
        groups own = groups_find(t, &i, 1);
        bool is_telling = lies_like_series(s, i, &own);
        if (is_telling && !telling.count) first_row = own.first_rows.at[1];
        groups_release(&own);
        if (!is_telling) continue;

        /* A name beside a code tells nothing more. */
        PUSH(telling, i);
        groups all = groups_find(t, telling.at, telling.count);
        telling.count -= all.first_rows.count == count;
        count = all.first_rows.count;
        groups_release(&all);
    }
    if (!telling.count) return NULL;
    int64_t column = telling.at[0];
    return format("%s: %s follows %s; %s, or --series '' if the rows are one series after all",
                  table_place(t, first_row, column), quoted(table_cell(t, first_row, column)),
                  quoted(table_cell(t, 0, column)), advice(s, &telling));
}
