/* The pass `vmap` itself, which decides how many rows of a map are worked on at once.

   Wide work takes all of them, and leaves it to the pass `split` to find parts. Narrow work takes a
   block that fills a few vectors, so that its values stay in registers and in the first cache. So
   does work in which the rows part ways, since each has to wait for the slowest of its block. The
   blocks are dealt into parts, for the cores. Maps within maps are done from the inside out, in a
   pass for each level. */
#include "batch/lanes.h"
#include "passes/split/splitter.h"
#include "passes/vmap/batcher.h"

enum {
    BLOCK_ROWS = 16,
    GPU_BLOCK_ROWS = 256, /* one for each thread of a core */
    LEAST_LANES = 4,
    MOST_PARTS = 64,
    MOST_TOTALS = 8, /* parts, if each has to leave sums of its own */
};

typedef struct mapper {
    rewriter *r;
    map_survey survey;
    const int *uses;
    bool in_lanes;
    ir_dim rows, block; /* of the whole map, and at a time */
    ir_value **values;  /* by port: each carry as it is now, and each stack */
} mapper;

static const ir_port *port_at(const mapper *m, int i) { return m->survey.loop->ports.at[i]; }
static int port_count(const mapper *m) { return m->survey.loop->ports.count; }

/* Does the rows from `first` on, or all if that is NULL. The last block is filled up with copies of
   the last row, which behave as that does but do not count. */
static void build_block(mapper *m, ir_value *first) {
    ir_graph *g = m->r->g;
    const ir_control *loop = m->survey.loop;
    batcher b;
    row_frame body;
    batcher_init(&b, m->r, &m->survey, m->block, m->in_lanes);
    begin_frame(&b, &body, loop->regions, NULL);
    bool is_full = !first || (!m->rows.of && m->rows.n % m->block.n == 0);
    b.numbers = first ? ir_add(g, ir_iota(g, m->block), first) : ir_iota(g, m->block);
    ir_value *last = ir_sub(g, ir_dim_value(g, m->rows), ir_int(g, 1));
    ir_value *counts = is_full ? NULL : ir_less_equal(g, b.numbers, last);
    if (!is_full) b.numbers = ir_minimum(g, b.numbers, last);
    b.is_whole = !first;
    set_each(&b, loop->index, b.numbers);
    for (int i = 0; i < port_count(m); i++) {
        const ir_port *port = port_at(m, i);
        if (port->kind == PORT_CARRY) rewrite_as(&b.r, port->param, m->values[i]);
        if (port->kind != PORT_SCAN) continue;
        ir_value *xs = rewritten(m->r, port->init);
        xs = is_full ? ir_part(g, xs, 0, first ? first : ir_int(g, 0), m->block)
                     : ir_take(g, xs, 0, b.numbers);
        set_each(&b, port->param, rows_from_front(&b, xs));
    }
    batch_region(&b, loop->regions);
    FOR_EACH_NODE (node, loop->regions)
        if (node->result_count && m->survey.totals[node->results->id])
            add_to_total(&b, node, counts);
    g->origin = loop->node->origin;
    for (int i = 0; i < port_count(m); i++) {
        const ir_port *port = port_at(m, i);
        if (port->kind == PORT_CARRY) m->values[i] = rewritten(&b.r, port->yields[0]);
        if (port->kind == PORT_STACK) m->values[i] = rows_to_front(&b, each(&b, port->yields[0]));
    }
}

/* A loop over `count` blocks from block `start` on. */
static void build_blocks(mapper *m, ir_value *start, ir_value *count) {
    ir_graph *g = m->r->g;
    ir_value **params = ARENA_NEW(m->r->scratch, ir_value *, port_count(m));
    ir_control *loop = loop_open(g, count, NULL, false);
    if (!loop) return;
    loop->mapping = MAP_OF_BLOCKS;
    loop->mapped = (verdict){(int)m->block.n};
    loop->lifted = m->survey.loop->lifted;
    loop->sunk = m->survey.loop->sunk;
    for (int i = 0; i < port_count(m); i++)
        if (port_at(m, i)->kind == PORT_CARRY)
            m->values[i] = params[i] = loop_carry(g, loop, m->values[i], 0);
    build_block(m, ir_mul(g, ir_add(g, start, loop->index), ir_int(g, m->block.n)));
    for (int i = 0; i < port_count(m); i++) {
        if (port_at(m, i)->kind == PORT_CARRY)
            m->values[i] = loop_yield(g, params[i], m->values[i]);
        if (port_at(m, i)->kind == PORT_STACK) m->values[i] = loop_stack(g, loop, m->values[i]);
    }
    control_close(g, loop);
}

/* On a CPU, the number of parts does not depend on the cores, and so neither does the order of a
 * sum. */
