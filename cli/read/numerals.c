/* Parses one number, without the locale. Its digits are copied into a clean spelling for strtod.
   A number may have an exponent, or a suffix from K for thousands to T for trillions. */
#include "read/numerals.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "base/unicode.h"

enum { LONGEST_NUMBER = 100 };

enum { MINUS, BRACKET, OTHER, CURRENCY, SIGNS };

/* Passes over spaces, currency signs and the three `signs`, and counts the uses of each. */
static const char *skip_signs(const char *at, const char *signs, int *counts) {
    for (const char *next = at;; at = next) {
        int32_t c = next_character(&next);
        const char *sign = c > 0 && c < 0x80 ? strchr(signs, c) : NULL;
        if (sign)
            counts[sign - signs]++;
        else if (c > 0 && utf8proc_category(c) == UTF8PROC_CATEGORY_SC)
            counts[CURRENCY]++;
        else if (c != ' ')
            return at;
    }
}

static int copy_digits(const char **from, char **to) {
    int count = 0;
    for (; is_digit(**from); count++) *(*to)++ = *(*from)++;
    return count;
}

/* The last group has three digits. Earlier ones may have two, as in India. */
static bool copy_whole_part(const char **from, char **to, char decimal) {
    bool leads_with_zero = **from == '0';
    int first = copy_digits(from, to), group = 3;
    char mark = **from;
    if (mark == decimal || !mark || !strchr(".,' ", mark)) return true;
    while (**from == mark && is_digit((*from)[1])) {
        ++*from;
        group = copy_digits(from, to);
        if (first < 1 || first > 3 || leads_with_zero || group < 2 || group > 3) return false;
    }
    return group == 3;
}

/* Writes a suffix as an exponent, so that 1.06M is exactly 1060000. Gives whether it is a lone m.
 */
static bool copy_suffix(const char **from, char **to) {
    static const char *const suffixes[][2] = {{"bn", "e9"}, {"mn", "e6"}, {"tn", "e12"},
                                              {"k", "e3"},  {"m", "e6"},  {"b", "e9"},
                                              {"t", "e12"}};
    const char *at = *from + (**from == ' ');
    for (int i = 0; *at >= 'A' && i < COUNT(suffixes); i++) {
        size_t size = strlen(suffixes[i][0]);
        /* A small t is a tonne. */
        if (strncasecmp(at, suffixes[i][0], size) != 0 || (size == 1 && *at == 't')) continue;
        *to = stpcpy(*to, suffixes[i][1]);
        *from = at + size;
        return size == 1 && (*at == 'm' || *at == 'M');
    }
    return false;
}

static bool parse_plain(const char *at, char decimal, bool m_is_million, double *value) {
    int before[SIGNS] = {0}, after[SIGNS] = {0};
    char clean[LONGEST_NUMBER + sizeof "e12"], *to = clean, *end;
    if (strnlen(at, LONGEST_NUMBER + 1) > LONGEST_NUMBER) return false;
    at = skip_signs(at, "-(+", before);
    if (!copy_whole_part(&at, &to, decimal)) return false;
    if (*at == decimal) {
        at++;
        *to++ = '.';
        copy_digits(&at, &to);
    }
    bool has_m = false;
    if (*at == 'e' || *at == 'E') {
        *to++ = *at++;
        if (*at == '+' || *at == '-') *to++ = *at++;
        copy_digits(&at, &to);
    } else if (*at) {
        has_m = copy_suffix(&at, &to);
    }
    *to = '\0';
    at = skip_signs(at, "-)%", after);
    if (has_m && !m_is_million && !before[CURRENCY] && !after[CURRENCY]) return false;
    int negations = before[MINUS] + before[BRACKET] + after[MINUS];
    *value = strtod(clean, &end) * (negations ? -1 : 1);
    return !*at && end > clean && !*end && isfinite(*value) && negations + before[OTHER] <= 1 &&
           before[BRACKET] == after[BRACKET];
}

static bool parse(const char *text, char decimal, bool m_is_million, double *value) {
    const char *at = text;
    while (*at && (uint8_t)*at < 0x80) at++;
    if (!*at) return parse_plain(text, decimal, m_is_million, value);
    char *plain = folded(text);
    bool parsed = parse_plain(plain, decimal, m_is_million, value);
    release(plain);
    return parsed;
}

bool number_parse(const char *text, char decimal, double *value) {
    return parse(text, decimal, strchr(text, 'M'), value);
}

bool number_parse_millions(const char *text, char decimal, double *value) {
    return parse(text, decimal, true, value);
}

bool number_has_suffix(const char *text) { return strpbrk(text, "KkMmBbTt"); }

bool is_number(const char *text) {
    double value;
    return number_parse(text, '.', &value) || number_parse(text, ',', &value);
}
