/* Builds a ragged loop over packed rows. Each group of rows has a loop of its own, and a core can
   take it. The rows are in order of their lengths, so a trip works on the first so many. */
#include "passes/ragged/packer.h"

static const ir_value *value_with_rows(const ir_control *loop) {
    FOR_EACH (ir_port *, port, loop->ports) {
        const ir_value *x = port_inner_value(*port);
        if ((*port)->has_rows && x->region == loop->regions) return x;
    }
    /* Of a cell with no state, only the mask tells which axis is the batch. */
    FOR_EACH_NODE (node, loop->regions)
        if (node->result_count == 1 && is_trip_mask(loop, node->results)) return node->results;
    return NULL;
}

typedef struct size_check {
    const splitter *s;
    const ir_control *loop;
    bool fits;
} size_check;

/* What comes from outside is gathered by rows, and so must have one entry for each. */
static void check_size(void *user, const ir_value *x, int axis) {
    size_check *c = user;
    if (axis != WHOLE && axis_of(c->s, x) == WHOLE)
        c->fits = c->fits && dim_same(x->type.dims[axis], c->loop->lengths->type.dims[0]);
}

/* A stack of the family's has nothing in its finished rows, and so must be read by those rows. */
static bool port_fits(const splitter *s, const ir_control *loop, const ir_port *port) {
    const ir_value *x = port->param ? port->param : port->result;
    const ir_control *source = port->kind == PORT_SCAN ? port->init->node->control : NULL;
    int axis = axis_of(s, x);
    if (axis == WHOLE)
        return !port->has_rows && !(source && source->family == loop->family && x->type.rank);
    return axis == (port->kind == PORT_STACK) &&
           dim_same(x->type.dims[axis], loop->lengths->type.dims[0]);
}

bool note_ragged_loop(packer *p, const ir_control *loop) {
    splitter *s = &p->rows;
    const ir_value *x = value_with_rows(loop);
    ir_dim rows = loop->lengths->type.dims[0];
    s->trial++;
    if (!x || dim_is(rows, 0) || note_loop(s, loop, x, 0, NULL)) return false;
    size_check c = {s, loop, true};
    each_read(s, loop->node, check_size, &c);
    FOR_EACH (ir_port *, port, loop->ports) c.fits = c.fits && port_fits(s, loop, *port);
    return c.fits;
}

/* ---- Building */

typedef struct ragged_loop {
    packer *p;
    const ir_control *old;
    framing framing;
    part_copier body;
    ir_control *groups, *trips; /* the former is NULL if there is only one */
    ir_value *starts;           /* of the group's trips, and of the next group */
    ir_value *first_row;        /* of the group, among the sorted ones */
    ir_value *start, *offset;   /* of the trip's packed rows: among all, and among the group's */
    ir_dim packed_count;        /* of the group */
} ragged_loop;

static ir_value *entry_at(ir_graph *g, ir_value *table, ir_value *index) {
    return ir_reshape(g, ir_part(g, table, 0, index, dim_fixed(1)), type_scalar(GY_I64));
}

/* The minimum changes nothing, but gives the size a bound. */
static ir_dim size_between(ir_graph *g, ir_value *first, ir_value *end, ir_dim most) {
    return ir_dim_of(ir_minimum(g, ir_sub(g, end, first), ir_dim_value(g, most)));
}

static ir_value *first_row_of(ir_graph *g, ir_value *group, ir_value *rows, ir_value *groups) {
    return ir_add(g, ir_mul(g, group, ir_floor_div(g, rows, groups)),
                  ir_minimum(g, group, ir_mod(g, rows, groups)));
}

static ir_value *work_of(const ragged_loop *l, ir_graph *g) {
    int64_t padded =
        size_mul(guess_size(ir_dim_of(l->old->limit)), guess_size(l->old->lengths->type.dims[0]));
    return ir_dim_value(g, dim_mul(g, l->framing.layout->count,
                                   dim_fixed(guess_work(l->old->node) / size_max(padded, 1))));
}

