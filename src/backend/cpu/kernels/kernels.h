/* The fast kernels. They see pointers and sizes, never graphs; they neither allocate nor fail.

   Any size may be 0. Pointers need only the alignment of their element type, and nothing outside
   the stated elements is read or written. Strides count elements. A result never depends on where
   in an array an element lies, on alignment, or on how work is split among threads. */
#ifndef GYRE_CPU_KERNELS_H
#define GYRE_CPU_KERNELS_H

#include "base/cpu.h"
#include "base/pool.h"

/* out[i] = f(a[i], b[i], c[i]) for i < n; operands that f lacks are ignored. `out` may be the
   very same array as an operand of its type, but overlaps none in any other way. */
typedef void (*map_kernel)(int64_t n, void *out, const void *a, const void *b, const void *c);

/* The order of a fold, which machine code keeps too. A column of up to FOLD_SHORT_COLUMN terms is
   combined one by one, and so is a row of fewer than FOLD_SHORT_ROW. A longer row of up to
   FOLD_ROW_VECTORS vectors is taken in groups: the vectors of a group are combined in pairs, the
   groups one by one, and at last the lanes by halves. Anything longer is cut into such pieces. */
enum { FOLD_SHORT_COLUMN = 128, FOLD_SHORT_ROW = 8, FOLD_GROUP = 4, FOLD_ROW_VECTORS = 128 };

/* Folds the middle axis of x[outer][n][inner] into out[outer][inner]. */
typedef void (*reduce_kernel)(int64_t outer, int64_t n, int64_t inner, void *out, const void *x);

/* Element (i, j) is at data[i * row_stride + j * column_stride]. Strides may be 0 or negative. */
typedef struct matrix {
    const void *data;
    int64_t row_stride, column_stride;
} matrix;

/* c[m][n] = addend + a[m][k] b[k][n]. */
typedef struct gemm {
    int64_t m, n, k;
    matrix a, b;
    bool b_is_packed; /* b.data comes from `pack`, and b's strides mean nothing */
    /* Absent if its data is NULL. Its column stride is 1; its row stride is 0 for a bias. It may
       be c itself, which nothing else overlaps. */
    matrix addend;
    void *c;
    int64_t c_row_stride;
} gemm;

/* What one thread needs, whatever the sizes. */
enum { GEMM_SCRATCH_BYTES = 512 * 1024 };

/* A packed k by n matrix takes k * (n rounded up to a multiple of this) elements at most. */
enum { PACK_COLUMNS = 64 };

/* The kernels for one instruction set and one of f32 and f64. */
typedef struct kernel_set {
    /* The elements in a vector, and the columns in each row-major panel of a packed matrix whose k
       is at most `depth`. */
    int lanes, panel, depth;
    /* The kernel for the elementwise op of that name, or NULL if the op's plain one must do.
       "from_u8" is the cast from bytes. */
    map_kernel (*find_map)(const char *op);

    /* "sum", "reduce_max" or "reduce_min"; else NULL. */
    reduce_kernel (*find_reduce)(const char *op);

    /* Whether x holds no NaN and no infinity. */
    bool (*is_finite)(int64_t n, const void *x);

    /* Lays out b[k][n] for many products. `packed` is aligned to MEMORY_ALIGNMENT. */
    void (*pack)(void *packed, matrix b, int64_t k, int64_t n, pool *threads);

    /* Uses `threads`, which may be NULL, when the product is large enough to gain. `scratch` is
       aligned to MEMORY_ALIGNMENT and has GEMM_SCRATCH_BYTES for each thread. */
    void (*multiply)(const gemm *g, void *scratch, pool *threads);
} kernel_set;

/* NULL if the set is not part of this build, or `dtype` is not a float. */
const kernel_set *kernels_for(cpu_isa isa, gy_dtype dtype);

/* Copies rows by columns elements of 1, 4 or 8 bytes between arrays that do not overlap. Any
   stride of the source may be 0 or negative. */
void copy_matrix(int64_t rows, int64_t columns, int64_t element_size, void *to,
                 int64_t to_row_stride, int64_t to_column_stride, matrix from);

#endif
