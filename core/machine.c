#include "core/machine.h"

#include "core/cgroup.h"
#include "core/integers.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

int cf_machine_threads(void) {
    cpu_set_t allowed;
    int64_t threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : sysconf(_SC_NPROCESSORS_ONLN);
    threads = cf_min64(threads, cf_cgroup_cores(""));
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t wish = asked ? strtoll(asked, NULL, 10) : 0;
    return (int)cf_max64(1, wish > 0 ? cf_min64(threads, wish) : threads);
}

int64_t cf_machine_memory_bytes(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return cf_min64(pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX,
                    cf_cgroup_memory_bytes(""));
}
