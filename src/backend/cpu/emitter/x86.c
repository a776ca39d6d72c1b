/* x86-64, with AVX2 and FMA or with AVX-512 Foundation. Only values of 64 bytes use the latter's
   instructions, and so only they can be in its upper 16 registers. rax, rdx and k1 are scratch. */
#include "backend/cpu/emitter/target.h"

#if defined(__x86_64__)

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 };
enum { K1 = 1, WIDEST = 64, NO_BYTE = -1 };

static const int callee_saved[] = {RBX, RBP, R12, R13, R14, R15};
static const int caller_saved[] = {RCX, RSI, RDI, R8, R9, R10, R11};
enum { CALLEE_SAVED = sizeof callee_saved / sizeof(int) };
enum { CALLER_SAVED = sizeof caller_saved / sizeof(int) };

/* ---- Operands */

static bool fits_byte(int64_t n) { return n == (int8_t)n; }
static bool fits_word(int64_t n) { return n == (int32_t)n; }

static int index_of(location x) { return x.kind == IN_MEMORY && x.index >= 0 ? x.index : 0; }
static int base_of(location x) { return x.kind == IN_POOL ? 0 : x.reg; }

/* The ModRM byte and all that follows. A short displacement counts in units of `unit` bytes. */
static void put_operands(code *c, int reg, location x, int unit, int last_byte) {
    reg = (reg & 7) << 3;
    if (x.kind == IN_REGISTER) {
        put_byte(c, 0xc0 | reg | (x.reg & 7));
    } else if (x.kind == IN_POOL) {
        put_byte(c, reg | RBP);
        put_bytes(c, (uint64_t)(x.n - c->bytes.count - 4 - (last_byte != NO_BYTE)), 4);
    } else {
        int mode = !x.n && (x.reg & 7) != RBP                 ? 0
                   : x.n % unit == 0 && fits_byte(x.n / unit) ? 1
                                                              : 2;
        bool has_sib = x.index >= 0 || (x.reg & 7) == RSP;
        put_byte(c, mode << 6 | reg | (has_sib ? RSP : x.reg & 7));
        if (has_sib) put_byte(c, (x.index >= 0 ? x.index & 7 : RSP) << 3 | (x.reg & 7));
        put_bytes(c, (uint64_t)(mode == 1 ? x.n / unit : x.n), mode * mode);
    }
    if (last_byte != NO_BYTE) put_byte(c, last_byte);
}

/* ---- Integers. An opcode above 0xff has the escape byte in front. */

enum { ADD = 0x03, OR = 0x0b, AND = 0x23, SUB = 0x2b, XOR = 0x33, CMP = 0x3b };
enum { MOV = 0x8b, LEA = 0x8d, MOVSXD = 0x63, MOVZX_BYTE = 0x0fb6, IMUL = 0x0faf };

static const uint8_t conditions[] = {
    [IS_EQUAL] = 4, [IS_UNEQUAL] = 5, [IS_LESS] = 12, [IS_AT_LEAST] = 13};

static void sized_op(code *c, bool is_wide, int opcode, int reg, location x) {
    put_byte(c, 0x40 | is_wide << 3 | reg >> 3 << 2 | index_of(x) >> 3 << 1 | base_of(x) >> 3);
    if (opcode > 0xff) put_byte(c, opcode >> 8);
    put_byte(c, opcode & 0xff);
    put_operands(c, reg, x, 1, NO_BYTE);
}

static void integer_op(code *c, int opcode, int reg, location x) {
    sized_op(c, true, opcode, reg, x);
}

static void load_integer(code *c, int size, int to, location from) {
    if (from.kind == IMMEDIATE && fits_word(from.n)) {
        integer_op(c, 0xc7, 0, in_register(to));
        put_bytes(c, (uint64_t)from.n, 4);
    } else if (from.kind == IMMEDIATE) {
        put_byte(c, 0x48 | to >> 3);
        put_byte(c, 0xb8 | (to & 7));
        put_bytes(c, (uint64_t)from.n, 8);
    } else if (from.kind == IN_MEMORY && size < 8) {
        integer_op(c, size == 4 ? MOVSXD : MOVZX_BYTE + size - 1, to, from);
    } else if (from.kind == IN_MEMORY || from.reg != to) {
        integer_op(c, MOV, to, from);
    }
}

