/* Prints a classifier's predictions as CSV, with a line for every row of the file, so that they can
   be pasted back beside it.

   The columns are text, label, probability, second_label and second_probability. With several
   labels, they are text, labels, and probability_NAME for each label. A row without text gets empty
   cells, and only empty rows at the very end are dropped. */
#include <math.h>

#include "base/message.h"
#include "classify/verdicts.h"
#include "write/kept_columns.h"
#include "write/results.h"

typedef struct printer {
    const model *model;
    kept_columns kept; /* among them the text */
    const char *joint;
} printer;

static bool choose_columns(const labelled *data, const char *keep, kept_columns *k) {
    if (!kept_choose(&data->table, keep, k)) return false;
    int64_t place = 0;
    while (place < k->columns.count && k->columns.at[place] != data->text_column) place++;
    if (place == k->columns.count) {
        PUSH(k->columns, data->text_column);
        PUSH(k->headings, "text");
    } else if (!k->are_all) {
        k->headings.at[place] = "text";
    }
    return true;
}

static void print_header(const printer *p) {
    static const char *const usual[] = {"label", "probability", "second_label",
                                        "second_probability"};
    if (!has_several_labels(p->model)) {
        kept_print_header(&p->kept, usual, COUNT(usual));
        return;
    }
    const names *classes = &p->model->classes;
    LIST(const char *) ours = {0};
    PUSH(ours, "labels");
    for (int64_t i = 0; i < classes->count; i++)
        PUSH(ours, format("probability_%s", classes->at[i]));
    kept_print_header(&p->kept, ours.at, ours.count);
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
    kept_print_row(&p->kept, v->example->row);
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
    printer p = {m, .joint = labels_joint(m)};
    return labelled_read(m, path, TO_PREDICT, &data) &&
           choose_columns(&data, m->options.keep, &p.kept) &&
           verdicts_give(m, data.parts[HELD_OUT], print_row, &p);
}
