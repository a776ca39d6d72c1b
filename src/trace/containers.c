/* Implements the public functions on tuples and dicts. A dict keeps its items sorted by key, and
   equal keys are one pointer. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sort.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/keeper.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/tracer.h"
#include "trace/tree.h"

enum { MAX_ITEMS = 1 << 24 };

static item *items_new(gy_trace *t, const void *given, int64_t count) {
    if (count < 0 || count > MAX_ITEMS)
        ir_fail(t->g, "a nest cannot have %" PRId64 " items", count);
    if (count && !given) ir_fail(t->g, "the items are NULL");
    return trace_failed(t) ? NULL : ARENA_NEW(trace_temporary(t), item, count);
}

gy_value gy_tuple(gy_trace *t, const gy_value *items, int64_t count) {
    call c;
    if (!call_on(&c, "tuple", t)) return c.failure;
    item *held = items_new(t, items, count);
    for (int64_t i = 0; held && i < count; i++) held[i].value = handle_object(t, items[i]);
    return handle_new(t, object_nest(t, GY_KIND_TUPLE, held, count));
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const item *)a)->key, ((const item *)b)->key);
}

static object *dict_of(gy_trace *t, item *items, int64_t count) {
    if (trace_failed(t)) return &t->poison;
    sort_items(items, count, sizeof *items, by_key);
    for (int64_t i = 1; i < count; i++)
        if (items[i].key == items[i - 1].key)
            ir_fail(t->g, "the key \"%s\" is repeated", items[i].key);
    return object_nest(t, GY_KIND_DICT, items, count);
}

static item *items_of(gy_trace *t, const gy_entry *entries, int64_t count) {
    item *items = items_new(t, entries, count);
    for (int64_t i = 0; items && i < count; i++) {
        const char *key = entries[i].key;
        if (!key) ir_fail(t->g, "a key is NULL");
        if (key)
            items[i] = (item){keeper_string(t->keeper, key, strlen(key)),
                              handle_object(t, entries[i].value)};
    }
    return trace_failed(t) ? NULL : items;
}

gy_value gy_dict(gy_trace *t, const gy_entry *entries, int64_t count) {
    call c;
    if (!call_on(&c, "dict", t)) return c.failure;
    return handle_new(t, dict_of(t, items_of(t, entries, count), count));
}

/* ---- From paths */

/* -1 unless the key is a position as `gy_path` would write it. */
static int64_t position_in(const char *key) {
    size_t digits = strspn(key, "0123456789");
    if (!digits || digits > 6 || key[digits] || (digits > 1 && *key == '0')) return -1;
    return strtol(key, NULL, 10);
}

static object *tuple_or_dict(gy_trace *t, item *items, int count) {
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        if (position_in(items[i].key) < 0) return dict_of(t, items, count);
        length = size_max(length, position_in(items[i].key) + 1);
    }
    item *placed = items_new(t, items, length);
    for (int64_t i = 0; placed && i < length; i++) placed[i].value = &t->none;
    for (int i = 0; placed && i < count; i++)
        placed[position_in(items[i].key)].value = items[i].value;
    return object_nest(t, GY_KIND_TUPLE, placed, length);
}

/* Orders paths by their first part alone. Plain order would not keep those with the same first part
   together, since '-' sorts below '/'. */
static int by_first_part(const void *a, const void *b) {
    const char *x = ((const item *)a)->key, *y = ((const item *)b)->key;
    size_t m = strcspn(x, "/"), n = strcspn(y, "/");
    return m != n ? (m > n) - (m < n) : strncmp(x, y, m);
}

/* The keys of `leaves` are what is left of their paths. */
static object *from_paths(gy_trace *t, item *leaves, int count, int depth) {
    if (count == 1 && !*leaves->key) return leaves->value;
    if (depth > 64) ir_fail(t->g, "a path has too many parts");
    item *items = items_new(t, leaves, count);
    if (!items) return &t->poison;
    sort_items(leaves, count, sizeof *leaves, by_first_part);
    int groups = 0;
    for (int first = 0, end = 0; first < count && !trace_failed(t); first = end) {
        while (end < count && by_first_part(&leaves[first], &leaves[end]) == 0) end++;
        size_t length = strcspn(leaves[first].key, "/");
        items[groups].key = keeper_string(t->keeper, leaves[first].key, length);
        for (int i = first; i < end; i++) {
            if (!leaves[i].key[length] && (end - first > 1 || !length))
                ir_fail(t->g, "the path \"%s\" is repeated, or is part of another", leaves[i].key);
            leaves[i].key += length + (leaves[i].key[length] == '/');
        }
        items[groups++].value = from_paths(t, leaves + first, end - first, depth + 1);
    }
    return trace_failed(t) ? &t->poison : tuple_or_dict(t, items, groups);
}

gy_value gy_nest(gy_trace *t, const gy_entry *leaves, int64_t count) {
    call c;
    if (!call_on(&c, "nest", t)) return c.failure;
    item *items = items_of(t, leaves, count);
    return handle_new(t, items && count ? from_paths(t, items, (int)count, 0) : &t->none);
}

/* ---- Looking inside */

