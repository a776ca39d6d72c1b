/* Summaries: scalars, histograms and text, in event files for TensorBoard. */
#ifndef GYRE_SUMMARY_H
#define GYRE_SUMMARY_H

#include "gyre/trace.h"

typedef enum gy_summary_kind {
    GY_SUMMARY_SCALAR = 0,    /* one element of any type, kept as f32 */
    GY_SUMMARY_HISTOGRAM = 1, /* any tensor; NaN and infinities are left out */
    GY_SUMMARY_TEXT = 2,      /* u8 [n] of UTF-8, shown as it is and never as Markdown */
} gy_summary_kind;

/* Records x in a step of a trainer or an evaluator, if the global step is a multiple of the
   controller's `summary_interval`; in one of their hooks, always. In any other trace, or without a
   folder for summaries, it only checks its arguments. A step that does not record x still computes
   it, unless the trainer has `use_summary_optimization`. */
GY_API void gy_summary(gy_summary_kind kind, const char *tag, gy_value x);

/* Writes summaries of tensors on the host, with or without a controller. */
typedef struct gy_summary_writer gy_summary_writer;

/* Starts a new event file in `directory`, which is made if it is missing. */
GY_API gy_status gy_summary_writer_new(gy_context *context, const char *directory,
                                       gy_summary_writer **out);
GY_API void gy_summary_writer_free(gy_summary_writer *writer);

/* Appends one event, which readers see at once. If that fails, the file is left as it was. */
GY_API gy_status gy_summary_write(gy_summary_writer *writer, gy_summary_kind kind, const char *tag,
                                  int64_t step, gy_tensor tensor);

#endif
