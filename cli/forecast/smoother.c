/* The forecaster for a few short series: a structural smoother, fitted by likelihood.

   A series is taken as a sum of noise, a wandering level, a drift, a trend that dies away, seasons,
   waves and the effects of its inputs. Each part is described by its variogram, which is half the
   mean squared change that it makes over a number of rows. Together they give the covariance of the
   changes from the window's last row. The forecast is what a Kalman filter with those parts would
   give, but missing rows and long seasons need no special treatment.

   Training finds the size of each part. A short series says little about them, so each has a prior,
   which was chosen on the training parts of the M1, M3 and Tourism competitions.

   The known inputs act through a regression for each series. The other inputs count with a delay of
   one horizon. */
#include <math.h>

#include "forecast/shocks.h"
#include "forecast/shorthand.h"

/* A setting is normal a priori, and all but the power are logarithms. */
typedef struct prior {
    double mean, deviation;
} prior;

typedef struct smoother {
    gy_trace *t;
    const design *d;
    gy_value settings; /* [B, count], in deviations from their priors' means */
    int64_t taken;     /* how many of them have been used so far */

    gy_value power, shift, centre, scale; /* [B, 1]: see `transformed` */
    gy_value y, is_there;                 /* [B, window] */
    gy_value variogram;                   /* [B, window + horizon] */
    gy_value regressors;                  /* [B, window + horizon, columns - 1], or None */
    gy_value factor, errors;              /* of the covariance, and the changes divided by that */
    gy_value variance, freedom;           /* [B, 1]: of those errors */
    gy_value penalty;                     /* [B, 1]: minus the log of the prior */
} smoother;

enum { BASIC_SETTINGS = 8, SEASON_SETTINGS = 5, WAVES = 3, WAVE_SETTINGS = 3 };

/* ---- The settings */

/* Row 0 of a copy's table is common to all series, and each series adds a row of its own. */
static void take_settings(smoother *s, const model *m, const evidence *e, gy_value is_final) {
    const double pace = 60; /* so that the net's learning rate suits these too */
    const design *d = s->d;
    int64_t rows = m->vocabulary.count + 1;
    int64_t count =
        BASIC_SETTINGS + SEASON_SETTINGS * d->season_count + WAVES * WAVE_SETTINGS + d->columns - 1;
    gy_value all = times(gy_read(s->t, gy_parameter(s->t, WEIGHTS "/smoother", GY_F64,
                                                    GY_SHAPE(2 * rows, count), NULL)),
                         pace);
    gy_value first = gy_mul(gy_cast(is_final, GY_I64), gy_int(s->t, rows));
    gy_value common = gy_gather(all, 0, first);
    gy_value own = only(gy_expand_dims(gy_greater(e->series, gy_int(s->t, 0)), 1),
                        gy_gather(all, 0, gy_add(first, e->series)));
    s->settings = times(gy_add(common, own), sqrt(0.5));
    s->penalty =
        times(total(gy_add(gy_square(own), times(gy_square(common), 1 / (double)(rows - 1)))), 0.5);
}

static gy_value next_settings(smoother *s, int64_t count, prior p) {
    s->taken += count;
    return plus(times(gy_slice(s->settings, 1, s->taken - count, count), p.deviation), p.mean);
}

static gy_value next_size(smoother *s, double mean, double deviation) {
    return gy_exp(next_settings(s, 1, (prior){mean, deviation}));
}

/* ---- The scale of the values. A power between 0 and 1 makes the parts multiply, add, or anything
   between (Box and Cox). Dividing by the geometric mean keeps the likelihoods of all powers
   comparable. A series that can be negative is shifted so far up that the power does nothing. */

static gy_value transformed(const smoother *s, gy_value y) {
    gy_value logs = gy_log(gy_div(gy_add(y, s->shift), s->centre));
    return gy_mul(gy_div(gy_expm1(gy_mul(s->power, logs)), s->power), gy_div(s->centre, s->scale));
}

static gy_value restored(const smoother *s, gy_value y) {
    gy_value base = gy_mul(gy_mul(y, s->power), gy_div(s->scale, s->centre));
    gy_value logs = gy_div(gy_log1p(gy_maximum(base, gy_scalar(s->t, -1))), s->power);
    return gy_sub(gy_mul(gy_exp(logs), s->centre), s->shift);
}

/* The mean change over `lag` rows, or `otherwise` if there is none. */
static gy_value mean_change(gy_value y, int64_t lag, gy_value otherwise) {
    gy_value change = gy_abs(differences(y, lag)), is_there = gy_is_finite(change);
    gy_value mean = weighted_mean(only(is_there, change), gy_cast(is_there, GY_F64));
    return gy_where(gy_greater(mean, gy_scalar(gy_trace_of(y), 0)), mean, otherwise);
}

