/* Understands tags that mark spans of words, such as B-PER and I-PER for a person's name: which
   scheme a file follows, which sequences that allows, and where the spans lie. */
#ifndef CLI_SPANS_H
#define CLI_SPANS_H

#include "read/corpus.h"

/* Where in a span a tag puts its word. */
typedef enum span_place { OUTSIDE, FIRST, INSIDE, LAST, SINGLE, SPAN_PLACES } span_place;

typedef struct span_tag {
    span_place place;
    int32_t type; /* -1 outside */
} span_tag;

/* Reads each of the tags, and adds their types, such as "PER", to `types`. */
span_tag *spans_parse(const names *tags, names *types);

/* Whether two neighbouring words lie in one span, by the rules of the CoNLL shared tasks. These
   give a meaning to any sequence, also to one that breaks its scheme. */
bool span_goes_on(span_tag before, span_tag tag);

/* A tag may follow another if the first ENDS and the second STARTS, or if the first LEADS, the
   second FOLLOWS, and they have one type. A sentence begins with STARTS and finishes with ENDS. */
enum { STARTS = 1, FOLLOWS = 2, LEADS = 4, ENDS = 8 };

typedef struct span_scheme {
    const char *name;
    unsigned links[SPAN_PLACES];
} span_scheme;

/* Whether a tag may follow another in the second of those ways. */
bool span_leads(const span_scheme *s, span_tag before, span_tag tag);

/* NULL if there is none of that name. */
const span_scheme *span_scheme_called(const char *name);

/* The scheme that the corpus breaks least often, or NULL if its tags do not mark spans. Words whose
   tag `is_missing` do not count. */
const span_scheme *span_scheme_of(const corpus *c, const bool *is_missing);

#endif
