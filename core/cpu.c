#include "core/cpu.h"

#include "core/cgroup.h"
#include "core/integers.h"

#include <sched.h>
#include <stdlib.h>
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

int cf_cpu_threads(void) {
    cpu_set_t allowed;
    int64_t threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : sysconf(_SC_NPROCESSORS_ONLN);
    threads = cf_min64(threads, cf_cgroup_cores(""));
    const char *asked = getenv("OMP_NUM_THREADS");
    int64_t wish = asked ? strtoll(asked, NULL, 10) : 0;
    return (int)cf_max64(1, wish > 0 ? cf_min64(threads, wish) : threads);
}

int64_t cf_cpu_memory_bytes(void) {
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return cf_min64(pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX,
                    cf_cgroup_memory_bytes(""));
}
