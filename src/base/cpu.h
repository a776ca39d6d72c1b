/* Tells what the machine offers: its instruction sets, its cores and its floating-point mode. */
#ifndef GYRE_BASE_CPU_H
#define GYRE_BASE_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* In rising order of preference. */
typedef enum cpu_isa { ISA_PORTABLE, ISA_NEON, ISA_AVX2, ISA_AVX512, ISA_COUNT } cpu_isa;

/* "portable", "neon", "avx2" or "avx512". */
const char *cpu_isa_name(cpu_isa isa);

/* Whether this CPU and its operating system can run the set. */
bool cpu_supports(cpu_isa isa);

/* The cores that affinity, cgroup quotas and OMP_NUM_THREADS leave to this process; at least 1. */
int cpu_count(void);

/* A bit for each core. Linux refuses a mask smaller than its own, of up to 8192 cores. */
enum { CORE_SET_WORDS = 128 };

typedef struct core_set {
    uint64_t words[CORE_SET_WORDS];
} core_set;

/* The cores that a process may run on, where 0 is this one. If the system does not tell, they are
   all that are online, and at least one. */
core_set cpu_cores_of(int process);
int core_set_count(const core_set *set);

/* The calling thread's floating-point control word. */
typedef uint64_t cpu_float_mode;

cpu_float_mode cpu_get_float_mode(void);
void cpu_set_float_mode(cpu_float_mode mode);

/* A state is a mode together with the exceptions that have occurred. Switching between two known
   states takes half the time of setting a mode, which has to read those exceptions first. */
cpu_float_mode cpu_get_float_state(void);
void cpu_switch_float_state(cpu_float_mode from, cpu_float_mode to);

/* `mode`, changed to treat denormal inputs and results as zero. */
cpu_float_mode cpu_flushing_denormals(cpu_float_mode mode);

#endif
