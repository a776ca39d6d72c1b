/* Reads the limits on cores and memory that Linux control groups, version 1 or 2, set on this
   process. */
#ifndef GYRE_BASE_CGROUP_H
#define GYRE_BASE_CGROUP_H

#include <stdint.h>

/* The tightest quota of the process's groups and their ancestors, in cores, rounded up; INT_MAX if
   none can be read. `root` goes before every path, and is "" for the real file system. */
int cgroup_cpu_limit(const char *root);

/* How many more bytes the process can use now, before one of those groups reaches its limit;
   INT64_MAX if none has a limit. */
int64_t cgroup_memory_room(const char *root);

#endif
