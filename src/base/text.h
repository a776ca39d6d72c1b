/* Builds a text in the caller's buffer as snprintf does: what does not fit is left out, but is
   counted in the length. */
#ifndef GYRE_BASE_TEXT_H
#define GYRE_BASE_TEXT_H

#include "base/error.h"

typedef struct text {
    char *buffer;
    int64_t capacity, length;
} text;

/* A NULL buffer has no capacity. */
text text_into(char *buffer, int64_t capacity);

void text_add(text *t, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends text that came from the user, escaped so that it is safe between double quotes and on a
   terminal. */
void text_add_escaped(text *t, const char *s);

#endif
