/* Implements ledgers. A size that overflows is refused here, so callers need not check their own.
 */
#include "ledger.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "gyre/binding.h"

/* A page for each object lets a sanitizer see overruns, and tests refuse each one. */
#ifdef GYRE_SANITIZE
enum { PAGE_BYTES = 0 };
#else
enum { PAGE_BYTES = 32 << 10 };
#endif

struct page {
    struct page *next;
    alignas(max_align_t) char bytes[];
};

ledger ledger_open(const gy_context *context, int64_t limit) {
    return (ledger){.allocator = gy_context_allocator(context), .limit = limit};
}

void ledger_close(ledger *l) {
    for (struct page *next; l->pages; l->pages = next) {
        next = l->pages->next;
        l->allocator->deallocate(l->allocator->user, l->pages);
    }
    l->left = 0;
    l->used = 0;
}

bool ledger_charge(ledger *l, int64_t bytes) {
    if (bytes < 0 || bytes > l->limit - l->used)
        return ledger_fail(l, GY_OUT_OF_MEMORY,
                           "it needs more than the memory limit of %" PRId64 " bytes", l->limit);
    l->used += bytes;
    return true;
}

static struct page *page_new(ledger *l, size_t size) {
    if (!ledger_charge(l, (int64_t)(sizeof(struct page) + size))) return NULL;
    struct page *page =
        l->allocator->allocate(l->allocator->user, sizeof *page + size, alignof(max_align_t));
    if (!page) ledger_fail(l, GY_OUT_OF_MEMORY, "out of memory: %zu bytes were refused", size);
    return page;
}

/* A large object gets a page of its own, behind the newest, whose room is thus not lost. */
static void *take(ledger *l, size_t size) {
    bool is_large = size > PAGE_BYTES / 4 || !PAGE_BYTES;
    if (!is_large) size = (size / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (is_large || size > l->left) {
        struct page *page = page_new(l, is_large ? size : PAGE_BYTES);
        if (!page) return NULL;
        struct page **place = is_large && l->pages ? &l->pages->next : &l->pages;
        page->next = *place;
        *place = page;
        if (is_large) return page->bytes;
        l->left = PAGE_BYTES;
    }
    l->left -= size;
    return l->pages->bytes + l->left;
}

void *ledger_new(ledger *l, int64_t count, size_t size) {
    if (count < 0 || (size && (uint64_t)count > SIZE_MAX / 4 / size)) {
        ledger_charge(l, -1);
        return NULL;
    }
    void *memory = take(l, (size_t)count * size);
    return memory ? memset(memory, 0, (size_t)count * size) : NULL;
}

void *ledger_copy(ledger *l, const void *source, size_t size) {
    void *memory = ledger_new(l, 1, size);
    return memory && size ? memcpy(memory, source, size) : memory;
}

char *ledger_format(ledger *l, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = LEDGER_NEW(l, char, length < 0 ? -1 : (int64_t)length + 1);
    if (!text) return NULL;
    va_start(args, format);
    (void)vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

bool ledger_grow(ledger *l, void *at, int64_t count, int64_t *capacity, size_t size) {
    if (count < *capacity) return true;
    void *old, *grown = ledger_new(l, 2 * count + 4, size);
    if (!grown) return false;
    memcpy(&old, at, sizeof old);
    if (count) memcpy(grown, old, (size_t)count * size);
    memcpy(at, &grown, sizeof grown);
    *capacity = 2 * count + 4;
    return true;
}

bool ledger_fail(ledger *l, gy_status status, const char *format, ...) {
    if (l->status != GY_OK) return false;
    l->status = status;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(l->message, sizeof l->message, format, args);
    va_end(args);
    return false;
}

gy_status ledger_report(const ledger *l, gy_context *context, const char *subject) {
    if (l->status == GY_OK) return GY_OK;
    char text[2 * sizeof l->message];
    (void)snprintf(text, sizeof text, "%.512s: %s", subject, l->message);
    return gy_context_fail(context, l->status, text);
}

bool ledger_read_options(ledger *l, void *out, size_t out_size, const void *options) {
    enum { MOST_BYTES = 4096 };
    memset(out, 0, out_size);
    if (!options) return true;
    size_t size;
    memcpy(&size, options, sizeof size);
    if (size < sizeof size || size > MOST_BYTES)
        return ledger_fail(l, GY_INVALID, "the options' `size` must be set to their sizeof");
    for (size_t i = out_size; i < size; i++)
        if (((const char *)options)[i])
            return ledger_fail(l, GY_INVALID, "an option is set that this version does not know");
    memcpy(out, options, size < out_size ? size : out_size);
    return true;
}
