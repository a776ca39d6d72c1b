/* Reads fastText's form: a text on each line, among words such as __label__billing. */
#ifndef CLI_FASTTEXT_H
#define CLI_FASTTEXT_H

#include "read/table.h"

bool is_fasttext(const char *text);

/* Fills an empty table with the columns "label" and "text", in the order of the file. */
bool fasttext_read(table *t, const char *text);

#endif