static bool call_nest(call *c, const char *name, gy_value nest) {
    if (!call_objects(c, name, &nest, 1)) return false;
    if (object_is_nest(c->objects[0])) return true;
    ir_fail(c->g, "it needs a tuple or a dict, not %s", object_name(c->objects[0]).text);
    c->failure = handle_new(c->t, NULL);
    return false;
}

static bool in_range(const call *c, int64_t position, int64_t count) {
    if (position < 0 || position >= count)
        ir_fail_with(c->g, GY_OUT_OF_RANGE, "position %" PRId64 " is out of range for %s", position,
                     object_name(c->objects[0]).text);
    return !ir_failed(c->g);
}

int64_t gy_length(gy_value nest) {
    call c;
    return call_nest(&c, "length", nest) ? c.objects[0]->count : 0;
}

gy_value gy_at(gy_value nest, int64_t position) {
    call c;
    if (!call_nest(&c, "at", nest)) return c.failure;
    const object *o = c.objects[0];
    return handle_new(c.t, in_range(&c, position, o->count) ? o->items[position].value : NULL);
}

const char *gy_key(gy_value dict, int64_t position) {
    call c;
    if (!call_objects(&c, "key", &dict, 1) || !is_kind(c.t, c.objects[0], GY_KIND_DICT)) return "";
    return in_range(&c, position, c.objects[0]->count) ? c.objects[0]->items[position].key : "";
}

gy_value gy_get(gy_value dict, const char *key) {
    call c;
    if (!call_objects(&c, "get", &dict, 1)) return c.failure;
    const object *o = c.objects[0];
    const item *found = NULL;
    if (is_kind(c.t, o, GY_KIND_DICT) && key)
        found = bsearch(&(item){key, NULL}, o->items, (size_t)o->count, sizeof(item), by_key);
    if (found || ir_failed(c.g)) return handle_new(c.t, found ? found->value : NULL);
    error keys = {0};
    for (int i = 0; i < o->count && i < 20; i++)
        error_append(&keys, "%s\"%s\"", i ? ", " : "", o->items[i].key);
    ir_fail(c.g, "there is no key \"%s\" among {%s}", key ? key : "", keys.message);
    return handle_new(c.t, NULL);
}

gy_value gy_flatten(gy_trace *t, gy_value nest) {
    call c;
    if (!call_on(&c, "flatten", t)) return c.failure;
    object_vec leaves = tree_leaves(t, handle_object(t, nest));
    return handle_new(t, object_tuple(t, leaves.at, leaves.count));
}

gy_value gy_unflatten(gy_value like, gy_value leaves) {
    call c;
    if (!call_objects(&c, "unflatten", VALUES(like, leaves))) return c.failure;
    const object *given = c.objects[1];
    if (is_kind(c.t, given, GY_KIND_TUPLE) && given->count != c.objects[0]->leaf_count)
        ir_fail(c.g, "the nest has %d leaves, but got %d", (int)c.objects[0]->leaf_count,
                given->count);
    object **values = ARENA_NEW(trace_temporary(c.t), object *, given->count);
    for (int i = 0; values && i < given->count; i++) values[i] = given->items[i].value;
    return handle_new(c.t, tree_fill(c.t, c.objects[0], values));
}

const char *gy_path(gy_value nest, int64_t leaf) {
    call c;
    if (!call_objects(&c, "path", &nest, 1) || !in_range(&c, leaf, c.objects[0]->leaf_count))
        return "";
    return tree_path(c.t, c.objects[0], leaf);
}

/* ---- Mapping */

static bool check_alike(gy_trace *t, const object *nests) {
    if (!is_kind(t, nests, GY_KIND_TUPLE)) return false;
    if (!nests->count) ir_fail(t->g, "it needs a tuple of one nest or more");
    for (int i = 1; i < nests->count; i++) {
        const object *first = nests->items[0].value;
        match_structure(&(match){t, first, "the first nest", "another"}, first,
                        nests->items[i].value, true);
    }
    return !trace_failed(t);
}

/* The user's function runs between the leaves, so they are held by handles and not in a vector. */
gy_value gy_map_nest(gy_trace *t, gy_fn fn, gy_value nests, void *user) {
    call c;
    if (!call_on(&c, "map_nest", t)) return c.failure;
    if (!fn) ir_fail(c.g, "the function is NULL");
    const object *all = handle_object(t, nests);
    if (!check_alike(t, all)) return handle_new(t, NULL);
    int64_t width = all->count, count = all->items[0].value->leaf_count;
    gy_value leaves = gy_flatten(t, nests);
    gy_value *results = trace_scratch(t, count + width, sizeof *results);
    for (int64_t leaf = 0; leaf < count && !trace_failed(t); leaf++) {
        gy_value *given = results + count;
        for (int64_t i = 0; i < width; i++) given[i] = gy_at(leaves, i * count + leaf);
        if (gy_kind_of(given[0]) != GY_KIND_NONE)
            results[leaf] = trace_call(t, fn, gy_tuple(t, given, width), user);
    }
    return gy_unflatten(gy_at(nests, 0), gy_tuple(t, results, count));
}
