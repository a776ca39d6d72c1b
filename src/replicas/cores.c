#include "replicas/cores.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/map.h"

/* Nothing has bound the first process, so it may use all that the machine or the container has. */
allowance allowance_of_process(void) {
    char name[256] = "";
    (void)gethostname(name, sizeof name - 1);
    core_set unbound = cpu_cores_of(1);
    return (allowance){hash_bytes(0, name, strlen(name)), cgroup_cpu_limit(""),
                       core_set_count(&unbound), cpu_cores_of(0)};
}

void neighbourhood_add(neighbourhood *n, const allowance *host) {
    if (host->machine != n->own->machine) return;
    bool is_rival = false;
    for (int i = 0; i < CORE_SET_WORDS; i++)
        is_rival |= (host->cores.words[i] & n->own->cores.words[i]) != 0;
    for (int i = 0; i < CORE_SET_WORDS; i++) {
        n->used.words[i] |= host->cores.words[i];
        if (is_rival) n->shared.words[i] |= host->cores.words[i];
    }
    n->hosts++;
    n->rivals += is_rival;
}

double neighbourhood_share(const neighbourhood *n) {
    double by_binding =
        fmin(core_set_count(&n->own->cores), core_set_count(&n->shared) / (double)n->rivals);
    return fmin(by_binding, (double)n->own->quota / (double)n->hosts);
}

int64_t neighbourhood_idle_cores(const neighbourhood *n) {
    return size_max(size_min(n->own->machine_cores, n->own->quota) - core_set_count(&n->used), 0);
}