static void move(code *c, int to, location from) { load_integer(c, 8, to, from); }

static location not_immediate(code *c, location x) {
    if (x.kind != IMMEDIATE) return x;
    move(c, RDX, x);
    return in_register(RDX);
}

/* One of ADD to CMP, or IMUL: to = to . x */
static void combine(code *c, int opcode, int to, location x) {
    if (x.kind != IMMEDIATE || !fits_word(x.n)) {
        integer_op(c, opcode, to, not_immediate(c, x));
        return;
    }
    int short_form = fits_byte(x.n) ? 2 : 0;
    integer_op(c, (opcode == IMUL ? 0x69 : 0x81) + short_form, opcode == IMUL ? to : opcode >> 3,
               in_register(to));
    put_bytes(c, (uint64_t)x.n, short_form ? 1 : 4);
}

static void compare(code *c, int a, location b) { combine(c, CMP, a, b); }

static void arithmetic(code *c, int opcode, int to, location a, location b) {
    int work = b.kind == IN_REGISTER && b.reg == to && a.reg != to ? RAX : to;
    move(c, work, a);
    combine(c, opcode, work, b);
    move(c, to, in_register(work));
}

static void add(code *c, int to, location a, location b) {
    if (b.kind == IMMEDIATE && fits_word(b.n))
        integer_op(c, LEA, to, in_memory(a.reg, b.n));
    else
        integer_op(c, LEA, to, (location){IN_MEMORY, a.reg, not_immediate(c, b).reg});
}

static void multiply_high(code *c, int to, location a, location b) {
    move(c, RAX, b);
    integer_op(c, 0xf7, 4, a);
    move(c, to, in_register(RDX));
}

static void divide(code *c, int to, location a, location b) {
    move(c, RAX, a);
    if (b.kind == IMMEDIATE) move(c, to, b);
    put_bytes(c, 0x9948, 2); /* cqo */
    integer_op(c, 0xf7, 7, b.kind == IMMEDIATE ? in_register(to) : b);
    move(c, to, in_register(RAX));
}

static void compute_integer(code *c, const body_node *n, int to, const location *in) {
    static const int opcodes[] = {
        [P_SUB] = SUB, [P_AND] = AND, [P_OR] = OR, [P_XOR] = XOR, [P_MUL] = IMUL};
    switch (n->op) {
    case P_ADD: add(c, to, in[0], in[1]); break;
    case P_MUL_HIGH: multiply_high(c, to, in[0], in[1]); break;
    case P_DIV: divide(c, to, in[0], in[1]); break;
    case P_EXTEND: integer_op(c, MOVSXD, to, in[0]); break;
    case P_SHIFT_LEFT:
    case P_SHIFT_RIGHT:
        move(c, to, in[0]);
        integer_op(c, 0xc1, n->op == P_SHIFT_LEFT ? 4 : 5, in_register(to));
        put_byte(c, (unsigned)n->n);
        break;
    case P_LESS:
    case P_EQUAL:
        compare(c, in[0].reg, in[1]);
        sized_op(c, false, 0x0f90 + conditions[n->op == P_LESS ? IS_LESS : IS_EQUAL], 0,
                 in_register(RAX));
        integer_op(c, MOVZX_BYTE, to, in_register(RAX));
        break;
    case P_SELECT:
        compare(c, in[0].reg, immediate(0));
        move(c, RAX, in[2]);
        integer_op(c, 0x0f40 + conditions[IS_UNEQUAL], RAX, in[1]);
        move(c, to, in_register(RAX));
        break;
    default: arithmetic(c, opcodes[n->op], to, in[0], in[1]);
    }
}

/* ---- Vectors */

enum { MAP_0F = 1, MAP_0F38, MAP_0F3A };
enum { PLAIN, PREFIX_66, PREFIX_F3, PREFIX_F2 };

typedef struct spelling {
    int map, prefix, opcode;
    bool w;         /* the bit of that name, which mostly asks for elements of 8 bytes */
    bool by_k1;     /* zeroes the lanes for which k1 is clear */
    int read_bytes; /* from memory, if that is less than a vector */
} spelling;

