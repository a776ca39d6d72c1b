/* Makes forecasts in batches, scores them, and calibrates their intervals.

   A model's own band is seldom as wide as it should be. So each error on the held-out rows is
   divided by the band's distance on its side, and the quantiles of those ratios become the factors
   by which later bands are widened.

   The errors adjust the widths only partly, since a short held-out period may be unusually calm or
   wild. To keep `coverage` honest, each half of the backtest is scored with widths from the other
   half. */
#include "forecast/backtest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/comparisons.h"
#include "base/message.h"
#include "forecast/forecaster.h"
#include "forecast/outlook.h"

/* ---- Forecasting */

static bool is_witnessed(origin at) { return at.row < at.track->end; }

/* The inputs of one batch, and where in the results each of its forecasts belongs. */
typedef struct tray {
    int64_t count, *places, *series, *same_dates;
    double *past, *known, *floor;
} tray;

static void add_to_tray(tray *b, const collection *c, origin at, int64_t place) {
    const design *d = &c->design;
    collection_copy(c, at.track, at.row - d->window, d->window, 0, d->columns,
                    b->past + b->count * d->window * d->columns);
    collection_copy(c, at.track, at.row, d->horizon, d->columns - d->known, d->known,
                    b->known + b->count * d->horizon * d->known);
    collection_same_dates(c, at, b->same_dates + b->count * same_dates_size(d));
    b->series[b->count] = at.track->number;
    b->floor[b->count] = at.track->floor;
    b->places[b->count++] = place;
}

static gy_status run_tray(gy_run *run, const design *d, tray *b, const forecasts *out) {
    gy_field fields[5] = {{"past", {GY_F64, GY_SHAPE(b->count, d->window, d->columns), b->past}},
                          {"series", {GY_I64, GY_SHAPE(b->count), b->series}},
                          {"floor", {GY_F64, GY_SHAPE(b->count, 1), b->floor}}};
    const gy_field known = {"known", {GY_F64, GY_SHAPE(b->count, d->horizon, d->known), b->known}};
    const gy_field same_dates = {"same_dates",
                                 {GY_I64, GY_SHAPE(b->count, same_dates_size(d)), b->same_dates}};
    int count = 3;
    if (d->known) fields[count++] = known;
    if (d->leap_year) fields[count++] = same_dates;
    gy_tensor bands;
    gy_status status = model_run(run, fields, count, "bands", &bands);
    double *const parts[] = {out->middle, out->below, out->above};
    for (int64_t i = 0; status == GY_OK && i < b->count * COUNT(parts); i++)
        memcpy(parts[i % COUNT(parts)] + b->places[i / COUNT(parts)] * d->horizon,
               (const double *)bands.data + i * d->horizon, (size_t)d->horizon * sizeof(double));
    b->count = 0;
    return status;
}

static gy_status run_copy(model *m, const collection *c, origin_list origins, bool by_witness,
                          const forecasts *out) {
    const design *d = &c->design;
    int64_t size = least(forecaster_batch(m), origins.count), left = 0;
    for (int64_t i = 0; i < origins.count; i++) left += is_witnessed(origins.at[i]) == by_witness;
    if (!left) return GY_OK;
    tray b = {0,
              allocate(size, sizeof *b.places),
              allocate(size, sizeof *b.series),
              allocate(size * same_dates_size(d), sizeof *b.same_dates),
              allocate(size * d->window * d->columns, sizeof *b.past),
              allocate(size * d->horizon * d->known, sizeof *b.known),
              allocate(size, sizeof *b.floor)};
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_status status = model_program(m, by_witness ? forecaster_witness : m->task->infer, &program);
    if (status == GY_OK) status = gy_run_new(program, &run);
    for (int64_t i = 0; status == GY_OK && left > 0; i++) {
        if (is_witnessed(origins.at[i]) != by_witness) continue;
        add_to_tray(&b, c, origins.at[i], i);
        if (--left == 0 || b.count == size) status = run_tray(run, d, &b, out);
    }
    gy_run_free(run);
    gy_program_free(program);
    return status;
}

bool forecasts_make(model *m, const collection *c, origin_list origins, forecasts *out) {
    int64_t count = origins.count * c->design.horizon;
    double *values = allocate(3 * count, sizeof *values);
    *out = (forecasts){values, values + count, values + 2 * count};
    return succeeded(m, run_copy(m, c, origins, true, out)) &&
           succeeded(m, run_copy(m, c, origins, false, out));
}

