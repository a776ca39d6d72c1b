/* 64-bit Arm, with NEON. x0 and x1 pass a call's arguments, and x16, x17 and v31 are scratch. x18
   belongs to the system and v8 to v15 to the caller, so those are never touched. */
#include "backend/cpu/emitter/target.h"

#if defined(__aarch64__)

enum { X0, X1, X2, X15 = 15, X16, X17, X19 = 19, X20, X21, X22, X28 = 28, FP, LR };
enum { ZERO = 31, SP = 31 }; /* each instruction reads that number as one or the other */
enum { V0, V7 = 7, V16 = 16, V30 = 30, V31 };

/* Most instructions have the register of their result and those of two operands in these places. */
static void put(code *c, uint32_t bits, int to, int a, int b) {
    put_bytes(c, bits | (uint32_t)(b << 16 | a << 5 | to), 4);
}

/* A distance in bytes, as a signed count of instructions in a field of that width. */
static uint32_t distance(code *c, int64_t bytes, int width) {
    if (bytes < -(2 << width) || bytes >= 2 << width) c->is_too_far = true;
    return (uint32_t)(bytes / 4) & ((1U << width) - 1);
}

/* ---- Integers */

static const uint32_t MOVN = 0x92800000, MOVZ = 0xd2800000, MOVK = 0xf2800000;
static const uint32_t ADD = 0x8b000000, ORR = 0xaa000000, CSEL = 0x9a800000, CSINC = 0x9a800400;
static const uint32_t SBFM = 0x93400000, BFM = 0xb3400000, UBFM = 0xd3400000;
enum { SUBTRACTS = 1 << 30, SETS_FLAGS = 1 << 29 };

static const uint8_t conditions[] = {
    [IS_EQUAL] = 0, [IS_UNEQUAL] = 1, [IS_LESS] = 11, [IS_AT_LEAST] = 10};

/* The first instruction fills the register with the sign, so only the other pieces need one. */
static void move_immediate(code *c, int to, int64_t n) {
    uint32_t filler = n < 0 ? 0xffff : 0;
    put(c, (n < 0 ? MOVN : MOVZ) | ((n & 0xffff) ^ filler) << 5, to, 0, 0);
    for (uint32_t i = 1; i < 4; i++) {
        uint32_t piece = (uint64_t)n >> 16 * i & 0xffff;
        if (piece != filler) put(c, MOVK | i << 21 | piece << 5, to, 0, 0);
    }
}

static void move(code *c, int to, int from) { put(c, ORR, to, ZERO, from); }

static int register_of(code *c, location x) {
    if (x.kind != IMMEDIATE) return x.reg;
    move_immediate(c, X17, x.n);
    return X17;
}

/* `variant` may have SUBTRACTS and SETS_FLAGS. */
static void add(code *c, uint32_t variant, int to, int a, location b) {
    if (b.kind != IMMEDIATE || b.n <= -4096 || b.n >= 4096)
        put(c, ADD | variant, to, a, register_of(c, b));
    else if (b.n < 0)
        add(c, variant ^ SUBTRACTS, to, a, immediate(-b.n));
    else
        put(c, 0x91000000 | variant | (uint32_t)b.n << 10, to, a, 0);
}

static void compare(code *c, int a, location b) { add(c, SUBTRACTS | SETS_FLAGS, ZERO, a, b); }

/* Moves the bits from `low` to `high` to the bottom. If high < low, this is a shift to the left. */
static void take_bits(code *c, uint32_t opcode, int to, int from, int low, int high) {
    put(c, opcode | high << 10, to, from, low);
}

static void compute_integer(code *c, const body_node *n, int to, const location *in) {
    static const uint32_t opcodes[] = {
        [P_AND] = 0x8a000000, [P_OR] = 0xaa000000,       [P_XOR] = 0xca000000,
        [P_MUL] = 0x9b007c00, [P_MUL_HIGH] = 0x9bc07c00, [P_DIV] = 0x9ac00c00};
    int a = in[0].reg, bits = (int)n->n;
    switch (n->op) {
    case P_ADD: add(c, 0, to, a, in[1]); break;
    case P_SUB: add(c, SUBTRACTS, to, a, in[1]); break;
    case P_EXTEND: take_bits(c, SBFM, to, a, 0, 31); break;
    case P_SHIFT_LEFT: take_bits(c, UBFM, to, a, -bits & 63, 63 - bits); break;
    case P_SHIFT_RIGHT: take_bits(c, UBFM, to, a, bits, 63); break;
    case P_LESS:
    case P_EQUAL: /* 0 if the opposite holds, and else 0 + 1 */
        compare(c, a, in[1]);
        put(c, CSINC | conditions[n->op == P_LESS ? IS_AT_LEAST : IS_UNEQUAL] << 12, to, ZERO,
            ZERO);
        break;
    case P_SELECT:
        compare(c, a, immediate(0));
        put(c, CSEL | conditions[IS_UNEQUAL] << 12, to, in[1].reg, in[2].reg);
        break;
    default: put(c, opcodes[n->op], to, a, register_of(c, in[1]));
    }
}

