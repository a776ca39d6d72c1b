/* A word ends where Unicode's categories say, unless the training file has a longer word there, or
   a shorter one beside an apostrophe. Every search has a fixed reach, so the
   time is in proportion to the text.

   Numbers such as 1,200.50, web and mail addresses, #tags and runs such as "..." stay whole. In
   scripts without spaces, the longest word of the training file is taken, or else one character. A
   word is split at hyphens if that file has more hyphens alone than inside words. Contractions such
   as French "du" are not expanded. */
#include "read/word_breaks.h"

#include <string.h>
#include <utf8proc.h>

#include "base/unicode.h"

enum { LONGEST_KNOWN = 16, LONGEST_SPLIT = 100, LONGEST_ADDRESS = 2000 };

typedef enum letter_sort { GAP, LETTER, DIGIT, UNSPACED, SIGN } letter_sort;

/* What a reader takes for one character, such as a letter with its accents or a joined emoji. */
typedef struct glyph {
    const char *end;
    int32_t first;
    letter_sort sort;
} glyph;

static glyph glyph_at(const char *at) {
    glyph g = {at};
    g.first = next_character(&g.end);
    if (g.first == 0 || is_space(g.first)) return g;
    utf8proc_category_t kind = utf8proc_category(g.first);
    g.sort = kind < UTF8PROC_CATEGORY_LU || kind > UTF8PROC_CATEGORY_NO ? SIGN
             : kind >= UTF8PROC_CATEGORY_ND                             ? DIGIT
             : is_of_unspaced_script(g.first)                           ? UNSPACED
                                                                        : LETTER;
    int32_t state = 0, before = g.first;
    for (const char *next = g.end; (uint8_t)*next >= 0x80; g.end = next) {
        int32_t c = next_character(&next);
        if (c < 0 || before < 0 || utf8proc_grapheme_break_stateful(before, c, &state)) break;
        before = c;
    }
    return g;
}

static bool is_alphanumeric(glyph g) { return g.sort == LETTER || g.sort == DIGIT; }
static bool is_apostrophe(glyph g) { return g.first == '\'' || g.first == 0x2019; }
static bool is_among(glyph g, const char *signs) {
    return g.first > 0 && g.first < 0x80 && strchr(signs, g.first);
}

static bool is_known(const char *start, const char *end, const cutting_habits *habits) {
    char *word = format("%.*s", (int)(end - start), start), *key = folded(word);
    bool found = names_find(&habits->words, key) >= 0;
    release(word);
    release(key);
    return found;
}

static bool joins(glyph before, glyph sign, glyph after, const cutting_habits *habits) {
    if (sign.sort != SIGN || !is_alphanumeric(after)) return false;
    return (before.sort == DIGIT && after.sort == DIGIT && is_among(sign, ",:/-")) ||
           is_apostrophe(sign) || is_among(sign, habits->splits_hyphens ? "._@&" : "._@&-");
}

/* A web address runs to the next space, less the signs that end its sentence. */
static const char *end_of_address(const char *text) {
    const char *end = NULL;
    if (strncmp(text, "http://", 7) != 0 && strncmp(text, "https://", 8) != 0 &&
        strncmp(text, "www.", 4) != 0)
        return NULL;
    for (glyph g = glyph_at(text); g.sort != GAP && g.sort != UNSPACED; g = glyph_at(g.end))
        if (g.sort != SIGN || g.first == '/')
            end = g.end;
        else if (g.end - text > LONGEST_ADDRESS)
            break;
    return end;
}

static const char *end_by_categories(const char *text, const cutting_habits *habits) {
    glyph g = glyph_at(text), next = glyph_at(g.end);
    if (is_among(g, "#@") && next.sort == LETTER) g = next, next = glyph_at(g.end);
    for (;; g = next, next = glyph_at(g.end)) {
        if (is_alphanumeric(g) && joins(g, next, glyph_at(next.end), habits))
            next = glyph_at(next.end);
        else if (is_alphanumeric(g) ? !is_alphanumeric(next)
                                    : !is_among(g, ".!?-*=_") || next.first != g.first)
            return g.end;
    }
}

/* The longest known word that ends past `shortest`, and not inside a run of letters. A full stop
   that ends the line is left to the sentence. */
static const char *end_of_known(const char *text, const char *shortest,
                                const cutting_habits *habits) {
    const char *end = NULL;
    glyph g = glyph_at(text);
    for (int i = 0; i < LONGEST_KNOWN && g.sort != GAP; i++) {
        glyph next = glyph_at(g.end);
        bool may_end = !(is_alphanumeric(g) && is_alphanumeric(next)) &&
                       !(g.first == '.' && (next.first == 0 || next.first == '.'));
        if (may_end && g.end >= shortest && is_known(text, g.end, habits)) end = g.end;
        g = next;
    }
    return end;
}

/* Finds the break in "l'eau", "Ada's" or "don't", if the training file has "l'", "'s" or "n't". */
static const char *end_at_apostrophe(const char *text, const char *end,
                                     const cutting_habits *habits) {
    const char *before = text, *at = glyph_at(text).end;
    for (; at < end && end - text <= LONGEST_SPLIT; before = at, at = glyph_at(at).end) {
        glyph g = glyph_at(at);
        if (!is_apostrophe(g)) continue;
        if (end - at <= LONGEST_KNOWN && before > text && is_known(before, end, habits))
            return before;
        if (end - at <= LONGEST_KNOWN && is_known(at, end, habits)) return at;
        if (at - text <= LONGEST_KNOWN && is_known(text, g.end, habits)) return g.end;
    }
    return end;
}

const char *end_of_word(const char *text, const cutting_habits *habits) {
    const char *end = end_of_address(text);
    if (end) return end;
    end = end_by_categories(text, habits);
    const char *known = end_of_known(text, end, habits);
    return known ? known : end_at_apostrophe(text, end, habits);
}
