/* Reads a corpus from a file of any form that a tagger takes. docs/tag.md lists the forms. */
#ifndef CLI_CORPUS_FILE_H
#define CLI_CORPUS_FILE_H

#include "read/corpus.h"
#include "read/corpus_columns.h"
#include "read/word_breaks.h"

/* What each line of a file holds. */
enum { LINES_AUTO, LINES_COLUMNS, LINES_WORDS, LINES_SENTENCES };

typedef struct corpus_request {
    const dialect *dialect;
    column_wishes columns;

    /* These count only if no tags are needed. */
    int64_t lines;
    bool needs_table;  /* since some of its columns are to be printed */
    const names *tags; /* that the model knows */
    cutting_habits habits;
} corpus_request;

/* `content` is what `table_source` gave. It is used up. */
bool corpus_parse(const char *path, buffer content, const corpus_request *r, corpus *c);

#endif
