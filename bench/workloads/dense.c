/* Dense networks. `tiny` shows the cost of a step itself; `mlp` that of products and Adam. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

static gy_iterator *load_tiny(gy_context *context) {
    enum { ROWS = 4096, FEATURES = 16, HIDDEN = 32 };
    add_matrix(context, "w1", 2, FEATURES, HIDDEN, 1);
    add_filled(context, "b1", HIDDEN, 0);
    add_matrix(context, "w2", 3, HIDDEN, 1, 1);
    add_filled(context, "b2", 1, 0);

    float *x = uniform(1, ROWS * FEATURES), *y = allocate(ROWS, sizeof *y);
    for (int i = 0; i < ROWS; i++) y[i] = sinf(x[i * FEATURES] + x[i * FEATURES + 1]);
    return CYCLE_ARRAYS(context, 8, {"x", {GY_F32, GY_SHAPE(ROWS, FEATURES), x}},
                        {"y", {GY_F32, GY_SHAPE(ROWS, 1), y}});
}

static gy_value tiny_loss(gy_trace *t, gy_value batch) {
    gy_value h = gy_tanh(affine(t, gy_get(batch, "x"), "w1", "b1"));
    return gy_mean_squared_error(affine(t, h, "w2", "b2"), gy_get(batch, "y"));
}

const workload tiny_workload = {"tiny", load_tiny, tiny_loss, GY_SGD, 0.01, 5000};

enum { IMAGES = 60000, PIXELS = 784 };

/* The bytes of a Fashion-MNIST file, which last as long as `*file`. */
static const uint8_t *read_bytes(gy_context *context, const char *name, int64_t count,
                                 gy_file **file) {
    const char *folder = getenv("GYRE_FASHION_MNIST");
    const char *path = path_in(folder ? folder : "/usr/share/datasets/fashion-mnist", name);
    require(context, gy_file_read(context, path, NULL, file));
    int64_t array_count;
    const gy_field *arrays = gy_file_tensors(*file, &array_count);
    const gy_tensor *bytes = gy_field_tensor(arrays, array_count, "");
    if (!bytes || bytes->dtype != GY_U8 || gy_shape_count(bytes->shape) != count)
        die("%s is not from Fashion-MNIST's training set", path);
    return bytes->data;
}

static gy_iterator *load_mlp(gy_context *context) {
    add_matrix(context, "w1", 1, PIXELS, 256, 1);
    add_filled(context, "b1", 256, 0);
    add_matrix(context, "w2", 2, 256, 128, 1);
    add_filled(context, "b2", 128, 0);
    add_matrix(context, "w3", 3, 128, 10, 1);
    add_filled(context, "b3", 10, 0);

    gy_file *file;
    const uint8_t *pixels =
        read_bytes(context, "train-images-idx3-ubyte.gz", IMAGES * PIXELS, &file);
    float *x = allocate(IMAGES * PIXELS, sizeof *x);
    for (int i = 0; i < IMAGES * PIXELS; i++) x[i] = (float)pixels[i] / 255;
    gy_file_free(file);

    const uint8_t *labels = read_bytes(context, "train-labels-idx1-ubyte.gz", IMAGES, &file);
    int32_t *y = allocate(IMAGES, sizeof *y);
    for (int i = 0; i < IMAGES; i++) y[i] = labels[i];
    gy_file_free(file);

    return CYCLE_ARRAYS(context, 64, {"x", {GY_F32, GY_SHAPE(IMAGES, PIXELS), x}},
                        {"y", {GY_I32, GY_SHAPE(IMAGES), y}});
}

static gy_value mlp_loss(gy_trace *t, gy_value batch) {
    gy_value h = gy_relu(affine(t, gy_get(batch, "x"), "w1", "b1"));
    h = gy_relu(affine(t, h, "w2", "b2"));
    return gy_cross_entropy(affine(t, h, "w3", "b3"), gy_get(batch, "y"), NULL);
}

const workload mlp_workload = {"mlp", load_mlp, mlp_loss, GY_ADAM, 1e-3, 300};
