/* Pairs the leaves of a host nest with those that are expected, by name or by position. */
#ifndef GYRE_DATA_PAIRING_H
#define GYRE_DATA_PAIRING_H

#include "base/memory.h"
#include "gyre/dataset.h"

/* A nest's leaves, in an arena. Those of a flat tuple are in order, with None in its gaps. */
typedef struct host_nest {
    const char *name; /* for messages, such as "x" */
    gy_field *leaves;
    int count;
    bool is_dict;
} host_nest;

/* Checks the user's fields, and reads them as a nest; a lone None counts as no leaf. Errors go
   where the arena's do, here and below. */
bool nest_read(arena *a, const char *name, const gy_field *fields, int64_t count, host_nest *out);

/* Unless the nest is a dict or is empty, it must have one leaf for each of the `count` `what`. */
bool nest_check_count(const host_nest *nest, int count, const char *what, error *e);

/* The leaf that goes with the one of that path and position; NULL if there is none. */
const gy_field *nest_partner(const host_nest *nest, const char *path, int position);

/* Replaces the nest with one that has the paths and ranks of `expected`. */
bool nest_conform(arena *a, host_nest *nest, const gy_spec *expected, int count, bool may_be_none);

/* A leaf's name for a message, such as "x" or "x/image". */
const char *nest_label(arena *a, const host_nest *nest, const char *path);

#endif
