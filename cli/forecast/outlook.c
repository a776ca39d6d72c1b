/* Prints and charts the forecasts that follow each series, on the calendar that it keeps.

   A series that ended long before the others is skipped, with a warning, if it lacks the known
   inputs for its next rows. If the file has a column for each series, the output calls its columns
   "series" and "value". The report opens with the history, the forecast and its band, for up to
   four series. */
#include "forecast/outlook.h"

#include <math.h>
#include <stdlib.h>

#include "base/message.h"
#include "base/unicode.h"
#include "write/page.h"
#include "write/results.h"

/* Makes the forecasts that follow the last row of each series, by the final copy. */
static bool look_ahead(model *m, const collection *c, const track *tracks, int64_t count,
                       forecasts *out) {
    origin_list origins = {0};
    for (int64_t i = 0; i < count; i++) {
        track *e = allocate(1, sizeof *e);
        *e = tracks[i];
        e->end = 0;
        PUSH(origins, (origin){e, e->series->rows});
    }
    return forecasts_make(m, c, origins, out);
}

static bool keeps_row(const collection *c, const series *s, int64_t row) {
    return series_keeps(&c->panel, s, s->first + row);
}

/* The first row ahead that lacks an input that should be known, or -1. */
static int64_t first_unknown(const collection *c, const track *e, int64_t *column) {
    const design *d = &c->design;
    for (int64_t row = e->series->rows; row < e->series->rows + d->horizon; row++)
        for (*column = d->columns - d->known; *column < d->columns; ++*column) {
            double value;
            collection_copy(c, e, row, 1, *column, 1, &value);
            if (isnan(value) && keeps_row(c, e->series, row)) return row;
        }
    return -1;
}

/* ---- CSV */

/* Whether the whole forecast of a series lies before the last target of the file. */
static bool has_ended(const collection *c, const series *s) {
    const time_list *filled = &c->panel.filled;
    return filled->count && c->panel.calendar.is_dates &&
           (double)(s->first + s->rows + c->design.horizon - 1) <= filled->at[filled->count - 1];
}

/* Leaves out of the tracks those that have ended and lack their known inputs. */
static bool choose_tracks(const model *m, collection *c, int64_t *count) {
    const char *ended = NULL;
    int64_t ended_count = *count = 0;
    for (const track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        const series *s = e->series;
        int64_t column, row = first_unknown(c, e, &column);
        if (has_ended(c, s) && !ended_count++) ended = s->name;
        if (row < 0) c->tracks[(*count)++] = *e;
        if (row >= 0 && !has_ended(c, s))
            return fail("%s: %s has no value for %s%s. The model needs it for the %s that it "
                        "forecasts; give those rows with an empty target",
                        c->panel.path, quoted(m->columns.at[column]),
                        calendar_text(s->calendar, s->first + row),
                        *s->name ? format(" in the series %s", quoted(s->name)) : "",
                        counted(c->design.horizon, "row"));
    }
    if (ended)
        warn("%s: %" PRId64
             " of the series, such as %s, ended at least a horizon before the file does; %s",
             c->panel.path, ended_count, quoted(ended),
             *count < c->panel.series.count ? "those that lack known inputs get no forecast"
                                            : "each is forecast from its own end");
    return true;
}

static void print_keys(const char *const *keys, int64_t count) {
    putchar(count ? ',' : '\n');
    for (int64_t i = 0; i < count; i++) print_cell(keys[i], i + 1 < count ? ',' : '\n');
}

static int by_place_in_file(const void *a, const void *b) {
    const series *x = ((const track *)a)->series, *y = ((const track *)b)->series;
    return (x > y) - (x < y);
}

bool outlook_predict(model *m, const char *path) {
    collection c = {0};
    forecasts f;
    if (!collection_read(m, path, &c)) return false;
    const panel *p = &c.panel;
    qsort(c.tracks, (size_t)p->series.count, sizeof *c.tracks, by_place_in_file);
    int64_t count;
    if (!choose_tracks(m, &c, &count) || !look_ahead(m, &c, c.tracks, count, &f)) return false;

    print_cell(p->time_name, ',');
    print_cell("ahead", ',');
    print_cell(m->columns.at[0], ',');
    printf("lower,upper");
    print_keys(p->key_names.at, p->key_names.count);
    double width = interval_width(m, interval_level(m));
    int64_t closed = 0;
    for (int64_t i = 0; i < count * c.design.horizon; i++) {
        const track *e = &c.tracks[i / c.design.horizon];
        const series *s = e->series;
        int64_t ahead = i % c.design.horizon;
        if (!keeps_row(&c, s, s->rows + ahead)) {
            closed++;
            continue;
        }
        interval range = interval_of(&f, i, width, e->floor);
        char *time = calendar_text(s->calendar, s->first + s->rows + ahead);
        printf("%s,%" PRId64, time, ahead + 1);
        release(time);
        print_estimate(f.middle[i], f.below[i] + f.above[i]);
        print_estimate(range.lower, f.below[i] + f.above[i]);
        print_estimate(range.upper, f.below[i] + f.above[i]);
        print_keys(s->keys, p->key_names.count);
    }
    if (closed)
        warn("%s: has no forecast for %s, at times of the week or year when the series is always "
             "closed",
             p->path, counted(closed, "row"));
    return true;
}

/* ---- Charts */

enum { SERIES_SHOWN = 4, ROWS_SHOWN = 240 };

