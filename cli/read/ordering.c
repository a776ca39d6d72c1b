/* Times that repeat have three causes: clocks that go back, several series in one file, and rows
   that are there twice. The first is no error, and each of the others gets its own advice. */
#include "read/ordering.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

int64_t series_length(const entries *e, const entry *first) {
    const entry *end = first;
    while (end < e->at + e->count && end->series == first->series) end++;
    return end - first;
}

/* ---- Sorting */

static int by_time(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return a->row != b->row ? a->row - b->row : a->column - b->column;
}

static void sort_by_series(entries *e, int64_t series_count) {
    bool is_sorted = true;
    for (int64_t i = 1; i < e->count; i++) is_sorted &= e->at[i].series >= e->at[i - 1].series;
    if (is_sorted) return;
    int64_t *next = allocate(series_count + 1, sizeof *next);
    for (int64_t i = 0; i < e->count; i++) next[e->at[i].series + 1]++;
    for (int64_t i = 0; i < series_count; i++) next[i + 1] += next[i];
    entry *sorted = allocate(e->count, sizeof *sorted);
    for (int64_t i = 0; i < e->count; i++) sorted[next[e->at[i].series]++] = e->at[i];
    release(next);
    release(e->at);
    *e = (entries){sorted, e->count, e->count};
}

/* Returns whether they were out of order. */
static bool sort_by_time(entry *e, int64_t count) {
    int64_t i = 1;
    while (i < count && e[i].time >= e[i - 1].time) i++;
    if (i < count) qsort(e, (size_t)count, sizeof *e, by_time);
    return i < count;
}

/* ---- Zones. While the entries are sorted and checked, times with a zone are in UTC. */

/* The local clock is of no use if the rows keep their pace in UTC as it changes, as readings every
   six hours may, or if it jumps by more than daylight saving does. */
static bool suits_local_clock(const sheet *s) {
    const entries *e = &s->entries;
    bool has_offset = false;
    for (const entry *i = e->at; i < e->at + e->count; i++) {
        double offset = timeline_offset(&s->line, i->row);
        has_offset |= offset != 0;
        if (i == e->at || i[-1].series != i->series) continue;
        double jump = fabs(offset - timeline_offset(&s->line, i[-1].row));
        if (jump > HOUR) return false;
        if (jump == 0 || i - 1 == e->at || i[-2].series != i->series) continue;
        double step = i->time - i[-1].time;
        if (step == i[-1].time - i[-2].time && fmod(jump, step) != 0) return false;
    }
    return has_offset;
}

static void leave_utc(sheet *s, const calendar *trained, calendar *c) {
    entries *e = &s->entries;
    const entry *newest = e->at;
    for (const entry *i = e->at; i < e->at + e->count; i++)
        if (i->time > newest->time) newest = i;
    bool is_fixed = trained && trained->has_fixed_offset;
    c->has_zone = true;
    c->has_fixed_offset = is_fixed || !suits_local_clock(s);
    c->offset = is_fixed ? trained->offset : timeline_offset(&s->line, newest->row);
    for (entry *i = e->at; i < e->at + e->count; i++)
        i->time += c->has_fixed_offset ? c->offset : timeline_offset(&s->line, i->row);
}

/* ---- Clocks that go back */

/* The entries from `start` on come in pairs of one time. If they are an hour that repeats, puts
   them in the order in which they happened and returns their number. */
static int64_t unfold_hour(entry *e, int64_t count, int64_t start) {
    int64_t end = start;
    while (end + 1 < count && e[end].time == e[end + 1].time) end += 2;
    double first = e[start].time, last = e[end - 1].time;
    bool has_near = (start > 0 && first - e[start - 1].time <= HOUR) ||
                    (end < count && e[end].time - last <= HOUR);
    if (!has_near || last - first >= HOUR || !clocks_may_change(first) ||
        (end < count && e[end].time == last))
        return 0;
    int64_t pairs = (end - start) / 2, is_reversed = e[0].row > e[count - 1].row;
    entry *copy = allocate(2 * pairs, sizeof *copy);
    memcpy(copy, e + start, (size_t)(2 * pairs) * sizeof *copy);
    for (int64_t i = 0; i < pairs; i++) {
        e[start + i] = copy[2 * i + is_reversed];
        e[start + pairs + i] = copy[2 * i + !is_reversed];
    }
    release(copy);
    return 2 * pairs;
}

/* ---- Columns that tell series apart */

