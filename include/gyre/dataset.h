/* Datasets: recipes for a sequence of elements, each a nest of tensors. An iterator reads one.

   A dataset starts from a source, and each transform changes it in place. The first failure
   sticks: later transforms return it and do nothing, so a pipeline may be checked once, by
   `gy_iterator_new`. Every function accepts a NULL dataset, as one that has failed. Whatever is
   made from a dataset is unaffected by changing or freeing it afterwards.

   Where a function takes `release`, it runs when the dataset and all that was made from it are
   gone, or at once if the call fails.

   A dataset is indexed if any element can be read without those before it. Skipping and sharding
   then do no work for what they leave out, and a whole shuffle moves no data. Arrays and files are
   indexed, and so is a callback that has a `length`. Transforms keep that property, except for a
   filter, a bucket, a prefetch, a shuffle with a `buffer`, and a repeat of a shuffle. A zip is
   indexed if all its parts are. */
#ifndef GYRE_DATASET_H
#define GYRE_DATASET_H

#include "gyre/file.h"
#include "gyre/trace.h"

typedef struct gy_dataset gy_dataset;

/* Describes one leaf of every element. */
typedef struct gy_spec {
    const char *path;
    gy_dtype dtype;
    gy_shape shape;  /* GY_ANY for a size that may differ between elements */
    gy_shape bounds; /* the most that each GY_ANY can be, or GY_ANY; zeroed, none is known */
} gy_spec;

/* ---- Sources */

/* Element i holds row i of each array. The arrays have one leading size, and are borrowed until
   `release`. A field whose tensor is zeroed stands for None. */
GY_API gy_status gy_dataset_from_arrays(gy_context *context, const gy_field *arrays, int64_t count,
                                        void *user, gy_release_fn release, gy_dataset **out);

/* Element i holds rows offsets[i] to offsets[i + 1] - 1 of each array of `values`, which are
   borrowed likewise. The offsets, an integer vector that never decreases, are copied. */
GY_API gy_status gy_dataset_from_ragged(gy_context *context, const gy_field *values, int64_t count,
                                        gy_tensor offsets, void *user, gy_release_fn release,
                                        gy_dataset **out);

/* The rows of the arrays that `gy_file_read` finds. */
GY_API gy_status gy_dataset_from_file(gy_context *context, const char *path,
                                      const gy_file_options *options, gy_dataset **out);

/* Gives element `index` of a pass over the data, by filling in the data and the open sizes of
   `tensors`, which are in the order of the spec and are copied before the next call. Returns
   GY_END_OF_DATA past the last element; any other failure goes to the iterator's caller.

   `*state` is one iterator's own, and NULL at first. Indices count up from 0, but jump after a seek
   or a failure, and the same pass and index should then give the same element. Under
   `gy_dataset_prefetch` this runs on another thread. To wrap a generator, keep it in `*state`, and
   at a jump restart it and skip forward. */
typedef gy_status (*gy_element_fn)(void *user, void **state, int64_t pass, int64_t index,
                                   gy_tensor *tensors);

typedef struct gy_callback_options {
    size_t size;
    int64_t length;              /* promises this many elements, to be asked for in any order */
    gy_release_fn release_state; /* gets each `*state` that is not NULL when its iterator ends */
} gy_callback_options;

GY_API gy_status gy_dataset_from_callback(gy_context *context, const gy_spec *spec, int64_t count,
                                          gy_element_fn fn, void *user, gy_release_fn release,
                                          const gy_callback_options *options, gy_dataset **out);

/* The element of `dataset` goes at `path`; with "", its leaves keep their own paths. */
typedef struct gy_zip_part {
    const char *path;
    const gy_dataset *dataset;
} gy_zip_part;

/* Reads datasets side by side, until the shortest ends. */
GY_API gy_status gy_dataset_zip(gy_context *context, const gy_zip_part *parts, int64_t count,
                                gy_dataset **out);

/* A dataset that can be transformed apart from this one. No data is copied. */
GY_API gy_status gy_dataset_copy(const gy_dataset *dataset, gy_dataset **out);

GY_API void gy_dataset_free(gy_dataset *dataset);

/* The leaves that are not None. They last until the dataset is changed or freed. */
GY_API const gy_spec *gy_dataset_spec(const gy_dataset *dataset, int64_t *count);

/* The length of a dataset that never ends. */
#define GY_ENDLESS INT64_MAX

/* The number of elements, GY_ENDLESS, or GY_ANY if only reading them can tell. */
GY_API int64_t gy_dataset_length(const gy_dataset *dataset);

/* ---- Transforms */