/* An instruction on that many bytes. A `second` register that it does not use must be 0. */
static void vector_op(code *c, spelling s, int bytes, int reg, int second, location x,
                      int last_byte) {
    int extra = x.kind == IN_REGISTER ? x.reg >> 4 : index_of(x) >> 3;
    int high_bits = ~((reg >> 3 & 1) << 7 | extra << 6 | (base_of(x) >> 3 & 1) << 5) & 0xe0;
    int tail = s.w << 7 | (~second & 15) << 3 | s.prefix, length = (bytes == 32) << 2;
    if (bytes == WIDEST) {
        put_byte(c, 0x62);
        put_byte(c, high_bits | (reg < 16) << 4 | s.map);
        put_byte(c, tail | 4);
        put_byte(c, s.by_k1 * (0x80 | K1) | 0x40 | (second < 16) << 3);
    } else if (s.map == MAP_0F && !s.w && (high_bits & 0x60) == 0x60) {
        put_byte(c, 0xc5);
        put_byte(c, (high_bits & 0x80) | tail | length);
    } else {
        put_byte(c, 0xc4);
        put_byte(c, high_bits | s.map);
        put_byte(c, tail | length);
    }
    put_byte(c, s.opcode);
    put_operands(c, reg, x, bytes < WIDEST ? 1 : s.read_bytes ? s.read_bytes : WIDEST, last_byte);
}

/* One vector instruction that is being written. */
typedef struct work {
    code *c;
    form f;
    int bytes, to;
    bool is_double;
} work;

static void put(work w, spelling s, int second, location x, int last_byte) {
    vector_op(w.c, s, w.bytes, w.to, second, x, last_byte);
}

/* Below 64 bytes, these ignore the bit w or need it clear. */
static spelling by_size(work w, int map, int prefix, int opcode) {
    return (spelling){map, prefix, opcode, w.is_double && w.bytes == WIDEST};
}

static spelling on_floats(work w, int opcode) {
    return by_size(w, MAP_0F, (w.f.lanes == 1 ? PREFIX_F3 : PLAIN) + w.is_double, opcode);
}

static spelling for_moves(int bytes, int opcode) {
    return (spelling){MAP_0F, bytes == 4 ? PREFIX_F3 : bytes == 8 ? PREFIX_F2 : PLAIN, opcode};
}

static void load_any(code *c, form f, int to, location from) {
    int bytes = bytes_of(f);
    if (!f.lanes)
        load_integer(c, bytes, to, from);
    else if (from.kind != IN_REGISTER)
        vector_op(c, for_moves(bytes, 0x10), bytes, to, 0, from, NO_BYTE);
    else if (from.reg != to)
        vector_op(c, (spelling){MAP_0F, PLAIN, 0x28}, from.reg < 16 ? bytes : WIDEST, to, 0, from,
                  NO_BYTE);
}

static void store_any(code *c, form f, location to, int from) {
    int bytes = bytes_of(f);
    if (f.lanes) {
        vector_op(c, for_moves(bytes, 0x11), bytes, from, 0, to, NO_BYTE);
        return;
    }
    if (bytes == 2) put_byte(c, 0x66);
    sized_op(c, bytes == 8, bytes == 1 ? 0x88 : 0x89, from, to);
}

/* vpternlog, whose last byte is the truth table of (to, second, x). */
static void by_table(work w, bool by_k1, int second, location x, int table) {
    put(w, (spelling){MAP_0F3A, PREFIX_66, 0x25, w.is_double, by_k1}, second, x, table);
}

/* AVX-512 compares into a register of bits. */
static void compare_lanes(work w, spelling s, int a, location b, int predicate) {
    vector_op(w.c, s, w.bytes, w.bytes == WIDEST ? K1 : w.to, a, b, predicate);
    if (w.bytes == WIDEST) by_table(w, true, a, in_register(a), 0xff);
}

static void select_lanes(work w, int mask, location yes, location no) {
    if (w.bytes < WIDEST) {
        put(w, (spelling){MAP_0F3A, PREFIX_66, 0x4a}, no.reg, yes, mask << 4);
    } else if (w.to == yes.reg) {
        by_table(w, false, mask, no, 0xe2);
    } else if (w.to == no.reg) {
        by_table(w, false, mask, yes, 0xb8);
    } else {
        load_any(w.c, w.f, w.to, in_register(mask));
        by_table(w, false, yes.reg, no, 0xca);
    }
}

