
/* ---- What lanes do with the type REAL, with names made by TYPED */

DEVICE REAL TYPED(combined)(combination how, REAL a, REAL b) {
    if (how == BY_SUM) return a + b;
    return (how == BY_MAXIMUM ? b > a : b < a) || b != b ? b : a;
}

/* Gives every lane the whole: first within each warp, and then through shared memory. */
DEVICE REAL TYPED(combine_lanes)(lanes n, combination how, REAL x) {
    int span = n.count * n.apart, step = n.apart > WARP ? n.apart : WARP;
    ALWAYS_UNROLLED for (int bit = WARP / 2; bit; bit /= 2) {
        if (bit >= n.apart && bit < span) x = TYPED(combined)(how, x, swapped(x, bit));
    }
    if (span <= step) return x;
    REAL *slots = (REAL *)SHARED;
    slots[THREAD] = x;
    slots += THREAD - n.own * n.apart;
    block_barrier();
    x = *slots;
    ALWAYS_UNROLLED for (int i = 1; i < THREADS / WARP; i++) {
        if (i * step < span) x = TYPED(combined)(how, x, slots[i * step]);
    }
    block_barrier();
    return x;
}
