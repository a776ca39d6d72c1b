/* Feeds any bytes to the readers of a model folder, as DESCRIPTION NUL HISTORY. A description that
   they accept must be described again in a way that they accept, and must be fit for a report and,
   if its model is small, for use. The weights beside it are fuzz_safetensors.c's concern. */
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "model/folder.h"
#include "model/resume.h"
#include "tasks/tasks.h"
#include "write/html_report.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static bool parse(buffer text, cJSON **json, model *m) {
    return json_parse("input", text, json) && model_from_description("input", *json, tasks, m);
}

static void use(model *m) {
    options *o = &m->options;
    if (o->size * o->layers * o->window * most(o->horizon, 1) > 16) return;
    FILE *file = tmpfile();
    if (!file || fputs("a,b,c\n1,x y,1\n2,y,2\n3,x,1\n4,z,2\n5,x,1\n6,y,2\n", file) < 0 ||
        fflush(file) != 0)
        abort();
    const char *path = format("/proc/self/fd/%d", fileno(file));
    examples data;
    o->threads = 1;
    if (m->task->read(m, path, false, &data) && model_start(m) && m->task->predict)
        (void)m->task->predict(m, path);
    gy_context_free(m->context);
    (void)fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    json_start();
    buffer text = {0};
    append(&text, bytes, (int64_t)size);
    model m = {0};
    cJSON *description, *copy, *history;
    if (parse(text, &description, &m)) {
        buffer printed = {cJSON_Print(model_describe(&m, "input", &(examples){0}))}, changes = {0};
        if (!parse(printed, &copy, &(model){0})) abort();
        options_compare(json_get(description, "length"), json_get(copy, "length"), &changes);
        size_t end = strlen(text.at);
        if (end < size && json_parse("history", (buffer){text.at + end + 1}, &history)) {
            (void)history_best(history, "loss");
            (void)report_page(
                &m, &(report){&(examples){0}, description, history, cJSON_CreateObject(), ""});
        }
        use(&m);
    }
    release_all();
    said = (messages){0};
    return 0;
}
