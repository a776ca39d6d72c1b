/* A series has a cycle if its rows differ much less from those one cycle before than from those
   part of a cycle before. So this takes the mean change over each distance, and looks for a deep
   trough. A clear cycle of up to 400 rows replaces the calendar's seasons, with a note. */
#include "forecast/cycles.h"

#include <math.h>

enum {
    LONGEST_CYCLE = 400,
    FEWEST_CYCLES = 4,
    FEWEST_ROWS = 60,
    ROWS_READ = 4000,
    SERIES_READ = 50
};

/* How far the changes over `lag` rows lie from their own mean, which a trend would raise. */
static double unrest(record y, int64_t first, int64_t end, int64_t lag) {
    double sum = 0, squares = 0, count = 0;
    for (int64_t row = first + lag; row < end; row++) {
        double change = record_at(y, row) - record_at(y, row - lag);
        if (!isnan(change)) sum += change, squares += change * change, count++;
    }
    return sqrt(fmax(squares / count - pow(sum / count, 2), 0));
}

/* For each distance, the mean over a sample of the series, each in its own unit. Only series that
   have enough cycles of the longest distance count. Returns that distance. */
static int64_t survey(const collection *c, double holdout, int64_t longest, double *profile) {
    int64_t count = c->panel.series.count, rows = 0;
    for (int64_t i = 0; i < count; i++) rows += c->tracks[i].series->rows;
    if (rows < FEWEST_ROWS) return 0;
    longest = least(longest, (int64_t)((1 - holdout) * (double)rows) / count / FEWEST_CYCLES);
    for (int64_t i = 0; i < count; i += divide_up(count, SERIES_READ)) {
        record y = targets_of(c, &c->tracks[i]);
        int64_t end = (int64_t)((1 - holdout) * (double)y.rows), first = most(end - ROWS_READ, 0);
        double own[LONGEST_CYCLE + 1], unit = 0;
        for (int64_t lag = 1; lag <= longest; lag++) unit += own[lag] = unrest(y, first, end, lag);
        for (int64_t lag = 1; end >= FEWEST_CYCLES * longest && unit > 0 && lag <= longest; lag++)
            profile[lag] += own[lag] / unit;
    }
    return longest;
}

/* The shortest distance whose trough is nearly the deepest, since each multiple has one too; or 0.
 */
static int64_t find_trough(const double *profile, int64_t longest, double ceiling) {
    const double depth = 0.7, tolerance = 1.15;
    double peak = profile[1], troughs[LONGEST_CYCLE + 1], lowest = INFINITY;
    for (int64_t lag = 2; lag < longest; lag++) {
        bool is_trough = profile[lag] <= fmin(profile[lag - 1], profile[lag + 1]) &&
                         profile[lag] < depth * fmin(peak, ceiling);
        troughs[lag] = is_trough ? profile[lag] : INFINITY;
        lowest = fmin(lowest, troughs[lag]);
        peak = fmax(peak, profile[lag]);
    }
    for (int64_t lag = 2; lag < longest; lag++)
        if (troughs[lag] < tolerance * lowest + 1e-6 * peak) return lag;
    return 0;
}

void prefer_hidden_cycle(collection *c, const options *o, int64_t longest) {
    design *d = &c->design;
    double profile[LONGEST_CYCLE + 1] = {0}, ceiling = INFINITY;
    longest = survey(c, o->holdout, least(longest, LONGEST_CYCLE), profile);
    /* The smoother has waves for a cycle that drifts, such as the sunspots', and a fixed season
       would mislead it. So for it a cycle must also beat the row before. */
    if (o->model == MODEL_SMOOTHER) ceiling = profile[1];
    if (d->seasons[0] > longest) return; /* it cannot be compared */
    for (int i = 0; i < d->season_count; i++)
        if (d->seasons[i] <= longest) ceiling = fmin(ceiling, profile[d->seasons[i]]);
    int64_t length = find_trough(profile, longest, ceiling);
    if (length) *d = (design){d->window, d->horizon, d->columns, d->known, {length}, 1};
}
