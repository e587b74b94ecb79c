/* One thread's work on a product: a block of the result, over the whole of k. */
#ifndef CF_EXEC_MATMUL_BLOCK_H
#define CF_EXEC_MATMUL_BLOCK_H

#include "core/memory.h"
#include "exec/matmul/microkernel.h"
#include "exec/matmul/operand.h"

enum { CF_MOST_SCRATCH_PARTS = 10 };

typedef struct cf_block_method cf_block_method;
typedef struct cf_producer cf_producer;

/* How a thread works through blocks of whole panels. It follows from shapes and dtypes alone. */
typedef struct {
    const cf_block_method *method;
    /* The second is for one tile under a panel that comes straight from memory, or NULL. */
    const cf_microkernel *kernel, *streaming;
    const cf_microkernel *streaming_halved; /* The same, for f32 that is packed as bf16. */
    const cf_microkernel *ragged;           /* For a panel that is not whole, or NULL. */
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
    int64_t batch;
    cf_dtype dtype;
    cf_product_mode mode;
    const cf_windows *windows;    /* Unless it is on matrices. */
    const cf_producer *producer;  /* While a band is staged, what computes it; or NULL. */
    const cf_microkernel *kernel; /* For a packed right operand. */
    int line_bytes;               /* Of a panel. */
    /* Of a product of bytes. Zero points have a stride of 0 or 1, or no data. */
    bool on_bytes;
    cf_lines zero_points[2];
    cf_buffer *zero_point_weights[2];
    int64_t right_zero_count;
    /* cf_product_begin sets the rest. */
    const cf_blocking *blocking;
    uint32_t left_zero;    /* The first zero point, as the microkernel's operand would hold it. */
    bool right_is_centred; /* In the VNNI layout, its zero points are all 0. */
} cf_product;

/* With `swapped`, it is the transpose of `matmul`. It reads no data. */
void cf_product_init(cf_product *product, const cf_matmul_call *matmul, bool swapped,
                     const cf_context *context);

enum { CF_BLOCK_ROWS = 32 * CF_TILE_ROWS };

/* A task is consecutive blocks of rows under the same columns. */
typedef struct {
    int64_t rows, cols;
    /* Of a block: for a right operand that is read where it lies, and for a packed one. */
    int64_t block_rows[2];
} cf_task_size;

/* A blocking for each of those two. Returns the scratch memory that a thread needs for either. */
size_t cf_product_fit(const cf_product *product, const cf_task_size *size,
                      const cf_context *context, cf_blocking blockings[2]);

/* Blocks are computed between these two. The first finds the packed weights, and keeps the others
 * in memory. If it fails, there is nothing to end. */
cf_status cf_product_begin(cf_product *product, const cf_blocking blockings[2],
                           const cf_context *context);
void cf_product_end(const cf_product *product);

/* Whole slices of k, but for the last of all. */
typedef struct {
    int64_t first, end;
} cf_k_range;

/* The loops around the microkernels of one layout. */
struct cf_block_method {
    /* Sets the parts of scratch memory that the other two use. */
    void (*divide_scratch)(const cf_product *product, const cf_task_size *size, bool packed,
                           cf_blocking *blocking);
    /* Comes before a task's blocks, unless the product is on matrices. */
    void (*stage)(const cf_product *product, const cf_tile *task, char *scratch);
    /* Adds a range of k to `block`, which starts on a panel's edge and has room up to the next
     * unless the blocking is ragged. A block's ranges come in order from 0, and its scratch is left
     * alone between them. */
    void (*multiply)(const cf_product *product, const cf_tile *block, cf_k_range range,
                     char *scratch);
};

extern const cf_block_method cf_by_panels, cf_by_bytes, cf_by_pairs, cf_by_channels, cf_by_planes;

/* Whether cf_by_planes takes it, and is the faster. */
bool cf_suits_planes(const cf_product *product);

static inline void cf_product_block(const cf_product *product, const cf_tile *block,
                                    cf_k_range range, char *scratch) {
    product->blocking->method->multiply(product, block, range, scratch);
}

static inline void cf_add_part(cf_blocking *blocking, int part, int64_t bytes) {
    blocking->parts[part] = blocking->scratch_bytes;
    blocking->scratch_bytes += (uint32_t)cf_align((size_t)bytes);
}

/* For panels that are stored in this dtype, or NULL. */
static inline const cf_microkernel *cf_streaming_kernel(const cf_blocking *blocking,
                                                        cf_dtype stored) {
    const cf_microkernel *kernel = blocking->streaming;
    if (kernel && stored != kernel->b) kernel = blocking->streaming_halved;
    return kernel && stored == kernel->b ? kernel : NULL;
}

/* Whether so many rows stream CF_ROW_PANELS panels at a time. */
static inline bool cf_takes_several_panels(const cf_product *product, int64_t rows) {
    return rows == 1 && product->line_bytes <= CF_CACHE_LINE;
}

/* How many tiles there are in a strip, near enough to spread its prefetching over. */
static inline int64_t cf_strip_tiles(const cf_product *product, int64_t rows) {
    bool narrow = product->line_bytes < cf_panel_bytes(product->right.isa);
    return narrow ? cf_ceil_div(rows, CF_NARROW_TILE_ROWS) : cf_ceil_div(rows, CF_TILE_ROWS);
}

/* Points at `count` rows of the left operand where they lie, from its position `k`. `offsets` is
 * room for as many. */
void cf_point_at_rows(const cf_matmul_operand *left, cf_patch patch, int64_t *offsets,
                      const char **rows);

/* Packed panels of `lines` lines each are prefetched as one stream, which runs on into the next. */
static inline cf_ahead cf_stream_ahead(const cf_product *product, const cf_strip *strip,
                                       int64_t lines) {
    int64_t tiles = cf_strip_tiles(product, strip->rows),
            step = cf_ceil_div(strip->b.stride, tiles);
    return (cf_ahead){(uintptr_t)strip->b.data + (uintptr_t)(lines * strip->b.stride), step,
                      step * strip->depth, tiles};
}

/* Hands a finished block to the epilogue, or copies it into the result. */
void cf_finish_tile(const cf_epilogue *epilogue, const cf_matmul_call *matmul, cf_isa isa,
                    int thread, const cf_tile *tile);

/* A stride for lines of `count` elements. It is an odd number of cache lines, so that they do not
 * compete for the same few sets of the cache. */
static inline int64_t cf_line_stride(int64_t count, cf_dtype dtype) {
    return ((count * cf_dtypes[dtype].size + CF_CACHE_LINE - 1) / CF_CACHE_LINE | 1) *
           CF_CACHE_LINE;
}

#endif
