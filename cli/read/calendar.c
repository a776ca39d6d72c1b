/* Converts between times, ticks and slots, and stores a calendar as JSON.

   Seasons count only open slots. Hourly rows have seasons of 24, 168 and 8,766, and those from 9:00
   to 16:00 on six days a week have 8, 48 and 2,505. The day is a season only if all open days have
   the same hours. Daily rows have 7 and 365, or 6 and 313 on six days a week, or 5 and 261 on five.
   Weekly rows have 52, those twice a month 24, monthly ones 12 and quarterly ones 4. Years and
   plain numbers have no season.

   Months that were written without a day are printed as 2024-01. Times with an offset are printed
   in UTC, except that a local midnight is printed as its date. */
#include "read/calendar.h"

#include <math.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

/* ---- Cycles */

cycle cycle_of(const bool *is_open, int64_t length) {
    cycle c = {length, 0, allocate(length + 1, sizeof *c.rank), allocate(length, sizeof *c.place)};
    for (int32_t i = 0; i < length; i++) {
        if (is_open[i]) c.place[c.open++] = i;
        c.rank[i + 1] = (int32_t)c.open;
    }
    return c;
}

static int64_t open_before(const cycle *c, int64_t place) {
    if (!c->length) return place;
    return floor_divide(place, c->length) * c->open + c->rank[modulo(place, c->length)];
}

static bool is_open(const cycle *c, int64_t place) {
    return open_before(c, place + 1) > open_before(c, place);
}

static int64_t nth_open(const cycle *c, int64_t n) {
    return c->length ? floor_divide(n, c->open) * c->length + c->place[modulo(n, c->open)] : n;
}

/* ---- Ticks */

int64_t day_by_rule(int64_t rule, int64_t days_in_month, int64_t first_weekday) {
    if (rule <= MONTH_END) return least(rule, days_in_month);
    if (rule == FIRST_WORKDAY) return first_weekday < SATURDAY ? 1 : 8 - first_weekday;
    if (rule == LAST_WORKDAY)
        return days_in_month - most((first_weekday + days_in_month - 1) % 7 - FRIDAY, 0);
    int64_t nth = rule - NTH_WEEKDAY, day = 1 + modulo(nth - first_weekday, 7) + nth / 7 * 7;
    return day > days_in_month ? day - 7 : day;
}

double calendar_tick_time(const calendar *c, int64_t tick) {
    if (!c->months) return c->origin + (double)tick * c->step;
    int64_t month = c->second_day ? floor_divide(tick, 2) : tick * c->months + c->month_phase;
    date d = {date_of(c->origin).year + floor_divide(month, 12), modulo(month, 12) + 1, 1};
    double start = date_seconds(d);
    int64_t day = day_by_rule(c->second_day && modulo(tick, 2) ? c->second_day : c->day,
                              days_in_month(d.year, d.month), weekday_of(start));
    return start + (double)(day - 1) * DAY + c->clock;
}

int64_t calendar_tick(const calendar *c, double time) {
    /* Far beyond any series that fits in memory, and small enough for the sums that follow. */
    const double farthest = 1e15;
    if (!c->months)
        return (int64_t)fmin(fmax(floor((time - c->origin) / c->step + 0.5), -farthest), farthest);
    date d = date_of(time + (double)c->early_days * DAY);
    int64_t month = 12 * (d.year - date_of(c->origin).year) + d.month - 1;
    if (!c->second_day) return floor_divide(month, c->months);
    int64_t tick = 2 * month - 1;
    while (2 * time > calendar_tick_time(c, tick) + calendar_tick_time(c, tick + 1)) tick++;
    return tick;
}

/* ---- Slots */

static bool is_in_closed_month(const calendar *c, double time) {
    return c->closed_months >> (date_of(time).month - 1) & 1;
}

void calendar_close_months(calendar *c, int64_t closed_months) {
    /* Dates fall on the same weekdays again after 400 years. */
    enum { WEEKS = 20871 };
    c->closed_months = closed_months;
    if (!closed_months) return;
    bool *open = allocate(WEEKS, sizeof *open);
    for (int64_t i = 0, size = c->ticks.length; i < WEEKS; i++)
        open[i] = !is_in_closed_month(c, calendar_tick_time(c, i * size)) ||
                  !is_in_closed_month(c, calendar_tick_time(c, (i + 1) * size - 1));
    c->weeks = cycle_of(open, WEEKS);
    release(open);
}

