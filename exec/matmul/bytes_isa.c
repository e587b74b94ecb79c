/* The steps around the microkernels for bytes. bytes.c says how they fit together. */
#include "exec/matmul/panel.h"

static void pack_panel(char *to, const char *panel, int64_t depth, int line_bytes, int32_t bias) {
    for (int64_t k = 0; k < depth; k += 4, to += line_bytes) {
        for (int at = 0; at < line_bytes; at += VECTOR_BYTES) {
            vec_u32 group = {0};
            UNROLLED for (int i = 0; i < 4; i++) {
                if (k + i >= depth) continue;
                vec_i32 values = (vec_i32)load(panel + (k + i) * line_bytes + at) + bias;
                group |= ((vec_u32)values & 0xff) << 8 * i;
            }
            store(to + at, (vec)group);
        }
    }
}

static void sum_columns(char *sums, const char *panel, int64_t lines, int line_bytes) {
    for (int at = 0; at < line_bytes; at += VECTOR_BYTES) {
        vec sum = load(sums + at);
        for (int64_t i = 0; i < lines; i++) {
            vec bytes = load(panel + i * line_bytes + at);
            vec_i16 pairs = (vec_i16)spread_bytes(bytes, false, true) +
                            (vec_i16)spread_bytes(bytes, true, true);
            sum = dot_pairs((vec)pairs, (vec)((vec_i16){0} + 1), sum);
        }
        store(sums + at, sum);
    }
}

static void scale_line(char *to, const char *line, int line_bytes, uint32_t factor) {
    for (int at = 0; at < line_bytes; at += VECTOR_BYTES)
        store(to + at, (vec)((vec_u32)load(line + at) * factor));
}

static void centre_panel(char *panel, int64_t lines, const char *zeros) {
    for (int at = 0; at < PANEL_BYTES; at += 2 * VECTOR_BYTES) {
        vec_u32 sums[2] = {{0}};
        char *line = panel + at;
        for (int64_t i = 0; i < lines; i++, line += PANEL_BYTES) {
            vec centred[2];
            UNROLLED for (int j = 0; j < 2; j++) {
                centred[j] = (vec)((vec_u32)load(line + j * VECTOR_BYTES) -
                                   (vec_u32)load(zeros + at + j * VECTOR_BYTES));
            }
            UNROLLED for (int odd = 0; odd < 2; odd++) {
                vec_u32 dealt = (vec_u32)every_other(centred[0], centred[1], odd);
                sums[odd] += dealt;
                store(line + odd * VECTOR_BYTES, (vec)(odd ? dealt << 16 : dealt & 0xffff));
            }
        }
        memcpy(line, sums, sizeof sums);
    }
}

static void narrow_row(char *restrict to, const int32_t *restrict row, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (char)row[i];
}

SPECIALISED void store_as(bool spread, char *to, int64_t k, vec bytes) {
    if (!spread) {
        store(to + k, bytes);
        return;
    }
    const vec even = spread_bytes(bytes, false, false), odd = spread_bytes(bytes, true, false);
    store(to + 2 * k, interleave(even, odd, false));
    store(to + 2 * k + VECTOR_BYTES, interleave(even, odd, true));
}

SPECIALISED void convert_vectors(bool spread, char *to, const char *bytes, int64_t count,
                                 uint32_t flip) {
    int64_t k = 0;
    for (; k + VECTOR_BYTES <= count; k += VECTOR_BYTES)
        store_as(spread, to, k, (vec)((vec_u32)load(bytes + k) ^ flip));
    if (k < count) store_as(spread, to, k, (vec)((vec_u32)load_part(bytes + k, count - k) ^ flip));
}

static void convert_row(char *to, cf_dtype as, const char *bytes, int64_t count, bool is_signed) {
    const uint32_t flip = is_signed != (as == CF_I8) ? 0x80808080 : 0;
    if (as == CF_I16)
        convert_vectors(true, to, bytes, count, flip);
    else
        convert_vectors(false, to, bytes, count, flip);
}

/* Short steps, since most runs are short, and a wide store would mostly straddle two cache lines.
 */
static void gather_runs(cf_target to, const char *const *rows, int64_t row_count, int64_t offset,
                        int64_t count) {
    for (int64_t k = 0; k < count; k += sizeof(vec_128))
        for (int64_t i = 0; i < row_count; i++)
            memcpy(to.data + i * to.stride + k, rows[i] + offset + k, sizeof(vec_128));
}

static void add_outer(cf_target c, int64_t rows, int line_bytes, const uint32_t *const by_row[2],
                      const char *const by_column[2]) {
    for (int at = 0; at < line_bytes; at += VECTOR_BYTES) {
        vec_u32 first = (vec_u32)load(by_column[0] + at), second = (vec_u32)load(by_column[1] + at);
        const uint32_t *x = by_row[0], *y = by_row[1];
        for (int64_t i = 0; i < rows; i++) {
            char *sums = c.data + i * c.stride + at;
            store(sums, (vec)((vec_u32)load(sums) + x[i] * first + y[i] * second));
        }
    }
}

const cf_byte_kernels CF_ISA_NAME(cf_bytes) = {pack_panel, sum_columns, scale_line,  centre_panel,
                                               narrow_row, convert_row, gather_runs, add_outer};
