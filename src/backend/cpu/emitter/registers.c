#include "backend/cpu/emitter/registers.h"

#include <limits.h>
#include <stddef.h>

static const body_node *node_of(const allocator *a, ref x) { return &a->body->nodes.at[x]; }
static int bank_of(const allocator *a, ref x) { return node_of(a, x)->form.lanes != 0; }

/* An integer is held whole, however little of it was loaded. */
static form held_form(const allocator *a, ref x) {
    return bank_of(a, x) ? node_of(a, x)->form : INTEGER;
}

/* Wide constants go first, which keeps each aligned. */
static void write_pool(allocator *a) {
    enum { NARROWEST = 16 };
    code *c = a->code;
    while (c->bytes.count % MEMORY_ALIGNMENT && !body_failed(a->body)) put_byte(c, 0);
    c->pool = c->bytes.count;
    for (int bytes = a->target->vector_bytes; bytes >= NARROWEST; bytes /= 2)
        for (ref x = 1; x < a->body->nodes.count; x++) {
            const body_node *n = node_of(a, x);
            if (n->op != P_CONSTANT || !n->form.lanes || !a->lives.of[x].uses ||
                size_max(bytes_of(n->form), NARROWEST) != bytes)
                continue;
            a->homes[x].offset = c->bytes.count;
            for (int at = 0; at < bytes; at += n->form.size)
                put_bytes(c, (uint64_t)n->n, n->form.size);
        }
}

bool allocator_init(allocator *a, code *c, const target *t, const body *b) {
    *a = (allocator){c, t, b, .frame_bytes = offsetof(frame, spilled)};
    a->homes = ARENA_NEW(b->arena, home, b->nodes.count);
    if (!lifetimes_find(&a->lives, b)) return false;
    for (ref x = 0; x < b->nodes.count; x++) {
        const body_node *n = node_of(a, x);
        a->homes[x].reg = n->op == P_ARGUMENT ? t->arguments[n->n] : NO_REGISTER;
        a->homes[x].is_saved = n->op == P_CONSTANT;
    }
    write_pool(a);
    return true;
}

location whereabouts(const allocator *a, ref x) {
    const home *h = &a->homes[x];
    if (h->reg != NO_REGISTER) return in_register(h->reg);
    if (node_of(a, x)->op != P_CONSTANT) return in_memory(a->target->arguments[1], h->offset);
    return bank_of(a, x) ? (location){IN_POOL, .n = h->offset} : immediate(node_of(a, x)->n);
}

/* ---- Taking and giving up registers */

static location room_in_frame(allocator *a, ref x) {
    home *h = &a->homes[x];
    if (!h->offset && a->free_offsets.count) {
        h->offset = a->free_offsets.at[--a->free_offsets.count];
    } else if (!h->offset) {
        h->offset = a->frame_bytes;
        a->frame_bytes += a->target->vector_bytes;
    }
    return in_memory(a->target->arguments[1], h->offset);
}

static void save(allocator *a, ref x) {
    if (!a->homes[x].is_saved)
        a->target->store(a->code, held_form(a, x), room_in_frame(a, x), a->homes[x].reg);
    a->homes[x].is_saved = true;
}

static void drop(allocator *a, ref x) {
    if (a->homes[x].reg == NO_REGISTER || node_of(a, x)->op == P_ARGUMENT) return;
    a->now.of[bank_of(a, x)][a->homes[x].reg] = 0;
    a->homes[x].reg = NO_REGISTER;
}

static int seat(allocator *a, ref x, int reg) {
    a->now.of[bank_of(a, x)][reg] = x;
    return a->homes[x].reg = reg;
}

static int register_in(const occupancy *o, int bank, ref x) {
    for (int reg = 0; reg < BANK_SIZE; reg++)
        if (o->of[bank][reg] == x) return reg;
    return NO_REGISTER;
}

static int wanted_register(const allocator *a, ref x) {
    return a->loop && x ? register_in(&a->loop->wanted, bank_of(a, x), x) : NO_REGISTER;
}

/* After the node at hand. */
static int next_use(allocator *a, ref x) {
    lifetime *life = &a->lives.of[x];
    while (*life->uses <= a->at) life->uses++;
    bool waits_for_next_trip = a->loop && *life->uses > a->loop->end &&
                               life->start < a->loop->start && wanted_register(a, x) >= 0;
    return waits_for_next_trip ? a->loop->end : *life->uses;
}

static uint32_t registers_for(const allocator *a, ref x) {
    const target *t = a->target;
    if (!bank_of(a, x)) return t->integers;
    return bytes_of(node_of(a, x)->form) == t->vector_bytes ? t->wide_vectors : t->vectors;
}

