/* Parses dates and times without the locale. A date is first cut into numbers and words, which are
   then assembled in the order that the caller names. */
#include "read/dates.h"

#include <math.h>
#include <string.h>
#include <time.h>

#include "base/unicode.h"

/* ---- The calendar */

double date_seconds(date d) {
    /* Counted from March, a year ends with its leap day. */
    int64_t months = 12 * d.year + d.month - 3, year = months / 12;
    int64_t days =
        365 * year + year / 4 - year / 100 + year / 400 + (153 * (months % 12) + 2) / 5 + d.day - 1;
    enum { DAYS_BEFORE_1970 = 719468 };
    return (double)(days - DAYS_BEFORE_1970) * DAY + d.clock;
}

date date_of(double seconds) {
    double midnight = floor(seconds / DAY) * DAY;
    struct tm parts = {0};
    gmtime_r(&(time_t){(time_t)midnight}, &parts);
    return (date){parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday, seconds - midnight};
}

int64_t days_in_month(int64_t year, int64_t month) {
    return (int64_t)(date_seconds((date){year, month + 1, 1}) -
                     date_seconds((date){year, month, 1})) /
           DAY;
}

/* ---- Times of day. From here on, text has been folded. */

typedef struct number {
    int64_t value, digits;
} number;

static number take_number(const char **at) {
    number n = {0};
    for (; is_digit(**at); ++*at)
        if (n.digits++ < 9) n.value = 10 * n.value + (**at - '0');
    return n;
}

static bool take(const char **at, const char *word) {
    const char *start = *at + strspn(*at, " ");
    bool found = strncmp(start, word, strlen(word)) == 0;
    if (found) *at = start + strlen(word);
    return found;
}

static bool take_zone(const char **at, moment *m) {
    m->has_zone = take(at, "z") || take(at, "utc") || take(at, "gmt");
    int sign = take(at, "+") ? 1 : take(at, "-") ? -1 : 0;
    if (sign == 0) return true;
    number n = take_number(at);
    int64_t hours = n.digits == 4 ? n.value / 100 : n.value;
    int64_t minutes = n.digits == 4 ? n.value % 100 : take(at, ":") ? take_number(at).value : 0;
    m->seconds -= (double)(sign * (hours * 60 + minutes) * 60);
    m->has_zone = true;
    return n.digits > 0 && hours < 24 && minutes < 60;
}

static bool parse_clock(const char *at, moment *m) {
    number hour = take_number(&at);
    if (hour.digits < 1 || hour.digits > 2 || !take(&at, ":")) return false;
    number minute = take_number(&at), second = take(&at, ":") ? take_number(&at) : (number){0, 2};
    number fraction = take(&at, ".") || take(&at, ",") ? take_number(&at) : (number){0};
    bool am = take(&at, "am") || take(&at, "a.m."),
         pm = !am && (take(&at, "pm") || take(&at, "p.m."));
    if (minute.digits != 2 || second.digits != 2 || minute.value > 59 || second.value > 60 ||
        hour.value > (am || pm ? 12 : 24))
        return false;
    if (am || pm) hour.value = hour.value % 12 + (pm ? 12 : 0);
    m->seconds = (double)((hour.value * 60 + minute.value) * 60 + second.value) +
                 (double)fraction.value / pow(10, (double)least(fraction.digits, 9));
    return take_zone(&at, m) && !*at;
}

/* ---- Dates */

typedef struct pieces {
    number numbers[3];
    int count;
    int64_t month; /* from its name */
    char unit;     /* 'q' or 'w': the number at `unit_at` is a quarter or a week */
    int unit_at;
} pieces;

static bool take_word(const char **at, pieces *p) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                           "friday", "saturday", "sunday"};
    static const char *const fillers[] = {"t", "m", "st", "nd", "rd", "th", "of", "at"};
    const char *word = *at;
    size_t size = strspn(word, "abcdefghijklmnopqrstuvwxyz");
    *at += size;
    if (size == 1 && (*word == 'q' || *word == 'w')) {
        p->unit = *word;
        p->unit_at = p->count;
        return true;
    }
    for (int i = 0; size >= 3 && !p->month && i < COUNT(months); i++) {
        if (strncmp(months[i], word, size) != 0) continue;
        p->month = i + 1;
        return true;
    }
    for (int i = 0; size >= 3 && i < COUNT(weekdays); i++)
        if (strncmp(weekdays[i], word, size) == 0) return true;
    for (int i = 0; i < COUNT(fillers); i++)
        if (strlen(fillers[i]) == size && strncmp(fillers[i], word, size) == 0) return true;
    return false;
}