/* ---- The widths of intervals */

#define WIDTHS WEIGHTS "/widths"

enum { LEVELS = 5, BAND_LEVEL = 1 };
static const double levels[LEVELS] = {0.5, 0.8, 0.9, 0.95, 0.99};

/* Few held-out rows say little, so they only move the widths away from these usual ones. The
   smoother takes its fitted settings for certain, and so needs more. */
static const double *usual_widths_of(const model *m) {
    static const double net[LEVELS] = {0.54, 1.08, 1.47, 1.87, 3},
                        smoother[LEVELS] = {0.65, 1.3, 1.8, 2.3, 3.6};
    return m->options.model == MODEL_NET ? net : smoother;
}

/* Widths grow about evenly with this. */
static double rarity(double level) { return -log1p(-level); }

static double width_between(const double *widths, double level) {
    if (level < levels[0]) return widths[0] * level / levels[0];
    int i = 1;
    while (i < LEVELS - 1 && levels[i] < level) i++;
    double share =
        (rarity(level) - rarity(levels[i - 1])) / (rarity(levels[i]) - rarity(levels[i - 1]));
    return widths[i - 1] + share * (widths[i] - widths[i - 1]);
}

double interval_width(const model *m, double level) {
    const gy_var *var = gy_var_find(m->context, WIDTHS);
    gy_tensor widths = var ? gy_var_get(var) : (gy_tensor){0};
    bool is_calibrated = var && widths.dtype == GY_F64 && gy_shape_count(widths.shape) == LEVELS;
    return width_between(is_calibrated ? widths.data : usual_widths_of(m), level);
}

interval interval_of(const forecasts *f, int64_t index, double width, double floor) {
    return (interval){fmax(f->middle[index] - width * f->below[index], floor),
                      f->middle[index] + width * f->above[index]};
}

/* The true value of entry `index` of the backtest's forecasts, or NaN. */
static double truth_of(const collection *c, int64_t index) {
    origin at = c->backtest.at[index / c->design.horizon];
    int64_t row = at.row + index % c->design.horizon;
    return row < at.track->series->rows ? record_at(targets_of(c, at.track), row) : NAN;
}

/* Coverage means nothing on the errors that set the widths. So the backtest has two halves, and
   each is judged by the widths that the other would give. */
enum { BOTH_HALVES = 2 };

static int half_of(const collection *c, int64_t index) {
    int64_t count = c->backtest.count, i = index / c->design.horizon;
    bool is_lone = c->backtest.at[0].track == c->backtest.at[count - 1].track;
    return is_lone ? 2 * i >= count : (int)((c->backtest.at[i].track - c->tracks) % 2);
}

/* The witness's errors in one half, each over the band's distance on its side, in order of size. */
typedef struct sample {
    double *ratios;
    int64_t count;
    double series, independent; /* the second counts forecasts as far as they do not overlap */
} sample;

static sample sample_of(const forecast_data *data, int half) {
    const collection *c = &data->collection;
    const forecasts *f = &data->scored;
    int64_t horizon = c->design.horizon;
    sample s = {allocate(c->backtest.count * horizon, sizeof *s.ratios)};
    for (const origin *at = c->backtest.at; at < c->backtest.at + c->backtest.count; at++) {
        int64_t first = (at - c->backtest.at) * horizon;
        if (!is_witnessed(*at) || (half != BOTH_HALVES && half_of(c, first) != half)) continue;
        /* With less than two cycles, the witness's band is of another kind than later ones. */
        if (at->row < least(2 * c->design.seasons[0], at->track->end)) continue;
        bool follows = s.series > 0 && at[-1].track == at->track;
        s.series += !follows;
        s.independent += follows ? fmin((double)(at->row - at[-1].row) / (double)horizon, 1) : 1;
        for (int64_t i = first; i < first + horizon; i++) {
            double error = truth_of(c, i) - f->middle[i];
            if (!isnan(error))
                s.ratios[s.count++] = error == 0  ? 0
                                      : error < 0 ? -error / f->below[i]
                                                  : error / f->above[i];
        }
    }
    qsort(s.ratios, (size_t)s.count, sizeof *s.ratios, by_value);
    return s;
}

