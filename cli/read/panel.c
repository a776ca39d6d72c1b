/* Chooses the calendar, gives each entry its slot, and lays the series out with their gaps.

   Training learns one calendar for the whole file. A later file is read with the stored calendar,
   so it may be as short as one row. It must have the same step, but its weeks may end on another
   day, and its months may be dated by their ends.

   One row is enough for a series, and one without any value is left out. Rows after the last target
   are left out too, unless there is --known. A series at a longer step than the others is forecast
   at their step. Of two rows that fall on one slot, the nearer is kept. Each of these cases gets a
   warning. A time far from all others, such as 2204 for 2024, is an error.

   A gap or a missing target keeps its place in the season, and is neither learned from nor scored.
   With --gaps zero, the times without a row count as 0 from a series' first row to the end of the
   file. If a third of the times have no row and no value is 0, training asks for --gaps. A file is
   refused if its gaps would take over 40 times the room of its values, and over 32 MB.

   Loading takes time and memory in proportion to the file. On one core of an AMD EPYC, 150,000 rows
   of date, series and value take 0.11 s and 24 MB as 1,400 monthly series, and 0.18 s and 26 MB as
   one hourly series. Ten times the rows take 1.2 s and 160 MB, and 2.3 s and 189 MB. */
#include "read/panel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/comparisons.h"
#include "base/message.h"
#include "base/unicode.h"
#include "read/ordering.h"

/* The slot of an entry that is left out. */
#define NO_SLOT INT64_MIN

enum { LONG_GAP = 50 }; /* steps */

/* Entries of some kind, to be warned of once. */
typedef struct tally {
    int64_t count;
    const entry *first;
} tally;

static void count_in(tally *t, const entry *e, int64_t count) {
    if (count > 0 && !t->first) t->first = e;
    t->count += count;
}

typedef struct builder {
    sheet *sheet;
    const panel_layout *layout;
    inputs inputs;
    panel *panel;
    names series_names;
    int64_t *slots; /* for each entry */
    int64_t room;   /* how many more values the series may take */

    int64_t counted; /* entries with a target */
    double latest;   /* the time of the last target in the file */
    tally closed, crowded, gaps, lone_ends, slower, waiting, empty;
    incidents *missing; /* for each column */
} builder;

static char *likewise(tally t, const char *noun) {
    return t.count > 1 ? format(" (and likewise in %s)", counted(t.count - 1, noun))
                       : format("%s", "");
}

static const char *joined(const char *const *texts, int64_t count) {
    if (count < 2) return count ? texts[0] : "";
    buffer b = {0};
    for (int64_t i = 0; i < count; i++) append_format(&b, "%s%s", i ? " / " : "", texts[i]);
    return b.at;
}

/* ---- The calendar */

/* A year that was mistyped, or 1900-01-01 for a date that nobody knew, would make a series of
   little but a gap, and might be the row that the forecast follows. */
static bool has_no_stray_time(const sheet *s) {
    enum { FEWEST_TIMES = 8 };
    time_list times = distinct_times(&s->entries);
    const double *at = times.at;
    int64_t last = times.count - 1,
            few = most(least(times.count / FEWEST_TIMES, 3), times.count / 50);
    double stray = NAN;
    for (int64_t i = 0; i < 2 * few && isnan(stray); i++) {
        bool is_old = i % 2;
        int64_t edge = is_old ? i / 2 + 1 : last - i / 2 - 1, beyond = is_old ? edge - 1 : edge + 1;
        double gap = fabs(at[beyond] - at[edge]), rest = at[last - few] - at[few];
        /* A night or a weekend is long beside one day of minutes, and is no mistake. */
        if (gap > 3 * rest && (!s->line.is_dates || gap > 31 * DAY) &&
            gap > LONG_GAP * rest / (double)(last - 2 * few))
            stray = at[beyond];
    }
    release(times.at);
    for (const entry *e = s->entries.at; !isnan(stray) && e < s->entries.at + s->entries.count; e++)
        if (e->time == stray)
            return fail("%s lies far from all the other times; mend it, or remove the row",
                        entry_place(s, e));
    return true;
}

