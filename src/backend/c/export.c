/* Writes a program as C that stands alone. All its memory has a fixed place in a block that the
   caller lends, so every size needs a bound.

   The plan is made anew for one core, without packing or multiply-adds. Weights are written as
   decimal text, which takes about 14 bytes each. The state is not aligned to a cache line unless
   the caller declares it so, and on AVX-512 that accounts for the slowest times in
   docs/export.md. */
#include "backend/c/export.h"

#include <inttypes.h>
#include <string.h>

#include "backend/c/names.h"
#include "backend/c/runtime.h"

/* A small board has little stack. */
enum { STACK_BYTES = 512 };

static bool stands_alone(const plan *p, const char *name, error *e) {
    if (!is_export_name(name))
        return error_set(e, GY_INVALID,
                         "the path must end in a name of 2 to 60 ASCII letters, digits and "
                         "underscores that begins with a letter, and is not \"gy\"");
    FOR_EACH (step *, s, p->steps) {
        const op_def *op = (*s)->origin->op;
        if (op == &op_source || op == &op_host_call)
            return error_set(e, GY_INVALID, "exported code cannot %s",
                             op == &op_source ? "draw from an iterator or meet replicas; use inputs"
                                              : "make a host call; use outputs");
    }
    return plan_is_bounded(p, e);
}

static bool lay_out_memory(exporter *x) {
    const plan *p = x->e.plan;
    x->buffer_offsets = ARENA_NEW(x->e.arena, int64_t, p->buffers.count);
    int64_t end = size_aligned(p->arena_bytes);
    for (int i = 0; x->buffer_offsets && i < p->buffers.count; i++) {
        x->buffer_offsets[i] = end;
        end = size_aligned(size_add(end, p->buffers.at[i].bound));
    }
    x->list_offset = end;
    x->memory_bytes = size_add(size_add(end, size_aligned(p->list_bound)), MEMORY_ALIGNMENT);
    if (x->memory_bytes > INT64_MAX / 2)
        error_set(x->e.arena->error, GY_OUT_OF_MEMORY,
                  "the bounds allow more memory than there can be");
    return !writer_failed(&x->e);
}

static const char *address_of(c_writer *e, int r) {
    exporter *x = (exporter *)e;
    const slot_info *about = &e->plan->about.at[r];
    if (!about->constant) return spell(e->arena, "arena + %" PRId64, e->slots[r].offset);
    FOR_EACH (member, m, x->state)
        if (m->var == about->var) return spell(e->arena, "(char *)&state->%s", m->name);
    const ir_type *type = &about->literal->type;
    say(&x->constants, "static const %s constant_%d[] = {", c_type(type->dtype), r);
    say_elements(&x->constants, type->dtype, about->literal->data, type_count(type));
    if (!type_count(type)) say(&x->constants, "0");
    say(&x->constants, "};\n");
    return spell(e->arena, "(char *)constant_%d", r);
}

static bool uses_lists(const plan *p) {
    FOR_EACH (step *, s, p->steps) {
        const ir_node *node =
            (*s)->kind == STEP_CHECK || (*s)->kind == STEP_CALL ? (*s)->call->node : NULL;
        if (node && node->operand_count && node->operands[0]->type.depth) return true;
    }
    return p->list_slots.count;
}

/* At worst, a compiler gives each slot and the arguments of each call a place of their own in the
   frame, and a loop spills a vector for each of its values. The rest is what the deepest function
   of the runtime takes, with the C library's maths below it, or the dynamic linker: at the first
   call of a function, that saves all the vector registers on the stack. */
static int64_t stack_bound(const exporter *x) {
    enum {
        FOR_LOOPS = 4096,
        FOR_KERNELS = 2048,
        FOR_LISTS = 4096,
        FOR_A_CALL = 192,
        FOR_A_TENSOR = 96
    };
    const plan *p = x->e.plan;
    int64_t widest = 0, bytes = STACK_BYTES + FOR_LOOPS + FOR_KERNELS * x->calls_kernels +
                                FOR_LISTS * uses_lists(p);
    for (int r = 0; r < p->slots.count; r++)
        if (x->e.slots[r].read || x->e.slots[r].written) bytes += (int64_t)sizeof(slot);
    FOR_EACH (step *, at, p->steps) {
        const step *s = *at;
        if (s->kind == STEP_NEST) widest = size_max(widest, s->nest->count);
        if (s->kind == STEP_PRODUCT) bytes += FOR_A_CALL;
        if (s->kind == STEP_CHECK || s->kind == STEP_CALL)
            bytes += FOR_A_CALL + (int64_t)FOR_A_TENSOR * s->call->count;
    }
    return size_aligned(bytes + MEMORY_ALIGNMENT * widest);
}

