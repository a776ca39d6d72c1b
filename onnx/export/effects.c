/* Translates the ops by which a program meets the world: inputs, outputs, variables and checks.

   An ONNX model has no state. A variable that is only read becomes an initializer. One that is
   assigned becomes an input, whose default is its present value, and an output for the caller to
   feed back. */
#include <inttypes.h>
#include <math.h>

#include "export/translator.h"

/* Gives an input or output the shape of x, with the names of those sizes that inputs have. */
static void declare_as(ox_translator *t, ox_tensor *tensor, const gy_graph_value *x) {
    const char **names = LEDGER_NEW(t->draft->ledger, const char *, x->shape.rank);
    for (int64_t axis = 0; names && axis < x->shape.rank; axis++)
        if (x->sizes[axis]) names[axis] = ox_form_of(t, x->sizes[axis])->size_name;
    ox_declare(tensor, x->shape)->size_names = names;
}

/* The node's earlier results are the tensor's open sizes. */
static ox_tensor *input(const ox_site *s) {
    ox_draft *d = s->t->draft;
    ox_tensor *x = ox_input(d, s->result->dtype), *shape = ox_shape(x);
    const char *name = *s->node->labels[0] ? s->node->labels[0] : "input";
    x->name = name;
    for (int64_t axis = 0; axis < s->result->shape.rank; axis++) {
        const gy_graph_value *size = s->result->sizes[axis];
        if (!size) continue;
        ox_define(s->t, size, ox_gather(shape, 0, ox_int(d, axis)));
        ox_form_of(s->t, size)->size_name = ledger_format(d->ledger, "%s.%" PRId64, name, axis);
    }
    declare_as(s->t, x, s->result);
    return x;
}

/* ---- Variables */

static bool is_assigned(const ox_translator *t, const gy_var *var) {
    for (int64_t i = 0; i < t->commit->operand_count; i++)
        if (t->commit->variables[i] == var) return true;
    return false;
}

static ox_tensor *variable(ox_translator *t, const gy_var *var) {
    for (int64_t i = 0; i < t->variables.count; i++)
        if (t->variables.at[i].var == var) return t->variables.at[i].value;
    ledger *l = t->draft->ledger;
    ox_tensor *x = ox_borrowed(t->draft, gy_var_get(var));
    x->is_state = is_assigned(t, var);
    x->is_settled = !x->is_state;
    x->name = x->is_state ? ledger_format(l, "state/%s", gy_var_name(var)) : gy_var_name(var);
    LIST_PUSH(l, t->variables, (ox_state){var, x});
    return x;
}

static ox_tensor *load(const ox_site *s) { return variable(s->t, s->node->variables[0]); }

/* ---- The end */

/* `ox_finish` deals with the node. */
static ox_tensor *at_the_end(const ox_site *s) { return (void)s, NULL; }

/* The first output is gathered at the zero that the checks give. It thus needs them all, and no
   tool can drop them as unused. */
static void add_output(ox_translator *t, const gy_graph_value *x, const char *name) {
    const ox_graph *top = &t->draft->top;
    ox_tensor *y = ox_value(t, x);
    if (top->checked && !top->outputs.count) y = ox_gather(ox_unsqueeze(y, 0), 0, top->checked);
    y = ox_output(y);
    y->name = name;
    declare_as(t, y, x);
}

/* A lone tensor has no path, and that of a tuple's item is a bare number. */
static const char *output_name(ledger *l, const char *path) {
    if (!*path) return "output";
    return *path >= '0' && *path <= '9' ? ledger_format(l, "output/%s", path) : path;
}

void ox_finish(ox_translator *t) {
    ledger *l = t->draft->ledger;
    for (int64_t i = 0; i < t->output->operand_count; i++)
        add_output(t, t->output->operands[i], output_name(l, t->output->labels[i]));
    for (int64_t i = 0; i < t->commit->operand_count; i++) {
        const gy_var *var = t->commit->variables[i];
        LIST_PUSH(l, t->draft->top.inputs, variable(t, var));
        add_output(t, t->commit->operands[i], ledger_format(l, "next_state/%s", gy_var_name(var)));
    }
    if (!t->draft->top.outputs.count)
        ledger_fail(l, GY_INVALID, "the program has no result, and assigns no variable");
}

/* ---- Checks */

/* With more operands, the label is only the user's call. */
static ox_tensor *check(const ox_site *s) {
    const char *message = s->node->labels[0];
    if (s->y) message = ledger_format(s->t->draft->ledger, "%s: an index is out of range", message);
    ox_forbid(ox_not(s->x), message);
    return NULL;
}

static ox_tensor *check_gradients(const ox_site *s) {
    for (int64_t i = 0; i < s->node->operand_count; i++) {
        ox_tensor *gradient = ox_value(s->t, s->node->operands[i]);
        ox_check(s, ox_not(ox_below(ox_abs(gradient), INFINITY)), "a gradient is not finite");
    }
    return NULL;
}

/* Every check is kept here, whether or not its op's result is read. */
static ox_tensor *demand(const ox_site *s) { return (void)s, NULL; }

static ox_tensor *as_size(const ox_site *s) {
    ox_tensor *fault = ox_below(s->x, 0);
    if (s->node->n < INT64_MAX)
        fault = ox_or(fault, ox_less(ox_int(s->t->draft, s->node->n), s->x));
    ox_check(s, fault, "a size is negative, or above its bound");
    return s->x;
}

const ox_row ox_effects[] = {
    {"input", input},       {"load", load},       {"output", at_the_end},
    {"commit", at_the_end}, {"check", check},     {"check_gradients", check_gradients},
    {"demand", demand},     {"as_size", as_size}, {NULL},
};
