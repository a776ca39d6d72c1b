/* Cuts a text into tokens by Unicode's categories, and numbers their features. A trained vocabulary
   depends on these rules, so changing them changes what stored models predict. */
#include "classify/words.h"

#include <string.h>
#include <utf8proc.h>

#include "base/unicode.h"

typedef enum sort { BLANK, LETTER, MARK, UNSPACED, SIGN } sort;

static sort sort_of(int32_t c) {
    if ((c >= 'a' && c <= 'z') || is_digit(c)) return LETTER;
    if (c == ' ') return BLANK;
    utf8proc_category_t kind = utf8proc_category(c);
    if (is_space(c) || kind == UTF8PROC_CATEGORY_CC) return BLANK;
    if (kind >= UTF8PROC_CATEGORY_MN && kind <= UTF8PROC_CATEGORY_ME) return MARK;
    if (kind < UTF8PROC_CATEGORY_LU || kind > UTF8PROC_CATEGORY_NO) return SIGN;
    return is_of_unspaced_script(c) ? UNSPACED : LETTER;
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

enum { LONGEST = 32 }; /* characters of a feature */

static int32_t number_of(word_reader *r, char kind, token t) {
    char feature[2 + 4 * LONGEST + 1] = {kind, ':'};
    if (t.end - t.start > LONGEST) t = first_characters(t, LONGEST);
    memcpy(feature + 2, t.start, (size_t)(t.end - t.start));
    return (r->learns ? names_add(r->known, feature) : names_find(r->known, feature)) + 1;
}

static void find_parts(word_reader *r, token t, int32_t *features) {
    /* Longer words may share their first feature and still end differently. */
    int64_t place = t.end - t.start < LONGEST ? (int64_t)features[WORD] * FEATURES : 0;
    while (r->parts.count < place + FEATURES) PUSH(r->parts, 0);
    if (r->parts.at[place]) {
        memcpy(features, r->parts.at + place, FEATURES * sizeof *features);
        return;
    }
    features[START] = number_of(r, 'b', first_characters(t, 3));
    features[LONG_START] = number_of(r, 'c', first_characters(t, 5));
    features[ENDING] = number_of(r, 'e', last_characters(t, 3));
    if (place) memcpy(r->parts.at + place, features, FEATURES * sizeof *features);
}

void words_read(word_reader *r, const char *text, int64_t limit, feature_list *out) {
    char *plain = folded(text);
    token t = token_from(plain), before = {0};
    for (; t.sort != BLANK && limit-- > 0; before = t, t = token_from(t.end)) {
        int32_t features[FEATURES] = {number_of(r, 'w', t)};
        if (t.sort == LETTER) find_parts(r, t, features);
        if (t.sort == UNSPACED && before.sort == UNSPACED)
            features[START] = number_of(r, 'p', (token){before.start, t.end});
        RESERVE(*out, FEATURES);
        memcpy(out->at + out->count, features, sizeof features);
        out->count += FEATURES;
    }
    release(plain);
}
