/* A fast Fourier transform in Stockham's form. It needs no primitive, so it is fused, shared among
   cores, differentiated and exported like any other work.

   A stage of radix 2 is a butterfly of elementwise ops, which the compiler fuses into one pass. A
   stage of any other radix turns its input by twiddle factors, and multiplies it by the dense
   transform of that radix. The first stage is such a product, since the matrix kernel can read its
   input across the grain, and leaves runs that are long enough for vectors.

   Between stages the data is [rows, rest, 2, done], where rest * done is the length. Entry j along
   `rest` is the spectrum of the `done` samples j, j + rest, j + 2 rest and so on. The frequencies
   thus stay last, in order, and vectors run along them. The axis of size 2 has the real and the
   imaginary part.

   A length with a large prime factor, or one known only at run time, becomes a convolution. */
#include "ops/fourier.h"

#include <math.h>

enum { MOST_RADIX = 128 }; /* a length with a larger prime factor becomes a convolution */

static const double quarter_turn = 1.57079632679489661923;
static const ir_dim one = {NULL, 1}, two = {NULL, 2};

static ir_dim sized(ir_graph *g, const op_def *op, ir_dim a, ir_dim b) {
    return ir_dim_of(ir_binary(g, op, ir_dim_value(g, a), ir_dim_value(g, b)));
}

static ir_dim pieces_of(ir_graph *g, ir_dim n, ir_dim size) {
    return sized(g, &op_floor_div, sized(g, &op_sub, dim_add(g, n, size), one), size);
}

/* ---- Tables */

/* The angles 2 pi turns / period, in f64. The i64 turns are first reduced, which is exact. */
static ir_value *angles_of(ir_graph *g, ir_value *turns, ir_dim period, int sign) {
    ir_value *whole = ir_dim_value(g, period);
    ir_value *unit =
        ir_div(g, ir_number(g, GY_F64, sign * 4 * quarter_turn), ir_cast(g, whole, GY_F64));
    return ir_mul(g, ir_cast(g, ir_mod(g, turns, whole), GY_F64), unit);
}

/* The cosines and then the sines, along axis 0. With `parts` 1, only the cosines. */
static ir_value *cosines_and_sines(ir_graph *g, ir_value *angles, int64_t parts) {
    ir_value *both[] = {ir_unary(g, &op_cos, angles), ir_unary(g, &op_sin, angles)};
    return ir_concat(g, both, (int)parts, 0);
}

static ir_value *computed_rotations(ir_graph *g, const ir_type *type, ir_dim period, int sign) {
    const ir_dim *d = type->dims;
    ir_value *rows = ir_reshape(g, ir_iota(g, d[1]), DIMS(one, d[1], one, one));
    ir_value *angles = angles_of(g, ir_mul(g, rows, ir_iota(g, d[3])), period, sign);
    ir_value *turned = ir_add(g, angles, ir_like(g, angles, quarter_turn));
    ir_value *columns[] = {cosines_and_sines(g, angles, d[0].n),
                           cosines_and_sines(g, turned, d[0].n)};
    return ir_cast(g, ir_concat(g, columns, (int)d[2].n, 2), type->dtype);
}

/* A table [P, I, Q, J] of that shape. Its entry (p, i, q, j) is what part q of a complex number
   adds to part p, when that is multiplied by exp(sign 2 pi i j / period). A table of fixed sizes is
   a constant, and is exact at each quarter turn. */
static ir_value *rotations(ir_graph *g, gy_dtype dtype, ir_type type, ir_dim period, int sign) {
    if (ir_failed(g)) return &g->poison;
    type.dtype = dtype;
    if (period.of || !type_is_static(&type)) return computed_rotations(g, &type, period, sign);
    void *data = memory_new(g->arena.allocator, (size_t)type_bytes(&type), &g->error);
    if (!data) return &g->poison;
    const ir_dim *d = type.dims;
    for (int64_t i = 0; i < d[1].n; i++)
        for (int64_t j = 0; j < d[3].n; j++) {
            int64_t quarters = 4 * (i * j % period.n);
            double angle = quarter_turn * (double)(quarters % period.n) / (double)period.n;
            double cycle[] = {cos(angle), -sin(angle), -cos(angle), sin(angle)};
            for (int64_t p = 0; p < d[0].n; p++)
                for (int64_t q = 0; q < d[2].n; q++)
                    number_set(dtype, data, ((p * d[1].n + i) * d[2].n + q) * d[3].n + j,
                               cycle[(quarters / period.n + sign * (q - p) + 4) % 4]);
        }
    ir_value *table = ir_constant(g, &type, data);
    memory_free(g->arena.allocator, data);
    return table;
}

