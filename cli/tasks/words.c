/* Cuts a text into tokens by Unicode's categories, and numbers their features. A trained vocabulary
   depends on these rules, so changing them changes what stored models predict. */
#include "tasks/words.h"

#include <string.h>
#include <utf8proc.h>

#include "base/unicode.h"

typedef enum sort { BLANK, LETTER, MARK, UNSPACED, SIGN } sort;

static bool is_unspaced(int32_t c) {
    static const int32_t ranges[][2] = {
        {0x0e00, 0x109f}, /* Thai, Lao, Tibetan, Burmese */
        {0x1780, 0x17ff}, /* Khmer */
        {0x1950, 0x1aaf}, /* Tai scripts */
        {0x2e80, 0xa4cf}, /* Chinese, Japanese, Yi */
        {0xa980, 0xa9df}, /* Javanese */
        {0xf900, 0xfaff}, /* more ideographs */
        {0x20000, 0x3ffff},
    };
    for (int i = 0; i < COUNT(ranges) && c >= ranges[i][0]; i++)
        if (c <= ranges[i][1]) return true;
    return false;
}

static sort sort_of(int32_t c) {
    utf8proc_category_t kind = utf8proc_category(c);
    if (is_space(c) || kind == UTF8PROC_CATEGORY_CC) return BLANK;
    if (kind >= UTF8PROC_CATEGORY_MN && kind <= UTF8PROC_CATEGORY_ME) return MARK;
    if (kind < UTF8PROC_CATEGORY_LU || kind > UTF8PROC_CATEGORY_NO) return SIGN;
    return is_unspaced(c) ? UNSPACED : LETTER;
}

typedef struct token {
    const char *start, *end;
    sort sort;
} token;

/* The first token from `at` on. Its sort is BLANK at the end of the text. */
static token token_from(const char *at) {
    token t = {at, at, BLANK};
    while (t.sort == BLANK && *(t.start = t.end)) t.sort = sort_of(next_character(&t.end));
    for (at = t.end; *at; t.end = at) {
        sort next = sort_of(next_character(&at));
        if (next != MARK && !(next == LETTER && t.sort == LETTER)) break;
    }
    return t;
}

static bool continues_character(char byte) { return ((uint8_t)byte & 0xc0) == 0x80; }

static token first_characters(token t, int count) {
    const char *at = t.start;
    for (; count > 0 && at < t.end; count--) next_character(&at);
    return (token){t.start, at};
}

static token last_characters(token t, int count) {
    const char *at = t.end;
    while (count > 0 && at > t.start) count -= !continues_character(*--at);
    return (token){at, t.end};
}

static int32_t number_of(char kind, token t, names *known, bool learns) {
    enum { LONGEST = 32 };
    char feature[2 + 4 * LONGEST + 1] = {kind, ':'};
    t = first_characters(t, LONGEST);
    memcpy(feature + 2, t.start, (size_t)(t.end - t.start));
    return (learns ? names_add(known, feature) : names_find(known, feature)) + 1;
}

bool words_append(const char *text, int64_t limit, names *known, bool learns, feature_list *out) {
    char *plain = folded(text);
    token t = token_from(plain), before = {0};
    for (; t.sort != BLANK && limit-- > 0; before = t, t = token_from(t.end)) {
        int32_t features[FEATURES] = {number_of('w', t, known, learns)};
        if (t.sort == LETTER) {
            features[1] = number_of('b', first_characters(t, 3), known, learns);
            features[2] = number_of('c', first_characters(t, 5), known, learns);
            features[3] = number_of('e', last_characters(t, 3), known, learns);
        } else if (t.sort == UNSPACED && before.sort == UNSPACED) {
            features[1] = number_of('p', (token){before.start, t.end}, known, learns);
        }
        for (int i = 0; i < FEATURES; i++) PUSH(*out, features[i]);
    }
    release(plain);
    return t.sort != BLANK;
}
