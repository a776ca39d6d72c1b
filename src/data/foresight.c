#include "data/foresight.h"

#include "data/cursor.h"

element *foresight_room(foresight *f, const stage *s, const int64_t *start, const reader *r) {
    int64_t count = foresight_count(f);
    if (f->first >= count) { /* half of the shelf is spent, so the rest moves to its start */
        for (int64_t i = 0; i < count; i++) element_swap(&f->held.at[i], &f->held.at[f->first + i]);
        f->first = 0;
        f->last = count;
    }
    if (!shelf_reserve(&f->held, s, f->last + 1, r)) return NULL;
    element *room = &f->held.at[f->last];
    position_copy(s, room->position, count ? room[-1].position : start);
    return room;
}

void foresight_add(foresight *f, gy_status status, const error *cause) {
    if (status == GY_OK)
        f->last++;
    else
        error_set(&f->end, status, "%s", cause->message);
}

const element *foresight_at(const foresight *f, int64_t index, error *e) {
    if (index < foresight_count(f)) return &f->held.at[f->first + index];
    if (f->end.status != GY_END_OF_DATA) error_set(e, f->end.status, "%s", f->end.message);
    return NULL;
}

gy_status foresight_take(foresight *f, element *out, error *e) {
    if (foresight_at(f, 0, e)) {
        element_swap(out, &f->held.at[f->first++]);
        return GY_OK;
    }
    gy_status status = f->end.status;
    foresight_clear(f);
    return status;
}

void foresight_clear(foresight *f) {
    f->first = f->last = 0;
    error_clear(&f->end);
}

void foresight_free(foresight *f, const stage *s) { shelf_free(&f->held, s); }
