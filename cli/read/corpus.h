/* A corpus is a file's sentences: their words in order, and the tags of those words. The readers of
   each form of file fill it through the functions here. No sentence is empty. */
#ifndef CLI_CORPUS_H
#define CLI_CORPUS_H

#include "base/string_set.h"
#include "read/table.h"

enum { MOST_WORDS = MOST_ROWS };

typedef struct corpus {
    const char *path;
    names spellings, tag_names; /* a tag that the file leaves empty is "" */

    /* For each word of the file: the numbers of its spelling and its tag, and its line. */
    LIST(int32_t) words, tags, lines;
    LIST(int32_t) ends; /* for each sentence, the position after its last word */

    /* If the file was read as a table. */
    const table *table;
    LIST(int32_t) rows;      /* for each word */
    bool is_numbered_by_row; /* each row is a sentence */

    /* While it is being filled. */
    int32_t row;
    names sentence_names;
    int32_t sentence;
    incidents wordless, scattered; /* by line */
} corpus;

/* Adds a word to the open sentence. If the file names its sentences, then a new `sentence` opens
   another, and "" or "NA" does not. */
bool corpus_add(corpus *c, const char *word, const char *tag, const char *sentence, int64_t line);
void corpus_end_sentence(corpus *c);

/* Ends the last sentence, and warns of what was odd. Fails if there is no word. */
bool corpus_finish(corpus *c);

static inline int32_t corpus_start(const corpus *c, int64_t sentence) {
    return sentence ? c->ends.at[sentence - 1] : 0;
}
static inline const char *corpus_word(const corpus *c, int64_t position) {
    return c->spellings.at[c->words.at[position]];
}
static inline const char *corpus_tag(const corpus *c, int64_t position) {
    return c->tag_names.at[c->tags.at[position]];
}

/* Warns once of incidents, whose `first_row` is a line of the file. */
void corpus_warn(const corpus *c, incidents i, const char *what);

#endif