/* ---- Memory */

enum { STORE, LOAD, LOAD_SIGNED };
enum { FULL = 1 << 30, DOUBLE = 1 << 22 }; /* ask for all 16 bytes, and for elements of 8 */

/* A register with the address, but for its offset. */
static int base_of(code *c, location at) {
    if (at.index == NO_REGISTER) return at.reg;
    put(c, ADD, X16, at.reg, at.index);
    return X16;
}

/* An address is a register and either another, a count of values or a few bytes. */
static void transfer(code *c, uint32_t direction, form f, int reg, location at) {
    enum { BY_REGISTER = 0x206800, BY_COUNT = 1 << 24, VECTOR = 1 << 26 };
    int bytes = bytes_of(f);
    uint32_t opcode = 0x38000000 | direction << 22 | (f.lanes ? VECTOR : 0) |
                      (bytes == 16 ? 1U << 23 : (uint32_t)__builtin_ctz(bytes) << 30);
    if (at.index != NO_REGISTER && !at.n) {
        put(c, opcode | BY_REGISTER, reg, at.reg, at.index);
        return;
    }
    int base = base_of(c, at);
    if (at.n >= 0 && at.n % bytes == 0 && at.n / bytes < 4096)
        put(c, opcode | BY_COUNT | (uint32_t)(at.n / bytes) << 10, reg, base, 0);
    else if (at.n >= -256 && at.n < 256)
        put(c, opcode | (uint32_t)(at.n & 511) << 12, reg, base, 0);
    else
        put(c, opcode | BY_REGISTER, reg, base, register_of(c, immediate(at.n)));
}

static void move_vector(code *c, int to, int from) {
    if (to != from) put(c, 0x4ea01c00, to, from, from);
}

static void load_any(code *c, form f, int to, location from) {
    if (from.kind == IMMEDIATE)
        move_immediate(c, to, from.n);
    else if (from.kind == IN_POOL) /* where each constant has 16 bytes */
        put(c, 0x9c000000 | distance(c, from.n - c->bytes.count, 19) << 5, to, 0, 0);
    else if (from.kind == IN_MEMORY)
        transfer(c, !f.lanes && f.size == 4 ? LOAD_SIGNED : LOAD, f, to, from);
    else if (f.lanes)
        move_vector(c, to, from.reg);
    else if (from.reg != to)
        move(c, to, from.reg);
}

static void store_any(code *c, form f, location to, int from) { transfer(c, STORE, f, from, to); }

/* ---- Vectors */

/* No instruction takes half a vector of doubles. */
static uint32_t width_of(form f) { return f.size == 8 || f.lanes == 4 ? FULL : 0; }
static uint32_t size_of(form f) { return f.size == 8 ? DOUBLE : 0; }

/* In the spelling for a lone float, if there is one. An operand that is not used must be 0. */
static void on_lanes(code *c, primitive op, form f, int to, int a, int b) {
    static const struct {
        uint32_t vector, scalar;
    } opcodes[] = {
        [P_ADD] = {0x0ea08400},
        [P_SUB] = {0x2ea08400},
        [P_AND] = {0x0e201c00},
        [P_OR] = {0x0ea01c00},
        [P_XOR] = {0x2e201c00},
        [P_LESS] = {0x0ea03400},
        [P_EQUAL] = {0x2ea08c00},
        [P_FADD] = {0x0e20d400, 0x1e202800},
        [P_FSUB] = {0x0ea0d400, 0x1e203800},
        [P_FMUL] = {0x2e20dc00, 0x1e200800},
        [P_FDIV] = {0x2e20fc00, 0x1e201800},
        [P_FMIN] = {0x0ea0f400, 0x1e205800},
        [P_FMAX] = {0x0e20f400, 0x1e204800},
        [P_SQRT] = {0x2ea1f800, 0x1e21c000},
        [P_FLOOR] = {0x0e219800, 0x1e254000},
        [P_ROUND] = {0x2ea19800, 0x1e27c000},
        [P_FLESS] = {0x2ea0e400},
        [P_FLESS_EQUAL] = {0x2e20e400},
        [P_FEQUAL] = {0x0e20e400},
    };
    bool is_scalar = f.lanes == 1 && opcodes[op].scalar, is_bitwise = op >= P_AND && op <= P_XOR;
    bool swaps = op == P_LESS || op == P_FLESS || op == P_FLESS_EQUAL; /* a < b is b > a */
    uint32_t opcode = is_scalar ? opcodes[op].scalar : opcodes[op].vector | width_of(f);
    put(c, opcode | (is_bitwise ? 0 : size_of(f)), to, swaps ? b : a, swaps ? a : b);
}