bool calendar_slot(const calendar *c, int64_t tick, int64_t *slot) {
    if (c->weeks.length) {
        int64_t size = c->ticks.length, week = floor_divide(tick, size),
                start = open_before(&c->weeks, week) * size;
        if (!is_open(&c->weeks, week)) {
            *slot = open_before(&c->ticks, start);
            return false;
        }
        tick = start + modulo(tick, size);
    }
    *slot = open_before(&c->ticks, tick);
    return is_open(&c->ticks, tick);
}

int64_t calendar_slot_tick(const calendar *c, int64_t slot) {
    int64_t tick = nth_open(&c->ticks, slot), size = c->ticks.length;
    if (c->weeks.length)
        tick = nth_open(&c->weeks, floor_divide(tick, size)) * size + modulo(tick, size);
    return tick;
}

static double regular_time(const calendar *c, int64_t slot) {
    return calendar_tick_time(c, calendar_slot_tick(c, slot));
}

double calendar_time(const calendar *c, int64_t slot) {
    if (!c->listed) return regular_time(c, slot);
    int64_t row = slot - c->first_listed, nearest = most(least(row, c->listed_count - 1), 0);
    double time = c->listed[nearest];
    if (row <= nearest || c->is_irregular) return time + (double)(row - nearest) * c->step;
    int64_t next;
    calendar_slot(c, calendar_tick(c, time) + 1, &next);
    if (!c->closed_months) return regular_time(c, next + row - nearest - 1);
    for (; nearest < row; next++) {
        time = regular_time(c, next);
        nearest += !is_in_closed_month(c, time);
    }
    return time;
}

bool calendar_keeps(const calendar *c, int64_t slot) {
    return !c->closed_months || !is_in_closed_month(c, calendar_time(c, slot));
}

/* ---- Seasons */

static double open_share(const cycle *c) {
    return c->length ? (double)c->open / (double)c->length : 1;
}

/* The number of steps in a period, or 0 if they do not fit it. */
static int64_t steps_in(double period, double step) {
    double steps = period / step;
    return steps < 1e9 && fabs(steps - round(steps)) <= 0.002 * steps ? llround(steps) : 0;
}

/* The slots of an open day, or 0 if not all have the same ones. */
static int64_t slots_in_day(const calendar *c) {
    int64_t size = steps_in(DAY, c->step), first = -1;
    if (!c->ticks.length || !size) return size;
    int64_t slots = 0;
    for (int64_t start = 0; start < 7 * size; start += size) {
        int64_t open = open_before(&c->ticks, start + size) - open_before(&c->ticks, start);
        if (open == 0) continue;
        if (first < 0) first = start, slots = open;
        for (int64_t i = 0; i < size; i++)
            if (is_open(&c->ticks, start + i) != is_open(&c->ticks, first + i)) return 0;
    }
    return slots;
}

int calendar_seasons(const calendar *c, int64_t lengths[MOST_SEASONS]) {
    if (!c->is_dates || c->is_irregular) return 0;
    double share = open_share(&c->ticks), year = YEAR / c->step * share * open_share(&c->weeks);
    const int64_t all[] = {c->months ? 0 : slots_in_day(c),
                           c->months ? 0 : llround((double)steps_in(WEEK, c->step) * share),
                           c->months && 12 % c->months ? 0 : llround(fmin(year, 1e15))};
    int count = 0;
    for (int i = 0; i < COUNT(all); i++)
        if (all[i] > (count ? lengths[count - 1] : 1)) lengths[count++] = all[i];
    return count;
}

/* ---- Text */

