/* Linking checks all of a model that does not depend on its inputs, and makes its graphs. */
#ifndef GYRE_ONNX_IMPORT_LINK_H
#define GYRE_ONNX_IMPORT_LINK_H

#include "import/model.h"

/* Fills in the model from its `proto`. `path` is NULL if it has no file. */
bool link_model(gy_onnx *model, const char *path);

#endif
