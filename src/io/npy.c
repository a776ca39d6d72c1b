/* Reads NumPy's npy header, versions 1 to 3: a magic string, a version, a length, and then a Python
   dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "io/headers.h"

/* The limit of numpy.load. */
enum { LONGEST_HEADER = 10000 };

enum { KEY_DESCR = 1, KEY_ORDER = 2, KEY_SHAPE = 4, ALL_KEYS = 7 };

/* A parsing function that returns false without an error has met bad syntax. */
typedef struct parser {
    const char *at;
    error *error;
} parser;

static void skip_spaces(parser *p) { p->at += strspn(p->at, " \t\r\n"); }

static bool take(parser *p, const char *token) {
    skip_spaces(p);
    size_t size = strlen(token);
    if (strncmp(p->at, token, size) != 0) return false;
    p->at += size;
    return true;
}

/* Only printable text passes, so it is safe to quote in a message. */
static bool parse_string(parser *p, char *out, size_t capacity) {
    if (!take(p, "'") && !take(p, "\"")) return false;
    char quote = p->at[-1];
    size_t size = 0;
    while (size + 1 < capacity && *p->at != quote && *p->at >= ' ' && *p->at <= '~')
        out[size++] = *p->at++;
    out[size] = '\0';
    if (*p->at != quote) return false;
    p->at++;
    return true;
}

static const char *describe_kind(char kind) {
    switch (kind) {
    case 'O': return "pickled Python objects";
    case 'S':
    case 'U': return "text";
    case 'c': return "complex numbers";
    case 'M':
    case 'm': return "dates or durations";
    default: return "elements";
    }
}

static bool parse_descr(parser *p, stored_array *out) {
    if (take(p, "["))
        return error_set(p->error, GY_BAD_FILE,
                         "structured arrays cannot be read: save each field as an array");
    char descr[32] = "", *end;
    if (!parse_string(p, descr, sizeof descr)) return false;
    const char *type = descr + (strspn(descr, "<>|=") > 0);
    if (!*type) return false;
    long width = strtol(type + 1, &end, 10);
    if (*end || width < 1 || width > 8 || !stored_is_readable(*type, (int)width))
        return error_set(
            p->error, GY_BAD_FILE,
            "%s of type '%s' cannot be read: only bools, and integers and floats of up to 64 bits",
            describe_kind(*type), descr);
    out->kind = *type;
    out->width = (int)width;
    out->big_endian =
        descr[0] == '>' || (descr[0] != '<' && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    return true;
}

/* A size that overflows saturates, and is refused with the rest of the shape. */
static bool parse_size(parser *p, int64_t *out) {
    skip_spaces(p);
    const char *start = p->at;
    for (*out = 0; *p->at >= '0' && *p->at <= '9'; p->at++)
        *out = size_add(size_mul(*out, 10), *p->at - '0');
    if (p->at == start) return false;
    if (*p->at == 'L') p->at++; /* Python 2's long */
    return true;
}

static bool parse_shape(parser *p, gy_shape *out) {
    if (!take(p, "(")) return false;
    for (out->rank = 0; !take(p, ")");) {
        if (out->rank == GY_MAX_RANK)
            return error_set(p->error, GY_BAD_FILE, "the array has more than %d axes", GY_MAX_RANK);
        if (!parse_size(p, &out->dims[out->rank++])) return false;
        if (!take(p, ",")) return take(p, ")");
    }
    return true;
}

/* Returns the entry's key, or 0. */
static int parse_entry(parser *p, stored_array *out) {
    char key[16];
    if (!parse_string(p, key, sizeof key) || !take(p, ":")) return 0;
    if (strcmp(key, "descr") == 0) return parse_descr(p, out) ? KEY_DESCR : 0;
    if (strcmp(key, "shape") == 0) return parse_shape(p, &out->shape) ? KEY_SHAPE : 0;
    if (strcmp(key, "fortran_order") != 0) return 0;
    out->column_major = take(p, "True");
    return out->column_major || take(p, "False") ? KEY_ORDER : 0;
}

static bool parse_dict(parser *p, stored_array *out) {
    if (!take(p, "{")) return false;
    int seen = 0;
    while (!take(p, "}")) {
        int key = parse_entry(p, out);
        if (!key || seen & key) return false;
        seen |= key;
        if (!take(p, ",") && *p->at != '}') return false;
    }
    skip_spaces(p);
    return seen == ALL_KEYS ||
           error_set(p->error, GY_BAD_FILE, "its header lacks descr, fortran_order or shape");
}

bool npy_has_magic(const uint8_t magic[MAGIC_SIZE]) {
    return memcmp(magic, "\x93NUM", MAGIC_SIZE) == 0;
}

bool npy_read_header(stream *s, stored_array *out) {
    uint8_t start[4], length[4] = {0};
    if (!stream_read(s, start, sizeof start, "header")) return false;
    if (memcmp(start, "PY", 2) != 0)
        return error_set(s->error, GY_BAD_FILE, "its npy magic string is damaged");
    if (start[2] < 1 || start[2] > 3 || start[3] != 0)
        return error_set(s->error, GY_BAD_FILE, "npy version %d.%d is unknown", start[2], start[3]);
    if (!stream_read(s, length, start[2] == 1 ? 2 : 4, "header")) return false;

    int64_t size = (int64_t)read_little_endian(length, sizeof length);
    if (size > LONGEST_HEADER)
        return error_set(s->error, GY_BAD_FILE,
                         "its header has %" PRId64 " bytes, and the limit is %d", size,
                         LONGEST_HEADER);
    char text[LONGEST_HEADER + 1];
    if (!stream_read(s, text, size, "header")) return false;
    text[size] = '\0';

    parser p = {text, s->error};
    *out = (stored_array){0};
    return (parse_dict(&p, out) && p.at == text + size) ||
           error_set(s->error, GY_BAD_FILE, "its header is malformed at character %td",
                     p.at - text + 1);
}
