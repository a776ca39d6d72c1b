/* Small matrix products, which add in the order that kernels/simd/gemm.h fixes. A tile of sums
   stays in registers while k runs. */
#include "backend/cpu/emitter/translate.h"

enum { A, B, ADDEND, C, MATRICES };
enum { MOST_ROWS = 8, MOST_VECTORS = 8 };

/* In multiply-adds of vectors. Beyond the first, the library's kernel is as fast; beyond the
   second, the code no longer stays in the processor's cache. */
enum { MOST_WORK = 4096, MOST_CODE = 768 };

enum {
    LONGEST_TILE = 128,
    SUMS_PER_TRIP = 32
}; /* of one that is unrolled, and of one that is not */

typedef struct product {
    translator *t;
    const product_work *work;
    gy_dtype dtype;
    form whole; /* the widest vector */
    int64_t m, n, k;
    ref row[MATRICES], column[MATRICES]; /* strides, in bytes */
    int left, right;                     /* A and B, or the reverse for the transposed product */
    int panel;                           /* the columns in each of a packed right matrix, or 0 */
    bool is_dot;
    int axis; /* of the batch */

    int rows, vectors; /* of the tile at hand */
    struct {
        int64_t column;
        int lanes;
    } pieces[MOST_VECTORS];
} product;

static address entry(const product *p, const walk *w, int which, int64_t i, int64_t j) {
    body *b = p->t->b;
    if (which == p->right && p->panel) j += j / p->panel * p->panel * (p->k - 1);
    return advance_by(b, advance_by(b, w->at[which], p->row[which], i), p->column[which], j);
}

static void finish_sum(const product *p, const walk *w, int64_t i, int64_t j, ref sum) {
    body *b = p->t->b;
    if (p->work->has_addend)
        sum =
            binary(b, P_FADD, sum,
                   load_strided(b, entry(p, w, ADDEND, i, j), form_of(b, sum), p->column[ADDEND]));
    store_strided(b, entry(p, w, C, i, j), sum, p->column[C]);
}

typedef ref tile_sums[MOST_ROWS][MOST_VECTORS];

static void add_steps(const product *p, const walk *w, int64_t first, int64_t end, tile_sums sums) {
    body *b = p->t->b;
    for (int64_t at_k = first; at_k < end; at_k++) {
        ref across[MOST_VECTORS] = {0};
        for (int i = 0; i < p->rows; i++) {
            ref factor = 0;
            for (int v = 0; v < p->vectors; v++) {
                form f = with_lanes(p->whole, p->pieces[v].lanes);
                if (form_of(b, factor).lanes != f.lanes)
                    factor = load_splat(b, entry(p, w, p->left, i, at_k), f);
                if (!across[v])
                    across[v] = load_strided(b, entry(p, w, p->right, at_k, p->pieces[v].column), f,
                                             p->column[p->right]);
                sums[i][v] = ternary(b, P_FMA, factor, across[v], sums[i][v]);
            }
        }
    }
}

/* Takes the steps up to `end` in a loop, that many to a trip. */
static void loop_over_steps(const product *p, const walk *w, int64_t end, int64_t together,
                            tile_sums sums) {
    body *b = p->t->b;
    tile_sums next = {{0}};
    open_loop(b, (test){ALWAYS});
    ref at_k = carry_new(b, integer(b, 0));
    for (int i = 0; i < p->rows; i++)
        for (int v = 0; v < p->vectors; v++) next[i][v] = sums[i][v] = carry_new(b, sums[i][v]);
    walk moved = *w;
    moved.at[p->left] = advance(b, w->at[p->left], binary(b, P_MUL, at_k, p->column[p->left]));
    moved.at[p->right] = advance(b, w->at[p->right], binary(b, P_MUL, at_k, p->row[p->right]));
    add_steps(p, &moved, 0, together, next);
    for (int i = 0; i < p->rows; i++)
        for (int v = 0; v < p->vectors; v++) carry_set_next(b, sums[i][v], next[i][v]);
    close_counted_loop(b, at_k, together, integer(b, end));
}

/* Code that runs only once or twice is decoded more slowly than it could be executed, so a long
   tile is a loop. */
