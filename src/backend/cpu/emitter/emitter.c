/* Writes a program's routines, one after another, and makes them executable. */
#include "backend/cpu/emitter/emitter.h"

#include <string.h>

#include "backend/cpu/emitter/target.h"
#include "backend/cpu/emitter/translate.h"

/* Of code. Past this, a program is so long that its first call matters more than its nests. */
enum { MOST_BYTES = 4 << 20 };

typedef struct entry {
    routine *to;
    int start;
} entry;

typedef struct emission {
    machine_code *out;
    const plan *plan;
    emit_options options;
    code code;
    VEC(entry) entries;
    slot_note *notes;
    bool *is_settled; /* by step: see `translator` */
} emission;

/* For that step, or for the whole plan. False if the target could not write it. */
static bool add_routine(emission *e, const step *owner, routine *to) {
    arena scratch = {e->code.arena->allocator, e->code.arena->error};
    body b;
    translator t = {&b,    e->plan,  e->options.isa, vector_bytes_of(e->options.isa),
                    owner, e->notes, e->is_settled};
    bool has_work = translator_init(&t, &scratch) && translate_routine(&t);
    int start =
        has_work ? encode(&e->code, e->options.target, &b, e->options.perform, &e->out->frame_bytes)
                 : 0;
    if (e->code.is_too_far) start = 0;
    e->code.is_too_far = false;
    if (start) VEC_PUSH(e->code.arena, e->entries, (entry){to, start});
    arena_free(&scratch);
    return start != 0;
}

static void unsettle(const emission *e, const step *first) {
    for (const step *s = first; s; s = s->next) {
        e->is_settled[s->number] = false;
        for (int i = 0; i < s->block_count; i++) unsettle(e, s->blocks[i]);
    }
}

/* A step that has not found room in a longer routine gets one of its own. */
static void add_routines(emission *e) {
    bool keeps_steps_apart = e->options.keeps_steps_apart;
    e->options.target->begin(&e->code, e->options.target);
    if (!keeps_steps_apart && !add_routine(e, NULL, &e->out->whole)) unsettle(e, e->plan->first);
    FOR_EACH (step *, at, e->plan->steps) {
        const step *s = *at;
        if (e->code.bytes.count >= MOST_BYTES || e->code.arena->error->status != GY_OK) return;
        bool is_wanted = s->kind == STEP_ROWS ? !keeps_steps_apart
                                              : (s->kind == STEP_NEST || s->kind == STEP_PRODUCT) &&
                                                    !e->is_settled[s->number];
        if (is_wanted && !add_routine(e, s, &e->out->of_step[s->number]) && s->kind == STEP_ROWS)
            unsettle(e, s->blocks[0]);
    }
}

static void install(emission *e) {
    machine_code *out = e->out;
    out->bytes = (size_t)e->code.bytes.count;
    out->pages = pages_new(e->code.bytes.at, out->bytes);
    if (!out->pages) out->why_not = "the system refuses executable memory";
    for (int i = 0; out->pages && i < e->entries.count; i++) {
        const char *start = (char *)out->pages + e->entries.at[i].start;
        memcpy(e->entries.at[i].to, &start, sizeof start); /* C has no cast for this */
    }
}

bool emit_machine_code(machine_code *out, plan *p, emit_options options) {
    if (!options.target) options.target = target_for(options.isa);
    if (!options.target) {
        out->why_not = "there is no emitter for this instruction set";
        return true;
    }
    error *e = p->arena.error;
    arena lasting = {p->arena.allocator, e};
    emission all = {out, p, options, {&lasting}, .notes = slot_notes(p, &lasting)};
    all.is_settled = ARENA_NEW(&lasting, bool, p->steps.count);
    out->of_step = ARENA_NEW(&p->arena, routine, p->steps.count);
    if (e->status == GY_OK) add_routines(&all);
    if (e->status == GY_OK) install(&all);
    arena_free(&lasting);
    return e->status == GY_OK;
}

void machine_code_free(machine_code *emitted) {
    pages_free(emitted->pages, emitted->bytes);
    *emitted = (machine_code){0};
}
