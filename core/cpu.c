#include "core/cpu.h"

#include "core/integers.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>

static bool has_f16c(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static cf_isa detect_isa(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2") || !has_f16c())
        return CF_ISA_BASELINE;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
               ? CF_ISA_AVX512
               : CF_ISA_AVX2;
}
#else
static cf_isa detect_isa(void) { return CF_ISA_BASELINE; }
#endif

static cf_isa isa;

/* Once, because a virtual machine traps each CPUID. */
__attribute__((constructor(101))) static void find_isa(void) { isa = detect_isa(); }

cf_isa cf_cpu_isa(void) { return isa; }

static bool read_line(const char *folder, const char *name, char *line, int size) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return false;
    FILE *file = fopen(path, "re");
    if (!file) return false;
    bool found = fgets(line, size, file) != NULL;
    fclose(file);
    return found;
}

/* The cores that one cgroup's quota pays for, in the layout of either version. */
static int64_t quota_cores(const char *folder) {
    char first[64], second[64], *rest = second;
    bool unified = read_line(folder, "cpu.max", first, sizeof first);
    if (!unified && !(read_line(folder, "cpu.cfs_quota_us", first, sizeof first) &&
                      read_line(folder, "cpu.cfs_period_us", second, sizeof second)))
        return INT_MAX;
    int64_t quota = strtoll(first, unified ? &rest : NULL, 10), period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? cf_ceil_div(quota, period) : INT_MAX;
}

/* A quota on any ancestor of our cgroup binds too. */
static int64_t cgroup_cores(void) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return INT_MAX;
    int64_t cores = INT_MAX;
    for (char line[512], folder[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        bool unified = strncmp(line, "0::", 3) == 0;
        char *path = strchr(line, '/');
        if (!path || !(unified || strstr(line, "cpu,") || strstr(line, "cpu:"))) continue;
        for (char *end = strchr(path, 0); end; end = strrchr(path, '/')) {
            *end = 0;
            snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s", unified ? "" : "/cpu", path);
            cores = cf_min64(cores, quota_cores(folder));
        }
    }
    fclose(file);
    return cores;
}

int cf_cpu_threads(void) {
    cpu_set_t allowed;
    int64_t threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : sysconf(_SC_NPROCESSORS_ONLN);
    threads = cf_min64(threads, cgroup_cores());
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t wish = asked ? strtoll(asked, NULL, 10) : 0;
    return (int)cf_max64(1, wish > 0 ? cf_min64(threads, wish) : threads);
}

int64_t cf_cpu_memory_bytes(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
}
