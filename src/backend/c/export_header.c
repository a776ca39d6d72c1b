/* The public face of exported code: a struct each for its state, inputs and outputs. */
#include <inttypes.h>
#include <string.h>

#include "backend/c/export.h"
#include "backend/c/names.h"
#include "backend/c/runtime.h"
#include "base/sort.h"
#include "variables/variable.h"

static void name_members(arena *a, member_vec *members) {
    map taken = {0};
    FOR_EACH (member, m, *members) m->name = member_name(a, &taken, m->path);
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const member *)a)->path, ((const member *)b)->path);
}

void find_members(exporter *x) {
    const plan *p = x->e.plan;
    arena *a = x->e.arena;
    FOR_EACH (plan_variable, used, p->variables) {
        const gy_var *v = used->var;
        VEC_PUSH(a, x->state, (member){NULL, v->name, v->tensor.dtype, v->tensor.shape, .var = v});
        x->assigns = x->assigns || used->is_written;
    }
    sort_items(x->state.at, x->state.count, sizeof(member), by_path);
    FOR_EACH (const host_source *, input, p->inputs) {
        const struct host_tensor *spec = (*input)->tensors;
        VEC_PUSH(a, x->inputs, (member){NULL, (*input)->name, spec->dtype, spec->shape, spec});
    }
    FOR_EACH (step *, s, p->steps) {
        const call_work *w = (*s)->kind == STEP_OUTPUT ? (*s)->call : NULL;
        for (int k = 0; w && k < w->count; k++) {
            const ir_type *type = &w->node->operands[k]->type;
            VEC_PUSH(a, x->outputs,
                     (member){NULL, p->outputs->paths[k], type->dtype, type_shape(type)});
        }
    }
    name_members(a, &x->state);
    name_members(a, &x->inputs);
    name_members(a, &x->outputs);
}

static void write_member(source *out, const member *m) {
    static const char *const types[] = {"float",   "double",  "int32_t",
                                        "int64_t", "uint8_t", "uint8_t"};
    arena *a = out->arena;
    const char *type = types[m->dtype];
    const char *about = spell(a, "\"%s\": %s%s", spell_escaped(a, m->path), gy_dtype_name(m->dtype),
                              shape_name(m->shape).text);
    if (m->spec && m->spec->bounds.rank)
        about = spell(a, "%s up to %s", about, shape_name(m->spec->bounds).text);
    if (!m->shape.rank)
        say(out, "%s %s; /* %s */", type, m->name, about);
    else if (m->var)
        say(out, "%s %s[%" PRId64 "]; /* %s */", type, m->name,
            size_max(gy_shape_count(m->shape), 1), about);
    else if (member_is_open(m))
        say(out, "struct { const %s *data; int64_t shape[%" PRId64 "]; } %s; /* %s */", type,
            m->shape.rank, m->name, about);
    else
        say(out, "const %s *%s; /* %s */", type, m->name, about);
}

static void write_struct(const exporter *x, source *out, const char *kind,
                         const member_vec *members) {
    say(out, "typedef struct %s_%s {", x->name, kind);
    FOR_EACH (member, m, *members) write_member(out, m);
    if (!members->count) say(out, "char none;");
    say(out, "} %s_%s;\n", x->name, kind);
}

void write_header(const exporter *x, source *out) {
    const char *name = x->name, *capitals = x->capitals;
    say(out, EXPORT_MARK
        ". It needs only the C library and its maths, and never allocates. Tensors are\n"
        "   dense and row-major; a bool is a byte that holds 0 or 1. */");
    say(out, "#ifndef %s_EXPORTED_H\n#define %s_EXPORTED_H\n", capitals, capitals);
    paste(out, "#include <stddef.h>\n#include <stdint.h>\n\n#ifdef __cplusplus\nextern \"C\" "
               "{\n#endif\n\n");
    paste(out, runtime_layout);
    say(out, "\ntypedef enum %s_status {", name);
    say(out, "%s_OK = %d,", capitals, GY_OK);
    say(out, "%s_INVALID = %d, /* an argument or a shape is wrong */", capitals, GY_INVALID);
    say(out, "%s_OUT_OF_RANGE = %d, /* an index is, or a size is above its bound */", capitals,
        GY_OUT_OF_RANGE);
    say(out, "%s_OUT_OF_MEMORY = %d, /* too little was given */", capitals, GY_OUT_OF_MEMORY);
    say(out, "%s_CHECK_FAILED = %d", capitals, GY_CHECK_FAILED);
    say(out, "} %s_status;\n", name);
    say(out, "/* The variables. */");
    write_struct(x, out, "state", &x->state);
    write_struct(x, out, "inputs", &x->inputs);
    say(out, "/* These point into the memory of the run, and last until that is used again. */");
    write_struct(x, out, "outputs", &x->outputs);
    say(out, "/* As the variables were when this was exported. */");
    say(out, "extern const %s_state %s_initial;\n", name, name);
    declare_layout(x, out);
    say(out, "/* The bytes that a run needs, at any alignment. They hold nothing between runs. */");
    say(out, "#define %s_MEMORY_SIZE %" PRId64, capitals, x->memory_bytes);
    say(out, "size_t %s_memory_size(void);\n", name);
    say(out, "/* The most stack that a run takes besides, if it is compiled with optimisation. */");
    say(out, "#define %s_STACK_SIZE %" PRId64 "\n", capitals, x->stack_bytes);
    say(out, "/* No input may lie in `memory`. After a failure the state is unchanged, and "
             "`*cause`, unless\n"
             "   that is NULL, is a static text that says what failed. */");
    say(out,
        "%s_status %s_run(%s%s_state *state, const %s_inputs *in, %s_outputs *out,\n    void "
        "*memory, size_t size, const char **cause);\n",
        name, name, x->assigns ? "" : "const ", name, name, name);
    paste(out, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

static bool is_zero(const gy_var *var, const char *bytes) {
    return !var->bytes || (!bytes[0] && memcmp(bytes, bytes + 1, var->bytes - 1) == 0);
}

void write_initial_state(const exporter *x, source *out) {
    say(out, "const %s_state %s_initial = {", x->name, x->name);
    if (!x->state.count) say(out, "0");
    FOR_EACH (member, m, x->state) {
        const gy_tensor current = variable_value(m->var, out->arena->error), *value = &current;
        if (!m->shape.rank) {
            say(out, ".%s = %s,", m->name, spell_number(out->arena, m->dtype, value->data, 0));
        } else if (is_zero(m->var, value->data)) {
            say(out, ".%s = {0},", m->name);
        } else {
            say(out, ".%s = {", m->name);
            say_elements(out, m->dtype, value->data, tensor_count(value));
            say(out, "},");
        }
    }
    say(out, "};\n");
}
