/* Reads dates and times of day in their usual spellings, as seconds since 1970 began. */
#ifndef CLI_DATES_H
#define CLI_DATES_H

#include "read/table.h"

enum { DAY = 86400 };

typedef struct moment {
    double seconds;
    bool has_zone;   /* then it is in UTC */
    bool uses_order; /* it is written like 01/02/03 */
    bool lacks_century;
    bool may_lack_year; /* it is written like 24-Jan, and the number is taken as the year */
} moment;

/* `order` is DATES_DMY, DATES_MDY or DATES_YMD. */
bool date_parse(const char *text, int64_t order, moment *out);

/* A time of day alone, such as "13:05" or "1:05:00 PM". */
bool clock_parse(const char *text, moment *out);

typedef struct date {
    int64_t year, month, day;
    double clock; /* seconds since midnight */
} date;

date date_of(double seconds);
int64_t days_in_month(int64_t year, int64_t month);

/* A month past 12 lies in a later year. */
double date_seconds(date d);

#endif