static void open_group(ragged_loop *l, ir_value *order) {
    rewriter *r = l->p->rows.r;
    ir_graph *g = r->g;
    const layout *all = l->framing.layout;
    ir_value *group = ir_int(g, 0), *rows = ir_dim_value(g, order->type.dims[0]);
    ir_value *trips = all->trips.of ? rewritten(r, all->trips.of) : ir_int(g, all->trips.n);
    if (!ir_is_filled(all->groups, 1))
        l->groups = parts_open(g, (ir_parts){all->groups, 1, 0, work_of(l, g)}, NULL);
    if (l->groups) group = l->groups->parts.first;
    l->first_row = first_row_of(g, group, rows, all->groups);
    ir_value *end_row = first_row_of(g, ir_add(g, group, ir_int(g, 1)), rows, all->groups);
    l->body.order = l->groups ? ir_part(g, order, 0, l->first_row,
                                        size_between(g, l->first_row, end_row, order->type.dims[0]))
                              : order;
    l->starts = ir_part(g, all->starts, 0, ir_mul(g, group, trips),
                        dim_add(g, ir_dim_of(trips), dim_fixed(1)));
    l->packed_count = l->groups ? size_between(g, entry_at(g, l->starts, ir_int(g, 0)),
                                               entry_at(g, l->starts, trips), all->count)
                                : all->count;
}

static void open_trips(ragged_loop *l, ir_value *const *inits) {
    rewriter *r = &l->body.inner;
    ir_graph *g = r->g;
    const ir_control *old = l->old;
    ir_control *c = l->trips = loop_open(g, rewritten(r, old->limit), NULL, old->reverse);
    if (!c) return;
    c->family = old->family;
    c->lifted = old->lifted;
    c->sunk = old->sunk;
    c->skips_rows = true;
    c->split.why_not = "there is one thread, or it has too few rows";
    rewrite_as(r, old->index, c->index);
    l->start = entry_at(g, l->starts, c->index);
    l->offset = ir_sub(g, l->start, entry_at(g, l->starts, ir_int(g, 0)));
    ir_dim size = l->body.size =
        size_between(g, l->start, entry_at(g, l->starts, ir_add(g, c->index, ir_int(g, 1))),
                     l->body.order->type.dims[0]);
    for (int i = 0; i < old->ports.count; i++) {
        const ir_port *port = old->ports.at[i];
        bool has_rows = port->param && axis_of(&l->p->rows, port->param) != WHOLE;
        if (port->kind == PORT_CARRY) {
            ir_value *param = loop_carry(g, c, inits[i], 0);
            rewrite_as(r, port->result, param); /* until the loop is closed */
            rewrite_as(r, port->param, has_rows ? ir_part(g, param, 0, ir_int(g, 0), size) : param);
        }
        if (port->kind == PORT_SCAN)
            rewrite_as(r, port->param,
                       has_rows ? ir_part(g, inits[i], 0, l->start, size)
                                : loop_scan(g, c, inits[i]));
    }
}

/* Every row that a trip has is there. */
static void copy_body(ragged_loop *l) {
    rewriter *r = &l->body.inner;
    FOR_EACH_NODE (node, l->old->regions) {
        r->g->origin = node->origin;
        if (node->result_count == 1 && is_trip_mask(l->old, node->results) &&
            axis_of(&l->p->rows, node->results) == 0)
            rewrite_as(r, node->results,
                       ir_broadcast(r->g, ir_number(r->g, GY_BOOL, 1),
                                    (ir_type){.rank = 1, .dims = {l->body.size}}));
        else if (!r->replace(r, node))
            rewrite_node(r, node);
    }
    r->g->origin = l->old->node->origin;
}

