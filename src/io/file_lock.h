/* A lock on a file, against other processes and other users in this one. The system drops it when
   the process dies, and a forked child does not keep it. */
#ifndef GYRE_IO_FILE_LOCK_H
#define GYRE_IO_FILE_LOCK_H

#include <sys/types.h>

#include "base/error.h"

/* Not held when zeroed. */
typedef struct file_lock {
    pid_t holder;
    void *mapping; /* keeps the file open; if it is NULL, the descriptor does */
    int descriptor;
} file_lock;

typedef enum lock_outcome { LOCK_TAKEN, LOCK_BUSY, LOCK_UNSUPPORTED, LOCK_FAILED } lock_outcome;

/* Makes the file if it is missing, and does not wait. Only LOCK_FAILED sets `e`. */
lock_outcome file_lock_take(file_lock *l, const char *path, error *e);
void file_lock_drop(const file_lock *l);

#endif
