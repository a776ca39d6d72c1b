/* Asks the processor and the operating system what they offer. Nothing is cached. */
#define _GNU_SOURCE /* sched_getaffinity */

#include "base/cpu.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cgroup.h"

const char *cpu_isa_name(cpu_isa isa) {
    switch (isa) {
    case ISA_NEON: return "neon";
    case ISA_AVX2: return "avx2";
    case ISA_AVX512: return "avx512";
    default: return "portable";
    }
}

bool cpu_supports(cpu_isa isa) {
#if defined(__x86_64__)
    /* The builtin also checks that the operating system saves the wide registers. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == ISA_AVX2) return avx2;
    if (isa == ISA_AVX512) return avx2 && __builtin_cpu_supports("avx512f");
#elif defined(__aarch64__)
    if (isa == ISA_NEON) return true;
#endif
    return isa == ISA_PORTABLE;
}

static long online_cores(void) {
#ifdef _SC_NPROCESSORS_ONLN
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    if (online > 0) return online;
#endif
    return 1;
}

core_set cpu_cores_of(int process) {
    core_set set = {{0}};
#if defined(__linux__)
    if (sched_getaffinity(process, sizeof set, (cpu_set_t *)(void *)&set) == 0) return set;
#else
    (void)process;
#endif
    for (long core = 0, count = online_cores(); core < count && core / 64 < CORE_SET_WORDS; core++)
        set.words[core / 64] |= UINT64_C(1) << core % 64;
    return set;
}

int core_set_count(const core_set *set) {
    int count = 0;
    for (int i = 0; i < CORE_SET_WORDS; i++) count += __builtin_popcountll(set->words[i]);
    return count;
}

/* The variable lists a count for each level of nesting, as in "4,2". It belongs to OpenMP, whose
   libraries ignore a value that they cannot read, so such a value is no error here either. */
static int within_openmp_threads(int cores) {
    const char *list = getenv("OMP_NUM_THREADS");
    long threads = list ? strtol(list, NULL, 10) : 0;
    return threads > 0 && threads < cores ? (int)threads : cores;
}

int cpu_count(void) {
    core_set allowed = cpu_cores_of(0);
    int cores = core_set_count(&allowed), quota = cgroup_cpu_limit("");
    return within_openmp_threads(quota < cores ? quota : cores);
}

#if defined(__x86_64__)

#include <xmmintrin.h>

enum { DENORMALS_ARE_ZERO = 1 << 6, FLUSH_TO_ZERO = 1 << 15 };
enum { FLUSHING = DENORMALS_ARE_ZERO | FLUSH_TO_ZERO };

/* MXCSR also records which exceptions have occurred, and that is no part of a mode. */
enum { EXCEPTION_FLAGS = 0x3f };

cpu_float_mode cpu_get_float_mode(void) { return _mm_getcsr() & ~(unsigned)EXCEPTION_FLAGS; }
cpu_float_mode cpu_get_float_state(void) { return _mm_getcsr(); }

void cpu_set_float_mode(cpu_float_mode mode) {
    unsigned old = _mm_getcsr();
    cpu_switch_float_state(old, mode | (old & EXCEPTION_FLAGS));
}

void cpu_switch_float_state(cpu_float_mode from, cpu_float_mode to) {
    if (from != to) _mm_setcsr((unsigned)to); /* a write stalls the pipeline */
}

#elif defined(__aarch64__)

enum { FLUSHING = 1 << 24 };

cpu_float_mode cpu_get_float_mode(void) {
    cpu_float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

cpu_float_mode cpu_get_float_state(void) { return cpu_get_float_mode(); }
void cpu_set_float_mode(cpu_float_mode mode) { cpu_switch_float_state(cpu_get_float_mode(), mode); }

void cpu_switch_float_state(cpu_float_mode from, cpu_float_mode to) {
    if (from != to) __asm__ volatile("msr fpcr, %0" : : "r"(to));
}

#else

#include <fenv.h>

/* Standard C controls the rounding direction only. */
enum { FLUSHING = 0 };

cpu_float_mode cpu_get_float_mode(void) { return (cpu_float_mode)fegetround(); }
cpu_float_mode cpu_get_float_state(void) { return cpu_get_float_mode(); }
void cpu_set_float_mode(cpu_float_mode mode) { fesetround((int)mode); }

void cpu_switch_float_state(cpu_float_mode from, cpu_float_mode to) {
    if (from != to) cpu_set_float_mode(to);
}

#endif

cpu_float_mode cpu_flushing_denormals(cpu_float_mode mode) { return mode | FLUSHING; }