char *calendar_text(const calendar *c, int64_t slot) {
    double time = calendar_time(c, slot);
    if (!c->is_dates) return format("%.15g", fabs(time) < 1e-9 * c->step ? 0 : time);
    bool is_fine = c->step < 60 && c->step != floor(c->step);
    time = is_fine ? round(time * 1000) / 1000 : round(time);
    /* In UTC, a local midnight could fall on the day before. */
    bool is_day = c->step >= DAY && fmod(time, DAY) == 0 && (!c->has_zone || c->offset != 0);
    date d = date_of(is_day || !c->has_zone ? time : time - c->offset);
    buffer b = {0};
    append_format(&b, "%04" PRId64 "-%02" PRId64, d.year, d.month);
    if (c->lacks_day && (c->months || c->is_irregular)) return b.at;
    append_format(&b, "-%02" PRId64, d.day);
    if (is_day) return b.at;
    int minutes = (int)(d.clock / 60);
    append_format(&b, " %02d:%02d:%0*.*f%s", minutes / 60, minutes % 60, is_fine ? 6 : 2,
                  is_fine ? 3 : 0, fmod(d.clock, 60), c->has_zone ? "Z" : "");
    return b.at;
}

char *calendar_step_text(const calendar *c) {
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{WEEK, "week"}, {DAY, "day"}, {HOUR, "hour"}, {60, "minute"}, {1, "second"}};
    if (c->months) return c->second_day ? format("half a month") : counted(c->months, "month");
    for (int i = 0; c->is_dates && i < COUNT(units); i++)
        if (fmod(c->step, units[i].seconds) == 0)
            return counted(llround(c->step / units[i].seconds), units[i].name);
    bool is_long = c->step > DAY;
    if (!c->is_dates) return format("%g", c->step);
    return format("%g %s", is_long ? c->step / DAY : c->step, is_long ? "days" : "seconds");
}

static bool parse_time(const calendar *c, const dialect *d, const char *flag, const char *text,
                       double *time) {
    if (!c->is_dates)
        return number_parse(text, '.', time) || number_parse(text, ',', time) ||
               misuse("%s takes %s, and %s is none", flag,
                      c->counts_rows ? "the number of a row, since the file has no times"
                                     : "a number, as the file's times are",
                      quoted(text));
    bool is_year = strlen(text) == 4 && strspn(text, "0123456789") == 4, found = false;
    int64_t known = d->named.dates != DATES_AUTO ? d->named.dates : d->trained.dates;
    for (int64_t order = DATES_DMY; order <= DATES_YMD; order++) {
        moment m;
        if ((known != DATES_AUTO && order != known) ||
            !date_parse(is_year ? format("%s-01", text) : text, order, &m))
            continue;
        double local = m.has_zone && c->has_zone ? m.seconds - m.offset + c->offset : m.seconds;
        if (found && local != *time)
            return misuse("%s: in %s, day and month cannot be told apart; write it as 2024-01-31",
                          flag, quoted(text));
        *time = local;
        found = true;
    }
    return found ||
           misuse("%s takes a date such as 2024-01-31, and %s is none", flag, quoted(text));
}

bool calendar_find(const calendar *c, const dialect *d, const char *flag, const char *text,
                   int64_t *slot) {
    double time;
    if (!parse_time(c, d, flag, text, &time)) return false;
    if (c->listed) {
        int64_t row = 0;
        while (row < c->listed_count && c->listed[row] < time) row++;
        *slot = c->first_listed + row;
        return true;
    }
    int64_t tick = calendar_tick(c, time);
    calendar_slot(c, tick + (calendar_tick_time(c, tick) < time - 1e-6 * c->step), slot);
    return true;
}

/* ---- Storing */

enum { ROWS, NUMBERS, DATES };
static const char *const kinds[] = {[ROWS] = "rows", [NUMBERS] = "numbers", [DATES] = "dates"};

/* As text, since cJSON may print a number that differs in its last bit. */
static void add_exact(cJSON *json, const char *key, double value) {
    cJSON_AddStringToObject(json, key, format("%.17g", value));
}

static void add_unless_zero(cJSON *json, const char *key, int64_t value) {
    if (value) cJSON_AddNumberToObject(json, key, (double)value);
}

