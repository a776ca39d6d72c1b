/* The features of a word are itself, its folded form, its shape, its beginnings and its endings.
   They count characters and use Unicode's categories, so they suit any script. */
#include "tag/word_features.h"

#include <string.h>
#include <utf8proc.h>

#include "base/unicode.h"

enum { LONGEST = 32, BEGINNINGS = 4, ENDINGS = 5 };
_Static_assert(WORD_FEATURES == 3 + BEGINNINGS + ENDINGS, "each feature has its place");

static const char *past_characters(const char *text, int count) {
    for (; count > 0 && *text; count--) next_character(&text);
    return text;
}

static int32_t number_of(char kind, const char *text, int length, names *known, bool learns) {
    char feature[2 + 4 * LONGEST + 1] = {kind, ':'};
    memcpy(feature + 2, text, (size_t)(past_characters(text, length) - text));
    return (learns ? names_add(known, feature) : names_find(known, feature)) + 1;
}

static int32_t shape_of_character(int32_t c) {
    utf8proc_category_t kind = utf8proc_category(c);
    if (kind == UTF8PROC_CATEGORY_LU || kind == UTF8PROC_CATEGORY_LT) return 'X';
    if (kind == UTF8PROC_CATEGORY_LL) return 'x';
    if (kind >= UTF8PROC_CATEGORY_LM && kind <= UTF8PROC_CATEGORY_ME) return 'o';
    if (kind >= UTF8PROC_CATEGORY_ND && kind <= UTF8PROC_CATEGORY_NO) return '0';
    return c < 0x80 ? c : kind >= UTF8PROC_CATEGORY_PC && kind <= UTF8PROC_CATEGORY_PO ? '.' : '$';
}

/* "McCoy's" has the shape "XxXxx'x": a run of one kind counts as at most two. */
static void write_shape(const char *word, char shape[LONGEST + 1]) {
    for (int size = 0; *word && size < LONGEST;) {
        char next = (char)shape_of_character(next_character(&word));
        if (size < 2 || shape[size - 1] != next || shape[size - 2] != next) shape[size++] = next;
    }
}

void word_features(const char *word, names *known, bool learns, int32_t *numbers) {
    char *plain = folded(word), shape[LONGEST + 1] = "";
    write_shape(word, shape);
    *numbers++ = strcmp(word, plain) != 0 ? number_of('w', word, LONGEST, known, learns) : 0;
    *numbers++ = number_of('l', plain, LONGEST, known, learns);
    *numbers++ = number_of('s', shape, LONGEST, known, learns);
    int length = 0;
    for (const char *at = plain; next_character(&at);) length++;
    for (int n = 1; n <= BEGINNINGS; n++)
        *numbers++ = n <= length ? number_of('b', plain, n, known, learns) : 0;
    const char *ending = past_characters(plain, length - ENDINGS);
    for (int n = 1; n <= ENDINGS; n++) {
        const char *start = past_characters(ending, (int)least(length, ENDINGS) - n);
        *numbers++ = n <= length ? number_of('e', start, n, known, learns) : 0;
    }
    release(plain);
}
