/* Chooses a series' input columns, reads them in order of time, and fills their gaps. The target is
   always column 0. */
#include "tasks/time_series.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

typedef struct input {
    const char *key;
    int64_t column;
} input;

typedef LIST(input) input_list;

static int by_key(const void *a, const void *b) {
    return strcmp(((const input *)a)->key, ((const input *)b)->key);
}

static bool is_mostly_missing(const table *t, int64_t column) {
    int64_t missing = 0;
    for (int64_t row = 0; row < t->rows; row++)
        missing += table_is_missing(t, table_cell(t, row, column));
    return 2 * missing > t->rows;
}

static void find_inputs(const table *t, const timeline *line, input_list *inputs) {
    for (int64_t i = 0; i < t->columns; i++) {
        if (i == inputs->at[0].column || i == line->column || i == line->clock_column) continue;
        const char *flaw = !*t->names[i]             ? "it has no name"
                           : is_mostly_missing(t, i) ? "most of its values are missing"
                           : !numbers_fill(t, i)     ? "it is not numeric"
                                                     : NULL;
        if (flaw)
            note("%s: column %" PRId64 " (%s) is not an input: %s", t->path, i + 1,
                 quoted(t->names[i]), flaw);
        else
            PUSH(*inputs, (input){name_key(t->names[i]), i});
    }
}

static bool add_named(const table *t, const char *const *named, int64_t count, input_list *inputs) {
    for (int64_t i = 0, column; i < count; i++) {
        if (!table_column(t, named[i], &column)) return false;
        PUSH(*inputs, (input){name_key(named[i]), column});
    }
    return true;
}

/* In order of name, so that the order in the file does not matter. */
static bool choose_inputs(model *m, const table *t, const timeline *line, input_list *inputs) {
    int64_t count = 0, kept = 1;
    char **named = m->options.inputs ? split_list(m->options.inputs, &count) : NULL;
    if (!named)
        find_inputs(t, line, inputs);
    else if (!add_named(t, (const char *const *)named, count, inputs))
        return false;
    if (inputs->count > MOST_INPUTS)
        return fail(
            "%s: has more than %d numeric columns, which is the limit; choose some with --inputs",
            t->path, MOST_INPUTS);
    qsort(inputs->at + 1, (size_t)inputs->count - 1, sizeof *inputs->at, by_key);
    for (int64_t i = 1; i < inputs->count; i++)
        if (inputs->at[i].column != inputs->at[0].column &&
            inputs->at[i].column != inputs->at[kept - 1].column)
            inputs->at[kept++] = inputs->at[i];
    inputs->count = kept;
    for (int64_t i = 0, column; i < inputs->count; i++) {
        const char *name = t->names[inputs->at[i].column];
        if (!table_column(t, name, &column)) return false; /* it is not the only one of that name */
        names_add(&m->columns, name);
    }
    return true;
}

static bool fill_column(const table *t, int64_t column, const double *cells, series *s,
                        int64_t position) {
    const instant *at = s->line.at;
    int64_t first = 0;
    while (first < s->rows && isnan(cells[at[first].row])) first++;
    if (first == s->rows) return fail("%s: the column has no values", table_place(t, 0, column));
    incidents gaps = {0};
    double latest = cells[at[first].row];
    for (int64_t i = 0; i < s->rows; i++) {
        double value = cells[at[i].row];
        if (isnan(value))
            incident(&gaps, at[i].row);
        else
            latest = value;
        s->values[i * s->columns + position] = latest;
    }
    table_warn(t, gaps, column,
               format("the value is missing, so %s stands in for it%s",
                      first ? "the first known one, or later the one before," : "the one before",
                      position == 0 ? " as an input, and it is not forecast" : ""));
    return true;
}

/* Rows at the end that wait for their target are what is to be forecast, and no part of the past.
 */
static void take_truth(const table *t, int64_t column, const double *cells, series *s) {
    incidents waiting = {0};
    while (s->rows > 1 && isnan(cells[s->line.at[s->rows - 1].row]))
        waiting = (incidents){waiting.count + 1, s->line.at[--s->rows].row};
    table_warn(t, waiting, column, "the series has ended before this row, which is left out");
    s->truth = allocate(s->rows, sizeof *s->truth);
    for (int64_t i = 0; i < s->rows; i++) s->truth[i] = cells[s->line.at[i].row];
}

bool series_read(model *m, const char *path, bool learns, series *s) {
    const options *o = &m->options;
    table t;
    input_list inputs = {0};
    if (!table_read(path, &o->dialect, &o->target, 1, &t) ||
        !add_named(&t, &o->target, 1, &inputs) ||
        !timeline_read(&t, o->time, inputs.at[0].column, &s->line))
        return false;
    if (s->line.column == inputs.at[0].column)
        return misuse("--target and --time name the same column");
    if (learns ? !choose_inputs(m, &t, &s->line, &inputs)
               : !add_named(&t, m->columns.at + 1, m->columns.count - 1, &inputs))
        return false;

    s->time_name = s->line.column < 0         ? "row"
                   : *t.names[s->line.column] ? t.names[s->line.column]
                                              : "time";
    s->rows = t.rows;
    s->columns = inputs.count;
    s->values = allocate(s->rows * s->columns, sizeof *s->values);
    for (int64_t i = 0; i < s->columns; i++) {
        int64_t column = inputs.at[i].column;
        double *cells;
        if (!numbers_read(&t, column, &cells)) return false;
        if (i == 0) take_truth(&t, column, cells, s);
        if (!fill_column(&t, column, cells, s, i)) return false;
        release(cells);
    }
    return true;
}
