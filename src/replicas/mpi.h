/* The collectives of a process that is one of an MPI job. */
#ifndef GYRE_REPLICAS_MPI_H
#define GYRE_REPLICAS_MPI_H

#include "base/error.h"
#include "gyre/replicas.h"

bool mpi_connect(gy_collectives *link, error *e);

#endif
