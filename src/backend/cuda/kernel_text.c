/* Writes a whole plan as one cooperative kernel, in which loops and cases are C's own. */
#include <inttypes.h>

#include "backend/c/runtime.h"
#include "backend/cuda/call_forms.h"
#include "backend/cuda/protocol.h"
#include "backend/cuda/writer.h"

/* Their addresses are part of the kernel's argument, which has at most 32 kB. */
enum { MOST_VARIABLES = 4000 };

const char *count_of(c_writer *e, const int *dims, int rank) {
    const char *product = "(int64_t)1";
    for (int i = 0; i < rank; i++)
        if (!plan_knows_as(e->plan, dims[i], 1))
            product = spell(e->arena, "%s * %s", product, get_int(e, dims[i]));
    return product;
}

const char *bytes_of(c_writer *e, const call_tensor *t) {
    return spell(e->arena, "%s * %d", count_of(e, t->dims, t->rank), (int)gy_dtype_size(t->dtype));
}

/* ---- Reports */

typedef struct slot_listing {
    const plan *plan;
    void (*fn)(void *user, int r);
    void *user;
} slot_listing;

static void list_slot(void *user, int r, operand_role role) {
    const slot_listing *to = user;
    const slot_info *about = &to->plan->about.at[r];
    if (r && role != ROLE_RESULT && (!about->constant || about->holds == HOLDS_ADDRESS))
        to->fn(to->user, r);
}

void each_reported(const plan *p, const step *s, void (*fn)(void *user, int r), void *user) {
    slot_listing to = {p, fn, user};
    if (s->kind == STEP_CHECK || s->kind == STEP_CALL || s->kind == STEP_OUTPUT)
        each_own_operand(s, list_slot, &to);
    for (s = s->outer; s; s = s->outer) {
        if (s->kind != STEP_LOOP) continue;
        list_slot(&to, s->loop.index, ROLE_NUMBER);
        list_slot(&to, s->loop.first_step, ROLE_NUMBER);
    }
}

const char *word_for(kernel_writer *k, int r, const char *words, int index) {
    const slot_info *about = &k->e.plan->about.at[r];
    const char *type = about->holds == HOLDS_ADDRESS ? "char *"
                       : about->holds == HOLDS_LIST
                           ? "list *"
                           : spell(k->e.arena, "%ss ", c_type(about->dtype));
    return spell(k->e.arena, "*(%s*)&%s[%d]", type, words, index);
}

typedef struct report_writer {
    kernel_writer *k;
    int count;
} report_writer;

static void report_slot(void *user, int r) {
    report_writer *w = user;
    say(&w->k->e.body, "%s = %s;", word_for(w->k, r, "words", w->count++), get_int(&w->k->e, r));
}

void write_report(kernel_writer *k, const step *s) {
    report_writer w = {k};
    each_reported(k->e.plan, s, report_slot, &w);
    k->made.reported = (int)size_max(k->made.reported, w.count);
}

void stop_if(kernel_writer *k, const step *s, const char *condition, const char *cause,
             const char *need) {
    source *out = &k->e.body;
    say(out, "if (%s) {", condition);
    say(out, "int64_t *words = report(l, %s.rank, %s, %d, %s, mail.posted);", k->scope.team, cause,
        s->number, need);
    say(out, "if (words) {");
    write_report(k, s);
    say(out, "}");
    say(out, "%s;", k->scope.leave);
    say(out, "}");
}

/* ---- Steps */

static void write_store(kernel_writer *k, const step *s) {
    say(&k->e.body, "if (!%s.rank) {", k->scope.team);
    write_scalar(&k->e, s);
    say(&k->e.body, "}");
}

static void write_list_move(kernel_writer *k, const scalar_work *w) {
    c_writer *e = &k->e;
    say(&e->body, "if (!%s.rank) {", k->scope.team);
    write_list_exchange(e, w, k->scope.lists);
    say(&e->body, "%s = %s;", set(e, w->to), list_in(e, w->in[0]));
    say(&e->body, "}");
}

static void write_allocation(kernel_writer *k, const allocation *w) {
    c_writer *e = &k->e;
    say(&e->body, "if (!(%s = room_for(l, &%s, %d, %s, %d))) %s;", set(e, w->to), k->scope.team,
        w->buffer, get_int(e, w->bytes), w->keeps, k->scope.leave);
}

static bool write_own(c_writer *e, const step *s) {
    kernel_writer *k = (kernel_writer *)e;
    if (k->barriers.before[s->number]) say(&e->body, "barrier(&%s);", k->scope.team);
    if (k->has_laps && has_lap(s)) say(&e->body, "begin_lap(l, &mail, %d);", s->number);
    switch (s->kind) {
    case STEP_MOVE:
        if (e->plan->about.at[s->scalar.to].holds != HOLDS_LIST) return false;
        write_list_move(k, &s->scalar);
        break;
    case STEP_APPLY:
    case STEP_OFFSET:
    case STEP_LOAD:
    case STEP_CASE: return false;
    case STEP_STORE: write_store(k, s); break;
    case STEP_ALLOCATE: write_allocation(k, &s->allocation); break;
    case STEP_NEST: write_team_nest(k, s->nest); break;
    case STEP_PRODUCT: write_team_product(k, s); break;
    case STEP_CHECK:
    case STEP_CALL: write_team_call(k, s); break;
    case STEP_LOOP: write_team_loop(k, s); break;
    case STEP_ROWS: write_team_rows(k, s); break;
    default: write_host_step(k, s);
    }
    return true;
}

