/* See kernel_sets.h. */
#define _DEFAULT_SOURCE /* MAP_ANONYMOUS */

#include "support/kernel_sets.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int run_on(const kernel_set *kernels, const char *isa, gy_dtype dtype,
                  const struct CMUnitTest *tests, size_t count) {
    bool wide = dtype == GY_F64;
    tested_set set = {kernels, wide ? 8 : 4, wide ? DBL_EPSILON : FLT_EPSILON};
    snprintf(set.name, sizeof set.name, "%s %s", isa, wide ? "f64" : "f32");
    printf("%s\n", set.name);
    int failures = 0;
    for (size_t i = 0; i < count; i++) {
        struct CMUnitTest one[] = {tests[i]};
        one[0].initial_state = &set;
        failures += cmocka_run_group_tests_name(set.name, one, NULL, NULL);
    }
    return failures;
}

int run_on_each_set(const struct CMUnitTest *tests, size_t count) {
    int failures = 0;
    for (cpu_isa isa = 0; isa < ISA_COUNT; isa++)
        for (gy_dtype dtype = GY_F32; dtype <= GY_F64 && cpu_supports(isa); dtype++)
            failures += run_on(kernels_for(isa, dtype), cpu_isa_name(isa), dtype, tests, count);
#ifdef GYRE_EMULATE_AVX512
    extern const kernel_set emulated_f32_kernels, emulated_f64_kernels;
    if (cpu_supports(ISA_AVX2) && !cpu_supports(ISA_AVX512)) {
        failures += run_on(&emulated_f32_kernels, "emulated avx512", GY_F32, tests, count);
        failures += run_on(&emulated_f64_kernels, "emulated avx512", GY_F64, tests, count);
    }
#endif
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

enum { WATCHED_BYTES = 256 };

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

fenced fenced_new(size_t most_bytes) {
    size_t page = page_size(), room = (most_bytes + WATCHED_BYTES + page - 1) / page * page;
    unsigned char *all = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(all != MAP_FAILED);
    assert_int_equal(mprotect(all + page, room, PROT_READ | PROT_WRITE), 0);
    return (fenced){.room = all + page, .room_bytes = room};
}

void *fenced_place(fenced *f, int64_t bytes, bool at_end) {
    f->bytes = (size_t)bytes;
    size_t span = f->bytes + WATCHED_BYTES;
    assert_true(span <= f->room_bytes);
    unsigned char *start = at_end ? f->room + f->room_bytes - span : f->room;
    memset(start, FENCE_PATTERN, span);
    f->data = at_end ? start + WATCHED_BYTES : start;
    return f->data;
}

void fenced_check(const fenced *f) {
    const unsigned char *data = f->data;
    const unsigned char *watched = data == f->room ? data + f->bytes : data - WATCHED_BYTES;
    unsigned char intact[WATCHED_BYTES];
    memset(intact, FENCE_PATTERN, sizeof intact);
    if (memcmp(watched, intact, sizeof intact) != 0) fail_msg("a write outside the array");
}

void fenced_free(fenced *f) { munmap(f->room - page_size(), f->room_bytes + 2 * page_size()); }

double element_get(const void *array, int64_t size, int64_t i) {
    if (size == 1) return ((const uint8_t *)array)[i];
    return size == 4 ? ((const float *)array)[i] : ((const double *)array)[i];
}

void element_set(void *array, int64_t size, int64_t i, double value) {
    if (size == 1) ((uint8_t *)array)[i] = (uint8_t)value;
    if (size == 4) ((float *)array)[i] = (float)value;
    if (size == 8) ((double *)array)[i] = value;
}

double next_uniform(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(*state >> 11) * 0x1p-52 - 1;
}