/* The count and the size of an element share a field, which cannot say "to the right by 0". */
static void shift_lanes(code *c, const body_node *n, int to, int a) {
    int width = 8 * n->form.size, bits = (int)n->n;
    if (n->op == P_SHIFT_LEFT || !bits)
        put(c, 0x0f005400 | width_of(n->form), to, a, width + bits);
    else
        put(c, 0x2f000400 | width_of(n->form), to, a, 2 * width - bits);
}

/* The instruction overwrites one of its operands, and has a form for each choice. */
static void select_lanes(code *c, int to, int mask, int yes, int no) {
    enum { BSL = 0x6e601c00, BIT = 0x6ea01c00, BIF = 0x6ee01c00 };
    if (to == no) {
        put(c, BIT, to, yes, mask);
    } else if (to == yes) {
        put(c, BIF, to, no, mask);
    } else {
        move_vector(c, to, mask);
        put(c, BSL, to, yes, no);
    }
}

/* That of vectors overwrites the sum, and has no form that subtracts it. */
static void multiply_add(code *c, const body_node *n, int to, int a, int b, int sum) {
    enum { FMADD = 0x1f000000, FMSUB = 0x1f008000, FNMSUB = 0x1f208000 };
    enum { FMLA = 0x0e20cc00, FMLS = 0x0ea0cc00, FNEG = 0x2ea0f800 };
    if (n->form.lanes == 1) {
        uint32_t opcode = n->op == P_FMA ? FMADD : n->op == P_FMS ? FNMSUB : FMSUB;
        put(c, opcode | size_of(n->form) | sum << 10, to, a, b);
        return;
    }
    uint32_t shape = width_of(n->form) | size_of(n->form);
    int work = to == a || to == b ? V31 : to;
    if (n->op == P_FMS)
        put(c, FNEG | shape, work, sum, 0);
    else
        move_vector(c, work, sum);
    put(c, (n->op == P_FNMA ? FMLS : FMLA) | shape, work, a, b);
    move_vector(c, to, work);
}

static void compute_lanes(code *c, const body_node *n, int to, const location *in) {
    enum { NOT = 0x6e205800 };
    int a = in[0].reg, b = n->in[1] ? in[1].reg : 0;
    switch (n->op) {
    case P_SHIFT_LEFT:
    case P_SHIFT_RIGHT: shift_lanes(c, n, to, a); break;
    case P_SELECT: select_lanes(c, to, a, b, in[2].reg); break;
    case P_FMA:
    case P_FMS:
    case P_FNMA: multiply_add(c, n, to, a, b, in[2].reg); break;
    case P_IS_NAN:
        on_lanes(c, P_FEQUAL, n->form, to, a, a);
        put(c, NOT, to, to, 0);
        break;
    default: on_lanes(c, n->op, n->form, to, a, b);
    }
}

/* ---- Between shapes */

/* Fills the vector with its piece of that number and size. */
static void duplicate(code *c, int to, int from, int piece, int bytes) {
    put(c, 0x4e000400, to, from, (2 * piece + 1) * bytes);
}

static void splat_lanes(code *c, int size, int to, location x) {
    enum { LD1R = 0x4d40c000 };
    if (x.kind == IN_REGISTER) {
        duplicate(c, to, x.reg, 0, size);
        return;
    }
    add(c, 0, X16, base_of(c, x), immediate(x.n));
    put(c, LD1R | __builtin_ctz(size) << 10, to, X16, 0);
}

/* The mask is narrowed to 64 bits. Two neighbouring bits then tell of the lanes that meet there. */
static void take_signs(code *c, form mask, int to, int from) {
    enum { XTN = 0x0e212800 };
    if (bytes_of(mask) == 16) put(c, XTN | mask.size / 4 << 22, V31, from, 0);
    put(c, 0x9e660000, X16, bytes_of(mask) == 16 ? V31 : from, 0); /* fmov */
    int lowest = mask.lanes == 4 ? 45 : mask.lanes == 2 ? 31 : 0;
    take_bits(c, UBFM, to, X16, lowest, lowest + mask.lanes - 1);
    if (mask.lanes == 4) take_bits(c, BFM, to, X16, 15, 16);
}

