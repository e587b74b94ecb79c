/* Two products with row-wise work between them, a block of rows at a time. */
#include "core/error.h"
#include "core/memory.h"
#include "exec/matmul/block.h"

enum {
    SCORES_BYTES = 128 << 10, /* Of a block, unless the fewest rows take more. */
    FEWEST_ROWS = 8 * CF_TILE_ROWS,
    /* The largest keys or values of one head that a thread keeps as panels. */
    KEPT_BYTES = 8 << 20,
};

/* One of the two products. Offsets are into a thread's memory. */
typedef struct {
    cf_product product;
    int64_t stride; /* Of its sums, in elements. */
    size_t sums_at;
    /* Every block of a head reads the same right operand, so a thread lays it out once. */
    bool keeps_panels;
    size_t panels_at;
} stage;

/* What a thread's memory starts with. */
typedef struct {
    int64_t kept[2]; /* The distinct entry that each stage's panels hold, or -1. */
} thread_state;

typedef struct {
    const cf_matmul_call *second;
    const cf_weighing *weighing;
    const cf_epilogue *epilogue;
    stage stages[2];
    cf_axis weights_axes[2];
    int64_t rows, blocks; /* In a block, and in a batch entry. */
    char *memory;
    size_t scratch_at, weights_at, thread_bytes;
} job;

static void keep_panels(cf_matmul_operand *right, int64_t entry, char *panels, int64_t *kept) {
    int64_t distinct = cf_distinct_entry(right->matrix.batch, entry);
    for (int64_t col = 0; *kept != distinct && col < right->extent; col += right->width) {
        cf_patch patch = {entry, col, cf_min64(right->width, right->extent - col), 0, right->depth};
        cf_wide_panel(right, patch, panels + col * right->depth * (int64_t)sizeof(float));
    }
    *kept = distinct;
    right->matrix.batch.rank = 0;
    right->packed = panels;
    right->packed_dtype = CF_F32;
}

/* Computes the rows of `block` for one stage, and leaves the block describing them. */
static void run_stage(const job *j, int index, char *memory, cf_tile *block) {
    const stage *s = &j->stages[index];
    cf_product product = s->product;
    if (s->keeps_panels)
        keep_panels(&product.right, block->batch, memory + s->panels_at,
                    &((thread_state *)memory)->kept[index]);
    block->cols = product.right.extent;
    block->data = memory + s->sums_at;
    block->stride = s->stride;
    cf_tile part = *block;
    if (index == 1) {
        product.left.matrix.data = memory + j->weights_at;
        part.row = 0;
    }
    cf_product_block(&product, &part, (cf_k_range){0, product.left.depth}, memory + j->scratch_at);
}

static void run_block(void *shared, int thread, int64_t task) {
    const job *j = shared;
    char *memory = j->memory + (size_t)thread * j->thread_bytes;
    cf_tile block = {.batch = cf_quotient(task, j->blocks)};
    block.row = (task - block.batch * j->blocks) * j->rows;
    block.rows = cf_min64(j->rows, j->second->m - block.row);
    run_stage(j, 0, memory, &block);
    j->weighing->weigh(j->weighing->shared, thread, &block, memory + j->weights_at);
    run_stage(j, 1, memory, &block);
    cf_finish_tile(j->epilogue, j->second, thread, &block);
}

static void cut_rows(job *j, const cf_matmul_call *first, int threads) {
    int64_t fitting = cf_quotient(SCORES_BYTES / sizeof(float), first->n);
    int64_t rows = cf_max64(FEWEST_ROWS, cf_min64(CF_BLOCK_ROWS, fitting));
    int64_t blocks = cf_ceil_div(first->m, rows);
    /* With few heads, each is shared among the threads. */
    if (first->batch * blocks < 4 * (int64_t)threads && first->batch % threads)
        blocks = cf_round_up(blocks, threads);
    j->rows = cf_min64(first->m, cf_round_up(cf_ceil_div(first->m, blocks), CF_TILE_ROWS));
    j->blocks = cf_ceil_div(first->m, j->rows);
}

static size_t reserve(job *j, int64_t bytes) {
    size_t at = j->thread_bytes;
    j->thread_bytes += cf_align((size_t)bytes);
    return at;
}

static cf_status init_stage(job *j, stage *s, const cf_matmul_call *matmul,
                            const cf_context *context) {
    CF_TRY(cf_product_init(&s->product, matmul, false, context));
    const cf_matmul_operand *right = &s->product.right;
    int64_t columns = cf_round_up(right->extent, right->width);
    int64_t stride = cf_line_stride(columns, CF_F32);
    s->stride = stride / (int64_t)sizeof(float);
    s->sums_at = reserve(j, j->rows * stride);
    s->keeps_panels =
        j->blocks > 1 && !right->packed && !s->product.bits && right->depth <= KEPT_BYTES / stride;
    if (s->keeps_panels) s->panels_at = reserve(j, right->depth * stride + CF_MAX_PANEL_BYTES);
    cf_product_fit(&s->product, j->rows, columns);
    return CF_OK;
}

cf_status cf_attention_run(const cf_matmul_call *first, const cf_weighing *weighing,
                           const cf_matmul_call *second, const cf_epilogue *epilogue,
                           const cf_context *context) {
    job j = {.second = second, .weighing = weighing, .epilogue = epilogue};
    int64_t nanoseconds = cf_matmul_nanoseconds(first) + cf_matmul_nanoseconds(second);
    int threads = cf_threads_for(context, nanoseconds);
    cut_rows(&j, first, threads);
    threads = (int)cf_min64(threads, first->batch * j.blocks);

    cf_matmul_call weighted = *second;
    j.weights_axes[0] = (cf_axis){j.rows, second->k};
    j.weights_axes[1] = (cf_axis){second->k, 1};
    weighted.a = (cf_matrix){.dtype = second->a.dtype,
                             .outer = {j.rows > 1, &j.weights_axes[0]},
                             .inner = {second->k > 1, &j.weights_axes[1]}};
    reserve(&j, sizeof(thread_state));
    CF_TRY(init_stage(&j, &j.stages[0], first, context));
    CF_TRY(init_stage(&j, &j.stages[1], &weighted, context));
    j.weights_at = reserve(&j, j.rows * second->k * cf_dtypes[second->a.dtype].size);
    j.scratch_at = reserve(&j, cf_max64((int64_t)cf_product_scratch(&j.stages[0].product),
                                        (int64_t)cf_product_scratch(&j.stages[1].product)));

    cf_buffer *memory = cf_buffer_new(context->device, (size_t)threads * j.thread_bytes);
    if (!memory) return cf_last_status();
    j.memory = memory->data;
    for (int i = 0; i < threads; i++)
        *(thread_state *)(j.memory + (size_t)i * j.thread_bytes) = (thread_state){{-1, -1}};
    for (size_t i = 0; i < CF_COUNT(j.stages); i++)
        cf_product_pin(&j.stages[i].product);
    cf_status status =
        cf_parallel_cancellable(threads, first->batch * j.blocks, nanoseconds, run_block, &j);
    for (size_t i = 0; i < CF_COUNT(j.stages); i++)
        cf_product_unpin(&j.stages[i].product);
    cf_buffer_release(memory);
    return status;
}
