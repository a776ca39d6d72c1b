/* Plain and compressed streams: the only user of zlib among the array readers. */
#include "io/stream.h"

#include <inttypes.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    LARGEST_PIECE = 1 << 30, /* zlib counts in 32 bits */
    BEST_RATIO = 1032,       /* deflate's longest match, 258 bytes, takes at least two bits */
    GZIP_WRAPPER = 16,       /* added to zlib's window size, selects the gzip format */
};

static void *zlib_allocate(void *opaque, unsigned count, unsigned size) {
    stream *s = opaque;
    return memory_new(s->allocator, (size_t)count * size, s->error);
}

static void zlib_release(void *opaque, void *memory) {
    const stream *s = opaque;
    memory_free(s->allocator, memory);
}

bool stream_open(stream *s) {
    if (s->packing == PACKING_NONE) return true;
    z_stream *z = s->inflater = memory_new(s->allocator, sizeof *z, s->error);
    if (!z) return false;
    *z = (z_stream){.zalloc = zlib_allocate, .zfree = zlib_release, .opaque = s};
    int window = s->packing == PACKING_GZIP ? MAX_WBITS + GZIP_WRAPPER : -MAX_WBITS;
    return inflateInit2(z, window) == Z_OK || error_set(s->error, GY_IO_ERROR, "zlib cannot start");
}

void stream_close(stream *s) {
    if (s->inflater) (void)inflateEnd(s->inflater);
    memory_free(s->allocator, s->inflater);
    s->inflater = NULL;
}

static void pass_over(stream *s, int64_t size) {
    s->next += size;
    s->left -= size;
}

static void count_given(stream *s, const uint8_t *bytes, int64_t size) {
    s->given += size;
    if (s->summing && size > 0) s->crc = (uint32_t)crc32_z(s->crc, bytes, (size_t)size);
}

/* A gzip file may hold several members, as `cat` and bgzip make them, and end in zeros. */
static bool start_next_member(stream *s) {
    if (s->packing != PACKING_GZIP) return false;
    while (s->left > 0 && *s->next == 0) pass_over(s, 1);
    return s->left > 0 && inflateReset(s->inflater) == Z_OK;
}

static int64_t unpack(stream *s, uint8_t *out, int64_t size) {
    z_stream *z = s->inflater;
    int64_t done = 0;
    while (done < size && !s->ended) {
        z->next_in = s->next;
        z->avail_in = (unsigned)size_min(s->left, LARGEST_PIECE);
        z->next_out = out + done;
        z->avail_out = (unsigned)size_min(size - done, LARGEST_PIECE);
        int result = inflate(z, Z_NO_FLUSH);
        pass_over(s, z->next_in - s->next);
        done = z->next_out - out;

        if (result == Z_STREAM_END) {
            s->ended = !start_next_member(s);
        } else if (result == Z_BUF_ERROR) {
            error_set(s->error, GY_BAD_FILE, "truncated: the compressed data stops short");
            return -1;
        } else if (result != Z_OK) {
            error_set(s->error, GY_BAD_FILE, "the compressed data is damaged: %s",
                      z->msg ? z->msg : "no cause given");
            return -1;
        }
    }
    return done;
}

int64_t stream_read_some(stream *s, void *out, int64_t size) {
    if (s->packing == PACKING_NONE) {
        size = size_min(size, s->left);
        if (size > 0) memcpy(out, stream_borrow(s, size), (size_t)size);
        return size;
    }
    int64_t got = unpack(s, out, size);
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
    pass_over(s, size);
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
