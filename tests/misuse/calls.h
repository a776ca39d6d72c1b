/* What write_calls.py makes of the public headers: their types, and a call of each function. */
#ifndef GYRE_TESTS_MISUSE_CALLS_H
#define GYRE_TESTS_MISUSE_CALLS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum sort {
    OTHER,
    FLAG,
    INTEGER,
    NUMBER,
    ENUM,
    STATUS,
    OWN_SIZE, /* with which a struct of options begins */
    TEXT,
    SHAPE,
    VALUE,
    CALLBACK,
    TRACED_FN,
    OBJECT,
    POINTER,
    STRUCT,
} sort;

typedef struct type {
    const char *name;
    size_t size;
    sort sort;
    int kind;                     /* of an object */
    const struct type *target;    /* of a pointer */
    const struct member *members; /* of a struct; the last has no name */
} type;

typedef struct member {
    const char *name;
    const type *type;
    size_t offset;
} member;

typedef struct argument {
    const char *name;
    const type *type;
    void *place;
    bool is_output;
} argument;

/* Each sets up sound arguments, and makes its call between these two, which main.c defines. The
   first may change the arguments, or call it off. The last argument and function have no name. */
typedef struct function {
    const char *name;
    void (*call)(void);
} function;

bool call_begins(const argument *arguments);
void call_ends(const type *returned, const void *result);

extern const function functions[];

#endif
