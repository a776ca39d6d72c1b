/* Follows ECMA-376, part 1: section 18.8.30 for the built-in formats, 18.8.31 for their codes, and
   18.17.4 for the two systems of dates. */
#include "read/number_formats.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "read/dates.h"

/* From 27 on, they are those of Chinese, Japanese, Korean and Thai spreadsheets. */
uint8_t built_in_format(int64_t id) {
    static const struct {
        int first, last;
        uint8_t shows;
    } ranges[] = {
        {14, 17, SHOWS_DAY},
        {18, 21, SHOWS_CLOCK},
        {22, 22, SHOWS_DAY | SHOWS_CLOCK},
        {27, 31, SHOWS_DAY},
        {32, 35, SHOWS_CLOCK},
        {36, 36, SHOWS_DAY},
        {45, 45, SHOWS_CLOCK},
        {46, 46, SHOWS_DURATION},
        {47, 47, SHOWS_CLOCK},
        {50, 58, SHOWS_DAY},
        {71, 74, SHOWS_DAY},
        {75, 76, SHOWS_CLOCK},
        {77, 77, SHOWS_DAY | SHOWS_CLOCK},
        {78, 78, SHOWS_CLOCK},
        {79, 79, SHOWS_DURATION},
        {80, 80, SHOWS_CLOCK},
        {81, 81, SHOWS_DAY},
    };
    for (int i = 0; i < COUNT(ranges); i++)
        if (id >= ranges[i].first && id <= ranges[i].last) return ranges[i].shows;
    return 0;
}

/* An m is a month, unless hours or seconds are shown and so it is a minute. A format with a place
   for a digit is a number's, though a unit such as "days" may follow it without quotes. */
uint8_t custom_format(const char *code) {
    uint8_t shows = 0;
    bool has_m = false;
    for (const char *at = code; *at && *at != ';'; at += *at != '\0') {
        if (*at == '"') {
            at += 1 + strcspn(at + 1, "\"");
        } else if (*at == '[') {
            size_t size = strcspn(at + 1, "]");
            if (size > 0 && strspn(at + 1, "hHmMsS") == size) shows |= SHOWS_DURATION;
            at += 1 + size;
        } else if (strchr("\\_*", *at)) {
            at++;
        } else if (strchr("0#?", *at) && !shows && !has_m) {
            return 0;
        } else {
            shows |= strchr("dDyY", *at) ? SHOWS_DAY : strchr("hHsS", *at) ? SHOWS_CLOCK : 0;
            has_m = has_m || *at == 'm' || *at == 'M';
        }
    }
    return !shows && has_m ? SHOWS_DAY : shows;
}

static void append_clock(buffer *b, int64_t milliseconds) {
    int64_t seconds = milliseconds / 1000;
    append_format(b, "%02" PRId64 ":%02" PRId64 ":%02" PRId64, seconds / HOUR, seconds / 60 % 60,
                  seconds % 60);
    if (milliseconds % 1000) append_format(b, ".%03" PRId64, milliseconds % 1000);
}

bool append_serial_time(buffer *b, double days, uint8_t shows, bool counts_from_1904) {
    /* The days before 1970 in each system. */
    enum { FROM_1900 = 25569, FROM_1904 = 24107, FALSE_LEAP_DAY = 60, MOST_DAYS = 2950000 };
    if (!(days > -690000 && days < MOST_DAYS)) return false;

    /* A column made by adding 1/24 again and again drifts by a few milliseconds. */
    int64_t milliseconds = llround(days * DAY * 1000), second = llround(days * DAY) * 1000;
    if (llabs(milliseconds - second) <= 5) milliseconds = second;
    if ((shows & SHOWS_DURATION) || (shows == SHOWS_CLOCK && days <= 1)) {
        if (milliseconds < 0) return false;
        append_clock(b, milliseconds);
        return true;
    }
    int64_t day = floor_divide(milliseconds, DAY * 1000), clock = modulo(milliseconds, DAY * 1000);
    /* Excel counts a 29 February 1900, which never was. Other programs count back past it. */
    if (!counts_from_1904 && day > 0 && day < FALSE_LEAP_DAY) day++;
    date d = date_of((double)(day - (counts_from_1904 ? FROM_1904 : FROM_1900)) * DAY);
    append_format(b, "%04" PRId64 "-%02" PRId64 "-%02" PRId64, d.year, d.month, d.day);
    if (clock == 0 && !(shows & SHOWS_CLOCK)) return true;
    append(b, " ", 1);
    append_clock(b, clock);
    return true;
}
