/* Sorts cells into kinds with the parsers of numbers and dates, and a column by a sample of its
   cells. */
#include "read/cell_kinds.h"

#include <string.h>

#include "base/unicode.h"
#include "read/dates.h"
#include "read/numerals.h"
#include "read/time_columns.h"

enum { LONGEST_PHRASE = 80 };

static bool is_date_or_clock(const char *cell) {
    return strpbrk(cell, "0123456789") && (is_date(cell) || clock_parse(cell, &(moment){0}));
}

cell_kind kind_of_cell(const table *t, int64_t row, int64_t column) {
    enum { SENTENCE_WORDS = 4, SENTENCE_BYTES = 36 };
    const char *cell = table_cell(t, row, column);
    if (table_is_missing(t, cell) || is_usual_marker(cell)) return NO_KIND;
    if (strnlen(cell, LONGEST_PHRASE) == LONGEST_PHRASE) return SENTENCE_KIND;
    if (is_number(cell)) return NUMBER_KIND;
    if (is_date_or_clock(cell)) return DATE_KIND;
    int words = 1;
    for (const char *at = cell; *at; at++) words += *at == ' ';
    return words >= SENTENCE_WORDS || strlen(cell) >= SENTENCE_BYTES ? SENTENCE_KIND : NAME_KIND;
}

cell_kind kind_of_column(const table *t, int64_t first_row, int64_t column) {
    enum { SAMPLED = 101 };
    int64_t counts[CELL_KINDS] = {0}, rows = t->rows - first_row, tried = least(rows, SAMPLED);
    for (int64_t i = 0; i < tried; i++)
        counts[kind_of_cell(t, first_row + i * rows / tried, column)]++;
    int64_t values = tried - counts[NO_KIND], texts = counts[NAME_KIND] + counts[SENTENCE_KIND];
    if (3 * counts[NUMBER_KIND] > 2 * values) return NUMBER_KIND;
    if (3 * counts[DATE_KIND] > 2 * values) return DATE_KIND;
    if (3 * texts <= 2 * values) return NO_KIND;
    return 3 * counts[SENTENCE_KIND] >= texts ? SENTENCE_KIND : NAME_KIND;
}

bool has_word(const char *text, const char *words) {
    if (strnlen(text, LONGEST_PHRASE) == LONGEST_PHRASE) return false;
    static const char gaps[] = " -_.,:;/()[]*#=0123456789";
    char *plain = folded(text), word[LONGEST_PHRASE + 3] = " ";
    bool found = false;
    for (const char *at = plain; !found && *(at += strspn(at, gaps));) {
        size_t size = strcspn(at, gaps);
        if (size <= LONGEST_PHRASE) {
            memcpy(word + 1, at, size);
            memcpy(word + 1 + size, " ", 2);
            found = strstr(words, word);
        }
        at += size;
    }
    release(plain);
    return found;
}