static bool has_other_step(const sheet *s, const calendar *own, const calendar *trained) {
    return fail("%s: its rows are %s, and the model was trained on rows that are %s apart",
                s->table.path,
                own->is_irregular ? "unevenly spaced" : format("%s apart", calendar_step_text(own)),
                calendar_step_text(trained));
}

/* Whether most rows follow the one before by a slot, however long the night between them is. */
static bool has_adjacent_slots(const entries *e, const calendar *c) {
    int64_t lead = 0;
    for (int64_t i = 0, slot, before = 0; i < e->count; i++, before = slot) {
        calendar_slot(c, calendar_tick(c, e->at[i].time), &slot);
        if (i > 0 && e->at[i].series == e->at[i - 1].series) lead += slot == before + 1 ? 1 : -1;
    }
    return lead > 0;
}

/* Replaces the file's own calendar, which rests on a number of `steps`, by the model's. */
static bool take_trained(const sheet *s, const calendar *trained, int64_t steps, calendar *c) {
    const char *path = s->table.path;
    if (!trained->counts_rows && (c->counts_rows || c->is_dates != trained->is_dates))
        return fail("%s: has %s, and the model was trained on a file with %s", path,
                    c->counts_rows ? "no times"
                    : c->is_dates  ? "dates"
                                   : "numbers as its times",
                    trained->is_dates ? "dates" : "numbers as its times");
    /* A few rows with gaps between them may only seem to have a longer step. */
    double ratio = c->step / trained->step;
    bool is_telling =
        steps >= 3 || (steps > 0 && (ratio < 0.6 || c->months)) || (steps > 1 && ratio > 5);
    if (!trained->counts_rows && !trained->is_irregular && !c->is_irregular && is_telling &&
        (ratio < 0.9 || (ratio > 1.1 && !has_adjacent_slots(&s->entries, trained))))
        return has_other_step(s, c, trained);
    calendar own = *c;
    *c = *trained;
    c->has_zone = own.has_zone;
    c->lacks_day = own.lacks_day;
    if (own.has_zone) c->has_fixed_offset = own.has_fixed_offset, c->offset = own.offset;
    return true;
}

static bool choose_calendar(builder *b, const calendar *trained, calendar *own) {
    sheet *s = b->sheet;
    calendar *c = &b->panel->calendar;
    c->is_dates = s->line.is_dates;
    c->lacks_day = s->line.lacks_day;
    c->counts_rows = !s->has_times;
    c->origin = c->step = 1;
    bool has_long_gaps = b->layout->by_rows || (trained && trained->closed_months);
    if (s->has_times && !has_long_gaps && !has_no_stray_time(s)) return false;
    int64_t steps = s->has_times ? spacing_learn(&s->entries, c) : 0;
    *own = *c;
    if (trained) return take_trained(s, trained, steps, c);
    if (!c->is_irregular || b->layout->by_rows) return true;
    for (int64_t start = 0, count; start < s->entries.count; start += count) {
        count = series_length(&s->entries, s->entries.at + start);
        c->origin_slot = most(c->origin_slot, count - 1);
    }
    warn("%s: the times are not evenly spaced, so each row counts as one step, and the series has "
         "no season",
         s->table.path);
    return true;
}

/* ---- Slots */

/* Each row is the next slot. */
static void number_rows(const entry *e, int64_t count, bool from_zero, calendar *c,
                        int64_t *slots) {
    double *times = allocate(count, sizeof *times);
    int64_t before_origin = 0;
    for (int64_t i = 0; i < count; i++) before_origin += (times[i] = e[i].time) <= c->origin;
    int64_t first = from_zero ? 0 : c->origin_slot + 1 - before_origin;
    for (int64_t i = 0; i < count; i++) slots[i] = first + i;
    if (c->counts_rows) return;
    c->listed = times;
    c->first_listed = first;
    c->listed_count = count;
}

/* Whether two entries of one slot are the same time of an hour that came twice. */
static bool is_same_time(const entry *a, const entry *b, const calendar *c) {
    return a->time == b->time || (c->is_dates && c->step <= HOUR && b->time < a->time);
}

