/* Years are compared in ticks and not in slots, since a date that is closed in one year is open in
   another. 29 February counts as the 28th in other years. Dates are slow to work out, and training
   looks at the same ones again and again, so they are put in a table first. */
#include "forecast/anniversaries.h"

#include <math.h>

static int64_t year_of(const design *d) { return d->seasons[d->season_count - 1]; }

int64_t leap_year_of(const design *d, const calendar *c) {
    int64_t lengths[MOST_SEASONS];
    int count = calendar_seasons(c, lengths);
    if (!count || !d->season_count || year_of(d) != lengths[count - 1]) return 0;
    bool suits = !c->months && c->step <= DAY && c->step >= HOUR;
    return suits ? llround(ceil(366.0 * DAY / c->step)) : 0;
}

static int64_t years_in_window(const design *d) { return divide_up(d->window, year_of(d)); }

int64_t same_dates_size(const design *d) {
    return d->leap_year ? years_in_window(d) * d->leap_year + view_of(d) + d->horizon : 0;
}

static anniversary in_year(const calendar *c, date d, int64_t year) {
    d.year = year;
    d.day = least(d.day, days_in_month(year, d.month));
    anniversary found = {calendar_tick(c, date_seconds(d))};
    if (!calendar_slot(c, found.tick, &found.slot)) found.slot = INT64_MIN;
    return found;
}

anniversaries anniversaries_of(const design *d, const calendar *c, int64_t first, int64_t last) {
    if (!d->leap_year) return (anniversaries){0};
    anniversaries a = {first - view_of(d)};
    int64_t slots = last + d->horizon - a.first_slot;
    a.ticks = allocate(slots, sizeof *a.ticks);
    for (int64_t i = 0; i < slots; i++) a.ticks[i] = calendar_slot_tick(c, a.first_slot + i);
    a.first_tick = a.ticks[0] - d->leap_year;
    a.years = most(years_in_window(d), d->horizon / year_of(d) + 3);
    int64_t ticks = a.ticks[slots - 1] + 1 - a.first_tick;
    a.earlier = allocate(ticks * a.years, sizeof *a.earlier);
    for (int64_t i = 0; i < ticks; i++) {
        date now = date_of(calendar_tick_time(c, a.first_tick + i));
        for (int64_t back = 0; back < a.years; back++)
            a.earlier[i * a.years + back] = in_year(c, now, now.year - back);
    }
    return a;
}

static anniversary years_before(const anniversaries *a, int64_t tick, int64_t years) {
    return a->earlier[(tick - a->first_tick) * a->years + years];
}

void same_dates_at(const anniversaries *a, const design *d, int64_t slot, int64_t *out) {
    if (!d->leap_year) return;
    const int64_t *ticks = a->ticks + (slot - a->first_slot);
    int64_t end = ticks[-1] + 1, start = end - d->leap_year, first_row = slot - d->window;
    for (int64_t years = years_in_window(d) - 1; years >= 0; years--)
        for (int64_t tick = start; tick < end; tick++) {
            int64_t row = years_before(a, tick, years).slot;
            *out++ = row >= first_row && row < slot ? row - first_row + 1 : 0;
        }
    for (int64_t i = -view_of(d), years = 0; i < d->horizon; i++) {
        while (years + 1 < a->years && years_before(a, ticks[i], years).tick >= end) years++;
        *out++ = modulo(years_before(a, ticks[i], years).tick - start, d->leap_year);
    }
}
