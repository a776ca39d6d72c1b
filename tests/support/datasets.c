#include "support/datasets.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_NUMBERS = 1000, LONGEST = 4 };

gy_context *seeded_context(uint64_t seed, const gy_allocator *allocator) {
    gy_context *context;
    gy_context_options options = {sizeof options, .threads = 1, .seed = seed,
                                  .allocator = allocator};
    if (gy_context_new(&options, &context) == GY_OK) return context;
    gy_context_free(context);
    return NULL;
}

gy_context *shared_context(void) {
    static gy_context *context;
    if (!context) context = seeded_context(1, NULL);
    return context;
}

int64_t ragged_length(int64_t i) { return (3 * i + 1) % (LONGEST + 1); }

gy_dataset *numbers_in_memory(gy_context *context, int64_t length, bool ragged) {
    static int64_t numbers[MOST_NUMBERS], values[MOST_NUMBERS * LONGEST], offsets[MOST_NUMBERS + 1];
    for (int64_t i = 0; offsets[MOST_NUMBERS] == 0; i++) {
        numbers[i] = i;
        offsets[i + 1] = offsets[i] + ragged_length(i);
        for (int64_t at = offsets[i]; at < offsets[i + 1]; at++) values[at] = i;
    }
    gy_dataset *d;
    if (ragged)
        gy_dataset_from_ragged(context, FIELDS({"x", {GY_I64, GY_SHAPE(LENGTH(values)), values}}),
                               (gy_tensor){GY_I64, GY_SHAPE(length + 1), offsets}, NULL, NULL, &d);
    else
        gy_dataset_from_arrays(context, FIELDS({"", {GY_I64, GY_SHAPE(length), numbers}}), NULL,
                               NULL, &d);
    return d;
}

static gy_status give_number(void *user, void **state, int64_t pass, int64_t index,
                             gy_tensor *out) {
    (void)pass;
    probe *p = user;
    int64_t call = ++p->calls;
    if (p->fail_every && call % p->fail_every == 0) return GY_IO_ERROR;
    if (index >= p->length) return GY_END_OF_DATA;
    if (!*state) *state = malloc(LONGEST * sizeof(int64_t));
    int64_t *row = out->data = *state;
    for (int i = 0; i < LONGEST; i++) row[i] = index;
    if (p->ragged) out->shape.dims[0] = ragged_length(index);
    return GY_OK;
}

gy_dataset *numbers_by_callback(gy_context *context, probe *p) {
    gy_spec scalar = {"", GY_I64}, vector = {"x", GY_I64, GY_SHAPE(GY_ANY), GY_SHAPE(LONGEST)};
    gy_dataset *d;
    gy_dataset_from_callback(context, p->ragged ? &vector : &scalar, 1, give_number, p, NULL,
                             GY_OPTIONS(gy_callback_options, .release_state = free), &d);
    return d;
}

gy_iterator *iterate(gy_dataset *d) {
    gy_iterator *it;
    gy_status status = gy_iterator_new(d, &it);
    if (status != GY_OK) fail_at(__FILE__, __LINE__, "%s", gy_context_message(shared_context()));
    gy_dataset_free(d);
    return it;
}

typedef struct text {
    FILE *file;
    char *bytes;
    size_t size;
} text;

static FILE *text_open(text *t) { return t->file = open_memstream(&t->bytes, &t->size); }

static const char *text_close(text *t) {
    assert_int_equal(fclose(t->file), 0);
    const char *lasting = lasting_string(t->bytes);
    free(t->bytes);
    return lasting;
}

static void print_part(FILE *out, gy_tensor x, int64_t axis, int64_t *index) {
    if (axis == x.shape.rank) {
        fprintf(out, "%g", element_at(x, (*index)++));
        return;
    }
    fputc('[', out);
    for (int64_t i = 0; i < x.shape.dims[axis]; i++) {
        if (i > 0) fputc(' ', out);
        print_part(out, x, axis + 1, index);
    }
    fputc(']', out);
}

static void print_fields(FILE *out, const gy_field *fields, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (i > 0) fputc(',', out);
        print_part(out, fields[i].tensor, 0, &(int64_t){0});
    }
}

const char *fields_text(const gy_field *fields, int64_t count) {
    text t;
    print_fields(text_open(&t), fields, count);
    return text_close(&t);
}

static void assert_fits(const gy_field *field, const gy_spec *spec) {
    assert_string_equal(field->path, spec->path);
    assert_int_equal(field->tensor.dtype, spec->dtype);
    assert_int_equal(field->tensor.shape.rank, spec->shape.rank);
    for (int64_t axis = 0; axis < spec->shape.rank; axis++) {
        int64_t size = field->tensor.shape.dims[axis], bound = spec->bounds.dims[axis];
        if (spec->shape.dims[axis] != GY_ANY) assert_int_equal(size, spec->shape.dims[axis]);
        assert_in_range(size, 0, bound == GY_ANY ? INT64_MAX : bound);
    }
}

static const char *read_counting(gy_iterator *it, int64_t limit, int64_t *read) {
    text t;
    FILE *out = text_open(&t);
    for (*read = 0; *read < limit; ++*read) {
        const gy_field *fields;
        int64_t count, leaves;
        gy_status status = gy_iterator_next(it, &fields, &count);
        if (status == GY_END_OF_DATA) break;
        assert_int_equal(status, GY_OK);
        const gy_spec *spec = gy_iterator_spec(it, &leaves);
        assert_int_equal(count, leaves);
        for (int64_t i = 0; i < count; i++) assert_fits(&fields[i], &spec[i]);
        if (*read > 0) fputc(' ', out);
        print_fields(out, fields, count);
    }
    return text_close(&t);
}

const char *read_text(gy_iterator *it, int64_t limit) {
    return read_counting(it, limit, &(int64_t){0});
}

const char *dataset_text(gy_dataset *d) {
    int64_t length = gy_dataset_length(d), read;
    gy_iterator *it = iterate(d);
    const char *all = read_counting(it, GY_ENDLESS, &read);
    if (length != GY_ANY) assert_int_equal(read, length);
    assert_int_equal(gy_iterator_next(it, NULL, NULL), GY_END_OF_DATA);
    gy_iterator_free(it);
    return all;
}

static const char *leaves_text(const gy_spec *spec, int64_t count) {
    text t;
    FILE *out = text_open(&t);
    for (const gy_spec *leaf = spec; leaf < spec + count; leaf++) {
        fprintf(out, "%s%s:%s[", leaf > spec ? " " : "", leaf->path, gy_dtype_name(leaf->dtype));
        for (int64_t axis = 0; axis < leaf->shape.rank; axis++) {
            bool open = leaf->shape.dims[axis] == GY_ANY,
                 bounded = leaf->bounds.dims[axis] != GY_ANY;
            fprintf(out, "%s%s%s", axis ? "," : "", open ? "?" : "", open && bounded ? "<=" : "");
            if (bounded) fprintf(out, "%" PRId64, leaf->bounds.dims[axis]);
        }
        fputc(']', out);
    }
    return text_close(&t);
}

const char *spec_text(const gy_iterator *it) {
    int64_t count;
    const gy_spec *spec = gy_iterator_spec(it, &count);
    return leaves_text(spec, count);
}

const char *dataset_spec_text(const gy_dataset *d) {
    int64_t count;
    const gy_spec *spec = gy_dataset_spec(d, &count);
    return leaves_text(spec, count);
}

gy_tensor saved_position(gy_iterator *it) { return copy_tensor(gy_iterator_position(it)); }
