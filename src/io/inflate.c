/* Unpacks deflate and gzip data with zlib, whose memory comes from the stream's allocator. */
#include "io/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    LARGEST_PIECE = 1 << 30, /* zlib counts in 32 bits */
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

bool inflate_start(stream *s) {
    z_stream *z = s->inflater = memory_new(s->allocator, sizeof *z, s->error);
    if (!z) return false;
    *z = (z_stream){.zalloc = zlib_allocate, .zfree = zlib_release, .opaque = s};
    int window = s->packing == PACKING_GZIP ? MAX_WBITS + GZIP_WRAPPER : -MAX_WBITS;
    return inflateInit2(z, window) == Z_OK || error_set(s->error, GY_IO_ERROR, "zlib cannot start");
}

void inflate_end(stream *s) {
    (void)inflateEnd(s->inflater);
    memory_free(s->allocator, s->inflater);
    s->inflater = NULL;
}

static void pass_over(stream *s, int64_t size) {
    s->next += size;
    s->left -= size;
}

/* A gzip file may hold several members, as `cat` and bgzip make them, and end in zeros. */
static bool start_next_member(stream *s) {
    if (s->packing != PACKING_GZIP) return false;
    while (s->left > 0 && *s->next == 0) pass_over(s, 1);
    return s->left > 0 && inflateReset(s->inflater) == Z_OK;
}

int64_t inflate_some(stream *s, uint8_t *out, int64_t size) {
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
