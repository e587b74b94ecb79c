/* What the operands and attrs of the quantised products mean. */
#ifndef CF_EXEC_MATMUL_QUANTIZED_H
#define CF_EXEC_MATMUL_QUANTIZED_H

/* MATMUL_BLOCKS has weights in blocks. Its operands are a, and then either cf_matmul_packed's
 * `bytes`, or cf_matmul_blocks's `packed`, `scales` and perhaps `zeros`. Its batch is 1. These
 * attrs follow the first four: a cf_format_id, a block's length, and whether a is quantised to
 * bytes. */
enum { CF_BLOCKS_FORMAT, CF_BLOCKS_LENGTH, CF_BLOCKS_ON_BYTES, CF_BLOCKS_ATTRS };

/* MATMUL_INT has zero points. Its operands are a, b, and then the zero points of a and of b.
 * Each attr is 0 for a single one, and 1 for [batch, m] or [batch, n] of them. */
enum { CF_ZEROS_A_STEP, CF_ZEROS_B_STEP };

/* A block's length is a multiple of this, so that it is a whole number of 32-bit words. */
enum { CF_BLOCK_MULTIPLE = 16 };

#endif
