/* The gradient of a loop is a loop over the same trips, last first. That of a case is a case on the
   same selector: masking would not do, as the untaken side may hold an infinite derivative. */
#include "grad/reverse.h"

/* ---- Loops */

ir_value **carry_cotangents(frame *f, const ir_control *loop, int port_count, ir_control *back) {
    ir_value **carries = ARENA_NEW(f->scratch, ir_value *, port_count);
    f->g->region = back->node->region;
    for (int i = 0; carries && i < port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (port->kind != PORT_CARRY || !is_active(f->activity, port->param)) continue;
        carries[i] =
            loop_carry(f->g, back, dense_cotangent(f, port->result), loop_varying(port->param));
        if (carries[i]->port) carries[i]->port->has_rows = port->has_rows;
    }
    f->g->region = back->regions;
    return carries;
}

/* Every trip's rows, one after another; duplicates are kept. */
static ir_value *collect_rows(ir_graph *g, ir_control *back, ir_value *rows, bool in_stack) {
    if (in_stack) return loop_stack(g, back, rows);
    ir_value *saved = loop_carry(g, back, ir_zeros(g, type_list_of(&rows->type)), 0);
    return loop_yield(g, saved, ir_list_set(g, saved, back->index, rows, false));
}

static ir_value *join_rows(ir_graph *g, const ir_control *back, ir_value *all, ir_type row_type) {
    if (all->type.depth) return ir_list_concat(g, all, ir_dim_of(back->count), row_type);
    return ir_reshape(g, all, type_with(row_type, 0, dim_product(g, &all->type, 0, 2)));
}

void close_backward_loop(frame *body, const ir_control *loop, ir_control *back) {
    ir_graph *g = body->g;
    frame *f = body->outer;
    typedef struct capture {
        ir_value *x, *sum;
        op_piece rows;
    } capture;
    VEC(capture) captures = {0};
    FOR_EACH (cotangent *, entry, body->credited) {
        const cotangent *c = *entry;
        if (ir_is_local(c->of, loop->regions)) continue;
        capture k = {.x = c->of, .rows = cotangent_rows(body, c)};
        if (k.rows.value) {
            bool in_stack = loop_can_stack(back, k.rows.value) && loop_can_stack(back, k.rows.at);
            k.rows.value = collect_rows(g, back, k.rows.value, in_stack);
            k.rows.at = collect_rows(g, back, k.rows.at, in_stack);
        }
        if (!cotangent_is_rows(c)) {
            g->region = f->backward;
            ir_value *sum = loop_carry(g, back, ir_zeros(g, primal_type(f, &k.x->type)), 0);
            g->region = body->backward;
            k.sum =
                loop_yield(g, sum, ir_refine(g, cotangent_add_to(body, sum, c, true), sum->type));
        }
        VEC_PUSH(f->scratch, captures, k);
    }
    control_close(g, back);
    FOR_EACH (capture, k, captures) {
        credit(f, k->x, k->sum);
        if (!k->rows.value) continue;
        k->rows.value = join_rows(g, back, k->rows.value, primal_type(f, &k->x->type));
        k->rows.at = join_rows(g, back, k->rows.at, (ir_type){.dtype = GY_I64, .rank = 1});
        credit_piece(f, k->x, k->rows);
    }
}

/* The cotangent of what a loop scanned, whose entries past the last trip were not read. */
static void credit_scanned(frame *f, ir_value *xs, ir_value *stack) {
    if (dim_same(primal_type(f, &xs->type).dims[0], stack->type.dims[0]))
        credit(f, xs, stack);
    else
        credit_piece(f, xs, (op_piece){PIECE_SLICE, 0, ir_int(f->g, 0), stack});
}

void credit_first_values(frame *f, const ir_control *loop, int port_count, ir_value *const *ends) {
    for (int i = 0; i < port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (ends[i] && port->kind == PORT_SCAN) credit_scanned(f, port->init, ends[i]);
        if (ends[i] && port->kind == PORT_CARRY)
            credit(f, port->init, ir_refine(f->g, ends[i], primal_type(f, &port->init->type)));
    }
}

ir_value *scan_cotangent(frame *f, const ir_port *port, ir_control *back) {
    if (port->kind != PORT_STACK || !cotangent_of(f, port->result)) return NULL;
    f->g->region = f->backward;
    ir_value *dy = loop_scan(f->g, back, dense_cotangent(f, port->result));
    f->g->region = back->regions;
    return dy;
}

ir_value *yield_cotangent(frame *body, const ir_port *port, ir_value *param, ir_value *carry,
                          ir_control *back) {
    if (carry) return loop_yield(body->g, carry, dense_cotangent(body, param));
    if (port->kind != PORT_SCAN || !cotangent_of(body, param)) return NULL;
    return loop_stack(body->g, back, dense_cotangent(body, param));
}

void reverse_loop(frame *f, ir_control *loop) {
    ir_graph *g = f->g;
    int port_count = loop->ports.count;
    ir_control *back = loop_open(g, primal(f, loop->count), NULL, !loop->reverse);
    ir_value **ends = back ? carry_cotangents(f, loop, port_count, back) : NULL;
    if (!ends) return;
    back->lean = loop->lean;
    back->lengths = loop->lengths ? primal(f, loop->lengths) : NULL;
    back->family = loop->family;
    back->mapping = loop->mapping;

    frame body = frame_inside(f, loop->regions);
    for (int i = 0; i < port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        ir_value *dy = ends[i] ? ends[i] : scan_cotangent(f, port, back);
        if (dy)
            credit(&body, port->yields[0],
                   ir_refine(g, dy, primal_type(&body, &port->yields[0]->type)));
    }
    reverse_region(&body);

    for (int i = 0; i < port_count; i++)
        ends[i] =
            yield_cotangent(&body, loop->ports.at[i], loop->ports.at[i]->param, ends[i], back);
    close_backward_loop(&body, loop, back);
    credit_first_values(f, loop, port_count, ends);
}

