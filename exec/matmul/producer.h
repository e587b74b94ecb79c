/* A product whose result only a depthwise convolution reads runs inside that convolution's tasks.
 * It computes each band as it is staged, so the wide tensor between the two never leaves the cache.
 */
#ifndef CF_EXEC_MATMUL_PRODUCER_H
#define CF_EXEC_MATMUL_PRODUCER_H

#include "exec/matmul/block.h"

typedef struct {
    cf_blocking blockings[2];
    int64_t stride;      /* Of its sums, in elements. */
    size_t sums_at, end; /* Its scratch comes first. */
} cf_producer_plan;

void cf_producer_prepare(cf_producer_plan *plan, const cf_product *product, int64_t cols,
                         const cf_context *context);

/* As one task sees it. */
struct cf_producer {
    const cf_producer_plan *plan;
    const cf_product *product;
    const cf_handover *handover;
    int thread;
    char *memory;
};

/* Writes those rows and columns of the result end to end, with elements of `size` bytes. */
void cf_produce(const cf_producer *producer, cf_tile part, char *to, int size);

#endif
