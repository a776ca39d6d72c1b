/* What a script means, in plain C. */
#include <math.h>
#include <string.h>

#include "backend/cpu/emitter/script.h"

/* An integer is one lane of 8 bytes. */
typedef union value {
    uint8_t bytes[WIDEST_VECTOR];
    int64_t integer;
} value;

static int64_t bits_at(const void *lanes, int size, int64_t i) {
    const uint8_t *p = (const uint8_t *)lanes + i * size;
    int64_t bits = 0;
    memcpy(&bits, p, (size_t)size);
    return size == 4 ? (int32_t)bits : bits;
}

static void set_bits(void *lanes, int size, int64_t i, uint64_t bits) {
    memcpy((uint8_t *)lanes + i * size, &bits, (size_t)size);
}

static double real_of(int64_t bits, int size) {
    float narrow;
    double wide;
    memcpy(size == 4 ? (void *)&narrow : &wide, &bits, (size_t)size);
    return size == 4 ? narrow : wide;
}

static uint64_t bits_of(double x, int size) {
    float narrow = (float)x;
    uint64_t bits = 0;
    memcpy(&bits, size == 4 ? (void *)&narrow : &x, (size_t)size);
    return bits;
}

/* ---- One lane */

static double lesser(double a, double b) {
#if defined(__aarch64__)
    if (isnan(a) || (a == b && signbit(a))) return a;
#endif
    return a < b ? a : b;
}

static double fused(int size, double a, double b, double c) {
    return size == 4 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
}

/* But for a multiply-add, rounding to a double first does not change the nearest float. */
static uint64_t on_floats(primitive op, int size, double a, double b, double c) {
    switch (op) {
    case P_FADD: return bits_of(a + b, size);
    case P_FSUB: return bits_of(a - b, size);
    case P_FMUL: return bits_of(a * b, size);
    case P_FDIV: return bits_of(a / b, size);
    case P_FMIN: return bits_of(lesser(a, b), size);
    case P_FMAX: return bits_of(-lesser(-a, -b), size);
    case P_FMA: return bits_of(fused(size, a, b, c), size);
    case P_FMS: return bits_of(fused(size, a, b, -c), size);
    case P_FNMA: return bits_of(fused(size, -a, b, c), size);
    case P_SQRT: return bits_of(sqrt(a), size);
    case P_FLOOR: return bits_of(floor(a), size);
    case P_ROUND: return bits_of(nearbyint(a), size);
    case P_FLESS: return a < b ? UINT64_MAX : 0;
    case P_FLESS_EQUAL: return a <= b ? UINT64_MAX : 0;
    case P_FEQUAL: return a == b ? UINT64_MAX : 0;
    default: return isnan(a) ? UINT64_MAX : 0;
    }
}

static uint64_t on_bits(const action *s, int64_t a, int64_t b, int64_t c) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b, truth = s->form.lanes ? UINT64_MAX : 1;
    switch (s->op) {
    case P_ADD: return x + y;
    case P_SUB: return x - y;
    case P_AND: return x & y;
    case P_OR: return x | y;
    case P_XOR: return x ^ y;
    case P_SHIFT_LEFT: return x << s->n;
    case P_SHIFT_RIGHT: return (s->form.size == 4 ? (uint32_t)x : x) >> s->n;
    case P_LESS: return a < b ? truth : 0;
    case P_EQUAL: return a == b ? truth : 0;
    case P_SELECT: return a ? y : (uint64_t)c;
    case P_MUL: return x * y;
    case P_MUL_HIGH: return (uint64_t)(__extension__(unsigned __int128) x * y >> 64);
    case P_DIV: return (uint64_t)(a / b);
    default: return (uint64_t)(int32_t)a;
    }
}

static uint64_t lane_of(const action *s, int i, const value *a, const value *b, const value *c) {
    int size = s->form.size, lanes = s->form.lanes;
    int64_t x = bits_at(a, size, i), y = bits_at(b, size, i), z = bits_at(c, size, i);
    switch (s->op) {
    case P_CONSTANT: return (uint64_t)s->n;
    case P_MOVE:
    case P_BITS: return (uint64_t)x;
    case P_SPLAT: return (uint64_t)bits_at(a, size, 0);
    case P_JOIN: return (uint64_t)(i < lanes / 2 ? x : bits_at(b, size, i - lanes / 2));
    case P_HIGH: return (uint64_t)bits_at(a, size, lanes + i);
    case P_WIDEN: return a->bytes[i];
    case P_TO_FLOAT: return bits_of(size == 4 ? (float)a->integer : (double)a->integer, size);
    case P_TRUNCATE: return (uint64_t)(int64_t)real_of(x, 8);
    case P_CONVERT: return bits_of(real_of(a->integer, size == 4 ? 8 : 4), size);
    default:
        if (s->op < P_FADD) return on_bits(s, x, y, z);
        return on_floats(s->op, size, real_of(x, size), real_of(y, size), real_of(z, size));
    }
}

