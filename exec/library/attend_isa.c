#include "exec/library/attend.h"
#include "exec/transpose.h"

#include <float.h>

enum { PANEL_VECTORS = 4, PANEL_KEYS = PANEL_VECTORS * LANES, LINE = 64 };

/* Eight elements of each of 2 * LANES keys. They stay 16 bits wide, which halves the shuffles. */
SPECIALISED void transpose_halves(char *to, const char *from, int64_t pitch) {
    vec in[8], pairs[8], fours[8];
    UNROLLED for (int i = 0; i < 8; i++) in[i] = load_each_128(from + i * pitch, 8 * pitch);
    UNROLLED for (int i = 0; i < 8; i++) pairs[i] = zip_as(in[i & 6], in[i | 1], 2, i & 1);
    UNROLLED for (int i = 0; i < 8; i++) {
        const int first = (i & 4) + (i >> 1 & 1);
        fours[i] = zip_as(pairs[first], pairs[first + 2], 4, i & 1);
    }
    UNROLLED for (int i = 0; i < 8; i++) {
        store(to + i * PANEL_KEYS * 2, zip_as(fours[i / 2], fours[i / 2 + 4], 8, i & 1));
    }
}

static void transpose(char *panel, const char *keys, int64_t pitch, int64_t depth, cf_dtype dtype) {
    if (dtype == CF_F32) {
        for (int64_t key = 0; key < PANEL_KEYS; key += LANES)
            for (int64_t d = 0; d < depth; d += LANES)
                transpose_lanes(panel + 4 * (d * PANEL_KEYS + key), 4 * PANEL_KEYS,
                                keys + key * pitch + 4 * d, pitch, CF_F32, 0);
        return;
    }
    for (int64_t key = 0; key < PANEL_KEYS; key += 2 * LANES)
        for (int64_t d = 0; d < depth; d += 8)
            transpose_halves(panel + 2 * (d * PANEL_KEYS + key), keys + key * pitch + 2 * d, pitch);
}

SPECIALISED vec load_up_to(cf_dtype dtype, const char *from, int64_t count) {
    if (count >= LANES) return load_as(dtype, from);
    const vec part = load_part(from, count * (loaded_bytes(dtype) / LANES));
    return load_as(dtype, (const char *)&part);
}

/* A strip of so many vectors from `col` on. A strip of one may pass the last column. */
SPECIALISED void multiply_strip(const cf_attend_tile *t, cf_dtype dtype, int rows, int vectors,
                                int64_t col) {
    const int bytes = loaded_bytes(dtype);
    const char *a = t->a, *b = t->b + col * (bytes / LANES);
    char *out = t->sums + 4 * col;
    vec sums[CF_ATTEND_TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) {
        sums[r][v] = t->adds ? load(out + r * t->sums_pitch + v * VECTOR_BYTES) : (vec){0};
    }
    for (const char *end = a + 4 * t->k; a < end; a += 4, b += t->b_pitch) {
        UNROLLED for (int at = 0; at < vectors * bytes; at += LINE) {
            prefetch((uintptr_t)b + (uintptr_t)t->ahead + at);
        }
        /* The shorter side is the one that is held in registers. */
        const bool by_rows = vectors <= rows;
        const int longer = by_rows ? rows : vectors, shorter = by_rows ? vectors : rows;
        UNROLLED for (int i = 0; i < longer; i++) {
            UNROLLED for (int j = 0; j < shorter; j++) {
                const int r = by_rows ? i : j, v = by_rows ? j : i;
                const vec right = vectors == 1 ? load_up_to(dtype, b, t->cols - col)
                                               : load_as(dtype, b + v * bytes);
                sums[r][v] = multiply_add_f32(splat_f32(a + r * t->a_pitch), right, sums[r][v]);
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++) {
        store(out + r * t->sums_pitch + v * VECTOR_BYTES, sums[r][v]);
    }
}

SPECIALISED void multiply_rows(const cf_attend_tile *t, cf_dtype dtype, int rows) {
    int64_t col = 0;
    if ((rows + 1) * PANEL_VECTORS <= VECTOR_REGISTERS)
        for (; col + PANEL_KEYS <= t->cols; col += PANEL_KEYS)
            multiply_strip(t, dtype, rows, PANEL_VECTORS, col);
    for (; col + 2 * LANES <= t->cols; col += 2 * LANES)
        multiply_strip(t, dtype, rows, 2, col);
    for (; col < t->cols; col += LANES)
        multiply_strip(t, dtype, rows, 1, col);
}

SPECIALISED void multiply_as(const cf_attend_tile *t, cf_dtype dtype) {
    switch (t->rows) {
    case 1: multiply_rows(t, dtype, 1); break;
    case 2: multiply_rows(t, dtype, 2); break;
    case 3: multiply_rows(t, dtype, 3); break;
    case 4: multiply_rows(t, dtype, 4); break;
    case 5: multiply_rows(t, dtype, 5); break;
    default: multiply_rows(t, dtype, CF_ATTEND_TILE_ROWS);
    }
}

static void multiply(const cf_attend_tile *shared) {
    const cf_attend_tile tile = *shared; /* A copy, which no store can be thought to change. */
    switch (tile.dtype) {
    case CF_F16: multiply_as(&tile, CF_F16); break;
    case CF_BF16: multiply_as(&tile, CF_BF16); break;
    default: multiply_as(&tile, CF_F32);
    }
}

SPECIALISED vec scale_vector(float *at, float factor, vec top) {
    const vec product = load((const char *)at) * factor;
    store((char *)at, product);
    return larger_lanes(product, top);
}

static float scale(float *row, int64_t count, float factor) {
    vec even = splat(-FLT_MAX), odd = even;
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = scale_vector(row + i, factor, even);
        odd = scale_vector(row + i + LANES, factor, odd);
    }
    even = larger_lanes(even, odd);
    float top = -FLT_MAX;
    for (int lane = 0; lane < LANES; lane++)
        top = even[lane] > top ? even[lane] : top;
    for (; i < count; i++) {
        row[i] *= factor;
        top = row[i] > top ? row[i] : top;
    }
    return top;
}

const cf_attend_kernels CF_ISA_NAME(cf_attend) = {PANEL_KEYS, transpose, LANES > 8 ? LANES : 8,
                                                  multiply, scale};
