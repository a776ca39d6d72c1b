/* Turns a user's file into text: UTF-8 in NFC, whose lines end with "\n". */
#ifndef CLI_DECODE_H
#define CLI_DECODE_H

#include "base/allocation.h"

/* The most that a file may hold, after gzip is undone. */
enum { LARGEST_FILE_MIB = 256 };

/* The bytes of a file, which may be gzipped. "-" is standard input. */
bool source_read_bytes(const char *path, buffer *bytes);

/* `encoding` is one that iconv knows, or NULL to go by the content. `likely` is the one to take
   where the content does not tell, or NULL. */
bool source_read(const char *path, const char *encoding, const char *likely, buffer *text);

/* The same for bytes that have been read, which it takes over. */
bool source_decode(const char *path, buffer bytes, const char *encoding, const char *likely,
                   buffer *text);

/* Appends UTF-8 in NFC, and with "\n" for every kind of line end. */
void append_normalised(buffer *b, const char *text);

bool is_zip(const buffer *bytes);

#endif
