/* The steps around the microkernels for bytes. bytes.c says how they fit together. */
#include "exec/matmul/panel.h"

static void pack_panel(char *to, const char *panel, int64_t depth, int32_t bias) {
    for (int64_t k = 0; k < depth; k += 4, to += PANEL_BYTES) {
        for (int at = 0; at < PANEL_BYTES; at += VECTOR_BYTES) {
            vec_u32 group = {0};
            UNROLLED for (int i = 0; i < 4; i++) {
                if (k + i >= depth) continue;
                vec_i32 values = (vec_i32)load(panel + (k + i) * PANEL_BYTES + at) + bias;
                group |= ((vec_u32)values & 0xff) << 8 * i;
            }
            store(to + at, (vec)group);
        }
    }
}

/* Adds each lane's four bytes to its sum. */
SPECIALISED vec add_bytes(vec sums, vec bytes, bool is_signed) {
    vec_i16 pairs = (vec_i16)spread_bytes(bytes, false, is_signed) +
                    (vec_i16)spread_bytes(bytes, true, is_signed);
    return dot_pairs((vec)pairs, (vec)((vec_i16){0} + 1), sums);
}

static void sum_columns(char *sums, const char *panel, int64_t lines) {
    for (int at = 0; at < PANEL_BYTES; at += VECTOR_BYTES) {
        vec sum = load(sums + at);
        for (int64_t i = 0; i < lines; i++)
            sum = add_bytes(sum, load(panel + i * PANEL_BYTES + at), true);
        store(sums + at, sum);
    }
}

static void narrow_row(char *restrict to, const int32_t *restrict row, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (char)row[i];
}

/* Stores the vector of unsigned bytes that starts at `k`. */
SPECIALISED void store_as(cf_dtype as, char *to, int64_t k, vec bytes) {
    if (as == CF_I16) {
        store(to + 2 * k, spread_bytes(bytes, false, false));
        store(to + 2 * k + VECTOR_BYTES, spread_bytes(bytes, true, false));
    } else {
        store(to + k, (vec)((vec_u32)bytes ^ (as == CF_I8 ? 0x80808080 : 0)));
    }
}

static uint32_t pack_row(char *to, cf_dtype as, cf_byte_row row) {
    const uint32_t to_unsigned = row.is_signed ? 0x80808080 : 0;
    vec sums = {0};
    int64_t k = 0;
    for (; k < row.count; k += VECTOR_BYTES) {
        int64_t left = row.count - k;
        vec bytes = left >= VECTOR_BYTES ? load(row.bytes + k) : load_part(row.bytes + k, left);
        bytes = (vec)((vec_u32)bytes ^ to_unsigned);
        sums = add_bytes(sums, bytes, false);
        if (to) store_as(as, to, k, bytes);
    }
    uint32_t sum = row.is_signed ? 0 - 128 * (uint32_t)k : 0;
    for (int i = 0; i < LANES; i++)
        sum += ((vec_u32)sums)[i];
    return sum;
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

const cf_byte_kernels CF_ISA_NAME(cf_bytes) = {pack_panel, sum_columns, narrow_row, pack_row,
                                               add_outer};
