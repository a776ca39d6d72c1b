/* The processor runs what it can, and raises SIGILL at each instruction of AVX-512. The handler
   does that one, and returns behind it. Zydis says what the bytes mean, so a fault in the emitter's
   encoding is not made here a second time. The arithmetic is AVX2's, on each half. */
#define _GNU_SOURCE /* the names of the registers in a ucontext_t */

#include "backend/cpu/emulated/evex.h"

#include <Zydis/Zydis.h>
#include <immintrin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/kernels/kernels.h"

typedef union half {
    __m256 ps;
    __m256d pd;
    __m256i bits;
} half;

typedef union vector {
    half halves[2];
    uint8_t bytes[64];
} vector;

/* What the processor has no room for. Of the first 16 vectors, it holds the lower halves. */
static _Thread_local vector vectors[32];
static _Thread_local unsigned masks[8];

typedef struct machine {
    mcontext_t *saved;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} machine;

static _Noreturn void refuse(const machine *m) {
    fprintf(stderr, "cannot emulate this %s\n", ZydisMnemonicGetString(m->instruction.mnemonic));
    abort();
}

/* ---- Registers and memory */

/* The kernel saves the registers in the layout of XSAVE. A bit tells whether it has written each
   part, which else is zero. */
static uint8_t *saved_quarter(const machine *m, int reg, int part) {
    enum { PARTS_WRITTEN = 512, PART_BYTES = 256 };
    uint8_t *area = (uint8_t *)m->saved->fpregs, *all = area + (part ? 576 : 160);
    if (!(area[PARTS_WRITTEN] & 2 << part)) memset(all, 0, PART_BYTES);
    area[PARTS_WRITTEN] |= 2 << part;
    return all + 16 * reg;
}

/* If the processor has changed the lower half, that would have cleared the upper. */
static vector read_vector(const machine *m, int reg) {
    vector v = {0};
    for (int part = 0; part < 2 && reg < 16; part++)
        memcpy(v.bytes + 16 * part, saved_quarter(m, reg, part), 16);
    return reg >= 16 || memcmp(&v, &vectors[reg], sizeof(half)) == 0 ? vectors[reg] : v;
}

static void write_vector(const machine *m, int reg, vector v) {
    vectors[reg] = v;
    for (int part = 0; part < 2 && reg < 16; part++)
        memcpy(saved_quarter(m, reg, part), v.bytes + 16 * part, 16);
}

static greg_t *integer_register(const machine *m, ZydisRegister reg) {
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
    return &m->saved->gregs[reg == ZYDIS_REGISTER_RIP ? REG_RIP : places[ZydisRegisterGetId(reg)]];
}

static void *address_of(const machine *m, const ZydisDecodedOperand *o) {
    uint64_t at = (uint64_t)o->mem.disp.value + (uint64_t)*integer_register(m, o->mem.base);
    if (o->mem.index) at += (uint64_t)*integer_register(m, o->mem.index) * o->mem.scale;
    if (m->instruction.mnemonic == ZYDIS_MNEMONIC_VMOVAPS && at % sizeof(vector)) refuse(m);
    return (void *)at;
}

static bool is_in_class(const ZydisDecodedOperand *o, ZydisRegisterClass class) {
    return o->type == ZYDIS_OPERAND_TYPE_REGISTER && ZydisRegisterGetClass(o->reg.value) == class;
}

static vector read_operand(const machine *m, const ZydisDecodedOperand *o) {
    vector v = {0};
    if (o->type == ZYDIS_OPERAND_TYPE_MEMORY)
        memcpy(&v, address_of(m, o), o->size / 8);
    else if (!is_in_class(o, ZYDIS_REGCLASS_MASK))
        v = read_vector(m, ZydisRegisterGetId(o->reg.value));
    return v;
}

/* A register of bits gets the top bit of each lane. */
static void write_operand(const machine *m, const ZydisDecodedOperand *o, vector v, int size) {
    if (o->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        memcpy(address_of(m, o), &v, o->size / 8);
    } else if (is_in_class(o, ZYDIS_REGCLASS_MASK)) {
        unsigned bits = 0;
        for (int i = 0; i < 64 / size; i++)
            bits |= (unsigned)(v.bytes[(i + 1) * size - 1] >> 7) << i;
        masks[ZydisRegisterGetId(o->reg.value)] = bits;
    } else {
        write_vector(m, ZydisRegisterGetId(o->reg.value), v);
    }
}

