/* Finds the step between rows by trying a few candidates on a sample of neighbouring rows. The
   first one that puts nearly all rows on ticks of their own, and fills enough of its slots, is the
   calendar's. If there is none, the times are irregular.

   A time within a quarter of a step of a tick is rounded to it. Times that fill under about a third
   of the slots are irregular. Monthly rows may fall on one day of the month, on its last day, on
   its first or last weekday, or on a day such as its third Friday. */
#include "read/spacing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/comparisons.h"
#include "base/string_set.h"
#include "read/closures.h"

/* The lower one, if there are two. Sorts the values. */
static double median(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, by_value);
    return values[(count - 1) / 2];
}

time_list distinct_times(const entries *e) {
    /* Many series share their times, and remembering recent ones leaves few to be sorted. */
    int64_t size = least(e->count, 1 << 18) + 1, kept = 0;
    double *recent = allocate(size, sizeof *recent);
    time_list times = {0};
    RESERVE(times, 1);
    bool is_sorted = true;
    for (const entry *i = e->at; i < e->at + e->count; i++) {
        if (!i->counts) continue;
        double *seen = &recent[hash_bytes(0, &i->time, sizeof i->time) % (uint64_t)size];
        if (*seen == i->time && i->time != 0) continue;
        is_sorted = is_sorted && (!times.count || times.at[times.count - 1] <= i->time);
        PUSH(times, *seen = i->time);
    }
    release(recent);
    if (!is_sorted) qsort(times.at, (size_t)times.count, sizeof *times.at, by_value);
    for (int64_t i = 0; i < times.count; i++)
        if (!kept || times.at[i] != times.at[kept - 1]) times.at[kept++] = times.at[i];
    times.count = kept;
    return times;
}

/* ---- The sample */

enum { MOST_PAIRS = 2000 };

typedef struct sample {
    time_list times; /* of all series */
    int64_t count;
    double from[MOST_PAIRS], to[MOST_PAIRS]; /* the times of neighbours in a series */
    double scratch[MOST_PAIRS];
    double usual; /* the median distance */
} sample;

/* Keeps an even sample of all the pairs that it is offered, as a reservoir does. */
static void offer(sample *s, int64_t *offered, double from, double to) {
    uint64_t place = (uint64_t)(*offered)++;
    if (place >= MOST_PAIRS) place = hash_bytes(0, &place, sizeof place) % (place + 1);
    if (place >= MOST_PAIRS) return;
    s->from[place] = from;
    s->to[place] = to;
    s->count = least(*offered, MOST_PAIRS);
}

static void take_sample(const entries *e, sample *s) {
    int64_t offered = 0;
    for (const entry *i = e->at, *before = NULL; i < e->at + e->count; i++) {
        if (!i->counts) continue;
        if (before && before->series == i->series && before->time < i->time)
            offer(s, &offered, before->time, i->time);
        before = i;
    }
    if (!offered)
        for (int64_t i = 1; i < s->times.count; i++)
            offer(s, &offered, s->times.at[i - 1], s->times.at[i]);
    for (int64_t i = 0; i < s->count; i++) s->scratch[i] = s->to[i] - s->from[i];
    if (s->count) s->usual = median(s->scratch, s->count);
}

/* The share of distances that are a whole number of steps, give or take `slack` steps. */
static double share_of_multiples(const sample *s, double step, double slack) {
    int64_t multiples = 0;
    for (int64_t i = 0; i < s->count; i++) {
        double steps = (s->to[i] - s->from[i]) / step;
        multiples += steps >= 0.5 && fabs(steps - round(steps)) <= slack;
    }
    return (double)multiples / (double)s->count;
}

static double exact_share(const sample *s, double step) {
    return share_of_multiples(s, step, 1e-4);
}

static int64_t slot_at(const calendar *c, double time) {
    int64_t slot;
    calendar_slot(c, calendar_tick(c, time), &slot);
    return slot;
}

/* Finds what is closed, and whether the rows then fill enough of the slots for the rest to be gaps.
   Goods that seldom sell have few rows each, but between them they have a row on most days. */
