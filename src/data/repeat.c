/* Implements repeat. Each pass over the input has a number of its own, so a shuffle below it gives
   a new order every time. */
#include <string.h>

#include "data/cursor.h"
#include "data/dataset.h"

typedef struct repeat_stage {
    stage base;
    int64_t passes;
} repeat_stage;

/* Within pass 0 these count 0, 1, ... They do not depend on the number of passes, so that a saved
   run can be resumed for more of them. */
static int64_t inner_pass(int64_t pass, int64_t turn) {
    return (int64_t)(((uint64_t)pass * UINT64_C(0x9E3779B97F4A7C15) + (uint64_t)turn) & INT64_MAX);
}

static bool repeat_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    int64_t length = c->stage->inputs[0]->length;
    return cursor_at(c->inputs[0], inner_pass(pass, index / length), index % length, out, r);
}

enum { TURN, BEGUN, OWN_POSITION };

static gy_status repeat_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                             const reader *r) {
    const repeat_stage *s = (const repeat_stage *)c->stage;
    while (position[TURN] < s->passes) {
        int64_t turn = position[TURN];
        gy_status status =
            cursor_next(c->inputs[0], inner_pass(pass, turn), position + OWN_POSITION, out, r);
        position[BEGUN] |= status == GY_OK;
        if (status != GY_END_OF_DATA || !position[BEGUN]) return status;
        memset(position, 0, (size_t)s->base.position_size * sizeof *position);
        position[TURN] = turn + 1;
    }
    return GY_END_OF_DATA;
}

static const stage_kind repeat_kind = {"dataset_repeat", sizeof(repeat_stage), 0,
                                       repeat_at,        repeat_next,          .only_moves = true};

gy_status gy_dataset_repeat(gy_dataset *dataset, int64_t passes) {
    repeat_stage *s = transform_start(dataset, &repeat_kind);
    if (s && check_at_least("passes", passes, 0, &dataset->error)) {
        stage *base = &s->base;
        int64_t once = base->length;
        s->passes = passes;
        base->length = passes == 0 ? 0 : once == GY_ANY ? GY_ANY : size_mul(once, passes);
        base->endless = base->length != 0 && (base->endless || passes == GY_ENDLESS);
        base->run = base->run >= once ? once : 0;
        if (!base->indexed || base->shuffled) stage_make_stream(base, OWN_POSITION);
        int64_t end = base->inputs[0]->indexed ? once : 0;
        base->epochs =
            base->indexed ? (epoch_counter){0, once} : (epoch_counter){TURN, 1, OWN_POSITION, end};
    }
    return transform_finish(dataset);
}
