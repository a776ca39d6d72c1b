/* Reads UTF-8 text, compares it loosely, and shows it safely. */
#ifndef CLI_UNICODE_H
#define CLI_UNICODE_H

#include "base/allocation.h"

/* Reads a character and moves past it. A byte that is not UTF-8 gives -1; the end gives 0. */
int32_t next_character(const char **text);
void append_character(buffer *b, int32_t c);

bool is_utf8(const char *text);
bool is_space(int32_t c);
/* Whether the character's script, such as Chinese or Thai, is written without spaces. */
bool is_of_unspaced_script(int32_t c);
static inline bool is_digit(int32_t c) { return c >= '0' && c <= '9'; }

/* Moves both ends of a part of a text inwards, past any spaces. */
void trim_spaces(const char **start, const char **end);

/* Appends the text in Unicode's form NFC, in which an accented letter has only one spelling. */
void append_composed(buffer *b, const char *text, int64_t size);

/* A copy for comparing: without case, width or invisible characters, and with plain quotes and
   dashes. */
char *folded(const char *text);

/* Folded, and without spaces, hyphens and underscores: equal for two spellings of a name. */
char *name_key(const char *name);
bool same_name(const char *a, const char *b);

/* The candidate of which `name` looks like a misspelling, or NULL. */
const char *closest_name(const char *name, const char *const *candidates, int64_t count);

/* A copy with a visible sign in place of whatever a terminal would obey, except tabs and line
   breaks. */
char *printable(const char *text);

/* For a message: in quotes, on one line, and cut short if it is long. */
char *quoted(const char *text);

#endif
