/* Elementwise ops in C. Each becomes a function whose body is the form in the op's row. */
#include <string.h>

#include "backend/c/runtime.h"
#include "backend/c/writer.h"

static const char *infix_of(const op_def *op) {
    return op == &op_add   ? "+"
           : op == &op_sub ? "-"
           : op == &op_mul ? "*"
           : op == &op_div ? "/"
                           : NULL;
}

/* Those of cpu/kernels/simd/exponential.h. */
static bool has_exponential(const op_def *op, gy_dtype dtype) {
    return dtype == GY_F32 && (op == &op_exp || op == &op_tanh || op == &op_sigmoid);
}

/* The form with the float versions of what it calls in <math.h>. */
static const char *for_floats(arena *a, const char *form) {
    source s = {a};
    while (*form) {
        int word = (int)strspn(form, "abcdefghijklmnopqrstuvwxyz0123456789_");
        bool is_math = word && form[word] == '(' && !memchr(form, '_', (size_t)word) &&
                       strncmp(form, "is", 2) != 0;
        paste(&s, spell(a, "%.*s%s", word ? word : 1, form, is_math ? "f" : ""));
        form += word ? word : 1;
    }
    return s.text ? s.text : "";
}

static void define(c_writer *e, const char *name, const op_def *op, gy_dtype from, gy_dtype to,
                   int count) {
    const char *type = c_type(from), *form = op->form[from];
    const char *parameters = count == 1   ? spell(e->arena, "%s a", type)
                             : count == 2 ? spell(e->arena, "%s a, %s b", type, type)
                                          : spell(e->arena, "%s a, %s b, %s c",
                                                  op->flags & OP_SELECT ? "u8" : type, type, type);
    if (from == GY_F32) form = for_floats(e->arena, form);
    if (has_exponential(op, from)) {
        e->uses_exponentials = true;
        form = spell(e->arena, "HAS_FMA ? vec_%s(a) : %s", op->name, form);
    }
    say(&e->functions, "INLINE %s %s(%s) { return (%s)(%s); }", c_type(to), name, parameters,
        c_type(to), form);
}

const char *formula(c_writer *e, typed_op applied, const char *const *in) {
    const op_def *op = applied.op;
    gy_dtype from = applied.from, to = applied.to;
    if (dtype_is_float(from) && infix_of(op))
        return spell(e->arena, "%s %s %s", in[0], infix_of(op), in[1]);
    const char *name = op == &op_casts[to]
                           ? spell(e->arena, "%s_from_%s", gy_dtype_name(to), c_type(from))
                           : spell(e->arena, "%s_%s", op->name, c_type(from));
    uint64_t key = hash_bytes(0, name, strlen(name));
    if (!map_get(&e->defined, key) && map_put(&e->defined, e->arena, key, e))
        define(e, name, op, from, to, applied.in_count);
    const char *operands = in[0];
    for (int i = 1; i < applied.in_count; i++)
        operands = spell(e->arena, "%s, %s", operands, in[i]);
    return spell(e->arena, "%s(%s)", name, operands);
}

void paste_runtime(const c_writer *e, source *out) {
    paste(out, runtime_scalars);
    if (e->uses_exponentials) paste(out, runtime_exponentials);
    paste(out, "\n");
    if (e->uses_products[GY_F32] || e->uses_products[GY_F64]) paste(out, runtime_vectors);
    for (gy_dtype dtype = GY_F32; dtype <= GY_F64; dtype++) {
        if (!e->uses_products[dtype]) continue;
        say(out, "#define REAL %ss\n#define TYPED(name) name##_%s\n", c_type(dtype), c_type(dtype));
        paste(out, runtime_products);
    }
}