/* ---- Calls */

void mix_lanes(int size, int64_t count, void *out, const void *a, const void *b) {
    for (int64_t i = 0; i < count; i++)
        set_bits(out, size, i, (uint64_t)bits_at(a, size, i) ^ (uint64_t)bits_at(b, size, i) >> 9);
}

const action *world_call(world *w, const action *s) {
    const uint64_t prime = 0x100000001b3;
    w->digest = (w->digest ^ (uintptr_t)s) * prime;
    for (int i = 0; i < area_bytes[s->area]; i++)
        w->digest = (w->digest ^ w->areas[s->area][i]) * prime;
    int changed = s->relation == ALWAYS ? s->area : AREA_SHARED;
    for (int i = 0; i < area_bytes[changed]; i += 4) w->areas[changed][i]++;
    return --w->calls_left ? NULL : s;
}

/* ---- Steps */

typedef struct reader {
    const action *steps;
    world *world;
    value values[MOST_STEPS]; /* that of step 0 stays zero */
} reader;

static bool holds(const reader *r, const action *s) {
    int64_t a = r->values[s->in[0]].integer, b = r->values[s->in[1]].integer;
    const bool outcomes[] = {[ALWAYS] = true,       [NEVER] = false,   [IS_EQUAL] = a == b,
                             [IS_UNEQUAL] = a != b, [IS_LESS] = a < b, [IS_AT_LEAST] = a >= b};
    return outcomes[s->relation];
}

static void transfer(reader *r, const action *s, value *loaded) {
    int size = s->form.size;
    uint8_t *first = r->world->areas[s->area] + s->n + r->values[s->in[0]].integer;
    for (int i = 0; i < size_max(s->form.lanes, 1); i++) {
        uint8_t *p = first + i * r->values[s->in[1]].integer;
        if (s->op == P_STORE)
            set_bits(p, size, 0, (uint64_t)bits_at(&r->values[s->in[2]], size, i));
        else
            set_bits(loaded, s->form.lanes ? size : 8, i, (uint64_t)bits_at(p, size, 0));
    }
}

static value compute(reader *r, const action *s) {
    const value *a = &r->values[s->in[0]], *b = &r->values[s->in[1]], *c = &r->values[s->in[2]];
    form f = s->form, from = r->steps[s->in[0]].form;
    value y = {{0}};
    if (s->op == P_LOAD || s->op == P_STORE) {
        transfer(r, s, &y);
    } else if (s->op == P_SIGNS) {
        for (int i = 0; i < from.lanes; i++) y.integer |= (bits_at(a, from.size, i) != 0) << i;
    } else if (s->op == P_KERNEL) {
        if (s->in[3] && !r->values[s->in[3]].integer) return *c;
        mix_lanes(f.lanes ? f.size : 8, size_max(f.lanes, 1), &y, a, b);
        if (!f.lanes) y.integer = bits_at(&y, f.size, 0);
    } else {
        for (int i = 0; i < size_max(f.lanes, 1); i++)
            set_bits(&y, f.size, i, lane_of(s, i, a, b, c));
    }
    return y;
}

/* All at once, from their first operands or from their second. */
static void move_carries(reader *r, int carry, int which) {
    if (r->steps[carry].op != P_CARRY) return;
    value next = r->values[r->steps[carry].in[which]];
    move_carries(r, carry + 1, which);
    r->values[carry] = next;
}

const action *script_interpret(const script *s, world *w) {
    static reader r;
    r.steps = s->steps;
    r.world = w;
    for (int at = 1; at < s->count; at++) {
        const action *now = &s->steps[at];
        bool is_taken = holds(&r, now);
        if (now->op == P_LOOP) {
            move_carries(&r, at + 1, 0);
            if (!is_taken) at = (int)now->n;
        } else if (now->op == P_REPEAT || now->op == P_JUMP) {
            if (now->op == P_REPEAT) move_carries(&r, (int)now->n + 1, 1);
            if (is_taken) at = (int)now->n;
        } else if (now->op == P_CALL) {
            if (is_taken && world_call(w, now)) return now;
        } else if (now->op != P_CARRY && now->op != P_LABEL) {
            r.values[at] = compute(&r, now);
        }
    }
    return NULL;
}
