/* Describes a word by features of its spelling, so that one that was never seen still means
   something. A feature is a string that begins with its kind, such as "l:cards" or "e:rds". A
   trained vocabulary depends on these rules, so a change to them changes what stored models
   predict. */
#ifndef CLI_WORD_FEATURES_H
#define CLI_WORD_FEATURES_H

#include "base/string_set.h"

enum { WORD_FEATURES = 12 };

/* Gives WORD_FEATURES numbers: one more than a feature's number in `known`, or 0. If it `learns`,
   new features are added. */
void word_features(const char *word, names *known, bool learns, int32_t *numbers);

#endif