static void change_shape(code *c, const body_node *n, int to, const location *in) {
    enum { ZIP1 = 0x0e803800, UXTL = 0x2f00a400, FCVT_UP = 0x1e22c000, FCVT_DOWN = 0x1e624000 };
    form f = n->form;
    int a = in[0].reg;
    switch (n->op) {
    case P_SPLAT: splat_lanes(c, f.size, to, in[0]); break;
    case P_JOIN: put(c, ZIP1 | (bytes_of(f) == 16 ? FULL | DOUBLE : 0), to, a, in[1].reg); break;
    case P_HIGH: duplicate(c, to, a, 1, bytes_of(f)); break;
    case P_SIGNS: take_signs(c, with_lanes(f, (int)n->n), to, a); break;
    case P_WIDEN:
        for (int size = 1; size < f.size; size *= 2) put(c, UXTL, to, size > 1 ? to : a, 8 * size);
        break;
    case P_BITS: put(c, 0x9e670000, to, a, 0); break;                  /* fmov */
    case P_TO_FLOAT: put(c, 0x9e220000 | size_of(f), to, a, 0); break; /* scvtf */
    case P_TRUNCATE: put(c, 0x9e780000, to, a, 0); break;              /* fcvtzs */
    default: put(c, f.size == 8 ? FCVT_UP : FCVT_DOWN, to, a, 0);
    }
}

static void compute(code *c, const body_node *n, int to, const location *in) {
    if (n->op >= P_SPLAT)
        change_shape(c, n, to, in);
    else if (n->form.lanes)
        compute_lanes(c, n, to, in);
    else
        compute_integer(c, n, to, in);
}

static unsigned reads_memory(const body_node *n) { return n->op == P_SPLAT; }

/* ---- Control */

enum { B = 0x14000000, B_IF = 0x54000000 };
static const uint32_t BL = 0x94000000, BLR = 0xd63f0000, RET = 0xd65f0000, BTI_C = 0xd503245f;

static int branch(code *c, relation when) {
    put_bytes(c, when == ALWAYS ? B : B_IF | conditions[when], 4);
    return c->bytes.count;
}

static void aim(code *c, int end, int destination) {
    uint8_t *word = c->bytes.at + end - 4;
    int bytes = destination - (end - 4);
    uint32_t field = word[3] == B_IF >> 24 ? distance(c, bytes, 19) << 5 : distance(c, bytes, 26);
    for (int i = 0; i < 4; i++) word[i] |= (uint8_t)(field >> 8 * i);
}

/* These two take the registers in pairs, which keeps the stack aligned. */
static void push(code *c, bool are_vectors, int first, int last) {
    for (int r = first; r < last; r += 2)
        put(c, (are_vectors ? 0xadbf0000 : 0xa9bf0000) | (r + 1) << 10, r, SP, 0);
}

static void pop(code *c, bool are_vectors, int first, int last) {
    for (int r = last; r > first; r -= 2)
        put(c, (are_vectors ? 0xacc10000 : 0xa8c10000) | r << 10, r - 1, SP, 0);
}

/* Calls the function in x16, and keeps all that a C function may change. */
static void begin(code *c, const target *t) {
    (void)t;
    c->saver = c->bytes.count;
    push(c, false, FP, LR);
    push(c, false, X2, X15);
    push(c, true, V0, V7);
    push(c, true, V16, V31);
    put(c, BLR, 0, X16, 0);
    pop(c, true, V16, V31);
    pop(c, true, V0, V7);
    pop(c, false, X2, X15);
    pop(c, false, FP, LR);
    put(c, RET, 0, LR, 0);
}

static void call_out(code *c, uintptr_t function, int64_t n, bool preserves) {
    move(c, X0, X20);
    move_immediate(c, X1, n);
    move_immediate(c, X16, (int64_t)function);
    if (preserves)
        put_bytes(c, BL | distance(c, c->saver - c->bytes.count, 26), 4);
    else
        put(c, BLR, 0, X16, 0);
}

static void enter(code *c) {
    put_bytes(c, BTI_C, 4);
    push(c, false, FP, LR);
    add(c, 0, FP, SP, immediate(0));
    push(c, false, X19, X28);
    for (int i = 0; i < ARGUMENT_COUNT; i++) move(c, X19 + i, X0 + i);
}

static void leave(code *c) {
    pop(c, false, X19, X28);
    pop(c, false, FP, LR);
    put(c, RET, 0, LR, 0);
}

#define SPAN(first, last) ((2U << (last)) - (1U << (first)))

const target *target_for(cpu_isa isa) {
    static const target neon = {
        .vector_bytes = 16,
        .integers = SPAN(X2, X15) | SPAN(X22, X28),
        .vectors = SPAN(V0, V7) | SPAN(V16, V30),
        .wide_vectors = SPAN(V0, V7) | SPAN(V16, V30),
        .arguments = {X19, X20, X21},
        .result = X0,
        .reads_memory = reads_memory,
        .compute = compute,
        .load = load_any,
        .store = store_any,
        .compare = compare,
        .branch = branch,
        .aim = aim,
        .begin = begin,
        .enter = enter,
        .leave = leave,
        .call = call_out,
    };
    return isa == ISA_NEON ? &neon : NULL;
}

#endif
