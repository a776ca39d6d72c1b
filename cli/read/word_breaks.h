/* Cuts plain text into words, as nearly as it can in the way that a tagger's training file was cut.
   It knows no language: the words of that file tell it that "Dr." is one word and "don't" two. */
#ifndef CLI_WORD_BREAKS_H
#define CLI_WORD_BREAKS_H

#include "base/string_set.h"

typedef struct cutting_habits {
    names words;         /* of the training file, `folded` */
    bool splits_hyphens; /* "well-known" is three words */
} cutting_habits;

/* The end of the first word of `text`, which must not be empty or begin with a space. */
const char *end_of_word(const char *text, const cutting_habits *habits);

#endif
