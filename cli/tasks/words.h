/* Turns a text into the features of its tokens. A token is a word, a number or a sign. In scripts
   that are written without spaces, it is one character. A feature is a string that begins with its
   kind, such as "w:cards" or "e:rds". */
#ifndef CLI_WORDS_H
#define CLI_WORDS_H

#include "base/string_set.h"

/* A word has itself, two beginnings and an ending, so one that is new or misspelled still means
   something. A character has itself, and its pair with the one before. */
enum { FEATURES = 4 };

typedef LIST(int32_t) feature_list;

/* Appends FEATURES numbers for each of the first `limit` tokens: one more than the feature's number
   in `known`, or 0. If it `learns`, new features are added. Returns whether tokens were left. */
bool words_append(const char *text, int64_t limit, names *known, bool learns, feature_list *out);

#endif
