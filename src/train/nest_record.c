#include "train/nest_record.h"

#include <string.h>

#include "base/context.h"
#include "gyre/binding.h"
#include "gyre/nest.h"
#include "ir/op.h"
#include "trace/steps.h"

/* Paths alone would not do: they lose Nones, and cannot tell the key "0" from a position. */
typedef struct part {
    gy_kind kind;
    const char *key; /* in its dict, or "" */
    int64_t count;   /* of a tuple's or a dict's items, which follow it */
    bool literal;
} part;

struct outline {
    int references;
    arena arena;
    VEC(part) parts; /* in preorder */
    VEC(host_tensor) tensors;
    VEC(const char *) paths;
};

static outline *outline_retain(outline *l) {
    if (l) l->references++;
    return l;
}

void outline_free(outline *l) {
    if (!l || --l->references > 0) return;
    arena owner = l->arena;
    arena_free(&owner);
}

static bool add_tensor(outline *l, gy_value x) {
    host_tensor tensor = {gy_dtype_of(x), gy_shape_of(x)};
    for (int64_t axis = 0; axis < tensor.shape.rank; axis++)
        if (tensor.shape.dims[axis] < 0) tensor.shape.dims[axis] = GY_ANY;
    return VEC_PUSH(&l->arena, l->tensors, tensor);
}

static bool add_parts(outline *l, gy_value x, const char *key) {
    gy_kind kind = gy_kind_of(x);
    part p = {kind, arena_string(&l->arena, key)};
    if (kind == GY_KIND_TUPLE || kind == GY_KIND_DICT)
        p.count = gy_length(x);
    else if (kind == GY_KIND_TENSOR)
        p.literal = gy_is_literal(x);
    else if (kind != GY_KIND_NONE)
        return error_set(l->arena.error, GY_INVALID,
                         "a step's result, and an evaluation's state, can hold only tensors of its "
                         "trace and None");
    if (!p.key || !VEC_PUSH(&l->arena, l->parts, p)) return false;
    for (int64_t i = 0; i < p.count; i++)
        if (!add_parts(l, gy_at(x, i), kind == GY_KIND_DICT ? gy_key(x, i) : "")) return false;
    return kind != GY_KIND_TENSOR || add_tensor(l, x);
}

static bool add_leaves(outline *l, gy_trace *t, gy_value nest, const char *lone,
                       gy_value *tensors) {
    gy_value leaves = gy_flatten(t, nest),
             *items = ARENA_NEW(&l->arena, gy_value, l->tensors.count);
    for (int64_t i = 0; items && i < gy_length(leaves); i++) {
        gy_value leaf = gy_at(leaves, i);
        if (gy_kind_of(leaf) != GY_KIND_TENSOR) continue;
        const char *path = gy_path(nest, i), *copy = arena_string(&l->arena, *path ? path : lone);
        items[l->paths.count] = leaf;
        if (!copy || !VEC_PUSH(&l->arena, l->paths, copy)) return false;
    }
    *tensors = gy_tuple(t, items, l->paths.count);
    return items != NULL;
}

static outline *outline_begin(gy_trace *t, error *e) {
    arena a = {&gy_trace_context(t)->allocator, e};
    outline *l = ARENA_NEW(&a, outline, 1);
    if (l) *l = (outline){1, a};
    return l;
}

static outline *outline_end(gy_trace *t, outline *l, const error *e) {
    if (l) l->arena.error = NULL;
    if (e->status != GY_OK) trace_raise(t, e);
    if (gy_trace_status(t) == GY_OK) return l;
    outline_free(l);
    return NULL;
}

outline *outline_new(gy_trace *t, gy_value nest, const char *lone, gy_value *tensors) {
    *tensors = GY_NONE;
    if (gy_trace_status(t) != GY_OK || gy_kind_of(nest) == GY_KIND_NONE) return NULL;
    error e = {0};
    outline *l = outline_begin(t, &e);
    if (l && add_parts(l, nest, "")) add_leaves(l, t, nest, lone, tensors);
    return outline_end(t, l, &e);
}

