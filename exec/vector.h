/* One vector register of the instruction set that the including *_isa.c file is built for.
 *
 * Every intrinsic of the library is here. A function's last branch is plain C, which says what the
 * others mean, and serves any CPU that has no branch of its own. */
#ifndef CF_EXEC_VECTOR_H
#define CF_EXEC_VECTOR_H

#include "core/cpu.h"
#include "core/dtype.h"
#include "core/integers.h"

#include <string.h>

/* Each instruction set says how wide and how many its registers are; what SLEEF calls it; and which
 * feature brings dot_bytes, with the dtype of that instruction's left operand, and dot_bf16. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#define SLEEF_F64(name) Sleef_cinz_##name##d8_u10avx512fnofma
#define DOT_FEATURE CF_CPU_VNNI
#define DOT_LEFT CF_U8
#define BF16_FEATURE CF_CPU_BF16
#define X86(name) _mm512_##name
typedef __m512i native_int;
#elif defined(__AVX2__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#define SLEEF_F64(name) Sleef_cinz_##name##d4_u10avx
#define DOT_FEATURE CF_CPU_VNNI
#define DOT_LEFT CF_U8
#define X86(name) _mm256_##name
typedef __m256i native_int;
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#define SLEEF_F64(name) Sleef_cinz_##name##d2_u10advsimdnofma
#define DOT_FEATURE CF_CPU_DOTPROD
#define DOT_LEFT CF_I8
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#define SLEEF_F64(name) Sleef_cinz_##name##d2_u10sse2
#define DOT_LEFT CF_I8
#else
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#define SLEEF_F64(name) Sleef_cinz_##name##d1_u10purec
#define SLEEF_TAKES_SCALARS
#define DOT_LEFT CF_I8
#endif

/* VECTOR_FUSES: multiply_add_f32 rounds once. VECTOR_CONVERTS: the hardware widens narrow elements
 * in one step, and converts f16 both ways. */
#if defined(__AVX2__) || defined(__aarch64__)
#define VECTOR_FUSES
#define VECTOR_CONVERTS
#elif defined(__FMA__) || defined(__FP_FAST_FMAF)
#define SCALAR_FUSES
#endif

/* load_first and store_first cost what whole vectors do. AVX2's masked store is slow on AMD. */
#ifdef __AVX512F__
#define VECTOR_MASKS
#endif

enum { LANES = VECTOR_BYTES / 4 };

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

/* A `vec` stands for any bits; the others are views of it. A `half_vec` has 16 bits a lane. */
typedef float vec __attribute__((vector_size(VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vec_i16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vec_u16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vec_i32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t half_vec __attribute__((vector_size(VECTOR_BYTES / 2)));

#if defined(__AVX512F__)
typedef __m256i native_half;
#elif defined(__AVX2__)
typedef __m128i native_half;
#endif

SPECIALISED vec_u32 choose(vec_i32 mask, vec_u32 yes, vec_u32 no) {
    return ((vec_u32)mask & yes) | (~(vec_u32)mask & no);
}

/* Conversions */

SPECIALISED vec_u32 widen_u16(half_vec half) {
#if defined(X86)
    return (vec_u32)X86(cvtepu16_epi32)((native_half)half);
#elif defined(__aarch64__)
    return (vec_u32)vmovl_u16((uint16x4_t)half);
#else
    return __builtin_convertvector(half, vec_u32);
#endif
}

SPECIALISED vec_u64 widen_u32(half_vec half) {
#if defined(X86)
    return (vec_u64)X86(cvtepu32_epi64)((native_half)half);
#else
    typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES / 2)));
    return __builtin_convertvector((words)half, vec_u64);
#endif
}

SPECIALISED vec widen_f16(half_vec half) {
#if defined(X86)
    return X86(cvtph_ps)((native_half)half);
#elif defined(__aarch64__)
    return (vec)vcvt_f32_f16((float16x4_t)half);
#else
    vec_u32 bits = widen_u16(half);
    vec_i32 magnitude = (vec_i32)(bits & 0x7fff);
    vec_u32 moved = (vec_u32)magnitude << 13;
    vec_u32 large = choose(magnitude >= 0x7c00, moved | 0x7f800000, moved + ((127 - 15) << 23));
    vec small = __builtin_convertvector(magnitude, vec) * 0x1p-24f;
    return (vec)(choose(magnitude < 0x400, (vec_u32)small, large) | (bits >> 15 << 31));
#endif
}

