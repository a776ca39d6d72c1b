/* A hash of what a program computes, which is the same in every process that has compiled it. */
#ifndef GYRE_PROGRAM_FINGERPRINT_H
#define GYRE_PROGRAM_FINGERPRINT_H

#include "gyre/program.h"

/* It covers the values of constants, which the program's text leaves out for arrays. */
uint64_t program_fingerprint(const gy_program *program);

#endif
