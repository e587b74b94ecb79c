#include "exec/matmul/producer.h"

enum { BLOCK_ROWS = 10 * CF_TILE_ROWS + 4 };

void cf_producer_prepare(cf_producer_plan *plan, const cf_product *product, int64_t cols,
                         const cf_context *context) {
    const cf_task_size size = {BLOCK_ROWS, cols, {BLOCK_ROWS, BLOCK_ROWS}};
    const int64_t line_bytes = cf_line_stride(cols, product->dtype);
    plan->sums_at = cf_product_fit(product, &size, context, plan->blockings);
    plan->stride = line_bytes / cf_dtypes[product->dtype].size;
    plan->end = plan->sums_at + (size_t)(BLOCK_ROWS * line_bytes);
}

void cf_produce(const cf_producer *producer, cf_tile part, char *to, int size) {
    const int64_t end = part.row + part.rows;
    const int64_t rows = cf_ceil_div(part.rows, cf_ceil_div(part.rows, BLOCK_ROWS));
    part.data = producer->memory + producer->plan->sums_at;
    part.stride = producer->plan->stride;
    for (; part.row < end; part.row += rows, to += rows * part.cols * size) {
        part.rows = cf_min64(rows, end - part.row);
        cf_product_block(producer->product, &part, (cf_k_range){0, producer->product->left.depth},
                         producer->memory);
        producer->handover->convert(producer->handover->shared, producer->thread, &part, to);
    }
}
