/* A vector of keys, for each instruction set. The baseline's has a single lane. */
#ifndef CF_EXEC_ROUTINES_SORT_LANES_H
#define CF_EXEC_ROUTINES_SORT_LANES_H

#include "exec/routines/sort.h"

/* Each section defines:
 *   lanes       the number of keys in a vector
 *   load, store, splat, lesser, greater
 *   load_some, store_some  touch at most `count` keys, which may be negative; the rest load as the
 *               greatest key
 *   exchange    lane i takes lane i ^ distance
 *   order_pairs of lanes i and i ^ distance, the one whose number has `bit` takes the greater key
 *   deal        stores the keys below the pivot from `low` up, and the others from `high` down, and
 *               counts the first kind. It may write a whole vector at either end. */

#if defined(__AVX512F__)
#include <immintrin.h>

typedef __m512i vector;

CF_SPECIALISED int lanes(bool wide) { return wide ? 8 : 16; }

CF_SPECIALISED vector load(const void *keys, bool wide) {
    (void)wide;
    return _mm512_loadu_si512(keys);
}

CF_SPECIALISED void store(void *keys, vector v, bool wide) {
    (void)wide;
    _mm512_storeu_si512(keys, v);
}

CF_SPECIALISED vector splat(int64_t key, bool wide) {
    return wide ? _mm512_set1_epi64(key) : _mm512_set1_epi32((int32_t)key);
}

CF_SPECIALISED unsigned first_lanes(int64_t count) {
    return _bzhi_u32(0xffff, (unsigned)cf_min64(cf_max64(count, 0), 16));
}

CF_SPECIALISED vector load_some(const void *keys, int64_t count, bool wide) {
    return wide
               ? _mm512_mask_loadu_epi64(splat(INT64_MAX, wide), (__mmask8)first_lanes(count), keys)
               : _mm512_mask_loadu_epi32(splat(INT32_MAX, wide), (__mmask16)first_lanes(count),
                                         keys);
}

CF_SPECIALISED void store_some(void *keys, int64_t count, vector v, bool wide) {
    if (wide)
        _mm512_mask_storeu_epi64(keys, (__mmask8)first_lanes(count), v);
    else
        _mm512_mask_storeu_epi32(keys, (__mmask16)first_lanes(count), v);
}

CF_SPECIALISED vector lesser(vector a, vector b, bool wide) {
    return wide ? _mm512_min_epi64(a, b) : _mm512_min_epi32(a, b);
}

CF_SPECIALISED vector greater(vector a, vector b, bool wide) {
    return wide ? _mm512_max_epi64(a, b) : _mm512_max_epi32(a, b);
}

CF_SPECIALISED vector exchange(vector v, int distance, bool wide) {
    switch (distance << wide) {
    case 1: return _mm512_rol_epi64(v, 32);
    case 2: return _mm512_shuffle_epi32(v, _MM_PERM_BADC);
    case 3: return _mm512_shuffle_epi32(v, _MM_PERM_ABCD);
    default: break;
    }
    vector numbers = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    return _mm512_permutexvar_epi32(numbers ^ _mm512_set1_epi32(distance << wide), v);
}

/* Of a pair, the greater is both XOR the lesser, which spares the one port that compares. */
CF_SPECIALISED vector order_pairs(vector v, int distance, int bit, bool wide) {
    enum { XOR3 = 0x96 };
    vector other = exchange(v, distance, wide), low = lesser(v, other, wide);
    unsigned upper = bit == 1 ? 0xaaaa : bit == 2 ? 0xcccc : bit == 4 ? 0xf0f0 : 0xff00;
    return wide ? _mm512_mask_ternarylogic_epi64(low, (__mmask8)upper, v, other, XOR3)
                : _mm512_mask_ternarylogic_epi32(low, (__mmask16)upper, v, other, XOR3);
}

/* A compressing store to memory is very slow on some CPUs, so this compresses in registers. */
CF_SPECIALISED int deal(vector v, vector pivot, char *low, char *high, bool wide) {
    if (wide) {
        unsigned below = _mm512_cmplt_epi64_mask(v, pivot);
        __m128i order = _mm_loadl_epi64((const __m128i *)cf_lanes_by_mask[below]);
        v = _mm512_permutexvar_epi64(_mm512_cvtepu8_epi64(order), v);
        store(low, v, wide);
        store(high - sizeof v, v, wide);
        return __builtin_popcount(below);
    }
    __mmask16 below = _mm512_cmplt_epi32_mask(v, pivot);
    int count = __builtin_popcount(below);
    store(low, _mm512_maskz_compress_epi32(below, v), wide);
    _mm512_mask_storeu_epi32(high - sizeof v + count * sizeof(int32_t),
                             (__mmask16)(0xffff >> count),
                             _mm512_maskz_compress_epi32(_knot_mask16(below), v));
    return count;
}

#elif defined(__AVX2__)
#include <immintrin.h>

