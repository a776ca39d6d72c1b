/* Writing a compiled program as an ONNX model. This is a part of libgyre-onnx. */
#ifndef GYRE_ONNX_EXPORT_H
#define GYRE_ONNX_EXPORT_H

#include "gyre/checkpoint.h"
#include "gyre/program.h"

typedef struct gy_onnx_export_options {
    size_t size;
    const char *description; /* the model's doc_string, in UTF-8 */
    const gy_note *notes;    /* its metadata_props, with distinct keys */
    int64_t note_count;
} gy_onnx_export_options;

/* Writes the program, with its variables' present values, as a model of opset 18. It needs no
   bounds. A variable that the program assigns becomes an input "state/NAME", which defaults to its
   present value, and an output "next_state/NAME". If the program has ops that cannot be written,
   such as host calls, the message names them all. A failure leaves a file at `path` as it was. */
GY_API gy_status gy_program_export_onnx(const gy_program *program, const char *path,
                                        const gy_onnx_export_options *options);

#endif
