/* Makes random scripts that keep to the rules of body.h. */
#include "backend/cpu/emitter/script.h"
#include "backend/cpu/emitter/trials.h"

/* What is sure of a value's bits. Each of these promises more than the one before. */
typedef enum quality { ANY_NAN, EXACT, MASK } quality;

enum { MOST_NESTED = 3, ROOM_TO_FINISH = 1024, INDEX_BITS = 28 };

typedef struct generator {
    script *s;
    uint64_t *random;
    int vector_bytes;
    form favourite; /* with many values of one form, the registers run out */
    quality qualities[MOST_STEPS];
    int usable[MOST_STEPS], usable_count;
    int index; /* that several accesses share, or 0 */
    int results;
    int depth;
    unsigned writable; /* a bit for each area */
    bool is_straight;  /* there may be no label here */
} generator;

static int below(generator *g, int n) { return (int)random_below(g->random, n); }
static bool one_in(generator *g, int n) { return below(g, n) == 0; }
static bool is_full(const generator *g) { return g->s->count > MOST_STEPS - ROOM_TO_FINISH; }

static int add_step(generator *g, action s) {
    assert_true(g->s->count < MOST_STEPS);
    g->s->steps[g->s->count] = s;
    return g->s->count++;
}

static int add_value(generator *g, quality q, action s) {
    int x = add_step(g, s);
    g->qualities[x] = q;
    return g->usable[g->usable_count++] = x;
}

static form held_form(const generator *g, int x) {
    return g->s->steps[x].form.lanes ? g->s->steps[x].form : INTEGER;
}

static int add_constant(generator *g, form f, int64_t bits) {
    return add_value(g, bits == 0 || bits == -1 ? MASK : EXACT, (action){P_CONSTANT, f, .n = bits});
}

static int with_integer(generator *g, primitive op, int x, int64_t n) {
    return add_value(g, EXACT, (action){op, INTEGER, {x, add_constant(g, INTEGER, n)}});
}

static form vector_form(generator *g, int least_lanes) {
    if (g->favourite.lanes >= least_lanes && !one_in(g, 3)) return g->favourite;
    int size = 4 << below(g, 2), lanes = g->vector_bytes / size;
    while (lanes > least_lanes && one_in(g, 2)) lanes /= 2;
    return (form){(uint8_t)size, (uint8_t)lanes};
}

static form any_form(generator *g) { return one_in(g, 3) ? INTEGER : vector_form(g, 1); }

/* ---- Operands */

static int operand(generator *g, form f, quality least);

/* Gives every NaN the same bits. */
static int made_exact(generator *g, int x) {
    if (g->qualities[x] >= EXACT) return x;
    form f = held_form(g, x);
    int is_nan = add_value(g, MASK, (action){P_IS_NAN, f, {x}});
    return add_value(g, EXACT, (action){P_SELECT, f, {is_nan, add_constant(g, f, -2), x}});
}

static int add_comparison(generator *g, form f) {
    const primitive ops[] = {P_LESS, P_EQUAL, P_FLESS, P_FLESS_EQUAL, P_FEQUAL, P_IS_NAN};
    primitive op = ops[below(g, f.lanes ? LENGTH(ops) : 2)];
    quality least = op <= P_EQUAL ? EXACT : ANY_NAN;
    int a = operand(g, f, least), b = op == P_IS_NAN ? 0 : operand(g, f, least);
    return add_value(g, f.lanes ? MASK : EXACT, (action){op, f, {a, b}});
}

/* The stride is mostly that of adjacent lanes, and may be known only at run time. */
static action access_to(generator *g, primitive op, form f, int area) {
    if (!f.lanes) f.size = (uint8_t)(1 << below(g, 4));
    int room = area_bytes[area] - f.size, gaps = f.lanes ? f.lanes - 1 : 0;
    action s = {op, f, .area = area};
    if (one_in(g, 4)) {
        if (!g->index || one_in(g, 4))
            g->index = with_integer(g, P_AND, operand(g, INTEGER, EXACT), INDEX_BITS);
        s.in[0] = g->index;
        room -= INDEX_BITS;
    }
    int stride = f.size * (one_in(g, 4) ? below(g, 5) - 2 : 1);
    if (gaps * abs(stride) > room) stride = f.size;
    s.in[1] = stride > 0 && one_in(g, 16)
                  ? with_integer(g, P_AND, operand(g, INTEGER, EXACT), stride)
                  : add_constant(g, INTEGER, stride);
    room -= gaps * abs(stride);
    int unit = one_in(g, 16) ? 1 : one_in(g, 2) ? f.size : bytes_of(f);
    s.n = (one_in(g, 16) ? room : below(g, room / unit + 1) * unit) - (stride < 0) * gaps * stride;
    return s;
}