/* How far a quantile of the sample lies above the usual one, as a logarithm within bounds. */
static double excess(sample s, int i, const double *usual) {
    return s.count
               ? fmin(fmax(log(s.ratios[(int64_t)(levels[i] * (double)s.count)] / usual[i]), -3), 3)
               : 0;
}

/* The weight of a quantile of so many independent errors, against the usual one. */
static double trust(double independent, int i) {
    double outside = independent * (1 - levels[i]);
    return outside / (outside + 1);
}

/* Series share their times, and one held-out year may be calm or wild for all of them. So many
   series tell how the levels compare with each other, but only a long held-out time tells how wide
   they should all be. */
static void fit_widths(const model *m, const forecast_data *data, int half, double *widths) {
    const double *usual = usual_widths_of(m);
    sample s = sample_of(data, half);
    double common = excess(s, BAND_LEVEL, usual), periods = s.independent / fmax(s.series, 1);
    for (int i = 0; i < LEVELS; i++) {
        double change = trust(periods, BAND_LEVEL) * common +
                        trust(s.independent, i) * (excess(s, i, usual) - common);
        widths[i] = fmax(usual[i] * exp(change), i ? widths[i - 1] : 0);
    }
    release(s.ratios);
}

static bool make_backtest(model *m, forecast_data *data) {
    return data->scored.middle ||
           forecasts_make(m, &data->collection, data->collection.backtest, &data->scored);
}

bool backtest_calibrate(model *m, const examples *data) {
    if (!make_backtest(m, data->content)) return false;
    double widths[LEVELS];
    fit_widths(m, data->content, BOTH_HALVES, widths);
    gy_var *var = gy_var_find(m->context, WIDTHS);
    return (var || succeeded(m, gy_var_create(m->context, WIDTHS, GY_F64, GY_SHAPE(LEVELS), NULL,
                                              &var))) &&
           succeeded(m, gy_var_set(var, (gy_tensor){GY_F64, GY_SHAPE(LEVELS), widths}));
}

/* ---- Scoring */

static void add_loss_and_coverage(const model *m, const forecast_data *data, cJSON *results) {
    const collection *c = &data->collection;
    const forecasts *f = &data->scored;
    double level = interval_level(m), widths[LEVELS], by_half[2], own = interval_width(m, level);
    for (int half = 0; half < 2; half++) {
        fit_widths(m, data, !half, widths);
        by_half[half] = width_between(widths, level);
    }
    double count = 0, inside = 0, loss = 0;
    for (int64_t i = 0; i < c->backtest.count * c->design.horizon; i++) {
        origin at = c->backtest.at[i / c->design.horizon];
        double truth = truth_of(c, i);
        if (isnan(truth)) continue;
        interval range =
            interval_of(f, i, is_witnessed(at) ? by_half[half_of(c, i)] : own, at.track->floor);
        inside += range.lower <= truth && truth <= range.upper;
        loss += forecaster_loss(truth - f->middle[i], f->below[i], f->above[i]) / at.track->unit;
        count++;
    }
    cJSON_AddNumberToObject(results, "coverage", inside / count);
    cJSON_AddNumberToObject(results, "loss", loss / count);
}

bool backtest_measure(model *m, const examples *data, cJSON *results, buffer *page) {
    forecast_data *content = data->content;
    const collection *c = &content->collection;
    if (!make_backtest(m, content)) return false;
    scores s = scores_new(c->design.horizon, c->design.seasons);
    const origin *first = c->backtest.at, *end = first + c->backtest.count;
    for (const origin *at = first; at < end; at++) {
        record truth = targets_of(c, at->track);
        scores_add(&s, truth, at->row, content->scored.middle + (at - c->backtest.at) * s.horizon);
        if (at + 1 < end && at[1].track == at->track) continue;
        scores_end_series(&s, usual_change(truth, first->row, s.seasons[0]));
        first = at + 1;
    }
    if (!(s.all[OWN].count > 0))
        return fail("%s: the rows that could be scored have no target", c->panel.path);
    scores_report(&s, results);
    add_loss_and_coverage(m, content, results);
    if (!page) return true;
    outlook_add_backtest(m, c, &content->scored, page);
    scores_chart(&s, page);
    return true;
}