#ifdef VECTOR_CONVERTS
SPECIALISED vec_i32 widen_i16(half_vec half) {
#ifdef X86
    return (vec_i32)X86(cvtepi16_epi32)((native_half)half);
#else
    return (vec_i32)vmovl_s16((int16x4_t)half);
#endif
}

/* Rounds to nearest, and raises the overflow flag as arithmetic does. */
SPECIALISED half_vec narrow_f16(vec v) {
#ifdef X86
    return (half_vec)X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT);
#else
    return (half_vec)vcvt_f16_f32((float32x4_t)v);
#endif
}
#endif

/* Loads and stores, at any address */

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

/* Subtracting 0 keeps the sign of a zero, which adding it would not. */
SPECIALISED vec splat(float value) { return value - (vec){0}; }

/* Unlike splat32, it can become the memory operand of a multiply-add. */
SPECIALISED vec splat_f32(const char *from) {
    float value;
    memcpy(&value, from, sizeof value);
    return splat(value);
}

SPECIALISED vec splat64(const char *from) {
    uint64_t bits;
    memcpy(&bits, from, sizeof bits);
    return (vec)((vec_u64){0} + bits);
}

SPECIALISED half_vec load_half(const char *from) {
    half_vec half;
    memcpy(&half, from, sizeof half);
    return half;
}

/* A byte for each lane, with or without its sign. */
SPECIALISED vec_u32 load_bytes(const char *from, bool is_signed) {
#ifdef X86
    __m128i bytes = LANES == 16 ? _mm_loadu_si128((const void *)from) : _mm_loadu_si64(from);
    return (vec_u32)(is_signed ? X86(cvtepi8_epi32)(bytes) : X86(cvtepu8_epi32)(bytes));
#elif defined(__aarch64__)
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return is_signed ? (vec_u32)vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(word))))
                     : (vec_u32)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
#else
    const uint8_t *bytes = (const uint8_t *)from;
    vec_u32 lanes = {bytes[0], bytes[1], bytes[2], bytes[3]};
    return is_signed ? (lanes ^ 0x80) - 0x80 : lanes;
#endif
}

/* Two bytes for each lane, as u16. */
SPECIALISED vec load_byte_pairs(const char *from) {
#if defined(X86)
    return (vec)X86(cvtepu8_epi16)((native_half)load_half(from));
#else
    typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES / 2)));
    return (vec) __builtin_convertvector((bytes)load_half(from), vec_u16);
#endif
}

SPECIALISED vec_u32 load_u8(const char *from) { return load_bytes(from, false); }
SPECIALISED vec_u32 load_u16(const char *from) { return widen_u16(load_half(from)); }
SPECIALISED vec load_bf16(const char *from) { return (vec)(load_u16(from) << 16); }
SPECIALISED vec load_f16(const char *from) { return widen_f16(load_half(from)); }

/* Any dtype but f16 and bf16 is loaded as it is. */
SPECIALISED vec load_as(cf_dtype dtype, const char *from) {
    return dtype == CF_F16 ? load_f16(from) : dtype == CF_BF16 ? load_bf16(from) : load(from);
}

/* The bytes that load_as reads. */
SPECIALISED int loaded_bytes(cf_dtype dtype) {
    return dtype == CF_F16 || dtype == CF_BF16 ? VECTOR_BYTES / 2 : VECTOR_BYTES;
}

/* Fewer bytes than a vector's, with zeros after them. Reading more could leave the buffer. */
static inline vec load_part(const char *from, int64_t bytes) {
#ifdef __AVX512F__
    return (vec)_mm512_maskz_loadu_epi8(((uint64_t)1 << bytes) - 1, from);
#else
    vec part = {0};
    memcpy(&part, from, (size_t)bytes);
    return part;
#endif
}

