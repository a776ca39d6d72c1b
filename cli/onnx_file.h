/* `gyre inspect`, `predict` and `export` for a model that is an ONNX file, and not a folder. */
#ifndef CLI_ONNX_FILE_H
#define CLI_ONNX_FILE_H

#include "model/task_model.h"

/* By its ending. A folder of that name is still a folder. */
bool is_onnx_file(const char *path);

bool inspect_onnx_file(model *m, const char *path);

/* `inputs` is an npz file with an array for each input, or an npy file if there is only one. */
bool predict_with_onnx_file(model *m, const char *path, const char *inputs);

/* Writes it as C, where --out says. */
bool export_onnx_file(model *m, const char *path);

#endif
