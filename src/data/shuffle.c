/* Implements shuffles. A whole shuffle of an indexed input permutes indices, and touches no data.
   Otherwise elements are read a block at a time, and given out in the block's permuted order. */
#include "base/context.h"
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/permutation.h"

typedef struct shuffle_stage {
    stage base;
    int64_t buffer;
    uint64_t seed;
    bool has_seed; /* otherwise it takes the cursor's */
    bool same_order;
} shuffle_stage;

typedef struct shuffle_cursor {
    cursor base;
    permutation order;
    int64_t pass; /* of `order`, if the stage is indexed */
} shuffle_cursor;

static bool permute(shuffle_cursor *c, int64_t pass, int64_t block, int64_t count,
                    const reader *r) {
    const shuffle_stage *s = (const shuffle_stage *)c->base.stage;
    c->pass = pass;
    return permutation_draw(&c->order, s->has_seed ? s->seed : c->base.seed,
                            s->same_order ? 0 : pass, block, count, r);
}

static bool shuffle_at(cursor *base, int64_t pass, int64_t index, cell *out, const reader *r) {
    shuffle_cursor *c = (shuffle_cursor *)base;
    if ((c->order.count == 0 || c->pass != pass) && !permute(c, pass, 0, base->stage->length, r))
        return false;
    return cursor_at(base->inputs[0], pass, c->order.at[index], out, r);
}

/* A position holds the block's number, how many of its elements have been given, and then the
   input's position at the block's first element. */
enum { BLOCK, GIVEN, OWN_POSITION };

static gy_status read_block(cursor *base, int64_t pass, const int64_t *position, const reader *r) {
    int64_t buffer = ((const shuffle_stage *)base->stage)->buffer, count = 0;
    position_copy(base->stage->inputs[0], base->frontier, position + OWN_POSITION);
    gy_status status = cursor_fill(base, pass, base->frontier, &count, buffer, r);
    if (status != GY_OK && status != GY_END_OF_DATA) return status;
    return reader_status(r, permute((shuffle_cursor *)base, pass, position[BLOCK], count, r));
}

static gy_status shuffle_next(cursor *base, int64_t pass, int64_t *position, cell *out,
                              const reader *r) {
    const shuffle_cursor *c = (shuffle_cursor *)base;
    if (position[GIVEN] >= ((const shuffle_stage *)base->stage)->buffer) {
        position[BLOCK]++;
        position[GIVEN] = 0;
        position_copy(base->stage->inputs[0], position + OWN_POSITION, base->frontier);
        gy_status status = read_block(base, pass, position, r);
        if (status != GY_OK) return status;
    }
    if (position[GIVEN] >= c->order.count) return GY_END_OF_DATA;
    cells_swap(base->stage, out, base->held.at[c->order.at[position[GIVEN]++]].cells);
    return GY_OK;
}

static void shuffle_close(cursor *c) {
    memory_free(&c->stage->context->allocator, ((shuffle_cursor *)c)->order.at);
}

static const stage_kind shuffle_kind = {
    "dataset_shuffle", sizeof(shuffle_stage),  sizeof(shuffle_cursor), shuffle_at, shuffle_next,
    read_block,        .close = shuffle_close, .only_moves = true};

static void configure(shuffle_stage *s, const gy_shuffle_options *options, error *e) {
    stage *base = &s->base;
    if (base->endless && options->buffer == 0)
        error_set(e, GY_INVALID,
                  "the dataset never ends: shuffle before repeating, or give a buffer");
    if (options->use_seed_zero != 0 && options->use_seed_zero != 1)
        error_set(e, GY_INVALID, "use_seed_zero must be 0 or 1");
    s->buffer = options->buffer ? options->buffer : INT64_MAX;
    s->has_seed = options->seed != 0 || options->use_seed_zero != 0;
    s->seed = context_given_seed(base->context) + options->seed * UINT64_C(0x9E3779B97F4A7C15);
    s->same_order = options->same_order;
    stage_identify(base, s->buffer);
    if (s->has_seed)
        stage_identify(base, (int64_t)s->seed);
    else
        stage_identify_seed(base);
    stage_identify(base, s->same_order);
    base->run = 0;
    base->shuffled = true;
    base->reshuffles |= !s->same_order;
    if (!base->indexed || options->buffer > 0) stage_make_stream(base, OWN_POSITION);
}

gy_status gy_dataset_shuffle(gy_dataset *dataset, const gy_shuffle_options *options) {
    shuffle_stage *s = transform_start(dataset, &shuffle_kind);
    gy_shuffle_options given;
    if (s && options_read(&given, sizeof given, options, &dataset->error) &&
        check_at_least("buffer", given.buffer, 0, &dataset->error))
        configure(s, &given, &dataset->error);
    return transform_finish(dataset);
}
