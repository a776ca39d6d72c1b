/* A share that has no cases to be measured on is shown as a dash. */
#include "tasks/tally_table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "write/page.h"

static double f1_of(const class_tally *s) {
    return s->present ? 2 * (double)s->right / (double)(s->present + s->chosen) : INFINITY;
}

static int by_f1(const void *first, const void *second) {
    const class_tally *a = first, *b = second;
    return f1_of(a) == f1_of(b) ? strcmp(a->name, b->name) : f1_of(a) < f1_of(b) ? -1 : 1;
}

static void add_share(buffer *page, int64_t count, int64_t whole) {
    append_format(page, "<td class=\"n\">%s</td>",
                  whole ? format("%.1f%%", 100 * (double)count / (double)whole) : "&ndash;");
}

void page_tallies(buffer *page, const char *kind, const char *unit, class_tally *classes,
                  int64_t count) {
    qsort(classes, (size_t)count, sizeof *classes, by_f1);
    append_format(page,
                  "<table>\n<tr><th>%s</th><th class=\"n\">%s</th><th class=\"n\">precision</th>"
                  "<th class=\"n\">recall</th><th class=\"n\">F1</th></tr>\n",
                  kind, unit);
    for (const class_tally *s = classes; s < classes + count; s++) {
        append_format(page, "<tr><td dir=\"auto\">%s</td><td class=\"n\">%" PRId64 "</td>",
                      html(s->name), s->present);
        add_share(page, s->right, s->chosen);
        add_share(page, s->right, s->present);
        add_share(page, 2 * s->right, s->present ? s->present + s->chosen : 0);
        append_format(page, "</tr>\n");
    }
    append_format(page, "</table>\n");
}
