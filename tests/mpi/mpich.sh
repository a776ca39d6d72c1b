#!/usr/bin/env bash
# mpich.sh TRANSPORT RANKS COMMAND...: as mpirun.sh, with Debian's MPICH, which sends by UCX.
export UCX_NET_DEVICES=lo UCX_TLS=self,posix UCX_LOG_LEVEL=error
# Ranks of Open MPI that find themselves here each start alone. They too stay on this machine.
export OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self OMPI_MCA_osc=sm
# The transport is always shared memory: over TCP, MPICH 4.0 often deadlocks in MPI_Finalize
# (pmodels/mpich, pull request 6596).
exec mpiexec.mpich -launcher fork -hosts localhost -iface lo -n "${@:2}"
