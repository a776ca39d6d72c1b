/* Lowers loops and cases. A carry has one register or place, which its parameter and its result
   share; what was not computed there is moved there at the end of the trip. */
#include "plan/planner.h"

#define FOR_EACH_PORT(port, c, of_kind)                                                            \
    FOR_EACH (ir_port *, port##_at, (c)->ports)                                                    \
        for (const ir_port *port = *port##_at; port && port->kind == (of_kind); port = NULL)

static int reg_true(planner *p) {
    reg yes = {0};
    yes.b = true;
    return reg_constant(p, yes);
}

/* Copies a tensor to storage that is given its size now. */
static void refill(planner *p, storage *s, const ir_type *type, place from) {
    storage_allocate(p, s, I_ALLOCATE, reg_bytes(p, type), bound_of_bytes(p, type));
    emit_copy(p, type, place_dense(p, s, s->base, 0, type), from);
}

static void settle_dense(planner *p, const ir_value *x, storage *s) {
    settle(p, x, place_dense(p, s, s->base, 0, &x->type));
}

/* ---- Before a loop */

static void start_carry(planner *p, const task *t, const ir_port *port) {
    const ir_value *init = port->init;
    fact *param = fact_of(p, port->param);
    if (in_register(init)) {
        emit_move(p, &init->type, reg_of(p, port->param), reg_of(p, init));
        fact_of(p, port->result)->reg = param->reg;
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
        destination(p, port->result, &(writer){.layout = WRITES_DENSE});
        return;
    }
    storage *s = storage_new(p, false, 0);
    storage_allocate(p, s, I_ALLOCATE, reg_int(p, 0), 0);
    settle_dense(p, port->result, s);
}

/* ---- A trip */

static void begin_trip(planner *p, const ir_control *c, int index) {
    FOR_EACH_PORT(port, c, PORT_CARRY) {
        place at = fact_of(p, port->param)->place;
        if (in_register(port->param)) continue;
        at.storage->busy_until = 0;
        if (loop_varying(port->param))
            settle_dense(p, port->param, at.storage);
        else
            settle(p, port->param, at);
    }
    FOR_EACH_PORT(port, c, PORT_SCAN) {
        place xs = place_of(p, port->init);
        if (in_register(port->param))
            emit_transfer(p, I_LOAD_1, &port->param->type, reg_of(p, port->param), xs, index,
                          xs.at.strides[0]);
        else
            settle(p, port->param, place_entry(p, xs, &port->init->type, index));
    }
    FOR_EACH_PORT(port, c, PORT_STACK) {
        place stack = place_of(p, port->result);
        const ir_type *row = &port->yields[0]->type;
        if (c->enter) {
            int bytes = reg_apply(p, I_SIZE_MUL, reg_apply(p, I_ADD, index, reg_int(p, 1)),
                                  reg_bytes(p, row));
            storage_allocate(p, stack.storage, I_GROW, bytes,
                             bound_of_bytes(p, &port->result->type));
        }
        if (row->rank)
            fact_of(p, port->result)->part = place_entry(p, stack, &port->result->type, index);
    }
}

static void emit_choice(planner *p, opcode op, const ir_control *c, place lengths, int index) {
    strided at = touch(p, lengths);
    emit(p, (instruction){
                op, 0, at.base, index, reg_of_dim(p, c->lengths->type.dims[0]), {at.offset}});
}

/* Finished rows get zeros in each stack that anything is going to read there. */
static void choose_rows(planner *p, const ir_control *c, place lengths, int index) {
    emit_choice(p, I_FINISHED_ROWS, c, lengths, index);
    place zeros = {&p->foreign, {REG_SELF, reg_int(p, 0) * (int64_t)sizeof(reg), {0}}};
    for (int i = 0; i < GY_MAX_RANK; i++) zeros.at.strides[i] = reg_int(p, 0);
    FOR_EACH_PORT(port, c, PORT_STACK) {
        const fact *stack = fact_of(p, port->result);
        if (stack->sparing_uses < p->uses[port->result->id])
            emit_copy(p, &port->yields[0]->type, stack->part, zeros);
    }
    emit_choice(p, I_ACTIVE_ROWS, c, lengths, index);
}

static bool tensor_moves(planner *p, const ir_port *port) {
    const ir_value *next = port->yields[0];
    if (in_register(next)) return false;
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
        if (port->kind != PORT_CARRY || in_register(port->param)) continue;
        place to = place_of(p, port->param);
        touch(p, to);
        if (sources[i].storage && loop_varying(port->param))
            refill(p, to.storage, &port->yields[0]->type, sources[i]);
        else if (sources[i].storage)
            emit_copy(p, &port->param->type, to, sources[i]);
    }
}

static int set_aside(planner *p, const map *overwritten, const ir_value *x) {
    int r = reg_of(p, x);
    if (!map_get(overwritten, (uint64_t)r)) return r;
    int copy = reg_new(p, &x->type);
    emit_move(p, &x->type, copy, r);
    return copy;
}

/* Returns the register that says whether to go on. */
static int move_registers(planner *p, const ir_control *c) {
    map overwritten = {0};
    int *sources = ARENA_NEW(p->scratch, int, c->ports.count);
    FOR_EACH_PORT(port, c, PORT_CARRY)
    if (in_register(port->param) && reg_of(p, port->yields[0]) != reg_of(p, port->param))
        map_put(&overwritten, p->scratch, (uint64_t)reg_of(p, port->param), p);
    int again = c->again ? set_aside(p, &overwritten, c->again) : reg_true(p);
    for (int pass = 0; sources && pass < 2; pass++)
        for (int i = 0; i < c->ports.count; i++) {
            const ir_port *port = c->ports.at[i];
            if (port->kind != PORT_CARRY || !in_register(port->param)) continue;
            if (pass == 0)
                sources[i] = set_aside(p, &overwritten, port->yields[0]);
            else
                emit_move(p, &port->param->type, reg_of(p, port->param), sources[i]);
        }
    return again;
}

static int end_trip(planner *p, const ir_control *c, int index) {
    FOR_EACH_PORT(port, c, PORT_STACK) {
        const ir_value *y = port->yields[0];
        place stack = place_of(p, port->result);
        if (in_register(y))
            emit_transfer(p, I_STORE_1, &y->type, reg_of(p, y), stack, index, stack.at.strides[0]);
        else
            emit_copy(p, &y->type, fact_of(p, port->result)->part, place_of(p, y));
    }
    move_tensors(p, c);
    return move_registers(p, c);
}

static void finish_carry(planner *p, const ir_port *port) {
    if (in_register(port->param)) return;
    place at = place_of(p, port->param);
    at.storage->busy_until = 0;
    if (loop_varying(port->param))
        settle_dense(p, port->result, at.storage);
    else
        settle(p, port->result, at);
}

/* Is true if the loop is to fork. */
static bool note_site(planner *p, const ir_control *c, int index, ir_dim *rows) {
    loop_site site = {index, c->first_step ? reg_of(p, c->first_step) : -1,
                      why_not_split(p, c, rows), skips_rows(p, c)};
    loop_site *kept = arena_copy(&p->plan->arena, &site, sizeof site);
    if (kept) map_put(&p->plan->loops, &p->plan->arena, (uintptr_t)c->node, kept);
    return !site.why_not_split;
}

/* Threads cannot allocate, and what the body needs is known only once it has been lowered. So the
   code that allocates comes last, and runs first: `detour` jumps to it. */
static void finish_fork(planner *p, int detour, int fork) {
    p->forked = NULL;
    p->plan->forks = true;
    land(p, fork);
    int exit = emit(p, (instruction){I_JUMP});
    land(p, detour);
    FOR_EACH (struct request, r, p->requests)
        storage_allocate(p, r->storage, I_ALLOCATE, reg_bytes(p, &r->type),
                         bound_of_bytes(p, &r->type));
    p->requests.count = p->spares.count = 0;
    emit(p, (instruction){I_JUMP, .n = detour + 1});
    land(p, exit);
}

void lower_loop(planner *p, const task *t) {
    const ir_control *c = t->node->control;
    const ir_type size = type_scalar(GY_I64);
    FOR_EACH_PORT(port, c, PORT_STACK) start_stack(p, c, port);
    FOR_EACH_PORT(port, c, PORT_CARRY) start_carry(p, t, port);
    int index = reg_of(p, c->index), limit = c->limit ? reg_of(p, c->limit) : reg_int(p, INT64_MAX);
    if (c->enter) fact_of(p, c->count)->reg = index;
    emit_move(p, &size, index,
              c->reverse ? reg_apply(p, I_ADD, limit, reg_int(p, -1)) : reg_int(p, 0));
    place lengths = skips_rows(p, c) ? dense_place_of(p, c->lengths) : (place){0};
    ir_dim rows = dim_fixed(0);
    bool forks = note_site(p, c, index, &rows);
    bool by_rows = forks || lengths.storage;
    int start = by_rows ? emit(p, (instruction){I_BY_ROWS}) : 0;
    int detour = forks ? emit(p, (instruction){I_JUMP}) : 0;
    int skip =
        emit(p, (instruction){I_ENTER, 0, c->enter ? reg_of(p, c->enter) : reg_true(p), limit});

    if (forks && lengths.storage) emit_choice(p, I_ACTIVE_ROWS, c, lengths, index);
    int fork = forks ? emit(p, (instruction){I_FORK, 0, reg_of_dim(p, rows), limit}) : 0;
    if (forks) p->forked = t;
    int top = p->plan->code.count;
    if (!VEC_PUSH(p->scratch, p->loops, t)) return;
    p->region = c->regions;
    p->now = t->blocks->begin;
    begin_trip(p, c, index);
    if (lengths.storage) choose_rows(p, c, lengths, index);
    lower_block(p, t->blocks);
    if (planner_failed(p)) return;
    int again = end_trip(p, c, index);
    emit(p, (instruction){c->reverse ? I_PREVIOUS : I_NEXT, index, again, limit, 0, {top}});
    land(p, skip);

    p->loops.count--;
    p->region = t->node->region;
    p->now = t->end;
    if (forks) finish_fork(p, detour, fork);
    if (by_rows) {
        emit(p, (instruction){I_END});
        land(p, start);
    }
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
        if (in_register(y))
            emit_move(p, &y->type, reg_of(p, port->result), reg_of(p, y));
        else if (is_sized_inside(port))
            refill(p, result->part.storage, &y->type, place_of(p, y));
        else
            emit_copy(p, &y->type, result->place, place_of(p, y));
    }
}

