/* Chooses which columns of a file hold the words, the tags and the numbers of the sentences. */
#ifndef CLI_CORPUS_COLUMNS_H
#define CLI_CORPUS_COLUMNS_H

#include "read/table.h"

enum { WORD_COLUMN, TAG_COLUMN, SENTENCE_COLUMN, CORPUS_COLUMNS };

/* What the user has said about a file, and what is wanted of it. */
typedef struct column_wishes {
    const char *named[CORPUS_COLUMNS]; /* each a name, a number from 1, or NULL */
    int64_t header;                    /* HEADER_AUTO, HEADER_YES or HEADER_NO */
    bool needs_tags;
    /* A name may be that of the training file, which had another form. A column that is not there
       then gets a warning, and not an error. */
    bool is_inherited[CORPUS_COLUMNS];
} column_wishes;

/* Whether these cells are a header, by the names that the user gave or that are usual. */
bool names_corpus_columns(const column_wishes *w, const char *const *cells, int64_t count);

/* Whether one of them is a usual name for the column of the words. */
bool names_word_column(const char *const *cells, int64_t count);

/* What to look for in a table: the columns that the user gave, or else the usual names. */
const char **likely_corpus_columns(const column_wishes *w, int64_t *count);

/* Sets each of `chosen` to the column that the user named, or else to one with a usual name, or
   else leaves it as it is; -1 stands for none. `header` is NULL if the file has none. `place`
   is for messages. */
bool choose_corpus_columns(const column_wishes *w, const char *place, const char *const *header,
                           int64_t count, int64_t chosen[CORPUS_COLUMNS]);

#endif