static void build_parts_of_blocks(mapper *m, ir_value *blocks) {
    ir_graph *g = m->r->g;
    const ir_node *node = m->survey.loop->node;
    int64_t most = MOST_PARTS;
    for (int i = 0; i < port_count(m); i++)
        if (port_at(m, i)->kind == PORT_CARRY) most = MOST_TOTALS;
    if (machine_is_gpu(g->machine)) most = g->machine.cores;
    ir_value *count = ir_maximum(g, ir_minimum(g, blocks, ir_int(g, most)), ir_int(g, 1));
    ir_dim work = dim_mul(
        g, m->rows,
        dim_fixed(guess_work(node) / size_max(guess_size(ir_dim_of(node->control->limit)), 1)));
    ir_control *parts = parts_open(g, (ir_parts){count, 1, 0, ir_dim_value(g, work)}, count);
    if (!parts) return;
    ir_value *start = ir_floor_div(g, ir_mul(g, parts->index, blocks), count);
    ir_value *end =
        ir_floor_div(g, ir_mul(g, ir_add(g, parts->index, ir_int(g, 1)), blocks), count);
    for (int i = 0; i < port_count(m); i++)
        if (port_at(m, i)->kind == PORT_CARRY) m->values[i] = ir_zeros(g, m->values[i]->type);
    build_blocks(m, start,
                 ir_maximum(g, ir_minimum(g, ir_sub(g, end, start), blocks), ir_int(g, 0)));
    for (int i = 0; i < port_count(m); i++) {
        if (port_at(m, i)->kind == PORT_CARRY) m->values[i] = loop_stack(g, parts, m->values[i]);
        if (port_at(m, i)->kind == PORT_STACK)
            m->values[i] = loop_part(g, parts, m->values[i], 0, start, ir_dim_of(blocks));
    }
    control_close(g, parts);
    for (int i = 0; i < port_count(m); i++) {
        const ir_port *port = port_at(m, i);
        if (port->kind != PORT_CARRY) continue;
        ir_value *sum = ir_squeeze(g, ir_reduce(g, &op_sum, m->values[i], 1), 0);
        m->values[i] = ir_add(g, rewritten(m->r, port->init), sum);
    }
}

static void build_in_blocks(mapper *m) {
    ir_graph *g = m->r->g;
    int64_t size = machine_is_gpu(g->machine) ? GPU_BLOCK_ROWS : BLOCK_ROWS;
    while (!m->rows.of && size > LEAST_LANES && size / 2 >= m->rows.n) size /= 2;
    m->block = dim_fixed(size);
    ir_dim rounded = dim_add(g, m->rows, dim_fixed(size - 1));
    ir_value *blocks = ir_floor_div(g, ir_dim_value(g, rounded), ir_int(g, size));
    bool is_single = ir_is_filled(blocks, 1);
    if (is_single)
        build_block(m, ir_int(g, 0));
    else
        build_parts_of_blocks(m, blocks);
    for (int i = 0; i < port_count(m) && !ir_failed(g); i++) {
        ir_value *y = m->values[i];
        if (port_at(m, i)->kind != PORT_STACK) continue;
        if (!is_single)
            y = ir_reshape(g, y,
                           type_with(type_remove(y->type, 0), 0, dim_product(g, &y->type, 0, 2)));
        m->values[i] = ir_part(g, y, 0, ir_int(g, 0), m->rows);
    }
}

static bool holds_map(const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        for (int i = 0; c && i < c->region_count; i++)
            if (c->mapping == MAP_OF_ROWS || holds_map(&c->regions[i])) return true;
    }
    return false;
}

static bool is_in_map(const ir_region *region) {
    while (region->owner && region->owner->control->mapping != MAP_OF_ROWS) region = region->outer;
    return region->owner != NULL;
}

static void leave_as_loop(mapper *m, const char *why) {
    ir_control *copy = rewrite_loop(m->r, m->survey.loop);
    if (!copy) return;
    copy->mapping = NOT_A_MAP;
    copy->mapped = (verdict){0, why};
}

/* A map within another leaves the blocks and the cores to that one. */
static bool replace(rewriter *r, const ir_node *node) {
    mapper *m = r->user;
    const ir_control *loop = node->control;
    if (!loop || loop->mapping != MAP_OF_ROWS || holds_map(loop->regions)) return false;
    m->survey = (map_survey){loop, m->survey.varies, m->survey.totals};
    survey_map(&m->survey, m->uses);
    m->rows = m->block = ir_dim_of(rewritten(r, loop->limit));
    const char *why =
        dim_is(m->rows, 0) || dim_is(m->rows, 1) ? "it has too few rows" : m->survey.why_not;
    bool must_have_rows = m->rows.of && m->survey.can_fail_alike,
         is_inner = is_in_map(node->region);
    if (must_have_rows && is_inner) why = "it may have no rows, and must then check nothing";
    if (why) return leave_as_loop(m, why), true;

    m->in_lanes = suits_lanes(loop->regions);
    m->values = ARENA_NEW(r->scratch, ir_value *, port_count(m));
    for (int i = 0; m->values && i < port_count(m); i++)
        m->values[i] = rewritten(r, port_at(m, i)->init);
    if (ir_failed(r->g)) return true;
    if (!is_inner && (m->in_lanes || m->survey.diverges || must_have_rows))
        build_in_blocks(m);
    else
        build_block(m, NULL);
    for (int i = 0; i < port_count(m); i++)
        if (port_at(m, i)->result) rewrite_as(r, port_at(m, i)->result, m->values[i]);
    return true;
}

void pass_vmap(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewriter r = {g, scratch, .replace = replace};
    mapper m = {&r, .uses = ir_count_uses(old, scratch)};
    m.survey.varies = ARENA_NEW(scratch, bool, old->value_count);
    m.survey.totals = ARENA_NEW(scratch, bool, old->value_count);
    r.user = &m;
    rewrite_region(&r, &old->top);
}
