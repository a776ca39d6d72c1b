#include "train/provenance.h"

#include "data/element_digest.h"

provenance provenance_begin(gy_iterator *iterator) {
    if (!iterator) return (provenance){0};
    iterator_await_opening(iterator);
    return (provenance){digest_of_arrays(iterator_stage(iterator))};
}

provenance provenance_now(provenance own, provenance restored, const gy_iterator *iterator) {
    if (iterator) own.opening = iterator_opening(iterator);
    if (!own.opening.digest && own.arrays == restored.arrays) own.opening = restored.opening;
    return own;
}

static bool read_opening(stepper *trainer, int64_t pass, atomic_bool *cancel, int64_t *digest,
                         error *e) {
    gy_iterator *it = trainer->iterator;
    iterator_mark(it);
    bool found, read = call_succeeded(trainer->context, gy_iterator_rewind(it, pass), e);
    iterator_await_opening(it);
    read = read && lockstep_peek(trainer, cancel, &found, e);
    *digest = iterator_opening(it).digest;
    iterator_return(it);
    return read;
}

bool provenance_compare(provenance own, provenance restored, stepper *trainer, atomic_bool *cancel,
                        sameness *verdict, error *e) {
    replica *self = replica_of(trainer->context);
    bool differs = own.arrays && restored.arrays && own.arrays != restored.arrays;
    int64_t expected = restored.opening.digest, pass = restored.opening.pass, first = 0, second = 0;
    bool reads = expected && trainer->iterator;
    if (reads && !read_opening(trainer, pass, cancel, &first, e)) return false;

    /* A generator may shuffle by itself. Another opening then proves nothing. */
    bool doubts = replica_leads(self) && first && first != expected;
    if (!replica_any(self, TOPIC_INPUT, &doubts, e) ||
        (doubts && !read_opening(trainer, pass, cancel, &second, e)))
        return false;
    differs = replica_leads(self) && (differs || (doubts && second == first));
    if (!replica_any(self, TOPIC_INPUT, &differs, e)) return false;
    *verdict = differs ? DATA_OTHER : doubts ? DATA_RANDOM : DATA_SAME;
    return true;
}
