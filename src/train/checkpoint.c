/* A checkpoint is the bytes of a safetensors file, with a table of what is in them. */
#include "train/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/crc.h"
#include "data/iterator.h"
#include "io/file.h"
#include "io/safetensors.h"
#include "train/series.h"
#include "train/status.h"
#include "train/step_count.h"

#define FORMAT_KEY "gyre.format"
#define FORMAT "1"
#define CHECKSUM_KEY "gyre.crc32"
#define SEED_KEY "gyre.seed"

/* Tensors under this scope are no variables. */
#define OWN_SCOPE "gyre"
#define POSITION OWN_SCOPE "/iterator"

struct gy_checkpoint {
    gy_context *context;
    arena arena;
    const char *origin; /* for messages */
    file_view image;
    safetensors table;
    VEC(gy_field) tensors;
};

/* ---- The checksum */

typedef struct checksum {
    char text[9];
} checksum;

static uint32_t add_text(uint32_t crc, const char *text) {
    return crc_add(crc, text, strlen(text) + 1);
}

/* Of what the file says rather than of its bytes, so it holds when another program rewrites it. */
static checksum checksum_of(const safetensors *table) {
    uint32_t crc = 0;
    FOR_EACH (const gy_note, note, table->notes)
        if (strcmp(note->key, CHECKSUM_KEY) != 0)
            crc = add_text(add_text(crc, note->key), note->text);
    FOR_EACH (const safetensors_entry, entry, table->entries) {
        const gy_tensor *x = &entry->field.tensor;
        int64_t bytes = entry->readable ? gy_shape_count(x->shape) * gy_dtype_size(x->dtype) : 0;
        crc = add_text(add_text(crc, entry->field.path), entry->type);
        crc = crc_add(crc, &x->shape, (size_t)(1 + x->shape.rank) * sizeof(int64_t));
        crc = crc_add(crc, x->data, (size_t)bytes);
    }
    checksum sum;
    (void)snprintf(sum.text, sizeof sum.text, "%08" PRIx32, crc);
    return sum;
}

/* The checksum comes first, so that a damaged version is not taken for a newer one. */
static bool verify(const safetensors *table, error *e) {
    const char *format = safetensors_note(table, FORMAT_KEY);
    const char *sum = safetensors_note(table, CHECKSUM_KEY);
    if (!format && !sum) return true;
    if (!format || !sum || strcmp(sum, checksum_of(table).text) != 0)
        return error_set(e, GY_BAD_FILE, "damaged: its contents do not match their checksum");
    return strcmp(format, FORMAT) == 0 ||
           error_set(e, GY_INVALID, "has format %.16s, which needs a newer version of Gyre",
                     format);
}

/* ---- Making one */

static gy_checkpoint *begin(gy_context *context, const char *origin, gy_checkpoint **out,
                            error *e) {
    if (out) *out = NULL;
    if (!origin || !out) error_set(e, GY_INVALID, "checkpoint: an argument is NULL");
    if (!context_check(context, e) || e->status != GY_OK) return NULL;
    gy_checkpoint *c = memory_zeroed(&context->allocator, sizeof *c, e);
    if (!c) return NULL;
    c->context = context_retain(context);
    c->arena = (arena){&context->allocator, e};
    c->origin = arena_string(&c->arena, origin);
    return c;
}

static void read_table(gy_checkpoint *c, bool trusted, error *e) {
    if (!safetensors_parse(c->image.bytes, c->image.size, &c->arena, &c->table) ||
        !(trusted || verify(&c->table, e))) {
        error_prepend(e, c->origin);
        return;
    }
    FOR_EACH (const safetensors_entry, entry, c->table.entries)
        if (entry->readable && !VEC_PUSH(&c->arena, c->tensors, entry->field)) return;
}

static gy_status end(gy_context *context, gy_checkpoint *c, bool trusted, gy_checkpoint **out,
                     error *e) {
    if (e->status == GY_OK) read_table(c, trusted, e);
    if (c) c->arena.error = NULL;
    if (e->status == GY_OK)
        *out = c;
    else
        gy_checkpoint_free(c);
    return context_report(context, e);
}

void gy_checkpoint_free(gy_checkpoint *checkpoint) {
    if (!checkpoint) return;
    gy_context *context = checkpoint->context;
    safetensors_free(&checkpoint->table);
    file_close(&context->allocator, &checkpoint->image);
    arena_free(&checkpoint->arena);
    memory_free(&context->allocator, checkpoint);
    gy_context_free(context);
}

