/* What the host and a kernel tell each other. The kernel's text holds a copy of this.

   A kernel never depends on the host to go on. Where it lacks a batch or some room, it stops, which
   loses nothing since its step has not committed. The host mends the lack and launches it again.
   All counts here begin anew with each launch.

   A step that meets other replicas *asks* the host for each batch and each exchange, and waits a
   short while for the answer. The host keeps all the answers of the step. So if the kernel stops
   for any reason, the next launch finds them, and the other replicas notice nothing.

   Tensors travel as *records*. A record is the number of its step, its own length in bytes, the
   sizes of all its tensors, and then the data of each. Its data and each tensor's are aligned. */
#ifndef GYRE_CUDA_PROTOCOL_H
#define GYRE_CUDA_PROTOCOL_H

#include <stdint.h>

#include "base/exportable.h"

#if EXPORTABLE
enum { MOST_FEEDS = 8, MOST_TOLD = 32, LIST_POOL_WORDS = 176 };
enum { RECORD_STEP, RECORD_BYTES, RECORD_SIZES, RECORD_ALIGNMENT = 16 };

static inline int64_t record_aligned(int64_t bytes) {
    return (bytes + RECORD_ALIGNMENT - 1) / RECORD_ALIGNMENT * RECORD_ALIGNMENT;
}

/* The host changes these while the kernel runs. */
typedef struct host_news {
    int64_t cancels, pauses; /* the second asks the kernel to stop before its next step */
    int64_t letters_read, answers;
    int64_t staged[MOST_FEEDS]; /* twice the batches so far, and 1 more if there are no others */
} host_news;

typedef enum stop_cause {
    STOP_FINISHED,
    STOP_PAUSED, /* between two steps */
    STOP_CANCELLED,
    STOP_FAILED,   /* a check has */
    STOP_NO_BATCH, /* `need` is its number */
    STOP_NO_ANSWER,
    STOP_NO_HEAP,   /* `need` is the bytes of the heap that would have done */
    STOP_NO_LETTER, /* and likewise of a letter */
} stop_cause;

/* In pinned memory. It is followed by the values of the slots that tell where the kernel stopped,
   or else where its outputs are. */
typedef struct board {
    host_news news;
    int64_t letters_sent, questions;
    char *question; /* the latest: a record of its operands */
    int64_t cause, step, need;
    int64_t posted; /* the bytes in the letter of the step that stopped */
} board;

/* Each commit sends a letter, which is this followed by a record for each SEND. */
typedef struct letter {
    int64_t bytes, commit; /* the second is the number of a step of the plan */
    int64_t trip;          /* of the step loop, as messages would number it in a first launch */
    int64_t is_last;       /* it calls the user, and so the kernel stops */
    int64_t taken[MOST_FEEDS];
} letter;

/* Entry n is at `first + n % depth * bytes`. */
typedef struct ring {
    char *first;
    int64_t bytes, depth;
} ring;

typedef struct heap_buffer {
    char *data;
    int64_t capacity;
} heap_buffer;

/* In device memory, and zeroed before a launch. The grid has the first, and each team one more.
   Each is followed by a `heap_buffer` for each of the kernel's buffers. */
typedef struct team_state {
    uint64_t arrivals, apart[15]; /* it is polled, so it has a cache line to itself */
    uint64_t alarm;
    int64_t told[2][MOST_TOLD];
    int64_t lists[LIST_POOL_WORDS];

    /* Only the grid's has these. */
    uint64_t stops, heap_used;
    host_news seen[2];
} team_state;

/* Under a profile, the first thread adds up its time in each step, the wait after it included. */
typedef struct lap {
    uint64_t calls, nanoseconds;
} lap;

/* A kernel's argument, which is followed by the address of each variable. */
typedef struct launch {
    board *reports;
    char *arena, *literals, *states, *heap;
    lap *laps;
    char *inputs, *result; /* records: one of all the inputs, and the last step's result */
    char *answers;         /* records in pinned memory, of which `answered` are there at first */
    int64_t answered, patience; /* the second is how often it looks for an answer */
    int64_t heap_bytes, steps;
    uint64_t seed;
    ring letters, batches[MOST_FEEDS];
} launch;

static inline char *ring_entry(const ring *r, int64_t n) {
    return r->first + n % r->depth * r->bytes;
}
#endif

#endif
