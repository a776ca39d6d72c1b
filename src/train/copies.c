#include "train/copies.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/crc.h"
#include "base/map.h"
#include "data/layout.h"
#include "train/selection.h"
#include "train/status.h"
#include "variables/variable.h"

#define POSITION "iterator"
#define VARIABLES "variables"

static uint64_t fingerprint(const gy_var *var, error *e) {
    const gy_shape *shape = &var->tensor.shape;
    uint64_t hash = hash_bytes(var->tensor.dtype, var->name, strlen(var->name) + 1);
    hash = hash_bytes(hash, shape, (size_t)(1 + shape->rank) * sizeof(int64_t));
    return hash + crc_add(0, variable_value(var, e).data, var->bytes);
}

typedef struct census {
    selection all; /* which keeps the variables alive */
    VEC(const gy_var *) variables;
    VEC(uint64_t) prints;
    const uint64_t *firsts; /* replica 0's */
    int64_t first_count;
} census;

/* Free `c->all` afterwards, even if this fails. */
static bool take_census(replica *r, offer o, bool trainable_only, arena *a, census *c) {
    static const gy_checkpoint_options everything = {sizeof everything};
    selection_take(&c->all, r->context, &everything, NULL, a);
    FOR_EACH (const selected, item, c->all.variables) {
        const gy_var *var = item->var;
        if ((!trainable_only || variable_is_trainable(var)) && VEC_PUSH(a, c->variables, var))
            VEC_PUSH(a, c->prints, fingerprint(var, a->error));
    }
    gy_tensor prints = {GY_I64, GY_SHAPE(c->prints.count), c->prints.at};
    if (!replica_gather(r, o, &prints, replica_leads(r), a->error)) return false;
    prints = parcel_tensor(replica_parcel(r, 0), 0);
    c->firsts = prints.data;
    c->first_count = prints.shape.dims[0];
    return true;
}

static bool is_own(const census *c, int i) {
    return i >= c->first_count || c->prints.at[i] != c->firsts[i];
}

bool copies_check(replica *r, error *e) {
    arena a = {&r->context->allocator, e};
    census c = {0};
    if (take_census(r, (offer){TOPIC_VARIABLES}, true, &a, &c)) {
        if (c.prints.count != c.first_count)
            error_set(e, GY_INVALID, "it has %d trainable variables, but replica 0 has %" PRId64,
                      c.prints.count, c.first_count);
        for (int i = 0; i < c.prints.count; i++)
            if (is_own(&c, i))
                error_set(e, GY_INVALID,
                          "its variable \"%s\" differs from replica 0's; set it alike on all, or "
                          "freeze it if each is to have its own",
                          c.variables.at[i]->name);
        replica_meet(r, (offer){TOPIC_VARIABLES}, e);
    }
    selection_free(&c.all);
    arena_free(&a);
    return e->status == GY_OK;
}

/* ---- In checkpoints */

typedef struct scope_name {
    char text[48];
} scope_name;

static scope_name scope_of(int64_t index) {
    scope_name name;
    (void)snprintf(name.text, sizeof name.text, "gyre/replica/%" PRId64, index);
    return name;
}

typedef VEC(gy_tensor) tensor_list;

static void add_named(tensor_list *list, arena *a, const char *name, gy_tensor x) {
    if (name && VEC_PUSH(a, *list, text_as_tensor(name))) VEC_PUSH(a, *list, x);
}

static tensor_list own_tensors(const census *c, gy_iterator *iterator, arena *a) {
    tensor_list own = {0};
    if (iterator) add_named(&own, a, POSITION, gy_iterator_position(iterator));
    for (int i = 0; i < c->prints.count; i++)
        if (is_own(c, i))
            add_named(&own, a, path_join(a, VARIABLES, c->variables.at[i]->name),
                      variable_value(c->variables.at[i], a->error));
    return own;
}

bool copies_collect(replica *r, gy_iterator *iterator, int64_t step, arena *a, copy_list *out) {
    offer o = {TOPIC_CHECKPOINT, (uint64_t)step};
    census c = {0};
    bool gathered = take_census(r, o, false, a, &c);
    if (gathered) {
        tensor_list own = own_tensors(&c, replica_leads(r) ? NULL : iterator, a);
        gathered = replica_gather(r, o, own.at, own.count, a->error);
    }
    selection_free(&c.all);
    if (!gathered) return false;
    for (int64_t i = 1; replica_leads(r) && i < r->about.count; i++) {
        const parcel *p = replica_parcel(r, i);
        for (int64_t k = 0; k < parcel_count(p); k += 2) {
            gy_field field = {path_join(a, scope_of(i).text, parcel_tensor(p, k).data),
                              parcel_tensor(p, k + 1)};
            if (!field.path || !VEC_PUSH(a, *out, field)) return false;
        }
    }
    return true;
}

/* What follows "scope/" in the path, or NULL. */
static const char *within(const char *path, const char *scope) {
    size_t length = strlen(scope);
    return strncmp(path, scope, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

bool copies_restore(const replica *r, const gy_checkpoint *c, gy_iterator *iterator, error *e) {
    scope_name scope = scope_of(r->about.index);
    int64_t count;
    const gy_field *tensors = gy_checkpoint_tensors(c, &count);
    bool has_position = false;
    for (const gy_field *field = tensors; field < tensors + count; field++) {
        const char *path = within(field->path, scope.text);
        gy_var *var = path ? gy_var_find(r->context, within(path, VARIABLES)) : NULL;
        bool is_position = path && iterator && strcmp(path, POSITION) == 0;
        gy_status status = is_position ? gy_iterator_seek(iterator, field->tensor)
                           : var       ? gy_var_set(var, field->tensor)
                                       : GY_OK;
        if (!call_succeeded(r->context, status, e)) return false;
        has_position |= is_position;
    }
    return has_position || !iterator ||
           error_set(e, GY_INVALID, "the checkpoint has no position of its iterator");
}

bool copies_hand_round(replica *r, gy_checkpoint **c, error *e) {
    if (!r) return e->status == GY_OK;
    int64_t size;
    const void *bytes = gy_checkpoint_bytes(*c, &size);
    gy_tensor image = bytes_as_tensor(bytes, (size_t)size);
    if (!replica_gather(r, (offer){TOPIC_CHECKPOINT}, &image, replica_leads(r) && *c, e))
        return false;
    const parcel *p = replica_parcel(r, 0);
    if (!p || replica_leads(r)) return true;
    image = parcel_tensor(p, 0);
    return call_succeeded(r->context,
                          gy_checkpoint_parse(r->context, image.data, image.shape.dims[0], c), e);
}
