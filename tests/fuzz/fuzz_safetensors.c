/* Feeds any bytes to the safetensors reader. Whatever it accepts must survive being restored, saved
   by Gyre and read again. */
#include <stdlib.h>

#include "gyre/gyre.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const gy_checkpoint_options *create =
        GY_OPTIONS(gy_checkpoint_options, .extra = GY_EXTRA_CREATE);
    gy_context *context;
    gy_checkpoint *given, *saved = NULL, *again = NULL;
    if (gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context) != GY_OK) abort();
    if (gy_checkpoint_parse(context, bytes, (int64_t)size, &given) == GY_OK &&
        gy_checkpoint_restore(given, create) == GY_OK) {
        if (gy_checkpoint_new(context, NULL, &saved) != GY_OK) abort();
        int64_t length;
        const void *image = gy_checkpoint_bytes(saved, &length);
        if (gy_checkpoint_parse(context, image, length, &again) != GY_OK ||
            gy_checkpoint_restore(again, NULL) != GY_OK)
            abort();
    }
    gy_checkpoint_free(given);
    gy_checkpoint_free(saved);
    gy_checkpoint_free(again);
    gy_context_free(context);
    return 0;
}
