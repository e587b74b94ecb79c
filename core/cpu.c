#include "core/cpu.h"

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
