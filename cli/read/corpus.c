/* Collects words into sentences. Each spelling is kept once, so a word costs only three numbers. */
#include "read/corpus.h"

#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

static int32_t number_of(names *known, const char *text) {
    const char *end = text + strlen(text);
    trim_spaces(&text, &end);
    if (!*end) return names_add(known, text);
    char *plain = format("%.*s", (int)(end - text), text);
    int32_t number = names_add(known, plain);
    release(plain);
    return number;
}

static bool is_blank(const char *text) {
    const char *end = text + strlen(text);
    trim_spaces(&text, &end);
    return text == end || strcmp(text, EMPTY_ITEM) == 0;
}

void corpus_end_sentence(corpus *c) {
    if (c->words.count > corpus_start(c, c->ends.count)) PUSH(c->ends, (int32_t)c->words.count);
}

static void enter_sentence(corpus *c, const char *name, int64_t line) {
    int64_t known = c->sentence_names.count;
    char *key = folded(name);
    int32_t sentence = number_of(&c->sentence_names, key);
    release(key);
    if (known && sentence == c->sentence) return;
    if (sentence < known) incident(&c->scattered, line);
    corpus_end_sentence(c);
    c->sentence = sentence;
}

bool corpus_add(corpus *c, const char *word, const char *tag, const char *sentence, int64_t line) {
    if (*sentence && !is_usual_marker(sentence)) enter_sentence(c, sentence, line);
    if (is_blank(word)) return incident(&c->wordless, line), true;
    if (c->words.count == MOST_WORDS)
        return fail("%s: has more than %d words, which is the limit", c->path, MOST_WORDS);
    PUSH(c->words, number_of(&c->spellings, word));
    PUSH(c->tags, number_of(&c->tag_names, is_blank(tag) ? "" : tag));
    PUSH(c->lines, (int32_t)line);
    if (c->table) PUSH(c->rows, c->row);
    return true;
}

bool corpus_finish(corpus *c) {
    corpus_end_sentence(c);
    corpus_warn(c, c->wordless, "the word is empty, and is left out");
    corpus_warn(c, c->scattered,
                "an earlier sentence has the same number, and this is taken as another; the rows "
                "of one sentence must stand together");
    return c->words.count > 0 || fail("%s: has no words", c->path);
}

void corpus_warn(const corpus *c, incidents i, const char *what) {
    if (i.count == 0) return;
    warn("%s, line %" PRId64 ": %s%s", c->path, i.first_row, what,
         i.count > 1 ? format(" (and likewise in %s)", counted(i.count - 1, "more place")) : "");
}
