/* Reads files with a word on each line, in fields between tabs or spaces, and with empty lines
   between sentences: CoNLL-U, CoNLL-2003 and their kin. */
#ifndef CLI_CONLL_H
#define CLI_CONLL_H

#include "read/corpus.h"
#include "read/corpus_columns.h"

/* Whether the text is such a file with several fields, and not plain text. If spaces part the
   fields, that may show only by the `tags` among them. */
bool conll_recognises(const char *text, const column_wishes *w, const names *tags);

bool conll_parse(const char *text, const column_wishes *w, corpus *c);

#endif
