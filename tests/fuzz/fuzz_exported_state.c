/* Loads any file into the state of an exported program. A refusal must leave the state as it was,
   and what is accepted must be the file's tensors, and survive being saved and loaded again. */
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gyre/gyre.h"
#include "safetensors_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

typedef struct state {
    float w[2];
    int32_t kept[2][3];
    int64_t counter;
    double rate;
} state;

static const gy_member members[] = {
    {"a/b", GY_MEMBER_STREAM, GY_I32, 2, (const int64_t[]){2, 3}, offsetof(state, kept), 24},
    {"random/counter", GY_MEMBER_RANDOM, GY_I64, 0, NULL, offsetof(state, counter), 8},
    {"sgd/learning_rate", GY_MEMBER_RATE, GY_F64, 0, NULL, offsetof(state, rate), 8,
     "sgd_1/learning_rate", 5},
    {"w", GY_MEMBER_WEIGHT, GY_F32, 1, (const int64_t[]){2}, offsetof(state, w), 8},
};
static const gy_layout layout = {1, 0, sizeof members / sizeof *members, members};
static const state initial = {{1, 2}, {{3}}, 4, 5};

static void require(bool holds) {
    if (!holds) abort();
}

static bool same(const void *a, const void *b, size_t size) { return memcmp(a, b, size) == 0; }

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char path[] = "/tmp/gyre-fuzz-XXXXXX";
    int file = mkstemp(path);
    uint8_t *whole = safetensors_input(bytes, &size);
    require(file >= 0 && write(file, whole, size) == (ssize_t)size && close(file) == 0);

    gy_context *context;
    require(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context) == GY_OK);
    state loaded = initial, again = initial;
    if (gy_exported_state_load(context, &layout, &loaded, path) == GY_OK) {
        gy_checkpoint *given;
        require(gy_checkpoint_parse(context, whole, (int64_t)size, &given) == GY_OK);
        int64_t count;
        const gy_field *tensors = gy_checkpoint_tensors(given, &count);
        const gy_tensor *w = gy_field_tensor(tensors, count, "w");
        require(w && (w->dtype != GY_F32 || same(w->data, loaded.w, sizeof loaded.w)));
        require(loaded.rate >= 0 && loaded.rate <= DBL_MAX);
        gy_checkpoint_free(given);

        require(gy_exported_state_save(context, &layout, &loaded, path) == GY_OK);
        require(gy_exported_state_load(context, &layout, &again, path) == GY_OK);
    }
    require(same(&loaded, &again, sizeof loaded));
    gy_context_free(context);
    free(whole);
    return unlink(path);
}
