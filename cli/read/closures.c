/* A place in the week or the year is closed if the data has passed it several times with hardly a
   row, and chance does not explain that. So one open Sunday does not open them all, and a file with
   many gaps closes nothing. A place must have been nearly empty at least twice, except that one
   empty weekend is enough. */
#include "read/closures.h"

#include <math.h>

/* What happened at one place of a cycle. */
typedef struct visits {
    int64_t passed, seen;
    int64_t lately; /* how often it was seen in the last four weeks */
} visits;

static bool is_rare(visits v) { return 10 * v.seen <= v.passed && v.lately < 3; }

/* Clears `is_open` for the closed places, and returns how many those are. */
static int64_t close_rare(const visits *v, int64_t length, int64_t fewest_passes, bool *is_open) {
    double passed = 0, seen = 0;
    for (int64_t i = 0; i < length; i++)
        if (!is_rare(v[i])) passed += (double)v[i].passed, seen += (double)v[i].seen;
    if (seen == 0) return 0;
    double chance_of_gap = 1 - seen / passed;
    int64_t closed = 0;
    for (int64_t i = 0; i < length; i++) {
        if (!is_rare(v[i]) || v[i].passed < fewest_passes ||
            pow(chance_of_gap, (double)(v[i].passed - 3 * v[i].seen)) * (double)length > 0.1)
            continue;
        is_open[i] = false;
        closed++;
    }
    return closed;
}

/* Counts a day or a month that has a row, and those since the one before that has. A gap of more
   than a whole cycle is an outage, and says nothing about any one place. */
static void visit(visits *v, int64_t length, int64_t before, int64_t now, bool is_late) {
    if (now - before <= length)
        for (int64_t i = before + 1; i < now; i++) v[modulo(i, length)].passed++;
    visits *here = &v[modulo(now, length)];
    *here = (visits){here->passed + 1, here->seen + 1, here->lately + is_late};
}

static bool *all_open(int64_t length) {
    bool *is_open = allocate(length, sizeof *is_open);
    for (int64_t i = 0; i < length; i++) is_open[i] = true;
    return is_open;
}

static void close_ticks_of_year(const double *times, int64_t count, calendar *c) {
    int64_t length = llround(YEAR / c->step), before = calendar_tick(c, times[0]) - 1;
    visits v[24] = {{0}};
    for (int64_t i = 0; i < count; i++) {
        int64_t tick = calendar_tick(c, times[i]);
        if (tick > before) visit(v, length, before, tick, false);
        before = tick;
    }
    bool *is_open = all_open(length);
    if (close_rare(v, length, 2, is_open)) c->ticks = cycle_of(is_open, length);
}

static int64_t find_closed_months(const double *times, int64_t count) {
    visits v[12] = {{0}};
    int64_t before = 0, closed = 0;
    double next = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (times[i] < next) continue;
        date d = date_of(times[i]);
        int64_t month = 12 * d.year + d.month - 1;
        visit(v, 12, i ? before : month - 1, month, false);
        before = month;
        next = date_seconds((date){d.year, d.month + 1, 1});
    }
    bool *is_open = all_open(12);
    close_rare(v, 12, 2, is_open);
    for (int i = 0; i < 12; i++) closed |= (int64_t)!is_open[i] << i;
    return closed;
}

/* Closes the hours in which no open day has rows, and then those that only some weekdays lack. */
static void close_hours(const visits *days, visits *ticks, int64_t size, int64_t first,
                        int64_t last, bool *is_open) {
    visits *hours = allocate(size, sizeof *hours);
    for (int64_t i = 0; i < 7 * size; i++) {
        /* The first day is not passed before the first row, nor the last after the last. */
        ticks[i].passed = days[i / size].seen - (i / size == first / size && i < first) -
                          (i / size == last / size && i > last);
        if (!is_open[i]) continue;
        visits *hour = &hours[i % size];
        hour->passed += ticks[i].passed;
        hour->seen += ticks[i].seen;
        hour->lately = most(hour->lately, ticks[i].lately);
    }
    bool *is_open_hour = all_open(size);
    close_rare(hours, size, 2, is_open_hour);
    for (int64_t i = 0; i < 7 * size; i++) {
        is_open[i] =
            is_open[i] && (is_open_hour[i % size] || 2 * ticks[i].seen > ticks[i].passed + 1);
        if (!is_open[i]) ticks[i] = (visits){0};
    }
    close_rare(ticks, 7 * size, 3, is_open);
    release(hours);
    release(is_open_hour);
}

/* `size` is the number of ticks in a day. */
static void close_ticks_of_week(const double *times, int64_t count, const calendar *c, int64_t size,
                                bool *is_open) {
    int64_t length = 7 * size, first = calendar_tick(c, times[0]),
            last = calendar_tick(c, times[count - 1]);
    visits days[7] = {{0}}, *ticks = allocate(length, sizeof *ticks);
    for (int64_t i = 0, before = first - size; i < count; i++) {
        int64_t tick = calendar_tick(c, times[i]), day = floor_divide(tick, size);
        bool is_late = last - tick < 4 * length;
        if (day > floor_divide(before, size))
            visit(days, 7, floor_divide(before, size), day, is_late);
        ticks[modulo(tick, length)].seen += tick > before;
        ticks[modulo(tick, length)].lately += tick > before && is_late;
        before = tick;
    }
    bool is_open_day[7] = {true, true, true, true, true, true, true};
    /* A weekend is so usual that one is enough. */
    bool rests = !days[SATURDAY].seen && !days[SUNDAY].seen;
    close_rare(days, 7, 2, is_open_day);
    if (rests && days[SATURDAY].passed == 1 && days[SUNDAY].passed == 1)
        is_open_day[SATURDAY] = is_open_day[SUNDAY] = false;
    for (int64_t i = 0; i < length; i++) is_open[i] = is_open_day[i / size];
    if (size > 1)
        close_hours(days, ticks, size, modulo(first, length), modulo(last, length), is_open);
    release(ticks);
}

void closures_learn(const double *times, int64_t count, calendar *c) {
    if (!c->is_dates) return;
    if (c->months) {
        if (c->months < 12 && 12 % c->months == 0) close_ticks_of_year(times, count, c);
        return;
    }
    /* With far fewer rows than a day has ticks, there is nothing to go by. */
    bool fits_day = fmod(DAY, c->step) == 0 && c->step >= 1 && DAY / c->step < 50.0 * (double)count;
    if (!fits_day && c->step != WEEK) return;
    int64_t length = llround(WEEK / c->step), closed_months = find_closed_months(times, count);
    bool *is_open = all_open(length);
    if (fits_day) close_ticks_of_week(times, count, c, length / 7, is_open);
    cycle ticks = cycle_of(is_open, length);
    release(is_open);
    if (ticks.open == 0 || (ticks.open == length && !closed_months)) return;
    c->ticks = ticks;
    calendar_close_months(c, closed_months);
}
