/* The steps around the kernel for bytes. bytes.c says how they fit together. */
#include "exec/matmul/panel.h"

static void pack_quads(char *to, const char *panel, int64_t depth, int32_t bias) {
    for (int64_t k = 0; k < depth; k += 4, to += PANEL_BYTES) {
        for (int at = 0; at < PANEL_BYTES; at += VECTOR_BYTES) {
            vec_u32 quad = {0};
            UNROLLED for (int i = 0; i < 4; i++) {
                if (k + i < depth)
                    quad |= (vec_u32)((vec_i32)load(panel + (k + i) * PANEL_BYTES + at) + bias)
                            << 8 * i;
            }
            store(to + at, (vec)quad);
        }
    }
}

static void sum_columns(char *sums, const char *quads, int64_t lines) {
    for (int at = 0; at < PANEL_BYTES; at += VECTOR_BYTES) {
        vec_u32 sum = (vec_u32)load(sums + at);
        for (int64_t i = 0; i < lines; i++) {
            vec_u32 quad = (vec_u32)load(quads + i * PANEL_BYTES + at);
            vec_u32 pairs = (quad & 0xff00ff) + (quad >> 8 & 0xff00ff);
            sum += (pairs & 0xffff) + (pairs >> 16);
        }
        store(sums + at, (vec)sum);
    }
}

static int32_t sum_row(const int32_t *row, int64_t count) {
    int32_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += row[i];
    return sum;
}

/* A bit for each lane that is outside [-limit, limit]. */
SPECIALISED unsigned beyond(vec_i32 values, int32_t limit) {
    vec_u32 shifted = (vec_u32)(values + limit), bound = (vec_u32){0} + 2 * (uint32_t)limit;
#if defined(__AVX512F__)
    return _mm512_cmpgt_epu32_mask((native_int)shifted, (native_int)bound);
#elif defined(__AVX2__)
    return (unsigned)_mm256_movemask_ps((vec)(shifted > bound));
#else
    vec_i32 bits = (shifted > bound) & (vec_i32){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

SPECIALISED void store_bytes(int8_t *to, vec_i32 values) {
#if defined(__AVX512F__)
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((native_int)values));
#elif defined(__AVX2__)
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((native_int)values),
                                    _mm256_extracti128_si256((native_int)values, 1));
    _mm_storeu_si64(to, _mm_packs_epi16(words, words));
#else
    for (int i = 0; i < LANES; i++)
        to[i] = (int8_t)values[i];
#endif
}

static cf_outlier *narrow_row(const cf_byte_row *row, cf_outlier *outliers) {
    const int32_t *from = row->values, centre = row->centre, pair_limit = row->pair_limit;
    int8_t *to = row->bytes;
    for (int64_t k = 0, count = row->count; k < count; k += LANES) {
        vec_i32 values = (vec_i32)load((const char *)(from + k)) - centre;
        vec_u64 pairs = (vec_u64)values;
        vec_i32 pair_sums = values + (vec_i32)(pairs << 32 | pairs >> 32);
        store_bytes(to + k, values);
        /* One of a pair is enough: what is left fits alone, or is taken out on its own account. */
        unsigned large = beyond(values, INT8_MAX) | (beyond(pair_sums, pair_limit) & 0x5555);
        for (; large; large &= large - 1) {
            int64_t at = k + __builtin_ctz(large);
            *outliers++ = (cf_outlier){row->index, (unsigned)at, from[at] - centre};
            to[at] = 0;
        }
    }
    return outliers;
}

/* For factors that both fit 16 bits, of which `small` is not negative. */
SPECIALISED vec_u32 multiply_short(vec_u32 small, int32_t factor) {
#ifdef X86
    return (vec_u32)X86(madd_epi16)((native_int)small, X86(set1_epi32)(factor));
#else
    return small * (uint32_t)factor;
#endif
}

static void add_outliers(cf_target c, const char *quads, const cf_outlier *outliers,
                         int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        cf_outlier outlier = outliers[i];
        const char *line = quads + outlier.k / 4 * PANEL_BYTES;
        char *sums = c.data + outlier.row * c.stride;
        UNROLLED for (int at = 0; at < PANEL_BYTES; at += VECTOR_BYTES) {
            vec_u32 bytes = (vec_u32)load(line + at) >> outlier.k % 4 * 8 & 0xff;
            store(sums + at,
                  (vec)((vec_u32)load(sums + at) + multiply_short(bytes, outlier.value)));
        }
    }
}

static void add_outer(cf_target c, int64_t rows, const uint32_t *const by_row[2],
                      const char *const by_column[2]) {
    for (int at = 0; at < PANEL_BYTES; at += VECTOR_BYTES) {
        vec_u32 first = (vec_u32)load(by_column[0] + at), second = (vec_u32)load(by_column[1] + at);
        const uint32_t *x = by_row[0], *y = by_row[1];
        for (int64_t i = 0; i < rows; i++) {
            char *sums = c.data + i * c.stride + at;
            store(sums, (vec)((vec_u32)load(sums) + x[i] * first + y[i] * second));
        }
    }
}

const cf_byte_kernels CF_ISA_NAME(cf_bytes) = {pack_quads, sum_columns,  sum_row,
                                               narrow_row, add_outliers, add_outer};
