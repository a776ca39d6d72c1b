/* cmocka, after the headers that it needs, and the public API. */
#ifndef GYRE_TESTS_TESTING_H
#define GYRE_TESTS_TESTING_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "gyre/gyre.h"

/* Opens a test that needs no fixture. */
#define TEST(name) static void name(void **fixture __attribute__((unused)))

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Fails unless |actual - expected| <= tolerance * max(1, |expected|). NaN equals NaN. */
#define assert_close(actual, expected, tolerance)                                                  \
    assert_close_at(__FILE__, __LINE__, actual, expected, tolerance)

/* Fails unless the text holds each of the phrases. */
#define assert_mentions(text, ...)                                                                 \
    assert_mentions_at(__FILE__, __LINE__, text, (const char *const[]){__VA_ARGS__, NULL})

bool is_close(double actual, double expected, double tolerance);
void assert_close_at(const char *file, int line, double actual, double expected, double tolerance);
void assert_mentions_at(const char *file, int line, const char *text, const char *const *phrases);

/* Fails the current test, and blames that line. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
