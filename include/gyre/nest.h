/* Nests: trees of tuples and dicts. Anything else is a leaf, None included. A nest can be 64 deep,
   and have 16 million leaves, counting empty tuples and dicts. */
#ifndef GYRE_NEST_H
#define GYRE_NEST_H

#include "gyre/trace.h"

typedef struct gy_entry {
    const char *key;
    gy_value value;
} gy_entry;

/* Any number of items, of any kind. */
GY_API gy_value gy_tuple(gy_trace *t, const gy_value *items, int64_t count);

/* Keys are copied, must differ, and are kept in sorted order. */
GY_API gy_value gy_dict(gy_trace *t, const gy_entry *entries, int64_t count);

/* Builds a nest from the paths of its leaves, as `gy_field` writes them. Parts that are all
   numbers make a tuple, with None in the gaps; other parts make a dict. No entries give None. */
GY_API gy_value gy_nest(gy_trace *t, const gy_entry *leaves, int64_t count);

/* The number of items of a tuple or a dict. */
GY_API int64_t gy_length(gy_value nest);

/* The item at a position of a tuple or a dict. */
GY_API gy_value gy_at(gy_value nest, int64_t position);

/* The key at a position of a dict. The text lasts as long as the trace; it is "" on failure. */
GY_API const char *gy_key(gy_value dict, int64_t position);

/* A missing key is an error. */
GY_API gy_value gy_get(gy_value dict, const char *key);

/* The leaves in order, as a tuple. A dict's leaves come in the sorted order of its keys, None
   counts as a leaf, and slices count as one. A "position" in an error message counts leaves in this
   order, from 0. */
GY_API gy_value gy_flatten(gy_trace *t, gy_value nest);

/* `like`, with each leaf replaced by the next item of the tuple `leaves`. */
GY_API gy_value gy_unflatten(gy_value like, gy_value leaves);

/* The path of a leaf, counted as in `gy_flatten`. The text lasts like that of `gy_key`. */
GY_API const char *gy_path(gy_value nest, int64_t leaf);

/* A nest like each item of the tuple `nests`, which must all have one structure. For each leaf in
   order, `fn` gets a tuple with that leaf of every nest, and what it returns takes its place. A
   None in the first nest stays None, and `fn` is not called for it. */
GY_API gy_value gy_map_nest(gy_trace *t, gy_fn fn, gy_value nests, void *user);

/* GY_TUPLE(t, h, c) and GY_DICT(t, {"h", h}, {"c", c}). */
#ifndef __cplusplus
#define GY_TUPLE(t, ...) gy_tuple(t, (gy_value[]){__VA_ARGS__}, GY_COUNT(gy_value, __VA_ARGS__))
#define GY_DICT(t, ...) gy_dict(t, (gy_entry[]){__VA_ARGS__}, GY_COUNT(gy_entry, __VA_ARGS__))
#endif

#endif
