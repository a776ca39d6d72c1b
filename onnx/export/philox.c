/* Translates a uniform draw. ONNX's own random ops give other numbers on each runtime, so this
   spells out Gyre's generator, Philox 4x32-10, and a model draws exactly what its program would.
   Each word of 32 bits is held in an i64, where nothing overflows. */
#include "export/translator.h"

enum { ROUNDS = 10 };

static const double word_range = 0x1p32;

typedef struct words {
    ox_tensor *low, *high;
} words;

static ox_tensor *modulo(ox_tensor *x, double n) { return ox_binary("Mod", x, ox_like(x, n)); }

/* The high word is negative if x is. */
static words split(ox_tensor *x) {
    ox_tensor *low = modulo(x, word_range);
    return (words){low, ox_over(ox_sub(x, low), word_range)};
}

/* The product may need all 64 bits, but x (factor - 2^32) fits beside a sign. */
static words multiply(ox_tensor *x, uint32_t factor) {
    words product = split(ox_times(x, factor - word_range));
    return (words){product.low, ox_add(product.high, x)};
}

/* Many readers of ONNX have no bitwise ops, Gyre's own among them. So the exclusive or of three
   words is looked up, a hexadecimal digit at a time: entry 0xABC of this table is A ^ B ^ C. */
static ox_tensor *xor_table(ox_draft *d) {
    uint8_t table[0x1000];
    for (size_t i = 0; i < sizeof table; i++) table[i] = (i >> 8 ^ i >> 4 ^ i) & 0xF;
    return ox_cast(ox_constant(d, (gy_tensor){GY_U8, GY_SHAPE(sizeof table), table}), GY_I64);
}

/* The words are scalars, or end in an axis of size 1, along which their digits are laid out. */
static ox_tensor *mix(ox_tensor *table, ox_tensor *a, ox_tensor *b, uint32_t key) {
    enum { DIGITS = 8 };
    int64_t values[DIGITS], key_digits[DIGITS];
    for (int i = 0; i < DIGITS; i++) {
        values[i] = INT64_C(1) << 4 * i;
        key_digits[i] = (key >> 4 * i & 0xF) << 8;
    }
    ox_tensor *places = ox_constant(a->draft, (gy_tensor){GY_I64, GY_SHAPE(DIGITS), values});
    ox_tensor *index = ox_constant(a->draft, (gy_tensor){GY_I64, GY_SHAPE(DIGITS), key_digits});
    index = ox_add(index, ox_times(modulo(ox_div(a, places), 16), 16));
    index = ox_add(index, modulo(ox_div(b, places), 16));
    return ox_reduce("ReduceSum", ox_mul(ox_gather(table, 0, index), places), -1, 1);
}

static void philox(ox_tensor *x[4], uint64_t seed) {
    ox_tensor *table = xor_table(x[0]->draft);
    uint32_t k0 = (uint32_t)seed, k1 = (uint32_t)(seed >> 32);
    for (int round = 0; round < ROUNDS; round++, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
        words p0 = multiply(x[0], 0xD2511F53), p1 = multiply(x[2], 0xCD9E8D57);
        x[0] = mix(table, p1.high, x[1], k0);
        x[1] = p1.low;
        x[2] = mix(table, p0.high, x[3], k1);
        x[3] = p0.low;
    }
}

/* These take the top 24 and 53 bits. */
static ox_tensor *to_f32(ox_tensor *word) {
    return ox_times(ox_cast(ox_over(word, 0x1p8), GY_F32), 0x1p-24);
}

static ox_tensor *to_f64(ox_tensor *low, ox_tensor *high) {
    return ox_times(ox_cast(ox_add(ox_times(high, 0x1p21), ox_over(low, 0x1p11)), GY_F64), 0x1p-53);
}

/* The operand counts the draws, and the flag is the stream. Each block is a row here. */
static ox_tensor *uniform(const ox_site *s) {
    const gy_graph *graph = s->t->graph;
    bool is_single = s->result->dtype == GY_F32;
    int per_block = is_single ? 4 : 2;
    ox_tensor *count = ox_size_product(s->t, s->result, 0, s->result->shape.rank);
    ox_tensor *blocks = ox_iota(ox_over(ox_plus(count, per_block - 1), per_block));
    words draw = split(s->x);
    ox_tensor *tag = ox_int(s->t->draft, graph->replica << 16 | s->node->flag << 8);
    ox_tensor *x[] = {ox_unsqueeze(blocks, 1), tag, draw.low, modulo(draw.high, word_range)};
    philox(x, gy_context_seed(graph->context));
    ox_tensor *floats = is_single ? to_f32(ox_concat(1, x, 4))
                                  : to_f64(OX_CONCAT(1, x[0], x[2]), OX_CONCAT(1, x[1], x[3]));
    return ox_reshape(ox_slice(ox_flatten(floats), 0, NULL, count), ox_sizes(s->t, s->result));
}

const ox_row ox_draws[] = {{"random", uniform}, {NULL}};
