/* Feeds any bytes to the safetensors reader. Whatever it accepts must survive being restored, saved
   by Gyre and read again. Mutation cannot keep a checksum right, so that of an iterator's position
   is mended. */
#include <stdlib.h>
#include <string.h>

#include "data/cursor.h"
#include "gyre/gyre.h"
#include "safetensors_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static gy_status parse(gy_context *context, const uint8_t *bytes, size_t size,
                       gy_checkpoint **out) {
    uint8_t *file = safetensors_input(bytes, &size);
    gy_status status = gy_checkpoint_parse(context, file, (int64_t)size, out);
    free(file);
    return status;
}

/* Each bit of `stages` adds one. */
static gy_iterator *pipeline(gy_context *context, size_t stages) {
    static int32_t values[12], offsets[] = {0, 1, 3, 6, 7, 9, 12};
    gy_dataset *d;
    gy_iterator *iterator;
    gy_dataset_from_ragged(context, &(gy_field){"", {GY_I32, GY_SHAPE(12), values}}, 1,
                           (gy_tensor){GY_I32, GY_SHAPE(7), offsets}, NULL, NULL, &d);
    if (stages & 1) gy_dataset_shuffle(d, GY_OPTIONS(gy_shuffle_options, .buffer = 4));
    if (stages & 2) gy_dataset_bucket(d, "", (gy_bucket[]){{1, 2}, {GY_ANY, 3}}, 2, NULL, 0, NULL);
    if (stages & 4) gy_dataset_repeat(d, 3);
    if (stages & 8) gy_dataset_shard(d, 2, 1);
    if (stages & 16) gy_dataset_padded_batch(d, 2, NULL, 0, NULL);
    if (gy_iterator_new(d, &iterator) != GY_OK) abort();
    gy_dataset_free(d);
    return iterator;
}

static void read_from(gy_context *context, const gy_tensor *position, size_t stages) {
    gy_iterator *iterator = pipeline(context, stages);
    gy_tensor mended = gy_iterator_position(iterator);
    int64_t words[64], count = mended.shape.dims[0];
    mended.data = memcpy(words, mended.data, (size_t)count * sizeof *words);
    for (int64_t i = 2; i < count && i < gy_shape_count(position->shape); i++)
        words[i] = ((const int64_t *)position->data)[i];
    words[0] = integers_hash(words + 1, (int)count - 1);
    gy_status status = gy_iterator_seek(iterator, mended);
    for (int i = 0; i < 8 && status == GY_OK; i++) status = gy_iterator_next(iterator, NULL, NULL);
    gy_iterator_free(iterator);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const gy_checkpoint_options *create =
        GY_OPTIONS(gy_checkpoint_options, .extra = GY_EXTRA_CREATE);
    gy_context *context;
    gy_checkpoint *given, *saved = NULL, *again = NULL;
    if (gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context) != GY_OK) abort();
    if (parse(context, bytes, size, &given) == GY_OK &&
        gy_checkpoint_restore(given, create) == GY_OK) {
        /* The file may have had nothing but counters, and saving no weights is an error. */
        gy_var *weight;
        if (!gy_var_find(context, "weight") &&
            gy_var_create(context, "weight", GY_F32, GY_SCALAR, NULL, &weight) != GY_OK)
            abort();
        if (gy_checkpoint_new(context, NULL, &saved) != GY_OK) abort();
        int64_t length;
        const void *image = gy_checkpoint_bytes(saved, &length);
        if (gy_checkpoint_parse(context, image, length, &again) != GY_OK ||
            gy_checkpoint_restore(again, NULL) != GY_OK)
            abort();
    }
    const gy_field *first = gy_checkpoint_tensors(given, NULL);
    if (first && strcmp(first->path, "gyre/iterator") == 0 && first->tensor.dtype == GY_I64)
        read_from(context, &first->tensor, size);
    gy_checkpoint_free(given);
    gy_checkpoint_free(saved);
    gy_checkpoint_free(again);
    gy_context_free(context);
    return 0;
}
