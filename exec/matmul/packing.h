/* Copies a weight into a packed form, and back. In each of these, the operand's batch walk has only
 * its distinct entries, and its packed_dtype is its own dtype, or bf16 for an f32 that fits it. */
#ifndef CF_EXEC_MATMUL_PACKING_H
#define CF_EXEC_MATMUL_PACKING_H

#include "exec/matmul/weights.h"

int64_t cf_packed_bytes(const cf_matmul_operand *operand, cf_form kind);

/* It drops the weight's pages as it goes, where cf_buffer_drop_pages allows. So an evicted weight
 * must have no elements but the operand's. The caller holds CF_LOCK_PACKING. */
void cf_pack(const cf_matmul_operand *operand, cf_form kind, char *packed,
             const cf_context *context);

/* Writes the operand's elements where it says that they lie. */
void cf_unpack(const cf_matmul_operand *operand, cf_form kind, const char *packed);

/* Writes part of one column of a lone batch entry, contiguously. */
void cf_unpack_column(const cf_matmul_operand *operand, cf_form kind, const char *packed,
                      cf_patch part, char *to);

static inline int64_t cf_batch_entries(const cf_matmul_operand *operand) {
    int64_t entries = 1;
    for (int i = 0; i < operand->matrix.batch.rank; i++)
        entries *= operand->matrix.batch.axes[i].extent;
    return entries;
}

#endif
