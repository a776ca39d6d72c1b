/* Unpacks the bytes of a compressed stream. */
#ifndef GYRE_IO_INFLATE_H
#define GYRE_IO_INFLATE_H

#include "io/stream.h"

/* If this sets the stream's `inflater`, even as it fails, `inflate_end` must follow. */
bool inflate_start(stream *s);
void inflate_end(stream *s);

/* As `stream_read_some`, without counting or summing what it gives. */
int64_t inflate_some(stream *s, uint8_t *out, int64_t size);

#endif
