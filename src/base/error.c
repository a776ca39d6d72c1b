/* Builds error messages, and checks the option structs that users pass in. A message lives inside
   its `error`, so reporting a failure never allocates. */
#include "base/error.h"

#include <stdio.h>
#include <string.h>

bool error_setv(error *e, gy_status status, const char *format, va_list args) {
    if (e->status != GY_OK) return false;
    e->status = status;
    (void)vsnprintf(e->message, sizeof e->message, format, args);
    return false;
}

bool error_set(error *e, gy_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    error_setv(e, status, format, args);
    va_end(args);
    return false;
}

void error_set_given(error *e, gy_status status, const char *message) {
    bool is_failure = status > GY_OK && status <= GY_OUT_OF_DATE;
    error_set(e, is_failure ? status : GY_INVALID, "%s", message && *message ? message : "failed");
}

void error_append(error *e, const char *format, ...) {
    size_t used = strlen(e->message);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(e->message + used, sizeof e->message - used, format, args);
    va_end(args);
}

void error_prepend(error *e, const char *subject) {
    error old = *e;
    e->message[0] = '\0';
    error_append(e, "%s: %s", subject, old.message);
}

bool options_read(void *out, size_t out_size, const void *options, error *e) {
    memset(out, 0, out_size);
    if (!options) return true;
    size_t size;
    memcpy(&size, options, sizeof size);
    if (size == 0 || size % sizeof size != 0 || size > 4096)
        return error_set(e, GY_INVALID,
                         "options must begin with their size, as GY_OPTIONS sets it");
    for (size_t i = out_size; i < size; i++)
        if (((const char *)options)[i])
            return error_set(e, GY_INVALID, "an option is set that needs a newer version of Gyre");
    memcpy(out, options, size < out_size ? size : out_size);
    return true;
}

bool switch_check(gy_switch value, const char *name, error *e) {
    return (unsigned)value <= GY_OFF ||
           error_set(e, GY_INVALID, "the switch %s must be GY_DEFAULT, GY_ON or GY_OFF", name);
}
