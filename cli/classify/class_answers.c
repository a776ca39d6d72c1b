/* Prints a classifier's predictions as CSV, with a line for every row of the file, so that they can
   be pasted back beside it. */
#include <math.h>

#include "base/message.h"
#include "base/unicode.h"
#include "classify/verdicts.h"
#include "write/results.h"

typedef struct printer {
    const model *model;
    const labelled *data;
    LIST(int64_t) columns; /* those of the file that come first, among them the text */
    bool keeps_all;
    const char *joint;
} printer;

static bool choose_columns(const char *keep, printer *p) {
    const table *t = &p->data->table;
    bool is_column = false, has_text = false;
    for (int64_t i = 0; keep && i < t->columns; i++) is_column |= same_name(t->names[i], keep);
    p->keeps_all = keep && !is_column && same_name(keep, "all");
    int64_t count = p->keeps_all ? t->columns : is_column;
    char **wanted = keep && !count ? split_list(keep, &count) : NULL;
    for (int64_t i = 0; i < count; i++) {
        int64_t column = i;
        if (!p->keeps_all && !table_column(t, wanted ? wanted[i] : keep, &column)) return false;
        has_text |= column == p->data->text_column;
        PUSH(p->columns, column);
    }
    if (!has_text) PUSH(p->columns, p->data->text_column);
    return true;
}

static const char *heading_of(const printer *p, int64_t column) {
    bool is_added = column == p->data->text_column && !p->keeps_all;
    return is_added ? "text" : p->data->table.names[column];
}

/* The file's columns keep their names, so ours give way. */
static void print_heading(const printer *p, const char *name, char ending) {
    for (int64_t i = 0; i < p->columns.count; i++)
        if (same_name(heading_of(p, p->columns.at[i]), name)) {
            print_heading(p, format("predicted_%s", name), ending);
            return;
        }
    print_cell(name, ending);
}

static void print_header(const printer *p) {
    static const char *const usual[] = {"label", "probability", "second_label",
                                        "second_probability"};
    const names *classes = &p->model->classes;
    for (int64_t i = 0; i < p->columns.count; i++) print_cell(heading_of(p, p->columns.at[i]), ',');
    bool several = has_several_labels(p->model);
    int64_t count = several ? 1 + classes->count : COUNT(usual);
    for (int64_t i = 0; i < count; i++)
        print_heading(p,
                      !several ? usual[i]
                      : i      ? format("probability_%s", classes->at[i - 1])
                               : "labels",
                      i + 1 < count ? ',' : '\n');
}

static void print_class(const printer *p, const verdict *v) {
    print_cell(p->model->classes.at[v->first], ',');
    printf("%.6f,", (double)expf(v->logs[v->first]));
    print_cell(p->model->classes.at[v->second], ',');
    printf("%.6f\n", (double)expf(v->logs[v->second]));
}

static void print_labels(const printer *p, const verdict *v) {
    char *labels = verdict_labels(p->model, v, p->joint);
    print_cell(labels, ',');
    release(labels);
    for (int64_t c = 0, count = p->model->classes.count; c < count; c++)
        printf("%.6f%c", (double)expf(v->logs[c]), c + 1 < count ? ',' : '\n');
}

static void print_row(void *user, const verdict *v) {
    const printer *p = user;
    if (v->example->row == 0) print_header(p);
    for (int64_t i = 0; i < p->columns.count; i++)
        print_cell(table_cell(&p->data->table, v->example->row, p->columns.at[i]), ',');
    bool several = has_several_labels(p->model);
    if (v->example->length) {
        (several ? print_labels : print_class)(p, v);
        return;
    }
    for (int64_t i = 0; i < (several ? p->model->classes.count : 3); i++) putchar(',');
    putchar('\n');
}

bool classifier_predict(model *m, const char *path) {
    labelled data = {0};
    printer p = {m, &data, .joint = labels_joint(m)};
    return labelled_read(m, path, TO_PREDICT, &data) && choose_columns(m->options.keep, &p) &&
           verdicts_give(m, data.parts[HELD_OUT], print_row, &p);
}
