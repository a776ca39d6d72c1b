/* Checks that two nests agree, as a loop's state and its next value do, or two branches' results.
 */
#include "trace/match.h"

#include <stdio.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/literals.h"
#include "trace/object.h"
#include "trace/tracer.h"
#include "trace/tree.h"

static bool fail_at(const match *m, int64_t leaf, const char *path, const object *a,
                    const object *b, const char *hint) {
    ir_fail(m->t->g, "at position %d, path \"%s\", %s has %s but %s has %s%s%s", (int)leaf, path,
            m->first, object_name(a).text, m->second, object_name(b).text, *hint ? ": " : "", hint);
    return false;
}

bool match_fail(const match *m, int leaf, const object *a, const object *b, const char *hint) {
    return fail_at(m, leaf, tree_path(m->t, m->nest, leaf), a, b, hint);
}

/* `path` has room for PATH_SIZE bytes, and is cut short if need be. */
enum { PATH_SIZE = 256 };

static bool same_structure(const match *m, const object *a, const object *b, bool strict,
                           int64_t leaf, char *path) {
    if (!object_is_nest(a) && !object_is_nest(b)) return true;
    if (object_is_nest(a) != object_is_nest(b) || a->count != b->count ||
        (strict && a->kind != b->kind))
        return fail_at(m, leaf, path, a, b, "the structures differ");
    size_t used = strlen(path);
    for (int i = 0; i < a->count; i++) {
        const item *x = &a->items[i], *y = &b->items[i];
        if (strict && x->key != y->key) {
            char hint[PATH_SIZE];
            (void)snprintf(hint, sizeof hint, "the keys \"%s\" and \"%s\" differ", x->key, y->key);
            return fail_at(m, leaf, path, a, b, hint);
        }
        if (x->key) (void)snprintf(path + used, PATH_SIZE - used, "%s%s", used ? "/" : "", x->key);
        if (!x->key) (void)snprintf(path + used, PATH_SIZE - used, "%s%d", used ? "/" : "", i);
        if (!same_structure(m, x->value, y->value, strict, leaf, path)) return false;
        path[used] = '\0';
        leaf += x->value->leaf_count;
    }
    return true;
}

bool match_structure(const match *m, const object *a, const object *b, bool strict) {
    char path[PATH_SIZE] = "";
    return !trace_failed(m->t) && same_structure(m, a, b, strict, 0, path);
}

static object *with_wide_indices(gy_trace *t, object *slices) {
    object copy = *slices;
    copy.parts[SLICES_INDICES] = ir_cast(t->g, copy.parts[SLICES_INDICES], GY_I64);
    return copy.parts[SLICES_INDICES] == slices->parts[SLICES_INDICES] ? slices
                                                                       : object_leaf(t, copy);
}

bool match_leaves(const match *m, int leaf, object **a, object **b, bool widen) {
    gy_trace *t = m->t;
    const object *first = *a, *second = *b;
    if (first->kind != second->kind || first->var != second->var)
        return match_fail(m, leaf, first, second, "");
    *a = adapt(t, *a, second);
    *b = adapt(t, *b, first);
    if (widen && first->kind == GY_KIND_SLICES &&
        second->parts[SLICES_INDICES]->type.dtype == GY_I64)
        *a = with_wide_indices(t, *a);
    if (widen && first->kind == GY_KIND_SLICES &&
        first->parts[SLICES_INDICES]->type.dtype == GY_I64)
        *b = with_wide_indices(t, *b);
    for (int i = 0; i < PARTS && !trace_failed(t); i++) {
        const ir_value *x = (*a)->parts[i], *y = (*b)->parts[i];
        if (!x != !y) return match_fail(m, leaf, first, second, "");
        if (x && x->type.dtype != y->type.dtype)
            return match_fail(m, leaf, first, second, "the types differ");
        if (x && x->type.rank != y->type.rank)
            return match_fail(m, leaf, first, second, "the shapes differ");
    }
    if (first->element.ranked && second->element.ranked &&
        first->element.type.rank != second->element.type.rank)
        return match_fail(m, leaf, first, second, "the shapes differ");
    return !trace_failed(t);
}

/* An array that has never been written fits any shape on its open axes, so there the other's sizes
   hold. */
element_info element_merge(element_info a, element_info b, const ir_region *region) {
    element_info merged = a.ranked ? a : b;
    for (int i = 0; merged.ranked && i < merged.type.rank; i++) {
        bool a_knows = a.ranked && !(a.open >> i & 1), b_knows = b.ranked && !(b.open >> i & 1);
        bool known = a_knows && b_knows ? dim_same(a.type.dims[i], b.type.dims[i])
                                        : (a_knows && !b.written) || (b_knows && !a.written);
        ir_dim dim = a_knows ? a.type.dims[i] : b.type.dims[i];
        if (region && dim.of && ir_is_local(dim.of, region)) known = false;
        merged.type.dims[i] = dim;
        merged.open = known ? merged.open & ~(1U << i) : merged.open | 1U << i;
    }
    merged.written = a.written || b.written;
    merged.dynamic_size = a.dynamic_size && b.dynamic_size;
    merged.infer_shape = a.infer_shape && b.infer_shape;
    return merged;
}
