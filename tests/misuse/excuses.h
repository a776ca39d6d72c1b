/* The cases that need not fail, and those that are not tried. A case is called
   "FUNCTION ARGUMENT: FAULT", as in "gy_add b: None". */
#ifndef GYRE_TESTS_MISUSE_EXCUSES_H
#define GYRE_TESTS_MISUSE_EXCUSES_H

#include <stdbool.h>

bool is_allowed(const char *name);
bool may_skip_release(const char *name);
bool is_left_out(const char *name);

#endif
