/* Reads and writes the files of a model folder. Each is replaced atomically, so a run that is
   killed leaves the folder usable. */
#include "model/folder.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/decode.h"

enum { FORMAT = 1 };

/* ---- JSON */

static void *allocate_bytes(size_t size) { return allocate((int64_t)size, 1); }

void json_start(void) { cJSON_InitHooks(&(cJSON_Hooks){allocate_bytes, release}); }

bool json_parse(const char *path, buffer text, cJSON **out) {
    *out = is_utf8(text.at) ? cJSON_ParseWithOpts(text.at, NULL, true) : NULL;
    return *out || fail("%s: is damaged: it is not JSON", path);
}

double json_number(const cJSON *object, const char *key) {
    return cJSON_GetNumberValue(json_get(object, key));
}

const char *json_text(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(json_get(object, key));
    return text ? text : "";
}

/* ---- Files */

char *folder_path(const char *folder, const char *name) {
    return format("%s%s%s", folder, *folder && folder[strlen(folder) - 1] != '/' ? "/" : "", name);
}

bool folder_has(const char *folder, const char *name) {
    return access(folder_path(folder, name), F_OK) == 0;
}

bool folder_make(const char *folder) {
    for (size_t size = 1; size <= strlen(folder); size++) {
        if (folder[size] != '/' && folder[size]) continue;
        const char *path = format("%.*s", (int)size, folder);
        int problem = mkdir(path, 0777) == 0 ? 0 : errno;
        if (problem && !folder_has(path, "."))
            return fail("%s: cannot make this folder: %s", path, strerror(problem));
    }
    return true;
}

/* Where the symbolic links at `path` lead, even if there is no file yet. */
static const char *behind_links(const char *path) {
    enum { MOST_LINKS = 40 };
    char target[4096];
    ssize_t length;
    for (int i = 0; i < MOST_LINKS && (length = readlink(path, target, sizeof target)) > 0; i++) {
        const char *slash = target[0] == '/' ? NULL : strrchr(path, '/');
        path = format("%.*s%.*s", slash ? (int)(slash + 1 - path) : 0, path, (int)length, target);
    }
    return path;
}

/* Only root can give a file away, and some file systems have no modes, so these may well fail. */
static void copy_access(int descriptor, const char *path) {
    struct stat old;
    if (stat(path, &old) != 0) return;
    (void)(fchown(descriptor, old.st_uid, old.st_gid) && fchown(descriptor, (uid_t)-1, old.st_gid));
    (void)fchmod(descriptor, old.st_mode & 07777);
}

bool folder_write(const char *folder, const char *name, const char *text) {
    const char *path = behind_links(folder_path(folder, name)), *temporary = format("%s.tmp", path);
    FILE *file = fopen(temporary, "w");
    if (file) copy_access(fileno(file), path);
    bool written = file && fputs(text, file) >= 0 && fputc('\n', file) >= 0 && fflush(file) == 0 &&
                   fsync(fileno(file)) == 0;
    if (file && fclose(file) != 0) written = false;
    if (written && rename(temporary, path) == 0) return true;
    const char *cause = strerror(errno);
    (void)remove(temporary);
    return fail("%s: cannot be written: %s", path, cause);
}

bool folder_read_json(const char *folder, const char *name, cJSON **out) {
    const char *path = folder_path(folder, name);
    buffer text;
    return source_read_bytes(path, &text) && json_parse(path, text, out);
}

/* ---- Descriptions */

static void add_names(cJSON *object, const char *key, const names *n) {
    if (n->count) cJSON_AddItemToObject(object, key, cJSON_CreateStringArray(n->at, (int)n->count));
}

cJSON *model_describe(const model *m, const char *path, const examples *data) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "format", FORMAT);
    cJSON_AddStringToObject(json, "version", gy_version());
    cJSON_AddStringToObject(json, "task", m->task->name);
    cJSON_AddItemToObject(json, "options", options_to_json(m->task->command, FIXED, &m->options));
    cJSON_AddItemToObject(json, "length", options_to_json(m->task->command, LENGTH, &m->options));
    cJSON_AddItemToObject(json, "notation",
                          options_to_json(m->task->command, NOTATION, &m->options));

    cJSON *source = cJSON_AddObjectToObject(json, "data");
    const char *slash = strrchr(path, '/');
    cJSON_AddStringToObject(source, "file", printable(slash ? slash + 1 : path));
    cJSON_AddNumberToObject(source, "training", (double)data->training);
    cJSON_AddNumberToObject(source, "held_out", (double)data->held_out);
    cJSON_AddStringToObject(source, "fingerprint", format("%016" PRIx64, data->fingerprint));

    add_names(json, "columns", &m->columns);
    if (m->scales.count)
        cJSON_AddItemToObject(json, "scales",
                              cJSON_CreateDoubleArray(m->scales.at, (int)m->scales.count));
    add_names(json, "classes", &m->classes);
    add_names(json, "vocabulary", &m->vocabulary);
    if (m->facts) cJSON_AddItemReferenceToObject(json, "facts", m->facts);
    return json;
}

