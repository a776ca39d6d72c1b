/* Each bucket takes sequences half as long again as the one before, and the last takes the rest. */
#include "tasks/like_lengths.h"

enum { SHORTEST_BUCKET = 8 };

static int64_t next_bound(int64_t longest) { return longest + longest / 2; }

gy_status batch_like_lengths(gy_dataset *dataset, int64_t batch, const gy_pad_rule *rules,
                             int64_t rule_count) {
    gy_bucket buckets[LENGTH_BUCKETS];
    for (int64_t i = 0, longest = SHORTEST_BUCKET; i < LENGTH_BUCKETS; i++) {
        buckets[i] = (gy_bucket){i + 1 < LENGTH_BUCKETS ? longest : GY_ANY, batch};
        longest = next_bound(longest);
    }
    return gy_dataset_bucket(dataset, rules[0].path, buckets, LENGTH_BUCKETS, rules, rule_count,
                             NULL);
}

void batch_count_add(batch_count *count, int64_t length) {
    int i = 0;
    for (int64_t longest = SHORTEST_BUCKET; i + 1 < LENGTH_BUCKETS && longest < length; i++)
        longest = next_bound(longest);
    count->batches += count->sizes[i]++ % count->batch == 0;
}