/* ---- Complex numbers, whose parts lie along the axis */

typedef struct complex_value {
    ir_value *real, *imaginary;
} complex_value;

static complex_value take_apart(ir_graph *g, ir_value *z, int axis) {
    return (complex_value){ir_slice(g, z, axis, ir_int(g, 0), one),
                           ir_slice(g, z, axis, ir_int(g, 1), one)};
}

static complex_value times(ir_graph *g, complex_value z, complex_value w) {
    return (complex_value){
        ir_sub(g, ir_mul(g, z.real, w.real), ir_mul(g, z.imaginary, w.imaginary)),
        ir_add(g, ir_mul(g, z.real, w.imaginary), ir_mul(g, z.imaginary, w.real))};
}

/* z w, or with `parts` 1 its real part. z may be real, and w has its parts along axis 0. */
static ir_value *complex_product(ir_graph *g, ir_value *z, int axis, ir_value *w, int parts) {
    if (dim_is(z->type.dims[axis], 1)) return ir_mul(g, z, w);
    complex_value y = times(g, take_apart(g, z, axis), take_apart(g, w, 0));
    return ir_concat(g, (ir_value *[]){y.real, y.imaginary}, parts, axis);
}

/* ---- Stages */

typedef struct stage {
    ir_dim done, radix, rest; /* the length is their product */
    int sign;
    /* The last stage makes only what is wanted: so many parts, of so many blocks of `done`. */
    ir_dim parts, blocks;
} stage;

/* z is as the caller gave it. Its zeros are left out of the product, but for a last partial row. */
static ir_value *first_stage(ir_graph *g, ir_value *z, stage s) {
    if (ir_failed(g)) return &g->poison;
    ir_dim rows = z->type.dims[0], parts = z->type.dims[1], given = z->type.dims[2];
    ir_dim taken = pieces_of(g, given, s.rest), depth = dim_mul(g, parts, taken);
    ir_dim missing = sized(g, &op_sub, dim_mul(g, taken, s.rest), given);
    if (!dim_is(missing, 0))
        z = ir_concat(g, (ir_value *[]){z, ir_zeros(g, type_with(z->type, 2, missing))}, 2, 2);
    z = ir_swap_last(g, ir_reshape(g, z, DIMS(rows, depth, s.rest)));

    /* The table acts from the right, and the transpose of a rotation turns the other way. */
    ir_dim width = dim_mul(g, s.parts, s.blocks);
    ir_value *table =
        rotations(g, z->type.dtype, DIMS(parts, taken, s.parts, s.blocks), s.radix, -s.sign);
    table = ir_reshape(g, table, DIMS(depth, width));
    /* A product for each row reads z as it lies, where one tall product would need it transposed.
     */
    if (!dim_is(s.rest, 1)) table = ir_broadcast(g, table, DIMS(rows, depth, width));
    return ir_matmul(g, z, table);
}

static ir_value *later_stage(ir_graph *g, ir_value *z, stage s) {
    ir_dim rows = z->type.dims[0], depth = dim_mul(g, two, s.radix);
    gy_dtype dtype = z->type.dtype;
    z = ir_reshape(g, z, DIMS(rows, s.radix, s.rest, two, s.done));
    if (ir_failed(g)) return &g->poison;
    z = ir_transpose(g, z, (const uint8_t[]){0, 2, 3, 1, 4});
    ir_value *twiddles =
        rotations(g, dtype, DIMS(two, s.radix, one, s.done), dim_mul(g, s.radix, s.done), s.sign);
    z = complex_product(g, z, 2, ir_reshape(g, twiddles, DIMS(two, s.radix, s.done)), 2);
    ir_value *table = rotations(g, dtype, DIMS(s.parts, s.blocks, two, s.radix), s.radix, s.sign);
    return ir_matmul(g, ir_reshape(g, table, DIMS(dim_mul(g, s.parts, s.blocks), depth)),
                     ir_reshape(g, z, DIMS(rows, s.rest, depth, s.done)));
}

/* A stage of radix 2, with fixed sizes. It makes `count` frequencies, which may end within a block.
 */
