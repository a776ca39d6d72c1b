#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static _Atomic(gyre_watch *) innermost;
static atomic_int handling; /* a signal may be delivered to any thread */
static struct sigaction previous;
static bool installed;

static void on_interrupt(int number) {
    atomic_fetch_add(&handling, 1);
    previous.sa_handler(number);
    for (gyre_watch *watch = atomic_load(&innermost); watch; watch = watch->outer) {
        watch->fired = true;
        watch->cancel(watch->target);
    }
    atomic_fetch_sub(&handling, 1);
}

/* A signal that is ignored or fatal stays so, and Python's handler never asks for SA_SIGINFO. */
static bool install(void) {
    if (sigaction(SIGINT, NULL, &previous) != 0 || previous.sa_flags & SA_SIGINFO) return false;
    if (previous.sa_handler == SIG_IGN || previous.sa_handler == SIG_DFL) return false;
    struct sigaction ours = previous;
    ours.sa_handler = on_interrupt;
    return sigaction(SIGINT, &ours, NULL) == 0;
}

/* A callback may have set a handler of its own meanwhile. */
static void uninstall(void) {
    struct sigaction found;
    if (sigaction(SIGINT, &previous, &found) == 0 && found.sa_handler != on_interrupt)
        sigaction(SIGINT, &found, NULL);
}

void gyre_watch_begin(gyre_watch *watch) {
    watch->fired = false;
    watch->outer = atomic_load(&innermost);
    atomic_store(&innermost, watch);
    if (!watch->outer) installed = install();
}

void gyre_watch_end(gyre_watch *watch) {
    if (atomic_load(&innermost) != watch) return;
    if (!watch->outer && installed) uninstall();
    atomic_store(&innermost, watch->outer);
    while (atomic_load(&handling)) continue;
}