static uint32_t unused_in(const occupancy *o, int bank, uint32_t among) {
    for (uint32_t left = among; left; left &= left - 1)
        if (o->of[bank][__builtin_ctz(left)]) among &= ~(1U << __builtin_ctz(left));
    return among;
}

/* From the top, where the registers are that only some values can take. */
static int highest(uint32_t registers) { return BANK_SIZE - 1 - __builtin_clz(registers); }

static int take_register(allocator *a, ref x, int first_choice, int second_choice) {
    int bank = bank_of(a, x), farthest = -1, reg = 0;
    uint32_t allowed = registers_for(a, x) & ~a->locked[bank];
    uint32_t unused = unused_in(&a->now, bank, allowed);
    if (first_choice >= 0 && unused >> first_choice & 1) return seat(a, x, first_choice);
    if (second_choice >= 0 && unused >> second_choice & 1) return seat(a, x, second_choice);
    uint32_t unwanted = a->loop ? unused_in(&a->loop->wanted, bank, unused) : unused;
    if (unused) return seat(a, x, highest(unwanted ? unwanted : unused));
    for (; allowed; allowed &= allowed - 1) {
        int next = next_use(a, a->now.of[bank][__builtin_ctz(allowed)]);
        if (next > farthest) reg = __builtin_ctz(allowed);
        if (next > farthest) farthest = next;
    }
    save(a, a->now.of[bank][reg]);
    drop(a, a->now.of[bank][reg]);
    return seat(a, x, reg);
}

bool stays_in_memory(allocator *a, ref x) {
    enum { SOON = 64, SPARE = 3 };
    if (a->homes[x].reg != NO_REGISTER) return false;
    uint32_t unused = unused_in(&a->now, bank_of(a, x), registers_for(a, x));
    return next_use(a, x) - a->at > SOON || __builtin_popcount(unused) < SPARE;
}

int use(allocator *a, ref x) {
    location from = whereabouts(a, x);
    if (from.kind != IN_REGISTER)
        a->target->load(a->code, held_form(a, x),
                        take_register(a, x, wanted_register(a, x), NO_REGISTER), from);
    a->locked[bank_of(a, x)] |= 1U << a->homes[x].reg;
    return a->homes[x].reg;
}

static void drop_ended(allocator *a) {
    for (ref x = a->lives.ended[a->at]; x; x = a->lives.of[x].next_ended) drop(a, x);
    a->locked[0] = a->locked[1] = 0;
}

int give_register(allocator *a, ref x, ref heir) {
    int inherited = heir && bank_of(a, heir) == bank_of(a, x) ? a->homes[heir].reg : NO_REGISTER;
    drop_ended(a);
    return take_register(a, x, wanted_register(a, a->lives.of[x].carry), inherited);
}

void move_on(allocator *a) {
    drop_ended(a);
    for (ref x = a->lives.ended[a->at]; x; x = a->lives.of[x].next_ended) {
        /* A carry keeps its room, which it needs again in the next trip. */
        if (a->homes[x].offset && node_of(a, x)->op != P_CONSTANT && node_of(a, x)->op != P_CARRY)
            VEC_PUSH(a->body->arena, a->free_offsets, a->homes[x].offset);
    }
    a->at++;
}

void vacate(allocator *a) {
    for (int bank = 0; bank < BANKS; bank++)
        for (int reg = 0; reg < BANK_SIZE; reg++)
            if (a->now.of[bank][reg]) drop(a, a->now.of[bank][reg]);
}

/* ---- Loops */

/* The most values of the loop's own that are live at once; all registers, if it has another. */
static int pressure_in(const allocator *a, const loop_head *loop, int bank) {
    int live = 0, most = 0;
    for (int at = loop->start + 1; at < loop->end; at++) {
        const body_node *n = node_at(a, at);
        if (n->op == P_LOOP) return BANK_SIZE;
        for (ref x = a->lives.ended[at]; x; x = a->lives.of[x].next_ended)
            live -= bank_of(a, x) == bank && a->lives.of[x].start > loop->start;
        live += n->op < P_STORE && (n->form.lanes != 0) == bank;
        most = (int)size_max(most, live);
    }
    return most;
}

/* Gives x a register at the loop's head, if it can: the one that `source` is in. */
static bool want(const allocator *a, loop_head *loop, ref x, ref source) {
    int bank = bank_of(a, x), reg = a->homes[source].reg;
    uint32_t unused = unused_in(&loop->wanted, bank, registers_for(a, x));
    if (!unused || register_in(&loop->wanted, bank, x) >= 0) return false;
    uint32_t empty = unused_in(&a->now, bank, unused);
    loop->wanted.of[bank][reg >= 0 && unused >> reg & 1 ? reg : highest(empty ? empty : unused)] =
        x;
    return true;
}

