/* Traces a whole program under vmap or jvp. An eager vmap is a plain loop over the rows, so it is
   the truth for a compiled one. */
#include "random/operations.h"

/* ---- vmap */

static bool is_mapped(const program *p, int number) {
    uint64_t state = p->seed * MAX_SOURCES + (uint64_t)number;
    return !p->sources[number].is_variable && next_random(&state) % 4;
}

/* Rows that differ from each other, but keep within the bounds that the program counts on. */
static gy_value rows_of(interpreter *in, int number, int64_t count) {
    const value *v = &in->p->values[in->p->sources[number].value];
    gy_value x = in->values[in->p->sources[number].value];
    gy_shape column = {v->form.rank + 1, {count, 1, 1, 1, 1}};
    if (v->form.kind == REAL)
        return gy_mul(x, gy_reshape(pattern(in, GY_SHAPE(count), number), column));
    gy_value moved = gy_add(x, gy_reshape(gy_range(in->t, GY_I64, number, count), column));
    return gy_mod(moved, gy_int(in->t, (int64_t)v->size + 1));
}

/* A result's size may differ between the rows, so each is summed. */
static gy_value trace_row(gy_trace *t, gy_value row, void *user) {
    interpreter *in = lasting_memory(sizeof *in);
    *in = *(interpreter *)user;
    const program *p = in->p;
    for (int i = 0; i < p->source_count; i++)
        if (is_mapped(p, i)) define(in, p->sources[i].value, gy_at(row, i + 1));
    gy_value all = trace_as_written(in, p->has_gradient && p->transform == VMAP_OF_GRADIENT);
    gy_value results[MAX_LIST];
    int count = unpack(gy_at(all, 1), results);
    for (int i = 0; i < count; i++) results[i] = weighted_sum(in, gy_cast(results[i], p->dtype), i);
    gy_value slopes[MAX_SOURCES];
    int slope_count = unpack(gy_at(all, 2), slopes);
    for (int i = 0; i < slope_count; i++)
        if (gy_kind_of(slopes[i]) != GY_KIND_NONE) slopes[i] = weighted_sum(in, slopes[i], i);
    ((interpreter *)user)->path = in->path;
    return GY_TUPLE(t, gy_at(all, 0), gy_tuple(t, results, count),
                    gy_tuple(t, slopes, slope_count));
}

static gy_value trace_mapped(interpreter *in, bool with_gradient) {
    static const int64_t counts[] = {2, 3, 4, 5, 19};
    const program *p = in->p;
    int64_t count = p->is_large ? 2 : counts[p->seed % LENGTH(counts)];
    gy_value xs[MAX_SOURCES + 1] = {gy_range(in->t, GY_I64, 0, count)};
    for (int i = 0; i < p->source_count; i++)
        if (is_mapped(p, i)) xs[i + 1] = rows_of(in, i, count);
    in->skips_assignments = p->seed % 8;
    gy_value ys = gy_vmap(in->t, trace_row, gy_tuple(in->t, xs, p->source_count + 1), in, NULL);
    gy_value loss = weighted_sum(in, gy_at(ys, 0), 0);
    with_gradient = with_gradient && p->transform == GRADIENT_OF_VMAP;
    return GY_TUPLE(in->t, loss, ys, with_gradient ? gradients_of(in, loss) : GY_NONE);
}

/* ---- jvp */

static gy_value trace_loss(gy_trace *t, gy_value point, void *user) {
    (void)t;
    interpreter *in = lasting_memory(sizeof *in);
    *in = *(interpreter *)user;
    for (int i = 0; i < in->p->source_count; i++)
        if (!in->p->sources[i].is_variable) define(in, in->p->sources[i].value, gy_at(point, i));
    return gy_at(trace_as_written(in, false), 0);
}

/* The slope of the loss along one direction: in forward mode, and then each source's part of it in
   reverse mode. */
static gy_value trace_slopes(interpreter *in) {
    const program *p = in->p;
    gy_value point = sources_of(in), directions[MAX_SOURCES] = {0}, parts[MAX_SOURCES] = {0};
    for (int i = 0; i < p->source_count; i++) {
        const source *s = &p->sources[i];
        if (p->values[s->value].form.kind != REAL || s->has_inner_update) continue;
        gy_shape shape =
            s->is_variable ? gy_var_get(in->variables[i]).shape : gy_shape_of(gy_at(point, i));
        directions[i] = pattern(in, shape, i);
    }
    gy_value pair =
        gy_jvp(in->t, trace_loss, point, gy_tuple(in->t, directions, p->source_count), in);
    gy_value gradients = gradients_of(in, gy_at(pair, 0));
    for (int i = 0; i < p->source_count; i++)
        if (gy_kind_of(directions[i]) != GY_KIND_NONE)
            parts[i] = gy_reduce_sum(gy_mul(gy_at(gradients, i), directions[i]), NULL);
    return GY_TUPLE(in->t, gy_at(pair, 1), gy_tuple(in->t, parts, p->source_count));
}

gy_value trace_program(interpreter *in, bool with_gradient) {
    if (in->p->transform == AS_WRITTEN) return trace_as_written(in, with_gradient);
    return in->p->transform == FORWARD_MODE ? trace_slopes(in) : trace_mapped(in, with_gradient);
}
