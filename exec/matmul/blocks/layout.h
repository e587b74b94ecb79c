/* GGUF's blocks as a panel: a block of each column side by side, so that a lane holds a column.
 *
 * A block is cut into fields: its f16s, and 32-bit words. The field at byte `at` of column j lies
 * at at * width + j * its size, so a panel is as large as its blocks. */
#ifndef CF_EXEC_MATMUL_BLOCKS_LAYOUT_H
#define CF_EXEC_MATMUL_BLOCKS_LAYOUT_H

#include "exec/matmul/blocks/formats.h"
#include "exec/matmul/operand.h"

/* The operand is u8 [n, bytes of a row], and the patch is whole blocks of one panel. Columns past
 * the patch's are zeros. */
void cf_interleave_blocks(const cf_block_format *format, const cf_matmul_operand *operand,
                          cf_patch patch, char *to);

/* Writes any range of bytes of a column's row as they were stored. */
void cf_extract_blocks(const cf_block_format *format, const char *panel, int width, int64_t column,
                       int64_t first, int64_t count, char *to);

#endif
