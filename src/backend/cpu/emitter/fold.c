/* Small reductions, which combine their elements in the order of kernels/simd/reduce.c. */
#include <math.h>

#include "backend/cpu/emitter/translate.h"

enum { IN, OUT };

typedef struct folder {
    translator *t;
    typed_op op;
    form whole; /* a vector */
    int64_t n, inner;
    ref identity; /* a scalar */
} folder;

static ref combine(const folder *f, ref x, ref y) {
    return apply_one(f->t->b, f->t->isa, f->op, x, y, y);
}

static address element(const folder *f, address first, int64_t i) {
    return advance(f->t->b, first, integer(f->t->b, i * f->whole.size));
}

ref load_padded(body *b, address at, ref stride, int lanes, int64_t count, ref filler) {
    if (count <= 0) return splat(b, filler, lanes);
    if (count >= lanes) return load_strided(b, at, with_lanes(form_of(b, filler), lanes), stride);
    ref low = load_padded(b, at, stride, lanes / 2, count, filler);
    return join(b, low,
                load_padded(b, advance_by(b, at, stride, lanes / 2), stride, lanes / 2,
                            count - lanes / 2, filler));
}

ref fold_lanes(translator *t, typed_op op, ref x) {
    while (form_of(t->b, x).lanes > 1) {
        ref low = half(t->b, x, false), high = half(t->b, x, true);
        x = apply_one(t->b, t->isa, op, low, high, high);
    }
    return x;
}

/* The same tree as `fold_lanes`, over the elements first, first + step, ... */
static ref fold_scalars(const folder *f, address row, int64_t first, int64_t step) {
    if (first + step >= f->n) return load(f->t->b, element(f, row, first), with_lanes(f->whole, 1));
    ref low = fold_scalars(f, row, first, 2 * step);
    return combine(f, low, fold_scalars(f, row, first + step, 2 * step));
}

/* Of the vectors before `end`, from the `*done`th element on, as many as fill the chains. */
static ref fold_chains(const folder *f, address row, int64_t end, int64_t *done) {
    ref chain[FOLD_CHAINS] = {0};
    for (; *done + FOLD_CHAINS * f->whole.lanes <= end;)
        for (int c = 0; c < FOLD_CHAINS; c++, *done += f->whole.lanes) {
            ref x = load(f->t->b, element(f, row, *done), f->whole);
            chain[c] = chain[c] ? combine(f, chain[c], x) : x;
        }
    ref low = combine(f, chain[0], chain[1]);
    return combine(f, low, combine(f, chain[2], chain[3]));
}

/* Lanes that hold only the identity change nothing, and are left out. */
static ref fold_row(const folder *f, address row) {
    body *b = f->t->b;
    int lanes = f->whole.lanes;
    if (f->n == 1) return combine(f, fold_scalars(f, row, 0, 1), f->identity);
    if (f->n <= 3 && f->n <= lanes) return fold_scalars(f, row, 0, 1);
    int64_t last = (f->n - 1) / lanes * lanes, done = 0;
    while (lanes / 2 >= f->n) lanes /= 2;
    ref total = load_padded(b, element(f, row, last), integer(b, f->whole.size), lanes, f->n - last,
                            f->identity);
    if (last >= FOLD_CHAINS * lanes) total = combine(f, total, fold_chains(f, row, last, &done));
    for (; done < last; done += lanes)
        total = combine(f, total, load(b, element(f, row, done), f->whole));
    return fold_lanes(f->t, f->op, total);
}

static void fold_strip(const folder *f, const walk *w, int lanes) {
    form piece = with_lanes(f->whole, lanes);
    ref total = load(f->t->b, w->at[IN], piece);
    for (int64_t i = 1; i < f->n; i++)
        total = combine(f, total, load(f->t->b, element(f, w->at[IN], i * f->inner), piece));
    store(f->t->b, w->at[OUT], piece, total);
}

static void fold_whole_strip(void *user, const walk *w) {
    fold_strip(user, w, ((folder *)user)->whole.lanes);
}

static void fold_entry(void *user, const walk *w) {
    folder *f = user;
    body *b = f->t->b;
    if (f->inner == 1) {
        store(b, w->at[OUT], with_lanes(f->whole, 1), fold_row(f, w->at[IN]));
        return;
    }
    ref step = integer(b, bytes_of(f->whole));
    walk_along(b, w, (ref[]){step, step}, f->inner / f->whole.lanes,
               &(stepper){fold_whole_strip, NULL, f, OUT, 2 * f->n, 1});
    for (int64_t done = f->inner / f->whole.lanes * f->whole.lanes; done < f->inner;) {
        int lanes = lanes_within(f->inner - done, f->whole.lanes);
        fold_strip(f, &(walk){2, {element(f, w->at[IN], done), element(f, w->at[OUT], done)}},
                   lanes);
        done += lanes;
    }
}

bool translate_fold(translator *t, const nest *n) {
    enum { MOST_ELEMENTS = 1 << 15, MOST_VECTORS = 64 };
    const term *in = n->terms, *out = nest_stores(n);
    int size = (int)gy_dtype_size(in->dtype), lanes = t->vector_bytes / size;
    folder f = {t,
                {out->op, in->dtype, in->dtype, 2},
                {(uint8_t)size, (uint8_t)lanes},
                fixed_size(t, n->dims[1]),
                fixed_size(t, n->dims[2])};
    int64_t outer = fixed_size(t, n->dims[0]);
    if (outer < 1 || f.n < 1 || f.inner < 1 ||
        f.n > (f.inner == 1 ? MOST_VECTORS * lanes : FOLD_CHAIN_LENGTH) ||
        size_mul(outer, size_mul(f.n, f.inner)) > MOST_ELEMENTS)
        return false;
    body *b = t->b;
    double identity = out->op == &op_add ? -0.0 : out->op == &op_maximum ? -INFINITY : INFINITY;
    f.identity = real_constant(b, with_lanes(f.whole, 1), identity);
    walk w = {2, {locate(t, in->at.base, in->at.offset), locate(t, out->at.base, out->at.offset)}};
    ref strides[] = {integer(b, f.n * f.inner * size), integer(b, f.inner * size)};
    walk_along(b, &w, strides, outer,
               &(stepper){fold_entry, NULL, &f, OUT, 8 + 2 * f.n * f.inner / lanes, 1});
    return true;
}
