#include "replicas/inputs.h"

#include <inttypes.h>

#include "data/element_digest.h"
#include "data/iterator.h"

typedef struct report {
    digests digests;
    int64_t pass;
} report;

static const report *report_of(const replica *r, int64_t index) {
    return parcel_tensor(replica_parcel(r, index), 0).data;
}

/* Compares the reports of every so many replicas. All come to the same verdict. */
static bool compare(replica *r, report own, int64_t step, bool *are_copies, error *e) {
    gy_tensor message = bytes_as_tensor(&own, sizeof own);
    if (!replica_gather(r, (offer){TOPIC_INPUT}, &message, 1, e)) return false;
    const digests *first = &report_of(r, 0)->digests;
    *are_copies = first->own != 0;
    for (int64_t i = step; i < r->about.count; i += step) {
        const digests *other = &report_of(r, i)->digests;
        *are_copies &= other->own == first->own;
        if (first->whole && other->whole && other->whole != first->whole)
            return error_set(e, GY_INVALID,
                             "replicas 0 and %" PRId64 " were given different data. Each takes its "
                             "own share of one whole, so all need the same arrays, and the same "
                             "shuffles before a shard. A replica with data of its own can read it "
                             "from a dataset that it does not shard",
                             i);
    }
    return true;
}

bool inputs_compare_shards(replica *r, const gy_dataset *dataset, int64_t readers, error *e) {
    if (!r || readers == r->about.count) return true;
    report own = {0};
    if (dataset && e->status == GY_OK)
        own.digests = digests_of(dataset->stage, r->about.count / readers);
    bool are_copies;
    return compare(r, own, readers, &are_copies, e) &&
           (!are_copies ||
            error_set(e, GY_INVALID,
                      "the input function gave the same data for every shard, so each record would "
                      "count %" PRId64
                      " times; shard it by the `shards` and `shard` that it is told",
                      r->about.count / readers));
}

/* One replica may have made an iterator more than the others, say to print a batch. Its next one
   would then shuffle in another order, and its share would overlap with theirs. */
bool inputs_compare(replica *r, gy_iterator *iterator, error *e) {
    report own = {digests_of(iterator_stage(iterator), r->about.count),
                  iterator_first_pass(iterator)};
    bool are_copies;
    if (!compare(r, own, 1, &are_copies, e)) return false;
    iterator_set_first_pass(iterator, report_of(r, 0)->pass);
    *iterator_likeness(iterator) = are_copies ? LIKENESS_SAME : LIKENESS_DIFFERENT;
    return true;
}
