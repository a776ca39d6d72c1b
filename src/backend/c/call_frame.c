/* The arguments of an op's check or reference kernel, as runtime/calls.h declares them. */
#include "backend/c/writer.h"

const char *list_in(c_writer *e, int r) { return plan_knows(e->plan, r) ? "NULL" : get_int(e, r); }

void write_list_exchange(c_writer *e, const scalar_work *w, const char *lists) {
    say(&e->body, "list_retain(%s);", list_in(e, w->in[0]));
    say(&e->body, "list_release(%s, %s);", lists, get_int(e, w->to));
}

static const char *address_of_copy(c_writer *e, const char *type, const char *value) {
    say(&e->body, "%s copy%d = %s;", type, e->copies, value);
    return spell(e->arena, "&copy%d", e->copies++);
}

const char *pointer_to_copy(c_writer *e, gy_dtype dtype, int base, int64_t offset) {
    if (base != SLOT_SELF) return pointer_to(e, dtype, base, offset);
    return address_of_copy(e, c_type(dtype), get(e, slot_at(base, offset), dtype));
}

static const char *tensor_fields(c_writer *e, const call_tensor *t, const char *data) {
    static const char *const dtypes[] = {"F32", "F64", "I32", "I64", "U8", "BOOL"};
    const char *dims = t->rank ? get_int(e, t->dims[0]) : "0";
    for (int i = 1; i < t->rank; i++)
        dims = spell(e->arena, "%s, %s", dims, get_int(e, t->dims[i]));
    return spell(e->arena, "{GY_%s, {%d, {%s}}, %s}", dtypes[t->dtype], t->rank, dims, data);
}

/* A check is shown only the shapes of some tensors. */
static const char *data_of(c_writer *e, const call_tensor *t, const ir_value *x) {
    int r = slot_at(t->base, t->offset);
    if (t->base == SLOT_SELF && !r) return "NULL";
    if (x->type.depth) return address_of_copy(e, "list *", list_in(e, r));
    return pointer_to_copy(e, t->dtype, t->base, t->offset);
}

int write_call_frame(c_writer *e, const step *s, int64_t n, const char *lists) {
    source *out = &e->body;
    const call_work *w = s->call;
    const ir_node *node = w->node;
    const ir_attrs *a = &node->attrs;
    int depth = node->result_count ? node->results->type.depth : 0;
    int result = slot_at(w->out.base, w->out.offset);
    const char **operands = ARENA_NEW(e->arena, const char *, w->count);
    if (!operands) return 0;
    for (int k = 0; k < w->count; k++)
        operands[k] = tensor_fields(e, &w->in[k], data_of(e, &w->in[k], node->operands[k]));

    say(out, "const ir_node node = {{%s, %d, %d, %d, NULL}, %d, {{{%d}}}, {NULL}};",
        spell_number(e->arena, GY_I64, &n, 0), a->axis, a->span, a->flag, w->count, depth);
    if (w->count) say(out, "gy_tensor operands[] = {");
    for (int k = 0; k < w->count; k++) say(out, "%s,", operands[k]);
    if (w->count) say(out, "};");
    if (result) say(out, "%s result = 0;", depth ? "list *" : c_type(w->out.dtype));
    const char *data = result               ? "&result"
                       : node->result_count ? data_of(e, &w->out, node->results)
                                            : "NULL";
    say(out, "op_call c = {&node, %s, %s, %s, &status};", w->count ? "operands" : "NULL",
        tensor_fields(e, &w->out, data), lists);
    return result;
}
