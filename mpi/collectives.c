/* libgyre-mpi: Gyre's collectives on MPI. `gy_replicate` loads it in a job that a launcher started.

   MPI only moves bytes. Gyre does the sums itself, as MPI's reductions promise no order. */
#include <limits.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "gyre/replicas.h"

/* Fills in the collectives of all the processes of the job, and starts MPI if nothing else has. */
GY_API gy_status gy_mpi_collectives(gy_collectives *out);

typedef struct world {
    MPI_Comm communicator;
    int hosts;
    bool has_failed;
    int numbers[]; /* the counts of an all-gather, and then its displacements */
} world;

/* Worlds that are open, or have failed. Like MPI itself, this belongs to the whole process. */
static atomic_int unfinished;

/* MPI_Finalize waits for every process, so one that leaves in the middle of a job must not call it.
   The launcher then ends the others. */
static void finalize(void) {
    int is_done = 0;
    if (unfinished == 0 && MPI_Finalized(&is_done) == MPI_SUCCESS && !is_done) MPI_Finalize();
}

static gy_status outcome(world *w, int code) {
    w->has_failed |= code != MPI_SUCCESS;
    return w->has_failed ? GY_IO_ERROR : GY_OK;
}

/* For buffers that are too large for MPI's counts. */
static int broadcast_each(const world *w, char *buffer, const int64_t *offsets) {
    int code = MPI_SUCCESS;
    for (int host = 0; host < w->hosts; host++)
        for (int64_t at = offsets[host]; at < offsets[host + 1] && code == MPI_SUCCESS;
             at += INT_MAX) {
            int64_t left = offsets[host + 1] - at;
            code = MPI_Bcast(buffer + at, left < INT_MAX ? (int)left : INT_MAX, MPI_BYTE, host,
                             w->communicator);
        }
    return code;
}

static gy_status all_gather(void *user, void *buffer, const int64_t *offsets) {
    world *w = user;
    if (offsets[w->hosts] > INT_MAX) return outcome(w, broadcast_each(w, buffer, offsets));
    int *counts = w->numbers, *displacements = w->numbers + w->hosts;
    bool is_even = true;
    for (int host = 0; host < w->hosts; host++) {
        displacements[host] = (int)offsets[host];
        counts[host] = (int)(offsets[host + 1] - offsets[host]);
        is_even &= counts[host] == counts[0];
    }
    /* Even parts let MPI pick an algorithm with a logarithmic number of rounds. */
    return outcome(w, is_even ? MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, buffer, counts[0],
                                              MPI_BYTE, w->communicator)
                              : MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, buffer, counts,
                                               displacements, MPI_BYTE, w->communicator));
}

static gy_status all_to_all(void *user, const void *sent, void *received, int64_t block_bytes) {
    world *w = user;
    if (block_bytes > INT_MAX) return outcome(w, MPI_ERR_COUNT);
    return outcome(w, MPI_Alltoall(sent, (int)block_bytes, MPI_BYTE, received, (int)block_bytes,
                                   MPI_BYTE, w->communicator));
}

static void release(void *user) {
    world *w = user;
    if (!w->has_failed && MPI_Comm_free(&w->communicator) == MPI_SUCCESS) unfinished--;
    free(w);
}

static bool start_mpi(void) {
    int is_started, is_done, granted;
    if (MPI_Finalized(&is_done) != MPI_SUCCESS || is_done ||
        MPI_Initialized(&is_started) != MPI_SUCCESS)
        return false;
    return is_started ||
           (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted) == MPI_SUCCESS &&
            atexit(finalize) == 0);
}

/* A communicator of its own keeps Gyre's messages apart from any that the program sends. */
gy_status gy_mpi_collectives(gy_collectives *out) {
    if (!start_mpi()) return GY_IO_ERROR;
    unfinished++;
    int host, hosts;
    if (MPI_Comm_rank(MPI_COMM_WORLD, &host) != MPI_SUCCESS ||
        MPI_Comm_size(MPI_COMM_WORLD, &hosts) != MPI_SUCCESS)
        return GY_IO_ERROR;
    world *w = calloc(1, sizeof *w + 2 * (size_t)hosts * sizeof(int));
    if (!w) return GY_OUT_OF_MEMORY;
    w->hosts = hosts;
    if (MPI_Comm_dup(MPI_COMM_WORLD, &w->communicator) != MPI_SUCCESS ||
        MPI_Comm_set_errhandler(w->communicator, MPI_ERRORS_RETURN) != MPI_SUCCESS) {
        free(w);
        return GY_IO_ERROR;
    }
    *out = (gy_collectives){sizeof *out, host, hosts, all_gather, all_to_all, w, release};
    return GY_OK;
}
