/* Puts sequences of like length into one batch, so that little time goes into padding. */
#ifndef CLI_LIKE_LENGTHS_H
#define CLI_LIKE_LENGTHS_H

#include <gyre/gyre.h>

enum { LENGTH_BUCKETS = 14 };

/* Batches the dataset by the length of the first rule's leaf. */
gy_status batch_like_lengths(gy_dataset *dataset, int64_t batch, const gy_pad_rule *rules,
                             int64_t rule_count);

/* Counts the batches that this makes. Start with only `batch` set, and add each sequence. */
typedef struct batch_count {
    int64_t batch, batches;
    int64_t sizes[LENGTH_BUCKETS];
} batch_count;

void batch_count_add(batch_count *count, int64_t length);

#endif
