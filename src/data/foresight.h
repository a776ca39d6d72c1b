/* A queue of the elements that an iterator has read far ahead, so that a device can have the
   batches of many steps. They are kept until they are drawn, since a source may not be able to give
   them twice. */
#ifndef GYRE_DATA_FORESIGHT_H
#define GYRE_DATA_FORESIGHT_H

#include "data/stage.h"

/* Empty when zeroed. */
typedef struct foresight {
    shelf held;
    int64_t first, last; /* the elements in use; `last` is one beyond */
    error end;           /* what follows them, if that is known: GY_END_OF_DATA or a failure */
} foresight;

static inline int64_t foresight_count(const foresight *f) { return f->last - f->first; }
static inline bool foresight_has_next(const foresight *f) {
    return f->last > f->first || f->end.status;
}

/* The element to read next, with its position set. That is `start` if the queue is empty. */
element *foresight_room(foresight *f, const stage *s, const int64_t *start, const reader *r);

/* Notes how reading it went. */
void foresight_add(foresight *f, gy_status status, const error *cause);

/* NULL beyond the last, and then `e` has the failure, if that is what ended the queue. */
const element *foresight_at(const foresight *f, int64_t index, error *e);

/* Exchanges the first element for `out`. It gives what reading that one gave. */
gy_status foresight_take(foresight *f, element *out, error *e);

void foresight_clear(foresight *f);
void foresight_free(foresight *f, const stage *s);

#endif