static bool is_filled(sample *s, calendar *c) {
    enum { USUAL_DISTANCE = 2, SPARSE_DISTANCE = 30 };
    closures_learn(s->times.at, s->times.count, c);
    for (int64_t i = 0; i < s->count; i++)
        s->scratch[i] = (double)(slot_at(c, s->to[i]) - slot_at(c, s->from[i]));
    double distance = median(s->scratch, s->count);
    if (distance <= USUAL_DISTANCE) return true;
    int64_t slots = slot_at(c, s->times.at[s->times.count - 1]) - slot_at(c, s->times.at[0]);
    return distance <= SPARSE_DISTANCE && 2 * s->times.count > slots;
}

/* ---- Months */

static int64_t month_number(double time) {
    date d = date_of(time);
    return 12 * d.year + d.month - 1;
}

/* Counts for each rule the times that follow it. */
static void tally_rules(const double *times, int64_t count, int64_t *tally) {
    for (int64_t i = 0; i < count; i++) {
        date d = date_of(times[i]);
        int64_t days = days_in_month(d.year, d.month),
                first = modulo(weekday_of(times[i]) - d.day + 1, 7);
        for (int64_t rule = 1; rule < DAY_RULES; rule++)
            tally[rule] += day_by_rule(rule, days, first) == d.day;
    }
}

/* The rule with the highest tally, which is `preferred` if no other has more. */
static int64_t best_rule(const int64_t *tally, int64_t preferred) {
    int64_t best = tally[MONTH_END] > tally[preferred] ? MONTH_END : preferred;
    for (int64_t rule = 1; rule < DAY_RULES; rule++)
        if (tally[rule] > tally[best]) best = rule;
    return best;
}

static double median_of_part(sample *s, double (*part)(double time, int64_t months),
                             int64_t months) {
    for (int64_t i = 0; i < s->count; i++) s->scratch[i] = part(s->to[i], months);
    return median(s->scratch, s->count);
}

static double clock_part(double time, int64_t months) {
    (void)months;
    return round(date_of(time).clock);
}

static double day_part(double time, int64_t months) {
    (void)months;
    return (double)date_of(time).day;
}

static double month_part(double time, int64_t months) {
    return (double)(month_number(time) % months);
}

static void set_months(sample *s, int64_t months, calendar *c) {
    int64_t year = date_of(s->times.at[0]).year;
    c->months = months;
    c->step = YEAR / 12 * (double)months;
    c->origin = date_seconds((date){year, 1, 1});
    c->month_phase = modulo((int64_t)median_of_part(s, month_part, months) - 12 * year, months);
    c->clock = median_of_part(s, clock_part, months);
}

