/* Builds and compares layouts. No path in a layout is empty in part, repeated, or inside another,
   so the leaves always form a nest. */
#include "data/layout.h"

#include <stdio.h>
#include <string.h>

#include "base/map.h"

/* Whether `path` is `outer` or lies inside it. */
static bool is_within(const char *path, const char *outer) {
    size_t size = strlen(outer);
    return size == 0 || (strncmp(path, outer, size) == 0 && (!path[size] || path[size] == '/'));
}

static bool check_apart(const char *path, const char *other, error *e) {
    if (strcmp(path, other) == 0)
        return error_set(e, GY_INVALID, "two leaves have the path \"%s\"", path);
    return !(is_within(path, other) || is_within(other, path)) ||
           error_set(e, GY_INVALID, "the leaves \"%s\" and \"%s\" clash: one would hold the other",
                     other, path);
}

static const char *claim_path(const layout *l, arena *a, const char *path) {
    if (!path) {
        error_set(a->error, GY_INVALID, "a path is NULL");
    } else if (*path && (*path == '/' || strstr(path, "//") || path[strlen(path) - 1] == '/')) {
        error_set(a->error, GY_INVALID, "the path \"%s\" has an empty part", path);
    } else if (l->leaves.count + l->nones.count == MAX_LEAVES) {
        error_set(a->error, GY_INVALID, "an element may have at most %d leaves", MAX_LEAVES);
    } else {
        for (int i = 0; i < l->leaves.count; i++) check_apart(path, l->leaves.at[i].path, a->error);
        for (int i = 0; i < l->nones.count; i++) check_apart(path, l->nones.at[i], a->error);
    }
    return a->error->status == GY_OK ? arena_string(a, path) : NULL;
}

bool layout_add(layout *l, arena *a, gy_spec leaf) {
    leaf.path = claim_path(l, a, leaf.path);
    leaf.bounds.rank = leaf.shape.rank;
    for (int64_t axis = 0; axis < GY_MAX_RANK; axis++) {
        if (axis >= leaf.shape.rank) leaf.shape.dims[axis] = 0;
        if (leaf.shape.dims[axis] >= 0) leaf.bounds.dims[axis] = leaf.shape.dims[axis];
    }
    return leaf.path && VEC_PUSH(a, l->leaves, leaf);
}

bool layout_add_none(layout *l, arena *a, const char *path) {
    path = claim_path(l, a, path);
    return path && VEC_PUSH(a, l->nones, path);
}

bool layout_include(layout *l, arena *a, const char *prefix, const layout *other) {
    for (int i = 0; i < other->leaves.count; i++) {
        gy_spec leaf = other->leaves.at[i];
        for (int64_t axis = 0; axis < leaf.shape.rank; axis++)
            if (leaf.shape.dims[axis] < 0) leaf.shape.dims[axis] -= l->symbols;
        leaf.path = path_join(a, prefix, leaf.path);
        if (!layout_add(l, a, leaf)) return false;
    }
    l->symbols += other->symbols;
    for (int i = 0; i < other->nones.count; i++)
        if (!layout_add_none(l, a, path_join(a, prefix, other->nones.at[i]))) return false;
    return true;
}

int layout_find(const layout *l, const char *path, error *e) {
    for (int i = 0; path && i < l->leaves.count; i++)
        if (strcmp(l->leaves.at[i].path, path) == 0) return i;
    if (e->status != GY_OK) return -1;
    error_set(e, GY_INVALID, "no leaf has the path \"%s\"; there are:", path ? path : "(NULL)");
    for (int i = 0; i < l->leaves.count; i++) error_append(e, " \"%s\"", l->leaves.at[i].path);
    return -1;
}

static bool leaves_alike(const gy_spec *a, const gy_spec *b) {
    return strcmp(a->path, b->path) == 0 && a->dtype == b->dtype &&
           memcmp(&a->shape, &b->shape, sizeof a->shape) == 0;
}

bool layouts_alike(const layout *l, const layout *other) {
    bool alike = l->leaves.count == other->leaves.count && l->nones.count == other->nones.count;
    for (int i = 0; alike && i < l->leaves.count; i++)
        alike = leaves_alike(&l->leaves.at[i], &other->leaves.at[i]);
    for (int i = 0; alike && i < l->nones.count; i++)
        alike = strcmp(l->nones.at[i], other->nones.at[i]) == 0;
    return alike;
}

uint64_t layout_hash(const layout *l) {
    uint64_t hash = 0;
    FOR_EACH (const gy_spec, leaf, l->leaves) {
        int64_t dtype = leaf->dtype;
        hash = hash_bytes(hash, leaf->path, strlen(leaf->path) + 1);
        hash = hash_bytes(hash, &dtype, sizeof dtype);
        hash = hash_bytes(hash, &leaf->shape, sizeof leaf->shape);
    }
    return hash;
}

gy_shape shape_without_symbols(gy_shape shape) {
    for (int64_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0) shape.dims[axis] = GY_ANY;
    return shape;
}

const char *path_join(arena *a, const char *prefix, const char *path) {
    size_t size = strlen(prefix) + strlen(path) + 2;
    char *joined = ARENA_NEW(a, char, size);
    if (joined) (void)snprintf(joined, size, "%s%s%s", prefix, *prefix && *path ? "/" : "", path);
    return joined;
}
