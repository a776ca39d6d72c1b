/* Finds the rows of a window that a strike, an outage or a lockdown has thrown off, and hides them.
   Left in, they would be taken for part of the season, and would widen the bands for years.

   A shock is known by its end: the row lies far below the same point of the season both before it
   and after it, or far above both. Several cycles are searched on each side, since a shock may
   outlast one. A lasting change of level, an event that comes every cycle and the whole last cycle
   are therefore never hidden.

   With one season, the search covers two cycles on each side. With several, it covers four cycles
   of the second longest, such as four weeks of daily data, and an event that recurs in another
   cycle of the longest is no shock. A hidden row still counts in the results. With --known, no row
   is hidden. */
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

/* The highest value at the same point of the next so many cycles, going by `lag`. */
static gy_value side(gy_value y, int64_t lag, int cycles) {
    gy_value highest = shifted(y, lag);
    for (int i = 2; i <= cycles; i++) highest = gy_maximum(highest, shifted(y, i * lag));
    return highest;
}

/* How far each row lies below both of its sides. */
static gy_value depth(gy_value y, int64_t lag, int cycles) {
    return gy_sub(gy_minimum(side(y, lag, cycles), side(y, -lag, cycles)), y);
}

/* The season in which shocks are sought is the longest, but with several it is the one before, so
   that a shock of last month is known for one without waiting a year. */
static int64_t season_of(const design *d) { return d->seasons[most(d->season_count - 2, 0)]; }

static int cycles_of(const design *d) { return d->season_count > 1 ? 4 : 2; }

int64_t shock_reach(const design *d) { return cycles_of(d) * season_of(d); }

/* The deepest dip at the same point of another cycle of the longest season. A year is no whole
   number of days or weeks, so it may be a row off, or a day if that has several rows. */
static gy_value in_other_cycles(const design *d, gy_value depths) {
    int64_t lag = d->seasons[d->season_count - 1];
    gy_value near = shifted(depths, 0);
    for (int64_t i = d->leap_year ? divide_up(lag, 365) : 1; i > 0; i--)
        near = gy_maximum(near, gy_maximum(shifted(depths, i), shifted(depths, -i)));
    return gy_maximum(side(near, lag, 2), side(near, -lag, 2));
}

/* Whether a dip is at least half as deep in another cycle, or has none to compare with. */
static gy_value recurs(const design *d, gy_value y, gy_value depths) {
    /* Near an end of the series, a dip may be shallow only for lack of rows beside it. */
    gy_value has_sides =
        gy_is_finite(gy_add(shifted(y, shock_reach(d)), shifted(y, -shock_reach(d))));
    gy_value known = gy_where(has_sides, depths, gy_scalar(gy_trace_of(y), NAN));
    gy_value other = in_other_cycles(d, known);
    /* A feast has only one or two others to show for it, so a deep one counts even near an end. */
    gy_value deepest = d->leap_year ? in_other_cycles(d, depths) : other;
    return gy_or(gy_not(gy_is_finite(other)), gy_greater(times(deepest, 2), depths));
}

/* The limit is a multiple of the geometric mean change, which shocks move little. Changes of zero
   are left out, or else every sale of a slow-selling item would be a shock. */
static gy_value limit_of(const design *d, gy_value y) {
    const double multiple = 4.5, memory = 10; /* cycles of the longest season */
    gy_trace *t = gy_trace_of(y);
    gy_value size = gy_abs(differences(y, season_of(d))),
             counts = gy_greater(size, gy_scalar(t, 0));
    double span = memory * (double)d->seasons[most(d->season_count - 1, 0)];
    gy_value weights = gy_cast(fading(t, gy_dim(size, 1), span), GY_F64);
    gy_value logs = gy_log(gy_where(counts, size, gy_scalar(t, 1)));
    return times(gy_exp(weighted_mean(logs, only(counts, weights))), multiple);
}

static gy_value hide_dips(const design *d, gy_value y, gy_value limit) {
    gy_value depths = depth(y, season_of(d), cycles_of(d)), is_shock = gy_greater(depths, limit);
    if (d->season_count > 1) is_shock = gy_and(is_shock, gy_not(recurs(d, y, depths)));
    return gy_where(is_shock, gy_scalar(gy_trace_of(y), NAN), y);
}

static gy_value hide_beyond(const design *d, gy_value y, gy_value limit) {
    return gy_neg(hide_dips(d, gy_neg(hide_dips(d, y, limit)), limit));
}

/* A large shock raises the limit, so its edges show only in a second round. */
gy_value hide_shocks(const design *d, gy_value y) {
    if (d->known || gy_dim(y, 1) <= 2 * season_of(d)) return y;
    return hide_beyond(d, y, limit_of(d, hide_beyond(d, y, limit_of(d, y))));
}
