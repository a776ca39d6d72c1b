/* Reads dates and times of day in their usual spellings, as seconds since 1970 began. */
#ifndef CLI_DATES_H
#define CLI_DATES_H

#include "read/table.h"

enum { HOUR = 3600, DAY = 24 * HOUR, WEEK = 7 * DAY };
#define YEAR (365.25 * DAY)

enum { MONDAY, TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY, SUNDAY };

typedef struct moment {
    double seconds; /* on the clock in which it is written */
    double offset;  /* how far that clock is ahead of UTC, if it has a zone */
    bool has_zone;
    bool uses_order; /* it is written like 01/02/03 */
    bool lacks_century;
    bool lacks_day;     /* it is a month */
    bool may_lack_year; /* it is written like 24-Jan, and the number is taken as the year */
} moment;

/* `order` is DATES_DMY, DATES_MDY or DATES_YMD. A range of times counts as its start. */
bool date_parse(const char *text, int64_t order, moment *out);

/* A time of day alone, such as "13:05" or "1:05:00 PM". */
bool clock_parse(const char *text, moment *out);

/* The month of a name or an abbreviation, from 1, or 0 for any other text. */
int64_t month_called(const char *text);

/* Whether the text is the name of a month or a weekday. */
bool is_calendar_word(const char *text);

/* How many make a second, if the number may be a Unix time from 1979 to 2103, and otherwise 0. */
double unix_unit(double number);

/* A spreadsheet counts days from the end of 1899. Only 1927 to 2119 are taken for such numbers. */
bool is_serial_day(double number);
double serial_seconds(double number);

typedef struct date {
    int64_t year, month, day;
    double clock; /* seconds since midnight */
} date;

date date_of(double seconds);
int64_t weekday_of(double seconds);
date monday_of_week(int64_t year, int64_t week); /* as ISO 8601 numbers the weeks */
int64_t days_in_month(int64_t year, int64_t month);

/* A month past 12 lies in a later year. */
double date_seconds(date d);

/* Whether daylight saving begins or ends at about this local time somewhere. */
bool clocks_may_change(double seconds);

#endif
