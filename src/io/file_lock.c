/* Locks a file with flock where the system has it, and otherwise with POSIX's fcntl. */
#define _DEFAULT_SOURCE /* for flock and madvise */
#include "io/file_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/file.h"

/* POSIX's own locks keep other processes out, but not other users in this one. */
static bool set_lock(int file, bool on) {
#ifdef LOCK_EX
    return flock(file, on ? LOCK_EX | LOCK_NB : LOCK_UN) == 0;
#else
    return fcntl(file, F_SETLK, &(struct flock){.l_type = on ? F_WRLCK : F_UNLCK}) == 0;
#endif
}

/* A lock from flock lasts while any process has the file open, and a fork copies every descriptor.
   So the workers of a killed trainer would keep its successor out. A mapping holds the file open
   just as well, and can be left out of forks. Nothing ever reads it. */
static void hide_from_forks(file_lock *l) {
#ifdef MADV_DONTFORK
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, l->descriptor, 0);
    if (mapping == MAP_FAILED) return;
    (void)madvise(mapping, 1, MADV_DONTFORK);
    (void)close(l->descriptor);
    l->mapping = mapping;
#else
    (void)l;
#endif
}

lock_outcome file_lock_take(file_lock *l, const char *path, error *e) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) {
        file_fail(e, path, "open");
        return LOCK_FAILED;
    }
    if (!set_lock(file, true)) {
        bool is_busy = errno == EWOULDBLOCK || errno == EACCES;
        (void)close(file);
        return is_busy ? LOCK_BUSY : LOCK_UNSUPPORTED;
    }
    *l = (file_lock){getpid(), NULL, file};
    hide_from_forks(l);
    return LOCK_TAKEN;
}

void file_lock_drop(const file_lock *l) {
    if (l->holder != getpid()) return;
    if (l->mapping) {
        (void)munmap(l->mapping, 1);
    } else {
        (void)set_lock(l->descriptor, false);
        (void)close(l->descriptor);
    }
}
