/* Implements the keeper. It is freed with the last of the trace and its programs, and runs the
   user's release functions then, the newest first. */
#include "trace/keeper.h"

#include <string.h>

struct kept {
    struct kept *next;
    void *user;
    gy_release_fn release;
};

keeper *keeper_new(gy_context *context, error *e) {
    keeper *k = memory_zeroed(&context->allocator, sizeof *k, e);
    if (!k) return NULL;
    atomic_init(&k->references, 1);
    k->context = context_retain(context);
    k->arena = (arena){.allocator = &context->allocator, .error = e};
    return k;
}

keeper *keeper_retain(keeper *k) {
    atomic_fetch_add(&k->references, 1);
    return k;
}

void keeper_release(keeper *k) {
    if (!k || atomic_fetch_sub(&k->references, 1) > 1) return;
    for (const struct kept *item = k->kept; item; item = item->next) item->release(item->user);
    gy_context *context = k->context;
    arena_free(&k->arena);
    memory_free(&context->allocator, k);
    gy_context_free(context);
}

const char *keeper_string(keeper *k, const char *text, size_t length) {
    uint64_t key = hash_bytes(0, text, length);
    for (const char *old; (old = map_get(&k->strings, key)) != NULL; key++)
        if (strncmp(old, text, length) == 0 && !old[length]) return old;
    char *copy = ARENA_NEW(&k->arena, char, length + 1);
    if (!copy) return "";
    memcpy(copy, text, length);
    return map_put(&k->strings, &k->arena, key, copy) ? copy : "";
}

void keeper_hold(keeper *k, void *user, gy_release_fn release) {
    if (!release) return;
    struct kept *item = ARENA_NEW(&k->arena, struct kept, 1);
    if (!item) {
        release(user);
        return;
    }
    *item = (struct kept){k->kept, user, release};
    k->kept = item;
}
