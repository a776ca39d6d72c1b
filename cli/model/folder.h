/* A model folder holds a model's weights, and the JSON that describes it. docs/formats.md has the
   layout. */
#ifndef CLI_FOLDER_H
#define CLI_FOLDER_H

#include "model/task_model.h"

#define DESCRIPTION_FILE "model.json"
#define WEIGHTS_FILE "weights.safetensors"
#define HISTORY_FILE "history.json"
#define REPORT_FILE "report.html"
#define CHECKPOINTS_FOLDER "checkpoints"
#define BEST_FILE CHECKPOINTS_FOLDER "/best.safetensors"
#define EVENTS_FOLDER "events"

/* Has cJSON use the command's memory, so that nothing of it needs freeing or can be NULL. */
void json_start(void);
bool json_parse(const char *path, buffer text, cJSON **out);
static inline cJSON *json_get(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* A member's value. If it is missing or of another type, the first gives NaN and the second "". */
double json_number(const cJSON *object, const char *key);
const char *json_text(const cJSON *object, const char *key);

char *folder_path(const char *folder, const char *name);
bool folder_has(const char *folder, const char *name);

/* Makes it and its parents, if they are missing. */
bool folder_make(const char *folder);

/* Replaces a file atomically. */
bool folder_write(const char *folder, const char *name, const char *text);
bool folder_read_json(const char *folder, const char *name, cJSON **out);

/* The content of DESCRIPTION_FILE, for a model that trains on the file at `path`. */
cJSON *model_describe(const model *m, const char *path, const examples *data);

/* Fails unless the description has a format that this program reads. */
bool description_check(const char *path, const cJSON *description);

bool description_has_cell(const cJSON *description);

/* Sets all of `m` that the description holds, but for options that the command line gave. `tasks`
   ends with NULL. */
bool model_from_description(const char *path, const cJSON *description, const task *const *tasks,
                            model *m);

/* The weights carry a digest of the description, so that they are never used with another. */
bool weights_save(const model *m, const char *folder, const cJSON *description);
bool weights_load(model *m, const char *folder, const cJSON *description);

#endif
