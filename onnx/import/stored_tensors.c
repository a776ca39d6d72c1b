/* A tensor's elements are either raw bytes or a list of numbers, in a field that depends on their
   type. Where they already lie as Gyre needs them, they are not copied. */
#include "import/stored_tensors.h"

#include <inttypes.h>

#include "import/element_types.h"
#include "import/model_files.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "ONNX's raw data is little-endian, and is used as it lies"
#endif

typedef struct elements {
    void *at;
    int64_t count; /* -1 if the bytes make no whole number of them */
    int bytes;     /* of each */
} elements;

static elements elements_of(const Onnx__TensorProto *p) {
    int bytes = element_type_of(p->data_type)->bytes;
    if (p->has_raw_data) {
        int64_t size = (int64_t)p->raw_data.len;
        return (elements){p->raw_data.data, size % bytes ? -1 : size / bytes, bytes};
    }
    switch (p->data_type) {
    case ONNX_FLOAT: return (elements){p->float_data, (int64_t)p->n_float_data, 4};
    case ONNX_DOUBLE: return (elements){p->double_data, (int64_t)p->n_double_data, 8};
    case ONNX_INT64: return (elements){p->int64_data, (int64_t)p->n_int64_data, 8};
    case ONNX_UINT32: return (elements){p->uint64_data, (int64_t)p->n_uint64_data, 8};
    default: return (elements){p->int32_data, (int64_t)p->n_int32_data, 4};
    }
}

/* The first bytes of an element of a list are the same as its raw bytes would be. */
static void decode_element(onnx_type type, const void *from, void *out, int64_t i) {
    const uint8_t *b = from;
    switch (type) {
    case ONNX_BOOL: ((uint8_t *)out)[i] = *b != 0; break;
    case ONNX_UINT8: ((uint8_t *)out)[i] = *b; break;
    case ONNX_INT8: ((int32_t *)out)[i] = (*b ^ 0x80) - 0x80; break;
    case ONNX_UINT16: ((int32_t *)out)[i] = b[0] | b[1] << 8; break;
    case ONNX_INT16: ((int32_t *)out)[i] = (int16_t)(b[0] | b[1] << 8); break;
    case ONNX_UINT32:
        ((int64_t *)out)[i] = b[0] | b[1] << 8 | b[2] << 16 | (int64_t)b[3] << 24;
        break;
    default: ((float *)out)[i] = float_from_half((uint16_t)(b[0] | b[1] << 8), type);
    }
}

bool decode_tensor(ledger *l, const char *model_path, Onnx__TensorProto *proto, gy_tensor *out) {
    onnx_type type = proto->data_type;
    const element_type *e = element_type_of(type);
    *out = (gy_tensor){e->dtype, {(int64_t)proto->n_dims}};
    for (size_t i = 0; i < proto->n_dims; i++) out->shape.dims[i] = proto->dims[i];
    int64_t count = gy_shape_count(out->shape);
    if (count < 0 || count > INT64_MAX / 8)
        return ledger_fail(l, GY_BAD_FILE, "tensor \"%.100s\" has an impossible shape",
                           text_of(proto->name));
    bool is_external = proto->has_data_location &&
                       proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    if (is_external && !read_external_data(l, model_path, proto, count * e->bytes)) return false;

    elements given = elements_of(proto);
    if (given.count != count)
        return ledger_fail(l, GY_BAD_FILE,
                           "tensor \"%.100s\" does not have the %" PRId64
                           " elements that its shape calls for",
                           text_of(proto->name), count);
    bool fits = type == type_like(e->dtype) && type != ONNX_BOOL && given.bytes == e->bytes;
    out->data = fits && count ? given.at : ledger_new(l, count, (size_t)gy_dtype_size(e->dtype));
    for (int64_t i = 0; out->data && !fits && i < count; i++)
        decode_element(type, (char *)given.at + i * given.bytes, out->data, i);
    return out->data != NULL;
}

bool encode_tensor(ledger *l, Onnx__TensorProto *proto, gy_tensor floats) {
    int64_t count = gy_shape_count(floats.shape);
    int bytes = element_type_of(proto->data_type)->bytes;
    uint16_t *halves = bytes == 2 ? LEDGER_NEW(l, uint16_t, count) : NULL;
    if (bytes == 2 && !halves) return false;
    for (int64_t i = 0; halves && i < count; i++)
        halves[i] = half_from_float(((const float *)floats.data)[i], proto->data_type);
    proto->raw_data =
        (ProtobufCBinaryData){(size_t)(count * bytes), halves ? (void *)halves : floats.data};
    proto->has_raw_data = true;
    proto->n_float_data = proto->n_double_data = proto->n_int32_data = 0;
    return true;
}
