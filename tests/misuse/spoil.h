/* The ways in which a caller can get an argument wrong, or any part of one. */
#ifndef GYRE_TESTS_MISUSE_SPOIL_H
#define GYRE_TESTS_MISUSE_SPOIL_H

#include "misuse/calls.h"

typedef enum gravity {
    DOUBTFUL, /* the call may succeed */
    WRONG,
    FOREIGN, /* wrong beside another handle or object */
} gravity;

typedef struct fault {
    char name[160]; /* such as "options.mask: stale" */
    gravity gravity;
    const argument *argument; /* NULL if there is no such fault */
    bool is_committed;
} fault;

/* Commits the fault with this number, from 0. It is left out if `is_wanted` says so. */
fault spoil(const argument *arguments, int number, bool (*is_wanted)(const char *name));

#endif
