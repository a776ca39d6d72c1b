/* Take, skip and shard: each keeps elements first, first + step, ... up to a limit. */
#include <inttypes.h>

#include "data/cursor.h"
#include "data/dataset.h"

typedef struct range {
    int64_t first, step, limit;
} range;

typedef struct range_stage {
    stage base;
    range kept;
} range_stage;

static bool range_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    const range *kept = &((const range_stage *)c->stage)->kept;
    int64_t source = size_add(kept->first, size_mul(index, kept->step));
    return cursor_at(c->inputs[0], pass, source, out, r);
}

/* The position begins with the number of elements given. */
static gy_status range_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                            const reader *r) {
    const range *kept = &((const range_stage *)c->stage)->kept;
    if (position[0] >= kept->limit) return GY_END_OF_DATA;
    int64_t gap = position[0] == 0 ? kept->first : kept->step - 1;
    gy_status status = cursor_skip(c->inputs[0], pass, position + 1, gap, out, r);
    if (status == GY_OK) status = cursor_next(c->inputs[0], pass, position + 1, out, r);
    position[0] += status == GY_OK;
    return status;
}

static const stage_kind take_kind = {"dataset_take", sizeof(range_stage), 0, range_at, range_next};
static const stage_kind skip_kind = {"dataset_skip", sizeof(range_stage), 0, range_at, range_next};
static const stage_kind shard_kind = {"dataset_shard", sizeof(range_stage), 0, range_at,
                                      range_next};

static void keep(range_stage *s, range kept) {
    stage *base = &s->base;
    s->kept = kept;
    if (kept.step > 1) base->sharers = kept.step;
    stage_identify(base, kept.first);
    stage_identify(base, kept.step);
    stage_identify(base, kept.limit);

    if (base->length != GY_ANY && base->length != GY_ENDLESS)
        base->length =
            base->length > kept.first ? (base->length - kept.first - 1) / kept.step + 1 : 0;
    base->length = size_min(base->length, kept.limit);
    base->endless &= kept.limit == GY_ENDLESS;
    if (kept.step > 1 || (kept.first > 0 && base->run != INT64_MAX)) base->run = 0;
    stage_thin_out(base, kept.step);
    if (!base->indexed) stage_make_stream(base, 1);
}

gy_status gy_dataset_take(gy_dataset *dataset, int64_t count) {
    range_stage *s = transform_start(dataset, &take_kind);
    if (s && check_at_least("count", count, 0, &dataset->error)) keep(s, (range){0, 1, count});
    return transform_finish(dataset);
}

gy_status gy_dataset_skip(gy_dataset *dataset, int64_t count) {
    range_stage *s = transform_start(dataset, &skip_kind);
    if (s && check_at_least("count", count, 0, &dataset->error))
        keep(s, (range){count, 1, GY_ENDLESS});
    return transform_finish(dataset);
}

gy_status gy_dataset_shard(gy_dataset *dataset, int64_t shards, int64_t index) {
    range_stage *s = transform_start(dataset, &shard_kind);
    if (s && (index < 0 || index >= shards))
        error_set(&dataset->error, GY_INVALID, "there is no shard %" PRId64 " among %" PRId64,
                  index, shards);
    else if (s)
        keep(s, (range){index, shards, GY_ENDLESS});
    return transform_finish(dataset);
}