static int add_load(generator *g, form f) {
    int area = one_in(g, 3) ? AREA_SMALL : below(g, AREA_RESULTS);
    return add_value(g, EXACT, access_to(g, P_LOAD, f, area));
}

static int operand(generator *g, form f, quality least) {
    for (int tries = g->usable_count && !one_in(g, 8) ? 24 : 0; tries > 0; tries--) {
        int among = tries > 20 && g->usable_count > 8 ? 8 : g->usable_count;
        int x = g->usable[g->usable_count - 1 - below(g, among)];
        if (held_form(g, x).size != f.size || held_form(g, x).lanes != f.lanes) continue;
        if (g->s->steps[x].op == P_CONSTANT && !one_in(g, 8)) continue;
        if (g->qualities[x] >= least) return x;
        if (least == EXACT) return made_exact(g, x);
    }
    if (least == MASK) return add_comparison(g, f);
    if (!one_in(g, 3)) return add_load(g, f);
    gy_dtype dtype = !f.lanes ? GY_I64 : f.size == 4 ? GY_F32 : GY_F64;
    return add_constant(g, f, (int64_t)awkward_bits(g->random, dtype));
}

/* ---- Values */

static quality weaker(const generator *g, int x, int y) {
    return g->qualities[x] < g->qualities[y] ? g->qualities[x] : g->qualities[y];
}

static int divisor(generator *g) {
    int64_t n = one_in(g, 2) ? 1 + below(g, 9) : -2 - below(g, 100000);
    if (one_in(g, 2)) return add_constant(g, INTEGER, n);
    int small = with_integer(g, P_AND, operand(g, INTEGER, EXACT), 0xfff);
    return with_integer(g, P_ADD, small, n > 0 ? n : n - 0xfff);
}

static void add_on_bits(generator *g, form f) {
    action s = {P_ADD + below(g, (f.lanes ? P_SELECT : P_EXTEND) - P_ADD + 1), f};
    quality q = EXACT;
    if (s.op == P_LESS || s.op == P_EQUAL) {
        add_comparison(g, f);
        return;
    }
    s.in[0] = operand(g, f, s.op == P_SELECT && f.lanes ? MASK : EXACT);
    if (s.op == P_SELECT) {
        for (int i = 1; i < 3; i++) s.in[i] = operand(g, f, ANY_NAN);
        q = weaker(g, s.in[1], s.in[2]);
    } else if (s.op == P_SHIFT_LEFT || s.op == P_SHIFT_RIGHT) {
        s.n = below(g, 8 * f.size);
    } else if (s.op != P_EXTEND) {
        s.in[1] = s.op == P_DIV ? divisor(g) : operand(g, f, EXACT);
        if (s.op >= P_AND && s.op <= P_XOR) q = weaker(g, s.in[0], s.in[1]);
    }
    add_value(g, q, s);
}

static void add_on_floats(generator *g, form f) {
    action s = {P_FADD + below(g, P_ROUND - P_FADD + 1), f};
    int count = s.op < P_FMA ? 2 : s.op < P_SQRT ? 3 : 1;
    for (int i = 0; i < count; i++) s.in[i] = operand(g, f, ANY_NAN);
    add_value(g, ANY_NAN, s);
}

/* An f64 whose integer part fits. */
static int moderate(generator *g) {
    const form f = {8, 1};
    int x = operand(g, f, ANY_NAN), square = add_value(g, ANY_NAN, (action){P_FMUL, f, {x, x}});
    int limit = add_constant(g, f, (int64_t)(1023 + 124) << 52);
    int fits = add_value(g, MASK, (action){P_FLESS, f, {square, limit}});
    return add_value(g, EXACT, (action){P_SELECT, f, {fits, x, add_constant(g, f, 0)}});
}

