/* Such a column has a heading like "weekday", or on a sample of rows it differs from a part of the
   time by a constant. */
#include "read/restating.h"

#include <math.h>

#include "read/dates.h"

enum { FEATURES = 14, ROWS_COMPARED = 200 };

typedef struct features {
    double at[FEATURES];
} features;

/* All that a column may be, give or take a constant. Without times, only the first two vary. */
static features features_of(const timeline *line, int64_t row) {
    double time = line->times ? timeline_time(line, row) : 0,
           utc = line->times ? time - timeline_offset(line, row) : 0;
    if (!line->is_dates) return (features){{(double)row, (double)-row, time}};
    date d = date_of(time);
    return (features){
        {(double)row, (double)-row, utc, time / DAY, (double)d.year, (double)d.month, (double)d.day,
         floor(d.clock / HOUR), floor(fmod(d.clock, HOUR) / 60), (double)weekday_of(time),
         (double)weekday_of(time + DAY), floor((time - date_seconds((date){d.year, 1, 1})) / DAY),
         (double)(10000 * d.year + 100 * d.month + d.day), (double)(12 * d.year + d.month)}};
}

bool restates_time(const table *t, const timeline *line, int64_t column) {
    const char *name = t->names[column];
    if (has_column(&line->columns.all, column) || (line->is_dates && names_calendar_part(name)))
        return true;
    int64_t tried = least(t->rows, ROWS_COMPARED), left = FEATURES;
    const features start = features_of(line, 0);
    double first = rough_number(table_cell(t, 0, column));
    bool differs[FEATURES] = {0}, varies = false;
    for (int64_t i = 1; i < tried && left > 0; i++) {
        /* The second term keeps the sample from landing on the same hour of every day. */
        int64_t row = i * t->rows / tried + i % (t->rows / tried);
        double change = rough_number(table_cell(t, row, column)) - first;
        const features now = features_of(line, row);
        varies |= change != 0;
        for (int f = 0; f < FEATURES; f++) {
            double expected = now.at[f] - start.at[f];
            if (differs[f] || fabs(change - expected) <= (expected == 0 ? 0 : 1e-4)) continue;
            differs[f] = true;
            left--;
        }
    }
    return left > 0 && varies && tried > 4;
}