/* ---- The whole text */

int64_t literal_bytes_of(const plan *p, int r) {
    const ir_value *x = p->about.at[r].literal;
    return x ? size_aligned(size_max(type_count(&x->type) * gy_dtype_size(x->type.dtype), 1)) : 0;
}

/* A fixed address is a macro, since a variable for each would hold a register all the time. */
static void define_address(kernel_writer *k, source *out, int r, const char *start,
                           int64_t offset) {
    struct slot_use *use = &k->e.slots[r];
    if (use->read) say(out, "#define %s (%s + %" PRId64 ")", get_int(&k->e, r), start, offset);
    use->read = false;
}

static void define_addresses(kernel_writer *k, source *out) {
    const plan *p = k->e.plan;
    FOR_EACH (relocation, r, p->relocations)
        define_address(k, out, r->slot, r->is_local ? "local" : "l->arena", r->offset);
    for (int i = 0; i < p->variables.count; i++)
        define_address(k, out, p->variables.at[i].address,
                       spell(k->e.arena, "given.variables[%d]", i), 0);
    for (int r = 0; r < p->slots.count; r++) {
        if (p->about.at[r].literal) define_address(k, out, r, "l->literals", k->made.literal_bytes);
        k->made.literal_bytes += literal_bytes_of(p, r);
    }
}

static void paste_for_type(source *out, const char *part, gy_dtype dtype) {
    say(out, "#define REAL %ss\n#define TYPED(name) name##_%s\n#define FMA %s", c_type(dtype),
        c_type(dtype), dtype == GY_F32 ? "fmaf" : "fma");
    paste(out, part);
    say(out, "#undef REAL\n#undef TYPED\n#undef FMA");
}

static void paste_libraries(const kernel_writer *k, source *out) {
    bool has_lists = k->uses_lists || k->e.plan->list_slots.count;
    paste(out, runtime_machine);
    paste_runtime(&k->e, out);
    paste(out, runtime_teams);
    paste_for_type(out, runtime_lanes, GY_F32);
    paste_for_type(out, runtime_lanes, GY_F64);
    paste_for_type(out, runtime_lanes, GY_I64);
    for (gy_dtype dtype = GY_F32; dtype <= GY_F64; dtype++)
        if (k->uses_algebra[dtype]) paste_for_type(out, runtime_algebra, dtype);
    if (k->calls_kernels || has_lists) {
        paste(out, runtime_kernels);
        paste(out, runtime_shared_calls);
    }
    if (k->uses_linalg) paste(out, runtime_linalg);
    if (!has_lists) return;
    paste(out, runtime_lists);
    say(out, "typedef char pool_fits[sizeof(list_pool) <= 8 * LIST_POOL_WORDS ? 1 : -1];");
}

static const char *whole_text(kernel_writer *k) {
    c_writer *e = &k->e;
    source out = {e->arena};
    say(&out, "enum { BLOCKS = %d, THREADS = %d, BUFFERS = %d, FEEDS = %d };\n", k->made.blocks,
        k->device->threads, k->made.buffers, k->made.feeds);
    paste_libraries(k, &out);
    say(&out, "\n/* ---- The program */\n");
    paste(&out, e->functions.text);
    define_addresses(k, &out);
    say(&out, "\ntypedef struct arguments {");
    say(&out, "launch launched;");
    say(&out, "char *variables[%d];", e->plan->variables.count + 1);
    say(&out, "} arguments;\n");
    say(&out, "KERNEL(arguments) {");
    say(&out, "const launch *const l = &given.launched;");
    say(&out, "team grid = team_of(l, 0, BLOCKS == 1 ? 0 : BLOCK, BLOCKS);");
    say(&out, "progress mail = {0};");
    say(&out, "mail.news = &grid.state->seen[1];");
    say(&out, "mail.result = mail.next_result = l->result;");
    declare_slots(e, &out, NULL);
    paste(&out, e->body.text);
    say(&out, "}");
    return out.text;
}

kernel_text write_kernel(const plan *p, const device *d, bool has_laps, arena *a) {
    kernel_writer k = {.device = d,
                       .has_laps = has_laps,
                       .barriers = barriers_place(p, a),
                       .kept = ARENA_NEW(a, kept_layout, p->steps.count),
                       .scratch_bytes = scratch_bytes(p, d)};
    if (p->variables.count > MOST_VARIABLES)
        error_set(a->error, GY_INVALID, "compile: the program has %d variables, and a GPU takes %d",
                  p->variables.count, MOST_VARIABLES);
    if (!writer_init(&k.e, a, p, 0) || writer_failed(&k.e)) return k.made;
    k.e.write_own = write_own;
    find_spans(&k);
    if (writer_failed(&k.e)) return k.made;

    int blocks = p->has_rows || blocks_for(&k, p->first, NULL, 0) > 1 ? d->blocks : 1;
    k.made = (kernel_text){.blocks = blocks,
                           .shared_bytes = k.scratch_bytes,
                           .buffers = p->buffers.count + FIXED_BUFFERS};
    FOR_EACH (step *, s, p->steps) k.made.asks |= (*s)->kind == STEP_EXCHANGE;
    k.scope = (scope){"grid", "(list_pool *)grid.state->lists", "return", blocks};
    write_block(&k.e, p->first);
    if (!writer_failed(&k.e)) k.made.text = whole_text(&k);
    return k.made;
}
