/* Puts the report together from the pieces in page.h: the figures, the task's own parts, the
   learning curves, the notes and the options. */
#include "write/html_report.h"

#include <math.h>

#include "base/message.h"
#include "model/folder.h"
#include "write/page.h"

static void add_curves(buffer *page, const cJSON *history, const char *metric, const char *title) {
    LIST(double) steps = {0}, training = {0}, held_out = {0};
    for (const cJSON *entry = history->child; entry; entry = entry->next) {
        double value = json_number(json_get(entry, "held_out"), metric);
        double step = json_number(entry, "step");
        if (isnan(value) || !(step >= 0 && step < 1e15)) continue;
        PUSH(steps, step);
        PUSH(training, json_number(json_get(entry, "training"), metric));
        PUSH(held_out, value);
    }
    if (steps.count < 2) return;
    page_chart(page, &(chart){title,
                              "step",
                              steps.at,
                              steps.count,
                              {{"training", training.at}, {"held out", held_out.at}}});
}

char *report_page(const model *m, const report *r) {
    const cJSON *data = json_get(r->description, "data");
    buffer page = {0};
    page_begin(&page, format("%s trained on %s", m->task->title, json_text(data, "file")));
    append_format(&page, "%s", r->headline ? r->headline : "");
    append_format(
        &page, "<p>%s It learned from %s, and is measured on %" PRId64 " that were held out.</p>\n",
        html(r->outcome), counted(r->data->training, m->task->unit), r->data->held_out);
    page_figures(&page, r->figures);
    append_format(&page, "%s", r->task_part ? r->task_part : "");

    if (r->history->child && r->history->child->next)
        append_format(&page, "<h2>Learning curves</h2>\n<p>A training figure is the mean since the "
                             "evaluation before, with dropout on.</p>\n");
    add_curves(&page, r->history, "loss", format("Loss, in %s", m->task->loss_unit));
    add_curves(&page, r->history, "accuracy", "Accuracy");

    append_format(&page, "<h2>Notes</h2>\n<ul>\n");
    for (int64_t i = 0; i < said.remarks.count; i++)
        append_format(&page, "<li>%s</li>\n", html(said.remarks.at[i]));
    append_format(&page, "</ul>\n<h2>Options</h2>\n");
    page_table(&page, json_get(r->description, "options"));
    page_end(&page);
    return page.at;
}
