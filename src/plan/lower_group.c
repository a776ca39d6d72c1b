/* Lowers a group of elementwise nodes to streams, and steps that call kernels on their tiles. */
#include <string.h>

#include "plan/planner.h"

/* A group's values: first those that it reads from memory, then its members' results. */
typedef struct group {
    planner *p;
    const task *task;
    map_work *work;
    ir_value *values[MAP_MAX_SLOTS];
    int slots[MAP_MAX_SLOTS];
    int last_read[MAP_MAX_SLOTS]; /* a member's number */
    bool one[MAP_MAX_SLOTS];      /* every step that reads it takes just its first element */
    int input_count, count;
} group;

static int find_value(const group *g, const ir_value *x) {
    int i = 0;
    while (i < g->count && g->values[i] != x) i++;
    return i;
}

static void list_values(group *g) {
    const task *t = g->task;
    FOR_EACH (const ir_node *, member, t->members)
        for (int i = 0; i < (*member)->operand_count; i++) {
            ir_value *x = (*member)->operands[i];
            if (fact_of(g->p, x)->task != t && find_value(g, x) == g->count)
                g->values[g->count++] = x;
        }
    g->input_count = g->count;
    FOR_EACH (const ir_node *, member, t->members) g->values[g->count++] = (*member)->results;
    for (int at = 0; at < t->members.count; at++)
        for (int i = 0; i < t->members.at[at]->operand_count; i++)
            g->last_read[find_value(g, t->members.at[at]->operands[i])] = at;
}

/* ---- Kernels */

/* The kernel for a member whose operand `one` is a single number; NULL if there is none. */
static op_map kernel_with_one(const group *g, const ir_node *node, int one) {
    static const struct {
        const op_def *op;
        const char *names[2];
    } forms[] = {{&op_add, {"add_one", "add_one"}},
                 {&op_sub, {"one_sub", "sub_one"}},
                 {&op_mul, {"mul_one", "mul_one"}},
                 {&op_div, {"one_div", "div_one"}},
                 {&op_where, {"one_where", ""}}};
    const kernel_set *set = kernels_for(g->p->options.isa, node->results->type.dtype);
    const char *name = "";
    for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++)
        if (node->op == forms[i].op) name = forms[i].names[one];
    return set ? set->find_map(name) : NULL;
}

static op_map kernel_for(const group *g, const ir_node *node) {
    gy_dtype from = node->operands[node->operand_count - 1]->type.dtype,
             to = node->results->type.dtype;
    const char *name = node->op->name;
    if (node->op == &op_casts[to]) {
        name = from == GY_BOOL ? "from_bool" : from == GY_U8 ? "from_u8" : "";
        from = to;
    }
    const kernel_set *set = kernels_for(g->p->options.isa, from);
    op_map fast = set ? set->find_map(name) : NULL;
    return fast ? fast : op_map_of(node);
}

/* ---- Streams */

/* Whether all of any tile of x is one number. */
static bool is_level(planner *p, const ir_value *x) {
    place at = place_of(p, x);
    int last = x->type.rank - 1;
    if (x->type.dims[last].n >= MAP_LONG_ROW) return reg_is(p, at.at.strides[last], 0);
    for (int i = 0; i <= last; i++)
        if (!reg_is(p, at.at.strides[i], 0) && !dim_is(x->type.dims[i], 1)) return false;
    return true;
}

static bool can_be_one(const group *g, const ir_value *x) {
    FOR_EACH (const ir_node *, member, g->task->members)
        for (int i = 0; i < (*member)->operand_count; i++) {
            if ((*member)->operands[i] != x) continue;
            if (!kernel_with_one(g, *member, i != 0)) return false;
            const ir_value *other = (*member)->operands[1 - i];
            if (other == x || g->one[find_value(g, other)]) return false;
        }
    return is_level(g->p, x);
}

/* A tile full of a constant is made now, rather than on every run. */
static place constant_tile(planner *p, const ir_value *scalar, int rank) {
    fact *f = fact_of(p, scalar);
    size_t size = (size_t)gy_dtype_size(scalar->type.dtype);
    char *tile = f->address ? NULL : arena_new(&p->plan->arena, MAP_TILE, size);
    for (size_t i = 0; tile && i < MAP_TILE; i++) memcpy(tile + i * size, scalar->data, size);
    if (tile) f->address = reg_address(p, tile, NULL, scalar);
    place at = {&p->foreign, {.base = f->address}};
    for (int i = 0; i < rank; i++) at.at.strides[i] = reg_int(p, 0);
    return at;
}

static void add_inputs(group *g) {
    for (int i = 0; i < g->input_count; i++) {
        ir_value *x = g->values[i], *source = ir_unbroadcast(x);
        g->one[i] = can_be_one(g, x);
        bool tiled = !g->one[i] && source->data && in_register(source);
        place at = tiled ? constant_tile(g->p, source, x->type.rank) : place_of(g->p, x);
        g->slots[i] = map_add_stream(g->p, g->work, x->type.dtype, at);
        g->work->streams[i].value = x;
        g->work->streams[i].single = g->one[i] || tiled;
    }
    g->work->input_count = g->input_count;
}