static ir_value *leave_trips(ragged_loop *l, const ir_port *port) {
    rewriter *r = &l->body.inner;
    ir_graph *g = r->g;
    ir_value *y = r->pass(r, port, port->yields[0], true);
    bool has_rows = axis_of(&l->p->rows, port->result) != WHOLE;
    if (port->kind == PORT_STACK)
        return has_rows ? loop_part(g, l->trips, y, 0, l->offset, l->packed_count)
                        : loop_stack(g, l->trips, y);
    ir_value *param = rewritten(r, port->result);
    if (has_rows)
        y = IR_EMIT(g, &op_update_slice, ATTRS(.span = true), &param->type, param, ir_int(g, 0), y);
    return loop_yield(g, param, y);
}

static ir_value *leave_group(const ragged_loop *l, const ir_port *port, ir_value *y) {
    ir_graph *g = l->body.inner.g;
    if (axis_of(&l->p->rows, port->result) == WHOLE) return from_first_part(g, l->groups, y);
    if (port->kind == PORT_CARRY) return loop_part(g, l->groups, y, 0, l->first_row, l->body.rows);
    return loop_part(g, l->groups, y, 0, entry_at(g, l->starts, ir_int(g, 0)),
                     l->framing.layout->count);
}

static void finish_result(const ragged_loop *l, const ir_port *port, ir_value *y, ir_value *order) {
    rewriter *r = l->p->rows.r;
    if (axis_of(&l->p->rows, port->result) == WHOLE)
        rewrite_as(r, port->result, ir_reshape(r->g, y, rewritten_type(r, &port->result->type)));
    else if (port->kind == PORT_CARRY)
        rewrite_as(r, port->result, ir_take(r->g, y, 0, ir_argsort(r->g, order, 0, false)));
    else
        settle_packed(l->p, port->result, l->framing, y);
}

static ir_value *scanned(const ragged_loop *l, const ir_port *port) {
    rewriter *r = l->p->rows.r;
    if (axis_of(&l->p->rows, port->param) == WHOLE) return rewritten(r, port->init);
    return ir_squeeze(
        r->g, packed(l->p, port->init, (framing){l->framing.layout, port->init->type.dims[0]}), 1);
}

void build_ragged_loop(packer *p, const ir_control *loop) {
    rewriter *r = p->rows.r;
    ir_graph *g = r->g;
    ragged_loop l = {p, loop, framing_of_loop(p, loop)};
    ir_port *const *ports = loop->ports.at;
    int count = loop->ports.count;
    ir_value **values =
        ARENA_NEW(r->scratch, ir_value *, count); /* first inits, and then results */
    if (ir_failed(g) || !note_ragged_loop(p, loop)) return;
    build_layout(p, l.framing.layout);
    ir_value *order = table_of(p, l.framing.layout, PACKED_ORDER);
    for (int i = 0; i < count; i++)
        if (ports[i]->kind == PORT_SCAN) values[i] = scanned(&l, ports[i]);
    copier_init(&l.body, &p->rows, order->type.dims[0], ir_int(g, 0), order->type.dims[0]);
    open_group(&l, order);
    l.body.size = l.body.order->type.dims[0];
    for (int i = 0; i < count; i++)
        if (ports[i]->kind == PORT_CARRY)
            values[i] = l.body.inner.pass(&l.body.inner, ports[i], ports[i]->init, false);
    open_trips(&l, values);
    if (ir_failed(g)) return;
    copy_body(&l);
    for (int i = 0; i < count; i++)
        if (ports[i]->result) values[i] = leave_trips(&l, ports[i]);
    control_close(g, l.trips);
    for (int i = 0; l.groups && i < count; i++)
        if (ports[i]->result) values[i] = leave_group(&l, ports[i], values[i]);
    control_close(g, l.groups);
    for (int i = 0; i < count && !ir_failed(g); i++)
        if (ports[i]->result) finish_result(&l, ports[i], values[i], order);
}
