/* Builds a body's values and its control. */
#include "backend/cpu/emitter/body.h"

#include <string.h>

bool body_init(body *b, arena *a, int area_count) {
    *b = (body){.arena = a, .area_count = FIRST_OWN_AREA + area_count, .time = 1};
    b->areas = ARENA_NEW(a, area_state, b->area_count);
    if (b->areas) b->areas[AREA_SHARED].is_visible = true;
    return b->areas && VEC_PUSH(a, b->nodes, (body_node){.form = INTEGER});
}

static bool has_no_place(const body_node *n) { return n->op == P_CONSTANT || n->op == P_ARGUMENT; }

ref body_place(body *b, body_node n, int depth) {
    n.depth = (uint8_t)depth;
    if (!VEC_PUSH(b->arena, b->nodes, n)) return 0;
    ref x = b->nodes.count - 1, *last = depth == b->depth ? &b->last : &b->loops[depth + 1].before;
    if (has_no_place(&n)) return x;
    b->nodes.at[x].next = b->nodes.at[*last].next;
    b->nodes.at[*last].next = x;
    return *last = x;
}

int body_depth_of(const body *b, const body_node *n) {
    int64_t depth = 0;
    for (int i = 0; i < 4; i++) depth = size_max(depth, b->nodes.at[n->in[i]].depth);
    return (int)depth;
}

bool body_reaches(const body *b, ref x) {
    const body_node *n = &b->nodes.at[x];
    return has_no_place(n) || (x > b->horizon && !n->closed);
}

static bool same_node(const body_node *x, const body_node *y) {
    return x->op == y->op && x->form.size == y->form.size && x->form.lanes == y->form.lanes &&
           x->n == y->n && memcmp(x->in, y->in, sizeof x->in) == 0;
}

/* The table keeps only the latest node for each hash, which is enough for near neighbours. */
ref make(body *b, body_node n) {
    uint64_t hash = (uint64_t)n.n ^ (uint64_t)n.n >> 29 ^ (uint64_t)(n.op << 8 | bytes_of(n.form));
    for (int i = 0; i < 4; i++) hash = (hash ^ (uint64_t)n.in[i] << 16) * 0x9e3779b97f4a7c15;
    ref *old = &b->shared[(hash >> 32) % SHARING_SLOTS];
    if (*old < b->nodes.count && same_node(&b->nodes.at[*old], &n) && body_reaches(b, *old))
        return *old;
    return *old = body_place(b, n, body_depth_of(b, &n));
}

/* ---- Values */

ref argument(body *b, int number) {
    return make(b, (body_node){P_ARGUMENT, .form = INTEGER, .n = number});
}

ref constant(body *b, form f, int64_t bits) {
    if (!f.lanes) f = INTEGER;
    return make(b, (body_node){P_CONSTANT, .form = f, .n = f.size == 4 ? (uint32_t)bits : bits});
}

ref real_constant(body *b, form f, double x) {
    float narrow = (float)x;
    int64_t bits = 0;
    memcpy(&bits, f.size == 4 ? (void *)&narrow : &x, f.size);
    return constant(b, f, bits);
}

ref integer(body *b, int64_t n) { return constant(b, INTEGER, n); }

bool is_constant(const body *b, ref x, int64_t *n) {
    *n = b->nodes.at[x].n;
    return b->nodes.at[x].op == P_CONSTANT;
}

bool is_integer(const body *b, ref x, int64_t n) {
    int64_t value;
    return is_constant(b, x, &value) && value == n;
}

static int64_t fold(primitive op, int64_t x, int64_t y) {
    switch (op) {
    case P_ADD: return (int64_t)((uint64_t)x + (uint64_t)y);
    case P_SUB: return (int64_t)((uint64_t)x - (uint64_t)y);
    case P_MUL: return (int64_t)((uint64_t)x * (uint64_t)y);
    case P_DIV: return x / y;
    case P_AND: return x & y;
    case P_OR: return x | y;
    case P_XOR: return x ^ y;
    case P_LESS: return x < y;
    default: return x == y;
    }
}

