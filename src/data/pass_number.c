/* A source counts the passes of each pipeline that is built on it, by the pipeline's description.

   Counting in the pipeline itself would repeat the first order for a program that writes
   `rows.shuffle().batch(32)` anew in each epoch. One count for the whole source would instead part
   pipelines that are meant to go together: the shards of one shuffle, or its take and its skip,
   would get different orders, and so overlap. */
#include "data/pass_number.h"

int64_t passes_next(stage *s, error *e) {
    uint64_t elements = layout_hash(&s->layout);
    uint64_t key = hash_bytes(s->identity.of_any_seed, &elements, sizeof elements);
    stage *source = s;
    while (source->input_count > 0) source = source->inputs[0];

    lock_take(&source->lock);
    source->arena.error = e;
    int64_t *count = map_get(&source->passes, key);
    if (!count) {
        count = ARENA_NEW(&source->arena, int64_t, 1);
        if (count && !map_put(&source->passes, &source->arena, key, count)) count = NULL;
    }
    int64_t pass = count ? (*count)++ : 0;
    lock_give_back(&source->lock);
    return pass;
}
