/* Hashes a pipeline by walking its tree of stages. Arrays go through CRC-32, which is fast enough
   to read large ones. */
#include "data/element_digest.h"

#include "base/crc.h"
#include "data/tensor.h"

static uint64_t mix(uint64_t hash, uint64_t word) { return hash_bytes(hash, &word, sizeof word); }

uint64_t digest_bytes(uint64_t hash, const void *data, int64_t bytes) {
    enum { PIECE = 1 << 16, MOST_PIECES = 1 << 12 };
    int64_t stride = size_max(bytes / MOST_PIECES, PIECE);
    uint32_t crc = 0;
    for (int64_t at = 0; at < bytes; at += stride)
        crc = crc_add(crc, (const char *)data + at, (size_t)size_min(PIECE, bytes - at));
    return mix(hash, crc);
}

/* The identity tells of sizes, seeds and transforms, and this adds the values. */
static uint64_t digest_of(stage *s, bool *is_foreseeable) {
    if (s->kind->digest && !s->digest) s->digest = s->kind->digest(s);
    if (s->input_count == 0 && !s->digest) *is_foreseeable = false;
    uint64_t hash = mix(s->identity.of_any_seed, s->digest);
    for (int i = 0; i < s->input_count; i++)
        hash = mix(hash, digest_of(s->inputs[i], is_foreseeable));
    return hash;
}

static uint64_t digest_of_whole(stage *s, int64_t readers) {
    if (s->sharers == readers) return digest_of(s->inputs[0], &(bool){true});
    uint64_t hash = 0;
    for (int i = 0; i < s->input_count; i++) {
        uint64_t part = digest_of_whole(s->inputs[i], readers);
        if (part) hash = mix(hash, part);
    }
    return hash;
}

digests digests_of(stage *s, int64_t readers) {
    bool is_foreseeable = true;
    uint64_t own = digest_of(s, &is_foreseeable);
    return (digests){is_foreseeable ? own : 0, digest_of_whole(s, readers)};
}

int64_t digest_of_arrays(const stage *s) {
    bool has_arrays = s->input_count == 0 && s->indexed && s->kind->digest;
    uint64_t hash = has_arrays ? s->kind->digest(s) : 0;
    for (int i = 0; i < s->input_count; i++) {
        int64_t part = digest_of_arrays(s->inputs[i]);
        if (part) hash = hash ? mix(hash, (uint64_t)part) : (uint64_t)part;
    }
    return (int64_t)(hash & INT64_MAX);
}

int64_t digest_of_element(const stage *s, const cell *cells) {
    uint64_t hash = 0;
    for (const cell *c = cells; c < cells + s->layout.leaves.count; c++)
        hash = digest_bytes(hash, c->tensor.data, tensor_bytes(&c->tensor));
    return (int64_t)(hash & INT64_MAX);
}
