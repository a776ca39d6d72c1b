/* Summaries: from inside a step, by way of its stepper, and from the host. */
#include "train/summary.h"

#include <math.h>
#include <string.h>

#include "base/context.h"
#include "data/tensor.h"
#include "gyre/control.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "io/utf8.h"
#include "trace/steps.h"
#include "trace/unmade_calls.h"
#include "train/stepper.h"

enum { LONGEST_TEXT = 16 << 20 };

/* Sizes below 0 are not known yet. */
static bool check(gy_summary_kind kind, const char *tag, gy_dtype dtype, gy_shape shape, error *e) {
    size_t length = strlen(tag);
    if (length == 0 || length > LONGEST_TAG || !utf8_is_valid(tag, length))
        return error_set(e, GY_INVALID, "summary: a tag is 1 to %d bytes of UTF-8", LONGEST_TAG);
    switch (kind) {
    case GY_SUMMARY_SCALAR:
        for (int64_t axis = 0; axis < shape.rank; axis++)
            if (shape.dims[axis] >= 0 && shape.dims[axis] != 1)
                return error_set(e, GY_INVALID, "summary \"%s\": a scalar has one element, not %s",
                                 tag, shape_name(shape).text);
        return true;
    case GY_SUMMARY_HISTOGRAM: return true;
    case GY_SUMMARY_TEXT:
        return (dtype == GY_U8 && shape.rank == 1 && shape.dims[0] <= LONGEST_TEXT) ||
               error_set(e, GY_INVALID, "summary \"%s\": text is a u8 vector of at most %d bytes",
                         tag, LONGEST_TEXT);
    }
    return error_set(e, GY_INVALID, "summary \"%s\": unknown kind %d", tag, (int)kind);
}

static histogram histogram_of(const gy_tensor *x) {
    int64_t count = gy_shape_count(x->shape);
    histogram h = {INFINITY, -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(x, i);
        if (!isfinite(value)) continue;
        h.low = fmin(h.low, value);
        h.high = fmax(h.high, value);
        h.count++;
        h.sum += value;
        h.squares += value * value;
    }
    if (h.count == 0) h.low = h.high = 0;

    /* In halves, the distance between any two doubles is finite. */
    double half_width = (h.high / 2 - h.low / 2) / HISTOGRAM_BUCKETS;
    h.buckets = half_width > 0 ? HISTOGRAM_BUCKETS : 1;
    for (int b = 0; b < h.buckets; b++)
        h.limits[b] = 2 * (h.high / 2 - (h.buckets - 1 - b) * half_width);
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(x, i);
        double place = half_width > 0 ? (value / 2 - h.low / 2) / half_width : 0;
        if (isfinite(value)) h.counts[(int)fmin(place, h.buckets - 1)]++;
    }
    return h;
}

bool summary_write(event_file *file, gy_summary_kind kind, event_label label, const gy_tensor *x,
                   error *e) {
    if (!check(kind, label.tag, x->dtype, x->shape, e)) return false;
    if (kind == GY_SUMMARY_SCALAR)
        return events_scalar(file, label, (float)tensor_element(x, 0), e);
    if (kind == GY_SUMMARY_TEXT)
        return events_text(file, label, x->data, (size_t)x->shape.dims[0], e);
    histogram h = histogram_of(x);
    return events_histogram(file, label, &h, e);
}

/* ---- In a trace */

/* The fields are the kind, the tag with its NUL, the step and the tensor. */
static gy_status receive(void *user, const gy_field *fields, int64_t count) {
    (void)count;
    const summary_sink *sink = user;
    if (!sink->events) return GY_OK;
    gy_summary_kind kind = (gy_summary_kind) * (const int64_t *)fields[0].tensor.data;
    event_label label = {sink->tag_prefix, fields[1].tensor.data,
                         *(const int64_t *)fields[2].tensor.data};
    summary_write(sink->events, kind, label, &fields[3].tensor, sink->error);
    return sink->error->status;
}

static gy_value hand_over(gy_trace *t, gy_value fields, void *user) {
    trace_own_host_call(t, receive, fields, user);
    return GY_NONE;
}

static gy_value skip(gy_trace *t, gy_value fields, void *user) {
    (void)t, (void)fields, (void)user;
    return GY_NONE;
}

void gy_summary(gy_summary_kind kind, const char *tag, gy_value x) {
    if (!tag) tag = "";
    gy_trace *t = gy_trace_of(x);
    error e = {0};
    if (gy_kind_of(x) != GY_KIND_TENSOR)
        error_set(&e, GY_INVALID, "summary \"%s\": the value is not a tensor", tag);
    if (e.status != GY_OK || !check(kind, tag, gy_dtype_of(x), gy_shape_of(x), &e)) {
        trace_raise(t, &e);
        return;
    }
    stepper *r = *trace_attachment(t);
    if (!r || gy_kind_of(r->records) == GY_KIND_NONE) return;
    if (kind == GY_SUMMARY_SCALAR) x = gy_reshape(x, GY_SCALAR);
    gy_value text =
        gy_constant(t, (gy_tensor){GY_U8, GY_SHAPE((int64_t)strlen(tag) + 1), (void *)tag});
    gy_cond(t, r->records, hand_over, skip, GY_TUPLE(t, gy_int(t, kind), text, r->summary_step, x),
            &r->summaries);
}

/* ---- On the host */

struct gy_summary_writer {
    gy_context *context;
    event_file file;
};

gy_status gy_summary_writer_new(gy_context *context, const char *directory,
                                gy_summary_writer **out) {
    if (out) *out = NULL;
    if (!context || !context->usable) return GY_INVALID;
    if (!directory || !out)
        return context_fail(context, GY_INVALID, "summary writer: an argument is NULL");
    error e = {0};
    gy_summary_writer *writer = memory_new(&context->allocator, sizeof *writer, &e);
    if (!writer) return context_report(context, &e);
    writer->context = context_retain(context);
    if (events_open(&writer->file, &context->allocator, directory, &e))
        *out = writer;
    else
        gy_summary_writer_free(writer);
    return context_report(context, &e);
}

void gy_summary_writer_free(gy_summary_writer *writer) {
    if (!writer) return;
    gy_context *context = writer->context;
    events_close(&writer->file);
    memory_free(&context->allocator, writer);
    gy_context_free(context);
}

gy_status gy_summary_write(gy_summary_writer *writer, gy_summary_kind kind, const char *tag,
                           int64_t step, gy_tensor tensor) {
    if (!writer) return GY_INVALID;
    error e = {0};
    if (tensor_check(&tensor, "summary", &e))
        summary_write(&writer->file, kind, (event_label){"", tag ? tag : "", step}, &tensor, &e);
    return context_report(writer->context, &e);
}
