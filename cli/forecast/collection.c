/* Reads a forecaster's data, chooses the model that suits it, and lists the forecasts to score.

   The smoother's default window is the whole series, up to 288 rows, and --window may ask for
   1,000. The net's is the most of 12 short seasons, 3 long ones, 4 horizons and 64 rows (128 with
   known inputs), but no more than the longest series or 4,096 rows. Its default size grows with the
   data from 16 to 128. A season must fit in the window, and the longest series must be two rows
   longer than it, or 1.5 times as long for the net's longer seasons.

   If the horizon is longer than the share that --holdout gives, one horizon is held out, provided
   that half the series remains. Each scored forecast covers a whole horizon, if the series has that
   many rows to score. `eval --from` scores the rows from that time on, but none before the held-out
   ones. Past 20,000 forecasts, or 600 for the smoother, an even sample is scored. */
#include "forecast/collection.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "forecast/cycles.h"
#include "forecast/facts.h"
#include "model/folder.h"

/* ---- Reading */

static int by_name(const void *a, const void *b) {
    return strcmp(((const track *)a)->series->name, ((const track *)b)->series->name);
}

static bool read_tracks(model *m, const char *path, const calendar *trained, collection *c) {
    const options *o = &m->options;
    panel_layout layout = {o->target, o->series, o->time,
                           o->inputs, o->known,  (gap_meaning)o->gaps};
    if (!panel_read(path, &o->dialect, &layout, &m->columns, trained, &c->panel)) return false;
    c->tracks = allocate(c->panel.series.count, sizeof *c->tracks);
    for (int64_t i = 0; i < c->panel.series.count; i++) {
        const series *s = c->tracks[i].series = &c->panel.series.at[i];
        for (int64_t row = 0; row < s->rows; row++)
            if (s->values[row * c->panel.columns] < 0) c->tracks[i].floor = -INFINITY;
    }
    qsort(c->tracks, (size_t)c->panel.series.count, sizeof *c->tracks, by_name);
    return true;
}

static void measure_units(collection *c) {
    for (track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        record y = targets_of(c, e);
        double change = usual_change(y, y.rows, c->design.seasons[0]);
        e->unit = change > 1e-100 ? change : fmax(fabs(record_at(y, 0)), 1);
    }
}

static void find_anniversaries(collection *c) {
    int64_t first = INT64_MAX, last = INT64_MIN;
    for (const track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        first = least(first, e->series->first);
        last = most(last, e->series->first + e->series->rows);
    }
    c->anniversaries = anniversaries_of(&c->design, &c->panel.calendar, first, last);
}

bool collection_read(model *m, const char *path, collection *c) {
    calendar trained;
    calendar_from_json(json_get(m->facts, "calendar"), &trained);
    if (!read_tracks(m, path, &trained, c)) return false;
    c->design = design_of(m);
    measure_units(c);
    find_anniversaries(c);
    facts_recall(m, c);
    return true;
}

void collection_copy(const collection *c, const track *e, int64_t first, int64_t count,
                     int64_t first_column, int64_t columns, double *out) {
    const series *s = e->series;
    for (int64_t row = first; row < first + count; row++) {
        bool exists = row >= 0 && row < s->rows + s->ahead;
        for (int64_t i = first_column; i < first_column + columns; i++)
            *out++ = exists ? s->values[row * c->design.columns + i] : NAN;
    }
}

void collection_same_dates(const collection *c, origin at, int64_t *out) {
    same_dates_at(&c->anniversaries, &c->design, at.track->series->first + at.row, out);
}

/* ---- Choosing the model */

/* The smoother's time grows with the cube of its window, and the net needs many rows to learn. */
enum {
    SMOOTHER_SERIES = 16,
    SMOOTHER_ROWS = 400,
    SMOOTHER_WINDOW = 288,
    MOST_SMOOTHER_WINDOW = 1000,
    NET_WINDOW = 4096,
    FEW_WEEKS = 16,
    FEWEST_ROWS = 4
};

