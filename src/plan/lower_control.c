/* Lowers loops and cases. A carry has one slot or place, which its parameter and its result
   share; what was not computed there is moved there at the end of the trip. */
#include "plan/lower.h"
#include "plan/nests.h"

#define FOR_EACH_PORT(port, c, of_kind)                                                            \
    FOR_EACH (ir_port *, port##_at, (c)->ports)                                                    \
        for (const ir_port *port = *port##_at; port && port->kind == (of_kind); port = NULL)

static int slot_true(planner *p) {
    slot yes = {0};
    yes.b = true;
    return slot_constant(p, yes);
}

/* Copies a tensor to storage that is given its size now. */
static void refill(planner *p, storage *s, const ir_type *type, place from) {
    storage_allocate(p, s, slot_bytes(p, type), bound_of_bytes(p, type), false);
    emit_copy(p, type, place_dense(p, s, s->base, 0, type), from);
}

static void settle_dense(planner *p, const ir_value *x, storage *s) {
    settle(p, x, place_dense(p, s, s->base, 0, &x->type));
}

/* ---- Before a loop */

static void start_carry(planner *p, const task *t, const ir_port *port) {
    const ir_value *init = port->init;
    fact *param = fact_of(p, port->param);
    if (in_slot(init)) {
        emit_move(p, &init->type, slot_of(p, port->param), slot_of(p, init));
        fact_of(p, port->result)->slot = param->slot;
        return;
    }
    place from = place_of(p, init), at = from;
    if (loop_varying(port->param)) {
        at.storage = storage_new(p, false, 0);
        refill(p, at.storage, &init->type, from);
    } else if (!may_take(p, from) || !place_is_dense(p, from, &init->type)) {
        at = place_new(p, &init->type);
        emit_copy(p, &init->type, at, from);
    }
    param->place = at;
    at.storage->busy_until = t->end;
}

/* With a condition, the number of trips is not known, and a stack grows as it goes. */
static void start_stack(planner *p, const ir_control *c, const ir_port *port) {
    if (!c->enter) {
        destination(p, port->result, &(writer){.layout = WRITES_ENTRIES});
        return;
    }
    storage *s = storage_new(p, false, 0);
    storage_allocate(p, s, slot_int(p, 0), 0, false);
    settle_dense(p, port->result, s);
}

/* ---- A trip */

static void begin_trip(planner *p, const ir_control *c, int index) {
    FOR_EACH_PORT(port, c, PORT_CARRY) {
        place at = fact_of(p, port->param)->place;
        if (in_slot(port->param)) continue;
        at.storage->busy_until = 0;
        if (loop_varying(port->param))
            settle_dense(p, port->param, at.storage);
        else
            settle(p, port->param, at);
    }
    FOR_EACH_PORT(port, c, PORT_SCAN) {
        place xs = place_of(p, port->init);
        if (in_slot(port->param))
            emit_transfer(p, STEP_LOAD, &port->param->type, slot_of(p, port->param), xs, index,
                          xs.at.strides[0]);
        else
            settle(p, port->param, place_entry(p, xs, &port->init->type, index));
    }
    FOR_EACH_PORT(port, c, PORT_STACK) {
        place stack = place_of(p, port->result);
        const ir_type *row = &port->yields[0]->type;
        if (c->enter) {
            int bytes = slot_apply(p, &op_size_mul, slot_apply(p, &op_add, index, slot_int(p, 1)),
                                   slot_bytes(p, row));
            storage_allocate(p, stack.storage, bytes, bound_of_bytes(p, &port->result->type), true);
        }
        if (row->rank)
            fact_of(p, port->result)->part = place_entry(p, stack, &port->result->type, index);
    }
}

static bool tensor_moves(planner *p, const ir_port *port) {
    const ir_value *next = port->yields[0];
    if (in_slot(next)) return false;
    return !type_same_shape(&next->type, &port->param->type) ||
           !place_same(place_of(p, next), place_of(p, port->param), &next->type);
}

/* All carries change at once, so a value that lies in one which is about to be overwritten is set
   aside first. Tensors go before scalars, which may be their sizes or their elements. */
static void move_tensors(planner *p, const ir_control *c) {
    map overwritten = {0};
    place *sources = ARENA_NEW(p->scratch, place, c->ports.count);
    if (!sources) return;
    FOR_EACH_PORT(port, c, PORT_CARRY)
    if (tensor_moves(p, port))
        map_put(&overwritten, p->scratch, (uintptr_t)place_of(p, port->param).storage, p);
    for (int i = 0; i < c->ports.count; i++) {
        const ir_port *port = c->ports.at[i];
        if (port->kind != PORT_CARRY || !tensor_moves(p, port)) continue;
        place from = sources[i] = place_of(p, port->yields[0]);
        if (map_get(&overwritten, (uintptr_t)from.storage))
            sources[i] = place_new(p, &port->yields[0]->type);
        emit_copy(p, &port->yields[0]->type, sources[i], from);
    }
    for (int i = 0; i < c->ports.count; i++) {
        const ir_port *port = c->ports.at[i];
        if (port->kind != PORT_CARRY || in_slot(port->param)) continue;
        place to = place_of(p, port->param);
        touch(p, to);
        if (sources[i].storage && loop_varying(port->param))
            refill(p, to.storage, &port->yields[0]->type, sources[i]);
        else if (sources[i].storage)
            emit_copy(p, &port->param->type, to, sources[i]);
    }
}

static int set_aside(planner *p, const map *overwritten, const ir_value *x) {
    int r = slot_of(p, x);
    if (!map_get(overwritten, (uint64_t)r)) return r;
    int copy = slot_new(p, &x->type);
    emit_move(p, &x->type, copy, r);
    return copy;
}

/* Returns the slot that says whether to go on. */
static int move_slots(planner *p, const ir_control *c) {
    map overwritten = {0};
    int *sources = ARENA_NEW(p->scratch, int, c->ports.count);
    FOR_EACH_PORT(port, c, PORT_CARRY)
    if (in_slot(port->param) && slot_of(p, port->yields[0]) != slot_of(p, port->param))
        map_put(&overwritten, p->scratch, (uint64_t)slot_of(p, port->param), p);
    int again = c->again ? set_aside(p, &overwritten, c->again) : slot_true(p);
    for (int pass = 0; sources && pass < 2; pass++)
        for (int i = 0; i < c->ports.count; i++) {
            const ir_port *port = c->ports.at[i];
            if (port->kind != PORT_CARRY || !in_slot(port->param)) continue;
            if (pass == 0)
                sources[i] = set_aside(p, &overwritten, port->yields[0]);
            else
                emit_move(p, &port->param->type, slot_of(p, port->param), sources[i]);
        }
    return again;
}

static int end_trip(planner *p, const ir_control *c, int index) {
    FOR_EACH_PORT(port, c, PORT_STACK) {
        const ir_value *y = port->yields[0];
        place stack = place_of(p, port->result);
        if (in_slot(y))
            emit_transfer(p, STEP_STORE, &y->type, slot_of(p, y), stack, index,
                          stack.at.strides[0]);
        else
            emit_copy(p, &y->type, fact_of(p, port->result)->part, place_of(p, y));
    }
    FOR_EACH_PORT(port, c, PORT_PART)
    emit_copy(p, &port->yields[0]->type, port_part(p, port), place_of(p, port->yields[0]));
    move_tensors(p, c);
    return move_slots(p, c);
}

static void finish_carry(planner *p, const ir_port *port) {
    if (in_slot(port->param)) return;
    place at = place_of(p, port->param);
    at.storage->busy_until = 0;
    if (loop_varying(port->param))
        settle_dense(p, port->result, at.storage);
    else
        settle(p, port->result, at);
}

static step *open_loop(planner *p, const ir_control *c) {
    const ir_type size = type_scalar(GY_I64);
    loop_work loop = {slot_of(p, c->index),
                      c->limit ? slot_of(p, c->limit) : slot_int(p, INT64_MAX),
                      c->enter ? slot_of(p, c->enter) : slot_true(p), .reverse = c->reverse,
                      .first_step = c->first_step ? slot_of(p, c->first_step) : 0};
    if (c->enter) fact_of(p, c->count)->slot = loop.index;
    emit_move(p, &size, loop.index,
              c->reverse ? slot_apply(p, &op_add, loop.limit, slot_int(p, -1)) : slot_int(p, 0));
    return emit(p, (step){STEP_LOOP, .block_count = 1, .loop = loop});
}

static step *open_rows(planner *p, const ir_control *c) {
    const ir_parts *parts = &c->parts;
    rows_work rows = {slot_of(p, parts->count),
                      slot_of(p, parts->work),
                      parts->most,
                      parts->unit,
                      slot_of(p, c->index),
                      slot_of(p, parts->first),
                      slot_of(p, parts->size)};
    p->plan->has_rows = p->is_in_rows = true;
    return emit(p, (step){STEP_ROWS, .block_count = 1, .rows = rows});
}

static void lower_loop(planner *p, const task *t) {
    const ir_control *c = t->node->control;
    FOR_EACH_PORT(port, c, PORT_STACK) start_stack(p, c, port);
    FOR_EACH_PORT(port, c, PORT_PART) destination(p, port->result, &(writer){.layout = WRITES_ANY});
    FOR_EACH_PORT(port, c, PORT_CARRY) start_carry(p, t, port);
    step *made = control_is_parts(c) ? open_rows(p, c) : open_loop(p, c);
    if (!made || !VEC_PUSH(p->scratch, p->loops, t)) return;
    enter_block(p, made, 0);
    p->region = c->regions;
    p->now = t->blocks->begin;
    begin_trip(p, c, slot_of(p, c->index));
    lower_block(p, t->blocks);
    if (planner_failed(p)) return;
    int again = end_trip(p, c, slot_of(p, c->index));
    if (made->kind == STEP_LOOP) made->loop.again = again;
    if (made->kind == STEP_ROWS) p->is_in_rows = false;

    leave_blocks(p, made);
    p->loops.count--;
    p->region = t->node->region;
    p->now = t->end;
    FOR_EACH_PORT(port, c, PORT_CARRY) finish_carry(p, port);
}

/* ---- Cases */

/* A merge whose size differs between the branches gets its memory in each of them. */
static bool is_sized_inside(const ir_port *port) {
    const ir_type *type = &port->result->type;
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].of && type->dims[i].of->node == port->result->node) return true;
    return false;
}