gy_status gy_checkpoint_read(gy_context *context, const char *path, gy_checkpoint **out) {
    error e = {0};
    gy_checkpoint *c = begin(context, path, out, &e);
    if (e.status == GY_OK) file_open(&context->allocator, path, &c->image, &e);
    return end(context, c, false, out, &e);
}

gy_status gy_checkpoint_parse(gy_context *context, const void *bytes, int64_t size,
                              gy_checkpoint **out) {
    error e = {0};
    if (size < 0 || (size > 0 && !bytes))
        error_set(&e, GY_INVALID, "checkpoint: there are no bytes");
    gy_checkpoint *c = begin(context, "checkpoint", out, &e);
    uint8_t *copy = e.status == GY_OK ? memory_new(&context->allocator, (size_t)size, &e) : NULL;
    if (copy) c->image = (file_view){bytes ? memcpy(copy, bytes, (size_t)size) : copy, size};
    return end(context, c, false, out, &e);
}

static bool is_under(const char *name, const char *scope) {
    size_t length = strlen(scope);
    return strncmp(name, scope, length) == 0 &&
           (length == 0 || scope[length - 1] == '/' || name[length] == '/' || name[length] == '\0');
}

static bool is_counter(const gy_context *context, const char *name) {
    return strcmp(name, GLOBAL_STEP) == 0 || strcmp(name, context->random_counter->name) == 0;
}

static bool is_chosen(const gy_context *context, const gy_checkpoint_options *o, const char *name) {
    return !(o->weights_only && is_counter(context, name)) &&
           (!o->only_scope || is_under(name, o->only_scope)) &&
           !(o->except_scope && is_under(name, o->except_scope));
}

/* The seed is the other half of the random stream, so it goes wherever the counter does. */
static bool has_stream(const gy_context *context, const gy_checkpoint_options *o) {
    return is_chosen(context, o, context->random_counter->name);
}

static bool add_notes(safetensors *table, const gy_note *notes, int64_t count, arena *a) {
    if (count < 0 || count > SAFETENSORS_LARGEST_HEADER)
        return error_set(a->error, GY_INVALID, "there cannot be %" PRId64 " notes", count);
    for (int64_t i = 0; i < count; i++) {
        if (!notes || !notes[i].key || !notes[i].text)
            return error_set(a->error, GY_INVALID, "note %" PRId64 " is NULL", i);
        if (!VEC_PUSH(a, table->notes, notes[i])) return false;
    }
    return true;
}

static bool capture(gy_checkpoint *c, const gy_checkpoint_options *o, const gy_field *tensors,
                    int64_t count, arena *a) {
    safetensors table = {0};
    for (int64_t i = 0; i < count; i++)
        if (!safetensors_add(&table, a, tensors[i].path, tensors[i].tensor)) return false;
    gy_var *var;
    for (int64_t i = 0; (var = gy_var_at(c->context, i)); i++)
        if (is_chosen(c->context, o, var->name) &&
            !safetensors_add(&table, a, var->name, var->tensor))
            return false;
    if (o->iterator && !safetensors_add(&table, a, POSITION, gy_iterator_position(o->iterator)))
        return false;

    char sum[sizeof(checksum)] = "", seed[sizeof "18446744073709551615"];
    (void)snprintf(seed, sizeof seed, "%" PRIu64, c->context->seed);
    const gy_note own[] = {{FORMAT_KEY, FORMAT}, {CHECKSUM_KEY, sum}, {SEED_KEY, seed}};
    if (!add_notes(&table, own, 2 + has_stream(c->context, o), a) ||
        !add_notes(&table, o->notes, o->note_count, a) ||
        !safetensors_sort(&table, GY_INVALID, a->error))
        return false;
    memcpy(sum, checksum_of(&table).text, sizeof sum);
    c->image.bytes = safetensors_encode(&table, a->allocator, &c->image.size, a->error);
    return c->image.bytes != NULL;
}

gy_status gy_checkpoint_new(gy_context *context, const gy_checkpoint_options *options,
                            gy_checkpoint **out) {
    return checkpoint_new_with(context, options, NULL, 0, out);
}

gy_status checkpoint_new_with(gy_context *context, const gy_checkpoint_options *options,
                              const gy_field *tensors, int64_t count, gy_checkpoint **out) {
    error e = {0};
    gy_checkpoint_options o;
    options_read(&o, sizeof o, options, &e);
    gy_checkpoint *c = begin(context, "checkpoint", out, &e);
    if (e.status == GY_OK) {
        arena scratch = {&context->allocator, &e};
        if (!capture(c, &o, tensors, count, &scratch)) error_prepend(&e, c->origin);
        arena_free(&scratch);
    }
    return end(context, c, true, out, &e);
}

