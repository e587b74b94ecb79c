/* How a product is cut into tasks and blocks. */
#ifndef CF_EXEC_MATMUL_SCHEDULE_H
#define CF_EXEC_MATMUL_SCHEDULE_H

#include "exec/matmul/blocks/blocks.h"
#include "exec/matmul/held.h"
#include "exec/matmul/producer.h"

/* An extent, cut at multiples of `unit` into `parts` that are as equal as can be. */
typedef struct {
    int64_t extent, unit, parts;
} cf_cut;

static inline int64_t cf_cut_units(cf_cut c) { return cf_ceil_div(c.extent, c.unit); }

static inline int64_t cf_cut_start(cf_cut c, int64_t part) {
    int64_t units = cf_cut_units(c), each = cf_quotient(units, c.parts);
    return cf_min64(c.extent, (part * each + cf_min64(part, units - each * c.parts)) * c.unit);
}

/* One way to compute a product: as it is, or its transpose. */
typedef struct {
    bool swapped;
    int threads;
    int64_t lines; /* A batch entry's rows are so many runs, which `rows` cuts one by one. */
    cf_cut rows, cols;
    int64_t tasks;
    int64_t leg;    /* If not 0, k is so long that a task takes only this much of it. */
    int64_t stride; /* Of a block's sums, in elements. */
    /* Each thread has scratch, sums, and the sums transposed. */
    size_t scratch_bytes, sums_bytes, thread_bytes;
    cf_blocking blockings[2];
    const cf_producer_plan *producer; /* Its memory is the last of a thread's. */
} cf_schedule;

/* Only a run knows which operands are weights. Most products have one schedule whichever are. */
struct cf_matmul_plan {
    const cf_schedule *by_weights[2][2];
    int64_t nanoseconds;
    const cf_blocks_plan *blocks; /* In place of the rest, for MATMUL_BLOCKS. */
};

/* Fills `held` in, if the product suits that. It has begun, and `scratch` is its first thread's. */
void cf_hold_product(cf_held_product *held, const cf_schedule *s, const cf_product *product,
                     char *scratch);

#endif
