/* The instruction sets and optional features that this CPU has. */
#ifndef CF_CORE_CPU_H
#define CF_CORE_CPU_H

#include "castfuse/device.h"

/* AVX2 comes with FMA, F16C and BMI2, and AVX-512 with its F, BW, DQ and VL parts. */
cf_isa cf_cpu_isa(void);

/* The cf_cpu_feature bits that go with the best instruction set up to `ceiling`. */
unsigned cf_cpu_features(cf_isa ceiling);

/* In the order of their bits. */
#define CF_CPU_FEATURE_NAMES "vnni|bf16|dotprod"

enum {
    CF_CPU_ALL_FEATURES = CF_CPU_VNNI | CF_CPU_BF16 | CF_CPU_DOTPROD,
    /* No CPU reports it. With it, a test runs the microkernels of features that its CPU lacks. */
    CF_CPU_EMULATED = 1 << 7
};

/* A file named *_isa.c is compiled once for each instruction set, with CF_ISA_SUFFIX defined as
 * baseline (which on Arm is NEON), avx2 or avx512. It names what it exports CF_ISA_NAME(name).
 * Others declare all the builds with CF_ISA_DECLARE(const type, name), and find one with
 * CF_ISA_PICK(isa, name). */
#define CF_ISA_JOIN_(name, suffix) name##_##suffix
#define CF_ISA_JOIN(name, suffix) CF_ISA_JOIN_(name, suffix)
#define CF_ISA_NAME(name) CF_ISA_JOIN(name, CF_ISA_SUFFIX)
#ifdef __x86_64__
#define CF_ISA_DECLARE(type, name) extern type name##_baseline, name##_avx2, name##_avx512
#define CF_ISA_PICK(isa, name)                                                                     \
    ((isa) == CF_ISA_AVX512 ? &name##_avx512                                                       \
     : (isa) == CF_ISA_AVX2 ? &name##_avx2                                                         \
                            : &name##_baseline)
#else
#define CF_ISA_DECLARE(type, name) extern type name##_baseline
#define CF_ISA_PICK(isa, name) ((void)(isa), &name##_baseline)
#endif

#endif
