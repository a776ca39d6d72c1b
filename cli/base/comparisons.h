/* Rising orders, for qsort and bsearch. */
#ifndef CLI_COMPARISONS_H
#define CLI_COMPARISONS_H

#include <string.h>

/* Of doubles. */
static inline int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Of pointers to strings. */
static inline int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

#endif
