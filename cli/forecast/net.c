/* The forecaster for many series, or for one long one.

   Fixed formulas take a window apart into the effect of the known inputs, a drift, a profile for
   each season and a scale. A small net reads those and the latest rows. It decides how much of each
   part to believe and how fast the level forgets, and adds a correction. With its last layers at
   zero, as they start, it is a plain exponential smoother, so little training does little harm.

   Everything is relative to the window's own level and scale. One net thus serves series of any
   size, and a series may wander to levels that training never saw.

   The known inputs act through a regression for each series, and through effects that the net
   learns across series. Of the other inputs it reads the last 8 rows. The final copy is the mean of
   three nets. */
#include <math.h>

#include "forecast/shocks.h"
#include "forecast/shorthand.h"

/* A season has three profiles, between which the net chooses. */
enum { STEADY, RECENT, THIRD, PROFILES };

/* The members share all of this. Tensors are f32, and [B, 1] unless they say otherwise. */
typedef struct parts {
    gy_trace *t;
    const design *d;
    int64_t view; /* the number of latest rows that the net reads one by one */

    gy_value last, unit;        /* f64: the tensors below are changes from `last`, in this unit */
    gy_value y, is_there, size; /* [B, window]; `size` is the distance from zero */
    gy_value amplitude, roughness, scale, level;
    gy_value weekliness; /* from 0 to 1: see `weekliness_of` */

    /* In units of `scale` from here on. */
    gy_value known, effect;                    /* [B, horizon, known] and [B, horizon], or None */
    gy_value inputs;                           /* the latest rows of the other inputs, or None */
    gy_value drift, recent_drift;              /* in a cycle of the first season */
    gy_value profiles[MOST_SEASONS][PROFILES]; /* [B, view + horizon] */
    gy_value seen, rest;                       /* [B, view]: as it is, and less the seasons */
    gy_value unexplained; /* the log of the share of the roughness that the seasons leave */
    gy_value features;
} parts;

/* ---- Taking a window apart */

typedef struct changes {
    gy_value by, is_there;
} changes;

static changes changes_over(const parts *p, gy_value y, int64_t lag) {
    int64_t count = gy_dim(y, 1) - lag;
    gy_value is_there = latest(p->is_there, count + lag);
    return (changes){differences(y, lag),
                     gy_mul(latest(is_there, count), earliest(is_there, count))};
}

static gy_value recent_weights(const parts *p, changes c, double span) {
    return gy_mul(c.is_there, fading(p->t, gy_dim(c.by, 1), span));
}

/* The level is taken off in f64, where a large one does not swallow its changes. */
static void take_target(parts *p, const evidence *e) {
    gy_value y = hide_shocks(p->d, target_of(e)), is_there = gy_is_finite(y);
    p->last = latest(y, 1);
    y = only(is_there, gy_sub(y, p->last));
    p->unit = gy_add(gy_reduce_max(gy_abs(y), GY_KEEP_AXES(1)),
                     plus(times(gy_abs(p->last), 1e-12), 1e-100));
    p->y = gy_cast(gy_div(y, p->unit), GY_F32);
    p->is_there = gy_cast(is_there, GY_F32);
}

/* A ridge regression within the window finds what the known inputs do to this very series. It
   compares each row with the one a season before, which the level and the season do not affect. */
static void take_off_known(parts *p, gy_value x) {
    const design *d = p->d;
    changes c = changes_over(p, p->y, d->seasons[0]);
    gy_value dy = gy_expand_dims(gy_sub(c.by, weighted_mean(c.by, c.is_there)), 2);
    gy_value dx =
        gy_mul(differences(earliest(x, d->window), d->seasons[0]), gy_expand_dims(c.is_there, 2));
    gy_value across = gy_transpose(dx, NULL);
    gy_value gram = gy_add(gy_matmul(across, dx), times(gy_identity(p->t, GY_F32, d->known), 4));
    gy_value effect = gy_squeeze(gy_matmul(x, gy_solve(gram, gy_matmul(across, dy))), 2);
    p->y = gy_mul(gy_sub(p->y, earliest(effect, d->window)), p->is_there);
    p->known = latest(x, d->horizon);
    p->effect = latest(effect, d->horizon);
}

