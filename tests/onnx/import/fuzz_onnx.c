/* Feeds any bytes to the importer, and traces what it accepts: with the sizes that the model
   declares, and again with each of them open. Nothing is run, since a sound model may loop for
   ever, but what depends only on constants is worked out while tracing. */
#include <stdlib.h>

#include "gyre/gyre.h"
#include "gyre/onnx.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

enum { MOST_INPUTS = 16, MEMORY_LIMIT = 32 << 20 };

static gy_value input_for(gy_trace *t, const gy_onnx_port *port, bool opens) {
    gy_shape shape = port->shape.rank == GY_ANY ? GY_SHAPE(2, 3) : port->shape;
    for (int64_t i = 0; opens && i < shape.rank; i++) shape.dims[i] = GY_ANY;
    gy_value x = gy_input(t, port->name, port->dtype, shape, NULL);
    return port->is_sequence ? GY_TUPLE(t, x, x) : x;
}

static void trace_model(gy_context *context, gy_onnx *model, bool opens) {
    gy_trace *t;
    if (gy_trace_new(context, NULL, &t) != GY_OK) abort();
    gy_entry inputs[MOST_INPUTS];
    int64_t count = 0;
    for (const gy_onnx_port *p; count < MOST_INPUTS && (p = gy_onnx_input_at(model, count));
         count++)
        inputs[count] = (gy_entry){p->name, input_for(t, p, opens)};
    gy_value outputs =
        gy_onnx_apply(t, model, gy_dict(t, inputs, count),
                      GY_OPTIONS(gy_onnx_apply_options, .maximum_trips = opens ? 5 : 0));
    if ((gy_trace_status(t) == GY_OK) != (gy_kind_of(outputs) == GY_KIND_DICT)) abort();
    gy_trace_free(t);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    gy_context *context;
    gy_onnx *model;
    if (gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context) != GY_OK) abort();
    if (gy_onnx_parse(context, bytes, (int64_t)size,
                      GY_OPTIONS(gy_onnx_options, .memory_limit = MEMORY_LIMIT), &model) == GY_OK) {
        trace_model(context, model, false);
        const gy_field *first = gy_onnx_weight_at(model, 0);
        if (first && gy_onnx_train(model, first->path, NULL, NULL) != GY_OK) abort();
        trace_model(context, model, true);
    } else if (model || !*gy_context_message(context)) {
        abort();
    }
    gy_onnx_free(model);
    gy_context_free(context);
    return 0;
}
