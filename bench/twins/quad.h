/* Four vectors of f32 that go through each step side by side, on AVX2 or AVX-512. */
#ifndef CF_BENCH_TWINS_QUAD_H
#define CF_BENCH_TWINS_QUAD_H

#include <immintrin.h>
#include <stdint.h>

#ifdef __AVX512F__
#define MM(name) _mm512_##name
typedef __m512 floats;
typedef __m512i integers;
typedef __m256i halves;
#else
#define MM(name) _mm256_##name
typedef __m256 floats;
typedef __m256i integers;
typedef __m128i halves;
#endif

enum { LANES = sizeof(floats) / sizeof(float), QUAD = 4 * LANES };

typedef uint32_t words __attribute__((vector_size(sizeof(floats))));

typedef struct {
    floats v[4];
} quad;

#define INLINE static inline __attribute__((always_inline))

/* The quad of an expression in k, the vector's number. */
#define EACH(expression)                                                                           \
    __extension__({                                                                                \
        quad each;                                                                                 \
        _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) each.v[k] = (floats)(expression);      \
        each;                                                                                      \
    })

INLINE quad all(float x) { return EACH(MM(set1_ps)(x)); }
INLINE quad add(quad a, quad b) { return EACH(a.v[k] + b.v[k]); }
INLINE quad sub(quad a, quad b) { return EACH(a.v[k] - b.v[k]); }
INLINE quad mul(quad a, quad b) { return EACH(a.v[k] * b.v[k]); }
INLINE quad divide(quad a, quad b) { return EACH(a.v[k] / b.v[k]); }
INLINE quad mul_add(quad a, quad b, quad c) { return EACH(MM(fmadd_ps)(a.v[k], b.v[k], c.v[k])); }
INLINE quad at_most(quad x, float bound) { return EACH(MM(min_ps)(MM(set1_ps)(bound), x.v[k])); }
INLINE quad at_least(quad x, float bound) { return EACH(MM(max_ps)(MM(set1_ps)(bound), x.v[k])); }

INLINE quad load_f32(const float *p) { return EACH(MM(loadu_ps)(p + k * LANES)); }
INLINE quad load_f16(const uint16_t *p) { return EACH(MM(cvtph_ps)(((const halves *)p)[k])); }
INLINE quad load_bf16(const uint16_t *p) {
    return EACH((words)MM(cvtepu16_epi32)(((const halves *)p)[k]) << 16);
}

INLINE __m128i load_bytes(const void *p, int k) {
    const __m128i *first = (const __m128i *)((const char *)p + k * LANES);
    return LANES == 16 ? _mm_loadu_si128(first) : _mm_loadl_epi64(first);
}

INLINE void store_f32(float *p, quad x) {
    for (int k = 0; k < 4; k++)
        MM(storeu_ps)(p + k * LANES, x.v[k]);
}

INLINE void store_f16(uint16_t *p, quad x) {
    for (int k = 0; k < 4; k++)
        ((halves *)p)[k] = MM(cvtps_ph)(x.v[k], _MM_FROUND_TO_NEAREST_INT);
}

#ifdef __AVX512F__

INLINE quad nearest(quad x) { return EACH(_mm512_roundscale_ps(x.v[k], _MM_FROUND_NO_EXC)); }
/* Lanes that underflow would each take a microcode assist, so they are masked out. */
INLINE quad scale(quad x, quad n) {
    floats least = _mm512_set1_ps(-151);
    return EACH(
        _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(n.v[k], least, _CMP_NLT_UQ), x.v[k], n.v[k]));
}

INLINE integers order_words(integers packed) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed);
}

INLINE integers order_bytes(integers packed) {
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), packed);
}

/* Column c goes into the cth of 32 sums. */
INLINE quad add_to_sums(quad sums, quad x) {
    for (int k = 0; k < 4; k++)
        sums.v[k % 2] += x.v[k];
    return sums;
}

INLINE __m256 eight_sums(quad sums) {
    __m512 both = sums.v[0] + sums.v[1];
    return _mm512_castps512_ps256(both) + _mm512_extractf32x8_ps(both, 1);
}

INLINE __m256 eight_largest(floats x) {
    return _mm256_max_ps(_mm512_castps512_ps256(x), _mm512_extractf32x8_ps(x, 1));
}

#else

INLINE quad nearest(quad x) { return EACH(_mm256_round_ps(x.v[k], _MM_FROUND_NO_EXC)); }

/* In two factors, since 2^n itself may lie outside f32. */
INLINE quad scale(quad x, quad n) {
    quad biased = add(n, all(0x1.8p23f + 254));
    quad first = EACH((words)biased.v[k] << 22 & 0x7f800000);
    return mul(mul(x, first), EACH(((words)biased.v[k] << 23) - (words)first.v[k]));
}

INLINE integers order_words(integers packed) { return _mm256_permute4x64_epi64(packed, 0xd8); }

INLINE integers order_bytes(integers packed) {
    return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE quad add_to_sums(quad sums, quad x) { return add(sums, x); }
INLINE __m256 eight_sums(quad sums) { return (sums.v[0] + sums.v[2]) + (sums.v[1] + sums.v[3]); }
INLINE __m256 eight_largest(floats x) { return x; }

#endif

INLINE float total(quad sums) {
    __m256 eight = eight_sums(sums);
    __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

INLINE float largest(quad x) {
    __m256 eight =
        eight_largest(MM(max_ps)(MM(max_ps)(x.v[0], x.v[1]), MM(max_ps)(x.v[2], x.v[3])));
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return two[0] > two[1] ? two[0] : two[1];
}

/* For values whose NaNs have no payload in the low half, as those computed from bf16 have not. */
INLINE void store_bf16(uint16_t *p, quad x) {
    quad odd = EACH((words)x.v[k] >> 16 & 1);
    quad high = EACH(((words)x.v[k] + 0x7fff + (words)odd.v[k]) >> 16);
    for (int k = 0; k < 2; k++)
        ((integers *)p)[k] =
            order_words(MM(packus_epi32)((integers)high.v[2 * k], (integers)high.v[2 * k + 1]));
}

/* Truncates and clamps, for values up to 255. A NaN gives 0. */
INLINE void store_u8(uint8_t *p, quad x) {
    quad whole = EACH(MM(cvttps_epi32)(x.v[k]));
    integers low = MM(packs_epi32)((integers)whole.v[0], (integers)whole.v[1]);
    integers high = MM(packs_epi32)((integers)whole.v[2], (integers)whole.v[3]);
    *(integers *)p = order_bytes(MM(packus_epi16)(low, high));
}

#endif
