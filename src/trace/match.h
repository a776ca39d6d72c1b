/* Checks that two nests agree, and says where they do not. */
#ifndef GYRE_TRACE_MATCH_H
#define GYRE_TRACE_MATCH_H

#include "trace/object.h"

typedef struct match {
    gy_trace *t;
    const object *nest;         /* either one, for paths */
    const char *first, *second; /* what each is to the user */
} match;

/* If `strict`, tuples differ from dicts, and keys count. */
bool match_structure(const match *m, const object *a, const object *b, bool strict);

/* Fails with the leaf's position and path, both sides, and `hint`. Returns false. */
bool match_fail(const match *m, int leaf, const object *a, const object *b, const char *hint);

/* Checks that two leaves have one kind, type and rank, after converting literals, and with
   `widen` the indices of slices. */
bool match_leaves(const match *m, int leaf, object **a, object **b, bool widen);

/* What holds of an array that is one of the two, outside `region`, which may be NULL. */
element_info element_merge(element_info a, element_info b, const ir_region *region);

#endif
