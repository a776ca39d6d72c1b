/* Writes TensorBoard's event files. An event is a protocol buffer, framed by its length and two
   checksums. */
#ifndef GYRE_IO_EVENTS_H
#define GYRE_IO_EVENTS_H

#include "base/memory.h"
#include "io/output.h"

typedef struct event_file {
    const gy_allocator *allocator;
    int descriptor;
    int64_t size; /* of the whole events in it */
    path_buffer path;
} event_file;

/* Starts a new file in the folder, which is made if it is missing. Close it even on failure. */
bool events_open(event_file *file, const gy_allocator *allocator, const char *folder, error *e);
void events_close(event_file *file);

enum { LONGEST_PREFIX = 64, LONGEST_TAG = 1024, HISTOGRAM_BUCKETS = 30 };

/* The event's tag is `prefix` and `tag` together, in UTF-8. */
typedef struct event_label {
    const char *prefix, *tag;
    int64_t step;
} event_label;

typedef struct histogram {
    double low, high, count, sum, squares;
    int buckets;
    double limits[HISTOGRAM_BUCKETS], counts[HISTOGRAM_BUCKETS]; /* the limits are upper ones */
} histogram;

/* Each appends one whole event, or nothing. */
bool events_scalar(event_file *file, event_label label, float value, error *e);
bool events_histogram(event_file *file, event_label label, const histogram *h, error *e);
bool events_text(event_file *file, event_label label, const char *text, size_t size, error *e);

/* Tells readers to forget what earlier files say of this step and later ones. */
bool events_restart(event_file *file, int64_t step, error *e);

#endif