static void add_change_of_shape(generator *g) {
    form f = vector_form(g, 2), one = with_lanes(f, 1), part = with_lanes(f, f.lanes / 2);
    action s = {P_SPLAT + below(g, P_CONVERT - P_SPLAT + 1), f};
    switch (s.op) {
    case P_SPLAT: s.in[0] = operand(g, one, ANY_NAN); break;
    case P_JOIN:
        for (int i = 0; i < 2; i++) s.in[i] = operand(g, part, ANY_NAN);
        break;
    case P_HIGH:
        s = (action){one_in(g, 2) ? P_HIGH : P_MOVE, part, {operand(g, f, ANY_NAN)}};
        break;
    case P_WIDEN: s.in[0] = operand(g, (form){4, (uint8_t)((f.lanes + 3) / 4)}, EXACT); break;
    case P_SIGNS: s = (action){s.op, INTEGER, {operand(g, vector_form(g, 1), MASK)}}; break;
    case P_TRUNCATE: s = (action){s.op, INTEGER, {moderate(g)}}; break;
    case P_CONVERT:
        s = (action){s.op, one, {operand(g, (form){f.size == 4 ? 8 : 4, 1}, ANY_NAN)}};
        break;
    default: s = (action){s.op, one, {operand(g, INTEGER, EXACT)}};
    }
    quality q = weaker(g, s.in[0], s.in[s.op == P_JOIN]);
    add_value(g, s.op > P_HIGH && q == MASK ? EXACT : q, s);
}

static void add_kernel(generator *g, form f) {
    action s = {P_KERNEL, f};
    int count = one_in(g, 2) ? 3 : 2;
    for (int i = 0; i < count; i++) s.in[i] = operand(g, f, EXACT);
    if (count == 3) s.in[3] = with_integer(g, P_AND, operand(g, INTEGER, EXACT), 1 << below(g, 8));
    if (count == 2 && !f.lanes) s.form.size = (uint8_t)(1 << below(g, 4));
    add_value(g, EXACT, s);
}

/* ---- Effects */

static void add_store(generator *g) {
    int area = one_in(g, 2) ? AREA_SMALL : below(g, AREA_LITERAL);
    if (!(g->writable >> area & 1)) return;
    form f = any_form(g);
    int x = operand(g, f, EXACT);
    action s = access_to(g, P_STORE, f, area);
    if (!f.lanes && s.form.size == 4) x = add_value(g, EXACT, (action){P_EXTEND, INTEGER, {x}});
    if (!f.lanes && s.form.size < 4) x = with_integer(g, P_AND, x, (1 << 8 * s.form.size) - 1);
    s.in[2] = x;
    add_step(g, s);
}

/* Stores some of the usable values from that one on, which keeps them live up to here. */
static void show_values(generator *g, int first) {
    enum { MOST_SHOWN = 40 };
    for (int left = below(g, MOST_SHOWN) + 1; left > 0 && first < g->usable_count; left--) {
        int x = g->usable[first + below(g, g->usable_count - first)];
        if (g->s->steps[x].op == P_CONSTANT) continue;
        action s = {P_STORE, held_form(g, x), .area = AREA_RESULTS};
        s.n = g->results++ * WIDEST_VECTOR % area_bytes[AREA_RESULTS];
        s.in[2] = made_exact(g, x);
        s.in[1] = add_step(g, (action){P_CONSTANT, INTEGER, .n = s.form.size});
        add_step(g, s);
    }
}

static void keep_values(generator *g, int count) {
    g->usable_count = count;
    g->index = 0;
}

/* `test_nonzero` makes ALWAYS of a constant, so a test that must stay one has both operands. */
static action with_test(generator *g, primitive op) {
    action s = {op, .relation = IS_EQUAL + below(g, 4)};
    s.in[0] = one_in(g, 2) ? add_comparison(g, INTEGER) : operand(g, INTEGER, EXACT);
    if (op == P_CALL || s.relation >= IS_LESS || one_in(g, 2)) s.in[1] = operand(g, INTEGER, EXACT);
    return s;
}

static void add_call(generator *g) {
    bool is_always_made = !g->is_straight && one_in(g, 2);
    if (is_always_made) show_values(g, 0);
    action s = is_always_made ? (action){P_CALL} : with_test(g, P_CALL);
    s.area = one_in(g, 4) ? AREA_SHARED : AREA_SMALL + below(g, 3);
    add_step(g, s);
    if (is_always_made) keep_values(g, 0);
}

/* ---- Control */

static void add_block(generator *g, int length);

static void add_inner_block(generator *g) {
    g->depth++;
    add_block(g, 1 + below(g, 24));
    g->depth--;
}

static void land(generator *g, int jump) {
    g->s->steps[jump].n = add_step(g, (action){P_LABEL});
    keep_values(g, 0);
}

static void add_branches(generator *g) {
    int jump = add_step(g, with_test(g, P_JUMP));
    add_inner_block(g);
    if (one_in(g, 2)) {
        int out = add_step(g, (action){P_JUMP});
        land(g, jump);
        add_inner_block(g);
        jump = out;
    }
    land(g, jump);
}

