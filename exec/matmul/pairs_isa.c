/* The steps around the microkernels for pairs of bf16. pairs.c says how they fit together. */
#include "exec/matmul/panel.h"

static void pack_panel(char *to, const char *panel, int64_t depth, int line_bytes) {
    for (int64_t k = 0; k < depth; k += 2, to += line_bytes, panel += 2 * line_bytes)
        for (int at = 0; at < line_bytes; at += VECTOR_BYTES)
            store(to + at,
                  (vec)((vec_u32)load(panel + at) | (vec_u32)load(panel + line_bytes + at) >> 16));
}

/* Sets the sign bit of each element that is tiny, and perhaps other bits. */
SPECIALISED vec_u16 mark_tiny(vec pairs) {
    enum { LEAST = (127 - 56) << 7 };
    vec_u16 magnitude = (vec_u16)pairs & 0x7fff;
    return (magnitude - LEAST) & -magnitude;
}

SPECIALISED bool any_marked(vec_u16 marks) {
    uint64_t all = 0;
    for (int i = 0; i < LANES / 2; i++)
        all |= ((vec_u64)marks)[i];
    return all & 0x8000800080008000;
}

static bool has_tiny(const char *vectors, int64_t bytes) {
    vec_u16 marks = {0};
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
        marks |= mark_tiny(load(vectors + at));
    return any_marked(marks);
}

static bool swap_pairs(cf_target to, const char *const *rows, int64_t row_count, int64_t count) {
    vec_u16 marks = {0};
    for (int64_t i = 0; i < row_count; i++, to.data += to.stride) {
        const char *row = rows[i];
        for (int64_t pair = 0; pair < count / 2; pair += LANES) {
            vec_u32 pairs = (vec_u32)load_first(row + 4 * pair, count / 2 - pair);
            marks |= mark_tiny((vec)pairs);
            store(to.data + 4 * pair, (vec)(pairs << 16 | pairs >> 16));
        }
    }
    return any_marked(marks);
}

const cf_pair_kernels CF_ISA_NAME(cf_pairs) = {pack_panel, has_tiny, swap_pairs};