static void take_target(smoother *s, const evidence *e) {
    gy_value y = hide_shocks(s->d, target_of(e)), is_there = gy_is_finite(y),
             filled = gy_where(is_there, y, latest(y, 1));
    s->is_there = gy_cast(is_there, GY_F64);
    gy_value size = plus(weighted_mean(gy_abs(filled), s->is_there), 1e-100);
    gy_value is_lone = gy_less(total(s->is_there), gy_scalar(s->t, 2));
    gy_value flat = gy_where(is_lone, times(size, 0.2), times(size, 1e-12));
    s->scale = mean_change(y, s->d->seasons[0], mean_change(y, 1, flat));

    gy_value lowest = gy_reduce_min(filled, GY_KEEP_AXES(1)), zero = gy_scalar(s->t, 0);
    gy_value room = gy_where(gy_greater(lowest, zero), times(size, 0.02), times(size, 0.25));
    s->shift = gy_where(gy_less(e->floor, zero), gy_sub(times(size, 1e4), lowest), room);
    s->centre = gy_exp(weighted_mean(gy_log(gy_add(filled, s->shift)), s->is_there));
    s->power = gy_sigmoid(next_settings(s, 1, (prior){0.6, 1}));
    s->y = transformed(s, filled);
}

/* ---- The parts. `rows` are the distances 0, 1, ..., and `span` is the same in a unit that suits
   the priors: the first season, or a longer time if the window holds very many of those. */

/* The variogram of a part that keeps this correlation. */
static gy_value bounded(gy_value size, gy_value correlation) {
    return gy_mul(size, plus(gy_neg(correlation), 1));
}

static gy_value decay(gy_value span, gy_value time) { return gy_exp(gy_neg(gy_div(span, time))); }

static gy_value level_and_trend(smoother *s, gy_value span) {
    gy_value sum = gy_mul(next_size(s, -2.2, 1.3), gy_sign(span));                 /* noise */
    sum = gy_add(sum, gy_mul(next_size(s, -1.6, 1.3), span));                      /* level */
    sum = gy_add(sum, gy_mul(next_size(s, -2, 1.2), times(gy_square(span), 0.5))); /* drift */

    gy_value trend = next_size(s, -3.5, 1.3), time = next_size(s, 0.5, 0.7);
    gy_value reach = gy_add(gy_div(span, time), plus(decay(span, time), -1));
    sum = gy_add(sum, gy_mul(gy_mul(trend, gy_square(time)), reach));
    gy_value passing = next_size(s, -2.2, 1.3);
    return gy_add(sum, bounded(passing, decay(span, next_size(s, -1, 0.7))));
}

/* Scales a periodic correlation so that its mean over a cycle is 0: a season then adds no level. */
static gy_value without_mean(gy_value correlation, int64_t length) {
    gy_value mean = gy_reduce_mean(gy_slice(correlation, -1, 0, length), GY_KEEP_AXES(-1));
    return gy_div(gy_sub(correlation, mean), plus(gy_neg(mean), 1));
}

/* A season has a jagged part, a smooth part, and one that changes from cycle to cycle. */
static gy_value season(smoother *s, gy_value rows, int64_t length, double size) {
    gy_value cycles = times(rows, 1 / (double)length);
    gy_value in_phase = gy_equal(gy_mod(rows, gy_scalar(s->t, (double)length)), gy_scalar(s->t, 0));
    gy_value jagged = without_mean(gy_cast(in_phase, GY_F64), length);
    gy_value apart = gy_square(gy_sin(times(cycles, acos(-1))));
    gy_value smooth = without_mean(decay(apart, next_size(s, -1.4, 0.7)), length);
    gy_value sum = bounded(next_size(s, size, 2), jagged);
    sum = gy_add(sum, bounded(next_size(s, size, 2), smooth));
    gy_value changing = next_size(s, size - 0.3, 1.3), kept = decay(cycles, next_size(s, 1.3, 0.7));
    return gy_add(sum, bounded(changing, gy_mul(times(gy_add(jagged, smooth), 0.5), kept)));
}

/* A wave that no calendar explains, whose period starts near `rough` and is fitted. */
static gy_value wave(smoother *s, gy_value rows, double rough) {
    gy_value size = next_size(s, -5, 2), cycles = gy_div(rows, next_size(s, log(rough), 0.3));
    return bounded(
        size, gy_mul(gy_cos(times(cycles, 2 * acos(-1))), decay(cycles, next_size(s, 0, 0.7))));
}

static void add_up_parts(smoother *s) {
    enum { MOST_UNITS = 24 };
    const design *d = s->d;
    gy_value rows = gy_range(s->t, GY_F64, 0, d->window + d->horizon);
    double unit = fmax((double)d->seasons[0], (double)d->window / MOST_UNITS);
    s->variogram = level_and_trend(s, times(rows, 1 / unit));
    for (int i = 0; i < d->season_count; i++)
        s->variogram = gy_add(s->variogram, season(s, rows, d->seasons[i], i ? -3 : -1.7));
    for (int i = 0; i < WAVES; i++)
        s->variogram = gy_add(s->variogram, wave(s, rows, (double)(d->seasons[0] * (5 << i))));
}

