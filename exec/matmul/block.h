/* One thread's work on a product: a block of the result, over the whole of k. */
#ifndef CF_EXEC_MATMUL_BLOCK_H
#define CF_EXEC_MATMUL_BLOCK_H

#include "core/memory.h"
#include "exec/matmul/microkernel.h"
#include "exec/matmul/operand.h"

enum { CF_MOST_SCRATCH_PARTS = 9 };

/* How a thread works through blocks of whole panels. It follows from shapes and dtypes alone. */
typedef struct {
    /* For a whole panel; for the last one; and for one tile under a panel that comes straight from
     * memory, or NULL. */
    const cf_microkernel *kernel, *edge, *streaming;
    int32_t max_rows;
    int32_t slice; /* The length of k whose part of `left` stays in the second-level cache. */
    int32_t chunk; /* The length of k whose part of a panel stays in the first. */
    uint32_t parts[CF_MOST_SCRATCH_PARTS]; /* Where each part of the thread's scratch starts. */
    uint32_t scratch_bytes;                /* A multiple of CF_ALIGNMENT. */
} cf_blocking;

/* A product, ready to be computed a block at a time. It points into itself, so a copy is valid only
 * as long as the original. */
typedef struct {
    cf_matmul_operand left, right;
    cf_dtype dtype;
    int panel_bytes;
    /* With `bits` not 0, `right` holds words of quantised weights. */
    int bits;
    int64_t block_length;
    cf_matmul_operand scales, zeros;
    /* With `on_bytes`, bytes.c computes it. Zero points have a stride of 0 or 1, or no data. */
    bool on_bytes;
    cf_lines zero_points[2];
    cf_buffer *zero_point_weights[2];
    cf_axis axes[2][3];          /* For the operands that come with no walks. */
    const cf_blocking *blocking; /* Set by cf_product_begin. */
} cf_product;

/* With `swapped`, it is the transpose of `matmul`. It reads no data. */
void cf_product_init(cf_product *product, const cf_matmul_call *matmul, bool swapped, cf_isa isa);

enum { CF_BLOCK_ROWS = 32 * CF_TILE_ROWS };

/* A blocking for a right operand that is read where it lies, and one for when it is packed. Returns
 * the scratch memory that a thread needs for either. */
size_t cf_product_fit(const cf_product *product, int64_t max_rows, int64_t max_cols,
                      const cf_context *context, cf_blocking blockings[2]);

/* Blocks are computed between these two. The first finds the packed weights, and keeps the others
 * in memory. If it fails, there is nothing to end. */
cf_status cf_product_begin(cf_product *product, const cf_blocking blockings[2],
                           const cf_context *context);
void cf_product_end(const cf_product *product);

static inline const cf_microkernel *cf_kernel_for(const cf_product *product, int64_t cols) {
    return cols < product->right.width ? product->blocking->edge : product->blocking->kernel;
}

/* Whole slices of k, but for the last of all. */
typedef struct {
    int64_t first, end;
} cf_k_range;

/* Adds a range of k to `block`, which starts on a panel's edge and has room up to the next. A
 * block's ranges come in order from 0, and its scratch is left alone between them. */
void cf_product_block(const cf_product *product, const cf_tile *block, cf_k_range range,
                      char *scratch);

/* The same for a product of bytes. */
void cf_bytes_block(const cf_product *product, const cf_tile *block, cf_k_range range,
                    char *scratch);

/* These set the parts of scratch memory that cf_product_block and cf_bytes_block use. */
void cf_block_divide_scratch(const cf_product *product, cf_blocking *blocking);
void cf_bytes_divide_scratch(const cf_product *product, int64_t unpacked_cols,
                             cf_blocking *blocking);

static inline void cf_add_part(cf_blocking *blocking, int part, int64_t bytes) {
    blocking->parts[part] = blocking->scratch_bytes;
    blocking->scratch_bytes += (uint32_t)cf_align((size_t)bytes);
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