/* The first `count` lanes, which may be none or more than a vector's, with zeros after them. */
SPECIALISED vec load_first(const char *from, int64_t count) {
    if (count >= LANES) return load(from);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << cf_max64(count, 0)) - 1), from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps((const void *)from,
                              (native_int)((vec_i32){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#else
    vec part = {0};
    memcpy(&part, from, (size_t)cf_max64(count, 0) * sizeof(float));
    return part;
#endif
}

SPECIALISED void store_first(char *to, vec v, int64_t count) {
    if (count >= LANES) {
        store(to, v);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), v);
#elif defined(__AVX2__)
    _mm256_maskstore_ps((void *)to,
                        (native_int)((vec_i32){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count), v);
#else
    memcpy(to, &v, (size_t)count * sizeof(float));
#endif
}

/* Into the second-level cache, which has room for more misses at once than the first. */
SPECIALISED void prefetch(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }

/* Arithmetic */

/* a > b ? a : b, so a NaN in either gives b. */
SPECIALISED vec larger_lanes(vec a, vec b) {
#ifdef X86
    return X86(max_ps)(a, b);
#else
    return (vec)choose(a > b, (vec_u32)a, (vec_u32)b);
#endif
}

/* The op: a NaN in either gives one, and -0 is below +0. */
SPECIALISED vec maximum(vec a, vec b) {
#if defined(__AVX512F__)
    enum { RANGE_MAX = 5 };
    return _mm512_mask_range_ps((vec) ~(vec_u32){0}, _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), a, b,
                                RANGE_MAX);
#elif defined(__aarch64__)
    return (vec)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
#else
    const vec_i32 either = (vec_i32)larger_lanes(a, b) & (vec_i32)larger_lanes(b, a);
    return (vec)(either | ~((a <= b) | (a > b)));
#endif
}

/* The low bits of each lane as a float, less `less`. */
SPECIALISED vec code_value(int bits, vec_u32 codes, float less) {
#ifdef __AVX512F__
    const vec values = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (bits == 4) return _mm512_permutexvar_ps((native_int)codes, values - less);
#endif
    return __builtin_convertvector((vec_i32)(codes & ((1u << bits) - 1)), vec) - less;
}

#ifdef __AVX512F__
#define VECTOR_SCALES
/* a * 2^b. Any underflow takes a microcode assist, so lanes that must give 0 are left out. */
SPECIALISED vec scale_by_power(vec a, vec b) {
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(b, _mm512_set1_ps(-151), _CMP_NLT_UQ), a, b);
}
#endif

/* Each of these is sum + a * b, in the lanes that its name gives. Integers wrap. They are not
 * SPECIALISED, so that a microkernel may take one's address. */

static inline vec multiply_add_f32(vec a, vec b, vec sum) {
#if defined(X86)
    return X86(fmadd_ps)(a, b, sum);
#elif defined(__aarch64__)
    return (vec)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
#else
    return a * b + sum;
#endif
}

static inline vec multiply_add_f64(vec a, vec b, vec sum) {
#if defined(X86)
    /* Through the intrinsic's casts, gcc keeps each sum twice, and spills a tile's. */
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(__aarch64__)
    return (vec)vfmaq_f64((float64x2_t)sum, (float64x2_t)a, (float64x2_t)b);
#else
    return (vec)((vec_f64)a * (vec_f64)b + (vec_f64)sum);
#endif
}

static inline vec multiply_add_i32(vec a, vec b, vec sum) {
    return (vec)((vec_u32)a * (vec_u32)b + (vec_u32)sum);
}

static inline vec multiply_add_i64(vec a, vec b, vec sum) {
    return (vec)((vec_u64)a * (vec_u64)b + (vec_u64)sum);
}

SPECIALISED vec_i32 greater_i32(vec_i32 a, vec_i32 b) {
#ifdef X86
    return (vec_i32)X86(max_epi32)((native_int)a, (native_int)b);
#else
    return (vec_i32)choose(a > b, (vec_u32)a, (vec_u32)b);
#endif
}

/* Has a sum computed at this point of an unrolled loop. Left to itself, gcc finishes one sum before
 * it starts the next, and spills all that they share. */
SPECIALISED void keep_in_order(vec *sum) {
#if defined(__SSE2__)
    __asm__ volatile("" : "+v"(*sum));
#elif defined(__aarch64__)
    __asm__ volatile("" : "+w"(*sum));
#else
    (void)sum;
#endif
}