static void end_branch(planner *p, const ir_control *c, int branch) {
    FOR_EACH_PORT(port, c, PORT_MERGE) {
        const ir_value *y = port->yields[branch];
        const fact *result = fact_of(p, port->result);
        if (in_slot(y))
            emit_move(p, &y->type, slot_of(p, port->result), slot_of(p, y));
        else if (is_sized_inside(port))
            refill(p, result->part.storage, &y->type, place_of(p, y));
        else
            emit_copy(p, &y->type, result->place, place_of(p, y));
    }
}

static void lower_case(planner *p, const task *t) {
    const ir_control *c = t->node->control;
    FOR_EACH_PORT(port, c, PORT_MERGE) {
        if (is_sized_inside(port))
            fact_of(p, port->result)->part.storage = storage_new(p, false, 0);
        else if (!in_slot(port->result))
            destination(p, port->result, &(writer){.layout = WRITES_DENSE});
    }
    step *made = emit(
        p, (step){STEP_CASE, .block_count = c->region_count, .selector = slot_of(p, c->selector)});
    for (int b = 0; b < c->region_count && !planner_failed(p); b++) {
        enter_block(p, made, b);
        p->region = &c->regions[b];
        lower_block(p, &t->blocks[b]);
        if (!planner_failed(p)) end_branch(p, c, b);
    }
    if (planner_failed(p)) return;
    leave_blocks(p, made);
    p->region = t->node->region;
    p->now = t->end;
    FOR_EACH_PORT(port, c, PORT_MERGE)
    if (is_sized_inside(port))
        settle_dense(p, port->result, fact_of(p, port->result)->part.storage);
}

void lower_control(planner *p, const task *t) {
    if (control_is_loop(t->node->control))
        lower_loop(p, t);
    else
        lower_case(p, t);
}