/* The scale is the usual change from one cycle to the next. A window too short to show that falls
   back on the change from row to row, as far as that is credible, and a single row on its own size.
 */
static void measure_scale(parts *p) {
    double length = (double)p->d->seasons[0];
    p->size = gy_mul(gy_abs(gy_add(p->y, gy_cast(gy_div(p->last, p->unit), GY_F32))), p->is_there);
    p->amplitude =
        plus(weighted_mean(p->size,
                           gy_mul(p->is_there, fading(p->t, p->d->window, fmax(length / 2, 1)))),
             1e-3);

    changes step = changes_over(p, p->y, 1), lap = changes_over(p, p->y, p->d->seasons[0]);
    gy_value is_lone = gy_less(total(p->is_there), gy_scalar(p->t, 2));
    p->roughness =
        gy_where(is_lone, times(p->amplitude, 0.2),
                 plus(weighted_mean(gy_abs(step.by), recent_weights(p, step, 5 * length)), 1e-3));
    gy_value weights = recent_weights(p, lap, 5 * length);
    gy_value seen = weighted_mean(gy_abs(lap.by), weights), count = total(weights);
    gy_value guess = gy_where(
        gy_greater(count, gy_scalar(p->t, 0)),
        gy_minimum(p->roughness, gy_add(times(seen, 3), times(p->roughness, 0.02))), p->roughness);
    p->scale = plus(gy_div(gy_add(gy_mul(seen, count), times(guess, 0.3)), plus(count, 0.3)), 2e-3);
    p->drift = gy_div(weighted_mean(lap.by, recent_weights(p, lap, 10 * length)), p->scale);
    p->recent_drift = gy_div(weighted_mean(lap.by, recent_weights(p, lap, 2 * length)), p->scale);
    p->level = weighted_mean(latest(p->y, p->d->seasons[0]), latest(p->is_there, p->d->seasons[0]));
}

/* How clearly rows are more like those a week before than like those a day before: 0 if they are
   not, and 1 if they differ a third less. A few weeks are too few for the net to learn what
   to make of that, and it would learn their noise. So as this rises, the forecast keeps to the
   steady profiles. The constants were chosen on made-up series of four weeks. */
static gy_value weekliness_of(const parts *p) {
    const design *d = p->d;
    gy_value zero = gy_scalar(p->t, 0), one = gy_scalar(p->t, 1);
    if (!d->has_few_weeks) return zero;
    changes day = changes_over(p, p->y, d->seasons[0]), week = changes_over(p, p->y, d->seasons[1]);
    gy_value ratio = gy_div(weighted_mean(gy_abs(week.by), week.is_there),
                            plus(weighted_mean(gy_abs(day.by), day.is_there), 1e-9));
    gy_value days_compared = times(total(week.is_there), 1 / (double)d->seasons[0]);
    return gy_mul(gy_clip(times(plus(ratio, -1), -3), zero, one), gy_minimum(days_compared, one));
}

/* [B, window] to [B, cycles, length], such that the last cycle ends with the last row. */
static gy_value in_cycles(gy_value x, int64_t length) {
    int64_t cycles = divide_up(gy_dim(x, 1), length);
    return gy_reshape(gy_pad(x, 1, cycles * length - gy_dim(x, 1), 0, GY_NONE),
                      GY_SHAPE(GY_ANY, cycles, length));
}

/* Repeats a cycle [B, length] over the last `before` rows of the window and `after` beyond it. */
static gy_value repeated(gy_value pattern, int64_t before, int64_t after) {
    int64_t length = gy_dim(pattern, 1), cycles = divide_up(before, length);
    return gy_slice(gy_tile(pattern, 1, cycles + divide_up(after, length)), 1,
                    cycles * length - before, before + after);
}

