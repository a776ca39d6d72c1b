/* Implements bucketing, which makes batches of elements of similar length.

   Elements are numbered as they are read. A position has a fixed size, so it cannot list those that
   wait in buckets. Instead it goes back to the oldest of them, and says up to which number each
   bucket has been emptied. */
#include <inttypes.h>

#include "base/context.h"
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/stack.h"

/* The words of a position: the number of the oldest waiting element, and the number read so far.
   EMPTIED has an entry for each bucket, and is followed by the input's position at OLDEST. */
enum { OLDEST, READ, EMPTIED };

typedef struct bucket_stage {
    stack_stage stack;
    const gy_bucket *buckets;
    int count, leaf;
    bool whole;
} bucket_stage;

typedef struct queue {
    shelf rows; /* each with the position before it */
    int64_t count;
    int64_t oldest; /* the number of the first */
} queue;

typedef struct bucket_cursor {
    cursor base;
    queue *queues;
} bucket_cursor;

static bool bucket_open(cursor *base, const reader *r) {
    bucket_cursor *c = (bucket_cursor *)base;
    const bucket_stage *s = (const bucket_stage *)base->stage;
    c->queues = memory_zeroed(r->allocator, (size_t)s->count * sizeof(queue), r->error);
    return c->queues && shelf_reserve(&base->held, base->stage->inputs[0], 1, r);
}

static void bucket_close(cursor *base) {
    bucket_cursor *c = (bucket_cursor *)base;
    for (int i = 0; c->queues && i < ((const bucket_stage *)base->stage)->count; i++)
        shelf_free(&c->queues[i].rows, base->stage->inputs[0]);
    memory_free(&base->stage->context->allocator, c->queues);
}

/* Reads element `number`, and queues it unless its bucket has been emptied since. */
static gy_status admit(bucket_cursor *c, int64_t pass, const int64_t *position, int64_t number,
                       int *bucket, const reader *r) {
    const bucket_stage *s = (const bucket_stage *)c->base.stage;
    const stage *input = s->stack.base.inputs[0];
    element *row = &c->base.held.at[0];
    position_copy(input, row->position, c->base.frontier);
    gy_status status = cursor_next(c->base.inputs[0], pass, c->base.frontier, row->cells, r);
    if (status != GY_OK) return status;

    int64_t length = row->cells[s->leaf].tensor.shape.dims[0];
    int i = 0;
    while (i < s->count && s->buckets[i].longest != GY_ANY && s->buckets[i].longest < length) i++;
    if (i == s->count) {
        error_set(r->error, GY_OUT_OF_RANGE,
                  "dataset_bucket: \"%s\" has length %" PRId64
                  ", and no bucket takes more than %" PRId64,
                  input->spec[s->leaf].path, length, s->buckets[i - 1].longest);
        return r->error->status;
    }
    *bucket = i;
    if (number < position[EMPTIED + i]) return GY_OK;
    queue *q = &c->queues[i];
    if (!shelf_reserve(&q->rows, input, q->count + 1, r)) return r->error->status;
    if (q->count == 0) q->oldest = number;
    element_swap(row, &q->rows.at[q->count++]);
    return GY_OK;
}

static bool is_full(const bucket_cursor *c, int bucket) {
    return c->queues[bucket].count >=
           ((const bucket_stage *)c->base.stage)->buckets[bucket].batch_size;
}

static gy_status bucket_resume(cursor *base, int64_t pass, const int64_t *position,
                               const reader *r) {
    bucket_cursor *c = (bucket_cursor *)base;
    const bucket_stage *s = (const bucket_stage *)base->stage;
    for (int i = 0; i < s->count; i++) c->queues[i].count = 0;
    position_copy(base->stage->inputs[0], base->frontier, position + EMPTIED + s->count);
    for (int64_t number = position[OLDEST]; number < position[READ]; number++) {
        int bucket = 0;
        gy_status status = admit(c, pass, position, number, &bucket, r);
        if (status == GY_OK && !is_full(c, bucket)) continue;
        error_set(r->error, GY_INVALID,
                  "dataset_bucket: the data has changed since it was first read");
        return r->error->status;
    }
    return GY_OK;
}

