/* A dataset is a tree of stages, which never change once built. An iterator reads it through a
   tree of cursors.

   A position is a fixed number of integers, all zero at the start of a pass. Reading is a function
   from a pass and a position to an element and the next position, and all that a cursor holds is a
   cache of that function. So saving, restoring and undoing a read each copy a few integers. */
#ifndef GYRE_DATA_STAGE_H
#define GYRE_DATA_STAGE_H

#include <stdatomic.h>

#include "base/lock.h"
#include "base/map.h"
#include "data/layout.h"

typedef struct stage stage;
typedef struct cursor cursor;

/* One leaf of an element. It starts with its layout's type and shape, and a read sets the data and
   the open sizes. The data lies in the cell's own memory, or else lasts as long as the stage, so
   elements change hands by swapping cells. */
typedef struct cell {
    gy_tensor tensor;
    void *memory;
    int64_t capacity;
} cell;

/* The thread on whose behalf a read is made. */
typedef struct reader {
    const gy_allocator *allocator;
    error *error;
    atomic_bool *stop; /* may be NULL; a read that obeys it may clear it */
} reader;

/* A stage and a cursor of each kind begin with the common struct, and start zeroed. A status is
   GY_OK, GY_END_OF_DATA, or that of the reader's error. */
typedef struct stage_kind {
    const char *name;
    size_t stage_size, cursor_size; /* the latter may be 0 for the common struct alone */

    /* For a stage that is indexed: the element at an index below its length. */
    bool (*at)(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r);

    /* For one that is not: reads the element at `position`, and moves that on. After the end, the
       position is one that ends again; after a failure, it is of no use. */
    gy_status (*next)(cursor *c, int64_t pass, int64_t *position, cell *out, const reader *r);

    /* The rest may be NULL. This one refills the cursor's cache before `next`, whenever the
       position is not the one at which the previous `next` left off. */
    gy_status (*resume)(cursor *c, int64_t pass, const int64_t *position, const reader *r);

    bool (*open)(cursor *c, const reader *r);
    void (*close)(cursor *c);  /* also after `open` failed */
    void (*destroy)(stage *s); /* also of a stage that is half built */

    /* A hash of whatever decides the elements that is not in the stage's identity. A source that
       cannot foresee its elements has none, or gives 0. */
    uint64_t (*digest)(const stage *s);

    /* It runs no code of the user's, starts no thread and never meets a denormal number. */
    bool only_moves;
} stage_kind;

/* Where a position counts the passes of the outermost repeat, which are the epochs. */
typedef struct epoch_counter {
    int64_t word, per_epoch; /* the word rises by that much in each; 0 if there is no repeat */
    int64_t end_word, end;   /* unless `end` is 0, an epoch is over when this word has reached it */
} epoch_counter;

/* Hashes of all that gives a position its meaning. */
typedef struct identity {
    uint64_t of_any_seed;   /* for a position that records the context's seed */
    uint64_t of_given_seed; /* for one from version 0.1.0, which hashed that seed instead */
    int64_t seeded_stages;  /* how many take their order from that seed */
} identity;

struct stage {
    const stage_kind *kind;
    atomic_int references;
    gy_context *context;
    arena arena; /* once the stage is built, only `passes` grows in it */
    stage **inputs;
    int input_count;
    int size, functions; /* how many stages the tree has, and how many of them map or filter */

    layout layout;
    const gy_spec *spec; /* the layout as users see it */
    int64_t length;      /* as `gy_dataset_length` */
    bool endless;        /* it repeats for ever, unless a pass turns out to be empty */
    bool indexed;        /* any element can be read at once, and the position is its index */
    bool shuffled;       /* it keeps a permutation, so jumping between passes is slow */
    bool reshuffles;     /* its order changes from pass to pass */
    /* If this is not 0, the elements lie end to end in lasting memory, in runs of this many, and
       reading one sets nothing but the cells' data. */
    int64_t run;
    int position_size;
    epoch_counter epochs;
    identity identity;

    int64_t sharers;         /* if not 0, it takes one of that many shares of its input */
    _Atomic uint64_t digest; /* the kind's, once it has been asked for */

    atomic_bool has_take, has_skip; /* whether such a stage has been built on this one */
    _Atomic int64_t last_shard;     /* one more than the index of the latest built on it, or 0 */
    atomic_bool has_shards;         /* with different indices */

    lock lock;  /* guards the table below */
    map passes; /* of a source: the iterators made so far, for each pipeline on it */

    void *user;
    gy_release_fn release;
};

/* The cells of an element, and room for a position that its holder associates with it. */
typedef struct element {
    cell *cells;
    int64_t *position;
} element;

/* Elements of one stage, made as they are first needed. Empty when zeroed. */
typedef struct shelf {
    element *at;
    int64_t count, capacity;
} shelf;

struct cursor {
    const stage *stage;
    cursor **inputs;
    uint64_t seed;     /* of shuffles and random maps */
    int64_t branch;    /* tells apart the cursors under the parts of a zip */
    shelf held;        /* elements of the first input, for the kind's own use */
    int64_t *frontier; /* likewise a position of the first input, if the kind can resume */

    bool warm; /* the cache is good for `pass` and `expected` */
    int64_t pass, *expected;
};

#endif
