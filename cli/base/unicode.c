/* Decodes, normalises and compares text with utf8proc, and handles ASCII itself, which is much
   faster. */
#include "base/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

int32_t next_character(const char **text) {
    int32_t c = (uint8_t) * *text;
    ptrdiff_t size =
        c < 0x80 ? c != 0
                 : utf8proc_iterate((const uint8_t *)*text, (ptrdiff_t)strnlen(*text, 4), &c);
    *text += size < 0 ? 1 : size;
    return size < 0 ? -1 : c;
}

void append_character(buffer *b, int32_t c) {
    uint8_t bytes[4];
    append(b, bytes, utf8proc_encode_char(c, bytes));
}

bool is_utf8(const char *text) {
    while (*text)
        if (next_character(&text) < 0) return false;
    return true;
}

bool is_space(int32_t c) {
    if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
    utf8proc_category_t kind = utf8proc_category(c);
    return kind == UTF8PROC_CATEGORY_ZS || kind == UTF8PROC_CATEGORY_ZL ||
           kind == UTF8PROC_CATEGORY_ZP;
}

void trim_spaces(const char **start, const char **end) {
    for (const char *next = *start; *start < *end && is_space(next_character(&next));)
        *start = next;
    while (*end > *start) {
        const char *last = *end - 1;
        while (last > *start && (*last & 0xc0) == 0x80) last--;
        if (!is_space(next_character(&(const char *){last}))) break;
        *end = last;
    }
}

bool is_of_unspaced_script(int32_t c) {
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

/* Leaves what is not UTF-8 as it is. */
static void append_run(buffer *b, const char *text, int64_t size, utf8proc_option_t options) {
    uint8_t *mapped = NULL;
    ptrdiff_t length = utf8proc_map((const uint8_t *)text, size, &mapped,
                                    options | UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (length == UTF8PROC_ERROR_NOMEM) out_of_memory();
    append(b, mapped ? (const char *)mapped : text, mapped ? length : size);
    free(mapped);
}

/* utf8proc is slow, so it gets only the runs beyond ASCII, each with the letter before it. */
static void append_mapped(buffer *b, const char *text, int64_t size, utf8proc_option_t options) {
    int64_t done = 0;
    for (int64_t i = 0; i < size; i++) {
        if ((uint8_t)text[i] < 0x80) continue;
        int64_t start = most(i - 1, done);
        while (i < size && (uint8_t)text[i] >= 0x80) i++;
        append(b, text + done, start - done);
        append_run(b, text + start, i - start, options);
        done = i;
    }
    append(b, text + done, size - done);
}

void append_composed(buffer *b, const char *text, int64_t size) { append_mapped(b, text, size, 0); }

/* The ASCII that stands for a character, or 0. */
static char plain_form(int32_t c) {
    if (c >= 'A' && c <= 'Z') return (char)(c - 'A' + 'a');
    if (c < 0x80) return (char)most(c, 0);
    if (c == 0x2018 || c == 0x2019) return '\'';
    if (c == 0x201c || c == 0x201d) return '"';
    return c == 0x2212 || utf8proc_category(c) == UTF8PROC_CATEGORY_PD ? '-' : 0;
}

char *folded(const char *text) {
    buffer b = {0};
    append_mapped(&b, text, (int64_t)strlen(text),
                  UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
    char *to = b.at;
    for (const char *from = b.at, *next = from; *from; from = next) {
        char plain = plain_form(next_character(&next));
        if (plain)
            *to++ = plain;
        else
            while (from < next) *to++ = *from++;
    }
    *to = '\0';
    return b.at;
}

char *name_key(const char *name) {
    char *key = folded(name), *to = key;
    for (const char *from = key; *from; from++)
        if (!strchr(" \t\n_-", *from)) *to++ = *from;
    *to = '\0';
    return key;
}

bool same_name(const char *a, const char *b) {
    char *first = name_key(a), *second = name_key(b);
    bool same = strcmp(first, second) == 0;
    release(first);
    release(second);
    return same;
}

enum { LONGEST_COMPARED = 48 };

/* The fewest insertions, deletions, changes and swaps of neighbours that turn a into b. */
static int64_t edit_distance(const char *a, int64_t n, const char *b, int64_t m) {
    int64_t d[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
    for (int64_t i = 0; i <= n; i++)
        for (int64_t j = 0; j <= m; j++) {
            d[i][j] = i == 0 || j == 0 ? i + j
                                       : least(least(d[i - 1][j], d[i][j - 1]) + 1,
                                               d[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                d[i][j] = least(d[i][j], d[i - 2][j - 2] + 1);
        }
    return d[n][m];
}

const char *closest_name(const char *name, const char *const *candidates, int64_t count) {
    const char *key = name_key(name), *closest = NULL;
    int64_t n = (int64_t)strnlen(key, LONGEST_COMPARED), allowed = most(n / 3, 1),
            best = allowed + 2;
    for (int64_t i = 0; i < count; i++) {
        const char *other = name_key(candidates[i]);
        int64_t m = (int64_t)strnlen(other, LONGEST_COMPARED),
                distance = edit_distance(key, n, other, m);
        bool is_part = least(n, m) >= 3 && (strstr(other, key) || strstr(key, other));
        if (distance > allowed) distance = allowed + (is_part ? 1 : 2);
        if (m == 0 || distance >= best) continue;
        best = distance;
        closest = candidates[i];
    }
    return closest;
}

static int32_t visible_form(int32_t c) {
    enum { CONTROL_PICTURES = 0x2400, REPLACEMENT = 0xfffd };
    if (c >= 0 && c < ' ') return CONTROL_PICTURES + c;
    bool reorders = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return c < 0 || (c >= 0x7f && c < 0xa0) || reorders ? REPLACEMENT : c;
}

char *printable(const char *text) {
    buffer b = {0};
    append(&b, "", 0);
    for (int32_t c; (c = next_character(&text));)
        append_character(&b, c == '\n' || c == '\t' ? c : visible_form(c));
    return b.at;
}

char *quoted(const char *text) {
    enum { LONGEST = 48 };
    buffer b = {0};
    append(&b, "\"", 1);
    for (int i = 0; *text && i < LONGEST; i++)
        append_character(&b, visible_form(next_character(&text)));
    append_format(&b, "%s\"", *text ? "..." : "");
    return b.at;
}