/* The sum of two products of i16 in each lane. */
SPECIALISED vec_u32 multiply_pairs(vec a, vec b) {
#if defined(X86)
    vec_u32 dot = (vec_u32)X86(madd_epi16)((native_int)a, (native_int)b);
#elif defined(__aarch64__)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    vec_u32 dot =
        (vec_u32)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#elif defined(__SSE2__)
    vec_u32 dot = (vec_u32)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    vec_i32 x = (vec_i32)((vec_u32)a << 16) >> 16, y = (vec_i32)((vec_u32)b << 16) >> 16;
    vec_u32 dot = (vec_u32)(x * y) + (vec_u32)(((vec_i32)a >> 16) * ((vec_i32)b >> 16));
#endif
    return dot;
}

/* The dot primitives add several products to each 32-bit lane of `sum`. This one adds two of i16.
 */
static inline vec dot_pairs(vec a, vec b, vec sum) {
    vec_u32 dot = multiply_pairs(a, b);
#ifdef X86
    /* Left to itself, gcc adds into the product's register, and then moves or spills every sum. */
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(dot));
    return sum;
#else
    return (vec)((vec_u32)sum + dot);
#endif
}

/* The even or the odd bytes, as i16. */
SPECIALISED vec spread_bytes(vec v, bool odd, bool is_signed) {
    if (!is_signed) return (vec)(odd ? (vec_u16)v >> 8 : (vec_u16)v & 0xff);
    return (vec)((vec_i16)(odd ? (vec_u16)v : (vec_u16)v << 8) >> 8);
}

/* Four products of a's bytes, which are DOT_LEFT, and b's, which are i8. */
static inline vec dot_bytes_emulated(vec a, vec b, vec sum) {
    const bool is_signed = DOT_LEFT == CF_I8;
    sum = dot_pairs(spread_bytes(a, false, is_signed), spread_bytes(b, false, true), sum);
    return dot_pairs(spread_bytes(a, true, is_signed), spread_bytes(b, true, true), sum);
}

#ifdef X86
#define VECTOR_DOTS_NARROW
/* Two products of a's u8 and b's i8, whose sum must fit, added to each i16 of `sum`, which wraps.
 */
static inline vec dot_bytes_narrow(vec a, vec b, vec sum) {
    return (vec)((vec_u16)sum + (vec_u16)X86(maddubs_epi16)((native_int)a, (native_int)b));
}
#endif

#ifdef DOT_FEATURE
/* As an intrinsic, it would need every function that inlines it to be built for the feature. */
static inline vec dot_bytes(vec a, vec b, vec sum) {
#if defined(__AVX512F__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVX2__)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    /* sdot %0.4s, %1.16b, %2.16b. Some assemblers take it only after an `.arch`, which would undo
     * the build's own, so it is encoded here, from a symbol for each register's number. */
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,"
            "29,30,31\n.set .Lcf_v\\n, \\n\n.endr\n"
            ".inst 0x4e809400 + .Lcf_%0 + (.Lcf_%1 << 5) + (.Lcf_%2 << 16)"
            : "+w"(sum)
            : "w"(a), "w"(b));
#endif
    return sum;
}

/* dot_pairs, for a CPU with that feature. */
static inline vec dot_pairs_fused(vec a, vec b, vec sum) {
#if defined(__AVX512F__)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVX2__)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum = dot_pairs(a, b, sum);
#endif
    return sum;
}
#endif

/* Two fused multiply-adds of bf16, the high halves first. */
static inline vec dot_bf16_emulated(vec a, vec b, vec sum) {
    sum = multiply_add_f32((vec)((vec_u32)a & 0xffff0000), (vec)((vec_u32)b & 0xffff0000), sum);
    return multiply_add_f32((vec)((vec_u32)a << 16), (vec)((vec_u32)b << 16), sum);
}

#ifdef BF16_FEATURE
/* The same, but it takes a subnormal operand or result as 0. */
static inline vec dot_bf16(vec a, vec b, vec sum) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#endif

/* Shuffles */

