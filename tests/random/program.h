/* A random program, as data: statements in nested blocks, over numbered values. It is valid for any
   inputs whose sizes lie in their ranges, and stays so when a statement is muted or bypassed. */
#ifndef GYRE_TESTS_RANDOM_PROGRAM_H
#define GYRE_TESTS_RANDOM_PROGRAM_H

#include "support/tensors.h"

enum { MAX_RANK = 4, MAX_LIST = 12, MAX_BLOCKS = 4, MAX_VALUES = 2048, MAX_SYMBOLS = 256 };
enum { MAX_SOURCES = 256, INPUT_SYMBOLS = 3, NO_VALUE = -1 };

/* A fixed size, or the complement of a symbol's number. */
typedef int dim;

typedef struct range {
    int least, most;
} range;

/* An index is an i64 that is not negative. The first axis of an array counts its slots; a growing
   array has at least that many. */
typedef enum kind { REAL, INDEX, TRUTH, ARRAY, GROWING_ARRAY } kind;

typedef struct form {
    kind kind;
    int rank;
    dim dims[MAX_RANK];
} form;

typedef struct value {
    form form;
    double size;    /* of reals, about the largest; of indices, a bound */
    unsigned binds; /* the axes whose symbols take their sizes from this value */
    bool by_row;    /* each row depends only on the same row of other values */
    bool used;
} value;

typedef struct values {
    int count, at[MAX_LIST];
} values;

#define VALUES(...) ((values){(int)GY_COUNT(int, __VA_ARGS__), {__VA_ARGS__}})

typedef struct statement statement;
typedef struct operation operation;

typedef struct block {
    values parameters, results;
    statement *first, *last;
} block;

/* The last two are for shrinking: the result is the first operand, or all are constants. */
typedef enum presence { PRESENT, BYPASSED, MUTED } presence;

struct statement {
    const operation *op;
    values in, out;
    int axis, n; /* each operation has its own use for these three */
    double x;
    bool reverse, limited; /* of a loop, whose limit is its last operand */
    int memory;
    block *blocks[MAX_BLOCKS];
    presence presence;
    statement *next;
};

/* An input, or a variable. */
typedef struct source {
    int value;
    bool is_variable;
    bool is_loose; /* an open program leaves its fixed sizes open too, and ties none to a symbol */
    /* A variable's gradient is by its value after the latest update. An eager trace cannot know of
       one in a block that did not run, so no gradient is taken by a variable that has such. */
    bool has_inner_update, is_in_training;
    char name[16];
} source;

/* What is done to the whole program: see transforms.c. */
typedef enum transform { AS_WRITTEN, VMAP_OF_GRADIENT, GRADIENT_OF_VMAP, FORWARD_MODE } transform;

typedef struct program {
    uint64_t seed;
    gy_dtype dtype;
    bool is_large;       /* enough for threads */
    bool has_gradient;   /* gives that of its loss, by each real source */
    bool stops_gradient; /* so finite differences do not apply */
    transform transform;
    block top;
    int value_count, symbol_count, source_count;
    value values[MAX_VALUES];
    range symbols[MAX_SYMBOLS];
    source sources[MAX_SOURCES]; /* the first are index vectors, one for each input symbol */
} program;

/* SplitMix64. */
static inline uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

static inline range range_of(const program *p, dim d) {
    return d < 0 ? p->symbols[~d] : (range){d, d};
}

bool same_form(form a, form b);

/* In lasting memory. */
program *generate_program(uint64_t seed);

void print_program(const program *p);

#endif
