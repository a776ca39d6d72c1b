/* Reads a model's file, and the files of its external data. */
#ifndef GYRE_ONNX_IMPORT_MODEL_FILES_H
#define GYRE_ONNX_IMPORT_MODEL_FILES_H

#include "wire.h"

/* The file's bytes in the ledger's memory, or NULL after failing it. */
void *read_model_file(ledger *l, const char *path, int64_t *size);

/* Makes a tensor's external data, which must have `size` bytes, its raw data. `model_path` is NULL
   for a model that has no file. */
bool read_external_data(ledger *l, const char *model_path, Onnx__TensorProto *tensor, int64_t size);

#endif