/* Replaces each element with fn(element), a nest of tensors. `fn` is traced and compiled during
   this call, apart from the context's variables, which it may not use. Its random draws depend only
   on the context's seed, the pass and the element's place in it. They leave the model's random
   stream alone. One program serves elements of all sizes, and each call of it runs on one
   thread. */
GY_API gy_status gy_dataset_map(gy_dataset *dataset, gy_fn fn, void *user);

/* Keeps the elements for which `predicate`, traced like a map, gives one true bool. */
GY_API gy_status gy_dataset_filter(gy_dataset *dataset, gy_fn predicate, void *user);

typedef struct gy_shuffle_options {
    size_t size;
    int64_t buffer; /* permute each run of this many elements; default: all of them at once */
    /* If the context's seed is fixed, this picks another order under that seed. If it is not, this
       alone decides the order, so that every run splits its data alike. */
    uint64_t seed;
    bool same_order;       /* in every pass; by default each has a new one */
    int64_t use_seed_zero; /* 1 if a `seed` of 0 is to count as given too */
} gy_shuffle_options;

/* The order is uniformly random, and depends only on the context's seed, the option `seed` and the
   pass. Without a `buffer`, an input that is not indexed is held whole in memory. */
GY_API gy_status gy_dataset_shuffle(gy_dataset *dataset, const gy_shuffle_options *options);

/* `passes` may be GY_ENDLESS. An empty pass ends the dataset. */
GY_API gy_status gy_dataset_repeat(gy_dataset *dataset, int64_t passes);

/* These keep or drop the first `count` elements, or all if there are fewer. A take and a skip of
   one shuffled dataset split it cleanly: each has the same set of elements in every pass. So does
   each of its shards. If the dataset is indexed, they still come in a new order in each pass. */
GY_API gy_status gy_dataset_take(gy_dataset *dataset, int64_t count);
GY_API gy_status gy_dataset_skip(gy_dataset *dataset, int64_t count);

/* Keeps elements index, index + shards, ... None is repeated or dropped to even shards out. */
GY_API gy_status gy_dataset_shard(gy_dataset *dataset, int64_t shards, int64_t index);

/* Stacks `size` consecutive elements on a new first axis, starting at elements 0, shift, ...
   Every window is whole. */
GY_API gy_status gy_dataset_window(gy_dataset *dataset, int64_t size, int64_t shift);

typedef struct gy_batch_options {
    size_t size;
    bool drop_remainder; /* by default the last batch may be short */
} gy_batch_options;

/* Stacks each run of `size` elements, which must agree in shape, on a new first axis.

   The batch size is fixed in the spec where it cannot vary: with `drop_remainder`, an endless
   input, or a length that it divides. An unshuffled batch or window of arrays is a view, and copies
   nothing. Any other batch copies each row once. */
GY_API gy_status gy_dataset_batch(gy_dataset *dataset, int64_t size,
                                  const gy_batch_options *options);

/* How to pad the leaf at `path`. One that is not named gets zeros. */
typedef struct gy_pad_rule {
    const char *path;
    const char *lengths; /* the path of a new i32 leaf: each element's size on its first axis */
    double fill;
    int64_t length; /* pad the first axis to this, rather than to the batch's longest */
} gy_pad_rule;

/* A batch whose elements are padded at the end of each axis, to the largest among them. */
GY_API gy_status gy_dataset_padded_batch(gy_dataset *dataset, int64_t size,
                                         const gy_pad_rule *rules, int64_t rule_count,
                                         const gy_batch_options *options);

/* An element goes to the first bucket that is long enough for it. */
typedef struct gy_bucket {
    /* GY_ANY for the last bucket to take the rest; else a longer element is an error. */
    int64_t longest;
    int64_t batch_size;
} gy_bucket;

/* Padded batches of elements of like length: the first size of the leaf at `path`. A bucket gives a
   batch when it is full, and a short one when the data ends. */
GY_API gy_status gy_dataset_bucket(gy_dataset *dataset, const char *path, const gy_bucket *buckets,
                                   int64_t bucket_count, const gy_pad_rule *rules,
                                   int64_t rule_count, const gy_batch_options *options);

/* Has a thread read up to `count` elements ahead. The elements and their order stay the same.
   If the source blocks, cancelling the iterator, or the run or trainer that reads it, ends the wait
   and loses no element. A forked child can read and free an iterator that it inherits.

   Freeing an iterator waits half a second for a callback that this thread is in, and then leaves
   the thread to free the rest and to run `release` when the callback returns. But if a source
   borrows memory and has no `release`, it waits for as long as the callback takes. */
GY_API gy_status gy_dataset_prefetch(gy_dataset *dataset, int64_t count);

#endif
