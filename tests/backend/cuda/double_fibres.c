/* Runs a kernel's threads as fibres. A block gets as far ahead as it can before the next has a
   turn, which brings out missing barriers. Under ThreadSanitizer each fibre counts as a thread, and
   only the kernel's own barriers and atomics order them. This file itself must be built without a
   sanitizer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "double.h"

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*) */
#define WEAK __attribute__((weak))
WEAK void __tsan_acquire(void *), __tsan_release(void *), __tsan_switch_to_fiber(void *, unsigned);
WEAK void *__tsan_create_fiber(unsigned), *__tsan_get_current_fiber(void),
    __tsan_destroy_fiber(void *);
/* NOLINTEND(*-reserved-identifier, cert-dcl*) */
#define TSAN(call) (__tsan_acquire ? (void)(call) : (void)0)

enum { STACK_BYTES = 256 << 10, WITHOUT_ORDER = 1, WARP = 32, MOST_WARPS = 8 };

/* Each meeting has values of its own, since a thread may come to the next before all have left. */
typedef struct warp {
    long arrivals;
    uint64_t values[2][WARP];
} warp;

typedef struct block {
    int waiting, line, round;
    char clocks[2];
    bool objects[2];
    warp warps[MOST_WARPS];
    char *shared;
} block;

typedef struct fibre {
    void *jump[5]; /* the compiler's own setjmp is many times faster than swapcontext */
    void *tsan;
    int block, thread, round; /* it may run once its block has reached that round */
    bool has_begun, has_ended;
} fibre;

static struct {
    void (*kernel)(const void *);
    const void *argument;
    grid_shape shape;
    fibre *fibres, host, *now;
    block *blocks;
    char *stacks;
    size_t stack_bytes;
    int left, turn, idle_turns;
    long progress;
    char started, ended;
} grid;

static _Noreturn void give_up(const char *why) {
    (void)fprintf(stderr, "the double of the GPU: %s\n", why);
    _exit(3);
}

static void begin(void);

__attribute__((noinline)) static _Noreturn void resume(fibre *to) {
    grid.now = to;
    TSAN(__tsan_switch_to_fiber(to->tsan, WITHOUT_ORDER));
    if (to->has_begun) __builtin_longjmp(to->jump, 1);
    static ucontext_t fresh;
    to->has_begun = true;
    if (!fresh.uc_stack.ss_sp) getcontext(&fresh);
    fresh.uc_stack = (stack_t){.ss_sp = grid.stacks + (size_t)(to - grid.fibres) * STACK_BYTES,
                               .ss_size = STACK_BYTES};
    makecontext(&fresh, begin, 0);
    setcontext(&fresh);
    give_up("a fibre cannot start");
}

__attribute__((noinline)) static void pass(fibre *from, fibre *to) {
    if (!__builtin_setjmp(from->jump)) resume(to);
}

static void begin(void) {
    TSAN(__tsan_acquire(&grid.started));
    grid.kernel(grid.argument);
    TSAN(__tsan_release(&grid.ended));
    grid.now->has_ended = true;
    grid.left--;
    grid.progress++;
    resume(&grid.host);
}

/* ---- What kernels call */

#pragma GCC visibility push(default)
int double_thread(void), double_block(void);
char *double_shared(void);
void double_spin(void), double_rest(void);
int double_barrier(int line, int objects);
void double_swap(void *x, size_t size, int bits);
unsigned double_ballot(int says_yes);
#pragma GCC visibility pop

int double_thread(void) { return grid.now->thread; }
int double_block(void) { return grid.now->block; }
char *double_shared(void) { return grid.blocks[grid.now->block].shared; }
void double_spin(void) { pass(grid.now, &grid.host); }

/* A wait for the host, which is no sign of a deadlock. */
void double_rest(void) {
    grid.progress++;
    double_spin();
}

int double_barrier(int line, int objects) {
    block *b = &grid.blocks[grid.now->block];
    char *clock = &b->clocks[b->round % 2];
    if (b->waiting && b->line != line) give_up("the threads of a block wait at different barriers");
    TSAN(__tsan_release(clock));
    b->line = line;
    bool *any = &b->objects[b->round % 2];
    *any = objects || (b->waiting && *any);
    grid.now->round = b->round + 1;
    grid.progress++;
    if (++b->waiting == grid.shape.threads) b->waiting = 0, b->round++;
    pass(grid.now, &grid.host);
    TSAN(__tsan_acquire(clock));
    return *any;
}

