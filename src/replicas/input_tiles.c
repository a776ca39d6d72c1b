#include "replicas/input_tiles.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "data/tensor.h"
#include "replicas/config.h"

bool tiles_check(const replica *r, const layout *batch, bool trains, error *e) {
    const gy_replica_config *c = r->about.config;
    for (int64_t i = 0; i < c->input_partition_count && e->status == GY_OK; i++) {
        const gy_partition *p = &c->input_partition_dims[i];
        int leaf = layout_find(batch, p->path, trains ? e : &(error){0});
        int64_t rank = leaf < 0 ? p->dims.rank : batch->leaves.at[leaf].shape.rank;
        if (gy_shape_count(p->dims) > 1 && p->dims.rank != rank)
            error_set(e, GY_INVALID, "\"%s\" has %" PRId64 " axes, but parts for %" PRId64, p->path,
                      rank, p->dims.rank);
        if (e->status != GY_OK) error_prepend(e, "input_partition_dims");
    }
    return e->status == GY_OK;
}

gy_shape tiles_of(const replica *r, const gy_spec *leaf) {
    const gy_replica_config *c = r->about.config;
    for (int64_t i = 0; i < c->input_partition_count; i++) {
        gy_shape parts = c->input_partition_dims[i].dims;
        if (strcmp(c->input_partition_dims[i].path, leaf->path) != 0) continue;
        for (; parts.rank < leaf->shape.rank; parts.rank++) parts.dims[parts.rank] = 1;
        parts.rank = leaf->shape.rank;
        return parts;
    }
    return GY_SCALAR;
}

typedef struct tiling {
    const gy_tensor *from;
    char *to;
    gy_shape parts;
    profile_line *lines[MAX_CORES_PER_REPLICA]; /* NULL without a profile */
} tiling;

static portion portion_along(const tiling *t, int tile, int64_t axis) {
    int64_t parts = t->parts.dims[axis];
    int64_t k = tile / shape_product(&t->parts, axis + 1, t->parts.rank) % parts;
    return portion_of(t->from->shape.dims[axis], parts, k);
}

static void copy_tile(const tiling *t, int tile, int64_t axis, int64_t offset) {
    portion p = portion_along(t, tile, axis);
    int64_t step = bytes_from_axis(t->from->dtype, &t->from->shape, axis + 1);
    offset += p.first * step;
    if (shape_product(&t->parts, axis + 1, t->parts.rank) > 1)
        for (int64_t i = 0; i < p.count; i++) copy_tile(t, tile, axis + 1, offset + i * step);
    else if (p.count && step)
        memcpy(t->to + offset, (const char *)t->from->data + offset, (size_t)(p.count * step));
}

static void load_tile(void *job, int tile, int worker) {
    (void)worker;
    const tiling *t = job;
    int64_t start = t->lines[tile] ? clock_nanoseconds() : 0;
    copy_tile(t, tile, 0, 0);
    if (t->lines[tile]) profile_add(t->lines[tile], start, 0);
}

static bool find_lines(tiling *t, profile *p, const char *path, error *e) {
    for (int tile = 0; tile < gy_shape_count(t->parts); tile++) {
        char label[512];
        text out = text_into(label, sizeof label);
        text_add(&out, "core %d loads \"", tile);
        text_add_escaped(&out, path);
        for (int64_t axis = 0; axis < t->parts.rank; axis++) {
            portion along = portion_along(t, tile, axis);
            text_add(&out, "%s%" PRId64 ":%" PRId64, axis ? "," : "\"[", along.first,
                     along.first + along.count);
        }
        text_add(&out, "]");
        t->lines[tile] = profile_line_for(p, label, e);
    }
    return e->status == GY_OK;
}

bool tiles_load(const replica *r, const layout *batch, gy_tensor *tensors, scratch *memory,
                error *e) {
    const gy_context *context = r->context;
    if (r->about.config->input_partition_count == 0) return true;
    int64_t bytes = 0;
    for (int i = 0; i < batch->leaves.count; i++)
        if (tiles_of(r, &batch->leaves.at[i]).rank)
            bytes += size_aligned(tensor_bytes(&tensors[i]));
    if (!scratch_reserve(memory, &context->allocator, bytes, e)) return false;

    char *to = memory->data;
    for (int i = 0; i < batch->leaves.count; i++) {
        const gy_spec *leaf = &batch->leaves.at[i];
        tiling t = {&tensors[i], to, tiles_of(r, leaf)};
        if (t.parts.rank == 0) continue;
        if (context->profile && !find_lines(&t, context->profile, leaf->path, e)) return false;
        pool_run(context->pool, (int)gy_shape_count(t.parts), load_tile, &t);
        tensors[i].data = to;
        to += size_aligned(tensor_bytes(&tensors[i]));
    }
    return true;
}
