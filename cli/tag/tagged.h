/* Turns a corpus into a tagger's examples. */
#ifndef CLI_TAGGED_H
#define CLI_TAGGED_H

#include "model/task_model.h"
#include "tag/lexicon.h"
#include "tag/spans.h"

enum { MOST_TAGS = 5000, MOST_WORD_FEATURES = 100000 };

/* A sentence, or for training a part of one that is longer than the window. */
typedef struct passage {
    int32_t start, length; /* in the corpus */
    uint64_t hash;         /* of its words */
    uint64_t full_hash;    /* of its words and tags */
} passage;

typedef LIST(passage) passage_list;

/* In place of a class. */
enum { NO_TAG = -1, UNKNOWN_TAG = -2 };

typedef struct tagged {
    corpus corpus;
    lexicon lexicon;
    int32_t *features; /* [spellings, WORD_FEATURES] */
    int32_t *classes;  /* for each word of the corpus */
    int32_t *states;   /* likewise, only for learning */
    float *uses;       /* for each number in the vocabulary, how often the training part has it */
    passage_list parts[2];
} tagged;

typedef enum tagged_use { FOR_LEARNING, FOR_EVALUATING, FOR_PREDICTING } tagged_use;

/* For learning, it sets the model's classes, vocabulary and facts, and holds out a share of the
   passages; none of that depends on the order of the sentences. Otherwise all sentences are held
   out, whole and in order. */
bool tagged_read(model *m, const char *path, tagged_use use, tagged *data);

/* The scheme of the model's tags, or NULL if they do not mark spans. */
const span_scheme *tagged_scheme(const model *m);

/* The number of states among which the network chooses for each word. Without a scheme they are the
   classes. With one, each class k has a second state, k + classes, for a word whose span goes on.
   A tag of BIO tells only how a word joins the one before. With these states, the words on both
   sides have a say in each border, which finds the ends of long spans better. */
int64_t tagged_states(const model *m);

#endif
