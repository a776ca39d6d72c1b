/* Parses dates and times without the locale. A date is first cut into numbers and words, which are
   then assembled in the order that the caller names.

   A date may be written as 2024-01-31, 31.01.24, 1/31/2024, 31 Jan 2024, January 31, 2024,
   20240131, or with the Chinese signs for year, month and day. Longer periods are written as
   2024-01, 202401, Jan-24, 2024Q1 or 2024-W05, and times of day as 13:05, 1:05:00 PM,
   T13:05:00.5+01:00, T13 or 2024013113. A range counts as its start, and is written as "2024-01-31
   13:00 - 14:00", 2024-01-01/2024-01-07, "1/1/2024 to 1/7/2024" or 2019/20. */
#include "read/dates.h"

#include <math.h>
#include <string.h>

#include "base/unicode.h"

/* ---- The calendar */

/* Counted from March, a year ends with its leap day, and every five months have 153 days. */
enum { DAYS_BEFORE_1970 = 719468 };

static int64_t days_before_march(int64_t year) {
    return 365 * year + floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400);
}

static int64_t days_from_march(int64_t months) { return (153 * months + 2) / 5; }

double date_seconds(date d) {
    int64_t months = 12 * d.year + d.month - 3;
    int64_t days =
        days_before_march(floor_divide(months, 12)) + days_from_march(modulo(months, 12));
    return (double)(days + d.day - 1 - DAYS_BEFORE_1970) * DAY + d.clock;
}

date date_of(double seconds) {
    /* Three million years either way are enough, and keep the sums small. */
    seconds = seconds < -1e14 ? -1e14 : seconds < 1e14 ? seconds : 1e14;
    double whole_days = floor(seconds / DAY);
    int64_t days = (int64_t)whole_days + DAYS_BEFORE_1970,
            year = floor_divide(400 * days, 146097) + 1;
    while (days_before_march(year) > days) year--;
    days -= days_before_march(year);
    int64_t months = (5 * days + 2) / 153;
    return (date){year + months / 10, (months + 2) % 12 + 1, days - days_from_march(months) + 1,
                  seconds - whole_days * DAY};
}

int64_t days_in_month(int64_t year, int64_t month) {
    return (int64_t)(date_seconds((date){year, month + 1, 1}) -
                     date_seconds((date){year, month, 1})) /
           DAY;
}

int64_t weekday_of(double seconds) {
    return modulo((int64_t)fmod(floor(seconds / DAY), 7) + THURSDAY, 7);
}

date monday_of_week(int64_t year, int64_t week) {
    if (year < 1 || week < 1 || week > 53) return (date){0};
    double fourth = date_seconds((date){year, 1, 4});
    return date_of(fourth + (double)(7 * (week - 1) - weekday_of(fourth)) * DAY);
}

/* Clocks change on a night of the weekend, in the spring or autumn of either hemisphere. Where
   hours are numbered to 25, the last one ends as Monday begins. */
bool clocks_may_change(double seconds) {
    date d = date_of(seconds);
    int64_t weekday = weekday_of(seconds);
    bool is_night = (weekday == SUNDAY && d.clock <= 4 * HOUR) ||
                    (weekday == MONDAY && d.clock == 0) ||
                    (weekday >= THURSDAY && weekday < SUNDAY && d.clock >= 23 * HOUR);
    return is_night && ((d.month >= 2 && d.month <= 4) || (d.month >= 9 && d.month <= 11));
}

/* ---- Numbers that stand for times */

double unix_unit(double number) {
    static const double units[] = {1, 1e3, 1e6, 1e9};
    for (int i = 0; i < COUNT(units); i++)
        if (number >= 3e8 * units[i] && number < 4.2e9 * units[i]) return units[i];
    return 0;
}

bool is_serial_day(double number) { return number >= 10000 && number < 80000; }

double serial_seconds(double number) {
    enum { SERIAL_OF_1970 = 25569 };
    /* With the five decimals that are often kept, a whole minute is off by up to half a second. */
    return round((number - SERIAL_OF_1970) * DAY);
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

/* Passes over the name of a zone, such as "CEST", "(MEZ)" or "[Europe/Rome]". Several zones may
   share an abbreviation, so it tells nothing, and the time counts as a local one. */
static void skip_zone_name(const char **at) {
    const char *start = *at + strspn(*at, " "), *word = start + (*start == '(');
    size_t size = strspn(word, "abcdefghijklmnopqrstuvwxyz");
    if (*start == '[' && strchr(start, ']'))
        *at = strchr(start, ']') + 1;
    else if (size >= 3 && size <= 4 && strchr("tz", word[size - 1]))
        *at = word + size + (word[size] == ')');
}

static bool take_zone(const char **at, moment *m) {
    m->has_zone = take(at, "z") || take(at, "utc") || take(at, "gmt");
    int sign = take(at, "+") ? 1 : take(at, "-") ? -1 : 0;
    if (sign == 0) return true;
    number n = take_number(at);
    int64_t hours = n.digits == 4 ? n.value / 100 : n.value;
    int64_t minutes = n.digits == 4 ? n.value % 100 : take(at, ":") ? take_number(at).value : 0;
    m->offset = (double)(sign * (hours * 60 + minutes) * 60);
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
    if (!take_zone(&at, m)) return false;
    skip_zone_name(&at);
    return !*at;
}

/* ---- Dates */

typedef struct pieces {
    number numbers[4]; /* the fourth is an hour, as in 2024-01-31T13 */
    int count;
    int64_t month; /* from its name */
    char unit;     /* 'q' or 'w': the number at `unit_at` is a quarter or a week */
    int unit_at;
} pieces;

/* The number from 1 of the name that begins with these three or more letters, or 0. */
static int64_t name_number(const char *const *all, int64_t count, const char *word, size_t size) {
    for (int64_t i = 0; size >= 3 && i < count; i++)
        if (strncmp(all[i], word, size) == 0) return i + 1;
    return 0;
}

static int64_t month_number(const char *word, size_t size) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    return name_number(months, COUNT(months), word, size);
}

