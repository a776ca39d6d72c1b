/* Writes a program's routines, one after another, and makes them executable. */
#include "backend/cpu/emitter/emitter.h"

#include <string.h>

#include "backend/cpu/emitter/target.h"
#include "backend/cpu/emitter/translate.h"
#include "backend/cpu/nest.h"

/* Of code. Past this, a program is so long that its first call matters more than its maps. */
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
    bool *is_inlined; /* by instruction */
} emission;

static void add_routine(emission *e, const body *b, routine *to) {
    int start = encode(&e->code, e->options.target, b, e->options.perform, &e->out->frame_bytes);
    if (e->code.is_too_far) start = 0;
    e->code.is_too_far = false;
    if (start) VEC_PUSH(e->code.arena, e->entries, (entry){to, start});
}

static void emit_whole(emission *e, arena *scratch) {
    body b;
    translator t;
    if (!translator_init(&t, &b, scratch, e->plan, e->options.isa)) return;
    t.is_inlined = e->is_inlined;
    translate_plan(&t);
    add_routine(e, &b, &e->out->whole);
    if (!e->entries.count) memset(e->is_inlined, 0, (size_t)e->plan->code.count);
}

static void emit_rectangle(emission *e, arena *scratch, const nest *n) {
    body b;
    translator t = {&b, e->plan, e->options.isa, vector_bytes_of(e->options.isa)};
    if (body_init(&b, scratch, 0) && translate_rectangle(&t, n)) add_routine(e, &b, &n->code->run);
}

static void emit_routines(emission *e) {
    arena scratch = {e->code.arena->allocator, e->code.arena->error};
    e->options.target->begin(&e->code, e->options.target);
    if (e->options.perform) emit_whole(e, &scratch);
    FOR_EACH (instruction, i, e->plan->code) {
        arena_free(&scratch);
        if (i->op == I_NEST && nest_op_count(i->work) && !e->is_inlined[i - e->plan->code.at] &&
            e->code.bytes.count < MOST_BYTES && scratch.error->status == GY_OK)
            emit_rectangle(e, &scratch, i->work);
    }
    arena_free(&scratch);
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

bool emit_machine_code(machine_code *out, const plan *p, emit_options options, error *e) {
    if (!options.target) options.target = target_for(options.isa);
    if (!options.target) {
        out->why_not = "there is no emitter for this instruction set";
        return true;
    }
    arena lasting = {p->arena.allocator, e};
    emission all = {out, p, options, {&lasting}};
    all.is_inlined = ARENA_NEW(&lasting, bool, p->code.count);
    if (all.is_inlined) emit_routines(&all);
    if (e->status == GY_OK) install(&all);
    arena_free(&lasting);
    return e->status == GY_OK;
}

void machine_code_free(machine_code *emitted) {
    pages_free(emitted->pages, emitted->bytes);
    *emitted = (machine_code){0};
}