/* The mean of the `width` entries around each, in a cycle. */
static gy_value blurred(gy_value pattern, int64_t width) {
    int64_t length = gy_dim(pattern, 1);
    gy_value sums = gy_cumsum(repeated(pattern, width / 2 + 1, length + (width - 1) / 2), 1);
    return times(differences(sums, width), 1 / (double)width);
}

/* The share of an `older` pattern that came back in the `newer` one, or a half if there is none. */
static gy_value persistence(gy_value older, gy_value newer) {
    gy_trace *t = gy_trace_of(older);
    gy_value share =
        gy_div(plus(total(gy_mul(older, newer)), 0.5e-12), plus(total(gy_square(older)), 1e-12));
    return gy_clip(share, gy_scalar(t, 0), gy_scalar(t, 1));
}

/* A window holds few cycles of a long season, so its profiles are largely noise. The third is
   therefore blurred, and each keeps only the share that the last cycle has borne out. */
static void doubt(gy_value patterns[PROFILES], gy_value shapes, gy_value is_there,
                  bool has_closed_dates) {
    int64_t count = gy_dim(shapes, 1) - 1, width = most(gy_dim(shapes, 2) / 26, 3);
    gy_value older =
        gy_squeeze(weighted_mean(earliest(shapes, count), earliest(is_there, count)), 1);
    /* Last year's closed dates are no evidence against the years before. */
    if (has_closed_dates) older = gy_mul(older, gy_squeeze(latest(is_there, 1), 1));
    gy_value newer = gy_squeeze(latest(shapes, 1), 1), share = persistence(older, newer);
    patterns[STEADY] = gy_mul(patterns[STEADY], share);
    patterns[RECENT] = gy_mul(patterns[RECENT], share);
    patterns[THIRD] = gy_mul(blurred(patterns[THIRD], width),
                             persistence(blurred(older, width), blurred(newer, width)));
}

/* Averages the cycles of one season, each without its own mean and drift. The first two patterns
   grow with the size of the series, and differ in how long they remember. The third does not grow.
 */
static void find_patterns(const parts *p, gy_value y, int64_t length, bool is_doubted,
                          gy_value patterns[PROFILES]) {
    static const double memory[PROFILES] = {[STEADY] = 10, [RECENT] = 2, [THIRD] = 10}; /* cycles */
    const gy_axes *within = GY_KEEP_AXES(2);
    gy_value is_there = in_cycles(p->is_there, length), cycles = in_cycles(y, length);
    gy_value count = plus(gy_reduce_sum(is_there, within), 1e-9);
    gy_value size = gy_add(gy_div(gy_reduce_sum(in_cycles(p->size, length), within), count),
                           gy_expand_dims(times(p->amplitude, 1e-3), 1));
    gy_value growth = gy_div(size, latest(size, 1));

    changes lap = changes_over(p, y, length);
    gy_value drift =
        gy_expand_dims(weighted_mean(lap.by, recent_weights(p, lap, 10 * (double)length)), 1);
    gy_value place = times(plus(gy_range(p->t, GY_F32, 0, length), (double)(1 - length) / 2),
                           1 / (double)length);
    /* After an outage, earlier cycles are thousands of times the last, but their drift was not. */
    gy_value slope = gy_mul(drift, gy_minimum(growth, gy_scalar(p->t, 4)));
    gy_value line = gy_add(gy_div(gy_reduce_sum(cycles, within), count), gy_mul(slope, place));
    gy_value shapes = gy_mul(gy_sub(cycles, line), is_there);

    /* A cycle with rows missing has a misleading mean, so it counts for much less. */
    gy_value whole = gy_square(gy_square(times(count, 1 / (double)length)));
    for (int i = 0; i < PROFILES; i++) {
        gy_value weights =
            gy_mul(whole, gy_expand_dims(fading(p->t, gy_dim(cycles, 1), memory[i]), 1));
        gy_value share = gy_mul(is_there, i == THIRD ? weights : gy_mul(weights, growth));
        gy_value pattern =
            gy_squeeze(gy_div(total(gy_mul(shapes, weights)), plus(total(share), 1e-9)), 1);
        patterns[i] = gy_sub(pattern, gy_reduce_mean(pattern, GY_KEEP_AXES(1)));
    }
    if (is_doubted) doubt(patterns, shapes, is_there, length == p->d->leap_year);
}