static bool is_weekday(const char *word, size_t size) {
    static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                           "friday", "saturday", "sunday"};
    return name_number(weekdays, COUNT(weekdays), word, size) > 0;
}

int64_t month_called(const char *text) {
    char *plain = folded(text);
    size_t size = strlen(plain);
    int64_t month = month_number(plain, size - (size && plain[size - 1] == '.'));
    release(plain);
    return month;
}

bool is_calendar_word(const char *text) {
    char *plain = folded(text);
    bool found = is_weekday(plain, strlen(plain)) || month_called(text);
    release(plain);
    return found;
}

static bool take_word(const char **at, pieces *p) {
    static const char *const fillers[] = {"t", "m", "st", "nd", "rd", "th", "of", "at"};
    const char *word = *at;
    size_t size = strspn(word, "abcdefghijklmnopqrstuvwxyz");
    *at += size;
    if (size == 1 && (*word == 'q' || *word == 'w')) {
        p->unit = *word;
        p->unit_at = p->count;
        return true;
    }
    if (!p->month && (p->month = month_number(word, size))) return true;
    if (is_weekday(word, size)) return true;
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

/* Cuts the time of day off 2024013113, 202401311305, 20240131130500 or 20240131T130500Z. */
static bool cut_compact_clock(char *text, moment *m) {
    enum { DATE_DIGITS = 8 };
    if (strspn(text, "0123456789") < DATE_DIGITS || !text[DATE_DIGITS]) return true;
    const char *at = text + DATE_DIGITS + (text[DATE_DIGITS] == 't');
    number n = take_number(&at);
    if (n.digits != 2 && n.digits != 4 && n.digits != 6) return true;
    for (; n.digits < 6; n.digits += 2) n.value *= 100;
    int64_t hour = n.value / 10000, minute = n.value / 100 % 100, second = n.value % 100;
    m->seconds = (double)((hour * 60 + minute) * 60 + second);
    bool parsed = hour <= 24 && minute < 60 && second < 60 && take_zone(&at, m) && !*at;
    text[DATE_DIGITS] = '\0';
    return parsed;
}

static bool parse_date(char *text, int64_t order, moment *m) {
    char *clock = strchr(text, ':');
    while (clock && clock > text && is_digit(clock[-1])) clock--;
    if (clock && !parse_clock(clock, m)) return false;
    if (clock) *clock = '\0';
    if (!clock && !cut_compact_clock(text, m)) return false;
    pieces p = {0};
    if (!take_pieces(text, &p)) return false;
    if (p.count == 4 && !clock && p.numbers[0].digits == 4 && p.numbers[3].digits == 2 &&
        p.numbers[3].value <= 24)
        m->seconds = (double)(p.numbers[--p.count].value * HOUR);
    date d = assemble(&p, order, &m->uses_order);
    if (d.year < 1 || d.month < 1 || d.month > 12 || d.day < 1 ||
        d.day > days_in_month(d.year, d.month))
        return false;
    m->seconds += date_seconds(d);
    m->lacks_century = true;
    for (int i = 0; i < p.count; i++) m->lacks_century &= p.numbers[i].digits < 4;
    m->lacks_day = !p.unit && !clock && p.count + (p.month > 0) < 3 && p.numbers[0].digits != 8;
    m->may_lack_year = m->lacks_century && p.count == 1;
    return true;
}

enum { LONGEST_TIME = 100 };

/* Reads some of the text as a date, or as a time of day if `order` is DATES_AUTO. */
static bool parse_part(const char *text, size_t size, int64_t order, moment *m) {
    char part[LONGEST_TIME + 1];
    while (size > 0 && *text == ' ') text++, size--;
    while (size > 0 && text[size - 1] == ' ') size--;
    if (size > LONGEST_TIME) return false;
    memcpy(part, text, size);
    part[size] = '\0';
    *m = (moment){0};
    return order == DATES_AUTO ? parse_clock(part, m) : parse_date(part, order, m);
}

/* Whether the text is two times with a sign or a word between them, of which the second may be only
   a time of day. Gives the first. */
static bool parse_range(const char *text, int64_t order, moment *m) {
    static const char *const signs[] = {" - ", " to ", " bis ", "/", "-", "~"};
    for (int i = 0; strlen(text) < LONGEST_TIME && i < COUNT(signs); i++)
        for (const char *at = text; (at = strstr(at, signs[i])); at++) {
            const char *rest = at + strlen(signs[i]);
            size_t size = (size_t)(at - text);
            moment end;
            if (size < 4 || !parse_part(text, size, order, m)) continue;
            if ((parse_part(rest, strlen(rest), order, &end) && end.lacks_day == m->lacks_day) ||
                (memchr(text, ':', size) && parse_part(rest, strlen(rest), DATES_AUTO, &end)))
                return true;
        }
    return false;
}

bool date_parse(const char *text, int64_t order, moment *out) {
    char *plain = folded(text);
    bool parsed = parse_part(plain, strlen(plain), order, out) || parse_range(plain, order, out);
    release(plain);
    if (!parsed) *out = (moment){0};
    return parsed;
}

bool clock_parse(const char *text, moment *out) { return date_parse(text, DATES_AUTO, out); }
