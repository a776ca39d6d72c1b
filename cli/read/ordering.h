/* Puts the entries of a sheet in order of series and time, and sees that no time occurs twice. */
#ifndef CLI_ORDERING_H
#define CLI_ORDERING_H

#include "read/sheet.h"

/* Afterwards two entries of a series have one time only in an hour that repeats as clocks go back.
   Sets what the calendar says of zones, in the same way as the `trained` one unless that is NULL.
 */
bool sheet_order(sheet *s, const panel_layout *layout, const calendar *trained, calendar *c);

/* The number of entries from `first` on that belong to its series. */
int64_t series_length(const entries *e, const entry *first);

#endif
