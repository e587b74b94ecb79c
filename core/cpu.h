/* The instruction sets that this CPU has. */
#ifndef CF_CORE_CPU_H
#define CF_CORE_CPU_H

#include "castfuse/device.h"

/* AVX2 comes with FMA, F16C and BMI2, and AVX-512 with its F, BW, DQ and VL parts. */
cf_isa cf_cpu_isa(void);

/* A file named *_isa.c is compiled once for each instruction set, with CF_ISA_SUFFIX defined as
 * baseline, avx2 or avx512. It names what it exports CF_ISA_NAME(name). Others declare all the
 * builds with CF_ISA_DECLARE(const type, name), and find one with CF_ISA_PICK(isa, name). */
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
