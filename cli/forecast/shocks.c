/* Finds the rows of a window that a strike, an outage or a lockdown has thrown off, and hides them.
   Left in, they would be taken for part of the season, and would widen the bands for years.

   A shock is known by its end: the row lies far below the same point of the season both before it
   and after it, or far above both. Two cycles are searched on each side, since a shock may outlast
   one. A lasting change of level, an event that comes every cycle and the whole last cycle are
   therefore never hidden. */
#include "forecast/shocks.h"

#include <math.h>
#include <stdlib.h>

#include "forecast/shorthand.h"

/* y[t - lag], or minus infinity where there is none. */
static gy_value shifted(gy_value y, int64_t lag) {
    int64_t rows = gy_dim(y, 1), reach = llabs(lag);
    gy_value none = gy_scalar(gy_trace_of(y), -INFINITY);
    return gy_slice(gy_pad(gy_where(gy_is_finite(y), y, none), 1, reach, reach, none), 1,
                    reach - lag, rows);
}

/* How far each row lies below both of its sides. */
static gy_value depth(gy_value y, int64_t lag) {
    gy_value before = gy_maximum(shifted(y, lag), shifted(y, 2 * lag));
    gy_value after = gy_maximum(shifted(y, -lag), shifted(y, -2 * lag));
    return gy_sub(gy_minimum(before, after), y);
}

static int64_t longest_season(const design *d) { return d->seasons[most(d->season_count - 1, 0)]; }

/* A year is no whole number of weeks. Christmas comes back after 365 days, but Saturday after 364,
   so a shock must stand out at both distances. This is the second. */
static int64_t aligned_season(const design *d) {
    int64_t shorter = d->seasons[most(d->season_count - 2, 0)];
    return longest_season(d) / shorter * shorter;
}

int64_t shock_reach(const design *d) { return 2 * longest_season(d); }

/* The limit is a multiple of the geometric mean change, which shocks move little. Changes of zero
   are left out, or else every sale of a slow-selling item would be a shock. */
static gy_value limit_of(const design *d, gy_value y) {
    const double multiple = 4.5, memory = 10; /* cycles */
    gy_trace *t = gy_trace_of(y);
    int64_t lag = aligned_season(d);
    gy_value size = gy_abs(differences(y, lag)), counts = gy_greater(size, gy_scalar(t, 0));
    gy_value weights = gy_cast(fading(t, gy_dim(size, 1), memory * (double)lag), GY_F64);
    gy_value logs = gy_log(gy_where(counts, size, gy_scalar(t, 1)));
    return times(gy_exp(weighted_mean(logs, only(counts, weights))), multiple);
}

static gy_value hide_dips(const design *d, gy_value y, gy_value limit) {
    gy_value both = gy_minimum(depth(y, longest_season(d)), depth(y, aligned_season(d)));
    return gy_where(gy_greater(both, limit), gy_scalar(gy_trace_of(y), NAN), y);
}

static gy_value hide_beyond(const design *d, gy_value y, gy_value limit) {
    return gy_neg(hide_dips(d, gy_neg(hide_dips(d, y, limit)), limit));
}

/* A large shock raises the limit, so its edges show only in a second round. */
gy_value hide_shocks(const design *d, gy_value y) {
    if (d->known || gy_dim(y, 1) <= 2 * longest_season(d)) return y;
    return hide_beyond(d, y, limit_of(d, hide_beyond(d, y, limit_of(d, y))));
}
