/* A panel, as the files that are built for each instruction set see it. */
#ifndef CF_EXEC_MATMUL_PANEL_H
#define CF_EXEC_MATMUL_PANEL_H

#include "exec/matmul/kernels.h"
#include "exec/vector.h"

/* A tile's sums, a panel's line and one element of the left operand must fit the registers. */
#define PANEL_VECTORS (VECTOR_REGISTERS / 8)
enum { PANEL_BYTES = PANEL_VECTORS * VECTOR_BYTES };

/* Block-quantised weights from the low bits of `codes`, and a vector each of scales and zeros. */
SPECIALISED vec dequantized(int bits, vec_u32 codes, const cf_coded_panel *from, bool has_zeros,
                            int64_t at) {
    vec value = has_zeros ? code_value(bits, codes, 0) - load(from->zeros + at)
                          : code_value(bits, codes, (float)(1 << (bits - 1)));
    return value * load(from->scales + at);
}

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