static int trip_count(generator *g) {
    if (one_in(g, 2)) return add_constant(g, INTEGER, below(g, 4));
    return with_integer(g, P_AND, operand(g, INTEGER, EXACT), 3);
}

static void end_loop(generator *g, int loop, relation again, int a, int b) {
    g->s->steps[loop].n = add_step(g, (action){P_REPEAT, .in = {a, b}, .n = loop, again});
}

/* The first carry counts the trips. The others often take each other's values. */
static void add_loop(generator *g) {
    enum { MOST_CARRIES = 24 };
    int count = 1 + below(g, one_in(g, 4) ? MOST_CARRIES : 5), end = trip_count(g);
    int firsts[MOST_CARRIES] = {add_constant(g, INTEGER, 0)};
    for (int i = 1; i < count; i++) firsts[i] = operand(g, any_form(g), EXACT);
    unsigned writable = g->writable;
    bool was_straight = g->is_straight;
    g->writable &= (unsigned)below(g, 1 << AREA_COUNT) | 1U << AREA_RESULTS;
    g->is_straight = true;
    relation enter = one_in(g, 3) ? ALWAYS : one_in(g, 16) ? NEVER : IS_LESS;
    int loop = add_step(
        g, (action){P_LOOP, .in = {firsts[0], end}, .relation = enter, .writes = g->writable});
    for (int i = 0; i < count; i++)
        add_value(g, EXACT, (action){P_CARRY, held_form(g, firsts[i]), {firsts[i]}});
    int outside = g->usable_count;
    add_inner_block(g);
    action *carries = &g->s->steps[loop + 1];
    for (int i = 1; i < count; i++) {
        int other = below(g, count);
        bool swaps = carries[other].form.size == carries[i].form.size &&
                     carries[other].form.lanes == carries[i].form.lanes;
        carries[i].in[1] = swaps ? loop + 1 + other : operand(g, carries[i].form, EXACT);
    }
    carries[0].in[1] = with_integer(g, P_ADD, loop + 1, 1);
    end_loop(g, loop, one_in(g, 16) ? NEVER : IS_LESS, one_in(g, 4) ? loop + 1 : carries[0].in[1],
             end);
    keep_values(g, outside);
    g->writable = writable;
    g->is_straight = was_straight;
}

static action on_counter(generator *g, primitive op, int value) {
    return (action){
        op, INTEGER, {0, add_constant(g, INTEGER, 8), value}, 8 * g->depth, .area = AREA_COUNTERS};
}

/* As a plan's loops do, this one keeps all its state in memory. */
static void add_loop_in_memory(generator *g) {
    add_step(g, on_counter(g, P_STORE, trip_count(g)));
    g->is_straight = !one_in(g, 3);
    if (!g->is_straight) keep_values(g, 0);
    int outside = g->usable_count;
    int loop = add_step(g, (action){P_LOOP, .keeps_cells = true, .needs_labels = !g->is_straight});
    add_inner_block(g);
    int left = with_integer(g, P_ADD, add_value(g, EXACT, on_counter(g, P_LOAD, 0)), -1);
    add_step(g, on_counter(g, P_STORE, left));
    end_loop(g, loop, IS_AT_LEAST, left, add_constant(g, INTEGER, 0));
    keep_values(g, g->is_straight ? outside : 0);
    g->is_straight = false;
}

static void add_control(generator *g) {
    if (g->depth == MOST_NESTED) return;
    if (g->is_straight || one_in(g, 3))
        add_loop(g);
    else if (one_in(g, 3))
        add_branches(g);
    else
        add_loop_in_memory(g);
}

static void add_block(generator *g, int length) {
    for (; length > 0 && !is_full(g); length--) {
        int choice = below(g, 32);
        if (choice < 7)
            add_on_floats(g, vector_form(g, 1));
        else if (choice < 14)
            add_on_bits(g, any_form(g));
        else if (choice < 18)
            add_change_of_shape(g);
        else if (choice < 22)
            add_load(g, any_form(g));
        else if (choice < 28)
            add_store(g);
        else if (choice == 28)
            add_kernel(g, any_form(g));
        else if (choice == 29)
            add_call(g);
        else
            add_control(g);
    }
    show_values(g, one_in(g, 2) ? 0 : g->usable_count / 2);
}

void script_generate(script *s, uint64_t *random, int vector_bytes) {
    static generator g;
    g = (generator){s, random, vector_bytes};
    g.writable = ~(1U << AREA_STEADY | 1U << AREA_LITERAL);
    g.favourite = vector_form(&g, 1);
    s->count = 1;
    add_block(&g, 1 + below(&g, one_in(&g, 2) ? 12 : 80));
}
