/* The matrix product: operands of any narrow dtype and layout in, finished tiles out. */
#ifndef CF_EXEC_MATMUL_MATMUL_H
#define CF_EXEC_MATMUL_MATMUL_H

#include "core/arena.h"
#include "core/buffer.h"
#include "exec/threads.h"
#include "graph/op.h"
#include "graph/walk.h"
#include "graph/window.h"

/* An operand, whose element (b, i, k) lies at the sum of the three walks' offsets.
 * Its data need not be aligned. */
typedef struct {
    const void *data;
    cf_dtype dtype; /* Any whose values the product's dtype holds exactly. */
    cf_walk batch;
    cf_walk outer;     /* Over m for the left operand, over n for the right. */
    cf_walk inner;     /* Over k. */
    cf_buffer *weight; /* The buffer that holds the data, if many runs will read it; or NULL. */
} cf_matrix;

/* Finished elements of one batch entry's product, in its dtype. */
typedef struct {
    int64_t batch, row, rows, col, cols;
    void *data;
    int64_t stride; /* Elements between rows. */
} cf_tile;

/* Turns a tile of one product into the same elements of another's left operand: `operand`,
 * contiguous, tile->cols to a row, in that operand's dtype. */
typedef struct {
    void (*convert)(void *shared, int thread, const cf_tile *tile, void *operand);
    void *shared;
} cf_handover;

enum { CF_MAX_MATMUL_EXTRAS = 2 };

typedef struct cf_matmul_call {
    int64_t batch, m, n, k; /* All at least 1. */
    cf_dtype dtype;         /* What it accumulates in: f32, f64, i32 or i64. */
    cf_matrix a, b;
    /* The extras are contiguous, with no walks, and so is the b of MATMUL_BLOCKS. `attrs` holds
     * what follows the node's first four: see quantized.h. An extra that is left out has no data.
     */
    cf_op op;
    cf_matrix extras[CF_MAX_MATMUL_EXTRAS];
    cf_dims attrs;
    cf_product_mode mode;
    /* For a depthwise one, the product that makes its images, which then have no data; or NULL. */
    const struct cf_matmul_call *producer;
    const cf_handover *handover;
    struct cf_held_product *held; /* In a loop, where to keep what this run finds; or NULL. */
} cf_matmul_call;

/* Where the product goes. `finish` gets every element once, while it is in cache, with `thread`
 * below the context's count. If it is NULL, the product goes to `out` as [batch, m, n]. */
typedef struct {
    void (*finish)(void *shared, int thread, const cf_tile *tile);
    void *shared;
    void *out;
} cf_epilogue;

/* All that follows from a product's shapes, walks and dtypes, and from the context. */
typedef struct cf_matmul_plan cf_matmul_plan;

/* Ignores the data, and whether it is a weight. Sets how much of the context's scratch memory a run
 * needs. NULL for want of memory. */
const cf_matmul_plan *cf_matmul_prepare(const cf_matmul_call *product, const cf_context *context,
                                        cf_arena *arena, size_t *scratch_bytes);

/* It allocates only to pack a weight. */
cf_status cf_matmul_run(const cf_matmul_plan *plan, const cf_matmul_call *product,
                        const cf_epilogue *epilogue, const cf_context *context);

/* About how long one thread takes over a product; at most INT64_MAX / 4. */
int64_t cf_matmul_nanoseconds(const cf_matmul_call *matmul);

/* Work that would take one task longer than this is cut up further, so that it can be cancelled. */
enum { CF_LONGEST_MATMUL_TASK = 50000000 };

/* Two f32 products with row-wise work between them, a block of rows at a time, with the same bits
 * as one after the other. They have the same batch and m, second->k is first->n, and of second->a
 * only the dtype counts. */
typedef struct cf_attention_plan cf_attention_plan;

const cf_attention_plan *cf_attention_prepare(const cf_matmul_call *first,
                                              const cf_matmul_call *second,
                                              const cf_context *context, cf_arena *arena,
                                              size_t *scratch_bytes);

cf_status cf_attention_run(const cf_attention_plan *plan, const cf_matmul_call *first,
                           const cf_handover *weighing, const cf_matmul_call *second,
                           const cf_epilogue *epilogue, const cf_context *context);

#endif