static bool commutes(primitive op) { return op != P_SUB && op != P_DIV && op != P_LESS; }

/* Constants move to the outside of a sum, where an address can take them as its offset. */
static ref reassociated(body *b, ref x, ref y) {
    body_node sum = b->nodes.at[x];
    int64_t n;
    if (sum.op != P_ADD || !is_constant(b, sum.in[1], &n)) return 0;
    if (is_constant(b, y, &n)) return binary(b, P_ADD, sum.in[0], binary(b, P_ADD, sum.in[1], y));
    return binary(b, P_ADD, binary(b, P_ADD, sum.in[0], y), sum.in[1]);
}

/* 0 if there is nothing simpler. */
static ref simplified(body *b, primitive op, ref x, ref y) {
    int64_t left, right;
    bool knows_left = is_constant(b, x, &left), knows_right = is_constant(b, y, &right);
    if (op == P_MUL_HIGH) return 0;
    if (knows_left && knows_right) return integer(b, fold(op, left, right));
    if (knows_left && commutes(op)) return binary(b, op, y, x);
    if (knows_right && right == 0 && (op == P_MUL || op == P_AND)) return y;
    if (knows_right && right == (op == P_MUL || op == P_DIV) && op != P_LESS && op != P_EQUAL)
        return x;
    if (knows_right && op == P_MUL && right > 0 && !(right & (right - 1)))
        return shift(b, P_SHIFT_LEFT, x, __builtin_ctzll((uint64_t)right));
    return op == P_ADD ? reassociated(b, x, y) : 0;
}

ref unary(body *b, primitive op, ref x) { return reshape(b, op, form_of(b, x), x); }

ref binary(body *b, primitive op, ref x, ref y) {
    form f = form_of(b, y);
    ref simpler = f.lanes || body_failed(b) ? 0 : simplified(b, op, x, y);
    return simpler ? simpler
                   : make(b, (body_node){op, .form = f.lanes ? f : INTEGER, .in = {x, y}});
}

ref ternary(body *b, primitive op, ref x, ref y, ref z) {
    int64_t n;
    if (op == P_SELECT && is_constant(b, x, &n)) return n ? y : z;
    return make(b, (body_node){op, .form = form_of(b, z), .in = {x, y, z}});
}

ref shift(body *b, primitive op, ref x, int bits) {
    int64_t n;
    if (!form_of(b, x).lanes && is_constant(b, x, &n))
        return integer(b,
                       (int64_t)(op == P_SHIFT_LEFT ? (uint64_t)n << bits : (uint64_t)n >> bits));
    return make(b, (body_node){op, .form = form_of(b, x), .in = {x}, .n = bits});
}

ref reshape(body *b, primitive op, form f, ref x) {
    int64_t bits;
    bool keeps_bits = op == P_SPLAT || op == P_BITS || op == P_MOVE || op == P_HIGH;
    if (keeps_bits && is_constant(b, x, &bits)) return constant(b, f, bits);
    return make(b, (body_node){op, .form = f, .in = {x}});
}

ref splat(body *b, ref x, int lanes) {
    return lanes == 1 ? x : reshape(b, P_SPLAT, with_lanes(form_of(b, x), lanes), x);
}

ref join(body *b, ref low, ref high) {
    body_node x = b->nodes.at[low], y = b->nodes.at[high];
    if (x.op == P_MOVE && y.op == P_HIGH && x.in[0] == y.in[0]) return x.in[0];
    if (low == high && (x.form.lanes == 1 || x.op == P_SPLAT || x.op == P_CONSTANT))
        return splat(b, x.op == P_SPLAT ? x.in[0] : low, 2 * x.form.lanes);
    return make(
        b, (body_node){P_JOIN, .form = with_lanes(x.form, 2 * x.form.lanes), .in = {low, high}});
}

