/* Between the tensors of a file and those of Gyre. */
#ifndef GYRE_ONNX_IMPORT_STORED_TENSORS_H
#define GYRE_ONNX_IMPORT_STORED_TENSORS_H

#include "import/model.h"

/* The tensor must have a type and a rank that Gyre can hold. The result may point into it. */
bool decode_tensor(ledger *l, const char *model_path, Onnx__TensorProto *proto, gy_tensor *out);

/* Gives a tensor of floats these elements, to which it may then point. */
bool encode_tensor(ledger *l, Onnx__TensorProto *proto, gy_tensor floats);

#endif
