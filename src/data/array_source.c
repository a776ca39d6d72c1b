/* Implements the sources that read arrays in memory, by rows or by ragged runs of rows. An element
   points into the arrays, so nothing is copied. */
#include <inttypes.h>

#include "base/context.h"
#include "data/dataset.h"
#include "data/element_digest.h"
#include "data/tensor.h"

typedef struct column {
    char *data;
    int64_t row_bytes;
} column;

typedef struct rows_stage {
    stage base;
    column *columns;  /* one for each leaf */
    int64_t *offsets; /* if ragged */
} rows_stage;

static bool rows_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    (void)pass, (void)r;
    const rows_stage *s = (const rows_stage *)c->stage;
    int64_t row = s->offsets ? s->offsets[index] : index;
    for (int i = 0; i < s->base.layout.leaves.count; i++) {
        out[i].tensor.data = s->columns[i].data + row * s->columns[i].row_bytes;
        if (s->offsets) out[i].tensor.shape.dims[0] = s->offsets[index + 1] - row;
    }
    return true;
}

static uint64_t rows_digest(const stage *base) {
    const rows_stage *s = (const rows_stage *)base;
    int64_t rows = s->offsets ? s->offsets[base->length] : base->length;
    uint64_t hash =
        digest_bytes(0, s->offsets, s->offsets ? base->length * (int64_t)sizeof *s->offsets : 0);
    for (int i = 0; i < base->layout.leaves.count; i++)
        hash = digest_bytes(hash, s->columns[i].data, rows * s->columns[i].row_bytes);
    return hash;
}

static const stage_kind arrays_kind = {"dataset_from_arrays", sizeof(rows_stage), .at = rows_at,
                                       .digest = rows_digest, .only_moves = true};
static const stage_kind ragged_kind = {"dataset_from_ragged", sizeof(rows_stage), .at = rows_at,
                                       .digest = rows_digest, .only_moves = true};

static bool add_column(rows_stage *s, const gy_field *array, const gy_field *first, error *e) {
    const gy_tensor *x = &array->tensor;
    if (!tensor_check(x, array->path, e)) return false;
    if (x->shape.rank == 0)
        return error_set(e, GY_INVALID, "\"%s\" is a scalar, and has no rows", array->path);
    if (x->shape.dims[0] != first->tensor.shape.dims[0])
        return error_set(e, GY_INVALID, "\"%s\" has %" PRId64 " rows, but \"%s\" has %" PRId64,
                         array->path, x->shape.dims[0], first->path, first->tensor.shape.dims[0]);
    /* An empty array may have no data, and yet its rows need an address. */
    s->columns[s->base.layout.leaves.count] =
        (column){x->data ? x->data : (char *)s, bytes_from_axis(x->dtype, &x->shape, 1)};
    return layout_add(&s->base.layout, &s->base.arena, (gy_spec){array->path, x->dtype, x->shape});
}

/* Gives each leaf the shape of its whole array, and the stage their leading size as its length. */
static bool add_columns(rows_stage *s, const gy_field *arrays, int64_t count, error *e) {
    if (!check_list("arrays", arrays, count, e)) return false;
    s->columns = ARENA_NEW(&s->base.arena, column, count);
    const gy_field *first = NULL;
    for (int64_t i = 0; s->columns && i < count && e->status == GY_OK; i++) {
        if (!arrays[i].path || tensor_is_none(&arrays[i].tensor)) {
            layout_add_none(&s->base.layout, &s->base.arena, arrays[i].path);
            continue;
        }
        if (!first) first = &arrays[i];
        add_column(s, &arrays[i], first, e);
    }
    s->base.length = first ? first->tensor.shape.dims[0] : 0;
    s->base.indexed = true;
    return e->status == GY_OK;
}

gy_status gy_dataset_from_arrays(gy_context *context, const gy_field *arrays, int64_t count,
                                 void *user, gy_release_fn release, gy_dataset **out) {
    gy_status status;
    rows_stage *s = source_start(context, &arrays_kind, user, release, out, &status);
    if (!s) return status;
    add_columns(s, arrays, count, &(*out)->error);
    s->base.run = INT64_MAX;
    FOR_EACH (gy_spec, leaf, s->base.layout.leaves) {
        gy_shape row = {leaf->shape.rank - 1};
        for (int64_t axis = 0; axis < row.rank; axis++) row.dims[axis] = leaf->shape.dims[axis + 1];
        leaf->shape = leaf->bounds = row;
    }
    return source_finish(out);
}

static bool copy_offsets(rows_stage *s, const gy_tensor *offsets, error *e) {
    if (!tensor_check(offsets, "offsets", e)) return false;
    int64_t count = offsets->shape.dims[0], rows = s->base.length;
    if ((offsets->dtype != GY_I32 && offsets->dtype != GY_I64) || offsets->shape.rank != 1 ||
        count == 0)
        return error_set(e, GY_INVALID,
                         "the offsets are %s%s, not a vector of one or more integers",
                         gy_dtype_name(offsets->dtype), shape_name(offsets->shape).text);
    s->offsets = ARENA_NEW(&s->base.arena, int64_t, count);
    if (!s->offsets) return false;
    for (int64_t i = 0, least = 0; i < count; least = s->offsets[i++]) {
        s->offsets[i] = offsets->dtype == GY_I32 ? ((const int32_t *)offsets->data)[i]
                                                 : ((const int64_t *)offsets->data)[i];
        if (s->offsets[i] < least || s->offsets[i] > rows)
            return error_set(e, GY_OUT_OF_RANGE,
                             "offset %" PRId64 " is %" PRId64 ", outside %" PRId64 " to %" PRId64
                             ": offsets may not decrease or pass the last row",
                             i, s->offsets[i], least, rows);
    }
    s->base.length = count - 1;
    return true;
}

gy_status gy_dataset_from_ragged(gy_context *context, const gy_field *values, int64_t count,
                                 gy_tensor offsets, void *user, gy_release_fn release,
                                 gy_dataset **out) {
    gy_status status;
    rows_stage *s = source_start(context, &ragged_kind, user, release, out, &status);
    if (!s) return status;
    error *e = &(*out)->error;
    if (add_columns(s, values, count, e) && copy_offsets(s, &offsets, e)) {
        int64_t symbol = layout_new_symbol(&s->base.layout), longest = 0;
        for (int64_t i = 0; i < s->base.length; i++)
            longest = size_max(longest, s->offsets[i + 1] - s->offsets[i]);
        FOR_EACH (gy_spec, leaf, s->base.layout.leaves) {
            leaf->shape.dims[0] = symbol;
            leaf->bounds.dims[0] = longest;
        }
    }
    return source_finish(out);
}

static void release_file(void *file) { gy_file_free(file); }

gy_status gy_dataset_from_file(gy_context *context, const char *path,
                               const gy_file_options *options, gy_dataset **out) {
    if (!out)
        return context ? context_fail(context, GY_INVALID, "dataset_from_file: `out` is NULL")
                       : GY_INVALID;
    *out = NULL;
    gy_file *file;
    gy_status status = gy_file_read(context, path, options, &file);
    if (status != GY_OK) return status;
    int64_t count;
    const gy_field *arrays = gy_file_tensors(file, &count);
    status = gy_dataset_from_arrays(context, arrays, count, file, release_file, out);
    if (status == GY_OK) return status;
    error e = {GY_OK};
    error_set(&e, status, "%s: %s", path, gy_context_message(context));
    return context_report(context, &e);
}