static bool has_own_ticks(const sample *s, const calendar *c) {
    int64_t shared = 0;
    for (int64_t i = 0; i < s->count; i++)
        shared += calendar_tick(c, s->from[i]) == calendar_tick(c, s->to[i]);
    return 20 * shared <= s->count;
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

/* The greatest common divisor of the distances in `scratch`, leaving rare ones aside. */
static int64_t common_unit(sample *s) {
    qsort(s->scratch, (size_t)s->count, sizeof *s->scratch, by_value);
    int64_t unit = 0;
    for (int64_t start = 0, end = 0; start < s->count; start = end) {
        while (end < s->count && s->scratch[end] == s->scratch[start]) end++;
        if (50 * (end - start) > s->count && s->scratch[start] < 1e15)
            unit = common_divisor(unit, (int64_t)s->scratch[start]);
    }
    return unit;
}

static bool try_months(sample *s, calendar *c) {
    if (s->usual < 25 * DAY) return false;
    int64_t tally[DAY_RULES] = {0};
    tally_rules(s->from, s->count, tally);
    tally_rules(s->to, s->count, tally);
    c->day = best_rule(tally, MONTH_END);
    /* Every four weeks, or every 30 days, is not every month. */
    double ruled = (double)tally[c->day] / (double)(2 * s->count), even = exact_share(s, s->usual);
    if (even > 0.8 && (even > ruled || (even == ruled && c->day > MONTH_END))) return false;
    if (ruled < 0.3) c->day = (int64_t)median_of_part(s, day_part, 1);

    for (int64_t i = 0; i < s->count; i++)
        s->scratch[i] = (double)(month_number(s->to[i]) - month_number(s->from[i]));
    set_months(s, most(common_unit(s), 1), c);
    if (!has_own_ticks(s, c) && c->months == 1) {
        /* Rows that are due on the first of a month may come a few days before it. */
        c->day = 1;
        c->early_days = 7;
    }
    return has_own_ticks(s, c) && is_filled(s, c);
}

static bool try_half_months(sample *s, calendar *c) {
    if (s->usual < 10 * DAY || s->usual > 20 * DAY || exact_share(s, s->usual) > 0.9 ||
        exact_share(s, WEEK) > 0.9)
        return false;
    int64_t tally[DAY_RULES] = {0};
    tally_rules(s->to, s->count, tally);
    memset(tally + FIRST_WORKDAY, 0, (DAY_RULES - FIRST_WORKDAY) * sizeof *tally);
    int64_t one = best_rule(tally, MONTH_END), followed = tally[one];
    for (int64_t day = 1; day <= MONTH_END; day++)
        if (llabs(day - one) < 10 || llabs(day - one) > 20) tally[day] = 0;
    int64_t other = best_rule(tally, MONTH_END);
    if (!tally[other] || 2 * (followed + tally[other]) <= s->count) return false;
    set_months(s, 1, c);
    c->step /= 2;
    c->day = least(one, other);
    c->second_day = most(one, other);
    return has_own_ticks(s, c) && is_filled(s, c);
}

/* ---- Fixed steps */

static double off_tick(const calendar *c, double time) {
    return time - calendar_tick_time(c, calendar_tick(c, time));
}

/* Puts the ticks where most of the times lie. */
static void set_origin(sample *s, bool is_exact, calendar *c) {
    const double turn = 2 * acos(-1), first = s->times.at[0];
    double x = 0, y = 0;
    for (int64_t i = 0; i < s->count; i++) {
        x += cos(turn * (s->to[i] - first) / c->step);
        y += sin(turn * (s->to[i] - first) / c->step);
    }
    c->origin = first + atan2(y, x) / turn * c->step;
    for (int64_t i = 0; i < s->count; i++) s->scratch[i] = off_tick(c, s->to[i]);
    double middle = s->count ? median(s->scratch, s->count) : 0, anchor = first;
    for (int64_t i = 0; i < s->count; i++)
        if (off_tick(c, s->to[i]) == middle) anchor = s->to[i];

    /* A logger that is a little late each time means the round time. */
    double unit = fmin(c->step, DAY), rounded = round(anchor / unit) * unit;
    if (!is_exact && c->is_dates && fabs(rounded - anchor) < unit / 8) anchor = rounded;
    bool has_weeks = c->is_dates && fmod(WEEK, c->step) == 0;
    double start =
        has_weeks ? (floor(first / DAY) - (double)weekday_of(first)) * DAY : first - c->step / 2;
    c->origin = anchor - floor((anchor - start) / c->step) * c->step;
    if (!has_weeks && fabs(c->origin - first) < 1e-6 * c->step) c->origin = first;
}

static bool try_step(sample *s, double step, calendar *c) {
    if (!(step >= (c->is_dates ? 1e-6 : 1e-290))) return false;
    c->step = step;
    double exact = exact_share(s, step);
    set_origin(s, exact > 0.5, c);
    int64_t astray = 0;
    for (int64_t i = 0; i < s->count; i++)
        astray += fmax(fabs(off_tick(c, s->from[i])), fabs(off_tick(c, s->to[i]))) > step / 4;
    return (exact >= 0.95 || (10 * astray <= s->count && has_own_ticks(s, c))) && is_filled(s, c);
}

static double rounded_to_digits(double x, int digits) {
    char *text = format("%.*g", digits, x);
    x = strtod(text, NULL);
    release(text);
    return x;
}

/* A step that someone would have set. */
static double round_step(double step, bool is_dates) {
    static const double usual[] = {1,     2,     5,     10,    15,   20,   30,      60,   120,
                                   180,   300,   600,   900,   1200, 1800, 3600,    7200, 10800,
                                   14400, 21600, 28800, 43200, DAY,  WEEK, 2 * WEEK};
    for (int i = 0; is_dates && i < COUNT(usual); i++)
        if (fabs(step / usual[i] - 1) < 0.15) return usual[i];
    return is_dates && step > DAY ? round(step / DAY) * DAY : rounded_to_digits(step, 2);
}

/* For a clock that runs fast or slow, and for fractions of a year that were rounded. */
static double mean_step(const sample *s) {
    double steps = 0;
    for (int64_t i = 1; i < s->times.count; i++)
        steps += round((s->times.at[i] - s->times.at[i - 1]) / s->usual);
    return (s->times.at[s->times.count - 1] - s->times.at[0]) / fmax(steps, 1);
}

/* For rows on Tuesdays and Fridays, say, or with many gaps. Times of day that wander a little do
   not hide that there is a row on certain days. */
static double finest_step(sample *s, bool is_dates) {
    double unit =
        is_dates && s->usual > 1.5 * DAY && share_of_multiples(s, DAY, 0.25) > 0.9 ? DAY : 1;
    for (int64_t i = 0; i < s->count; i++) s->scratch[i] = round((s->to[i] - s->from[i]) / unit);
    double step = unit * (double)common_unit(s);
    return step > 0 && (unit == DAY || exact_share(s, step) >= 0.95) ? step : 0;
}

static bool try_all(sample *s, calendar *c) {
    const calendar blank = *c;
    if (c->is_dates && try_months(s, c)) return true;
    *c = blank;
    if (c->is_dates && try_half_months(s, c)) return true;
    double usual = c->is_dates ? round(s->usual * 1e6) / 1e6 : rounded_to_digits(s->usual, 9),
           rounded = round_step(usual, c->is_dates);
    bool is_exact = exact_share(s, usual) > 0.8 && fabs(rounded - usual) > 1e-4 * usual;
    /* Twelfths of a year that were rounded to 0.083 add up to less than the year. */
    double span = s->times.at[s->times.count - 1] - s->times.at[0];
    if (!c->is_dates && exact_share(s, usual) < 0.95 &&
        fabs(remainder(span, rounded)) > rounded / 20)
        rounded = mean_step(s);
    const double steps[] = {is_exact ? usual : rounded, finest_step(s, c->is_dates), mean_step(s)};
    /* A few rows fit many steps roughly, so one that they fit exactly comes first. */
    for (int64_t roughly = 0; roughly < 2; roughly++)
        for (int i = 0; i < COUNT(steps); i++) {
            *c = blank;
            bool fits = i == 0 && (s->count >= 10 || rounded == WEEK);
            if (steps[i] > 0 && (fits || exact_share(s, steps[i]) >= 0.95) != roughly &&
                try_step(s, steps[i], c))
                return true;
        }
    *c = blank;
    c->step = fmax(usual, c->is_dates ? 1e-6 : 1e-290);
    return false;
}

int64_t spacing_learn(const entries *e, calendar *c) {
    sample *s = allocate(1, sizeof *s);
    s->times = distinct_times(e);
    take_sample(e, s);
    if (s->count == 0) {
        c->step = c->is_dates ? DAY : 1;
        c->origin = s->times.at[0];
        if (c->lacks_day) {
            s->to[s->count++] = c->origin;
            set_months(s, 1, c);
            c->day = 1;
            s->count = 0;
        }
    } else if (!try_all(s, c)) {
        c->is_irregular = true;
        c->origin = s->times.at[s->times.count - 1];
    }
    int64_t count = s->count;
    release(s->times.at);
    release(s);
    return count;
}

/* ---- One series */

void spacing_adapt(const entry *first, int64_t count, calendar *c) {
    enum { NEWEST = 12 };
    double times[NEWEST] = {0}, off = 0;
    int64_t taken = 0, alike = 0;
    for (int64_t i = count - 1; i >= 0 && taken < NEWEST; i--) {
        if (!first[i].counts) continue;
        double own = off_tick(c, first[i].time);
        if (taken == 0) off = own;
        alike += fabs(own - off) < 1e-6 * c->step;
        times[taken++] = first[i].time;
    }
    if (c->second_day || c->early_days || (alike == taken && fabs(off) < 1e-6 * c->step)) return;
    if (!c->months) {
        /* A single row that is a little late is jitter. */
        if (alike == taken && (taken > 2 || fmod(off, DAY) == 0)) c->origin += off;
        return;
    }
    int64_t tally[DAY_RULES] = {0};
    tally_rules(times, taken, tally);
    int64_t rule = best_rule(tally, c->day);
    if (2 * tally[c->day] <= taken && 4 * tally[rule] >= 3 * taken) c->day = rule;
    c->month_phase = modulo(month_number(times[0]) - month_number(c->origin), c->months);
    if (taken == 1 || date_of(times[0]).clock == date_of(times[1]).clock)
        c->clock = date_of(times[0]).clock;
}
