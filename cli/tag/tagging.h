/* Runs a trained tagger over sentences of any length, and chooses their tags. */
#ifndef CLI_TAGGING_H
#define CLI_TAGGING_H

#include "tag/tagged.h"

typedef struct chosen_tag {
    int32_t class;
    float chosen_log, true_log; /* of the probabilities of that class, and of the file's */
} chosen_tag;

/* Gives an entry for each word of the corpus, and fills those of the held-out part. If the tags
   mark spans, each sentence gets the likeliest sequence that their scheme allows. */
bool tag_held_out(model *m, const tagged *data, chosen_tag **chosen);

#endif
