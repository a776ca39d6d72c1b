/* Reads a range of memory in order, unpacking it on the way if it is compressed. */
#ifndef GYRE_IO_STREAM_H
#define GYRE_IO_STREAM_H

#include "base/memory.h"

typedef enum packing { PACKING_NONE, PACKING_DEFLATE, PACKING_GZIP } packing;

typedef struct stream {
    const gy_allocator *allocator;
    error *error;
    packing packing;
    const uint8_t *next; /* the `left` stored bytes that are still to be read */
    int64_t left;

    int64_t given; /* bytes handed out so far */
    bool summing;  /* whether to keep the CRC-32 of those bytes */
    uint32_t crc;
    bool ended;
    void *inflater;
} stream;

/* Fill in the first five fields and zero the rest. Close the stream even if this fails. */
bool stream_open(stream *s);
void stream_close(stream *s);

/* Reads up to `size` bytes, and fewer only at the end. Returns their number, or -1 on failure. */
int64_t stream_read_some(stream *s, void *out, int64_t size);

/* Fails if the stream ends first, and then names `what` was being read. */
bool stream_read(stream *s, void *out, int64_t size, const char *what);

/* Skips `size` bytes without copying them, and returns where they lie. The stream must not be
   compressed, and must have that many left. */
const uint8_t *stream_borrow(stream *s, int64_t size);

/* The most that the stream can still give. */
int64_t stream_most(const stream *s);

/* Fails unless everything has been read, and gzip's checksum agrees. */
bool stream_finish(stream *s);

#endif
