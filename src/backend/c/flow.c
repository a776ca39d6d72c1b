/* Scalar instructions as statements, and jumps as the loops and branches that they came from. This
   relies on the patterns that plan/lower_control.c makes. */
#include "backend/c/writer.h"

void fail_if(c_writer *e, int at, const char *condition) {
    e->fails = true;
    say(&e->body, "if (%s) FAIL_AT(%d);", condition, at);
}

/* ---- Scalars */

static const char *scalar_op(c_writer *e, const instruction *i) {
    typed_op op = scalar_op_of(e->plan, i);
    const int regs[] = {i->a, i->b, i->c};
    const char *in[3] = {"", "", ""};
    for (int k = 0; k < 3 && k < op.in_count; k++) in[k] = get(e, regs[k], operand_type(op, k));
    return formula(e, op, in);
}

/* What a load or a store reaches. */
static const char *element(c_writer *e, const instruction *i, gy_dtype dtype) {
    if (i->a == REG_SELF) return get(e, register_at(i->a, i->n), dtype);
    const char *start = pointer_to(e, dtype, i->a, i->n), *index = get_int(e, i->b);
    int64_t size = gy_dtype_size(dtype);
    if (is_known_as(e, i->c, size) || is_known_as(e, i->b, 0))
        return spell(e->arena, "%s[%s]", start, index);
    return spell(e->arena, "*(%ss *)((char *)%s + %s * %s)", c_type(dtype), start, index,
                 get_int(e, i->c));
}

/* A constant's register does not know its type, but its bits are all that a store needs. */
static void write_store(c_writer *e, const instruction *i) {
    gy_dtype dtype = !is_known(e, i->o)   ? e->plan->about.at[i->o].dtype
                     : i->op == I_STORE_1 ? GY_U8
                     : i->op == I_STORE_4 ? GY_I32
                                          : GY_I64;
    say(&e->body, "%s = %s;", element(e, i, dtype), get(e, i->o, dtype));
}

static void write_scalar(c_writer *e, const instruction *i) {
    gy_dtype dtype = e->plan->about.at[i->o].dtype;
    const char *value;
    if (i->op == I_MOVE)
        value = get(e, i->a, dtype);
    else if (i->op <= I_SCALAR)
        value = scalar_op(e, i);
    else if (i->op == I_OFFSET)
        value =
            spell(e->arena, "%s + %s * %s", get_int(e, i->a), get_int(e, i->b), get_int(e, i->c));
    else
        value = element(e, i, dtype);
    say(&e->body, "%s = %s;", set(e, i->o), value);
}

/* ---- Control. Each function returns the number of the instruction that comes next. */

static void write_range(c_writer *e, int at, int end);

static int write_loop(c_writer *e, int at) {
    const instruction *enter = &e->plan->code.at[at], *back = &e->plan->code.at[enter->n - 1];
    const ir_node *node = e->plan->origins.at[at];
    const char *index = get_int(e, back->o), *limit = get_int(e, enter->b);
    if (*node->origin.scope) say(&e->body, "/* %s */", spell_escaped(e->arena, node->origin.scope));
    if (back->op == I_PREVIOUS)
        say(&e->body, "for (; %s >= 0; %s--) {", index, index);
    else if (!node->control->enter)
        say(&e->body, "for (; %s < %s; %s++) {", index, limit, index);
    else
        say(&e->body, "for (bool go = %s; go && %s < %s; go = %s, %s++) {",
            get(e, enter->a, GY_BOOL), index, limit, get(e, back->a, GY_BOOL), index);
    write_range(e, at + 1, (int)enter->n - 1);
    say(&e->body, "}");
    return (int)enter->n;
}

static int write_case(c_writer *e, int at) {
    const instruction *code = e->plan->code.at;
    const ir_node *node = e->plan->origins.at[at];
    int exit = (int)code[code[at].n - 1].n;
    for (int b = 0; b < node->control->region_count - 1; b++, at = (int)code[at].n) {
        const instruction *test = &code[at];
        const char *condition =
            test->op == I_UNLESS
                ? get(e, test->a, GY_BOOL)
                : spell(e->arena, "%s == %s", get_int(e, test->a), get_int(e, test->b));
        say(&e->body, "%sif (%s) {", b ? "} else " : "", condition);
        write_range(e, at + 1, (int)test->n - 1);
    }
    say(&e->body, "} else {");
    write_range(e, at, exit);
    say(&e->body, "}");
    return exit;
}

static int write_next(c_writer *e, int at) {
    const instruction *i = &e->plan->code.at[at];
    if (i->op == I_ENTER) return write_loop(e, at);
    if (i->op == I_UNLESS || i->op == I_UNLESS_IS) return write_case(e, at);
    if (i->op < I_STORE_1)
        write_scalar(e, i);
    else if (i->op <= I_STORE_8)
        write_store(e, i);
    else if (!write_exported(e, at))
        write_work(e, i);
    return at + 1;
}

static void write_range(c_writer *e, int at, int end) {
    while (at < end && !writer_failed(e)) at = write_next(e, at);
}

void write_code(c_writer *e) { write_range(e, 0, e->plan->code.count - 1); }
