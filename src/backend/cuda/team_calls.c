/* Checks and reference kernels. A kernel only finds out that a check fails; the host then repeats
   the check on copies of its operands, and so words the same message as on the CPU. */
#include <inttypes.h>
#include <string.h>

#include "backend/c/runtime.h"
#include "backend/cuda/call_forms.h"
#include "backend/cuda/writer.h"
#include "base/context.h"

static void fail_by_vote(kernel_writer *k, const step *s, const char *objection) {
    stop_if(k, s, spell(k->e.arena, "any(&%s, %s)", k->scope.team, objection), "STOP_FAILED", "0");
}

static int declare_call(kernel_writer *k, const step *s) {
    say(&k->e.body, "int status = 0;");
    return write_call_frame(&k->e, s, s->call->node->attrs.n,
                            call_has_lists(s->call->node) ? k->scope.lists : "NULL");
}

/* ---- By element */

static void write_finite_check(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    say(&e->body, "bool objects = false;");
    for (const call_tensor *t = s->call->in; t < s->call->in + s->call->count; t++) {
        k->uses_algebra[t->dtype] = true;
        const char *x = pointer_to_copy(e, t->dtype, t->base, t->offset);
        say(&e->body, "objects |= lacks_finite_%s(&%s, %s, %s);", c_type(t->dtype), k->scope.team,
            x, count_of(e, t->dims, t->rank));
    }
    fail_by_vote(k, s, "objects");
}

static void write_index_check(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const call_tensor *table = s->call->in, *at = table + 1;
    fail_by_vote(k, s,
                 spell(e->arena, "is_out_of_range(&%s, %s, %s, %s)", k->scope.team,
                       pointer_to_copy(e, GY_I64, at->base, at->offset),
                       count_of(e, at->dims, at->rank),
                       get_int(e, table->dims[s->call->node->attrs.axis])));
}

/* Each thread makes the draw of a slot for itself. */
static void write_draw(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const call_work *w = s->call;
    const gy_context *context = w->node->attrs.payload;
    int result = declare_call(k, s), rows = w->in->rank;
    if (result) say(&e->body, "team alone = {0, 1};");
    say(&e->body, "random_key key = {l->seed, 0, %d, %d};", context->replica_index,
        (uint8_t)w->node->attrs.flag);
    say(&e->body,
        "draw_uniform(%s, key, (int64_t *)operands[0].data, %s, c.out.dtype, c.out.data, %s, %s);",
        result ? "alone" : k->scope.team, count_of(e, w->in->dims, rows),
        w->count > 1 ? "tensor_int(&operands[1])" : "0",
        count_of(e, w->out.dims + rows, w->out.rank - rows));
    if (result) say(&e->body, "%s = result;", set(e, result));
}

static void write_packed_table(kernel_writer *k, const step *s) {
    declare_call(k, s);
    say(&k->e.body,
        "fill_packed_table(%s, (packed_table)node.attrs.flag, (int64_t *)c.out.data, (int64_t "
        "*)c.in[LENGTHS].data, (int64_t *)c.in[SORTED].data, c.in[LENGTHS].shape.dims[0], "
        "tensor_int(&c.in[TRIPS]), tensor_int(&c.in[GROUPS]));",
        k->scope.team);
}

static void write_integer_fold(kernel_writer *k, const step *s) {
    const op_def *op = s->call->node->op;
    declare_call(k, s);
    say(&k->e.body, "fold_by_team(%s, &c, %s, %d);", k->scope.team,
        op == &op_sum          ? "BY_SUM"
        : op == &op_reduce_min ? "BY_MINIMUM"
                               : "BY_MAXIMUM",
        op == &op_argmax);
}

static void write_shared_call(kernel_writer *k, const step *s, const char *function) {
    declare_call(k, s);
    say(&k->e.body, "%s(%s, &c);", function, k->scope.team);
}