/* Where several entries of a series fall on one slot, the nearest one with a target is kept. */
static void find_slots(builder *b, const entry *e, int64_t count, const calendar *c,
                       int64_t *slots) {
    int64_t kept = -1, kept_tick = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t tick = calendar_tick(c, e[i].time);
        if (!calendar_slot(c, tick, &slots[i])) {
            slots[i] = NO_SLOT;
            count_in(&b->closed, e + i, e[i].counts);
            continue;
        }
        if (kept >= 0 && tick == kept_tick && !is_same_time(e + kept, e + i, c)) {
            double due = calendar_tick_time(c, tick);
            bool is_better = e[i].counts != e[kept].counts
                                 ? e[i].counts
                                 : fabs(e[i].time - due) < fabs(e[kept].time - due);
            int64_t dropped = is_better ? kept : i;
            slots[dropped] = NO_SLOT;
            count_in(&b->crowded, e + dropped, e[dropped].counts);
            if (!is_better) continue;
        }
        kept = i;
        kept_tick = tick;
    }
}

/* Counts the slots without a row. An hour that clocks skip is no fault of the file. */
static void count_gaps(builder *b, const entry *e, int64_t count, const calendar *c) {
    enum { TELLING_ROWS = 6 };
    const entry *before = NULL;
    int64_t narrowest = INT64_MAX, widest = 0;
    for (int64_t i = 0, slot, last = 0; i < count; i++) {
        if (!calendar_slot(c, calendar_tick(c, e[i].time), &slot) || !(e[i].counts || before))
            continue;
        int64_t gap = before ? slot - last - 1 : 0;
        bool is_skipped = c->is_dates && (double)gap * c->step == HOUR &&
                          clocks_may_change(calendar_time(c, last + 1));
        if (c->closed_months && gap <= 2 * c->ticks.open)
            for (int64_t s = last + 1; s < slot; s++) gap -= !calendar_keeps(c, s);
        count_in(&b->gaps, e + i, gap > 0 && !is_skipped);
        if (i == count - 1 && gap > LONG_GAP) count_in(&b->lone_ends, e + i, 1);
        if (before) narrowest = least(narrowest, gap), widest = most(widest, gap);
        last = before ? most(last, slot) : slot;
        before = e + i;
    }
    if (count >= TELLING_ROWS && narrowest > 0 && widest - narrowest <= widest / 6)
        count_in(&b->slower, e, 1);
}

/* ---- Series */

static bool has_room(builder *b, const entry *e, int64_t count, const int64_t *slots,
                     int64_t length) {
    b->room -= least(length, b->room + 1) * b->panel->columns;
    if (b->room >= 0) return true;
    int64_t widest = 0, after = 0;
    for (int64_t i = 0, before = NO_SLOT; i < count; i++) {
        if (slots[i] == NO_SLOT) continue;
        if (before != NO_SLOT && slots[i] - before > widest) widest = slots[i] - before, after = i;
        before = slots[i];
    }
    return fail("%s comes %s after the row before, and the file would be little but gaps; mend the "
                "time, or remove the rows on one side of it",
                entry_place(b->sheet, e + after), counted(widest, "step"));
}

static void fill_row(builder *b, const entry *e, series *s, int64_t place) {
    int64_t columns = b->panel->columns;
    double *row = s->values + place * columns;
    int64_t first_needed = place < s->rows ? 0 : columns - b->inputs.known;
    for (int64_t j = 0; j < columns; j++) {
        double value = j ? input_value(&b->inputs.all.at[j - 1], e->row) : entry_value(b->sheet, e);
        if (isnan(value) && j >= first_needed && (j == 0 || e->counts || first_needed))
            incident(&b->missing[j], e - b->sheet->entries.at);
        /* The two rows of an hour that repeats share a slot. */
        if (!isnan(value)) row[j] = isnan(row[j]) ? value : (row[j] + value) / 2;
    }
    s->lines[place] = b->sheet->table.lines.at[e->row];
}

