/* As in fastText, any word of a line that begins with the prefix is a label, and the other words
   are its text. A model that was trained on this form takes --text 1 for a later file of plain
   lines. */
#include "read/fasttext.h"

#include <string.h>

#include "base/unicode.h"
#include "read/grid.h"

#define PREFIX "__label__"

static bool is_label(const char *word) { return strncmp(word, PREFIX, strlen(PREFIX)) == 0; }

/* Moves over the spaces of a line, or over a word. */
static const char *skip(const char *at, bool spaces) {
    for (const char *next = at; *at && *at != '\n' && is_space(next_character(&next)) == spaces;)
        at = next;
    return at;
}

/* The next word of the line that is a label, or else the line's end. */
static const char *next_label(const char *at) {
    while (*(at = skip(at, true)) && *at != '\n' && !is_label(at)) at = skip(at, false);
    return at;
}

/* CSV may have such labels too. It then has a header, or a separator right after the label. */
bool is_fasttext(const char *text) {
    enum { LINES_TRIED = 20 };
    int lines = 0, labelled = 0;
    for (const char *at = text; lines < LINES_TRIED && *(at += strspn(at, " \t\n")); lines++) {
        const char *label = next_label(at);
        bool has_label = is_label(label) && label + strcspn(label, "\n,;|") >= skip(label, false);
        if (lines == 0 && !has_label && at[strcspn(at, "\n\t,;|")] != '\n') return false;
        labelled += has_label;
        at += strcspn(at, "\n");
    }
    return 2 * labelled > lines;
}

/* Gives the end of the line. */
static const char *split_line(const char *at, buffer *labels, buffer *words) {
    labels->count = words->count = 0;
    append(labels, "", 0);
    for (;;) {
        const char *label = next_label(at);
        append(words, at, label - at);
        if (!is_label(label)) return label;
        label += strlen(PREFIX);
        int64_t size = skip(label, false) - label;
        if (labels->count && size) append(labels, "\n", 1);
        append(labels, label, size);
        at = skip(label + size, true);
    }
}

bool fasttext_read(table *t, const char *text) {
    t->is_fasttext = true;
    buffer labels = {0}, words = {0};
    int64_t label_column = -1, blanks = 0;
    for (int64_t line = 1; *text; line++, text += *text != '\0') {
        const char *start = skip(text, true);
        text = split_line(start, &labels, &words);
        if (label_column < 0 && labels.count) label_column = !is_label(start);
        uint32_t label = grid_store(t, labels.at, labels.count);
        uint32_t sentence = grid_store(t, words.at, words.count);
        if (!label && !sentence) {
            blanks++;
            continue;
        }
        if (!grid_add_row(t, line, blanks) || !grid_set(t, t->rows - 1, 0, label) ||
            !grid_set(t, t->rows - 1, 1, sentence))
            return false;
        blanks = 0;
    }
    grid_mark_lists(t, label_column == 1);
    if (label_column != 1) return grid_name_columns(t, 2, (const char *[]){"label", "text"}, 2);
    for (int64_t row = 0; row < t->rows; row++) {
        uint32_t label = table_entry(t, row, 0), sentence = table_entry(t, row, 1);
        if (!grid_set(t, row, 0, sentence) || !grid_set(t, row, 1, label)) return false;
    }
    return grid_name_columns(t, 2, (const char *[]){"text", "label"}, 2);
}
