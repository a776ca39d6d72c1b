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

/* Writes the program, with its variables' present values, as a model of opset 18 and IR version 8.
   It needs no bounds, and runs nothing. A failure leaves a file at `path` as it was.

   Inputs keep their names. The open axis 1 of the input "x" is the size "x.1", also in each output
   that is known to have it. A lone result is called "output", the first of a tuple "output/0", and
   a dict's entry is called by its key. A second use of the name "a" gives "a_2"; inputs are named
   first, then outputs, then variables.

   A learning rate, or a variable that is only read, becomes an initializer of its name. A variable
   that the program assigns becomes an input "state/NAME", which defaults to its present value, and
   an output "next_state/NAME". onnxruntime notes each such default in a warning. A draw gives the
   numbers that Gyre's would from the present seed, if the caller feeds "state/random/counter" back.

   These cannot be written, and one message names all that a program has: iterators, host calls,
   summaries, collectives, `gy_qr`, `gy_eigh`, the option `check_numerics`, and draws of integers or
   from the truncated normal, gamma or Poisson distribution. A model can have at most 2 GiB. Its
   loops and branches can lie 31 deep, where a switch of n branches counts as log2(n). The gradient
   of more than six nested loops whose sizes all vary is refused too.

   The model fails where Gyre would: at a failed `gy_check`, an index out of range, sizes that
   differ, or a gradient that is not finite. Only the bounds of inputs are not checked. ONNX has no
   op that asserts, so each check is a Gather that goes out of range. Its name holds the message,
   which onnxruntime prints unless an op beside it fails first. The first output depends on all the
   checks, so a tool that drops unused nodes keeps them.

   Integers are exact, and floats differ by rounding. The sign of a zero may be lost, denormals are
   up to the runtime, and onnxruntime's f32 sigmoid and tanh may be off by 3e-7, however small they
   are.

   The model has the program's primitives: a convolution is a gather and a product, and a vmap is a
   Loop over its rows. These cost a runtime far more than they cost Gyre:
   - Random draws, and so dropout, since the generator is spelled out in integer arithmetic.
   - A write to an array, and the gradient of a read, since each copies the array. A loop that
     starts with an empty array, and only writes one shape to it, makes no such copies.
   - The gradient of a loop whose sizes change, since it saves its values by such writes.
   - Solving, Cholesky factors, determinants and running products, since each is a Loop. */
GY_API gy_status gy_program_export_onnx(const gy_program *program, const char *path,
                                        const gy_onnx_export_options *options);

#endif
