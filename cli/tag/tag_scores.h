/* Compares a tagger's answers with a file's tags: word by word, and span by span. */
#ifndef CLI_TAG_SCORES_H
#define CLI_TAG_SCORES_H

#include "tag/tagging.h"
#include "tasks/tally_table.h"

typedef struct tag_scores {
    int64_t words, right; /* words without a tag do not count */
    int64_t unseen, unseen_right;
    class_tally *tags;         /* for each class */
    class_tally *types, spans; /* for each type of span, and for all; only if there is a scheme */
    int64_t type_count;
} tag_scores;

/* Scores the held-out part. */
tag_scores score_tags(const model *m, const tagged *data, const chosen_tag *chosen);

/* Adds the figures of the model, and of the baseline that gives each word its commonest tag. */
void add_tag_figures(const model *m, const tagged *data, const chosen_tag *chosen,
                     const tag_scores *scores, cJSON *results);

/* Adds "types", an object with the figures of each type of span, if there are any. */
void add_type_figures(const tag_scores *scores, cJSON *results);

#endif