/* ---- Cases */

/* One branch's cotangent for x as rows: none, its own, or all of a dense one. */
static op_piece as_rows(frame *f, ir_value *x) {
    const cotangent *c = cotangent_of(f, x);
    if (c && cotangent_is_rows(c)) return cotangent_rows(f, c);
    ir_type type = primal_type(f, &x->type);
    ir_value *values = c ? dense_cotangent(f, x) : ir_zeros(f->g, type_with(type, 0, dim_fixed(0)));
    return (op_piece){PIECE_ROWS, 0, ir_iota(f->g, values->type.dims[0]), values};
}

static op_piece merge_cotangents(frame *branches, ir_control *back, ir_value *x) {
    ir_graph *g = branches->g;
    int count = back->region_count;
    bool sparse = false;
    for (int b = 0; b < count; b++) {
        const cotangent *c = cotangent_of(&branches[b], x);
        sparse = sparse || (c && cotangent_is_rows(c));
    }
    ir_value **values = ARENA_NEW(branches->scratch, ir_value *, 2 * count);
    if (!values) return (op_piece){0};
    for (int b = 0; b < count; b++) {
        case_enter(g, back, b);
        op_piece piece = sparse ? as_rows(&branches[b], x) : (op_piece){0};
        values[b] = sparse ? piece.value : dense_cotangent(&branches[b], x);
        values[count + b] = piece.at;
    }
    if (!sparse) return (op_piece){.value = case_merge(g, back, values)};
    return (op_piece){PIECE_ROWS, 0, case_merge(g, back, values + count),
                      case_merge(g, back, values)};
}

/* Whether the branches read x only in parts, at places that are found at run time. */
static bool read_in_parts(const frame *branches, int count, const ir_value *x) {
    for (int b = 0; b < count; b++) {
        const cotangent *c = cotangent_of(&branches[b], x);
        if (!c) continue;
        FOR_EACH (op_piece, piece, c->pieces)
            if (piece->kind == PIECE_ROWS || piece->at->data) return false;
        if (c->dense) return false;
    }
    return true;
}

/* One branch's piece of x's cotangent, for which the others give an empty one. */
static op_piece merge_piece(frame *branches, ir_control *back, int owner, const ir_value *x,
                            op_piece piece) {
    ir_graph *g = branches->g;
    int count = back->region_count;
    ir_value **values = ARENA_NEW(branches->scratch, ir_value *, 2 * count);
    if (!values) return (op_piece){0};
    for (int b = 0; b < count; b++) {
        case_enter(g, back, b);
        ir_type empty = type_with(primal_type(&branches[b], &x->type), piece.axis, dim_fixed(0));
        ir_value *nowhere = piece.kind == PIECE_SLICE ? ir_int(g, 0) : ir_iota(g, dim_fixed(0));
        values[b] = b == owner ? piece.value : ir_zeros(g, empty);
        values[count + b] = b == owner ? piece.at : nowhere;
    }
    piece.at = case_merge(g, back, values + count);
    piece.value = case_merge(g, back, values);
    return piece;
}

/* Parts stay parts, or a branch in a loop would cost the whole of x on every trip. */
static void credit_capture(frame *branches, ir_control *back, ir_value *x, frame *merged) {
    if (!read_in_parts(branches, back->region_count, x)) {
        credit_piece(merged, x, merge_cotangents(branches, back, x));
        return;
    }
    for (int b = 0; b < back->region_count; b++) {
        const cotangent *c = cotangent_of(&branches[b], x);
        if (!c) continue;
        FOR_EACH (op_piece, piece, c->pieces)
            credit_piece(merged, x, merge_piece(branches, back, b, x, *piece));
    }
}

void reverse_case(frame *f, ir_control *c) {
    ir_graph *g = f->g;
    int port_count = c->ports.count;
    frame *branches = ARENA_NEW(f->scratch, frame, c->region_count);
    ir_control *back = branches ? case_open(g, primal(f, c->selector), c->region_count) : NULL;
    if (!back) return;
    for (int b = 0; b < c->region_count; b++) {
        case_enter(g, back, b);
        frame *branch = &branches[b];
        *branch = frame_inside(f, &c->regions[b]);
        for (int i = 0; i < port_count; i++) {
            const ir_port *port = c->ports.at[i];
            cotangent *dy = cotangent_of(f, port->result);
            ir_value *y = port->yields[b];
            if (dy && type_same(&y->type, &port->result->type))
                credit_all(branch, y, dy);
            else if (dy && is_active(f->activity, y))
                credit(
                    branch, y,
                    ir_refine(g, dense_cotangent(f, port->result), primal_type(branch, &y->type)));
        }
        reverse_region(branch);
    }

    frame merged = frame_inside(f, NULL); /* holds the credits until the case is closed */
    for (int b = 0; b < c->region_count; b++)
        for (int i = 0; i < branches[b].credited.count; i++) {
            ir_value *x = branches[b].credited.at[i]->of;
            if (!ir_is_local(x, &c->regions[b]) && !cotangent_of(&merged, x))
                credit_capture(branches, back, x, &merged);
        }
    control_close(g, back);
    FOR_EACH (cotangent *, sum, merged.credited) credit_all(f, (*sum)->of, *sum);
}
