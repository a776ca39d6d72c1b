/* Recognises each layer's h by the identity of its value: as a leaf of the state that the outermost
   cell was given, or else of the one that it returns. A wrapper may change the state on its way in,
   as a reset does, or on its way out, as zoneout does, and then the other of the two still
   serves. */
#include "nn/layer_states.h"

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/parts.h"
#include "trace/steps.h"

typedef struct search {
    int64_t count;   /* of the state's leaves, and of the room in both arrays */
    gy_value leaves; /* of the state that was given */
    bool *is_h;
    gy_value *unplaced; /* the new h of layers whose old one is not among `leaves` */
    int64_t unplaced_count;
    bool is_stack;
} search;

static bool mark(search *s, gy_value leaves, gy_value h) {
    for (int64_t i = 0; i < s->count; i++)
        if (trace_is_same(gy_at(leaves, i), h)) return s->is_h[i] = true;
    return false;
}

void report_layer(gy_trace *t, gy_value before, gy_value after) {
    search *s = gy_trace_status(t) == GY_OK ? *trace_layer_search(t) : NULL;
    if (!s) return;
    gy_value old = gy_flatten(t, before), now = gy_flatten(t, after);
    if (gy_length(old) == 0 || gy_length(now) == 0 || mark(s, s->leaves, gy_at(old, 0))) return;
    for (int64_t i = 0; i < s->unplaced_count; i++) /* a stack reports its layers again */
        if (trace_is_same(s->unplaced[i], gy_at(now, 0))) return;
    if (s->unplaced_count < s->count) s->unplaced[s->unplaced_count++] = gy_at(now, 0);
}

void report_layers(gy_trace *t, gy_value before, gy_value after, const bool *is_h) {
    gy_value old = gy_flatten(t, before), now = gy_flatten(t, after);
    for (int64_t i = 0; i < gy_length(old) && i < gy_length(now); i++)
        if (is_h[i]) report_layer(t, gy_at(old, i), gy_at(now, i));
}

void report_stack(gy_trace *t) {
    search *s = *trace_layer_search(t);
    if (s) s->is_stack = true;
}

/* A state of zeros may hold one tensor in several places, which must be told apart. */
static gy_value own_copy(gy_value leaf, int64_t position, void *user) {
    (void)position, (void)user;
    bool is_tensor = gy_kind_of(leaf) == GY_KIND_TENSOR;
    return is_tensor ? gy_ensure_shape(leaf, gy_shape_of(leaf)) : leaf;
}

static void finish(gy_trace *t, const char *op, search *s, gy_value state) {
    gy_value leaves = gy_flatten(t, state);
    if (gy_length(leaves) != s->count) { /* the driver describes that fault */
        s->is_h = trace_scratch(t, gy_length(leaves) + 1, sizeof *s->is_h);
        return;
    }
    for (int64_t i = 0; i < s->unplaced_count; i++) mark(s, leaves, s->unplaced[i]);
    int64_t found = 0;
    for (int64_t i = 0; i < s->count; i++) found += s->is_h[i];
    if (s->is_stack && s->unplaced_count > 0 && found == 0)
        nn_fail(t, op,
                "the cell changes its stack's state both before and after stepping it, so the h "
                "of each layer cannot be found; put the state dropout right around the stack");
}

cell_result cell_step_finding_layers(gy_trace *t, const char *op, gy_cell cell, gy_value input,
                                     gy_value state, const bool **is_h) {
    state = nn_map(t, state, own_copy, NULL);
    search s = {.leaves = gy_flatten(t, state)};
    s.count = gy_length(s.leaves);
    s.is_h = trace_scratch(t, s.count + 1, sizeof *s.is_h);
    s.unplaced = trace_scratch(t, s.count + 1, sizeof *s.unplaced);
    *is_h = NULL;
    if (!s.is_h || !s.unplaced) return (cell_result){nn_poison(t), nn_poison(t)};

    void *outer = *trace_layer_search(t);
    *trace_layer_search(t) = &s;
    cell_result r = cell_step_inner(t, op, cell, input, state);
    *trace_layer_search(t) = outer;

    finish(t, op, &s, r.state);
    if (s.is_h) s.is_h[0] = true;
    *is_h = s.is_h;
    return r;
}