/* One byte of each lane, without its sign. */
SPECIALISED vec_u32 byte_of(vec_u32 v, int byte) {
#ifdef X86
    static const uint32_t firsts[16] = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    const vec_u32 from = (vec_u32)load((const char *)firsts) + (0x80808000 + (uint32_t)byte);
    if (byte == 1 || byte == 2) return (vec_u32)X86(shuffle_epi8)((native_int)v, (native_int)from);
#endif
    return v >> 8 * byte & 0xff;
}

/* Interleaves the low or the high halves of each 128 bits. */
SPECIALISED vec zip(vec a, vec b, bool high) {
#ifdef X86
    return high ? X86(unpackhi_ps)(a, b) : X86(unpacklo_ps)(a, b);
#else
    return high ? (vec){a[2], b[2], a[3], b[3]} : (vec){a[0], b[0], a[1], b[1]};
#endif
}

/* The even or the odd groups of 128 bits, first a's and then b's. */
SPECIALISED vec every_other_128(vec a, vec b, bool odd) {
#if defined(__AVX512F__)
    return odd ? _mm512_shuffle_f32x4(a, b, 0xdd) : _mm512_shuffle_f32x4(a, b, 0x88);
#elif defined(__AVX2__)
    return odd ? _mm256_permute2f128_ps(a, b, 0x31) : _mm256_permute2f128_ps(a, b, 0x20);
#else
    return odd ? b : a;
#endif
}

/* The even or the odd lanes, first a's and then b's. */
SPECIALISED vec every_other(vec a, vec b, int odd) {
#if defined(__AVX512F__)
    const vec_i32 evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (native_int)(evens + odd), b);
#elif defined(__AVX2__)
    vec mixed = odd ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
    return (vec)_mm256_permute4x64_pd((vec_f64)mixed, 0xd8);
#else
    return (vec){a[odd], a[2 + odd], b[odd], b[2 + odd]};
#endif
}

/* The inverse: the first or the second vector of a's lanes and b's by turns. */
SPECIALISED vec interleave(vec a, vec b, bool second) {
#if defined(__AVX512F__)
    const vec_i32 first = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (native_int)(first + 8 * second), b);
#elif defined(__AVX2__)
    return every_other_128(zip(a, b, false), zip(a, b, true), second);
#else
    return zip(a, b, second);
#endif
}

/* Lane i takes lane `from[i]`. */
SPECIALISED vec permute(vec v, vec_i32 from) {
#if defined(__AVX512F__)
    return _mm512_permutexvar_ps((native_int)from, v);
#elif defined(__AVX2__)
    return _mm256_permutevar8x32_ps(v, (native_int)from);
#else
    const vec_u32 bits = (vec_u32)v;
    return (vec)(vec_u32){bits[from[0]], bits[from[1]], bits[from[2]], bits[from[3]]};
#endif
}

#ifdef __AVX512F__
#define VECTOR_LOOKS_UP
/* The two entries of a table of 256 bytes that hold the one in the low byte of each u16. */
SPECIALISED vec_u16 look_up_pairs(const vec table[4], vec_u16 index) {
    const native_int pair = (native_int)(index >> 1);
    return (vec_u16)_mm512_mask_blend_epi16(
        _mm512_test_epi16_mask((native_int)index, _mm512_set1_epi16(0x80)),
        _mm512_permutex2var_epi16((native_int)table[0], pair, (native_int)table[1]),
        _mm512_permutex2var_epi16((native_int)table[2], pair, (native_int)table[3]));
}

SPECIALISED vec look_up_bytes(const vec table[4], vec bytes) {
    const vec_u16 even = (vec_u16)bytes, odd = even >> 8;
    vec_u16 low = look_up_pairs(table, even) >> (even & 1) * 8;
    vec_u16 high = look_up_pairs(table, odd) << (~odd & 1) * 8;
    return (vec)((low & 0xff) | (high & 0xff00));
}
#endif

/* 128 bits, whatever the vector's width. */
typedef long long vec_128 __attribute__((vector_size(16)));

/* Interleaves the low or the high halves, as elements of `size` bytes. */
SPECIALISED vec_128 zip_128(vec_128 a, vec_128 b, int size, bool high) {
#if defined(__SSE2__)
    switch (size) {
    case 1: return high ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
    case 2: return high ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
    case 4: return high ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b);
    default: return high ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b);
    }
