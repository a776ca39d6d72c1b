/* Finds a corpus's columns by the user's flags, or by the names that such columns usually have. A
   header with other names needs those flags, or --header yes. The model remembers the flags. If a
   later file lacks a remembered column, the usual one serves, with a warning. */
#include "read/corpus_columns.h"

#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

/* The likeliest first. Each list ends with NULL. */
static const char *const usual_names[CORPUS_COLUMNS][16] = {
    {"word", "token", "form", "words", "tokens", "text"},
    {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "upos", "pos", "pos_tag",
     "pos_tags"},
    {"sentence_id", "sent_id", "sentence #", "sentence_number", "sentence_no", "sentence_idx",
     "sentence_index", "sentence", "sent"},
};
static const char *const flags[] = {"--text", "--label", "--sentence"};
static const char *const contents[] = {"words", "tags", "sentences"};

static int64_t column_called(const char *name, const char *const *header, int64_t count) {
    for (int exact = 1; header && exact >= 0; exact--)
        for (int64_t i = 0; i < count; i++)
            if (exact ? strcmp(header[i], name) == 0 : same_name(header[i], name)) return i;
    return -1;
}

static int64_t usual_column(int content, const char *const *header, int64_t count) {
    int64_t column = -1;
    for (const char *const *name = usual_names[content]; column < 0 && *name; name++)
        column = column_called(*name, header, count);
    return column;
}

bool names_corpus_columns(const column_wishes *w, const char *const *cells, int64_t count) {
    int usual = 0;
    for (int i = 0; i < CORPUS_COLUMNS; i++) {
        const char *name = w->named[i];
        bool is_named =
            name && *name && !column_number(name) && column_called(name, cells, count) >= 0;
        if (is_named && (i == WORD_COLUMN || !w->is_inherited[i])) return true;
        usual += is_named || usual_column(i, cells, count) >= 0;
    }
    return usual >= 2;
}

bool names_word_column(const char *const *cells, int64_t count) {
    return usual_column(WORD_COLUMN, cells, count) >= 0;
}

const char **likely_corpus_columns(const column_wishes *w, int64_t *count) {
    LIST(const char *) all = {0};
    for (int i = 0; i < CORPUS_COLUMNS; i++)
        if (w->named[i] &&
            (i == WORD_COLUMN || !w->is_inherited[i] || w->is_inherited[WORD_COLUMN]))
            PUSH(all, w->named[i]);
    for (int i = 0; i < CORPUS_COLUMNS && !w->named[WORD_COLUMN]; i++)
        for (const char *const *name = usual_names[i]; *name; name++) PUSH(all, *name);
    *count = all.count;
    return all.at;
}

static const char *listed(const char *const *header, int64_t count) {
    enum { LISTED = 20 };
    if (!header) return format("The file has no header, so its columns are 1 to %" PRId64, count);
    buffer list = {0};
    append_format(&list, "The columns are");
    for (int64_t i = 0; i < least(count, LISTED); i++)
        append_format(&list, "%s %s", i ? "," : "", quoted(header[i]));
    return format("%s%s", list.at, count > LISTED ? " and more" : "");
}

static int64_t named_column(const char *name, const char *const *header, int64_t count) {
    int64_t column = column_called(name, header, count);
    return column < 0 && column_number(name) <= count ? column_number(name) - 1 : column;
}

static bool choose(const column_wishes *w, const char *place, const char *const *header,
                   int64_t count, int content, int64_t *chosen) {
    const char *name = w->named[content];
    if (name && !*name && content == SENTENCE_COLUMN) return chosen[content] = -1, true;
    int64_t column = name ? named_column(name, header, count) : -1;
    if (name && column < 0 && !w->is_inherited[content])
        return misuse("%s: there is no column %s%s\n%s", place, quoted(name),
                      header ? suggestion("", name, header, count) : "", listed(header, count));
    if (name && column < 0)
        warn("%s: there is no column %s, so the %s are found as without %s", place, quoted(name),
             contents[content], flags[content]);
    if (column < 0) column = usual_column(content, header, count);
    if (column >= 0) chosen[content] = column;
    return chosen[content] >= 0 || content == SENTENCE_COLUMN ||
           misuse("%s: name the column of the %s with %s\n%s", place, contents[content],
                  flags[content], listed(header, count));
}

bool choose_corpus_columns(const column_wishes *w, const char *place, const char *const *header,
                           int64_t count, int64_t chosen[CORPUS_COLUMNS]) {
    if (!w->needs_tags) chosen[TAG_COLUMN] = -1;
    for (int i = 0; i < CORPUS_COLUMNS; i++)
        if ((i != TAG_COLUMN || w->needs_tags) && !choose(w, place, header, count, i, chosen))
            return false;
    if (chosen[WORD_COLUMN] == chosen[TAG_COLUMN])
        return misuse("%s: column %" PRId64 " cannot hold both the words and the tags; name both, "
                      "with --text and --label\n%s",
                      place, chosen[WORD_COLUMN] + 1, listed(header, count));
    if (chosen[SENTENCE_COLUMN] == chosen[WORD_COLUMN] ||
        chosen[SENTENCE_COLUMN] == chosen[TAG_COLUMN])
        chosen[SENTENCE_COLUMN] = -1;

    buffer reading = {0};
    for (int i = 0; i < CORPUS_COLUMNS; i++)
        if (chosen[i] >= 0)
            append_format(&reading, "%s %s from column %" PRId64 "%s", i ? "," : "", contents[i],
                          chosen[i] + 1, header ? format(" (%s)", quoted(header[chosen[i]])) : "");
    note("%s: reading%s", place, reading.at);
    return true;
}
