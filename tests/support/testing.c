/* Assertions that cmocka lacks. */
#include "support/testing.h"

#include <stdlib.h>

void fail_at(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    print_error("\n");
    _fail(file, line);
    abort();
}

bool is_close(double actual, double expected, double tolerance) {
    if (isnan(expected)) return isnan(actual);
    if (isinf(expected)) return actual == expected;
    return fabs(actual - expected) <= tolerance * fmax(1, fabs(expected));
}

void assert_close_at(const char *file, int line, double actual, double expected, double tolerance) {
    if (!is_close(actual, expected, tolerance))
        fail_at(file, line, "got %.17g, expected %.17g within %g", actual, expected, tolerance);
}

void assert_mentions_at(const char *file, int line, const char *text, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (!strstr(text, *phrases))
            fail_at(file, line, "\"%s\" is missing from: %s", *phrases, text);
}