/* Sets the profiles of a season, and returns `y` without it. */
static gy_value take_off_season(parts *p, int season, gy_value y) {
    gy_value patterns[PROFILES];
    find_patterns(p, y, p->d->seasons[season], season > 0, patterns);
    for (int i = 0; i < PROFILES; i++)
        p->profiles[season][i] = repeated(gy_div(patterns[i], p->scale), p->view, p->d->horizon);
    return gy_mul(gy_sub(y, repeated(patterns[STEADY], p->d->window, 0)), p->is_there);
}

/* Those `rows` of x, counted from 1. Row 0 is zero. */
static gy_value picked(gy_value x, gy_value rows) {
    return gy_gather_along(gy_pad(x, 1, 1, 0, GY_NONE), 1, rows);
}

/* Sets the profiles of the year from a copy of the window in which all years are equally long. The
   week has been taken off `y` already, so it does not matter that the weekdays shift. */
static void follow_dates(parts *p, gy_value y, gy_value same_dates) {
    const design *d = p->d;
    int season = d->season_count - 1;
    int64_t shown = p->view + d->horizon;
    gy_value rows = earliest(same_dates, gy_dim(same_dates, 1) - shown), patterns[PROFILES];
    parts lined_up = *p;
    lined_up.is_there = picked(p->is_there, rows);
    lined_up.size = picked(p->size, rows);
    find_patterns(&lined_up, picked(y, rows), d->leap_year, season > 0, patterns);
    for (int i = 0; i < PROFILES; i++)
        p->profiles[season][i] =
            gy_gather_along(gy_div(patterns[i], p->scale), 1, latest(same_dates, shown));
}

/* Nearly x for small values, and never beyond 3, so that an outlier cannot swamp the net. */
static gy_value tamed(gy_value x) {
    return gy_mul(x, gy_rsqrt(plus(times(gy_square(x), 1 / 9.0), 1)));
}

static gy_value log_ratio(gy_value a, gy_value b) { return gy_log(plus(gy_div(a, b), 1e-3)); }

static void gather_features(parts *p) {
    const design *d = p->d;
    gy_value is_there = latest(p->is_there, p->view), items[2 * MOST_SEASONS + 8];
    int count = 0;
    p->rest = p->seen = gy_mul(gy_div(gy_sub(latest(p->y, p->view), p->level), p->scale), is_there);
    items[count++] = tamed(p->seen);
    for (int i = 0; i < d->season_count; i++) {
        const gy_value *profile = p->profiles[i];
        int64_t ahead = least(least(d->seasons[i], d->horizon), p->view);
        p->rest = gy_sub(p->rest, gy_mul(earliest(profile[STEADY], p->view), is_there));
        items[count++] = tamed(gy_slice(profile[STEADY], 1, p->view, ahead));
        items[count++] =
            tamed(gy_slice(gy_sub(profile[RECENT], profile[STEADY]), 1, p->view, ahead));
    }
    if (d->season_count) {
        changes step = changes_over(p, p->rest, 1);
        items[count++] = tamed(p->rest);
        items[count++] = p->unexplained = log_ratio(
            gy_mul(weighted_mean(gy_abs(step.by), step.is_there), p->scale), p->roughness);
    }
    items[count++] = tamed(p->drift);
    items[count++] = tamed(p->recent_drift);
    items[count++] = plus(times(log_ratio(p->scale, p->amplitude), 0.5), 1);
    items[count++] = log_ratio(p->roughness, p->scale);
    items[count++] = plus(gy_log(times(total(p->is_there), 1 / (double)d->seasons[0])), -1);
    p->features = gy_concat(gy_tuple(p->t, items, count), 1);
}

