/* Keeps compiled kernels between runs, in a folder that only the user can read or write. The cache
   is only a saving: whatever goes wrong with it, the kernel is compiled again.

   Compiling takes 3 seconds for the workload `lstm`, and 11 for `tagger`. The folder is gyre/cuda
   under XDG_CACHE_HOME or ~/.cache, and is not used if it is another user's or open to others. It
   holds programs' text but no weights. Past 256 MB, the kernels that were used longest ago are
   deleted. */
#ifndef GYRE_DEVICE_CUBIN_CACHE_H
#define GYRE_DEVICE_CUBIN_CACHE_H

#include "device/cubins.h"

/* Past this, the kernels that were used longest ago are deleted. */
enum { CUBIN_CACHE_BYTES = 256 << 20 };

/* `setting` names the compiler and its options. The bytes are NULL if there is no such entry. */
cubin cubin_cache_find(const char *setting, const char *text, arena *a);
void cubin_cache_keep(const char *setting, const char *text, cubin made);

#endif
