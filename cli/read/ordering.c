/* Times that repeat have three causes: clocks that go back, several series in one file, and rows
   that are there twice. Only the first is no error.

   The hour that clocks skip is a gap, and the hour that repeats gets the mean of its two rows, with
   a note. Without offsets, an hour may repeat only on a weekend night in February to April or
   September to November. Rows that are evenly spaced in UTC, such as readings every six hours, stay
   in UTC. The error for other repeats suggests columns for --series, or names the two lines. */
#include "read/ordering.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/hidden_series.h"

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

static void sort_by_time(entry *e, int64_t count) {
    int64_t i = 1;
    while (i < count && e[i].time >= e[i - 1].time) i++;
    if (i < count) qsort(e, (size_t)count, sizeof *e, by_time);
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
    c->has_zone = true;
    c->has_fixed_offset = (trained && trained->has_fixed_offset) || !suits_local_clock(s);
    /* A model that was trained on a local clock can so read a later file that is in UTC. */
    bool follows_model = c->has_fixed_offset && trained && trained->has_zone;
    c->offset = follows_model ? trained->offset : timeline_offset(&s->line, newest->row);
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

/* Gives the first entry that repeats a time for another reason than that clocks went back. */
static const entry *unfold_hours(sheet *s, incidents *repeated) {
    entries *e = &s->entries;
    for (int64_t start = 0, count; start < e->count; start += count) {
        entry *own = e->at + start;
        count = series_length(e, own);
        double changed = -INFINITY;
        for (int64_t i = 0; i + 1 < count; i++) {
            if (own[i].time != own[i + 1].time) continue;
            bool may_change =
                s->line.is_dates && !s->line.offsets && own[i].time - changed > YEAR / 2;
            int64_t unfolded = may_change ? unfold_hour(own, count, i) : 0;
            if (!unfolded) return own + i + 1;
            changed = own[i].time;
            incident(repeated, own[i].row);
            i += unfolded - 1;
        }
    }
    return NULL;
}

/* ---- The whole sheet */

static const entry *sort_in_utc(sheet *s, incidents *repeated) {
    entries *e = &s->entries;
    for (entry *i = e->at; s->line.offsets && i < e->at + e->count; i++)
        i->time -= timeline_offset(&s->line, i->row);
    for (int64_t start = 0, count; start < e->count; start += count) {
        count = series_length(e, e->at + start);
        sort_by_time(e->at + start, count);
    }
    return unfold_hours(s, repeated);
}

/* A stored model that took such a file for one series goes on doing so. */
static bool is_not_joined(const char *finding, const panel_layout *layout) {
    if (finding && layout->resumed) warn("%s", finding);
    return !finding || layout->resumed || fail("%s", finding);
}

/* With --time '' the user takes the rows as they stand, but may not know how they stand. */
static bool check_ignored_times(const sheet *s, const panel_layout *layout) {
    const table *t = &s->table;
    sheet timed = *s;
    timed.line = s->ignored;
    timed.has_times = true;
    entries *e = &timed.entries;
    e->at = allocate(e->count, sizeof *e->at);
    for (int64_t i = 0; i < e->count; i++) {
        e->at[i] = s->entries.at[i];
        e->at[i].time = timeline_time(&timed.line, e->at[i].row);
    }
    const entry *repeat = sort_in_utc(&timed, &(incidents){0});
    if ((!layout->series || s->keys.count) &&
        !is_not_joined(repeat          ? advise_on_repeat(&timed, repeat)
                       : s->keys.count ? NULL
                                       : find_joined_series(&timed),
                       layout))
        return false;
    for (int64_t end = 0; end < e->count;) {
        end += series_length(e, e->at + end);
        int64_t last = s->entries.at[end - 1].row, newest = e->at[end - 1].row;
        if (timeline_time(&timed.line, last) >= timeline_time(&timed.line, newest)) continue;
        warn("%s is older than the time on line %" PRId32
             ", but with --time '' the forecast follows this row; without that flag, the rows are "
             "put in order",
             timeline_place(t, &timed.line, last), t->lines.at[newest]);
        break;
    }
    release(e->at);
    return true;
}

bool sheet_order(sheet *s, const panel_layout *layout, const calendar *trained, calendar *c) {
    const table *t = &s->table;
    entries *e = &s->entries;
    sort_by_series(e, s->key_cells.count);
    if (s->ignored.times) return check_ignored_times(s, layout);
    incidents repeated = {0};
    const entry *repeat = sort_in_utc(s, &repeated);
    if (repeat) return fail("%s", explain_repeat(s, repeat));
    bool may_be_joined =
        !s->keys.count && !(layout->series && !*layout->series) && s->shape != ROW_A_SERIES;
    if (may_be_joined && !is_not_joined(find_joined_series(s), layout)) return false;
    if (repeated.count)
        note("%s occurs twice, as clocks go back; %s",
             timeline_place(t, &s->line, repeated.first_row),
             layout->by_rows ? "both rows are kept" : "the mean of the two rows stands for it");
    bool were_sorted = true;
    for (const entry *i = e->at + 1; i < e->at + e->count; i++)
        were_sorted &= i->series != i[-1].series || i->row >= i[-1].row;
    if (!were_sorted && s->has_times)
        note("%s: the rows are put in order of %s, oldest first", t->path, quoted(s->line.name));
    if (s->line.offsets) leave_utc(s, trained, c);
    return true;
}
