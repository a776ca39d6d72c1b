/* A script is a random sequence of calls of the builders in body.h. One reader makes those calls,
   and another does what they mean, a step at a time. */
#ifndef GYRE_TESTS_EMITTER_SCRIPT_H
#define GYRE_TESTS_EMITTER_SCRIPT_H

#include "backend/cpu/emitter/body.h"
#include "backend/cpu/emitter/routine.h"

enum {
    AREA_SMALL = FIRST_OWN_AREA, /* where accesses often overlap */
    AREA_LARGE,
    AREA_HIDDEN, /* only calls can see it */
    AREA_LITERAL,
    AREA_RESULTS, /* where each value has a place of its own */
    AREA_COUNTERS,
    AREA_COUNT,
};

enum { MOST_STEPS = 4096, WIDEST_VECTOR = 64 };

static const int area_bytes[AREA_COUNT] = {
    [AREA_SHARED] = 128, [AREA_STEADY] = 256,  [AREA_SMALL] = 96,     [AREA_LARGE] = 1024,
    [AREA_HIDDEN] = 128, [AREA_LITERAL] = 128, [AREA_RESULTS] = 8192, [AREA_COUNTERS] = 64};

/* A step's operands are the numbers of earlier steps, as in a body. A test that has no second
   operand compares with zero. */
typedef struct action {
    primitive op;
    form form;
    int in[4]; /* of a load or a store: the index, the stride and the value */
    int64_t n; /* of a jump: the step of its label; of a loop or its end: the other's */
    relation relation;
    int area;          /* of a load or a store; or the one that a call reads */
    unsigned writes;   /* of a loop: a bit for each area */
    bool keeps_cells;  /* the loop is for `loop_in_registers`, and has no carries */
    bool needs_labels; /* and that may decline it, or cannot be asked */
} action;

typedef struct script {
    action steps[MOST_STEPS]; /* from 1 on */
    int count;
} script;

/* The bits that it stores never depend on the sign or the payload of a NaN that it computes. */
void script_generate(script *s, uint64_t *random, int vector_bytes);

/* All that a script can change. */
typedef struct world {
    uint8_t *areas[AREA_COUNT];
    uint64_t digest; /* of the calls, and of what they saw */
    int calls_left;  /* up to the one that fails */
} world;

/* What a call does. Returns NULL, or the step if it fails. */
const action *world_call(world *w, const action *s);

/* What a kernel does. */
void mix_lanes(int size, int64_t count, void *out, const void *a, const void *b);

/* Returns NULL, or the call that failed. */
const action *script_interpret(const script *s, world *w);

#endif
