/* ---- Sums and products */

#if defined(VECTOR_BYTES)
#elif !defined(__GNUC__) || defined(__OPTIMIZE_SIZE__)
#define VECTOR_BYTES 0
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#elif defined(__SSE2__) || defined(__aarch64__)
#define VECTOR_BYTES 16
#else
#define VECTOR_BYTES 0
#endif

/* Native code has a copy for each use, in which the sizes are constants. */
#if !defined(SPECIALISED)
#define SPECIALISED static
#endif

/* c[m][n] = addend + a[m][k] b[k][n], where the addend may be NULL or c. Unless `panel` is 0, b is
   a series of row-major matrices of that many columns. */
typedef struct product {
    ptrdiff_t m, n, k;
    void *c;
    ptrdiff_t c_row;
    const void *a;
    ptrdiff_t a_row, a_column;
    const void *b;
    ptrdiff_t b_row, b_column, panel;
    const void *addend;
    ptrdiff_t addend_row;
} product;

INLINE ptrdiff_t column_of_b(product p, ptrdiff_t j) {
    return p.panel ? j / p.panel * p.panel * p.k + j % p.panel : j * p.b_column;
}
