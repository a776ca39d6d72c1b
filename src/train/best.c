/* Tracks the best value of a metric. The file of a `gy_best` holds one JSON number, and is replaced
   atomically. */
#include "train/best.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/context.h"
#include "data/tensor.h"
#include "gyre/controller.h"
#include "io/file.h"
#include "io/json.h"
#include "io/output.h"

bool best_check_delta(double min_delta, error *e) {
    return (min_delta >= 0 && isfinite(min_delta)) ||
           error_set(e, GY_INVALID, "min_delta must be finite and at least 0, not %g", min_delta);
}

bool best_compare(const best_value *best, const gy_field *output, int64_t count, double *value,
                  bool *better, error *e) {
    const gy_tensor *x = gy_field_tensor(output, count, best->metric);
    if (x && !tensor_check(x, best->metric, e)) return false;
    if (x && gy_shape_count(x->shape) == 1) {
        *value = tensor_element(x, 0);
        double gain = best->lower_is_better ? best->value - *value : *value - best->value;
        *better = isfinite(*value) && (isnan(best->value) || gain > best->min_delta);
        return true;
    }
    error_set(e, GY_INVALID, "the output has no number called \"%s\"; it has:", best->metric);
    for (int64_t i = 0; output && i < count; i++)
        if (output[i].path) error_append(e, " \"%s\"", output[i].path);
    return false;
}

struct gy_best {
    gy_context *context;
    arena arena;
    best_value best;
    const char *file;
};

static bool load(gy_best *b, error *e) {
    path_buffer folder;
    if (access(b->file, F_OK) != 0 && errno == ENOENT)
        return path_split(b->file, &folder, e) && output_folder(folder.text, e);
    file_view view;
    if (!file_open(&b->context->allocator, b->file, &view, e)) return false;
    if (view.size <= 256)
        b->best.value = json_parse_number((const char *)view.bytes, (size_t)view.size);
    file_close(&b->context->allocator, &view);
    return !isnan(b->best.value) ||
           error_set(e, GY_BAD_FILE, "%s: does not hold one finite number in JSON", b->file);
}

gy_status gy_best_new(gy_context *context, const char *metric, const gy_best_options *options,
                      gy_best **out) {
    if (out) *out = NULL;
    if (!context || !context->usable) return GY_INVALID;
    if (!metric || !out) return context_fail(context, GY_INVALID, "best: an argument is NULL");
    error e = {0};
    gy_best_options o;
    gy_best *b = options_read(&o, sizeof o, options, &e)
                     ? memory_new(&context->allocator, sizeof *b, &e)
                     : NULL;
    if (!b) return context_report(context, &e);
    *b = (gy_best){context_retain(context), {&context->allocator, &e}};
    b->best = (best_value){arena_string(&b->arena, metric), .value = NAN, .min_delta = o.min_delta};
    b->file = o.file ? arena_string(&b->arena, o.file) : NULL;
    b->arena.error = NULL;
    if (e.status == GY_OK && best_check_delta(o.min_delta, &e) &&
        best_choose_direction(&b->best, o.lower_is_better, o.higher_is_better, NULL, &e) &&
        (!b->file || load(b, &e)))
        *out = b;
    else
        gy_best_free(b);
    return context_report(context, &e);
}

void gy_best_free(gy_best *best) {
    if (!best) return;
    gy_context *context = best->context;
    arena_free(&best->arena);
    memory_free(&context->allocator, best);
    gy_context_free(context);
}

double gy_best_value(const gy_best *best) { return best ? best->best.value : NAN; }

gy_status gy_best_test(const gy_best *best, const gy_field *output, int64_t count, bool *better) {
    if (!best) return GY_INVALID;
    if (!better) return context_fail(best->context, GY_INVALID, "best: `better` is NULL");
    error e = {0};
    double value;
    *better = false;
    best_compare(&best->best, output, count, &value, better, &e);
    return context_report(best->context, &e);
}

gy_status gy_best_commit(gy_best *best, const gy_field *output, int64_t count, bool *better) {
    gy_status status = gy_best_test(best, output, count, better);
    if (status != GY_OK || !*better) return status;
    error e = {0};
    double value = gy_field_number(output, count, best->best.metric);
    number_text digits = json_print_number(value);
    *better = !best->file || output_replace(best->file, digits.text, strlen(digits.text), &e);
    if (*better) best->best.value = value;
    return context_report(best->context, &e);
}
