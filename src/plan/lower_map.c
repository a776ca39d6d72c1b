/* Lowers elementwise groups and copies. */
#include "plan/planner.h"

/* Merges each axis into the next where every stream steps over the two as over one. */
static void set_axes(planner *p, map_work *w, const ir_type *type) {
    int rank = 0;
    for (int i = 0; i < type->rank; i++) {
        if (dim_is(type->dims[i], 1)) continue;
        int size = reg_of_dim(p, type->dims[i]);
        bool merges = rank > 0;
        for (int s = 0; merges && s < w->stream_count; s++) {
            const int *strides = w->streams[s].at.strides;
            merges = reg_is_product(p, strides[rank - 1], strides[i], size);
        }
        w->dims[rank - merges] = merges ? reg_apply(p, I_MUL, w->dims[rank - 1], size) : size;
        for (int s = 0; s < w->stream_count; s++)
            w->streams[s].at.strides[rank - merges] = w->streams[s].at.strides[i];
        rank += !merges;
    }
    for (; rank < 2; rank++) {
        w->dims[1] = w->dims[0];
        w->dims[0] = reg_int(p, 1);
        for (int s = 0; s < w->stream_count; s++) {
            int *strides = w->streams[s].at.strides;
            strides[1] = strides[0];
            strides[0] = reg_int(p, rank == 0);
        }
    }
    w->rank = rank;
}

static map_work *work_new(planner *p, int streams, int steps) {
    arena *a = &p->plan->arena;
    map_work *w = ARENA_NEW(a, map_work, 1);
    if (w) w->streams = ARENA_NEW(a, map_stream, streams);
    if (w) w->steps = ARENA_NEW(a, map_step, steps);
    return planner_failed(p) ? NULL : w;
}

static int add_stream(planner *p, map_work *w, gy_dtype dtype, place at) {
    w->streams[w->stream_count] = (map_stream){touch(p, at), (int)gy_dtype_size(dtype), false};
    return w->stream_count++;
}

void emit_copy(planner *p, const ir_type *type, place to, place from) {
    touch(p, to);
    map_work *w = place_same(to, from, type) ? NULL : work_new(p, 2, 0);
    if (!w) return;
    add_stream(p, w, type->dtype, from);
    add_stream(p, w, type->dtype, to);
    w->input_count = w->cost = 1;
    set_axes(p, w, type);
    emit(p, (instruction){I_COPY, .work = w});
}

void emit_transfer(planner *p, opcode first, const ir_type *type, int r, place at, int index,
                   int stride) {
    int64_t size = gy_dtype_size(type->dtype);
    int step = reg_apply(p, I_MUL, stride, reg_int(p, size));
    access a = touch(p, at);
    emit(p, (instruction){
                (opcode)(first + (size > 1) + (size > 4)), r, a.base, index, step, {a.offset}});
}

/* ---- Groups */

static op_map kernel_for(const planner *p, const ir_node *node) {
    gy_dtype from = node->operands[node->operand_count - 1]->type.dtype,
             to = node->results->type.dtype;
    const char *name = node->op->name;
    if (node->op == &op_casts[to]) {
        name = from == GY_BOOL ? "from_bool" : from == GY_U8 ? "from_u8" : "";
        from = to;
    }
    const kernel_set *set = kernels_for(p->options.isa, from);
    op_map fast = set ? set->find_map(name) : NULL;
    return fast ? fast : op_map_of(node);
}

static int cost_of(const op_def *op) {
    bool arithmetic = op->map[GY_I64] != NULL;
    return arithmetic ? 1 : op == &op_div || op == &op_sqrt ? 3 : 8;
}

/* A group's values: first those that it reads from memory, then its members' results. */
typedef struct group_values {
    ir_value *values[MAP_MAX_STREAMS + MAP_MAX_STEPS];
    int slots[MAP_MAX_STREAMS + MAP_MAX_STEPS];
    int last_read[MAP_MAX_STREAMS + MAP_MAX_STEPS]; /* a step's number */
    int input_count, count;
} group_values;

static int find_value(const group_values *g, const ir_value *x) {
    int i = 0;
    while (i < g->count && g->values[i] != x) i++;
    return i;
}

static void list_values(const planner *p, const task *group, group_values *g) {
    FOR_EACH (const ir_node *, member, group->members)
        for (int i = 0; i < (*member)->operand_count; i++) {
            ir_value *x = (*member)->operands[i];
            if (fact_of(p, x)->task != group && find_value(g, x) == g->count)
                g->values[g->count++] = x;
        }
    g->input_count = g->count;
    FOR_EACH (const ir_node *, member, group->members) g->values[g->count++] = (*member)->results;
    for (int step = 0; step < group->members.count; step++)
        for (int i = 0; i < group->members.at[step]->operand_count; i++)
            g->last_read[find_value(g, group->members.at[step]->operands[i])] = step;
}

static void add_streams(planner *p, map_work *w, group_values *g) {
    for (int i = 0; i < g->input_count; i++)
        g->slots[i] = add_stream(p, w, g->values[i]->type.dtype, place_of(p, g->values[i]));
    w->input_count = g->input_count;
    writer writes = {WRITES_ANY, g->values, g->input_count, 0, g->input_count};
    for (int i = g->input_count; i < g->count; i++) {
        g->slots[i] = -1;
        if (!fact_of(p, g->values[i])->escapes) continue;
        place at = destination(p, g->values[i], &writes);
        g->slots[i] = add_stream(p, w, g->values[i]->type.dtype, at);
        for (int in = 0; in < g->input_count; in++)
            if (place_of(p, g->values[in]).storage == at.storage &&
                g->last_read[in] > i - g->input_count)
                w->streams[g->slots[i]].buffered = true;
    }
}

/* A temporary is reused once it has been read for the last time, to keep the tiles in L1. */
static void add_steps(const planner *p, map_work *w, const task *group, group_values *g) {
    int busy_until[MAP_MAX_SLOTS];
    w->slot_count = w->stream_count;
    FOR_EACH (const ir_node *, member, group->members) {
        int step = w->step_count++, own = g->input_count + step;
        if (g->slots[own] < 0) {
            int slot = w->stream_count;
            while (slot < w->slot_count && busy_until[slot] >= step) slot++;
            w->slot_count += slot == w->slot_count;
            busy_until[slot] = g->last_read[own];
            g->slots[own] = slot;
        }
        map_step *s = &w->steps[step];
        *s = (map_step){kernel_for(p, *member), (uint8_t)g->slots[own], {0}};
        for (int i = 0; i < 3; i++)
            s->in[i] = (uint8_t)g->slots[find_value(
                g, (*member)->operands[i < (*member)->operand_count ? i : 0])];
        w->cost += cost_of((*member)->op);
    }
}

void lower_group(planner *p, const task *group) {
    group_values g = {0};
    list_values(p, group, &g);
    map_work *w = work_new(p, g.count, group->members.count);
    if (!w) return;
    add_streams(p, w, &g);
    add_steps(p, w, group, &g);
    set_axes(p, w, &group->node->results->type);
    if (w->slot_count > p->plan->most_slots) p->plan->most_slots = w->slot_count;
    emit(p, (instruction){I_MAP, .work = w});
}
