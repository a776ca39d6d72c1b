/* Adds up errors by distance and by series. MASE takes a series' usual change from the rows before
   the scored ones. Of several seasons, the seasonal naive figures are those of the one that does
   best. */
#include "forecast/scores.h"

#include <math.h>

#include "base/message.h"
#include "write/page.h"

double usual_change(record r, int64_t rows, int64_t season) {
    double sum = 0, count = 0;
    for (int64_t i = season; i < rows; i++) {
        double change = fabs(record_at(r, i) - record_at(r, i - season));
        if (!isnan(change)) sum += change, count++;
    }
    return count > 0 ? sum / count : season > 1 ? usual_change(r, rows, 1) : 0;
}

scores scores_new(int64_t horizon, const int64_t seasons[MOST_SEASONS]) {
    scores s = {horizon, .ahead = allocate(horizon, sizeof(errors[FORECASTERS]))};
    for (int i = 0; i < MOST_SEASONS; i++) s.seasons[i] = seasons[i] ? seasons[i] : seasons[0];
    return s;
}

/* The latest value before `origin` at the same point of the season as `row`, or else the last. */
static double seasonal_naive(record truth, int64_t origin, int64_t row, int64_t season) {
    for (row = origin - season + (row - origin) % season; row >= 0; row -= season)
        if (!isnan(record_at(truth, row))) return record_at(truth, row);
    return record_at(truth, origin - 1);
}

static void add_error(errors *e, double error) {
    *e = (errors){e->count + 1, e->squared + error * error, e->absolute + fabs(error)};
}

void scores_add(scores *s, record truth, int64_t origin, const double *forecast) {
    int64_t last = origin - 1;
    while (last > 0 && isnan(record_at(truth, last))) last--;
    for (int64_t i = 0; i < least(s->horizon, truth.rows - origin); i++) {
        double value = record_at(truth, origin + i);
        if (isnan(value) || isnan(record_at(truth, last))) continue;
        double guesses[FORECASTERS] = {[OWN] = forecast[i], [LAST_VALUE] = record_at(truth, last)};
        for (int k = 0; k < MOST_SEASONS; k++)
            guesses[SEASONAL_NAIVE + k] =
                seasonal_naive(truth, last + 1, origin + i, s->seasons[k]);
        for (int k = 0; k < FORECASTERS; k++) {
            add_error(&s->all[k], guesses[k] - value);
            add_error(&s->ahead[i][k], guesses[k] - value);
            add_error(&s->current[k], guesses[k] - value);
        }
    }
}

static double mean_error(errors e) { return e.absolute / e.count; }

void scores_end_series(scores *s, double unit) {
    bool counts = unit > 0 && s->current[OWN].count > 0;
    s->scaled_count += counts;
    for (int k = 0; k < FORECASTERS; k++) {
        if (counts) s->scaled[k] += mean_error(s->current[k]) / unit;
        s->current[k] = (errors){0};
    }
}

static double score_of(const scores *s, int k) {
    return s->scaled_count > 0 ? s->scaled[k] : s->all[k].absolute;
}

/* The baseline with the least error, among those from `first` on. */
static int best_from(const scores *s, int first) {
    int best = first;
    for (int k = first; k < FORECASTERS; k++)
        if (score_of(s, k) < score_of(s, best)) best = k;
    return best;
}

static const char *repeated_by(const scores *s, int k) {
    int64_t rows = k == LAST_VALUE ? 1 : s->seasons[k - SEASONAL_NAIVE];
    return rows == 1 ? "the last value" : format("the last %s", counted(rows, "row"));
}

static void compare_with_baselines(const scores *s) {
    int best = best_from(s, LAST_VALUE);
    if (score_of(s, OWN) < score_of(s, best))
        note("the mean error is %.1f%% below that of the best baseline, which repeats %s",
             100 * (1 - score_of(s, OWN) / score_of(s, best)), repeated_by(s, best));
    else if (score_of(s, OWN) > 0)
        warn("the forecasts are no better than the baseline that repeats %s", repeated_by(s, best));
}

void scores_report(const scores *s, cJSON *results) {
    static const char *const prefixes[] = {"", "baseline_", "seasonal_naive_"};
    const int shown[] = {OWN, LAST_VALUE, best_from(s, SEASONAL_NAIVE)};
    for (int i = 0; s->scaled_count > 0 && i < COUNT(shown); i++)
        if (shown[i] != LAST_VALUE)
            cJSON_AddNumberToObject(results, format("%smase", prefixes[i]),
                                    s->scaled[shown[i]] / s->scaled_count);
    for (int i = 0; i < COUNT(shown); i++)
        cJSON_AddNumberToObject(results, format("%smae", prefixes[i]),
                                mean_error(s->all[shown[i]]));
    for (int i = 0; i < COUNT(shown); i++)
        cJSON_AddNumberToObject(results, format("%smse", prefixes[i]),
                                s->all[shown[i]].squared / s->all[shown[i]].count);
    compare_with_baselines(s);
}

void scores_chart(const scores *s, buffer *page) {
    if (s->horizon == 1) return;
    int best = best_from(s, SEASONAL_NAIVE);
    double *x = allocate(3 * s->horizon, sizeof *x), *own = x + s->horizon,
           *naive = own + s->horizon;
    for (int64_t i = 0; i < s->horizon; i++) {
        x[i] = (double)i + 1;
        own[i] = mean_error(s->ahead[i][OWN]);
        naive[i] = mean_error(s->ahead[i][best]);
    }
    page_chart(
        page, &(chart){"Mean absolute error",
                       "rows ahead",
                       x,
                       s->horizon,
                       {{format("repeating %s", repeated_by(s, best)), naive}, {"forecast", own}}});
}