static ir_value *butterflies(ir_graph *g, ir_value *z, stage s, int64_t count) {
    z = ir_reshape(g, z, DIMS(z->type.dims[0], dim_mul(g, two, s.rest), two, s.done));
    ir_value *zero = ir_int(g, 0), *middle = ir_dim_value(g, s.rest);
    ir_value *twiddles =
        rotations(g, z->type.dtype, DIMS(two, two, one, s.done), dim_mul(g, two, s.done), s.sign);
    complex_value w = take_apart(g, ir_slice(g, twiddles, 1, ir_int(g, 1), one), 0);
    complex_value a = take_apart(g, ir_slice(g, z, 1, zero, s.rest), 2);
    complex_value b = times(g, take_apart(g, ir_slice(g, z, 1, middle, s.rest), 2), w);
    ir_value *blocks[4];
    int made = 0;
    for (int part = 0; part < s.parts.n; part++)
        for (int64_t first = 0; first < count; first += s.done.n) {
            ir_value *block = ir_binary(g, first ? &op_sub : &op_add, part ? a.imaginary : a.real,
                                        part ? b.imaginary : b.real);
            blocks[made++] =
                ir_slice(g, block, 3, zero, dim_fixed(size_min(s.done.n, count - first)));
        }
    return ir_concat(g, blocks, made, 3);
}

/* The frequencies that are wanted, of the `count` that the last stage made. */
static ir_value *wanted(ir_graph *g, ir_value *z, ir_dim parts, ir_dim count, transform f) {
    z = ir_reshape(g, z, DIMS(z->type.dims[0], parts, count));
    return ir_slice(g, ir_slice(g, z, 1, ir_int(g, 0), dim_fixed(f.parts)), 2, ir_int(g, 0),
                    f.count);
}

/* ---- Lengths with small factors */

static bool has_small_factors(int64_t n) {
    for (int64_t factor = 2; factor <= MOST_RADIX; factor++)
        while (n % factor == 0) n /= factor;
    return n == 1;
}

/* The first radix is near the usual one. Factors of 2 follow, and other radices share what is left
   evenly. Compiled butterflies take half the time of products, but eager ones take ten passes over
   memory each, so an eager graph uses only products, and larger ones. */
static int64_t choose_radix(int64_t left, bool is_first, bool is_eager) {
    int64_t bits = is_eager ? 4 : 3, best = left; /* of the usual radix */
    if (!is_first && !is_eager && left % 2 == 0) return 2;
    if (left <= (is_first ? 4 : 2) << bits) return left;
    double size = log2((double)left), least = INFINITY;
    double target = is_first ? (double)bits : size / ceil(size / (double)bits);
    for (int64_t radix = 2; radix <= MOST_RADIX; radix++) {
        if (left % radix) continue;
        double distance = fabs(log2((double)radix) - target);
        if (distance < least) {
            least = distance;
            best = radix;
        }
    }
    return best;
}

static ir_value *by_factors(ir_graph *g, ir_value *z, transform f) {
    for (int64_t done = 1, rest = f.length.n;;) {
        int64_t radix = choose_radix(rest, done == 1, g->eager);
        rest /= radix;
        ir_dim count = rest == 1 ? f.count : dim_fixed(done * radix);
        stage s = {dim_fixed(done),
                   dim_fixed(radix),
                   dim_fixed(rest),
                   f.sign,
                   rest == 1 ? dim_fixed(f.parts) : two,
                   pieces_of(g, count, dim_fixed(done))};
        if (done > 1 && radix == 2) {
            z = butterflies(g, z, s, count.n);
        } else {
            z = (done == 1 ? first_stage : later_stage)(g, z, s);
            count = dim_mul(g, s.blocks, s.done);
        }
        if (ir_failed(g)) return &g->poison;
        if (rest == 1) return wanted(g, z, s.parts, count, f);
        done *= radix;
    }
}

/* ---- Powers of two that are known only at run time. A loop makes stages of radix 8. */

/* The exponent of the least power of two that is n or more, for n >= 1. */
static ir_value *bits_of(ir_graph *g, ir_dim n) {
    ir_value *below = ir_sub(g, ir_cast(g, ir_dim_value(g, n), GY_F64), ir_number(g, GY_F64, 0.25));
    ir_value *bits = ir_div(g, ir_unary(g, &op_log, below), ir_like(g, below, log(2)));
    return ir_add(g, ir_cast(g, ir_unary(g, &op_floor, bits), GY_I64), ir_int(g, 1));
}

