/* The trainer and a trace need these functions of an iterator, beyond the public API. */
#ifndef GYRE_DATA_ITERATOR_H
#define GYRE_DATA_ITERATOR_H

#include "gyre/iterator.h"
#include "ops/ports.h"

/* Another reference, for `gy_iterator_free`. */
gy_iterator *iterator_retain(gy_iterator *it);

gy_context *iterator_context(const gy_iterator *it);

/* The iterator as steps read it. It lasts as long as the iterator. */
feed *iterator_feed(gy_iterator *it);

/* Has slow reads, such as a wait for a prefetch, fail with GY_CANCELLED once `*flag` is set, which
   they may then clear. NULL ends the watch. */
void iterator_watch_cancel(gy_iterator *it, atomic_bool *flag);

/* The pass that it was made for. Setting it also moves an iterator that has not been used yet. */
int64_t iterator_first_pass(const gy_iterator *it);
void iterator_set_first_pass(gy_iterator *it, int64_t pass);

/* Where replicas note whether their iterators all give the same batches. */
typedef enum likeness { LIKENESS_UNKNOWN, LIKENESS_SAME, LIKENESS_DIFFERENT } likeness;

likeness *iterator_likeness(gy_iterator *it);

/* Whether a draw would find an element. Reads it ahead, and does not move. */
bool iterator_peek(gy_iterator *it, bool *found, error *e);

/* Where an iterator stands, in terms that hold for one that shards or batches the data otherwise.
 */
typedef struct epoch_mark {
    int64_t pass;  /* as in `gy_iterator_rewind` */
    int64_t epoch; /* the finished passes of the dataset's outermost repeat */
} epoch_mark;

epoch_mark iterator_epoch(const gy_iterator *it);

/* Between steps, goes to the start of that epoch. */
void iterator_start_epoch(gy_iterator *it, epoch_mark mark);

/* The first element of a pass. */
typedef struct pass_opening {
    int64_t pass, digest; /* the second is 0 until there is one */
} pass_opening;

/* Has the iterator forget its opening, and note the next one that it reads. */
void iterator_await_opening(gy_iterator *it);
pass_opening iterator_opening(const gy_iterator *it);

/* Whether it repeats for ever. */
bool iterator_is_endless(const gy_iterator *it);

/* Between steps: remembers the position, and goes back to the one remembered last. */
void iterator_mark(gy_iterator *it);
void iterator_return(gy_iterator *it);

/* An empty iterator like `it`, without its bounds or a hold on its data. A program that draws from
   such a stand-in reads any iterator that it covers, while the two have exchanged their contents.
 */
gy_status iterator_stand_in(const gy_iterator *it, gy_iterator **out);
bool iterator_covers(const gy_iterator *stand_in, const gy_iterator *it);
void iterator_exchange(gy_iterator *a, gy_iterator *b);

struct cell;
struct stage;

struct stage *iterator_stage(const gy_iterator *it);

/* Between steps, the element that `iterator_peek` has just found. */
const struct cell *iterator_peeked(const gy_iterator *it);

#endif