static bool choose_seasons(const options *o, int64_t longest, collection *c) {
    design *d = &c->design;
    bool smooths = o->model == MODEL_SMOOTHER;
    int64_t room = o->window ? o->window
                   : smooths ? SMOOTHER_WINDOW
                             : NET_WINDOW,
            lengths[MOST_SEASONS] = {o->season};
    int count = o->season ? o->season > 1 : calendar_seasons(&c->panel.calendar, lengths);
    if (count && !o->season && lengths[0] + 2 > longest)
        warn("%s: a season of %s needs a series of at least %" PRId64
             ", so the forecasts have none, and repeating the last season may do better",
             c->panel.path, counted(lengths[0], "row"), lengths[0] + 2);
    for (int i = 0; i < count; i++) {
        /* The net learns how far to trust a longer season only from rows that follow a cycle. */
        int64_t needed = i > 0 && !smooths ? 3 * lengths[i] / 2 : lengths[i] + 2;
        if (lengths[i] > 1 && needed <= least(longest, room))
            d->seasons[d->season_count++] = lengths[i];
    }
    if (!o->season) prefer_hidden_cycle(c, o, room / 3);
    return o->season <= 1 || d->season_count ||
           misuse("--season %" PRId64 " needs a series and a window of at least %" PRId64 " rows",
                  o->season, o->season + 2);
}

static int64_t usual_window(const options *o, const design *d, int64_t longest) {
    if (o->model == MODEL_SMOOTHER) return least(longest + longest / 8, SMOOTHER_WINDOW);
    int64_t rows = most(most(12 * d->seasons[0], 4 * o->horizon), d->known ? 128 : 64);
    if (d->season_count > 1) rows = most(rows, 3 * d->seasons[d->season_count - 1]);
    return least(least(rows, longest), NET_WINDOW);
}

/* Forecasts that overlap teach much the same, so the net is sized by how many do not. */
static int64_t usual_size(int64_t rows, int64_t horizon) {
    return 16 * least(most(llround(sqrt((double)rows / (double)horizon) / 11), 1), 8);
}

static void tell_design(const model *m, const collection *c) {
    const design *d = &c->design;
    buffer text = {0};
    append_format(&text, "%s: a %s forecasts ", c->panel.path,
                  m->options.model == MODEL_NET ? "neural net" : "smoother");
    if (c->panel.series.count > 1)
        append_format(&text, "%" PRId64 " series ", c->panel.series.count);
    append_format(&text, "from the last %s of ", counted(d->window, "row"));
    for (int64_t i = 0; i < d->columns; i++)
        append_format(&text, "%s%s", i ? ", " : "", quoted(m->columns.at[i]));
    append_format(&text, ", with %s",
                  d->season_count > 1 ? "seasons of"
                  : d->season_count   ? "a season of"
                                      : "no season");
    for (int i = 0; i < d->season_count; i++)
        append_format(&text, "%s %" PRId64, i ? " and" : "", d->seasons[i]);
    note("%s%s", text.at, d->season_count ? " rows" : "");
}

static bool choose_design(options *o, collection *c) {
    int64_t longest = 0, rows = 0;
    for (int64_t i = 0; i < c->panel.series.count; i++) {
        longest = most(longest, c->panel.series.at[i].rows);
        rows += c->panel.series.at[i].rows;
    }
    if (!o->size) o->size = usual_size(rows, o->horizon);
    if (longest < FEWEST_ROWS)
        return fail("%s: the longest series has %s, and training needs at least %d", c->panel.path,
                    counted(longest, "row"), FEWEST_ROWS);
    if (o->model == MODEL_AUTO)
        o->model = c->panel.series.count <= SMOOTHER_SERIES && longest <= SMOOTHER_ROWS &&
                           o->window <= SMOOTHER_ROWS && o->season + 2 <= SMOOTHER_WINDOW
                       ? MODEL_SMOOTHER
                       : MODEL_NET;
    if (o->window == 1) return misuse("--window must be at least 2 rows for a forecast");
    if (o->model == MODEL_SMOOTHER && o->window > MOST_SMOOTHER_WINDOW)
        return misuse("--window may be at most %d rows for the smoother", MOST_SMOOTHER_WINDOW);
    c->design = (design){0, o->horizon, c->panel.columns, c->panel.known, {1}};
    if (!choose_seasons(o, longest, c)) return false;
    if (!o->window) o->window = usual_window(o, &c->design, longest);
    c->design.window = o->window;
    if (o->model == MODEL_SMOOTHER) return true;
    design *d = &c->design;
    d->leap_year = leap_year_of(d, &c->panel.calendar);
    d->has_few_weeks = d->season_count > 1 && d->seasons[1] <= 7 * d->seasons[0] &&
                       rows <= FEW_WEEKS * d->seasons[1];
    return true;
}

/* ---- Holding out */

/* The first row at or after --from, or `otherwise` without that flag. */
static bool row_from(const model *m, const series *s, int64_t otherwise, int64_t *row) {
    const options *o = &m->options;
    int64_t slot = s->first + otherwise;
    bool found = !o->from || calendar_find(s->calendar, &o->dialect, "--from", o->from, &slot);
    *row = slot - s->first;
    return found;
}

