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

/* AVX-512's BF16 has no counterpart under AVX2. */
static unsigned detect_features(cf_isa under) {
    unsigned first[4] = {0}, second[4] = {0}; /* eax, ebx, ecx and edx of leaf 7's subleaves. */
    __get_cpuid_count(7, 0, &first[0], &first[1], &first[2], &first[3]);
    if (first[0] >= 1) __get_cpuid_count(7, 1, &second[0], &second[1], &second[2], &second[3]);
    if (under == CF_ISA_AVX2) return second[0] & bit_AVXVNNI ? CF_CPU_VNNI : 0;
    if (under != CF_ISA_AVX512) return 0;
    return (first[2] & bit_AVX512VNNI ? CF_CPU_VNNI : 0) |
           (second[0] & bit_AVX512BF16 ? CF_CPU_BF16 : 0);
}
#else
static cf_isa detect_isa(void) { return CF_ISA_BASELINE; }

#ifdef __aarch64__
#include <sys/auxv.h>

static unsigned detect_features(cf_isa under) {
    (void)under;
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CF_CPU_DOTPROD : 0;
}
#else
static unsigned detect_features(cf_isa under) {
    (void)under;
    return 0;
}
#endif
#endif

static cf_isa isa;
static unsigned features[CF_ISA_AVX512 + 1]; /* By ceiling. The baseline has none. */

/* Once, because a virtual machine traps each CPUID. */
__attribute__((constructor(101))) static void find_isa(void) {
    isa = detect_isa();
    for (cf_isa ceiling = CF_ISA_AVX2; ceiling <= CF_ISA_AVX512; ceiling++)
        features[ceiling] = detect_features(ceiling < isa ? ceiling : isa);
}

cf_isa cf_cpu_isa(void) { return isa; }
unsigned cf_cpu_features(cf_isa ceiling) { return features[ceiling]; }
