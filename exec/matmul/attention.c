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
    cf_blocking blockings[2];
    int64_t stride; /* Of its sums, in elements. */
    size_t sums_at;
    /* Every block of a head reads the same right operand, so a thread lays it out once, unless it
     * is a packed weight. */
    bool keeps_panels;
    size_t panels_at;
} stage;

/* What a thread's memory starts with. */
typedef struct {
    int64_t kept[2]; /* The distinct entry that each stage's panels hold, or -1. */
} thread_state;

struct cf_attention_plan {
    stage stages[2];
    cf_axis weights_axes[2];
    int64_t rows, blocks; /* In a block, and in a batch entry. */
    int64_t nanoseconds;
    int threads;
    size_t scratch_at, weights_at, thread_bytes;
};

typedef struct {
    const cf_attention_plan *plan;
    const cf_matmul_call *second;
    const cf_handover *weighing;
    const cf_epilogue *epilogue;
    cf_product products[2];
    char *memory;
} attention_job;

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
static void run_stage(const attention_job *j, int index, char *memory, cf_tile *block) {
    const stage *s = &j->plan->stages[index];
    cf_product product = j->products[index];
    if (s->keeps_panels && !product.right.packed)
        keep_panels(&product.right, block->batch, memory + s->panels_at,
                    &((thread_state *)memory)->kept[index]);
    block->cols = product.right.extent;
    block->data = memory + s->sums_at;
    block->stride = s->stride;
    cf_tile part = *block;
    if (index == 1) {
        product.left.matrix.data = memory + j->plan->weights_at;
        part.row = 0;
    }
    cf_product_block(&product, &part, (cf_k_range){0, product.left.depth},
                     memory + j->plan->scratch_at);
}

static void run_block(void *shared, int thread, int64_t task) {
    const attention_job *j = shared;
    char *memory = j->memory + (size_t)thread * j->plan->thread_bytes;
    cf_tile block = {.batch = cf_quotient(task, j->plan->blocks)};
    block.row = (task - block.batch * j->plan->blocks) * j->plan->rows;
    block.rows = cf_min64(j->plan->rows, j->second->m - block.row);
    run_stage(j, 0, memory, &block);
    j->weighing->convert(j->weighing->shared, thread, &block, memory + j->plan->weights_at);
    run_stage(j, 1, memory, &block);
    cf_finish_tile(j->epilogue, j->second, j->products[1].left.isa, thread, &block);
}

static void cut_rows(cf_attention_plan *plan, const cf_matmul_call *first, int threads) {
    int64_t fitting = cf_quotient(SCORES_BYTES / sizeof(float), first->n);
    int64_t rows = cf_max64(FEWEST_ROWS, cf_min64(CF_BLOCK_ROWS, fitting));
    int64_t blocks = cf_ceil_div(first->m, rows);
    /* With few heads, each is shared among the threads. */
    if (first->batch * blocks < 4 * (int64_t)threads && first->batch % threads)
        blocks = cf_round_up(blocks, threads);
    plan->rows = cf_min64(first->m, cf_round_up(cf_ceil_div(first->m, blocks), CF_TILE_ROWS));
    plan->blocks = cf_ceil_div(first->m, plan->rows);
}

static size_t reserve(cf_attention_plan *plan, int64_t bytes) {
    size_t at = plan->thread_bytes;
    plan->thread_bytes += cf_align((size_t)bytes);
    return at;
}

/* The second's left operand is a block's weights. */
static void init_products(const cf_attention_plan *plan, const cf_matmul_call *first,
                          const cf_matmul_call *second, const cf_context *context,
                          cf_product products[2]) {
    cf_context unpaired = *context; /* The panels that a thread keeps are of f32. */
    unpaired.features &= ~(unsigned)(CF_CPU_BF16 | CF_CPU_EMULATED);
    cf_matmul_call weighted = *second;
    weighted.a = (cf_matrix){.dtype = second->a.dtype,
                             .outer = {plan->rows > 1, &plan->weights_axes[0]},
                             .inner = {second->k > 1, &plan->weights_axes[1]}};
    cf_product_init(&products[0], first, false, &unpaired);
    cf_product_init(&products[1], &weighted, false, &unpaired);
}

/* Returns the scratch memory that its blocks need. */
static int64_t prepare_stage(cf_attention_plan *plan, stage *s, const cf_product *product,
                             const cf_context *context) {
    const cf_matmul_operand *right = &product->right;
    int64_t columns = cf_round_up(right->extent, right->width);
    int64_t stride = cf_line_stride(columns, CF_F32);
    s->stride = stride / (int64_t)sizeof(float);
    s->sums_at = reserve(plan, plan->rows * stride);
    s->keeps_panels = plan->blocks > 1 && right->depth <= KEPT_BYTES / stride;
    if (s->keeps_panels) s->panels_at = reserve(plan, right->depth * stride + CF_MAX_PANEL_BYTES);
    cf_task_size size = {plan->rows, columns, {plan->rows, plan->rows}};
    return (int64_t)cf_product_fit(product, &size, context, s->blockings);
}

const cf_attention_plan *cf_attention_prepare(const cf_matmul_call *first,
                                              const cf_matmul_call *second,
                                              const cf_context *context, cf_arena *arena,
                                              size_t *scratch_bytes) {
    cf_attention_plan *plan = CF_NEW(arena, cf_attention_plan, 1);
    if (!plan) return NULL;
    plan->nanoseconds = cf_matmul_nanoseconds(first) + cf_matmul_nanoseconds(second);
    int threads = cf_threads_for(context, plan->nanoseconds);
    cut_rows(plan, first, threads);
    plan->threads = (int)cf_min64(threads, first->batch * plan->blocks);
    plan->weights_axes[0] = (cf_axis){plan->rows, second->k};
    plan->weights_axes[1] = (cf_axis){second->k, 1};

    cf_product products[2];
    init_products(plan, first, second, context, products);
    reserve(plan, sizeof(thread_state));
    int64_t scratch = 0;
    for (int i = 0; i < 2; i++)
        scratch = cf_max64(scratch, prepare_stage(plan, &plan->stages[i], &products[i], context));
    plan->weights_at = reserve(plan, plan->rows * second->k * cf_dtypes[second->a.dtype].size);
    plan->scratch_at = reserve(plan, scratch);
    *scratch_bytes = (size_t)plan->threads * plan->thread_bytes;
    return plan;
}

cf_status cf_attention_run(const cf_attention_plan *plan, const cf_matmul_call *first,
                           const cf_handover *weighing, const cf_matmul_call *second,
                           const cf_epilogue *epilogue, const cf_context *context) {
    attention_job j = {plan, second, weighing, epilogue, .memory = context->scratch};
    init_products(plan, first, second, context, j.products);
    for (int i = 0; i < plan->threads; i++)
        *(thread_state *)(j.memory + (size_t)i * plan->thread_bytes) = (thread_state){{-1, -1}};
    CF_TRY(cf_product_begin(&j.products[0], plan->stages[0].blockings, context));
    cf_status status = cf_product_begin(&j.products[1], plan->stages[1].blockings, context);
    if (status == CF_OK) {
        status = cf_parallel_cancellable(plan->threads, first->batch * plan->blocks,
                                         plan->nanoseconds, run_block, &j);
        cf_product_end(&j.products[1]);
    }
    cf_product_end(&j.products[0]);
    return status;
}