static bool is_in(location x, int reg) { return x.kind == IN_REGISTER && x.reg == reg; }

/* The instruction overwrites one of its operands, and has a form for each choice. */
static void multiply_add(work w, primitive op, location a, location b, location sum) {
    enum { TIMES_LAST = 0x98, PLUS_LAST = 0xa8, ACCUMULATE = 0xb8 };
    if (a.kind != IN_REGISTER || (is_in(b, w.to) && !is_in(a, w.to))) {
        multiply_add(w, op, b, a, sum);
        return;
    }
    spelling s = {MAP_0F38, PREFIX_66, 2 * (int)(op - P_FMA) + (w.f.lanes == 1), w.is_double};
    if (a.reg != w.to || is_in(sum, w.to)) {
        load_any(w.c, w.f, w.to, sum);
        s.opcode += ACCUMULATE;
        put(w, s, a.reg, b, NO_BYTE);
    } else if (b.kind == IN_REGISTER) {
        s.opcode += PLUS_LAST;
        put(w, s, b.reg, sum, NO_BYTE);
    } else {
        s.opcode += TIMES_LAST;
        put(w, s, sum.reg, b, NO_BYTE);
    }
}

static void compute_lanes(work w, const body_node *n, location a, location b) {
    static const uint8_t floats[] = {[P_FADD] = 0x58, [P_FSUB] = 0x5c, [P_FMUL] = 0x59,
                                     [P_FDIV] = 0x5e, [P_FMIN] = 0x5d, [P_FMAX] = 0x5f};
    static const uint8_t predicates[] = {
        [P_FLESS] = 0x11, [P_FLESS_EQUAL] = 0x12, [P_FEQUAL] = 0, [P_IS_NAN] = 3};
    static const uint8_t integers[][2] = {[P_ADD] = {0xfe, 0xd4},
                                          [P_SUB] = {0xfa, 0xfb},
                                          [P_AND] = {0xdb, 0xdb},
                                          [P_OR] = {0xeb, 0xeb},
                                          [P_XOR] = {0xef, 0xef}};
    if (a.kind != IN_REGISTER) {
        compute_lanes(w, n, b, a);
    } else if (n->op <= P_XOR) {
        put(w, by_size(w, MAP_0F, PREFIX_66, integers[n->op][w.is_double]), a.reg, b, NO_BYTE);
    } else if (n->op <= P_SHIFT_RIGHT) {
        vector_op(w.c, by_size(w, MAP_0F, PREFIX_66, 0x72 + w.is_double), w.bytes,
                  n->op == P_SHIFT_LEFT ? 6 : 2, w.to, a, (int)n->n);
    } else if (n->op <= P_EQUAL) { /* a < b is b > a */
        int opcode = n->op == P_LESS ? (w.is_double ? 0x37 : 0x66) : (w.is_double ? 0x29 : 0x76);
        compare_lanes(w, by_size(w, MAP_0F + w.is_double, PREFIX_66, opcode), b.reg, a, NO_BYTE);
    } else if (n->op <= P_FMAX) {
        put(w, on_floats(w, floats[n->op]), a.reg, b, NO_BYTE);
    } else if (n->op == P_SQRT) {
        put(w, on_floats(w, 0x51), w.f.lanes == 1 ? a.reg : 0, a, NO_BYTE);
    } else if (n->op <= P_ROUND) {
        put(w, by_size(w, MAP_0F3A, PREFIX_66, 0x08 + w.is_double), 0, a,
            n->op == P_FLOOR ? 9 : 12);
    } else {
        compare_lanes(w, on_floats(w, 0xc2), a.reg, n->op == P_IS_NAN ? a : b, predicates[n->op]);
    }
}

/* ---- Between shapes */

static void splat_lanes(work w, location x) {
    spelling s = by_size(w, MAP_0F38, PREFIX_66, 0x18 + w.is_double);
    s.read_bytes = w.f.size;
    put(w, w.is_double && w.bytes == 16 ? (spelling){MAP_0F, PREFIX_F2, 0x12} : s, 0, x, NO_BYTE);
}