/* How many entries have the series, the time and the group of an earlier one. */
static int64_t repeats_within(const sheet *s, const groups *g) {
    const entries *e = &s->entries;
    int64_t *seen_in = allocate(g->first_rows.count, sizeof *seen_in), run = 0, repeats = 0;
    for (const entry *i = e->at; i < e->at + e->count; i++) {
        run += i == e->at || i->series != i[-1].series || i->time != i[-1].time;
        repeats += seen_in[g->of_row[i->row]] == run;
        seen_in[g->of_row[i->row]] = run;
    }
    release(seen_in);
    return repeats;
}

static bool is_name_or_code(const char *cell) {
    return *cell && (!is_number(cell) || strspn(cell, "0123456789") == strlen(cell));
}

static bool sounds_like_key(const char *name) {
    static const char *const words[] = {"id",   "series", "store",   "shop",    "item",   "sku",
                                        "site", "code",   "station", "product", "sensor", "region",
                                        "unit", "group",  "nbr",     "number",  "meter",  "dept"};
    char *key = name_key(name);
    size_t size = strlen(key);
    bool found = false;
    for (int i = 0; i < COUNT(words); i++)
        found |= size >= strlen(words[i]) && !strcmp(key + size - strlen(words[i]), words[i]);
    release(key);
    return found;
}

static bool may_name_series(const sheet *s, int64_t column) {
    const table *t = &s->table;
    return !has_column(&s->targets, column) && !has_column(&s->keys, column) &&
           !has_column(&s->line.columns.all, column) && !sounds_like_time(t->names[column]) &&
           mostly(t, column, is_name_or_code) && !mostly(t, column, is_only_date) &&
           !mostly(t, column, is_calendar_word);
}