/* Gives the x of every thread of the warp. */
static const uint64_t *meet_warp(uint64_t x) {
    warp *w = &grid.blocks[grid.now->block].warps[grid.now->thread / WARP];
    long meeting = w->arrivals++ / WARP;
    w->values[meeting % 2][grid.now->thread % WARP] = x;
    grid.progress++;
    while (w->arrivals / WARP == meeting) double_spin();
    return w->values[meeting % 2];
}

void double_swap(void *x, size_t size, int bits) {
    uint64_t own = 0;
    memcpy(&own, x, size);
    const uint64_t *all = meet_warp(own);
    memcpy(x, &all[(grid.now->thread ^ bits) % WARP], size);
}

unsigned double_ballot(int says_yes) {
    const uint64_t *votes = meet_warp(says_yes != 0);
    unsigned bits = 0;
    for (unsigned i = 0; i < WARP; i++) bits |= (unsigned)votes[i] << i;
    return bits;
}

/* ---- The host */

void fibres_start(void (*kernel)(const void *), const void *argument, grid_shape shape) {
    int count = shape.blocks * shape.threads;
    size_t stack_bytes = (size_t)count * STACK_BYTES;
    if (stack_bytes > grid.stack_bytes) {
        if (grid.stacks) munmap(grid.stacks, grid.stack_bytes);
        grid.stacks = mmap(NULL, stack_bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        grid.stack_bytes = stack_bytes;
    }
    grid.kernel = kernel;
    grid.argument = argument;
    grid.shape = shape;
    grid.left = count;
    grid.turn = grid.idle_turns = 0;
    grid.fibres = calloc((size_t)count, sizeof *grid.fibres);
    grid.blocks = calloc((size_t)shape.blocks, sizeof *grid.blocks);
    if (!grid.fibres || !grid.blocks || grid.stacks == MAP_FAILED) give_up("out of memory");
    for (block *b = grid.blocks; b < grid.blocks + shape.blocks; b++) {
        if (!(b->shared = malloc(shape.shared_bytes))) give_up("out of memory");
        memset(b->shared, 0xFF, shape.shared_bytes);
    }
    bool reverses = getenv("GYRE_DOUBLE_REVERSE") != NULL;
    for (int i = 0; i < count; i++) {
        fibre *f = &grid.fibres[reverses ? count - 1 - i : i];
        *f = (fibre){.block = i / shape.threads, .thread = i % shape.threads};
        TSAN(f->tsan = __tsan_create_fiber(0));
    }
    TSAN(__tsan_release(&grid.started));
}

static void finish(void) {
    TSAN(__tsan_acquire(&grid.ended));
    for (int i = 0; i < grid.shape.blocks * grid.shape.threads; i++)
        TSAN(__tsan_destroy_fiber(grid.fibres[i].tsan));
    for (int i = 0; i < grid.shape.blocks; i++) free(grid.blocks[i].shared);
    free(grid.fibres);
    free(grid.blocks);
}

/* A turn gives each thread of one block that can run a chance to. */
bool fibres_advance(int64_t turns) {
    grid.host.has_begun = true;
    TSAN(grid.host.tsan = __tsan_get_current_fiber());
    for (; grid.left && turns > 0; turns--) {
        long before = grid.progress;
        fibre *first = grid.fibres + (size_t)grid.turn * (size_t)grid.shape.threads;
        for (fibre *f = first; f < first + grid.shape.threads; f++)
            if (!f->has_ended && f->round <= grid.blocks[f->block].round) pass(&grid.host, f);
        grid.idle_turns = grid.progress == before ? grid.idle_turns + 1 : 0;
        if (grid.idle_turns) grid.turn = (grid.turn + 1) % grid.shape.blocks;
        if (grid.idle_turns > 2 * grid.shape.blocks) give_up("deadlock");
    }
    if (!grid.left) finish();
    return !grid.left;
}
