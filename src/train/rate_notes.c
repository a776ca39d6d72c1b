/* The key of a note is "gyre.rate/" and the stored name of the count. Its text has two doubles: the
   rate that the optimizer was made with, and the one that was set. They are written as their bits,
   in hexadecimal, which loses nothing and is the same in every locale. */
#include "train/rate_notes.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "variables/dial.h"
#include "variables/naming.h"

#define KEY_START "gyre.rate/"

typedef union number {
    double value;
    uint64_t bits;
} number;

enum { HEXADECIMAL = 16, TEXT_SIZE = sizeof "0123456789abcdef 0123456789abcdef" };

static bool is_chosen_count(const selection *s, const selected *item) {
    return item->var && is_count(item->var) && !is_counter(s->context, item->name) &&
           selection_has(s, item->name);
}

static bool is_rate_for(const dial *d, const gy_var *count) {
    size_t stem = strlen(count->name) - strlen("step");
    return is_state_of(count, d->var->name) && strcmp(d->var->name + stem, "learning_rate") == 0;
}

/* Optimizers of one name share a count, which knows the one that has used it last. */
static const dial *rate_in_use(const gy_context *context, const gy_var *count) {
    const dial *newest = NULL;
    for (const dial *d = context->dials; d; d = d->next) {
        if (!is_rate_for(d, count)) continue;
        if (d == count->counter_of) return d;
        if (!newest) newest = d;
    }
    return newest;
}

static void add_note(safetensors *table, const char *count, const dial *d, arena *a) {
    size_t size = sizeof KEY_START + strlen(count);
    char *key = ARENA_NEW(a, char, size), *text = ARENA_NEW(a, char, TEXT_SIZE);
    if (!key || !text) return;
    (void)snprintf(key, size, KEY_START "%s", count);
    (void)snprintf(text, TEXT_SIZE, "%016" PRIx64 " %016" PRIx64, (number){d->first}.bits,
                   (number){dial_value(d)}.bits);
    VEC_PUSH(a, table->notes, (gy_note){key, text});
}

bool rate_notes_add(const selection *s, safetensors *table, arena *a) {
    pthread_mutex_lock(&s->context->lock);
    FOR_EACH (const selected, item, s->variables) {
        const dial *d = is_chosen_count(s, item) ? rate_in_use(s->context, item->var) : NULL;
        if (d && dial_value(d) != d->first) add_note(table, item->name, d, a);
    }
    pthread_mutex_unlock(&s->context->lock);
    return a->error->status == GY_OK;
}

double noted_rate(const safetensors *table, const char *count, double first) {
    FOR_EACH (const gy_note, note, table->notes) {
        if (strncmp(note->key, KEY_START, strlen(KEY_START)) != 0 ||
            strcmp(note->key + strlen(KEY_START), count) != 0)
            continue;
        char *rest;
        number made = {.bits = strtoull(note->text, &rest, HEXADECIMAL)};
        number set = {.bits = strtoull(rest, NULL, HEXADECIMAL)};
        if (made.value == first && set.value >= 0 && isfinite(set.value)) return set.value;
    }
    return first;
}

void rate_notes_apply(const selection *s, const safetensors *table) {
    pthread_mutex_lock(&s->context->lock);
    FOR_EACH (const selected, item, s->variables) {
        if (!is_chosen_count(s, item) || !safetensors_find(table, item->name)) continue;
        for (dial *d = s->context->dials; d; d = d->next)
            if (!d->turned && is_rate_for(d, item->var))
                dial_set(d, noted_rate(table, item->name, d->first));
    }
    pthread_mutex_unlock(&s->context->lock);
}