/* An input that a result may overwrite, as its lines are in the cache already; or NULL. A carry is
   left for its own next value. */
static const ir_value *spent_input(const group *g, int result) {
    for (int in = 0; in < g->input_count; in++) {
        const ir_value *x = g->values[in];
        const fact *f = fact_of(g->p, x);
        if (f->root == x && !x->port && !f->granted &&
            x->type.dtype == g->values[result]->type.dtype &&
            g->last_read[in] <= result - g->input_count && may_take(g->p, place_of(g->p, x)))
            return x;
    }
    return NULL;
}

static void add_outputs(group *g) {
    planner *p = g->p;
    writer writes = {WRITES_ANY, g->values, g->input_count, 0, g->input_count};
    for (int i = g->input_count; i < g->count; i++) {
        g->slots[i] = -1;
        if (!fact_of(p, g->values[i])->escapes) continue;
        place at = destination_over(p, g->values[i], &writes, spent_input(g, i));
        g->slots[i] = map_add_stream(p, g->work, g->values[i]->type.dtype, at);
        g->work->streams[g->slots[i]].value = g->values[i];
        for (int in = 0; in < g->input_count; in++)
            if (place_of(p, g->values[in]).storage == at.storage &&
                g->last_read[in] > i - g->input_count)
                g->work->streams[g->slots[i]].buffered = true;
    }
}

/* ---- Steps */

static map_step step_for(const group *g, const ir_node *node, int out) {
    int in[3];
    for (int i = 0; i < 3; i++)
        in[i] = find_value(g, node->operands[i < node->operand_count ? i : 0]);
    bool swaps = g->one[in[0]];
    op_map kernel = swaps || g->one[in[1]] ? kernel_with_one(g, node, !swaps) : kernel_for(g, node);
    return (map_step){
        kernel,
        (uint8_t)out,
        {(uint8_t)g->slots[in[swaps]], (uint8_t)g->slots[in[!swaps]], (uint8_t)g->slots[in[2]]}};
}

/* Makes one step of two, where the second is a sum or a product that alone reads the first. */
static bool absorb(const group *g, map_step *first, const map_step *second, int member) {
    static const char *const pairs[][3] = {{"mul", "add", "mul_add"},
                                           {"mul_one", "add", "mul_one_add"},
                                           {"mul", "mul", "mul_mul"},
                                           {"mul_one", "mul", "mul_one_mul"},
                                           {"one_sub", "mul", "one_sub_mul"}};
    const ir_node *node = g->task->members.at[member];
    const ir_value *term = g->task->members.at[member - 1]->results;
    const kernel_set *set = kernels_for(g->p->options.isa, term->type.dtype);
    if (!set || g->p->uses[term->id] != 1 || node->operand_count != 2) return false;
    bool leads = node->operands[0] == term;
    for (size_t i = 0; (leads || node->operands[1] == term) && i < sizeof pairs / sizeof *pairs;
         i++) {
        if (second->kernel != set->find_map(pairs[i][1]) ||
            first->kernel != set->find_map(pairs[i][0]))
            continue;
        *first = (map_step){set->find_map(pairs[i][2]),
                            second->out,
                            {first->in[0], first->in[1], second->in[leads]}};
        return true;
    }
    return false;
}

/* A temporary is reused once it has been read for the last time, to keep the tiles in L1. */
static void add_steps(group *g) {
    map_work *w = g->work;
    int busy_until[MAP_MAX_SLOTS];
    w->slot_count = w->stream_count;
    for (int member = 0; member < g->task->members.count; member++) {
        const ir_node *node = g->task->members.at[member];
        int own = g->input_count + member;
        if (g->slots[own] < 0) {
            int slot = w->stream_count;
            while (slot < w->slot_count && busy_until[slot] >= member - 1) slot++;
            w->slot_count += slot == w->slot_count;
            busy_until[slot] = g->last_read[own];
            g->slots[own] = slot;
        }
        map_step step = step_for(g, node, g->slots[own]);
        if (!member || !absorb(g, &w->steps[w->step_count - 1], &step, member))
            w->steps[w->step_count++] = step;
        w->cost += node->op->cost;
        w->op_count++;
    }
}

void lower_group(planner *p, const task *t) {
    group g = {.p = p, .task = t};
    list_values(&g);
    map_work *w = g.work = map_new(p, g.count, t->members.count);
    if (!w) return;
    bool doubles = t->node->operands[t->node->operand_count - 1]->type.dtype == GY_F64;
    w->kernels = kernels_for(p->options.isa, doubles ? GY_F64 : GY_F32);
    w->ops = arena_copy(&p->plan->arena, t->members.at, (size_t)t->members.count * sizeof *w->ops);
    add_inputs(&g);
    add_outputs(&g);
    add_steps(&g);
    map_set_axes(p, w, &t->node->results->type);
    if (w->slot_count > p->plan->most_slots) p->plan->most_slots = w->slot_count;
    int tiles = tiling_for(p, g.values, g.input_count, t->node->results->type.rank);
    emit(p, (instruction){I_MAP, .a = tiles, .work = w});
}
