/* The table that tells other code what an export's state holds; see gyre/layout_types.h. */
#include <inttypes.h>
#include <string.h>

#include "backend/c/export.h"
#include "base/context.h"
#include "variables/captured.h"
#include "variables/dial.h"
#include "variables/naming.h"

static uint64_t layout_id(const exporter *x) {
    uint64_t id = 0;
    FOR_EACH (member, m, x->state) {
        id = hash_bytes(id + m->dtype, m->path, strlen(m->path) + 1);
        id = hash_bytes(id, &m->shape, (size_t)(1 + m->shape.rank) * sizeof(int64_t));
    }
    return id;
}

void declare_layout(const exporter *x, source *out) {
    const char *name = x->name;
    say(out, "/* The state's members by name. Stored bytes of a state fit an export with the same "
             "id. */");
    say(out, "#define %s_LAYOUT_ID UINT64_C(0x%016" PRIX64 ")", x->capitals, layout_id(x));
    say(out, "extern const gy_layout %s_layout;\n", name);
    say(out,
        "/* Copies the weights and any optimizer's state from another export, such as a "
        "learner. If\n   that lacks one, or has it in another type or shape, nothing changes. */");
    say(out, "%s_status %s_take(%s_state *state, const gy_layout *layout, const void *from);\n",
        name, name, name);
}

static const char *role_of(const gy_var *var) {
    if (var == var->context->random_counter) return "RANDOM";
    if (var->is_dial) return "RATE";
    if (var->is_kept_state) return "STREAM";
    return var->role == ROLE_STATE ? "OPTIMIZER" : "WEIGHT";
}

/* `spell_escaped` cuts a long text short, and C need not take a long literal. */
static const char *whole_name(arena *a, const char *name) {
    enum { LONGEST_LITERAL = 400 };
    if (strlen(name) <= LONGEST_LITERAL) return spell(a, "\"%s\"", spell_escaped(a, name));
    source bytes = {a};
    for (const char *c = name; *c; c++) paste(&bytes, spell(a, "'\\%o', ", (unsigned char)*c));
    return spell(a, "(const char[]){%s0}", bytes.text ? bytes.text : "");
}

typedef struct stored_names {
    const char *name, *alias;
} stored_names;

/* What was made without a name has one that differs from process to process, so files do not use
   that: see train/selection.c. The caller holds the context's lock. */
static stored_names names_in_files(const exporter *x, const member *m) {
    arena *a = x->e.arena;
    gy_context *context = m->var->context;
    weights_visit v = visit_here(context);
    const gy_weights *model = v.weights && v.weights->kind == WEIGHTS_MODEL ? v.weights : NULL;
    const gy_var *count = naming_optimizer(context, model);
    if (count && count->is_temporary && is_state_of(count, m->path)) {
        const char *plain_step = naming_without_number(count, count->name, a);
        const char *plain = naming_without_number(count, m->path, a);
        if (plain && plain_step && !naming_find(context, v, plain_step, NULL))
            return (stored_names){plain, m->path};
    } else if (model && m->var->role != ROLE_STATE) {
        aliases names;
        captured_aliases(model, m->var, &names);
        if (names.by_place) return (stored_names){m->path, arena_string(a, names.by_place)};
    }
    return (stored_names){m->path};
}

static double first_rate_of(const gy_var *var) {
    for (const dial *d = var->context->dials; d; d = d->next)
        if (d->var == var) return d->first;
    return 0;
}

static void define_member(const exporter *x, source *out, const member *m) {
    const char *dims = "NULL";
    for (int i = 0; i < m->shape.rank; i++)
        dims = spell(out->arena, "%s%" PRId64 "%s", i ? dims : "(const int64_t[]){",
                     m->shape.dims[i], i + 1 < m->shape.rank ? ", " : "}");
    pthread_mutex_lock(&m->var->context->lock);
    stored_names n = names_in_files(x, m);
    double first_rate = first_rate_of(m->var);
    pthread_mutex_unlock(&m->var->context->lock);
    say(out, "{%s, GY_MEMBER_%s, %d, %d, %s, offsetof(%s_state, %s), %zu, %s, %s},",
        whole_name(out->arena, n.name), role_of(m->var), (int)m->dtype, (int)m->shape.rank, dims,
        x->name, m->name, m->var->bytes, n.alias ? whole_name(out->arena, n.alias) : "NULL",
        spell_number(out->arena, GY_F64, &first_rate, 0));
}

void define_layout(const exporter *x, source *out) {
    const char *name = x->name, *capitals = x->capitals;
    say(out, "static const gy_member members[] = {");
    FOR_EACH (member, m, x->state) define_member(x, out, m);
    if (!x->state.count) say(out, "{0},");
    say(out, "};\n");
    say(out, "const gy_layout %s_layout = {%s_LAYOUT_ID, UINT64_C(%" PRIu64 "), %d, members};\n",
        name, capitals, x->seed, x->state.count);
    say(out, "%s_status %s_take(%s_state *state, const gy_layout *layout, const void *from) {",
        name, name, name);
    say(out, "return take_shared(&%s_layout, state, layout, from) ? %s_OK : %s_INVALID;", name,
        capitals, capitals);
    say(out, "}\n");
}
