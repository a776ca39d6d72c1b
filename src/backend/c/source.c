#include "backend/c/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ir/op.h"

/* Room for that many more characters, and a NUL; or NULL. */
static char *room(source *s, int64_t more) {
    if (s->length + more >= s->capacity) {
        int64_t capacity = 2 * (s->length + more) + 64;
        char *text = arena_new(s->arena, (size_t)capacity, 1);
        if (!text) return NULL;
        if (s->length) memcpy(text, s->text, (size_t)s->length);
        s->text = text;
        s->capacity = capacity;
    }
    return s->text + s->length;
}

void paste(source *s, const char *text) {
    size_t length = text ? strlen(text) : 0;
    char *end = length ? room(s, (int64_t)length) : NULL;
    if (!end) return;
    memcpy(end, text, length + 1);
    s->length += (int64_t)length;
}

PRINTF_LIKE(2, 0) static const char *spell_list(arena *a, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, args);
    char *text = arena_new(a, (size_t)size_max(length, 0) + 1, 1);
    if (text) (void)vsnprintf(text, (size_t)size_max(length, 0) + 1, format, again);
    va_end(again);
    return text ? text : "";
}

const char *spell(arena *a, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = spell_list(a, format, args);
    va_end(args);
    return text;
}

static void indent(source *s) {
    for (int i = 0; i < s->depth; i++) paste(s, "    ");
}

void say(source *s, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *line = spell_list(s->arena, format, args);
    va_end(args);
    s->depth -= *line == '}';
    indent(s);
    paste(s, line);
    paste(s, "\n");
    s->depth += *line && line[strlen(line) - 1] == '{';
}

typedef struct numeral {
    char text[48];
} numeral;

static numeral numeral_of(gy_dtype dtype, const void *data, int64_t i) {
    numeral n = {""}, raw;
    double x = number_get(dtype, data, i);
    if (!dtype_is_float(dtype)) {
        int64_t whole = dtype == GY_I64 ? ((const int64_t *)data)[i] : (int64_t)x;
        (void)snprintf(n.text, sizeof n.text, "%" PRId64, whole);
        if (whole == INT64_MIN) return (numeral){"INT64_MIN"};
        return n;
    }
    if (isnan(x)) return (numeral){"NAN"};
    if (x == INFINITY) return (numeral){"INFINITY"};
    if (x == -INFINITY) return (numeral){"-INFINITY"};

    /* Whatever the locale has for a point becomes one. */
    (void)snprintf(raw.text, sizeof raw.text, "%.*g", dtype == GY_F32 ? 9 : 17, x);
    char *end = n.text;
    for (const char *c = raw.text; *c; c++)
        if (strchr("0123456789e+-", *c))
            *end++ = *c;
        else if (!strchr(n.text, '.'))
            *end++ = '.';
    (void)snprintf(end, 4, "%s%s", strpbrk(n.text, ".e") ? "" : ".0", dtype == GY_F32 ? "f" : "");
    return n;
}

const char *spell_number(arena *a, gy_dtype dtype, const void *data, int64_t i) {
    return spell(a, "%s", numeral_of(dtype, data, i).text);
}

void say_elements(source *s, gy_dtype dtype, const void *data, int64_t count) {
    int64_t across = dtype == GY_F64 ? 4 : 6;
    for (int64_t i = 0; i < count; i++) {
        if (i % across == 0) indent(s);
        paste(s, numeral_of(dtype, data, i).text);
        paste(s, (i + 1) % across && i + 1 < count ? ", " : ",\n");
    }
}

/* A star could end a comment, and question marks could make a trigraph. C promises only so much
   of a literal's length. */
const char *spell_escaped(arena *a, const char *text) {
    enum { LONGEST = 500 };
    source s = {a};
    for (int i = 0; i < LONGEST && text[i]; i++) {
        unsigned char c = (unsigned char)text[i];
        bool plain = c >= ' ' && c < 0x7F && !strchr("\"\\*?", c);
        paste(&s, spell(a, plain ? "%c" : "\\%03o", c));
    }
    return s.text ? s.text : "";
}

const char *c_type(gy_dtype dtype) { return gy_dtype_name(dtype == GY_BOOL ? GY_U8 : dtype); }
