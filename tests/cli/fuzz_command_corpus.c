/* Feeds any bytes to the tagger's readers: as a file to train on, to evaluate, and to predict. */
#include <stdlib.h>

#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"
#include "tag/tag_report.h"
#include "tasks/tasks.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static FILE *file_with(const void *bytes, size_t size, const char **path) {
    FILE *file = tmpfile();
    if (!file || fwrite(bytes, 1, size, file) != size || fflush(file) != 0) abort();
    *path = format("/proc/self/fd/%d", fileno(file));
    return file;
}

/* A file is either refused with a cause, or gives sentences that cover all of its words. */
static bool read_soundly(model *m, const char *path, tagged_use use, tagged *data) {
    said = (messages){.silent = true};
    *data = (tagged){0};
    if (!tagged_read(m, path, use, data)) {
        if (!said.failure || !is_utf8(said.failure)) abort();
        return false;
    }
    const corpus *c = &data->corpus;
    if (c->ends.count == 0 || c->ends.at[c->ends.count - 1] != c->words.count) abort();
    for (int64_t i = 0; i < c->ends.count; i++)
        if (c->ends.at[i] <= corpus_start(c, i)) abort();
    for (int64_t i = 0; i < c->spellings.count; i++)
        if (!*c->spellings.at[i]) abort();
    return true;
}

/* Scores and reports arbitrary answers. */
static void score(const model *m, const tagged *data) {
    chosen_tag *chosen = allocate(data->corpus.words.count, sizeof *chosen);
    for (int64_t i = 0; i < data->corpus.words.count; i++)
        chosen[i].class = (int32_t)(data->corpus.words.at[i] % m->classes.count);
    tag_scores s = score_tags(m, data, chosen);
    if (s.words < 1 || s.spans.right > least(s.spans.present, s.spans.chosen)) abort();
    add_tag_report(m, data, chosen, &s, &(buffer){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char known[] =
        "Dr. B-X\nn't I-X\nl' O\n's O\n- O\n\nDr. O\nn't B-X\nl' O\n's O\n- O\n";
    static const char *const columns[][3] = {{0}, {0}, {"2", "1"}, {"a", "b", "c"}};
    json_start();
    const char *path, *known_path;
    FILE *file = file_with(bytes, size, &path);
    FILE *known_file = file_with(known, sizeof known - 1, &known_path);
    tagged data;

    model m = {&tag_task, tag_task.defaults};
    /* Finding an encoding is slow, and is fuzzed with the tables. */
    m.options.dialect.named.encoding = "UTF-8";
    model other = m;
    const char *const *named = columns[size % COUNT(columns)];
    m.options.text = named[0];
    m.options.label = named[1];
    m.options.sentence = named[2];
    m.options.window = 1 + (int64_t)(size % 7);
    if (read_soundly(&m, path, FOR_LEARNING, &data)) {
        if (data.parts[TRAINING].count < 1 || !tag_task.is_whole(&m)) abort();
        score(&m, &data);
        /* What was trained on can be evaluated. */
        if (!read_soundly(&m, path, FOR_EVALUATING, &data)) abort();
    }

    if (!read_soundly(&other, known_path, FOR_LEARNING, &data)) abort();
    if (read_soundly(&other, path, FOR_EVALUATING, &data)) score(&other, &data);
    other.options.lines = (int64_t)(size / 4 % 4);
    (void)read_soundly(&other, path, FOR_PREDICTING, &data);

    release_all();
    said = (messages){0};
    return fclose(file) | fclose(known_file);
}
