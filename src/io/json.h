/* Reads and writes JSON, whatever the locale. A library will not do here: cJSON and Jansson take
   their allocator from a global, and ours belongs to the context. */
#ifndef GYRE_IO_JSON_H
#define GYRE_IO_JSON_H

#include "base/memory.h"
#include "base/text.h"

typedef enum json_kind {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
} json_kind;

typedef struct json {
    json_kind kind;
    const char *key;    /* NULL unless it is a member of an object */
    const char *string; /* NULL unless the value is a string */
    double number;      /* 0 or 1 for a bool */
    struct json *first, *next;
} json;

/* The one value that the text holds, in the arena. NULL if memory runs out, which goes to the
   arena's error, or if the text is no JSON; `*stop` then has the offset of the fault. Strings may
   not hold NUL, numbers have at most 63 characters, and values nest at most 64 deep. */
const json *json_parse(const char *source, size_t size, arena *a, size_t *stop);

/* The first member with this key; NULL if there is none, or if `object` is NULL or no object. */
const json *json_member(const json *object, const char *key);

/* NaN unless the text is one finite number. */
double json_parse_number(const char *source, size_t size);

/* A finite number, in digits that read back exactly. */
typedef struct number_text {
    char text[40];
} number_text;

number_text json_print_number(double value);

/* Appends a string, escaped and in quotes. */
void json_add_string(text *t, const char *string);

#endif
