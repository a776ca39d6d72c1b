/* Turns a finished draft into protobuf-c's messages. */
#ifndef GYRE_ONNX_EXPORT_ENCODE_H
#define GYRE_ONNX_EXPORT_ENCODE_H

#include "export/draft.h"
#include "gyre/onnx_export.h"

/* The model lies in the draft's ledger, and borrows its constants and the options' texts. It is
   whole only if the ledger has not failed. */
Onnx__ModelProto ox_encode(ox_draft *d, const gy_onnx_export_options *options);

#endif
