/* C source in the making. After a failure, which the arena notes, all of these do nothing. */
#ifndef GYRE_C_SOURCE_H
#define GYRE_C_SOURCE_H

#include "base/memory.h"

/* Fill in the arena and zero the rest. */
typedef struct source {
    arena *arena;
    char *text; /* NULL while it is empty */
    int64_t length, capacity;
    int depth;
} source;

/* Adds a line. One that ends with '{' indents those after it, up to one that begins with '}'. */
void say(source *s, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds text as it is; NULL is none. */
void paste(source *s, const char *text);

/* The texts below last as long as the arena, and are never NULL. */
const char *spell(arena *a, const char *format, ...) PRINTF_LIKE(2, 3);

/* Element i as a C constant that reads back exactly, in any locale. */
const char *spell_number(arena *a, gy_dtype dtype, const void *data, int64_t i);

/* The user's text, made safe to stand in a string literal or a comment. */
const char *spell_escaped(arena *a, const char *text);

/* "f32" and so on, where a bool is a "u8". */
const char *c_type(gy_dtype dtype);

/* Elements with commas after them, in lines. */
void say_elements(source *s, gy_dtype dtype, const void *data, int64_t count);

#endif
