/* `gy_data_iterator` turns arrays of inputs, targets and weights into an iterator over batches. */
#ifndef GYRE_DATA_H
#define GYRE_DATA_H

#include "gyre/iterator.h"

typedef enum gy_weight_mode {
    GY_WEIGHT_SAMPLES = 0,  /* weights are [N] */
    GY_WEIGHT_TEMPORAL = 1, /* weights are [N, T], for targets that are [N, T, ...] */
} gy_weight_mode;

/* Nests of arrays with one leading size N, or else a ready iterator. A field whose tensor is
   zeroed stands for None. Like options, this begins with its size, and zero is the default. */
typedef struct gy_data {
    size_t size;
    const gy_field *x;
    int64_t x_count;
    const gy_field *y; /* a leaf for each output */
    int64_t y_count;

    /* Both kinds of weights go with the outputs by name or by position, and multiply. An output
       without any has weight 1, and a target of None gets None. Sample weights must be finite.

       Class weights are a vector indexed by class, with NaN for a class that has none. Every class
       that occurs needs a finite weight. The targets must be classes, [N] or [N, 1], or
       probabilities [N, C], whose class is the likeliest. Under GY_WEIGHT_TEMPORAL they have the
       axis T after N. A row of probabilities must add up to 1, unless its sample weight is 0 or it
       is a time step of zeros. To weigh several labels in a row, give the class weights to
       `gy_binary_cross_entropy` instead. */
    const gy_field *sample_weights;
    int64_t sample_weight_count;
    const gy_field *class_weights;
    int64_t class_weight_count;
    const gy_weight_mode *weight_modes; /* one for all outputs, or one for each */
    int64_t weight_mode_count;

    /* The arrays are borrowed until release(user), which runs even if the call fails. */
    void *user;
    gy_release_fn release;

    gy_iterator *iterator; /* in place of all the arrays */
} gy_data;

typedef struct gy_data_options {
    size_t size;
    int64_t batch_size;      /* default: N / steps_per_epoch, rounded up */
    int64_t steps_per_epoch; /* default: N / batch_size, rounded up */
    int64_t epochs;          /* passes over the data, or GY_ENDLESS; default 1 */
    bool shuffle;            /* a new order of all the rows in each pass */

    /* What the model expects of x and of y, batch axis included. A dict is matched by name and its
       other keys are ignored; a tuple is matched by position. Batches have the expected paths, and
       [N] becomes [N, 1] where rank 2 is expected. Default: the arrays stay as they are. */
    const gy_spec *inputs;
    int64_t input_count;
    const gy_spec *outputs;
    int64_t output_count;
} gy_data_options;

/* Batches are the tuples (x), (x, y) or (x, y, w), where w has the paths of y and holds floats. The
   last batch of a pass may be short. A replica gets its own run of each batch's rows. The argument
   `steps_per_epoch` may be NULL. The end of an epoch does not rewind the iterator.

   If `data` holds a ready iterator, `*out` is another reference to it, so free both. Then
   `steps_per_epoch` is reported as it was given (0 if it was not), and `epochs` is not used.
   `inputs` and `outputs` are errors, and so are a `batch_size` or a `shuffle` that the iterator's
   dataset does not have. */
GY_API gy_status gy_data_iterator(gy_context *context, const gy_data *data,
                                  const gy_data_options *options, gy_iterator **out,
                                  int64_t *steps_per_epoch);

#endif
