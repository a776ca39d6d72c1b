/* Implements the commands that use a model folder without changing it: eval, predict, generate and
   inspect. */
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "commands.h"
#include "gyre/binding.h"
#include "model/folder.h"
#include "model/resume.h"
#include "onnx_file.h"
#include "tasks/tasks.h"
#include "write/results.h"

static bool read_description(model *m, const char *folder, cJSON **description) {
    if (is_onnx_file(folder))
        return misuse("%s: only `gyre inspect`, `predict` and `export` take an ONNX file", folder);
    if (!folder_has(folder, DESCRIPTION_FILE))
        return fail("%s: is not a model folder: %s", folder,
                    folder_has(folder, ".") ? "it has no " DESCRIPTION_FILE
                                            : "there is no such folder");
    return folder_read_json(folder, DESCRIPTION_FILE, description) &&
           model_from_description(folder_path(folder, DESCRIPTION_FILE), *description, tasks, m);
}

bool open_model(model *m, const char *folder) {
    cJSON *description;
    return read_description(m, folder, &description) && model_start(m) &&
           weights_load(m, folder, description);
}

bool command_eval(model *m, const char *const *words) {
    examples data;
    if (!open_model(m, words[0]) || !m->task->read(m, words[1], false, &data)) return false;
    cJSON *results = cJSON_CreateObject();
    cJSON_AddNumberToObject(results, "step", (double)m->step);
    cJSON_AddNumberToObject(results, "examples", (double)data.held_out);
    if (!m->task->measure(m, &data, results, NULL)) return false;
    print_results(results, m->options.json);
    return true;
}

bool command_predict(model *m, const char *const *words) {
    if (is_onnx_file(words[0])) return predict_with_onnx_file(m, words[0], words[1]);
    if (!open_model(m, words[0])) return false;
    if (m->options.keep && !(m->task->command & (CLASSIFY | TAG)))
        return misuse("%s: --keep does not apply to this kind of model", words[0]);
    return m->task->predict
               ? m->task->predict(m, words[1])
               : misuse("%s: is a language model; use `gyre generate` or `gyre eval`", words[0]);
}

bool command_generate(model *m, const char *const *words) {
    if (!open_model(m, words[0])) return false;
    if (m->task != &text_task)
        return misuse("%s: is not a language model; use `gyre predict`", words[0]);
    char *text;
    if (!text_generate(m, &m->options, &text)) return false;
    printf("%s%s", printable(text), *text && text[strlen(text) - 1] == '\n' ? "" : "\n");
    return true;
}

static void copy_member(cJSON *to, const cJSON *from, const char *key) {
    if (json_get(from, key))
        cJSON_AddItemToObject(to, key, cJSON_Duplicate(json_get(from, key), true));
}

static void add_weights(const model *m, cJSON *facts) {
    cJSON *shapes = cJSON_CreateObject();
    int64_t parameters = 0;
    const gy_var *var;
    for (int64_t i = 0; (var = gy_var_at(m->context, i)); i++) {
        if (strncmp(gy_var_name(var), WEIGHTS "/", strlen(WEIGHTS "/")) != 0) continue;
        gy_shape shape = gy_var_type(var).shape;
        cJSON *sizes = cJSON_AddArrayToObject(shapes, gy_var_name(var));
        for (int64_t axis = 0; axis < shape.rank; axis++)
            cJSON_AddItemToArray(sizes, cJSON_CreateNumber((double)shape.dims[axis]));
        parameters += gy_shape_count(shape);
    }
    cJSON_AddNumberToObject(facts, "step", (double)m->step);
    cJSON_AddNumberToObject(facts, "parameters", (double)parameters);
    cJSON_AddItemToObject(facts, "weights", shapes);
}

bool command_inspect(model *m, const char *const *words) {
    static const char *const keys[] = {"task",   "format",   "version", "data",   "options",
                                       "length", "notation", "columns", "scales", "classes"};
    const char *folder = words[0];
    if (is_onnx_file(folder)) return inspect_onnx_file(m, folder);
    cJSON *description, *facts = cJSON_CreateObject();
    if (!read_description(m, folder, &description)) return false;
    for (int i = 0; i < COUNT(keys); i++) copy_member(facts, description, keys[i]);
    if (m->vocabulary.count)
        cJSON_AddNumberToObject(facts, "vocabulary", (double)m->vocabulary.count);

    if (!folder_has(folder, WEIGHTS_FILE))
        warn("%s: has no weights yet", folder);
    else if (model_start(m) && weights_load(m, folder, description))
        add_weights(m, facts);
    else
        return false;

    const cJSON *history = history_read(folder);
    for (const cJSON *entry = history ? history->child : NULL; entry; entry = entry->next)
        if (json_number(entry, "step") == (double)m->step) copy_member(facts, entry, "held_out");
    print_results(facts, m->options.json);
    return true;
}