bool description_check(const char *path, const cJSON *description) {
    double found = json_number(description, "format");
    if (found > FORMAT)
        return fail("%s: has format %g, and this gyre reads format %d; use a newer one", path,
                    found, FORMAT);
    return (found == FORMAT && cJSON_IsObject(json_get(description, "options"))) ||
           fail("%s: does not describe a model of gyre's", path);
}

bool description_has_cell(const cJSON *description) {
    return cJSON_IsString(json_get(json_get(description, "options"), "cell"));
}

static bool take_names(const cJSON *description, const char *key, names *n) {
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(description, key)) {
        int64_t expected = n->count;
        if (!cJSON_IsString(item) || names_add(n, item->valuestring) != expected) return false;
    }
    return true;
}

bool model_from_description(const char *path, const cJSON *description, const task *const *tasks,
                            model *m) {
    if (!description_check(path, description)) return false;
    while (*tasks && strcmp((*tasks)->name, json_text(description, "task")) != 0) tasks++;
    if (!(m->task = *tasks))
        return fail("%s: the task %s is unknown", path, quoted(json_text(description, "task")));
    if (m->task->with_cell && description_has_cell(description)) m->task = m->task->with_cell;
    m->options.cell = m->task->defaults.cell;
    m->facts = json_get(description, "facts");
    const cJSON *scale;
    cJSON_ArrayForEach(scale, json_get(description, "scales"))
        PUSH(m->scales, cJSON_GetNumberValue(scale));
    options trained = {0};
    unsigned command = m->task->command;
    if (!options_from_json(command, FIXED, json_get(description, "options"), path, &m->options) ||
        !options_from_json(command, NOTATION, json_get(description, "notation"), path, &trained))
        return false;
    m->options.dialect.trained = trained.dialect.named;
    return (take_names(description, "vocabulary", &m->vocabulary) &&
            take_names(description, "classes", &m->classes) &&
            take_names(description, "columns", &m->columns) && m->task->is_whole(m)) ||
           fail("%s: is damaged: its vocabulary, classes, columns or scales do not suit its task",
                path);
}

/* ---- Weights */

static const char *digest_of(const cJSON *description) {
    static const char *const keys[] = {"task",   "options", "columns",
                                       "scales", "classes", "vocabulary"};
    uint64_t hash = 0;
    for (int i = 0; i < COUNT(keys); i++) {
        char *text = cJSON_PrintUnformatted(json_get(description, keys[i]));
        hash = hash_text(hash, text ? text : "");
        release(text);
    }
    const cJSON *facts = json_get(description, "facts");
    return format("%016" PRIx64, facts ? hash_text(hash, cJSON_PrintUnformatted(facts)) : hash);
}

bool weights_save(const model *m, const char *folder, const cJSON *description) {
    const gy_note notes[] = {{"description", digest_of(description)},
                             {"step", format("%" PRId64, m->step)}};
    gy_checkpoint *weights = NULL;
    gy_status status = gy_checkpoint_new(m->context,
                                         GY_OPTIONS(gy_checkpoint_options, .only_scope = WEIGHTS,
                                                    .notes = notes, .note_count = COUNT(notes)),
                                         &weights);
    if (status == GY_OK) status = gy_checkpoint_write(weights, folder_path(folder, WEIGHTS_FILE));
    gy_checkpoint_free(weights);
    return succeeded(m, status);
}

bool weights_load(model *m, const char *folder, const cJSON *description) {
    const char *path = folder_path(folder, WEIGHTS_FILE);
    if (!folder_has(folder, WEIGHTS_FILE))
        return fail("%s: is missing; running the same `gyre train` command again writes it", path);
    gy_checkpoint *weights;
    if (!succeeded(m, gy_checkpoint_read(m->context, path, &weights))) return false;
    const char *digest = gy_checkpoint_note(weights, "description"),
               *step = gy_checkpoint_note(weights, "step");
    bool belongs = digest && step && strcmp(digest, digest_of(description)) == 0;
    if (belongs) m->step = strtoll(step, NULL, 10);
    bool loaded =
        belongs ? succeeded(m, gy_checkpoint_restore(weights, GY_OPTIONS(gy_checkpoint_options,
                                                                         .only_scope = WEIGHTS,
                                                                         .extra = GY_EXTRA_CREATE)))
                : fail("%s: does not belong to the " DESCRIPTION_FILE
                       " beside it; one of them was edited or replaced",
                       path);
    gy_checkpoint_free(weights);
    return loaded;
}
