/* Turns bytes into ONNX's messages and back, through protobuf-c. The structs may come from the
   schema of ONNX 1.12, so use no later field, and compare element types as the numbers below. */
#ifndef GYRE_ONNX_WIRE_H
#define GYRE_ONNX_WIRE_H

#include <onnx.pb-c.h>

#include "ledger.h"

typedef enum onnx_type {
    ONNX_UNDEFINED = 0,
    ONNX_FLOAT = 1,
    ONNX_UINT8 = 2,
    ONNX_INT8 = 3,
    ONNX_UINT16 = 4,
    ONNX_INT16 = 5,
    ONNX_INT32 = 6,
    ONNX_INT64 = 7,
    ONNX_STRING = 8,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    ONNX_DOUBLE = 11,
    ONNX_UINT32 = 12,
    ONNX_UINT64 = 13,
    ONNX_BFLOAT16 = 16,
} onnx_type;

/* The most bytes that a message can have. */
#define WIRE_MOST_BYTES INT32_MAX

/* Fails the ledger if that is more. */
bool wire_check_size(ledger *l, int64_t size);

/* The message of that kind, in the ledger's memory; or NULL after failing the ledger. Fields that
   the schema lacks are kept, and are written again by `wire_save`. */
void *wire_unpack(ledger *l, const ProtobufCMessageDescriptor *kind, const void *bytes,
                  size_t size);

/* The messages of that kind in a repeated field, which the schema may be too old to have. After a
   failure, `*count` is 0. */
ProtobufCMessage **wire_later_field(ledger *l, const ProtobufCMessage *message, unsigned number,
                                    const ProtobufCMessageDescriptor *kind, size_t *count);

/* Gives the file at `path` the model as its contents, in one step. */
bool wire_save(ledger *l, gy_context *context, const Onnx__ModelProto *model, const char *path);

#endif