/* ---- Restoring */

/* Mismatches of one kind, of which a message has room for only the first few. */
typedef struct mismatches {
    const char *heading;
    int64_t unlisted;
    error text;
} mismatches;

enum { MISMATCH_ROOM = 200 };

static void PRINTF_LIKE(2, 3) mismatch(mismatches *m, const char *format, ...) {
    error one = {0};
    va_list args;
    va_start(args, format);
    error_setv(&one, GY_INVALID, format, args);
    va_end(args);
    if (strlen(m->text.message) < MISMATCH_ROOM)
        error_append(&m->text, ", %s", one.message);
    else
        m->unlisted++;
}

static bool is_wanted(const gy_checkpoint *c, const gy_checkpoint_options *o, const char *name) {
    return is_chosen(c->context, o, name) &&
           (!is_under(name, OWN_SCOPE) || gy_var_find(c->context, name));
}

static bool is_created(const gy_checkpoint_options *o, const char *name) {
    return o->extra == GY_EXTRA_CREATE || strcmp(name, GLOBAL_STEP) == 0;
}

static bool has_other_rows(const gy_var *var, gy_tensor x) {
    if (!var || !var->frozen || x.shape.rank == 0 || x.shape.dims[0] == var->tensor.shape.dims[0])
        return false;
    x.shape.dims[0] = var->tensor.shape.dims[0];
    return variable_check_type(var, x, &(error){0});
}

static bool check_match(const gy_checkpoint *c, const gy_checkpoint_options *o, bool any_rows,
                        error *e) {
    mismatches kinds[] = {{"differences"}, {"not in the checkpoint"}, {"without a variable"}};
    mismatches *different = &kinds[0], *missing = &kinds[1], *extra = &kinds[2];
    FOR_EACH (const safetensors_entry, entry, c->table.entries) {
        const char *name = entry->field.path;
        const gy_tensor *x = &entry->field.tensor;
        if (!is_wanted(c, o, name)) continue;
        error cause = {0};
        const gy_var *existing = gy_var_find(c->context, name);
        if (any_rows && has_other_rows(existing, *x)) continue;
        if (!existing && !is_created(o, name)) {
            if (o->extra != GY_EXTRA_IGNORE) mismatch(extra, "\"%s\"", name);
        } else if (!entry->readable) {
            mismatch(different, "\"%s\" has a type (%s) or rank that Gyre lacks", name,
                     entry->type);
        } else if (existing && !variable_check_type(existing, *x, &cause)) {
            mismatch(different, "%s", cause.message);
        }
    }
    gy_var *var;
    for (int64_t i = 0; !o->allow_missing && (var = gy_var_at(c->context, i)); i++)
        if (is_chosen(c->context, o, var->name) && !is_counter(c->context, var->name) &&
            !safetensors_find(&c->table, var->name))
            mismatch(missing, "\"%s\"", var->name);

    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        if (!kinds[i].text.message[0]) continue;
        error_set(e, GY_INVALID, "does not match the variables");
        error_append(e, "; %s:%s", kinds[i].heading, kinds[i].text.message + 1);
        if (kinds[i].unlisted) error_append(e, " and %" PRId64 " more", kinds[i].unlisted);
    }
    return e->status == GY_OK;
}

static bool create_variables(const gy_checkpoint *c, const gy_checkpoint_options *o, error *e) {
    FOR_EACH (const gy_field, field, c->tensors) {
        const gy_tensor *x = &field->tensor;
        if (!is_wanted(c, o, field->path) || !is_created(o, field->path)) continue;
        if (strcmp(field->path, GLOBAL_STEP) == 0 && !global_step_declare(c->context, e))
            return false;
        gy_var *var = gy_var_find(c->context, field->path);
        if (var && !variable_check_type(var, *x, e)) return false;
        if (var) continue;
        var = variable_declare(c->context, field->path, x->dtype, x->shape,
                               GY_OPTIONS(gy_var_options, .data = x->data), true, e);
        if (!var) return false;
        var->unclaimed = true;
    }
    return true;
}

static uint64_t seed_of(const gy_checkpoint *c) {
    const char *digits = safetensors_note(&c->table, SEED_KEY);
    return digits ? strtoull(digits, NULL, 10) : context_given_seed(c->context);
}

bool checkpoint_check_seed(const gy_checkpoint *c, error *e) {
    return !c->context->seed_is_fixed || seed_of(c) == c->context->seed ||
           error_set(e, GY_INVALID,
                     "%s: is from a run with the seed %" PRIu64 ", not %" PRIu64
                     "; give that seed or none to resume it, or start this run in another folder",
                     c->origin, seed_of(c), c->context->seed);
}