typedef __m256i vector;

CF_SPECIALISED int lanes(bool wide) { return wide ? 4 : 8; }

CF_SPECIALISED vector load(const void *keys, bool wide) {
    (void)wide;
    return _mm256_loadu_si256(keys);
}

CF_SPECIALISED void store(void *keys, vector v, bool wide) {
    (void)wide;
    _mm256_storeu_si256(keys, v);
}

CF_SPECIALISED vector splat(int64_t key, bool wide) {
    return wide ? _mm256_set1_epi64x(key) : _mm256_set1_epi32((int32_t)key);
}

CF_SPECIALISED vector choose(vector mask, vector set, vector clear) {
    return (vector)_mm256_blendv_pd((__m256d)clear, (__m256d)set, (__m256d)mask);
}

CF_SPECIALISED vector first_lanes(int64_t count, bool wide) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int32_t)count * (1 + wide)),
                              _mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0));
}

CF_SPECIALISED vector load_some(const void *keys, int64_t count, bool wide) {
    vector mask = first_lanes(count, wide);
    return _mm256_maskload_epi32(keys, mask) | (~mask & splat(wide ? INT64_MAX : INT32_MAX, wide));
}

CF_SPECIALISED void store_some(void *keys, int64_t count, vector v, bool wide) {
    _mm256_maskstore_epi32(keys, first_lanes(count, wide), v);
}

CF_SPECIALISED vector lesser(vector a, vector b, bool wide) {
    return wide ? choose(_mm256_cmpgt_epi64(a, b), b, a) : _mm256_min_epi32(a, b);
}

CF_SPECIALISED vector greater(vector a, vector b, bool wide) {
    return wide ? choose(_mm256_cmpgt_epi64(a, b), a, b) : _mm256_max_epi32(a, b);
}

CF_SPECIALISED vector exchange(vector v, int distance, bool wide) {
    switch (distance << wide) {
    case 1: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(2, 3, 0, 1));
    case 2: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(1, 0, 3, 2));
    case 3: return _mm256_shuffle_epi32(v, _MM_SHUFFLE(0, 1, 2, 3));
    default: break;
    }
    vector numbers = _mm256_set_epi32(7, 6, 5, 4, 3, 2, 1, 0);
    return _mm256_permutevar8x32_epi32(v, numbers ^ _mm256_set1_epi32(distance << wide));
}

CF_SPECIALISED vector order_pairs(vector v, int distance, int bit, bool wide) {
    vector other = exchange(v, distance, wide);
    if (wide) {
        vector upper = bit == 1 ? _mm256_set_epi64x(-1, 0, -1, 0) : _mm256_set_epi64x(-1, -1, 0, 0);
        return choose(_mm256_cmpgt_epi64(v, other) ^ upper, other, v);
    }
    vector low = lesser(v, other, wide), high = greater(v, other, wide);
    if (bit == 1) return _mm256_blend_epi32(low, high, 0xaa);
    return bit == 2 ? _mm256_blend_epi32(low, high, 0xcc) : _mm256_blend_epi32(low, high, 0xf0);
}

CF_SPECIALISED int deal(vector v, vector pivot, char *low, char *high, bool wide) {
    vector is_below = wide ? _mm256_cmpgt_epi64(pivot, v) : _mm256_cmpgt_epi32(pivot, v);
    unsigned below = (unsigned)_mm256_movemask_ps((__m256)is_below);
    __m128i order = _mm_loadl_epi64((const __m128i *)cf_lanes_by_mask[below]);
    v = _mm256_permutevar8x32_epi32(v, _mm256_cvtepu8_epi32(order));
    store(low, v, wide);
    store(high - sizeof v, v, wide);
    return __builtin_popcount(below) >> wide;
}

#else

typedef int64_t vector;

#define lanes(wide) 1
#define splat(key, wide) (key)
#define lesser(a, b, wide) ((void)(wide), cf_min64(a, b))
#define greater(a, b, wide) cf_max64(a, b)
#define exchange(v, distance, wide) (v)
#define order_pairs(v, distance, bit, wide) ((void)(wide), (v))

CF_SPECIALISED vector load(const void *keys, bool wide) { return cf_word_get(keys, 0, wide); }
CF_SPECIALISED void store(void *keys, vector v, bool wide) { cf_word_set(keys, 0, v, wide); }

CF_SPECIALISED vector load_some(const void *keys, int64_t count, bool wide) {
    return count > 0 ? load(keys, wide) : INT64_MAX;
}

CF_SPECIALISED void store_some(void *keys, int64_t count, vector v, bool wide) {
    if (count > 0) store(keys, v, wide);
}

CF_SPECIALISED int deal(vector v, vector pivot, char *low, char *high, bool wide) {
    cf_word_set(low, 0, v, wide);
    cf_word_set(high, -1, v, wide);
    return v < pivot;
}

#endif
#endif