static gy_status give(bucket_cursor *c, int bucket, int64_t *position, cell *out, const reader *r) {
    const bucket_stage *s = (const bucket_stage *)c->base.stage;
    queue *given = &c->queues[bucket];
    if (!stack_rows(&s->stack, given->rows.at, given->count, out, r)) return r->error->status;
    given->count = 0;

    position[EMPTIED + bucket] = position[OLDEST] = position[READ];
    const int64_t *at_oldest = c->base.frontier;
    for (const queue *q = c->queues; q < c->queues + s->count; q++) {
        if (q->count == 0 || q->oldest > position[OLDEST]) continue;
        position[OLDEST] = q->oldest;
        at_oldest = q->rows.at[0].position;
    }
    position_copy(s->stack.base.inputs[0], position + EMPTIED + s->count, at_oldest);
    return GY_OK;
}

static gy_status bucket_next(cursor *base, int64_t pass, int64_t *position, cell *out,
                             const reader *r) {
    bucket_cursor *c = (bucket_cursor *)base;
    const bucket_stage *s = (const bucket_stage *)base->stage;
    gy_status status;
    int bucket = 0;
    while ((status = admit(c, pass, position, position[READ], &bucket, r)) == GY_OK) {
        position[READ]++;
        if (is_full(c, bucket)) return give(c, bucket, position, out, r);
    }
    for (int i = 0; status == GY_END_OF_DATA && !s->whole && i < s->count; i++)
        if (c->queues[i].count > 0) return give(c, i, position, out, r);
    return status;
}

static const stage_kind bucket_kind = {
    "dataset_bucket", sizeof(bucket_stage), sizeof(bucket_cursor), NULL, bucket_next, bucket_resume,
    bucket_open,      bucket_close,         .only_moves = true};

static bool check_buckets(const gy_bucket *buckets, int64_t count, error *e) {
    if (!check_list("buckets", buckets, count, e) || !check_at_least("bucket_count", count, 1, e))
        return false;
    for (int64_t i = 0, previous = -1; i < count; previous = buckets[i++].longest) {
        if (!check_at_least("batch_size", buckets[i].batch_size, 1, e)) return false;
        if (buckets[i].longest <= previous && !(i == count - 1 && buckets[i].longest == GY_ANY))
            return error_set(e, GY_INVALID,
                             "bucket %" PRId64
                             " is out of order: lengths must rise, and only the last may be GY_ANY",
                             i);
    }
    return true;
}

static bool configure(bucket_stage *s, const char *path, const gy_bucket *buckets, int count,
                      bool whole, error *e) {
    stage *base = &s->stack.base;
    s->leaf = layout_find(&base->layout, path, e);
    if (s->leaf < 0) return false;
    if (base->layout.leaves.at[s->leaf].shape.rank == 0)
        return error_set(e, GY_INVALID, "\"%s\" is a scalar, and has no length", path);
    s->buckets = arena_copy(&base->arena, buckets, (size_t)count * sizeof *buckets);
    s->count = count;
    s->whole = whole || base->length == GY_ENDLESS;

    int64_t largest = 0, smallest = INT64_MAX;
    for (int i = 0; i < count; i++) {
        largest = size_max(largest, buckets[i].batch_size);
        smallest = size_min(smallest, buckets[i].batch_size);
        stage_identify(base, buckets[i].longest);
        stage_identify(base, buckets[i].batch_size);
    }
    stage_identify(base, s->leaf);
    stage_identify(base, whole);
    stage_make_stream(base, EMPTIED + count);
    if (base->length != GY_ENDLESS) base->length = GY_ANY;
    return s->buckets && stack_declare(&s->stack, largest, s->whole && smallest == largest, e);
}

gy_status gy_dataset_bucket(gy_dataset *dataset, const char *path, const gy_bucket *buckets,
                            int64_t bucket_count, const gy_pad_rule *rules, int64_t rule_count,
                            const gy_batch_options *options) {
    bucket_stage *s = transform_start(dataset, &bucket_kind);
    gy_batch_options given;
    if (s && options_read(&given, sizeof given, options, &dataset->error) &&
        check_buckets(buckets, bucket_count, &dataset->error) &&
        configure(s, path, buckets, (int)bucket_count, given.drop_remainder, &dataset->error))
        stack_declare_padding(&s->stack, rules, rule_count, &dataset->error);
    return transform_finish(dataset);
}