static bool needs_register(const allocator *a, const body_node *user, int which) {
    const body_node *n = node_of(a, user->in[which]);
    bool is_immediate = n->op == P_CONSTANT && !n->form.lanes && which == 1;
    return user->in[which] && user->op != P_CARRY && n->op != P_ARGUMENT && !is_immediate;
}

/* The carries come first. Values from outside get what the loop's own leave over. */
static void plan_bank(const allocator *a, loop_head *loop, int bank) {
    enum { FOR_OPERANDS = 4 };
    int count = __builtin_popcount(bank ? a->target->wide_vectors : a->target->integers);
    int left = count - FOR_OPERANDS;
    FOR_EACH_CARRY(x, &a->lives, a->body, loop->start)
    if (bank_of(a, x) == bank && left > 0) left -= want(a, loop, x, node_of(a, x)->in[0]);
    left = count - pressure_in(a, loop, bank) - 1;
    for (int at = loop->start + 1; at <= loop->end && left > 0; at++)
        for (int i = 0; i < 4 && left > 0; i++) {
            ref x = node_at(a, at)->in[i];
            if (needs_register(a, node_at(a, at), i) && bank_of(a, x) == bank &&
                a->lives.of[x].start < loop->start)
                left -= want(a, loop, x, x);
        }
}

void plan_loop(allocator *a, loop_head *loop) {
    *loop = (loop_head){a->at, a->lives.repeat[a->at]};
    for (int bank = 0; bank < BANKS; bank++) {
        plan_bank(a, loop, bank);
        for (int reg = 0; reg < BANK_SIZE; reg++) {
            ref x = a->now.of[bank][reg];
            if (x && a->lives.of[x].end > a->at) save(a, x);
        }
    }
}

static bool is_carry_of(const allocator *a, const loop_head *loop, ref x) {
    return a->lives.of[x].start > loop->start;
}

/* Fills each register that no other move still has to read. False if there is none. */
static bool make_moves(allocator *a, int bank, ref *sources) {
    bool moved = false;
    for (int reg = 0; reg < BANK_SIZE; reg++) {
        ref x = sources[reg], tenant = a->now.of[bank][reg];
        bool is_read = false;
        for (int other = 0; x && tenant && tenant != x && other < BANK_SIZE; other++)
            is_read = is_read || sources[other] == tenant;
        if (!x || is_read) continue;
        if (tenant != x) a->target->load(a->code, held_form(a, x), reg, whereabouts(a, x));
        sources[reg] = 0;
        moved = true;
    }
    return moved;
}

/* The moves that are left form rings, each of which is cut by way of the frame. */
static void move_all(allocator *a, int bank, ref *sources) {
    for (int reg = 0; reg < BANK_SIZE; reg++) {
        while (sources[reg] && make_moves(a, bank, sources)) {
        }
        if (!sources[reg]) continue;
        save(a, a->now.of[bank][reg]);
        drop(a, a->now.of[bank][reg]);
        make_moves(a, bank, sources);
    }
}

void arrive(allocator *a, const loop_head *loop, bool is_first) {
    FOR_EACH_CARRY(x, &a->lives, a->body, loop->start) {
        if (register_in(&loop->wanted, bank_of(a, x), x) >= 0) continue;
        int reg = use(a, node_of(a, x)->in[!is_first]);
        a->target->store(a->code, held_form(a, x), room_in_frame(a, x), reg);
        a->locked[0] = a->locked[1] = 0;
    }
    occupancy sources = loop->wanted;
    for (int bank = 0; bank < BANKS; bank++) {
        for (ref *x = sources.of[bank]; x < sources.of[bank] + BANK_SIZE; x++)
            if (*x && is_carry_of(a, loop, *x)) *x = node_of(a, *x)->in[!is_first];
        move_all(a, bank, sources.of[bank]);
    }
    vacate(a);
    for (int bank = 0; bank < BANKS; bank++)
        for (int reg = 0; reg < BANK_SIZE; reg++) {
            ref x = loop->wanted.of[bank][reg];
            if (x && a->lives.of[x].end >= a->at) seat(a, x, reg);
        }
    FOR_EACH_CARRY(x, &a->lives, a->body, loop->start)
    a->homes[x].is_saved = register_in(&loop->wanted, bank_of(a, x), x) < 0;
}
