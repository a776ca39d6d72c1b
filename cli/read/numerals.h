/* Reads a number as spreadsheets show it: 1,234.5, 1.234,5, 1 234,5, (12), $3, 4% and 1.06M. */
#ifndef CLI_NUMERALS_H
#define CLI_NUMERALS_H

#include <stdbool.h>

/* `decimal` is '.' or ','. Only finite numbers count. */
bool number_parse(const char *text, char decimal, double *value);

/* Whether the text is a number with either decimal mark. */
bool is_number(const char *text);

/* "5m" may be metres or minutes, so `number_parse` takes a small m for millions only beside a
   currency sign. This takes it always. */
bool number_parse_millions(const char *text, char decimal, double *value);

/* Whether a text that is a number has a suffix such as K or bn. */
bool number_has_suffix(const char *text);

#endif
