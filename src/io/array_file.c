/* Implements `gy_file`, which owns the arrays of a file and whatever memory they point into, and
   the writing of a whole file. */
#include <string.h>

#include "base/context.h"
#include "gyre/binding.h"
#include "io/arrays.h"
#include "io/file.h"
#include "io/output.h"

struct gy_file {
    gy_context *context;
    const char *path;
    file_view view;
    arena arena;
    array_set arrays;
};

static bool check_request(const char *path, const gy_file_options *options, error *e) {
    if (!path) return error_set(e, GY_INVALID, "file_read: the path is NULL");
    if (options->memory_limit < 0 || options->name_count < 0)
        return error_set(e, GY_INVALID, "%s: memory_limit or name_count is negative", path);
    for (int64_t i = 0; i < options->name_count; i++)
        if (!options->names || !options->names[i])
            return error_set(e, GY_INVALID, "%s: a name is NULL", path);
    return true;
}

static bool read_file(gy_file *file, const char *path, const gy_file_options *options, error *e) {
    const gy_allocator *allocator = &file->context->allocator;
    file->arena = (arena){allocator, e};
    file->path = arena_string(&file->arena, path);
    if (!file->path || !file_open(allocator, path, &file->view, e)) return false;
    if (!arrays_parse(file->view.bytes, file->view.size, options, &file->arena, &file->arrays)) {
        error_prepend(e, path);
        return false;
    }
    if (!file->arrays.store.borrows) file_close(allocator, &file->view);
    return true;
}

gy_status gy_file_read(gy_context *context, const char *path, const gy_file_options *options,
                       gy_file **out) {
    if (out) *out = NULL;
    if (!context || !context->usable) return GY_INVALID;
    if (!out) return context_fail(context, GY_INVALID, "file_read: `out` is NULL");
    error e = {GY_OK};
    gy_file_options given;
    if (!options_read(&given, sizeof given, options, &e) || !check_request(path, &given, &e))
        return context_report(context, &e);

    gy_file *file = memory_zeroed(&context->allocator, sizeof *file, &e);
    if (!file) return context_report(context, &e);
    file->context = context_retain(context);
    if (read_file(file, path, &given, &e))
        *out = file;
    else
        gy_file_free(file);
    return context_report(context, &e);
}

void gy_file_free(gy_file *file) {
    if (!file) return;
    gy_context *context = file->context;
    arrays_free(&file->arrays);
    arena_free(&file->arena);
    file_close(&context->allocator, &file->view);
    memory_free(&context->allocator, file);
    gy_context_free(context);
}

const gy_field *gy_file_tensors(const gy_file *file, int64_t *count) {
    if (count) *count = file ? file->arrays.fields.count : 0;
    return file ? file->arrays.fields.at : NULL;
}

gy_status gy_file_write(gy_context *context, const char *path, const void *bytes, int64_t size) {
    if (!context || !context->usable) return GY_INVALID;
    if (!path || !bytes || size < 0 || size > MEMORY_MOST_BYTES)
        return context_fail(context, GY_INVALID,
                            "file_write: it needs a path, bytes and their size");
    error e = {GY_OK};
    output_replace(path, bytes, (size_t)size, &e);
    return context_report(context, &e);
}