static void multiply_tile(void *user, const walk *w) {
    const product *p = user;
    body *b = p->t->b;
    tile_sums sums = {{0}};
    for (int i = 0; i < p->rows; i++)
        for (int v = 0; v < p->vectors; v++)
            sums[i][v] = constant(b, with_lanes(p->whole, p->pieces[v].lanes), 0);
    int64_t together = size_max(1, SUMS_PER_TRIP / (p->rows * p->vectors));
    bool loops = p->k * p->rows * p->vectors > LONGEST_TILE &&
                 is_integer(b, p->column[p->right], p->whole.size);
    int64_t looped = loops ? p->k / together * together : 0;
    if (looped) loop_over_steps(p, w, looped, together, sums);
    add_steps(p, w, looped, p->k, sums);
    for (int i = 0; i < p->rows; i++)
        for (int v = 0; v < p->vectors; v++) finish_sum(p, w, i, p->pieces[v].column, sums[i][v]);
}

/* Each lane has its own chain, which starts with the last, perhaps partial, vector. */
static void dot_row(void *user, const walk *w) {
    const product *p = user;
    body *b = p->t->b;
    int lanes = p->whole.lanes;
    int64_t last = (p->k - 1) / lanes * lanes;
    ref zero = constant(b, with_lanes(p->whole, 1), 0);
    ref x = load_padded(b, entry(p, w, A, 0, last), p->column[A], lanes, p->k - last, zero);
    ref sum = binary(b, P_FMUL, x,
                     load_padded(b, entry(p, w, B, last, 0), p->row[B], lanes, p->k - last, zero));
    for (int64_t at_k = 0; at_k < last; at_k += lanes) {
        ref y = load_strided(b, entry(p, w, B, at_k, 0), p->whole, p->row[B]);
        sum = ternary(b, P_FMA, load(b, entry(p, w, A, 0, at_k), p->whole), y, sum);
    }
    finish_sum(p, w, 0, 0, fold_lanes(p->t, (typed_op){&op_add, p->dtype, p->dtype, 2}, sum));
}

/* Goes down the rows from `first` on, `p->rows` at a time, and returns where that stops. */
static int64_t go_down(product *p, const walk *w, int64_t first, void (*go)(void *, const walk *),
                       int64_t each) {
    body *b = p->t->b;
    walk from = {MATRICES};
    ref strides[MATRICES];
    for (int i = 0; i < MATRICES; i++) {
        ref stride = i == p->right ? integer(b, 0) : p->row[i];
        from.at[i] = advance_by(b, w->at[i], stride, first);
        strides[i] = binary(b, P_MUL, stride, integer(b, p->rows));
    }
    int64_t count = (p->m - first) / p->rows;
    walk_along(b, &from, strides, fixed_extent(b, count), &(stepper){go, NULL, p, C, each, 1});
    return first + count * p->rows;
}

static int64_t pieces_in(int64_t n, int lanes) {
    return n / lanes + __builtin_popcountll((uint64_t)(n % lanes));
}

/* Two multiply-adds start in each cycle and take four, so a tile wants eight sums or more. */
static int tile_vectors(const product *p) { return p->m == 1 ? MOST_VECTORS : p->m == 3 ? 3 : 4; }

static int tile_rows(const product *p, int vectors) {
    return (int)size_min(p->m, p->m == 3 || vectors == 3 ? 3 : (MOST_ROWS + vectors - 1) / vectors);
}

static void multiply_matrices(product *p, const walk *w) {
    p->rows = 1;
    if (p->is_dot) go_down(p, w, 0, dot_row, 8 + 3 * p->k / p->whole.lanes);
    for (int64_t column = 0; !p->is_dot && column < p->n;) {
        for (p->vectors = 0; p->vectors < tile_vectors(p) && column < p->n; p->vectors++) {
            p->pieces[p->vectors].column = column;
            column += p->pieces[p->vectors].lanes = lanes_within(p->n - column, p->whole.lanes);
        }
        p->rows = tile_rows(p, p->vectors);
        int64_t each = 2 * p->k * p->rows * p->vectors,
                done = go_down(p, w, 0, multiply_tile, each);
        p->rows = (int)(p->m - done);
        if (p->rows) go_down(p, w, done, multiply_tile, each);
    }
}

