/* A checkpoint is the bytes of a safetensors file, with a table of what is in them. */
#include "train/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "base/crc.h"
#include "data/iterator.h"
#include "io/file.h"
#include "io/safetensors.h"
#include "train/checkpoint_image.h"
#include "train/finite_weights.h"
#include "train/rate_notes.h"
#include "train/selection.h"
#include "train/series.h"
#include "train/step_count.h"

#define FORMAT_KEY "gyre.format"
#define FORMAT "1"
#define CHECKSUM_KEY "gyre.crc32"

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

static bool capture(gy_checkpoint *c, const selection *s, const gy_field *tensors, int64_t count,
                    arena *a) {
    const gy_checkpoint_options *o = s->options;
    safetensors table = {0};
    for (int64_t i = 0; i < count; i++)
        if (!safetensors_add(&table, a, tensors[i].path, tensors[i].tensor)) return false;
    FOR_EACH (const selected, item, s->variables) {
        if (!selection_has(s, item->name)) continue;
        if (!safetensors_add(&table, a, item->name, variable_value(item->var, a->error)) ||
            a->error->status != GY_OK ||
            (is_models_weights(s) && !item->var->is_essential &&
             !add_notes(&table, &(gy_note){optional_key(item->name, a), "1"}, 1, a)))
            return false;
    }
    if (o->iterator && !safetensors_add(&table, a, POSITION, gy_iterator_position(o->iterator)))
        return false;

    char sum[sizeof(checksum)] = "", seed[sizeof "18446744073709551615"];
    (void)snprintf(seed, sizeof seed, "%" PRIu64, c->context->seed);
    const gy_note own[] = {{FORMAT_KEY, FORMAT}, {CHECKSUM_KEY, sum}, {SEED_KEY, seed}};
    if (!add_notes(&table, own, 2 + selection_has_stream(s), a) ||
        !add_notes(&table, &(gy_note){INFERENCE_KEY, "1"}, o->for_inference != 0, a) ||
        !rate_notes_add(s, &table, a) || !add_notes(&table, o->notes, o->note_count, a) ||
        !safetensors_sort(&table, GY_INVALID, a->error))
        return false;
    memcpy(sum, checksum_of(&table).text, sizeof sum);
    c->image.bytes = safetensors_encode(&table, a->allocator, &c->image.size, a->error);
    return c->image.bytes != NULL;
}

/* Counters alone are worth saving only if they have moved, and no model was meant. */
static bool check_saves_something(const selection *s, error *e) {
    const gy_checkpoint_options *o = s->options;
    bool found = o->iterator && !o->only_scope;
    FOR_EACH (const selected, item, s->variables) {
        if (!selection_has(s, item->name)) continue;
        const gy_var *var = item->var;
        found |= !is_count(var) || o->only_scope ||
                 (step_of(var) && !s->model && !s->awaited && !o->except_scope);
    }
    if (found) return selection_check_exception(s, NULL, e);
    error_set(e, GY_INVALID, "there is nothing to save");
    selection_explain(s, e);
    return false;
}

static gy_status make(gy_context *context, const gy_checkpoint_options *options,
                      const gy_field *tensors, int64_t count, bool by_hand, gy_checkpoint **out) {
    error e = {0};
    gy_checkpoint_options o;
    options_read(&o, sizeof o, options, &e);
    gy_checkpoint *c = begin(context, "checkpoint", out, &e);
    if (e.status == GY_OK) {
        arena scratch = {&context->allocator, &e};
        selection s;
        if (!selection_take(&s, context, &o, NULL, &scratch) ||
            !capture(c, &s, tensors, count, &scratch) ||
            (by_hand && !check_saves_something(&s, &e)))
            error_prepend(&e, c->origin);
        selection_free(&s);
        arena_free(&scratch);
    }
    return end(context, c, true, out, &e);
}

gy_status gy_checkpoint_new(gy_context *context, const gy_checkpoint_options *options,
                            gy_checkpoint **out) {
    return make(context, options, NULL, 0, true, out);
}

gy_status checkpoint_new_with(gy_context *context, const gy_checkpoint_options *options,
                              const gy_field *tensors, int64_t count, gy_checkpoint **out) {
    return make(context, options, tensors, count, false, out);
}

/* ---- Writing, and looking inside */

static bool write_to(const gy_checkpoint *c, const char *path, error *e) {
    return output_replace(path, c->image.bytes, (size_t)c->image.size, e);
}

gy_status gy_checkpoint_write(const gy_checkpoint *checkpoint, const char *path) {
    if (!checkpoint) return GY_INVALID;
    error e = {0};
    if (!path || !*path)
        error_set(&e, GY_INVALID, "checkpoint: there is no path to write to");
    else if (finite_check_successor(checkpoint, checkpoint->context, path, &e))
        write_to(checkpoint, path, &e);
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
    if (next > 0 && !(series_path(base, next - 1, &path, a->error) &&
                      finite_check_successor(c, c->context, path.text, a->error)))
        return false;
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
