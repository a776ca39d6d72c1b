/* A checkpoint's insides, which making one and restoring one share. */
#ifndef GYRE_TRAIN_CHECKPOINT_IMAGE_H
#define GYRE_TRAIN_CHECKPOINT_IMAGE_H

#include "io/file.h"
#include "io/safetensors.h"
#include "train/checkpoint.h"

#define SEED_KEY "gyre.seed"

/* The file was saved with `for_inference`, so all its tensors are weights, whatever their names. */
#define INFERENCE_KEY "gyre.for_inference"

/* With a tensor's name after it: in such a file, a model may well not use that tensor, since only a
   loss, a metric or a callback is known to have done so. */
#define OPTIONAL_KEY "gyre.optional/"

/* Tensors under this scope are no variables. */
#define OWN_SCOPE "gyre"
#define POSITION OWN_SCOPE "/iterator"

struct gy_checkpoint {
    gy_context *context;
    arena arena;
    const char *origin; /* for messages */
    file_view image;
    safetensors table;
    VEC(gy_field) tensors;
};

#endif
