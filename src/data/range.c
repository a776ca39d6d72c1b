/* Implements take, skip and shard. Each keeps elements first, first + step, ... up to a limit.

   A take and a skip of one shuffle are a split, as into training and held-out data, and so are
   several of its shards. If each pass dealt the elements out anew, the sides would soon have seen
   each other's. So all sides of a split always read pass 0, and an indexed one then puts its own
   elements in a new order. A replica builds only its own shard, and keeps in step with the rest. */
#include <inttypes.h>

#include "base/context.h"
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/permutation.h"

typedef struct range {
    int64_t first, step, limit;
} range;

typedef struct range_stage {
    stage base;
    range kept;
} range_stage;

typedef struct range_cursor {
    cursor base;
    bool is_split;
    permutation order;
    int64_t pass; /* of `order` */
} range_cursor;

/* Decides whether this range is one side of a split. The other side may be built after this stage,
   so that is settled only when an iterator opens it. Ranges of a repeat are not splits: they are
   stretches of training, which are meant to overlap. */
static bool range_open(cursor *c, const reader *r) {
    (void)r;
    const stage *input = c->stage->inputs[0];
    bool has_sides = c->stage->sharers ? input->has_shards : input->has_take && input->has_skip;
    ((range_cursor *)c)->is_split = has_sides && input->reshuffles && !input->epochs.per_epoch;
    return true;
}

static void range_close(cursor *c) {
    memory_free(&c->stage->context->allocator, ((range_cursor *)c)->order.at);
}

static bool range_at(cursor *base, int64_t pass, int64_t index, cell *out, const reader *r) {
    range_cursor *c = (range_cursor *)base;
    const range *kept = &((const range_stage *)base->stage)->kept;
    if (c->is_split && pass != 0) {
        bool is_drawn = c->order.count > 0 && c->pass == pass;
        c->pass = pass;
        if (!is_drawn && !permutation_draw(&c->order, 0, pass, -1, base->stage->length, r))
            return false;
        index = c->order.at[index];
        pass = 0;
    }
    int64_t source = size_add(kept->first, size_mul(index, kept->step));
    return cursor_at(base->inputs[0], pass, source, out, r);
}

/* The position begins with the number of elements given. */
static gy_status range_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                            const reader *r) {
    const range *kept = &((const range_stage *)c->stage)->kept;
    if (position[0] >= kept->limit) return GY_END_OF_DATA;
    if (((range_cursor *)c)->is_split) pass = 0;
    int64_t gap = position[0] == 0 ? kept->first : kept->step - 1;
    gy_status status = cursor_skip(c->inputs[0], pass, position + 1, gap, out, r);
    if (status == GY_OK) status = cursor_next(c->inputs[0], pass, position + 1, out, r);
    position[0] += status == GY_OK;
    return status;
}

#define RANGE_KIND(name)                                                                           \
    {                                                                                              \
        name, sizeof(range_stage), sizeof(range_cursor), range_at, range_next,                     \
            .open = range_open, .close = range_close, .only_moves = true                           \
    }

static const stage_kind take_kind = RANGE_KIND("dataset_take");
static const stage_kind skip_kind = RANGE_KIND("dataset_skip");
static const stage_kind shard_kind = RANGE_KIND("dataset_shard");

static void keep(range_stage *s, range kept) {
    stage *base = &s->base;
    s->kept = kept;
    if (kept.step > 1) {
        base->sharers = kept.step;
        int64_t before = atomic_exchange(&base->inputs[0]->last_shard, kept.first + 1);
        if (before && before != kept.first + 1) base->inputs[0]->has_shards = true;
    }
    if (base->kind == &take_kind) base->inputs[0]->has_take = true;
    if (base->kind == &skip_kind) base->inputs[0]->has_skip = true;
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
