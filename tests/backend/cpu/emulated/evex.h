/* Lets the emitter's AVX-512 code run on a processor with only AVX2. In a program that is linked
   with this, the library takes the processor to have AVX-512, and uses the kernels of avx512.h. */
#ifndef GYRE_TESTS_EMULATED_EVEX_H
#define GYRE_TESTS_EMULATED_EVEX_H

/* Call it in each test, since cmocka takes SIGILL for itself when one starts. */
void emulate_evex(void);

#endif
