/* A recursive-descent parser for JSON, and the two things that are hard to write: numbers and
   strings. The text need not end with a NUL. */
#include "io/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 64, LONGEST_NUMBER = 63 };

typedef struct parser {
    const char *at, *end;
    arena *arena;
} parser;

/* Passes the next byte if it is one of `set`. */
static bool take(parser *p, const char *set) {
    bool found = p->at < p->end && *p->at && strchr(set, *p->at);
    p->at += found;
    return found;
}

/* Passes all the next bytes that are in `set`, and returns whether there was at least one. */
static bool take_all(parser *p, const char *set) {
    const char *start = p->at;
    while (take(p, set)) continue;
    return p->at > start;
}

static bool take_word(parser *p, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t)(p->end - p->at) >= length && memcmp(p->at, word, length) == 0;
    if (found) p->at += length;
    return found;
}

static void skip_space(parser *p) { take_all(p, " \t\r\n"); }

static bool take_mark(parser *p, const char *mark) {
    skip_space(p);
    return take(p, mark);
}

static bool is_at_end(parser *p) {
    skip_space(p);
    return p->at == p->end;
}

/* ---- Numbers */

#define DIGITS "0123456789"

/* strtod expects the locale's decimal point, so it gets none: 1.25e1 goes to it as 125e-1. */
static bool read_number(parser *p, double *out) {
    const char *start = p->at;
    take(p, "-");
    if (!take(p, "0") && !take_all(p, DIGITS)) return false;
    const char *point = p->at;
    bool has_point = take(p, ".");
    if (has_point && !take_all(p, DIGITS)) return false;
    const char *mark = p->at;
    bool has_exponent = take(p, "eE");
    if (has_exponent) take(p, "+-");
    if ((has_exponent && !take_all(p, DIGITS)) || p->at - start > LONGEST_NUMBER) return false;

    char plain[2 * LONGEST_NUMBER];
    (void)snprintf(plain, sizeof plain, "%.*s", (int)(p->at - mark), mark);
    int places = (int)(mark - point) - has_point;
    double exponent = has_exponent ? strtod(plain + 1, NULL) : 0;
    (void)snprintf(plain, sizeof plain, "%.*s%.*se%.0f", (int)(point - start), start, places,
                   point + has_point, exponent - places);
    *out = strtod(plain, NULL);
    return true;
}

double json_parse_number(const char *source, size_t size) {
    parser p = {source, source + size};
    double value;
    skip_space(&p);
    return read_number(&p, &value) && is_at_end(&p) && isfinite(value) ? value : NAN;
}

number_text json_print_number(double value) {
    number_text local, out;
    (void)snprintf(local.text, sizeof local.text, "%.17g", value);
    int whole = (int)strspn(local.text, "+-e" DIGITS);
    const char *fraction = local.text + whole + strcspn(local.text + whole, DIGITS);
    (void)snprintf(out.text, sizeof out.text, "%.*s%s%s", whole, local.text, *fraction ? "." : "",
                   fraction);
    return out;
}

/* ---- Strings */

/* The UTF-16 unit of a \u escape; 0 if there is none. */
static uint32_t read_unit(parser *p) {
    char digits[5] = "";
    if (!take_word(p, "\\u")) return 0;
    for (int i = 0; i < 4; i++) {
        if (!take(p, DIGITS "abcdefABCDEF")) return 0;
        digits[i] = p->at[-1];
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* Reads the escape that comes next, and returns its character, or 0 if it is not valid. */
static uint32_t read_escape(parser *p) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (p->at[1] != 'u') {
        p->at++;
        return take(p, letters) ? (uint32_t)meanings[strchr(letters, p->at[-1]) - letters] : 0;
    }
    uint32_t high = read_unit(p);
    if (high < 0xD800 || high > 0xDFFF) return high;
    uint32_t low = read_unit(p);
    bool is_pair = high < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF;
    return is_pair ? 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00) : 0;
}

static char *put_utf8(char *to, uint32_t c) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    *to++ = (char)(leads[more] | c >> 6 * more);
    while (more-- > 0) *to++ = (char)(0x80 | (c >> 6 * more & 0x3F));
    return to;
}

/* No escape is shorter than what it stands for, so the quoted text measures the room needed. */
static const char *read_string(parser *p) {
    if (!take_mark(p, "\"")) return NULL;
    size_t size = 0, left = (size_t)(p->end - p->at);
    while (size < left && p->at[size] != '"') size += p->at[size] == '\\' ? 2 : 1;
    char *string = size < left ? arena_new(p->arena, size + 1, 1) : NULL;
    for (char *to = string; to && !take(p, "\"");) {
        if ((uint8_t)*p->at < ' ') return NULL;
        if (*p->at != '\\') {
            *to++ = *p->at++;
            continue;
        }
        uint32_t c = read_escape(p);
        if (c == 0) return NULL;
        to = put_utf8(to, c);
    }
    return string;
}

void json_add_string(text *t, const char *string) {
    text_add(t, "\"");
    for (const char *c = string; *c; c++)
        if ((uint8_t)*c < ' ')
            text_add(t, "\\u%04x", (unsigned)*c);
        else
            text_add(t, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    text_add(t, "\"");
}

/* ---- Values */

static json *read_value(parser *p, int depth);

static bool read_items(parser *p, json *parent, int depth) {
    bool has_keys = parent->kind == JSON_OBJECT;
    const char *closing = has_keys ? "}" : "]";
    if (take_mark(p, closing)) return true;
    json **link = &parent->first;
    do {
        const char *key = has_keys ? read_string(p) : NULL;
        if (has_keys && !(key && take_mark(p, ":"))) return false;
        json *item = *link = read_value(p, depth + 1);
        if (!item) return false;
        item->key = key;
        link = &item->next;
    } while (take_mark(p, ","));
    return take_mark(p, closing);
}

static json *read_value(parser *p, int depth) {
    json *v = depth <= DEEPEST && !is_at_end(p) ? ARENA_NEW(p->arena, json, 1) : NULL;
    if (!v || take_word(p, "null")) return v;
    char first = *p->at;
    if (take_word(p, "true") || take_word(p, "false")) {
        *v = (json){JSON_BOOL, .number = first == 't'};
        return v;
    }
    if (take(p, "[{")) {
        v->kind = first == '[' ? JSON_ARRAY : JSON_OBJECT;
        return read_items(p, v, depth) ? v : NULL;
    }
    if (first == '"') {
        *v = (json){JSON_STRING, .string = read_string(p)};
        return v->string ? v : NULL;
    }
    v->kind = JSON_NUMBER;
    return read_number(p, &v->number) ? v : NULL;
}

const json *json_parse(const char *source, size_t size, arena *a, size_t *stop) {
    parser p = {source, source + size, a};
    const json *root = read_value(&p, 1);
    if (root && !is_at_end(&p)) root = NULL;
    *stop = (size_t)(p.at - source);
    return root;
}

const json *json_member(const json *object, const char *key) {
    const json *item = object && object->kind == JSON_OBJECT ? object->first : NULL;
    while (item && strcmp(item->key, key) != 0) item = item->next;
    return item;
}
