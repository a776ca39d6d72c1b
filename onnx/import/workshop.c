/* Implements the workshop, whose allocator counts what is in use. */
#include "import/workshop.h"

#include <string.h>

/* It stands just before each block. */
typedef struct header {
    size_t size, offset;
} header;

static void *allocate(void *user, size_t size, size_t alignment) {
    workshop *w = user;
    if (w->used > w->cap || size > (uint64_t)(w->cap - w->used)) return NULL;
    header h = {size, alignment > sizeof h ? alignment : sizeof h};
    const gy_allocator *source = w->ledger->allocator;
    char *block = source->allocate(source->user, h.offset + size, alignment);
    if (!block) {
        ledger_fail(w->ledger, GY_OUT_OF_MEMORY, "out of memory: %zu bytes were refused", size);
        return NULL;
    }
    memcpy(block + h.offset - sizeof h, &h, sizeof h);
    w->used += (int64_t)size;
    return block + h.offset;
}

static void deallocate(void *user, void *memory) {
    workshop *w = user;
    header h;
    memcpy(&h, (char *)memory - sizeof h, sizeof h);
    w->used -= (int64_t)h.size;
    w->ledger->allocator->deallocate(w->ledger->allocator->user, (char *)memory - h.offset);
}

gy_trace *workshop_trace(workshop *w, bool eager) {
    if (w->ledger->status != GY_OK) return NULL;
    gy_status status = GY_OK;
    if (!w->context)
        status = gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .device = "cpu",
                                           .keep_denormals = true,
                                           .allocator = &(gy_allocator){allocate, deallocate, w}),
                                &w->context);
    gy_trace *t = NULL;
    if (status == GY_OK)
        status = gy_trace_new(w->context, GY_OPTIONS(gy_trace_options, .eager = eager), &t);
    if (status == GY_OUT_OF_MEMORY)
        ledger_charge(w->ledger, -1); /* the cap, unless it has failed */
    if (status != GY_OK) ledger_fail(w->ledger, status, "%s", gy_context_message(w->context));
    return t;
}

void workshop_close(workshop *w) { gy_context_free(w->context); }
