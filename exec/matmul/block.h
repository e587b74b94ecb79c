/* One thread's work on a product: a block of the result, over the whole of k. */
#ifndef CF_EXEC_MATMUL_BLOCK_H
#define CF_EXEC_MATMUL_BLOCK_H

#include "core/memory.h"
#include "exec/matmul/operand.h"

/* A product, ready to be computed a block at a time. It points into itself, so a copy is valid only
 * as long as the original. */
typedef struct {
    cf_matmul_operand left, right;
    cf_dtype dtype;
    const cf_tile_kernels *tiles;
    /* With `bits` not 0, `right` holds words of quantised weights. */
    int bits;
    int64_t block_length;
    cf_matmul_operand scales, zeros;
    /* With `on_bytes`, bytes.c computes it. Zero points have a stride of 0 or 1, or no data. */
    bool on_bytes;
    cf_lines zero_points[2];
    cf_buffer *zero_point_weights[2];
    cf_axis axes[2][3]; /* For the operands that come with no walks. */
    /* Set by cf_product_fit: */
    int64_t max_rows, max_cols;
    int64_t slice; /* The length of k whose part of `left` stays in the second-level cache. */
    int64_t chunk; /* The length of k whose part of a panel stays in the first. */
} cf_product;

/* With `swapped`, it is the transpose of `matmul`. */
cf_status cf_product_init(cf_product *product, const cf_matmul_call *matmul, bool swapped,
                          const cf_context *context);

/* Blocks are computed between these two, which keep the weights that are not packed in memory. */
void cf_product_pin(const cf_product *product);
void cf_product_unpin(const cf_product *product);

enum { CF_BLOCK_ROWS = 32 * CF_TILE_ROWS };
_Static_assert(CF_BLOCK_ROWS <= 1 << CF_OUTLIER_ROW_BITS,
               "an outlier must be able to name its row");

/* Sizes the steps along k for blocks of whole panels. Of bytes, CF_BLOCK_ROWS is the most. */
void cf_product_fit(cf_product *product, int64_t max_rows, int64_t max_cols);

/* Whether 4-bit weights go straight into registers. A chunk is then a whole slice. */
static inline bool cf_streams_codes(const cf_product *product) {
    return product->bits == 4 && product->max_rows <= CF_TILE_ROWS;
}

/* The scratch memory that a thread needs; a multiple of CF_ALIGNMENT. */
size_t cf_product_scratch(const cf_product *product);

/* Whole slices of k, but for the last of all. */
typedef struct {
    int64_t first, end;
} cf_k_range;

/* Adds a range of k to `block`, which starts on a panel's edge and has room up to the next. A
 * block's ranges come in order from 0, and its scratch is left alone between them. */
void cf_product_block(const cf_product *product, const cf_tile *block, cf_k_range range,
                      char *scratch);

/* What the two above call for a product of bytes. */
size_t cf_bytes_scratch(const cf_product *product);
void cf_bytes_block(const cf_product *product, const cf_tile *block, cf_k_range range,
                    char *scratch);

/* The next part of `memory`, of which *used bytes are taken. With NULL memory, it only counts. */
static inline void *cf_carve(char *memory, size_t *used, int64_t bytes) {
    char *part = memory ? memory + *used : NULL;
    *used += cf_align((size_t)bytes);
    return part;
}

/* Hands a finished block to the epilogue, or copies it into the result. */
void cf_finish_tile(const cf_epilogue *epilogue, const cf_matmul_call *matmul, int thread,
                    const cf_tile *tile);

/* A stride for lines of `count` elements. It is an odd number of cache lines, so that they do not
 * compete for the same few sets of the cache. */
static inline int64_t cf_line_stride(int64_t count, cf_dtype dtype) {
    return ((count * cf_dtypes[dtype].size + CF_CACHE_LINE - 1) / CF_CACHE_LINE | 1) *
           CF_CACHE_LINE;
}

#endif
