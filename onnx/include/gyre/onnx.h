/* Runs and fine-tunes ONNX models. This is a library of its own, libgyre-onnx; the rules at the top
   of gyre.h hold here too. A value is right, or the model is refused with the cause.

   Opsets up to 29 are read, and a model's own functions are expanded; docs/onnx.md lists the ops.
   Convolution over three axes is refused, as are strings, uint64, sparse tensors, 8-bit floats and
   types of fewer than 8 bits. So is an op's `seed`, since draws come from the context's stream. A
   type that is held in a wider one still has each op's result rounded or wrapped to the model's
   type.

   In these corners ONNX's text and onnxruntime differ, and Gyre follows onnxruntime:
   - A row of length 0 ends a recurrent op with a state of zeros.
   - A Loop heeds its body's condition even if it was given none.
   - AveragePool does not count what `ceil_mode` adds to the padding, and `ceil_mode` also holds
     with `auto_pad=VALID`.
   - SplitToSequence heeds `keepdims=0` beside a `split` of 1, which is how PyTorch writes `unbind`.
   - Squeeze with an empty list of axes drops every axis of size 1.
   - A Slice with a negative step, whose end is the constant INT32_MAX or INT64_MAX, runs to the
     front.

   In these, Gyre does not follow onnxruntime:
   - A Clip leaves an infinity as it is on a side that has no bound.
   - ConvTranspose with SAME_UPPER or SAME_LOWER multiplies a size by its stride, even if the kernel
     is narrower than that.
   - NonZero of a scalar has no rows, and the mask of a Dropout that drops nothing is all true. */
#ifndef GYRE_ONNX_H
#define GYRE_ONNX_H

#include "gyre/variable.h"

typedef struct gy_onnx gy_onnx;

typedef struct gy_onnx_options {
    size_t size;
    /* The most bytes that the model may take, and the most that `gy_onnx_apply` may take for its
       own work. Default: 16 GiB. */
    int64_t memory_limit;
} gy_onnx_options;

/* Reads the whole model, with its external data. The files may change afterwards. A damaged file
   gives GY_BAD_FILE. One with ops, attributes or types that Gyre lacks gives GY_INVALID, and a
   message that lists them all. An attribute's value that Gyre lacks is named only when the model is
   applied.

   A file of more than 2 GiB, or one that would pass `memory_limit`, is refused before the memory is
   taken. So is one that nests graphs more than about 30 deep, or graphs and functions more than 48,
   and one whose functions call themselves or expand to a million more nodes.

   External data must be regular files inside the model's folder, even after following links. A
   model that is itself a link may also have its data beside its target, as in Hugging Face's cache.
   The data's `checksum` is not checked. */
GY_API gy_status gy_onnx_read(gy_context *context, const char *path, const gy_onnx_options *options,
                              gy_onnx **out);

/* The same for a file's bytes. There can be no external data. */
GY_API gy_status gy_onnx_parse(gy_context *context, const void *bytes, int64_t size,
                               const gy_onnx_options *options, gy_onnx **out);
GY_API void gy_onnx_free(gy_onnx *model);

/* An input or an output, as the file declares it. Only the library makes these, and a later release
   may add fields at the end. */
typedef struct gy_onnx_port {
    const char *name;
    /* 16-bit floats are held as f32, integers of 8 and 16 bits as i32, and u32 as i64. */
    gy_dtype dtype;
    gy_shape shape; /* with GY_ANY for an open size; the rank is GY_ANY if none is declared */
    bool is_sequence, is_optional;
    bool must_be_fixed; /* an input whose value decides such things as axes: see `fixed` below */
} gy_onnx_port;

/* These list the ports in the file's order, and give NULL past the end. They last as long as the
   model. An input that has an initializer is not listed, as it need not be given; if it is, it
   takes the initializer's place. */
GY_API const gy_onnx_port *gy_onnx_input_at(const gy_onnx *model, int64_t position);
GY_API const gy_onnx_port *gy_onnx_output_at(const gy_onnx *model, int64_t position);

typedef struct gy_onnx_apply_options {
    size_t size;
    /* Inputs, by name, whose values are known while tracing. What follows from them alone is worked
       out now, and a branch that they rule out is left out. */
    const gy_field *fixed;
    int64_t fixed_count;
    /* Gives C export and `gy_run_reserve` their bounds. A Loop that would make more trips fails,
       and so does a sequence that a loop makes longer than this, or gives elements of different
       shapes. */
    int64_t maximum_trips;
} gy_onnx_apply_options;

/* Adds the model's ops to the trace. `inputs` is a dict by name, or None if all are fixed, and the
   result is a dict by output name. A sequence is a tuple, but comes back as an array if its length
   is known only at run time. An optional value that is absent is None.

   Ranks, axes and steps must be known while tracing. Gyre works out all that follows from constants
   and shapes, and ignores the shapes that the file declares for anything but its inputs.
   - If the condition of an If is known, only its branch is traced. Otherwise, a branch that cannot
     take the inputs' shapes becomes an error at run time, which gives the reason.
   - If the branches give different ranks, only the first can run, so fix the sizes or inputs that
     choose. The exception is a constant scalar 0, which PyTorch writes for `break` and `continue`.
     Then both can run, and reading that 0 is an error at run time.
   - A size that is 1 only at run time does not broadcast, except in Expand. That is an error.
   - A loop whose state changes its rank or type runs only in an eager trace. There a loop keeps the
     values of all its trips until the call ends.
   - If dozens of loops in a large model have state that changes size, finding them all would take
     too long. Each axis that a loop's body declares open is then taken to vary.
   - Under vmap, each output needs the same shape for all rows. A sequence that a Loop fills has
     that if the loop makes a fixed number of trips, and appends a tensor of one shape in each.

   Any number of threads may apply one model at once, in traces of any context until it has
   variables. */
GY_API gy_value gy_onnx_apply(gy_trace *t, gy_onnx *model, gy_value inputs,
                              const gy_onnx_apply_options *options);

/* Lists the weights with the values that the file gave them; NULL past the end. A weight is a
   constant of floats with at least one axis, in any branch or loop. Batch norm's statistics, masks
   that hold an infinity, and constants inside the model's own functions are not among them. They
   last as long as the model. */
GY_API const gy_field *gy_onnx_weight_at(const gy_onnx *model, int64_t position);

/* Makes a weight a variable of the model's context, for what is traced from now on. All others
   stay constants, which run faster. The variable is called `name`, or like the weight if that is
   NULL. If the weight is a variable already, it gives that one. `out` may be NULL. */
GY_API gy_status gy_onnx_train(gy_onnx *model, const char *weight, const char *name, gy_var **out);

/* Writes the model as it was read, with the present values of its variables, as one file of at most
   2 GiB. Nothing else may write the model meanwhile. */
GY_API gy_status gy_onnx_write(gy_onnx *model, const char *path);

#endif
