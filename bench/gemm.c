/* Times the matrix product against OpenBLAS on one core, in GFLOP/s. Unlike the other benchmarks
   it calls a kernel directly, to leave the VM out of the figures.

   Usage: gyre-bench-gemm [M N K FORM]
   FORM has two letters, n or t, for whether a and b are transposed, then d for f64: "tn", "nnd". */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backend/cpu/kernels/kernels.h"

typedef struct shape {
    int m, n, k;
    const char *form;
} shape;

/* clang-format off */
static const shape shapes[] = {
    /* Tiny networks. */
    {8, 32, 16, "nn"}, {16, 32, 8, "tn"}, {8, 1, 32, "nn"}, {32, 1, 8, "tn"}, {16, 8, 32, "nn"},
    {16, 32, 8, "nt"},
    /* A step of a recurrent cell, and of its gradient. */
    {1, 192, 64, "nn"}, {1, 64, 192, "nt"}, {4, 128, 32, "nn"}, {8, 512, 128, "nn"},
    {16, 1024, 256, "nn"}, {32, 1024, 256, "nn"}, {32, 256, 1024, "nt"},
    /* Dense layers, some narrow. */
    {64, 256, 784, "nn"}, {64, 256, 128, "nt"}, {64, 10, 128, "nn"}, {640, 17, 256, "nn"},
    {2048, 65, 256, "nn"}, {2048, 256, 65, "nt"}, {2048, 1024, 64, "nn"}, {512, 1, 512, "nn"},
    /* Gradients of weights. */
    {784, 256, 64, "tn"}, {256, 1024, 2048, "tn"}, {256, 65, 2048, "tn"}, {256, 17, 640, "tn"},
    {32, 32, 4096, "tn"},
    /* Odd and large. */
    {65, 65, 65, "nn"}, {100, 100, 100, "nt"}, {250, 250, 250, "tt"}, {1024, 1024, 1024, "nn"},
    {65, 65, 65, "nnd"}, {100, 100, 100, "tnd"}, {250, 250, 250, "ntd"}, {768, 768, 768, "nnd"},
};
/* clang-format on */

typedef struct product {
    const kernel_set *kernels;
    bool wide, a_transposed, b_transposed;
    gemm plain, packed;
    void *scratch;
} product;

static void run_openblas(const product *p) {
    const gemm *g = &p->plain;
    int m = (int)g->m, n = (int)g->n, k = (int)g->k;
    int lda = p->a_transposed ? m : k, ldb = p->b_transposed ? k : n;
    enum CBLAS_TRANSPOSE ta = p->a_transposed ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE tb = p->b_transposed ? CblasTrans : CblasNoTrans;
    if (p->wide)
        cblas_dgemm(CblasRowMajor, ta, tb, m, n, k, 1, g->a.data, lda, g->b.data, ldb, 0, g->c, n);
    else
        cblas_sgemm(CblasRowMajor, ta, tb, m, n, k, 1, g->a.data, lda, g->b.data, ldb, 0, g->c, n);
}

static void run_plain(const product *p) { p->kernels->multiply(&p->plain, p->scratch, NULL); }
static void run_packed(const product *p) { p->kernels->multiply(&p->packed, p->scratch, NULL); }

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

/* Rounds are short and take turns, so the best of each is one that nothing disturbed. */
static void report(const product *p, shape s) {
    void (*const runs[])(const product *) = {run_openblas, run_plain, run_packed};
    double flops = 2.0 * s.m * s.n * s.k, best[] = {1e9, 1e9, 1e9}, end = now() + 0.3;
    int repeats = (int)(5e6 / flops) + 1;
    for (int round = 0; round < 5 || now() < end; round++)
        for (int r = 0; r < 3; r++) {
            double start = now();
            for (int i = 0; i < repeats; i++) runs[r](p);
            double time = (now() - start) / repeats;
            if (time < best[r]) best[r] = time;
        }
    printf("%5d %5d %5d  %-4s %9.1f %7.1f %7.1f %7.2f %12.0f\n", s.m, s.n, s.k, s.form,
           flops / best[0] / 1e9, flops / best[1] / 1e9, flops / best[2] / 1e9, best[0] / best[1],
           best[1] * 1e9);
}

static void *numbers(int64_t count, bool wide) {
    error e = {0};
    void *x = memory_new(&default_allocator, (size_t)size_mul(count, wide ? 8 : 4), &e);
    if (!x) {
        fprintf(stderr, "%s\n", e.message);
        exit(EXIT_FAILURE);
    }
    for (int64_t i = 0; i < count; i++) {
        float value = (float)(i * 7919 % 2003) / 1001 - 1;
        if (wide)
            ((double *)x)[i] = value;
        else
            ((float *)x)[i] = value;
    }
    return x;
}

static void measure(cpu_isa isa, shape s) {
    product p = {NULL, s.form[2] == 'd', s.form[0] == 't', s.form[1] == 't'};
    p.kernels = kernels_for(isa, p.wide ? GY_F64 : GY_F32);
    p.scratch = numbers(GEMM_SCRATCH_BYTES / 4, false);
    int64_t m = s.m, n = s.n, k = s.k;
    void *a = numbers(m * k, p.wide), *b = numbers(k * n, p.wide), *c = numbers(m * n, p.wide);
    void *packed = numbers(k * (n + PACK_COLUMNS), p.wide);

    p.plain = (gemm){m, n, k, .c = c, .c_row_stride = n};
    p.plain.a = p.a_transposed ? (matrix){a, 1, m} : (matrix){a, k, 1};
    p.plain.b = p.b_transposed ? (matrix){b, 1, k} : (matrix){b, n, 1};
    p.kernels->pack(packed, p.plain.b, k, n, NULL);
    p.packed = p.plain;
    p.packed.b.data = packed;
    p.packed.b_is_packed = true;
    report(&p, s);

    void *all[] = {a, b, c, packed, p.scratch};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) memory_free(&default_allocator, all[i]);
}

/* 0 if it is not a size. */
static int parse_size(const char *text) {
    char *end;
    long size = strtol(text, &end, 10);
    return !*end && size > 0 && size <= INT32_MAX ? (int)size : 0;
}

static bool is_form(const char *form) {
    return strspn(form, "nt") == 2 && (!form[2] || strcmp(form + 2, "d") == 0);
}

int main(int argc, char **argv) {
    shape one = {0};
    if (argc == 5)
        one = (shape){parse_size(argv[1]), parse_size(argv[2]), parse_size(argv[3]), argv[4]};
    if (argc > 1 && !(one.m && one.n && one.k && is_form(one.form))) {
        fprintf(stderr, "usage: %s [M N K {nn,nt,tn,tt}[d]]\n", argv[0]);
        return EXIT_FAILURE;
    }
    cpu_isa isa = ISA_COUNT - 1;
    while (!cpu_supports(isa)) isa--;
    openblas_set_num_threads(1);
    printf("Gyre's %s kernels, and OpenBLAS's for %s\n", cpu_isa_name(isa),
           openblas_get_corename());
    puts("    m     n     k  form  OpenBLAS    Gyre  packed   ratio   Gyre in ns");
    if (argc > 1)
        measure(isa, one);
    else
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) measure(isa, shapes[i]);
    return EXIT_SUCCESS;
}
