/* Writes small ONNX models, with no help from protobuf-c. Each function gives a field of the
   message that holds such a thing, and JOIN puts fields together. The bytes last until the process
   ends. */
#ifndef GYRE_TESTS_ONNX_MESSAGES_H
#define GYRE_TESTS_ONNX_MESSAGES_H

#include "gyre/base.h"

typedef struct fields {
    const uint8_t *bytes;
    size_t size;
} fields;

fields join_fields(const fields *all, int64_t count);
#define JOIN(...) join_fields((fields[]){__VA_ARGS__}, GY_COUNT(fields, __VA_ARGS__))
#define NO_FIELDS ((fields){0})

/* Of a node. */
fields with_int(const char *name, int64_t value);
fields with_graph(const char *name, fields graph);

/* Of a graph. Names have blanks between them. A node that calls a function has a lower-case op. */
fields a_node(const char *outputs, const char *op, const char *inputs, fields attributes);
fields an_input(const char *name, gy_dtype dtype, gy_shape shape);
fields untyped_inputs(const char *names);
fields untyped_outputs(const char *names);
fields an_initializer(const char *name, gy_tensor x);

/* Of a model: a function from "x" to "y" by one op, and all the rest. */
fields a_function(const char *name, const char *op);
fields a_model(fields graph);

#endif
