/* Loads libgyre-mpi by name, so that the library itself does not depend on MPI. */
#include "replicas/mpi.h"

#include <dlfcn.h>
#include <string.h>

#define MPI_LIBRARY "libgyre-mpi.so.0"

static void *find_symbol(void *library) {
    return library ? dlsym(library, "gy_mpi_collectives") : NULL;
}

/* The library is never closed, since MPI cannot start twice. Its own plug-ins need its symbols. */
bool mpi_connect(gy_collectives *link, error *e) {
    void *symbol = find_symbol(dlopen(MPI_LIBRARY, RTLD_NOW | RTLD_GLOBAL));
    if (!symbol)
        return error_set(e, GY_IO_ERROR,
                         "this process is one of an MPI job, which needs Gyre built with MPI (if "
                         "pip installed it, run gyre-build-mpi): %s",
                         dlerror());
    gy_status (*connect)(gy_collectives *);
    memcpy(&connect, &symbol, sizeof connect);
    gy_status status = connect(link);
    return status == GY_OK || error_set(e, status, "MPI could not be started");
}
