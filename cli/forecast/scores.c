/* Adds up errors by distance and by series. */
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

scores scores_new(int64_t horizon, int64_t season) {
    return (scores){horizon, season, .ahead = allocate(horizon, sizeof(errors[FORECASTERS]))};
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
        const double guesses[] = {[OWN] = forecast[i],
                                  [LAST_VALUE] = record_at(truth, last),
                                  [SEASONAL_NAIVE] =
                                      seasonal_naive(truth, last + 1, origin + i, s->season)};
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

static void compare_with_baselines(const scores *s) {
    double error[FORECASTERS];
    for (int k = 0; k < FORECASTERS; k++)
        error[k] = s->scaled_count > 0 ? s->scaled[k] : s->all[k].absolute;
    int better = error[SEASONAL_NAIVE] < error[LAST_VALUE] ? SEASONAL_NAIVE : LAST_VALUE;
    const char *baseline =
        better == LAST_VALUE ? "the last value" : format("the last %s", counted(s->season, "row"));
    if (error[OWN] < error[better])
        note("the mean error is %.1f%% below that of the better baseline, which repeats %s",
             100 * (1 - error[OWN] / error[better]), baseline);
    else if (error[OWN] > 0)
        warn("the forecasts are no better than the baseline that repeats %s", baseline);
}

void scores_report(const scores *s, cJSON *results) {
    if (s->scaled_count > 0) {
        cJSON_AddNumberToObject(results, "mase", s->scaled[OWN] / s->scaled_count);
        cJSON_AddNumberToObject(results, "seasonal_naive_mase",
                                s->scaled[SEASONAL_NAIVE] / s->scaled_count);
    }
    static const char *const prefixes[] = {
        [OWN] = "", [LAST_VALUE] = "baseline_", [SEASONAL_NAIVE] = "seasonal_naive_"};
    for (int k = 0; k < FORECASTERS; k++)
        cJSON_AddNumberToObject(results, format("%smae", prefixes[k]), mean_error(s->all[k]));
    for (int k = 0; k < FORECASTERS; k++)
        cJSON_AddNumberToObject(results, format("%smse", prefixes[k]),
                                s->all[k].squared / s->all[k].count);
    compare_with_baselines(s);
}

void scores_chart(const scores *s, buffer *page) {
    if (s->horizon == 1) return;
    double *x = allocate(3 * s->horizon, sizeof *x), *own = x + s->horizon,
           *naive = own + s->horizon;
    for (int64_t i = 0; i < s->horizon; i++) {
        x[i] = (double)i + 1;
        own[i] = mean_error(s->ahead[i][OWN]);
        naive[i] = mean_error(s->ahead[i][SEASONAL_NAIVE]);
    }
    page_chart(
        page,
        &(chart){"Mean absolute error",
                 "rows ahead",
                 x,
                 s->horizon,
                 {{s->season > 1 ? "repeating the last season" : "repeating the last value", naive},
                  {"forecast", own}}});
}