static void join_halves(work w, int low, location high) {
    bool is_widest = w.bytes == WIDEST;
    if (w.bytes <= 16)
        put(w, (spelling){MAP_0F, PLAIN, w.bytes == 8 ? 0x14 : 0x16}, low, high, NO_BYTE);
    else
        put(w, (spelling){MAP_0F3A, PREFIX_66, is_widest ? 0x1a : 0x18, is_widest}, low, high, 1);
}

static void take_high_half(work w, location x) {
    bool from_widest = 2 * w.bytes == WIDEST;
    if (w.bytes == 4)
        put(w, (spelling){MAP_0F, PREFIX_F3, 0x16}, 0, x, NO_BYTE);
    else if (w.bytes == 8)
        put(w, (spelling){MAP_0F, PREFIX_66, 0x15}, x.reg, x, NO_BYTE);
    else
        vector_op(w.c, (spelling){MAP_0F3A, PREFIX_66, from_widest ? 0x1b : 0x19, from_widest},
                  2 * w.bytes, x.reg, 0, in_register(w.to), 1);
}

static void take_signs(work w, int lanes, location mask) {
    w.bytes = w.f.size * lanes;
    if (w.bytes == WIDEST) {
        vector_op(w.c, by_size(w, MAP_0F38, PREFIX_66, 0x27), WIDEST, K1, mask.reg, mask, NO_BYTE);
        vector_op(w.c, (spelling){MAP_0F, PLAIN, 0x93}, 16, w.to, 0, in_register(K1), NO_BYTE);
        return;
    }
    put(w, (spelling){MAP_0F, PLAIN + w.is_double, 0x50}, 0, mask, NO_BYTE);
    if (w.bytes < 16) combine(w.c, AND, w.to, immediate((1 << lanes) - 1));
}

static void change_shape(work w, const body_node *n, const location *in) {
    switch (n->op) {
    case P_SPLAT: splat_lanes(w, in[0]); break;
    case P_JOIN: join_halves(w, in[0].reg, in[1]); break;
    case P_HIGH: take_high_half(w, in[0]); break;
    case P_SIGNS: take_signs(w, (int)n->n, in[0]); break;
    case P_WIDEN:
        put(w, (spelling){MAP_0F38, PREFIX_66, 0x31 + w.is_double}, 0, in[0], NO_BYTE);
        break;
    case P_BITS: put(w, (spelling){MAP_0F, PREFIX_66, 0x6e, true}, 0, in[0], NO_BYTE); break;
    case P_TRUNCATE: put(w, (spelling){MAP_0F, PREFIX_F2, 0x2c, true}, 0, in[0], NO_BYTE); break;
    case P_CONVERT:
        put(w, (spelling){MAP_0F, PREFIX_F2 - w.is_double, 0x5a}, in[0].reg, in[0], NO_BYTE);
        break;
    default: /* it would otherwise wait for the register's old value */
        put(w, (spelling){MAP_0F, PLAIN, 0x57}, w.to, in_register(w.to), NO_BYTE);
        put(w, (spelling){MAP_0F, PREFIX_F3 + w.is_double, 0x2a, true}, w.to, in[0], NO_BYTE);
    }
}

static void compute(code *c, const body_node *n, int to, const location *in) {
    work w = {c, n->form, bytes_of(n->form), to, n->form.size == 8};
    if (n->op >= P_SPLAT)
        change_shape(w, n, in);
    else if (!n->form.lanes)
        compute_integer(c, n, to, in);
    else if (n->op == P_SELECT)
        select_lanes(w, in[0].reg, in[1], in[2]);
    else if (n->op >= P_FMA && n->op <= P_FNMA)
        multiply_add(w, n->op, in[0], in[1], in[2]);
    else
        compute_lanes(w, n, in[0], in[1]);
}

static unsigned reads_memory(const body_node *n) {
    static const uint8_t operands[P_CONVERT + 1] = {
        [P_ADD] = 3,   [P_SUB] = 2,         [P_AND] = 3,   [P_OR] = 3,   [P_XOR] = 3,
        [P_FADD] = 3,  [P_FSUB] = 2,        [P_FMUL] = 3,  [P_FDIV] = 2, [P_FMIN] = 2,
        [P_FMAX] = 2,  [P_FMA] = 7,         [P_FMS] = 7,   [P_FNMA] = 7, [P_FLESS] = 2,
        [P_SPLAT] = 1, [P_FLESS_EQUAL] = 2, [P_FEQUAL] = 3};
    return n->form.lanes ? operands[n->op] : 0;
}

