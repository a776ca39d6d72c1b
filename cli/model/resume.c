/* Compares a run with the one that its folder holds. A run resumes only if its task, its fixed
   options and its data are the same; its length may differ. A folder in which nothing has been
   trained yet is free for any run.

   The data is compared by content, so saving it in another form is no change. A finished model that
   is given another length trains further on the rates of that length. A model whose checkpoints
   were deleted can still be used, and is never trained over. A folder that has lost its
   history.json still resumes. */
#include "model/resume.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "model/folder.h"

#define FIRST_CHECKPOINT "ckpt-0.safetensors"

/* ---- What a folder holds */

/* A number among the notes of a file of weights, or its "global_step" tensor. NaN if the file
   cannot be read, or lacks it. */
static double stored_number(const char *folder, const char *name, const char *key) {
    gy_context *context;
    gy_checkpoint *file;
    double number = NAN;
    if (gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context) == GY_OK &&
        gy_checkpoint_read(context, folder_path(folder, name), &file) == GY_OK) {
        int64_t count;
        const gy_field *tensors = gy_checkpoint_tensors(file, &count);
        const char *text = gy_checkpoint_note(file, key);
        number = text ? strtod(text, NULL) : gy_field_number(tensors, count, key);
        gy_checkpoint_free(file);
    }
    gy_context_free(context);
    return number;
}

typedef LIST(const char *) file_list;

/* Also those that were set aside as damaged, but none that is still being written. */
static file_list list_checkpoints(const char *folder) {
    file_list files = {0};
    DIR *listing = opendir(folder_path(folder, CHECKPOINTS_FOLDER));
    for (const struct dirent *file; listing && (file = readdir(listing));)
        if (strstr(file->d_name, ".safetensors") && !strstr(file->d_name, ".tmp"))
            PUSH(files, folder_path(CHECKPOINTS_FOLDER, file->d_name));
    if (listing) (void)closedir(listing);
    return files;
}

bool folder_is_untrained(const char *folder) {
    bool has_first = folder_has(folder, CHECKPOINTS_FOLDER "/" FIRST_CHECKPOINT);
    if (list_checkpoints(folder).count > has_first) return false;
    /* A run that is interrupted at once saves its initial weights. */
    if (folder_has(folder, WEIGHTS_FILE))
        return has_first && stored_number(folder, WEIGHTS_FILE, "step") == 0;
    /* With a history, the weights were moved away, and their description is still needed. */
    return !folder_has(folder, HISTORY_FILE);
}

/* ---- The history */

cJSON *history_read(const char *folder) {
    if (!folder_has(folder, HISTORY_FILE)) return NULL;
    cJSON *history = NULL;
    messages before = hush();
    bool is_whole = folder_read_json(folder, HISTORY_FILE, &history) && cJSON_IsArray(history);
    unhush(before);
    if (!is_whole) warn("%s: is damaged, and is ignored", folder_path(folder, HISTORY_FILE));
    return is_whole ? history : NULL;
}

/* The best evaluation is the one that later ones must beat to replace the weights, and its
   checkpoint still knows it. */
static cJSON *history_from_best(const char *folder, const char *metric) {
    double step = stored_number(folder, BEST_FILE, "global_step"),
           value = stored_number(folder, BEST_FILE, "gyre.best_value");
    if (!isfinite(step + value)) return NULL;
    cJSON *history = cJSON_CreateArray(), *entry = cJSON_CreateObject();
    cJSON_AddNumberToObject(entry, "step", step);
    cJSON_AddObjectToObject(entry, "training");
    cJSON_AddNumberToObject(cJSON_AddObjectToObject(entry, "held_out"), metric, value);
    cJSON_AddItemToArray(history, entry);
    note("%s: the earlier evaluations are lost, so the curves begin with the best, at step %.0f",
         folder, step);
    return history;
}

const cJSON *history_best(const cJSON *history, const char *metric) {
    const cJSON *best = NULL;
    double lowest = INFINITY;
    for (const cJSON *entry = history ? history->child : NULL; entry; entry = entry->next) {
        double value = json_number(json_get(entry, "held_out"), metric);
        if (value < lowest) best = entry, lowest = value;
    }
    return best;
}

/* ---- Starting and resuming */