static bool have_same_types(const outline *a, const outline *b) {
    if (!a || !b) return a == b;
    if (a->parts.count != b->parts.count) return false;
    for (int i = 0; i < a->parts.count; i++) {
        const part *x = &a->parts.at[i], *y = &b->parts.at[i];
        if (x->kind != y->kind || x->count != y->count || x->literal != y->literal ||
            strcmp(x->key, y->key) != 0)
            return false;
    }
    for (int i = 0; i < a->tensors.count; i++) {
        const host_tensor *x = &a->tensors.at[i], *y = &b->tensors.at[i];
        if (x->dtype != y->dtype || x->shape.rank != y->shape.rank) return false;
    }
    return true;
}

gy_value outline_fits(gy_trace *t, const outline *l, gy_value tensors, const outline *wanted) {
    if (!have_same_types(l, wanted)) return gy_bool(t, false);
    return l ? trace_have_sizes(t, tensors, wanted->tensors.at) : gy_bool(t, true);
}

bool record_fits(const record *r, const outline *l) {
    if (!have_same_types(r->outline, l)) return false;
    for (int64_t i = 0; i < r->count; i++) {
        const gy_shape *want = &l->tensors.at[i].shape, *have = &r->fields[i].tensor.shape;
        for (int64_t axis = 0; axis < want->rank; axis++)
            if (want->dims[axis] != GY_ANY && want->dims[axis] != have->dims[axis]) return false;
    }
    return true;
}

outline *record_generalize(gy_trace *t, const record *r, const outline *earlier) {
    if (!r->outline || !have_same_types(r->outline, earlier)) return outline_retain(r->outline);
    error e = {0};
    outline *l = outline_begin(t, &e);
    for (int i = 0; l && i < earlier->parts.count; i++) {
        part p = earlier->parts.at[i];
        p.key = arena_string(&l->arena, p.key);
        if (!VEC_PUSH(&l->arena, l->parts, p)) break;
    }
    for (int i = 0; l && i < earlier->tensors.count; i++) {
        host_tensor tensor = earlier->tensors.at[i];
        for (int64_t axis = 0; axis < tensor.shape.rank; axis++)
            if (tensor.shape.dims[axis] != r->outline->tensors.at[i].shape.dims[axis])
                tensor.shape.dims[axis] = GY_ANY;
        if (!VEC_PUSH(&l->arena, l->tensors, tensor)) break;
    }
    return outline_end(t, l, &e);
}

void record_update(record *r, outline *l) {
    outline *old = r->outline;
    r->outline = outline_retain(l);
    outline_free(old);
    r->fields = result_fields(&r->result);
    r->count = l ? l->paths.count : 0;
    for (int64_t i = 0; l && i < r->count; i++) r->fields[i].path = l->paths.at[i];
}

void record_free(record *r) {
    outline_free(r->outline);
    result_free(&r->result);
}

typedef struct builder {
    gy_trace *t;
    const part *next;
    gy_value tensors;
    int64_t used;
} builder;

static gy_value build(builder *b) {
    const part *p = b->next++;
    if (p->kind == GY_KIND_NONE) return GY_NONE;
    if (p->kind == GY_KIND_TENSOR) {
        gy_value x = gy_at(b->tensors, b->used++);
        return p->literal ? gy_literal(x) : x;
    }
    gy_entry *entries = trace_scratch(b->t, p->count, sizeof *entries);
    gy_value *items = trace_scratch(b->t, p->count, sizeof *items);
    for (int64_t i = 0; entries && items && i < p->count; i++) {
        entries[i].key = b->next->key;
        entries[i].value = items[i] = build(b);
    }
    return p->kind == GY_KIND_DICT ? gy_dict(b->t, entries, p->count)
                                   : gy_tuple(b->t, items, p->count);
}

gy_value outline_receive(gy_trace *t, const outline *l) {
    if (!l) return GY_NONE;
    builder b = {t, l->parts.at,
                 trace_receive(t, SOURCE_RESULT, NULL, l->tensors.at, l->tensors.count)};
    return build(&b);
}
