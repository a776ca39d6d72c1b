/* Scan, whose operands and whose body's inputs are the state and then the scanned values. */
#include "import/node.h"

typedef struct scanning {
    const node *n;
    const graph *body;
    int64_t state_count;
    gy_value *handles; /* room for the operands, or for the outputs */
} scanning;

static gy_value in_two_tuples(const scanning *s, int64_t count) {
    gy_trace *t = s->n->t;
    return GY_TUPLE(t, gy_tuple(t, s->handles, s->state_count),
                    gy_tuple(t, s->handles + s->state_count, count - s->state_count));
}

static gy_value from_two_tuples(const scanning *s, gy_value both, int64_t i) {
    return i < s->state_count ? gy_at(gy_at(both, 0), i)
                              : gy_at(gy_at(both, 1), i - s->state_count);
}

static gy_value scan_body(gy_trace *t, gy_value both, void *user) {
    (void)t;
    const scanning *s = user;
    const node *n = s->n;
    for (int64_t i = 0; i < n->input_count; i++)
        n->slots[s->body->inputs[i]] =
            traced_value(from_two_tuples(s, both, i), operand_value(n, i)->type);
    translate_graph(n, s->body);
    for (int64_t i = 0; i < n->output_count && !has_failed(n); i++) {
        *output_value(n, i) = n->slots[s->body->outputs[i]];
        s->handles[i] = handle_of(n, output_value(n, i));
    }
    return in_two_tuples(s, n->output_count);
}

static int64_t setting_for(const node *n, const char *name, int64_t i, int64_t count) {
    integer_list list = known_list(n, name, NO_OPERAND);
    check_length(n, &list, name, count);
    return known_at(&list, i, 0);
}

static gy_value scan(node *n) {
    int64_t scanned = int_attribute(n, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > n->input_count)
        return fail_node(n, "num_scan_inputs does not fit its inputs");
    scanning s = {n, graph_attribute(n, "body", n->input_count), n->input_count - scanned,
                  NODE_NEW(n, gy_value, most_of(n->input_count, n->output_count))};
    if (has_failed(n)) return GY_NONE;
    int64_t stacked = n->output_count - s.state_count;
    if (stacked < 0 || s.body->output_count != n->output_count)
        return fail_node(n, "its outputs must be those of its body");

    for (int64_t i = 0; i < n->input_count; i++) s.handles[i] = operand(n, i);
    for (int64_t i = 0; i < scanned; i++) {
        gy_value *x = &s.handles[s.state_count + i];
        *x = gy_moveaxis(*x, setting_for(n, "scan_input_axes", i, scanned), 0);
        if (setting_for(n, "scan_input_directions", i, scanned)) *x = gy_reverse(*x, 0);
    }
    gy_value both = in_two_tuples(&s, n->input_count);
    both = gy_scan(n->t, scan_body, gy_at(both, 0), gy_at(both, 1), &s, NULL);
    for (int64_t i = 0; i < n->output_count; i++) {
        gy_value y = from_two_tuples(&s, both, i);
        int64_t j = i - s.state_count;
        if (j >= 0 && setting_for(n, "scan_output_directions", j, stacked)) y = gy_reverse(y, 0);
        if (j >= 0) y = gy_moveaxis(y, 0, setting_for(n, "scan_output_axes", j, stacked));
        *output_value(n, i) = traced_value(y, output_value(n, i)->type);
    }
    return GY_NONE;
}

const op scan_ops[] = {
    {"Scan", scan, 1, MANY,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     RAW, .since = 9},
    {0},
};
