#include "exec/matmul/lanes.h"
#include "exec/routines/depthwise.h"

/* The first `count` floats, which may be none or more than a vector's, with zeros after them. */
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

SPECIALISED vec multiply_add(vec a, vec b, vec sum) {
#ifdef INTRINSIC
    return INTRINSIC(fmadd_ps)(a, b, sum);
#else
    return a * b + sum;
#endif
}

SPECIALISED void stage_rows(cf_staging how, int stride, char *to, const char *from, int64_t rows) {
    for (; rows > 0; rows--, to += how.pitch, from += 4 * how.width) {
        for (int64_t x = 0; x < how.width; x += stride * LANES) {
            vec first = load_first(from + 4 * x, how.width - x);
            if (stride == 1) {
                store(to + how.lead[0] + 4 * x, first);
                continue;
            }
            vec second =
                load_first(from + 4 * cf_min64(x + LANES, how.width), how.width - x - LANES);
            store(to + how.lead[0] + 2 * x, every_other(first, second, 0));
            store(to + how.lead[1] + 2 * x, every_other(first, second, 1));
        }
    }
}

static void stage(const cf_staging *how, char *to, const char *from, int64_t rows) {
    if (how->stride == 1)
        stage_rows(*how, 1, to, from, rows);
    else
        stage_rows(*how, 2, to, from, rows);
}

/* One vector of each of a few rows. Past the band's last row, it computes that one again. */
SPECIALISED void convolve_vectors(const cf_band *band, int64_t row, int64_t col) {
    int64_t rows[CF_DEPTHWISE_ROWS];
    const char *in[CF_DEPTHWISE_ROWS];
    vec sums[CF_DEPTHWISE_ROWS];
    UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
        rows[i] = cf_min64(row + i, band->rows - 1);
        in[i] = band->staged + rows[i] * band->down + 4 * col;
        sums[i] = (vec){0};
    }
    for (int64_t tap = 0; tap < band->taps; tap++) {
        vec weight = splat32(band->weights + 4 * tap);
        UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
            sums[i] = multiply_add(load(in[i] + band->offsets[tap]), weight, sums[i]);
        }
    }
    UNROLLED for (int i = 0; i < CF_DEPTHWISE_ROWS; i++) {
        store_first(band->out + 4 * (rows[i] * band->cols + col), sums[i] + band->bias,
                    band->cols - col);
    }
}

static void convolve(const cf_band *shared) {
    const cf_band band = *shared; /* A copy, which no store can be thought to change. */
    for (int64_t row = 0; row < band.rows; row += CF_DEPTHWISE_ROWS)
        for (int64_t col = 0; col < band.cols; col += LANES)
            convolve_vectors(&band, row, col);
}

const cf_depthwise_kernels CF_ISA_NAME(cf_depthwise) = {stage, convolve};