#elif defined(__aarch64__)
#define ZIP(type, lane)                                                                            \
    (vec_128)(high ? vzip2q_##lane((type)a, (type)b) : vzip1q_##lane((type)a, (type)b))
    switch (size) {
    case 1: return ZIP(uint8x16_t, u8);
    case 2: return ZIP(uint16x8_t, u16);
    case 4: return ZIP(uint32x4_t, u32);
    default: return ZIP(uint64x2_t, u64);
    }
#undef ZIP
#else
    vec_128 both;
    for (int at = 0; at < 8; at += size) {
        memcpy((char *)&both + 2 * at, (char *)&a + 8 * high + at, (size_t)size);
        memcpy((char *)&both + 2 * at + size, (char *)&b + 8 * high + at, (size_t)size);
    }
    return both;
#endif
}

/* zip_128 of each 128 bits, for elements of 2, 4 or 8 bytes. */
SPECIALISED vec zip_as(vec a, vec b, int size, bool high) {
#ifdef X86
    const native_int x = (native_int)a, y = (native_int)b;
    switch (size) {
    case 2: return (vec)(high ? X86(unpackhi_epi16)(x, y) : X86(unpacklo_epi16)(x, y));
    case 4: return (vec)(high ? X86(unpackhi_epi32)(x, y) : X86(unpacklo_epi32)(x, y));
    default: return (vec)(high ? X86(unpackhi_epi64)(x, y) : X86(unpacklo_epi64)(x, y));
    }
#else
    return (vec)zip_128((vec_128)a, (vec_128)b, size, high);
#endif
}

/* Each 128 bits come from `stride` bytes after the last. */
SPECIALISED vec load_each_128(const char *from, int64_t stride) {
#if defined(__AVX512F__)
    __m512 all = _mm512_castps128_ps512(_mm_loadu_ps((const void *)from));
    all = _mm512_insertf32x4(all, _mm_loadu_ps((const void *)(from + stride)), 1);
    all = _mm512_insertf32x4(all, _mm_loadu_ps((const void *)(from + 2 * stride)), 2);
    return _mm512_insertf32x4(all, _mm_loadu_ps((const void *)(from + 3 * stride)), 3);
#elif defined(__AVX2__)
    return _mm256_loadu2_m128((const void *)(from + stride), (const void *)from);
#else
    (void)stride;
    return load(from);
#endif
}

/* Keys to sort, which are signed integers of 32 bits, or of 64 (`wide`). In plain C a vector of
 * them has a single lane. Beside loads, stores, a splat, and the lesser and greater of two:
 *
 *   key_lanes        the number of keys in a vector
 *   *_some_keys      touch at most `count` keys, which may be negative; the rest load as the
 * greatest exchange_keys    lane i takes lane i ^ distance order_key_pairs  of lanes i and i ^
 * distance, the one whose number has `bit` takes the greater deal_keys        stores the keys below
 * the pivot from `low` up, and the others from `high` down, and counts the first kind. It may write
 * a whole vector at either end. */

/* For each mask of 8 lanes: the lanes whose bit is set, and then the others. */
extern uint8_t cf_lanes_by_mask[256][8];

#if defined(__AVX512F__)
typedef __m512i key_vec;

SPECIALISED int key_lanes(bool wide) { return wide ? 8 : 16; }

SPECIALISED key_vec load_keys(const void *keys, bool wide) {
    (void)wide;
    return _mm512_loadu_si512(keys);
}

SPECIALISED void store_keys(void *keys, key_vec v, bool wide) {
    (void)wide;
    _mm512_storeu_si512(keys, v);
}

SPECIALISED key_vec splat_key(int64_t key, bool wide) {
    return wide ? _mm512_set1_epi64(key) : _mm512_set1_epi32((int32_t)key);
}

SPECIALISED unsigned first_keys(int64_t count) {
    return _bzhi_u32(0xffff, (unsigned)cf_min64(cf_max64(count, 0), 16));
}

SPECIALISED key_vec load_some_keys(const void *keys, int64_t count, bool wide) {
    return wide ? _mm512_mask_loadu_epi64(splat_key(INT64_MAX, wide), (__mmask8)first_keys(count),
                                          keys)
                : _mm512_mask_loadu_epi32(splat_key(INT32_MAX, wide), (__mmask16)first_keys(count),
                                          keys);
}