/* An input that is not known ahead counts with a delay of one horizon, and probably does little. */
static void take_regressors(smoother *s, const evidence *e) {
    const design *d = s->d;
    int64_t others = d->columns - d->known - 1;
    gy_value blocks[2], sizes[2];
    int count = 0;
    if (others) {
        sizes[count] = next_settings(s, others, (prior){-3 - log((double)others) / 2, 1});
        blocks[count++] = gy_pad(past_inputs(d, e), 1, d->horizon, 0, GY_NONE);
    }
    if (d->known) {
        sizes[count] = next_settings(s, d->known, (prior){-0.5, 1});
        blocks[count++] = known_inputs(d, e);
    }
    gy_value x = gy_concat(gy_tuple(s->t, blocks, count), 2);
    s->regressors = gy_mul(gy_sub(x, gy_slice(x, 1, d->window - 1, 1)),
                           gy_expand_dims(gy_exp(gy_concat(gy_tuple(s->t, sizes, count), 1)), 1));
}

/* ---- Covariances, of the changes from the last row of the window */

static gy_value variogram_between(const smoother *s, gy_value a, gy_value b) {
    return gy_gather(s->variogram, 1, gy_abs(gy_sub(a, b)));
}

/* [B, window - 1, count]: between the rows before the last, and `count` rows from `first` on. */
static gy_value covariance(const smoother *s, int64_t first, int64_t count) {
    int64_t last = s->d->window - 1;
    gy_value i = gy_expand_dims(gy_range(s->t, GY_I64, 0, last), 1),
             j = gy_expand_dims(gy_range(s->t, GY_I64, first, count), 0);
    gy_value sum = gy_add(variogram_between(s, i, gy_int(s->t, last)),
                          variogram_between(s, j, gy_int(s->t, last)));
    sum = gy_sub(sum, variogram_between(s, i, j));
    if (s->d->columns > 1)
        sum = gy_add(sum, gy_matmul(gy_slice(s->regressors, 1, 0, last),
                                    gy_transpose(gy_slice(s->regressors, 1, first, count), NULL)));
    return gy_mul(sum, gy_expand_dims(gy_slice(s->is_there, 1, 0, last), 2));
}

/* A missing row stands in the matrix as a zero that is related to no other row. All the sizes have
   a common factor, which is estimated as if a few rows had shown it to be 1. */
static smoother fit_window(const model *m, const design *d, const evidence *e, gy_value is_final) {
    const double prior_rows = 4, jitter = 1e-6;
    smoother s = {gy_trace_of(e->past), d};
    take_settings(&s, m, e, is_final);
    take_target(&s, e);
    add_up_parts(&s);
    if (d->columns > 1) take_regressors(&s, e);

    int64_t count = d->window - 1;
    gy_value is_there = gy_slice(s.is_there, 1, 0, count), across = gy_expand_dims(is_there, 1);
    gy_value diagonal = gy_mul(gy_identity(s.t, GY_F64, count), plus(gy_neg(across), 1 + jitter));
    s.factor = gy_cholesky(gy_add(gy_mul(covariance(&s, 0, count), across), diagonal));
    gy_value changes = gy_mul(gy_sub(gy_slice(s.y, 1, 0, count), latest(s.y, 1)), is_there);
    s.errors = gy_triangular_solve(s.factor, gy_expand_dims(changes, 2), false);
    s.freedom = plus(total(is_there), prior_rows);
    s.variance = gy_div(plus(total(gy_square(gy_squeeze(s.errors, 2))), prior_rows), s.freedom);
    return s;
}

gy_value smoother_loss(const model *m, const design *d, const evidence *e, gy_value is_final) {
    smoother s = fit_window(m, d, e, is_final);
    gy_value misfit = gy_add(times(gy_mul(s.freedom, gy_log(s.variance)), 0.5),
                             total(gy_log(gy_diagonal(s.factor))));
    return gy_reduce_mean(times(gy_add(misfit, s.penalty), 1 / (double)d->window), NULL);
}

band smoother_forecast(const model *m, const design *d, const evidence *e, gy_value is_final) {
    const double tenth = 1.2816; /* one normal value in ten is above this many deviations */
    smoother s = fit_window(m, d, e, is_final);
    gy_value explained =
        gy_triangular_solve(s.factor, covariance(&s, d->window, d->horizon), false);
    gy_value mean = gy_add(latest(s.y, 1), gy_reduce_sum(gy_mul(explained, s.errors), GY_AXES(1)));
    gy_value left = gy_sub(times(gy_slice(s.variogram, 1, 1, d->horizon), 2),
                           gy_reduce_sum(gy_square(explained), GY_AXES(1)));
    if (d->columns > 1)
        left = gy_add(left, gy_reduce_sum(gy_square(latest(s.regressors, d->horizon)), GY_AXES(2)));
    gy_value gap = times(gy_sqrt(gy_mul(gy_relu(left), s.variance)), tenth),
             middle = restored(&s, mean);
    return (band){middle, gy_sub(middle, restored(&s, gy_sub(mean, gap))),
                  gy_sub(restored(&s, gy_add(mean, gap)), middle)};
}