static parts take_apart(const design *d, const evidence *e) {
    enum { INPUT_ROWS = 8 };
    parts p = {gy_trace_of(e->past), d, view_of(d)};
    take_target(&p, e);
    if (d->known) take_off_known(&p, gy_cast(known_inputs(d, e), GY_F32));
    measure_scale(&p);
    p.weekliness = weekliness_of(&p);
    if (d->known) p.effect = gy_div(p.effect, p.scale);
    gy_value y = p.y;
    for (int i = 0; i < d->season_count - (d->leap_year > 0); i++) y = take_off_season(&p, i, y);
    if (d->leap_year) follow_dates(&p, y, e->same_dates);
    gather_features(&p);
    if (d->columns - d->known > 1) {
        gy_value x = latest(past_inputs(d, e), least(INPUT_ROWS, d->window));
        p.inputs =
            tamed(gy_reshape(gy_cast(x, GY_F32), GY_SHAPE(GY_ANY, gy_dim(x, 1) * gy_dim(x, 2))));
    }
    return p;
}

/* ---- One member */

static gy_value from_zero(gy_value x, const char *name, int64_t units) {
    return gy_dense(
        x, name, units,
        GY_OPTIONS(gy_dense_options,
                   .kernel = GY_OPTIONS(gy_var_options, .initializer = GY_INIT_CONSTANT)));
}

static gy_value hidden_layers(const model *m, const parts *p) {
    const options *o = &m->options;
    gy_value h = gy_relu(gy_dense(p->features, "input", o->size, NULL));
    for (int i = 0; i < o->layers; i++)
        h = gy_add(h, gy_relu(gy_dense(gy_dropout(h, o->dropout, NULL),
                                       (char[]){(char)('a' + i), 0}, o->size, NULL)));
    return gy_dropout(h, o->dropout, NULL);
}

/* A share from 0 to 1. The `evident` logit is high for a part that explains nearly all the change,
   so that a clean series is continued well even by a net that has had few steps to learn. */
static gy_value belief(gy_value learned, gy_value evident) {
    return gy_sigmoid(gy_add(learned, evident));
}

static gy_value unless_weekly(const parts *p, gy_value x) {
    return gy_mul(x, plus(gy_neg(p->weekliness), 1));
}

/* The drift and the seasons, as far as the net believes them, over the view and the horizon. */
static gy_value believed_shape(const parts *p, gy_value h, gy_value lags) {
    const design *d = p->d;
    gy_value gates = gy_split(from_zero(h, "drift", 2), 1, 2);
    gy_value unsteadiness = gy_log(plus(gy_relu(plus(gy_neg(gy_abs(p->drift)), 1)), 0.02));
    gy_value drift =
        gy_add(gy_mul(belief(gy_at(gates, 0), plus(times(unsteadiness, -0.6), -0.2)), p->drift),
               gy_mul(times(gy_at(gates, 1), 0.3), gy_sub(p->recent_drift, p->drift)));
    gy_value shape = gy_mul(unless_weekly(p, drift), times(lags, 1 / (double)d->seasons[0]));
    if (!d->season_count) return shape;
    gy_value evident = gy_add(times(p->weekliness, 4), plus(times(p->unexplained, -1.5), 0.5));
    gates = gy_split(from_zero(h, "seasons", (int64_t)PROFILES * d->season_count), 1,
                     (int64_t)PROFILES * d->season_count);
    for (int64_t i = 0; i < d->season_count; i++) {
        const gy_value *profile = p->profiles[i];
        gy_value mix = profile[STEADY];
        for (int k = RECENT; k < PROFILES; k++) {
            gy_value share = plus(times(gy_at(gates, PROFILES * i + k), 0.5),
                                  k == (i ? THIRD : RECENT) ? 0.4 : 0);
            mix = gy_add(mix, gy_mul(unless_weekly(p, share), gy_sub(profile[k], profile[STEADY])));
        }
        shape = gy_add(shape, gy_mul(belief(gy_at(gates, PROFILES * i), evident), mix));
    }
    return shape;
}

