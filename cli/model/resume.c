/* Compares a run with the one that its folder holds. A run resumes only if its task, its fixed
   options and its data are the same; its length may differ. */
#include "model/resume.h"

#include <dirent.h>
#include <math.h>
#include <string.h>

#include "base/message.h"
#include "model/folder.h"

const cJSON *history_best(const cJSON *history) {
    const cJSON *best = NULL;
    double lowest = INFINITY;
    for (const cJSON *entry = history ? history->child : NULL; entry; entry = entry->next) {
        double loss = json_number(json_get(entry, "held_out"), "loss");
        if (loss < lowest) best = entry, lowest = loss;
    }
    return best;
}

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
static bool checkpoints_hold_weights(const char *folder, const cJSON *history) {
    if (folder_has(folder, BEST_FILE)) return true;
    DIR *listing = history_best(history) ? NULL : opendir(folder_path(folder, CHECKPOINTS_FOLDER));
    if (!listing) return false;
    bool found = false;
    for (const struct dirent *file; !found && (file = readdir(listing));)
        found = strstr(file->d_name, ".safetensors");
    (void)closedir(listing);
    return found;
}

/* The folder's own description is kept, since the weights are tied to its spelling. */
static bool resume(const char *folder, cJSON **description, cJSON **history) {
    const char *task_name = json_text(*description, "task");
    cJSON *before;
    if (!folder_read_json(folder, DESCRIPTION_FILE, &before) ||
        !description_check(folder_path(folder, DESCRIPTION_FILE), before))
        return false;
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

    if (folder_has(folder, HISTORY_FILE) && !folder_read_json(folder, HISTORY_FILE, history))
        return false;
    if (folder_has(folder, WEIGHTS_FILE) && !checkpoints_hold_weights(folder, *history))
        return misuse(
            "%s: holds a model, but no checkpoints of it to resume from; choose another --out",
            folder);

    cJSON *length = cJSON_DetachItemFromObject(*description, "length");
    options_compare(json_get(before, "length"), length, &changes);
    if (changes.count)
        note("the run in %s goes on with another length, and the rate follows that:%s", folder,
             changes.at);
    cJSON_ReplaceItemInObject(before, "length", length);
    *description = before;
    return true;
}

bool start_or_resume(const char *folder, cJSON **description, cJSON **history) {
    return folder_has(folder, DESCRIPTION_FILE) ? resume(folder, description, history)
                                                : start(folder, *description);
}
