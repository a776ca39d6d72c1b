/* Writes the tensors of host calls as text, for the message of a step that has failed. */
#include "trace/unmade_calls.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "ir/op.h"

enum {
    MOST_CALLS = 32,
    MOST_ELEMENTS = 8,
    LINE_SIZE = 480,
    ROOM = 780, /* for the message and its lines; callers put more in front, and so does a count */
};

static void add_element(text *out, const gy_tensor *x, int64_t i) {
    double value = number_get(x->dtype, x->data, i);
    if (x->dtype == GY_I64)
        text_add(out, "%" PRId64, ((const int64_t *)x->data)[i]);
    else if (x->dtype == GY_BOOL)
        text_add(out, "%s", value != 0 ? "true" : "false");
    else
        text_add(out, "%.*g", x->dtype == GY_F32 ? 7 : 12, isnan(value) ? NAN : value);
}

/* What the first few elements of a large tensor would not tell. */
static void add_range(text *out, const gy_tensor *x, int64_t count) {
    double low = NAN, high = NAN;
    int64_t nans = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = number_get(x->dtype, x->data, i);
        nans += isnan(value) != 0;
        low = fmin(low, value);
        high = fmax(high, value);
    }
    if (nans < count) text_add(out, " from %g to %g", low, high);
    if (nans) text_add(out, " with %" PRId64 " NaN", nans);
}

static void add_field(text *out, const gy_field *field) {
    const gy_tensor *x = &field->tensor;
    int64_t count = tensor_count(x), rank = x->shape.rank;
    /* The order of the fields tells their positions in a tuple. */
    const char *name = field->path;
    size_t digits = strspn(name, "0123456789");
    if (digits && (!name[digits] || name[digits] == '/')) name += digits + (name[digits] == '/');
    text_add_escaped(out, name);
    if (*name) text_add(out, " = ");
    if (rank > 1 || count > MOST_ELEMENTS)
        for (int64_t axis = 0; axis < rank; axis++)
            text_add(out, "%s%" PRId64 "%s", axis ? "" : "shape (", x->shape.dims[axis],
                     axis + 1 < rank ? ", " : ") ");
    if (rank) text_add(out, "[");
    for (int64_t i = 0; i < count && i < MOST_ELEMENTS; i++) {
        if (i) text_add(out, ", ");
        add_element(out, x, i);
    }
    if (rank) text_add(out, "%s]", count > MOST_ELEMENTS ? ", ..." : "");
    if (count > MOST_ELEMENTS) add_range(out, x, count);
}

/* Drops the earliest lines until the rest have at most that length. */
static void shorten(unmade_calls *u, int64_t length) {
    while (*u->lines && (int64_t)strlen(u->lines) > length) {
        const char *next = u->lines + 1 + strcspn(u->lines + 1, "\n");
        memmove(u->lines, next, strlen(next) + 1);
        u->dropped++;
    }
}

void unmade_calls_add(unmade_calls *u, const char *name, const gy_field *fields, int count) {
    if (u->left-- > MOST_CALLS) {
        u->dropped++;
        return;
    }
    shorten(u, ROOM);
    char *line = u->lines + strlen(u->lines);
    const char *slash = strrchr(name, '/');
    text out = text_into(line, LINE_SIZE);
    text_add(&out, "\n  %s was given", slash ? slash + 1 : name);
    for (int i = 0; i < count; i++) {
        text_add(&out, "%s", i ? "; " : " ");
        add_field(&out, &fields[i]);
    }
    if (!count) text_add(&out, " no tensor");
    if (out.length >= LINE_SIZE) memcpy(line + LINE_SIZE - sizeof "...", "...", sizeof "...");
}

void unmade_calls_show(unmade_calls *u, error *e) {
    if (!*u->lines || e->status == GY_OK || e->status == GY_CANCELLED ||
        e->status == GY_END_OF_DATA)
        return;
    shorten(u, size_max(ROOM - (int64_t)strlen(e->message), LINE_SIZE));
    error_append(e, "\nThe step has made none of its host calls:");
    if (u->dropped) error_append(e, "\n  (%" PRId64 " earlier ones are not shown)", u->dropped);
    error_append(e, "%s", u->lines);
}
