/* Many small or thin products, with one of them in each lane. One at a time, each would cost far
 * more to set up than to compute. The sums have the order of every other product's. */
#ifndef CF_EXEC_MATMUL_TINY_H
#define CF_EXEC_MATMUL_TINY_H

#include "exec/matmul/matmul.h"

bool cf_is_tiny_batch(const cf_matmul_call *matmul);

size_t cf_tiny_batch_scratch(const cf_matmul_call *matmul, const cf_context *context);

cf_status cf_tiny_batch_run(const cf_matmul_call *matmul, const cf_epilogue *epilogue,
                            const cf_context *context);

#endif