static ir_dim power_of(ir_graph *g, int64_t base, ir_value *exponent) {
    return dim_from(g, ir_binary(g, &op_whole_pow, ir_int(g, base), exponent), INT64_MAX);
}

static ir_value *stage_of_trip(ir_graph *g, ir_value *index, ir_value *z, void *first) {
    stage s = *(const stage *)first;
    ir_dim grown = power_of(g, 8, index);
    s.done = dim_mul(g, s.radix, grown);
    s.radix = s.blocks = dim_fixed(8);
    s.rest = sized(g, &op_floor_div, s.rest, dim_mul(g, grown, s.radix));
    return ir_reshape(g, later_stage(g, z, s), z->type);
}

/* The length is at least 8. The first radix is 8, 16 or 32, so that a power of 8 is left. */
static ir_value *by_loop(ir_graph *g, ir_value *z, transform f) {
    ir_value *stages = ir_floor_div(g, bits_of(g, f.length), ir_int(g, 3));
    ir_dim trips = dim_from(g, ir_sub(g, stages, ir_int(g, 1)), 64 / 3);
    ir_dim rest = power_of(g, 8, ir_dim_value(g, trips));
    ir_dim radix = dim_from(g, ir_dim_value(g, sized(g, &op_floor_div, f.length, rest)), 32);
    stage s = {one, radix, rest, f.sign, two, radix};
    z = ir_reshape(g, first_stage(g, z, s), DIMS(z->type.dims[0], two, f.length));
    return wanted(g, ir_repeat(g, trips, z, stage_of_trip, &s), two, f.length, f);
}

/* ---- Any other length. Since 2 k t = k^2 + t^2 - (k - t)^2, the transform is a convolution
   between two multiplications by a chirp. This is Bluestein's algorithm, and its convolution may
   take transforms of any length that has room for every lag k - t. */

static ir_dim fast_length(ir_graph *g, ir_dim least) {
    least = sized(g, &op_maximum, least, dim_fixed(8));
    if (least.of) return power_of(g, 2, bits_of(g, least));
    int64_t unit = 1;
    while (least.n / unit >= 8) unit *= 2;
    return dim_mul(g, pieces_of(g, least, dim_fixed(unit)), dim_fixed(unit));
}

/* exp(sign pi i t^2 / n) at the positions t, as [2, count]. */
static ir_value *chirp(ir_graph *g, gy_dtype dtype, ir_value *positions, ir_dim n, int sign) {
    ir_value *squares = ir_expand(g, ir_mul(g, positions, positions), 0);
    return ir_cast(g, cosines_and_sines(g, angles_of(g, squares, dim_mul(g, two, n), sign), 2),
                   dtype);
}

static ir_value *by_convolution(ir_graph *g, ir_value *z, transform f) {
    gy_dtype dtype = z->type.dtype;
    ir_dim given = z->type.dims[2], length = fast_length(g, dim_add(g, given, f.count));
    ir_value *(*run)(ir_graph *, ir_value *, transform) = length.of ? by_loop : by_factors;
    if (ir_failed(g)) return &g->poison;
    ir_value *size = ir_dim_value(g, length), *places = ir_iota(g, length);
    ir_value *lags =
        ir_where(g, ir_less(g, places, ir_dim_value(g, f.count)), places, ir_sub(g, size, places));
    ir_value *filter = ir_div(g, chirp(g, dtype, lags, f.length, -f.sign), ir_cast(g, size, dtype));
    transform forward = {length, -1, 2, length};
    filter = ir_reshape(g, run(g, ir_expand(g, filter, 0), forward), DIMS(two, length));

    z = complex_product(g, z, 1, chirp(g, dtype, ir_iota(g, given), f.length, f.sign), 2);
    z = complex_product(g, run(g, z, forward), 1, filter, 2);
    z = run(g, z, (transform){length, 1, 2, f.count});
    return complex_product(g, z, 1, chirp(g, dtype, ir_iota(g, f.count), f.length, f.sign),
                           f.parts);
}

ir_value *ir_fourier(ir_graph *g, ir_value *z, transform f) {
    if (ir_failed(g)) return &g->poison;
    return (!f.length.of && has_small_factors(f.length.n) ? by_factors : by_convolution)(g, z, f);
}
