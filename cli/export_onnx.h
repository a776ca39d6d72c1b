/* The half of `gyre export` that writes ONNX. */
#ifndef CLI_EXPORT_ONNX_H
#define CLI_EXPORT_ONNX_H

#include "model/task_model.h"

/* Whether the path asks for ONNX. */
bool names_onnx(const char *path);

/* Writes the open model's network, with its vocabulary, classes and columns as metadata. */
bool export_onnx(model *m, const char *path);

#endif