static const calendar *own_calendar(builder *b, const entry *e, int64_t count, int64_t *slots) {
    const calendar *shared = &b->panel->calendar;
    calendar *c = allocate(1, sizeof *c);
    *c = *shared;
    int64_t last = count;
    while (!e[last - 1].counts) last--;
    if (c->has_zone && !c->has_fixed_offset)
        c->offset = timeline_offset(&b->sheet->line, e[last - 1].row);
    bool is_regular = !c->counts_rows && !c->is_irregular;
    if (is_regular) {
        spacing_adapt(e, count, c);
        if (b->layout->gaps != GAPS_ZERO) count_gaps(b, e, last, c);
    }
    if (is_regular && !b->layout->by_rows)
        find_slots(b, e, count, c, slots);
    else
        number_rows(e, b->layout->by_rows ? last : count, b->layout->by_rows || c->counts_rows, c,
                    slots);
    for (int64_t i = last; b->layout->by_rows && i < count; i++) slots[i] = i;
    return c;
}

static bool add_series(builder *b, const entry *e, int64_t count) {
    const sheet *sh = b->sheet;
    panel *p = b->panel;
    int64_t *slots = b->slots, targets = 0;
    for (int64_t i = 0; i < count; i++) targets += e[i].counts;
    b->counted += targets;
    series s = {.keys = sh->key_cells.at[e->series], .first = INT64_MAX};
    if (targets) s.calendar = own_calendar(b, e, count, slots);
    int64_t last = NO_SLOT, end = NO_SLOT;
    for (int64_t i = 0; targets && i < count; i++) {
        if (slots[i] == NO_SLOT) continue;
        if (e[i].counts || b->layout->by_rows) s.first = least(s.first, slots[i]);
        if (e[i].counts) last = most(last, slots[i]);
        end = most(end, slots[i]);
    }
    if (last == NO_SLOT) {
        count_in(&b->empty, e, 1);
        return true;
    }
    s.name = joined(s.keys, sh->key_names.count);
    if (names_add(&b->series_names, s.name) < p->series.count)
        return fail("%s: another series is called %s too; rename one",
                    table_place(&sh->table, e->row, e->column), quoted(s.name));
    bool fills =
        b->layout->gaps == GAPS_ZERO && !s.calendar->counts_rows && !s.calendar->is_irregular;
    int64_t latest;
    if (fills && calendar_slot(s.calendar, calendar_tick(s.calendar, b->latest), &latest))
        last = most(last, latest), end = most(end, last);
    s.rows = last - s.first + 1;
    s.ahead = p->known ? end - last : 0;
    int64_t length = s.rows + s.ahead;
    if (!has_room(b, e, count, slots, length)) return false;
    s.values = allocate(length * p->columns, sizeof *s.values);
    s.lines = allocate(length, sizeof *s.lines);
    for (int64_t i = 0; i < length * p->columns; i++) s.values[i] = NAN;
    for (int64_t i = 0; i < count; i++)
        if (slots[i] >= s.first && slots[i] < s.first + length)
            fill_row(b, e + i, &s, slots[i] - s.first);
        else
            count_in(&b->waiting, e + i, slots[i] > last && sh->shape == LONG);
    for (int64_t i = 0; fills && i < s.rows; i++)
        if (!s.lines[i] && calendar_keeps(s.calendar, s.first + i)) s.values[i * p->columns] = 0;
    PUSH(p->series, s);
    return true;
}

/* ---- Warnings */

static void warn_of(const builder *b, tally t, const char *what) {
    if (t.count) warn("%s %s%s", entry_place(b->sheet, t.first), what, likewise(t, "more row"));
}

static void warn_at_target(const builder *b, tally t, const char *what, const char *noun) {
    if (t.count)
        warn("%s: %s%s", table_place(&b->sheet->table, t.first->row, t.first->column), what,
             likewise(t, noun));
}