static bool start(const char *folder, const cJSON *description) {
    static const char *const own[] = {WEIGHTS_FILE, HISTORY_FILE, REPORT_FILE, CHECKPOINTS_FOLDER};
    for (int i = 0; i < COUNT(own); i++)
        if (folder_has(folder, own[i]))
            return misuse("%s: holds %s but no " DESCRIPTION_FILE
                          ", and would be overwritten; choose another --out",
                          folder, own[i]);
    return folder_make(folder) && folder_write(folder, DESCRIPTION_FILE, cJSON_Print(description));
}

static void compare_data(const cJSON *before, const cJSON *now, buffer *changes) {
    const cJSON *old = json_get(before, "data"), *new = json_get(now, "data");
    double old_count = json_number(old, "training") + json_number(old, "held_out"),
           count = json_number(new, "training") + json_number(new, "held_out");
    if (strcmp(json_text(old, "fingerprint"), json_text(new, "fingerprint")) == 0) return;
    /* Other options, such as another column, also make other data of the same file. */
    if (changes->count && strcmp(json_text(old, "file"), json_text(new, "file")) == 0) return;
    append_format(changes, "\n  the data was %s with %.0f examples, and is now %s with %s",
                  json_text(old, "file"), old_count, json_text(new, "file"),
                  count == old_count ? "as many, but other content" : format("%.0f", count));
}

/* A run ends by writing the weights from its checkpoints, so without those it would replace a
   trained model by a worse one. Before the first evaluation there is no best, only a latest. */
static bool checkpoints_hold_weights(const char *folder, const char *metric, const cJSON *history) {
    if (folder_has(folder, BEST_FILE)) return true;
    file_list files = list_checkpoints(folder);
    for (int64_t i = 0; !history && i < files.count; i++)
        if (stored_number(folder, files.at[i], "gyre.rounds") > 0) return false;
    return files.count > 0 && !history_best(history, metric);
}

/* The caller writes the new description once it has locked the folder. */
static bool start_again(const char *folder) {
    static const char *const stale[] = {WEIGHTS_FILE, CHECKPOINTS_FOLDER "/" FIRST_CHECKPOINT};
    for (int i = 0; i < COUNT(stale); i++)
        if (folder_has(folder, stale[i]) && remove(folder_path(folder, stale[i])) != 0)
            return fail("%s: cannot be removed: %s", folder_path(folder, stale[i]),
                        strerror(errno));
    note("%s: its run ended before the first step, so this one takes its place", folder);
    return true;
}

/* The folder's own description is kept, since the weights are tied to its spelling. */
static bool resume(const char *folder, const char *metric, cJSON **description, cJSON **history) {
    const char *task_name = json_text(*description, "task");
    cJSON *before;
    if (!folder_read_json(folder, DESCRIPTION_FILE, &before) ||
        !description_check(folder_path(folder, DESCRIPTION_FILE), before))
        return false;
    if (folder_is_untrained(folder)) return start_again(folder);
    buffer changes = {0};
    if (strcmp(json_text(before, "task"), task_name) != 0) {
        append_format(&changes, "\n  the task was %s, and is now %s", json_text(before, "task"),
                      task_name);
    } else {
        options_compare(json_get(before, "options"), json_get(*description, "options"), &changes);
        compare_data(before, *description, &changes);
    }
    if (changes.count)
        return misuse("%s holds a different run:%s\nRepeat its command to resume it, or choose "
                      "another --out.",
                      folder, changes.at);

    *history = history_read(folder);
    if (folder_has(folder, WEIGHTS_FILE) && !checkpoints_hold_weights(folder, metric, *history))
        return misuse(
            "%s: holds a model, but no checkpoints of it to resume from; choose another --out",
            folder);

    cJSON *rebuilt = history_best(*history, metric) ? NULL : history_from_best(folder, metric);
    if (rebuilt && !folder_write(folder, HISTORY_FILE, cJSON_Print(*history = rebuilt)))
        return false;

    cJSON *length = cJSON_DetachItemFromObject(*description, "length");
    options_compare(json_get(before, "length"), length, &changes);
    if (changes.count)
        note("the run in %s goes on with another length, and the rate follows that:%s", folder,
             changes.at);
    cJSON_ReplaceItemInObject(before, "length", length);
    *description = before;
    return true;
}

bool start_or_resume(const char *folder, const char *metric, cJSON **description, cJSON **history) {
    return folder_has(folder, DESCRIPTION_FILE) ? resume(folder, metric, description, history)
                                                : start(folder, *description);
}
