/* The accumulators of a reduction, which lie in a thread's scratch. */
#ifndef CF_EXEC_ACCUMULATORS_H
#define CF_EXEC_ACCUMULATORS_H

#include "core/cpu.h"
#include "graph/op.h"

/* Sets `count` accumulators, of a dtype of 32 or 64 bits, to the identity of `op`. */
void cf_start_accumulators(void *first, int64_t count, cf_op op, cf_dtype dtype);

/* Rows of accumulators of 32 or 64 bits, which are to a stage across rows what the lanes of a
 * REDUCE are to one along them. Each has room for whole vectors. */
typedef struct {
    void *first, *totals;
    int64_t rows, stride, cols; /* In elements. */
    cf_op op;                   /* ADD, MUL, MIN or MAX. */
    cf_dtype dtype;
} cf_lane_rows;

/* Folds the rows as fusion/ir.h folds lanes, and combines the result into the totals. */
typedef void cf_fold_lanes_fn(const cf_lane_rows *lanes);
CF_ISA_DECLARE(cf_fold_lanes_fn, cf_fold_lanes);

#endif
