/* What the fuzzers of a table's forms share: reading a file as a table, and checking the result. */
#ifndef TESTS_FUZZED_TABLES_H
#define TESTS_FUZZED_TABLES_H

#include <stdio.h>
#include <stdlib.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

static void check_table(const table *t) {
    if (t->rows < 1 || t->columns < 1 || t->columns > MOST_COLUMNS) abort();
    for (int64_t row = 0; row < least(t->rows, 1000); row++) {
        if (row > 0 && t->lines.at[row] < t->lines.at[row - 1]) abort();
        if (table_is_blank(t, row) && !t->dialect.keeps_rows) abort();
        for (int64_t i = 0; i < t->spans.at[row].filled; i++)
            if (i >= t->columns || !is_utf8(table_cell(t, row, i))) abort();
    }
    for (int64_t i = 0; i < least(t->columns, 4) && t->rows < 1000; i++) {
        double *values;
        if (!*t->names[i] || !is_utf8(t->names[i])) abort();
        if (numbers_read(t, i, &values)) (void)numbers_check_markers(t, i, i % 2, values);
    }
}

/* The bits of `flags` choose the columns and the dialect. */
static void read_as_table(uint8_t flags, const void *bytes, size_t size) {
    static const char *const wanted[][2] = {{"a", "b"}, {"1", "2"}, {"1", NULL}, {NULL, "2020"}};
    dialect d = {flags & 16 ? "-200,x" : NULL,
                 {.header = (flags >> 6) % 3},
                 .keeps_rows = flags & 4,
                 .may_lack_wanted = flags & 32};
    FILE *file = tmpfile();
    if (!file || fwrite(bytes, 1, size, file) != size || fflush(file) != 0) abort();
    table t;
    if (table_read(format("/proc/self/fd/%d", fileno(file)), &d, wanted[flags & 3], 2, &t)) {
        if (!d.keeps_rows) table_drop_totals(&t);
        check_table(&t);
    } else if (!said.failure || !is_utf8(said.failure)) {
        abort();
    }
    (void)fclose(file);
    release_all();
    said = (messages){0};
}

#endif