/* A run of rows of one series. All that has not been put in is NaN. */
typedef struct picture {
    const collection *collection;
    const track *track;
    int64_t first, count;
    double *truth, *middle, *lower, *upper;
} picture;

static picture picture_of(const collection *c, const track *e, int64_t first, int64_t end) {
    int64_t count = end - first;
    double *values = allocate(4 * count, sizeof *values);
    for (int64_t i = 0; i < 4 * count; i++) values[i] = NAN;
    collection_copy(c, e, first, count, 0, 1, values);
    return (picture){
        c, e, first, count, values, values + count, values + 2 * count, values + 3 * count};
}

/* Puts in forecast number `index` of `f`, which begins at `row`. */
static void put_forecast(const model *m, picture *p, int64_t row, const forecasts *f,
                         int64_t index) {
    double width = interval_width(m, interval_level(m));
    int64_t horizon = m->options.horizon;
    for (int64_t i = 0, at = row - p->first; i < horizon && at < p->count; i++, at++) {
        if (!keeps_row(p->collection, p->track->series, row + i)) continue;
        interval range = interval_of(f, index * horizon + i, width, p->track->floor);
        p->middle[at] = f->middle[index * horizon + i];
        p->lower[at] = range.lower;
        p->upper[at] = range.upper;
    }
}

static void draw(const model *m, const picture *p, const char *truth_name, buffer *page) {
    const series *s = p->track->series;
    double *x = allocate(p->count, sizeof *x);
    const char **texts = allocate(p->count, sizeof *texts);
    for (int64_t i = 0; i < p->count; i++) {
        x[i] = (double)i + 1;
        texts[i] = calendar_text(s->calendar, s->first + p->first + i);
    }
    page_chart(page,
               &(chart){*s->name ? format("%s: %s", s->name, m->columns.at[0]) : m->columns.at[0],
                        p->collection->panel.time_name,
                        x,
                        p->count,
                        {{truth_name, p->truth}, {"forecast", p->middle, p->lower, p->upper}},
                        texts});
}

static double size_of(const track *e) { return e->unit * (double)e->series->rows; }

/* The series that move most, largest first. Returns how many. */
static int64_t choose_shown(const collection *c, track shown[SERIES_SHOWN + 1]) {
    int64_t count = 0;
    for (const track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        int64_t at = count;
        for (; at > 0 && size_of(&shown[at - 1]) < size_of(e); at--) shown[at] = shown[at - 1];
        shown[at] = *e;
        count = least(count + 1, SERIES_SHOWN);
    }
    return count;
}

bool outlook_headline(model *m, const examples *data, buffer *page) {
    const collection *c = &((const forecast_data *)data->content)->collection;
    const design *d = &c->design;
    track shown[SERIES_SHOWN + 1];
    int64_t count = choose_shown(c, shown), column;
    forecasts f;
    if (!look_ahead(m, c, shown, count, &f)) return false;
    append_format(page,
                  "<p>The forecast for the next %s. The band should hold %g%% of the true values.",
                  counted(d->horizon, "row"), 100 * interval_level(m));
    if (count < c->panel.series.count)
        append_format(page, " These are the largest %" PRId64 " of %" PRId64 " series.", count,
                      c->panel.series.count);
    if (first_unknown(c, shown, &column) >= 0)
        append_format(page,
                      " The file lacks inputs for those rows, so their recent means stand in.");
    append_format(page, "</p>\n");
    for (int64_t i = 0; i < count; i++) {
        int64_t rows = shown[i].series->rows,
                before = most(most(5 * d->horizon, least(5 * d->seasons[0], ROWS_SHOWN)), 48);
        picture p = picture_of(c, &shown[i], most(rows - before, 0), rows + d->horizon);
        put_forecast(m, &p, rows, &f, i);
        draw(m, &p, "history", page);
    }
    append_format(page, "<h2>On the held-out rows</h2>\n");
    return true;
}

void outlook_add_backtest(const model *m, const collection *c, const forecasts *f, buffer *page) {
    int64_t horizon = c->design.horizon;
    append_format(page,
                  "<p>MASE is the mean error over the usual change from one season to the next. "
                  "The seasonal naive forecast repeats the last season, "
                  "and the baseline the last value. Coverage is the share of true values inside "
                  "the band.</p>\n"
                  "<h2>Forecast against truth</h2>\n<p>Each forecast covers %s. It is made from "
                  "the rows before it alone, "
                  "by a copy of the model that has not learned from the held-out rows.</p>\n",
                  counted(horizon, "row"));
    track shown[SERIES_SHOWN + 1];
    for (int64_t i = 0, count = choose_shown(c, shown); i < count; i++) {
        const track *e = &shown[i];
        int64_t end = e->series->rows, first = most(e->border, end - most(ROWS_SHOWN, 2 * horizon));
        picture p = picture_of(c, e, most(first - horizon, 0), end);
        int64_t free_until = INT64_MAX; /* going back in time, so that no two forecasts overlap */
        for (int64_t k = c->backtest.count - 1; k >= 0; k--) {
            origin at = c->backtest.at[k];
            if (at.track->series != e->series || at.row < first || at.row + horizon > free_until)
                continue;
            put_forecast(m, &p, at.row, f, k);
            free_until = at.row;
        }
        if (free_until < INT64_MAX) draw(m, &p, "truth", page);
    }
}