void lower_case(planner *p, const task *t) {
    const ir_control *c = t->node->control;
    FOR_EACH_PORT(port, c, PORT_MERGE) {
        if (is_sized_inside(port))
            fact_of(p, port->result)->part.storage = storage_new(p, false, 0);
        else if (!in_register(port->result))
            destination(p, port->result, &(writer){.layout = WRITES_DENSE});
    }
    int selector = reg_of(p, c->selector), last = c->region_count - 1;
    int *exits = ARENA_NEW(p->scratch, int, c->region_count);
    for (int b = 0; b <= last && !planner_failed(p); b++) {
        opcode test = c->selector->type.dtype == GY_BOOL ? I_UNLESS : I_UNLESS_IS;
        int skip = b < last ? emit(p, (instruction){test, 0, selector, reg_int(p, b)}) : 0;
        p->region = &c->regions[b];
        lower_block(p, &t->blocks[b]);
        if (planner_failed(p)) return;
        end_branch(p, c, b);
        if (b == last) break;
        exits[b] = emit(p, (instruction){I_JUMP});
        land(p, skip);
    }
    for (int b = 0; b < last && !planner_failed(p); b++) land(p, exits[b]);
    p->region = t->node->region;
    p->now = t->end;
    FOR_EACH_PORT(port, c, PORT_MERGE)
    if (is_sized_inside(port))
        settle_dense(p, port->result, fact_of(p, port->result)->part.storage);
}