static void give_warnings(const builder *b) {
    const sheet *s = b->sheet;
    const table *t = &s->table;
    bool by_rows = b->layout->by_rows;
    warn_of(b, b->closed, "is a time at which there are hardly ever rows, so the row is left out");
    warn_of(b, b->crowded, "is less than a step from another row, and is left out");
    warn_of(b, b->lone_ends,
            "comes long after the rest of its series, and the forecast follows it");
    warn_of(b, b->slower,
            "begins a series with a longer step than the others, which is forecast at theirs; give "
            "it a file and a model of its own");
    if (b->empty.count)
        warn("%s: the series %s has no values, and is left out%s",
             table_place(t, b->empty.first->row, b->empty.first->column),
             quoted(joined(s->key_cells.at[b->empty.first->series], s->key_names.count)),
             b->empty.count > 1 ? format(" (and likewise %" PRId64 " more)", b->empty.count - 1)
                                : "");
    warn_at_target(b, b->waiting, "the series has ended before this row, which is left out",
                   "more row");
    if (by_rows && b->panel->calendar.is_irregular)
        warn("%s: the times are not evenly spaced, but each row counts as one step", t->path);
    if (b->gaps.count)
        warn("%s: the time since the row before is %s%s",
             table_place(t, b->gaps.first->row,
                         s->line.times ? s->line.columns.all.at[0] : b->gaps.first->column),
             by_rows ? "not the usual one, but counts as one step"
                     : "more than one step; the times between count as missing values, or with "
                       "--gaps zero as zeros",
             likewise(b->gaps, "more row"));
    for (int64_t j = 0; !by_rows && j < b->panel->columns; j++) {
        if (!b->missing[j].count) continue;
        const entry *e = s->entries.at + b->missing[j].first_row;
        table_warn(t, (incidents){b->missing[j].count, e->row},
                   j ? b->panel->sources[j] : e->column,
                   j ? "the value is missing, so the model does without it"
                     : "the value is missing, so it is neither learned from nor scored");
    }
}

/* Rows that a stored calendar has no place for are left out, unless they are many. */
static bool fits_trained(const builder *b, const calendar *own, const calendar *trained) {
    if (5 * b->crowded.count > b->counted) return has_other_step(b->sheet, own, trained);
    return 4 * b->closed.count <= b->counted + 4 ||
           fail("%s is a time at which the data that the model was trained on has no rows%s; train "
                "a model on this file",
                entry_place(b->sheet, b->closed.first), likewise(b->closed, "more row"));
}

/* A log of sales has no row for a day without any. Taken as missing, those days would leave only
   the good ones to learn from. */
static bool gaps_are_clear(const panel *p) {
    int64_t rows = 0, gaps = 0;
    for (const series *s = p->series.at; s < p->series.at + p->series.count; s++)
        for (int64_t i = 0; i < s->rows; i++, rows++) {
            double value = s->values[i * p->columns];
            if (value <= 0) return true;
            gaps += !s->lines[i] && calendar_keeps(s->calendar, s->first + i);
        }
    return gaps == 0 || 3 * gaps < rows ||
           misuse("%s: %" PRId64
                  "%% of the times have no row, and no value is 0; pass --gaps zero if those times "
                  "had none, as in a log of sales, or --gaps missing if their values are unknown",
                  p->path, 100 * gaps / rows);
}

static void list_filled(panel *p) {
    entries e = {0};
    for (const series *s = p->series.at; s < p->series.at + p->series.count; s++)
        for (int64_t i = 0; i < s->rows; i++)
            if (!isnan(s->values[i * p->columns]))
                PUSH(e, (entry){(double)(s->first + i), .counts = true});
    p->filled = distinct_times(&e);
    release(e.at);
}

/* Of the entries that count, or minus infinity if none does. */
static double latest_time(const entries *e) {
    double latest = -INFINITY;
    for (const entry *at = e->at; at < e->at + e->count; at++)
        if (at->counts) latest = fmax(latest, at->time);
    return latest;
}

