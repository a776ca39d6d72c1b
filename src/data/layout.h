/* A layout is what all the elements of a dataset have in common: paths, types, and shapes with open
   sizes.

   An open size is a negative number, its symbol. Sizes with one symbol are equal within each
   element, which lets a trace treat them as one run-time size. */
#ifndef GYRE_DATA_LAYOUT_H
#define GYRE_DATA_LAYOUT_H

#include "base/memory.h"
#include "gyre/dataset.h"

enum { MAX_LEAVES = 1024 };

typedef struct layout {
    VEC(gy_spec) leaves;     /* `bounds` has a size for every axis: GY_ANY if none is known */
    VEC(const char *) nones; /* the paths of the leaves that are None */
    int64_t symbols;         /* -1 to -symbols are in use */
} layout;

static inline int64_t layout_new_symbol(layout *l) { return -++l->symbols; }

/* Both copy the path, and fail if it is malformed or clashes with another. The new leaf needs
   bounds only for its open sizes. Errors go where the arena's do. */
bool layout_add(layout *l, arena *a, gy_spec leaf);
bool layout_add_none(layout *l, arena *a, const char *path);

/* Adds the leaves of `other` under `prefix`, with symbols of their own. */
bool layout_include(layout *l, arena *a, const char *prefix, const layout *other);

/* The number of the leaf, or -1 after setting `e`. */
int layout_find(const layout *l, const char *path, error *e);

/* Whether they differ in nothing but their bounds. */
bool layouts_alike(const layout *l, const layout *other);

uint64_t layout_hash(const layout *l);

/* The shape with GY_ANY for each symbol. */
gy_shape shape_without_symbols(gy_shape shape);

/* "prefix/path", or whichever of the two is not "". NULL if memory runs out. */
const char *path_join(arena *a, const char *prefix, const char *path);

#endif
