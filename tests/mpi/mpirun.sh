#!/usr/bin/env bash
# mpirun.sh TRANSPORT RANKS COMMAND...: Open MPI's mpirun, confined to this machine. The transport
# is vader, which is shared memory, or tcp, on the loopback interface.
exec mpirun --allow-run-as-root --oversubscribe --bind-to none --host localhost \
    --mca plm isolated --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0 \
    --mca pml ob1 --mca osc sm --mca btl "self,$1" --mca btl_tcp_if_include lo \
    --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1 -n "${@:2}"
