/* protobuf-c recurses into nested messages without a limit, so a few kilobytes could overflow the
   stack. The bytes are therefore walked first, by the same descriptors. The walk also charges for
   each message, so a file of millions of empty ones is refused before their memory is taken. */
#include "wire.h"

#include <inttypes.h>
#include <string.h>

#include "gyre/binding.h"

/* Google's own readers stop here too. It lets graphs lie about 30 deep. */
enum { MOST_DEPTH = 100 };

typedef struct span {
    const uint8_t *at, *end;
} span;

static bool read_varint(span *s, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 70 && s->at < s->end; shift += 7) {
        uint8_t byte = *s->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

/* Moves past one field, and tells its key and the bytes that follow its length. */
static bool read_field(span *s, uint64_t *key, span *contents) {
    uint64_t size = 0, ignored;
    if (!read_varint(s, key) || *key >> 3 == 0 || *key > UINT32_MAX) return false;
    switch (*key & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        if (!read_varint(s, &ignored)) return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!read_varint(s, &size)) return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: size = 8; break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: size = 4; break;
    default: return false;
    }
    if (size > (uint64_t)(s->end - s->at)) return false;
    *contents = (span){s->at, s->at + size};
    s->at += size;
    return true;
}

static bool fail_as_damaged(ledger *l, const ProtobufCMessageDescriptor *kind) {
    return ledger_fail(l, GY_BAD_FILE,
                       "it is not ONNX, or is damaged or cut short: a %s is malformed",
                       kind->short_name);
}

/* Where a message that may appear once appears again, protobuf-c merges the two, in time that is
   quadratic in their number. No writer of ONNX does that, so it is refused. */
static bool check_message(ledger *l, const ProtobufCMessageDescriptor *kind, span s, int depth) {
    if (depth > MOST_DEPTH)
        return ledger_fail(l, GY_BAD_FILE, "its messages are nested more than %d deep", MOST_DEPTH);
    if (!ledger_charge(l, (int64_t)kind->sizeof_message)) return false;
    uint64_t seen = 0;
    while (s.at < s.end) {
        uint64_t key;
        span contents;
        if (!read_field(&s, &key, &contents)) return fail_as_damaged(l, kind);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(kind, (unsigned)(key >> 3));
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        uint64_t bit = UINT64_C(1) << (field - kind->fields) % 64;
        if (field->label != PROTOBUF_C_LABEL_REPEATED && seen & bit)
            return fail_as_damaged(l, kind);
        seen |= bit;
        if (!check_message(l, field->descriptor, contents, depth + 1)) return false;
    }
    return true;
}

static void *allocate(void *l, size_t size) { return ledger_new(l, 1, size); }
static void keep(void *l, void *memory) { (void)l, (void)memory; }

bool wire_check_size(ledger *l, int64_t size) {
    return size <= WIRE_MOST_BYTES ||
           ledger_fail(l, GY_BAD_FILE, "it has %" PRId64 " bytes, and ONNX allows 2 GiB", size);
}

void *wire_unpack(ledger *l, const ProtobufCMessageDescriptor *kind, const void *bytes,
                  size_t size) {
    const uint8_t *start = size ? bytes : "";
    int64_t used = l->used;
    bool is_sound =
        wire_check_size(l, (int64_t)size) && check_message(l, kind, (span){start, start + size}, 0);
    l->used = used;
    if (!is_sound) return NULL;
    ProtobufCAllocator allocator = {allocate, keep, l};
    void *message = protobuf_c_message_unpack(kind, &allocator, size, start);
    if (!message) fail_as_damaged(l, kind);
    return message;
}

ProtobufCMessage **wire_later_field(ledger *l, const ProtobufCMessage *message, unsigned number,
                                    const ProtobufCMessageDescriptor *kind, size_t *count) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    ProtobufCMessage **found;
    if (field) {
        memcpy(count, (const char *)message + field->quantifier_offset, sizeof *count);
        memcpy(&found, (const char *)message + field->offset, sizeof found);
        return found;
    }
    *count = 0;
    found = LEDGER_NEW(l, ProtobufCMessage *, message->n_unknown_fields);
    for (unsigned i = 0; found && l->status == GY_OK && i < message->n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *unknown = &message->unknown_fields[i];
        if (unknown->tag != number || unknown->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            continue;
        span s = {unknown->data, unknown->data + unknown->len};
        if (read_varint(&s, &(uint64_t){0}))
            found[(*count)++] = wire_unpack(l, kind, s.at, (size_t)(s.end - s.at));
    }
    if (l->status != GY_OK) *count = 0;
    return found;
}

bool wire_save(ledger *l, gy_context *context, const Onnx__ModelProto *model, const char *path) {
    size_t size = onnx__model_proto__get_packed_size(model);
    if (size > WIRE_MOST_BYTES)
        return ledger_fail(l, GY_INVALID, "the model has %zu bytes, and ONNX allows 2 GiB", size);
    uint8_t *bytes = LEDGER_NEW(l, uint8_t, size);
    if (!bytes) return false;
    onnx__model_proto__pack(model, bytes);
    gy_status status = gy_file_write(context, path, bytes, (int64_t)size);
    return status == GY_OK || ledger_fail(l, status, "%s", gy_context_message(context));
}
