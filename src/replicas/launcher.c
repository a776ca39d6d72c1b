#include "replicas/launcher.h"

#include <inttypes.h>
#include <stdlib.h>

/* An mpirun may itself run under Slurm, whose variables its processes then inherit, so Slurm comes
   last. With the option -pmi-port, MPICH tells only how many processes share this machine. */
static const launcher known[] = {
    {"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE"},
    {"MPICH's mpiexec or another PMI launcher", "PMI_SIZE"},
    {"MPICH's mpiexec", "MPI_LOCALNRANKS"},
    {"Slurm's srun", "SLURM_STEP_NUM_TASKS"},
};

launcher launcher_find(void) {
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        const char *digits = getenv(known[i].variable);
        int64_t processes = digits ? strtoll(digits, NULL, 10) : 0;
        if (processes > 0) return (launcher){known[i].name, known[i].variable, processes};
    }
    return (launcher){.processes = 1};
}

int64_t launcher_local_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                        "SLURM_LOCALID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *digits = getenv(names[i]);
        if (digits) return (uint16_t)strtoll(digits, NULL, 10);
    }
    return 0;
}

/* An MPI library that does not understand the launcher starts a world of its own in each process,
   and says nothing. Each process would then train a separate model. */
bool launcher_check_world(const launcher *l, int64_t world, error *e) {
    return world >= l->processes ||
           error_set(e, GY_INVALID,
                     "%s started %" PRId64 " processes, but MPI's world has %" PRId64
                     ", so they would train separate models. Use the launcher of the MPI that Gyre "
                     "was built with, or srun with --mpi; for separate jobs, unset %s",
                     l->name, l->processes, world, l->variable);
}
