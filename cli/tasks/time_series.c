/* Takes the one series of a panel, and fills in its missing values. The target is column 0. */
#include "tasks/time_series.h"

#include <math.h>

#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"

static int64_t row_on_line(const table *t, int32_t line) {
    int64_t row = 0;
    while (t->lines.at[row] != line) row++;
    return row;
}

static bool fill_column(const panel *p, int64_t column, filled_series *s) {
    const table *t = p->table;
    double *x = s->values + column;
    int64_t first = 0;
    while (first < s->rows && isnan(x[first * s->columns])) first++;
    if (first == s->rows)
        return fail("%s: the column has no values", table_place(t, 0, p->sources[column]));
    incidents gaps = {0};
    double latest = x[first * s->columns];
    for (int64_t i = 0; i < s->rows; i++) {
        if (isnan(x[i * s->columns]))
            incident(&gaps, i);
        else
            latest = x[i * s->columns];
        x[i * s->columns] = latest;
    }
    gaps.first_row = row_on_line(t, p->series.at[0].lines[gaps.first_row]);
    table_warn(t, gaps, p->sources[column],
               format("the value is missing, so %s stands in for it%s",
                      first ? "the first known one, or later the one before," : "the one before",
                      column == 0 ? " as an input, and it is not forecast" : ""));
    return true;
}

/* The columns of the model that the folder already holds, or NULL. */
static const names *resumed_columns(const char *folder) {
    cJSON *description = NULL;
    messages before = hush();
    bool found = folder && folder_has(folder, DESCRIPTION_FILE) &&
                 folder_read_json(folder, DESCRIPTION_FILE, &description);
    unhush(before);
    const cJSON *list = found ? json_get(description, "columns") : NULL;
    if (!list) return NULL;
    names *columns = allocate(1, sizeof *columns);
    for (const cJSON *item = list->child; item; item = item->next)
        if (cJSON_IsString(item)) names_add(columns, item->valuestring);
    return columns;
}

bool series_read(model *m, const char *path, bool learns, filled_series *s) {
    const options *o = &m->options;
    if (o->known && *o->known)
        return misuse("the model that --cell chooses cannot use --known; leave out --cell");
    if (o->gaps) return misuse("the model that --cell chooses cannot use --gaps; leave out --cell");
    panel_layout layout = {
        o->target, o->series,       o->time,
        o->inputs, .by_rows = true, .resumed = learns ? resumed_columns(o->out) : &m->columns};
    panel p;
    if (!panel_read(path, &o->dialect, &layout, &m->columns, NULL, &p)) return false;
    if (p.series.count > 1)
        return misuse("%s: holds %" PRId64
                      " series, and the model that --cell chooses takes one; train without --cell",
                      path, p.series.count);
    const series *only = p.series.at;
    *s = (filled_series){*only->calendar, p.time_name,  only->rows,
                         p.columns,       only->values, allocate(only->rows, sizeof *s->truth)};
    for (int64_t i = 0; i < s->rows; i++) s->truth[i] = s->values[i * s->columns];
    for (int64_t i = 0; i < s->columns; i++)
        if (!fill_column(&p, i, s)) return false;
    return true;
}