/* ---- Instructions. Below, `old` is what the result replaces, and n is the immediate. */

#define IS(name) ZYDIS_MNEMONIC_##name

#define FLOATS(name, intrinsic, operands)                                                          \
    case IS(name##PS): return (half){.ps = _mm256_##intrinsic##_ps(operands(ps))};                 \
    case IS(name##PD): return (half) { .pd = _mm256_##intrinsic##_pd(operands(pd))                 \
        }
#define OF_A(as) a.as
#define OF_A_B(as) a.as, b.as
#define IN_ORDER_132(as) old.as, b.as, a.as
#define IN_ORDER_213(as) a.as, old.as, b.as
#define IN_ORDER_231(as) a.as, b.as, old.as
#define FUSED(name, intrinsic)                                                                     \
    FLOATS(name##132, intrinsic, IN_ORDER_132);                                                    \
    FLOATS(name##213, intrinsic, IN_ORDER_213);                                                    \
    FLOATS(name##231, intrinsic, IN_ORDER_231)
#define INTEGERS(name, intrinsic, second)                                                          \
    case IS(name##D): return (half){.bits = _mm256_##intrinsic##_epi32(a.bits, second)};           \
    case IS(name##Q): return (half) { .bits = _mm256_##intrinsic##_epi64(a.bits, second)           \
        }
#define BITWISE(name, result)                                                                      \
    case IS(name##D):                                                                              \
    case IS(name##Q): return (half) { .bits = result                                               \
        }

/* These intrinsics need their immediates to be constants, and may be macros. */
#define CALL(intrinsic, ...) intrinsic(__VA_ARGS__)
#define WITH_IMMEDIATE(name, intrinsic, operands, immediate)                                       \
    case IS(name##PS) << 8 | (immediate):                                                          \
        return (half){.ps = CALL(_mm256_##intrinsic##_ps, operands(ps), immediate)};               \
    case IS(name##PD) << 8 | (immediate):                                                          \
        return (half) { .pd = CALL(_mm256_##intrinsic##_pd, operands(pd), immediate) }

static __m256i by_table(int table, __m256i x, __m256i y, __m256i z) {
    __m256i result = {0};
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z);
    return result;
}

static half on_half(const machine *m, half old, half a, half b, int n) {
    const __m256i zero = {0};
    switch (m->instruction.mnemonic) {
    case IS(VMOVUPS):
    case IS(VMOVAPS): return a;
    case IS(VPTESTMD): return (half){.bits = ~_mm256_cmpeq_epi32(a.bits & b.bits, zero)};
    case IS(VPTESTMQ):
        return (half){.bits = ~_mm256_cmpeq_epi64(a.bits & b.bits, zero)};
        FLOATS(VADD, add, OF_A_B);
        FLOATS(VSUB, sub, OF_A_B);
        FLOATS(VMUL, mul, OF_A_B);
        FLOATS(VDIV, div, OF_A_B);
        FLOATS(VMIN, min, OF_A_B);
        FLOATS(VMAX, max, OF_A_B);
        FLOATS(VSQRT, sqrt, OF_A);
        FUSED(VFMADD, fmadd);
        FUSED(VFMSUB, fmsub);
        FUSED(VFNMADD, fnmadd);
        INTEGERS(VPADD, add, b.bits);
        INTEGERS(VPSUB, sub, b.bits);
        INTEGERS(VPCMPGT, cmpgt, b.bits);
        INTEGERS(VPCMPEQ, cmpeq, b.bits);
        INTEGERS(VPSLL, slli, n);
        INTEGERS(VPSRL, srli, n);
        BITWISE(VPAND, a.bits & b.bits);
        BITWISE(VPOR, a.bits | b.bits);
        BITWISE(VPXOR, a.bits ^ b.bits);
        BITWISE(VPTERNLOG, by_table(n, old.bits, a.bits, b.bits));
    default: break;
    }
    switch ((int)m->instruction.mnemonic << 8 | n) {
        WITH_IMMEDIATE(VCMP, cmp, OF_A_B, _CMP_EQ_OQ);
        WITH_IMMEDIATE(VCMP, cmp, OF_A_B, _CMP_LT_OQ);
        WITH_IMMEDIATE(VCMP, cmp, OF_A_B, _CMP_LE_OQ);
        WITH_IMMEDIATE(VCMP, cmp, OF_A_B, _CMP_UNORD_Q);
        WITH_IMMEDIATE(VRNDSCALE, round, OF_A, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
        WITH_IMMEDIATE(VRNDSCALE, round, OF_A, _MM_FROUND_NEARBYINT);
    default: refuse(m);
    }
}

static vector on_vectors(const machine *m, int size, vector old, vector a, vector b, int n) {
    vector y = {0};
    switch (m->instruction.mnemonic) {
    case IS(VBROADCASTSS):
    case IS(VBROADCASTSD):
        for (int i = 0; i < 64; i++) y.bytes[i] = a.bytes[i % size];
        break;
    case IS(VPMOVZXBD):
    case IS(VPMOVZXBQ):
        for (int i = 0; i < 64; i += size) y.bytes[i] = a.bytes[i / size];
        break;
    case IS(VINSERTF64X4):
        y = a;
        y.halves[n & 1] = b.halves[0];
        break;
    case IS(VEXTRACTF64X4): y.halves[0] = a.halves[n & 1]; break;
    default:
        for (int i = 0; i < 2; i++)
            y.halves[i] = on_half(m, old.halves[i], a.halves[i], b.halves[i], n);
    }
    return y;
}

static void execute(const machine *m) {
    const ZydisDecodedInstruction *i = &m->instruction;
    const ZydisDecodedOperand *to = m->operands;
    if (i->mnemonic == IS(KMOVW) && is_in_class(to, ZYDIS_REGCLASS_GPR32)) {
        *integer_register(m, to->reg.value) = masks[ZydisRegisterGetId(to[1].reg.value)];
        return;
    }
    if (i->meta.isa_set != ZYDIS_ISA_SET_AVX512F_512 || i->raw.evex.b ||
        i->avx.mask.mode == ZYDIS_MASK_MODE_MERGING)
        refuse(m);
    vector in[3] = {0};
    int count = 0, n = 0;
    for (const ZydisDecodedOperand *o = to; o < to + i->operand_count_visible; o++) {
        if (o->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            n = (int)o->imm.value.u & 0xff;
        else if (o->encoding != ZYDIS_OPERAND_ENCODING_MASK)
            in[count++] = read_operand(m, o);
    }
    int size = to[is_in_class(to, ZYDIS_REGCLASS_MASK) ? 2 : 0].element_size / 8;
    vector y = on_vectors(m, size, in[0], in[1], in[2], n);
    for (int at = 0; at < 64 && i->avx.mask.mode == ZYDIS_MASK_MODE_ZEROING; at++)
        if (!(masks[ZydisRegisterGetId(i->avx.mask.reg)] >> at / size & 1)) y.bytes[at] = 0;
    write_operand(m, to, y, size);
}

/* A signal is slow, so this goes on for as long as the next instruction would raise another. */
static void handle(int number, siginfo_t *info, void *context) {
    enum { EVEX = 0x62 };
    (void)number, (void)info;
    machine m = {&((ucontext_t *)context)->uc_mcontext};
    greg_t *next = &m.saved->gregs[REG_RIP];
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    _mm_setcsr(m.saved->fpregs->mxcsr);
    do {
        if (ZYAN_FAILED(ZydisDecoderDecodeFull(
                &decoder, (void *)*next, ZYDIS_MAX_INSTRUCTION_LENGTH, &m.instruction, m.operands)))
            refuse(&m);
        *next += m.instruction.length;
        execute(&m);
    } while (*(uint8_t *)*next == EVEX);
}

void emulate_evex(void) {
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGILL, &action, NULL);
}

/* ---- The linker sends the library's calls of these two here. */

/* NOLINTBEGIN: it fixes the names. */
bool __real_cpu_supports(cpu_isa isa), __wrap_cpu_supports(cpu_isa isa);
const kernel_set *__real_kernels_for(cpu_isa isa, gy_dtype dtype),
    *__wrap_kernels_for(cpu_isa isa, gy_dtype dtype);

bool __wrap_cpu_supports(cpu_isa isa) {
    return __real_cpu_supports(isa == ISA_AVX512 ? ISA_AVX2 : isa);
}

const kernel_set *__wrap_kernels_for(cpu_isa isa, gy_dtype dtype) {
    extern const kernel_set emulated_f32_kernels, emulated_f64_kernels;
    const kernel_set *real = __real_kernels_for(isa, dtype);
    if (!real || isa != ISA_AVX512 || __real_cpu_supports(isa)) return real;
    return dtype == GY_F32 ? &emulated_f32_kernels : &emulated_f64_kernels;
}
/* NOLINTEND */