SPECIALISED void store_some_keys(void *keys, int64_t count, key_vec v, bool wide) {
    if (wide)
        _mm512_mask_storeu_epi64(keys, (__mmask8)first_keys(count), v);
    else
        _mm512_mask_storeu_epi32(keys, (__mmask16)first_keys(count), v);
}

SPECIALISED key_vec lesser_keys(key_vec a, key_vec b, bool wide) {
    return wide ? _mm512_min_epi64(a, b) : _mm512_min_epi32(a, b);
}

SPECIALISED key_vec greater_keys(key_vec a, key_vec b, bool wide) {
    return wide ? _mm512_max_epi64(a, b) : _mm512_max_epi32(a, b);
}

SPECIALISED key_vec exchange_keys(key_vec v, int distance, bool wide) {
    switch (distance << wide) {
    case 1: return _mm512_rol_epi64(v, 32);
    case 2: return _mm512_shuffle_epi32(v, _MM_PERM_BADC);
    case 3: return _mm512_shuffle_epi32(v, _MM_PERM_ABCD);
    default: break;
    }
    key_vec numbers = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    return _mm512_permutexvar_epi32(numbers ^ _mm512_set1_epi32(distance << wide), v);
}

/* Of a pair, the greater is both XOR the lesser, which spares the one port that compares. */
SPECIALISED key_vec order_key_pairs(key_vec v, int distance, int bit, bool wide) {
    enum { XOR3 = 0x96 };
    key_vec other = exchange_keys(v, distance, wide), low = lesser_keys(v, other, wide);
    unsigned upper = bit == 1 ? 0xaaaa : bit == 2 ? 0xcccc : bit == 4 ? 0xf0f0 : 0xff00;
    return wide ? _mm512_mask_ternarylogic_epi64(low, (__mmask8)upper, v, other, XOR3)
                : _mm512_mask_ternarylogic_epi32(low, (__mmask16)upper, v, other, XOR3);
}

/* A compressing store to memory is very slow on some CPUs, so this compresses in registers. */
SPECIALISED int deal_keys(key_vec v, key_vec pivot, char *low, char *high, bool wide) {
    if (wide) {
        unsigned below = _mm512_cmplt_epi64_mask(v, pivot);
        __m128i order = _mm_loadl_epi64((const __m128i *)cf_lanes_by_mask[below]);
        v = _mm512_permutexvar_epi64(_mm512_cvtepu8_epi64(order), v);
        store_keys(low, v, wide);
        store_keys(high - sizeof v, v, wide);
        return __builtin_popcount(below);
    }
    __mmask16 below = _mm512_cmplt_epi32_mask(v, pivot);
    int count = __builtin_popcount(below);
    store_keys(low, _mm512_maskz_compress_epi32(below, v), wide);
    _mm512_mask_storeu_epi32(high - sizeof v + count * sizeof(int32_t),
                             (__mmask16)(0xffff >> count),
                             _mm512_maskz_compress_epi32(_knot_mask16(below), v));
    return count;
}

#elif defined(__AVX2__)
typedef __m256i key_vec;

SPECIALISED int key_lanes(bool wide) { return wide ? 4 : 8; }

SPECIALISED key_vec load_keys(const void *keys, bool wide) {
    (void)wide;
    return _mm256_loadu_si256(keys);
}

SPECIALISED void store_keys(void *keys, key_vec v, bool wide) {
    (void)wide;
    _mm256_storeu_si256(keys, v);
}

SPECIALISED key_vec splat_key(int64_t key, bool wide) {
    return wide ? _mm256_set1_epi64x(key) : _mm256_set1_epi32((int32_t)key);
}

SPECIALISED key_vec choose_keys(key_vec mask, key_vec set, key_vec clear) {
    return (key_vec)_mm256_blendv_pd((__m256d)clear, (__m256d)set, (__m256d)mask);
}

SPECIALISED key_vec first_keys(int64_t count, bool wide) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int32_t)count * (1 + wide)),
                              _mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0));
}

