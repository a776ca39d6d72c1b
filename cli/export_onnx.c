/* Writes a model as ONNX. The network is the one that export as C writes, and what would go into
   the header of tables goes into the file's metadata, as JSON.

   The key `task` is "text", "classify", "tag" or "forecast". `window` is a number, and so is a
   forecaster's `horizon`. `vocabulary`, `classes` and `columns` are arrays of strings, and are
   there only if the model has any. Number 0 of the vocabulary stands for all that is not in it. A
   language model's memory of the text so far is state, which the caller feeds back. */
#include "export_onnx.h"

#include <string.h>
#include <strings.h>

#include "base/message.h"

bool names_onnx(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".onnx") == 0;
}

#ifdef GYRE_WITH_ONNX
#include <gyre/onnx_export.h>

typedef LIST(gy_note) notes;

/* `first`, unless it is NULL, comes before the entries. */
static void add_table(notes *out, const char *key, const char *first, const names *entries) {
    if (!entries->count) return;
    cJSON *texts = cJSON_CreateArray();
    if (first) cJSON_AddItemToArray(texts, cJSON_CreateString(first));
    for (int64_t i = 0; i < entries->count; i++)
        cJSON_AddItemToArray(texts, cJSON_CreateString(entries->at[i]));
    PUSH(*out, (gy_note){key, cJSON_PrintUnformatted(texts)});
}

static notes notes_of(const model *m) {
    notes out = {0};
    PUSH(out, (gy_note){"task", m->task->name});
    PUSH(out, (gy_note){"window", format("%" PRId64, m->options.window)});
    if (m->columns.count) PUSH(out, (gy_note){"horizon", format("%" PRId64, m->options.horizon)});
    add_table(&out, "vocabulary", "", &m->vocabulary);
    add_table(&out, "classes", NULL, &m->classes);
    add_table(&out, "columns", NULL, &m->columns);
    return out;
}

/* The task's words are indented, to stand in a comment of C. */
static const char *usage_of(const model *m) {
    buffer out = {0};
    for (const char *line = m->task->exported_usage; *line;) {
        line += strspn(line, " ");
        size_t length = strcspn(line, "\n");
        append_format(&out, "%.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
    return out.at;
}

bool export_onnx(model *m, const char *path) {
    notes tables = notes_of(m);
    gy_program *program = NULL;
    gy_status status = model_program(m, m->task->exported, &program);
    if (status == GY_OK)
        status =
            gy_program_export_onnx(program, path,
                                   GY_OPTIONS(gy_onnx_export_options, .description = usage_of(m),
                                              .notes = tables.at, .note_count = tables.count));
    gy_program_free(program);
    if (status == GY_OK) note("wrote %s", path);
    return succeeded(m, status);
}
#else
bool export_onnx(model *m, const char *path) {
    (void)m;
    return fail("%s: this command was built without protobuf-c, which ONNX needs", path);
}
#endif