static int64_t work_of_one(const product *p) {
    int lanes = p->whole.lanes;
    return p->m * (p->is_dot ? p->k / lanes + 4 : p->k * pieces_in(p->n, lanes));
}

static void multiply_batch(void *user, const walk *w) {
    product *p = user;
    const product_work *g = p->work;
    if (p->axis == g->rank - 2) {
        multiply_matrices(p, w);
        return;
    }
    const strided *matrices[] = {&g->a, &g->b, g->has_addend ? &g->addend : &g->c, &g->c};
    ref strides[MATRICES];
    int axis = p->axis++;
    int64_t each = 2 * work_of_one(p);
    for (int i = 0; i < MATRICES; i++)
        strides[i] = stride_bytes(p->t, matrices[i]->strides[axis], p->dtype);
    for (int i = p->axis; i < g->rank - 2; i++) each *= fixed_size(p->t, g->dims[i]);
    walk_along(p->t->b, w, strides, read_extent(p->t, g->dims[axis]),
               &(stepper){multiply_batch, NULL, p, C, each, 1});
    p->axis--;
}

/* c' = b' a'. A column would otherwise use one lane of each vector. */
static void transpose(product *p) {
    for (int i = 0; i < MATRICES; i++) {
        ref row = p->row[i];
        p->row[i] = p->column[i];
        p->column[i] = row;
    }
    p->n = p->m;
    p->m = 1;
    p->left = B;
    p->right = A;
    p->panel = 0;
}

static bool is_small(const product *p, int64_t batches, bool gathers) {
    enum { MOST_UNSHARED = 1 << 18, MOST_GATHERED = 256 };
    int64_t work = work_of_one(p), rows = p->is_dot ? 1 : size_min(p->m, 4);
    return work <= MOST_WORK && work / p->m * rows <= MOST_CODE &&
           size_mul(batches, p->m * p->n * p->k) <= MOST_UNSHARED &&
           (!gathers || p->n * p->k <= MOST_GATHERED);
}

bool translate_product(translator *t, const product_work *w) {
    int last = w->rank - 1;
    int64_t batches = 1;
    for (int i = 0; i <= last; i++) {
        int64_t size = fixed_size(t, w->dims[i]);
        if (size < 1 || size > MOST_WORK * MOST_WORK) return false;
        if (i < last - 1) batches = size_mul(batches, size);
    }
    const kernel_set *kernels = kernels_for(t->isa, w->dtype);
    product p = {t,
                 w,
                 w->dtype,
                 {(uint8_t)gy_dtype_size(w->dtype), (uint8_t)kernels->lanes},
                 fixed_size(t, w->dims[last - 1]),
                 fixed_size(t, w->dims[last]),
                 fixed_size(t, w->k),
                 .left = A,
                 .right = B,
                 .panel = w->packed ? kernels->panel : 0};
    if (p.k < 1 || p.k > kernels->depth || !plan_knows(t->plan, w->a.strides[last])) return false;
    p.is_dot = p.n == 1 && fixed_size(t, w->a.strides[last]) == 1 && p.k >= p.whole.lanes;
    if (!p.is_dot && p.m * p.n == 3) p.whole.lanes = 1; /* as a map of three is done */

    body *b = t->b;
    const strided *matrices[] = {&w->a, &w->b, w->has_addend ? &w->addend : &w->c, &w->c};
    walk places = {MATRICES};
    for (int i = 0; i < MATRICES; i++) {
        places.at[i] = locate(t, matrices[i]->base, matrices[i]->offset);
        p.row[i] = stride_bytes(t, matrices[i]->strides[last - 1], p.dtype);
        p.column[i] = stride_bytes(t, matrices[i]->strides[last], p.dtype);
    }
    if (p.panel) p.row[B] = integer(b, (int64_t)p.panel * p.whole.size);
    if (p.n == 1 && p.m > 1 && !p.is_dot) transpose(&p);
    if (!is_small(&p, batches, p.n > 1 && !is_integer(b, p.column[p.right], p.whole.size)))
        return false;
    multiply_batch(&p, &places);
    return true;
}
