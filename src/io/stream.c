/* Reads streams. Plain bytes are handled here, and compressed ones are passed to inflate.c. */
#include "io/stream.h"

#include <inttypes.h>
#include <string.h>

#include "base/crc.h"
#include "io/inflate.h"

enum { BEST_RATIO = 1032 }; /* deflate's longest match, 258 bytes, takes at least two bits */

bool stream_open(stream *s) { return s->packing == PACKING_NONE || inflate_start(s); }

void stream_close(stream *s) {
    if (s->inflater) inflate_end(s);
}

static void count_given(stream *s, const uint8_t *bytes, int64_t size) {
    s->given += size;
    if (s->summing) s->crc = crc_add(s->crc, bytes, (size_t)size);
}

int64_t stream_read_some(stream *s, void *out, int64_t size) {
    if (s->packing == PACKING_NONE) {
        size = size_min(size, s->left);
        if (size > 0) memcpy(out, stream_borrow(s, size), (size_t)size);
        return size;
    }
    int64_t got = inflate_some(s, out, size);
    if (got > 0) count_given(s, out, got);
    return got;
}

bool stream_read(stream *s, void *out, int64_t size, const char *what) {
    return stream_read_some(s, out, size) == size ||
           error_set(s->error, GY_BAD_FILE,
                     "truncated: it ends within the %s, after %" PRId64 " bytes", what, s->given);
}

const uint8_t *stream_borrow(stream *s, int64_t size) {
    const uint8_t *bytes = s->next;
    s->next += size;
    s->left -= size;
    count_given(s, bytes, size);
    return bytes;
}

int64_t stream_most(const stream *s) {
    /* zlib may hold a few bytes that it has taken and not yet unpacked. */
    return s->packing == PACKING_NONE ? s->left : size_mul(size_add(s->left, 16), BEST_RATIO);
}

bool stream_finish(stream *s) {
    uint8_t extra;
    int64_t expected = s->given;
    return stream_read_some(s, &extra, 1) == 0 ||
           error_set(s->error, GY_BAD_FILE,
                     "there is more than the %" PRId64 " bytes that its header describes",
                     expected);
}