cJSON *calendar_to_json(const calendar *c) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "times",
                            kinds[c->counts_rows ? ROWS
                                  : c->is_dates  ? DATES
                                                 : NUMBERS]);
    add_exact(json, "origin", c->origin);
    add_exact(json, "step", c->step);
    if (c->is_irregular) cJSON_AddNumberToObject(json, "origin_slot", (double)c->origin_slot);
    if (c->has_zone) cJSON_AddNumberToObject(json, "offset", c->offset);
    if (c->has_fixed_offset) cJSON_AddTrueToObject(json, "fixed_offset");
    add_unless_zero(json, "months", c->months);
    add_unless_zero(json, "month_phase", c->month_phase);
    add_unless_zero(json, "day", c->day);
    add_unless_zero(json, "second_day", c->second_day);
    add_unless_zero(json, "early_days", c->early_days);
    add_unless_zero(json, "clock", llround(c->clock));
    add_unless_zero(json, "closed_months", c->closed_months);
    if (!c->ticks.length) return json;

    /* The lengths of the stretches that are open and closed in turn. The first may be empty. */
    cJSON *stretches = cJSON_AddArrayToObject(json, "open_and_closed");
    bool open = true;
    for (int64_t i = 0; i < c->ticks.length; open = !open) {
        int64_t start = i;
        while (i < c->ticks.length && is_open(&c->ticks, i) == open) i++;
        cJSON_AddItemToArray(stretches, cJSON_CreateNumber((double)(i - start)));
    }
    return json;
}

/* An item that is absent counts as 0. */
static bool get_whole(const cJSON *item, int64_t lowest, int64_t highest, int64_t *value) {
    double number = item ? cJSON_GetNumberValue(item) : 0;
    if (!(number >= (double)lowest && number <= (double)highest)) return false;
    *value = (int64_t)number;
    return true;
}

static bool get_exact(const cJSON *item, double limit, double *value) {
    return cJSON_IsString(item) && number_parse(item->valuestring, '.', value) &&
           fabs(*value) <= limit;
}

static bool get_ticks(const cJSON *stretches, calendar *c) {
    if (!stretches) return true;
    LIST(bool) open = {0};
    bool now = true;
    for (const cJSON *item = stretches->child; item; item = item->next, now = !now) {
        int64_t size;
        if (!get_whole(item, 0, WEEK - open.count, &size)) return false;
        while (size-- > 0) PUSH(open, now);
    }
    c->ticks = cycle_of(open.at, open.count);
    return c->is_dates && c->ticks.open > 0 &&
           llround((c->months ? YEAR : WEEK) / c->step) == open.count;
}

bool calendar_from_json(const cJSON *json, calendar *c) {
    enum { ALL_MONTHS = 0xfff };
#define ITEM(key) cJSON_GetObjectItemCaseSensitive(json, key)
    const char *kind = cJSON_GetStringValue(ITEM("times"));
    if (!kind) return false;
    *c = (calendar){.counts_rows = strcmp(kind, kinds[ROWS]) == 0,
                    .is_dates = strcmp(kind, kinds[DATES]) == 0,
                    .is_irregular = ITEM("origin_slot") != NULL,
                    .has_zone = ITEM("offset") != NULL,
                    .has_fixed_offset = cJSON_IsTrue(ITEM("fixed_offset"))};
    double limit = c->is_dates ? 1e12 : 1e101;
    int64_t clock, offset, closed_months;
    if (!(c->counts_rows || c->is_dates || strcmp(kind, kinds[NUMBERS]) == 0) ||
        !get_exact(ITEM("origin"), limit, &c->origin) ||
        !get_exact(ITEM("step"), limit, &c->step) || c->step < (c->is_dates ? 1e-9 : 1e-300) ||
        !get_whole(ITEM("origin_slot"), 0, INT32_MAX, &c->origin_slot) ||
        !get_whole(ITEM("offset"), -DAY, DAY, &offset) ||
        !get_whole(ITEM("months"), 0, c->is_dates ? 120000 : 0, &c->months) ||
        !get_whole(ITEM("month_phase"), 0, c->months, &c->month_phase) ||
        !get_whole(ITEM("day"), c->months > 0, DAY_RULES - 1, &c->day) ||
        !get_whole(ITEM("second_day"), 0, c->months == 1 ? MONTH_END : 0, &c->second_day) ||
        !get_whole(ITEM("early_days"), 0, 14, &c->early_days) ||
        !get_whole(ITEM("clock"), 0, DAY, &clock) || !get_ticks(ITEM("open_and_closed"), c) ||
        !get_whole(ITEM("closed_months"), 0, c->ticks.length && !c->months ? ALL_MONTHS - 1 : 0,
                   &closed_months))
        return false;
#undef ITEM
    c->clock = (double)clock;
    c->offset = (double)offset;
    calendar_close_months(c, closed_months);
    return true;
}