ref half(body *b, ref x, bool high) {
    body_node whole = b->nodes.at[x];
    if (whole.op == P_JOIN) return whole.in[high];
    if (whole.op == P_SPLAT) return splat(b, whole.in[0], whole.form.lanes / 2);
    return reshape(b, high ? P_HIGH : P_MOVE, with_lanes(whole.form, whole.form.lanes / 2), x);
}

ref signs(body *b, ref mask) {
    form f = form_of(b, mask);
    return make(b, (body_node){P_SIGNS, .form = with_lanes(f, 0), .in = {mask}, .n = f.lanes});
}

/* ---- Control */

test test_nonzero(body *b, ref x) {
    body_node n = b->nodes.at[x];
    if (n.op == P_CONSTANT) return (test){n.n ? ALWAYS : NEVER};
    if (n.op == P_LESS || n.op == P_EQUAL)
        return (test){n.op == P_LESS ? IS_LESS : IS_EQUAL, n.in[0], n.in[1]};
    return (test){IS_UNEQUAL, x, integer(b, 0)};
}

static ref append(body *b, primitive op, test t, int64_t n) {
    return body_place(b, (body_node){op, t.relation, INTEGER, {t.a, t.b}, .n = n}, b->depth);
}

static void forget_all(body *b) {
    b->horizon = b->nodes.count - 1;
    b->barrier = b->forgotten = ++b->time;
}

void label(body *b, int number) {
    append(b, P_LABEL, (test){ALWAYS}, number);
    forget_all(b);
}

void jump(body *b, test when, int label) {
    if (when.relation == NEVER) return;
    append(b, P_JUMP, when, label);
    b->barrier = ++b->time;
}

void call(body *b, test when, const void *handed) {
    if (when.relation == NEVER) return;
    append(b, P_CALL, when, (intptr_t)handed);
    for (int depth = 1; depth <= b->depth; depth++) b->loops[depth].is_guarded = true;
    if (when.relation == ALWAYS) forget_all(b);
}

void finish(body *b) { append(b, P_RETURN, (test){ALWAYS}, 0); }

void open_loop(body *b, test enter) {
    ref before = b->last;
    b->depth++;
    b->loops[b->depth] = (body_loop){before, append(b, P_LOOP, enter, 0), b->written.count,
                                     enter.relation != ALWAYS};
    b->barrier = ++b->time;
}

void loop_writes(body *b, int area) {
    b->areas[area].writers |= 1U << b->depth;
    b->areas[area].cells.count = 0;
    VEC_PUSH(b->arena, b->written, area);
}

ref carry_new(body *b, ref first) {
    form f = form_of(b, first);
    return body_place(b, (body_node){P_CARRY, .form = f.lanes ? f : INTEGER, .in = {first}},
                      b->depth);
}

/* All carries change at once, so one that feeds another is copied first. */
void carry_set_next(body *b, ref carry, ref next) {
    body_node n = b->nodes.at[next];
    if (n.op == P_CARRY && n.depth == b->depth && next != carry)
        next = body_place(b, (body_node){P_MOVE, .form = n.form, .in = {next}}, b->depth);
    b->nodes.at[carry].in[1] = next;
}

void close_loop(body *b, test again) {
    const body_loop *loop = &b->loops[b->depth];
    append(b, P_REPEAT, again, 0);
    for (body_node *n = &b->nodes.at[loop->start]; n < b->nodes.at + b->nodes.count; n++) {
        if (n->depth < b->depth) continue;
        if (n->op == P_CARRY && n->depth == b->depth)
            n->depth--;
        else
            n->closed = true;
    }
    for (; b->written.count > loop->first_written; b->written.count--) {
        area_state *written = &b->areas[b->written.at[b->written.count - 1]];
        written->writers &= ~(1U << b->depth);
        written->cells.count = 0;
    }
    b->depth--;
    b->barrier = ++b->time;
}

void close_counted_loop(body *b, ref count, int64_t step, ref end) {
    ref next = binary(b, P_ADD, count, integer(b, step));
    carry_set_next(b, count, next);
    close_loop(b, (test){IS_LESS, next, end});
}
