/* One vector register of the instruction set that the including *_isa.c file is built for. */
#ifndef CF_EXEC_MATMUL_LANES_H
#define CF_EXEC_MATMUL_LANES_H

#include "core/integers.h"
#include "exec/matmul/kernels.h"

#include <string.h>

/* A tile's sums, a panel's line and one element of the left operand must fit the registers. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define INTRINSIC(name) _mm512_##name
#define VNNI_PREFIX ""
enum { VECTOR_BYTES = 64, PANEL_VECTORS = 4 };
typedef __m512i native_int;
typedef __m256i native_half;
#elif defined(__AVX2__)
#include <immintrin.h>
#define INTRINSIC(name) _mm256_##name
#define VNNI_PREFIX "%{vex%} "
enum { VECTOR_BYTES = 32, PANEL_VECTORS = 2 };
typedef __m256i native_int;
typedef __m128i native_half;
#else
enum { VECTOR_BYTES = 16, PANEL_VECTORS = 2 };
#endif

enum { LANES = VECTOR_BYTES / 4, PANEL_BYTES = PANEL_VECTORS * VECTOR_BYTES };

#ifndef __has_feature
#define __has_feature(name) 0
#endif

/* SPECIALISED is for a function whose callers pass constants, each to get a copy with no tests left
 * in it. A sanitizer would take minutes to instrument all the copies. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SPECIALISED static inline
#define UNROLLED
#else
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* A `vec` stands for any bits; the others are views of it. */
typedef float vec __attribute__((vector_size(VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vec_i32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VECTOR_BYTES)));

SPECIALISED vec load(const char *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

SPECIALISED void store(char *to, vec v) { memcpy(to, &v, sizeof v); }

SPECIALISED vec splat32(const char *from) {
    uint32_t bits;
    memcpy(&bits, from, sizeof bits);
    return (vec)((vec_u32){0} + bits);
}

SPECIALISED vec splat64(const char *from) {
    uint64_t bits;
    memcpy(&bits, from, sizeof bits);
    return (vec)((vec_u64){0} + bits);
}

/* These two zero-extend a narrow element into each lane. */
SPECIALISED vec_u32 load_u16(const char *from) {
#ifdef INTRINSIC
    native_half half;
    memcpy(&half, from, sizeof half);
    return (vec_u32)INTRINSIC(cvtepu16_epi32)(half);
#else
    uint16_t half __attribute__((vector_size(2 * LANES)));
    memcpy(&half, from, sizeof half);
    return __builtin_convertvector(half, vec_u32);
#endif
}

SPECIALISED vec_u32 load_u8(const char *from) {
#if defined(__AVX512F__)
    return (vec_u32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(__AVX2__)
    return (vec_u32)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
#else
    const uint8_t *bytes = (const uint8_t *)from;
    return (vec_u32){bytes[0], bytes[1], bytes[2], bytes[3]};
#endif
}

SPECIALISED vec_u32 choose(vec_i32 mask, vec_u32 yes, vec_u32 no) {
    return ((vec_u32)mask & yes) | (~(vec_u32)mask & no);
}

SPECIALISED vec load_bf16(const char *from) { return (vec)(load_u16(from) << 16); }

SPECIALISED vec load_f16(const char *from) {
#ifdef INTRINSIC
    native_half half;
    memcpy(&half, from, sizeof half);
    return INTRINSIC(cvtph_ps)(half);
#else
    vec_u32 bits = load_u16(from);
    vec_i32 magnitude = (vec_i32)(bits & 0x7fff);
    vec_u32 moved = (vec_u32)magnitude << 13;
    vec_u32 large = choose(magnitude >= 0x7c00, moved | 0x7f800000, moved + ((127 - 15) << 23));
    vec small = __builtin_convertvector(magnitude, vec) * 0x1p-24f;
    return (vec)(choose(magnitude < 0x400, (vec_u32)small, large) | (bits >> 15 << 31));
#endif
}

/* Any dtype but f16 and bf16 is loaded as it is. */
SPECIALISED vec load_as(cf_dtype dtype, const char *from) {
    return dtype == CF_F16 ? load_f16(from) : dtype == CF_BF16 ? load_bf16(from) : load(from);
}

/* The bytes that load_as reads. */
SPECIALISED int loaded_bytes(cf_dtype dtype) {
    return dtype == CF_F16 || dtype == CF_BF16 ? VECTOR_BYTES / 2 : VECTOR_BYTES;
}

/* The low bits of each lane, less `less`. */
SPECIALISED vec code_value(int bits, vec_u32 codes, float less) {
#ifdef __AVX512F__
    const vec values = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (bits == 4) return _mm512_permutexvar_ps((native_int)codes, values - less);
#endif
    return __builtin_convertvector((vec_i32)(codes & ((1u << bits) - 1)), vec) - less;
}

/* Block-quantised weights from the low bits of `codes`, and a vector each of scales and zeros. */
SPECIALISED vec dequantized(int bits, vec_u32 codes, const cf_coded_panel *from, bool has_zeros,
                            int64_t at) {
    vec value = has_zeros ? code_value(bits, codes, 0) - load(from->zeros + at)
                          : code_value(bits, codes, (float)(1 << (bits - 1)));
    return value * load(from->scales + at);
}

/* Into the second-level cache, which has room for more misses at once than the first. */
SPECIALISED void prefetch(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

/* Moves on by a line of words, which holds `per_word` of k, and prefetches for packed weights. */
SPECIALISED void next_words(cf_coded_panel *from, int per_word, bool has_zeros) {
    UNROLLED for (int at = 0; at < PANEL_BYTES; at += CF_CACHE_LINE) {
        prefetch((uintptr_t)from->words + at + 16 * PANEL_BYTES);
        prefetch((uintptr_t)from->scales + at + 4 * PANEL_BYTES);
    }
    from->words += PANEL_BYTES;
    if ((from->left_in_block -= per_word) > 0) return;
    from->left_in_block = from->block;
    from->scales += PANEL_BYTES;
    if (has_zeros) from->zeros += PANEL_BYTES;
}

#endif