SPECIALISED key_vec load_some_keys(const void *keys, int64_t count, bool wide) {
    key_vec mask = first_keys(count, wide);
    return _mm256_maskload_epi32(keys, mask) |
           (~mask & splat_key(wide ? INT64_MAX : INT32_MAX, wide));
}

SPECIALISED void store_some_keys(void *keys, int64_t count, key_vec v, bool wide) {
    _mm256_maskstore_epi32(keys, first_keys(count, wide), v);
}

SPECIALISED key_vec lesser_keys(key_vec a, key_vec b, bool wide) {
    return wide ? choose_keys(_mm256_cmpgt_epi64(a, b), b, a) : _mm256_min_epi32(a, b);
}

SPECIALISED key_vec greater_keys(key_vec a, key_vec b, bool wide) {
    return wide ? choose_keys(_mm256_cmpgt_epi64(a, b), a, b) : _mm256_max_epi32(a, b);
}

SPECIALISED key_vec exchange_keys(key_vec v, int distance, bool wide) {
    switch (distance << wide) {
    case 1: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(2, 3, 0, 1));
    case 2: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(1, 0, 3, 2));
    case 3: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(0, 1, 2, 3));
    default: break;
    }
    key_vec numbers = _mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0);
    return _mm256_permutevar8x32_epi32(v, numbers ^ _mm256_set1_epi32(distance << wide));
}

SPECIALISED key_vec order_key_pairs(key_vec v, int distance, int bit, bool wide) {
    key_vec other = exchange_keys(v, distance, wide);
    if (wide) {
        key_vec upper =
            bit == 1 ? _mm256_set_epi64x(-1, 0, -1, 0) : _mm256_set_epi64x(-1, -1, 0, 0);
        return choose_keys(_mm256_cmpgt_epi64(v, other) ^ upper, other, v);
    }
    key_vec low = lesser_keys(v, other, wide), high = greater_keys(v, other, wide);
    if (bit == 1) return _mm256_blend_epi32(low, high, 0xaa);
    return bit == 2 ? _mm256_blend_epi32(low, high, 0xcc) : _mm256_blend_epi32(low, high, 0xf0);
}

SPECIALISED int deal_keys(key_vec v, key_vec pivot, char *low, char *high, bool wide) {
    key_vec is_below = wide ? _mm256_cmpgt_epi64(pivot, v) : _mm256_cmpgt_epi32(pivot, v);
    unsigned below = (unsigned)_mm256_movemask_ps((__m256)is_below);
    __m128i order = _mm_loadl_epi64((const __m128i *)cf_lanes_by_mask[below]);
    v = _mm256_permutevar8x32_epi32(v, _mm256_cvtepu8_epi32(order));
    store_keys(low, v, wide);
    store_keys(high - sizeof v, v, wide);
    return __builtin_popcount(below) >> wide;
}

#else

typedef int64_t key_vec;

#define key_lanes(wide) 1
#define splat_key(key, wide) (key)
#define lesser_keys(a, b, wide) ((void)(wide), cf_min64(a, b))
#define greater_keys(a, b, wide) cf_max64(a, b)
#define exchange_keys(v, distance, wide) (v)
#define order_key_pairs(v, distance, bit, wide) ((void)(wide), (v))

SPECIALISED key_vec load_keys(const void *keys, bool wide) {
    int32_t narrow;
    int64_t key;
    memcpy(wide ? (void *)&key : &narrow, keys, wide ? sizeof key : sizeof narrow);
    return wide ? key : narrow;
}

SPECIALISED void store_keys(void *keys, key_vec v, bool wide) {
    int32_t narrow = (int32_t)v;
    memcpy(keys, wide ? (void *)&v : &narrow, wide ? sizeof v : sizeof narrow);
}

SPECIALISED key_vec load_some_keys(const void *keys, int64_t count, bool wide) {
    return count > 0 ? load_keys(keys, wide) : INT64_MAX;
}

SPECIALISED void store_some_keys(void *keys, int64_t count, key_vec v, bool wide) {
    if (count > 0) store_keys(keys, v, wide);
}

SPECIALISED int deal_keys(key_vec v, key_vec pivot, char *low, char *high, bool wide) {
    store_keys(low, v, wide);
    store_keys(high - (wide ? 8 : 4), v, wide);
    return v < pivot;
}

#endif

#endif
