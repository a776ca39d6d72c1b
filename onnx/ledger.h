/* A ledger holds the memory of one job, up to a limit, and the job's first failure. The memory is
   freed all at once. Later failures are ignored, so callers may go on and check once. */
#ifndef GYRE_ONNX_LEDGER_H
#define GYRE_ONNX_LEDGER_H

#include <stdarg.h>

#include "gyre/context.h"

#if defined(__GNUC__)
#define FORMATS(string, first) __attribute__((format(printf, string, first)))
#else
#define FORMATS(string, first)
#endif

typedef struct ledger {
    const gy_allocator *allocator;
    int64_t limit, used; /* in bytes */
    struct page *pages;
    size_t left; /* in the newest page */
    gy_status status;
    char message[1024];
} ledger;

/* An empty ledger on the context's allocator. */
ledger ledger_open(const gy_context *context, int64_t limit);

/* Frees the memory, and keeps the failure. */
void ledger_close(ledger *l);

/* Zeroed memory, or NULL after recording the failure. */
void *ledger_new(ledger *l, int64_t count, size_t size);
void *ledger_copy(ledger *l, const void *source, size_t size);
char *ledger_format(ledger *l, const char *format, ...) FORMATS(2, 3);

#define LEDGER_NEW(l, type, count) ((type *)ledger_new(l, (int64_t)(count), sizeof(type)))

/* Counts memory that is held elsewhere against the limit. */
bool ledger_charge(ledger *l, int64_t bytes);

/* Returns false, for `return ledger_fail(...)`. */
bool ledger_fail(ledger *l, gy_status status, const char *format, ...) FORMATS(3, 4);

/* If there is a failure, makes it the context's latest, with `subject` in front. Returns the status
   either way. */
gy_status ledger_report(const ledger *l, gy_context *context, const char *subject);

/* Copies the user's options to `out`, and zeroes the fields that their older header lacks. NULL
   gives all zeros. It fails if they set a field that this version does not know. */
bool ledger_read_options(ledger *l, void *out, size_t out_size, const void *options);

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        int64_t count, capacity;                                                                   \
    }

/* Makes room for one more element. `at` is the address of the list's pointer. */
bool ledger_grow(ledger *l, void *at, int64_t count, int64_t *capacity, size_t size);

/* Appends an element, and is false if memory ran out. The element must not change the list. */
#define LIST_PUSH(l, list, ...)                                                                    \
    list_pushed(ledger_grow(l, &(list).at, (list).count, &(list).capacity, sizeof *(list).at) &&   \
                ((list).at[(list).count] = (__VA_ARGS__), ++(list).count))

static inline bool list_pushed(bool pushed) { return pushed; }

#endif