/* ---- Control */

static int branch(code *c, relation when) {
    if (when != ALWAYS) put_byte(c, 0x0f);
    put_byte(c, when == ALWAYS ? 0xe9 : 0x80 + conditions[when]);
    put_bytes(c, 0, 4);
    return c->bytes.count;
}

static void aim(code *c, int end, int destination) {
    for (int i = 0; i < 4; i++)
        c->bytes.at[end - 4 + i] = (uint8_t)((uint32_t)(destination - end) >> 8 * i);
}

static void push_or_pop(code *c, const int *regs, int count, bool pops) {
    for (int i = 0; i < count; i++) {
        int reg = regs[pops ? count - 1 - i : i];
        if (reg >= R8) put_byte(c, 0x41);
        put_byte(c, (pops ? 0x58 : 0x50) | (reg & 7));
    }
}

/* Code from a C compiler is slow while the upper halves of the vectors are in use. */
static void clear_upper_halves(code *c) { put_bytes(c, 0x77f8c5, 3); }

/* Of the function in rax, with its second argument in rdx. */
static void call_function(code *c) {
    clear_upper_halves(c);
    move(c, RDI, in_register(RBP));
    move(c, RSI, in_register(RDX));
    put_bytes(c, 0xd0ff, 2);
}

/* Its return address and the pushes keep the stack aligned. */
static void begin(code *c, const target *t) {
    form whole = {4, (uint8_t)(t->vector_bytes / 4)};
    int count = t->vector_bytes == WIDEST ? 32 : 16;
    c->saver = c->bytes.count;
    push_or_pop(c, caller_saved, CALLER_SAVED, false);
    combine(c, SUB, RSP, immediate(count * t->vector_bytes));
    for (int i = 0; i < count; i++) store_any(c, whole, in_memory(RSP, i * t->vector_bytes), i);
    call_function(c);
    for (int i = 0; i < count; i++) load_any(c, whole, i, in_memory(RSP, i * t->vector_bytes));
    combine(c, ADD, RSP, immediate(count * t->vector_bytes));
    push_or_pop(c, caller_saved, CALLER_SAVED, true);
    put_byte(c, 0xc3);
}

static void call_out(code *c, uintptr_t function, int64_t n, bool preserves) {
    move(c, RAX, immediate((int64_t)function));
    move(c, RDX, immediate(n));
    if (preserves) put_byte(c, 0xe8);
    if (preserves)
        put_bytes(c, (uint64_t)(c->saver - c->bytes.count - 4), 4);
    else
        call_function(c);
}

static void enter(code *c) {
    put_bytes(c, 0xfa1e0ff3, 4); /* endbr64 */
    push_or_pop(c, callee_saved, CALLEE_SAVED, false);
    combine(c, SUB, RSP, immediate(8));
    move(c, RBX, in_register(RDI));
    move(c, RBP, in_register(RSI));
    move(c, R15, in_register(RDX));
}

static void leave(code *c) {
    clear_upper_halves(c);
    combine(c, ADD, RSP, immediate(8));
    push_or_pop(c, callee_saved, CALLEE_SAVED, true);
    put_byte(c, 0xc3);
}

#define X86(bytes, wide)                                                                           \
    {                                                                                              \
        bytes, 0xffff & ~(1 << RAX | 1 << RDX | 1 << RSP | 1 << RBX | 1 << RBP | 1 << R15),        \
            0xffff, wide, {RBX, RBP, R15}, RAX, reads_memory, compute, load_any, store_any,        \
            compare, branch, aim, begin, enter, leave, call_out                                    \
    }

const target *target_for(cpu_isa isa) {
    static const target avx2 = X86(32, 0xffff), avx512 = X86(WIDEST, 0xffffffff);
    return isa == ISA_AVX2 ? &avx2 : isa == ISA_AVX512 ? &avx512 : NULL;
}

#endif
