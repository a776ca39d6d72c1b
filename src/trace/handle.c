/* Turns handles into objects and back. A handle's id names a slot in the context's table of traces,
   and an entry in that trace's table of handles. Its generation, which the context never repeats,
   tells whether both still hold what they did, so a stale handle is always caught.

   An op that finds no trace has none to fail. It returns a handle without a context that says what
   went wrong, and the first trace to be given that handle reports it. */
#include "trace/handle.h"

#include <string.h>

#include "trace/object.h"
#include "trace/scope.h"
#include "trace/tracer.h"

enum { INDEX_BITS = 24, POISON_INDEX = (1 << INDEX_BITS) - 1 };
enum { LOST_TRACE = 1, LOST_NONE, LOST_STALE };

struct handle {
    object *object; /* NULL once discarded */
    uint32_t generation, next_free;
};

static uint32_t next_generation(gy_context *context) {
    return atomic_fetch_add_explicit(&context->generation, 1, memory_order_relaxed) + 1;
}

bool handles_attach(gy_trace *t, error *e) {
    t->generation = next_generation(t->context);
    for (t->slot = 0; t->slot < MAX_TRACES; t->slot++) {
        gy_trace *vacant = NULL;
        if (atomic_compare_exchange_strong(&t->context->traces[t->slot], &vacant, t)) return true;
    }
    return error_set(e, GY_INVALID, "a context can have only %d traces at a time", MAX_TRACES);
}

void handles_detach(gy_trace *t) {
    if (t->slot < MAX_TRACES) atomic_store(&t->context->traces[t->slot], NULL);
    memory_free(&t->context->allocator, t->handles);
}

void handles_truncate(gy_trace *t, uint32_t count) {
    while (t->handle_count > count) object_release(t, t->handles[--t->handle_count].object);
}

static gy_value poison(const gy_trace *t) {
    if (!t) return (gy_value){NULL, LOST_TRACE, 0};
    return (gy_value){t->context, t->slot << INDEX_BITS | POISON_INDEX, t->generation};
}

static bool make_room(gy_trace *t) {
    if (t->handle_count < t->handle_capacity) return true;
    if (t->handle_count == POISON_INDEX) {
        ir_fail_with(t->g, GY_OUT_OF_MEMORY, "a trace can have only %d handles at a time",
                     POISON_INDEX);
        return false;
    }
    uint32_t capacity = (uint32_t)size_min(2 * (int64_t)t->handle_count + 64, POISON_INDEX);
    struct handle *larger =
        memory_new(&t->context->allocator, capacity * sizeof *larger, &t->g->error);
    if (!larger) return false;
    if (t->handle_count) memcpy(larger, t->handles, t->handle_count * sizeof *larger);
    memory_free(&t->context->allocator, t->handles);
    t->handles = larger;
    t->handle_capacity = capacity;
    return true;
}

gy_value handle_new(gy_trace *t, object *o) {
    if (trace_failed(t)) return poison(t);
    if (o->kind == GY_KIND_NONE) return GY_NONE;
    uint32_t index = t->scope->free_handles - 1;
    if (t->scope->free_handles)
        t->scope->free_handles = t->handles[index].next_free;
    else if (make_room(t))
        index = t->handle_count++;
    else
        return poison(t);
    t->handles[index] = (struct handle){object_retain(o), next_generation(t->context), 0};
    return (gy_value){t->context, t->slot << INDEX_BITS | index, t->handles[index].generation};
}

static struct handle *entry_of(const gy_trace *t, gy_value x) {
    uint32_t index = x.id & POISON_INDEX;
    struct handle *entry = index < t->handle_count ? &t->handles[index] : NULL;
    return entry && entry->object && entry->generation == x.generation ? entry : NULL;
}

gy_trace *gy_trace_of(gy_value x) {
    uint32_t slot = x.id >> INDEX_BITS;
    gy_trace *t = x.context && slot < MAX_TRACES ? atomic_load(&x.context->traces[slot]) : NULL;
    bool older_than_trace = t && x.generation - t->generation > INT32_MAX;
    return older_than_trace && !entry_of(t, x) ? NULL : t;
}

object *handle_peek(gy_value x) {
    const gy_trace *t = gy_trace_of(x);
    const struct handle *entry = t ? entry_of(t, x) : NULL;
    return entry ? entry->object : NULL;
}

static bool is_none(gy_value x) { return !x.context && !x.id; }

static const char *why_unusable(const gy_trace *t, gy_value x) {
    if (!x.context && x.id == LOST_NONE)
        return "comes from an op that got None in place of a tensor";
    if (!x.context && x.id == LOST_TRACE)
        return "comes from an op that got NULL in place of a trace";
    if (!gy_trace_of(x)) return "is stale: its trace has been freed";
    if (gy_trace_of(x) != t) return "belongs to another trace";
    return "is stale: it was discarded, or escaped the body or branch that made it";
}

object *handle_object(gy_trace *t, gy_value x) {
    if (trace_failed(t)) return &t->poison;
    if (is_none(x)) return &t->none;
    const struct handle *entry = gy_trace_of(x) == t ? entry_of(t, x) : NULL;
    if (!entry) ir_fail(t->g, "a value %s", why_unusable(t, x));
    return entry ? entry->object : &t->poison;
}

object *handle_hold(gy_trace *t, gy_value x) {
    return object_adopt(t, object_retain(handle_object(t, x)));
}

gy_trace *handle_trace(const gy_value *xs, int count, gy_value *failure) {
    *failure = (gy_value){NULL, LOST_NONE, 0};
    for (int i = 0; i < count; i++) {
        gy_trace *t = gy_trace_of(xs[i]);
        if (t) return t;
        if (!is_none(xs[i])) failure->id = xs[i].context ? LOST_STALE : xs[i].id;
    }
    return NULL;
}

gy_kind gy_kind_of(gy_value x) {
    if (is_none(x)) return GY_KIND_NONE;
    const object *o = handle_peek(x);
    return o && !trace_failed(gy_trace_of(x)) ? o->kind : GY_KIND_POISON;
}

void gy_discard(gy_value x) {
    gy_trace *t = gy_trace_of(x);
    struct handle *entry = t ? entry_of(t, x) : NULL;
    if (!entry) return;
    uint32_t index = x.id & POISON_INDEX;
    scope *owner = t->scope;
    while (owner->first_handle > index) owner = owner->outer;
    object *o = entry->object;
    *entry = (struct handle){.next_free = owner->free_handles};
    owner->free_handles = index + 1;
    object_release(t, o);
    scope_sweep(t);
}
