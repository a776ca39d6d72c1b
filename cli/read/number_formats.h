/* A workbook stores a date as a count of days, and only the cell's number format tells that it is
   one. This reads such formats, and writes the dates as ISO 8601 does. */
#ifndef CLI_NUMBER_FORMATS_H
#define CLI_NUMBER_FORMATS_H

#include "base/allocation.h"

/* What a format shows, as bits. A plain number has none. */
enum { SHOWS_DAY = 1, SHOWS_CLOCK = 2, SHOWS_DURATION = 4 };

uint8_t built_in_format(int64_t id);
uint8_t custom_format(const char *code);

/* Appends the time that `days` stands for. False if there is no such time. */
bool append_serial_time(buffer *b, double days, uint8_t shows, bool counts_from_1904);

#endif
