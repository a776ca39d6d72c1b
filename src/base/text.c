/* Appends to a text. The buffer always ends with a NUL, however much is cut off. */
#include "base/text.h"

#include <stdio.h>

text text_into(char *buffer, int64_t capacity) {
    text t = {buffer, buffer && capacity > 0 ? capacity : 0, 0};
    if (t.capacity) *buffer = '\0';
    return t;
}

void text_add(text *t, const char *format, ...) {
    size_t room = t->length < t->capacity ? (size_t)(t->capacity - t->length) : 0;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(room ? t->buffer + t->length : NULL, room, format, args);
    va_end(args);
    if (length > 0) t->length += length;
}

void text_add_escaped(text *t, const char *s) {
    for (const unsigned char *c = (const unsigned char *)s; *c; c++) {
        if (*c < ' ' || *c == 0x7F)
            text_add(t, "\\\\x%02x", *c);
        else
            text_add(t, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
}
