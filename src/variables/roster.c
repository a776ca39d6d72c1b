/* The roster is one sorted array, so the entries of a name lie side by side. */
#include "variables/roster.h"

#include <string.h>

#include "base/context.h"
#include "variables/weights.h"

static int64_t position_of(const roster *r, const char *name) {
    int64_t low = 0, high = r->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (strcmp(r->entries[middle].var->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

namesakes roster_group(const roster *r, roster_entry *first) {
    roster_entry *end = first;
    while (end && end != r->entries + r->count && strcmp(end->var->name, first->var->name) == 0)
        end++;
    return (namesakes){first, end};
}

namesakes roster_search(const roster *r, const char *name) {
    int64_t position = position_of(r, name);
    bool found = position < r->count && strcmp(r->entries[position].var->name, name) == 0;
    return found ? roster_group(r, r->entries + position) : (namesakes){0};
}

roster_entry *namesake_in(namesakes group, const gy_weights *in) {
    FOR_EACH_NAMESAKE (entry, group)
        if (entry->in == in) return entry;
    return NULL;
}

static bool make_room(roster *r, const gy_allocator *allocator, error *e) {
    if (r->count < r->capacity) return true;
    int64_t capacity = size_max(16, 2 * r->capacity);
    roster_entry *larger =
        memory_new(allocator, (size_t)capacity * (sizeof *larger + sizeof(gy_var *)), e);
    if (!larger) return false;
    for (int64_t i = 0; i < r->count; i++) larger[i] = r->entries[i];
    memory_free(allocator, r->entries);
    r->entries = larger;
    r->shown = (gy_var **)(larger + capacity);
    r->capacity = capacity;
    return true;
}

bool roster_put(gy_context *context, roster_entry entry, error *e) {
    roster *r = context->roster;
    roster_entry *place = namesake_in(roster_search(r, entry.var->name), entry.in);
    gy_var *replaced = place ? place->var : NULL;
    if (!place) {
        if (!make_room(r, &context->allocator, e)) return false;
        place = r->entries + position_of(r, entry.var->name);
        memmove(place + 1, place, (size_t)(r->entries + r->count++ - place) * sizeof *place);
    }
    *place = entry;
    r->is_shown = false;
    entry.var->references += !entry.var->is_temporary;
    if (replaced && !replaced->is_temporary) roster_release(context, replaced);
    return true;
}

static bool is_gone(const gy_var *var) { return var && var->references == 0; }

/* Removing an entry can end a variable, and that can end the entries of its slots. So this goes
   round until nothing changes, and frees the variables only then. `ended` chains them. */
static void sweep(gy_context *context, const gy_weights *cleared, gy_var *ended) {
    roster *r = context->roster;
    for (int64_t before = -1; before != r->count;) {
        before = r->count;
        r->count = 0;
        for (int64_t i = 0; i < before; i++) {
            roster_entry entry = r->entries[i];
            gy_var *var = entry.var;
            if (entry.in != cleared && !is_gone(var) && !is_gone(var->serves) &&
                !is_gone(var->optimizer)) {
                r->entries[r->count++] = entry;
                continue;
            }
            if (var->owner == entry.in) {
                var->owner = NULL;
                r->has_dropped = true;
            }
            if (var->is_temporary || --var->references > 0) continue;
            var->next_ended = ended;
            ended = var;
        }
    }
    r->is_shown = false;
    for (gy_var *next; ended; ended = next) {
        next = ended->next_ended;
        variable_free(ended);
    }
}

void roster_release(gy_context *context, gy_var *var) {
    if (var && --var->references == 0) sweep(context, NULL, var);
}

void roster_remove(gy_context *context, gy_var *var, const gy_weights *in) {
    roster *r = context->roster;
    roster_entry *place = namesake_in(roster_search(r, var->name), in);
    memmove(place, place + 1, (size_t)(r->entries + --r->count - place) * sizeof *place);
    r->is_shown = false;
    var->references -= !var->is_temporary;
}

void roster_clear(gy_context *context, const gy_weights *in) { sweep(context, in, NULL); }

void roster_make_temporary(roster *r, gy_var *var) {
    if (var->is_temporary) return;
    var->is_temporary = true;
    namesakes group = roster_search(r, var->name);
    FOR_EACH_NAMESAKE (entry, group) var->references -= entry->var == var;
}

void roster_free(gy_context *context) {
    roster *r = context->roster;
    while (r->count) roster_clear(context, r->entries[0].in);
    memory_free(&context->allocator, r->entries);
}