/* What the known inputs do beyond the regression: effects that are not linear, and those of events
   that the window does not hold. [B, 3 * horizon], as the net's own output is. */
static gy_value learned_effects(const parts *p, gy_value h, gy_value shape) {
    enum { UNITS = 24 };
    gy_value beside = tamed(gy_stack(GY_TUPLE(p->t, p->effect, shape), 2));
    gy_value each = gy_dense(gy_concat(GY_TUPLE(p->t, p->known, beside), 2), "known", UNITS, NULL);
    gy_value mixed = gy_relu(gy_add(each, gy_expand_dims(gy_dense(h, "context", UNITS, NULL), 1)));
    return gy_reshape(gy_transpose(from_zero(mixed, "effects", 3), NULL),
                      GY_SHAPE(GY_ANY, 3 * p->d->horizon));
}

static band member(const model *m, const parts *p) {
    const design *d = p->d;
    gy_value h = hidden_layers(m, p),
             lags = gy_range(p->t, GY_F32, 1 - p->view, p->view + d->horizon);
    gy_value shape = believed_shape(p, h, lags), ahead = gy_slice(lags, 0, p->view, d->horizon);
    gy_value forgetting = gy_exp(plus(from_zero(h, "forgetting", 1), -1));
    gy_value weights = gy_mul(gy_exp(gy_mul(forgetting, gy_slice(lags, 0, 0, p->view))),
                              latest(p->is_there, p->view));
    gy_value middle = gy_add(weighted_mean(gy_sub(p->seen, earliest(shape, p->view)), weights),
                             latest(shape, d->horizon));

    gy_value output = times(from_zero(h, "output", 3 * d->horizon), 0.6);
    /* Of the correction, only the part that does not come from inputs gives way to the week. */
    gy_value yielded = gy_mul(earliest(output, d->horizon), p->weekliness);
    if (d->known) {
        output = gy_add(output, learned_effects(p, h, latest(shape, d->horizon)));
        middle = gy_add(middle, p->effect);
    }
    output = gy_split(output, 1, 3);
    gy_value correction = gy_sub(gy_at(output, 0), yielded);
    if (d->columns - d->known > 1)
        correction = gy_add(
            correction,
            times(from_zero(gy_dropout(p->inputs, m->options.dropout, NULL), "inputs", d->horizon),
                  1 / sqrt((double)(d->columns - d->known - 1))));

    /* A smooth series changes much less in a few rows than in a cycle. */
    gy_value reach =
        gy_minimum(gy_mul(gy_div(p->roughness, p->scale), gy_sqrt(ahead)), gy_scalar(p->t, 1));
    gy_value spread = gy_mul(reach, gy_sqrt(plus(times(ahead, 1 / (double)d->seasons[0]), 1)));
    gy_value unit = gy_mul(gy_cast(p->scale, GY_F64), p->unit);
    middle = gy_add(gy_add(middle, gy_mul(correction, reach)), gy_div(p->level, p->scale));
    return (band){gy_add(p->last, gy_mul(gy_cast(middle, GY_F64), unit)),
                  gy_mul(gy_cast(gy_mul(gy_exp(gy_at(output, 1)), spread), GY_F64), unit),
                  gy_mul(gy_cast(gy_mul(gy_exp(gy_at(output, 2)), spread), GY_F64), unit)};
}

void net_forecast(const model *m, const design *d, const evidence *e, band members[NET_MEMBERS]) {
    parts p = take_apart(d, e);
    for (int i = 0; i < NET_MEMBERS; i++) {
        char scope[32];
        (void)snprintf(scope, sizeof scope, WEIGHTS "/member%d", i);
        gy_scope_enter(p.t, scope);
        members[i] = member(m, &p);
        gy_scope_leave(p.t);
    }
}
