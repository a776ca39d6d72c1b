/* What `random_programs` needs of cmocka, for `scripts/gpu` on a machine that lacks it. That
   program checks each case in a process of its own, so a failed assertion need only end the
   process. */
#ifndef GYRE_TESTS_WITHOUT_CMOCKA_H
#define GYRE_TESTS_WITHOUT_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>

#define print_error(...) (void)fprintf(stderr, __VA_ARGS__)
#define vprint_error(format, arguments) (void)vfprintf(stderr, format, arguments)
#define _fail(file, line) (print_error("%s:%d: failed\n", file, line), exit(EXIT_FAILURE))

#define assert_true(condition) ((condition) ? (void)0 : _fail(__FILE__, __LINE__))
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_int_equal(a, b) assert_true((long long)(a) == (long long)(b))

#endif
