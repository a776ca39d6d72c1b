/* The words that a tagger was trained on, each with its commonest tag. The network does not use
   them. They give the baseline, tell which words are unseen, and show how to cut plain text. */
#ifndef CLI_LEXICON_H
#define CLI_LEXICON_H

#include "model/task_model.h"
#include "read/corpus.h"
#include "read/word_breaks.h"

typedef struct lexicon {
    names words;
    LIST(int32_t) classes; /* for each word */
    int32_t usual_class;   /* the one that most words have, and so the guess for a new word */
    bool splits_hyphens;
} lexicon;

/* A word of the training part. */
typedef struct sighting {
    int32_t spelling, class;
} sighting;

/* Adds the lexicon to the model's facts. Reorders `seen`. */
void lexicon_learn(model *m, const names *spellings, sighting *seen, int64_t count);

/* Reads it from the facts. Returns false, without a message, if they are damaged. */
bool lexicon_open(const model *m, lexicon *l);

cutting_habits lexicon_habits(const lexicon *l);

#endif