static bool seek(const gy_checkpoint *c, gy_iterator *iterator, error *e) {
    const safetensors_entry *position = safetensors_find(&c->table, POSITION);
    if (!position || !position->readable)
        return error_set(e, GY_INVALID, "has no position of an iterator");
    return call_succeeded(iterator_context(iterator),
                          gy_iterator_seek(iterator, position->field.tensor), e);
}

static gy_status restore(const gy_checkpoint *c, const gy_checkpoint_options *options,
                         bool any_rows) {
    if (!c) return GY_INVALID;
    error e = {0};
    gy_checkpoint_options o;
    if (options_read(&o, sizeof o, options, &e) && (unsigned)o.extra > GY_EXTRA_CREATE)
        error_set(&e, GY_INVALID, "`extra` is no gy_extra");
    if (e.status != GY_OK || !check_match(c, &o, any_rows, &e) || !create_variables(c, &o, &e) ||
        (o.iterator && !seek(c, o.iterator, &e))) {
        error_prepend(&e, c->origin);
        return context_report(c->context, &e);
    }
    /* Types, shapes and bools have all been checked, so none of this can fail. */
    FOR_EACH (const gy_field, field, c->tensors) {
        gy_var *var = gy_var_find(c->context, field->path);
        if (var && is_chosen(c->context, &o, field->path) && !has_other_rows(var, field->tensor))
            (void)gy_var_set(var, field->tensor);
    }
    if (has_stream(c->context, &o) && safetensors_find(&c->table, c->context->random_counter->name))
        gy_context_reseed(c->context, seed_of(c));
    return GY_OK;
}

gy_status gy_checkpoint_restore(const gy_checkpoint *checkpoint,
                                const gy_checkpoint_options *options) {
    return restore(checkpoint, options, false);
}

gy_status checkpoint_restore_any_rows(const gy_checkpoint *c,
                                      const gy_checkpoint_options *options) {
    return restore(c, options, true);
}

/* ---- Writing, and looking inside */

static bool write_to(const gy_checkpoint *c, const char *path, error *e) {
    return output_replace(path, c->image.bytes, (size_t)c->image.size, e);
}

gy_status gy_checkpoint_write(const gy_checkpoint *checkpoint, const char *path) {
    if (!checkpoint) return GY_INVALID;
    error e = {0};
    if (path && *path)
        write_to(checkpoint, path, &e);
    else
        error_set(&e, GY_INVALID, "checkpoint: there is no path to write to");
    return context_report(checkpoint->context, &e);
}

static bool export_to(const gy_checkpoint *c, const char *base, int64_t keep, int64_t *id,
                      arena *a) {
    path_buffer path;
    id_list ids;
    if (!path_split(base, &path, a->error) || !output_folder(path.text, a->error) ||
        !series_list(base, a, &ids))
        return false;
    int64_t next = ids.count ? ids.at[ids.count - 1] + 1 : 0;
    if (!series_path(base, next, &path, a->error) || !write_to(c, path.text, a->error))
        return false;
    if (id) *id = next;
    return keep < 0 || series_prune(base, next, keep ? keep : 5, a->allocator, a->error);
}

gy_status gy_checkpoint_write_numbered(const gy_checkpoint *checkpoint, const char *base,
                                       int64_t keep, int64_t *id) {
    if (!checkpoint) return GY_INVALID;
    error e = {0};
    arena scratch = {&checkpoint->context->allocator, &e};
    if (base && *base)
        export_to(checkpoint, base, keep, id, &scratch);
    else
        error_set(&e, GY_INVALID, "checkpoint: there is no path to export to");
    arena_free(&scratch);
    return context_report(checkpoint->context, &e);
}

const void *gy_checkpoint_bytes(const gy_checkpoint *checkpoint, int64_t *size) {
    if (size) *size = checkpoint ? checkpoint->image.size : 0;
    return checkpoint ? checkpoint->image.bytes : NULL;
}

const gy_field *gy_checkpoint_tensors(const gy_checkpoint *checkpoint, int64_t *count) {
    if (count) *count = checkpoint ? checkpoint->tensors.count : 0;
    return checkpoint ? checkpoint->tensors.at : NULL;
}

const char *gy_checkpoint_note(const gy_checkpoint *checkpoint, const char *key) {
    return checkpoint && key ? safetensors_note(&checkpoint->table, key) : NULL;
}
