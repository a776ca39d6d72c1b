/* ---- Sums and products */

#if defined(VECTOR_BYTES)
#elif !defined(__GNUC__) || defined(__OPTIMIZE_SIZE__)
#define VECTOR_BYTES 0
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#elif defined(__SSE2__) || defined(__aarch64__)
#define VECTOR_BYTES 16
#else
#define VECTOR_BYTES 0
#endif

/* c[m][n] = addend + a[m][k] b[k][n], where the addend may be NULL or c. */
typedef struct product {
    ptrdiff_t m, n, k;
    void *c;
    ptrdiff_t c_row;
    const void *a;
    ptrdiff_t a_row, a_column;
    const void *b;
    ptrdiff_t b_row, b_column;
    const void *addend;
    ptrdiff_t addend_row;
} product;