static void write_run(exporter *x, source *out) {
    const char *name = x->name, *capitals = x->capitals;
    say(out,
        "%s_status %s_run(%s%s_state *state, const %s_inputs *in, %s_outputs *out,\n    void "
        "*memory, size_t size, const char **cause) {",
        name, name, x->assigns ? "" : "const ", name, name, name);
    say(out, "if (!state || !in || !out || !memory || size < %s_MEMORY_SIZE) {", capitals);
    say(out, "if (cause) *cause = \"an argument is NULL, or the memory is too small\";");
    say(out, "return size < %s_MEMORY_SIZE ? %s_OUT_OF_MEMORY : %s_INVALID;", capitals, capitals,
        capitals);
    say(out, "}");
    say(out, "char *const arena = (char *)memory + (0 - (uintptr_t)memory) %% %d;",
        MEMORY_ALIGNMENT);
    say(out, "(void)arena;");
    if (x->e.fails) say(out, "int at, status = %s_INVALID;", capitals);
    if (uses_lists(x->e.plan)) {
        say(out,
            "list_pool pool = {{.low = arena + %" PRId64 ", .high = arena + %" PRId64
            ", .reserved = true}};",
            x->list_offset, x->memory_bytes - MEMORY_ALIGNMENT);
    }
    declare_slots(&x->e, out, address_of);
    paste(out, x->e.body.text);
    say(out, "return %s_OK;", capitals);
    if (x->e.fails) {
        paste(out, "failed:\n");
        say(out, "if (cause) *cause = cause_at(at);");
        say(out, "return (%s_status)status;", name);
    }
    say(out, "}");
}

static void write_file(exporter *x, source *out) {
    source run = {out->arena};
    write_run(x, &run);
    bool lists = uses_lists(x->e.plan);
    say(out, EXPORT_MARK "; the header tells how to use it. The program itself is at the end. */");
    say(out, "#include \"%s.h\"\n", x->name);
    paste_runtime(&x->e, out);
    if (x->calls_kernels || lists) paste(out, runtime_kernels);
    if (x->uses_linalg) paste(out, runtime_linalg);
    if (lists) paste(out, runtime_lists);
    paste(out, runtime_taking);
    say(out, "\n/* ---- The program */\n\n#define LISTS %s\n", lists ? "&pool" : "NULL");
    write_initial_state(x, out);
    define_layout(x, out);
    paste(out, x->constants.text);
    paste(out, x->e.functions.text);
    say(out, "\nstatic const char *cause_at(int step) {");
    say(out, "switch (step) {");
    paste(out, x->causes.text);
    say(out, "default: return \"\";");
    say(out, "}");
    say(out, "}\n");
    say(out,
        "_Static_assert(%s_MEMORY_SIZE <= PTRDIFF_MAX, \"the bounds are too large for this "
        "machine\");",
        x->capitals);
    say(out, "size_t %s_memory_size(void) { return %s_MEMORY_SIZE; }\n", x->name, x->capitals);
    paste(out, run.text);
}

exported write_files_of(arena *a, const plan *p, const char *name, uint64_t seed) {
    exported files = {{a}, {a}};
    char *capitals = arena_string(a, name);
    exporter x = {.name = name,
                  .capitals = capitals,
                  .seed = seed,
                  .constants = {a},
                  .causes = {a, .depth = 2}};
    if (!capitals || !stands_alone(p, name, a->error) || !writer_init(&x.e, a, p, STACK_BYTES))
        return files;
    for (char *c = capitals; *c; c++)
        if (*c >= 'a' && *c <= 'z') *c = (char)(*c - 'a' + 'A');
    find_members(&x);
    if (!lay_out_memory(&x)) return files;
    x.e.write_own = write_exported;
    write_block(&x.e, p->first);
    x.stack_bytes = stack_bound(&x);
    write_header(&x, &files.header);
    write_file(&x, &files.code);
    return files;
}