/* The text as it is typed in a shell, so that the advice can be pasted. */
static const char *shell_word(const char *text) {
    const char *at = text;
    while (isalnum((unsigned char)*at) || (*at && strchr("_,.-", *at))) at++;
    if (!*at) return text;
    buffer b = {0};
    for (at = text; *at; at++) append(&b, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    return format("'%s'", b.at);
}

static bool advise_series(const sheet *s, const char *finding, const column_list *columns,
                          const char *ending) {
    const table *t = &s->table;
    buffer list = {0}, shown = {0};
    for (int64_t i = 0; i < s->keys.count; i++)
        append_format(&list, "%s,", t->names[s->keys.at[i]]);
    for (int64_t i = 0; i < columns->count; i++) {
        append_format(&list, "%s%s", i ? "," : "", t->names[columns->at[i]]);
        append_format(&shown, "%s%s", i ? " and " : "", quoted(t->names[columns->at[i]]));
    }
    return fail("%s; %s %s several series apart, so pass --series %s%s", finding, shown.at,
                columns->count > 1 ? "tell" : "tells", shell_word(list.at), ending);
}

/* Adds the column that leaves the fewest repeats, until hardly any are left. A column of
   measurements tells rows apart too, but it makes groups that are too small to be series. */
static column_list find_telling_columns(const sheet *s, int64_t repeats) {
    enum { MOST_KEYS = 4, MOST_TRIED = 30 };
    const table *t = &s->table;
    column_list candidates = {0}, chosen = {0};
    for (int64_t i = 0; i < t->columns && candidates.count < MOST_TRIED; i++)
        if (may_name_series(s, i)) PUSH(candidates, i);
    int64_t left = repeats, at_once = 1, run = 0;
    for (const entry *i = s->entries.at; i < s->entries.at + s->entries.count; i++) {
        run = i > s->entries.at && i->series == i[-1].series && i->time == i[-1].time ? run + 1 : 1;
        at_once = most(at_once, run);
    }
    while (chosen.count < MOST_KEYS && 20 * left > repeats) {
        int64_t best = -1, fewest = left, best_groups = 0;
        PUSH(chosen, 0);
        for (const int64_t *i = candidates.at; i < candidates.at + candidates.count; i++) {
            chosen.at[chosen.count - 1] = *i;
            groups g = groups_find(t, chosen.at, chosen.count);
            int64_t own = repeats_within(s, &g), count = g.first_rows.count;
            groups_release(&g);
            bool is_plain = sounds_like_key(t->names[*i]) || !numbers_fill(t, *i);
            bool is_telling = 2 * count <= t->rows + 1 || s->shape != LONG
                                  ? count <= (is_plain ? 20 * at_once : at_once)
                                  : is_plain && count == at_once;
            /* A remark on one of two rows that were entered twice makes no series. */
            if (is_telling && 20 * repeats > t->rows &&
                (own < fewest || (own == fewest && count < best_groups)))
                best = *i, fewest = own, best_groups = count;
        }
        if (best < 0) return (column_list){0};
        chosen.at[chosen.count - 1] = best;
        left = fewest;
    }
    return 20 * left > repeats ? (column_list){0} : chosen;
}

static bool explain_repeat(const sheet *s, const entry *second) {
    const entries *e = &s->entries;
    const entry *first = second - 1;
    const char *finding = format("%s is also the time on line %" PRId32, entry_place(s, second),
                                 s->table.lines.at[first->row]);
    int64_t repeats = 0;
    for (const entry *i = e->at + 1; i < e->at + e->count; i++)
        repeats += i->series == i[-1].series && i->time == i[-1].time;
    column_list telling = find_telling_columns(s, repeats);
    if (telling.count) return advise_series(s, finding, &telling, "");
    return fail("%s%s; keep one row for each time%s", finding,
                repeats > 1 ? format(" (%" PRId64 " rows repeat a time)", repeats) : "",
                10 * repeats > e->count
                    ? ", or add a column that tells the rows apart: the series, or a part of the "
                      "time"
                    : "");
}

/* Whether each group is one block of rows, or the groups take turns. */
static bool lies_like_series(const table *t, const groups *g, bool is_key) {
    enum { FEWEST_ROWS = 3 };
    int64_t count = g->first_rows.count, blocks = 1, in_turn = 0;
    for (int64_t row = 0; row < t->rows; row++) {
        blocks += row > 0 && g->of_row[row] != g->of_row[row - 1];
        in_turn += row >= count && g->of_row[row] == g->of_row[row - count];
    }
    return count > 1 && FEWEST_ROWS * count <= t->rows &&
           (is_key || blocks == count || 10 * in_turn >= 9 * (t->rows - count));
}

/* Without times nothing repeats, so only a column of names can show that there are many series. */
static bool is_one_series(const sheet *s) {
    const table *t = &s->table;
    for (int64_t i = 0; i < t->columns; i++) {
        bool is_key = sounds_like_key(t->names[i]);
        if (!may_name_series(s, i) || (!is_key && numbers_fill(t, i))) continue;
        groups g = groups_find(t, &i, 1);
        if (lies_like_series(t, &g, is_key && !numbers_fill(t, i)))
            return advise_series(
                s,
                format("%s: %s follows %s", table_place(t, g.first_rows.at[1], i),
                       quoted(table_cell(t, g.first_rows.at[1], i)), quoted(table_cell(t, 0, i))),
                &(column_list){&i, 1}, " (or --series '' if the rows are one series after all)");
        groups_release(&g);
    }
    return true;
}

bool sheet_order(sheet *s, const panel_layout *layout, const calendar *trained, calendar *c) {
    const table *t = &s->table;
    entries *e = &s->entries;
    sort_by_series(e, s->key_cells.count);
    if (!s->has_times) return s->is_series_named || layout->resumed || is_one_series(s);
    for (entry *i = e->at; s->line.offsets && i < e->at + e->count; i++)
        i->time -= timeline_offset(&s->line, i->row);
    bool were_sorted = true;
    for (int64_t start = 0, count; start < e->count; start += count) {
        count = series_length(e, e->at + start);
        were_sorted &= !sort_by_time(e->at + start, count);
    }
    incidents repeated = {0};
    for (int64_t start = 0, count; start < e->count; start += count) {
        entry *own = e->at + start;
        count = series_length(e, own);
        double changed = -INFINITY;
        for (int64_t i = 0; i + 1 < count; i++) {
            if (own[i].time != own[i + 1].time) continue;
            bool may_change =
                s->line.is_dates && !s->line.offsets && own[i].time - changed > YEAR / 2;
            int64_t unfolded = may_change ? unfold_hour(own, count, i) : 0;
            if (!unfolded) return explain_repeat(s, own + i + 1);
            changed = own[i].time;
            incident(&repeated, own[i].row);
            i += unfolded - 1;
        }
    }
    if (repeated.count)
        note("%s occurs twice, as clocks go back; %s",
             timeline_place(t, &s->line, repeated.first_row),
             layout->by_rows ? "both rows are kept" : "the mean of the two rows stands for it");
    if (!were_sorted && s->line.times)
        note("%s: the rows are put in order of %s, oldest first", t->path, quoted(s->line.name));
    if (s->line.offsets) leave_utc(s, trained, c);
    return true;
}
