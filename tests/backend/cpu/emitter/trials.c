#include "backend/cpu/emitter/trials.h"

#include <inttypes.h>

#include "backend/cpu/emulated/evex.h"

static struct {
    const char *isa; /* NULL between trials */
    uint64_t seed;
} running;

static uint64_t setting(const char *name, uint64_t usual) {
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : usual;
}

void run_trials(int count, void (*trial)(cpu_isa isa, uint64_t *random)) {
#ifdef GYRE_EMULATE_AVX512
    emulate_evex();
#endif
    uint64_t first = setting("GYRE_SEED", 0), end = first + setting("GYRE_TRIALS", (uint64_t)count);
    const char *only = getenv("GYRE_ISA");
    for (cpu_isa isa = ISA_PORTABLE + 1; isa < ISA_COUNT; isa++) {
        if (!cpu_supports(isa) || (only && strcmp(only, cpu_isa_name(isa)) != 0)) continue;
        running.isa = cpu_isa_name(isa);
        for (running.seed = first; running.seed < end; running.seed++)
            trial(isa, &(uint64_t){running.seed});
        print_message("%s: %" PRIu64 " trials\n", running.isa, end - first);
    }
    running.isa = NULL;
}

int report_trial(void **state) {
    (void)state;
    if (running.isa)
        print_error("To repeat: GYRE_ISA=%s GYRE_SEED=%" PRIu64 " GYRE_TRIALS=1\n", running.isa,
                    running.seed);
    return 0;
}

/* SplitMix64, for which neighbouring seeds are as good as any. */
uint64_t random_word(uint64_t *random) {
    uint64_t x = *random += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static uint64_t bits_of(double x, gy_dtype dtype) {
    float narrow = (float)x;
    uint64_t bits = 0;
    memcpy(&bits, dtype == GY_F32 ? (void *)&narrow : &x, dtype == GY_F32 ? 4 : 8);
    return bits;
}

uint64_t ordinary_bits(uint64_t *random, gy_dtype dtype) {
    if (dtype == GY_BOOL) return random_word(random) & 1;
    if (dtype != GY_F32 && dtype != GY_F64) return (uint64_t)(random_below(random, 19) - 9);
    return bits_of((double)(int64_t)random_word(random) * 0x1p-61, dtype);
}

uint64_t awkward_bits(uint64_t *random, gy_dtype dtype) {
    static const double edges[] = {0,         0,         1,        0.5,      2.5,     INFINITY,
                                   NAN,       0x1p-149,  0x1p-127, 0x1p-126, 0x1p127, 0x1p-1074,
                                   0x1p-1023, 0x1p-1022, 0x1p1023, 255.5,    0x1p31,  0x1p63,
                                   88.5,      709.5,     1e6};
    int64_t kind = random_below(random, 8);
    if (dtype == GY_BOOL || kind < 4) return ordinary_bits(random, dtype);
    if (kind == 4) return random_word(random);
    int64_t sign = random_below(random, 2) ? 1 : -1;
    if (dtype == GY_F32 || dtype == GY_F64)
        return bits_of((double)sign * edges[random_below(random, LENGTH(edges))], dtype);
    uint64_t power = UINT64_C(1) << random_below(random, 8 * gy_dtype_size(dtype));
    return (uint64_t)sign * power + (uint64_t)random_below(random, 3) - 1;
}