static void write_by_element(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const call_tensor *y = &s->call->out;
    const op_def *op = s->call->node->op;
    if (op == &op_check_gradients)
        write_finite_check(k, s);
    else if (s->kind == STEP_CHECK)
        write_index_check(k, s);
    else if (op == &op_iota)
        say(&e->body, "for (int64_t i = %s.rank; i < %s; i += %s.size) %s[i] = i;", k->scope.team,
            get_int(e, y->dims[0]), k->scope.team, pointer_to(e, GY_I64, y->base, y->offset));
    else if (op == &op_packed_table)
        write_packed_table(k, s);
    else if (is_shared_fold(s->call))
        write_integer_fold(k, s);
    else if (op == &op_argsort)
        write_shared_call(k, s, "sort_by_team");
    else if (op == &op_cumsum)
        write_shared_call(k, s, spell(e->arena, "running_sum_%s", c_type(y->dtype)));
    else
        write_draw(k, s);
}

/* ---- By the op's own function */

static void write_by_everyone(kernel_writer *k, const step *s, const char *function) {
    int result = declare_call(k, s);
    if (s->kind == STEP_CHECK)
        stop_if(k, s, spell(k->e.arena, "!%s(&c)", function), "STOP_FAILED", "0");
    else
        say(&k->e.body, "%s(&c);", function);
    if (result) say(&k->e.body, "%s = result;", set(&k->e, result));
}

static bool keeps_axis(const ir_node *node, int axis) {
    bool keeps = axis < node->results->type.rank;
    for (int i = 0; keeps && i < node->operand_count; i++) {
        axis_use use =
            axis < node->operands[i]->type.rank ? op_axis(node, i, axis) : (axis_use){AXIS_MIXED};
        keeps = use.way == AXIS_KEPT && use.axis == axis;
    }
    return keeps;
}

static void write_by_row(kernel_writer *k, const step *s, const char *function) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const call_work *w = s->call;
    int axes = 0;
    while (keeps_axis(w->node, axes)) axes++;
    say(out, "for (int64_t row = %s.rank; row < %s && %s; row += %s.size) {", k->scope.team,
        count_of(e, w->out.dims, axes), count_of(e, w->out.dims, w->out.rank), k->scope.team);
    declare_call(k, s);
    for (int i = 0; axes && i < w->count; i++)
        say(out, "take_row(&operands[%d], %d, row);", i, axes);
    if (axes) say(out, "take_row(&c.out, %d, row);", axes);
    say(out, "%s(&c);", function);
    say(out, "}");
}

/* The list that a result replaces may be one of the operands, so it is kept until all has gone
 * well. */
static void write_by_leader(kernel_writer *k, const step *s, const char *function) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const char *team = k->scope.team;
    int result = slot_at(s->call->out.base, s->call->out.offset);
    bool tells = result && !s->result;
    if (tells) say(out, "int64_t *told = words_to_tell(&%s);", team);
    say(out, "bool objects = false;");
    say(out, "if (!%s.rank) {", team);
    declare_call(k, s);
    say(out, "c.lists->memory.allocator = (const gy_allocator *)l;");
    say(out, "objects = !%s(&c);", function);
    if (s->result)
        say(out, "if (!objects) list_release(c.lists, %s), %s = result;", get_int(e, result),
            set(e, result));
    if (tells) say(out, "%s = result;", word_for(k, result, "told", 0));
    say(out, "}");
    fail_by_vote(k, s, "objects");
    if (tells) say(out, "%s = %s;", set(e, result), word_for(k, result, "told", 0));
}

void write_team_call(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const op_def *op = s->call->node->op;
    const char *function = s->kind == STEP_CHECK ? op->check_name : op->eval_name;
    call_form form = call_form_of(s);
    if (op == &op_demand) return; /* it only keeps its operands alive */
    if (!function && form != BY_ELEMENT) {
        error_set(e->arena->error, GY_INVALID, "compile: the op %s cannot run on a GPU", op->name);
        return;
    }
    k->calls_kernels = true;
    k->uses_lists |= form == BY_LEADER;
    k->uses_linalg |= function && strstr(runtime_linalg, spell(e->arena, " %s(", function));
    k->made.recurses |= form == BY_LEADER;
    say(&e->body, "{");
    switch (form) {
    case BY_ELEMENT: write_by_element(k, s); break;
    case BY_EVERYONE: write_by_everyone(k, s, function); break;
    case BY_ROW: write_by_row(k, s, function); break;
    case BY_LEADER: write_by_leader(k, s, function); break;
    }
    say(&e->body, "}");
}