/* A whole horizon is held out if that leaves half of the series, and never all of a series. */
static bool hold_out(const model *m, track *e) {
    const options *o = &m->options;
    int64_t rows = e->end = e->series->rows;
    int64_t count = most((int64_t)((double)rows * o->holdout + 0.5), least(o->horizon, rows / 2));
    if (!row_from(m, e->series, most(rows - count, least(rows, 2)), &e->border)) return false;
    e->border = least(most(e->border, 0), rows);
    return true;
}

bool collection_learn(model *m, const char *path, collection *c) {
    if (!read_tracks(m, path, NULL, c) || !choose_design(&m->options, c)) return false;
    int64_t most_learned = 0, most_held_out = 0;
    for (track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        if (!hold_out(m, e)) return false;
        most_learned = most(most_learned, e->border);
        most_held_out = most(most_held_out, e->end - e->border);
    }
    if (most_learned < 2 || !most_held_out)
        return misuse("%s: --from %s leaves no rows to %s", path, quoted(m->options.from),
                      most_held_out ? "learn from" : "hold out");
    measure_units(c);
    find_anniversaries(c);
    facts_remember(m, c);
    tell_design(m, c);
    return true;
}

/* Adds the forecasts from `first` on that lie wholly inside the series, or else the first alone.
   They need some history, even in a series that the model has never seen. */
static void add_origins(collection *c, const track *e, int64_t first) {
    record y = targets_of(c, e);
    if (first < 2)
        first = most(least(2 * most(c->design.seasons[0], c->design.horizon), y.rows / 2), 1);
    for (int64_t row = first, before = c->backtest.count; row < y.rows; row++)
        if (!isnan(record_at(y, row - 1)) &&
            (row + c->design.horizon <= y.rows || c->backtest.count == before))
            PUSH(c->backtest, (origin){e, row});
}

/* Past a limit on the work, an even sample is scored. Its places follow the golden ratio, so that
   they cannot keep step with a season. */
static void thin_out(const model *m, collection *c) {
    enum { MOST_VALUES = 1 << 20, NET_FORECASTS = 20000, SMOOTHER_FORECASTS = 600 };
    int64_t count = c->backtest.count;
    int64_t kept = least(m->options.model == MODEL_NET ? NET_FORECASTS : SMOOTHER_FORECASTS,
                         MOST_VALUES / c->design.horizon);
    if (count <= kept) return;
    for (int64_t i = 0; i < kept; i++) {
        int64_t first = i * count / kept, end = (i + 1) * count / kept;
        c->backtest.at[i] =
            c->backtest
                .at[first + (int64_t)(fmod((double)i * 0.618034, 1) * (double)(end - first))];
    }
    c->backtest.count = kept;
    note("%s: of %" PRId64 " forecasts that could be scored, an even sample of %" PRId64 " is",
         c->panel.path, count, kept);
}

static void tell_what_is_scored(const collection *c) {
    int64_t reach = 0, strangers = 0;
    for (const origin *at = c->backtest.at; at < c->backtest.at + c->backtest.count; at++) {
        reach = most(reach, at->track->series->rows - at->row);
        strangers += !at->track->end && (at == c->backtest.at || at[-1].track != at->track);
    }
    if (strangers)
        note("%s: the model has not been trained on %" PRId64
             " of the series, so all their rows are scored but the first few",
             c->panel.path, strangers);
    if (reach < c->design.horizon)
        warn("%s: the figures reach only %s ahead, since no series has more to score",
             c->panel.path, counted(reach, "row"));
}

bool collection_plan_backtest(const model *m, collection *c) {
    const track *end = c->tracks + c->panel.series.count;
    bool has_new_rows = false, is_too_early = false;
    for (const track *e = c->tracks; e < end; e++)
        has_new_rows = has_new_rows || e->end < e->series->rows;
    for (const track *e = c->tracks; e < end; e++) {
        int64_t first;
        if (!row_from(m, e->series, has_new_rows ? e->end : e->border, &first)) return false;
        is_too_early = is_too_early || most(first, 0) < least(e->border, e->series->rows);
        add_origins(c, e, most(first, e->border));
    }
    const char *advice = "to test on earlier rows, train with --from and that time";
    if (!c->backtest.count)
        return fail("%s: has no rows%s that the model has not been trained on; %s", c->panel.path,
                    m->options.from ? " from that time on" : "", advice);
    if (is_too_early)
        warn("%s: the first rows from that time on were trained on, and are not scored; %s",
             c->panel.path, advice);
    tell_what_is_scored(c);
    thin_out(m, c);
    return true;
}
