/* Measures a classifier, and writes its part of the report. `macro_f1` is the mean over the labels
   that occur or are predicted. */
#include <math.h>
#include <stdlib.h>

#include "base/message.h"
#include "classify/verdicts.h"
#include "tasks/tally_table.h"
#include "write/page.h"

typedef struct mistake {
    const example *example;
    double confidence;
    char *answer;
} mistake;

enum { MISTAKES_SHOWN = 10 };

typedef struct tally {
    const model *model;
    const char *joint;
    class_tally *classes;
    int64_t right, unknown; /* rows without a fault, and labels that the model lacks */
    double nats;
    int64_t scored;                   /* the rows that count in `nats` */
    mistake mistakes[MISTAKES_SHOWN]; /* the most confident first */
} tally;

/* ---- Counting */

static void note_mistake(tally *t, const verdict *v, double confidence) {
    mistake *at = &t->mistakes[MISTAKES_SHOWN - 1];
    if (at->example && at->confidence >= confidence) return;
    release(at->answer);
    for (; at > t->mistakes && (!at[-1].example || at[-1].confidence < confidence); at--)
        *at = at[-1];
    *at = (mistake){v->example, confidence, verdict_labels(t->model, v, t->joint)};
}

static void count_class(void *user, const verdict *v) {
    tally *t = user;
    int32_t label = v->example->label;
    t->classes[v->first].chosen++;
    t->right += v->first == label;
    t->unknown += label < 0;
    if (label < 0) return;
    t->classes[label].present++;
    t->classes[label].right += v->first == label;
    t->nats -= v->logs[label];
    t->scored++;
    if (v->first != label) note_mistake(t, v, v->logs[v->first]);
}

static void count_labels(void *user, const verdict *v) {
    tally *t = user;
    const int32_t *next = v->example->labels + 1, *end = next + v->example->labels[0];
    bool is_right = next == end || *next >= 0;
    for (; next < end && *next < 0; next++) t->unknown++;
    double worst = 0;
    for (int32_t c = 0; c < t->model->classes.count; c++) {
        bool has = next < end && *next == c, is_chosen = verdict_has(v, c);
        next += has;
        t->classes[c].present += has;
        t->classes[c].chosen += is_chosen;
        t->classes[c].right += has && is_chosen;
        double nats = has ? -v->logs[c] : -log(fmax(-expm1((double)v->logs[c]), 1e-38));
        t->nats += nats;
        if (has != is_chosen) is_right = false, worst = fmax(worst, nats);
    }
    t->right += is_right;
    t->scored++;
    if (!is_right) note_mistake(t, v, worst);
}

/* ---- Figures */

static double f1_of(const class_tally *s) {
    return 2 * (double)s->right / (double)most(s->present + s->chosen, 1);
}

static void add_class_figures(const tally *t, int64_t rows, cJSON *results) {
    double recalls = 0, present = 0;
    for (const class_tally *s = t->classes; s < t->classes + t->model->classes.count; s++) {
        recalls += (double)s->right / (double)most(s->present, 1);
        present += s->present > 0;
    }
    cJSON_AddNumberToObject(results, "accuracy", (double)t->right / (double)rows);
    cJSON_AddNumberToObject(results, "balanced_accuracy", recalls / present);
}

/* A label that no row has and that is never chosen has no F1. If all are so, nothing is wrong. */
static void add_label_figures(const tally *t, int64_t rows, cJSON *results) {
    class_tally all = {.present = t->unknown};
    double f1s = 0, present = 0;
    for (const class_tally *s = t->classes; s < t->classes + t->model->classes.count; s++) {
        all = (class_tally){NULL, all.present + s->present, all.chosen + s->chosen,
                            all.right + s->right};
        f1s += f1_of(s);
        present += s->present + s->chosen > 0;
    }
    cJSON_AddNumberToObject(results, "micro_f1", all.present + all.chosen ? f1_of(&all) : 1);
    cJSON_AddNumberToObject(results, "macro_f1", present > 0 ? f1s / present : !t->unknown);
    cJSON_AddNumberToObject(results, "exact_match", (double)t->right / (double)rows);
}

/* ---- The report */

static void add_method(const model *m, buffer *page) {
    if (m->options.cell == CELL_NONE)
        append_format(page, "<p>The figures on this page were taken before the model learned "
                            "from the held-out rows. The saved model has learned from those "
                            "too, so expect it to do a little better.</p>\n");
    if (has_several_labels(m))
        append_format(page, "<p>Each label is predicted by itself, and given to a row if its "
                            "probability is above a half. The accuracy is the share of rows whose "
                            "labels are all right.</p>\n");
}

static void add_classes(const model *m, class_tally *classes, buffer *page) {
    append_format(page,
                  "<h2>Classes</h2>\n<p>On the held-out rows, the weakest first. Precision is "
                  "how often this answer was right, and recall is how many of the class's "
                  "rows were found.</p>\n");
    page_tallies(page, "class", "rows", classes, m->classes.count);
}

static const char *truth_of(const tally *t, const example *e) {
    const names *classes = &t->model->classes;
    if (!e->labels) return classes->at[e->label];
    buffer b = {0};
    append(&b, "", 0);
    for (int32_t i = 1; i <= e->labels[0]; i++)
        append_format(&b, "%s%s", b.count ? t->joint : "", classes->at[e->labels[i]]);
    return b.at;
}

static void add_mistakes(const tally *t, const labelled *data, buffer *page) {
    if (!t->mistakes[0].example) return;
    append_format(page, "<h2>Most confident mistakes</h2>\n<p>Wrong labels in the file tend to "
                        "show up here.</p>\n<table>\n<tr><th class=\"n\">line</th><th>text</th>"
                        "<th>label</th><th>answer</th></tr>\n");
    for (const mistake *k = t->mistakes; k < t->mistakes + MISTAKES_SHOWN && k->example; k++)
        append_format(
            page,
            "<tr><td class=\"n\">%" PRId32
            "</td><td dir=\"auto\">%s</td><td dir=\"auto\">%s</td><td dir=\"auto\">%s</td></tr>\n",
            data->table.lines.at[k->example->row],
            html(table_cell(&data->table, k->example->row, data->text_column)),
            html(truth_of(t, k->example)), html(k->answer));
    append_format(page, "</table>\n");
}

bool classifier_measure(model *m, const examples *data, cJSON *results, buffer *page) {
    example_list rows = ((const labelled *)data->content)->parts[HELD_OUT];
    bool several = has_several_labels(m);
    tally t = {m, labels_joint(m), allocate(m->classes.count, sizeof *t.classes)};
    if (!verdicts_give(m, rows, several ? count_labels : count_class, &t)) return false;
    int64_t known = 0;
    for (int32_t c = 0; c < m->classes.count; c++) {
        t.classes[c].name = m->classes.at[c];
        known += t.classes[c].present;
    }
    if (known == 0 && t.unknown)
        return fail("no row has a label that the model knows; is %s the right column?",
                    m->options.label);
    cJSON_AddNumberToObject(results, "loss", t.nats / (double)t.scored);
    (several ? add_label_figures : add_class_figures)(&t, rows.count, results);
    if (page) add_method(m, page);
    if (page) add_classes(m, t.classes, page);
    if (page) add_mistakes(&t, data->content, page);
    return true;
}
