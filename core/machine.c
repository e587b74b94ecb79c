#include "core/machine.h"

#include "core/cgroup.h"
#include "core/integers.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static cf_cgroup_mounts mounts;

static void find_mounts(void) { cf_cgroup_find_mounts("", &mounts); }

/* The table of mounts can have thousands of lines, so it is read once. Limits are read each time,
 * since they change while a process runs. */
static const cf_cgroup_mounts *cgroup_mounts(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_mounts);
    return &mounts;
}

static int cpus_in_places(void) {
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int count = omp_get_place_num_procs(place), cpus[CPU_SETSIZE];
        if (count > CPU_SETSIZE) return count;
        omp_get_place_proc_ids(place, cpus);
        for (int i = 0; i < count; i++)
            CPU_SET(cpus[i], &all);
    }
    return CPU_COUNT(&all);
}

/* Under OMP_PROC_BIND or OMP_PLACES the runtime pins the calling thread to one place, so its mask
 * no longer says where its team runs. The exception is a team that is bound to that same place. */
static int64_t usable_cpus(void) {
    omp_proc_bind_t binding = omp_get_proc_bind();
    bool spreads = binding == omp_proc_bind_true || binding >= omp_proc_bind_close;
    int placed = spreads ? cpus_in_places() : 0;
    if (placed) return placed;
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                               : sysconf(_SC_NPROCESSORS_ONLN);
}

int cf_machine_threads(void) {
    int64_t threads = cf_min64(usable_cpus(), cf_cgroup_cores(cgroup_mounts()));
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t wish = asked ? strtoll(asked, NULL, 10) : 0;
    return (int)cf_max64(1, wish > 0 ? cf_min64(threads, wish) : threads);
}

int64_t cf_machine_memory_bytes(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return cf_min64(pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX,
                    cf_cgroup_memory_bytes(cgroup_mounts()));
}
