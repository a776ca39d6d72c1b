/* Tensors as summaries. */
#ifndef GYRE_TRAIN_SUMMARY_H
#define GYRE_TRAIN_SUMMARY_H

#include "gyre/summary.h"
#include "io/events.h"

/* Fails if the tag is not fit to be one, or the tensor does not suit the kind. */
bool summary_write(event_file *file, gy_summary_kind kind, event_label label, const gy_tensor *x,
                   error *e);

/* Where the summaries of steps go. It must outlast the programs that make any. */
typedef struct summary_sink {
    event_file *events; /* NULL drops them */
    const char *tag_prefix;
    error *error;
} summary_sink;

#endif
