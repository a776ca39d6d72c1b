/* An `error` is a status with its message. The first failure sticks and later ones are ignored, so
   callers may go on and check once. */
#ifndef GYRE_BASE_ERROR_H
#define GYRE_BASE_ERROR_H

#include <stdarg.h>

#include "gyre/base.h"

#if defined(__GNUC__)
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#else
#define PRINTF_LIKE(string, first)
#endif

typedef struct error {
    gy_status status;
    char message[1024];
} error;

/* Records a failure unless there is one already. Returns false, for `return error_set(...)`. */
bool error_set(error *e, gy_status status, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_setv(error *e, gy_status status, const char *format, va_list args) PRINTF_LIKE(3, 0);

/* Records a failure as a user stated it, whose status may be none and whose message may be NULL. */
void error_set_given(error *e, gy_status status, const char *message);

/* Add to either end of the message; what does not fit is cut off. */
void error_append(error *e, const char *format, ...) PRINTF_LIKE(2, 3);
void error_prepend(error *e, const char *subject);

static inline void error_clear(error *e) {
    e->status = GY_OK;
    e->message[0] = '\0';
}

/* Copies the user's options to `out`, and zeroes the fields that their older header lacks. NULL
   gives all zeros. It fails if the options set a field that this version does not know. */
bool options_read(void *out, size_t out_size, const void *options, error *e);

/* Whether the option of that name holds one of the enum's values. */
bool switch_check(gy_switch value, const char *name, error *e);

#endif