static bool take_pieces(const char *at, pieces *p) {
    /* Year, month and day in Chinese and Japanese, and in Korean. */
    static const char *const marks[] = {"\u5e74", "\u6708", "\u65e5", "\ub144", "\uc6d4", "\uc77c"};
    while (*(at += strspn(at, " -/.,'"))) {
        bool is_mark = false;
        for (int i = 0; i < COUNT(marks); i++) is_mark = is_mark || take(&at, marks[i]);
        if (is_mark) continue;
        if (is_digit(*at) && p->count < COUNT(p->numbers))
            p->numbers[p->count++] = take_number(&at);
        else if (!take_word(&at, p))
            return false;
    }
    return true;
}

/* Two digits mean 1969 to 2068, as in POSIX. */
static int64_t year_of(number n) {
    return n.digits == 4 ? n.value : n.digits == 2 ? n.value + (n.value < 69 ? 2000 : 1900) : 0;
}

static date monday_of_week(int64_t year, int64_t week) {
    if (year < 1 || week < 1 || week > 53) return (date){0};
    int64_t fourth = (int64_t)date_seconds((date){year, 1, 4}) / DAY,
            weekday = ((fourth + 3) % 7 + 7) % 7;
    return date_of((double)(fourth - weekday + 7 * (week - 1)) * DAY);
}

/* Makes a date of the pieces. If they are not one, some part of the result is out of range. */
static date assemble(const pieces *p, int64_t order, bool *uses_order) {
    const number *n = p->numbers;
    bool year_first = n[0].digits == 4;
    if (p->unit) {
        if (p->count != 2 || p->unit_at > 1 || p->month) return (date){0};
        int64_t year = year_of(n[1 - p->unit_at]), part = n[p->unit_at].value;
        return p->unit == 'q' ? (date){year, 3 * part - 2, 1} : monday_of_week(year, part);
    }
    if (p->month && p->count == 1) return (date){year_of(n[0]), p->month, 1};
    if (p->month)
        return p->count == 2 ? (date){year_of(n[!year_first]), p->month, n[year_first].value}
                             : (date){0};
    if (p->count == 1 && n[0].digits == 8)
        return (date){n[0].value / 10000, n[0].value / 100 % 100, n[0].value % 100};
    if (p->count == 1 && n[0].digits == 6) return (date){n[0].value / 100, n[0].value % 100, 1};
    if (p->count == 2 && n[!year_first].digits == 4)
        return (date){n[!year_first].value, n[year_first].value, 1};
    if (p->count != 3) return (date){0};
    *uses_order = !year_first;
    if (year_first || order == DATES_YMD) return (date){year_of(n[0]), n[1].value, n[2].value};
    return (date){year_of(n[2]), n[order == DATES_DMY].value, n[order != DATES_DMY].value};
}

static bool parse_date(char *text, int64_t order, moment *m) {
    char *clock = strchr(text, ':');
    while (clock && clock > text && is_digit(clock[-1])) clock--;
    if (clock && !parse_clock(clock, m)) return false;
    if (clock) *clock = '\0';
    pieces p = {0};
    if (!take_pieces(text, &p)) return false;
    date d = assemble(&p, order, &m->uses_order);
    if (d.year < 1 || d.month < 1 || d.month > 12 || d.day < 1 ||
        d.day > days_in_month(d.year, d.month))
        return false;
    m->seconds += date_seconds(d);
    m->lacks_century = true;
    for (int i = 0; i < p.count; i++) m->lacks_century &= p.numbers[i].digits < 4;
    m->may_lack_year = m->lacks_century && p.count == 1;
    return true;
}

bool date_parse(const char *text, int64_t order, moment *out) {
    *out = (moment){0};
    char *plain = folded(text);
    bool parsed = parse_date(plain, order, out);
    release(plain);
    return parsed;
}

bool clock_parse(const char *text, moment *out) {
    *out = (moment){0};
    char *plain = folded(text);
    bool parsed = parse_clock(plain, out);
    release(plain);
    return parsed;
}
