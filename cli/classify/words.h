/* Turns a text into the features of its tokens. A token is a word, a number or a sign. In scripts
   that are written without spaces, it is one character. A feature is a string that begins with its
   kind, such as "w:cards" or "e:rds". */
#ifndef CLI_WORDS_H
#define CLI_WORDS_H

#include "base/string_set.h"

/* A word has itself, two beginnings and an ending, so one that is new or misspelled still means
   something. A character has itself and, as its START, its pair with the one before. */
enum { WORD, START, LONG_START, ENDING, FEATURES };

typedef LIST(int32_t) feature_list;

typedef struct word_reader {
    names *known;
    bool learns; /* whether new features are added to `known` */
    feature_list
        parts; /* the features of each word that has been read, to look them up only once */
} word_reader;

/* Appends FEATURES numbers for each of the first `limit` tokens: one more than the feature's number
   in `known`, or 0. */
void words_read(word_reader *r, const char *text, int64_t limit, feature_list *out);

#endif
