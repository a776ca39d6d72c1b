/* Builds the pieces of report.html, which has no script and loads nothing. */
#ifndef CLI_PAGE_H
#define CLI_PAGE_H

#include <cJSON.h>

#include "base/allocation.h"

/* Whatever comes from a user goes into a page through this. */
char *html(const char *text);

void page_begin(buffer *page, const char *title);
void page_end(buffer *page);

/* The members of an object that are not null: large, or as a table. */
void page_figures(buffer *page, const cJSON *object);
void page_table(buffer *page, const cJSON *object);

typedef struct curve {
    const char *name;
    const double *y;             /* NaN leaves a gap */
    const double *lower, *upper; /* a band around it, or NULL */
} curve;

typedef struct chart {
    const char *title, *x_name;
    const double *x; /* whole numbers, rising */
    int64_t count;
    curve curves[2];            /* the second may have no name, and is then left out */
    const char *const *x_texts; /* to show in place of each x; may be NULL */
} chart;

void page_chart(buffer *page, const chart *c);

#endif
