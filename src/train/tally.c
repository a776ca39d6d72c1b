#include "train/tally.h"

#include <string.h>

/* A parcel has each metric's name, and then one of these. */
typedef struct tally {
    metric_tally sums;
    int64_t is_exponential;
} tally;

static bool gather_tallies(const metric_table *table, replica *r, scratch *memory, error *e) {
    int count = table->metrics.count;
    int64_t size = count * (int64_t)(sizeof(tally) + 2 * sizeof(gy_tensor));
    if (!scratch_reserve(memory, &r->context->allocator, size, e)) return false;
    gy_tensor *tensors = (gy_tensor *)(void *)memory->data;
    tally *tallies = (tally *)(void *)(tensors + 2 * count);
    for (int i = 0; i < count; i++) {
        const metric *m = table->metrics.at[i];
        tallies[i] = (tally){m->tally, m->exponential};
        tensors[2 * i] = text_as_tensor(m->name);
        tensors[2 * i + 1] = bytes_as_tensor(&tallies[i], sizeof *tallies);
    }
    return replica_gather(r, (offer){TOPIC_METRICS}, tensors, 2 * count, e);
}

static bool declare_all(metric_table *table, const parcel *p, error *e) {
    for (int64_t k = 0; k < parcel_count(p); k += 2) {
        const tally *theirs = parcel_tensor(p, k + 1).data;
        if (!metric_declare(table, parcel_tensor(p, k).data, theirs->is_exponential))
            return error_set(e, GY_OUT_OF_MEMORY, "out of memory: there is no room for a metric");
    }
    return true;
}

static metric_tally sum_of(const replica *r, const char *name) {
    metric_tally sum = {0};
    for (int64_t i = 0; i < r->about.count; i++) {
        const parcel *p = replica_parcel(r, i);
        for (int64_t k = 0; k < parcel_count(p); k += 2) {
            if (strcmp(parcel_tensor(p, k).data, name) != 0) continue;
            const tally *theirs = parcel_tensor(p, k + 1).data;
            metric_tally_add(&sum, &theirs->sums);
        }
    }
    return sum;
}

bool metrics_settle(metric_table *table, replica *r, bool had_same_batches, scratch *memory,
                    error *e) {
    if (r && !gather_tallies(table, r, memory, e)) return false;
    for (int64_t i = 0; r && i < r->about.count; i++)
        if (!declare_all(table, replica_parcel(r, i), e)) return false;
    FOR_EACH (metric *, m, table->metrics) {
        metric_tally sum = r ? sum_of(r, (*m)->name) : (*m)->tally;
        if (r && had_same_batches) sum.sum.total /= (double)r->about.count;
        metric_settle(*m, &sum);
    }
    return true;
}
