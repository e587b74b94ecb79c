/* MATMUL_BLOCKS, which cf_matmul_prepare and cf_matmul_run hand on to these. */
#ifndef CF_EXEC_MATMUL_BLOCKS_BLOCKS_H
#define CF_EXEC_MATMUL_BLOCKS_BLOCKS_H

#include "exec/matmul/matmul.h"

typedef struct cf_blocks_plan cf_blocks_plan;

const cf_blocks_plan *cf_blocks_prepare(const cf_matmul_call *product, const cf_context *context,
                                        cf_arena *arena, size_t *scratch_bytes);

cf_status cf_blocks_run(const cf_blocks_plan *plan, const cf_matmul_call *product,
                        const cf_epilogue *epilogue, const cf_context *context);

#endif