bool panel_read(const char *path, const dialect *d, const panel_layout *layout, names *columns,
                const calendar *trained, panel *p) {
    /* Gaps may take this many values for each that the file has, and a small file a few million. */
    enum { ROOM_PER_VALUE = 40, SPARE_ROOM = 4000000 };
    sheet *s = allocate(1, sizeof *s);
    *p = (panel){path, .table = &s->table};
    builder b = {s, layout, .panel = p};
    if (!sheet_read(path, d, layout, columns, s)) return false;
    const entries *e = &s->entries;
    if (latest_time(e) == -INFINITY)
        return fail("%s: the column has no values", table_place(&s->table, 0, s->targets.at[0]));
    calendar own;
    if (!sheet_order(s, layout, trained, &p->calendar) ||
        !inputs_read(s, layout, columns, &b.inputs) || !choose_calendar(&b, trained, &own))
        return false;

    p->time_name = s->line.name;
    p->target_name = columns->at[0];
    p->key_names = s->key_names;
    p->series_name = s->key_names.count ? joined(s->key_names.at, s->key_names.count) : NULL;
    p->columns = columns->count;
    p->known = b.inputs.known;
    int64_t *sources = allocate(p->columns, sizeof *sources);
    for (int64_t j = 0; j < p->columns; j++)
        sources[j] = j ? b.inputs.all.at[j - 1].column : s->targets.at[0];
    p->sources = sources;

    b.slots = allocate(e->count, sizeof *b.slots);
    b.missing = allocate(p->columns, sizeof *b.missing);
    b.room = ROOM_PER_VALUE * e->count * p->columns + SPARE_ROOM;
    b.latest = latest_time(e);
    for (int64_t start = 0, count; start < e->count; start += count) {
        count = series_length(e, e->at + start);
        if (!add_series(&b, e->at + start, count)) return false;
    }
    if (trained && !fits_trained(&b, &own, trained)) return false;
    if (!trained && !layout->gaps && !b.slower.count && p->series.count && !gaps_are_clear(p))
        return false;
    give_warnings(&b);
    release(b.slots);
    release(e->at);
    for (int64_t i = 0; i < s->table.columns; i++) release(s->cells[i]);
    if (!p->series.count) return fail("%s: has no row on the calendar of the model", path);
    if (p->series.count == 1 || p->calendar.is_irregular) p->calendar = *p->series.at[0].calendar;
    if (p->series.count > 1) list_filled(p);
    return true;
}

/* ---- What one series of many keeps */

static bool has_target(const panel *p, const series *s, int64_t slot) {
    return slot >= s->first && slot < s->first + s->rows &&
           !isnan(s->values[(slot - s->first) * p->columns]);
}

/* The slot at the same point of an earlier week, or of an earlier year by the date. */
static int64_t slot_before(const calendar *c, int64_t slot, bool in_years, int64_t count) {
    double time = calendar_time(c, slot);
    date d = date_of(time);
    d.year -= count;
    d.day = least(d.day, days_in_month(d.year, d.month));
    time = in_years ? date_seconds(d) : time - (double)count * WEEK;
    return calendar_slot(c, calendar_tick(c, time), &slot) ? slot : NO_SLOT;
}

/* Goods that seldom sell miss a weekday several times by chance. How likely that is shows in how
   often a row is not followed by another one a season later. */
static double chance_of_gap(const panel *p, const series *s, bool in_years) {
    enum { SLOTS_TRIED = 60 };
    double followed = 0, missed = 0;
    for (int64_t i = s->rows - 1; i >= most(s->rows - SLOTS_TRIED, 0); i--) {
        if (!has_target(p, s, slot_before(s->calendar, s->first + i, in_years, 1))) continue;
        *(has_target(p, s, s->first + i) ? &followed : &missed) += 1;
    }
    return (missed + 0.5) / (followed + missed + 0.5);
}

static bool always_lacks(const panel *p, const series *s, int64_t slot, bool in_years) {
    enum { MOST_PASSES = 60 };
    double period = in_years ? YEAR : WEEK;
    double ahead =
        calendar_time(s->calendar, slot) - calendar_time(s->calendar, s->first + s->rows - 1);
    int64_t passes = 0, nearest = most((int64_t)(ahead / period), 1);
    for (int64_t i = nearest; i < nearest + MOST_PASSES; i++) {
        int64_t before = slot_before(s->calendar, slot, in_years, i);
        if (before == NO_SLOT || before >= s->first + s->rows) continue;
        if (before < s->first) break;
        if (has_target(p, s, before)) return false;
        passes += bsearch(&(double){(double)before}, p->filled.at, (size_t)p->filled.count,
                          sizeof *p->filled.at, by_value) != NULL;
    }
    return passes >= 2 && pow(chance_of_gap(p, s, in_years), (double)passes) < 0.005;
}

bool series_keeps(const panel *p, const series *s, int64_t slot) {
    const calendar *c = s->calendar;
    if (!calendar_keeps(c, slot)) return false;
    if (p->series.count == 1 || !c->is_dates || c->is_irregular) return true;
    return !(c->step < WEEK && always_lacks(p, s, slot, false)) &&
           !(c->step < YEAR && always_lacks(p, s, slot, true));
}
