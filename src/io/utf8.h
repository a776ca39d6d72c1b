/* Checks that text is UTF-8, which JSON and protocol buffers require of their strings. */
#ifndef GYRE_IO_UTF8_H
#define GYRE_IO_UTF8_H

#include <stdbool.h>
#include <stddef.h>

/* The length of the character that `size` bytes begin with; 0 if they begin with none. */
size_t utf8_next(const char *text, size_t size);

bool utf8_is_valid(const char *text, size_t size);

#endif
